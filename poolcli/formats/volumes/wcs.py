"""The cards of a FITS header that say where its pixels lie."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ...base.errors import PoolError
from .common import Move
from .fits_units import number_of, value_of

_LINEAR = re.compile(r"(?:CTYPE|CRPIX|CRVAL|CDELT|CD\d_|PC\d_)\d([A-Z]?)")
_SIP = re.compile(r"([AB])P?_(\d)_(\d)")
_DISTORTION = re.compile(r"(CPDIS|CQDIS|D2IMDIS)\d[A-Z]?")
_TABLE_NUMBER = re.compile(r"(DP|D2IM)(\d)([A-Z]?)\.EXTVER")
_IRAF = re.compile(r"LTV\d|LTM\d_\d|WAT\d_\d{3}")


class Distortion(NamedTuple):
    """A table of shifts along one axis of an image."""

    name: str
    version: object
    axis: int
    along: tuple[int, ...]  # The image's axis for each of the table's.


def is_placed(cards: Any) -> bool:
    return any(map(_LINEAR.fullmatch, cards))


def scale(cards: Any, key: str, factor: float, default: float | None = None) -> None:
    """Multiply a card. A whole number stays one, since some readers take no other."""
    old = number_of(cards, key, default)
    if old is not None and factor != 1:
        new = old * factor
        cards[key] = int(new) if isinstance(old, int) and new % 1 == 0 else float(new)


def distortions(cards: Any) -> list[Distortion]:
    tables = []
    for match in filter(None, map(_TABLE_NUMBER.fullmatch, cards)):
        record = match[0].removesuffix("EXTVER")
        along = tuple(int(number_of(cards, f"{record}AXIS.{axis}", axis)) for axis in (1, 2))
        name = "WCSDVARR" if match[1] == "DP" else "D2IMARR"
        tables.append(Distortion(name, value_of(cards, match[0]), int(match[2]), along))
    if axis := number_of(cards, "AXISCORR"):  # Hubble's older form.
        tables.append(Distortion("D2IMARR", 1, int(axis), (int(axis),)))
    return tables


def lookup_tables(cards: Any) -> set[str]:
    """The names of the tables in which axes of the type -TAB find their coordinates."""
    return {str(value_of(cards, key)).upper() for key in cards if re.fullmatch(r"PS\d_0[A-Z]?", key)}


def move(cards: Any, moves: Sequence[Move]) -> None:
    """Change every system of coordinates to the new grid."""
    by_axis = dict(enumerate(moves, 1))
    for key in filter(_DISTORTION.fullmatch, cards):
        if key.startswith("CQ") or str(value_of(cards, key)).upper() != "LOOKUP":
            raise PoolError(
                f"the distortion {key} = {value_of(cards, key)} cannot be moved to other pixels",
                "reproject the image first, or write another format",
            )
    for key in [key for key in dict.fromkeys(cards) if re.fullmatch(r"(PC|CD)00\d00\d", key)]:  # Of an old draft.
        modern = f"{key[:2]}{key[4]}_{key[7]}"
        if modern in cards:
            del cards[key]
        else:
            cards.rename_keyword(key, modern)
    sizes = {axis: by_axis.get(axis, Move()).size for axis in range(10)}
    for system in sorted({match[1] for match in map(_LINEAR.fullmatch, cards) if match}):
        _move_linear(cards, system, by_axis, sizes)
    for match in [match for match in map(_SIP.fullmatch, dict.fromkeys(cards)) if match]:
        growth = sizes[1] ** int(match[2]) * sizes[2] ** int(match[3])
        scale(cards, match[0], growth / sizes[1 if match[1] == "A" else 2])
    for axis, letter in ((1, "A"), (2, "B")):  # The largest shifts.
        for key in (f"{letter}_DMAX", f"CPERR{axis}", f"D2IMERR{axis}"):
            scale(cards, key, 1 / sizes[axis])
    if any(map(_IRAF.fullmatch, cards)):
        _move_physical(cards, by_axis)
    _move_plate(cards, by_axis)


def _move_linear(cards: Any, system: str, moves: Mapping[int, Move], sizes: Mapping[int, float]) -> None:
    matrix = [match for key in dict.fromkeys(cards) if (match := re.fullmatch(rf"(PC|CD)(\d)_(\d){system}", key))]
    has_cd = {match[1] for match in matrix} == {"CD"}
    in_cd = {int(axis) for match in matrix for axis in match.groups()[1:] if number_of(cards, match[0])}
    for match in matrix:
        row, column = sizes[int(match[2])], sizes[int(match[3])]
        scale(cards, match[0], column if match[1] == "CD" else column / row)
    for axis, move in moves.items():
        if (move.size, move.edge) == (1, 0):
            continue
        cards[f"CRPIX{axis}{system}"] = move.position(number_of(cards, f"CRPIX{axis}{system}", 0))
        scale(cards, f"CDELT{axis}{system}", move.size, None if has_cd else 1.0)
        if has_cd and axis not in in_cd:  # Readers take 1 for an axis that the matrix leaves out.
            cards[f"CD{axis}_{axis}{system}"] = float(move.size)


def _move_physical(cards: Any, moves: Mapping[int, Move]) -> None:
    """IRAF's map from the pixels of the detector to those of the image."""
    for axis, move in moves.items():
        if (move.size, move.edge) != (1, 0):
            cards[f"LTV{axis}"] = move.position(number_of(cards, f"LTV{axis}", 0))
        if not any(f"LTM{axis}_{other}" in cards for other in moves):
            cards[f"LTM{axis}_{axis}"] = 1.0
        for other in moves:
            scale(cards, f"LTM{axis}_{other}", 1 / move.size)


def _move_plate(cards: Any, moves: Mapping[int, Move]) -> None:
    """The Digitized Sky Survey's solution. Its corner is a whole pixel, so the centre of the plate takes the rest."""
    for axis, centre_key, size_key in ((1, "PPO3", "XPIXELSZ"), (2, "PPO6", "YPIXELSZ")):
        corner, centre, size = (number_of(cards, key) for key in (f"CNPIX{axis}", centre_key, size_key))
        if axis in moves and None not in (corner, centre, size):
            move = moves[axis]
            whole = math.floor((corner + move.edge) / move.size)
            cards[f"CNPIX{axis}"] = whole
            cards[centre_key] = centre - (corner + move.edge - whole * move.size) * size


def move_table(cards: Any, table: Distortion, moves: Sequence[Move]) -> float:
    """Move the cards of a distortion's table. It gives the factor for its shifts."""
    by_axis = dict(enumerate(moves, 1))
    for own_axis, axis in enumerate(table.along, 1):
        move = by_axis.get(axis, Move())
        if (move.size, move.edge) != (1, 0):
            cards[f"CRVAL{own_axis}"] = move.position(number_of(cards, f"CRVAL{own_axis}", 0))
            scale(cards, f"CDELT{own_axis}", 1 / move.size, 1.0)
    return 1 / by_axis.get(table.axis, Move()).size
