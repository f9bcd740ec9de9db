"""The masks, flags and uncertainties of a pooled FITS image, and the tables of its distortions."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...planning.layout import spacing_roles
from ...planning.tiles import Region, cut, whole
from ..header import Array, Header
from ..protocol import Source
from ..world import Blocks, World
from . import fits_cards, fits_units, wcs
from .common import Move, moves_of
from .fits_units import Purpose, Unit, number_of, value_of

_CELLS_AT_ONCE = 1 << 18
_LARGEST_WINDOW = 1 << 20
# The power of each that is a variance.
_POWERS = {Purpose.DEVIATION: 2.0, Purpose.VARIANCE: 1.0, Purpose.INVERSE_VARIANCE: -1.0}


class Rewritten(NamedTuple):
    """A unit of the result. Its numbers are written as they are read, under the scale that its cards give."""

    cards: Any
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    read: Callable[[Source, Region], Array]  # It gets the image's own result, to see which cells are missing.
    window: int = 1  # How many cells are read for one.

    def pieces(self, image: Source) -> Iterator[bytes]:
        steps: list[int] = []
        room = max(_CELLS_AT_ONCE // self.window, 1)
        for size in reversed(self.shape):
            steps.insert(0, min(size, room))
            room = max(room // size, 1)
        for region in cut(whole(self.shape), steps):
            with np.errstate(all="ignore"):
                piece = np.asarray(self.read(image, region), self.dtype.newbyteorder(">"))
            yield piece.tobytes()


def axis_moves(result: Header) -> list[Move]:
    """The moves of the input's axes, in FITS's order."""
    moves = moves_of(result)
    assert result.meta.world
    return [moves[role] for role in reversed(list(result.meta.world.sizes))]


def _shape_after(moves: Sequence[Move]) -> tuple[int, ...]:
    return tuple(move.length for move in reversed(moves))


def _is_missing(source: Source, region: Region) -> Array:
    values = source.read(region)
    nodata = source.header.meta.nodata
    if values.dtype.kind == "f":
        return np.asarray(np.isnan(values))
    return np.zeros(values.shape, bool) if nodata is None else np.asarray(values == nodata)


def _physical(source: Source, region: Region) -> Array:
    scales = source.header.meta.scales
    factor, offset = scales[0][:2] if scales else (1, 0)
    return np.where(_is_missing(source, region), np.nan, source.read(region).astype(np.float64) * factor + offset)


def _scaling_cards(unit: Unit) -> dict[str, float]:
    return {key: number for key in fits_cards.SCALING if (number := number_of(unit.cards, key)) is not None}


def _float_dtype(unit: Unit) -> np.dtype[Any]:
    dtype = fits_units.stored_dtype(unit)
    return dtype if dtype.kind == "f" else np.dtype("float32")


class Companions:
    """What becomes of the units that go with one image. `rewritten` has None for one that no longer holds."""

    def __init__(self, result: Header, world: World, path: Path, image: Unit, cards: Any) -> None:
        self._result = result
        self._world = world
        self._path = path
        self._image = image
        self._units = fits_units.units_of(path)
        self._moves = axis_moves(result)
        self._opened: dict[int, Source] = {}
        self._members = fits_units.companions_of(image, self._units)
        self.rewritten = {unit.number: self._follow(unit) for unit in self._members}
        for table in wcs.distortions(cards):
            for unit in self._units:
                if unit.shape and (unit.name, unit.version) == (table.name, table.version):
                    self.rewritten[unit.number] = self._distortion(unit, table)

    @property
    def lost(self) -> list[str]:
        return list(dict.fromkeys(self._units[number].label for number, unit in self.rewritten.items() if not unit))

    def _values(self, unit: Unit) -> Source:
        if unit.number not in self._opened:
            self._opened[unit.number] = fits_units.values_of(self._path, unit)
        return self._opened[unit.number]

    def _follow(self, unit: Unit) -> Rewritten | None:
        if unit.purpose is Purpose.AXIS:  # If two axes have its length, it may be for either.
            along = [move for move in self._moves if move.length_before == unit.shape[0]]
            return self._cut(unit, along[:1]) if len(set(along)) == 1 and along[0].is_cut else None
        if spacing_roles(self._result.axes or "") != "".join(self._world.sizes):
            return None
        moves = [*self._moves, *(Move(1, 0, size, size) for size in unit.shape[: -len(self._moves)][::-1])]
        if self._world.keeps_scale and all(move.is_cut for move in moves):
            return self._cut(unit, moves)
        window = math.prod(int(move.size) for move in moves)
        blocks = self._world.blocks if window <= _LARGEST_WINDOW else None
        cards = self._moved_cards(unit, moves)
        shape = _shape_after(moves)
        dtype = fits_units.stored_dtype(unit)
        has_bits = dtype.kind != "f" and not self._values(unit).header.meta.is_packed
        if unit.purpose in (Purpose.MASK, Purpose.FLAGS) and blocks and has_bits:
            cards.update(_scaling_cards(unit))
            return Rewritten(cards, shape, dtype, partial(self._flags, unit, moves), window)
        if unit.purpose is Purpose.MASK and (dtype.itemsize == 1 or not has_bits):  # It has no flags to lose.
            return Rewritten(cards, shape, np.dtype("uint8"), _is_missing)
        if unit.purpose in _POWERS and blocks in (Blocks.MEAN, Blocks.SUM) and self._takes_unit(unit, cards):
            read = partial(self._uncertainty, unit, _POWERS[unit.purpose])
            return Rewritten(cards, shape, _float_dtype(unit), read, window)
        return None

    def _moved_cards(self, unit: Unit, moves: Sequence[Move], keeps_scale: bool = False) -> Any:
        cards = fits_cards.descriptive(unit.cards)
        fits_cards.move(cards, moves, keeps_scale)
        return cards

    def _takes_unit(self, unit: Unit, cards: Any) -> bool:
        """If the image has got another unit, its uncertainty needs that too."""
        scales = self._result.meta.scales
        old = value_of(self._image.cards, "BUNIT") or None
        new = scales[0].unit if scales else None
        if new == old or not value_of(cards, "BUNIT"):
            return True
        if unit.purpose is Purpose.DEVIATION and value_of(cards, "BUNIT") == old and new:
            cards["BUNIT"] = new
            return True
        return False

    def _cut(self, unit: Unit, moves: Sequence[Move]) -> Rewritten:
        def read(image: Source, region: Region) -> Array:
            pairs = zip(region, (int(move.edge) for move in reversed(moves)), strict=True)
            return numbers.read(tuple(slice(part.start + edge, part.stop + edge) for part, edge in pairs))

        numbers = fits_units.stored_numbers(self._path, unit)
        cards = self._moved_cards(unit, moves, keeps_scale=True)
        cards.update(_scaling_cards(unit))
        return Rewritten(cards, _shape_after(moves), fits_units.stored_dtype(unit), read)

    def _distortion(self, unit: Unit, table: wcs.Distortion) -> Rewritten:
        def read(image: Source, region: Region) -> Array:
            return np.asarray(_physical(shifts, region) * factor)

        shifts = self._values(unit)
        cards = fits_cards.descriptive(unit.cards)
        factor = wcs.move_table(cards, table, self._moves)
        return Rewritten(cards, unit.shape, _float_dtype(unit), read)

    def _is_valid(self, region: Region) -> Array:
        """Which cells of the input took part in the result."""
        is_valid = ~_is_missing(self._values(self._image), region)
        for unit in self._members:
            if unit.purpose is Purpose.MASK:
                bits = fits_units.missing_bits(unit, self._units[0])
                is_valid &= fits_units.is_sound(bits, self._values(unit).read(region))
        return is_valid

    def _flags(self, unit: Unit, moves: Sequence[Move], image: Source, region: Region) -> Array:
        """All flags of the cells that took part. If none did, those of all cells say why."""
        windows = _windows(region, moves)
        flags = self._values(unit).read(windows)
        is_valid = np.broadcast_to(self._is_valid(windows[-len(self._moves) :]), flags.shape)
        combined = np.where(
            _per_window(np.logical_or, is_valid, moves),
            _per_window(np.bitwise_or, np.where(is_valid, flags, 0), moves),
            _per_window(np.bitwise_or, flags, moves),
        ).astype(flags.dtype)
        return combined if flags.dtype.kind == fits_units.stored_dtype(unit).kind else fits_units.resigned(combined)

    def _uncertainty(self, unit: Unit, power: float, image: Source, region: Region) -> Array:
        """The errors of the cells are taken to be independent."""
        windows = _windows(region, self._moves)
        values = _physical(self._values(unit), windows)
        is_valid = self._is_valid(windows)
        variance = _per_window(np.add, np.where(is_valid, values**power, 0), self._moves)
        if self._world.blocks is Blocks.MEAN:
            variance = variance / _per_window(np.add, is_valid.astype(np.int64), self._moves) ** 2
        unknown = 0 if power < 0 else np.nan
        return np.where(_is_missing(image, region), unknown, variance ** (1 / power))


def _windows(region: Region, moves: Sequence[Move]) -> Region:
    pairs = zip(region, reversed(moves), strict=True)
    return tuple(
        slice(part.start * int(move.size), min(part.stop * int(move.size), move.length_before)) for part, move in pairs
    )


def _per_window(combine: np.ufunc, cells: Array, moves: Sequence[Move]) -> Array:
    for axis, move in enumerate(reversed(moves)):
        cells = combine.reduceat(cells, np.arange(0, cells.shape[axis], int(move.size)), axis)
    return cells
