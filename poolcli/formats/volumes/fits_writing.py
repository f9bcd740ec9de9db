"""Writing FITS. Each image is first a file of its own, and is then joined with the other units of its input."""

import io
import math
import shutil
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from ...base.errors import some_of
from ...planning.layout import spacing_roles
from ..catalog import FITS, Format
from ..description import Part, ValueScale
from ..header import Array, Header
from ..libraries import quietly
from ..protocol import Sink, WriteOptions, Written
from ..reading import damaged, decoding
from ..world import World
from ..writing import not_kept
from . import fits_cards, fits_units, wcs
from .common import BLOCK_BYTES, VolumeSink, arranged, in_unit, opened, own_world
from .fits_companions import Companions, Rewritten, axis_moves
from .fits_units import RECORD_BYTES, Unit, library, other_sign, resigned, units_of, value_of


def _header_bytes(
    cards: Sequence[Any], shape: Sequence[int], dtype: np.dtype[Any], is_first: bool, is_alone: bool = False
) -> bytes:
    """The cards, after those that say how the data is stored."""
    bits = 8 * dtype.itemsize
    start: list[tuple[str, object]] = [("SIMPLE", True) if is_first else ("XTENSION", "IMAGE")]
    start += [("BITPIX", -bits if dtype.kind == "f" else bits), ("NAXIS", len(shape))]
    start += [(f"NAXIS{axis}", size) for axis, size in enumerate(reversed(shape), 1)]
    if not is_alone:
        start += [("EXTEND", True)] if is_first else [("PCOUNT", 0), ("GCOUNT", 1)]
    return fits_cards.cards_as_bytes([*library().Header(start).cards, *cards])


def cards_of(world: World, stands_alone: bool) -> Any:
    cards = fits_cards.from_bytes(world.header)
    if world.extension and stands_alone:
        units = units_of(world.extension.path)
        return fits_cards.with_inherited(cards, units[world.extension.number], units)
    return cards


def _companions(result: Header) -> Companions | None:
    world = own_world(result.meta, FITS)
    if not (world and world.extension):
        return None
    path, number, _ = world.extension
    with decoding("FITS"):
        return Companions(result, world, path, units_of(path)[number], cards_of(world, stands_alone=True))


def _with_nan(nodata: float, values: Array) -> Array:
    return np.where(values == values.dtype.type(nodata), np.nan, values)


class _Sink(VolumeSink):
    def __init__(self, file_format: Format, is_part: bool, header: Header) -> None:
        super().__init__(file_format, header)
        meta = header.meta
        self._offset = 0
        if header.dtype in ("int8", "uint16", "uint32", "uint64"):
            self.dtype, offset = other_sign(self.dtype)
            self._offset = -offset
            self.convert = resigned
        elif self.dtype.kind == "f" and meta.nodata is not None and not math.isnan(meta.nodata):
            self.convert = partial(_with_nan, meta.nodata)
        self.dtype = self.dtype.newbyteorder(">")
        kept = {Part.WORLD, Part.SPACING, Part.ORIGIN, Part.NODATA}
        if len(meta.scales) <= 1:
            unit = "".join(scale.unit or "" for scale in meta.scales)
            kept |= {Part.SCALE, Part.UNIT} if unit.isascii() and unit.isprintable() else {Part.SCALE}
        world = own_world(meta, FITS)
        self.keeps = frozenset(kept | {Part.LABELS} if world else kept)  # The name of a mask declares its labels.
        self._extension = world.extension if world and not is_part else None
        with decoding("FITS"):
            self._cards = self._moved_cards(world) if world else self._spacing_cards()
        if self._extension:
            self.disk_bytes *= 2

    def _moved_cards(self, world: World) -> Any:
        cards = cards_of(world, stands_alone=bool(self._extension and self._extension.is_picked))
        moves = axis_moves(self.header)
        fits_cards.move(cards, moves, world.keeps_scale)
        stale = fits_cards.move(cards_of(world, stands_alone=True), moves, world.keeps_scale)
        lost = [f"the cards of the old pixels ({', '.join(stale)})"] if stale else []
        companions = _companions(self.header)
        if companions and companions.lost:
            lost.append(f"the extensions {some_of(companions.lost, 8)}, which do not follow from this pooling")
        self.notes = not_kept(lost)
        return cards

    def _spacing_cards(self) -> Any:
        cards = library().Header()
        for axis, role in enumerate(spacing_roles(self.header.axes or "")[::-1], 1):
            if stated := self.header.meta.spacing.get(role):
                known = in_unit(stated, 1 if role == "T" else 1e-6, role == "T")
                spacing = known or stated
                cards.update({f"CRPIX{axis}": 1.0, f"CRVAL{axis}": spacing.origin, f"CDELT{axis}": spacing.step})
                cards.update({f"CUNIT{axis}": "s" if role == "T" else "um"} if known else {})
        return cards

    def start(self) -> bytes:
        scaling = library().Header()
        cards = self._cards
        meta = self.header.meta
        scale = meta.scales[0] if len(meta.scales) == 1 else ValueScale()
        if self._offset or not scale.is_identity:
            is_plain = scale.is_identity  # Readers know unsigned integers only by exact whole numbers.
            scaling["BSCALE"] = 1 if is_plain else scale.factor
            scaling["BZERO"] = self._offset if is_plain else scale.offset + self._offset * scale.factor
        if meta.nodata is not None and self.dtype.kind != "f":
            scaling["BLANK"] = int(meta.nodata) - self._offset
        with quietly():
            if scale.unit and Part.UNIT in self.keeps:
                cards["BUNIT"] = scale.unit
            elif value_of(cards, "BUNIT"):
                del cards["BUNIT"]
        return _header_bytes([*scaling.cards, *cards.cards], self.header.shape, self.dtype, True, is_alone=True)

    def finish(self) -> None:
        path = self.array.path
        with path.open("ab") as file:
            _pad(file)
        if self._extension:
            image = Written(path.rename(path.with_suffix(".image")), self.header)
            _write_units({self._extension.number: image}, self._extension.path, path, self._extension.is_picked)
            image.path.unlink()


def sink_for(file_format: Format, header: Header, options: WriteOptions) -> Sink:
    library()
    return arranged(file_format, header, "TCZ", partial(_Sink, file_format, options.is_part))


def _pad(file: IO[bytes], filler: bytes = b"\0") -> None:
    file.write(filler * (-file.tell() % RECORD_BYTES))


def _append_image(file: IO[bytes], part: Path, name: str | None = None) -> None:
    """Add the image of a file that has no other."""
    (unit,) = units_of(part)
    cards = list(unit.cards.cards)[3 + len(unit.shape) :]  # Those after the sizes.
    cards += [library().Card("EXTNAME", name)] if name else []
    file.write(_header_bytes(cards, unit.shape, fits_units.stored_dtype(unit), not file.tell()))
    with part.open("rb") as values:
        values.seek(unit.data_start)
        shutil.copyfileobj(values, file, BLOCK_BYTES)


def _append_rewritten(file: IO[bytes], unit: Rewritten, image: Path) -> None:
    file.write(_header_bytes(unit.cards.cards, unit.shape, unit.dtype, not file.tell()))
    file.writelines(unit.pieces(fits_units.values_of(image, units_of(image)[0])))
    _pad(file)


def _append_copy(file: IO[bytes], source: io.BufferedIOBase, unit: Unit) -> None:
    source.seek(unit.start)
    left = unit.data_start + unit.data_bytes - unit.start
    while left:
        with decoding("FITS"):
            block = source.read(min(left, BLOCK_BYTES))
        if not block:
            raise damaged("FITS", f"it ends within the extension {unit.label}")
        file.write(block)
        left -= len(block)
    _pad(file, b" " if value_of(unit.cards, "XTENSION") == "TABLE" else b"\0")


def _append_empty_first(file: IO[bytes]) -> None:
    file.write(_header_bytes((), (), np.dtype("uint8"), is_first=True))


def _common_cards(unit: Unit, image: Header, counts: tuple[int, int]) -> list[Any]:
    """The cards of an empty first unit, which describe the images. `counts` has the old and new number of units."""
    cards = fits_cards.descriptive(unit.cards)
    assert image.meta.world
    with decoding("FITS"):
        fits_cards.move(cards, axis_moves(image), image.meta.world.keeps_scale)
        if value_of(cards, "NEXTEND") == counts[0] - 1:
            cards["NEXTEND"] = counts[1] - 1
    return list(cards.cards)


def _needed_by(image: Written, units: Sequence[Unit], companions: Collection[int]) -> list[Unit]:
    """The units without which an image that was picked would not be whole."""
    tables = wcs.lookup_tables(units_of(image.path)[0].cards)
    return [unit for unit in units if unit.number in companions or (unit.name.upper() in tables and not unit.shape)]


def _write_units(images: Mapping[int, Written], source: Path, path: Path, is_picked: bool) -> None:
    """Write the units of `source` in their order, with the `images` in place of those that were pooled."""
    all_units = units_of(source)
    (first_number, first) = next(iter(images.items()))
    rewritten: dict[int, tuple[Rewritten | None, Path]] = {}
    for image in images.values():
        if companions := _companions(image.header):
            rewritten |= {number: (unit, image.path) for number, unit in companions.rewritten.items()}
    wanted = [all_units[first_number], *_needed_by(first, all_units, rewritten)] if is_picked else all_units
    units = [unit for unit in wanted if unit.number not in rewritten or rewritten[unit.number][0]]
    with path.open("wb") as file, opened(source) as stored:
        if units[0].number and not is_picked:  # The first unit no longer holds.
            _append_empty_first(file)
        for unit in units:
            new_unit, image_path = rewritten.get(unit.number, (None, path))
            if unit.number in images:
                _append_image(file, images[unit.number].path)
            elif new_unit:
                _append_rewritten(file, new_unit, image_path)
            elif unit.number or unit.data_bytes:
                _append_copy(file, stored, unit)
            else:
                cards = _common_cards(unit, first.header, (len(all_units), len(units)))
                file.write(_header_bytes(cards, (), fits_units.stored_dtype(unit), is_first=True))


def join(parts: Mapping[str, Written], path: Path) -> None:
    worlds = [own_world(part.header.meta, FITS) for part in parts.values()]
    extensions = [world.extension for world in worlds if world and world.extension]
    if len(extensions) == len(parts):
        numbers = [extension.number for extension in extensions]
        _write_units(dict(zip(numbers, parts.values(), strict=True)), extensions[0].path, path, is_picked=False)
        return
    with path.open("wb") as file:  # The call has given the images other axes, so their headers are gone.
        for name, part in parts.items():
            if not file.tell() and name not in ("PRIMARY", "0"):
                _append_empty_first(file)
            _append_image(file, part.path, None if name.isdigit() or name == "PRIMARY" else name)
