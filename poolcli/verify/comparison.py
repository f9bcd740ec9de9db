"""The one comparison of an expected array with the array that another program gave."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from ..engine.cells import narrowed
from ..engine.taps import Array
from ..planning.tiles import Region
from .tolerance import Tolerance

_VALUES_AT_ONCE = 1 << 16  # The temporaries then stay in the cache.
_VALUES_FOR_DRIFT = 1 << 13  # This many values of each such run are enough to show a common factor.


@dataclass(frozen=True)
class Difference:
    index: Sequence[int]
    expected: float
    found: float


def _dot(left: Array, right: Array) -> float:
    return float(np.einsum("i,i", left, right))


@dataclass
class Drift:
    """The sums for a least-squares fit of the errors to the expected values, which shows if all are off by a factor."""

    squared_errors: float = 0
    products: float = 0  # The sum of error * value.
    squared_values: float = 0
    outward_errors: float = 0  # The sum of the errors, where one that leads away from 0 is positive.
    count: int = 0

    def add(self, errors: Array, values: Array) -> None:
        sample = Drift(
            squared_errors=_dot(errors, errors),
            products=_dot(errors, values),
            squared_values=_dot(values, values),
            outward_errors=_dot(errors, np.sign(values)),
            count=len(values),
        )
        if np.isfinite([sample.squared_errors, sample.products, sample.squared_values]).all():
            self.join(sample)

    def join(self, other: "Drift") -> None:
        self.squared_errors += other.squared_errors
        self.products += other.products
        self.squared_values += other.squared_values
        self.outward_errors += other.outward_errors
        self.count += other.count

    @property
    def is_one_sided(self) -> bool:
        """Whether the errors lean one way, as those of rounding to the nearest do not."""
        return self.outward_errors**2 > self.squared_errors * max(self.count / 4, 16)

    @property
    def factor(self) -> float | None:
        """The factor on every value that accounts for nearly all of the errors, if one does."""
        if self.count < 3 or not self.squared_values:
            return None
        slope = self.products / self.squared_values
        unexplained = self.squared_errors - slope * self.products
        return 1 + slope if 9 * unexplained < self.squared_errors else None


def differs(expected: Array, actual: Array) -> Array:
    """Where two arrays are not the same. NaN is the same as NaN."""
    is_different: Array = (expected != actual) & ~(np.isnan(expected) & np.isnan(actual))
    return is_different


def fits_precision(values: Array, precision: str) -> bool:
    """Whether a narrower float dtype holds every value exactly."""
    return np.array_equal(narrowed(values, precision), values, equal_nan=True)


def _halves(integers: Array) -> tuple[Array, Array]:
    upper, lower = np.divmod(integers, np.full(1, 2**32, f"{integers.dtype.kind}8"))
    return upper.astype(float), lower.astype(float)


def _distance(expected: Array, actual: Array) -> Array:
    """The size of each error, which is infinite where either value is NaN."""
    are_integers = expected.dtype.kind in "iu" and actual.dtype.kind in "iu"
    if are_integers and max(expected.itemsize, actual.itemsize) == 8:
        # Floats would lose the last digits, so the upper and the lower halves are subtracted apart.
        expected_upper, expected_lower = _halves(expected)
        actual_upper, actual_lower = _halves(actual)
        errors: Array = np.abs((actual_upper - expected_upper) * 2**32 + (actual_lower - expected_lower))
        return errors
    with np.errstate(all="ignore"):
        errors = np.abs(actual.astype(np.float64) - expected)
    return np.where(np.isnan(errors), np.inf, errors)


@dataclass(frozen=True)
class Comparison:
    """How a region of an output departs from the expected values."""

    expected: Array
    actual: Array
    region: Region  # Where the two lie in the whole output.
    excess: Array | None  # The error of each value that is out of tolerance, and 0 for the rest. None if none is.

    @property
    def matches(self) -> bool:
        return self.excess is None

    @cached_property
    def is_wrong(self) -> Array:
        return np.zeros(self.actual.shape, bool) if self.excess is None else self.excess > 0

    @property
    def differing(self) -> int:
        return int(np.count_nonzero(self.is_wrong))

    @cached_property
    def errors(self) -> Array:
        """The error of every value, even of one within tolerance."""
        return np.where(differs(self.expected, self.actual), _distance(self.expected, self.actual), 0)

    @property
    def first(self) -> Difference:
        """The first value that is out of tolerance."""
        return self.at_largest(self.is_wrong)

    def at_largest(self, scores: Array) -> Difference:
        """The values at the first place that has the largest score."""
        place = np.unravel_index(scores.argmax(), scores.shape)
        index = [int(offset) + part.start for offset, part in zip(place, self.region, strict=True)]
        return Difference(index, self.expected[place].item(), self.actual[place].item())


def _is_plainly_right(expected: Array, actual: Array, room: Array | None, drift: Drift | None) -> bool:
    """Whether every error is within a part of the tolerance. This quick test passes most floats of a right kernel."""
    expected = expected.astype(np.result_type(expected, actual, np.float32), copy=False)
    errors = actual - expected
    if drift is not None:
        drift.add(errors[:_VALUES_FOR_DRIFT], expected[:_VALUES_FOR_DRIFT])
    if room is None:
        return False
    np.abs(errors, out=errors)
    return bool((errors <= room).all() and errors.max() < np.inf)


def _excess(expected: Array, actual: Array, tolerance: Tolerance, cell_sizes: Array | float) -> Array:
    errors = _distance(expected, actual)
    is_wrong = differs(expected, actual)
    if not tolerance.is_exact:
        is_wrong &= (errors > tolerance.room(expected, cell_sizes)) | np.isinf(errors)
    return np.where(is_wrong, errors, 0)


def compare(
    expected: Array,
    actual: Array,
    region: Region,
    tolerance: Tolerance,
    cell_sizes: Callable[[], Array] | None = None,
    drift: Drift | None = None,
) -> Comparison:
    """Compare two arrays of one shape, and add a sample of their errors to `drift`.

    `cell_sizes` says how large the cells behind each value are. That is costly, so it is asked only if values differ.
    """
    actual = np.asarray(actual)
    flat_expected = expected.reshape(-1)
    flat_actual = actual.reshape(-1)
    flat_sizes = cache(lambda: cell_sizes().reshape(-1)) if cell_sizes and tolerance.cell_rtol else None
    float_dtype = np.result_type(expected, actual, np.float32)
    has_rounding_errors = tolerance.rtol and expected.dtype.kind == "f"
    excess = None
    with np.errstate(all="ignore"):
        for start in range(0, expected.size, _VALUES_AT_ONCE):
            run = slice(start, start + _VALUES_AT_ONCE)
            if not (flat_expected[run] != flat_actual[run]).any():
                continue
            sizes = flat_sizes()[run].astype(float_dtype, copy=False) if flat_sizes else None
            room = None if sizes is None else tolerance.cell_rtol * sizes
            if has_rounding_errors and _is_plainly_right(flat_expected[run], flat_actual[run], room, drift):
                continue
            errors = _excess(flat_expected[run], flat_actual[run], tolerance, 0 if sizes is None else sizes)
            if errors.any():
                if excess is None:
                    excess = np.zeros(expected.shape)
                excess.reshape(-1)[run] = errors
    return Comparison(expected, actual, region, excess)
