"""Units of length and time, and how each format spells them."""

import re
from typing import Any, NamedTuple

from .errors import UsageError, suggestion
from .notation import positive


class Unit(NamedTuple):
    short: str
    symbol: str  # In OME-XML.
    name: str  # In OME-Zarr.
    size: float  # In metres or seconds.
    is_time: bool = False
    others: tuple[str, ...] = ()


_UNITS = (
    Unit("pm", "pm", "picometer", 1e-12),
    Unit("angstrom", "\u00c5", "angstrom", 1e-10, others=("\u212b", "a", "\u00e5ngstr\u00f6m")),
    Unit("nm", "nm", "nanometer", 1e-9),
    Unit("um", "\u00b5m", "micrometer", 1e-6, others=("\u03bcm", "micron")),
    Unit("mm", "mm", "millimeter", 1e-3),
    Unit("cm", "cm", "centimeter", 1e-2),
    Unit("dm", "dm", "decimeter", 0.1),
    Unit("m", "m", "meter", 1),
    Unit("km", "km", "kilometer", 1e3),
    Unit("in", "in", "inch", 0.0254, others=("inches",)),
    Unit("ft", "ft", "foot", 0.3048, others=("feet",)),
    Unit("mi", "mi", "mile", 1609.344),
    Unit("fs", "fs", "femtosecond", 1e-15, True),
    Unit("ps", "ps", "picosecond", 1e-12, True),
    Unit("ns", "ns", "nanosecond", 1e-9, True),
    Unit("us", "\u00b5s", "microsecond", 1e-6, True, ("\u03bcs", "usec")),
    Unit("ms", "ms", "millisecond", 1e-3, True, ("msec",)),
    Unit("s", "s", "second", 1, True, ("sec",)),
    Unit("min", "min", "minute", 60, True),
    Unit("h", "h", "hour", 3600, True, ("hr",)),
    Unit("d", "d", "day", 86400, True),
)
_BY_SPELLING = {word.lower(): unit for unit in _UNITS for word in (unit.short, unit.symbol, unit.name, *unit.others)}
_NO_UNIT = ("", "pixel", "pixels", "px", "reference frame")
SHORT_NAMES = tuple(unit.short for unit in _UNITS)


def is_none(spelling: str | None) -> bool:
    return (spelling or "").strip().lower() in _NO_UNIT


def find(spelling: str | None, is_time: bool) -> Unit | None:
    text = (spelling or "").strip()
    if text in ("Mm", "Pm", "Ms", "Ps"):  # Mega and peta, which differ from milli and pico only in case.
        return None
    word = text.lower().replace("metre", "meter")
    unit = _BY_SPELLING.get(word) or (_BY_SPELLING.get(word.removesuffix("s")) if len(word) > 3 else None)
    return unit if unit and unit.is_time == is_time else None


DEGREES = "deg"


class Length(NamedTuple):
    """A length, an angle or a time."""

    size: float
    unit: str | None = None
    metres: float | None = None  # The size of a unit that only a coordinate system knows, such as a survey foot.

    def __str__(self) -> str:
        return f"{self.size:.12g}{self.unit or ''}"

    @classmethod
    def of(cls, size: float, spelling: str | None) -> "Length":
        text = (spelling or "").partition(" since ")[0].strip()
        if text.lower().startswith((DEGREES, "\u00b0")):
            return cls(size, DEGREES)
        unit = find(text, False) or find(text, True)
        if unit:
            return cls(size, unit.short)
        return cls(size, None if is_none(text) else text)

    @classmethod
    def parse(cls, flag: str, value: Any) -> "Length":
        match = re.fullmatch(r"(.*?)\s*([^\d.]*)", str(value).strip(), re.DOTALL)
        assert match, "the pattern fits any text"
        digits, word = match.groups()
        length = cls.of(positive(flag, digits or word), word)
        if length.unit not in (None, DEGREES, *SHORT_NAMES):
            raise UsageError(f"{flag} cannot have the unit {word!r}", suggestion(word, (*SHORT_NAMES, DEGREES)))
        return length

    def over(self, other: "Length") -> float | None:
        """How many of the other make this one. Without a unit, this has the other's. None if they do not compare."""
        if self.unit in (None, other.unit):
            return self.size / other.size
        if self.unit == "ft" and "foot" in (other.unit or ""):  # On a map, a foot is the map's own.
            return self.size / other.size
        if other.metres and (unit := find(self.unit, is_time=False)):
            return self.size * unit.size / (other.size * other.metres)
        for is_time in (False, True):
            if (unit := find(self.unit, is_time)) and (other_unit := find(other.unit, is_time)):
                return self.size * unit.size / (other.size * other_unit.size)
        return None
