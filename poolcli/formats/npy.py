"""NumPy's .npy."""

import errno
import os
import sys
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy_format

from .model import Header, ReadOptions, Source, damaged, require_numbers
from .raw import RawArray, RawSource


def read_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    """The shape, whether the order is Fortran's, and the dtype."""
    # Version 3 differs from 2 only in the encoding of field names.
    old = npy_format.read_magic(file) == (1, 0)
    shape, fortran, dtype = (npy_format.read_array_header_1_0 if old else npy_format.read_array_header_2_0)(file)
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
    notes = ("several arrays were saved into this file; only the first is read",) * more
    return RawSource(Header(shape, dtype.name, notes=notes), "NPY", array, fortran)


def check(header: Header, name: str) -> tuple[str, ...]:
    return ()


def create(path: Path, header: Header) -> RawArray:
    dtype = np.dtype(header.dtype)
    with path.open("wb") as file:
        npy_format.write_array_header_1_0(file, {"descr": dtype.str, "fortran_order": False, "shape": header.shape})
        array = RawArray(path, file.tell(), header.shape, dtype)
        file.truncate(array.end)
        if sys.platform == "linux":  # A full disk then shows at once, and writing is quicker.
            try:
                os.posix_fallocate(file.fileno(), 0, array.end)
            except OSError as error:
                if error.errno not in (errno.EOPNOTSUPP, errno.EINVAL):
                    raise
    return array
