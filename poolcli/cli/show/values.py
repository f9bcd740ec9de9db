"""Printing a result as a table of values."""

import itertools
import shutil
from pathlib import Path

import numpy as np

from ...base.errors import counted
from ...formats.header import Array
from ...planning.layout import plane_axes
from . import terminal

_MOST_ROWS = 24
_MOST_PLANES = 6


def _ends(size: int, most: int) -> list[int | None]:
    """Indices to show, with None where some are left out."""
    return list(range(size)) if size <= most else [*range(most // 2), None, *range(size - (most - 1) // 2, size)]


def _print_plane(plane: Array, corner: str) -> bool:
    """Print one table, and return whether it shows all values."""
    rows = _ends(plane.shape[0], _MOST_ROWS)

    def text(row: int | None, column: int | None) -> str:
        if row is None or column is None:
            return "..."
        return f"{float(plane[row, column]):.6g}" if plane.dtype.kind == "f" else str(int(plane[row, column]))

    width = max(len(text(row, column)) for row in rows for column in _ends(plane.shape[1], 40))
    width = max(width, len(str(plane.shape[1] - 1))) + 2
    margin = max(len(corner), len(str(plane.shape[0])), 3)
    columns = _ends(plane.shape[1], max((shutil.get_terminal_size().columns - margin - 1) // width, 3))
    terminal.line((corner.rjust(margin) + "".join(str("" if i is None else i).rjust(width) for i in columns), "dim"))
    for row in rows:
        terminal.line(
            (str("" if row is None else row).rjust(margin), "dim"), "".join(text(row, i).rjust(width) for i in columns)
        )
    return None not in (*rows, *columns)


def print_values(path: Path, layout: str) -> None:
    """One table for each plane. A large result shows only its edges."""
    array = np.load(path, mmap_mode="r")
    if not array.size:
        return
    if not layout:  # All its axes were squeezed.
        terminal.line(str(array.item()))
        return
    plane = [0, 1] if len(layout) == 2 and layout[0] == "N" else plane_axes(layout)  # A row for each item.
    others = [axis for axis in range(array.ndim) if axis not in plane]
    array = array.transpose(others + plane)
    count = int(np.prod(array.shape[: len(others)]))
    complete = True
    for index in itertools.islice(np.ndindex(array.shape[: len(others)]), _MOST_PLANES):
        if count > 1:
            terminal.line((" ".join(f"{layout[axis]}={i}" for axis, i in zip(others, index, strict=True)), "cyan"))
        complete &= _print_plane(np.atleast_2d(array[index]), "\\".join(layout[axis] for axis in plane))
    if count > _MOST_PLANES:
        terminal.line((f"{counted(count - _MOST_PLANES, 'more plane')}; for all values, use -o FILE or a pipe", "dim"))
    elif not complete:
        terminal.line(("for all values, use -o FILE or a pipe", "dim"))
