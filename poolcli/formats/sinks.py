"""Taking a result region by region, whatever its format."""

import shutil
from pathlib import Path
from typing import Protocol

import numpy as np

from ..geometry.errors import PoolError
from ..geometry.notation import show_bytes
from ..geometry.tiles import Region
from . import npy
from .catalog import Format
from .model import Array, Header, Readable, require_memory
from .sources import module_of

_LARGEST_HELD = 32 << 20  # A larger TIFF is gathered on disk.
_BEST_COMPRESSION = 100


class Canvas(Protocol):
    def write(self, region: Region, values: Array) -> None: ...


class _Memory:
    def __init__(self, header: Header) -> None:
        self._array = np.empty(header.shape, header.dtype)

    def write(self, region: Region, values: Array) -> None:
        self._array[region] = values

    def read(self, region: Region) -> Array:
        return self._array[region]


class Sink:
    """.npy and Zarr are written in place. The others are gathered, then encoded by `finish`."""

    canvas: Canvas

    def __init__(self, kind: Format, header: Header, budget: int, quality: int | None = None) -> None:
        """Refuse what the format or the budget cannot hold. Nothing is allocated or written yet."""
        self._kind, self._header, self._quality = kind, header, quality
        self._module = module_of(kind)
        self._in_place = hasattr(self._module, "create")
        self._spills = kind.name == "tif" and header.nbytes > min(_LARGEST_HELD, budget // 4)
        self.notes: tuple[str, ...] = self._module.check(header, kind.name)
        if kind.lossy or (quality and kind.name == "webp"):
            self.notes += (f".{kind.name} is lossy, so the file's values are not the exact result; .png keeps them",)
        self.held_bytes = 0 if self._in_place or self._spills else header.nbytes
        require_memory(f"the result as .{kind.name}", self.held_bytes, budget, "write .npy, .tif or .zarr")

    def require_room(self, final: Path, copies: int = 1) -> None:
        folder = next(parent for parent in final.absolute().parents if parent.is_dir())
        free, needed = shutil.disk_usage(folder).free, self._header.nbytes * (copies + self._spills)
        packed = self._kind.name == "zarr" or (self.held_bytes and self._header.meta.compressed)
        if needed > free * (_BEST_COMPRESSION if packed else 1):
            raise PoolError(
                f"the result needs {show_bytes(needed)}, but the disk has {show_bytes(free)} free",
                "make room, or write elsewhere with -o",
            )

    def open(self, path: Path, shared: bool = False) -> None:
        """With `shared`, other processes can write to the canvas."""
        self._path = path
        self._gathered: Readable
        if self._in_place:
            self.canvas = self._module.create(path, self._header)
        elif self._spills or shared:
            self.canvas = self._gathered = npy.create(path.with_suffix(".raw"), self._header)
        else:
            self.canvas = self._gathered = _Memory(self._header)

    @property
    def blocks(self) -> tuple[int, ...] | None:
        """The blocks that only one writer may touch."""
        return getattr(self.canvas, "blocks", None)

    def finish(self) -> None:
        if not self._in_place:
            self._module.write(self._path, self._gathered, self._header, self._kind.name, self._quality)
        elif tidy := getattr(self.canvas, "tidy", None):
            tidy()
        self.__dict__.pop("_gathered", None)
        del self.canvas  # It may hold the whole result.
