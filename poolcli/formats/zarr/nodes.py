"""Groups and arrays on the disk, and which of them a call means."""

import base64
import struct
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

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
    local = store(path, read_only=True)
    try:
        return library().open_array(local, mode="r")
    except (library().errors.NodeTypeValidationError, library().errors.ContainsGroupError, FileNotFoundError):
        return library().open_group(local, mode="r", use_consolidated=False)


def is_group(member: Any) -> bool:
    return isinstance(member, library().Group)


def ome_attributes(group: Any) -> Mapping[str, Any]:
    attributes = dict(group.attrs)
    described: Mapping[str, Any] = attributes.get("ome", attributes)
    return described


def dimension_names(array: Any) -> tuple[str | None, ...] | None:
    names = array.attrs.get(XARRAY_NAMES) or getattr(array.metadata, "dimension_names", None)
    return tuple(names) if names and len(names) == array.ndim else None


def _number(value: Any) -> Any:
    """A marker as a number. In version 3, xarray writes a float as the base64 of its bytes."""
    if isinstance(value, list):
        return list(map(_number, value))
    if isinstance(value, str) and value.endswith("="):
        return struct.unpack("<d", base64.standard_b64decode(value))[0]
    return value


def attributes_of(array: Any, in_group: bool) -> dict[str, Any]:
    """An array's attributes, with its markers as numbers in whichever way a writer has spelled them."""
    attributes = cf.without(array.attrs, XARRAY_NAMES)
    if array.dtype.kind not in "iuf":
        return attributes
    attributes |= {key: _number(attributes[key]) for key in (cf.FILL, cf.MISSING) if key in attributes}
    if array.metadata.zarr_format == 2 and XARRAY_NAMES in array.attrs and array.metadata.fill_value is not None:
        # In version 2, xarray keeps `_FillValue` as the array's own fill value. It writes only into groups,
        # so a bare array may be from poolcli 0.1.0, whose fill value of 0 is no nodata.
        fill = np.asarray(array.metadata.fill_value).item()
        if fill != 0 or in_group:
            attributes.setdefault(cf.FILL, fill)
    return attributes


def key_of(path: Path, root: Path) -> str:
    return "/".join(path.relative_to(root).parts)


def children(folder: Path) -> Iterator[tuple[Path, Any]]:
    return ((path, node(path)) for path in sorted(folder.iterdir()) if is_store(path))


def members(root: Path) -> list[str]:
    """What --key can pick in a group: images and arrays, but no level of an image and no coordinate of a variable."""

    def under(folder: Path) -> Iterator[Path]:
        inside = list(children(folder))
        describing: set[str | None] = set()
        for path, child in inside:
            if not is_group(child):
                describing.update(name for name in dimension_names(child) or () if name != path.name)
                describing.update(cf.named_by(child.attrs, "coordinates", *cf.BOUNDS, "grid_mapping"))
        for path, child in inside:
            if is_group(child) and "multiscales" not in ome_attributes(child):
                yield from under(path)
            elif path.name not in describing:
                yield path

    multiscales = ome_attributes(node(root)).get("multiscales", ())
    levels = {dataset["path"] for multiscale in multiscales for dataset in multiscale["datasets"]}
    keys = [key_of(path, root) for path in under(root)]
    return [key for key in keys if key not in levels]


def find_array(path: Path, key: str | None) -> Path:
    """The path of the array that a store and a key stand for. For an image, this is its first level."""
    group = node(path)
    if not is_group(group):
        return path
    multiscales = ome_attributes(group).get("multiscales")
    if key is None and multiscales:
        key = multiscales[0]["datasets"][0]["path"]
    if key:
        key = key.strip("/")
    if key and ".." not in key.split("/") and is_store(path / key):
        return find_array(path / key, None)
    return find_array(path / choose_member("Zarr group", members(path), key), None)


def groups_above(array: Path) -> list[Path]:
    """The groups that hold an array, the nearest first. Some writers leave a folder between them unmarked."""
    return [folder for folder in array.parents[:3] if is_store(folder)]
