"""The settings that share one set of windows: every rule for padding, rounding and NaN."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..geometry.dialects import DIALECTS
from ..geometry.dtypes import holds
from ..geometry.errors import PoolError
from ..geometry.settings import ROUNDINGS, Settings
from ..geometry.windows import Windows
from .candidates import spellings
from .evidence import Evidence
from .probes import Family

# What only these dialects can say: other rules for the last window, the divisor, empty windows and lp.
_OWN_RULES = {"max": ("modular", "aitemplate"), "avg": ("modular",), "lp": ("torch",)}


def window_fields(windows: Sequence[Windows]) -> list[dict[str, Any]]:
    """The ways to ask for these windows."""
    dilation = tuple(w.dilation for w in windows)
    fields = {
        "kernel": tuple(w.kernel for w in windows),
        "stride": tuple(w.stride for w in windows),
        "dilation": dilation if max(dilation) > 1 else None,
    }
    return [fields | {"padding": padding, "ceil": ceil} for padding, ceil in spellings(windows)]


def variants(evidence: Evidence, family: Family, ways: Sequence[dict[str, Any]]) -> Iterator[Settings]:
    """Settings of one family for one set of windows, the plainest first."""
    op = family.op
    if family.quantized:
        yield from _with_zero_point(evidence, ways)
        return
    own = {"norm": None if family.norm == 2 else family.norm} if op == "lp" else {}
    rounds = evidence.y.dtype.kind != "f" and (evidence.x.dtype.kind == "f" or op in ("avg", "median", "lp"))
    likes = ("torch",) if family.signed else (None, *_OWN_RULES.get(op, ()))
    for like, nan, alpha, rounding in itertools.product(
        likes,
        (None,) if evidence.is_finite else (None, "ignore"),
        (None, "channel") if evidence.traits.alpha and op == "avg" else (None,),
        (None, *ROUNDINGS[1:]) if rounds else (None,),
    ):
        for way in ways:
            at_edge = way.get("padding") or way.get("ceil")
            if like and not family.signed and ((evidence.is_finite and not at_edge) or (rounding and op == "max")):
                continue
            for pad_mode in (None, "zero", "ignore") if at_edge else (None,):
                yield evidence.settings(
                    op, like=like, nan=nan, alpha=alpha, round=rounding, pad_mode=pad_mode, **own, **way
                )
    if op == "sum":
        yield from _with_divisor(evidence, ways)


def _unrounded(evidence: Evidence, settings: Settings, x: Any = None) -> Any:
    plan = evidence.plan(replace(settings, dtype="float64", quant_scale=None))
    try:
        return None if plan is None else evidence.run(plan, x=x)
    except PoolError:
        return None


def _slope(a: Any, b: Any) -> float:
    """The factor that best turns a into b, or NaN."""
    fine = np.isfinite(a) & np.isfinite(b)
    with np.errstate(all="ignore"):
        return float((a[fine] * b[fine]).sum() / (a[fine] ** 2).sum())


def _with_divisor(evidence: Evidence, ways: Sequence[dict[str, Any]]) -> Iterator[Settings]:
    for way in ways:
        if (sums := _unrounded(evidence, evidence.settings("sum", **way))) is None:
            continue
        guess = _slope(evidence.y.astype(np.float64) - (evidence.base.zero_point or 0), sums)
        whole = evidence.y.dtype.kind != "f"
        for step, rounding in itertools.product((0, -1, 1, -2, 2), (None, *ROUNDINGS[1:])) if whole else [(0, None)]:
            if abs(guess) < 2**31 and (divisor := round(guess) + step):
                yield evidence.settings("avg", divisor=divisor, round=rounding, **way)
        return


def _with_zero_point(evidence: Evidence, ways: Sequence[dict[str, Any]]) -> Iterator[Settings]:
    """A quantized average pads with its zero point, and whether that is odd decides ties."""
    for way, pad_mode in itertools.product(ways, ("zero", "ignore")):
        settings = evidence.settings("avg", pad_mode=pad_mode, **way)
        if (plain := _unrounded(evidence, settings)) is None:
            continue
        padding_share = 1 - _unrounded(evidence, settings, np.ones_like(evidence.x))
        guess = _slope(padding_share, evidence.y - plain)
        points = [round(guess) + step for step in (0, -1, 1, -2, 2, -3, 3, -4, 4)] if np.isfinite(guess) else [0, 1]
        yield from (replace(settings, zero_point=point) for point in points if holds(evidence.x.dtype.name, point))


def frameworks(evidence: Evidence, settings: Settings, ways: Sequence[dict[str, Any]]) -> list[str]:
    """Those that give the output with options of their own."""
    own = {name: getattr(settings, name) for name in ("norm", "divisor", "zero_point")}

    def can(name: str) -> bool:
        for way, pad_mode in itertools.product(ways, (None, "zero", "ignore")):
            plan = evidence.plan(evidence.settings(settings.op, like=name, pad_mode=pad_mode, **own, **way))
            if plan and isinstance(evidence.verdict(plan), float):
                return True
        return False

    return [name for name, dialect in DIALECTS.items() if settings.op in dialect.offers and can(name)]
