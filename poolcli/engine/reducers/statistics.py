"""count and std."""

import math
from collections.abc import Iterator
from functools import cached_property, reduce

import numpy as np

from ...planning.operations import COUNT, STD
from ...planning.tiles import Tile
from .. import formulas
from ..arithmetic import distance
from ..taps import Array, Fold, Missing, along, clipped, most_taps, tap_counts
from .base import Reducer, Reducers, Result, State
from .sums import Sum

_GATHERED_CELLS = 1 << 18
_MOST_OVERLAP = 25


class Count(Reducer):
    """The state is the number of valid cells. NaN is not valid, unless the call says that it propagates."""

    def fold(self, slab: Array, tile: Tile) -> State:
        skips_nan = slab.dtype.kind == "f" and self.plan.settings.nan != "propagate"
        return (self.present(slab, tile, Missing(self.missing.value, self.missing.nan or skips_nan)),)

    def finish(self, state: State, tile: Tile, out: Result) -> None:
        self.store(state[0], out.values)


class Deviation(Sum):
    """The state is a count, a pivot near the cells, their mean less the pivot, and their squares about that mean.

    Sums of cells and of their squares give it quickly. Where those cancel, a few windows are taken cell by
    cell, and many by merging states.
    """

    least_item = 8

    @cached_property
    def is_one_pass(self) -> bool:
        return False

    @cached_property
    def is_exact(self) -> bool:
        """Whether float64 holds all sums and products of the input's integers without rounding."""
        return self.dtype.kind != "f" and self.plan.area << 8 * self.dtype.itemsize < 2**26

    @cached_property
    def suits_kernel(self) -> bool:
        """The kernel reads every cell of every window, so sums are quicker where large windows overlap."""
        plan = self.plan
        overlap = plan.area / math.prod(w.stride for w in plan.pooled_windows)
        return overlap <= _MOST_OVERLAP and not (self.pads_with_zero or plan.quantization)

    def shortcut(self, slab: Array, tile: Tile, out: Result) -> bool:
        if not (self.suits_kernel and slab.size):
            return False
        can_be_blank = bool(self.missing) or self.may_be_empty
        always_fits = out.values.dtype.char in "fd" and slab.itemsize <= out.values.itemsize
        is_direct = always_fits and out.values.flags.c_contiguous and not can_be_blank
        deviations = out.values if is_direct else np.empty(tile.shape)
        if not self.kernels.deviations(slab, tile, self.missing, deviations):
            return False
        if not is_direct:
            self.deliver(deviations, out, deviations < 0 if can_be_blank else None)
        return True

    def fold(self, slab: Array, tile: Tile) -> State:
        counts = self.present(slab, tile, self.missing).astype(np.float64)
        gone = self.missing.mask(slab) if self.missing else None
        pivot = np.zeros(1, slab.dtype) if self.is_exact else _first_number(slab, gone)
        offsets = slab.astype(f"{slab.dtype.kind}{2 * slab.itemsize}") if self.is_exact else _minus(slab, pivot)
        if gone is not None:
            np.copyto(offsets, 0, where=gone)
        sums = self.total(offsets, tile).astype(np.float64, copy=False)
        squares = self.total(np.square(offsets, out=offsets), tile).astype(np.float64, copy=False)
        some = np.maximum(counts, 1)
        means = sums / some
        if self.is_exact:
            return counts, pivot, means, (squares * some - sums * sums) / some
        spreads = np.subtract(squares, np.multiply(sums, means, out=sums), out=sums)

        # With this much left after the cancellation, the result still has nearly all the digits of its dtype.
        least = 1e-2 if self.plan.out_dtype not in ("float16", "float32") else 1e-7
        doubtful = ~((spreads >= least * squares) & (spreads < math.inf)) & ~np.isnan(means)
        if doubtful.sum() * self.plan.area > _MOST_OVERLAP * slab.size:
            lows, highs = (self.kernels.fold(how, slab, tile, slab.dtype, self.missing) for how in (Fold.MIN, Fold.MAX))
            is_flat = doubtful & (lows == highs) & np.isfinite(lows)
            pivot, means[is_flat], spreads[is_flat], doubtful = (
                np.where(is_flat, lows, pivot),
                0,
                0,
                doubtful & ~is_flat,
            )
            is_sliding = not any(
                w.adaptive or w.span > 4 * size for w, size in zip(tile.windows, slab.shape, strict=True)
            )
            if is_sliding and doubtful.sum() * self.plan.area > _MOST_OVERLAP * slab.size:
                return self._by_doubling(slab, tile, gone)
        if not doubtful.any():
            return counts, pivot, means, spreads
        pivots = np.full(tile.shape, pivot)
        for windows, cells, kept in _gathered(slab, tile, np.flatnonzero(doubtful), self.missing):
            firsts = cells[np.arange(len(cells)), kept.argmax(1)]
            pivots[windows] = firsts
            offsets = np.where(kept, _minus(cells, firsts[:, None]), 0)
            means[windows] = offsets.sum(1) / kept.sum(1)
            spreads[windows] = np.where(kept, np.square(offsets - means[windows][:, None]), 0).sum(1)
        return counts, pivots, means, spreads

    def _by_doubling(self, slab: Array, tile: Tile, gone: Array | None) -> State:
        """Along each axis in turn, merge runs of 1, 2, 4... taps, and make each window of those that add up to it."""
        cells = slab if gone is None else np.where(gone, slab.dtype.type(0), slab)
        nothing = _minus(cells, cells)  # An infinity gives NaN.
        state: State = np.ones(slab.shape) if gone is None else 1.0 - gone, cells, nothing, nothing
        for axis, (w, outputs, inputs) in enumerate(tile.axes()):
            if w.is_identity:
                continue
            start = w.taps(outputs.start).start - inputs.start
            reach = (outputs.stop - outputs.start - 1) * w.stride + 1
            runs = tuple(_span(column.swapaxes(0, axis), start, reach + w.span - 1) for column in state)
            parts = []
            taken = 0
            for bit in range(w.kernel.bit_length()):
                length = w.dilation << bit
                if bit:
                    runs = self.merge(
                        *(
                            tuple(column[half] for column in runs)
                            for half in (np.s_[: -length // 2], np.s_[length // 2 :])
                        )
                    )
                if w.kernel >> bit & 1:
                    parts.append(tuple(column[taken : taken + reach : w.stride] for column in runs))
                    taken += length
            state = tuple(column.swapaxes(0, axis) for column in reduce(self.merge, parts))
        return state

    def merge(self, first: State, second: State) -> State:
        """The pairwise update of Chan, Golub and LeVeque."""
        (n, pivots, means, spreads), (m, other_pivots, other_means, other_spreads) = first, second
        gaps = np.where(n * m > 0, _minus(other_pivots, pivots) + (other_means - means), 0)
        share = m / np.maximum(n + m, 1)
        return (
            n + m,
            np.where(n > 0, pivots, other_pivots),
            np.where(n > 0, means + gaps * share, other_means),
            spreads + other_spreads + gaps * gaps * n * share,
        )

    def finish(self, state: State, tile: Tile, out: Result) -> None:
        blank = state[0] == 0
        if self.plan.pad_mode == "zero":
            pads = tap_counts(tile, "padded") - tap_counts(tile, "real")
            nothing = np.zeros(1)
            state = self.merge(state, (pads, np.array([self.zero], self.dtype), nothing, nothing))
            blank = blank if self.missing else state[0] == 0
        deviations = formulas.deviation(state[3], state[0])
        self.deliver(deviations + self.zero if self.zero else deviations, out, blank)


def _span(values: Array, start: int, length: int) -> Array:
    """So many rows from this one on, with zeros for those that lie outside."""
    rows = np.zeros_like(values, shape=(length, *values.shape[1:]))
    real = values[max(start, 0) : max(start + length, 0)]
    rows[max(-start, 0) :][: len(real)] = real
    return rows


def _first_number(slab: Array, gone: Array | None) -> Array:
    """A cell from which to measure the others, or 0 if none is at hand."""
    first = slab.flat[0 if gone is None else gone.argmin()] if slab.size else 0
    return np.array([first if np.isfinite(first) else 0], slab.dtype)


def _minus(cells: Array, pivots: Array) -> Array:
    """The differences as floats, rounded only after the subtraction."""
    if cells.dtype.kind == "f" or cells.itemsize < 8:
        return np.asarray(np.subtract(cells, pivots, dtype=np.float64))
    sizes = distance(np.minimum(cells, pivots), np.maximum(cells, pivots)).astype(np.float64)
    return np.where(cells < pivots, -sizes, sizes)


def _gathered(
    slab: Array, tile: Tile, chosen: Array, missing: Missing
) -> Iterator[tuple[tuple[Array, ...], Array, Array]]:
    """Some windows at a time: their places in the tile, a row of cells for each, and which of those count."""
    box = [most_taps(w, inputs) for w, _, inputs in tile.axes()]
    spans = [clipped(w, outputs, inputs.start, inputs.stop) for w, outputs, inputs in tile.axes()]
    step = max(_GATHERED_CELLS // math.prod(box), 1)
    for start in range(0, len(chosen), step):
        windows = np.unravel_index(chosen[start : start + step], tile.shape)
        positions = []
        kept = np.array(True)
        for axis, ((w, _, inputs), (firsts, sizes), at) in enumerate(zip(tile.axes(), spans, windows, strict=True)):
            taps = along(axis, len(box), np.arange(box[axis]))
            at = along(0, len(box) + 1, at)
            is_real = taps < sizes[at]
            positions.append(np.where(is_real, firsts[at] - inputs.start + taps * w.dilation, 0))
            kept = kept & is_real
        cells = slab[tuple(positions)]
        kept = kept & ~missing.mask(cells) if missing else kept
        yield windows, cells.reshape(len(cells), -1), kept.reshape(len(cells), -1)


REDUCERS: Reducers = {COUNT: Count, STD: Deviation}
