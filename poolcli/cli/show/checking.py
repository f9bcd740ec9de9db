"""The answers of `check` and `trial`."""

from typing import TYPE_CHECKING

from ...base.errors import counted, some_of
from ...base.notation import show_shape
from ...base.serial import to_json
from ...verify.check.verdict import Verdict
from . import terminal

if TYPE_CHECKING:
    from ...verify.trial.trials import Failure, Trial


def show_verdict(verdict: Verdict, as_json: bool) -> None:
    if as_json:
        terminal.print_json(to_json(verdict))
        return
    colour = {"ok": "green", "inconclusive": "yellow", "failed": "red"}[verdict.outcome]
    terminal.line((f"{verdict.outcome}: ", f"bold {colour}"), verdict.headline)
    terminal.fields(verdict.details)


def show_trial(trial: "Trial", as_json: bool) -> None:
    if as_json:
        terminal.print_json(to_json(trial))
    elif not trial.conclusive:
        terminal.line(("inconclusive: ", "bold yellow"), f"none of {counted(trial.cases, 'case')} failed")
        shapes = some_of(list(map(show_shape, trial.open_shapes)), 8)
        terminal.fields([("note", f"rounding could hide a wrong output for {shapes}; try smaller windows, or --rtol")])
    elif trial.failed:
        _show_failure(trial.failed)
    else:
        terminal.line(("ok: ", "bold green"), f"all {counted(trial.cases, 'case')} passed")


def _show_failure(failure: "Failure") -> None:
    rows = [("case", f"{failure.name}: {failure.purpose}"), ("input", show_shape(failure.input_shape))]
    if failure.kept:
        rows.append(("kept in", failure.kept))
    if failure.said:
        rows.append(("it said", failure.said))
    headline = failure.error or ""
    if failure.verdict is not None:
        headline = failure.verdict.headline
        rows += failure.verdict.details
    terminal.line(("failed: ", "bold red"), headline)
    terminal.fields(rows)
