"""Drawing a plan's windows over its input. Letters carry the meaning, and colour only helps."""

from typing import NamedTuple

from ...planning.plan import Plan
from ...planning.windows import Windows
from . import terminal

_MOST_COLUMNS, _MOST_ROWS = 33, 17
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
    kind: str  # Its mark, outside the two windows.
    first: bool
    last: bool


def _is_read(w: Windows, position: int) -> bool:
    latest = min((position + w.before) // w.stride, w.count - 1)
    return w.adaptive or any(position in w.taps(i) for i in range(latest, max(latest - w.dilation, -1), -1))


def _lines(w: Windows, most: int) -> list[_Line | None]:
    """The rows or columns to draw for one axis. None stands for the middle of a long axis, which is left out."""
    low, high, kept = -w.before, w.length + w.after + w.overhang, w.length - w.dropped

    def line(at: int) -> _Line:
        if at >= w.length + w.after:
            kind = "~"
        elif not 0 <= at < w.length:
            kind = "."
        elif at >= kept:
            kind = "x"
        else:
            kind = "o" if _is_read(w, at) else "-"
        return _Line(at, kind, at in w.taps(0), at in w.taps(w.count - 1))

    if high - low <= most:
        return list(map(line, range(low, high)))
    return [*map(line, range(low, low + most // 2)), None, *map(line, range(high - most // 2, high))]


def _mark(row: _Line | None, column: _Line | None) -> str:
    if column is None:
        return "..." if row else "   "
    if row is None:
        return ":"
    kind = max(row.kind, column.kind, key="o-x.~".index)
    window = {(True, True): "B", (True, False): "F", (False, True): "L"}.get(
        (row.first and column.first, row.last and column.last)
    )
    return kind if window is None else window.lower() if kind in ".~" else window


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
        number = str(row.position) if row and others and row.kind not in ".~" else ""
        cells = ((f" {mark}", _MARKS.get(mark.upper() if mark in "flb" else mark, ("", "dim"))[1]) for mark in marks)
        terminal.line((number.rjust(margin), "dim"), *cells)
    legend = [f"{mark} {name}" for mark, (name, _) in _MARKS.items() if {mark, mark.lower()} & used]
    if used & set("flb"):
        legend.append("lower case: on padding")
    if used & {"...", ":"}:
        legend.append("... or : not drawn")
    terminal.line()
    terminal.paragraph("   ".join(item.replace(" ", "\u00a0") for item in legend), lead="  ")
