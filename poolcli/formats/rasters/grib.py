"""Whether a GRIB file is one raster. GDAL lays all its messages on the grid of the first, wherever they lie."""

from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import rasterio

from ...base.errors import PoolError, some_of
from ...base.notation import show_shape
from ..meaning import offline
from ..reading import damaged

_GRID_SECTION, _DATA_SECTION = 3, 7  # Of the second edition.
_PNG = b"\x89PNG"
_WIDEST_PNG = 1_000_000
_HAS_GRID_SECTION = 0x80  # A flag of the first edition.
_START = b"GRIB"
_END = b"7777"
_SEARCHED_AT_ONCE = 1 << 12
_SCALED_LENGTH = 2**23  # With this bit set, ECMWF states a long message's length in larger units.
_SCALED_UNIT = 120
_NO_RASTER = ("no raster dataset was successfully identified", "Invalid block dimension")


class _Message(NamedTuple):
    start: int
    length: int
    grid: bytes  # The sections that describe it. Two that differ may still mean one grid.


def _bytes(file: BinaryIO, start: int, size: int) -> bytes:
    file.seek(start)
    return file.read(size)


def _number(file: BinaryIO, start: int, size: int) -> int:
    return int.from_bytes(_bytes(file, start, size), "big")


def _next_start(file: BinaryIO, position: int) -> int | None:
    """Padding or a bulletin's heading may lie between the messages."""
    while len(block := _bytes(file, position, _SEARCHED_AT_ONCE)) >= len(_START):
        if _START in block:
            return position + block.index(_START)
        position += len(block) - len(_START) + 1
    return None


def _first_edition(file: BinaryIO, start: int) -> _Message:
    product = start + 8
    grid = _bytes(file, product + 6, 1)  # The number of a grid that the centre has published.
    if _number(file, product + 7, 1) & _HAS_GRID_SECTION:
        section = product + _number(file, product, 3)
        grid = _bytes(file, section, _number(file, section, 3))
    return _Message(start, _number(file, start + 4, 3), grid)


def _require_decodable(file: BinaryIO, data: int) -> None:
    """GDAL gives zeros for values that are packed as a PNG wider than libpng allows."""
    if _bytes(file, data, len(_PNG)) == _PNG and _number(file, data + 16, 4) > _WIDEST_PNG:
        raise PoolError(
            "the GRIB file packs its values as a PNG that is too wide for GDAL",
            "pack it anew, as with wgrib2 -set_grib_type complex1",
        )


def _second_edition(file: BinaryIO, start: int) -> _Message:
    length = _number(file, start + 8, 8)
    section = start + 16
    grid = b""
    while section < start + length - len(_END) and (size := _number(file, section, 4)):
        number = _number(file, section + 4, 1)
        if number == _GRID_SECTION and not grid:
            grid = _bytes(file, section, min(size, _SEARCHED_AT_ONCE))
        elif number == _DATA_SECTION:
            _require_decodable(file, section + 5)
        section += size
    return _Message(start, length, grid)


def _messages(path: Path) -> Iterator[_Message]:
    size = path.stat().st_size
    position = 0
    with path.open("rb") as file:
        while (start := _next_start(file, position)) is not None:
            position = start + 1
            edition = _number(file, start + 7, 1)
            if edition not in (1, 2):  # The word was part of some text.
                continue
            message = _first_edition(file, start) if edition == 1 else _second_edition(file, start)
            end = start + message.length
            if end <= size and _bytes(file, end - len(_END), len(_END)) == _END:
                position = max(end, position)
            elif edition == 1 and message.length >= _SCALED_LENGTH:
                units = message.length - _SCALED_LENGTH
                position = max(start + (units - 1) * _SCALED_UNIT, position)
                message = message._replace(length=units * _SCALED_UNIT)
            else:
                raise damaged("GRIB", f"the message at byte {start:,} has no end")
            yield message


class _Grid(NamedTuple):
    shape: tuple[int, int]
    transform: tuple[float, ...]
    projection: str


def _grid_of(path: Path, message: _Message) -> _Grid:
    name = f"/vsisubfile/{message.start}_{message.length},{path.absolute()}"
    try:
        with offline.environment(), rasterio.io.DatasetReader(name, driver=["GRIB"]) as dataset:
            if dataset.width > 0:  # The two editions take the earth for spheres of different sizes.
                projection = str(dataset.crs) if dataset.crs and dataset.crs.is_projected else ""
                return _Grid(dataset.shape, tuple(dataset.transform), projection)
    except rasterio.RasterioIOError as error:
        if not any(words in str(error) for words in _NO_RASTER):
            raise
    raise PoolError(
        "the GRIB file holds no array that GDAL can read; it may be a spectral, reduced or unstructured field",
        "put it on a regular grid first, as with cdo sp2gp or cdo remapcon",
    )


def require_one_grid(path: Path) -> None:
    samples = {message.grid: message for message in _messages(path)}
    grids = list(dict.fromkeys(_grid_of(path, message) for message in samples.values()))
    if len(grids) > 1:
        shapes = some_of([show_shape(grid.shape) for grid in grids], 4)
        raise PoolError(
            f"the grid of this GRIB file is ambiguous: its messages lie on {len(grids)} grids ({shapes})",
            "make a file for each, as with cdo splitgrid or ecCodes' grib_copy",
        )
