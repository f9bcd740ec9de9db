"""The job of pooling with windows. For each member of an input: header, plan, tiles."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from ...base.errors import UsageError, errors_about
from ...formats.catalog import Holds
from ...formats.description import Description
from ...formats.header import Header
from ...formats.opening import open_dataset
from ...formats.protocol import Member, Sink
from ...planning import variables
from ...planning.layout import spacing_roles
from ...planning.named_axes import PER_AXIS
from ...planning.operations import MODE, Operation
from ...planning.plan import Plan
from ...planning.planner import with_letters
from ...planning.settings import Settings
from ..buffering import in_blocks
from ..files.inputs import Input, with_weights
from ..files.outputs import Destination
from ..opening import open_member
from ..records import MemberRecord, Record
from ..refusals import require_amounts
from ..tasks import Context, Task
from .members import MembersWork, PlannedMember
from .planning import plan_for
from .stacking import for_one_file, stack_places, stacked_results


@dataclass(frozen=True)
class WindowJob:
    settings: Settings
    values: Destination
    indices: Destination | None = None
    overrules: Mapping[str, Operation] = field(default_factory=dict)
    reads: Sequence[Path] = ()

    def __post_init__(self) -> None:
        if self.indices and self.indices.kind and self.indices.kind.holds is Holds.PIXELS:
            raise UsageError(f".{self.indices.kind.name} cannot hold int64 indices", "give --indices an .npy file")

    @property
    def destinations(self) -> list[Destination]:
        return [self.values, self.indices] if self.indices else [self.values]

    def tasks(self, inputs: Sequence[Input]) -> list["WindowTask"]:
        return [
            WindowTask(
                input=item,
                outputs=[place.output_for(item) for place in self.destinations],
                settings=self.settings,
                overrules=self.overrules,
            )
            for item in with_weights(inputs, self.settings.weights)
        ]


@dataclass(frozen=True, kw_only=True)
class WindowTask(Task):
    """Its outputs are the values, then the indices if they are wanted."""

    settings: Settings
    overrules: Mapping[str, Operation]  # The operations of single variables.

    can_spread_by_tiles = True
    reports_when_skipped = False

    def new_record(self) -> Record:
        output, settings = self.outputs[0], self.settings
        return Record(input=self.input.label, output=str(output.label), op=settings.op.name, like=settings.like)

    @property
    def pools_files_apart(self) -> bool:
        """Under --stack N, each file is a member, unless the new axis is pooled or moved."""
        return (
            self.input.main.stack == "N"
            and not (self.settings.op.has_classes or self.settings.weights)
            and "N" not in (self.settings.axes or "") + (self.settings.out_layout or "")[1:]
        )

    def for_field(self, field: Input) -> "list[tuple[str, Task]]":
        variables.require_plain(self.settings, "a plate")
        weights = [member for member in self.input.members if member.is_weights]
        tasks: list[tuple[str, Task]] = [("", replace(self, input=field._replace(members=[*field.members, *weights])))]
        for labels in field.members[1:]:
            own = _LabelsTask(
                input=field._replace(members=[labels._replace(name=""), field.main]),
                outputs=self.outputs,
                settings=self.settings,
                overrules={},
            )
            tasks.append((labels.label, own))
        return tasks

    def run(self, context: Context) -> None:
        main, (output, *_), options = self.input.main, self.outputs, context.resources.read
        is_whole = (
            main.key is None and not main.stack and output.kind and output.kind.datasets and not output.kind.is_ome
        )
        dataset = open_dataset(main.path, options) if is_whole and not self.settings.op.has_classes else None
        if dataset and (len(dataset.members) + len(dataset.unread) > 1 or len(dataset.groups) > 1):
            from .datasets import pool_dataset

            pool_dataset(context, self.input, dataset, self.settings, self.overrules, output)
        else:
            self._pool(context)

    def _pool(self, context: Context) -> None:
        record, main, is_apart = context.record, self.input.main, self.pools_files_apart
        members = [self._plan(context, member) for member in (main.parts if is_apart else [main])]
        described, record.facts = stacked_results(members) if is_apart else (members[0].result, members[0].plan.facts())
        record.inputs = main.stacked_files or None
        record.warnings += [warning for member in members for warning in member.source.member.named_in(member.notes)]
        if described.meta.group_attributes is not None and described.meta.name and main.key is None:
            record.members = [MemberRecord.of(described.meta.name, record.facts)]

        sinks = self._accepted_sinks(context, described)
        blocks = None if is_apart else _owned_blocks(members[0].plan, sinks)
        work = MembersWork.prepare(members, blocks, context.resources, context.scheduler)
        if context.resources.dry_run:
            return

        with context.reserve(members[0].source, sinks, work.held_bytes):
            with ExitStack() as stack:
                canvases = []
                for output, sink, dtype in zip(self.outputs, sinks, (described.dtype, "int64"), strict=False):
                    path, header = context.path_for(output), replace(described, dtype=dtype)
                    canvas = sink.open(path, context.scheduler.cluster is not None)
                    shared = None if work.owns_blocks else sink.blocks
                    canvases.append(
                        stack.enter_context(
                            in_blocks(canvas, header, shared, path, context.budget, context.resources.threads)
                        )
                    )
                record.warnings += work.run(stack_places(canvases, len(members)) if is_apart else [canvases])
            for sink in sinks:
                sink.finish()

    def _plan(self, context: Context, member: Member) -> PlannedMember:
        if not self.pools_files_apart:
            source = context.open(member)
            settings = self._settings_for(source.header, context)
            return PlannedMember.of(
                source, settings, self.outputs[0].kind, context.weighing(self.input, member, settings.weights)
            )
        with errors_about(member.label):
            source = context.open(member, context.resources.read._replace(layout=None))
            source.close()  # The files of a stack need not all fit in memory.
            settings = for_one_file(self._settings_for(source.header, context), len(source.header.shape))
            return PlannedMember.of(
                source, settings, self.outputs[0].kind, context.weighing(self.input, member, settings.weights)
            )

    def _settings_for(self, header: Header, context: Context) -> Settings:
        name = header.meta.name if header.meta.group_attributes is not None else None
        variables.require_known(self.overrules, [name] if name else [])
        op = self.overrules.get(name or "")
        if op:
            return variables.by_other(self.settings, op)
        if not (self.settings.like or context.resources.read.ignores_labels):
            require_amounts(header.meta, self.settings.op)
        return self.settings

    def _accepted_sinks(self, context: Context, described: Header) -> list[Sink]:
        record, (values, *indices) = context.record, self.outputs
        sinks = [context.sink(values, described)]
        for output in indices:
            record.indices = str(output.label)
            sinks.append(context.sink(output, replace(described, dtype="int64", meta=Description())))
        for output, sink in zip(self.outputs, sinks, strict=True):
            context.accept(output, sink)
        if record.facts and (stored := sinks[0].stored):
            record.facts = replace(record.facts, output_layout=stored.axes or "", output_shape=stored.shape)
        return sinks


class _LabelsTask(WindowTask):
    """Pools a label image over the windows of its image, which is the input's second member."""

    def _settings_for(self, header: Header, context: Context) -> Settings:
        image = open_member(self.input.members[1], context.resources.read).header
        plan, own = plan_for(image, self.settings, None), spacing_roles(header.axes or "")
        roles = [spacing_roles(plan.layout)[axis] for axis in plan.pooled]
        settings, _ = with_letters(self.settings, image.shape, image.traits)
        places = {role: place for place, role in enumerate(roles) if role in own and header.shape[own.index(role)] > 1}
        windows = {key: getattr(settings, key) for key in (*PER_AXIS, "ceil")}
        return variables.along(Settings(MODE, **windows), places) if places else Settings(MODE, kernel=(1,))


def _owned_blocks(plan: Plan, sinks: Sequence[Sink]) -> list[int] | None:
    """The blocks that no two tiles may share, in the order of the input's axes."""
    owned = [sink.blocks for sink in sinks if sink.blocks]
    return np.lcm.reduce(owned)[np.argsort(plan.out_order)].tolist() if owned else None
