"""`-h`: what most people need, on one screen of 24 lines."""

import re
import textwrap
from collections.abc import Iterable, Mapping, Sequence

from ..base.flags import Flag
from ..planning import fields
from ..planning.operations import OPERATIONS
from .commands import Command
from .show import terminal

_WIDTH = 80


def _show(usage: str, summary: str, rows: Sequence[tuple[str, str]], examples: Iterable[str], pointer: str) -> None:
    terminal.line(("Usage: ", "bold"), f"poolcli {usage}")
    terminal.line(summary)
    terminal.line()
    column = max(len(name) for name, _ in rows) + 4
    for name, text in rows:
        for number, line in enumerate(textwrap.wrap(text, _WIDTH - column)):
            terminal.line((f"  {'' if number else name}".ljust(column), "cyan"), line)
    terminal.line()
    terminal.line(("Examples:", "bold"))
    for example in examples:
        lines = textwrap.wrap(f"poolcli {example}", _WIDTH - 6, break_on_hyphens=False, break_long_words=False)
        for number, line in enumerate(lines, 1):
            terminal.line("  " if number == 1 else "    ", line, " \\" if number < len(lines) else "")
    terminal.line()
    terminal.line(pointer)


def _first_sentence(text: str) -> str:
    return re.split(r"(?<=[^.]\.)\s", text)[0]


def of_command(command: Command, flags: Mapping[str, Flag]) -> None:
    arguments = [flag.metavar or "" for flag in flags.values() if flag.is_argument]
    rows = []
    for keyword in command.main_flags:
        flag = flags[keyword]
        names = ", ".join(filter(None, [flag.alias, fields.flag(keyword)]))
        rows.append((f"{names} {flag.metavar or ''}", _first_sentence(flag.help)))
    _show(
        f"{command.name} {' '.join(arguments)} [OPTIONS]",
        _first_sentence(command.help),
        rows,
        (f"{command.name} {example}" for example in command.examples[:3]),
        f"poolcli {command.name} --help lists every flag.",
    )


def of_program(summary: str, commands: Iterable[Command], examples: Iterable[str]) -> None:
    first, second, *others = OPERATIONS
    rows = [(f"{first}, {second}", f"Pool with windows; also {', '.join(others)}.")]
    rows += [(command.name, _first_sentence(command.help)) for command in commands if command.name not in OPERATIONS]
    _show("COMMAND ...", summary, rows, examples, "poolcli COMMAND -h shows its main flags, and --help all of them.")
