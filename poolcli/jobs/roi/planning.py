"""The boxes of one input."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...base.errors import PoolError, counted
from ...boxes.model import Boxes
from ...boxes.placing import placed
from ...engine.roi import check_boxes, letterboxed
from ...formats.description import Coordinate, Description, Part
from ...formats.header import Array, Header
from ...formats.meaning import brightness, cf_staleness
from ...formats.protocol import ReadOptions, Source
from ...planning.layout import channel_axis
from ...planning.operations import AVG
from ...planning.regions import RoiFacts, RoiPlan, RoiSettings, make_roi_plan
from .. import describing, values
from ..footprint import Room
from ..refusals import require_amounts
from ..runner import Work
from ..tree import Field
from ..values import Target
from .choosing import covered
from .crops import CutWork, ResampleWork


@dataclass(frozen=True)
class BoxPooling:
    field: Field
    cells: Source
    plan: RoiPlan
    rows: Array  # For each box, its item and its corners.
    notes: Sequence[str]
    file_per_box: bool
    as_grid: bool  # Whether its format holds a spacing or a georeference, and no coordinates.

    @property
    def facts(self) -> RoiFacts:
        return self.plan.facts(len(self.rows))

    @cached_property
    def _areas(self) -> Array:
        """The part of the input that each result shows."""
        if self.plan.settings.size:
            return letterboxed(self.plan, self.rows)[0]
        return covered(self.plan, self.rows).astype(np.int64)

    @cached_property
    def results(self) -> list[Header]:
        """One for each box, or one for all."""
        header = self.cells.header
        plan = self.plan
        if self.as_grid and header.meta.coordinates:
            from ...formats.meaning import grids

            header = grids.as_grid(header)
        meta = header.meta if plan.picks_cells else describing.with_new_values(header.meta)
        meta = describing.with_missing(meta, plan.out_nodata, plan.mask, plan.dtype, plan.out_dtype)
        meta = replace(meta, storage=None, items=(), is_bfloat16=plan.to_bfloat16)
        if not self.file_per_box:
            return [_header_of_all(meta, plan, len(self.rows))]
        corners = self._areas[:, 1:] * (plan.settings.spatial_scale if plan.settings.size else 1)
        return [_header_of_one(meta, header.axes or plan.layout, plan, box) for box in corners.tolist()]

    def work(self, blocks: Sequence[Sequence[int]], room: Room) -> Work:
        if not self.plan.settings.size:
            return CutWork(self.plan, self.cells, self._areas, self.results, room)
        boxes_in_block = blocks[0][0] if blocks and blocks[0] else 1
        return ResampleWork(self.plan, self.cells, self.rows, self.file_per_box, boxes_in_block, room)


@dataclass(frozen=True)
class BoxRegions:
    settings: RoiSettings
    boxes: Boxes
    options: ReadOptions
    file_per_box: bool

    def _plan(self, header: Header, settings: RoiSettings) -> RoiPlan:
        is_labels = not self.options.expand and (self.options.indices or header.traits.is_labels)
        return make_roi_plan(settings, header.shape, header.dtype, header.traits._replace(is_labels=is_labels))

    def plan(self, field: Field, target: Target, image: BoxPooling | None) -> BoxPooling:
        settings = self.settings
        boxes = self.boxes
        meta = field.header.meta
        cells, plan = values.planned(field.source, settings, self._plan, target)
        if not (plan.picks_cells or settings.like or self.options.ignores_labels):
            require_amounts(meta, AVG, "--reduce")
            if field.header.traits.turn:
                raise PoolError(
                    "the values are directions, which roi would mix wrongly where they pass 0",
                    "crop them without --size, and then give avg the --size; --reduce mode picks one for each bin",
                )
        rows, notes = placed(boxes, plan, meta.spacing)
        check_boxes(plan, rows, lambda box: boxes.entries[box].name)
        warnings = [*plan.notes, *notes, *_warnings(plan, boxes, rows)]
        if meta.labels is not None and settings.like and not plan.picks_cells:
            warnings.append("the file's values are labels, which roi mixes as if they were amounts")
        as_grid = self.file_per_box and target.kind is not None and target.kind.holds_grid
        return BoxPooling(field, cells, plan, rows, warnings, self.file_per_box, as_grid)


def _warnings(plan: RoiPlan, boxes: Boxes, rows: Array) -> list[str]:
    scale = plan.settings.spatial_scale
    height, width = plan.extent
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


def _without_coordinates(meta: Description) -> Description:
    lost = [Part.COORDINATES.value] if meta.coordinates else []
    return replace(meta, axis_names=None, coordinates=(), lost=(*meta.lost, *lost))


def _header_of_all(meta: Description, plan: RoiPlan, count: int) -> Header:
    """Each box has a place and a size of its own, so one file cannot say where they all lie."""
    meta = _without_coordinates(meta)
    of_array, of_dataset = map(cf_staleness.without_grid, (meta.attributes, meta.group_attributes or {}))
    meta = replace(meta, attributes=of_array.kept, group_attributes=meta.group_attributes and of_dataset.kept)
    lost = [part.value for part in meta.parts if part in (Part.SPACING, Part.GEOREFERENCE)]
    lost += [*of_array.lost, *of_dataset.lost]
    meta = replace(meta, spacing={}, georeference=None, resolution=None, lost=(*meta.lost, *lost)).without_world()
    return Header(plan.out_shape(count), plan.out_dtype, plan.out_layout, channel_axis(plan.out_layout), meta)


def _header_of_one(meta: Description, axes: str, plan: RoiPlan, box: Sequence[int]) -> Header:
    left, top, right, bottom = box
    if not plan.settings.size:
        plan = replace(plan, bins=(bottom - top, right - left))
    grid = [describing.UNCHANGED] * len(plan.shape)
    for axis, first, last, bins in zip(plan.plane, (top, left), (bottom, right), plan.bins, strict=True):
        start, end = float(first), float(last)
        if plan.rule == "pool":
            start, end = math.floor(start + 0.5), math.floor(end + 0.5) + 1
        elif not plan.aligned:  # Coordinates then count from the centre of the first pixel.
            start, end = start + 0.5, end + 0.5
        grid[axis] = max(end - start, 1e-6 if plan.aligned else 1) / bins, start
    bins_by_axis = dict(zip(plan.plane, plan.bins, strict=True))
    shapes = plan.shape, [bins_by_axis.get(axis, length) for axis, length in enumerate(plan.shape)]
    meta = describing.with_moved_attributes(meta, axes, grid, shapes, range(len(grid)))
    meta = brightness.on_new_pixels(describing.resampled(meta, axes, grid))
    if meta.group_attributes is None or "N" in plan.layout:
        meta = _without_coordinates(meta)
    else:
        meta = _with_coordinates(meta, plan, grid)
        meta = describing.transposed(meta, [axis - 1 for axis in plan.out_order[1:]])
    layout = plan.out_layout[1:]
    return Header(plan.out_shape(1)[1:], plan.out_dtype, layout, channel_axis(layout), meta)


def _with_coordinates(meta: Description, plan: RoiPlan, grid: describing.Grid) -> Description:
    from ..coordinates import within_box

    spans = {axis: (*grid[axis], bins) for axis, bins in zip(plan.plane, plan.bins, strict=True)}
    kept: list[Coordinate] = []
    lost = list(meta.lost)
    for old in meta.coordinates:
        new = within_box(old, spans)
        if new is None:
            lost.append(f"the coordinate {old.name}")
            continue
        kept.append(new)
        if old.bounds and not new.bounds:
            lost.append(f"the bounds {old.bounds.name}")
    return replace(meta, coordinates=kept, lost=tuple(lost))
