"""avg, plain or weighted by alpha."""

from functools import cached_property

import numpy as np

from ...base.dtypes import INTEGER_RANGES
from ...planning.operations import AVG
from ...planning.plan import Plan
from ...planning.tiles import Tile
from ..arithmetic import EXACT_IN_FLOAT32, EXACT_IN_FLOAT64, divide_integers, largest_size, peak
from ..cells import as_numbers
from ..taps import Array, Averaged, Division, DType
from .base import Reducer, Reducers, Result, State
from .sums import Sum


class Average(Sum):
    @cached_property
    def is_plain(self) -> bool:
        """Whether the kernels may divide by themselves."""
        plan = self.plan
        if plan.out_dtype != plan.dtype or plan.settings.divisor or plan.settings.accumulator or plan.quantization:
            return False
        if self.missing:  # They hold the blank as a float.
            return self.dtype.kind == "f" or abs(self.missing.blank) < EXACT_IN_FLOAT64
        return self.dtype.kind == "f" or not self.may_be_empty

    @cached_property
    def passes_mask_on(self) -> bool:
        """Whether the input has a mask that the kernels can read as it is."""
        plan = self.plan
        dtype = np.dtype(self.plan.dtype)
        if not plan.mask or plan.nodata is not None or plan.skip_nan or plan.joint:
            return False
        is_usual = dtype.char in "bBhHf" and largest_size(dtype) * plan.area < EXACT_IN_FLOAT64
        return is_usual and self.is_plain and not self.may_be_empty

    @cached_property
    def is_one_pass(self) -> bool:
        is_exact = largest_size(self.dtype) * self.plan.area < EXACT_IN_FLOAT64
        return self.passes_mask_on or (self.is_plain and self.unconverted and is_exact)

    @property
    def single_step(self) -> Division | None:
        is_simple = self.is_one_pass and self.unconverted and not (self.missing or self.plan.joint)
        return self.division(self.dtype, largest_size(self.dtype)) if is_simple else None

    def division(self, dtype: DType, bound: int) -> Division:
        is_small = bound * self.plan.area < EXACT_IN_FLOAT32
        return Division(self.plan.counted, self.plan.rounding, self.accumulator(dtype, bound), is_small)

    def shortcut(self, slab: Array, tile: Tile, out: Result) -> bool:
        if not (self.is_plain and slab.size):
            return False
        bound = largest_size(slab.dtype)
        if bound * self.plan.area >= EXACT_IN_FLOAT64:
            bound = peak(slab)
            if bound * self.plan.area >= EXACT_IN_FLOAT64:
                return False
        means = out.values if self.unconverted else np.empty(out.values.shape, slab.dtype)
        cells, target = (array.view(np.int64) if slab.dtype == np.uint64 else array for array in (slab, means))
        outcome = self.kernels.average(cells, tile, self.division(cells.dtype, bound), self.missing, target)
        if outcome is Averaged.NOT_DONE or (outcome is Averaged.LOOKS_MISSING and not self.unconverted):
            return False
        self.hit_nodata |= outcome is Averaged.LOOKS_MISSING
        if not self.unconverted:
            self.deliver(means, out, means == self.missing.value if self.missing.value is not None else None)
        return True

    def masked_shortcut(self, slab: Array, tile: Tile, out: Result) -> bool:
        if not self.passes_mask_on:
            return False
        cells = as_numbers(np.asarray(slab), self.kernels)
        mask = np.ma.getmaskarray(slab).view(np.uint8)
        division = self.division(cells.dtype, largest_size(cells.dtype))
        assert out.blank is not None
        return self.kernels.average_under_mask(cells, mask, tile, division, out.values, out.blank)

    def finish(self, state: State, tile: Tile, out: Result) -> None:
        present = state[1] if self.missing else None
        divisors = self.divisors(tile, present)
        blank = (divisors if present is None else present) == 0
        means = self.quotients(self.totals(state), divisors + (divisors == 0), out.values.dtype)
        if self.plan.settings.accumulator and out.values.dtype.kind in "iu":
            means = means.astype(np.int64).astype(out.values.dtype)  # A cast in C keeps the low bits.
        self.deliver(means, out, blank)

    def quotients(self, totals: Array, divisors: Array, dtype: DType) -> Array:
        """Unrounded for a float result or input; otherwise whole numbers."""
        quantization = self.plan.quantization
        if dtype.kind == "f" or totals.dtype.kind == "f":
            single = dtype.char in "ef" and not quantization
            least = np.float32 if single else np.float64
            real = np.float64 if totals.dtype == object else np.promote_types(totals.dtype, least)
            means: Array = totals.astype(real, copy=False) / divisors.astype(real, copy=False)
        elif quantization and quantization.shift:
            return self._as_torch_quantizes(totals, divisors, quantization.shift)
        else:
            means = divide_integers(totals, divisors, self.plan.rounding)
        return means + np.array([self.zero]) if self.zero else means

    def _as_torch_quantizes(self, totals: Array, divisors: Array, shift: str) -> Array:
        if shift == "stored":
            totals = totals + self.zero * divisors.astype(np.int64)
        means = totals.astype(np.float32) * (np.float32(1) / divisors.astype(np.float32))
        zero = np.float32(0 if shift == "stored" else self.zero)
        stored: Array = np.rint(means + zero) if shift == "before" else np.rint(means) + zero
        return stored.clip(*INTEGER_RANGES[self.plan.dtype])


class AlphaAverage(Average):
    """Colours count in proportion to their alpha, so transparent pixels lend none. Without any, the colour is 0."""

    @cached_property
    def is_one_pass(self) -> bool:
        is_picture = self.dtype.char in "BH" and self.plan.joint_axis == len(self.plan.windows) - 1
        is_exact = largest_size(self.dtype) ** 2 * self.plan.area < EXACT_IN_FLOAT64
        return is_picture and is_exact and self.is_plain and self.unconverted and not self.missing

    def shortcut(self, slab: Array, tile: Tile, out: Result) -> bool:
        division = self.division(slab.dtype, largest_size(slab.dtype) ** 2)
        return self.is_one_pass and self.kernels.average_by_alpha(slab, tile, division, out.values)

    def fold(self, slab: Array, tile: Tile) -> State:
        wide = "d" if slab.dtype.kind == "f" else f"{slab.dtype.kind}{2 * slab.itemsize}" if slab.itemsize < 8 else "O"
        counts = (self.present(slab, tile, self.missing),) if self.missing else ()
        weighted = (np.where(self.missing.mask(slab), 0, slab) if self.missing else slab).astype(wide)
        *colours, alpha = np.moveaxis(weighted, self.plan.joint_axis or 0, 0)
        for colour in colours:
            colour *= alpha
        return self.total(weighted, tile), *counts

    def finish(self, state: State, tile: Tile, out: Result) -> None:
        totals = self.totals(state)
        axis = self.plan.joint_axis or 0
        present = state[1] if self.missing else None
        divisors = np.empty_like(totals)
        *colours, alpha = np.moveaxis(divisors, axis, 0)
        for colour in colours:
            colour[...] = np.moveaxis(totals, axis, 0)[-1]
        alpha[...] = np.moveaxis(np.broadcast_to(self.divisors(tile, present), totals.shape), axis, 0)[-1]
        means = self.quotients(totals, divisors + (divisors == 0), out.values.dtype)
        self.deliver(means, out, None if present is None else present == 0)


def _average(plan: Plan) -> Reducer:
    return AlphaAverage(plan) if plan.joint else Average(plan)


REDUCERS: Reducers = {AVG: _average}
