"""The settings that share one set of windows: the plain ones, and those with the mistakes that programs make."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ...base.dtypes import holds
from ...base.errors import PoolError
from ...engine.taps import Array
from ...planning.frameworks.dialects import DIALECTS
from ...planning.operations import AVG, SUM
from ...planning.plan import Plan
from ...planning.settings import PAD_MODES, Settings, WindowSpec
from ..mistakes import RULES, InExplain, Mistake, roundings
from .evidence import Evidence
from .probes import Family

_NO_CHANGE: dict[str, Any] = {}


class _Variant(NamedTuple):
    rarity: tuple[int, ...]  # For each rule from the last, which of its mistakes this has. 0 is none.
    plain: Settings
    changes: dict[str, Any]


def _plan_to_vary(evidence: Evidence, plain: Settings) -> Plan | None:
    """The plan from which mistakes depart. A window of only padding may be refused unless that holds zeros."""
    return evidence.plan_of_any_shape(plain) or evidence.plan_of_any_shape(replace(plain, pad_mode="zero"))


def _choices(mistakes: Iterator[Mistake]) -> list[dict[str, Any]]:
    return [_NO_CHANGE, *(dict(mistake.settings) for mistake in mistakes)]


def _spelling_choices(evidence: Evidence, plan: Plan) -> list[dict[str, Any]]:
    rules = (rule for rule in RULES if rule.in_explain is InExplain.SPELLED)
    return _choices(mistake for rule in rules for mistake in rule.mistakes(plan, evidence.symptoms))


def spellings(evidence: Evidence, plain: Settings) -> list[Settings]:
    """The plain settings, and then those that treat the edges of the same windows in another way."""
    plan = _plan_to_vary(evidence, plain)
    return [replace(plain, **changes) for changes in _spelling_choices(evidence, plan)] if plan else []


def _combinations(evidence: Evidence, plain: Settings) -> Iterator[_Variant]:
    plan = _plan_to_vary(evidence, plain)
    if plan is None:
        return
    rules = [rule for rule in reversed(RULES) if rule.in_explain is InExplain.COMBINED]
    numbered_choices = [enumerate(_choices(rule.mistakes(plan, evidence.symptoms))) for rule in rules]
    spelling_choices = _spelling_choices(evidence, plan)
    for combination in itertools.product(*numbered_choices):
        rarity = tuple(number for number, _ in combination)
        changes = {name: value for _, choice in combination for name, value in choice.items()}
        for spelling in spelling_choices:
            yield _Variant(rarity, plain, changes | spelling)


def variants(evidence: Evidence, family: Family, specs: Sequence[WindowSpec]) -> Iterator[Settings]:
    """Settings of one family for one set of windows, the plainest first."""
    if family.quantized:
        yield from _with_fitted_zero_point(evidence, specs)
        return
    combinations: list[_Variant] = []
    for spec in specs:
        plain = replace(evidence.settings(family.op, spec), norm=family.norm, like="torch" if family.signed else None)
        combinations += _combinations(evidence, plain)
    for variant in sorted(combinations, key=lambda variant: variant.rarity):
        yield replace(variant.plain, **variant.changes) if variant.changes else variant.plain
    if family.any_divisor:
        yield from _with_fitted_divisor(evidence, specs)


def _unrounded(evidence: Evidence, settings: Settings, cells: Array | None = None) -> Array | None:
    plan = evidence.plan(replace(settings, dtype="float64", quant_scale=None))
    if plan is None:
        return None
    try:
        return evidence.run(plan, cells=cells)
    except PoolError:
        return None


def _slope(given: Array, wanted: Array) -> float:
    """The factor that best turns one array into another, or NaN."""
    is_finite = np.isfinite(given) & np.isfinite(wanted)
    with np.errstate(all="ignore"):
        return float((given[is_finite] * wanted[is_finite]).sum() / (given[is_finite] ** 2).sum())


def _integers_near(estimate: float, reach: int) -> list[int]:
    """The integers around an estimate, the nearest first."""
    steps = sorted(range(-reach, reach + 1), key=abs)
    return [round(estimate) + step for step in steps]


def _with_fitted_divisor(evidence: Evidence, specs: Sequence[WindowSpec]) -> Iterator[Settings]:
    for spec in specs:
        sums = _unrounded(evidence, evidence.settings(SUM, spec))
        if sums is not None:
            break
    else:
        return
    estimate = _slope(evidence.output.astype(np.float64) - (evidence.known.zero_point or 0), sums)
    if not abs(estimate) < 2**31:
        return
    reach = 2 if evidence.has_integer_output else 0  # Rounding blurs the estimate.
    for divisor in filter(None, _integers_near(estimate, reach)):
        settings = replace(evidence.settings(AVG, spec), divisor=divisor)
        plan = evidence.plan(settings)
        if plan:
            for changes in _choices(roundings(plan, evidence.symptoms)):
                yield replace(settings, **changes)


def _with_fitted_zero_point(evidence: Evidence, specs: Sequence[WindowSpec]) -> Iterator[Settings]:
    """A quantized average pads with its zero point, and whether that is odd decides ties."""
    for spec, pad_mode in itertools.product(specs, ("zero", "ignore")):
        settings = replace(evidence.settings(AVG, spec), pad_mode=pad_mode)
        means = _unrounded(evidence, settings)
        real_shares = _unrounded(evidence, settings, np.ones_like(evidence.cells))
        if means is None or real_shares is None:
            continue
        estimate = _slope(1 - real_shares, evidence.output - means)
        zero_points = _integers_near(estimate, 4) if np.isfinite(estimate) else [0, 1]
        for zero_point in zero_points:
            if holds(evidence.cells.dtype.name, zero_point):
                yield replace(settings, zero_point=zero_point)


def _can_give_output(evidence: Evidence, framework: str, settings: Settings, specs: Sequence[WindowSpec]) -> bool:
    if settings.op not in DIALECTS[framework].offers:
        return False
    arithmetic = {name: getattr(settings, name) for name in (*settings.op.own_flags, "zero_point")}
    # A framework without a divisor of its own may reach the same one by counting the padding.
    arithmetics = [arithmetic, arithmetic | {"divisor": None}] if settings.divisor else [arithmetic]
    for spec, pad_mode, changes in itertools.product(specs, (None, *PAD_MODES), arithmetics):
        call = replace(evidence.settings(settings.op, spec), like=framework, pad_mode=pad_mode, **changes)
        plan = evidence.plan(call)
        if plan and evidence.fit(plan).matches:
            return True
    return False


def frameworks(evidence: Evidence, synonyms: Sequence[Settings], specs: Sequence[WindowSpec]) -> list[str]:
    """The frameworks that can give the output in one call, with the arithmetic of any of these settings."""
    return [
        name for name in DIALECTS if any(_can_give_output(evidence, name, settings, specs) for settings in synonyms)
    ]
