"""The one way from an input to its results: open its tree, plan each field, make the sinks, and run."""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, TypeVar

from ..base.errors import MarkerTaken, PoolError, errors_about
from ..formats.description import Part
from ..formats.header import Header
from ..formats.protocol import ReadOptions
from ..planning.facts import Facts
from .files.safety import require_no_lost_array
from .footprint import Room
from .records import MemberRecord, Record, merged_warnings
from .runner import Assignment, Outcome, Place, Work, run_fields
from .saving import Saving
from .tasks import Context, ScaleNotHeld, Scheduler, Task
from .tree import Field, Form, Tree
from .values import Target

Made = TypeVar("Made")


class Pooling(Protocol):
    """One field with its plan."""

    @property
    def field(self) -> Field: ...

    @property
    def facts(self) -> Facts: ...

    @property
    def notes(self) -> Sequence[str]: ...

    @property
    def results(self) -> Sequence[Header]:
        """The arrays that it writes, such as the levels of a pyramid."""

    def work(self, blocks: Sequence[Sequence[int]], room: Room) -> Work:
        """`blocks` has, for each result, the shape in which its format stores it, if there is one."""


Planned = TypeVar("Planned", bound=Pooling)


class Regions(Protocol[Planned]):
    """Windows, levels, boxes or zones, for the fields of one tree."""

    def plan(self, field: Field, target: Target, image: Planned | None) -> Planned | None:
        """None passes the field over. A label image gets the pooling of its `image`."""


def plan_fields(
    tree: Tree, regions: Regions[Planned], target_for: Callable[[Field], Target]
) -> tuple[list[Planned], list[str]]:
    """The one loop over the members of an input. It also gives a warning for each that it had to leave out."""
    by_key: dict[str, Planned] = {}
    refusals: list[PoolError] = []
    for field in tree.fields:
        image = None if field.image is None else by_key.get(field.image)
        try:
            with errors_about(field.key):
                pooling = regions.plan(field, target_for(field), image)
        except PoolError as error:
            if not field.is_optional:
                raise
            refusals.append(error)
            continue
        if pooling:
            by_key[field.key] = pooling
    if not by_key:
        raise refusals[0] if refusals else PoolError("no array of the input has the axes that are pooled")
    return list(by_key.values()), [*tree.notes, *(f"{error.lines[0]}; they are left out" for error in refusals)]


def warnings_of(poolings: Sequence[Pooling], outcomes: Sequence[Outcome] = ()) -> list[str]:
    """Those of planning, or else those of the work."""
    if outcomes:
        return merged_warnings(
            [(pooling.field.key, outcome.warnings) for pooling, outcome in zip(poolings, outcomes, strict=True)]
        )
    return merged_warnings([(pooling.field.key, [*pooling.field.header.notes, *pooling.notes]) for pooling in poolings])


def run_poolings(
    poolings: Sequence[Pooling], savings: Sequence[Saving], scheduler: Scheduler, room: Room, is_dry: bool = False
) -> list[Outcome]:
    """Write each pooling's results. Those of one field may go to several sinks, as values and their indices do."""
    blocks = [[shape for saving in savings for shape in saving.sink.blocks[number]] for number in range(len(poolings))]
    held_bytes = sum(saving.sink.held_bytes for saving in savings)
    works = []
    for pooling, shapes in zip(poolings, blocks, strict=True):
        source = pooling.field.source
        decoded_bytes = 0 if source.chunks else source.least_bytes
        with errors_about(pooling.field.key):
            works.append(pooling.work(shapes, room.beside(held_bytes + decoded_bytes)))
    if is_dry:
        return []
    paths = [saving.path() for saving in savings]
    opened = [saving.sink.open(path, room.is_remote) for saving, path in zip(savings, paths, strict=True)]
    scratch = paths[0] if paths else Path()
    assignments = []
    for number, (pooling, work) in enumerate(zip(poolings, works, strict=True)):
        canvases = [canvas for by_field in opened for canvas in by_field[number]]
        places = list(map(Place, canvases, pooling.results, blocks[number]))
        field = pooling.field
        assignments.append(
            Assignment(field.key, field.source, work, places, scratch.parent / f"{scratch.stem}-{number}")
        )
    outcomes = run_fields(assignments, scheduler, room, held_bytes)
    for saving in savings:
        saving.sink.finish()
    return outcomes


def with_free_markers(attempt: Callable[[Counter[str]], Made]) -> Made:
    """Repeat some work until no valid result equals a marker. It is told how many were taken, by field."""
    taken: Counter[str] = Counter()
    while True:
        try:
            return attempt(taken)
        except MarkerTaken as collision:
            taken[collision.args[0]] += 1


@dataclass(frozen=True, kw_only=True, init=False, repr=False, eq=False)
class TreeTask(Task, ABC):
    """A task that takes this way. Its kinds differ in their regions, and in what they record."""

    @abstractmethod
    def open(self, options: ReadOptions) -> Tree: ...

    @abstractmethod
    def regions(self, tree: Tree, context: Context) -> Regions[Any]: ...

    @abstractmethod
    def savings(self, tree: Tree, poolings: Sequence[Any], context: Context) -> list[Saving]:
        """The sinks that have accepted the results. It also completes the record's facts."""

    def conclude(self, tree: Tree, poolings: Sequence[Any], outcomes: Sequence[Outcome], record: Record) -> None:
        """Record what the work gave."""

    def plan(self, context: Context) -> tuple[Tree, list[Any]]:
        record = context.record
        refit = context.refit
        tree = self.open(context.resources.read)
        if tree.fields:
            record.note_input(self.input.main, tree.fields[0].header)
        kind = self.outputs[0].kind if self.outputs else None

        def target_for(field: Field) -> Target:
            target = Target.of(kind, field.header.meta)
            # The files of a batch become one array, which has one marker.
            taken = refit.markers_taken.total() if tree.form is Form.BATCH else refit.markers_taken[field.key]
            return target._replace(holds_scale=target.holds_scale and not refit.unpacks, markers_taken=taken)

        poolings, warnings = plan_fields(tree, self.regions(tree, context), target_for)
        record.warnings += [*warnings_of(poolings), *warnings]
        _note_members(tree, poolings, record)
        return tree, poolings

    def run(self, context: Context) -> None:
        resources = context.resources
        record = context.record
        tree, poolings = self.plan(context)
        savings = self.savings(tree, poolings, context)
        is_packed = any(result.meta.is_packed for pooling in poolings for result in pooling.results)
        may_lose_scale = is_packed and savings and not tree.variables and not context.refit.unpacks
        if may_lose_scale and Part.SCALE not in savings[0].sink.keeps:
            raise ScaleNotHeld
        for saving in savings:
            assert saving.output
            if tree.form is Form.ARRAY:  # That spares the work, which staging would refuse in the end.
                require_no_lost_array(saving.output, None)
            context.accept(saving.output, saving.sink)
        room = Room(context.budget, resources.threads, context.scheduler.cluster is not None)
        outcomes = run_poolings(poolings, savings, context.scheduler, room, resources.dry_run)
        if outcomes:
            record.warnings += warnings_of(poolings, outcomes)
            self.conclude(tree, poolings, outcomes, record)


def _note_members(tree: Tree, poolings: Sequence[Pooling], record: Record) -> None:
    """The record's own facts are those of the largest field that takes the call's operation."""
    main = poolings[0]
    if tree.form in (Form.DATASET, Form.ARCHIVE):
        main = max(poolings, key=lambda pooling: (pooling.facts.op == record.op, math.prod(pooling.field.header.shape)))
    record.facts = main.facts
    meta = main.field.header.meta
    if tree.form is Form.IMAGE:
        record.label_images = [pooling.field.name for pooling in poolings[1:]] or None
    elif tree.form in (Form.DATASET, Form.ARCHIVE, Form.PLATE):
        record.members = [MemberRecord.of(pooling.field.key, pooling.facts) for pooling in poolings]
    elif (
        tree.form in (Form.ARRAY, Form.VARIABLE)
        and meta.group_attributes is not None
        and meta.name
        and record.key is None
    ):
        record.members = [MemberRecord.of(meta.name, main.facts)]
