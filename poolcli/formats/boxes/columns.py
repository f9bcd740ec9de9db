"""Boxes in a table, with columns that are found by name or by position."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...geometry.errors import PoolError
from ..model import Array
from ..table import Row, Table, counts_up, is_number
from .model import Boxes, Entry, from_array

# The ways to name four coordinates, the surest first. A name's spellings are separated by bars.
_SCHEMES = (
    ("xyxy", "xmin|minx|left|x1|xtl", "ymin|miny|top|y1|ytl", "xmax|maxx|right|x2|xbr", "ymax|maxy|bottom|y2|ybr"),
    ("xyxy", "x0", "y0", "x1", "y1"),
    ("cxcywh", "cx|xc|xcenter|centerx|xcentre|centrex", "cy|yc|ycenter|centery|ycentre|centrey", "w|width", "h|height"),
    ("xywh", "xmin|minx|left|x1|x0|bx", "ymin|miny|top|y1|y0|by", "w|width", "h|height"),
    ("xywh", "x", "y", "w|width", "h|height"),
)
_ITEM = "batchindex|batchidx|batch|batchid|item"
_LABEL = "label|labelname|class|classname|category|categoryname|name|classid|categoryid|cls"
_FILE = "filename|file|imagename|image|imagepath|filepath|path|img|imageid"
_ID = "id|annotationid"


def _simplified(name: str) -> str:
    name = re.sub(r"[^a-z0-9]", "", re.sub(r"\(.*\)|\[.*\]", "", name.lower()))
    return name.removesuffix("px")


def _column(names: list[str], spellings: str, prefixes: Sequence[str] = ("",)) -> int | None:
    for word in (prefix + spelling for prefix in prefixes for spelling in spellings.split("|")):
        if names.count(word) > 1:
            raise PoolError(f"the header has two columns named {word}")
        if word in names:
            return names.index(word)
    return None


def _scheme(heading: Sequence[str]) -> tuple[int, list[int]] | None:
    """Which scheme a header follows, and its four columns."""
    names = list(map(_simplified, heading))
    for number, (_, *wanted) in enumerate(_SCHEMES):
        columns = [i for spellings in wanted if (i := _column(names, spellings, ("bbox", "box", ""))) is not None]
        if len(columns) == 4:
            return number, columns
    return None


def _looks_like_file(cell: str) -> bool:
    return bool(re.search(r"\.[A-Za-z]\w{1,4}$", cell))


def from_table(table: Table, box_format: str | None) -> Boxes:
    rows = table.rows
    start = next((i for i, row in enumerate(rows) if sum(map(is_number, row.cells)) >= 3), len(rows))
    for index in reversed(range(min(start + 1, len(rows)))):
        if scheme := _scheme(rows[index].cells):
            return _by_name(table, rows[index].cells, rows[index + 1 :], *scheme, box_format)
    if rows and start == len(rows):
        raise PoolError("the file holds no boxes: no line has four numbers, and no header names x1, y1, x2 and y2")
    return _by_position(table, rows[start - 1].cells if start else [], rows[start:], box_format)


def _by_name(
    table: Table, heading: list[str], rows: list[Row], scheme: int, columns: list[int], given: str | None
) -> Boxes:
    box_format = _SCHEMES[scheme][0]
    # Plain x and y can be a corner or a centre.
    allowed = (
        ("xywh", "cxcywh", "yolo")
        if scheme == len(_SCHEMES) - 1
        else ("cxcywh", "yolo")
        if box_format == "cxcywh"
        else (box_format,)
    )
    if given and given not in allowed:
        raise PoolError(f"the header names the columns as {box_format}, not as {given}", "leave --box-format out")
    names = list(map(_simplified, heading))
    item, label, file, identifier = (_column(names, spellings) for spellings in (_ITEM, _LABEL, _FILE, _ID))
    rows = [row for row in rows if row.cells != heading]  # Files that were joined repeat their header.
    if (long := next((row for row in rows if any(row.cells[len(heading) :])), None)) is not None:
        raise PoolError(
            f"line {long.line} has {len(long.cells)} cells, but the header has {len(heading)}",
            "put quotes around cells that hold the separator",
        )
    rows = [Row(line, cells + [""] * (len(heading) - len(cells))) for line, cells in rows]
    if file is None:
        others = (i for i in range(len(heading)) if rows and all(_looks_like_file(row.cells[i]) for row in rows))
        file = next(others, None)
    files = None if file is None else [row.cells[file] for row in rows]
    if file is not None:  # A name alone lists an image with no boxes.
        rows = [row for row in rows if not row.cells[file] or any(row.cells[i] for i in columns)]
    wanted = columns if item is None else [*columns, item]
    numbers = _floats(table, [Row(line, [cells[i] for i in wanted]) for line, cells in rows], len(wanted))
    entries = [_entry(row, label, identifier, file) for row in rows]
    return Boxes(
        numbers[:, :4], None if item is None else numbers[:, 4], given or box_format, entries, not given, files
    )


def _entry(row: Row, *columns: int | None) -> Entry:
    label, identifier, file = (None if column is None else row.cells[column] for column in columns)
    return Entry(row.line, label, identifier, file)


def _floats(table: Table, rows: list[Row], width: int) -> Array:
    return np.array([[float(str(value)) for value in row] for row in table.numbers(rows)]).reshape(len(rows), width)


def _by_position(table: Table, heading: list[str], rows: list[Row], box_format: str | None) -> Boxes:
    if not rows:
        return from_array(np.empty((0, 4)), box_format)
    notes: tuple[str, ...] = ()
    if not rows[0].cells[0] and counts_up(rows[0].cells[1:]):
        heading, rows = [], [Row(line, cells[1:]) for line, cells in rows[1:]]
    elif counts_up(rows[0].cells):
        notes = (f"line {rows[0].line} counts 0, 1, 2...; it is read as a box, so remove it if it is a header",)
    width = max((len(row.cells) for row in rows), default=0)
    rows = [Row(line, cells + [""] * (width - len(cells))) for line, cells in rows]
    numeric = [i for i in range(width) if any(is_number(row.cells[i]) for row in rows)]
    texts = [i for i in range(width) if i not in numeric and any(row.cells[i] for row in rows)]
    if len(heading) >= len(numeric) > 3 and all(heading[i : i + 1] != [""] for i in numeric) and not box_format:
        raise PoolError(
            f"the header ({', '.join(heading[:8])}) does not say which columns are the box",
            "name them x1,y1,x2,y2 or x,y,w,h, or give --box-format to read them in order",
        )
    file = next((i for i in texts if all(_looks_like_file(row.cells[i]) for row in rows)), None)
    label = next((i for i in texts if i != file), None)
    entries = [_entry(row, label, None, file) for row in rows]
    numbers = _floats(table, [Row(line, [cells[i] for i in numeric]) for line, cells in rows], len(numeric))
    files = None if file is None else [row.cells[file] for row in rows]
    return replace(from_array(numbers, box_format, entries), files=files, notes=notes)
