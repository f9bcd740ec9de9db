"""sum. Integer sums are exact at any width."""

import math
from contextlib import suppress
from functools import cached_property

import numpy as np

from ...base.errors import PoolError
from ...planning.operations import SUM
from ...planning.tiles import Tile
from ..arithmetic import accumulated, largest_size, peak
from ..taps import NOTHING_MISSING, Array, Fold, Missing, most_taps, tap_counts
from .base import Reducer, Reducers, Result, State

_SAFE_IN_INT64 = 2**62
_INT64 = np.dtype(np.int64)


class Sum(Reducer):
    """The state is the total and, if cells can be missing, how many went into it."""

    @cached_property
    def is_one_pass(self) -> bool:
        return self.unconverted and self.dtype.kind == "f" and not (self.missing or self.plan.settings.accumulator)

    def shortcut(self, slab: Array, tile: Tile, out: Result) -> bool:
        if self.is_one_pass and self.accumulator(self.dtype, 0) == self.dtype:
            with suppress(FloatingPointError):
                self.kernels.fold(Fold.SUM, slab, tile, self.dtype, out=out.values)
                return True
        return False

    def fold(self, slab: Array, tile: Tile) -> State:
        counts = (self.present(slab, tile, self.missing),) if self.missing else ()
        slab, missing = self.centred(slab)
        return self.total(slab, tile, missing), *counts

    def centred(self, slab: Array) -> tuple[Array, Missing]:
        """Quantized cells less their zero point, so that padding and sums mean what they would for real values."""
        if not self.zero:
            return slab, self.missing
        value = self.missing.value
        return slab.astype(f"i{2 * slab.itemsize}") - self.zero, Missing(None if value is None else value - self.zero)

    def total(self, slab: Array, tile: Tile, missing: Missing = NOTHING_MISSING) -> Array:
        """Each window's sum, in a type that holds it: Python integers if no other does."""
        if slab.dtype.kind == "f":
            for dtype in (self.accumulator(slab.dtype, 0), np.promote_types(slab.dtype, "d"), np.dtype("g")):
                with suppress(FloatingPointError):
                    return self.kernels.fold(Fold.SUM, slab, tile, dtype, missing)
            raise PoolError("a window's sum is too large for any float type")
        if slab.dtype == object:
            return self.kernels.fold(Fold.SUM, slab, tile, slab.dtype)
        bound = largest_size(slab.dtype)
        if bound * self.plan.area >= _SAFE_IN_INT64:
            bound = peak(slab) if slab.size else 0
        if bound * self.plan.area < _SAFE_IN_INT64:
            # A part of a window may do with a narrower type than the whole, and that is quicker.
            share = min(math.prod(most_taps(w, inputs) for w, _, inputs in tile.axes()) / self.plan.area, 1)
            totals = self.kernels.fold(Fold.SUM, slab, tile, self.accumulator(slab.dtype, bound * share), missing)
            return totals.astype(self.accumulator(slab.dtype, bound), copy=False)
        slab = (np.where(missing.mask(slab), 0, slab) if missing else slab).astype(f"{slab.dtype.kind}8")
        high, low = (
            self.kernels.fold(Fold.SUM, half, tile, _INT64).astype(object) for half in (slab >> 32, slab & 0xFFFFFFFF)
        )
        joined: Array = (high << 32) + low
        return joined

    def merge(self, first: State, second: State) -> State:
        try:
            with np.errstate(over="raise"):
                return super().merge(first, second)
        except FloatingPointError:
            return super().merge((first[0].astype("g"), *first[1:]), second)

    def totals(self, state: State) -> Array:
        accumulator = self.plan.settings.accumulator
        return accumulated(state[0], accumulator) if accumulator else state[0]

    def divisors(self, tile: Tile, present: Array | None = None) -> Array:
        """What a mean divides each total by."""
        if self.plan.settings.divisor:
            return np.array([self.plan.settings.divisor])
        if present is not None and self.plan.counted == "real":
            return present
        counted = tap_counts(tile, self.plan.counted)
        return counted if present is None else present + (counted - tap_counts(tile, "real"))

    def finish(self, state: State, tile: Tile, out: Result) -> None:
        totals = self.totals(state) + np.array([self.zero]) if self.zero else self.totals(state)
        self.deliver(totals, out, state[1] == 0 if self.missing else None)


REDUCERS: Reducers = {SUM: Sum}
