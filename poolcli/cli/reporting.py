"""Showing a batch as it runs, and saving its records."""

import csv
import json
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from ..formats.staging import staged
from ..geometry.errors import counted
from ..jobs.inputs import Selection
from ..jobs.tasks import Record
from . import terminal
from .summary import brief, layout_words, report_rows, window_words

REPORT_SUFFIXES = (".jsonl", ".json", ".csv")
_PROGRESS_AFTER_SECONDS = 0.5


class Reporter:
    """Records go to `stream`; warnings, errors and progress go to standard error."""

    def __init__(self, selection: Selection, stream: TextIO, as_json: bool, quiet: bool, piped: bool) -> None:
        self.records: list[Record] = []
        self._selection, self._stream, self._json, self._quiet, self._piped = selection, stream, as_json, quiet, piped
        self._said: set[str] = set()
        self._done, self._started = 0.0, time.monotonic()
        self._progress: Any = None
        self._lock = threading.RLock()

    def advance(self, share: float) -> None:
        self._done += share
        if self._progress:
            self._progress.update(self._progress.task_ids[0], completed=self._done)

    @contextmanager
    def progress(self) -> Iterator[None]:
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

    def add(self, record: Record) -> None:
        if self._piped:
            record["output"] = "-"
            for region in record.get("regions", ()):
                region["file"] = "-"
        self.records.append(record)
        with self._lock:
            if self._progress:
                self._progress.stop()
            self._print(record)
            if self._progress:
                self._progress.start()

    def _print(self, record: Record) -> None:
        status = record["status"]
        if self._json:
            terminal.print_json(record)
        elif not self._quiet and status != "failed":
            mark = {"ok": "", "planned": "  (planned)", "skipped": "  (skipped)"}[status]
            title: list[terminal.Part] = [
                record["input"],
                (" -> ", "dim"),
                (record["output"] or "nothing", "bold"),
                (mark, "yellow"),
            ]
            if status == "skipped":
                terminal.line(*title, stream=self._stream)
            elif self._selection.is_batch:
                # What files share is said once.
                if (shared := f"{window_words(record)}; layout {layout_words(record)}") not in self._said:
                    self._said.add(shared)
                    terminal.paragraph(shared, stream=self._stream, style="cyan")
                terminal.row(title, (f"  {brief(record)}", "dim"), self._stream)
            else:
                terminal.line(*title, stream=self._stream)
                terminal.fields(report_rows(record), self._stream)
        for warning in record["warnings"] if status != "failed" else ():
            terminal.warning(warning, record["input"])
        if status == "failed":
            terminal.error(record["error"], record["input"])

    def summarize(self) -> None:
        if self._quiet or not self._selection.is_batch:
            return
        statuses = Counter(record["status"] for record in self.records)
        words = {"ok": "pooled", "planned": "planned", "skipped": "skipped", "failed": "failed"}
        parts = [f"{statuses[status]:,} {word}" for status, word in words.items() if statuses[status]]
        text = f"{', '.join(parts)} in {time.monotonic() - self._started:.1f} s"
        terminal.paragraph(
            "; ".join([text, *left_out(self._selection)]), stream=sys.stderr if self._json else self._stream
        )


def left_out(selection: Selection) -> list[str]:
    by = "by --include" if selection.include else "by suffix (--include selects others)"
    files = [f"{counted(selection.left_out, 'file')} left out {by}"] * bool(selection.left_out)
    return files + [f"{counted(selection.unvisited, 'subfolder')} not entered (-r descends)"] * bool(
        selection.unvisited
    )


def _cell(value: object) -> object:
    """Text that a spreadsheet would run as a formula gets an apostrophe before it."""
    if isinstance(value, list):
        value = "; ".join(value) if all(isinstance(item, str) for item in value) else json.dumps(value)
    if not isinstance(value, str):
        return value
    text = terminal.safe(value.replace("\n", "; "))
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _table_rows(records: Sequence[Record]) -> Iterator[Record]:
    """A row for each record, or for each of its boxes."""
    for record in records:
        own = {key: value for key, value in record.items() if key != "regions"}
        for region in record.get("regions") or [{}]:
            corners = dict(zip(("x1", "y1", "x2", "y2"), region.get("box", ()), strict=False))
            yield own | {key: value for key, value in region.items() if key != "box"} | corners


def save_report(path: Path, records: Sequence[Record]) -> None:
    with staged() as staging, staging.path_for(path).open("w", encoding="utf-8", newline="") as file:
        if path.suffix.lower() == ".json":
            file.write(json.dumps(records, indent=2) + "\n")
        elif path.suffix.lower() == ".jsonl":
            file.writelines(json.dumps(record) + "\n" for record in records)
        else:
            rows = [{key: _cell(value) for key, value in row.items()} for row in _table_rows(records)]
            writer = csv.DictWriter(file, list(dict.fromkeys(key for row in rows for key in row)))
            writer.writeheader()
            writer.writerows(rows)
