"""Where each bin of a box reads the input, one axis at a time. Both sets of kernels run on these tables."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..base.errors import PoolError
from .taps import Array

if TYPE_CHECKING:
    from ..planning.regions import RoiPlan

MOST_SAMPLES = 2**32
MOST_SAMPLES_PER_AXIS = 2**22


class AxisTaps(NamedTuple):
    """The taps of bin `i` of box `b` run from `starts[b * bins + i]` to the next start."""

    starts: Array
    cells: Array
    weights: Array
    grid: Array  # Each box's samples per bin, at least 1.
    outside: Array  # By box and bin: whether a sample lies outside the input, where it has no taps.

    @property
    def empty(self) -> Array:
        is_empty: Array = (self.starts[1:] == self.starts[:-1]).reshape(self.outside.shape)
        return is_empty

    def of_box(self, box: int, origin: int) -> tuple[Array, Array, Array]:
        bins = self.outside.shape[1]
        starts = self.starts[box * bins : (box + 1) * bins + 1]
        taken = slice(starts[0], starts[-1])
        return starts - starts[0], self.cells[taken] - origin, self.weights[taken]

    def extents(self) -> tuple[Array, Array]:
        """The cells that each box reads, as start and stop. Both are 0 if it reads none."""
        edges = self.starts[:: self.outside.shape[1]]
        low = np.zeros(len(edges) - 1, np.int64)
        high = np.zeros(len(edges) - 1, np.int64)
        some = edges[:-1] < edges[1:]
        if some.any():
            low[some] = np.minimum.reduceat(self.cells, edges[:-1][some])
            high[some] = np.maximum.reduceat(self.cells, edges[:-1][some]) + 1
        return low, high


class _Sides(NamedTuple):
    start: Array
    bin: Array  # The length of a bin.
    grid: Array


def _sides(plan: "RoiPlan", corners: Array, axis: int) -> _Sides:
    # The frameworks place samples in the input's float type, and its rounding decides cases on an edge.
    is_narrow = plan.dtype in ("float16", "float32") and plan.rule != "vote"
    real = np.dtype(np.float32 if is_narrow else np.float64).type
    start, end = (corners[:, column - axis].astype(real) * real(plan.settings.spatial_scale) for column in (1, 3))
    bins = real(plan.bins[axis])
    if plan.rule == "pool":
        start, end = (np.trunc(edge.astype(np.float64) + np.copysign(0.5, edge)) for edge in (start, end))
        size = np.maximum(end - start + 1, 1).astype(real) / bins
        return _Sides(start, size, np.minimum(np.ceil(size), plan.extent[axis]))
    if plan.aligned:
        start = start - real(0.5)
        end = end - real(0.5)
    size = (end - start if plan.aligned else np.maximum(end - start, 1)) / bins
    ratio = plan.settings.sampling_ratio
    return _Sides(start, size, np.full_like(size, ratio) if ratio else np.maximum(np.ceil(size), 0))


def by_row(box: int) -> str:
    return f"the box in row {box + 1}"


def samples_per_box(plan: "RoiPlan", corners: Array, name: Callable[[int], str] = by_row) -> Array:
    """The length of each box's tables. A box that would take too many samples is refused."""
    with np.errstate(all="ignore"):
        sides = [_sides(plan, corners, axis) for axis in (0, 1)]
        tall, wide = (side.grid.astype(np.float64) * bins for side, bins in zip(sides, plan.bins, strict=True))
        fine = np.isfinite(sum(side.start + side.bin for side in sides)) & (
            np.maximum(tall, wide) <= MOST_SAMPLES_PER_AXIS
        )
        fine &= (tall * wide <= MOST_SAMPLES) | (plan.rule == "pool")
    if not fine.all():
        box = int(fine.argmin())
        raise PoolError(
            f"{name(box)} needs too many samples: {tall[box]:.3g} by {wide[box]:.3g}",
            f"the limit is {MOST_SAMPLES:,} a box and {MOST_SAMPLES_PER_AXIS:,} an axis",
            "check its coordinates and --spatial-scale, or set a small --sampling-ratio",
        )
    total: Array = tall + wide + sum(plan.bins)
    return total


def axis_taps(plan: "RoiPlan", corners: Array, axis: int) -> AxisTaps:
    """The table for height (axis 0) or width (1). `corners` has rows of x1, y1, x2, y2."""
    sides = _sides(plan, corners, axis)
    if plan.rule == "pool":
        return _whole_cells(sides, plan.bins[axis], plan.extent[axis])
    if plan.rule == "vote":
        return _covered_cells(sides, plan.bins[axis], plan.extent[axis])
    return _bilinear(sides, plan.bins[axis], plan.extent[axis], clamp=plan.rule != "unclamped")


def _spread(counts: Array) -> tuple[Array, Array]:
    """For runs of these lengths: the run that each member is in, and its place there."""
    run = np.repeat(np.arange(len(counts)), counts)
    return run, np.arange(len(run)) - (np.cumsum(counts) - counts)[run]


def _starts(counts: Array) -> Array:
    return np.concatenate([[0], np.cumsum(counts)]).astype(np.int64)


def _whole_cells(sides: _Sides, bins: int, length: int) -> AxisTaps:
    edges = np.arange(bins + 1, dtype=sides.bin.dtype) * sides.bin[:, None]
    low, high = (
        np.clip(sides.start[:, None] + edge, 0, length).astype(np.int64).ravel()
        for edge in (np.floor(edges[:, :-1]), np.ceil(edges[:, 1:]))
    )
    counts = np.maximum(high - low, 0)
    run, place = _spread(counts)
    outside = (counts == 0).reshape(-1, bins)
    return AxisTaps(_starts(counts), low[run] + place, np.ones(len(run)), np.ones(len(edges)), outside)


def _covered_cells(sides: _Sides, bins: int, length: int) -> AxisTaps:
    """Each cell that a bin covers, weighted by how much of it. A cell reaches half a step each way from its place."""
    edges = sides.start[:, None] + 0.5 + np.arange(bins + 1) * np.maximum(sides.bin, 0)[:, None]
    edges = np.clip(edges.round(9), 0, length)
    low = edges[:, :-1].ravel()
    high = edges[:, 1:].ravel()
    first = np.floor(low).astype(np.int64)
    counts = np.where(high > low, np.ceil(high).astype(np.int64) - first, 0)
    run, place = _spread(counts)
    cells = first[run] + place
    weights = np.minimum(cells + 1, high[run]) - np.maximum(cells, low[run])
    return AxisTaps(_starts(counts), cells, weights, np.ones(len(edges)), (counts == 0).reshape(-1, bins))


def _bilinear(sides: _Sides, bins: int, length: int, clamp: bool) -> AxisTaps:
    real = sides.start.dtype
    counts = np.repeat(sides.grid.astype(np.int64), bins)
    run, place = _spread(counts)
    start, size, grid = (values[run // bins] for values in sides)
    at = start + (run % bins).astype(real) * size + (place.astype(real) + 0.5) * size / grid
    inside = (at >= -1) & (at <= length)
    at = np.clip(at[inside], 0, length - 1 if clamp else None)
    low = np.minimum(at.astype(np.int64), length - 1)
    fraction = at - low.astype(real)
    kept = np.bincount(run[inside], minlength=len(counts))
    return AxisTaps(
        _starts(2 * kept),
        np.stack([low, np.minimum(low + 1, length - 1)], axis=1).ravel(),
        np.stack([1 - fraction, fraction], axis=1, dtype=np.float64).ravel(),
        np.maximum(sides.grid, 1).astype(np.float64),
        (kept < counts).reshape(-1, bins),
    )
