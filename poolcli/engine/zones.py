"""Statistics for each label. A piece of the input gives a `Tally`, and tallies merge in any grouping."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..planning.operations import AVG, COUNT, LP, MAX, MEDIAN, MIN, MODE, SHARES, STD, SUM, Angles, Operation
from ..planning.zones import SHARE_PREFIX, Statistic, ZonalSettings
from . import backend, formulas
from .arithmetic import gap
from .taps import Array, Moments

_WIDEST_TABLE = 1 << 20


class Histogram(NamedTuple):
    """How often each label has each value, or with what weight, in the order of both."""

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
            totals = np.bincount(places, counts).astype(counts.dtype)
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
    classes: Histogram | None  # By weight, for shares.

    @property
    def nbytes(self) -> int:
        columns = (*self.moments, *self.totals.values(), *(self.histogram or ()), *(self.classes or ()))
        return sum(column.nbytes for column in columns)

    def without(self, labels: Sequence[float]) -> "Tally":
        kept = np.ones(len(self.moments.names), bool)
        for label in labels:
            kept &= self.moments.names != label
        totals = {key: column[kept] for key, column in self.totals.items()}
        return self._replace(moments=Moments(*(column[kept] for column in self.moments)), totals=totals)


class Cells(NamedTuple):
    """Flat arrays of one length."""

    labels: Array
    values: Array
    missing: Array | None
    weights: Array | None
    alphas: Array | None  # They weight a mean, and no sum.


def _arrow_keys(op: Operation) -> list[str]:
    return [f"{op} {part}" for part in (*formulas.Arrows._fields, "weights")]


def _terms(settings: ZonalSettings, cells: Cells) -> dict[str, Array]:
    """What is added up for each label, beside the values."""
    values, weights, alphas = cells.values, cells.weights, cells.alphas
    terms = {}
    if settings.weights and weights is not None and settings.has(SUM):
        terms["weighted"] = np.where(weights > 0, weights * values, 0)
    shares = weights if alphas is None else alphas * (1.0 if weights is None else weights)
    if settings.turn:
        for op, counted in ((AVG, shares), (STD, weights)):
            if settings.has(op):
                counted = np.ones(len(values)) if counted is None else counted
                parts = *formulas.arrows(values, counted, settings.turn), counted
                terms |= dict(zip(_arrow_keys(op), parts, strict=True))
    elif shares is not None and settings.has(AVG):
        terms["shares"] = shares
        terms["shared"] = np.where(shares > 0, shares * values, 0)
    if weights is not None and settings.has(STD) and not settings.turn:
        terms["spread weights"] = weights
        terms["spread sums"] = np.where(weights > 0, weights * values, 0)
    if settings.has(LP) and not math.isinf(settings.norm):
        terms["powers"] = np.abs(values.astype(np.float64)) ** settings.norm
    return terms


def tally(settings: ZonalSettings, cells: Cells, left_out: Sequence[float]) -> Tally:
    """The labels that are `left_out` get no row."""
    labels, values, missing = cells.labels, cells.values, cells.missing
    kernels = backend.kernels()
    histogram = classes = None
    if settings.needs_histogram or settings.has(SHARES):
        kept = np.ones(len(labels), bool) if missing is None else ~missing
        for label in left_out:
            kept &= labels != label
        if settings.needs_histogram:
            histogram = Histogram.of(labels[kept], values[kept])
        if settings.has(SHARES):
            classes = Histogram.of(labels[kept], values[kept], None if cells.weights is None else cells.weights[kept])

    def sums_of(terms: Array) -> Array:
        summed = kernels.zones(labels, terms, missing, False)
        return summed.sums[np.argsort(summed.names)]  # Kernels for different dtypes may order their rows differently.

    moments = kernels.zones(labels, values, missing, settings.has(STD) and cells.weights is None)
    order = np.argsort(moments.names)
    totals = {key: sums_of(terms) for key, terms in _terms(settings, cells).items()}
    if "spread weights" in totals:
        means = formulas.weighted_mean(totals["spread sums"], totals["spread weights"])
        offsets = values - means[np.searchsorted(moments.names[order], labels)]
        totals["spread squares"] = sums_of(cells.weights * offsets * offsets)
    if values.dtype.kind == "f" and settings.nan != "propagate":  # As in windows, a count takes NaN for missing.
        has_nan = np.isnan(moments.lows[moments.counts > 0]).any()
        totals["nans"] = sums_of(np.isnan(values).astype(np.float64)) if has_nan else np.zeros(len(order))
    return Tally(Moments(*(column[order] for column in moments)), totals, histogram, classes).without(left_out)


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
    terms = {key: np.concatenate([tally.totals[key] for tally in tallies])[order] for key in tallies[0].totals}
    totals = {key: np.add.reduceat(column, starts) for key, column in terms.items()}
    if "spread weights" in totals:  # The squares of each part are about its own mean.
        of_parts, of_all = (
            formulas.weighted_mean(sums["spread sums"], sums["spread weights"]) for sums in (terms, totals)
        )
        gaps = of_parts - np.repeat(of_all, sizes)
        totals["spread squares"] += np.add.reduceat(terms["spread weights"] * gaps * gaps, starts)
    histogram = _joined([tally.histogram for tally in tallies if tally.histogram])
    classes = _joined([tally.classes for tally in tallies if tally.classes])
    return Tally(Moments(parts.names[starts], counts, sums, lows, highs, above, squares), totals, histogram, classes)


def _joined(histograms: Sequence[Histogram]) -> Histogram | None:
    return Histogram.of(*map(np.concatenate, zip(*histograms, strict=True))) if histograms else None


def _shares(tally: Tally, classes: Array) -> dict[str, Array]:
    assert tally.classes is not None
    names, values, weights = tally.classes
    table = np.zeros((len(classes), len(tally.moments.names)))
    table[np.searchsorted(classes, values), np.searchsorted(tally.moments.names, names)] = weights
    totals = table.sum(axis=0)
    return {
        f"{SHARE_PREFIX}{int(code)}": np.ma.MaskedArray(row / totals, totals == 0)
        for code, row in zip(classes.tolist(), table, strict=True)
    }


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
    return formulas.between(low, high, places % 1, 1 - places % 1)


def _column(settings: ZonalSettings, statistic: Statistic, tally: Tally) -> Array:
    moments, totals, op = tally.moments, tally.totals, statistic.op
    if not op.mergeable:
        percent = settings.percent if statistic.percent is None else statistic.percent
        values = _ranked(tally, {MODE: None, MEDIAN: 50}.get(op, percent))
        return np.where(np.isnan(moments.lows), np.nan, values) if moments.lows.dtype.kind == "f" else values
    if op is MIN:
        return moments.lows
    if op is MAX:
        return moments.highs
    if op is SUM:
        return totals.get("weighted", moments.sums)
    if op is STD and "spread weights" in totals:
        deviations = np.sqrt(formulas.weighted_mean(totals["spread squares"], totals["spread weights"]))
        return np.where(moments.lows == moments.highs, 0.0, deviations)
    if op is STD:
        return formulas.deviation(moments.squares, moments.counts)
    if op is LP and math.isinf(settings.norm):
        return np.asarray(np.maximum(np.abs(moments.lows * 1.0), np.abs(moments.highs * 1.0)))
    if op is LP:
        return formulas.root(totals["powers"], settings.norm)
    if "shares" in totals:
        return formulas.weighted_mean(totals["shared"], totals["shares"])
    return formulas.weighted_mean(moments.sums, moments.counts).astype(np.float64)


def columns(settings: ZonalSettings, tally: Tally, classes: Array) -> dict[str, Array]:
    """Each statistic, masked for the labels that have none. Shares have a column for each of the sorted `classes`."""
    made: dict[str, Array] = {}
    counts = tally.moments.counts
    for statistic in settings.stats:
        if statistic.op is COUNT:
            made[statistic.name] = counts - tally.totals.get("nans", np.zeros(1)).astype(np.int64)
            continue
        if statistic.op.has_classes:
            made |= _shares(tally, classes)
            continue
        is_empty = counts == 0
        if settings.turn and statistic.op.angles is Angles.AS_ARROWS:
            *totals, weights = (tally.totals[key] for key in _arrow_keys(statistic.op))
            formula = formulas.circular_deviation if statistic.op is STD else formulas.mean_direction
            angles, is_undefined = formula(formulas.Arrows(*totals), weights, settings.turn)
            made[statistic.name] = np.ma.MaskedArray(angles, is_empty | is_undefined)
            continue
        if statistic.op is AVG and "shares" in tally.totals:
            is_empty |= tally.totals["shares"] == 0
        made[statistic.name] = np.ma.MaskedArray(_column(settings, statistic, tally), is_empty)
    return made
