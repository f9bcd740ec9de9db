"""The check that a classic NetCDF file is whole.

The library reads zeros past the end of a truncated file, and believes any count in a header. So this comes first.
"""

import math
import os
from pathlib import Path
from typing import BinaryIO, NamedTuple

from ...base.errors import PoolError
from ..reading import damaged

SIGNATURE = b"CDF"

_ITEM_BYTES = dict(enumerate((1, 1, 2, 4, 4, 8, 1, 2, 4, 8, 8), start=1))  # By the number of the type.
_CLASSIC_TYPES = 6  # The others came with version 5.
_LONGEST_NAME = 256
_MOST_AXES = 64  # NumPy's limit.


class _Extent(NamedTuple):
    """Where the values of a variable lie. For one that has records, this is its part of the first."""

    start: int
    size: int
    has_records: bool


def _padded(size: int) -> int:
    return -(-size // 4) * 4


def _impossible(what: str) -> PoolError:
    return damaged("NetCDF", f"its header has an impossible {what}")


class _Header:
    """Reads a header from its start to its end."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.file_size = os.fstat(file.fileno()).st_size
        self._skip(len(SIGNATURE))
        self._version = self._number(1)

    def _require(self, size: int) -> None:
        if size > self.file_size - self._file.tell():
            raise damaged("NetCDF", "its header reaches past its end")

    def _skip(self, size: int) -> None:
        self._require(size)
        self._file.seek(size, os.SEEK_CUR)

    def _number(self, size: int) -> int:
        self._require(size)
        return int.from_bytes(self._file.read(size), "big")

    def count(self) -> int:
        return self._number(8 if self._version == 5 else 4)

    def entries(self) -> range:
        """Begin a list. Its tag is left to the library."""
        self._skip(4)
        count = self.count()
        self._require(count)
        return range(count)

    def _skip_name(self) -> None:
        length = self.count()
        if not 0 < length <= _LONGEST_NAME:
            raise _impossible("name")
        self._require(_padded(length))
        if self._file.read(_padded(length)).startswith(b"\0"):  # The library would take it for empty.
            raise _impossible("name")

    def _item_bytes(self) -> int:
        code = self._number(4)
        if code not in _ITEM_BYTES or (code > _CLASSIC_TYPES and self._version != 5):
            raise _impossible("type")
        return _ITEM_BYTES[code]

    def dimension(self) -> int:
        """The length of the next dimension, which is 0 for that of the records."""
        self._skip_name()
        length = self.count()
        if length >= 2**63:
            raise _impossible("dimension")
        return length

    def skip_attributes(self) -> None:
        for _ in self.entries():
            self._skip_name()
            self._skip(_padded(self._item_bytes() * self.count()))

    def variable(self, lengths: list[int]) -> _Extent:
        self._skip_name()
        rank = self.count()
        if rank > _MOST_AXES:
            raise _impossible("number of axes")
        dimensions = [self.count() for _ in range(rank)]
        if any(dimension >= len(lengths) for dimension in dimensions):
            raise _impossible("dimension")
        shape = [lengths[dimension] for dimension in dimensions]
        self.skip_attributes()
        size = self._item_bytes() * math.prod(filter(None, shape))
        self.count()  # The stated size, which overflows for a large variable.
        start = self._number(4 if self._version == 1 else 8)
        return _Extent(start, size, has_records=shape[:1] == [0])


def _end_of_values(extents: list[_Extent], records: int) -> int:
    parts = [extent.size for extent in extents if extent.has_records]
    record_bytes = parts[0] if len(parts) == 1 else sum(map(_padded, parts))  # A lone part is not padded.
    ends = [extent.start + extent.size for extent in extents if not extent.has_records]
    if records:
        ends += [start + (records - 1) * record_bytes + size for start, size, has_records in extents if has_records]
    return max(ends, default=0)


def require_whole(path: Path) -> None:
    """Refuse a file that cannot hold its header and its values."""
    with path.open("rb") as file:
        header = _Header(file)
        records = header.count()
        lengths = [header.dimension() for _ in header.entries()]
        header.skip_attributes()
        extents = [header.variable(lengths) for _ in header.entries()]
    end = _end_of_values(extents, records)
    if header.file_size < end:
        raise damaged("NetCDF", f"it has {header.file_size:,} of {end:,} bytes")
