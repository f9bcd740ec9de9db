"""The files that share a picture's or raster's stem, and so may say more about it."""

import os
import re
from bisect import bisect_left
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from .catalog import SUFFIXES

_HARMLESS = {
    *SUFFIXES,  # A copy in another format.
    *"dat img hdr jxl svg eps pdf psd xcf ico tga exr kml kmz gpkg mat pt pth pkl".split(),
    *"dng cr2 cr3 crw nef arw orf raf rw2 pef srw xmp aae pp3 thm mov mp4 avi mkv webm wav mp3".split(),  # Of cameras.
    *"xml json jsonl geojson yaml yml roi pts seg caption shp shx dbf cpg qix sbn sbx".split(),  # Labels.
    *"md rst html doc docx xls xlsx qml qgs qgz lyr py ipynb m r sh ijm log out err".split(),  # Notes and scripts.
    *"zip gz tar 7z bak old orig tmp part dvc md5 sha1 sha256".split(),
}
_WORLD_FILE = re.compile(r"(tf|pg|jg|gf|bp|wp|j2|bl)w|(tif|tiff|png|jpg|jpeg|gif|bmp|webp|jp2)w|wld")
_ENDING = re.compile(r"\.([^.]+|aux\.xml|(?:msk|ovr)(?:\.ovr|\.msk)+)|(_rpc\.txt)")


def _world_endings(path: Path) -> list[str]:
    suffix = path.suffix[1:].lower()
    return [f"{suffix[0]}{suffix[-1]}w", f"{suffix}w", "wld"] if suffix else ["wld"]


def _may_describe(path: Path, name: str) -> bool:
    starts = (start for start in (path.name, path.stem) if name.startswith(start.lower()))
    match = next(filter(None, (_ENDING.fullmatch(name, len(start)) for start in starts)), None)
    if not match:
        return False
    ending = match[1] or match[2]
    if _WORLD_FILE.fullmatch(ending):
        return ending in _world_endings(path)
    return ending not in _HARMLESS and not ending.isdigit() and name != path.name.lower()


class Listings:
    """Lists each folder once, however many of its files are asked about."""

    def __init__(self) -> None:
        self._folders: dict[Path, list[str]] = {}

    def neighbours(self, path: Path) -> tuple[str, ...]:
        """The names beside a file that are not known to be harmless."""
        if path.parent not in self._folders:
            self._folders[path.parent] = []
            with suppress(OSError):
                self._folders[path.parent] = sorted(os.listdir(path.parent), key=str.lower)
        names = self._folders[path.parent]
        stem = path.stem.lower()
        describing = []
        for start in (f"{stem}.", f"{stem}_rpc."):
            first, last = (bisect_left(names, end, key=str.lower) for end in (start, start + "\U0010ffff"))
            describing += [name for name in names[first:last] if _may_describe(path, name.lower())]
        return tuple(name for name in describing if path.with_name(name).is_file())


def of(path: Path, listed: Sequence[str] | None) -> Sequence[str]:
    return Listings().neighbours(path) if listed is None else listed


def sidecars_among(path: Path, listed: Sequence[str] | None) -> list[Path]:
    """The neighbours that a result could be written over. The others may be anything, even a growing log."""
    return [path.with_name(name) for name in of(path, listed) if name.lower().endswith((".xml", ".msk", ".txt"))]


def is_overruled(name: str, has_transform: bool, has_system: bool) -> bool:
    """Whether a neighbour that GDAL passed over can only repeat what it found elsewhere."""
    ending = name.rpartition(".")[2].lower()
    if ending == "prj":
        return has_system
    return ending == "ovr" or (has_transform and bool(_WORLD_FILE.fullmatch(ending)))


def left_beside(result: Path) -> list[Path]:
    """The sidecars that are named after a result's stem, and so might belong to another file with that stem."""
    endings = [*(f".{ending}" for ending in (*_world_endings(result), "aux", "tab", "rpb")), "_rpc.txt"]
    names = (result.stem + spelled for ending in endings for spelled in (ending, ending.upper()))
    return [other for name in names if (other := result.with_name(name)).is_file()]
