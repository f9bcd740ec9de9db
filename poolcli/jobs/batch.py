"""A whole call: making its tasks, checking their files, and running them."""

import os
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from ..base.errors import MarkerTaken, PoolError, UsageError, counted, explain_failure, wants_traceback
from ..engine.threads import run_all
from ..formats.protocol import Opened
from .files.inputs import Input
from .files.outputs import IfExists, Output, Role
from .files.safety import require_safe
from .files.staging import staged, sweep
from .files.watching import unchanged
from .memory import Budget
from .opening import open_member
from .records import Record, Status
from .tasks import Context, EarlyOutcome, Executor, Job, Refit, Resources, ScaleNotHeld, Scheduler, Task

_LARGE_FILE = 256 << 20  # On a cluster, a larger file of a batch is spread by its tiles.
_ALONE = Scheduler()


def plan_tasks(job: Job, inputs: Sequence[Input], extras: Sequence[Output] = ()) -> list[Task]:
    """Whatever could lose a file is refused here, before any work. `extras` are written for the call as a whole."""
    for place in job.destinations:
        if not place.is_folder and (count := sum(not item.part_of for item in inputs)) > 1:
            raise UsageError(
                f"{place.flag} takes one result, but there are {counted(count, 'input')}",
                f"give {place.flag} a folder",
            )
    tasks = list(map(_with_early_outcome, job.tasks(inputs)))
    written = [(output, task.input.label) for task in tasks if not task.early_outcome for output in task.outputs]
    written += [
        (old, owner) for output, owner in written for old in output.sidecars if old.if_exists is IfExists.REPLACE
    ]
    written += [(output, f"the {output.role.name.lower()}") for output in extras]
    require_safe(written, [*job.reads, *(path for task in tasks for path in (task.input.path, *task.input.files))])
    return [replace(task, early_outcome=EarlyOutcome(Status.SKIPPED)) if _is_done(task) else task for task in tasks]


def _with_early_outcome(task: Task) -> Task:
    if task.input.part_of:
        return replace(
            task,
            early_outcome=EarlyOutcome(Status.SKIPPED, f"it is a part of the image that {task.input.part_of} gives"),
        )
    if task.input.path.exists():
        return task
    is_pattern = any(mark in task.input.label for mark in "*?")
    way_out = "no file matches this pattern" if is_pattern else "check the path"
    return replace(task, early_outcome=EarlyOutcome(Status.FAILED, f"no such file or folder\n{way_out}"))


def _is_kept(output: Output) -> bool:
    return output.if_exists is IfExists.KEEP and output.exists


def _kept(task: Task) -> list[Output]:
    return [output for output in task.outputs if _is_kept(output)]


def _is_done(task: Task) -> bool:
    results = [output for output in task.outputs if output.role is not Role.SIDECAR]
    return not task.early_outcome and bool(results) and all(map(_is_kept, results))


def _run_until_it_fits(resources: Resources, task: Task, scheduler: Scheduler, record: Record) -> None:
    """Only the work shows whether a marker is free, and only the sink whether it holds a scale."""
    refit = Refit()
    warnings = record.warnings
    while True:
        record.warnings = list(warnings)
        try:
            with staged() as staging, unchanged(() if resources.dry_run else task.input.files):
                return task.run(Context(resources, scheduler, record, staging.path_for, refit))
        except MarkerTaken as collision:
            refit.markers_taken[collision.args[0]] += 1
        except ScaleNotHeld:
            refit.unpacks = True


def run_task(resources: Resources, task: Task, scheduler: Scheduler = _ALONE) -> Record:
    """Run one task. Its outputs get their names only if all went well, and whatever did not is in its record."""
    record = task.new_record()
    record.status = Status.PLANNED if resources.dry_run else Status.OK
    if task.early_outcome:
        record.status, reason = task.early_outcome
        if record.status is Status.FAILED:
            return record.fail(reason or "")
        if reason:
            record.output = None
            record.warnings = [reason]
        if reason or not task.reports_when_skipped:
            return record
        resources = resources._replace(dry_run=True)
    elif kept := _kept(task):
        record.warnings.append(
            f"{counted(len(kept), 'result exists', 'results exist')} and will be kept: {kept[0].label}"
        )
    resources = resources._replace(read=resources.read._replace(opened=Opened()))
    try:
        _run_until_it_fits(resources, task, scheduler, record)
    except Exception as error:
        if wants_traceback(error):
            raise
        record.fail(explain_failure(error))
    return record


class Batch:
    """Runs tasks side by side. Records are reported in the order of the inputs."""

    def __init__(
        self,
        tasks: Sequence[Task],
        resources: Resources,
        on_record: Callable[[Record], None],
        on_progress: Callable[[float], None],
    ) -> None:
        self._tasks = tasks
        self._resources = resources
        self._on_record = on_record
        self._on_progress = on_progress
        self._budget = Budget(resources.read.budget)
        self._stopped = threading.Event()
        self._lock = threading.Lock()
        self._shares = [0.0] * len(tasks)
        self._finished: dict[int, Record] = {}
        self._reported = 0

    def run(self, cluster: Executor | None = None) -> None:
        writing = [] if self._resources.dry_run else self._tasks
        folders = {output.path.parent for task in writing for output in task.outputs}
        new = {above for folder in folders for above in (folder, *folder.parents) if not os.path.lexists(above)}
        for folder in folders:
            sweep(folder)
        try:
            if cluster:
                self._run_on(cluster)
            else:
                self._run_here()
        finally:
            for index in sorted(self._finished):  # After an interruption, these waited for an earlier task.
                self._on_record(self._finished.pop(index))
            if cluster or self._reported < len(self._tasks):  # A killed worker or Ctrl-C can leave a staging folder.
                for folder in folders:
                    sweep(folder)
            for folder in sorted(new, reverse=True):  # Folders that this call made go again if they stayed empty.
                with suppress(OSError):
                    folder.rmdir()

    def _run_here(self) -> None:
        threads = self._resources.threads
        open_tasks = max(sum(not task.early_outcome for task in self._tasks), 1)
        resources = self._resources._replace(threads=-(-threads // open_tasks))
        run_all(partial(self._run_one, resources, None), range(len(self._tasks)), threads, self._stopped.set)

    def _run_one(self, resources: Resources, cluster: Executor | None, index: int) -> None:
        scheduler = Scheduler(partial(self._advance, index), self._budget.reserve, cluster)
        self._finish(index, run_task(resources, self._tasks[index], scheduler))

    def _run_on(self, cluster: Executor) -> None:
        resources = self._resources._replace(threads=1)
        here = [index for index, task in enumerate(self._tasks) if task.early_outcome or self._spreads_by_tiles(task)]
        there = sorted(set(range(len(self._tasks))) - set(here))
        for index in here:
            self._run_one(resources, cluster, index)
        for position, outcome in cluster.map(partial(run_task, resources), [self._tasks[i] for i in there]):
            index = there[position]
            if isinstance(outcome, PoolError):
                outcome = self._tasks[index].new_record().fail(str(outcome))
            self._finish(index, outcome)

    def _spreads_by_tiles(self, task: Task) -> bool:
        path = task.input.path
        is_small = len(self._tasks) > 1 and path.is_file() and path.stat().st_size < _LARGE_FILE
        if is_small or not task.can_spread_by_tiles:
            return False
        if task.input.main.stack:  # It is read file by file.
            return True
        try:
            return open_member(task.input.main, self._resources.read).chunks is not None
        except (PoolError, OSError):
            return True  # It will fail anyway, so it need not be sent to a worker.

    def _advance(self, index: int, share: float) -> None:
        if self._stopped.is_set():
            raise KeyboardInterrupt
        with self._lock:
            self._shares[index] += share
            self._on_progress(share)

    def _finish(self, index: int, record: Record) -> None:
        with self._lock:
            self._on_progress(1 - self._shares[index])
            self._finished[index] = record
            while self._reported in self._finished:
                self._on_record(self._finished.pop(self._reported))
                self._reported += 1
