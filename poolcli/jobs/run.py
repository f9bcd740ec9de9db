"""Running a job from the command line: what all commands that write files share."""

import shutil
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import typer

from ..base.errors import PoolError, UsageError, listed
from ..formats import catalog
from ..formats.catalog import NPY, Holds
from .batch import Batch, plan_tasks
from .files.inputs import Selection
from .files.outputs import DEFAULT_FOLDER, Destination, IfExists, Output, Pipe, Role
from .records import Record, Status
from .reports import REPORT_SUFFIXES, save_report
from .tasks import Job, Resources, Task
from ..api.calls import stack_axis
from ..cli.show import terminal
from ..cli.show.reporting import Reporter, left_out


@dataclass(frozen=True, kw_only=True)
class Call:
    """The flags for inputs, outputs, batches and reports."""

    inputs: Sequence[str]
    stack: str | None
    output: str | None
    format_name: str | None
    recursive: bool
    include: Sequence[str] | None
    overwrite: bool
    skip_existing: bool
    cluster: str | None
    as_json: bool
    report: str | None
    preview: str | None
    quiet: bool

    @property
    def if_exists(self) -> IfExists:
        if self.overwrite and self.skip_existing:
            raise UsageError("--overwrite and --skip-existing cannot be combined")
        if self.skip_existing:
            return IfExists.KEEP
        return IfExists.REPLACE if self.overwrite else IfExists.REFUSE

    @property
    def is_piped(self) -> bool:
        return self.output == "-"

    def destination(self, scratch: Path) -> Destination:
        if not self.is_piped:
            text = self.output or f"{DEFAULT_FOLDER}/"
            return Destination.parse("-o", text, Role.RESULT, self.if_exists, self.format_name)
        kind = catalog.named(self.format_name) if self.format_name else NPY
        if self.as_json:
            raise UsageError("-o - and --json would both write to standard output", "save the record with --report")
        if kind.is_store or (self.format_name and sys.stdout.isatty() and kind.holds is not Holds.MATRIX):
            raise UsageError(f"{kind.name} cannot be printed here", "write it to a file with -o")
        return Pipe("-o", scratch / f"result{kind.suffix}", False, kind, Role.RESULT, self.if_exists)


def extra_output(flag: str, text: str | None, role: Role, suffixes: Sequence[str]) -> Output | None:
    if not text:
        return None
    if Path(text).suffix.lower() not in suffixes:
        raise UsageError(f"{flag} writes {listed(suffixes)}, not {text}")
    return Output.at(Path(text), None, role, IfExists.REPLACE)


def run(call: Call, resources: Resources, job_for: Callable[[Destination], Job]) -> None:
    """Run the job that writes to the call's destination, and exit with status 1 if any input fails."""
    report = extra_output("--report", call.report, Role.REPORT, REPORT_SUFFIXES)
    preview = extra_output("--preview", call.preview, Role.PREVIEW, (".png",))
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="poolcli-")))
        job = job_for(call.destination(scratch))
        folders = [place.label for place in job.destinations if place.is_folder]
        selection = Selection(call.recursive, call.include or (), folders).gather(call.inputs, scratch, resources.read)
        if letter := stack_axis(call.stack):
            selection = selection.stacked(letter, call.inputs)
        if not selection.inputs:
            raise PoolError(f"no input was found in {listed(call.inputs, 'and')}", *left_out(selection))
        tasks = plan_tasks(job, selection.inputs, [extra for extra in (report, preview) if extra])
        cluster = None
        if call.cluster and not resources.dry_run:
            from .cluster import connect

            cluster = stack.enter_context(connect(call.cluster, resources.threads))
            cluster.require_ready(tasks[0].input.path)

        reporter = Reporter(selection, sys.stderr if call.is_piped else sys.stdout, call.as_json, call.quiet)
        try:
            with reporter.progress():
                Batch(tasks, resources, reporter.add, reporter.advance).run(cluster)
        except KeyboardInterrupt:
            terminal.error("interrupted\nfinished files are whole; --skip-existing does the rest")
            raise
        finally:
            if report:
                save_report(report, reporter.records)
        reporter.summarize()
        for task, record in zip(tasks, reporter.records, strict=True):
            if record.status is Status.OK and task.outputs:
                _show_first_result(task, record, preview, resources, call.is_piped)
                break
    if any(record.status is Status.FAILED for record in reporter.records):
        raise typer.Exit(1)


def _show_first_result(task: Task, record: Record, preview: Output | None, resources: Resources, piped: bool) -> None:
    if preview:
        from .previews.preview import save_preview

        save_preview(preview, task, record, resources.read)
    if not piped:
        return
    result = task.outputs[0]
    if sys.stdout.isatty() and result.kind is NPY and record.facts:
        from ..cli.show.values import print_values

        print_values(result.path, record.facts.output_layout)
        return
    sys.stdout.flush()
    with result.path.open("rb") as file:
        shutil.copyfileobj(file, sys.stdout.buffer)
    sys.stdout.buffer.flush()
