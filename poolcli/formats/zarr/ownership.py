"""Whether a Zarr store may be replaced. A store is a folder, and people keep other things in it."""

import os
import re
from pathlib import Path
from typing import Any

# An attribute of the groups that poolcli writes with several arrays. It lists them, and any groups among them.
OWN_ARRAYS = "poolcli_arrays"
OWN_ATTRIBUTES = "poolcli_attributes"  # It lists the attributes that such a group took from its input.
OWN_NAMES = (OWN_ARRAYS, OWN_ATTRIBUTES)
_USUAL_ATTRIBUTES = {*OWN_NAMES, "ome", "multiscales", "omero", "image-label"}
METADATA = ("zarr.json", ".zarray", ".zgroup", ".zattrs", ".zmetadata")


def _document(path: Path) -> Any:
    import json

    try:
        document = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    return document if isinstance(document, dict) else {}


def _rank(folder: Path) -> int | None:
    """The number of axes of the array in a folder, or None if it is no array."""
    shape = _document(folder / "zarr.json").get("shape", _document(folder / ".zarray").get("shape"))
    return len(shape) if isinstance(shape, list) else None


def _attributes(group: Path) -> dict[str, Any]:
    attributes = _document(group / "zarr.json").get("attributes") or _document(group / ".zattrs")
    return attributes if isinstance(attributes, dict) else {}


def _names(listed: object) -> list[str]:
    return list(map(str, listed)) if isinstance(listed, list) else []


def arrays_under(folder: Path) -> list[str]:
    keys = []
    for child in sorted(path for path in folder.iterdir() if path.is_dir()):
        keys += [child.name] if _rank(child) is not None else [f"{child.name}/{key}" for key in arrays_under(child)]
    return keys


def _own_arrays(store: Path) -> list[Path]:
    if _rank(store) is not None:
        return [store]
    return [store / name for name in _names(_attributes(store).get(OWN_ARRAYS)) or ["0"]]


def stranger_in(store: Path) -> Path | None:
    """A file in the store that poolcli would not have written, if there is one. Replacing the store would lose it."""
    attributes = _attributes(store)
    if OWN_ARRAYS in attributes and attributes.keys() - {*_USUAL_ATTRIBUTES, *_names(attributes.get(OWN_ATTRIBUTES))}:
        return next(path for name in ("zarr.json", ".zattrs") if (path := store / name).exists())
    chunks = {
        array: re.compile(rf"(c[./])?\d+([./]\d+){{{max(rank - 1, 0)}}}|c")
        for array in _own_arrays(store)
        if (rank := _rank(array)) is not None
    }
    described = {folder for written in _own_arrays(store) for folder in (written, *written.parents)}
    for folder, subfolders, names in os.walk(store, onerror=_raise):
        here = Path(folder)
        array = next((above for above in (here, *here.parents) if above in chunks), None)
        for path in (here / name for name in subfolders + names):
            if path.is_symlink():
                return path
        for path in (here / name for name in names):
            is_chunk = array is not None and chunks[array].fullmatch(path.relative_to(array).as_posix())
            if not (is_chunk or (path.name in METADATA and here in described)):
                return path
    return None


def _raise(error: OSError) -> None:
    raise error
