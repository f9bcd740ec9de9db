"""A whole call that writes results: from its inputs to its records."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ..base.errors import PoolError, UsageError
from ..formats import catalog
from ..formats.catalog import NPY, Format
from ..formats.protocol import WriteOptions
from .batch import Batch, plan_tasks, run_task
from .files.inputs import Selection
from .files.outputs import DEFAULT_FOLDER, Destination, IfExists, Output, Pipe, Role
from .files.staging import scratch_folder
from .records import Record, Status
from .tasks import EarlyOutcome, Job, Resources, Task

if TYPE_CHECKING:
    from .inspecting import Info


class Call(NamedTuple):
    """Which files a call reads and writes, and where it runs."""

    inputs: Sequence[str]
    recursive: bool
    include: Sequence[str]
    stack: str | None
    keeps_order: bool
    output: str | None
    format_name: str | None
    if_exists: IfExists
    report: Output | None
    preview: Output | None
    cluster: str | None
    table: Output | None = None  # The one result of all inputs.


class Listener:
    """Hears of a call while it runs, so that the command line can show it. This one does nothing."""

    def accept_pipe(self, asked: Format | None) -> None:
        """Refuse -o - unless a result of this format can be sent on."""
        raise UsageError("-o - is for the shell", "give a file or a folder")

    def running(self, selection: Selection) -> AbstractContextManager[object]:
        return nullcontext()

    def on_progress(self, share: float) -> None:
        """So much more of one input is done."""

    def on_record(self, record: Record) -> None:
        """Records come in the order of the inputs."""

    def on_info(self, info: "Info") -> None:
        """The same for `info`."""

    def on_table(self, records: Sequence[Record]) -> None:
        """All tables are made, and no file was named for them."""

    def accept_table(self) -> None:
        """The table of this call will not be saved."""

    def on_piped(self, result: Output, record: Record) -> None:
        """The result is whole, in a file that is removed afterwards."""


def _destination(call: Call, scratch: Path, listener: Listener) -> Destination:
    if call.output != "-":
        text = call.output or f"{DEFAULT_FOLDER}/"
        return Destination.parse("-o", text, Role.RESULT, call.if_exists, call.format_name)
    asked = catalog.named(call.format_name) if call.format_name else None
    listener.accept_pipe(asked)
    kind = asked or NPY
    return Pipe("-o", scratch / f"result{kind.suffix}", False, kind, Role.RESULT, call.if_exists)


def _preview_kept_result(preview: Output, tasks: Sequence[Task], resources: Resources) -> None:
    """Draw the first result that --skip-existing kept. If that file is no such result, there is nothing to draw."""
    from .previews.preview import save_preview

    kept = [task for task in tasks if task.early_outcome == EarlyOutcome(Status.SKIPPED)]
    if not kept:
        return
    record = run_task(resources._replace(dry_run=True), replace(kept[0], early_outcome=None))
    if not record.error and 0 not in record.output_shape:
        with suppress(PoolError):
            save_preview(preview, kept[0], record, resources.read)


def _require_lossy(destinations: Sequence[Destination], options: WriteOptions) -> None:
    """A folder whose results keep the formats of their inputs may have a use for --quality."""
    kind = destinations[0].kind if destinations else None
    if options.quality and kind and not (kind.lossy or kind.name == "webp" or options.compress in ("jpeg", "webp")):
        raise UsageError(f"--quality is for lossy results, and this {kind.title} is exact", "leave --quality out")


def run(call: Call, resources: Resources, job_for: Callable[[Destination], Job], listener: Listener) -> list[Record]:
    """Run the job that writes to the call's destination. An input that fails does not stop the others."""
    with ExitStack() as stack:
        scratch = stack.enter_context(scratch_folder())
        job = job_for(_destination(call, scratch, listener))
        for place in job.destinations:
            place.require_no_field()
        _require_lossy(job.destinations, resources.write)
        folders = [place.label for place in job.destinations if place.is_folder]
        selection = Selection(call.recursive, call.include, folders).gather(call.inputs, scratch, resources.read)
        selection.require_some(call.inputs)
        if call.stack:
            selection = selection.stacked(call.stack, call.inputs, call.keeps_order)
        tasks = plan_tasks(job, selection.inputs, [extra for extra in (call.table, call.report, call.preview) if extra])
        cluster = None
        if call.cluster and not resources.dry_run:
            from .cluster import connect

            cluster = stack.enter_context(connect(call.cluster, resources.threads))
            cluster.require_ready(tasks[0].input.path)

        records: list[Record] = []
        first: int | None = None  # The task whose result is previewed or piped.

        def on_record(record: Record) -> None:
            nonlocal first
            if first is None and record.status is Status.OK and (tasks[len(records)].outputs or record.table):
                first = len(records)
                if call.preview and 0 in record.output_shape:
                    record.warnings.append(f"there are no {'boxes' if record.regions == [] else 'values'} to preview")
            records.append(record)
            listener.on_record(record)

        try:
            with listener.running(selection):
                Batch(tasks, resources, on_record, listener.on_progress).run(cluster)
        finally:
            if call.report:
                from .reports import save_report

                save_report(call.report, records)
        if first is not None and call.table:
            from .zonal.table import save_table

            save_table(call.table, records)
        if first is not None and call.preview and 0 not in records[first].output_shape:
            from .previews.preview import save_preview

            save_preview(call.preview, tasks[first], records[first], resources.read)
        elif first is None and call.preview and not resources.dry_run:
            _preview_kept_result(call.preview, tasks, resources)
        if first is not None and call.output == "-":
            listener.on_piped(tasks[first].outputs[0], records[first])
    return records
