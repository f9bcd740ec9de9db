"""The settings that share one set of windows: every rule for padding, rounding and NaN."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ...base.dtypes import holds
from ...base.errors import PoolError
from ...engine.taps import Array
from ...planning.frameworks.dialects import DIALECTS
from ...planning.operations import AVG, LP, MAX, SUM, Channels
from ...planning.settings import ROUNDINGS, Settings, WindowSpec
from .evidence import Evidence
from .probes import Family

# These dialects are tried too: no flag gives their rules for the last window, the divisor, empty windows and lp.
_OWN_RULES = {MAX: ("modular", "aitemplate"), AVG: ("modular",), LP: ("torch",)}


def variants(evidence: Evidence, family: Family, specs: Sequence[WindowSpec]) -> Iterator[Settings]:
    """Settings of one family for one set of windows, the plainest first."""
    op = family.op
    if family.quantized:
        yield from _with_zero_point(evidence, specs)
        return
    likes = ("torch",) if family.signed else (None, *_OWN_RULES.get(op, ()))
    for like, nan, alpha, rounding in itertools.product(
        likes,
        (None,) if evidence.is_finite else (None, "ignore"),
        (None, "channel") if evidence.traits.alpha and op.channels is Channels.BY_ALPHA else (None,),
        (None, *ROUNDINGS[1:]) if evidence.rounds(op) else (None,),
    ):
        for spec in specs:
            at_edge = spec.padding or spec.ceil
            if like and not family.signed and ((evidence.is_finite and not at_edge) or (rounding and op.is_extreme)):
                continue
            plain = evidence.settings(op, spec)
            for pad_mode in (None, "zero", "ignore") if at_edge else (None,):
                yield replace(
                    plain, like=like, nan=nan, alpha=alpha, round=rounding, pad_mode=pad_mode, norm=family.norm
                )
            if spec.size and evidence.traits.is_measurement and "split_cells" in op.own_flags and not like:
                yield replace(plain, nan=nan, alpha=alpha, round=rounding, split_cells=False)
    if evidence.base.quantized and family == Family(AVG):
        yield from (replace(evidence.settings(op, spec), like="tflite") for spec in specs)
    if family.any_divisor:
        yield from _with_divisor(evidence, specs)


def _unrounded(evidence: Evidence, settings: Settings, x: Array | None = None) -> Array | None:
    plan = evidence.plan(replace(settings, dtype="float64", quant_scale=None))
    try:
        return None if plan is None else evidence.run(plan, x=x)
    except PoolError:
        return None


def _slope(a: Array, b: Array) -> float:
    """The factor that best turns a into b, or NaN."""
    fine = np.isfinite(a) & np.isfinite(b)
    with np.errstate(all="ignore"):
        return float((a[fine] * b[fine]).sum() / (a[fine] ** 2).sum())


def _with_divisor(evidence: Evidence, specs: Sequence[WindowSpec]) -> Iterator[Settings]:
    for spec in specs:
        if (sums := _unrounded(evidence, evidence.settings(SUM, spec))) is None:
            continue
        guess = _slope(evidence.y.astype(np.float64) - (evidence.base.zero_point or 0), sums)
        whole = evidence.y.dtype.kind != "f"
        for step, rounding in itertools.product((0, -1, 1, -2, 2), (None, *ROUNDINGS[1:])) if whole else [(0, None)]:
            if abs(guess) < 2**31 and (divisor := round(guess) + step):
                yield replace(evidence.settings(AVG, spec), divisor=divisor, round=rounding)
        return


def _with_zero_point(evidence: Evidence, specs: Sequence[WindowSpec]) -> Iterator[Settings]:
    """A quantized average pads with its zero point, and whether that is odd decides ties."""
    for spec, pad_mode in itertools.product(specs, ("zero", "ignore")):
        settings = replace(evidence.settings(AVG, spec), pad_mode=pad_mode)
        plain, ones = _unrounded(evidence, settings), _unrounded(evidence, settings, np.ones_like(evidence.x))
        if plain is None or ones is None:
            continue
        guess = _slope(1 - ones, evidence.y - plain)
        points = [round(guess) + step for step in (0, -1, 1, -2, 2, -3, 3, -4, 4)] if np.isfinite(guess) else [0, 1]
        yield from (replace(settings, zero_point=point) for point in points if holds(evidence.x.dtype.name, point))


def frameworks(evidence: Evidence, settings: Settings, specs: Sequence[WindowSpec]) -> list[str]:
    """The frameworks that can give the output in one call."""
    own = {name: getattr(settings, name) for name in (*settings.op.own_flags, "zero_point")}
    # A framework without a divisor of its own may reach the same one by counting the padding.
    spellings = [own, own | {"divisor": None}] if settings.divisor else [own]

    def can(name: str) -> bool:
        for spec, pad_mode, rules in itertools.product(specs, (None, "zero", "ignore"), spellings):
            plan = evidence.plan(replace(evidence.settings(settings.op, spec), like=name, pad_mode=pad_mode, **rules))
            if plan and isinstance(evidence.verdict(plan), float):
                return True
        return False

    return [name for name, dialect in DIALECTS.items() if settings.op in dialect.offers and can(name)]
