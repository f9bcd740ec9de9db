"""Windows that are given by dates or by places, as far as that is known without the input."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from ..base.errors import UsageError
from ..base.notation import choice
from . import named_axes

PERIODS = ("hour", "day", "month", "season", "year")


class Period(NamedTuple):
    axis: str  # Its name or letter.
    word: str


class GridAxis(NamedTuple):
    centres: tuple[float, ...]
    edges: tuple[float, ...]  # One more. Both are in the unit of the coordinate system.


class TargetGrid(NamedTuple):
    """The grid that --grid names."""

    name: str
    rows: GridAxis
    columns: GridAxis
    wkt: str | None
    is_geographic: bool

    def __str__(self) -> str:
        return self.name


def with_period(given: Mapping[str, Any]) -> dict[str, Any]:
    """Keywords in which a kernel such as `time=month` has become a `period`, and a 1 that holds its place."""
    kernel = given.get("kernel")
    by_name = {"T": kernel} if isinstance(kernel, str) and kernel in PERIODS else named_axes.by_name("kernel", kernel)
    words = {name: size.strip() for name, size in (by_name or {}).items() if str(size).strip().isalpha()}
    periods = [Period(name, choice("--kernel", word, PERIODS)) for name, word in words.items()]
    if not (by_name and periods):
        return dict(given)
    if len(periods) > 1:
        raise UsageError("only one axis can go by the calendar")
    return {**given, "kernel": {**by_name, periods[0].axis: 1}, "period": periods[0]}
