"""avg, sum and shares where cells count unequally: by a weight, or by the part of them that a window covers."""

import math
from collections.abc import Sequence
from functools import lru_cache, reduce

import numpy as np

from ...base.errors import PoolError
from ...planning.operations import Scale
from ...planning.plan import Plan
from ...planning.tiles import Tile, shape_of
from ...planning.windows import Windows
from .. import formulas
from ..arithmetic import EXACT_IN_FLOAT32, largest_size, misfit
from ..taps import Array, Fold, Overlaps, along, cell_counts, edges_of, fullness
from .base import Reducer, Result, State

_EXACT_IN_FLOAT64 = 2**53
_DIGITS = 7
_NOISE = 1e-14  # What is left of equal numbers after their squares cancel, as a share of those squares.


def _weighted(values: Array, weights: Array) -> Array:
    """A cell without weight does not count, whatever it holds."""
    products: Array = weights * values
    return products if weights.all() else np.where(weights > 0, products, 0)


@lru_cache(maxsize=64)
def _overlaps(w: Windows, first: int, stop: int, low: int, high: int) -> Overlaps:
    """Those of some windows with the cells from `low` to `high`. They are whole `Windows.parts`."""
    unit = w.parts
    edges = np.clip(edges_of(w, slice(first, stop)), low * unit, high * unit)
    firsts = edges[:-1] // unit
    counts = np.where(edges[1:] > edges[:-1], -(-edges[1:] // unit) - firsts, 0)
    starts = np.concatenate([[0], np.cumsum(counts)])
    window = np.repeat(np.arange(stop - first), counts)
    cells = firsts[window] + np.arange(starts[-1]) - starts[window]
    weights = np.minimum((cells + 1) * unit, edges[window + 1]) - np.maximum(cells * unit, edges[window])
    return Overlaps(firsts - low, starts, weights, np.diff(edges))


class Weighted(Reducer):
    """The state is the weighted sum, the sum of the weights, and the extent of the valid cells."""

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        ratios = [w.cell.as_integer_ratio() if w.cell else (w.kernel * w.parts, w.parts) for w in plan.pooled_windows]
        self._extent, self._unit = (math.prod(ratio[part] for ratio in ratios) for part in (0, 1))
        self.least_item = 8 if plan.weights or plan.joint else 1

    def _split_axes(self, tile: Tile) -> dict[int, Overlaps]:
        return {
            axis: _overlaps(w, outputs.start, outputs.stop, inputs.start, inputs.stop)
            for axis, (w, outputs, inputs) in enumerate(tile.axes())
            if not w.is_identity
        }

    def _total(self, values: Array, tile: Tile, bound: int = 0) -> Array:
        """`bound` is the largest magnitude of integers. The sums of small ones are exact in float32."""
        if not self.plan.splits_cells:
            try:
                dtype = self.accumulator(values.dtype, bound) if bound else np.dtype(np.float64)
                return self.kernels.fold(Fold.SUM, values, tile, dtype).astype(np.float64)
            except FloatingPointError:
                raise misfit("a weighted sum", "float64") from None
        dtype = np.dtype(np.float32 if 0 < bound * self._extent < EXACT_IN_FLOAT32 else np.float64)
        for axis, overlaps in self._split_axes(tile).items():
            values = self.kernels.weigh(values, axis, overlaps, dtype)
        return values

    def _whole(self, tile: Tile) -> Array:
        """The extent of all cells of each window."""
        if not self.plan.splits_cells:
            return cell_counts(tile).astype(np.float64)
        extents = (
            along(axis, len(tile.windows), overlaps.extents) for axis, overlaps in self._split_axes(tile).items()
        )
        dtype = np.float32 if self._extent < EXACT_IN_FLOAT32 else np.float64
        return reduce(np.multiply, (extent.astype(dtype) for extent in extents))

    def _cells(self, slab: Array, tile: Tile) -> tuple[Array | None, Array | None, Array]:
        """Which cells are missing, the weights with 0 for those, and the extent of the others."""
        gone = self.missing.mask(slab) if self.missing else None
        weights = None
        if self.plan.weights:
            weights = np.broadcast_to(self.plan.weights.read(tile.inputs), slab.shape)
            weights = np.ascontiguousarray(weights) if gone is None else np.where(gone, 0, weights)
            gone = weights == 0
        gone = gone if gone is not None and gone.any() else None
        extent = self._whole(tile) if gone is None else self._total((~gone).view(np.uint8), tile, 1)
        return gone, weights, extent

    def fold(self, slab: Array, tile: Tile) -> State:
        self._require_exact(slab)
        if self.plan.weights and self.plan.joint_axis is None and slab.size:
            weights = self.plan.weights.read(tile.inputs)
            alike = [axis for axis, w in enumerate(tile.windows) if weights.shape[axis] == 1 and not w.is_identity]
            if alike and not self.plan.splits_cells:
                return self._fold_in_two_steps(slab, tile, weights, alike)
            if not (self.missing or self.plan.splits_cells):  # The weights need not be repeated for each channel.
                totals = self._total(weights * slab, tile)
                if np.isnan(totals).any():
                    totals = self._total(_weighted(slab, weights), tile)
                return totals, self._sparse_total(weights, tile), self._sparse_total(weights > 0, tile)
        gone, weights, extent = self._cells(slab, tile)
        if (axis := self.plan.joint_axis) is not None:  # Each colour also counts by its pixel's alpha.
            weights = np.ones(slab.shape) * (1 if weights is None else weights) * (1 if gone is None else ~gone)
            np.moveaxis(weights, axis, 0)[:-1] *= np.moveaxis(slab, axis, 0)[-1]
        if weights is None:
            values = slab if gone is None else np.where(gone, slab.dtype.type(0), slab)
            return self._total(values, tile, largest_size(slab.dtype)), extent, extent
        return self._total(_weighted(slab, weights), tile), self._total(weights, tile), extent

    def _require_exact(self, slab: Array) -> None:
        is_whole = slab.dtype.kind in "iu" and self.plan.out_dtype not in ("float16", "float32", "float64")
        if is_whole and slab.itemsize == 8 and slab.size:
            counted = slab[~self.missing.mask(slab)] if self.missing else slab
            if max(-int(counted.min(initial=0)), int(counted.max(initial=0))) > _EXACT_IN_FLOAT64:
                raise PoolError(
                    "integers of more than 53 bits cannot be weighted or split exactly",
                    "give --dtype float64, or --no-split-cells and --weights none",
                )

    def _fold_in_two_steps(self, slab: Array, tile: Tile, weights: Array, alike: Sequence[int]) -> State:
        """Along the axes on which all weights are `alike`, plain sums go first, and leave few values to be weighted."""
        first, second = tile.in_two_steps(alike)
        dtype = np.dtype(np.float64) if slab.itemsize == 8 else self.accumulator(slab.dtype, largest_size(slab.dtype))
        try:
            sums = self.kernels.fold(Fold.SUM, slab, first, dtype, self.missing)
        except FloatingPointError:
            sums = self.kernels.fold(Fold.SUM, slab, first, np.dtype(np.float64), self.missing)
        counts = self.present(slab, first, self.missing)
        if counts.size > 1 and counts.min() == counts.max():
            counts = counts[(slice(0, 1),) * counts.ndim]
        totals = self._total(_weighted(sums, weights), second)
        return totals, self._sparse_total(weights * counts, second), self._sparse_total(counts * (weights > 0), second)

    def _sparse_total(self, values: Array, tile: Tile) -> Array:
        """`_total` for values that have a size of 1 on some axes."""
        lacking = [axis for axis, w in enumerate(tile.windows) if values.shape[axis] == 1 and w.is_identity]
        tile = tile.with_one_cell_on(lacking)
        return self._total(np.broadcast_to(values, shape_of(tile.inputs)).astype(np.float64), tile)

    def merge(self, first: State, second: State) -> State:
        return tuple(np.add(a, b, dtype=np.float64) for a, b in zip(first, second, strict=True))

    def _is_blank(self, extent: Array, tile: Tile) -> Array:
        least = self.plan.settings.min_valid
        whole = Tile.of(tile.windows, tile.outputs)
        blank: Array = extent == 0
        return blank | (extent / self._whole(whole).astype(np.float64) * fullness(tile) < least) if least else blank

    def finish(self, state: State, tile: Tile, out: Result) -> None:
        totals, weights, extent = state
        blank = self._is_blank(extent, tile)
        if out.values.dtype == np.float64:
            totals = totals.astype(np.float64)
        if self.plan.op.scale is Scale.SUMMED:
            values = totals / self._unit
        else:
            values = formulas.weighted_mean(totals, weights)
            if self.plan.weights and out.values.dtype.kind != "f":  # Rounding down must not see the weights' noise.
                values = values.round(_DIGITS)
            is_weightless = weights == 0
            if (axis := self.plan.joint_axis) is not None:  # A window without alpha is black, and not missing.
                is_weightless = is_weightless.take([-1], axis)
            blank = blank | is_weightless
        self.deliver(values, out, np.broadcast_to(blank, values.shape) if blank.any() else None)


class WeightedDeviation(Weighted):
    """The state is the sum of the weights, the mean, the squares about that mean, and the extent of the valid cells."""

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        self.least_item = 32

    def fold(self, slab: Array, tile: Tile) -> State:
        _, weights, extent = self._cells(slab, tile)
        assert weights is not None
        typical = slab[(weights > 0) & np.isfinite(slab)][:: max(slab.size // 99, 1)]
        pivot = float(np.median(typical)) if typical.size else 0.0
        offsets = slab.astype(np.float64) - pivot
        total = self._total(weights, tile)
        means = formulas.weighted_mean(self._total(_weighted(offsets, weights), tile), total)
        squares = self._total(_weighted(offsets * offsets, weights), tile)
        spreads = squares - total * means * means
        return total, means + pivot, np.where(spreads <= _NOISE * squares, 0, spreads), extent

    def merge(self, first: State, second: State) -> State:
        total = first[0] + second[0]
        share = formulas.weighted_mean(second[0], total)
        gaps = second[1] - first[1]
        return (
            total,
            first[1] + gaps * share,
            first[2] + second[2] + gaps * gaps * first[0] * share,
            first[3] + second[3],
        )

    def finish(self, state: State, tile: Tile, out: Result) -> None:
        total, _, spreads, extent = state
        blank = self._is_blank(extent, tile) | (total == 0)
        self.deliver(np.sqrt(formulas.weighted_mean(spreads, total)), out, blank)


class Votes(Weighted):
    """The mode of split cells, each of which votes by its area. The state is the winner and the valid cells' extent."""

    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        if plan.joint:
            raise PoolError("the mode of colours cannot split a cell", "give --palette index, or use avg")

    def fold(self, slab: Array, tile: Tile) -> State:
        gone, _, extent = self._cells(slab, tile)
        winners = np.zeros(tile.shape, slab.dtype)
        most = np.zeros(tile.shape)
        for label in np.unique(slab if gone is None else slab[~gone]):  # Of two that tie, the lesser wins.
            is_label = np.isnan(slab) if np.isnan(label) else slab == label
            votes = self._total(is_label.view(np.uint8), tile, 1)
            winners[votes > most] = label
            most = np.maximum(most, votes)
        return winners, extent

    def finish(self, state: State, tile: Tile, out: Result) -> None:
        winners, extent = state
        self.deliver(winners, out, np.broadcast_to(self._is_blank(extent, tile), winners.shape))


class Shares(Weighted):
    """The input has one channel, which each class takes in turn."""

    def _of_one_class(self, tile: Tile) -> Tile:
        return tile.with_one_cell_on([self.plan.joint_axis or 0])

    def fold(self, slab: Array, tile: Tile) -> State:
        totals = np.zeros(tile.shape)
        one = self._of_one_class(tile)
        if not slab.size:
            return totals, np.zeros(one.shape), np.zeros(one.shape)
        gone, weights, extent = self._cells(slab, one)
        least = np.fmin.reduce(slab, None).item()
        most = np.fmax.reduce(slab, None).item()
        classes = self.plan.settings.classes or ()
        for code, total in zip(classes, np.split(totals, len(classes), self.plan.joint_axis or 0), strict=True):
            if not least <= code <= most:
                continue
            is_member = slab == code if gone is None else (slab == code) & ~gone
            if not is_member.any():
                continue
            if weights is None:
                total[...] = self._total(is_member.view(np.uint8), one, 1)
            else:
                total[...] = self._total(is_member * weights, one)
        return totals, extent if weights is None else self._total(weights, one), extent

    def finish(self, state: State, tile: Tile, out: Result) -> None:
        totals, weights, extent = state
        blank = self._is_blank(extent, self._of_one_class(tile)) | (weights == 0)
        self.deliver(formulas.weighted_mean(totals, weights), out, np.broadcast_to(blank, totals.shape))
