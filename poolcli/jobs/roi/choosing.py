"""Which boxes become crops, and the pixels of a crop at its own size."""

from collections.abc import Callable

import numpy as np

from ...base.errors import PoolError
from ...boxes.model import NAME_COLUMNS, Boxes
from ...boxes.placing import placed
from ...formats.header import Array, Header
from ...planning.regions import RoiPlan, RoiSettings, make_roi_plan

_NOISE = 1e-6  # In pixels.


def covered(plan: RoiPlan, rows: Array) -> Array:
    """The same rows, with the edges of the input's pixels that each box touches."""
    corners = rows[:, 1:] * plan.settings.spatial_scale
    limits = np.tile(plan.extent[::-1], 2)
    edges = np.column_stack([np.floor(corners[:, :2] + _NOISE), np.ceil(corners[:, 2:] - _NOISE)])
    return np.column_stack([rows[:, 0], np.clip(edges, 0, limits)])


def chosen(boxes: Boxes, settings: RoiSettings, header_of: Callable[[], Header]) -> tuple[Boxes, dict[str, int]]:
    """The boxes that a call keeps, and how many it leaves out for each reason."""
    reasons: dict[str, Array] = {}
    if settings.min_score is not None:
        if unscored := [entry for entry in boxes.entries if entry.score is None]:
            raise PoolError(
                f"--min-score needs scores, and {unscored[0].name} has none", f"if a table has them, {NAME_COLUMNS}"
            )
        reasons["low_score"] = np.array([entry.score for entry in boxes.entries], float) < settings.min_score
    if settings.min_size or not settings.size:
        header = header_of()
        plan = make_roi_plan(settings, header.shape, header.dtype, header.traits)
        if settings.min_size:
            rows = placed(boxes, plan.as_drawn, header.meta.spacing).rows * settings.spatial_scale
            reasons["small"] = (rows[:, 3:] - rows[:, 1:3]).min(axis=1) < settings.min_size - _NOISE
        if not settings.size:
            edges = covered(plan, placed(boxes, plan, header.meta.spacing).rows)
            reasons["empty"] = (edges[:, 3:] - edges[:, 1:3]).min(axis=1) <= 0
    kept = np.ones(len(boxes), bool)
    counts = {}
    for reason, found in reasons.items():
        counts[reason] = int((kept & found).sum())
        kept &= ~found
    return boxes if kept.all() else boxes.only(kept), counts


def noteworthy(plan: RoiPlan, boxes: Boxes, rows: Array) -> dict[str, int]:
    """Samples up to half a pixel beyond the edge repeat it, and those further out are black."""
    corners = rows[:, 1:] * plan.settings.spatial_scale
    is_outside = (corners[:, :2] < -0.5).any(axis=1) | (corners[:, 2:] > np.add(plan.extent[::-1], 0.5)).any(axis=1)
    return {
        "border": int(is_outside.sum()) if plan.settings.size else 0,
        "crowd": sum(entry.is_crowd for entry in boxes.entries),
    }
