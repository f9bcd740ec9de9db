"""The job of pooling boxes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from ...base.errors import PoolError, UsageError, counted, explain_failure
from ...boxes.library import BoxLibrary
from ...boxes.model import Boxes, BoxOptions
from ...engine.arithmetic import convert
from ...engine.roi import check_boxes, letterboxed, pool_boxes
from ...engine.threads import run_all
from ...formats.catalog import Format, Holds
from ...formats.description import Part
from ...formats.header import Array, Header, require_memory
from ...formats.protocol import ReadOptions, Sink, Source
from ...planning.layout import channel_axis, roles
from ...planning.operations import AVG
from ...planning.regions import RoiPlan, RoiSettings, make_roi_plan
from ...planning.tiles import whole
from .. import describing
from ..files.inputs import Input
from ..files.outputs import Destination
from ..footprint import CODEC_COPIES, threads_within
from ..opening import open_member
from ..physical import Unpacked, for_physical
from ..records import BoxRecord, Record, Status
from ..refusals import require_amounts
from ..tasks import Context, EarlyOutcome, Task
from .choosing import chosen, covered, noteworthy
from .templates import Template

_RESULT_BYTES_AT_ONCE = 64 << 20
_BYTES_PER_VALUE = 32  # As a float, rounded, and in the result.
_UNLISTED = EarlyOutcome(Status.SKIPPED, "no boxes are listed for this input")


@dataclass
class RoiJob:
    settings: RoiSettings
    destination: Destination
    boxes: Path | Boxes
    options: BoxOptions
    reading: ReadOptions
    reads: Sequence[Path] = field(default=(), init=False)

    def __post_init__(self) -> None:
        self._template = Template.of(self.destination)
        if self._template:
            self.destination = self._template.destination

    @property
    def destinations(self) -> list[Destination]:
        return [self.destination]

    def tasks(self, inputs: Sequence[Input]) -> list["RoiTask"]:
        library = BoxLibrary(
            self.boxes, self.options, self.reading.budget, [Path(item.label).absolute() for item in inputs]
        )
        tasks = [self._task(item, library, alone=len(inputs) == 1) for item in inputs]
        self.reads = library.files
        if all(task.early_outcome == _UNLISTED for task in tasks):
            nothing = EarlyOutcome(Status.FAILED, f"{_UNLISTED.reason}\n{library.how_boxes_are_matched}")
            return [replace(task, early_outcome=nothing) for task in tasks]
        return tasks

    def _task(self, item: Input, library: BoxLibrary, alone: bool) -> "RoiTask":
        place = self.destination
        output = place.output_for(item)
        task = RoiTask(input=item, outputs=[output], settings=self.settings, shown=output.label)

        def header_of() -> Header:
            return open_member(item.main, self.reading).header

        try:
            boxes = library.boxes_for(Path(item.label).absolute(), item.relative)
            if boxes is None and alone:
                boxes = library.only_image()
            if boxes is None:
                return replace(task, early_outcome=_UNLISTED)
            is_stated = self.settings.like or self.options.format or self.settings.min_size
            # The frameworks define what an inverted box gives on a bare array.
            if boxes.is_inverted.any() and not is_stated and header_of().traits.is_measurement:
                boxes.require_ordered()
            boxes, counts = chosen(boxes, self.settings, header_of)
            task = replace(task, left_out=counts)
            if self._template:
                crops = self._template.outputs(item, boxes.entries)
                return replace(task, boxes=boxes, outputs=crops, file_per_box=True, shown=place.label)
        except UsageError:
            raise
        except (PoolError, OSError) as error:
            return replace(task, early_outcome=EarlyOutcome(Status.FAILED, explain_failure(error)))
        if place.kind_for(item).holds is Holds.ARRAYS and self.settings.size:
            return replace(task, boxes=boxes)
        crops = place.numbered_outputs(item, len(boxes))
        shown = output.label if crops == [output] else output.label.parent
        return replace(task, boxes=boxes, outputs=crops, file_per_box=True, shown=shown)


@dataclass(frozen=True, kw_only=True)
class RoiTask(Task):
    settings: RoiSettings
    shown: Path  # The file or folder that the record names.
    boxes: Boxes | None = None  # Only a task with an early outcome has none.
    file_per_box: bool = False
    left_out: dict[str, int] = field(default_factory=dict)

    can_spread_by_tiles = False
    reports_when_skipped = True

    def new_record(self) -> Record:
        return Record(input=self.input.label, output=str(self.shown), op="roi", like=self.settings.like)

    def run(self, context: Context) -> None:
        boxes, record, budget, threads = self.boxes, context.record, context.budget, context.resources.threads
        assert boxes is not None
        options = context.resources.read
        kind = self.outputs[0].kind if self.outputs else None
        is_labels = open_member(self.input.main, options).header.traits.is_labels
        source = context.open(self.input.main, _reading(self.settings, options, kind, is_labels))
        header = source.header
        traits = header.traits._replace(is_labels=not options.expand and (options.indices or header.traits.is_labels))
        plan = make_roi_plan(self.settings, header.shape, header.dtype, traits)
        if not (plan.picks_cells or self.settings.like or options.ignores_labels):
            require_amounts(header.meta, AVG, "--reduce")
        cells: Source = source
        if (
            self.settings.size
            and plan.reduce.mirror
            and not plan.settings.like
            and any(s.factor < 0 for s in header.meta.scales)
        ):
            cells = Unpacked(source, plan.layout, plan.nodata, math.nan)
            header = cells.header
            plan = make_roi_plan(for_physical(self.settings), header.shape, header.dtype, header.traits)
        if self.outputs and self.outputs[0].kind and not self.settings.dtype:
            plan = replace(plan, out_dtype=self.outputs[0].kind.nearest_dtype(plan.out_dtype))
        record.facts, record.box_format = plan.facts(len(boxes)), boxes.format or "xyxy"
        rows, notes = boxes.placed(plan, header.meta.spacing)
        check_boxes(plan, rows, lambda box: boxes.entries[box].name)
        record.regions = self._regions(boxes, rows)
        record.warnings += [*plan.notes, *notes, *_warnings(plan, boxes, rows)]
        record.box_counts = {
            key: count for key, count in (self.left_out | noteworthy(plan, boxes, rows)).items() if count
        } or None
        if empty := self.left_out.get("empty"):
            record.warnings.append(
                f"{counted(empty, 'box covers', 'boxes cover')} no pixel of the input, and gave no crop"
            )
        if not self.settings.size:
            self._cut(context, source, plan, covered(plan, rows).astype(np.int64))
            return
        if header.meta.labels is not None and self.settings.like and not plan.picks_cells:
            record.warnings.append("the file's values are labels, which roi mixes as if they were amounts")
        crop_bytes = math.prod(plan.crop_shape) * _BYTES_PER_VALUE
        require_memory("the result of one box", crop_bytes, budget, "use a smaller --size")
        sinks = list(
            map(context.sink, self.outputs, _headers(header, plan, letterboxed(plan, rows)[0], self.file_per_box))
        )
        if sinks:
            context.accept(self.outputs[0], sinks[0], len(sinks))
        if context.resources.dry_run:
            return

        step = max(min(_RESULT_BYTES_AT_ONCE, budget // 2) // crop_bytes, 1)
        if sinks and sinks[0].blocks and not self.file_per_box:
            step = max(step // sinks[0].blocks[0], 1) * sinks[0].blocks[0]
        reading = min(header.nbytes * 4, budget) if source.chunks else 0
        with context.reserve(source, sinks[:1], min(step, len(rows)) * crop_bytes + reading):
            paths = list(map(context.path_for, self.outputs))
            stack = None if self.file_per_box else sinks[0].open(paths[0])
            for first in range(0, len(rows), step):
                crops = pool_boxes(plan, rows[first : first + step], cells.read, threads, budget)
                context.scheduler.advance(len(crops) / len(rows))
                some = slice(first, first + len(crops))
                if stack:
                    stack.write((some, *whole(crops.shape[1:])), crops)
                else:
                    run_all(_write_crop, list(zip(sinks[some], paths[some], crops, strict=True)), threads)
            if stack:
                sinks[0].finish()

    def _cut(self, context: Context, source: Source, plan: RoiPlan, rows: Array) -> None:
        """Copy the pixels of each box."""
        headers = _headers(source.header, plan, rows, one_each=True)
        sinks = list(map(context.sink, self.outputs, headers))
        largest = max((header.nbytes for header in headers), default=0)
        require_memory("the crop of one box", CODEC_COPIES * largest, context.budget)
        if sinks:
            context.accept(self.outputs[0], sinks[0], len(sinks))
        if context.resources.dry_run:
            return
        order, paths = [axis - 1 for axis in plan.out_order[1:]], list(map(context.path_for, self.outputs))

        def cut_out(index: int) -> None:
            item, left, top, right, bottom = rows[index].tolist()
            spans = {"N": slice(item, item + 1), "H": slice(top, bottom), "W": slice(left, right)}
            cells = source.read(tuple(map(spans.get, roles(plan.layout), whole(plan.shape))))
            cells = cells.squeeze(plan.layout.index("N")) if "N" in plan.layout else cells
            crop = convert(cells.transpose(order), np.dtype(plan.out_dtype), plan.settings.round or "even")
            _write_crop((sinks[index], paths[index], crop))
            context.scheduler.advance(1 / len(rows))

        threads = threads_within(context.budget, context.resources.threads, CODEC_COPIES * largest)
        with context.reserve(source, (), threads * CODEC_COPIES * largest):
            run_all(cut_out, range(len(rows)), threads)

    def _regions(self, boxes: Boxes, rows: Array) -> list[BoxRecord]:
        return [
            BoxRecord(
                index=index,
                row=entry.row,
                id=entry.id,
                label=entry.label,
                label_name=entry.label_name,
                batch_index=int(item),
                box=corners,
                file=str(self.outputs[index if self.file_per_box else 0].label),
            )
            for index, (entry, (item, *corners)) in enumerate(zip(boxes.entries, rows.tolist(), strict=True))
        ]


def _reading(settings: RoiSettings, options: ReadOptions, kind: Format | None, is_labels: bool) -> ReadOptions:
    """A plain crop and a vote keep a palette's numbers, unless the result would show them as gray."""
    votes = settings.reduce.for_labels if settings.reduce else is_labels and not settings.like
    keeps_numbers = votes or not settings.size
    can_show = kind is None or kind.pixels is None or kind.pixels.indexed
    return options._replace(indices=True) if keeps_numbers and can_show and not options.expand else options


def _write_crop(work: tuple[Sink, Path, Array]) -> None:
    sink, path, crop = work
    sink.open(path).write(whole(crop.shape), crop)
    sink.finish()


def _warnings(plan: RoiPlan, boxes: Boxes, rows: Array) -> list[str]:
    scale, (height, width) = plan.settings.spatial_scale, plan.extent
    x1, y1, x2, y2 = rows[:, 1:].T * scale
    inverted = (x2 < x1) | (y2 < y1)
    outside = ~inverted & ((x2 < 0) | (y2 < 0) | (x1 > width) | (y1 > height))
    faults = {
        "inverted, with x2 < x1 or y2 < y1": inverted,
        "wholly outside the input; check --spatial-scale, and the order of the columns": outside,
    }
    warnings = [
        f"{counted(int(mask.sum()), 'box is', 'boxes are')} {fault} (first: {boxes.entries[mask.argmax()].name})"
        for fault, mask in faults.items()
        if mask.any()
    ]
    if not len(boxes):
        warnings.append("there are no boxes for this input")
    return [*boxes.notes, *warnings]


def _headers(header: Header, plan: RoiPlan, rows: Array, one_each: bool) -> list[Header]:
    meta = header.meta if plan.picks_cells else describing.with_new_values(header.meta)
    meta = describing.with_missing(meta, plan.nodata, plan.mask, plan.dtype, plan.out_dtype)
    lost = [Part.COORDINATES.value] if meta.coordinates else []
    meta = replace(
        meta,
        storage=None,
        axis_names=None,
        items=(),
        is_bfloat16=plan.to_bfloat16,
        coordinates=(),
        lost=(*meta.lost, *lost),
    )
    shape, axes = plan.out_shape(len(rows)), plan.out_layout
    if not one_each:
        # Each box has a place and a size of its own, so one file cannot say where they all lie.
        lost = [part.value for part in meta.parts if part in (Part.SPACING, Part.GEOREFERENCE)]
        meta = replace(meta, spacing={}, georeference=None, resolution=None, lost=(*meta.lost, *lost)).without_world()
        return [Header(shape, plan.out_dtype, axes, channel_axis(axes), meta)]
    headers = []
    for x1, y1, x2, y2 in (rows[:, 1:] * (plan.settings.spatial_scale if plan.settings.size else 1)).tolist():
        own = plan if plan.settings.size else replace(plan, bins=(y2 - y1, x2 - x1))
        grid = [describing.UNCHANGED] * len(plan.shape)
        for axis, start, end, bins in zip(plan.plane, (y1, x1), (y2, x2), own.bins, strict=True):
            if plan.rule == "pool":
                start, end = math.floor(start + 0.5), math.floor(end + 0.5) + 1
            elif not plan.aligned:  # Coordinates then count from the centre of the first pixel.
                start, end = start + 0.5, end + 0.5
            grid[axis] = max(end - start, 1e-6 if plan.aligned else 1) / bins, start
        crop_meta = describing.resampled(meta, header.axes or plan.layout, grid)
        headers.append(Header(own.out_shape(1)[1:], plan.out_dtype, axes[1:], channel_axis(axes[1:]), crop_meta))
    return headers
