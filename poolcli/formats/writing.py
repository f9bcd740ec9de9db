"""What writers share: gathering a result that is encoded at the end, and a file that misses no failed write."""

import io
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..geometry.errors import PoolError, listed
from ..geometry.notation import show_shape
from ..geometry.tiles import Region
from .catalog import Format, Holds
from .description import Part
from .model import Array, Header, require_memory
from .protocol import Canvas, Readable, Sink, WriteOptions
from .raw import RawArray

BEST_COMPRESSION = 100
_BEYOND_TIFF = {Part.COORDINATES, Part.LABELS, Part.WHITE, Part.CONTRAST}


def sink_for(kind: Format, header: Header, options: WriteOptions) -> Sink:
    """Refuse a result that the format or the budget cannot hold. Nothing is allocated or written yet."""
    if 0 in header.shape and kind.holds is not Holds.ARRAYS:
        raise PoolError(f"{kind.title} cannot hold the empty result {show_shape(header.shape)}", "use --format npy")
    sink = kind.codec().sink_for(kind, header, options)
    require_memory(f"the result as .{kind.name}", sink.held_bytes, options.budget, "write .npy, .tif or .zarr")
    sink.notes += _losses(kind, header, sink.keeps)
    return sink


def _losses(kind: Format, header: Header, keeps: frozenset[Part]) -> tuple[str, ...]:
    """One warning for all that the input said and the result will not."""
    meta = header.meta
    if kind.holds is not Holds.PIXELS and kind.holds is not Holds.PLANES:
        keeps |= {Part.PROFILE, Part.WHITE}  # These only say how a picture looks.
    dropped = [part for part in meta.parts if part not in keeps]
    words = [*map(meta.words_for, dropped), *meta.lost]
    if not words:
        return ()
    way_out = "; .tif keeps more" if kind.holds is not Holds.PLANES and set(dropped) - _BEYOND_TIFF else ""
    return (f"the result does not keep {listed(words)}{way_out}",)


class _Memory:
    def __init__(self, header: Header) -> None:
        self._array = np.empty(header.shape, header.dtype)

    def write(self, region: Region, values: Array) -> None:
        self._array[region] = values

    def read(self, region: Region) -> Array:
        return self._array[region]


@dataclass(frozen=True)
class _WithMask:
    values: RawArray | _Memory
    missing: RawArray | _Memory

    def write(self, region: Region, values: Array) -> None:
        self.values.write(region, np.asarray(values))
        self.missing.write(region, np.ma.getmaskarray(values))

    def read(self, region: Region) -> Array:
        return np.ma.MaskedArray(self.values.read(region), self.missing.read(region))


class Gathering(Sink):
    """Gathers the result in memory, or `on_disk` beside its place, and encodes it at the end."""

    def __init__(
        self,
        header: Header,
        encode: Callable[[Path, Readable], None],
        keeps: frozenset[Part] = frozenset(),
        notes: tuple[str, ...] = (),
        on_disk: bool = False,
    ) -> None:
        self._header, self._encode, self._on_disk, self.keeps, self.notes = header, encode, on_disk, keeps, notes
        self.disk_bytes = header.nbytes // BEST_COMPRESSION if header.meta.compressed else header.nbytes
        if on_disk:
            self.disk_bytes += header.nbytes
        else:
            self.held_bytes = header.nbytes

    def open(self, path: Path, shared: bool = False) -> Canvas:
        self._path = path

        def room(header: Header, suffix: str) -> RawArray | _Memory:
            return RawArray.create(path.with_suffix(suffix), header) if self._on_disk or shared else _Memory(header)

        values = room(self._header, ".raw")
        self._gathered: RawArray | _Memory | _WithMask = values
        if Part.MASK in self.keeps:
            self._gathered = _WithMask(values, room(replace(self._header, dtype="bool"), ".mask"))
        return self._gathered

    def finish(self) -> None:
        self._encode(self._path, self._gathered)
        del self._gathered


class CheckedFile(io.BufferedRandom):
    """A new file whose every write goes through Python, which raises if the disk is full.

    Pillow and NumPy write to a descriptor when they can get one, and then miss a short last write.
    """

    def __init__(self, path: Path) -> None:
        super().__init__(io.FileIO(path, "w+"))

    def fileno(self) -> int:
        raise io.UnsupportedOperation("fileno")
