"""Chunks that are read bit by bit are decoded twice at most, and then lie in a temporary file."""

import io
import math
import shutil
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..planning.tiles import Region, cells, cut, overlap, within
from .contiguous import RawArray
from .header import Array
from .protocol import Source
from .reading import empty_for

_SMALLEST_CHUNK = 16 << 10  # Bytes. A smaller one is decoded about as quickly as it is read back.
_WASTE = 4  # A read is wasteful if it decodes more than so many cells for each that it wants.


class _File:
    """A file without a name, which goes even if the process is killed. It leaves half of the free room to others."""

    def __init__(self) -> None:
        self.handle = tempfile.TemporaryFile()  # noqa: SIM115
        self.end = 0
        self.room = shutil.disk_usage(tempfile.gettempdir()).free // 2

    def __del__(self) -> None:
        self.handle.close()

    def add(self, values: Array) -> "_Kept":
        self.handle.seek(self.end)
        for part in values if values.ndim > 1 and not values.flags.c_contiguous else [values]:
            self.handle.write(np.ascontiguousarray(part).data)
        self.end += values.nbytes
        return _Kept(Path(), self.end - values.nbytes, values.shape, values.dtype, self)


@dataclass(frozen=True)
class _Kept(RawArray):
    file: _File

    @contextmanager
    def _opened(self) -> Iterator[io.BufferedIOBase]:
        yield self.file.handle


class _Spilling(Source):
    def __init__(self, stored: Source, chunks: tuple[int, ...]) -> None:
        super().__init__(stored.header, chunks, stored.least_bytes)
        self._stored = stored
        self._steps = chunks
        self._lock = threading.Lock()
        self._file: _File | None = None
        self._met: dict[tuple[int, ...], list[_Kept]] = {}  # By each chunk's corner: its values and any mask, if kept.

    def read(self, region: Region) -> Array:
        around = tuple(
            slice(part.start // step * step, min(math.ceil(part.stop / step) * step, size))
            for part, step, size in zip(region, self._steps, self.header.shape, strict=True)
        )
        if not 0 < _WASTE * cells(region) < cells(around):
            return self._stored.read(region)
        values = empty_for(self.header, region)
        for chunk in cut(around, self._steps):
            wanted = overlap(chunk, region)
            values[within(wanted, region)] = self._part(chunk, wanted)
        return values

    def _part(self, chunk: Region, wanted: Region) -> Array:
        corner = tuple(part.start for part in chunk)
        with self._lock:
            if self._met.get(corner) == []:
                self._met[corner] = self._kept(chunk)
            parts = [kept.read(within(wanted, chunk)) for kept in self._met.setdefault(corner, [])]
        if not parts:
            return self._stored.read(wanted)
        return np.ma.MaskedArray(parts[0], parts[1]) if len(parts) > 1 else parts[0]

    def _kept(self, chunk: Region) -> list[_Kept]:
        """Put a chunk's values and any mask into the file. The list is empty if that has no room left."""
        if self._file is None:
            self._file = _File()
        file = self._file
        if file.end + 2 * self.least_bytes > file.room:
            return []
        values = self._stored.read(chunk)
        arrays = [np.asarray(values)]
        if self.header.meta.mask:
            arrays.append(np.ma.getmaskarray(values))
        return [file.add(array) for array in arrays]


def spilling(source: Source) -> Source:
    """The same source, in which no order of reading decodes a chunk again and again."""
    return _Spilling(source, source.chunks) if source.chunks and source.least_bytes >= _SMALLEST_CHUNK else source
