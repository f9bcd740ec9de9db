"""A matrix in CSV or other text."""

import csv
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...base.errors import PoolError
from ...base.notation import show_shape
from ...planning.layout import roles
from ...planning.tiles import whole
from ..catalog import Format
from ..description import Description, Part
from ..header import Array, Header, require_memory
from ..protocol import Codec, Readable, ReadOptions, Sink, Source, WriteOptions
from ..reading import Decoded
from ..writing import BufferedSink
from . import table
from .table import Row, counts_up, is_missing, is_number

_MEMORY_PER_BYTE = 20
_SEPARATORS = {"csv": ",", "tsv": "\t", "txt": " "}


class Matrix(NamedTuple):
    values: Array  # int64 if all its numbers are whole.
    names: Sequence[str]  # Of the columns.
    notes: tuple[str, ...]


def open_source(path: Path, options: ReadOptions) -> Source:
    require_memory("parsing this text", path.stat().st_size * _MEMORY_PER_BYTE, options.budget, "save it as .npy")
    values, names, notes = parse(table.decode(path.read_bytes()))
    header = Header(values.shape, values.dtype.name, meta=Description(columns=names, is_untyped=True), notes=notes)
    return Decoded(header, "text", lambda: values)


def _is_rule(row: Row) -> bool:
    """Whether a row is only a line of dashes, as under a header."""
    return not any(cell.strip("-\u2013\u2014") for cell in row.cells)


def _is_data(row: Row, width: int) -> bool:
    """Titles and headers hold more words than numbers. A row with a typo counts as data, so the typo is reported."""
    numbers = sum(is_number(cell) or is_missing(cell) for cell in row.cells)
    if _is_rule(row) or (len(row.cells) < width and not any(map(is_number, row.cells))):
        return False
    words = sum(map(bool, row.cells)) - numbers
    return numbers > 0 and (not words or (numbers >= words and len(row.cells) >= width and 2 * numbers >= width))


def _is_numbered_header(rows: Sequence[Row]) -> bool:
    """Whether the first row is the 0, 1, 2... of pandas: over an index, or over cells that all have decimals."""
    first, *others = rows
    if not first.cells[0]:
        return counts_up(first.cells[1:])
    cells = [cell for row in others for cell in row.cells if is_number(cell)]
    return (
        len(first.cells) > 2
        and counts_up(first.cells)
        and bool(cells)
        and not any(cell.lstrip("-").isdigit() for cell in cells)
    )


def _split_off_heading(rows: list[Row], notes: list[str]) -> tuple[Row | None, list[str], list[Row]]:
    """The last row of words above the data, the cells that head the columns, and the rows of data."""
    widths = Counter(len(row.cells) for row in rows if any(map(is_number, row.cells)))
    usual_width = max(widths, key=lambda width: (widths[width], width), default=0)
    start = next((index for index, row in enumerate(rows) if _is_data(row, usual_width)), None)
    if start is None or not widths:
        raise PoolError("unsupported format: the file is text, but no picture, array or table of numbers")
    for row in rows[:start]:
        if len(row.cells) >= usual_width > 1 and any(map(is_number, row.cells)):
            notes.append(f"line {row.line} has more words than numbers, so it is taken for a header and left out")
        elif len(row.cells) >= usual_width and _is_rule(row):
            notes.append(f"line {row.line} has only dashes, so it is left out; write NA to keep it")
    above = rows[start - 1] if start else None
    data = rows[start:]
    if _is_numbered_header(data):
        return above, data[0].cells, data[1:]
    if len(data[0].cells) > 2 and counts_up(data[0].cells):
        notes.append(f"line {data[0].line} counts 0, 1, 2...; it is pooled as data, so remove it if it is a header")
    return above, above.cells if above else [], data


def _columns_of_data(heading: Sequence[str], rows: Sequence[Row], notes: list[str]) -> slice:
    """The columns from the first to the last that has a cell, without one that names the rows."""
    filled = {column for row in rows for column, cell in enumerate(row.cells) if cell}
    start, stop = min(filled), max(filled) + 1
    for row in rows:
        if len(row.cells) < stop:
            raise PoolError(f"line {row.line} has {len(row.cells)} values, but other lines have {stop}")
    is_unnamed = len(heading) >= stop and not heading[start] and all(heading[start + 1 : stop])
    if stop - start > 1 and (is_unnamed or _are_names(row.cells[start] for row in rows)):
        notes.append("the first column names the rows, and is left out")
        start += 1
    return slice(start, stop)


def _with_empty_rows(rows: list[Row], empty_lines: Sequence[int], notes: list[str]) -> list[Row]:
    """A row of empty cells is missing data if other cells are empty too. Otherwise it is a spreadsheet's spacer."""
    width = len(rows[0].cells)
    if empty_lines:
        if width == 1 or not all(cell for row in rows for cell in row.cells):
            rows = sorted([*rows, *(Row(line, [""] * width) for line in empty_lines)])
        else:
            notes.append(f"rows of empty cells, the first on line {empty_lines[0]}, are left out; write NA to keep one")
    skipped_lines = rows[-1].line - rows[0].line + 1 - len(rows)
    if width == 1 and 0 < skipped_lines < len(rows) - 1:  # Any more, and the file is just double-spaced.
        notes.append("lines without a number lie within the column, and are left out; write NA to keep one")
    return rows


def _with_nan_for_missing(rows: list[Row], notes: list[str]) -> list[Row]:
    first = next((row for row in rows if not all(row.cells) or any(map(is_missing, row.cells))), None)
    if first is None:
        return rows
    notes.append(
        f"empty cells and words such as NA, the first on line {first.line}, are read as NaN; "
        "--nan ignore leaves them out"
    )
    return [Row(line, [cell if cell and not is_missing(cell) else "nan" for cell in cells]) for line, cells in rows]


def parse(text: str) -> Matrix:
    """The numbers in a text. Each step adds to the notes what it leaves out or takes for missing."""
    parsed = table.parse(text)
    notes: list[str] = []
    above, heading, rows = _split_off_heading(parsed.rows, notes)
    if not rows:
        raise PoolError("the table has a header but no numbers")
    columns = _columns_of_data(heading, rows, notes)
    rows = [Row(line, cells[columns]) for line, cells in rows]
    spans_columns = len(heading) >= columns.stop
    names = heading[columns] if spans_columns else heading
    top = above.line if above and spans_columns and all(names) else rows[0].line
    rows = _with_empty_rows(rows, [line for line in parsed.gaps if top < line < rows[-1].line], notes)
    rows = _with_nan_for_missing(rows, notes)
    return Matrix(_as_array(parsed.numbers(rows)), names if len(names) == len(rows[0].cells) else (), tuple(notes))


def _are_names(cells: Iterable[str]) -> bool:
    words = [cell for cell in cells if not is_missing(cell)]
    return any(words) and not any(map(is_number, words))


def _as_array(numbers: list[list[int | float]]) -> Array:
    if any(isinstance(value, float) for row in numbers for value in row):
        # By way of text, an integer that is too large for a float becomes infinity instead of raising.
        return np.array([[float(str(value)) if isinstance(value, int) else value for value in row] for row in numbers])
    low, high = min(map(min, numbers)), max(map(max, numbers))
    if low < -(2**63) or high >= (2**63 if low < 0 else 2**64):
        raise PoolError(f"the whole numbers from {low} to {high} fit no 64-bit type", "write them as decimals")
    return np.array(numbers, np.int64 if high < 2**63 else np.uint64)


def sink_for(file_format: Format, header: Header, options: WriteOptions) -> Sink:
    if sum(size > 1 for size in header.shape) > 2 and not header.meta.items:
        raise PoolError(
            f"{file_format.title} holds one matrix, but the result is {show_shape(header.shape)} ({header.axes})",
            "use .npy or .tif (--format npy)",
        )
    keeps = {Part.NODATA}
    if header.meta.mask:
        keeps.add(Part.MASK)
    if header.meta.items:
        keeps.add(Part.AXES)
    return BufferedSink(header, partial(_write, header, _SEPARATORS[file_format.name]), frozenset(keeps))


def _write(header: Header, separator: str, path: Path, values: Readable) -> None:
    array = values.read(whole(header.shape))
    long = [size for size in array.shape if size > 1]
    # A result whose only long axis is the height is written as a column, and not as a row.
    upright = len(long) == 1 and roles(header.axes or "")[array.shape.index(long[0])] == "H"
    matrix = array.reshape(-1, 1 if upright else math.prod(long[-1:]))
    names = header.meta.items
    if names:
        matrix = array.reshape(len(names), -1)
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter=separator, lineterminator="\n")
        for number, row in enumerate(matrix.astype(np.uint8) if matrix.dtype == np.bool_ else matrix):
            # Each float has the fewest digits that give it back.
            cells = np.asarray(row).astype(str).astype(object)
            cells[np.ma.getmaskarray(row) | (np.asarray(row) == header.meta.nodata)] = "nan"
            writer.writerow([table.as_text(names[number]), *cells] if names else cells)


CODEC = Codec(open_source, sink_for)
