"""Boxes in a table, with columns that are found by name or by position."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..base import units
from ..base.errors import PoolError, UsageError, listed
from ..formats.header import Array
from ..formats.text.table import Row, Table, counts_up, is_number
from .model import NAME_COLUMNS, Boxes, BoxOptions, Entry, Measure, score_of, turn_refusal
from .rows import YOLO_FORMATS, from_array, from_yolo


class _Scheme(NamedTuple):
    """One way to name four coordinates. The spellings of one name are separated by bars."""

    names: tuple[str, str, str, str]
    formats: tuple[str, ...]  # What the columns can mean. The first holds unless --box-format picks another.


_SIZE = ("w|width", "h|height")
_IMAGEJ = _Scheme(("bx", "by", *_SIZE), ("xywh",))
_SCHEMES = (  # The surest first.
    _Scheme(
        ("xmin|minx|left|x1|xtl", "ymin|miny|top|y1|ytl", "xmax|maxx|right|x2|xbr", "ymax|maxy|bottom|y2|ybr"),
        ("xyxy",),
    ),
    _Scheme(("x0", "y0", "x1", "y1"), ("xyxy",)),
    _Scheme(
        ("cx|xc|xcenter|centerx|xcentre|centrex", "cy|yc|ycenter|centery|ycentre|centrey", *_SIZE), ("cxcywh", "yolo")
    ),
    _Scheme(("xmin|minx|left|x1|x0", "ymin|miny|top|y1|y0", *_SIZE), ("xywh",)),
    _IMAGEJ,
    _Scheme(("x", "y", *_SIZE), ("xywh", "cxcywh", "yolo")),
)
_PREFIXES = ("bbox", "box", "bb", "")
_ITEM = "batchindex|batchidx|batch|batchid|item"
_SCORES = ("score", "confidence", "conf", "prob", "probability", "scores")
_LABEL = "label|labelname|class|classname|category|categoryname|name|classid|categoryid|cls"
_FILE = "filename|file|imagename|image|imagepath|filepath|path|img|imageid"
_ID = "id|annotationid"
_FRAME = "frame|frameid|frameindex|frameidx|framenumber|framenum|frameno|framenr"
_SLICE = "slice|sliceindex|sliceno|slicenr|slicenumber|z|zmin|z1|zindex|zslice|plane|page|t|timepoint|timeindex"
_PLACE_IN_STACK = "time|zpos|zposition"  # Unlike a frame or a slice, these are never matched to a file's number.
_ANGLE = re.compile("(b?box|obb)?(angle|rotation|rot|theta|rotationangle)(deg|degrees|rad|radians)?")
_HEADINGS = ("orientation", "yaw", "heading")  # These mean a rotation only for a box that is given by its centre.
_PER_CENT = ("%", "percent", "per cent", "pct")
_FRACTIONS = ("fraction", "fractions", "normalized", "normalised", "norm", "relative", "rel", "0-1")


def _with_bracketed_unit(name: str) -> str:
    stem, _, unit = name.rpartition("_")
    is_unit = unit.lower() in (*_PER_CENT, *_FRACTIONS) or units.find(unit, is_time=False)
    return f"{stem} ({unit})" if stem and is_unit else name


def is_angle_name(name: str) -> bool:
    return bool(_ANGLE.fullmatch(_simplified(name)))


def plane_name(names: Iterable[str]) -> str | None:
    """The field that ties a box to one frame or slice."""
    return next(
        (name for name in names if _simplified(name) in f"{_FRAME}|{_SLICE}|{_PLACE_IN_STACK}".split("|")), None
    )


def _simplified(name: str) -> str:
    name = re.sub(r"[^a-z0-9]", "", re.sub(r"\(.*\)|\[.*\]", "", _with_bracketed_unit(name).lower()))
    return name.removesuffix("px")


def _column(names: list[str], spellings: str, prefixes: Sequence[str] = ("",)) -> int | None:
    for word in (prefix + spelling for prefix in prefixes for spelling in spellings.split("|")):
        if names.count(word) > 1:
            raise PoolError(f"the header has two columns named {word}", "rename or remove one of them")
        if word in names:
            return names.index(word)
    return None


def _scheme(heading: Sequence[str]) -> tuple[_Scheme, list[int]] | None:
    """Which scheme a header follows, and its four columns."""
    names = list(map(_simplified, heading))
    for scheme in _SCHEMES:
        places = (_column(names, spellings, _PREFIXES) for spellings in scheme.names)
        columns = [place for place in places if place is not None]
        if len(columns) == 4:
            return scheme, columns
    return None


def is_turn(angle: str) -> bool:
    return is_number(angle.strip()) and float(angle.strip().replace(",", ".").replace("\u2212", "-")) % 360 != 0


def _looks_like_file(cell: str) -> bool:
    return bool(re.search(r"\.[A-Za-z]\w{1,4}$", cell))


def from_table(table: Table, options: BoxOptions) -> Boxes:
    rows = table.rows
    start = next((i for i, row in enumerate(rows) if sum(map(is_number, row.cells)) >= 3), len(rows))
    if options.columns:
        scheme = _scheme(options.columns)
        if not scheme:
            raise UsageError(
                "--columns does not name the four numbers of a box", "use x1,y1,x2,y2 or x,y,w,h or cx,cy,w,h"
            )
        named = [Row(line, cells[: len(options.columns)]) for line, cells in rows[start:]]
        return _by_name(table, list(options.columns), named, *scheme, options.format)
    for index in reversed(range(min(start + 1, len(rows)))):
        scheme = _scheme(rows[index].cells)
        if scheme:
            return _by_name(table, rows[index].cells, rows[index + 1 :], *scheme, options.format)
    if any("original_width" in cell for row in rows[:2] for cell in row.cells):
        raise PoolError("the file is Label Studio's CSV, with JSON in its cells", "export the project as JSON")
    if rows and start == len(rows):
        raise PoolError("the file holds no boxes: no line has four numbers, and no header names x1, y1, x2 and y2")
    return _by_position(table, rows[start - 1].cells if start else [], rows[start:], options.format)


def _unit_in(name: str) -> str:
    bracketed = re.search(r"[(\[](.*?)[)\]]", name)
    if bracketed:
        return bracketed[1]
    return "%" if "%" in name else ""


def _unit(heading: Sequence[str], rows: Sequence[Row], columns: Sequence[int]) -> str:
    """The unit that the header gives the coordinates in brackets, or that a column of units gives them."""
    heading = list(map(_with_bracketed_unit, heading))
    stated = {_unit_in(heading[i]) for i in columns}
    names = list(map(_simplified, heading))
    unit_column = _column(names, "unit|units")
    if unit_column is not None:
        stated |= {row.cells[unit_column] for row in rows}
    if "originalwidth" in names and {names[i] for i in columns} == {"x", "y", "width", "height"}:
        stated.add("%")  # These are Label Studio's columns, which are in per cent.
    distinct = sorted({unit.strip() for unit in stated if not units.is_none(unit)})
    if len(distinct) > 1:
        raise PoolError(f"the coordinates are in several units: {listed(distinct, 'and')}", "give all in pixels")
    return distinct[0] if distinct else ""


def _in_unit(boxes: Boxes, unit: str) -> Boxes:
    if unit.lower() in _PER_CENT:
        return replace(boxes, numbers=boxes.numbers / 100, measure=Measure.FRACTIONS)
    if unit.lower() in _FRACTIONS:
        return replace(boxes, measure=Measure.FRACTIONS)
    length = units.find(unit, is_time=False)
    if length:
        return replace(boxes, measure=length)
    raise PoolError(f"the coordinates are in the unit {unit!r}, which is not known", "give them in pixels")


def _require_upright(heading: Sequence[str], rows: Sequence[Row], is_centred: bool) -> None:
    for column, name in enumerate(heading):
        if not (is_angle_name(name) or (is_centred and _simplified(name) in _HEADINGS)):
            continue
        for row in rows:
            if is_turn(row.cells[column]):
                raise turn_refusal(Entry(row.line).name, f"the column {name}", row.cells[column])


def _under_heading(heading: list[str], rows: Sequence[Row]) -> list[Row]:
    """The rows, each with a cell for every column. Files that were joined repeat their header, which is left out."""
    for line, cells in rows:
        if any(cells[len(heading) :]):
            raise PoolError(
                f"line {line} has {len(cells)} cells, but the header has {len(heading)}",
                "put quotes around cells that hold the separator",
            )
    return [Row(line, cells + [""] * (len(heading) - len(cells))) for line, cells in rows if cells != heading]


def _column_of_files(rows: Sequence[Row], columns: Iterable[int]) -> int | None:
    """The first of these columns in which every cell looks like the name of a file."""
    return next((i for i in columns if rows and all(_looks_like_file(row.cells[i]) for row in rows)), None)


def _polygon_bounds(table: Table, names: Sequence[str], rows: list[Row], columns: Sequence[int]) -> Array | None:
    """The box around each polygon, if the columns go on from x1, y1 to x3, y3 or further."""
    points = [i for i, name in enumerate(names) if re.fullmatch(r"[xy]\d+", name)]
    if len(points) <= 4 or not set(columns) <= set(points):
        return None
    xs = _floats(table, rows, [i for i in points if names[i][0] == "x"])
    ys = _floats(table, rows, [i for i in points if names[i][0] == "y"])
    return np.column_stack([xs.min(1), ys.min(1), xs.max(1), ys.max(1)])


def _measure(scheme: _Scheme, given: str | None) -> Measure:
    if given:
        return Measure.FRACTIONS if given in YOLO_FORMATS else Measure.PIXELS
    return Measure.PICTURE_UNIT if scheme is _IMAGEJ else Measure.UNSTATED


def _by_name(
    table: Table, heading: list[str], rows: list[Row], scheme: _Scheme, columns: list[int], given: str | None
) -> Boxes:
    if given and given not in scheme.formats:
        raise PoolError(
            f"the header names the columns as {scheme.formats[0]}, not as {given}", "leave --box-format out"
        )
    box_format = given or scheme.formats[0]
    names = list(map(_simplified, heading))
    item, label, file, identifier = (_column(names, spellings) for spellings in (_ITEM, _LABEL, _FILE, _ID))
    rows = _under_heading(heading, rows)
    if file is None:
        file = _column_of_files(rows, range(len(heading)))
    plane = _column(names, f"{_FRAME}|{_SLICE}")
    if file is None and item is None and plane is not None:
        is_frame = plane == _column(names, _FRAME)
        if is_frame or len({row.cells[plane] for row in rows}) > 1:
            file = plane  # Each box goes to the input whose name ends in this number.
    files = None if file is None else [row.cells[file] for row in rows]
    if file is not None:  # A name alone lists an image with no boxes.
        rows = [row for row in rows if not row.cells[file] or any(row.cells[i] for i in columns)]
    if scheme is not _IMAGEJ:  # ImageJ's column Angle is that of a fitted ellipse, and not of the box.
        _require_upright(heading, rows, is_centred=box_format in ("cxcywh", "yolo"))
    numbers = _floats(table, rows, columns if item is None else [*columns, item])
    bounds = _polygon_bounds(table, names, rows, columns)
    boxes = Boxes(
        numbers[:, :4] if bounds is None else bounds,
        None if item is None else numbers[:, 4],
        format=box_format,
        entries=[
            _scored(_entry(row, label, identifier, file), dict(zip(names, row.cells, strict=False))) for row in rows
        ],
        measure=_measure(scheme, given),
        files=files,
        are_items_named=True,
        plane_column=plane_name(heading) if item is None else None,
        are_files_numbered=file is not None and (file == plane or names[file] == "imageid"),
    )
    unit = _unit(heading, rows, columns)
    return _in_unit(boxes, unit) if unit else boxes


def _entry(row: Row, *columns: int | None) -> Entry:
    label, identifier, file = (None if column is None else row.cells[column] for column in columns)
    return Entry(row.line, label, identifier, file)


def _scored(entry: Entry, cells: Mapping[str, str]) -> Entry:
    score = next((cells[name] for name in _SCORES if name in cells), None)
    return entry._replace(score=score_of(score), is_crowd=cells.get("iscrowd", "").lower() in ("1", "true"))


def _floats(table: Table, rows: list[Row], columns: Sequence[int]) -> Array:
    numbers = table.numbers([Row(line, [cells[i] for i in columns]) for line, cells in rows])
    # By way of text, an integer that is too large for a float becomes infinity instead of raising.
    return np.array([[float(str(value)) for value in row] for row in numbers]).reshape(len(rows), len(columns))


def _by_position(table: Table, heading: list[str], rows: list[Row], box_format: str | None) -> Boxes:
    if not rows:
        return from_array(np.empty((0, 4)), box_format)
    notes: tuple[str, ...] = ()
    if not rows[0].cells[0] and counts_up(rows[0].cells[1:]):
        heading = []  # pandas has numbered the columns and the rows.
        rows = [Row(line, cells[1:]) for line, cells in rows[1:]]
    elif counts_up(rows[0].cells):
        notes = (f"line {rows[0].line} counts 0, 1, 2...; it is read as a box, so remove it if it is a header",)
    width = max((len(row.cells) for row in rows), default=0)
    if width > 6 and box_format in YOLO_FORMATS and all(is_number(row.cells[0]) for row in rows):
        ragged = table.numbers([Row(line, [cell for cell in cells if cell]) for line, cells in rows])
        return from_yolo([np.array(row, np.float64) for row in ragged], box_format, [Entry(row.line) for row in rows])
    if width > 6 and len({len(row.cells) for row in rows}) > 1 and not box_format:
        raise PoolError(
            "the rows differ in length, as polygons do", f"give --box-format yolo-polygon, or {NAME_COLUMNS}"
        )
    rows = [Row(line, cells + [""] * (width - len(cells))) for line, cells in rows]
    numeric = [i for i in range(width) if any(is_number(row.cells[i]) for row in rows)]
    texts = [i for i in range(width) if i not in numeric and any(row.cells[i] for row in rows)]
    if len(heading) >= len(numeric) > 3 and all(heading[i : i + 1] != [""] for i in numeric) and not box_format:
        raise PoolError(
            f"the header ({', '.join(heading[:8])}) does not say which columns are the box",
            f"{NAME_COLUMNS}, or give --box-format to read them in order",
        )
    file = _column_of_files(rows, texts)
    label = next((i for i in texts if i != file), None)
    entries = [_entry(row, label, None, file) for row in rows]
    numbers = _floats(table, rows, numeric)
    files = None if file is None else [row.cells[file] for row in rows]
    return replace(from_array(numbers, box_format, entries), files=files, notes=notes)
