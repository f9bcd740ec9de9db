"""Comparing a whole output tile by tile, and keeping only a summary of where it is wrong."""

import math
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from ...engine.threads import run_all
from ...formats.header import Array
from ...formats.protocol import Source
from ...planning.layout import channel_axis, plane_axes
from ...planning.tiles import Region
from ..comparison import Comparison, Difference, Drift, compare
from ..tolerance import Tolerance
from .clues import Clues
from .expectations import Expectation, Piece

_MAP_SIDE = 512
_SHARP_ROOM = 0.0125  # With less room than this, a right output that is scaled by 3% must fail.


def map_axes(layout: str) -> list[tuple[int, ...]]:
    """The pairs of axes over which errors are drawn: the plane, and the items against the channels."""
    plane = tuple(plane_axes(layout))
    others = [axis for axis in range(len(layout)) if axis not in plane]
    if not others:
        return [plane]
    others.sort(key=lambda axis: (axis == channel_axis(layout), -axis))
    return [plane, tuple(sorted(others[-2:]))]


def _largest_on(errors: Array, axes: Sequence[int]) -> Array:
    other_axes = tuple(axis for axis in range(errors.ndim) if axis not in axes)
    return np.asarray(errors.max(other_axes))


@dataclass
class Mismatch:
    layout: str
    shape: tuple[int, ...]
    differing: int = 0
    max_error: float = 0
    first: Difference | None = None
    worst: Difference | None = None
    extent: list[tuple[int, int]] = field(default_factory=list)
    maps: dict[tuple[int, ...], Array] = field(default_factory=dict)  # For each of `map_axes`, the largest errors.
    drift: Drift = field(default_factory=Drift)
    is_sharp: bool = False  # Whether some value is held so tightly that an error of a few per cent would show.
    # These two sums are kept only until a sharp value is met.
    squared_errors: float = 0
    squared_values: float = 0
    least_expected: float = math.inf
    largest_expected: float = -math.inf
    clues: Clues = field(default_factory=Clues)

    @property
    def is_conclusive(self) -> bool:
        """However much the tolerance allows, an output that lies close to the expected one has not used that room."""
        return self.is_sharp or self.squared_errors <= _SHARP_ROOM**2 * self.squared_values

    def add(self, comparison: Comparison) -> None:
        """Take in the wrong values of one tile. The tiles may come in any order."""
        excess = comparison.excess
        if excess is None:
            return
        self.differing += comparison.differing
        first = comparison.first
        if self.first is None or list(first.index) < list(self.first.index):
            self.first = first
        worst = comparison.at_largest(excess)
        error = float(excess.max())
        if self.worst is None or (-error, list(worst.index)) < (-self.max_error, list(self.worst.index)):
            self.worst = worst
            self.max_error = error
        self._widen_extent(comparison.region, excess)
        self._draw(comparison.region, excess)
        self.clues.see(comparison, self.shape, self.layout)

    def _widen_extent(self, region: Region, excess: Array) -> None:
        extent = []
        for axis, part in enumerate(region):
            wrong_places = np.flatnonzero(_largest_on(excess, [axis])) + part.start
            start = int(wrong_places[0])
            stop = int(wrong_places[-1]) + 1
            old_start, old_stop = self.extent[axis] if self.extent else (start, stop)
            extent.append((min(start, old_start), max(stop, old_stop)))
        self.extent = extent

    def _draw(self, region: Region, excess: Array) -> None:
        for axes in map_axes(self.layout):
            sides = [min(self.shape[axis], _MAP_SIDE) for axis in axes]
            pixels = [
                np.arange(region[axis].start, region[axis].stop) * side // self.shape[axis]
                for axis, side in zip(axes, sides, strict=True)
            ]
            error_map = self.maps.setdefault(axes, np.zeros(sides))
            np.maximum.at(error_map, np.ix_(*pixels), _largest_on(excess, axes))


def _is_sharp(piece: Piece, tolerance: Tolerance) -> bool:
    """Whether the tolerance holds some value tightly. One that the user set only has to catch zeros."""
    if tolerance.is_exact:
        return True
    cell_sizes = piece.cell_sizes() if tolerance.cell_rtol else 0
    share = _SHARP_ROOM if tolerance.unit else 1
    visible_errors = share * np.abs(piece.values.astype(np.float64))
    return bool((tolerance.room(piece.values, cell_sizes) < visible_errors).any())


def _squares(comparison: Comparison) -> tuple[float, float]:
    """The sums of the squares of the errors and of the expected values, where those are finite."""
    is_finite = np.isfinite(comparison.expected)
    values = comparison.expected[is_finite].astype(np.float64)
    errors = comparison.actual[is_finite] - values
    return float(np.square(errors).sum()), float(np.square(values).sum())


def assess(expectation: Expectation, output: Source, tolerance: Tolerance) -> Mismatch:
    mismatch = Mismatch(expectation.facts.output_layout, expectation.shape)
    regions = expectation.regions()
    lock = threading.Lock()

    def assess_region(region: Region) -> None:
        piece = expectation.piece(region, max(expectation.threads // len(regions), 1))
        piece = piece._replace(cell_sizes=cache(piece.cell_sizes))
        drift = Drift()
        comparison = compare(
            piece.values, expectation.read(output, region, piece.values), region, tolerance, piece.cell_sizes, drift
        )
        with np.errstate(all="ignore"):
            is_sharp = mismatch.is_sharp or _is_sharp(piece, tolerance)
            squared_errors, squared_values = (0, 0) if is_sharp else _squares(comparison)
            least = np.fmin.reduce(piece.values, None).item()
            largest = np.fmax.reduce(piece.values, None).item()
        with lock:
            mismatch.drift.join(drift)
            mismatch.is_sharp |= is_sharp
            mismatch.squared_errors += squared_errors
            mismatch.squared_values += squared_values
            mismatch.least_expected = min(mismatch.least_expected, least)
            mismatch.largest_expected = max(mismatch.largest_expected, largest)
            mismatch.add(comparison)

    run_all(assess_region, regions, expectation.threads)
    return mismatch
