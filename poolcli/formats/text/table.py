"""Tables of text as people and spreadsheets save them, for matrices and for boxes."""

import csv
import io
import re
from collections.abc import Sequence
from typing import NamedTuple

from ...base.errors import PoolError
from ...base.notation import printable

_NUMBER = re.compile(
    r"[-+\u2212]?((\d+([.,]\d+)*\.?|[.,]\d+|\d{1,3}([\u00a0\u202f']\d{3})+([.,]\d+)?)(e[-+]?\d+)?|nan|inf|infinity)",
    re.IGNORECASE | re.ASCII,
)
# In a number such as 1,234 or 1.234, the mark could be a decimal mark or a thousands separator.
_EITHER_WAY = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
# Such as #N/A, #DIV/0! or ####, in any language.
_SPREADSHEET_ERROR = r"#(?:GETTING_DATA|N[ABDV]\b|[^\s,;|#a-z]*(?:/[^\s,;|a-z]+|[!?])|#+(?=[,;|\t]|\Z))"
# A line that starts with #, unless that begins a spreadsheet's error or is the name of a column.
_COMMENT = re.compile(rf"\s*(?!{_SPREADSHEET_ERROR}(?![a-z]))#(?![,;|]|\t\S)")
_MISSING = re.compile(
    rf"(?i:n/?a|n\.a\.|<na>|null|none|missing)|{_SPREADSHEET_ERROR}|Err:\d+|[-?.\u2013\u2014]|--|-?1\.#(QNAN|IND)0*"
)
_SAMPLED_LINES = 200


class Row(NamedTuple):
    line: int
    cells: list[str]


class Table(NamedTuple):
    """Rows that are not blank. A `#` comment stays only above the data, where it may be a header."""

    rows: list[Row]
    separator: str
    gaps: Sequence[int] = ()  # The lines that have cells, all of them empty.

    def numbers(self, rows: Sequence[Row]) -> list[list[int | float]]:
        """The cells of these rows as numbers, all read with one decimal mark."""
        text = "".join(cell for row in rows for cell in row.cells)
        if text.isascii() and not re.search("[,_']", text):
            try:
                whole = not re.search(r"[^-+\d]", text)
                return [list(map(int if whole else float, row.cells)) for row in rows]
            except ValueError:
                pass
        marks = {_decimal_mark(cell) for row in rows for cell in row.cells if is_number(cell)} - {None}
        return [[self._number(cell, row.line, marks) for cell in row.cells] for row in rows]

    def _number(self, cell: str, line: int, marks: set[str | None]) -> int | float:
        if not is_number(cell):
            raise PoolError(f"line {line} has {repr(cell[:40]) if cell else 'an empty cell'} where a number should be")
        text = re.sub("[\u00a0\u202f']", "", cell).replace("\u2212", "-")
        mark = _decimal_mark(text)
        if _EITHER_WAY.fullmatch(text):
            mark = text[-4]
            if marks - {mark} or (not marks and mark == "," and self.separator != ";"):
                raise PoolError(
                    f"line {line} has {cell!r}, which could be a decimal or have a thousands separator",
                    "save the numbers with decimal points and no thousands separators",
                )
        whole, _, fraction = text.rpartition(mark) if mark else (text, "", "")
        if not re.fullmatch(r"[^.,]*|[-+]?\d{1,3}([.,]\d{3})+", whole) or len(text) > 400:
            raise PoolError(f"line {line} has {cell[:40]!r} where a number should be")
        text = re.sub("[.,]", "", whole) + (f".{fraction}" if mark else "")
        return int(text) if text.lstrip("+-").isdigit() else float(text)


def _decimal_mark(cell: str) -> str | None:
    """The mark that is surely this number's decimal one."""
    last = max(".,", key=cell.rfind)
    return last if cell.count(last) == 1 and not _EITHER_WAY.fullmatch(cell) else None


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def is_missing(cell: str) -> bool:
    """Whether a cell is a word for no value, or a spreadsheet's error."""
    return bool(_MISSING.fullmatch(cell))


def decode(data: bytes) -> str:
    text: str | None
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError:
        from bs4 import UnicodeDammit  # Importing it takes longer than most jobs.

        text = UnicodeDammit(data, user_encodings=["utf-8", "cp1252"]).unicode_markup
    if text is None or "\0" in text:
        raise PoolError(
            "unsupported format: the file is neither text nor a kind of picture or array that poolcli knows"
        )
    return text


def _separator(lines: list[str]) -> str:
    """Guess the separator from the lines that have digits, so that a title does not decide it."""
    lines = [line for line in lines if re.search(r"\d", line)]

    def numeric_rows(separator: str) -> int:
        rows = (line.split(separator) for line in lines)
        return sum(len(row) > 1 and any(is_number(cell.strip().strip('"')) for cell in row) for row in rows)

    best = max("\t;|", key=numeric_rows)
    if 2 * numeric_rows(best) > numeric_rows(","):
        return best
    # In "1,5 2,5" the commas are decimal ones.
    by_spaces = (line.replace('"', "").split() for line in lines)
    spaced = sum(sum(map(is_number, words)) > 1 and all(is_number(w) for w in words if "," in w) for words in by_spaces)
    return " " if spaced >= numeric_rows(",") and spaced else ","


def parse(text: str) -> Table:
    lines = io.StringIO(text.rstrip("\x1a"), newline=None).readlines()
    start = next((i for i, line in enumerate(lines) if re.search(r"\d", line) and not _COMMENT.match(line)), 0)
    lines = [*map(_uncommented, lines[:start]), *("\n" if _COMMENT.match(line) else line for line in lines[start:])]
    separator = _separator(lines[:_SAMPLED_LINES])
    if separator == " ":
        lines = [line.replace("\t", " ").strip() for line in lines]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows = []
    gaps = []
    try:
        for raw in reader:
            cells = [cell.strip() for cell in raw]
            if any(cells):
                rows.append(Row(reader.line_num, cells))
            elif lines[reader.line_num - 1].strip(" \n"):
                gaps.append(reader.line_num)
    except csv.Error as error:
        raise PoolError(f"line {reader.line_num} cannot be read as a table: {error}") from None
    return Table(rows, separator, gaps)


def _uncommented(line: str) -> str:
    """A comment that could be a header, as numpy.savetxt writes one, stays as text. Others are blanked."""
    if not _COMMENT.match(line):
        return line
    text = line.lstrip("# \t")
    return "\n" if any(map(is_number, re.split(r"[\s,;|]+", text))) else text


def counts_up(cells: Sequence[str]) -> bool:
    """Whether cells are 0, 1, 2...: what pandas writes for columns that have no names."""
    return len(cells) > 1 and all(cell == str(number) for number, cell in enumerate(cells))


def as_text(text: str) -> str:
    """A cell that a spreadsheet would run as a formula gets an apostrophe before it."""
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
