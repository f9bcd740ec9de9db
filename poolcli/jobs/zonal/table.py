"""The tables of a batch as one."""

import csv
from collections.abc import Mapping, Sequence
from typing import IO, Any

import numpy as np

from ...formats.header import Array
from ...formats.text.table import as_text
from ..files.outputs import Output
from ..files.staging import staged
from ..records import Record

Table = dict[str, Array]
CHANNEL = "channel"
_FIRST_COLUMNS = ("variable", "field", "label", "name")
FIXED_COLUMNS = ("input", *_FIRST_COLUMNS, CHANNEL, "error")
_ROWS_AT_ONCE = 1 << 14


def joined(tables: Mapping[str, Table], heading: str) -> Table:
    """The tables of several fields as one, with their keys in a first column. A cell that one lacks is None."""
    sizes = [len(table["label"]) for table in tables.values()]
    result = {heading: np.repeat(np.array(list(tables), object), sizes)}
    for name in dict.fromkeys(name for table in tables.values() for name in table):
        columns = [table.get(name, np.full(size, None)) for table, size in zip(tables.values(), sizes, strict=True)]
        if len({column.dtype.kind for column in columns}) == 1:
            result[name] = np.ma.hstack(columns)
        else:  # Integers stay exact beside floats.
            result[name] = np.array([cell for column in columns for cell in column.tolist()], object)
    return result


def _heading(records: Sequence[Record]) -> list[str]:
    """Each column that any table has, with the statistics last."""
    names = dict.fromkeys(name for record in records for name in record.table or ())
    stats = next((record.stats for record in records if record.table), ())
    first = [name for name in _FIRST_COLUMNS if name in names]
    others = [name for name in names if name not in first]
    return first + sorted(others, key=lambda name: (name in stats, name == CHANNEL))


def _cells(column: Array) -> list[Any]:
    values: list[Any] = column.tolist()
    return [as_text(cell) if isinstance(cell, str) else cell for cell in values] if column.dtype == object else values


def write_table(file: IO[str], records: Sequence[Record], delimiter: str = ",") -> None:
    """If any input failed, there is a column `error`, and a row for each such input."""
    heading = _heading(records)
    if any(record.error for record in records):
        heading.append("error")
    writer = csv.writer(file, delimiter=delimiter, lineterminator="\n")
    writer.writerow(["input", *map(as_text, heading)])
    for record in records:
        name = as_text(record.input)
        if record.error:
            writer.writerow([name, *[None] * (len(heading) - 1), as_text(record.error.replace("\n", "; "))])
            continue
        table = record.table or {"label": np.empty(0)}
        for start in range(0, len(table["label"]), _ROWS_AT_ONCE):
            count = len(table["label"][start : start + _ROWS_AT_ONCE])
            columns = (_cells(table[key][start : start + count]) if key in table else [None] * count for key in heading)
            writer.writerows(zip([name] * count, *columns, strict=True))


def save_table(output: Output, records: Sequence[Record]) -> None:
    with staged() as staging, staging.path_for(output).open("w", encoding="utf-8", newline="") as file:
        write_table(file, records, "\t" if output.label.suffix.lower() == ".tsv" else ",")


def plain_columns(table: dict[str, Array]) -> dict[str, Array]:
    """For Python's callers, an empty statistic is NaN. Integers that a float cannot hold stay exact beside None."""

    def plain(column: Array) -> Array:
        if not np.ma.is_masked(column):
            return np.asarray(column)
        is_exact = column.dtype.kind == "f" or np.abs(np.ma.compressed(column) * 1.0).max(initial=0) < 2**53
        return np.ma.filled(column.astype(np.float64), np.nan) if is_exact else np.array(column.tolist(), object)

    return {name: plain(column) for name, column in table.items()}
