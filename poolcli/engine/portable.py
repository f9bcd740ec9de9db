"""The kernels in NumPy. They serve where nothing was compiled, and for what the compiled ones leave out."""

import math
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from typing import Literal

import numpy as np

from ..planning.tiles import Region, Tile, cut, within
from ..planning.windows import Windows
from .arithmetic import gap
from .sampling import AxisTaps
from .taps import (
    NOTHING_MISSING,
    Array,
    Averaged,
    Bound,
    Division,
    DType,
    Fold,
    Missing,
    Moments,
    Overlaps,
    along,
    clipped,
    most_taps,
)

_GATHERED_CELLS = 1 << 19  # Windows are laid side by side only this many cells at a time.
_FEW_TAPS = 12
_MANY_TAPS = 1 << 12


class Kernels:
    """Each takes the slab of input that a tile names. A float sum that overflows raises FloatingPointError."""

    compiled = False

    def on_threads(self, threads: int) -> "Kernels":
        """Kernels that spread each call over threads of their own, if they can."""
        return self

    def bound(self, how: Fold | Division, tile: Tile, dtype: DType, only_finite: bool) -> Bound | None:
        """`fold` or `average` for many contiguous slabs of one dtype without missing cells, if that saves time.

        With `only_finite`, a fold fails if it gives an infinity or NaN.
        """
        return None

    def bound_to_mask(self, op: str, tile: Tile) -> Callable[..., int] | None:
        """Like `bound`, for a global "max" or "avg" that also takes `weights`: 0 or 1 for each pixel."""
        return None

    def fold(
        self,
        fold: Fold,
        slab: Array,
        tile: Tile,
        dtype: DType,
        missing: Missing = NOTHING_MISSING,
        out: Array | None = None,
    ) -> Array:
        """Each window's cells combined, in `dtype`."""
        empty = fold.identity(dtype)
        if fold is Fold.COUNT:
            slab = ~missing.mask(slab)
        elif missing:
            slab = np.where(missing.mask(slab), slab.dtype.type(empty), slab)
        values = slab
        with np.errstate(over="raise", invalid="ignore"):
            for axis, (w, outputs, inputs) in enumerate(tile.axes()):
                if not w.is_identity:
                    lines = _fold_axis(fold.ufunc, values.swapaxes(0, axis), w, outputs, inputs, dtype, empty)
                    values = lines.swapaxes(0, axis)
        if out is None:
            return values.astype(dtype, copy=values is slab)
        out[...] = values
        return out

    def average(self, slab: Array, tile: Tile, division: Division, missing: Missing, out: Array) -> Averaged:
        """Sum and divide in one step, if these kernels can. A window of only missing cells gives their blank."""
        return Averaged.NOT_DONE

    def average_under_mask(
        self, slab: Array, mask: Array, tile: Tile, division: Division, out: Array, blank: Array
    ) -> bool:
        """The same where a mask marks the missing cells. `blank` is clear, and gets the windows without any other."""
        return False

    def running(
        self, op: str, slab: Array, tile: Tile, counted: str, missing: Missing, blank: float, out: Array
    ) -> Averaged:
        """The "sum", "avg" or "std" of running windows as floats, if these kernels can make them in one step."""
        return Averaged.NOT_DONE

    def weigh(self, slab: Array, axis: int, overlaps: Overlaps, dtype: DType) -> Array:
        """The weighted sums of windows along one axis."""
        counts = np.diff(overlaps.starts)
        shape = list(slab.shape)
        shape[axis] = len(counts)
        sums = np.zeros(shape, dtype)
        (some,) = counts.nonzero()
        cells = np.repeat(overlaps.firsts - overlaps.starts[:-1], counts) + np.arange(overlaps.starts[-1])
        terms = np.multiply(slab.take(cells, axis), along(axis, slab.ndim, overlaps.weights), dtype=dtype)
        if some.size:
            sums[(slice(None),) * axis + (some,)] = np.add.reduceat(terms, overlaps.starts[some], axis)
        return sums

    def zones(self, labels: Array, values: Array, missing: Array | None, with_spread: bool) -> Moments:
        """The moments of each label, from flat arrays. Integer sums are exact. The spread is 0 unless it is wanted."""
        order = np.argsort(labels, kind="stable")
        names, starts, sizes = np.unique(labels[order], return_index=True, return_counts=True)
        cells = values[order]
        kept = np.ones(len(order), bool) if missing is None else ~missing[order]
        wide = np.float64 if cells.dtype.kind == "f" else np.int64 if cells.itemsize < 8 else object
        counts = np.add.reduceat(kept, starts, dtype=np.int64)
        sums = np.add.reduceat(np.where(kept, cells, cells.dtype.type(0)).astype(wide), starts)
        lows, highs = (
            fold.ufunc.reduceat(np.where(kept, cells, cells.dtype.type(fold.identity(cells.dtype))), starts)
            for fold in (Fold.MIN, Fold.MAX)
        )
        above, squares = np.zeros((2, len(names)))
        if with_spread:
            gaps = np.where(kept, gap(np.repeat(lows, sizes), cells), 0)
            above = np.add.reduceat(gaps, starts) / np.maximum(counts, 1)
            squares = np.add.reduceat(np.where(kept, gaps - np.repeat(above, sizes), 0) ** 2, starts)
        return Moments(names, counts, sums, lows, highs, above, squares)

    def average_by_alpha(self, slab: Array, tile: Tile, division: Division, out: Array) -> bool:
        """The same for pixels whose last channel weights the others."""
        return False

    def medians(self, slab: Array, tile: Tile, rounding: str, missing: Missing, out: Array) -> bool:
        """Write the medians of windows that are never empty, if these kernels can in one step."""
        return False

    def locate_in_place(
        self, fold: Fold, slab: Array, tile: Tile, weights: Sequence[int], values: Array, indices: Array
    ) -> bool:
        """Write each window's extreme and its index on the pooled axes, if these kernels can in one step."""
        return False

    def locate(self, fold: Fold, slab: Array, tile: Tile, missing: Missing) -> tuple[Array, Array]:
        """Each window's extreme and its tap: the first of equals, the last NaN, or -1 if it has none."""
        values = np.empty(tile.shape, slab.dtype)
        places = np.empty(tile.shape, np.int64)
        worst = slab.dtype.type(fold.identity(slab.dtype))
        for region, cells, kept in _stacks(slab, tile, missing):
            cells = cells if kept is None else np.where(kept, cells, worst)
            best = fold.ufunc.reduce(cells, axis=-1, keepdims=True)
            hits = cells == best if kept is None else (cells == best) & kept
            place = np.where(hits.any(-1), hits.argmax(-1), -1)
            if (spoiled := best[..., 0] != best[..., 0]).any():
                place = np.where(spoiled, cells.shape[-1] - 1 - np.isnan(cells)[..., ::-1].argmax(-1), place)
            values[region] = best[..., 0]
            places[region] = place
        return values, places

    def ranked(self, slab: Array, tile: Tile, missing: Missing, share: Fraction) -> tuple[Array, Array]:
        """The cells on either side of this share of each window's sorted cells. One with no cell gives a blank."""
        lows = np.empty(tile.shape, slab.dtype)
        highs = np.empty(tile.shape, slab.dtype)
        for region, cells, kept in _stacks(slab, tile, missing):
            if kept is None and cells.itemsize > 1:
                lows[region], highs[region] = _around(cells, (cells.shape[-1] - 1) * share)
                continue
            cells, count = _sorted(cells, kept)
            place, rest = np.divmod((count - 1) * share.numerator, share.denominator)
            lows[region] = _taken(cells, count, place, missing)
            highs[region] = _taken(cells, count, place + (rest > 0), missing)
        return lows, highs

    def deviations(self, slab: Array, tile: Tile, missing: Missing, out: Array) -> bool:
        """Write standard deviations to a contiguous `out`, if these kernels can. A window with no cell gives -1."""
        return False

    def modes(self, slab: Array, tile: Tile, missing: Missing, out: Array | None = None) -> Array:
        """Each window's most frequent cell, or a blank if it has none. `out` must be contiguous."""
        out = np.empty(tile.shape, slab.dtype) if out is None else out
        for region, cells, kept in _stacks(slab, tile, missing):
            cells, count = _sorted(cells, kept)
            out[region] = _taken(cells, count, _longest_run(cells, count), missing)
        return out

    def regions(
        self, rule: str, slab: Array, out: Array, boxes: Array, rows: AxisTaps, columns: AxisTaps, top: int, left: int
    ) -> None:
        """Pool boxes from a CHW slab with its corner at (top, left) into out[boxes]. Empty bins are left open."""
        with np.errstate(invalid="ignore", over="ignore"):
            for box in boxes:
                ys = rows.of_box(box, top)
                xs = columns.of_box(box, left)
                if len(ys[1]) and len(xs[1]):
                    crop = _pool_box(rule, slab, out.dtype, ys, xs)
                    out[box] = crop / out.dtype.type(rows.grid[box] * columns.grid[box]) if rule == "mean" else crop

    def widen(self, halves: Array) -> Array:
        """float16 to float32."""
        return halves.astype(np.float32)

    def narrow(self, floats: Array, out: Array) -> bool:
        """float32 to float16, if these kernels are quicker at it than NumPy and nothing overflows."""
        return False


def _fold_axis(
    ufunc: np.ufunc, x: Array, w: Windows, outputs: slice, inputs: slice, dtype: DType, empty: float
) -> Array:
    """Fold windows along the first axis."""
    count = outputs.stop - outputs.start
    if not w.adaptive and min(count, w.kernel // w.stride) > _FEW_TAPS and w.span <= 4 * len(x):
        return _fold_by_doubling(ufunc, x, w, w.taps(outputs.start).start - inputs.start, count, dtype, empty)
    result = np.full_like(x, empty, dtype, shape=(count, *x.shape[1:]))
    if count <= w.kernel:
        for i in range(count):
            if taps := w.taps_within(outputs.start + i, inputs.start, inputs.stop):
                cells = x[taps.start - inputs.start : taps.stop - inputs.start : taps.step]
                # Row after row, a long float32 sum would gather rounding error.
                wide = np.promote_types(dtype, np.float64) if ufunc is np.add and dtype.kind == "f" else dtype
                result[i] = ufunc.reduce(cells, axis=0, dtype=wide)
    elif w.adaptive:
        first, sizes = clipped(w, outputs, inputs.start, inputs.stop)
        for tap in range(sizes.max()):
            cells = x[np.clip(first + tap - inputs.start, 0, len(x) - 1)].astype(dtype, copy=False)
            ufunc(result, cells, out=result, where=along(0, x.ndim, sizes > tap))
    else:
        for start in w.taps(outputs.start):
            start -= inputs.start
            low = max(-(start // w.stride), 0)
            high = min(-((start - len(x)) // w.stride), count)
            if low < high:
                cells = x[start + low * w.stride :: w.stride][: high - low]
                ufunc(result[low:high], cells, out=result[low:high], dtype=dtype, casting="unsafe")
    return result


def _fold_by_doubling(
    ufunc: np.ufunc, x: Array, w: Windows, start: int, count: int, dtype: DType, empty: float
) -> Array:
    """Build runs of 1, 2, 4... taps, and each window from those that add up to its kernel."""
    reach = (count - 1) * w.stride + 1
    runs = np.full_like(x, empty, dtype, shape=(reach + w.span - 1, *x.shape[1:]))
    real = x[max(start, 0) : max(start + len(runs), 0)]
    runs[max(-start, 0) :][: len(real)] = real
    result = np.full_like(x, empty, dtype, shape=(count, *x.shape[1:]))
    taken = 0
    for bit in range(w.kernel.bit_length()):
        length = w.dilation << bit
        if bit:
            runs = ufunc(runs[: -length // 2], runs[length // 2 :])
        if w.kernel >> bit & 1:
            ufunc(result, runs[taken : taken + reach : w.stride], out=result)
            taken += length
    return result


def _stacks(slab: Array, tile: Tile, missing: Missing) -> Iterator[tuple[Region, Array, Array | None]]:
    """Pieces of a tile with each window's cells on a last axis, and which of them count (None: all)."""
    box = [most_taps(w, inputs) for w, _, inputs in tile.axes()]
    steps = list(tile.shape)
    for axis in range(slab.ndim):
        steps[axis] = min(max(steps[axis] * _GATHERED_CELLS // math.prod(steps + box), 1), steps[axis])
    for outputs in cut(tile.outputs, steps):
        cells = slab
        kept: Array | None = None
        # Going backwards, each axis becomes two, (window, tap), without moving those before it.
        for axis in reversed(range(slab.ndim)):
            w = tile.windows[axis]
            inputs = tile.inputs[axis]
            lead = (slice(None),) * axis
            first, sizes = clipped(w, outputs[axis], inputs.start, inputs.stop)
            first -= inputs.start
            if w.is_identity:
                cells = cells[(*lead, slice(first[0], first[-1] + 1), None)]
            elif len(first) == 1 and sizes[0] == box[axis]:
                cells = cells[(*lead, None, slice(first[0], first[0] + w.dilation * box[axis], w.dilation))]
            else:
                taps = np.arange(box[axis])
                cells = cells.take(first[:, None] + taps * w.dilation, axis, mode="clip")
                if sizes.min() < box[axis]:
                    real = (taps < sizes[:, None]).reshape(-1, box[axis], *[1] * 2 * (slab.ndim - axis - 1))
                    kept = real if kept is None else kept & real
        if missing:
            kept = ~missing.mask(cells) if kept is None else kept & ~missing.mask(cells)
        order = [*range(0, cells.ndim, 2), *range(1, cells.ndim, 2)]
        shape = (*cells.shape[::2], -1)
        if kept is not None:
            kept = np.broadcast_to(kept, cells.shape).transpose(order).reshape(shape)
        yield within(outputs, tile.outputs), cells.transpose(order).reshape(shape), kept


def _sorted(cells: Array, kept: Array | None) -> tuple[Array, Array]:
    """Each window's cells in order, with those that count first, and how many those are."""
    # For integers of up to 16 bits, a stable sort is a radix sort.
    is_narrow = cells.itemsize <= 2 and cells.dtype.kind != "f"
    kind: Literal["stable"] | None = "stable" if is_narrow and cells.shape[-1] > 64 else None
    if kept is None:
        return np.sort(cells, kind=kind), np.full((*cells.shape[:-1], 1), cells.shape[-1])
    last = cells.dtype.type(Fold.MIN.identity(cells.dtype))
    return np.sort(np.where(kept, cells, last), kind=kind), kept.sum(-1, keepdims=True)


def _taken(cells: Array, count: Array, place: Array, missing: Missing) -> Array:
    value = np.where(count, np.take_along_axis(cells, place, -1), cells.dtype.type(missing.blank))[..., 0]
    return np.where(np.isnan(cells[..., -1]), cells[..., -1], value)  # NaN sorts last.


def _around(cells: Array, place: Fraction) -> tuple[Array, Array]:
    """The cells on either side of a place in their order, without sorting all of them."""
    upper = math.ceil(place)
    cells = np.partition(cells, upper)
    top = cells[..., upper:].max(-1)
    high = np.where(np.isnan(top), top, cells[..., upper])
    return high if place == upper else cells[..., :upper].max(-1), high


def _longest_run(cells: Array, count: Array) -> Array:
    """A place in the first longest run among the first `count` of the sorted cells."""
    if cells.shape[-1] > _MANY_TAPS:  # One window at a time needs no large temporaries.
        places = np.empty(count.shape, np.int64)
        for window in np.ndindex(count.shape[:-1]):
            row = cells[window][: count[window].item()]
            starts = np.flatnonzero(np.concatenate([[True], row[1:] != row[:-1], [True]]))
            places[window] = starts[np.diff(starts).argmax()]
        return places
    place = np.arange(cells.shape[-1], dtype=np.min_scalar_type(cells.shape[-1]))
    start = np.zeros(cells.shape, place.dtype)
    np.multiply(cells[..., 1:] != cells[..., :-1], place[1:], out=start[..., 1:])
    length = (place - np.maximum.accumulate(start, axis=-1)) * (place < count)
    longest: Array = length.argmax(-1, keepdims=True)
    return longest


_BoxTaps = tuple[Array, Array, Array]


def _pool_box(rule: str, slab: Array, dtype: DType, ys: _BoxTaps, xs: _BoxTaps) -> Array:
    (y_starts, y_cells, y_weights), (x_starts, x_cells, x_weights) = ys, xs
    left = x_cells.min()
    together = 2 if rule == "sample" else 1
    slab = slab[:, :, left : x_cells.max() + 1]
    x_cells = x_cells - left
    x_weights = x_weights.astype(dtype)
    how = Fold.SUM if rule == "mean" else Fold.MAX
    fold = how.ufunc
    width = len(x_cells) if rule in ("term", "sample") else slab.shape[2]
    lines = np.full((len(slab), len(y_starts) - 1, width // together), how.identity(dtype), dtype)
    step = max(_GATHERED_CELLS // (len(slab) * width) // 2, 1) * 2
    for row in range(len(y_starts) - 1):
        for start in range(y_starts[row], y_starts[row + 1], step):
            taken = slice(start, min(start + step, y_starts[row + 1]))
            cells = slab[:, y_cells[taken]]
            if rule == "mean":
                cells = cells * y_weights[taken, None].astype(dtype)
            elif rule != "pool":
                cells = cells[:, :, x_cells] * (y_weights[taken, None].astype(dtype) * x_weights)
                cells = cells.reshape(len(slab), -1, together, width // together, together).sum((2, 4))
            fold(lines[:, row], fold.reduce(cells, axis=1), out=lines[:, row])
    if rule in ("mean", "pool"):
        lines = lines[:, :, x_cells] * x_weights if rule == "mean" else lines[:, :, x_cells]
    crop = np.zeros((*lines.shape[:2], len(x_starts) - 1), dtype)
    filled = x_starts[:-1] < x_starts[1:]
    crop[:, :, filled] = fold.reduceat(lines, x_starts[:-1][filled] // together, axis=2)
    return crop
