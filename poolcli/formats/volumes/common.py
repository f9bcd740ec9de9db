"""Reading and writing the values that follow a volume's header."""

import gzip
import io
import tempfile
import threading
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...base import units
from ...base.errors import PoolError
from ...planning.layout import spacing_roles
from ...planning.tiles import Region
from ..catalog import GZIP, Format
from ..contiguous import RawArray, RawSource
from ..description import Description, Part, Spacing
from ..header import Array, Header
from ..meaning.ome import Arranged, Arrangement
from ..protocol import Canvas, Sink, Source
from ..reading import DEFLATE_RATIO, damaged, decoding
from ..world import World

BLOCK_BYTES = 1 << 20


def is_gzipped(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(2) == GZIP


def opened(path: Path) -> io.BufferedIOBase:
    """A file as it is when it is unpacked."""
    return gzip.open(path) if is_gzipped(path) else path.open("rb")


class _Copy:
    """A temporary file without a name, so that it goes even if the process is killed."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.file: io.BufferedRandom | None = None

    def __del__(self) -> None:
        if self.file:
            self.file.close()


@dataclass(frozen=True)
class _Gzipped(RawArray):
    """Gzip is quick only in order, and tiles come in any. So the file is unpacked when it is first read."""

    _copy: _Copy = field(default_factory=_Copy)

    def require_whole(self, title: str) -> None:
        if self.path.stat().st_size * DEFLATE_RATIO < self.end:
            raise damaged(title, f"it is too short to hold {self.end:,} bytes")

    @contextmanager
    def _opened(self) -> Iterator[io.BufferedIOBase]:
        with self._copy.lock:
            if not self._copy.file:
                self._copy.file = self._unpacked()
            yield self._copy.file

    def _unpacked(self) -> io.BufferedRandom:
        from isal import igzip

        copy = tempfile.TemporaryFile()  # noqa: SIM115
        with igzip.open(self.path) as packed:
            while True:  # The checksum is at the very end.
                with decoding("gzip"):
                    block = packed.read(BLOCK_BYTES)
                if not block:
                    return copy
                copy.write(block[: max(self.end - copy.tell(), 0)])


def source_of(header: Header, title: str, path: Path, offset: int, dtype: np.dtype[Any]) -> Source:
    if offset < 0 or any(size < 0 for size in header.shape):
        raise damaged(title, "its header gives a negative size")
    return RawSource(header, title, (_Gzipped if is_gzipped(path) else RawArray)(path, offset, header.shape, dtype))


def read_start(path: Path, count: int) -> bytes:
    """The first bytes of a file, or as many as it has. A damaged header may ask for any number."""
    blocks = []
    with opened(path) as file:
        while count > 0 and (block := file.read(min(count, BLOCK_BYTES))):
            blocks.append(block)
            count -= len(block)
    return b"".join(blocks)


def world_of(file_format: Format, stored: bytes, axes: str, shape: Sequence[int], extras: Sequence[str]) -> World:
    sizes = dict(zip(spacing_roles(axes), shape, strict=True))
    return World(file_format.title, stored, sizes, dict.fromkeys(sizes, (1.0, 0.0)), tuple(extras))


def own_world(meta: Description, file_format: Format) -> World | None:
    return meta.world if meta.world and meta.world.format == file_format.title else None


class Move(NamedTuple):
    """How one axis of a result lies in the volume that its header describes. Lengths are in that volume's cells."""

    size: float = 1.0
    edge: float = 0.0  # Of the first cell.
    length_before: int = 1
    length: int = 1
    is_mixed: bool = False

    @property
    def first_centre(self) -> float:
        return self.edge + (self.size - 1) / 2

    @property
    def is_cut(self) -> bool:
        """Whether the cells are a run of the volume's own."""
        is_within = 0 <= self.edge <= self.length_before - self.length
        return self.size == 1 and self.edge % 1 == 0 and is_within and not self.is_mixed

    @property
    def is_unchanged(self) -> bool:
        return self.is_cut and self.length == self.length_before

    def position(self, old: float) -> float:
        """A pixel coordinate in the result. The first pixel's centre is at 1, as in FITS."""
        return (old - 0.5 - self.edge) / self.size + 0.5


def moves_of(header: Header) -> defaultdict[str, Move]:
    """How each axis of a result has moved, by its role."""
    world = header.meta.world
    counts = dict(zip(spacing_roles(header.axes or ""), header.shape, strict=True))
    assert world
    moves = defaultdict[str, Move](Move)
    for role in {**world.sizes, **counts}:
        size, edge = world.grid.get(role, (1.0, 0.0))
        moves[role] = Move(size, edge, world.sizes.get(role, 1), counts.get(role, 1), role in world.mixed)
    return moves


def in_unit(axis: Spacing | None, size: float, is_time: bool = False) -> Spacing | None:
    """A spacing in the unit of so many metres or seconds. None if it has no unit."""
    unit = units.find(axis.unit, is_time) if axis else None
    if not (axis and unit):
        return None
    return axis._replace(step=axis.step * unit.size / size, origin=axis.origin * unit.size / size)


@dataclass(frozen=True)
class _Converting:
    array: RawArray
    convert: Callable[[Array], Array]

    def write(self, region: Region, values: Array) -> None:
        self.array.write(region, self.convert(np.asarray(values)))


class VolumeSink(Sink):
    """Writes the values in place, behind the header that `start` makes."""

    dtype: np.dtype[Any]  # As it is stored.
    convert: Callable[[Array], Array] = staticmethod(np.asarray)

    def __init__(self, file_format: Format, header: Header) -> None:
        other = file_format.nearest_dtype(header.dtype)
        if other != header.dtype:
            raise PoolError(f"{file_format.title} cannot hold {header.dtype}", f"use --dtype {other}")
        self.header = header
        self.disk_bytes = header.nbytes
        self.dtype = np.dtype(header.dtype)

    @abstractmethod
    def start(self) -> bytes: ...

    def open(self, path: Path, shared: bool = False) -> Canvas:
        self.array = RawArray.create(path, self.header, self.start(), self.dtype)
        return _Converting(self.array, self.convert)


def arranged(
    file_format: Format, header: Header, order: str, make: Callable[[Header], Sink], keeps_rgb: bool = False
) -> Sink:
    """A sink that gets its axes in this order, and then Y and X."""
    if spacing_roles(header.axes or "") == "W":
        return make(replace(header, axes="X"))
    sink = Arranged(header, Arrangement.of(header, order, keeps_rgb, file_format.title), make)
    if not own_world(header.meta, file_format):
        sink.keeps -= {Part.WORLD}
    return sink
