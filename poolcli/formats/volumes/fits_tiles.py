"""Images that fpack or its like has compressed. Astropy decodes their tiles."""

import io
import math
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ...planning.tiles import Region
from ..header import Array, Header
from ..libraries import optional
from ..protocol import Source
from ..reading import decoding
from .common import opened


class _FromUnit(io.RawIOBase):
    """A file as if only an empty first unit came before this place. Astropy would parse all that lies between."""

    def __init__(self, file: io.BufferedIOBase, first: bytes, start: int) -> None:
        self._file = file
        self._first = first
        self._skipped = start - len(first)
        self._place = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if whence == io.SEEK_END:
            offset += self._file.seek(0, io.SEEK_END) - self._skipped
        self._place = offset + (self._place if whence == io.SEEK_CUR else 0)
        return self._place

    def readinto(self, buffer: Any) -> int:
        head = self._first[self._place : self._place + len(buffer)]
        self._file.seek(self._place + len(head) + self._skipped)
        content = head + self._file.read(len(buffer) - len(head))
        buffer[: len(content)] = content
        self._place += len(content)
        return len(content)


@contextmanager
def compressed_unit(path: Path, start: int) -> Iterator[Any]:
    """Astropy's object for the unit that starts at this byte."""
    library = optional("astropy.io.fits", "FITS")
    first = library.PrimaryHDU().header.tostring().encode()
    with opened(path) as file, library.open(_FromUnit(file, first, start), do_not_scale_image_data=True) as units:
        yield units[1]


class Tiled(Source):
    def __init__(self, header: Header, path: Path, start: int) -> None:
        self._lock = threading.Lock()
        self._files = ExitStack()
        with decoding("FITS"):
            self._unit = self._files.enter_context(compressed_unit(path, start))
        tile = tuple(map(min, map(int, self._unit.tile_shape), header.shape))
        super().__init__(header, tile, math.prod(tile) * np.dtype(header.dtype).itemsize)

    def __del__(self) -> None:
        self._files.close()

    def read(self, region: Region) -> Array:
        with self._lock, decoding("FITS"):
            return np.asarray(self._unit.section[region], self.header.dtype)
