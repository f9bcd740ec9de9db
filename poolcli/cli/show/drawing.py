"""Drawing a plan's windows over its input. Letters carry the meaning, and colour only helps."""

from typing import NamedTuple

from ...planning.plan import Plan
from ...planning.windows import Windows
from . import terminal

_MOST_COLUMNS = 33
_MOST_ROWS = 17
_MARKS = {
    "F": ("first window", "bold green"),
    "L": ("last window", "bold blue"),
    "B": ("both", "bold cyan"),
    "o": ("input", ""),
    ".": ("padding", "dim"),
    "~": ("overhang", "dim"),
    "-": ("skipped", "yellow"),
    "x": ("dropped", "bold red"),
}


class _Line(NamedTuple):
    """One row or column of the drawing."""

    position: int
    mark: str  # What it shows outside the first and the last window.
    in_first: bool
    in_last: bool


def _is_read(window: Windows, position: int) -> bool:
    latest = min((position + window.before) // window.stride, window.count - 1)
    return window.adaptive or any(
        position in window.taps(i) for i in range(latest, max(latest - window.dilation, -1), -1)
    )


def _lines(window: Windows, most: int) -> list[_Line | None]:
    """The rows or columns to draw for one axis. None stands for the middle of a long axis, which is left out."""
    low = -window.before
    high = window.length + window.after + window.overhang
    kept = window.length - window.dropped

    def line(at: int) -> _Line:
        if at >= window.length + window.after:
            mark = "~"
        elif not 0 <= at < window.length:
            mark = "."
        elif at >= kept:
            mark = "x"
        else:
            mark = "o" if _is_read(window, at) else "-"
        return _Line(at, mark, at in window.taps(0), at in window.taps(window.count - 1))

    if high - low <= most:
        return list(map(line, range(low, high)))
    return [*map(line, range(low, low + most // 2)), None, *map(line, range(high - most // 2, high))]


def _mark(row: _Line | None, column: _Line | None) -> str:
    if column is None:
        return "..." if row else "   "
    if row is None:
        return ":"
    mark = max(row.mark, column.mark, key="o-x.~".index)
    in_first = row.in_first and column.in_first
    in_last = row.in_last and column.in_last
    if in_first and in_last:
        letter = "B"
    elif in_first or in_last:
        letter = "F" if in_first else "L"
    else:
        return mark
    return letter.lower() if mark in ".~" else letter


def draw(plan: Plan) -> None:
    """Draw the last two pooled axes."""
    *others, across = plan.pooled[-2:]
    rows = _lines(plan.windows[others[0]] if others else Windows(1, 1), _MOST_ROWS)
    columns = _lines(plan.windows[across], _MOST_COLUMNS)
    margin = len(str(max(row.position for row in rows if row))) + 3 if others else 2
    names = [f"{plan.layout[axis]} {way}" for axis, way in zip((across, *others), ("across", "down"), strict=False)]
    terminal.line()
    terminal.line((" " * (margin + 1) + ", ".join(reversed(names)), "dim"))
    used = set()
    for row in rows:
        marks = [_mark(row, column) for column in columns]
        used |= set(marks)
        number = str(row.position) if row and others and row.mark not in ".~" else ""
        cells = ((f" {mark}", _MARKS.get(mark.upper() if mark in "flb" else mark, ("", "dim"))[1]) for mark in marks)
        terminal.line((number.rjust(margin), "dim"), *cells)
    legend = [f"{mark} {name}" for mark, (name, _) in _MARKS.items() if {mark, mark.lower()} & used]
    if used & set("flb"):
        legend.append("lower case: on padding")
    if used & {"...", ":"}:
        legend.append("... or : not drawn")
    terminal.line()
    terminal.paragraph("   ".join(item.replace(" ", "\u00a0") for item in legend), lead="  ")
