"""Pooling the boxes of one file."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from ..engine.roi import check_boxes, pool_boxes
from ..engine.threads import run_all
from ..formats.boxes.model import Boxes
from ..formats.metadata import UNCHANGED
from ..formats.model import Array, Header, require_memory
from ..formats.sinks import Sink
from ..formats.staging import Staging, staged
from ..geometry.errors import counted
from ..geometry.layout import channel_axis
from ..geometry.regions import RoiPlan, RoiSettings, make_roi_plan
from ..geometry.tiles import whole
from .pooling import open_input, whole_bytes
from .tasks import Context, Record, Resources, Task

_RESULT_BYTES_AT_ONCE = 64 << 20
_BYTES_PER_VALUE = 32  # As a float, rounded, and in the result.


def _warnings(plan: RoiPlan, boxes: Boxes, rows: Array) -> list[str]:
    scale, (height, width) = plan.settings.spatial_scale, plan.extent
    x1, y1, x2, y2 = rows[:, 1:].T * scale
    inverted = (x2 < x1) | (y2 < y1)
    faults = {
        "inverted, with x2 < x1 or y2 < y1; if they hold a width and height, give --box-format xywh": inverted,
        "wholly outside the input": ~inverted & ((x2 < 0) | (y2 < 0) | (x1 > width) | (y1 > height)),
    }
    found = [
        f"{counted(int(mask.sum()), 'box is', 'boxes are')} {fault} (first: {boxes.entries[mask.argmax()].name})"
        for fault, mask in faults.items()
        if mask.any()
    ]
    for w, h in {entry.size for entry in boxes.entries if entry.size}:
        if max(abs(w * scale - width), abs(h * scale - height)) >= (1 if scale == 1 else 2):
            found.append(
                f"the boxes were drawn on an image of {w:g} by {h:g}, but the input is {width} wide and {height} high; "
                "--spatial-scale relates the two"
            )
    return [*boxes.notes, *found, *["there are no boxes for this input"] * (not len(boxes))]


def _regions(task: Task, boxes: Boxes, rows: Array) -> list[dict[str, Any]]:
    return [
        {
            "index": index,
            "row": entry.row,
            "id": entry.id,
            "label": entry.label,
            "label_name": entry.label_name,
            "batch_index": int(row[0]),
            "box": row[1:],
            "file": str(task.output if task.crops is None else task.crops[index]),
        }
        for index, (entry, row) in enumerate(zip(boxes.entries, rows.tolist(), strict=True))
    ]


def _headers(header: Header, plan: RoiPlan, rows: Array, one_each: bool) -> list[Header]:
    meta = header.meta if plan.out_dtype == plan.dtype else header.meta.rescaled()
    meta = replace(meta.with_nodata(plan.nodata, plan.out_dtype), storage=None)
    shape, axes = plan.out_shape(len(rows)), plan.out_layout
    if not one_each:
        meta = replace(meta, spacing={}, geo={}, resolution=None)
        return [Header(shape, plan.out_dtype, axes, channel_axis(axes), meta)]
    headers = []
    for x1, y1, x2, y2 in (rows[:, 1:] * plan.settings.spatial_scale).tolist():
        grid = [UNCHANGED] * len(plan.shape)
        for axis, start, end, bins in zip(plan.plane, (y1, x1), (y2, x2), plan.bins, strict=True):
            if plan.rule == "pool":
                start, end = math.floor(start + 0.5), math.floor(end + 0.5) + 1
            elif not plan.aligned:  # Coordinates then count from the centre of the first pixel.
                start, end = start + 0.5, end + 0.5
            grid[axis] = max(end - start, 1e-6 if plan.aligned else 1) / bins, start
        crop_meta = meta.resampled(header.axes or plan.layout, grid)
        headers.append(Header(shape[1:], plan.out_dtype, axes[1:], channel_axis(axes[1:]), crop_meta))
    return headers


def cut_file(task: Task, settings: RoiSettings, resources: Resources, context: Context, record: Record) -> None:
    boxes, budget = task.boxes, resources.read.budget
    assert boxes is not None
    source = open_input(task, resources)
    header = source.header
    plan = make_roi_plan(settings, header.shape, header.dtype, header.traits)
    record |= plan.facts(len(boxes))
    rows = boxes.placed(plan)
    check_boxes(plan, rows, lambda box: boxes.entries[box].name)
    record["regions"] = _regions(task, boxes, rows)
    record["warnings"] += [*header.notes, *plan.notes, *_warnings(plan, boxes, rows)]

    crop_bytes = math.prod(plan.crop_shape) * _BYTES_PER_VALUE
    require_memory("the result of one box", crop_bytes, budget, "use a smaller --size")
    headers = _headers(header, plan, rows, task.crops is not None)
    sinks = [Sink(task.kind, described, budget, resources.quality) for described in headers]
    for sink in sinks[:1]:
        sink.require_room(resources.located(task.output), len(sinks))
        record["warnings"] += sink.notes
    if resources.dry_run:
        return

    step = max(min(_RESULT_BYTES_AT_ONCE, budget // 2) // crop_bytes, 1)
    reading = min(header.nbytes * 4, budget) if source.chunks else 0

    def write_crop(staging: Staging, first: int, crops: Array) -> None:
        paths = [staging.path_for(resources.located(path)) for path in task.written[first : first + len(crops)]]

        def write(index: int) -> None:
            sink = sinks[first + index]
            sink.open(paths[index])
            sink.canvas.write(whole(crops.shape[1:]), crops[index])
            sink.finish()

        run_all(write, range(len(crops)), resources.threads)

    with (
        staged() as staging,
        context.reserve(whole_bytes(source, *sinks[:1]) + min(step, len(rows)) * crop_bytes + reading),
    ):
        if task.crops is None:
            sinks[0].open(staging.path_for(resources.located(task.output)))
        for first in range(0, len(rows), step):
            crops = pool_boxes(plan, rows[first : first + step], source.read, resources.threads, budget)
            context.advance(len(crops) / len(rows))
            if task.crops is None:
                sinks[0].canvas.write((slice(first, first + len(crops)), *whole(crops.shape[1:])), np.asarray(crops))
            else:
                write_crop(staging, first, crops)
        if task.crops is None:
            sinks[0].finish()
