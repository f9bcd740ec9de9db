"""Comparing an output with its expectation, and keeping only a summary of where they differ."""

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
from ..tolerance import Tolerance, distance
from .clues import Clues
from .expectations import Expectation, Piece

_VALUES_AT_ONCE = 1 << 16  # The temporaries then stay in the cache.
_SAMPLED = 1 << 13  # This many values of each such run are enough to show a common factor.
_MAP_SIDE = 512
_SEEN = 0.0125  # With less room than this, a right output that is scaled by 3% must fail.


@dataclass(frozen=True)
class Difference:
    index: Sequence[int]
    expected: float
    found: float


@dataclass
class Drift:
    """The sums for a least-squares fit of the errors to the expected values, which shows if all are off by a factor."""

    errors: float = 0  # The sum of error * error.
    both: float = 0  # The sum of error * value.
    values: float = 0  # The sum of value * value.
    count: int = 0
    outward: float = 0  # The sum of the errors, each with the sign that it has seen from 0.

    def add(self, errors: Array, values: Array) -> None:
        sums = [float(np.einsum("i,i", a, b)) for a, b in ((errors, errors), (errors, values), (values, values))]
        if np.isfinite(sums).all():
            self.join(Drift(sums[0], sums[1], sums[2], len(values), float(np.einsum("i,i", errors, np.sign(values)))))

    def join(self, other: "Drift") -> None:
        self.errors, self.both = self.errors + other.errors, self.both + other.both
        self.values, self.count = self.values + other.values, self.count + other.count
        self.outward += other.outward

    @property
    def is_one_sided(self) -> bool:
        """Whether the errors lean one way, as those of rounding to the nearest do not."""
        return self.outward**2 > self.errors * max(self.count / 4, 16)

    @property
    def factor(self) -> float | None:
        """The factor on every value that accounts for nearly all of the errors, if one does."""
        if self.count < 3 or not self.values:
            return None
        slope = self.both / self.values
        return 1 + slope if 9 * (self.errors - slope * self.both) < self.errors else None


def excess(piece: Piece, found: Array, tolerance: Tolerance, drift: Drift) -> Array | None:
    """The error of each value that is out of tolerance, and 0 for the others. None if there is none."""
    wanted, given = piece.values.reshape(-1), np.asarray(found).reshape(-1)
    sizes, errors = cache(lambda: piece.sizes().reshape(-1)), None
    real = np.result_type(wanted, given, np.float32)
    for part in (slice(start, start + _VALUES_AT_ONCE) for start in range(0, len(wanted), _VALUES_AT_ONCE)):
        want, got = wanted[part], given[part]
        if not (want != got).any():
            continue
        size = sizes()[part].astype(real, copy=False) if tolerance.share else np.zeros(1, real)
        if tolerance.rtol and want.dtype.kind == "f":
            change = got - want.astype(real, copy=False)
            drift.add(change[:_SAMPLED], want[:_SAMPLED].astype(real, copy=False))
            if (np.abs(change, out=change) <= tolerance.share * size).all() and change.max() < np.inf:
                continue  # A shortcut for right kernels.
        if (wrong := tolerance.rejects(want, got, size)).any():
            errors = np.zeros(len(wanted)) if errors is None else errors
            errors[part][wrong] = distance(want[wrong], got[wrong])
    return None if errors is None else errors.reshape(piece.values.shape)


def map_axes(layout: str) -> list[tuple[int, ...]]:
    """The pairs of axes over which errors are drawn: the plane, and the items against the channels."""
    plane = tuple(plane_axes(layout))
    others = (axis for axis in range(len(layout)) if axis not in plane)
    rest = tuple(sorted(others, key=lambda axis: (axis == channel_axis(layout), -axis)))[-2:]
    return [plane, tuple(sorted(rest))] if rest else [plane]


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
    # Until one is, the sums of the squares of the errors and of the expected values.
    squared_errors: float = 0
    squared_values: float = 0
    expected: tuple[float, float] = (math.inf, -math.inf)  # The least and the largest value.
    clues: Clues = field(default_factory=Clues)

    @property
    def is_conclusive(self) -> bool:
        """However much the tolerance allows, an output that lies close to the expected one has not used that room."""
        return self.is_sharp or self.squared_errors <= _SEEN**2 * self.squared_values

    def add(self, region: Region, errors: Array, want: Array, got: Array) -> None:
        def at(flat: np.intp) -> Difference:
            place = np.unravel_index(flat, errors.shape)
            index = [int(i) + part.start for i, part in zip(place, region, strict=True)]
            return Difference(index, want[place].item(), got[place].item())

        def largest_on(axes: Sequence[int]) -> Array:
            return np.asarray(errors.max(tuple(axis for axis in range(errors.ndim) if axis not in axes)))

        self.differing += int(np.count_nonzero(errors))
        first, worst, error = at((errors > 0).argmax()), at(errors.argmax()), float(errors.max())
        if self.first is None or list(first.index) < list(self.first.index):
            self.first = first
        if self.worst is None or (-error, list(worst.index)) < (-self.max_error, list(self.worst.index)):
            self.worst, self.max_error = worst, error
        hit = [np.flatnonzero(largest_on([axis])) + part.start for axis, part in enumerate(region)]
        own = [(int(places[0]), int(places[-1]) + 1) for places in hit]
        self.extent = [(min(a, c), max(b, d)) for (a, b), (c, d) in zip(own, self.extent or own, strict=True)]
        for axes in map_axes(self.layout):
            sides = [min(self.shape[axis], _MAP_SIDE) for axis in axes]
            bins = (
                np.arange(region[axis].start, region[axis].stop) * side // self.shape[axis]
                for axis, side in zip(axes, sides, strict=True)
            )
            np.maximum.at(self.maps.setdefault(axes, np.zeros(sides)), np.ix_(*bins), largest_on(axes))


def _is_sharp(piece: Piece, tolerance: Tolerance) -> bool:
    """See `Mismatch`. A user's own tolerance only has to catch zeros."""
    if not (tolerance.rtol or tolerance.atol):
        return True
    sizes = piece.sizes() if tolerance.share else np.zeros(1)
    seen = (_SEEN if tolerance.unit else 1) * np.abs(piece.values.astype(np.float64))
    return bool((tolerance.room(piece.values, sizes) < seen).any())


def _squares(want: Array, got: Array) -> tuple[float, float]:
    """The sums of the squares of the errors and of the values, where those are finite."""
    is_finite = np.isfinite(want)
    values = want[is_finite].astype(np.float64)
    return float(np.square(got[is_finite] - values).sum()), float(np.square(values).sum())


def assess(expectation: Expectation, found: Source, tolerance: Tolerance) -> Mismatch:
    mismatch = Mismatch(expectation.facts.output_layout, expectation.shape)
    regions, lock = expectation.regions(), threading.Lock()

    def compare(region: Region) -> None:
        piece = expectation.piece(region, max(expectation.threads // len(regions), 1))
        piece, got, drift = piece._replace(sizes=cache(piece.sizes)), found.read(region), Drift()
        with np.errstate(all="ignore"):
            errors = excess(piece, got, tolerance, drift)
            is_sharp = mismatch.is_sharp or _is_sharp(piece, tolerance)
            squared_errors, squared_values = (0, 0) if is_sharp else _squares(piece.values, np.asarray(got))
            least, most = (ufunc.reduce(piece.values, None).item() for ufunc in (np.fmin, np.fmax))
        with lock:
            mismatch.drift.join(drift)
            mismatch.is_sharp |= is_sharp
            mismatch.squared_errors += squared_errors
            mismatch.squared_values += squared_values
            mismatch.expected = min(mismatch.expected[0], least), max(mismatch.expected[1], most)
            if errors is not None:
                mismatch.add(region, errors, piece.values, np.asarray(got))
                mismatch.clues.see(
                    region, errors > 0, piece.values, np.asarray(got), expectation.shape, mismatch.layout
                )

    run_all(compare, regions, expectation.threads)
    return mismatch
