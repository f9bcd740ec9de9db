"""Statistics for each label. A piece of the input gives a `Tally`, and tallies merge in any grouping."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ..planning.operations import AVG, COUNT, LP, MAX, MEDIAN, MIN, MODE, STD, SUM, Operation
from ..planning.zones import Statistic, ZonalSettings
from . import backend
from .arithmetic import gap
from .taps import Array, Moments

_WIDEST_TABLE = 1 << 20


class Histogram(NamedTuple):
    """How often each label has each value, in the order of both."""

    names: Array
    values: Array
    counts: Array

    @classmethod
    def of(cls, names: Array, values: Array, counts: Array | None = None) -> "Histogram":
        if not names.size:
            return cls(names, values, np.zeros(0, np.int64))
        (all_names, name_codes), (all_values, value_codes) = _coded(names), _coded(values)
        pairs = name_codes * len(all_values) + value_codes
        if counts is None:
            pairs, totals = np.unique(pairs, return_counts=True)
        else:
            pairs, places = np.unique(pairs, return_inverse=True)
            totals = np.bincount(places, counts).astype(np.int64)
        return cls(all_names[pairs // len(all_values)], all_values[pairs % len(all_values)], totals)


def _coded(values: Array) -> tuple[Array, Array]:
    """A sorted table, and the place of each value in it. Small integers need no sorting."""
    if values.dtype.kind in "iu" and int(values.max()) - int(low := values.min()) < _WIDEST_TABLE:
        codes = gap(np.array([low]), values).astype(np.int64)
        return low + np.arange(codes.max() + 1).astype(values.dtype), codes
    return np.unique(values, return_inverse=True)


class Tally(NamedTuple):
    moments: Moments
    totals: dict[str, Array]  # Further sums for the same rows.
    histogram: Histogram | None

    @property
    def nbytes(self) -> int:
        return sum(column.nbytes for column in (*self.moments, *self.totals.values(), *(self.histogram or ())))

    def without(self, labels: Sequence[float]) -> "Tally":
        kept = np.ones(len(self.moments.names), bool)
        for label in labels:
            kept &= self.moments.names != label
        totals = {key: column[kept] for key, column in self.totals.items()}
        return Tally(Moments(*(column[kept] for column in self.moments)), totals, self.histogram)


def tally(
    settings: ZonalSettings,
    labels: Array,
    values: Array,
    missing: Array | None,
    weights: Array | None,
    left_out: Sequence[float],
) -> Tally:
    """All arrays are flat. The labels that are `left_out` get no row."""
    kernels, terms, histogram = backend.kernels(), dict[str, Array](), None
    if weights is not None:
        terms |= {"weighted": np.where(weights > 0, weights * values, 0), "weights": weights}
    if settings.needs_powers:
        terms["powers"] = np.abs(values.astype(np.float64)) ** settings.norm
    if settings.needs_histogram:
        kept = np.ones(len(labels), bool) if missing is None else ~missing
        for label in left_out:
            kept &= labels != label
        histogram = Histogram.of(labels[kept], values[kept])
    totals = {key: kernels.zones(labels, cells, missing, False) for key, cells in terms.items()}
    moments = kernels.zones(labels, values, missing, settings.needs_spread)
    # The kernels for different dtypes may give their rows in different orders.
    order = np.argsort(moments.names)
    sums = {key: own.sums[np.argsort(own.names)] for key, own in totals.items()}
    return Tally(Moments(*(column[order] for column in moments)), sums, histogram).without(left_out)


def merged(tallies: Sequence[Tally]) -> Tally:
    joined = [np.concatenate(columns) for columns in zip(*(own.moments for own in tallies), strict=True)]
    if len(tallies) == 1 or not joined[0].size:
        return tallies[0]
    order = np.argsort(joined[0], kind="stable")
    parts = Moments(*(column[order] for column in joined))
    starts = np.flatnonzero(np.concatenate([[True], parts.names[1:] != parts.names[:-1]]))
    sizes, counts = np.diff(starts, append=len(order)), np.add.reduceat(parts.counts, starts)
    lows, highs = np.minimum.reduceat(parts.lows, starts), np.maximum.reduceat(parts.highs, starts)
    means = np.where(parts.counts > 0, gap(np.repeat(lows, sizes), parts.lows) + parts.above, 0)
    above = np.add.reduceat(parts.counts * means, starts) / np.maximum(counts, 1)
    squares = np.add.reduceat(parts.squares + parts.counts * (means - np.repeat(above, sizes)) ** 2, starts)
    may_overflow = parts.sums.dtype == np.int64 and np.add.reduceat(np.abs(parts.sums * 1.0), starts).max() >= 2**62
    sums = np.add.reduceat(parts.sums.astype(object) if may_overflow else parts.sums, starts)
    totals = {
        key: np.add.reduceat(np.concatenate([own.totals[key] for own in tallies])[order], starts)
        for key in tallies[0].totals
    }
    histograms = [own.histogram for own in tallies if own.histogram]
    histogram = Histogram.of(*map(np.concatenate, zip(*histograms, strict=True))) if histograms else None
    return Tally(Moments(parts.names[starts], counts, sums, lows, highs, above, squares), totals, histogram)


def _ranked(found: Tally, percent: float | None) -> Array:
    """A percentile between the two nearest values, as NumPy takes it. Without a percent, the least of the modes."""
    assert found.histogram is not None
    (names, values, counts), sizes = found.histogram, found.moments.counts
    if not names.size:
        return np.zeros(len(sizes))
    if percent is None:
        order = np.lexsort((-counts, names))
        modes: Array = values[order][np.minimum(np.searchsorted(names, found.moments.names), len(names) - 1)]
        return modes
    places, before, ends = np.maximum(sizes - 1, 0) * percent / 100, np.cumsum(sizes) - sizes, np.cumsum(counts)
    low, high = (
        values[np.minimum(np.searchsorted(ends, before + rank(places), "right"), len(names) - 1)]
        for rank in (np.floor, np.ceil)
    )
    return np.asarray(np.where(low == high, low, low + gap(low, high) * (places % 1)))


def _column(settings: ZonalSettings, statistic: Statistic, found: Tally) -> Array:
    own, totals, op = found.moments, found.totals, statistic.op
    counts = np.maximum(own.counts, 1)
    if op is LP and math.isinf(settings.norm):
        return np.asarray(np.maximum(np.abs(own.lows * 1.0), np.abs(own.highs * 1.0)))
    if not op.mergeable:
        percent = 50 if op is MEDIAN else settings.percent if statistic.percent is None else statistic.percent
        values = _ranked(found, None if op is MODE else percent)
        return np.where(np.isnan(own.lows), np.nan, values) if own.lows.dtype.kind == "f" else values
    formulas: dict[Operation, Callable[[], Array]] = {
        MIN: lambda: own.lows,
        MAX: lambda: own.highs,
        SUM: lambda: totals.get("weighted", own.sums),
        AVG: lambda: (
            totals["weighted"] / totals["weights"] if settings.weights else (own.sums / counts).astype(np.float64)
        ),
        STD: lambda: np.sqrt(np.maximum(own.squares, 0) / counts),
        LP: lambda: totals["powers"] ** (1 / settings.norm),
    }
    return np.asarray(formulas[op]())


def columns(settings: ZonalSettings, found: Tally) -> dict[str, Array]:
    """Each statistic, masked for the labels that have none."""
    made: dict[str, Array] = {}
    for statistic in settings.stats:
        is_empty = found.moments.counts == 0
        if statistic.op is AVG and settings.weights:
            is_empty |= found.totals["weights"] == 0
        is_count = statistic.op is COUNT
        made[statistic.name] = (
            found.moments.counts if is_count else np.ma.MaskedArray(_column(settings, statistic, found), is_empty)
        )
    return made
