"""NumPy's .npy."""

import io
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy_format

from ..catalog import Format
from ..contiguous import RawArray, RawSource
from ..header import Header, require_numbers
from ..protocol import Canvas, Codec, ReadOptions, Sink, Source, WriteOptions
from ..reading import damaged


def parse_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    """The shape, whether the order is Fortran's, and the dtype."""
    if npy_format.read_magic(file) == (1, 0):
        return npy_format.read_array_header_1_0(file)
    return npy_format.read_array_header_2_0(file)  # Version 3 differs only in the encoding of field names.


def read_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    """The header of an array that can be pooled. Any other is refused."""
    shape, fortran, dtype = parse_header(file)
    require_numbers(dtype)
    if min(shape, default=0) < 0:
        raise damaged("NPY", f"its shape is {shape}")
    return shape, fortran, dtype


def open_source(path: Path, options: ReadOptions) -> Source:
    with path.open("rb") as file:
        shape, fortran, dtype = read_header(file)
        array = RawArray(path, file.tell(), shape[::-1] if fortran else shape, dtype)
        file.seek(min(array.end, path.stat().st_size))
        more = file.read(6) == npy_format.MAGIC_PREFIX
    notes = ("several arrays were saved into this file; only the first is read",) if more else ()
    return RawSource(Header(shape, dtype.name, notes=notes), "NPY", array, fortran)


class _InPlace(Sink):
    def __init__(self, header: Header) -> None:
        self._header = header
        self.disk_bytes = header.nbytes
        self.keeps = frozenset()

    def open(self, path: Path, shared: bool = False) -> Canvas:
        start = io.BytesIO()
        dtype = np.dtype(self._header.dtype)
        described = {"descr": dtype.str, "fortran_order": False, "shape": self._header.shape}
        npy_format.write_array_header_1_0(start, described)
        return RawArray.create(path, self._header, start.getvalue())

    def finish(self) -> None:
        """Nothing is left to do, since each region was written in its place."""


def sink_for(file_format: Format, header: Header, options: WriteOptions) -> Sink:
    return _InPlace(header)


CODEC = Codec(open_source, sink_for)
