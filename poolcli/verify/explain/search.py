"""Searching for the windows and the operation that turned one array into another."""

import math
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ...engine.taps import Array
from ...planning.comparison import function_of, signature
from ...planning.operations import AVG, LP, MAX, MEDIAN, MIN, MODE, SUM, Zeros
from ...planning.plan import Plan
from ...planning.settings import Settings, WindowSpec
from .candidates import RANGES, Range, axis_candidates, oddness, specs_for
from .evidence import Evidence, Place, Question
from .probes import Family, Sieve
from .variants import spellings, variants

_COMMON = (Family(MAX), Family(AVG))
_PLAIN = (*_COMMON, Family(MIN), Family(SUM, any_divisor=True), Family(MEDIAN), Family(MODE), Family(LP))
_FAMILIES = (
    *_PLAIN,
    *(Family(LP, norm) for norm in (1, 3, 4, 1.5, math.inf)),
    *(Family(LP, norm, signed=True) for norm in (1, 3)),
)
# How unlikely a layer is to have each operation. That decides between matches that fit equally well.
_RARITY = {MAX: 0, AVG: 0, MIN: 4, SUM: 4, MEDIAN: 5, MODE: 5, LP: 5}
_RARE_SETTINGS = ("like", "round", "nan", "divisor", "norm", "zero_point", "out_layout")
_RANGES_FOR_NEAREST = (Range(5, 5, 1), Range(16, 0, 1, centred=True))
_MOST_TRIALS = 64  # For each family and range.
_TRIALS_FOR_RIVALS = 6  # The same, once there is a match.
_MOST_PER_FAMILY = 4
_MOST_MATCHES = 8


class Pooling(NamedTuple):
    """A plan that gives the output, or comes near it."""

    evidence: Evidence
    plan: Plan
    specs: Sequence[WindowSpec] = ()  # The ways to spell its windows.
    max_error: float = 0
    synonyms: Sequence[Settings] = ()  # Settings of other operations that compute the same function.

    @property
    def oddness(self) -> float:
        settings = self.plan.settings
        rare_settings = sum(getattr(settings, name) is not None for name in _RARE_SETTINGS)
        of_rules = bool(settings.ceil) + 3 * rare_settings
        if settings.pad_mode:
            of_rules += 1 if settings.op.zeros is Zeros.DILUTE else 3
        return _oddness_of_windows(self.plan) + of_rules + _RARITY[settings.op]

    def joined(self, other: "Pooling") -> "Pooling":
        """This pooling with the spellings of another that computes the same function."""
        synonyms = list(self.synonyms)
        if all(settings.op is not other.plan.settings.op for settings in (self.plan.settings, *synonyms)):
            synonyms.append(other.plan.settings)
        return self._replace(specs=list(dict.fromkeys([*self.specs, *other.specs])), synonyms=synonyms)

    @property
    def comparable_error(self) -> float:
        """The largest error that counts as no worse than this pooling's."""
        return 8 * self.max_error + self.evidence.tolerance.atol / 8


def _oddness_of_windows(plan: Plan) -> float:
    settings = plan.settings
    if not settings.kernel:
        return 0 if settings.size == (1,) else 3
    axes = plan.pooled_windows
    distinct_slides = len({(axis.kernel, axis.stride, axis.dilation) for axis in axes})
    if isinstance(settings.padding, str):
        return sum(oddness(axis._replace(before=0, after=0)) + 2 for axis in axes) + distinct_slides
    distinct_paddings = len({(axis.before, axis.after) for axis in axes})
    return sum(map(oddness, axes)) + distinct_slides + 2 * distinct_paddings - 2


class _Confirmation(NamedTuple):
    matches: list[Pooling]
    wrong_place: Place | None  # Where a variant that does not match went wrong.


def _is_far_fetched(settings: Settings) -> bool:
    return bool(settings.like or settings.zero_point is not None or settings.divisor or settings.nan)


def _confirm(evidence: Evidence, family: Family, specs: Sequence[WindowSpec]) -> _Confirmation:
    """Try the variants of some windows on the whole output."""
    matches: dict[Hashable, Pooling] = {}
    wrong_place = None
    for settings in variants(evidence, family, specs):
        if matches and _is_far_fetched(settings):
            break
        plan = evidence.plan(settings)
        if plan is None:
            continue
        fit = evidence.fit(plan)
        if fit.matches:
            matches.setdefault(signature(plan), Pooling(evidence, plan, specs, fit.max_error))
        elif wrong_place is None:
            wrong_place = fit.wrong_place
    return _Confirmation(list(matches.values()), wrong_place)


def _sieves(evidence: Evidence, scope: Range, families: Sequence[Family]) -> Iterator[Sieve] | None:
    """A sieve for each family, or None if the range has too many combinations of windows for these sizes."""
    candidates = [
        axis_candidates(evidence.cells.shape[axis], evidence.output.shape[axis], scope) for axis in evidence.pooled
    ]
    if math.prod(map(len, candidates)) > evidence.effort:
        if not scope.centred:
            return None
        most_on_an_axis = int(evidence.effort ** (1 / len(candidates)))
        candidates = [axis[:most_on_an_axis] for axis in candidates]
    return (Sieve(family, evidence.stored_op(family.op), candidates) for family in families if all(candidates))


def _sift(evidence: Evidence, sieve: Sieve, trials: int) -> list[Pooling]:
    """The matches among the plainest windows that pass every probe."""
    family = sieve.family
    if not all(map(sieve.apply, evidence.probes(family))):
        return []
    matches: list[Pooling] = []
    for _ in range(trials):
        windows = sieve.take_plainest()
        if windows is None:
            break
        confirmation = _confirm(evidence, family, specs_for(windows))
        matches += confirmation.matches
        if len(matches) >= _MOST_PER_FAMILY:
            break
        if confirmation.wrong_place and not confirmation.matches:
            # The place that refuted one survivor is likely to refute others.
            probe = evidence.probe(confirmation.wrong_place, family)
            if probe:
                sieve.apply(probe)
    return matches


def _distinct(matches: Sequence[Pooling]) -> list[Pooling]:
    """The plainest matches, without those that fit far worse than another. Spellings of one function become one."""
    if not matches:
        return []
    best = min(matches, key=lambda match: match.max_error)
    close = [match for match in matches if match.max_error <= best.comparable_error]
    merged: dict[Hashable, Pooling] = {}
    for match in sorted(close, key=lambda match: match.oddness):
        key = match.plan.layout, function_of(match.plan)
        merged[key] = merged[key].joined(match) if key in merged else match
    return list(merged.values())[:_MOST_MATCHES]


def _families(cells: Array, output: Array, expected: Settings) -> list[Family]:
    families = list(_FAMILIES)
    if expected.norm not in (None, 2) and Family(LP, expected.norm) not in families:
        families.append(Family(LP, expected.norm))
    if cells.dtype == output.dtype and cells.dtype.name in ("int8", "uint8") and not expected.quantized:
        families.append(Family(AVG, quantized=True))
    return families


def _matches_with_windows(evidence: Evidence, families: Sequence[Family], specs: Sequence[WindowSpec]) -> list[Pooling]:
    return [match for family in families for match in _confirm(evidence, family, specs).matches]


class Findings(NamedTuple):
    matches: list[Pooling]
    ranges: set[Range]  # Those that were searched.


def _search_group(group: Sequence[Evidence], families: Sequence[Family]) -> Findings:
    matches: list[Pooling] = []
    ranges = set()
    for evidence in group:
        matches += _matches_with_windows(evidence, families, [evidence.adaptive_windows])
    for scope in RANGES:
        for evidence in group:
            sieves = _sieves(evidence, scope, _COMMON if scope.only_common else families)
            if sieves is None:
                continue
            ranges.add(scope)
            for sieve in sieves:
                matches += _sift(evidence, sieve, _TRIALS_FOR_RIVALS if matches else _MOST_TRIALS)
        if matches:
            break
    return Findings(matches, ranges)


def search(groups: Sequence[Sequence[Evidence]], expected: Settings) -> Findings:
    """The poolings that give the output, in the first group of layouts that has any."""
    if not groups:
        return Findings([], set())
    families = _families(groups[0][0].cells, groups[0][0].output, expected)
    ranges: set[Range] = set()
    for group in groups:
        findings = _search_group(group, families)
        ranges |= findings.ranges
        if findings.matches:
            return Findings(_distinct(findings.matches), ranges)
    matches: list[Pooling] = []
    if expected.window_values:  # The expected windows may lie outside the ranges.
        specs = [WindowSpec.of(expected)._replace(ceil=ceil) for ceil in (False, True)]
        for group in groups:
            for evidence in group:
                matches += _matches_with_windows(evidence, families, specs)
    return Findings(_distinct(matches), ranges)


def _promising_settings(evidence: Evidence, question: Question) -> Iterator[Settings]:
    """For each plain family, the adaptive windows, the expected ones, and those that pass the most probes."""
    for family in _PLAIN:
        yield evidence.settings(family.op, evidence.adaptive_windows)
        if question.expected.kernel:
            yield evidence.expected_settings(question, family.op, WindowSpec())
    for scope in _RANGES_FOR_NEAREST:
        for sieve in _sieves(evidence, scope, _PLAIN) or ():
            probes_passed = sum(sieve.passes(probe).astype(int) for probe in evidence.probes(sieve.family))
            windows = sieve.take_plainest(probes_passed)
            for spec in specs_for(windows)[:2] if windows else ():
                yield from spellings(evidence, evidence.settings(sieve.family.op, spec))


def _remoteness(pooling: Pooling) -> tuple[float, float]:
    comparison = pooling.evidence.compared(pooling.plan, pooling.evidence.corner(pooling.plan))
    wrong_share = min(comparison.is_wrong.mean(), 0.5)  # A few values that agree by chance count for nothing.
    return wrong_share, np.nan_to_num(comparison.errors, posinf=1e30).mean()


def nearest(group: Sequence[Evidence], question: Question) -> Pooling | None:
    """Of the promising poolings, the one with the fewest wrong values, and then with the least error."""
    poolings: dict[Hashable, Pooling] = {}
    for evidence in group:
        for settings in _promising_settings(evidence, question):
            plan = evidence.plan(settings)
            if plan:
                poolings.setdefault((plan.layout, plan.out_order, signature(plan)), Pooling(evidence, plan))
    return min(poolings.values(), key=_remoteness, default=None)
