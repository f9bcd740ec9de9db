"""Printing: with Rich on a terminal, plain in a pipe, and with users' text always as text."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, TextIO

from ...base.notation import printable
from ...base.serial import JsonObject

if TYPE_CHECKING:
    from rich.console import Console

Part = str | tuple[str, str]  # Text, alone or with a Rich style.


def _encodable(text: str, stream: TextIO) -> str:
    encoding = stream.encoding or "utf-8"
    return printable(text).encode(encoding, "backslashreplace").decode(encoding)


def console(stream: TextIO) -> "Console":
    from rich.console import Console

    return Console(file=stream, markup=False, emoji=False, highlight=False)


def _styled(part: Part) -> tuple[str, str]:
    return (part, "") if isinstance(part, str) else part


def line(*parts: Part, stream: TextIO | None = None) -> None:
    stream = stream or sys.stdout
    styled = [(_encodable(text, stream), style) for text, style in map(_styled, parts)]
    if stream.isatty():
        from rich.text import Text

        console(stream).print(Text.assemble(*styled), soft_wrap=True)
    else:
        print("".join(text for text, _ in styled), file=stream, flush=True)


def row(first: Sequence[Part], rest: Part, stream: TextIO) -> None:
    """One line, or two where the terminal would break it."""
    length = sum(len(text) for text, _ in map(_styled, (*first, rest)))
    if stream.isatty() and length > console(stream).width:
        line(*first, stream=stream)
        line(rest, stream=stream)
    else:
        line(*first, rest, stream=stream)


def paragraph(text: str, indent: str = "  ", lead: Part = "", stream: TextIO | None = None, style: str = "") -> None:
    """A line that, on a terminal, wraps between words."""
    stream = stream or sys.stdout
    start, _ = _styled(lead)
    lines = [start + printable(text)]
    if stream.isatty():
        import shutil
        import textwrap

        width = max(shutil.get_terminal_size().columns - 1, 40)
        lines = textwrap.wrap(
            lines[0], width, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
        ) or [""]
    line(lead, (lines[0][len(start) :], style), stream=stream)
    for rest in lines[1:]:
        line((rest, style), stream=stream)


def error(message: str, subject: str | None = None) -> None:
    cause, *details = message.split("\n")
    paragraph(f"{subject}: {cause}" if subject else cause, lead=("error: ", "bold red"), stream=sys.stderr)
    for detail in details:
        paragraph(detail, lead="  ", stream=sys.stderr)


def warning(message: str, subject: str | None = None) -> None:
    paragraph(f"{subject}: {message}" if subject else message, lead=("warning: ", "yellow"), stream=sys.stderr)


def fields(rows: Sequence[tuple[str, str]], stream: TextIO | None = None) -> None:
    """Names and their values, one pair a line."""
    width = max((len(name) for name, _ in rows), default=0) + 2
    for name, value in rows:
        paragraph(value, " " * (width + 2), (f"  {name:{width}}", "cyan"), stream)


def table(heading: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    cells = [[_encodable(cell, sys.stdout) for cell in row] for row in rows]
    if sys.stdout.isatty():
        from rich import box
        from rich.table import Table

        drawn = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True, header_style="cyan")
        for name in heading:
            drawn.add_column(name, overflow="fold")
        for texts in cells:
            drawn.add_row(*texts)
        console(sys.stdout).print(drawn)
        return
    widths = [max(map(len, column)) for column in zip(heading, *cells, strict=True)]
    for columns in (heading, *cells):
        print("  ".join(text.ljust(width) for text, width in zip(columns, widths, strict=True)).rstrip())


def print_json(value: JsonObject) -> None:
    import json

    print(json.dumps(value), flush=True)
