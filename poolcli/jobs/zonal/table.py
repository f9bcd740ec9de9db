"""The tables of a batch as one."""

import csv
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import IO, Any

import numpy as np

from ...formats.header import Array
from ...formats.text.table import as_text
from ...planning.zones import SHARE_PREFIX
from ..files.outputs import Output
from ..files.staging import staged
from ..records import Record

Table = dict[str, Array]
CHANNEL = "channel"
DATE = "date"
_FIRST_COLUMNS = ("variable", "field", "label", "name")
FIXED_COLUMNS = ("input", *_FIRST_COLUMNS, DATE, CHANNEL, "error")
_CELLS_AT_ONCE = 1 << 16


def is_share(name: str) -> bool:
    return bool(re.fullmatch(rf"{SHARE_PREFIX}-?\d+", name))


def _names(tables: Iterable[Table]) -> list[str]:
    """Each column that any table has. The shares stand together, in the order of their classes."""
    names = list(dict.fromkeys(name for table in tables for name in table))
    shares = sorted(filter(is_share, names), key=lambda name: int(name.removeprefix(SHARE_PREFIX)))
    first = min(map(names.index, shares), default=0)
    return [*names[:first], *shares, *(name for name in names[first:] if not is_share(name))]


def _column(table: Table, name: str) -> Array:
    """A class that a table lacks has a share of 0, and any other column that it lacks holds None."""
    if name in table:
        return table[name]
    if is_share(name) and (other := next(filter(is_share, table), None)):
        return table[other] * 0
    return np.full(len(table["label"]), None)


def joined(tables: Mapping[str, Table], heading: str) -> Table:
    """The tables of several fields as one, with their keys in a first column."""
    sizes = [len(table["label"]) for table in tables.values()]
    result = {heading: np.repeat(np.array(list(tables), object), sizes)}
    for name in _names(tables.values()):
        columns = [_column(table, name) for table in tables.values()]
        if len({column.dtype.kind for column in columns}) == 1:
            result[name] = np.ma.hstack(columns)
        else:  # Integers stay exact beside floats.
            result[name] = np.array([cell for column in columns for cell in column.tolist()], object)
    return result


def _heading(records: Sequence[Record]) -> list[str]:
    """Each column that any table has, with the statistics last."""
    names = _names(record.table or {} for record in records)
    stats = next((record.stats for record in records if record.table), ())
    first = [name for name in _FIRST_COLUMNS if name in names]
    others = [name for name in names if name not in first]
    return first + sorted(others, key=lambda name: (name in stats or is_share(name), name == CHANNEL))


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
    at_once = max(_CELLS_AT_ONCE // max(len(heading), 1), 64)
    for record in records:
        name = as_text(record.input)
        if record.error:
            writer.writerow([name, *[None] * (len(heading) - 1), as_text(record.error.replace("\n", "; "))])
            continue
        table = record.table or {"label": np.empty(0)}
        for start in range(0, len(table["label"]), at_once):
            rows = {key: column[start : start + at_once] for key, column in table.items()}
            columns = (_cells(_column(rows, key)) for key in heading)
            writer.writerows(zip([name] * len(rows["label"]), *columns, strict=True))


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
