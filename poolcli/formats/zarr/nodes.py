"""Groups and arrays on the disk, and which of them a call means."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ..catalog import is_store
from ..libraries import optional
from ..meaning import cf
from ..reading import choose_member

XARRAY_NAMES = "_ARRAY_DIMENSIONS"


def library() -> Any:
    return optional("zarr", "Zarr")


def store(path: Path, read_only: bool = False) -> Any:
    """A local store. Given a plain string, zarr could take it for a URL, or for a chain of them if it holds `::`."""
    return library().storage.LocalStore(path, read_only=read_only)


def node(path: Path) -> Any:
    """A group's consolidated metadata is passed over, since it is slow to parse and may be stale."""
    found = store(path, read_only=True)
    try:
        return library().open_array(found, mode="r")
    except (library().errors.NodeTypeValidationError, library().errors.ContainsGroupError, FileNotFoundError):
        return library().open_group(found, mode="r", use_consolidated=False)


def is_group(found: Any) -> bool:
    return isinstance(found, library().Group)


def ome_attributes(group: Any) -> Mapping[str, Any]:
    attributes = dict(group.attrs)
    described: Mapping[str, Any] = attributes.get("ome", attributes)
    return described


def dimension_names(array: Any) -> tuple[str | None, ...] | None:
    names = array.attrs.get(XARRAY_NAMES) or getattr(array.metadata, "dimension_names", None)
    return tuple(names) if names and len(names) == array.ndim else None


def key_of(path: Path, root: Path) -> str:
    return "/".join(path.relative_to(root).parts)


def children(folder: Path) -> Iterator[tuple[Path, Any]]:
    return ((path, node(path)) for path in sorted(folder.iterdir()) if is_store(path))


def members(root: Path) -> list[str]:
    """What --key can pick in a group: images and arrays, but no level of an image and no coordinate of a variable."""

    def under(folder: Path) -> Iterator[Path]:
        found = list(children(folder))
        arrays = [child for _, child in found if not is_group(child)]
        named = ((path.name, dimension_names(child) or ()) for path, child in found if not is_group(child))
        describing = {name for own, names in named for name in names if name != own}
        for array in arrays:
            describing.update(cf.named_by(array.attrs, "coordinates", "bounds", "climatology", "grid_mapping"))
        for path, child in found:
            if is_group(child) and "multiscales" not in ome_attributes(child):
                yield from under(path)
            elif path.name not in describing:
                yield path

    multiscales = ome_attributes(node(root)).get("multiscales", ())
    levels = {dataset["path"] for multiscale in multiscales for dataset in multiscale["datasets"]}
    return [name for path in under(root) if (name := path.relative_to(root).as_posix()) not in levels]


def find_array(path: Path, key: str | None) -> Path:
    """The path of the array that a store and a key stand for. For an image, this is its first level."""
    group = node(path)
    if not is_group(group):
        return path
    if key is None and (multiscales := ome_attributes(group).get("multiscales")):
        key = multiscales[0]["datasets"][0]["path"]
    key = key and key.strip("/")
    if key and ".." not in key.split("/") and is_store(path / key):
        return find_array(path / key, None)
    return find_array(path / choose_member("Zarr group", members(path), key), None)


def groups_above(array: Path) -> list[Path]:
    """The groups that hold an array, the nearest first. Some writers leave a folder between them unmarked."""
    return [folder for folder in array.parents[:3] if is_store(folder)]
