"""What wrong values have in common, and what an input could not have shown."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from ...base.dtypes import INTEGER_RANGES
from ...planning.layout import channel_axis, roles
from ...planning.operations import AVG, MAX, MIN
from ...planning.plan import Plan
from ..comparison import Comparison

_SPATIAL = "ZDHWL"


@dataclass
class Clues:
    """What the wrong values have in common. Each clue holds until a wrong value refutes it."""

    values: set[float] = field(default_factory=set)  # Enough of the wrong values to tell whether all are the same.
    is_at_border: bool = True
    is_delayed: bool = True  # Each wrong value is the one that belongs just before it.
    delayed: int = 0

    def see(self, comparison: Comparison, shape: Sequence[int], layout: str) -> None:
        if len(self.values) < 2:
            wrong_values = comparison.actual[comparison.is_wrong]
            self.values |= {wrong_values.min().item(), wrong_values.max().item()}
        spatial_axes = [axis for axis, role in enumerate(roles(layout)) if role in _SPATIAL] or [len(layout) - 1]
        interior = [slice(None)] * len(shape)
        for axis in spatial_axes:
            if shape[axis] > 1:
                start = comparison.region[axis].start
                interior[axis] = slice(max(1 - start, 0), max(shape[axis] - 1 - start, 0))
        self.is_at_border &= not comparison.is_wrong[tuple(interior)].any()
        self._see_delay(comparison, spatial_axes[-1])

    def _see_delay(self, comparison: Comparison, axis: int) -> None:
        is_wrong = np.moveaxis(comparison.is_wrong, axis, 0)[1:]
        actual = np.moveaxis(comparison.actual, axis, 0)[1:]
        expected_before = np.moveaxis(comparison.expected, axis, 0)[:-1]
        self.is_delayed &= np.allclose(actual[is_wrong], expected_before[is_wrong], rtol=1e-3, atol=0)
        self.delayed += int(is_wrong.sum())

    def sentences(self, extent: Sequence[tuple[int, int]], shape: Sequence[int], layout: str) -> Iterator[str]:
        names = roles(layout)
        if len(self.values) == 1:
            (value,) = self.values
            yield f"all wrong values are {f'{value:.9g}' if value else 'zero'}"
        elif self.is_delayed and self.delayed > 1:
            yield "each wrong value is that of the window before"
        if self.is_at_border and all(size > 2 for role, size in zip(names, shape, strict=True) if role in _SPATIAL):
            yield "the wrong values are only at a border"
        axis = channel_axis(layout)
        if axis is not None and extent[axis][0] and extent[axis][1] == shape[axis]:
            yield f"only the last channels are wrong, from {extent[axis][0]} on"
        if "N" in names and extent[names.index("N")][0]:
            yield "the first item of the batch is right"


def blind_spots(plan: Plan, least: float, largest: float) -> Iterator[str]:
    """The common bugs that an input could not have shown, given the least and the largest expected value."""
    low, high = INTEGER_RANGES.get(plan.dtype, (-np.inf, np.inf))
    if plan.op is MAX and low < 0 <= least and not plan.bounds:
        yield "no window is all negative, so a max that starts at 0 would pass"
    if plan.op is MIN and largest <= 0:
        yield "no window is all positive, so a min that starts at 0 would pass"
    if plan.op is AVG and max(-least, largest) * plan.area < 2**15 <= high * plan.area < np.inf:
        yield "no sum passes 16 bits, so a narrow accumulator would pass"
    lengths = [window.length for window in plan.pooled_windows]
    if len(lengths) > 1 and len(set(lengths)) == 1:
        yield "the input is square, so a kernel that mixes up height and width would pass"
