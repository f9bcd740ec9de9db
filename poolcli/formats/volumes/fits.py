"""The images of a FITS file, through astropy."""

import math
import re
import shutil
import threading
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ...base import units
from ...base.errors import PoolError
from ...planning.layout import spacing_roles
from ...planning.tiles import Region
from ..catalog import FITS, Format
from ..description import Description, Part, Spacing, ValueScale
from ..header import Array, Header
from ..libraries import optional, quietly
from ..protocol import Codec, Contents, ReadOptions, Sink, Source, WriteOptions
from ..reading import View, choose_member, decoding, with_unread
from . import wcs
from .common import VolumeSink, arranged, in_unit, own_world, source_of, world_of

_AXES = "TCZYX"
_DTYPES = {8: "uint8", 16: ">i2", 32: ">i4", 64: ">i8", -32: ">f4", -64: ">f8"}
_OF_THE_VALUES = re.compile(r"BSCALE|BZERO|BLANK|BUNIT|DATAM(IN|AX)|CHECKSUM|DATASUM|INHERIT|NEXTEND|EXTEND")
_RECORD = 2880


def _library() -> Any:
    return optional("astropy.io.fits", "FITS")


def _opened(path: Path) -> Any:
    return _library().open(path, memmap=False, do_not_scale_image_data=True)


def _images(file: Any) -> dict[str, Any]:
    """The images by their names, or by their places if they have no names of their own."""
    found = {place: unit for place, unit in enumerate(file) if unit.is_image and unit.shape}
    names = [unit.name for unit in found.values()]
    return {
        unit.name if unit.name and names.count(unit.name) == 1 else str(place): unit for place, unit in found.items()
    }


def contents(path: Path, options: ReadOptions) -> Contents:
    with _opened(path) as file:
        images = _images(file)
        return Contents({name: unit.shape for name, unit in images.items()} if len(images) > 1 else {})


def _other_sign(dtype: np.dtype[Any]) -> tuple[np.dtype[Any], int]:
    """FITS lacks half the integer types. It stores those with the other sign, and this offset."""
    half = 2 ** (8 * dtype.itemsize - 1)
    return (np.dtype(f"u{dtype.itemsize}"), half) if dtype.kind == "i" else (np.dtype(f"i{dtype.itemsize}"), -half)


def _resigned(values: Array) -> Array:
    native = values.astype(values.dtype.newbyteorder("="), copy=False)
    flipped: Array = native.view(f"u{values.itemsize}") ^ np.array(
        2 ** (8 * values.itemsize - 1), f"u{values.itemsize}"
    )
    return flipped.view(_other_sign(values.dtype)[0])


class _Tiled(Source):
    """An image that fpack or its like has compressed."""

    def __init__(self, header: Header, path: Path, place: int) -> None:
        self._lock, self._file = threading.Lock(), _opened(path)
        self._unit = self._file[place]
        tile = tuple(map(int, self._unit.tile_shape))
        super().__init__(header, tile, math.prod(tile) * np.dtype(header.dtype).itemsize)

    def __del__(self) -> None:
        self._file.close()

    def read(self, region: Region) -> Array:
        with self._lock, decoding("FITS"):
            return np.asarray(self._unit.section[region], self.header.dtype)


def _spacing(cards: Any, axes: str) -> dict[str, Spacing]:
    """That of the axes which measure a plain length or time."""
    found = {}
    if not any(re.fullmatch(r"(PC|CD)\d+_?\d+|CROTA\d", key) for key in cards):
        for axis, role in enumerate(spacing_roles(axes)[::-1], 1):
            is_linear = cards.get(f"CTYPE{axis}", "") in ("", "X", "Y", "Z", "TIME", "LINEAR")
            if is_linear and role != "C" and units.find(unit := cards.get(f"CUNIT{axis}"), role == "T"):
                step = cards.get(f"CDELT{axis}", 1)
                origin = cards.get(f"CRVAL{axis}", 0) + step * (1 - cards.get(f"CRPIX{axis}", 0))
                found[role] = Spacing(step, unit, origin, bool(origin))
    return found


def _describe(cards: Any, axes: str, shape: tuple[int, ...]) -> Description:
    if any(str(cards[key]).endswith("-TAB") for key in cards if key.startswith("CTYPE")):
        raise PoolError(
            "the image's coordinates lie in a table, which is not read", "remove the -TAB cards from its header"
        )
    stale = list(dict.fromkeys(filter(wcs.OF_THE_OLD_GRID.fullmatch, cards)))
    for key in [*stale, *filter(_OF_THE_VALUES.fullmatch, cards)]:
        cards.remove(key, ignore_missing=True, remove_all=True)
    spacing = _spacing(cards, axes)
    extras = ["the world coordinates"] if wcs.is_placed(cards) and len(spacing) < len(axes) else []
    others = (key for key in cards if not re.match(r"$|COMMENT|HISTORY|EXTNAME|C(TYPE|UNIT|RPIX|RVAL|DELT)", key))
    extras += ["the cards of the FITS header"] if any(others) else []
    meta = Description(
        axis_names=tuple(axes.lower()),
        spacing=spacing,
        world=world_of(FITS, cards.tostring().encode(), axes, shape, extras),
    )
    return replace(meta, lost=(f"the cards of the old grid ({', '.join(stale[:8])})",)) if stale else meta


def open_source(path: Path, options: ReadOptions) -> Source:
    with _opened(path) as file:
        images, key = _images(file), options.key
        by_place = {str(file.index(unit)): name for name, unit in images.items()}
        name = choose_member(
            "FITS file", list(images), key and by_place.get(key, key if key in images else key.upper())
        )
        unit, place = images[name], file.index(images[name])
        said, cards = unit.header, unit.header.copy(strip=True)
        if place and not file[0].shape:  # An empty first unit describes all the others.
            cards.extend(card for card in file[0].header.copy(strip=True).cards if card.keyword not in cards)
        tables = [other.name or str(at) for at, other in enumerate(file) if not other.is_image]
        start = None if isinstance(unit, _library().CompImageHDU) else unit.fileinfo()["datLoc"]
    if len(unit.shape) > len(_AXES):
        raise PoolError(f"the image has {len(unit.shape)} axes, and poolcli reads FITS of at most five")
    dtype, axes = np.dtype(_DTYPES[said["BITPIX"]]), _AXES[-len(unit.shape) :]
    scale = ValueScale(said.get("BSCALE", 1), said.get("BZERO", 0), said.get("BUNIT") or None)
    nodata = math.nan if dtype.kind == "f" else said.get("BLANK")
    meta = with_unread(_describe(cards, axes, unit.shape), tables if key is None else [], "table")
    header = Header(unit.shape, dtype.name, axes, meta=meta)
    source = _Tiled(header, path, place) if start is None else source_of(header, "FITS", path, start, dtype)
    other, offset = _other_sign(dtype)
    if is_resigned := dtype.kind != "f" and scale[:2] == (1, offset):
        dtype, scale, nodata = other, ValueScale(unit=scale.unit), None if nodata is None else nodata + offset
    meta = replace(meta, nodata=nodata, scales=[scale] if scale != ValueScale() else ())
    return View(source, replace(header, dtype=dtype.name, meta=meta), _resigned if is_resigned else None)


def _with_nan(nodata: float, values: Array) -> Array:
    return np.where(values == values.dtype.type(nodata), np.nan, values)


class _Sink(VolumeSink):
    def __init__(self, kind: Format, header: Header) -> None:
        super().__init__(kind, header)
        meta, self._offset = header.meta, 0
        if header.dtype in ("int8", "uint16", "uint32", "uint64"):
            self.dtype, self._offset = _other_sign(self.dtype)[0], -_other_sign(self.dtype)[1]
            self.convert = _resigned
        elif self.dtype.kind == "f" and meta.nodata is not None and not math.isnan(meta.nodata):
            self.convert = partial(_with_nan, meta.nodata)
        self.dtype = self.dtype.newbyteorder(">")
        kept = {Part.WORLD, Part.SPACING, Part.ORIGIN, Part.NODATA}
        if len(meta.scales) == 1:
            kept |= {Part.SCALE, Part.UNIT} if (meta.scales[0].unit or "").isascii() else {Part.SCALE}
        self.keeps = frozenset(kept)

    def start(self) -> bytes:
        library, header, meta = _library(), self.header, self.header.meta
        roles, bits = spacing_roles(header.axes or "")[::-1], 8 * self.dtype.itemsize
        sizes = [(f"NAXIS{axis}", size) for axis, size in enumerate(reversed(header.shape), 1)]
        cards = library.Header(
            [("SIMPLE", True), ("BITPIX", -bits if self.dtype.kind == "f" else bits), ("NAXIS", len(sizes)), *sizes]
        )
        scale = meta.scales[0] if len(meta.scales) == 1 else ValueScale()
        if self._offset or not scale.is_identity:
            is_plain = scale.is_identity  # Readers know unsigned integers only by exact whole numbers.
            cards["BSCALE"] = 1 if is_plain else scale.factor
            cards["BZERO"] = self._offset if is_plain else scale.offset + self._offset * scale.factor
        if scale.unit and Part.UNIT in self.keeps:
            cards["BUNIT"] = scale.unit
        if meta.nodata is not None and self.dtype.kind != "f":
            cards["BLANK"] = int(meta.nodata) - self._offset
        with quietly():
            if world := own_world(meta, FITS):
                cards.extend(library.Header.fromstring(world.header), strip=False)
                wcs.move(cards, list(world.grid.values())[::-1])
            for axis, role in enumerate(roles if not world else (), 1):
                if own := meta.spacing.get(role):
                    known = in_unit(own, 1 if role == "T" else 1e-6, role == "T")
                    own = known or own
                    cards.update({f"CRPIX{axis}": 1.0, f"CRVAL{axis}": own.origin, f"CDELT{axis}": own.step})
                    cards.update({f"CUNIT{axis}": "s" if role == "T" else "um"} if known else {})
            return bytes(cards.tostring().encode())

    def finish(self) -> None:
        with self.array.path.open("ab") as file:
            file.write(bytes(-self.array.end % _RECORD))


def sink_for(kind: Format, header: Header, options: WriteOptions) -> Sink:
    _library()
    return arranged(kind, header, "TCZ", partial(_Sink, kind))


def join(parts: Mapping[str, Path], path: Path) -> None:
    """The image that was the primary one stays so. All others become extensions."""
    library = _library()
    with path.open("wb") as file:
        for place, (name, part) in enumerate(parts.items()):
            with part.open("rb") as single:
                cards = library.Header.fromfile(single)
                is_primary = not place and name in ("PRIMARY", "0")
                if is_primary:
                    cards.set("EXTEND", True, after=f"NAXIS{cards['NAXIS']}")
                else:
                    if not place:
                        file.write(library.PrimaryHDU().header.tostring().encode())
                    del cards["SIMPLE"]
                    cards.insert(0, ("XTENSION", "IMAGE"))
                    cards.set("PCOUNT", 0, after=f"NAXIS{cards['NAXIS']}")
                    cards.set("GCOUNT", 1, after="PCOUNT")
                file.write(cards.tostring().encode())
                shutil.copyfileobj(single, file)


CODEC = Codec(open_source, sink_for, contents=contents, join=join)
