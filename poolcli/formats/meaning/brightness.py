"""FITS's units per pixel and per solid angle. A source must be as bright in the result as it was in the input."""

import math
import re
from dataclasses import replace

from ..catalog import FITS
from ..description import Description

# The power that each word has in such a unit.
_PER_PIXEL = dict.fromkeys(("pix", "pixel", "pixels", "px"), -1)
_PER_SOLID_ANGLE = {
    **dict.fromkeys(("sr", "ster", "sterad", "steradian", "beam"), -1),
    **dict.fromkeys(("arcsec", "arcmin", "deg", "degree", "mas", "rad"), -2),
}
_FACTOR = re.compile(r"(\d+\.?\d*(?:[eE][-+]?\d+)?) (.+)")
_TERM = re.compile(r"([a-z]+)(?:\^|\*\*)?[({]?([-+]?\d)?")


def _powers(unit: str) -> set[tuple[str, int]]:
    """Each word with its power. All that follows the first stroke divides."""
    above, _, below = re.sub(r"\bper\b", "/", unit.lower()).partition("/")
    parts = ((1, above), (-1, below))
    return {(term[1], sign * int(term[2] or 1)) for sign, part in parts for term in _TERM.finditer(part)}


def _times(unit: str, factor: float) -> str | None:
    if earlier := _FACTOR.fullmatch(unit):
        unit = earlier[2]
        factor = factor * float(earlier[1])
    if not unit[0].isalpha() or "mag" in unit.lower():  # A logarithm takes no factor.
        return None
    return unit if math.isclose(factor, 1) else f"{factor:.10g} {unit}"


def on_new_pixels(meta: Description, pixels_in_total: float | None = 1) -> Description:
    """The description of a result whose values each add up so many pixels of the input. A mean counts as one."""
    world = meta.world
    unit = meta.scales[0].unit if meta.scales else None
    if not (world and world.format == FITS.title and unit):
        return meta
    powers = _powers(unit)
    if powers & _PER_PIXEL.items():
        growth, better = math.prod(size for role, (size, _) in world.grid.items() if role in "HW"), "sum"
    elif powers & _PER_SOLID_ANGLE.items():
        growth, better = 1, "avg"
    else:
        return meta
    if pixels_in_total and math.isclose(growth, pixels_in_total):
        return meta
    new_unit = _times(unit, growth / pixels_in_total) if pixels_in_total else None
    fate = f"which becomes {new_unit}" if new_unit else "which no longer holds"
    return replace(
        meta,
        scales=[scale._replace(unit=new_unit) for scale in meta.scales],
        lost=(*meta.lost, f"the BUNIT {unit}, {fate} ({better} keeps it)"),
    )
