"""The job of pooling with windows. For each input: header, plan, tiles."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ...base.errors import UsageError
from ...formats.catalog import Format, Holds
from ...formats.description import Description
from ...formats.header import Header
from ...formats.protocol import Sink
from ...planning.plan import Plan
from ...planning.planner import make_plan
from ...planning.settings import Settings
from ..describing import meaning_notes, result_header
from ..files.inputs import Input
from ..files.outputs import Destination
from ..opening import Origin
from ..records import Record
from ..tasks import Context, Task
from .tiling import TileWork, Tiling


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
        kind = WindowTask
        if inputs[0].stack == "N" and "N" not in (self.settings.axes or "") + (self.settings.out_layout or "")[1:]:
            from .items import ItemsTask

            kind = ItemsTask  # The new axis is neither pooled nor moved.
        return [
            kind(input=item, outputs=[place.output_for(item) for place in self.destinations], settings=self.settings)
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

    def accepted_sinks(self, context: Context, described: Header) -> list[Sink]:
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

    def run(self, context: Context) -> None:
        record, values = context.record, self.outputs[0]
        source, remote = context.open(self.input), context.scheduler.cluster is not None
        header = source.header
        plan = for_format(make_plan(self.settings, header.shape, header.dtype, header.traits), values.kind)
        record.facts = plan.facts()
        record.warnings += [*plan.notes, *meaning_notes(header.meta, plan)]

        sinks = self.accepted_sinks(context, result_header(header, plan))
        tiling = Tiling.choose(
            plan, source, _owned_blocks(plan, sinks), context.budget, context.resources.threads, remote
        )
        if context.resources.dry_run:
            return

        with context.reserve(source, sinks, tiling.held_bytes):
            paths = map(context.staging.path_for, self.outputs)
            work = TileWork(
                plan, tiling, tuple(sink.open(path, remote) for sink, path in zip(sinks, paths, strict=True))
            )
            record.warnings += work.run_all(source, Origin(self.input, context.resources.read), context.scheduler)
            del source, work  # This frees a decoded picture before the encoder needs its memory.
            for sink in sinks:
                sink.finish()


def _owned_blocks(plan: Plan, sinks: Sequence[Sink]) -> list[int] | None:
    """The blocks that no two tiles may share, in the order of the input's axes."""
    owned = [sink.blocks for sink in sinks if sink.blocks]
    return np.lcm.reduce(owned)[np.argsort(plan.out_order)].tolist() if owned else None


def for_format(plan: Plan, kind: Format | None) -> Plan:
    """In a picture, a sum or count takes the narrowest type that could hold it, whatever the data."""
    if kind is None or kind.holds not in (Holds.PIXELS, Holds.PLANES) or plan.settings.dtype:
        return plan
    zero = plan.quantization.zero_point if plan.quantization else 0
    dtype = plan.op.picture_dtype(plan.dtype, plan.area, zero, has_floats=kind.holds is Holds.PLANES)
    return replace(plan, out_dtype=kind.nearest_dtype(dtype or plan.out_dtype))
