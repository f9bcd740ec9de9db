"""The cards of a FITS header, moved to the grid of a result. Those that count pixels are known by their names."""

import math
import re
from collections.abc import Sequence
from typing import Any

from ..libraries import quietly
from . import wcs
from .common import Move
from .fits_units import RECORD_BYTES, Unit, library, number_of, value_of

SCALING = ("BSCALE", "BZERO", "BLANK")
_STORAGE = ("SIMPLE", "XTENSION", "BITPIX", "NAXIS", "EXTEND", "PCOUNT", "GCOUNT", "CHECKSUM", "DATASUM", *SCALING)
_OF_A_FILE = ("NEXTEND", "INHERIT")
_RANGE = ("DATAMIN", "DATAMAX")
# The size of a pixel along the first and the second axis: in those of the detector, in micrometres, or on the sky.
_SIZES = (
    ("XBINNING", "YBINNING"),
    ("CCDXBIN", "CCDYBIN"),
    ("CCDBIN1", "CCDBIN2"),
    ("BINAXIS1", "BINAXIS2"),
    ("XBIN", "YBIN"),
    ("BINX", "BINY"),
    ("XPIXSZ", "YPIXSZ"),
    ("XPIXELSZ", "YPIXELSZ"),
    ("PIXSIZE1", "PIXSIZE2"),
    ("PIXSCAL1", "PIXSCAL2"),
    ("PXSCAL1", "PXSCAL2"),
    ("SECPIX1", "SECPIX2"),
)
_SQUARE_SIZES = ("PIXSCALE", "PIXSCAL", "SECPIX", "PIXSIZE", "PIXELSZ", "BINNING")
_SIZES_IN_TEXT = ("CCDSUM", "BINNING")  # Such as '2 2' or '2x2'.
_AREAS = ("PIXAR_SR", "PIXAR_A2")
_CORNER = ("XORGSUBF", "YORGSUBF")  # Of a subframe, in binned pixels.
_SECTIONS = ("DATASEC", "TRIMSEC", "BIASSEC")  # In the pixels of the image.
_DETECTOR_SECTIONS = ("CCDSEC", "DETSEC", "AMPSEC")  # Where on the detector the pixels of DATASEC lie.
_MOSAIC = ("BAYERPAT", "COLORTYP", "XBAYROFF", "YBAYROFF", "BAYOFFX", "BAYOFFY")
_SECTION = re.compile(r"\[ *(\d+) *: *(\d+) *, *(\d+) *: *(\d+) *\]")


def _remove(cards: Any, keys: Sequence[str]) -> list[str]:
    present = [key for key in dict.fromkeys(keys) if key in cards]
    for key in present:
        cards.remove(key, remove_all=True)
    return present


def descriptive(cards: Any) -> Any:
    """A copy without the cards that say how the data is stored."""
    with quietly():
        copy = cards.copy()
        _remove(copy, [*_STORAGE, *(key for key in copy if re.fullmatch(r"NAXIS\d+", key))])
    return copy


def with_inherited(cards: Any, image: Unit, units: Sequence[Unit]) -> Any:
    """The cards of an image that stands alone. An empty first unit describes all the others."""
    merged = list(cards.cards)
    if image.number and not units[0].shape:
        overruled = {*cards, "EXTNAME", "EXTVER"} - {"COMMENT", "HISTORY"}
        merged += [card for card in descriptive(units[0].cards).cards if card.keyword not in overruled]
    return from_bytes(cards_as_bytes([card for card in merged if card.keyword not in _OF_A_FILE]))


def cards_as_bytes(cards: Sequence[Any]) -> bytes:
    """A header in its order. A card that astropy cannot mend is passed on as it is."""
    images = []
    with quietly():
        for card in cards:
            try:
                images.append(card.image)
            except (library().VerifyError, ValueError):
                images.append(card._image)
    text = "".join(images) + "END"
    return (text + " " * (-len(text) % RECORD_BYTES)).encode("ascii", "replace")


def as_bytes(cards: Any) -> bytes:
    return cards_as_bytes(cards.cards)


def from_bytes(stored: bytes) -> Any:
    with quietly():
        return library().Header.fromstring(stored)


def move(cards: Any, moves: Sequence[Move], keeps_scale: bool) -> list[str]:
    """Change the cards for these moves, the first axis first. It gives the names of those that had to go."""
    if not keeps_scale:
        _remove(cards, _RANGE)
    if all(move.is_unchanged for move in moves):
        return []
    across, down = (*moves, Move())[:2]
    with quietly():
        wcs.move(cards, moves)
        if across.is_unchanged and down.is_unchanged:
            return []
        return [*_move_sizes(cards, across, down), *_move_sections(cards, across, down), *_mosaic(cards, across, down)]


def _move_sizes(cards: Any, across: Move, down: Move) -> list[str]:
    for keys in _SIZES:
        for key, move in zip(keys, (across, down), strict=True):
            wcs.scale(cards, key, move.size)
    for key in _AREAS:
        wcs.scale(cards, key, across.size * down.size)
    for key, move in zip(_CORNER, (across, down), strict=True):
        corner = number_of(cards, key)
        if corner is not None:
            cards[key] = round((corner + move.edge) / move.size)
    if across.size == down.size == 1:
        return []
    stale = []
    for key in dict.fromkeys((*_SQUARE_SIZES, *_SIZES_IN_TEXT)):
        pair = re.fullmatch(r" *(\d+)( +|[x,])(\d+)", str(value_of(cards, key)))
        if pair and key in _SIZES_IN_TEXT:
            cards[key] = f"{int(pair[1]) * across.size:g}{pair[2]}{int(pair[3]) * down.size:g}"
        elif key not in _SQUARE_SIZES:  # STEREO has a number of another meaning under this name.
            continue
        elif across.size == down.size and number_of(cards, key) is not None:
            wcs.scale(cards, key, across.size)
        else:
            stale.append(key)
    return _remove(cards, stale)


def _run(first: int, last: int, move: Move) -> tuple[int, int]:
    """The new pixels that lie wholly within these old ones."""
    low, high = move.position(first - 0.5) + 0.5, move.position(last + 0.5) - 0.5
    return max(math.ceil(low - 1e-6), 1), min(math.floor(high + 1e-6), move.length)


def _section(cards: Any, key: str) -> list[tuple[int, int]]:
    numbers = _SECTION.fullmatch(str(value_of(cards, key, "")).strip())
    return [(int(numbers[1]), int(numbers[2])), (int(numbers[3]), int(numbers[4]))] if numbers else []


def _move_sections(cards: Any, across: Move, down: Move) -> list[str]:
    moves = (across, down)
    stale: list[str] = []
    data = _section(cards, "DATASEC") or [(1, move.length_before) for move in moves]
    for (first, last), move in zip(data, moves, strict=True):
        low, high = _run(first, last, move)
        if not math.isclose((high - low + 1) * move.size, last - first + 1):
            stale = [*_DETECTOR_SECTIONS]
    for key in _SECTIONS:
        runs = [_run(*run, move) for run, move in zip(_section(cards, key), moves, strict=False)]
        if runs and all(low <= high for low, high in runs):
            cards[key] = "[{}:{},{}:{}]".format(*runs[0], *runs[1])
        elif value_of(cards, key):
            stale.append(key)
    return _remove(cards, stale)


def _mosaic(cards: Any, across: Move, down: Move) -> list[str]:
    """A colour filter's pattern holds only for a crop that starts and ends as the image does."""
    ends = (across.edge, down.edge, down.length_before - down.length)  # Programs count its rows from either end.
    if "BAYERPAT" not in cards or (across.is_cut and down.is_cut and not any(end % 2 for end in ends)):
        return []
    return _remove(cards, _MOSAIC)
