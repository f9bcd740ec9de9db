"""The kinds of values on which a kernel's bugs show."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...base.dtypes import BFLOAT16, INTEGER_RANGES, is_float
from ...engine.taps import along
from ...formats.header import Array
from ...planning.operations import AVG, MAX, Scale
from ...planning.plan import Plan
from ..check.expectations import has_coarse_sums, narrow_sums


class _Bounds(NamedTuple):
    low: float
    high: float


def _integer_bounds(plan: Plan, dtype: str) -> _Bounds:
    """The range of the cells on which no right kernel overflows."""
    low, high = map(float, INTEGER_RANGES[dtype])
    if plan.op.makes_new_values:  # A right kernel may add in 32 bits, or in 64 if its cells have 32.
        largest = 2 ** (31 if high < 2**16 else 62) // (4 * plan.area)
        if plan.op.scale is Scale.MAGNITUDE:  # A norm must fit the dtype of its cells.
            largest = min(largest, int(high / plan.area ** (1 / plan.norm)))
        low = max(low, -largest)
        high = min(high, largest)
    if high > 2**53:  # As a float, it may have been rounded up past the dtype's range.
        high = min(high, math.nextafter(high, 0))
    return _Bounds(low, high)


def _float_bounds(plan: Plan, dtype: str) -> _Bounds:
    """The range of the cells on which no right kernel overflows, and for which the operation is defined."""
    high = 2.0**127 if dtype == BFLOAT16 else float(np.finfo(dtype).max)
    if plan.op.makes_new_values:
        has_powers = plan.op.scale in (Scale.MAGNITUDE, Scale.SPREAD) and math.isfinite(plan.norm)
        power = max(plan.norm, 1) if has_powers else 1
        high = (high / (8 * plan.area)) ** (1 / power) / 2
    if dtype == "float16" and plan.op is AVG and not (narrow_sums(plan) or plan.settings.divisor):
        high = 2.0**15  # The sums are wider than the cells, so only the mean has to fit.
    takes_no_absolute_value = plan.scaled_norm and plan.norm % 2
    return _Bounds(0 if takes_no_absolute_value else -high, high)


class Values:
    """Draws the cells of one case."""

    def __init__(self, plan: Plan, dtype: str, random: np.random.Generator) -> None:
        self._plan = plan
        self._shape = plan.shape
        self._random = random
        self._is_float = is_float(dtype)
        self._zero = plan.settings.zero_point or 0
        bounds = _float_bounds(plan, dtype) if self._is_float else _integer_bounds(plan, dtype)
        self._low, self._high = bounds
        self._usual = _Bounds(max(bounds.low, -8), min(bounds.high, 8)) if self._is_float else bounds

    def _between(self, low: float, high: float) -> Array:
        low, high = (min(max(bound, self._low), self._high) for bound in (low, high))
        share = self._random.random(self._shape)
        if self._is_float:
            return low * (1 - share) + high * share
        return np.minimum(np.floor(low + (high - low + 1) * share), high)

    def random(self) -> Array:
        return self._between(*self._usual)

    def negative(self) -> Array:
        return self._between(self._usual.low, -1 if self._usual.low < 0 else (self._zero or 4) - 1)

    def positive(self) -> Array:
        return self._between(self._usual.high / 2, self._usual.high)

    def small(self) -> Array:
        return np.rint(self._between(self._zero - 2, self._zero + 2))

    def near_zero(self) -> Array:
        return self._between(-1e-3, 1e-3) if self._is_float else self._between(-3, 3)

    def lowest(self) -> Array:
        return np.full(self._shape, self._low)

    def highest(self) -> Array:
        return np.full(self._shape, self._high)

    def extremes(self) -> Array:
        return self._random.choice([self._low, self._high], self._shape)

    def very_negative(self) -> Array:
        return self._between(self._low, self._low * 0.9 + 2)

    def rising(self) -> Array:
        return np.sort(self.random(), None).reshape(self._shape)

    def falling(self) -> Array:
        return np.flip(self.rising())

    def sparse(self) -> Array:
        return np.where(self._random.random(self._shape) < 0.03, self._usual.high, self._usual.low / 2 // 1)

    def _in_half_the_windows(self) -> Array:
        """Marks at least one cell, and so many that about half of the windows have a mark."""
        draws = self._random.random(self._shape)
        marks: Array = draws <= max(1 - 0.5 ** (1 / self._plan.area), draws.min())
        return marks

    def nan(self) -> Array:
        cells = np.where(self._in_half_the_windows(), np.nan, self.random())
        if math.prod(self._plan.counts) > 2:  # The first window then holds nothing else.
            cells[tuple(window.reads(slice(0, 1)) for window in self._plan.windows)] = np.nan
        return cells

    def infinite(self) -> Array:
        """In a max or min, half of the windows hold only the infinity that loses."""
        if self._plan.op.is_extreme:
            return np.where(self._in_half_the_windows(), self.random(), -np.inf if self._plan.op is MAX else np.inf)
        return np.where(self._in_half_the_windows(), np.inf, self.random())

    def _one_in_each_window(self, is_last: bool = False) -> Array:
        """Marks cells that lie a window apart. Each channel and item has them in places of its own."""
        plan = self._plan
        others = [1 if axis in plan.pooled else size for axis, size in enumerate(self._shape)]
        marks = np.ones(self._shape, bool)
        for axis in plan.pooled:
            length = self._shape[axis]
            period = min(plan.windows[axis].span, length)
            first = (length - 1) % period if is_last else self._random.integers(0, period, others)
            marks &= along(axis, len(self._shape), np.arange(length)) % period == first
        return marks

    def _exact(self, marks: Array) -> Array:
        """Powers of two, whose sums are exact in 16 bits. They are large, so that a mean is not subnormal."""
        powers = self._random.integers(4, 7, self._shape)
        return np.where(marks, 2.0**powers, 0)

    def lone(self) -> Array:
        return self._exact(self._one_in_each_window())

    def last(self) -> Array:
        return self._exact(self._one_in_each_window(is_last=True))

    def few(self) -> Array:
        return self._exact(np.logical_or.reduce([self._one_in_each_window() for _ in range(4)]))


class Pattern(NamedTuple):
    purpose: str
    draw: Callable[[Values], Array]


PATTERNS = {
    "random": Pattern("cells of every size", Values.random),
    "negative": Pattern("every window is all negative, or low", Values.negative),
    "positive": Pattern("large cells, whose sums overflow a narrow accumulator", Values.positive),
    "ties": Pattern("ties, and means that fall on a half", Values.small),
    "tiny": Pattern("cells near 0", Values.near_zero),
    "lowest": Pattern("every cell is the lowest value", Values.lowest),
    "highest": Pattern("every cell is the highest value", Values.highest),
    "extremes": Pattern("the lowest and the highest value side by side", Values.extremes),
    "deep": Pattern("cells near the lowest value", Values.very_negative),
    "rising": Pattern("the last cell of each window is its largest", Values.rising),
    "falling": Pattern("the first cell of each window is its largest", Values.falling),
    "sparse": Pattern("lone peaks, so that each cell of a window matters", Values.sparse),
}

# For sums whose rounding could hide a fault in the cases above.
EXACT_PATTERNS = {
    "lone": Pattern("one cell in each window, so that no sum rounds", Values.lone),
    "last": Pattern("only the last cell, and those a window before it", Values.last),
    "few": Pattern("a few cells in each window, whose sums are exact", Values.few),
}

NON_FINITE_PATTERNS = {
    "nan": Pattern("NaN in half of the windows", Values.nan),
    "infinite": Pattern("infinity in half of the windows", Values.infinite),
}


def patterns_for(plan: Plan) -> list[str]:
    """The patterns for a layer. A kernel may do anything with NaN and infinity, unless the call says what is right."""
    settings = plan.settings
    names = list(PATTERNS)
    if has_coarse_sums(plan):
        names += EXACT_PATTERNS
    if not (is_float(plan.dtype) and is_float(plan.out_dtype)):
        return names
    # ONNX leaves NaN in a max open, and the frameworks that skip it do not do so in all of their kernels.
    is_left_open = plan.skip_nan or (settings.like == "onnx" and plan.op is MAX)
    is_promised = bool(settings.like) and not is_left_open
    if settings.nan or is_promised:
        names.append("nan")
    if is_promised:
        names.append("infinite")
    return names
