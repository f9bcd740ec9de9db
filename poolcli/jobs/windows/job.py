"""The job of pooling with windows. For each member of an input: header, plan, tiles."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ...base.errors import UsageError, errors_about
from ...formats.catalog import Holds
from ...formats.description import Description
from ...formats.header import Header
from ...formats.protocol import Member, Sink
from ...planning.plan import Plan
from ...planning.settings import Settings
from ..files.inputs import Input
from ..files.outputs import Destination
from ..records import Record
from ..tasks import Context, Task
from .members import MembersWork, PlannedMember
from .stacking import for_one_file, stack_places, stacked_results


@dataclass(frozen=True)
class WindowJob:
    settings: Settings
    values: Destination
    indices: Destination | None = None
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
                input=item, outputs=[place.output_for(item) for place in self.destinations], settings=self.settings
            )
            for item in inputs
        ]


@dataclass(frozen=True, kw_only=True)
class WindowTask(Task):
    """Its outputs are the values, then the indices if they are wanted."""

    settings: Settings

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
            and "N" not in (self.settings.axes or "") + (self.settings.out_layout or "")[1:]
        )

    def run(self, context: Context) -> None:
        record, main, is_apart = context.record, self.input.main, self.pools_files_apart
        members = [self._plan(context, member) for member in (main.parts if is_apart else [main])]
        described, record.facts = stacked_results(members) if is_apart else (members[0].result, members[0].plan.facts())
        record.inputs = [part.label for part in main.parts] or None
        record.warnings += [warning for member in members for warning in member.warnings]

        sinks = self._accepted_sinks(context, described)
        blocks = None if is_apart else _owned_blocks(members[0].plan, sinks)
        work = MembersWork.prepare(members, blocks, context.resources, context.scheduler)
        if context.resources.dry_run:
            return

        with context.reserve(members[0].source, sinks, work.held_bytes):
            paths = list(map(context.staging.path_for, self.outputs))
            canvases = [
                sink.open(path, context.scheduler.cluster is not None) for sink, path in zip(sinks, paths, strict=True)
            ]
            if is_apart:
                with stack_places(described, sinks, canvases, paths, context.resources) as places:
                    record.warnings += work.run(places)
            else:
                record.warnings += work.run([canvases])
            for sink in sinks:
                sink.finish()

    def _plan(self, context: Context, member: Member) -> PlannedMember:
        if not self.pools_files_apart:
            return PlannedMember.of(context.open(member), self.settings, self.outputs[0].kind)
        with errors_about(member.label):
            source = context.open(member, context.resources.read._replace(layout=None))
            source.close()  # The files of a stack need not all fit in memory.
            settings = for_one_file(self.settings, len(source.header.shape))
            return PlannedMember.of(source, settings, self.outputs[0].kind)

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


def _owned_blocks(plan: Plan, sinks: Sequence[Sink]) -> list[int] | None:
    """The blocks that no two tiles may share, in the order of the input's axes."""
    owned = [sink.blocks for sink in sinks if sink.blocks]
    return np.lcm.reduce(owned)[np.argsort(plan.out_order)].tolist() if owned else None
