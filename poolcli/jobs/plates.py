"""A plate gives a plate. Each of its images is a task of its own, which writes into one staged store."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ..base.errors import PoolError, errors_about, some_of
from ..formats.catalog import ZARR, is_store
from ..formats.opening import survey
from ..formats.protocol import Member
from ..formats.reading import decoding
from .files.outputs import Output
from .records import MemberRecord, Record, merged_warnings
from .tasks import Context, Resources, Scheduler, Task

if TYPE_CHECKING:
    from ..formats.zarr.plates import Plate


def plate_of(task: Task) -> "Plate | None":
    main, kind = task.input.main, task.outputs[0].kind if task.outputs else None
    if main.key is not None or main.stack or not (kind and kind.is_store and is_store(main.path)):
        return None
    from ..formats.zarr import plates

    with decoding(ZARR.title):
        plate = plates.read(main.path)
    return plate if plate and task.for_field(task.input) else None


class _Part(NamedTuple):
    key: str
    task: Task


def _within(root: Path, key: str, output: Output) -> Path:
    return root / key


def _run(resources: Resources, root: Path, part: _Part) -> Record:
    record = part.task.new_record()
    with errors_about(part.key):
        part.task.run(Context(resources, Scheduler(), record, partial(_within, root, part.key)))
    return record


def run_plate(task: Task, plate: "Plate", context: Context) -> None:
    from ..formats.zarr import plates

    (output, *more), record, resources = task.outputs, context.record, context.resources
    if more:
        raise PoolError("--indices is for one array, and not for a plate", "choose a field with --key")
    as_ome, parts = replace(task, outputs=[output._replace(kind=ZARR._replace(is_ome=True))]), []
    for key in plate.images:
        path = task.input.path / key
        members = [Member(path, key), *survey(path, resources.read)[0].members]
        parts += [
            _Part(f"{key}/{inner}".strip("/"), own)
            for inner, own in as_ome.for_field(task.input._replace(members=members))
        ]
    if not parts:
        raise PoolError("the plate lists no image")

    version = resources.write.zarr_format or (3 if resources.write.shards else plate.version)
    at_once = min(resources.threads, len(parts))
    budget = resources.read.budget // at_once
    shared = resources._replace(
        read=resources.read._replace(budget=budget, is_field=True),
        write=resources.write._replace(budget=budget, zarr_format=version),
        threads=resources.threads // at_once,
    )
    root, done = Path() if resources.dry_run else context.path_for(output), dict[int, Record]()

    def gather(index: int, own: Record) -> None:
        done[index] = own
        context.scheduler.advance(1 / len(parts))

    context.scheduler.map(partial(_run, shared, root), parts, at_once, gather)
    records = {part.key: done[index] for index, part in enumerate(parts)}
    record.facts, record.op = done[0].facts, done[0].op
    record.members = [MemberRecord.of(key, own.facts) for key, own in records.items() if own.facts]
    record.warnings += merged_warnings({key: own.warnings for key, own in records.items()})
    record.warnings += [f"the result does not keep {some_of(plate.unread, 8)} (not read)"] if plate.unread else []
    if resources.dry_run:
        return
    labels: dict[str, list[str]] = {}
    for image, _, name in (key.rpartition("/labels/") for key in records if "/labels/" in key):
        labels.setdefault(image, []).append(name)
    for image, names in labels.items():
        plates.list_labels(root / image, names, version)
    plates.write_groups(plate, root, version)
