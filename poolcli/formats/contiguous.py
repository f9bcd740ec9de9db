"""An array that lies uncompressed in a file, read and written by region."""

import errno
import io
import itertools
import math
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..planning.tiles import Region, cells, shape_of
from .header import Array, Header
from .protocol import Source
from .reading import damaged

# One system call costs about as much as copying this many bytes.
_CALL_BYTES = 8 << 10
_LARGEST_DETOUR = 1 << 20  # A read that includes the gaps between its runs may always take this many bytes.
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@dataclass(frozen=True)
class RawArray:
    """An array at an offset in a file.

    No file is kept open, so that it can be pickled. Nor is the file mapped, since a mapped file that shrinks crashes
    the process.
    """

    path: Path
    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @classmethod
    def create(cls, path: Path, header: Header, start: bytes = b"", dtype: np.dtype[Any] | None = None) -> "RawArray":
        """A new file with room for an array after these bytes."""
        array = cls(path, len(start), header.shape, dtype or np.dtype(header.dtype))
        with path.open("w+b") as file:
            file.write(start)
            file.truncate(array.end)
            if hasattr(os, "posix_fallocate"):  # A full disk then shows at once, and writing is quicker.
                try:
                    os.posix_fallocate(file.fileno(), 0, array.end)
                except OSError as error:
                    if error.errno in _NO_ROOM:  # Any other error means only that this file system cannot reserve room.
                        raise
        return array

    @property
    def end(self) -> int:
        return self.offset + math.prod(self.shape) * self.dtype.itemsize

    def _runs(self, region: Region) -> tuple[int, Iterator[int]]:
        """A region as runs of neighbouring bytes: their length, and where each starts."""
        if not self.shape:
            return self.dtype.itemsize, iter([self.offset])
        last = max((axis for axis, n in enumerate(self.shape) if region[axis] != slice(0, n)), default=0)
        steps = [math.prod(self.shape[axis + 1 :]) * self.dtype.itemsize for axis in range(last + 1)]
        ranges = [range(part.start * step, part.stop * step, step) for part, step in zip(region, steps, strict=False)]
        start = self.offset + ranges[-1].start
        return len(ranges[-1]) * steps[-1], (start + sum(corner) for corner in itertools.product(*ranges[:-1]))

    def require_whole(self, title: str) -> None:
        size = self.path.stat().st_size
        if size < self.end:
            raise damaged(title, f"it has {size:,} of {self.end:,} bytes")

    def _opened(self) -> AbstractContextManager[io.RawIOBase | io.BufferedIOBase]:
        return self.path.open("rb", buffering=0)

    def read(self, region: Region) -> Array:
        values = np.empty(shape_of(region), self.dtype)
        if not values.size:
            return values
        # Many short runs are quicker to read with the gaps between them.
        wider = list(region)
        for axis in range(len(region) - 1, 0, -1):
            if math.prod(self.shape[axis:]) * self.dtype.itemsize > _CALL_BYTES:
                break
            wider[axis] = slice(0, self.shape[axis])
        if (
            cells(tuple(wider)) * self.dtype.itemsize <= max(2 * values.nbytes, _LARGEST_DETOUR)
            and tuple(wider) != region
        ):
            inner = (slice(None) if a == b else a for a, b in zip(region, wider, strict=True))
            return self.read(tuple(wider))[tuple(inner)]
        length, starts = self._runs(region)
        with self._opened() as file:
            for start, run in zip(starts, values.reshape(-1).view(np.uint8).reshape(-1, length), strict=True):
                file.seek(start)
                done = 0
                while done < length:
                    count = file.readinto(run[done:].data)
                    if not count:
                        raise damaged("input", "it ends early")
                    done += count
        return values

    def write(self, region: Region, values: Array) -> None:
        if not values.size:
            return
        length, starts = self._runs(region)
        runs = np.ascontiguousarray(values, self.dtype).reshape(-1).view(np.uint8).reshape(-1, length)
        with self.path.open("r+b") as file:
            for start, run in zip(starts, runs, strict=True):
                file.seek(start)
                file.write(run.data)


def run_shape(shape: tuple[int, ...], itemsize: int) -> tuple[int, ...]:
    """The smallest region of a contiguous array that is worth a system call."""
    sizes: list[int] = []
    wanted = max(_CALL_BYTES // itemsize, 1)
    for size in reversed(shape):
        sizes.insert(0, max(min(size, wanted), 1))
        wanted = max(wanted // max(size, 1), 1)
    return tuple(sizes)


class RawSource(Source):
    def __init__(self, header: Header, title: str, array: RawArray, fortran: bool = False) -> None:
        """Refuses a file that is cut short. With `fortran`, the array is stored with its axes reversed."""
        array.require_whole(title)
        self._array = array
        self._fortran = fortran
        chunks = run_shape(array.shape, array.dtype.itemsize)
        super().__init__(header, chunks[::-1] if fortran else chunks)

    def reshaped(self, header: Header) -> "RawSource | None":
        """The same bytes under another shape. None in Fortran's order, where that would reorder the values."""
        return None if self._fortran else RawSource(header, "input", replace(self._array, shape=header.shape))

    def read(self, region: Region) -> Array:
        return self._array.read(region[::-1]).T if self._fortran else self._array.read(region)
