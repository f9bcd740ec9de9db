"""Finding the pooling that turned one array into another."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ...base.dtypes import BFLOAT16
from ...base.errors import PoolError
from ...base.notation import show_shape
from ...base.serial import Inlining, inline
from ...engine.cells import narrowed
from ...engine.taps import Array
from ...planning.comparison import differences, function_of, signature
from ...planning.facts import WindowFacts
from ...planning.operations import AVG, LP, MAX, MEDIAN, MIN, MODE, SUM, Operation, Zeros
from ...planning.plan import Plan, Traits
from ...planning.planner import NO_TRAITS, make_plan, require_axes, require_cells, with_letters
from ...planning.settings import Settings, WindowSpec
from ..tolerance import PRECISIONS, Tolerance
from .candidates import RANGES, Range, axis_candidates, oddness, specs_for
from .evidence import Evidence, Fit, readings
from .probes import Family, Sieve
from .variants import frameworks, variants

_COMMON = (Family(MAX), Family(AVG))
_PLAIN = (*_COMMON, Family(MIN), Family(SUM, any_divisor=True), Family(MEDIAN), Family(MODE), Family(LP))
_FAMILIES = (
    *_PLAIN,
    *(Family(LP, norm) for norm in (1, 3, 4, 1.5, math.inf)),
    *(Family(LP, norm, signed=True) for norm in (1, 3)),
)
# How unlikely a layer is to have each operation. That decides between matches that fit equally well.
_RARITY = {MAX: 0, AVG: 0, MIN: 4, SUM: 4, MEDIAN: 5, MODE: 5, LP: 5}
_FACTS = ("layout", "axes", "quant_scale", "zero_point", "nodata", "activation")  # Taken as given, never searched.
_MOST_TRIALS, _TRIALS_FOR_RIVALS = 64, 6  # For each family and range, before and after a first match.
_MOST_PER_FAMILY, _MOST_MATCHES = 4, 8


@dataclass(frozen=True, kw_only=True)
class Match(Inlining):
    argv: Sequence[str]
    frameworks: Sequence[str]
    max_error: float
    facts: WindowFacts = inline()


@dataclass(frozen=True, kw_only=True)
class Departure:
    """Where and by how much the result of some settings differs from the output, in the layout of the output."""

    argv: Sequence[str]
    differing: int
    values: int
    only_border: bool
    max_error: float | None  # None if it is infinite or NaN.
    at: Sequence[int]


@dataclass(frozen=True, kw_only=True)
class Explanation:
    matches: Sequence[Match]
    ambiguous: bool
    nearest: Departure | None
    differences: Sequence[str] | None  # From what was expected, if anything was.
    searched: Sequence[str]
    rtol: float
    atol: float
    notes: Sequence[str]


class _Found(NamedTuple):
    evidence: Evidence
    plan: Plan
    specs: Sequence[WindowSpec]
    error: float = 0

    @property
    def settings(self) -> Settings:
        return self.plan.settings

    @property
    def oddness(self) -> float:
        s = self.settings
        extras = sum(
            value is not None for value in (s.like, s.round, s.nan, s.divisor, s.norm, s.zero_point, s.out_layout)
        )
        windows = self.plan.pooled_windows
        slides = len({(w.kernel, w.stride, w.dilation) for w in windows})
        if not s.kernel:
            shape = 0.0 if s.size == (1,) else 3.0
        elif isinstance(s.padding, str):
            shape = sum(oddness(w._replace(before=0, after=0)) + 2 for w in windows) + slides
        else:
            shape = sum(map(oddness, windows)) + slides + 2 * len({(w.before, w.after) for w in windows}) - 2
        rules = bool(s.ceil) + 3 * extras
        if s.pad_mode:
            rules += 1 if s.op.zeros is Zeros.DILUTE else 3
        return shape + rules + _RARITY[s.op]


def _confirm(
    evidence: Evidence, family: Family, specs: Sequence[WindowSpec]
) -> tuple[list[_Found], tuple[int, ...] | None]:
    """The variants of some windows that give the whole output, and a place where one did not."""
    found: dict[object, _Found] = {}
    miss = None
    for settings in variants(evidence, family, specs):
        if found and (settings.like or settings.zero_point is not None or settings.divisor or settings.nan):
            break
        if plan := evidence.plan(settings):
            verdict = evidence.verdict(plan)
            if isinstance(verdict, float):
                found.setdefault(signature(plan), _Found(evidence, plan, specs, verdict))
            else:
                miss = miss or verdict
    return list(found.values()), miss


def _sieves(evidence: Evidence, scope: Range, families: Sequence[Family]) -> Iterator[Sieve] | None:
    """A sieve for each family. None if the range has too many combinations of windows for these sizes."""
    candidates = [axis_candidates(evidence.x.shape[axis], evidence.y.shape[axis], scope) for axis in evidence.pooled]
    if math.prod(map(len, candidates)) > evidence.effort:
        if not scope.centred:
            return None
        candidates = [axis[: int(evidence.effort ** (1 / len(candidates)))] for axis in candidates]
    return (Sieve(family, candidates) for family in families if all(candidates))


def _search(evidence: Evidence, sieve: Sieve, trials: int) -> list[_Found]:
    family = sieve.family
    if not all(sieve.apply(probe) for place in evidence.places if (probe := evidence.probe(place, family))):
        return []
    found: list[_Found] = []
    for _ in range(trials):
        if len(found) >= _MOST_PER_FAMILY or (windows := sieve.take_plainest()) is None:
            break
        matches, miss = _confirm(evidence, family, specs_for(windows))
        found += matches
        # The place that refuted one survivor is likely to refute others.
        if not matches and miss and (probe := evidence.probe(miss, family)):
            sieve.apply(probe)
    return found


def _adaptive(evidence: Evidence) -> WindowSpec:
    return WindowSpec(size=tuple(evidence.y.shape[axis] for axis in evidence.pooled))


def _as_expected(evidence: Evidence, op: Operation, expected: Settings, spec: WindowSpec) -> Settings:
    """These windows, with all that the user gave."""
    given = {name: getattr(expected, name) for name in expected.given if name not in _FACTS}
    if expected.ceil is False:
        given["ceil"] = False
    return replace(evidence.settings(op, spec), **given)


def _matches(group: Sequence[Evidence], families: Sequence[Family], searched: dict[Range, None]) -> list[_Found]:
    found = [match for e in group for family in families for match in _confirm(e, family, [_adaptive(e)])[0]]
    for scope in RANGES:
        for evidence in group:
            if (sieves := _sieves(evidence, scope, _COMMON if scope.only_common else families)) is not None:
                searched[scope] = None
                for sieve in sieves:
                    found += _search(evidence, sieve, _TRIALS_FOR_RIVALS if found else _MOST_TRIALS)
        if found:
            break
    return found


def _nearly_as_good(best: _Found) -> float:
    """The largest error that counts as no worse than this match's."""
    return 8 * best.error + best.evidence.tolerance.atol / 8


def _distinct(found: Sequence[_Found]) -> list[_Found]:
    """The plainest first, without those that fit far worse than another. Spellings of one function become one match."""
    if not found:
        return []
    close = _nearly_as_good(min(found, key=lambda match: match.error))
    merged: dict[object, _Found] = {}
    for match in sorted((match for match in found if match.error <= close), key=lambda match: match.oddness):
        key = match.plan.layout, function_of(match.plan)
        first = merged.setdefault(key, match)
        merged[key] = first._replace(specs=[*first.specs, *(spec for spec in match.specs if spec not in first.specs)])
    return list(merged.values())[:_MOST_MATCHES]


def _nearest(group: Sequence[Evidence], expected: Settings) -> _Found | None:
    """Of the windows that pass the most probes, the one with the fewest wrong values, then the least error."""
    trials: list[tuple[Evidence, Settings]] = []
    for evidence in group:
        for family in _PLAIN:
            trials.append((evidence, evidence.settings(family.op, _adaptive(evidence))))
            if expected.kernel:
                trials.append((evidence, _as_expected(evidence, family.op, expected, WindowSpec())))
        for scope in (Range(5, 5, 1), Range(16, 0, 1, centred=True)):
            for sieve in _sieves(evidence, scope, _PLAIN) or ():
                probes = [probe for place in evidence.places if (probe := evidence.probe(place, sieve.family))]
                if windows := sieve.take_plainest(sum(sieve.passes(probe).astype(int) for probe in probes)):
                    trials += [
                        (evidence, replace(evidence.settings(sieve.family.op, spec), pad_mode=pad_mode))
                        for spec in specs_for(windows)[:2]
                        for pad_mode in (None, "zero", "ignore")
                    ]
    plans: dict[object, _Found] = {}
    for evidence, settings in trials:
        if plan := evidence.plan(settings):
            plans.setdefault((plan.layout, plan.out_order, signature(plan)), _Found(evidence, plan, ()))

    def distance(trial: _Found) -> tuple[float, float]:
        fit = trial.evidence.fit(trial.plan, trial.evidence.corner(trial.plan))
        # A few values that agree by chance count for nothing.
        return min(fit.wrong.mean(), 0.5), np.nan_to_num(fit.error, posinf=1e30).mean()

    return min(plans.values(), key=distance, default=None)


def _departure(fit: Fit, plan: Plan) -> Departure:
    inner = []
    for w in plan.windows:
        full = [i for i in range(min(w.count, w.span + w.before + 1)) if w.adaptive or len(w.real_taps(i)) == w.kernel]
        last = w.count if w.adaptive else (w.length + w.before - w.span) // w.stride + 1
        inner.append(slice(full[0], last) if full else slice(0, 0))
    worst = np.unravel_index(fit.error.argmax(), fit.error.shape)
    error = float(fit.error.max())
    return Departure(
        argv=plan.settings.words(),
        differing=int(fit.wrong.sum()),
        values=fit.wrong.size,
        only_border=not fit.matches and not fit.wrong[tuple(inner)].any(),
        max_error=error if math.isfinite(error) else None,
        at=[int(worst[axis]) for axis in plan.out_order],
    )


def _against_expectation(best: _Found, expected: Settings, op: Operation | None) -> list[str]:
    """How the answer differs from the flags that the user gave."""
    evidence = best.evidence
    spec = WindowSpec() if expected.window_values else WindowSpec.of(best.settings)
    settings = _as_expected(evidence, op or best.settings.op, expected, spec)
    try:
        plan = make_plan(settings, evidence.x.shape, evidence.x.dtype.name, evidence.traits)
    except PoolError as error:
        return [f"the expected settings are refused: {error.args[0]}"]
    if plan.counts != evidence.y.shape:
        return [*differences(best.plan, plan), f"the expected settings would give {show_shape(plan.out_shape)}"]
    turned = [f"the output is {best.plan.out_layout}, not {plan.layout}"] if evidence.base.out_layout else []
    fit, found = evidence.fit(plan), differences(best.plan, plan)
    if fit.matches:
        loose = float(fit.error.max())
        if loose <= _nearly_as_good(best) or function_of(plan) == function_of(best.plan):
            return turned
        return [*turned, *found, f"the expected settings fit only loosely, to {loose:.3g} against {best.error:.3g}"]
    found = turned + found
    if not evidence.is_finite and best.plan.skip_nan != plan.skip_nan:
        found.append("NaN is skipped" if best.plan.skip_nan else "NaN is not skipped")
    where = _departure(fit, plan)
    share = f"{where.differing:,} of {where.values:,} values, by up to {where.max_error or math.inf:.3g}"
    return [*found, f"only the border differs ({share})" if where.only_border else f"the difference is in {share}"]


def _families(x: Array, y: Array, expected: Settings) -> list[Family]:
    families = list(_FAMILIES)
    if expected.norm not in (None, 2) and Family(LP, expected.norm) not in families:
        families.append(Family(LP, expected.norm))
    if x.dtype == y.dtype and x.dtype.name in ("int8", "uint8") and not expected.quantized:
        families.append(Family(AVG, quantized=True))
    return families


def _hidden_precision(y: Array) -> str | None:
    """The half precision that wider floats came from, if they all have one."""
    if y.dtype.kind != "f" or y.itemsize == 2:
        return None
    return next((name for name in (BFLOAT16, "float16") if np.array_equal(narrowed(y, name), y, equal_nan=True)), None)


def explain(
    x: Array,
    y: Array,
    expected: Settings,
    op: Operation | None = None,
    traits: Traits = NO_TRAITS,
    rtol: float | None = None,
    atol: float | None = None,
    jobs: int = 1,
) -> Explanation:
    """`expected` has the flags that the user gave, and `op` the operation that they had in mind, if any."""
    expected, traits = with_letters(expected, x.shape, traits)
    answer = _explain(x, y, expected, op, traits, rtol, atol, jobs)
    if answer.matches or rtol is not None or not (precision := _hidden_precision(y)):
        return answer
    answer = _explain(x, y, expected, op, traits, PRECISIONS[precision].loose, atol, jobs)
    return replace(
        answer, notes=[*answer.notes, f"every value of the output is a {precision}, so it is compared as one"]
    )


def _explain(
    x: Array,
    y: Array,
    expected: Settings,
    op: Operation | None,
    traits: Traits,
    rtol: float | None,
    atol: float | None,
    jobs: int,
) -> Explanation:
    for array in (x, y):
        require_axes(array.shape)
        require_cells(array.shape, range(array.ndim))
    known = Settings(MAX, **{name: getattr(expected, name) for name in _FACTS})
    if known.layout and "_" not in known.layout and len(known.layout) != x.ndim:
        make_plan(replace(known, kernel=(1,)), x.shape)  # This raises the usual error for such a layout.
    tolerance = Tolerance.of_unknown_windows(x, y, rtol, atol)
    groups = list(readings(x, y, known, traits, tolerance, jobs))
    families = _families(x, y, expected)
    searched: dict[Range, None] = {}
    matches = _distinct(next((found for group in groups if (found := _matches(group, families, searched))), []))
    if not matches and expected.window_values:  # The expected windows may lie outside the ranges of the search.
        specs = [WindowSpec.of(expected)._replace(ceil=ceil) for ceil in (False, True)]
        matches = _distinct(
            [m for group in groups for e in group for family in families for m in _confirm(e, family, specs)[0]]
        )
    best = matches[0] if matches else _nearest(groups[0] if groups else [], expected)
    widest = [scope for scope in RANGES if scope in searched and (scope != RANGES[0] or RANGES[2] not in searched)]
    notes = []
    if best and y.ndim != x.ndim:
        notes.append(f"the output lacks the pooled axes; poolcli keeps them, as {show_shape(best.plan.out_shape)}")
    if matches and matches[0].error and not matches[0].plan.op.makes_new_values:
        notes.append(f"{matches[0].plan.op} only picks cells, so something else changed these values; check fails them")
    if not groups:
        notes.append(f"no usual layout turns {show_shape(x.shape)} into {show_shape(y.shape)}; try --layout and --axes")
    if not matches and y.size >= x.size:
        notes.append("the first file should be the layer's input, and the second its output")
    has_expectation = op or set(expected.given) - set(_FACTS)
    scopes = ["max, avg, min, sum, median, mode and lp under every rule, and adaptive windows", *map(str, widest)]
    return Explanation(
        matches=[
            Match(
                argv=match.settings.words(),
                frameworks=frameworks(match.evidence, match.settings, match.specs),
                max_error=match.error,
                facts=match.plan.facts(),
            )
            for match in matches
        ],
        ambiguous=len(matches) > 1,
        nearest=_departure(best.evidence.fit(best.plan), best.plan) if best and not matches else None,
        differences=_against_expectation(matches[0], expected, op) if matches and has_expectation else None,
        searched=scopes if groups else [],
        rtol=tolerance.rtol,
        atol=tolerance.atol,
        notes=notes,
    )
