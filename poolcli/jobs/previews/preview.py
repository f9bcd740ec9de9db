"""`--preview`: an input and its result side by side, with a caption."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from ...base.notation import show_shape
from ...formats.catalog import by_suffix
from ...formats.description import Description
from ...formats.opening import open_source
from ...formats.protocol import ReadOptions, WriteOptions
from ...formats.reading import Reshaped, described
from ...formats.rows import in_order_of
from ...planning.facts import Facts, WindowFacts
from ...planning.layout import find
from ...planning.operations import Scale, any_operation_named
from ...planning.pyramids import PyramidFacts
from ...planning.regions import RoiFacts
from ...planning.summary import window_words
from ..files.outputs import Output
from ..opening import open_member
from ..records import BoxRecord, Record
from ..roi.job import RoiTask
from ..tasks import Context, Refit, Resources, Scheduler, Task
from ..windows.job import WindowTask
from ..zonal.job import ZonalTask
from ..zonal.table import CHANNEL, is_share
from .marks import draw_tag
from .panels import BACKGROUND, MOST_CHANNELS, Painter, Sample, take_sample
from .sheet import ColourScale, save_sheet

_SIDE = 512
_MOST_CROPS = 16
_MOST_LEVELS = 8
_BOX_COLOURS = ("#e6194b", "#0082c8", "#f58230", "#3cb44b", "#911eb4", "#008080", "#f032e6", "#aa6e28")


class _Panels(NamedTuple):
    painter: Painter
    pictures: dict[str, Image.Image]  # By their titles.
    notes: list[str]


def _result_sample(
    path: Path, layout: str, facts: Facts, options: ReadOptions, side: int, item: int = 0, before: Sample | None = None
) -> Sample:
    """Its rows are in the order of those of `before`."""
    kind = by_suffix(path)
    shape = tuple(size or 1 for size in facts.output_shape[-len(layout) :])
    raw = (shape, facts.output_dtype or "") if kind and kind.is_headerless else None  # The call's is the input's.
    source = open_source(path, options._replace(raw=raw))
    if before:
        source = in_order_of(before.source.header, source)
    # A picture or a matrix has dropped the axes of size 1.
    same = source.header.shape == facts.output_shape[-len(layout) :] or (
        (options.level or None in facts.output_shape) and len(source.header.shape) == len(layout)
    )
    if same and isinstance(facts, WindowFacts) and len(layout) < len(facts.layout):
        squeezed = "".join(letter for letter in facts.axes if find(layout, letter) < 0)
        source = Reshaped(source, replace(source.header, shape=source.header.shape + (1,) * len(squeezed)))
        layout += squeezed
    return take_sample(source, layout if same else source.header.axes or "HW", side, item)


def _with_regions(task: Task, facts: RoiFacts, boxes: Sequence[BoxRecord], options: ReadOptions) -> _Panels:
    """The boxes on the first item that has any, and their crops, in the first channel of a map."""
    item = boxes[0].batch_index
    layout = facts.output_layout
    side = _SIDE // 2
    regions = [region for region in boxes if region.batch_index == item][:_MOST_CROPS]
    before = take_sample(open_member(task.input.main, options), facts.layout, _SIDE, item)
    if isinstance(task, RoiTask) and task.file_per_box:
        crops = [
            _result_sample(task.outputs[box.index].path, layout[1:], facts, options, side, 0, before) for box in regions
        ]
    else:
        crops = [
            _result_sample(task.outputs[0].path, layout, facts, options, side, box.index, before) for box in regions
        ]
    notes = [f"{len(regions)} of {len(boxes)} boxes"] if len(regions) < len(boxes) else []
    if not Painter([before], False).is_photo and before.channels > 1:
        before, *crops = (sample._replace(values=sample.values[:1], channels=1) for sample in (before, *crops))
        notes.append("the first channel")
    painter = Painter([before, *crops], labels=False)
    left = painter.marked(before, painter.frames(before, before.extent, _SIDE))
    columns = math.ceil(math.sqrt(len(crops)))
    room = max(min(_SIDE, max(left.height, _SIDE // 2)) // columns, 48)
    right = Image.new("RGB", (columns * room, math.ceil(len(crops) / columns) * room), BACKGROUND)
    zoom = facts.spatial_scale * left.width / before.extent[1]
    for number, (region, crop) in enumerate(zip(regions, crops, strict=True)):
        colour = _BOX_COLOURS[number % len(_BOX_COLOURS)]
        x1, y1, x2, y2 = np.clip(np.array(region.box) * zoom, -9, 9999)
        draw = ImageDraw.Draw(left)
        draw.rectangle((min(x1, x2), min(y1, y2), max(x1, x2), max(y1, y2)), outline=colour, width=2)
        draw_tag(draw, (max(min(x1, x2), 0) + 3, max(min(y1, y2), 0)), str(region.index), colour, _SIDE)
        x, y = number % columns * room, number // columns * room
        right.paste(painter.paint(crop, painter.frames(crop, crop.extent, room - 6)), (x, y))
        draw_tag(ImageDraw.Draw(right), (x + 2, y), f"{region.index} {region.label or ''}".strip(), colour, room)
    return _Panels(painter, _before_and_after(facts, left, right), notes)


def _with_windows(task: Task, facts: WindowFacts, options: ReadOptions) -> _Panels:
    op = any_operation_named(facts.op)
    if isinstance(task, WindowTask) and task.pools_files_apart:
        before = take_sample(
            open_member(task.input.main.parts[0], options._replace(layout=None)), facts.layout[1:], _SIDE
        )
    else:
        source = open_member(task.input.main, options)
        layout = facts.layout if len(facts.layout) == len(source.header.shape) else facts.layout.replace("C", "")
        before = take_sample(source, layout, _SIDE)
    after = _result_sample(task.outputs[0].path, facts.output_layout, facts, options, _SIDE, 0, before)
    if op.scale is Scale.KEPT:
        own = painter = Painter([before, after], op.for_labels)
    else:
        own = Painter([before], op.has_classes)
        painter = Painter([after], False, stretch=True)
    frames = own.frames(before, before.extent, _SIDE)
    notes = [f"padding: {facts.padding_words()}", f"dropped: {facts.dropped_words()}"]
    if before.channels > MOST_CHANNELS:
        notes.append(f"{MOST_CHANNELS} of {before.channels} channels")
    if math.prod(before.source.header.shape) > math.prod(before.extent) * before.channels:
        notes.append("one plane of the stack")
    if painter is not own:
        notes.append("the input and the result each have their own contrast")
    return _Panels(painter, _before_and_after(facts, own.marked(before, frames), painter.marked(after, frames)), notes)


def _with_levels(task: Task, facts: PyramidFacts, options: ReadOptions) -> _Panels:
    """All levels at one size, so that their cells grow from left to right."""
    op = any_operation_named(facts.op)
    side = _SIDE // 2
    count = len(facts.levels)
    shown = sorted({0, *range(max(count - _MOST_LEVELS + 1, 0), count)})
    options = options._replace(indices=op.for_labels)
    samples = [
        _result_sample(task.outputs[0].path, facts.output_layout, facts, options._replace(level=level), side)
        for level in shown
    ]
    painter = Painter(samples, op.for_labels)
    frames = painter.frames(samples[0], samples[0].extent, side)
    pictures = {}
    for level, sample in zip(shown, samples, strict=True):
        own = painter if op.scale is Scale.KEPT else Painter([sample], False)
        pictures[f"level {level}  {show_shape(facts.levels[level].shape)}"] = own.marked(sample, frames)
    return _Panels(painter, pictures, [f"{len(shown)} of {count} levels"] if len(shown) < count else [])


def _with_zones(task: ZonalTask, record: Record, options: ReadOptions, key: str | None) -> _Panels:
    """Each region of the plane that is shown, painted with its first statistic."""
    resources = Resources(options, WriteOptions())
    _, poolings = task.plan(Context(resources, Scheduler(), task.new_record(), lambda output: output.path, Refit()))
    pooling = next(pooling for pooling in poolings if key in (None, pooling.field.key))
    zones = pooling.zones
    layout = pooling.facts.layout
    statistic = pooling.facts.stats[0]
    table = record.table or {}
    if statistic not in table:  # Of the shares, that of the first class is shown.
        statistic = next(filter(is_share, table), "label")
    before, labels = (take_sample(source, layout, _SIDE) for source in (zones.cells, zones.labels))
    painted = np.full(labels.values.shape, np.nan)
    for channel, plane in enumerate(labels.values):
        shown = {"C": channel, "S": channel, "N": 0}
        places = [shown.get(layout[axis], zones.plan.shape[axis] // 2) for axis in zones.apart]
        wanted: dict[str, object] = dict(zip(zones.plane_columns, places, strict=True))
        if CHANNEL in wanted and zones.channel_names:
            wanted[CHANNEL] = zones.channel_names[channel]
        wanted |= {heading: key for heading in ("variable", "field") if heading in table}
        rows = np.ones(len(table["label"]), bool)
        for heading, place in wanted.items():
            rows &= np.asarray(table[heading]) == place
        if rows.any():
            names = np.asarray(table["label"][rows])
            values = np.ma.filled(table[statistic][rows].astype(np.float64), np.nan)
            nearest = np.minimum(np.searchsorted(names, plane), len(names) - 1)
            painted[channel] = np.where(names[nearest] == plane, values[nearest], np.nan)
    meta = zones.cells.header.meta
    after = labels._replace(
        values=painted, source=described(zones.cells, Description(spacing=meta.spacing, channels=meta.channels))
    )
    input_painter = Painter([before], False)
    painter = Painter([after], False, stretch=True, missing=BACKGROUND)
    left = input_painter.marked(before, input_painter.frames(before, before.extent, _SIDE))
    right = painter.marked(after, painter.frames(after, before.extent, _SIDE))
    return _Panels(painter, {f"input  {pooling.facts.input_words()}": left, f"{statistic} of each label": right}, [])


def _before_and_after(facts: Facts, before: Image.Image, after: Image.Image) -> dict[str, Image.Image]:
    return {f"input  {facts.input_words()}": before, f"result  {facts.output_words()}": after}


def _member_shown(record: Record) -> str | None:
    """The key of the member that the record's facts are about, if it has several."""
    members = record.members or ()
    facts = record.facts
    if facts is None or len(members) < 2:
        return None
    return next(member.key for member in members if (member.op, member.input_shape) == (facts.op, facts.input_shape))


def save_preview(output: Output, task: Task, record: Record, options: ReadOptions) -> None:
    facts = record.facts
    key = _member_shown(record)
    assert facts
    options = options._replace(key=None)
    if isinstance(task, ZonalTask):
        panels = _with_zones(task, record, options, key)
    else:
        if key:
            task = replace(task, input=task.input._replace(members=[task.input.main._replace(key=key)]))
        panels = _with_arrays(task, record, options._replace(key=key))
    painter, pictures, notes = panels
    scale = ColourScale(*painter.limits[0], painter.ramp) if painter.has_scale else None
    save_sheet(output, pictures, "; ".join([window_words(facts), *notes]), scale)


def _with_arrays(task: Task, record: Record, options: ReadOptions) -> _Panels:
    facts = record.facts
    if isinstance(facts, RoiFacts):
        return _with_regions(task, facts, record.regions or (), options)
    if isinstance(facts, WindowFacts):
        return _with_windows(task, facts, options)
    assert isinstance(facts, PyramidFacts)
    return _with_levels(task, facts, options)
