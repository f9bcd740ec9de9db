"""`--stack N`: each input is pooled by itself, and only the results must have one shape."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from ...base.errors import PoolError
from ...engine.threads import run_all
from ...formats.header import Array, require_memory
from ...formats.protocol import Canvas, ReadOptions
from ...formats.stacks import stacked_header
from ...planning.plan import Plan
from ...planning.planner import make_plan
from ...planning.settings import Settings
from ...planning.tiles import Region
from ..buffering import BlockBuffer
from ..describing import meaning_notes, result_header
from ..files.inputs import Input
from ..opening import Origin, open_part
from ..tasks import Context, Scheduler
from .job import WindowTask, for_format
from .tiling import TileWork, Tiling


@dataclass(frozen=True)
class _Item:
    """One place on the first axis of a canvas."""

    canvas: Canvas
    index: int

    def write(self, region: Region, values: Array) -> None:
        self.canvas.write((slice(self.index, self.index + 1), *region), values[None])


@dataclass(frozen=True, kw_only=True)
class ItemsTask(WindowTask):
    def run(self, context: Context) -> None:
        record, parts, options = context.record, self.input.parts, context.resources.read
        record.inputs, record.key = [part.label for part in parts], options.key
        plans, headers, largest = [], [], 0
        for part in parts:
            source = open_part(part, options._replace(layout=None))
            header = source.header
            try:
                require_memory("decoding this file", source.least_bytes, context.budget)
                settings = _without_n(self.settings, len(header.shape))
                plan = for_format(make_plan(settings, header.shape, header.dtype, header.traits), self.outputs[0].kind)
            except PoolError as error:
                raise error.about(part.label) from None
            notes = (*header.notes, *plan.notes, *meaning_notes(header.meta, plan))
            plans.append(plan)
            headers.append(replace(result_header(header, plan), notes=notes))
            largest = max(largest, source.least_bytes)
        described = stacked_header("N", headers, record.inputs, are_results=True)
        described = replace(described, meta=replace(described.meta, items=[part.relative.as_posix() for part in parts]))
        facts = plans[0].facts()
        record.dtype, record.input_shape = facts.dtype, plans[0].shape
        common = [
            sizes[0] if len(set(sizes)) == 1 else None for sizes in zip(*(plan.shape for plan in plans), strict=True)
        ]
        record.facts = replace(
            facts,
            layout="N" + facts.layout,
            input_shape=(len(parts), *common),
            output_layout=described.axes or "",
            output_shape=described.shape,
        )
        if None in common and self.settings.size:
            record.facts = replace(record.facts, kernel=None, stride=None)
        record.warnings += described.notes
        sinks = self.accepted_sinks(context, described)
        if context.resources.dry_run:
            return

        threads = max(min(context.resources.threads, context.budget // max(3 * largest, 1)), 1)
        share = options._replace(layout=None, budget=context.budget // threads)
        canvases, buffers = [], []
        for output, sink, dtype in zip(self.outputs, sinks, (described.dtype, "int64"), strict=False):
            path = context.staging.path_for(output)
            canvas = sink.open(path, context.scheduler.cluster is not None)
            if sink.blocks:
                buffers.append(
                    BlockBuffer.to(canvas, replace(described, dtype=dtype), sink.blocks, path, context.budget)
                )
            canvases.append(buffers[-1] if sink.blocks else canvas)
        found: dict[int, list[str]] = {}

        def gather(index: int, warnings: list[str]) -> None:
            found[index] = [f"{parts[index].label}: {warning}" for warning in warnings]
            context.scheduler.advance(1 / len(parts))

        work = [(index, part, plan) for index, (part, plan) in enumerate(zip(parts, plans, strict=True))]
        context.scheduler.map(partial(_pool_item, canvases, share), work, threads, gather)
        record.warnings += [warning for index in sorted(found) for warning in found[index]]
        for buffer in buffers:
            run_all(buffer.flush, buffer.regions, threads)
        for sink in sinks:
            sink.finish()


def _without_n(settings: Settings, rank: int) -> Settings:
    """Layouts may name the axes of the stack, or those of one input."""
    layout, out_layout = (
        given[1:] if given and given[0] == "N" and len(given) > rank else given
        for given in (settings.layout, settings.out_layout)
    )
    return replace(settings, layout=layout, out_layout=out_layout)


def _pool_item(canvases: Sequence[Canvas], options: ReadOptions, work: tuple[int, Input, Plan]) -> list[str]:
    index, part, plan = work
    source = open_part(part, options)
    try:
        tiling = Tiling.choose(plan, source, None, options.budget, 1)
        tiles = TileWork(plan, tiling, tuple(_Item(canvas, index) for canvas in canvases))
        return tiles.run_all(source, Origin(part, options), Scheduler())
    except PoolError as error:
        raise error.about(part.label) from None
