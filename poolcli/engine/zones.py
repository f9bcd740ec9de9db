"""Statistics for each zone, which is one label in one plane, such as a frame or a channel.

A piece of the input gives a `Tally` for all of its planes at once, and tallies merge in any grouping.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..planning.operations import AVG, COUNT, LP, MAX, MEDIAN, MIN, MODE, SHARES, STD, SUM, Angles, Operation
from ..planning.zones import SHARE_PREFIX, Statistic, ZonalSettings
from . import backend, formulas
from .arithmetic import distance, gap
from .taps import Array, Moments

_WIDEST_TABLE = 1 << 20


class Histogram(NamedTuple):
    """How often each row of a tally has each value, or with what weight, in the order of both."""

    rows: Array
    values: Array
    counts: Array

    @classmethod
    def of(cls, rows: Array, values: Array, counts: Array | None = None) -> "Histogram":
        if not rows.size:
            return cls(rows, values, np.zeros(0, np.int64))
        table, pairs = _coded(values)
        pairs += rows * np.int64(len(table))
        if counts is None:
            pairs, counts = np.unique(pairs, return_counts=True)
        else:
            pairs, counts = _added_up(pairs, counts)
        return cls((pairs // len(table)).astype(rows.dtype), table[pairs % len(table)], counts)


def _added_up(keys: Array, counts: Array) -> tuple[Array, Array]:
    """The distinct keys, and the sum of the counts of each."""
    order = np.argsort(keys, kind="stable")  # That is quick for keys that come in sorted runs.
    keys = keys[order]
    starts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
    counts = np.add.reduceat(counts[order], starts)
    return keys[starts], counts


def _coded(values: Array) -> tuple[Array, Array]:
    """A sorted table, and the place of each value in it. Small integers need no sorting."""
    if values.dtype.kind in "iu" and values.size and int(values.max()) - int(low := values.min()) < _WIDEST_TABLE:
        codes = distance(np.array([low]), values).astype(np.int64)
        return low + np.arange(codes.max() + 1).astype(values.dtype), codes
    return np.unique(values, return_inverse=True)


class Tally(NamedTuple):
    """It has a row for each zone, in the order of their planes and then of their labels."""

    planes: Array
    moments: Moments
    totals: dict[str, Array]  # Further sums for the same rows.
    histogram: Histogram | None
    classes: Histogram | None  # By weight, for shares.

    @property
    def nbytes(self) -> int:
        columns = (self.planes, *self.moments, *self.totals.values(), *(self.histogram or ()), *(self.classes or ()))
        return sum(column.nbytes for column in columns)

    @property
    def entries(self) -> int:
        """Its own rows, and those of its histograms."""
        return len(self.planes) + sum(len(counted.rows) for counted in (self.histogram, self.classes) if counted)


class Cells(NamedTuple):
    """Arrays that can be broadcast to the shape of the values."""

    labels: Array
    values: Array
    missing: Array | None
    weights: Array | None
    alphas: Array | None  # They weight a mean, and no sum.


class _Keys:
    """One number for each cell's zone, which the kernels take for its label. They rise as the rows of a tally do."""

    def __init__(self, planes: Array, labels: Array) -> None:
        self._planes = planes.ravel()
        self._table = None
        self.numbers = labels
        if planes.size == 1:
            return
        if (int(labels.max()) - int(labels.min()) + 1) * planes.size >= 2**63:
            self._table = np.unique(labels)
            labels = np.searchsorted(self._table, labels)
        self._low = labels.min()
        self._span = int(labels.max()) - int(self._low) + 1
        dtype = np.min_scalar_type(self._span * planes.size)
        firsts = np.arange(planes.size, dtype=dtype).reshape(planes.shape) * self._span
        self.numbers = np.add(distance(np.array([self._low]), labels), firsts, dtype=dtype, order="C", casting="unsafe")

    def zones(self, keys: Array) -> tuple[Array, Array]:
        """The planes and the labels that these keys stand for."""
        if len(self._planes) == 1:
            return self._planes.repeat(len(keys)), keys
        places, codes = np.divmod(keys, self._span)
        labels = self._low + codes.astype(self._low.dtype)
        return self._planes[places], labels if self._table is None else self._table[labels]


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


def tally(
    settings: ZonalSettings, cells: Cells, planes: Array, unlabelled: Array | None, left_out: Sequence[float]
) -> Tally:
    """`planes` has the rising number of each cell's plane. The labels that are `left_out` get no row."""
    shape = cells.values.shape

    def flat(array: Array) -> Array:
        return np.broadcast_to(array, shape).ravel()

    keys = _Keys(planes, cells.labels)
    if settings.needs_histogram or settings.has(SHARES):  # The values of a background are not worth sorting.
        unlabelled = _is_among(cells.labels, left_out) | (False if unlabelled is None else unlabelled)
    wanted = slice(None) if unlabelled is None or not unlabelled.any() else flat(~unlabelled)
    cells = Cells._make(None if array is None else flat(array)[wanted] for array in cells._replace(labels=keys.numbers))

    moments, totals = _sums(settings, cells)
    planes, labels = keys.zones(moments.names)
    kept = ~_is_among(labels, left_out)
    return Tally(
        planes[kept],
        Moments(*(column[kept] for column in moments._replace(names=labels))),
        {key: column[kept] for key, column in totals.items()},
        _histogram(cells._replace(weights=None), moments.names) if settings.needs_histogram else None,
        _histogram(cells, moments.names) if settings.has(SHARES) else None,
    )


def _is_among(labels: Array, some: Sequence[float]) -> Array:
    is_among = np.zeros(labels.shape, bool)
    for label in some:
        is_among |= labels == label
    return is_among


def _histogram(cells: Cells, names: Array) -> Histogram:
    """That of flat cells. `names` has the label of each row."""
    valid = slice(None) if cells.missing is None else ~cells.missing
    table, codes = _coded(cells.labels[valid])
    counted = Histogram.of(codes, cells.values[valid], None if cells.weights is None else cells.weights[valid])
    rows = np.searchsorted(names, table[counted.rows])
    return counted._replace(rows=rows.astype(np.min_scalar_type(len(names))))


def _sums(settings: ZonalSettings, cells: Cells) -> tuple[Moments, dict[str, Array]]:
    """The moments and the further totals of flat cells, in the order of their labels."""
    labels, values, missing = cells.labels, cells.values, cells.missing
    kernels = backend.kernels()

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
    return Moments(*(column[order] for column in moments)), totals


def merged(tallies: Sequence[Tally]) -> Tally:
    tallies = [tally for tally in tallies if tally.planes.size] or tallies[:1]
    if len(tallies) == 1:
        return tallies[0]
    planes = np.concatenate([tally.planes for tally in tallies])
    moments = Moments(*map(np.concatenate, zip(*(tally.moments for tally in tallies), strict=True)))
    totals = {key: np.concatenate([tally.totals[key] for tally in tallies]) for key in tallies[0].totals}
    rows = np.arange(len(planes), dtype=np.min_scalar_type(len(planes)))  # For each old row, the new one.
    if any(first.planes[-1] >= second.planes[0] for first, second in pairwise(tallies)):
        order = np.lexsort((moments.names, planes))
        planes = planes[order]
        moments = Moments(*(column[order] for column in moments))
        totals = {key: column[order] for key, column in totals.items()}
        is_new = np.append(True, (moments.names[1:] != moments.names[:-1]) | (planes[1:] != planes[:-1]))
        rows[order] = np.cumsum(is_new) - 1
        planes = planes[is_new]
        moments, totals = _combined(moments, totals, np.flatnonzero(is_new))
    new_rows = np.split(rows, np.cumsum([len(tally.planes) for tally in tallies[:-1]]))
    histogram = _joined([tally.histogram for tally in tallies if tally.histogram], new_rows)
    classes = _joined([tally.classes for tally in tallies if tally.classes], new_rows)
    return Tally(planes, moments, totals, histogram, classes)


def _combined(parts: Moments, terms: dict[str, Array], starts: Array) -> tuple[Moments, dict[str, Array]]:
    """One row for each run of rows."""
    sizes, counts = np.diff(starts, append=len(parts.names)), np.add.reduceat(parts.counts, starts)
    lows, highs = np.minimum.reduceat(parts.lows, starts), np.maximum.reduceat(parts.highs, starts)
    means = np.where(parts.counts > 0, gap(np.repeat(lows, sizes), parts.lows) + parts.above, 0)
    above = np.add.reduceat(parts.counts * means, starts) / np.maximum(counts, 1)
    squares = np.add.reduceat(parts.squares + parts.counts * (means - np.repeat(above, sizes)) ** 2, starts)
    may_overflow = parts.sums.dtype == np.int64 and np.add.reduceat(np.abs(parts.sums * 1.0), starts).max() >= 2**62
    sums = np.add.reduceat(parts.sums.astype(object) if may_overflow else parts.sums, starts)
    totals = {key: np.add.reduceat(column, starts) for key, column in terms.items()}
    if "spread weights" in totals:  # The squares of each part are about its own mean.
        of_parts, of_all = (
            formulas.weighted_mean(sums["spread sums"], sums["spread weights"]) for sums in (terms, totals)
        )
        gaps = of_parts - np.repeat(of_all, sizes)
        totals["spread squares"] += np.add.reduceat(terms["spread weights"] * gaps * gaps, starts)
    return Moments(parts.names[starts], counts, sums, lows, highs, above, squares), totals


def _joined(histograms: Sequence[Histogram], new_rows: Sequence[Array]) -> Histogram | None:
    if not histograms:
        return None
    moved = [part._replace(rows=rows[part.rows]) for part, rows in zip(histograms, new_rows, strict=True)]
    return Histogram.of(*map(np.concatenate, zip(*moved, strict=True)))


def _shares(tally: Tally, classes: Array) -> dict[str, Array]:
    assert tally.classes is not None
    rows, values, weights = tally.classes
    table = np.zeros((len(classes), len(tally.moments.names)))
    table[np.searchsorted(classes, values), rows] = weights
    totals = table.sum(axis=0)
    return {
        f"{SHARE_PREFIX}{int(code)}": np.ma.MaskedArray(row / totals, totals == 0)
        for code, row in zip(classes.tolist(), table, strict=True)
    }


def _ranked(tally: Tally, percent: float | None) -> Array:
    """A percentile between the two nearest values, as NumPy takes it. Without a percent, the least of the modes."""
    assert tally.histogram is not None
    rows, values, counts = tally.histogram
    sizes = tally.moments.counts
    if not rows.size:
        return np.zeros(len(sizes))
    last = len(rows) - 1  # A row without valid cells gets any value, which is masked later.
    if percent is None:
        commonest_first = np.lexsort((-counts, rows))
        firsts = np.minimum(np.searchsorted(rows, np.arange(len(sizes))), last)
        modes: Array = values[commonest_first[firsts]]
        return modes
    places = np.maximum(sizes - 1, 0) * percent / 100
    before, ends = np.cumsum(sizes) - sizes, np.cumsum(counts)
    low, high = (
        values[np.minimum(np.searchsorted(ends, before + rank(places).astype(np.int64), "right"), last)]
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
