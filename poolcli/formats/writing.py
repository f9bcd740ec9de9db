"""What writers share: gathering a result that is encoded at the end, and a file that misses no failed write."""

import io
from collections.abc import Callable
from pathlib import Path

import numpy as np

from ..geometry.errors import PoolError
from ..geometry.notation import show_shape
from ..geometry.tiles import Region
from .catalog import Format, Holds
from .model import Array, Header, require_memory
from .protocol import Canvas, Readable, Sink, WriteOptions
from .raw import RawArray

BEST_COMPRESSION = 100


def sink_for(kind: Format, header: Header, options: WriteOptions) -> Sink:
    """Refuse a result that the format or the budget cannot hold. Nothing is allocated or written yet."""
    if 0 in header.shape and kind.holds is not Holds.ARRAYS:
        raise PoolError(f"{kind.title} cannot hold the empty result {show_shape(header.shape)}", "use --format npy")
    sink = kind.codec().sink_for(kind, header, options)
    require_memory(f"the result as .{kind.name}", sink.held_bytes, options.budget, "write .npy, .tif or .zarr")
    return sink


class _Memory:
    def __init__(self, header: Header) -> None:
        self._array = np.empty(header.shape, header.dtype)

    def write(self, region: Region, values: Array) -> None:
        self._array[region] = values

    def read(self, region: Region) -> Array:
        return self._array[region]


class Gathering(Sink):
    """Gathers the result in memory, or `on_disk` beside its place, and encodes it at the end."""

    def __init__(
        self,
        header: Header,
        encode: Callable[[Path, Readable], None],
        notes: tuple[str, ...] = (),
        on_disk: bool = False,
    ) -> None:
        self._header, self._encode, self._on_disk, self.notes = header, encode, on_disk, notes
        self.disk_bytes = header.nbytes // BEST_COMPRESSION if header.meta.compressed else header.nbytes
        if on_disk:
            self.disk_bytes += header.nbytes
        else:
            self.held_bytes = header.nbytes

    def open(self, path: Path, shared: bool = False) -> Canvas:
        self._path = path
        self._gathered: RawArray | _Memory
        if self._on_disk or shared:
            self._gathered = RawArray.create(path.with_suffix(".raw"), self._header)
        else:
            self._gathered = _Memory(self._header)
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
