"""max and min, with or without the place of each value."""

import math
from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np

from ...planning.operations import MAX, MIN
from ...planning.plan import Plan
from ...planning.tiles import Tile
from ..taps import Array, Fold, along, clipped, most_taps, tap_counts
from .base import Reducer, Reducers, Result, State

_FEW_TAPS = 25


class Extreme(Reducer):
    """The state is the best value and, if cells can be missing, whether the window had any."""

    def __init__(self, plan: Plan, how: Fold) -> None:
        super().__init__(plan)
        self.how = how
        self.best = how.ufunc
        self.worst = how.identity(self.dtype)
        self.beats = np.greater if how is Fold.MAX else np.less
        self.has_finite_floor = plan.floor == "finite" and self.dtype.kind == "f"
        self.is_plain = self.unconverted and not (self.missing or self.pads_with_zero or self.has_finite_floor)

    @cached_property
    def is_one_pass(self) -> bool:
        return self.is_plain and not self.plan.index_weights

    @property
    def single_step(self) -> Fold | None:
        return self.how if self.is_one_pass else None

    def shortcut(self, slab: Array, tile: Tile, out: Result) -> bool:
        if self.is_one_pass:
            self.kernels.fold(self.how, slab, tile, self.dtype, out=out.values)
        return self.is_one_pass

    def fold(self, slab: Array, tile: Tile) -> State:
        values = self.kernels.fold(self.how, slab, tile, self.dtype, self.missing)
        if not self.missing:
            return (values,)
        seen = values != self.worst
        # The worst value means an empty window, unless the input has that value too.
        if not seen.all() and self.missing.value != self.worst and (slab == self.worst).any():
            seen = self.present(slab, tile, self.missing) > 0
        return values, seen

    def merge(self, first: State, second: State) -> State:
        return self.best(first[0], second[0]), *(a | b for a, b in zip(first[1:], second[1:], strict=True))

    def finish(self, state: State, tile: Tile, out: Result) -> None:
        values = state[0]
        blank = ~state[1] if self.missing and not self.plan.floor else None
        if self.pads_with_zero:
            self.best(values, self.dtype.type(self.zero), out=values, where=self.touches_padding(tile))
        if self.has_finite_floor:
            np.maximum(values, np.finfo(self.plan.dtype).min, out=values)
        if self.plan.dtype == "bool" and self.how is Fold.MIN:
            values = np.minimum(values, 1)  # An empty window gave the largest byte.
        self.deliver(values, out, blank)

    @staticmethod
    def touches_padding(tile: Tile) -> Array:
        is_padded: Array = tap_counts(tile, "padded") > tap_counts(tile, "real")
        return is_padded


class LocatedExtreme(Extreme):
    """The state is the best value and its index, which is -1 if no cell of the input gave it."""

    def shortcut(self, slab: Array, tile: Tile, out: Result) -> bool:
        weights = self.plan.index_weights or ()
        indices = out.indices
        assert indices is not None
        is_in_plane = all(
            max(w.kernel, w.stride) > 1 for w, weight in zip(tile.windows, weights, strict=True) if weight
        )
        if not (self.is_plain and is_in_plane and self.plan.area <= _FEW_TAPS):
            return False
        return self.kernels.locate_in_place(self.how, slab, tile, weights, out.values, indices)

    def fold(self, slab: Array, tile: Tile) -> State:
        if not slab.size:
            return np.full(tile.shape, self.worst, self.dtype), np.full(tile.shape, -1)
        # Each cell is looked at once for every window that holds it, unless it is ranked first.
        looks = self.plan.area * math.prod(tile.shape) / slab.size
        if looks > _FEW_TAPS and (indices := self._by_rank(slab, tile)) is not None:
            return super().fold(slab, tile)[0], indices
        values, taps = self.kernels.locate(self.how, slab, tile, self.missing)
        weights = self.plan.index_weights or ()
        box = [most_taps(w, inputs) for w, _, inputs in tile.axes()]
        steps = [weight * w.dilation for weight, w in zip(weights, tile.windows, strict=True)]
        if math.prod(box) <= taps.size:
            indices = np.tensordot(steps, np.indices(box), 1).take(taps)
        else:
            indices = np.tensordot(steps, np.unravel_index(np.maximum(taps, 0), box), 1)
        indices += self._indices(
            [clipped(w, outputs, inputs.start, inputs.stop)[0] for w, outputs, inputs in tile.axes()]
        )
        if taps.min() < 0:
            indices[taps < 0] = -1
        return values, indices

    def _indices(self, positions: Sequence[Array]) -> Array:
        """Of the cells at these positions on each axis. It broadcasts over axes that do not count."""
        weighted = zip(self.plan.index_weights or (), positions, strict=True)
        return np.asarray(
            sum(along(axis, len(positions), at * weight) for axis, (weight, at) in enumerate(weighted) if weight)
        )

    def _by_rank(self, slab: Array, tile: Tile) -> Array | None:
        """With each cell's rank in the upper bits of a number and its index in the lower, a plain max finds both."""
        places = self._indices([np.arange(inputs.start, inputs.stop) for inputs in tile.inputs])
        first = int(places.min())
        ranks, rank_bits = _ranks(slab, self.how)
        bits = int(places.max() - first).bit_length()
        if rank_bits + bits > 63:
            return None
        dtype = np.dtype(np.int32 if rank_bits + bits <= 31 else np.int64)
        last = (1 << bits) - 1
        codes = ranks.astype(dtype) << bits
        codes |= (last + first - places).astype(dtype)  # The first of equals wins.
        has_nan = slab.dtype.kind == "f" and (nan := np.isnan(slab)).any()
        if has_nan:  # But the last NaN does.
            codes[nan] = codes[nan] ^ last | ((1 << rank_bits) - 1) << bits
        if self.missing:
            codes[self.missing.mask(slab)] = -1
        best = self.kernels.fold(Fold.MAX, codes, tile, dtype)
        if has_nan:
            best[best >> bits == (1 << rank_bits) - 1] ^= last
        indices: Array = np.subtract(last + first, best & last, dtype=np.int64)
        if best.min() < 0:
            indices[best < 0] = -1
        return indices

    def merge(self, first: State, second: State) -> State:
        (a, at), (b, bt) = first, second
        later_nan = np.isnan(b) & (~np.isnan(a) | (bt > at))
        wins = (bt >= 0) & ((at < 0) | self.beats(b, a) | later_nan | ((a == b) & (bt < at)))
        return np.where(wins, b, a), np.where(wins, bt, at)

    def finish(self, state: State, tile: Tile, out: Result) -> None:
        values, indices = state
        assert out.indices is not None
        out.indices[...] = indices
        if self.pads_with_zero:
            out.indices[self.beats(self.zero, values) & self.touches_padding(tile)] = -1
        super().finish((values, indices >= 0) if self.missing else (values,), tile, out)


def _ranks(cells: Array, how: Fold) -> tuple[Array, int]:
    """Unsigned numbers that are the higher the better a cell is, and their bits. No float but NaN gets the highest."""
    if cells.itemsize > 4:
        distinct, places = np.unique(cells, return_inverse=True)
        ranks = (places if how is Fold.MAX else len(distinct) - 1 - places).reshape(cells.shape)
        return ranks, len(distinct).bit_length()
    bits = 8 * cells.itemsize
    ranks = (cells + 0).view(f"u{cells.itemsize}")  # -0.0 becomes 0.0.
    if cells.dtype.kind == "f":
        ranks ^= (ranks >> bits - 1) * ((1 << bits - 1) - 1)
    if cells.dtype.kind != "u":
        ranks ^= 1 << bits - 1
    return ranks if how is Fold.MAX else ~ranks, bits


def _extreme(how: Fold, plan: Plan) -> Reducer:
    return LocatedExtreme(plan, how) if plan.index_weights else Extreme(plan, how)


REDUCERS: Reducers = {MAX: partial(_extreme, Fold.MAX), MIN: partial(_extreme, Fold.MIN)}
