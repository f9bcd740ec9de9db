"""Finding the pooling that turned one array into another."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..engine.taps import Array
from ..geometry.comparison import differences, signature
from ..geometry.errors import PoolError
from ..geometry.notation import show_shape
from ..geometry.plan import Plan, Traits
from ..geometry.planner import NO_TRAITS, make_plan, require_cells
from ..geometry.settings import Settings
from .candidates import RANGES, Range, axis_candidates, oddness
from .evidence import Evidence, Fit, Tolerance, readings
from .probes import Family, Sieve
from .variants import frameworks, variants, window_fields

_FAMILIES = (
    *map(Family, ("max", "avg", "min", "sum", "median", "mode")),
    *(Family("lp", norm) for norm in (2, 1, 3, 4, 1.5, math.inf)),
    *(Family("lp", norm, signed=True) for norm in (1, 3)),
)
_FACTS = ("layout", "axes", "quant_scale", "zero_point", "nodata")  # Flags that describe the input.
_MOST_TRIALS, _TRIALS_FOR_RIVALS = 64, 6  # For each family and range, before and after a first match.
_MOST_PER_FAMILY, _MOST_MATCHES = 4, 8


class _Found(NamedTuple):
    evidence: Evidence
    settings: Settings
    plan: Plan
    ways: Sequence[dict[str, Any]]
    error: float = 0

    @property
    def oddness(self) -> float:
        s = self.settings
        extras = sum(
            value is not None for value in (s.like, s.round, s.nan, s.divisor, s.norm, s.zero_point, s.out_layout)
        )
        windows = self.plan.pooled_windows
        if not s.kernel:
            shape = 3.0 * (s.size != (1,))
        elif isinstance(s.padding, str):
            shape = sum(oddness(w._replace(before=0, after=0)) + 2 for w in windows) + len({w[2:5] for w in windows})
        else:
            shape = sum(map(oddness, windows)) + len({w[2:5] for w in windows}) + 2 * len({w[5:7] for w in windows}) - 2
        rules = s.ceil + bool(s.pad_mode) * (1 if s.op == "avg" else 3) + 3 * extras
        return shape + rules + 4 * (s.op not in ("max", "avg")) + (s.op in ("median", "mode", "lp"))


def _confirm(
    evidence: Evidence, family: Family, ways: Sequence[dict[str, Any]]
) -> tuple[list[_Found], tuple[int, ...] | None]:
    """The variants of some windows that give the whole output, and a place where one did not."""
    found: dict[object, _Found] = {}
    miss = None
    for settings in variants(evidence, family, ways):
        if found and (settings.like or settings.zero_point is not None or settings.divisor or settings.nan):
            break
        if plan := evidence.plan(settings):
            verdict = evidence.verdict(plan)
            if isinstance(verdict, float):
                found.setdefault(signature(plan), _Found(evidence, settings, plan, ways, verdict))
            else:
                miss = miss or verdict
    return list(found.values()), miss


def _sieves(evidence: Evidence, scope: Range, families: Sequence[Family]) -> Iterator[Sieve] | None:
    """None if the range is too large for these sizes."""
    candidates = [axis_candidates(evidence.x.shape[axis], evidence.y.shape[axis], scope) for axis in evidence.pooled]
    if math.prod(map(len, candidates)) > evidence.effort:
        if not scope.centred:
            return None
        candidates = [axis[: int(evidence.effort ** (1 / len(candidates)))] for axis in candidates]
    return (Sieve(family, candidates) for family in families if all(candidates))


def _search(evidence: Evidence, sieve: Sieve, trials: int) -> list[_Found]:
    op = sieve.family.op
    if not all(sieve.apply(probe) for place in evidence.places if (probe := evidence.probe(place, op))):
        return []
    found: list[_Found] = []
    for _ in range(trials):
        if len(found) >= _MOST_PER_FAMILY or (windows := sieve.take_plainest()) is None:
            break
        matches, miss = _confirm(evidence, sieve.family, window_fields(windows))
        found += matches
        # The place that refuted one survivor is likely to refute others.
        if not matches and miss and (probe := evidence.probe(miss, op)):
            sieve.apply(probe)
    return found


def _adaptive_ways(evidence: Evidence) -> list[dict[str, Any]]:
    return [{"size": tuple(evidence.y.shape[axis] for axis in evidence.pooled)}]


def _matches(group: Sequence[Evidence], families: Sequence[Family], searched: dict[Range, None]) -> list[_Found]:
    found = [match for e in group for family in families for match in _confirm(e, family, _adaptive_ways(e))[0]]
    for scope in RANGES:
        for evidence in group:
            if (sieves := _sieves(evidence, scope, families[:2] if scope.only_common else families)) is not None:
                searched[scope] = None
                for sieve in sieves:
                    found += _search(evidence, sieve, _TRIALS_FOR_RIVALS if found else _MOST_TRIALS)
        if found:
            break
    return found


def _distinct(found: Sequence[_Found]) -> list[_Found]:
    """The plainest first, but not before one that fits much better. Spellings of one rule become one match."""
    if not found:
        return []
    close = 8 * min(match.error for match in found) + found[0].evidence.tolerance.atol / 8
    merged: dict[object, _Found] = {}
    for match in sorted(found, key=lambda match: (match.error > close, match.oddness)):
        key = match.plan.layout, signature(match.plan)
        first = merged.setdefault(key, match)
        merged[key] = first._replace(ways=[*first.ways, *(way for way in match.ways if way not in first.ways)])
    return list(merged.values())[:_MOST_MATCHES]


def _nearest(group: Sequence[Evidence], families: Sequence[Family], expected: dict[str, Any]) -> _Found | None:
    """Of the windows that pass the most probes, the one with the fewest wrong values, then the least error."""
    trials: list[tuple[Evidence, Settings]] = []
    for evidence in group:
        for family in families[:6]:
            trials.append((evidence, evidence.settings(family.op, **_adaptive_ways(evidence)[0])))
            if "kernel" in expected:
                trials.append(
                    (evidence, evidence.settings(family.op, **{k: v for k, v in expected.items() if k not in _FACTS}))
                )
        for scope in (Range(5, 5, 1), Range(16, 0, 1, centred=True)):
            for sieve in _sieves(evidence, scope, families[:7]) or ():
                probes = [probe for place in evidence.places if (probe := evidence.probe(place, sieve.family.op))]
                if windows := sieve.take_plainest(sum(sieve.passes(probe).astype(int) for probe in probes)):
                    trials += [
                        (evidence, evidence.settings(sieve.family.op, pad_mode=pad_mode, **way))
                        for way in window_fields(windows)[:2]
                        for pad_mode in (None, "zero", "ignore")
                    ]
    plans: dict[object, _Found] = {}
    for evidence, settings in trials:
        if plan := evidence.plan(settings):
            plans.setdefault((plan.layout, plan.out_order, signature(plan)), _Found(evidence, settings, plan, ()))

    def distance(trial: _Found) -> tuple[float, float]:
        fit = trial.evidence.fit(trial.plan, trial.evidence.corner(trial.plan))
        # A few values that agree by chance count for nothing.
        return min(fit.wrong.mean(), 0.5), np.nan_to_num(fit.error, posinf=1e30).mean()

    return min(plans.values(), key=distance, default=None)


def _departure(fit: Fit, plan: Plan) -> dict[str, Any]:
    """Where and by how much a result differs, in the layout of the output."""
    inner = []
    for w in plan.windows:
        full = [i for i in range(min(w.count, w.span + w.before + 1)) if w.adaptive or len(w.real_taps(i)) == w.kernel]
        last = w.count if w.adaptive else (w.length + w.before - w.span) // w.stride + 1
        inner.append(slice(full[0], last) if full else slice(0, 0))
    worst = np.unravel_index(fit.error.argmax(), fit.error.shape)
    error = float(fit.error.max())
    return {
        "differing": int(fit.wrong.sum()),
        "values": fit.wrong.size,
        "only_border": not fit.matches and not fit.wrong[tuple(inner)].any(),
        "max_error": error if math.isfinite(error) else None,
        "at": [int(worst[axis]) for axis in plan.out_order],
    }


def _against_expectation(best: _Found, expected: dict[str, Any], op: str | None) -> list[str]:
    """How the answer differs from the flags that the user gave."""
    evidence, fields = best.evidence, {name: value for name, value in expected.items() if name not in _FACTS}
    if not fields.keys() & {"kernel", "size"}:
        fields = {
            name: getattr(best.settings, name) for name in ("kernel", "size", "stride", "dilation", "padding", "ceil")
        } | fields
    if evidence.plan(settings := evidence.settings(op or best.settings.op, **fields)) is None:
        try:
            plan = make_plan(settings, evidence.x.shape, evidence.x.dtype.name, evidence.traits)
        except PoolError as error:
            return [f"the expected settings are refused: {error.args[0]}"]
        return [*differences(best.plan, plan), f"the expected settings would give {show_shape(plan.out_shape)}"]
    plan = make_plan(settings, evidence.x.shape, evidence.x.dtype.name, evidence.traits)
    if (fit := evidence.fit(plan)).matches:
        return []
    found = differences(best.plan, plan)
    if not evidence.is_finite and best.plan.skip_nan != plan.skip_nan:
        found.append("NaN is skipped" if best.plan.skip_nan else "NaN is not skipped")
    where = _departure(fit, plan)
    share = f"{where['differing']:,} of {where['values']:,} values" + f", by up to {where['max_error'] or math.inf:.3g}"
    return [*found, f"only the border differs ({share})" if where["only_border"] else f"the difference is in {share}"]


def explain(
    x: Array,
    y: Array,
    expected: dict[str, Any],
    op: str | None = None,
    traits: Traits = NO_TRAITS,
    rtol: float | None = None,
    atol: float | None = None,
    jobs: int = 1,
) -> dict[str, Any]:
    """`expected` has the parsed flags that the user gave, and `op` the operation that they had in mind."""
    require_cells(x.shape)
    require_cells(y.shape)
    known = Settings("max", **{name: expected[name] for name in _FACTS if name in expected})
    if known.layout and "_" not in known.layout and len(known.layout) != x.ndim:
        make_plan(replace(known, kernel=(1,)), x.shape)  # It says what is wrong with the layout.
    tolerance = Tolerance.choose(x, y, rtol, atol)
    groups = list(readings(x, y, known, traits, tolerance, jobs))
    families = list(dict.fromkeys([*_FAMILIES, Family("lp", expected.get("norm", 2))]))
    if x.dtype == y.dtype and x.dtype.name in ("int8", "uint8") and not known.quantized:
        families.append(Family("avg", quantized=True))
    searched: dict[Range, None] = {}
    matches = _distinct(next((found for group in groups if (found := _matches(group, families, searched))), []))
    if not matches and expected.keys() & {"kernel", "size"}:  # It may lie outside the ranges.
        way = {name: expected.get(name) for name in ("kernel", "size", "stride", "dilation", "padding")}
        ways = [way | {"ceil": ceil} for ceil in (False, True)]
        matches = _distinct(
            [m for group in groups for e in group for family in families for m in _confirm(e, family, ways)[0]]
        )
    best = matches[0] if matches else _nearest(groups[0] if groups else [], families, expected)
    widest = [scope for scope in RANGES if scope in searched and (scope != RANGES[0] or RANGES[2] not in searched)]
    notes = (
        [f"the output lacks the pooled axes; poolcli keeps them, as {show_shape(best.plan.out_shape)}"]
        if best and y.ndim != x.ndim
        else []
    )
    if not groups:
        notes.append(f"no usual layout turns {show_shape(x.shape)} into {show_shape(y.shape)}; try --layout and --axes")
    if not matches and y.size >= x.size:
        notes.append("the first file should be the layer's input, and the second its output")
    has_expectation = op or expected.keys() - set(_FACTS)
    return {
        "matches": [
            {
                "argv": m.settings.words(),
                "frameworks": frameworks(m.evidence, m.settings, m.ways),
                "max_error": m.error,
                **m.plan.facts(),
            }
            for m in matches
        ],
        "ambiguous": len(matches) > 1,
        "nearest": None
        if matches or not best
        else {"argv": best.settings.words(), **_departure(best.evidence.fit(best.plan), best.plan)},
        "differences": _against_expectation(best, expected, op) if matches and best and has_expectation else None,
        "searched": ["every operation and rule, and adaptive windows", *map(str, widest)] if groups else [],
        "rtol": tolerance.rtol,
        "atol": tolerance.atol,
        "notes": notes,
    }
