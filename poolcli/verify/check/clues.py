"""What wrong values have in common, and what an input could not have shown."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from ...base.dtypes import INTEGER_RANGES
from ...formats.header import Array
from ...planning.layout import channel_axis, roles
from ...planning.operations import AVG, MAX, MIN
from ...planning.plan import Plan
from ...planning.tiles import Region

_SPATIAL = "ZDHWL"


@dataclass
class Clues:
    """Each holds until a wrong value refutes it."""

    values: set[float] = field(default_factory=set)  # Up to two of those that were found.
    is_at_border: bool = True
    is_delayed: bool = True  # Each is the value that belongs just before it.
    delayed: int = 0

    def see(self, region: Region, wrong: Array, want: Array, got: Array, shape: Sequence[int], layout: str) -> None:
        found = got[wrong]
        if len(self.values) < 2:
            self.values |= {found.min().item(), found.max().item()}
        space = [axis for axis, role in enumerate(roles(layout)) if role in _SPATIAL] or [len(layout) - 1]
        inner = [slice(None)] * len(shape)
        for axis in (axis for axis in space if shape[axis] > 1):
            inner[axis] = slice(max(1 - region[axis].start, 0), max(shape[axis] - 1 - region[axis].start, 0))
        self.is_at_border &= not wrong[tuple(inner)].any()
        wrong, want, got = (np.moveaxis(values, space[-1], 0) for values in (wrong, want, got))
        self.is_delayed &= np.allclose(got[1:][wrong[1:]], want[:-1][wrong[1:]], 1e-3, 0)
        self.delayed += int(wrong[1:].sum())

    def sentences(self, extent: Sequence[tuple[int, int]], shape: Sequence[int], layout: str) -> Iterator[str]:
        names = roles(layout)
        if len(self.values) == 1:
            (value,) = self.values
            yield f"all wrong values are {f'{value:.9g}' if value else 'zero'}"
        elif self.is_delayed and self.delayed > 1:
            yield "each wrong value is that of the window before"
        if self.is_at_border and all(size > 2 for role, size in zip(names, shape, strict=True) if role in _SPATIAL):
            yield "the wrong values are only at a border"
        if (axis := channel_axis(layout)) is not None and extent[axis][0] and extent[axis][1] == shape[axis]:
            yield f"only the last channels are wrong, from {extent[axis][0]} on"
        if "N" in names and extent[names.index("N")][0]:
            yield "the first item of the batch is right"


def blind_spots(plan: Plan, least: float, most: float) -> Iterator[str]:
    """`least` and `most` are among the expected values."""
    low, high = INTEGER_RANGES.get(plan.dtype, (-np.inf, np.inf))
    if plan.op is MAX and low < 0 <= least and not plan.bounds:
        yield "no window is all negative, so a max that starts at 0 would pass"
    if plan.op is MIN and most <= 0:
        yield "no window is all positive, so a min that starts at 0 would pass"
    if plan.op is AVG and max(-least, most) * plan.area < 2**15 <= high * plan.area < np.inf:
        yield "no sum passes 16 bits, so a narrow accumulator would pass"
    lengths = [w.length for w in plan.pooled_windows]
    if len(lengths) > 1 and len(set(lengths)) == 1:
        yield "the input is square, so a kernel that mixes up height and width would pass"
