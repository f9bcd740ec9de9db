"""Where a list of boxes lies on an input."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..base import units
from ..base.errors import PoolError, counted
from ..base.notation import show_shape
from ..formats.description import Spacing
from ..formats.header import Array
from ..planning.layout import roles
from ..planning.regions import RoiPlan
from .model import Boxes, Measure

_ROUNDING_SHARE = 2e-6  # How far the rounding of a fraction moves a corner, as a share of the picture.
_MOST_ROUNDING = 0.05  # In pixels.


class Placed(NamedTuple):
    rows: Array  # Item, x1, y1, x2, y2, before the spatial scale.
    notes: Sequence[str]


def placed(boxes: Boxes, plan: RoiPlan, spacing: Mapping[str, Spacing] | None = None) -> Placed:
    boxes.require_stated_fractions(lambda: min(plan.extent) / plan.settings.spatial_scale)
    _require_one_plane(boxes, plan)
    _require_items(boxes, plan)
    boxes.require_no_confidence()
    extent = np.tile(plan.extent[::-1], 2) / plan.settings.spatial_scale
    with np.errstate(all="ignore"):
        if boxes.measure is Measure.FRACTIONS:
            notes = _fraction_notes(boxes)
            corners = _snapped(replace(boxes, numbers=boxes.numbers * extent).corners, extent)
        elif boxes.measure in (Measure.PIXELS, Measure.UNSTATED):
            corners, notes = _fitted(boxes, plan)
        else:
            corners, notes = _in_pixels(boxes, spacing or {})
        corners = _grown(corners, plan)
    items = np.zeros(len(boxes)) if boxes.items is None else boxes.items
    return Placed(np.column_stack([items, corners]), notes)


def _fitted(boxes: Boxes, plan: RoiPlan) -> tuple[Array, list[str]]:
    """The corners of boxes in pixels. Those that were drawn on another size of this picture are scaled."""
    corners = boxes.corners
    notes = []
    height, width = plan.extent
    scale = plan.settings.spatial_scale
    for size in dict.fromkeys(entry.size for entry in boxes.entries):
        if not size or max(abs(size[0] * scale - width), abs(size[1] * scale - height)) < (1 if scale == 1 else 2):
            continue
        drawn = f"the boxes were drawn on an image of {size[0]:g} by {size[1]:g}"
        misfit = f"{drawn}, but the input is {width} wide and {height} high"
        if plan.settings.is_scale_given:
            notes.append(f"{misfit}, which is not --spatial-scale {scale:g} of that")
        elif abs(size[0] * height - size[1] * width) < sum(size):  # Each side may have been rounded.
            corners[[entry.size == size for entry in boxes.entries]] *= np.tile(np.divide((width, height), size), 2)
        else:
            raise PoolError(
                f"{misfit}, which is another aspect",
                "if it was cut or padded at the right or bottom, say how the two relate with --spatial-scale",
            )
    return corners, notes


def _require_one_plane(boxes: Boxes, plan: RoiPlan) -> None:
    is_stack = any(size > 1 and role not in "NCSHW" for role, size in zip(roles(plan.layout), plan.shape, strict=True))
    if boxes.plane_column and is_stack and len(boxes):
        raise PoolError(
            f"the column {boxes.plane_column} ties each box to one frame or slice, "
            f"but roi cuts through all of {_input_words(plan)}",
            "call that axis N in --layout and the column batch_index, counting from 0; or remove the column",
        )


def _require_items(boxes: Boxes, plan: RoiPlan) -> None:
    """Each box must belong to one item of the batch."""
    given = _input_words(plan)
    if boxes.image_count not in (None, plan.items):
        raise PoolError(
            f"the list has the boxes of {counted(boxes.image_count or 0, 'image')}, but {given} holds {plan.items}",
            "give one entry for each, which may be empty",
        )
    if boxes.items is None and plan.items > 1 and len(boxes):
        raise PoolError(f"{given} has {plan.items} items, but the boxes name none", "put a batch index before each box")


def _way_to_pixels(boxes: Boxes) -> str:
    if boxes.are_fractions_asked:
        return "leave --fractions out"
    if boxes.format != "yolo":
        return "divide them by the width and the height"
    has_class_column = not boxes.are_items_named and boxes.entries and (boxes.entries[0].label or "").isdigit()
    if has_class_column:  # As cxcywh, the class would be a batch index.
        return "give --box-format cxcywh --columns label,cx,cy,w,h"
    return "try --box-format cxcywh"


def _fraction_notes(boxes: Boxes) -> list[str]:
    if (boxes.numbers[:, :2] > 1.5).any():
        raise PoolError("the boxes should be fractions of the image, but these are pixels", _way_to_pixels(boxes))
    far = boxes.reaches_far
    if not far.any():
        return []
    first = boxes.entries[int(far.argmax())].name if boxes.entries else "a box"
    return [f"{first} reaches far outside the picture"]


def _in_pixels(boxes: Boxes, spacing: Mapping[str, Spacing]) -> tuple[Array, list[str]]:
    axes = [spacing[role] for role in "WH" if role in spacing]
    is_calibrated = len(axes) == 2 and any(axis.step != 1 or axis.is_placed for axis in axes)
    if isinstance(boxes.measure, units.Unit):
        axis_units = list(filter(None, (units.find(axis.unit, is_time=False) for axis in axes)))
        if len(axis_units) < 2:
            raise PoolError(
                f"the boxes are in the unit {boxes.measure.short}, but the input has no pixel size",
                "give them in pixels",
            )
        steps = [axis.step * unit.size / boxes.measure.size for axis, unit in zip(axes, axis_units, strict=True)]
        note = f"the boxes are in {boxes.measure.short}, counted from the picture's corner"
        return boxes.corners / np.tile(steps, 2), [note]
    if not is_calibrated:
        if (boxes.numbers == np.rint(boxes.numbers)).all():
            return boxes.corners, []
        note = "ImageJ's boxes are not whole pixels, so they may be in a unit that this file lacks"
        return boxes.corners, [note]
    origins = [axis.origin if axis.is_placed else 0 for axis in axes]
    corners = (boxes.corners - np.tile(origins, 2)) / np.tile([axis.step for axis in axes], 2)
    note = f"ImageJ's boxes are read in the picture's unit, {axes[0].unit}; --box-format xywh reads them as pixels"
    return corners, [note]


def _input_words(plan: RoiPlan) -> str:
    return f"the input {show_shape(plan.shape)} ({plan.layout})"


def _grown(corners: Array, plan: RoiPlan) -> Array:
    """The corners under --margin and --fit square. An inverted box does not grow, so that it is still reported."""
    margin = plan.settings.margin
    if margin:
        sizes = corners[:, 2:] - corners[:, :2]
        growth = (margin.pixels + margin.share * sizes) * (sizes >= 0)
        corners = corners + np.column_stack([-growth, growth])
    if plan.settings.fit == "square":
        sizes = corners[:, 2:] - corners[:, :2]
        bins = np.array(plan.bins[::-1])
        growth = ((sizes / bins).max(axis=1, keepdims=True) * bins - sizes) / 2 * (sizes >= 0)
        corners = corners + np.column_stack([-growth, growth])
    return corners


def _snapped(corners: Array, extent: Array) -> Array:
    """Fractions are saved with few digits, so a box of 16 pixels comes back as 16.00001, and would get 17 samples."""
    slack = np.minimum(_ROUNDING_SHARE * extent, _MOST_ROUNDING)
    halves = np.rint(2 * corners) / 2
    starts, ends = np.split(np.where(np.abs(corners - halves) <= slack, halves, corners), 2, axis=1)
    sizes = np.rint(ends - starts)
    is_whole = np.abs(ends - starts - sizes) <= slack[:2]
    step = np.spacing((np.maximum(np.abs(starts), np.abs(ends)) + 1).astype(np.float32))
    starts = np.where(is_whole, np.rint(starts / step) * step, starts)  # So that the size is exact in float32.
    return np.column_stack([starts, np.where(is_whole, starts + sizes, ends)])
