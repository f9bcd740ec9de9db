"""The answer of `check`."""

from ...base.serial import to_json
from ...checking.verdict import Verdict
from . import terminal


def show_verdict(verdict: Verdict, as_json: bool) -> None:
    if as_json:
        terminal.print_json(to_json(verdict))
        return
    terminal.line(("ok: ", "bold green") if verdict.ok else ("failed: ", "bold red"), verdict.headline)
    terminal.fields(verdict.details)
