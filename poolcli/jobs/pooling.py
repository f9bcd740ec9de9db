"""Pooling one file with windows: header, plan, tiles, commit."""

from dataclasses import replace

import numpy as np

from ..formats.catalog import Format
from ..formats.metadata import Metadata
from ..formats.model import Header, Source, require_memory
from ..formats.sinks import Sink
from ..formats.sources import open_source, world_file_notes
from ..formats.staging import staged
from ..geometry import dtypes
from ..geometry.errors import UsageError
from ..geometry.layout import channel_axis, roles
from ..geometry.plan import Plan
from ..geometry.planner import make_plan
from ..geometry.settings import Settings
from .tasks import Context, Record, Resources, Task
from .tiling import TileWork, Tiling

# Decoders and encoders hold a copy or two of a picture.
_COPIES = 3


def open_input(task: Task, resources: Resources) -> Source:
    source = open_source(resources.located(task.input.path), resources.read)
    what, way_out = (
        ("one chunk of this file", "") if source.chunks else ("decoding this file", "convert it to .npy, TIFF or Zarr")
    )
    require_memory(what, source.least_bytes, resources.read.budget, way_out)
    return source


def whole_bytes(source: Source, *sinks: Sink) -> int:
    """The memory that a job takes for what it cannot stream."""
    return _COPIES * ((0 if source.chunks else source.least_bytes) + sum(sink.held_bytes for sink in sinks))


def _for_format(plan: Plan, settings: Settings, kind: Format) -> Plan:
    """In a picture, an integer sum takes the narrowest type that could hold it, whatever the data."""
    if plan.op != "sum" or not kind.picture or settings.dtype or dtypes.is_float(plan.dtype):
        return plan
    zero = plan.quantization.zero_point if plan.quantization else 0
    low, high = ((edge - zero) * plan.area + zero for edge in dtypes.INTEGER_RANGES[plan.dtype])
    return replace(plan, out_dtype=dtypes.narrowest(low, high) or plan.out_dtype)


def result_header(header: Header, plan: Plan) -> Header:
    meta = header.meta.resampled(header.axes or plan.layout, [w.grid for w in plan.windows])
    if plan.op in ("sum", "lp") or plan.divisor or plan.out_dtype != plan.dtype:
        meta = meta.rescaled()
    meta = meta.with_nodata(plan.nodata, plan.out_dtype).transposed(plan.out_order)
    if meta.resolution and [role for role in roles(plan.out_layout) if role in "HW"] != [
        role for role in roles(plan.layout) if role in "HW"
    ]:
        meta = replace(meta, resolution=meta.resolution.swapped())
    # The file's own names stay, unless --layout gave the plane or the channels another place.
    own = header.axes and all(
        (a in "HWYX", a in "CS") == (b in "HWYX", b in "CS") for a, b in zip(header.axes, plan.layout, strict=True)
    )
    axes = "".join((header.axes if own and header.axes else plan.layout)[axis] for axis in plan.out_order)
    return Header(plan.out_shape, plan.out_dtype, axes, channel_axis(axes), meta)


def pool_file(task: Task, settings: Settings, resources: Resources, context: Context, record: Record) -> None:
    """Fill in the record as facts become known, so that a failed one still has them."""
    budget = resources.read.budget
    source = open_input(task, resources)
    header = source.header
    record |= {"dtype": header.dtype, "input_shape": list(header.shape)}
    plan = _for_format(make_plan(settings, header.shape, header.dtype, header.traits), settings, task.kind)
    record |= plan.facts()
    record["warnings"] += header.notes + plan.notes + world_file_notes(resources.located(task.input.path))

    described = result_header(header, plan)
    sinks = {task.output: Sink(task.kind, described, budget, resources.quality)}
    if task.indices and task.indices_kind:
        if task.indices_kind.picture and task.indices_kind.name != "tif":
            raise UsageError(f".{task.indices_kind.name} cannot hold int64 indices", "give --indices an .npy file")
        record["indices"] = str(task.indices)
        sinks[task.indices] = Sink(task.indices_kind, replace(described, dtype="int64", meta=Metadata()), budget)
    for path, sink in sinks.items():
        sink.require_room(resources.located(path))
        record["warnings"] += sink.notes
    tiling = Tiling.choose(plan, source, None, budget, resources.threads)
    if resources.dry_run:
        return

    with staged() as staging, context.reserve(whole_bytes(source, *sinks.values()) + tiling.held_bytes):
        for path, sink in sinks.items():
            sink.open(staging.path_for(resources.located(path)), shared=bool(context.cluster))
        owned = [sink.blocks for sink in sinks.values() if sink.blocks]
        if owned or context.cluster:
            blocks = np.lcm.reduce(owned)[np.argsort(plan.out_order)].tolist() if owned else None
            tiling = Tiling.choose(plan, source, blocks, budget, resources.threads, remote=bool(context.cluster))
        work = TileWork(plan, tiling, tuple(sink.canvas for sink in sinks.values()))
        record["warnings"] += work.run_all(source, (resources.located(task.input.path), resources.read), context)
        del source, work  # A decoded picture makes way for the encoder.
        for sink in sinks.values():
            sink.finish()
