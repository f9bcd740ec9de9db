"""Pooling boxes: ROI align and ROI pool."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from ..base.errors import MarkerTaken, PoolError
from ..base.notation import show_bytes
from ..planning.layout import channel_axis
from ..planning.regions import RoiPlan
from . import backend
from .arithmetic import convert, fill_value, round_to_bfloat16
from .cells import Marking, as_numbers, working_dtype
from .pooling import Read
from .sampling import axis_taps, by_row, samples_per_box
from .taps import Array, Fold, Missing
from .threads import run_all
from .votes import winners

_SAMPLES_AT_ONCE = 1 << 20  # Bounds the tables.
_CHEAP_READ = 1 << 18  # Up to this many cells, one read beats several smaller ones.
_CHANNEL_GROUP = 16  # The kernels interleave this many planes at a time.
_BYTES_PER_CELL = 24  # A cell as read, as a float, and weighted.


def check_boxes(plan: RoiPlan, boxes: Array, name: Callable[[int], str] = by_row) -> None:
    """Refuse rows of (item, x1, y1, x2, y2) that cannot be pooled. `name` says where one came from."""
    items = boxes[:, 0]
    known = f"items 0 to {plan.items - 1}" if plan.items > 1 else "only item 0"
    faults = {
        "has a coordinate that is not finite": ~np.isfinite(boxes[:, 1:]).all(axis=1),
        "has the batch index {:g}, but the input has " + known: ~np.isin(items, np.arange(plan.items)),
    }
    for fault, rows in faults.items():
        if rows.any():
            row = int(rows.argmax())
            raise PoolError(f"{name(row)} {fault.format(items[row])}")
    samples_per_box(plan, boxes[:, 1:], name)


def letterboxed(plan: RoiPlan, boxes: Array) -> tuple[Array, list[Array]]:
    """Under --fit pad: what each whole result spans, and for its rows and columns which of them its box fills."""
    if plan.settings.fit != "pad":
        return boxes, []
    bins = np.array(plan.bins[::-1])
    sizes = np.maximum(boxes[:, 3:] - boxes[:, 1:3], 1e-9)
    inner = np.clip(np.rint(sizes / (sizes / bins).max(axis=1, keepdims=True)), 1, bins)
    before = (bins - inner) // 2
    step = sizes / inner
    starts = boxes[:, 1:3] - before * step
    filled = [
        (place >= 0) & (place < inner[:, [axis]])
        for axis in (1, 0)
        for place in [np.arange(bins[axis]) - before[:, [axis]]]
    ]
    return np.column_stack([boxes[:, 0], starts, starts + bins * step]), filled


def pool_boxes(plan: RoiPlan, boxes: Array, read: Read, jobs: int, budget: int | None = None) -> Array:
    """Pool checked boxes. With a `budget` in bytes, only the parts of the input that they cover are read."""
    if not len(boxes):
        return np.empty(plan.out_shape(0), plan.out_dtype)
    boxes, filled = letterboxed(plan, boxes)
    batch = np.cumsum(samples_per_box(plan, boxes[:, 1:])) // _SAMPLES_AT_ONCE
    with np.errstate(all="ignore"):
        crops = [
            _Cropper(plan, some, jobs).run(read, budget) for some in np.split(boxes, np.diff(batch).nonzero()[0] + 1)
        ]
    join = np.ma.concatenate if plan.mask else np.concatenate
    joined: Array = join(crops) if len(crops) > 1 else crops[0]
    for axis, is_filled in zip(plan.plane, filled, strict=False):
        np.moveaxis(joined, 1 + plan.crop_layout.index(plan.layout[axis]), 1)[~is_filled] = 0
    return joined.transpose(plan.out_order)


class _Cropper:
    """Pools some boxes, seeing the input as channels, height and width."""

    def __init__(self, plan: RoiPlan, boxes: Array, jobs: int) -> None:
        self.plan = plan
        self.boxes = boxes
        self.jobs = jobs
        self.kernels = backend.kernels()
        self.missing = self.declared = Missing.of(plan.nodata, False, plan.dtype)
        self.marking = Marking.of(plan.dtype) if plan.mask else None
        self.rule = "term" if plan.rule == "unclamped" else plan.rule
        self.rows, self.columns = (axis_taps(plan, boxes[:, 1:], axis) for axis in (0, 1))
        self.extents = np.stack([*self.rows.extents(), *self.columns.extents()], axis=1)
        self.dtype = working_dtype(plan.dtype)
        if self.marking:
            self.dtype = self.marking.dtype
            self.missing = Missing(self.marking.value)
        if not plan.picks_cells and self.dtype.kind != "f":
            self.dtype = np.dtype(np.float64)
        # A picture's own channels go last among the others, so that alpha is easy to find.
        colour = channel_axis(plan.layout)
        others = [axis for axis, name in enumerate(plan.layout) if name != "N" and axis not in plan.plane]
        self.others = sorted(others, key=lambda axis: axis == colour)
        self.depth = [plan.shape[axis] for axis in self.others]

    def run(self, read: Read, budget: int | None) -> Array:
        plan = self.plan
        crops = self._new_crops()
        blank = np.ones(crops.shape, bool) if self.missing else None
        reads_something = (self.extents[:, 1] > 0) & (self.extents[:, 3] > 0)
        for item in sorted(set(self.boxes[reads_something, 0].tolist())):  # np.unique would import numpy.ma.
            for group in self._groups((reads_something & (self.boxes[:, 0] == item)).nonzero()[0], budget):
                self._pool_group(self._read(read, int(item), group), group, crops, blank)
        self._fill_outside(crops)
        result = self._convert(crops, blank).reshape(len(crops), *self.depth, *plan.bins)
        order = np.argsort([-1, *self.others, *plan.plane])
        return result.transpose(order)

    def _new_crops(self) -> Array:
        """An NCHW array that is stored like the input."""
        count = len(self.boxes)
        channels = math.prod(self.depth)
        if self.others and self.others[0] > max(self.plan.plane):
            return np.empty((count, *self.plan.bins, channels), self.dtype).transpose(0, 3, 1, 2)
        return np.empty((count, channels, *self.plan.bins), self.dtype)

    def _bounds(self, group: Array) -> tuple[slice, slice]:
        top, bottom, left, right = self.extents[group].T
        return slice(int(top.min()), int(bottom.max())), slice(int(left.min()), int(right.max()))

    def _groups(self, group: Array, budget: int | None) -> Iterator[Array]:
        """Boxes that are worth reading together: split until they fill what is read, and it fits."""
        if budget is None:
            yield group
            return
        tall, wide = (part.stop - part.start for part in self._bounds(group))
        top, bottom, left, right = self.extents[group].T
        channels = math.prod(self.depth)
        needed = tall * wide * channels * _BYTES_PER_CELL
        dense = tall * wide * channels <= max(2 * ((bottom - top) * (right - left)).sum() * channels, _CHEAP_READ)
        if len(group) > 1 and not (dense and needed <= min(budget // 2, 1 << 28)):
            ordered = group[np.argsort(top + bottom if tall > wide else left + right, kind="stable")]
            for half in np.array_split(ordered, 2):
                yield from self._groups(half, budget)
        elif needed > budget:
            raise PoolError(
                f"a box of {tall:,} by {wide:,} pixels needs {show_bytes(needed)}, over the memory budget",
                "raise --max-memory, or cut the box into smaller ones",
            )
        else:
            yield group

    def _read(self, read: Read, item: int, group: Array) -> Array:
        plan = self.plan
        region = [
            slice(item, item + 1) if name == "N" else slice(0, n)
            for name, n in zip(plan.layout, plan.shape, strict=True)
        ]
        region[plan.plane[0]], region[plan.plane[1]] = self._bounds(group)
        slab = read(tuple(region))
        if self.marking:
            slab = self.marking.apply(slab, self.kernels, self.declared)
        slab = as_numbers(np.asarray(slab), self.kernels)
        slab = np.moveaxis(slab, [*self.others, *plan.plane], range(-len(self.others) - 2, 0))
        return slab.reshape(-1, *slab.shape[-2:])

    def _pool(self, slab: Array, group: Array, crops: Array) -> None:
        top, left = (part.start for part in self._bounds(group))
        pieces = 1 if self.jobs == 1 or len(group) * crops[0].size < 1 << 12 else 4 * self.jobs
        if slab.strides[0] != slab.itemsize and len(slab) >= 2 * _CHANNEL_GROUP:
            step = -(-len(slab) // (pieces * _CHANNEL_GROUP)) * _CHANNEL_GROUP
            tasks = [(slice(start, start + step), group) for start in range(0, len(slab), step)]
        else:
            tasks = [(slice(None), some) for some in np.array_split(group, min(pieces, len(group)))]

        def run(task: tuple[slice, Array]) -> None:
            channels, some = task
            self.kernels.regions(
                self.rule, slab[channels], crops[:, channels], some, self.rows, self.columns, top, left
            )

        run_all(run, tasks, self.jobs)

    def _vote(self, slab: Array, group: Array, crops: Array, blank: Array | None) -> None:
        """The channels of a colour vote together, so that no new colour is made."""
        top, left = (part.start for part in self._bounds(group))
        together = self.depth[-1] if self.plan.is_colour else 1
        for first in range(0, len(slab), together):
            channels = slice(first, first + together)
            cells = slab[channels]
            is_valid = np.ones(cells.shape[1:], bool)
            if self.missing:
                is_valid &= ~self.missing.mask(cells).all(axis=0)
            for box in group:
                bins, pixels = winners(cells, is_valid, self.rows.of_box(box, top), self.columns.of_box(box, left))
                places = (slice(None), *np.divmod(bins, self.plan.bins[1]))
                crops[box, channels][places] = pixels
                if blank is not None:
                    blank[box, channels][places] = False

    def _pool_group(self, slab: Array, group: Array, crops: Array, blank: Array | None) -> None:
        def pooled(cells: Array) -> Array:
            scratch = np.empty_like(crops)  # Only the pages of this group are touched.
            self._pool(cells.astype(self.dtype), group, scratch)
            return scratch[group]

        if self.rule == "vote":
            self._vote(slab, group, crops, blank)
        elif blank is not None and not (self.plan.weighted and self.marking):
            gone = self.missing.mask(slab)
            self._pool(np.where(gone, Fold.MAX.identity(self.dtype) if self.rule == "pool" else 0, slab), group, crops)
            if self.rule in ("term", "sample"):
                blank[group] = pooled(gone) > 0
            else:
                share = pooled(~gone)
                blank[group] = ~(share > 0)
                if self.rule == "mean":
                    crops[group] /= share
        elif self.plan.weighted:
            gone = self.missing.mask(slab) if self.marking else np.array(False)
            pixels = np.where(gone, 0, slab).astype(self.dtype, copy=False).reshape(-1, self.depth[-1], *slab.shape[1:])
            pixels[:, :-1] *= pixels[:, -1:]
            means = pooled(pixels.reshape(slab.shape)).reshape(len(group), -1, self.depth[-1], *self.plan.bins)
            np.divide(means[:, :, :-1], means[:, :, -1:], out=means[:, :, :-1], where=means[:, :, -1:] != 0)
            if blank is not None:
                share = pooled(~gone)
                blank[group] = ~(share > 0)
                means[:, :, -1] /= share.reshape(means.shape)[:, :, -1]
            crops[group] = means.reshape(len(group), -1, *self.plan.bins)
        elif self.plan.skip_nan and slab.dtype.kind == "f" and not np.isfinite(slab.min()):
            self._pool(np.fmax(slab, np.finfo(self.plan.dtype).min), group, crops)
        else:
            self._pool(slab, group, crops)

    def _by_bin(self, rows: Array, columns: Array) -> Array:
        either: Array = rows[:, :, None] | columns[:, None, :]
        return either

    def _fill_outside(self, crops: Array) -> None:
        """Samples outside the input are 0, and so are bins with no samples."""
        pixels = crops.transpose(0, 2, 3, 1)
        if self.rule in ("term", "sample"):
            outside = self._by_bin(self.rows.outside, self.columns.outside)
            pixels[outside] = np.maximum(pixels[outside], 0)
        pixels[self._by_bin(self.rows.empty, self.columns.empty)] = 0
        if self.plan.rule == "unclamped":
            unsampled = self._by_bin(*(taps.empty & ~taps.outside for taps in (self.rows, self.columns)))
            pixels[unsampled] = -np.inf if np.dtype(self.plan.out_dtype).kind == "f" else 0

    def _convert(self, crops: Array, blank: Array | None) -> Array:
        dtype = np.dtype(self.plan.out_dtype)
        if blank is not None:
            blank.transpose(0, 2, 3, 1)[self._by_bin(self.rows.empty, self.columns.empty)] = True
            crops[blank] = 0
        rounding = self.plan.settings.round or "even"
        if not self.plan.picks_cells and dtype.kind != "f":
            # Interpolation leaves noise in the last bits, which must not decide how a whole or a half rounds.
            halves = np.rint(2 * crops) / 2
            crops = np.where(np.abs(crops - halves) <= 1e-11 * np.abs(halves), halves, crops)
        result = convert(crops, dtype, rounding)
        if self.plan.to_bfloat16:
            round_to_bfloat16(result)
        if self.plan.guards_marker and blank is not None and (result[~blank] == self.plan.out_nodata).any():
            raise MarkerTaken
        if blank is not None and blank.any():
            result[blank] = fill_value(self.plan.out_nodata, dtype, bool(self.marking))
        return np.ma.MaskedArray(result, blank) if self.marking and blank is not None else result
