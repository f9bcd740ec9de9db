"""A whole call: naming the work for each input, checking it all, and running it."""

import os
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from ..engine.threads import run_all
from ..formats.catalog import FORMATS
from ..formats.sources import open_source
from ..formats.staging import sweep
from ..geometry.errors import PoolError, UsageError, counted, explain_failure, wants_traceback
from ..geometry.regions import RoiSettings
from ..geometry.settings import Settings
from .inputs import Input, Selection
from .memory import Budget
from .outputs import Destination, numbered, require_new, require_safe
from .pooling import pool_file
from .tasks import RECORD_KEYS, Context, Record, Resources, Spreader, Task

if TYPE_CHECKING:
    from ..formats.boxes.library import BoxLibrary

AnySettings = Settings | RoiSettings
_LARGE_FILE = 256 << 20  # On a cluster, a larger file of a batch is spread by its tiles.


@dataclass(frozen=True)
class Outputs:
    destination: Destination
    indices: Destination | None = None
    existing: str | None = None  # "overwrite" or "skip".
    extras: Sequence[tuple[Path, str]] = ()  # Other files that the call writes, with their flags.


def plan_tasks(selection: Selection, outputs: Outputs, library: "BoxLibrary | None" = None) -> list[Task]:
    """Name every output. Whatever could lose a file is refused here, before any work."""
    inputs = selection.inputs
    for flag, place in (("-o", outputs.destination), ("--indices", outputs.indices)):
        if place and not place.is_folder and len(inputs) > 1:
            raise UsageError(
                f"{flag} takes one result, but there are {counted(len(inputs), 'input')}", f"give {flag} a folder"
            )
    tasks = [_task(item, outputs) for item in inputs]
    if library:
        tasks = [_with_boxes(task, library, outputs.destination, len(tasks) == 1) for task in tasks]
        if all(task.verdict and task.verdict[0] == "skipped" for task in tasks):
            tasks = [
                replace(
                    task,
                    verdict=(
                        "failed",
                        f"{task.verdict and task.verdict[1]}\nboxes go to the input whose name has the same stem",
                    ),
                )
                for task in tasks
            ]
    open_tasks = [task for task in tasks if not task.verdict]
    written = [(path, task.input.label) for task in open_tasks for path in task.written]
    require_safe([*written, *outputs.extras], [item.path for item in inputs] + (library.files if library else []))
    if outputs.existing == "skip":
        return [
            replace(task, verdict=("skipped", None))
            if not task.verdict and task.written and all(map(os.path.exists, task.written))
            else task
            for task in tasks
        ]
    if not outputs.existing:
        named = {place.path for place in (outputs.destination, outputs.indices) if place and not place.is_folder}
        require_new(
            [path for task in open_tasks if task.output not in named for path in task.written if path not in named]
        )
    return tasks


def _task(item: Input, outputs: Outputs) -> Task:
    task = Task(item, *outputs.destination.place(item))
    if outputs.indices:
        path, kind = replace(outputs.indices, kind=outputs.indices.kind or FORMATS["npy"]).place(item)
        task = replace(task, indices=path, indices_kind=kind)
    if not os.path.exists(item.path):
        way_out = "no file matches this pattern" if any(mark in item.label for mark in "*?") else "check the path"
        return replace(task, verdict=("failed", f"no such file or folder\n{way_out}"))
    return task


def _with_boxes(task: Task, library: "BoxLibrary", destination: Destination, alone: bool) -> Task:
    if task.verdict:
        return task
    try:
        boxes = library.boxes_for(task.input.path, task.input.relative)
    except (PoolError, OSError) as error:
        if isinstance(error, UsageError):
            raise
        return replace(task, verdict=("failed", explain_failure(error)))
    if boxes is None and alone:
        boxes = library.only_image()
    if boxes is None:
        return replace(task, verdict=("skipped", "no boxes are listed for this input"))
    if not (task.kind.picture or task.kind.module == "matrix"):
        return replace(task, boxes=boxes)
    named_outright = len(boxes) == 1 and not destination.is_folder
    return replace(
        task, boxes=boxes, crops=(task.output,) if named_outright else tuple(numbered(task.output, len(boxes)))
    )


def run_task(settings: AnySettings, resources: Resources, task: Task, context: Context | None = None) -> Record:
    """Run one task. Whatever goes wrong with it ends up in its record."""
    record: Record = dict.fromkeys(RECORD_KEYS)
    output = task.output if task.crops in (None, (task.output,)) else task.output.parent
    op = settings.op if isinstance(settings, Settings) else "roi"
    record |= {"input": task.input.label, "output": str(output), "warnings": [], "op": op, "like": settings.like}
    status, why = task.verdict or ("planned" if resources.dry_run else "ok", None)
    if status == "failed":
        return record | {"status": status, "error": why}
    if status == "skipped":
        if task.boxes is None:
            return record | {"status": status, "warnings": [why] * bool(why)} | ({"output": None} if why else {})
        resources = replace(resources, dry_run=True)  # The report of a resumed run still lists every region.
    try:
        if isinstance(settings, Settings):
            pool_file(task, settings, resources, context or Context(), record)
        else:
            from .regions import cut_file

            cut_file(task, settings, resources, context or Context(), record)
    except Exception as error:
        if wants_traceback(error):
            raise
        return record | {"status": "failed", "error": explain_failure(error)}
    return record | {"status": status}


class Batch:
    """Runs tasks side by side. Records are reported in the order of the inputs."""

    def __init__(
        self,
        tasks: Sequence[Task],
        settings: AnySettings,
        resources: Resources,
        on_record: Callable[[Record], None],
        on_progress: Callable[[float], None],
    ) -> None:
        self._tasks, self._settings, self._resources = tasks, settings, resources
        self._on_record, self._on_progress = on_record, on_progress
        self._budget = Budget(resources.read.budget)
        self._stopped, self._lock = threading.Event(), threading.Lock()
        self._shares = [0.0] * len(tasks)
        self._finished: dict[int, Record] = {}
        self._reported = 0

    def run(self, cluster: Spreader | None = None) -> None:
        writes = not self._resources.dry_run
        folders = {path.parent for task in self._tasks for path in (task.output, *task.written)} if writes else set()
        new = {above for folder in folders for above in (folder, *folder.parents) if not above.exists()}
        for folder in folders:
            sweep(folder)
        try:
            if cluster:
                self._run_on(cluster)
            else:
                self._run_here()
        finally:
            for index in sorted(self._finished):  # After an interruption, those behind an unfinished one.
                self._on_record(self._finished.pop(index))
            for folder in folders if cluster else ():
                sweep(folder)  # A killed worker's.
            for folder in sorted(new, reverse=True):
                with suppress(OSError):
                    folder.rmdir()

    def _run_here(self) -> None:
        threads = self._resources.threads
        open_tasks = max(sum(not task.verdict for task in self._tasks), 1)
        resources = replace(self._resources, threads=-(-threads // open_tasks))
        run_all(partial(self._run_one, resources, None), range(len(self._tasks)), threads, self._stopped.set)

    def _run_one(self, resources: Resources, cluster: Spreader | None, index: int) -> None:
        context = Context(partial(self._advance, index), self._budget.reserve, cluster)
        self._finish(index, run_task(self._settings, resources, self._tasks[index], context))

    def _run_on(self, cluster: Spreader) -> None:
        resources = replace(self._resources, folder=os.getcwd(), threads=1)
        here = [index for index, task in enumerate(self._tasks) if task.verdict or self._spreads_by_tiles(task)]
        there = sorted(set(range(len(self._tasks))) - set(here))
        for index in here:
            self._run_one(resources, cluster, index)
        for position, record in cluster.map(
            partial(run_task, self._settings, resources), [self._tasks[i] for i in there]
        ):
            self._finish(there[position], record)

    def _spreads_by_tiles(self, task: Task) -> bool:
        if isinstance(self._settings, RoiSettings):
            return False
        path = task.input.path
        if len(self._tasks) > 1 and path.is_file() and path.stat().st_size < _LARGE_FILE:
            return False
        try:
            return open_source(path, self._resources.read).chunks is not None
        except (PoolError, OSError):
            return True  # It fails here as well as it would there.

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
