"""The units of a FITS file, each a header with its data, and what they are to each other."""

import math
from collections.abc import Sequence
from contextlib import suppress
from enum import Enum, auto
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..description import Description, ValueScale
from ..header import Array, Header
from ..libraries import optional
from ..protocol import Source
from ..reading import View, damaged, decoding
from .common import opened, source_of
from .fits_tiles import Tiled, compressed_unit

RECORD_BYTES = 2880
DISTORTION_TABLES = ("WCSDVARR", "D2IMARR")
_DTYPES = {8: "uint8", 16: ">i2", 32: ">i4", 64: ">i8", -32: ">f4", -64: ">f8"}
_MOST_AXES = 999
_ALL_BITS = -1


class Purpose(Enum):
    """What a unit is to the image that it belongs to."""

    MASK = auto()  # Flags, of which some or all mark missing cells.
    FLAGS = auto()
    DEVIATION = auto()
    VARIANCE = auto()
    INVERSE_VARIANCE = auto()
    WEIGHT = auto()  # Programs differ in what they mean by it.
    AXIS = auto()  # It has an entry for each cell along one axis.


_BY_NAME = {
    **dict.fromkeys(("MASK", "BPM", "DQ"), Purpose.MASK),
    **dict.fromkeys(("FLAG", "FLAGS", "CON", "CTX"), Purpose.FLAGS),
    **dict.fromkeys(("ERR", "ERROR", "UNCERT", "UNCERTAINTY", "SIGMA"), Purpose.DEVIATION),
    **dict.fromkeys(("VAR", "VARIANCE", "STAT", "VAR_POISSON", "VAR_RNOISE", "VAR_FLAT"), Purpose.VARIANCE),
    **dict.fromkeys(("IVAR", "INVVAR"), Purpose.INVERSE_VARIANCE),
    **dict.fromkeys(("WHT", "WEIGHT"), Purpose.WEIGHT),
}
# As astropy's card UTYPE and ESO's ERRTYPE have them.
_DECLARED = {
    **dict.fromkeys(("StdDevUncertainty", "RMSE"), Purpose.DEVIATION),
    **dict.fromkeys(("VarianceUncertainty", "MSE"), Purpose.VARIANCE),
    **dict.fromkeys(("InverseVariance", "INVMSE"), Purpose.INVERSE_VARIANCE),
    **dict.fromkeys(("UnknownUncertainty", "INVRMSE"), Purpose.WEIGHT),
}


def library() -> Any:
    return optional("astropy.io.fits", "FITS")


def value_of(cards: Any, key: str, default: Any = None) -> Any:
    """A card that cannot be parsed, or has no value, counts as absent."""
    try:
        value = cards.get(key)
    except library().VerifyError:
        return default
    return default if value is None else value


def number_of(cards: Any, key: str, default: Any = None) -> Any:
    value = value_of(cards, key)
    return value if type(value) in (int, float) and math.isfinite(value) else default


class Unit(NamedTuple):
    number: int
    name: str
    version: object
    cards: Any  # They are shared, so only a copy may be changed. For a compressed image, they are the image's.
    start: int
    data_start: int
    data_bytes: int
    shape: tuple[int, ...] = ()  # It is empty unless the unit holds an image.
    is_compressed: bool = False
    purpose: Purpose | None = None  # The one that its name or its shape suggests.
    owner: int | None = None  # The number of the image that it serves so.

    @property
    def label(self) -> str:
        return self.name or str(self.number)


def _count(cards: Any, key: str, default: int | None = None, most: int = 2**62) -> int:
    count = value_of(cards, key, default)
    if type(count) is not int or not 0 <= count <= most:
        raise damaged("FITS", f"its card {key} is {'missing' if count is None else count}")
    return count


def _sizes(cards: Any, prefix: str = "") -> tuple[int, ...]:
    rank = _count(cards, f"{prefix}NAXIS", most=_MOST_AXES)
    bits = value_of(cards, f"{prefix}BITPIX", "missing")
    if bits not in _DTYPES:
        raise damaged("FITS", f"its card {prefix}BITPIX is {bits}")
    return tuple(_count(cards, f"{prefix}NAXIS{axis}") for axis in range(rank, 0, -1))


def _purpose(unit: Unit) -> Purpose | None:
    if not unit.shape or unit.name in DISTORTION_TABLES:
        return None
    if named := _BY_NAME.get(unit.name.upper()):
        return _DECLARED.get(value_of(unit.cards, "UTYPE") or value_of(unit.cards, "ERRTYPE"), named)
    return Purpose.AXIS if len(unit.shape) == 1 else None


def _compressed_shape(cards: Any, table_shape: tuple[int, ...]) -> tuple[int, ...]:
    """Each tile of the image is a row of the table."""
    shape = _sizes(cards, "Z")
    _count(cards, "TFIELDS", most=_MOST_AXES)
    tile = [_count(cards, f"ZTILE{axis}", size if axis == 1 else 1) for axis, size in enumerate(shape[::-1], 1)]
    if not (shape and all(shape)):
        return ()
    tiles = math.prod(-(-size // max(step, 1)) for size, step in zip(shape[::-1], tile, strict=True))
    if not all(tile) or table_shape[:1] != (tiles,):
        raise damaged("FITS", "the tiles of its compressed image do not make up its size")
    return shape


def _unit(number: int, cards: Any, start: int, data_start: int) -> Unit:
    """Astropy trusts the sizes, and a negative one makes it read the same header for ever."""
    sizes = _sizes(cards)
    is_grouped = not number and value_of(cards, "GROUPS") is True
    cells = math.prod(sizes[:-1] if is_grouped else sizes) if sizes else 0
    if number or is_grouped:
        cells = _count(cards, "GCOUNT", 1) * (_count(cards, "PCOUNT", 0) + cells)
    name = str(value_of(cards, "EXTNAME", "" if number else "PRIMARY")).strip()
    data_bytes = cells * abs(int(cards["BITPIX"])) // 8
    unit = Unit(number, name, value_of(cards, "EXTVER", 1), cards, start, data_start, data_bytes)
    if number and value_of(cards, "ZIMAGE") is True:
        shape = _compressed_shape(cards, sizes)
        return unit._replace(shape=shape, is_compressed=bool(shape))
    is_image = value_of(cards, "XTENSION") in ("IMAGE", "IUEIMAGE") if number else not is_grouped
    return unit._replace(shape=sizes) if is_image and all(sizes) else unit


@lru_cache(maxsize=4)
def _units(path: Path, state: tuple[int, ...]) -> tuple[Unit, ...]:
    units: list[Unit] = []
    start = 0
    is_extension = True
    with opened(path) as file:
        while is_extension:
            file.seek(start)
            cards = library().Header.fromfile(file)
            unit = _unit(len(units), cards, start, file.tell())
            units.append(unit)
            start = unit.data_start + unit.data_bytes + -unit.data_bytes % RECORD_BYTES
            is_extension = False
            # Anything else after the last unit is ignored. A file that ends early shows when its values are read.
            with suppress(OSError, OverflowError, ValueError, EOFError):
                file.seek(start)
                is_extension = file.read(8) == b"XTENSION"
    for unit in [unit for unit in units if unit.is_compressed]:
        with compressed_unit(path, unit.start) as image:
            units[unit.number] = unit._replace(cards=image.header)
    units = [unit._replace(purpose=_purpose(unit)) for unit in units]
    return tuple(unit._replace(owner=_owner(unit, units)) if unit.purpose else unit for unit in units)


def units_of(path: Path) -> tuple[Unit, ...]:
    """The units of a file. They are remembered, since each image of a file is opened by itself."""
    status = path.stat()
    with decoding("FITS"):
        return _units(path, (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))


def _can_serve(unit: Unit, image: Unit) -> bool:
    if unit.purpose is Purpose.AXIS:  # One that runs along the rows is pooled like them.
        return unit.shape[0] in image.shape[:-1] and unit.shape[0] != image.shape[-1]
    if unit.purpose is Purpose.FLAGS:  # Drizzle's context has planes of further bits.
        return unit.shape[-len(image.shape) :] == image.shape
    return unit.shape == image.shape


def _is_array(unit: Unit) -> bool:
    return bool(unit.shape) and unit.name not in DISTORTION_TABLES


def _owner(unit: Unit, units: Sequence[Unit]) -> int | None:
    """The image that a unit serves. Of several that fit, it is one of the same version, and the nearest before it."""
    ranks = [
        (image.version == unit.version, image.number < unit.number, -abs(image.number - unit.number), image.number)
        for image in units
        if _is_array(image) and image.purpose in (None, Purpose.AXIS) and _can_serve(unit, image)
    ]
    return max(ranks)[-1] if ranks else None


def companions_of(image: Unit, units: Sequence[Unit]) -> list[Unit]:
    return [unit for unit in units if unit.owner == image.number]


def images_among(units: Sequence[Unit]) -> list[Unit]:
    """The units that are pooled. A list that fits no image's rows is copied like a table."""
    images = [unit for unit in units if _is_array(unit) and unit.owner is None]
    widths = {image.shape[-1] for image in images if len(image.shape) > 1}
    return [image for image in images if len(image.shape) > 1 or not widths or image.shape[0] in widths]


def other_sign(dtype: np.dtype[Any]) -> tuple[np.dtype[Any], int]:
    """FITS lacks half the integer types. It stores those with the other sign, and this offset."""
    half = 2 ** (8 * dtype.itemsize - 1)
    return (np.dtype(f"u{dtype.itemsize}"), half) if dtype.kind == "i" else (np.dtype(f"i{dtype.itemsize}"), -half)


def resigned(values: Array) -> Array:
    native = values.astype(values.dtype.newbyteorder("="), copy=False)
    unsigned = f"u{values.itemsize}"
    flipped: Array = native.view(unsigned) ^ np.array(2 ** (8 * values.itemsize - 1), unsigned)
    return flipped.view(other_sign(values.dtype)[0])


def stored_dtype(unit: Unit) -> np.dtype[Any]:
    return np.dtype(_DTYPES[unit.cards["BITPIX"]])


def stored_numbers(path: Path, unit: Unit) -> Source:
    dtype = stored_dtype(unit)
    header = Header(unit.shape, dtype.name)
    if unit.is_compressed:
        return Tiled(header, path, unit.start)
    return source_of(header, "FITS", path, unit.data_start, dtype)


def values_of(path: Path, unit: Unit) -> Source:
    """An image's numbers in the dtype that is meant, with their scale and their marker."""
    cards = unit.cards
    dtype = stored_dtype(unit)
    source = stored_numbers(path, unit)
    for key in ("BSCALE", "BZERO"):
        if key in cards and number_of(cards, key) is None:
            raise damaged("FITS", f"its card {key} is no number")
    name = value_of(cards, "BUNIT")
    scale = ValueScale(cards.get("BSCALE", 1), cards.get("BZERO", 0), str(name) if name else None)
    nodata = math.nan if dtype.kind == "f" else number_of(cards, "BLANK")
    other, offset = other_sign(dtype)
    is_resigned = dtype.kind != "f" and scale[:2] == (1, offset)
    if is_resigned:
        dtype = other
        scale = ValueScale(unit=scale.unit)
        if nodata is not None:
            nodata += offset
    meta = Description(nodata=nodata, scales=[scale] if scale != ValueScale() else ())
    return View(source, Header(unit.shape, dtype.name, meta=meta), resigned if is_resigned else None)


def missing_bits(mask: Unit, primary: Unit) -> int:
    """The flags that make a cell missing. Two pipelines also flag sound cells, and say which flags are the bad ones."""
    planes = [number_of(mask.cards, f"MP_{name}") for name in ("BAD", "SAT", "NO_DATA")]  # Those of LSST and HSC.
    if bits := {1 << int(plane) for plane in planes if plane in range(63)}:
        return sum(bits)
    return 1 if value_of(primary.cards, "TELESCOP") == "JWST" else _ALL_BITS


def is_sound(bits: int, flags: Array) -> Array:
    return np.asarray(flags == 0 if bits == _ALL_BITS else flags.astype(np.int64) & bits == 0)
