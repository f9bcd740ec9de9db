"""Showing a batch as it runs."""

import re
import shutil
import sys
import threading
import time
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from ...base.errors import UsageError, counted, some_of
from ...base.serial import to_json
from ...formats.catalog import NPY, Format, Holds
from ...jobs.files.inputs import Selection
from ...jobs.files.outputs import Output
from ...jobs.records import MemberRecord, Record, Status
from ...jobs.run import Listener
from ...planning.facts import Facts, Row
from ...planning.summary import PALETTE_WORDS, array_rows, brief, layout_words, setting_rows, window_words
from . import terminal

if TYPE_CHECKING:
    from rich.progress import Progress

_PROGRESS_AFTER_SECONDS = 0.5
_NAMES_SHOWN = 10
_BOX_WORDS = {
    "low_score": "left out by --min-score",
    "small": "left out by --min-size",
    "empty": "left out for covering no pixel",
    "border": "with a black border",
    "crowd": "around a crowd",
}


class Reporter(Listener):
    """Records go to standard output, unless the result does. Warnings, errors and progress go to standard error."""

    def __init__(self, json: bool | None = False, quiet: bool = False) -> None:
        self._stream = sys.stdout
        self._json = json
        self._quiet = quiet
        self._statuses = Counter[Status]()
        self._heading = ""
        self._failed: dict[Hashable, list[str]] = {}  # The inputs, by the mistake that they share.
        self._done = 0.0
        self._progress: Progress | None = None
        self._lock = threading.RLock()

    def accept_pipe(self, asked: Format | None) -> None:
        if self._json:
            raise UsageError("-o - and --json would both write to standard output", "save the record with --report")
        if asked and (asked.is_store or (sys.stdout.isatty() and asked.holds is not Holds.MATRIX)):
            raise UsageError(f"{asked.name} cannot be printed here", "write it to a file with -o")
        self._stream = sys.stderr

    def accept_table(self) -> None:
        self._stream = sys.stdout if self._json else sys.stderr

    def on_table(self, records: Sequence[Record]) -> None:
        from ...jobs.zonal.table import write_table

        if not self._json and any(record.table for record in records):
            write_table(sys.stdout, records)

    def on_piped(self, result: Output, record: Record) -> None:
        if sys.stdout.isatty() and result.kind is NPY:
            from .values import print_values

            print_values(result.path, record.output_layout)
            return
        sys.stdout.flush()
        with result.path.open("rb") as file:
            shutil.copyfileobj(file, sys.stdout.buffer)
        sys.stdout.buffer.flush()

    def on_progress(self, share: float) -> None:
        self._done += share
        if self._progress:
            self._progress.update(self._progress.task_ids[0], completed=self._done)

    @contextmanager
    def running(self, selection: Selection) -> Iterator[None]:
        self._selection = selection
        self._started = time.monotonic()
        try:
            with self._progress_bar():
                yield
        except KeyboardInterrupt:
            terminal.error("interrupted\nfinished files are whole; --skip-existing does the rest")
            raise
        self._summarize()

    @contextmanager
    def _progress_bar(self) -> Iterator[None]:
        """Show a bar on a terminal, once the work has proved long."""
        timer = threading.Timer(_PROGRESS_AFTER_SECONDS, self._show_bar)
        if sys.stderr.isatty() and not self._quiet:
            timer.start()
        try:
            yield
        finally:
            timer.cancel()
            if timer.is_alive():
                timer.join()
            if self._progress:
                self._progress.stop()
                self._progress = None

    def _show_bar(self) -> None:
        from rich import progress

        columns = (
            progress.SpinnerColumn(),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeRemainingColumn(),
        )
        bar = progress.Progress(
            *columns, console=terminal.console(sys.stderr), transient=True, redirect_stdout=False, redirect_stderr=False
        )
        bar.add_task("", total=len(self._selection.inputs), completed=int(self._done))
        with self._lock:
            self._progress = bar
            bar.start()

    def on_record(self, record: Record) -> None:
        self._statuses[record.status] += 1
        with self._lock:
            if self._progress:
                self._progress.stop()
            self._print(record)
            if self._progress:
                self._progress.start()

    def _print(self, record: Record) -> None:
        if self._json:
            rows = {name: column.tolist() for name, column in (record.table or {}).items() if not record.output}
            terminal.print_json(record.to_json() | (to_json({"table": rows}) if rows else {}))
        elif not self._quiet and record.status is not Status.FAILED:
            self._print_result(record)
        if record.error is None:
            for warning in record.warnings:
                terminal.warning(warning, record.input)
            return
        mistake = _mistake(record.error) or object()  # An error that names no flag is shown by itself.
        inputs = self._failed.setdefault(mistake, [])
        inputs.append(record.input)
        if len(inputs) == 1:
            terminal.error(record.error, record.input)

    def _print_result(self, record: Record) -> None:
        facts = record.facts
        title: list[terminal.Part] = [
            record.input,
            (" -> ", "dim"),
            (record.output or ("-" if record.table else "nothing"), "bold"),
        ]
        if record.status is not Status.OK:
            title.append((f"  ({record.status.value})", "yellow"))
        if record.status is Status.SKIPPED or facts is None:
            terminal.line(*title, stream=self._stream)
        elif self._selection.is_batch:
            shared = f"{window_words(facts)}; layout {layout_words(facts.layout, facts.layout_source, facts.like)}"
            if shared != self._heading:
                self._heading = shared
                terminal.paragraph(shared, stream=self._stream, style="cyan")
            terminal.row(title, (f"  {'; '.join([brief(facts), *_box_words(record)])}", "dim"), self._stream)
        else:
            terminal.line(*title, stream=self._stream)
            terminal.fields(_detail_rows(record, facts), self._stream)

    def _summarize(self) -> None:
        for first, *others in self._failed.values():
            if others:
                names = some_of(others, _NAMES_SHOWN)
                terminal.error(f"{counted(len(others), 'other input')} failed as {first} did: {names}")
        if self._quiet or not self._selection.is_batch:
            return
        parts = [
            f"{self._statuses[status]:,} {'pooled' if status is Status.OK else status.value}"
            for status in Status
            if self._statuses[status]
        ]
        text = f"{', '.join(parts)} in {time.monotonic() - self._started:.1f} s"
        terminal.paragraph(
            "; ".join([text, *self._selection.omissions]), stream=sys.stderr if self._json else self._stream
        )


def _detail_rows(record: Record, facts: Facts) -> list[Row]:
    """All that is shown of a lone input."""
    rows = []
    if record.inputs:
        files = counted(len(record.inputs), "file")
        rows.append(("stack", f"{files}, from {record.inputs[0]} to {record.inputs[-1]}"))
    rows += array_rows(facts) + setting_rows(facts)
    if record.members and len(record.members) > 1:
        rows.append(("members", _by_operation(record.members)))
    if record.box_counts:
        rows.append(("note", "; ".join(_box_words(record))))
    if record.label_images:
        rows.append(("labels", ", ".join(record.label_images)))
    if record.palette:
        rows.append(("palette", PALETTE_WORDS[record.palette]))
    if record.indices:
        rows.append(("indices", record.indices))
    return rows


def _box_words(record: Record) -> list[str]:
    return [f"{counted(count, 'box', 'boxes')} {_BOX_WORDS[key]}" for key, count in (record.box_counts or {}).items()]


def _by_operation(members: Sequence[MemberRecord]) -> str:
    keys: dict[str, list[str]] = {}
    for member in members:
        keys.setdefault(f"by {member.op}" if member.op else "copied", []).append(member.key)
    return "; ".join(f"{some_of(names, _NAMES_SHOWN)} {how}" for how, names in keys.items())


def _mistake(error: str) -> Hashable:
    """A key that groups the errors of one wrong flag across files. It is None for an error that names no flag.

    Such errors name the same flags and give the same way out, apart from its numbers.
    """
    flags = frozenset(re.findall(r"(?<![\w-])--[a-z][\w-]*", error))
    return (flags, re.sub(r"[\d,x]*\d", "", error.split("\n")[-1])) if flags else None
