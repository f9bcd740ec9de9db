"""Results on a grid of their own, bit for bit as each runtime computes them."""

import itertools
import math
from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction

import numpy as np

from ...base.dtypes import INTEGER_RANGES
from ...planning.plan import Plan
from ...planning.tiles import Tile
from ..arithmetic import divide_integers
from ..taps import Array
from .averages import Average
from .base import Reducer, Result, State


class _Grids:
    def __init__(self, plan: Plan) -> None:
        settings = plan.settings
        self._plan = plan
        self.scale = np.float32(settings.quant_scale)
        self.out_scale = np.float32(settings.out_scale)
        self.out_zero = settings.out_zero_point or 0

    def exact(self, totals: Array, counts: Array) -> Array:
        """The means of centred cells, rounded once."""
        ratio = Fraction(float(self.scale)) / Fraction(float(self.out_scale))
        sums = totals.astype(object) * ratio.numerator
        divisors = counts.astype(object) * ratio.denominator
        return divide_integers(sums, divisors, self._plan.rounding) + self.out_zero

    def fixed(self, totals: Array, count: int) -> Array:
        """TFLite's MEAN multiplies by a 31-bit fraction, and rounds twice."""
        fraction, shift = math.frexp(float(self.scale) / float(self.out_scale))
        multiplier = math.floor(fraction * 2**31 + 0.5)
        if multiplier == 2**31:
            multiplier = 2**30
            shift = shift + 1
        spare = max(min(count.bit_length() - 1, 32, 31 + shift), 0)
        multiplier = (multiplier << spare) // count
        shift = shift - spare
        high = ((totals.astype(object) << max(shift, 0)) * multiplier + 2**30) >> 31
        return divide_integers(high, np.array([2 ** max(-shift, 0)], object), "away") + self.out_zero

    def clipped(self, values: Array) -> Array:
        limited: Array = np.clip(values.astype(np.float64), *INTEGER_RANGES[self._plan.out_dtype])
        return limited.astype(self._plan.out_dtype)


class RequantizedAverage(Average):
    def __init__(self, plan: Plan) -> None:
        super().__init__(plan)
        self._grids = _Grids(plan)
        self._rule = plan.quantization and plan.quantization.requantizes
        is_global = all(w.kernel == w.length and not w.is_padded for w in plan.pooled_windows)
        self._adds_floats = self._rule == "float32" and not is_global

    def fold(self, slab: Array, tile: Tile) -> State:
        """ONNX Runtime adds the real values of a sliding window one by one."""
        if not self._adds_floats:
            return super().fold(slab, tile)
        sums = np.zeros(tile.shape, np.float32)
        cells = self.centred(slab)[0].astype(np.float32) * self._grids.scale
        by_axis = []
        for w, outputs, inputs in tile.axes():
            firsts = np.arange(outputs.start, outputs.stop) * w.stride - w.before - inputs.start
            taps = (
                (firsts + tap, (firsts + tap >= 0) & (firsts + tap < inputs.stop - inputs.start))
                for tap in range(w.kernel)
            )
            by_axis.append(
                [(_run(inside.nonzero()[0], 1), _run(at[inside], w.stride)) for at, inside in taps if inside.any()]
            )
        for tap in itertools.product(*by_axis):
            windows, places = zip(*tap, strict=True)
            sums[windows] += cells[places]
        return (sums,)

    def finish(self, state: State, tile: Tile, out: Result) -> None:
        grids = self._grids
        totals = state[0]
        counts = self.divisors(tile, state[1] if self.missing and not self._adds_floats else None)
        counts = counts + (counts == 0)
        if self._adds_floats:
            values = np.rint(totals / counts.astype(np.float32) / grids.out_scale + np.float32(grids.out_zero))
        elif self._rule == "float32":
            factor = grids.scale / (grids.out_scale * np.float32(self.plan.area))
            values = np.rint(totals.astype(np.float32) * factor) + grids.out_zero
        else:
            values = grids.fixed(totals, self.plan.area) if self._rule == "fixed" else grids.exact(totals, counts)
        self.deliver(grids.clipped(values), out, state[1] == 0 if len(state) > 1 else None)


def _run(places: Array, step: int) -> slice:
    return slice(places[0], places[-1] + 1, step)


class RequantizedExtreme(Reducer):
    """Picks a cell on the input's grid, and then moves it."""

    def __init__(self, plan: Plan, make: Callable[[Plan], Reducer]) -> None:
        super().__init__(plan)
        self._inner = make(replace(plan, out_dtype=plan.dtype, bounds=None))
        self._grids = _Grids(plan)

    def fold(self, slab: Array, tile: Tile) -> State:
        return self._inner.fold(slab, tile)

    def merge(self, first: State, second: State) -> State:
        return self._inner.merge(first, second)

    def finish(self, state: State, tile: Tile, out: Result) -> None:
        picked = out._replace(values=np.empty(tile.shape, self.plan.dtype))
        self._inner.finish(state, tile, picked)
        values, places = np.unique(picked.values, return_inverse=True)
        moved = self._grids.clipped(self._grids.exact(values.astype(np.int64) - self.zero, np.ones(1, np.int64)))
        blank = None if self.plan.nodata is None else picked.values == self.plan.nodata
        self.deliver(moved[places].reshape(tile.shape), out, blank)
