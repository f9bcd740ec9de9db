"""Whether a Zarr store may be replaced. A store is a folder, and people keep other things in it."""

import json
import os
import re
from pathlib import Path

_METADATA = ("zarr.json", ".zarray", ".zgroup", ".zattrs", ".zmetadata")


def _rank(folder: Path) -> int | None:
    """The number of axes of the array in a folder, or None if it is no array."""
    for name in ("zarr.json", ".zarray"):
        try:
            return len(json.loads((folder / name).read_bytes())["shape"])
        except (OSError, ValueError, KeyError, TypeError):
            continue
    return None


def stranger_in(store: Path) -> Path | None:
    """A file that is not part of the store's one array, if there is any. Replacing the store would lose it."""
    array = store if _rank(store) is not None else store / "0"
    rank = _rank(array)
    chunk = re.compile(rf"(c[./])?\d+([./]\d+){{{max((rank or 0) - 1, 0)}}}|c")
    for folder, subfolders, names in os.walk(store, onerror=_raise):
        for path in (Path(folder, name) for name in subfolders + names):
            if path.is_symlink():
                return path
        for path in (Path(folder, name) for name in names):
            describes = path.name in _METADATA and path.parent in (store, array)
            holds = array in path.parents and chunk.fullmatch(path.relative_to(array).as_posix())
            if rank is None or not (describes or holds):
                return path
    return None


def _raise(error: OSError) -> None:
    raise error
