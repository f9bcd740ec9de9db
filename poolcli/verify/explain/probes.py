"""Testing thousands of windows at once against single values of the output.

A window is a mask on each axis, so a sum or a count under every combination of windows is a few
matrix products. Each family of operations turns those into a test that its true window must pass.
"""

import math
from collections.abc import Callable, Sequence
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from ...engine.taps import Array
from ...planning.operations import AVG, LP, MAX, MEDIAN, MIN, MODE, SUM, Operation
from ...planning.windows import Windows
from .candidates import oddness


class Family(NamedTuple):
    op: Operation
    norm: float | None = None
    any_divisor: bool = False  # A sum also stands for its quotient by any whole number.
    signed: bool = False  # As in torch's lp, which takes no absolute value.
    quantized: bool = False  # An average whose padding holds an unknown zero point.


class Probe(NamedTuple):
    """One value of the output, and the channel of the input that it came from."""

    plane: Array
    position: tuple[int, ...]
    value: float
    tolerance: float
    is_extreme: bool  # It is an end of its dtype's range, as a window of only padding can give.
    zero: float = 0  # The stored value of a real 0.
    nodata: float | None = None


def _outer(factors: Sequence[Array]) -> Array:
    return reduce(np.multiply.outer, factors)


class _Ranks(NamedTuple):
    """Where a value stands among the cells of each combination of windows."""

    above: Array
    hits: Array
    in_padding: Array  # Whether padding with zeros could have given it.

    @property
    def is_top(self) -> Array:
        return np.asarray((self.above == 0) & ((self.hits > 0) | self.in_padding))


class _Reference(NamedTuple):
    """The first probe of a sum. Every later value must stand in the same ratio to its sum."""

    sums: Array
    value: float
    tolerance: float


class _Neighbourhood:
    """The cells near a probe, and each candidate's mask over them."""

    def __init__(self, probe: Probe, tables: Sequence[Array]) -> None:
        self.masks = []
        self._kernels = []
        self._whole_ends = []
        region = []
        for table, index, length in zip(tables, probe.position, probe.plane.shape, strict=True):
            kernel, stride, dilation, before = table.T
            start = index * stride - before
            stop = start + dilation * (kernel - 1) + 1
            near = np.arange(max(start.min(), 0), min(stop.max(), length))
            offset = near - start[:, None]
            mask = (offset >= 0) & (near < stop[:, None]) & (offset % dilation[:, None] == 0)
            used = mask.any(axis=0)
            self.masks.append(mask[:, used].astype(np.float64))
            region.append(near[used])
            self._kernels.append(kernel)
            self._whole_ends.append(stop <= length)
        cells = probe.plane[np.ix_(*region)].astype(np.float64)
        self.present = np.isfinite(cells) if probe.nodata is None else np.isfinite(cells) & (cells != probe.nodata)
        self.cells = np.where(self.present, cells - probe.zero, 0)

    def total(self, values: Array) -> Array:
        """The sum of the values of present cells, under every combination of windows."""
        sums = np.where(self.present, values, 0.0)
        for mask in self.masks:
            sums = np.tensordot(sums, mask, (0, 1))
        return sums

    def ranks(self, cells: Array, value: float, tolerance: float) -> _Ranks:
        in_padding = self.real < self.area if abs(value) <= tolerance else np.array(False)
        return _Ranks(self.total(cells > value + tolerance), self.total(np.abs(cells - value) <= tolerance), in_padding)

    @cached_property
    def real(self) -> Array:
        return _outer([mask.sum(axis=1) for mask in self.masks]) if self.present.all() else self.total(np.ones(1))

    @cached_property
    def area(self) -> Array:
        return _outer(self._kernels)

    @cached_property
    def overhangs(self) -> Array:
        return ~_outer(self._whole_ends)


class Sieve:
    """The combinations of windows that could still be a family's."""

    def __init__(self, family: Family, stored_op: Operation, candidates: Sequence[Sequence[Windows]]) -> None:
        self.family = family
        self._test = _TESTS[stored_op]
        self._candidates = [list(axis) for axis in candidates]
        self._tables = [np.array([(w.kernel, w.stride, w.dilation, w.before) for w in axis]) for axis in candidates]
        self.alive = np.ones([len(axis) for axis in candidates], bool)
        self._reference: _Reference | None = None

    def passes(self, probe: Probe) -> Array:
        near = _Neighbourhood(probe, self._tables)
        value = probe.value - probe.zero
        with np.errstate(all="ignore"):
            passed = self._test(self, near, value, probe.tolerance)
        return np.where(near.real == 0, probe.is_extreme or abs(value) <= probe.tolerance, passed)

    def apply(self, probe: Probe) -> bool:
        """Drop the windows that fail a probe, and say whether any are left."""
        self.alive &= self.passes(probe)
        if not self.alive.any():
            return False
        axes = range(self.alive.ndim)
        kept = [np.flatnonzero(self.alive.any(axis=tuple(other for other in axes if other != axis))) for axis in axes]
        self.alive = self.alive[np.ix_(*kept)]
        self._candidates = [[axis[i] for i in some] for axis, some in zip(self._candidates, kept, strict=True)]
        self._tables = [table[some] for table, some in zip(self._tables, kept, strict=True)]
        if self._reference:
            self._reference = self._reference._replace(sums=self._reference.sums[np.ix_(*kept)])
        return True

    def take_plainest(self, merit: Array | float = 0) -> tuple[Windows, ...] | None:
        """Remove and give the plainest survivor. A higher `merit` counts before plainness."""
        if not self.alive.any():
            return None
        oddities = [np.array([oddness(window) for window in axis]) for axis in self._candidates]
        cost = reduce(np.add.outer, oddities) - 1000.0 * merit
        for column in range(4):  # Most layers are square.
            values = np.ix_(*(table[:, column] for table in self._tables))
            cost = cost + sum(other != values[0] for other in values[1:])
        place = np.unravel_index(np.where(self.alive, cost, np.inf).argmin(), cost.shape)
        self.alive[place] = False
        return tuple(axis[i] for axis, i in zip(self._candidates, place, strict=True))

    def _largest(self, near: _Neighbourhood, value: float, tolerance: float) -> Array:
        return near.ranks(near.cells, value, tolerance).is_top

    def _smallest(self, near: _Neighbourhood, value: float, tolerance: float) -> Array:
        return near.ranks(-near.cells, -value, tolerance).is_top

    def _middle(self, near: _Neighbourhood, value: float, tolerance: float) -> Array:
        above, hits, _ = near.ranks(near.cells, value, tolerance)
        below = near.real - above - hits
        zeros = near.area - near.real
        with_zeros = np.maximum(above + zeros * (value < -tolerance), below + zeros * (value > tolerance))
        return np.asarray((2 * np.maximum(above, below) <= near.real) | (2 * with_zeros <= near.area))

    def _commonest(self, near: _Neighbourhood, value: float, tolerance: float) -> Array:
        above, hits, in_padding = near.ranks(near.cells, value, tolerance)
        passed = (hits > 1) | ((hits == 1) & (above + 1 == near.real))
        rivals, counts = np.unique(near.cells, return_counts=True)
        for rival in rivals[np.argsort(-counts)[: min((counts > 1).sum(), 4)]]:
            passed &= near.total(near.cells == rival) <= hits
        return np.asarray(passed | in_padding)

    def _average(self, near: _Neighbourhood, value: float, tolerance: float) -> Array:
        sums = near.total(near.cells)
        by_real = sums / near.real - value
        by_area = sums / near.area - value
        passed: Array = (np.abs(by_real) <= tolerance) | (np.abs(by_area) <= tolerance)
        # Counting the padding but not the overhang gives a value between the two.
        passed |= (by_real * by_area < 0) & (near.overhangs | ~near.present.all())
        return passed | (near.real < near.area) if self.family.quantized else passed

    def _multiple(self, near: _Neighbourhood, value: float, tolerance: float) -> Array:
        sums = near.total(near.cells)
        self._reference = self._reference or _Reference(sums, value, tolerance)
        first = self._reference
        slack = tolerance * np.abs(first.sums) + first.tolerance * np.abs(sums)
        passed: Array = np.abs(sums * first.value - first.sums * value) <= slack
        # The divisor is a whole number, so the sum is no smaller than the value.
        return passed & (np.abs(sums) >= abs(value) - tolerance)

    def _norm(self, near: _Neighbourhood, value: float, tolerance: float) -> Array:
        power = self.family.norm or 2
        if power == math.inf:
            return near.ranks(np.abs(near.cells), value, tolerance).is_top
        sums = near.total((near.cells if self.family.signed else np.abs(near.cells)) ** power)
        low, high = (
            np.sign(edge) * np.abs(np.float64(edge)) ** power for edge in (value - tolerance, value + tolerance)
        )
        # torch scales up a window with overhang.
        scaled = np.where(near.overhangs, sums * near.area / near.real, sums)
        passed: Array = ((sums >= low) | (scaled >= low)) & ((sums <= high) | (scaled <= high))
        return passed


# `explain` searches for these operations.
_TESTS: dict[Operation, Callable[[Sieve, _Neighbourhood, float, float], Array]] = {
    MAX: Sieve._largest,
    MIN: Sieve._smallest,
    MEDIAN: Sieve._middle,
    MODE: Sieve._commonest,
    AVG: Sieve._average,
    SUM: Sieve._multiple,
    LP: Sieve._norm,
}
