"""max and min, with or without the place of each value."""

from functools import cached_property, partial

import numpy as np

from ...geometry.operations import MAX, MIN
from ...geometry.plan import Plan
from ...geometry.tiles import Tile
from ..taps import Array, Fold, along, clipped, most_taps, tap_counts
from .base import Reducer, Reducers, Result, State


class Extreme(Reducer):
    """The state is the best value and, if cells can be missing, whether the window had any."""

    def __init__(self, plan: Plan, how: Fold) -> None:
        super().__init__(plan)
        self.how, self.best, self.worst = how, how.ufunc, how.identity(self.dtype)
        self.beats = np.greater if how is Fold.MAX else np.less
        self.pads_with_zero = plan.pad_mode == "zero" and any(w.is_padded for w in plan.windows)

    @cached_property
    def is_one_pass(self) -> bool:
        plan = self.plan
        return self.unconverted and not (
            self.missing or self.pads_with_zero or plan.floor == "finite" or plan.index_weights
        )

    def shortcut(self, slab: Array, tile: Tile, out: Array) -> bool:
        if self.is_one_pass:
            self.kernels.fold(self.how, slab, tile, self.dtype, out=out)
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
        if self.plan.floor == "finite" and self.dtype.kind == "f":
            np.maximum(values, np.finfo(self.plan.dtype).min, out=values)
        if self.plan.dtype == "bool" and self.how is Fold.MIN:
            values = np.minimum(values, 1)  # An empty window gave the largest byte.
        self.deliver(values, out, blank)

    @staticmethod
    def touches_padding(tile: Tile) -> Array:
        found: Array = tap_counts(tile, "padded") > tap_counts(tile, "real")
        return found


class LocatedExtreme(Extreme):
    """The state is the best value and its index, which is -1 if no cell of the input gave it."""

    def fold(self, slab: Array, tile: Tile) -> State:
        if not slab.size:
            return np.full(tile.shape, self.worst, self.dtype), np.full(tile.shape, -1)
        values, taps = self.kernels.locate(self.how, slab, tile, self.missing)
        weights = self.plan.index_weights or ()
        box = [most_taps(w, inputs) for w, _, inputs in tile.axes()]
        steps = [weight * w.dilation for weight, w in zip(weights, tile.windows, strict=True)]
        if np.prod(box) <= taps.size:
            indices = np.tensordot(steps, np.indices(box), 1).take(taps)
        else:
            indices = np.tensordot(steps, np.unravel_index(np.maximum(taps, 0), box), 1)
        for axis, (w, outputs, inputs) in enumerate(tile.axes()):
            if weights[axis]:
                indices += along(axis, slab.ndim, clipped(w, outputs, inputs.start, inputs.stop)[0] * weights[axis])
        if taps.min() < 0:
            indices[taps < 0] = -1
        return values, indices

    def merge(self, first: State, second: State) -> State:
        (a, at), (b, bt) = first, second
        later_nan = (b != b) & ((a == a) | (bt > at))
        wins = (bt >= 0) & ((at < 0) | self.beats(b, a) | later_nan | ((a == b) & (bt < at)))
        return np.where(wins, b, a), np.where(wins, bt, at)

    def finish(self, state: State, tile: Tile, out: Result) -> None:
        values, indices = state
        assert out.indices is not None
        out.indices[...] = indices
        if self.pads_with_zero:
            out.indices[self.beats(self.zero, values) & self.touches_padding(tile)] = -1
        super().finish((values, indices >= 0) if self.missing else (values,), tile, out)


def _extreme(how: Fold, plan: Plan) -> Reducer:
    return LocatedExtreme(plan, how) if plan.index_weights else Extreme(plan, how)


REDUCERS: Reducers = {MAX: partial(_extreme, Fold.MAX), MIN: partial(_extreme, Fold.MIN)}
