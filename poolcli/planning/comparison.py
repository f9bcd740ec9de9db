"""Whether two plans compute the same values, and in words how they differ."""

from collections.abc import Hashable, Iterator
from functools import lru_cache

from ..base.dtypes import is_float
from ..base.notation import show_padding, show_shape
from .operations import Scale, Zeros
from .plan import Plan
from .windows import Windows

_ENDS = 256  # On a long axis only this many windows at each end are compared, since the rest follow from them.
_DIVISORS = {
    "real": "padding is not counted in the divisor",
    "padded": "padding is counted in the divisor, but the overhang of ceil mode is not",
    "kernel": "the divisor is always the whole kernel, with padding and overhang",
}


@lru_cache(maxsize=4096)
def _taps(w: Windows, rule: str = "real") -> Hashable:
    """For the rule `real`, the cells under each window.

    For another rule, how many taps each window counts, or None if that is just the number of its cells.
    """
    long = w.count > 2 * _ENDS
    indices = [*range(_ENDS), *range(w.count - _ENDS, w.count)] if long else range(w.count)
    if rule == "real":
        return w.count, w.cell, long and w.adaptive, tuple(map(w.real_taps, indices))
    low, high = w.counted(rule)
    counts = tuple(len(w.taps_within(i, low, high)) for i in indices)
    return None if counts == tuple(len(w.real_taps(i)) for i in indices) else counts


def cells_read(plan: Plan) -> Hashable:
    return tuple(map(_taps, plan.pooled_windows))


def _padding_counted(plan: Plan) -> Hashable:
    """How many taps the windows count with their padding. None if the padding plays no part in any value."""
    if plan.counted == "real" or plan.op.zeros is Zeros.VANISH or plan.settings.divisor:
        return None
    counts = tuple(_taps(w, plan.counted) for w in plan.pooled_windows)
    return counts if any(counts) else None


def _departures_from_norm(plan: Plan) -> Hashable:
    """How torch's lp departs from a true norm, if it does."""
    if not plan.scaled_norm or plan.norm == float("inf"):
        return None
    departures = plan.norm % 2 != 0, any(w.overhang for w in plan.windows)
    return departures if any(departures) else None


def _rounding(plan: Plan) -> str | None:
    """The rule for rounding, or None if nothing is rounded. Rules that agree on unsigned values get one name."""
    if not plan.rounds:
        return None
    signed = not plan.dtype.startswith("u") or plan.quantization or (plan.settings.divisor or 1) < 0
    return plan.rounding if signed else {"trunc": "floor", "away": "up"}.get(plan.rounding, plan.rounding)


def _finite_void(plan: Plan) -> bool:
    """Whether a window may hold only padding, and then gives the lowest finite value and not -inf."""
    return plan.floor == "finite" and is_float(plan.dtype) and any(w.may_be_empty for w in plan.windows)


def signature(plan: Plan) -> Hashable:
    """A key that is equal for plans that give the same values on every finite input."""
    quantization = None if plan.op.is_extreme and plan.pad_mode == "ignore" else plan.quantization
    rules = plan.norm, _departures_from_norm(plan), _rounding(plan), _finite_void(plan), quantization, plan.joint
    return plan.op, cells_read(plan), _padding_counted(plan), rules, *plan.settings.as_given.items()


def function_of(plan: Plan) -> Hashable:
    """Like `signature`, but equal also where two operations, or a divisor and a rule for it, compute the same."""
    op = plan.op
    settings = plan.settings
    windows = plan.pooled_windows
    if plan.quantization or plan.joint or plan.nodata is not None or plan.skip_nan or settings.accumulator:
        return signature(plan)
    ends = [(w, i) for w in windows for i in (0, w.count - 1)]
    is_even = not any(w.adaptive for w in windows) and all(
        len(w.taps_within(i, *w.counted(plan.counted))) == w.kernel for w, i in ends
    )
    is_total = op.scale is Scale.SUMMED or (plan.scaled_norm and plan.norm == 1 and is_even)
    divisor = 1 if is_total else settings.divisor or (plan.area if is_even else None)
    is_linear = is_total or op.zeros is Zeros.DILUTE
    is_copy = plan.area == 1 and op.scale is Scale.KEPT and not any(w.may_be_empty for w in windows)
    if not divisor or not (is_linear or is_copy):
        return signature(plan)
    return (
        cells_read(plan),
        divisor,
        None if divisor == 1 and not is_float(plan.dtype) else _rounding(plan),
        plan.bounds,
    )


def differences(plan: Plan, other: Plan) -> list[str]:
    """What `plan` does that `other` does not, for finite input."""
    phrases = []
    if plan.op is not other.op:
        phrases.append(f"the operation is {plan.op}, not {other.op}")
    if cells_read(plan) != cells_read(other):
        phrases += _window_differences(plan, other)
    if plan.op is other.op:
        phrases += _rule_differences(plan, other)
    return phrases


def _window_differences(plan: Plan, other: Plan) -> Iterator[str]:
    mine = plan.facts()
    theirs = other.facts()
    if mine.kernel is None and theirs.kernel is None and plan.splits_cells != other.splits_cells:
        yield "cells are split among the windows" if plan.splits_cells else "the windows overlap, and split no cell"
        return
    if mine.kernel is None or theirs.kernel is None:
        yield "the windows are adaptive" if mine.kernel is None else "the windows slide, and are not adaptive"
        return
    phrases = [
        f"the {name} is {show_shape(getattr(mine, name))}, not {show_shape(getattr(theirs, name))}"
        for name in ("kernel", "stride", "dilation")
        if getattr(mine, name) != getattr(theirs, name)
    ]
    if mine.padding != theirs.padding:
        phrases.append(f"the padding is {show_padding(mine.padding)}, not {show_padding(theirs.padding)}")
    yield from phrases
    if mine.ceil != theirs.ceil:
        yield "a partial last window is " + ("kept (ceil mode)" if mine.ceil else "dropped (no ceil mode)")
    elif not phrases:
        yield f"a last window that starts past the input is {'kept' if plan.counts > other.counts else 'dropped'}"


def _rule_differences(plan: Plan, other: Plan) -> Iterator[str]:
    padded = all(any(w.is_padded or w.overhang for w in p.windows) for p in (plan, other))
    divides = plan.op.zeros is Zeros.DILUTE
    if plan.settings.divisor != other.settings.divisor:
        mine, theirs = (p.settings.divisor or "the number of cells" for p in (plan, other))
        yield f"the divisor is {mine}, not {theirs}"
    elif padded and plan.counted != other.counted and _padding_counted(plan) != _padding_counted(other):
        if not divides:
            yield "the padding holds 0" if plan.pad_mode == "zero" else "the padding is ignored, and does not hold 0"
        else:
            plain = plan.counted != "real" and not any(w.overhang for w in plan.windows)
            yield "padding is counted in the divisor" if plain else _DIVISORS[plan.counted]
    if plan.norm != other.norm:
        yield f"the norm is {plan.norm}, not {other.norm}"
    elif _departures_from_norm(plan) != _departures_from_norm(other):
        yield "lp takes no absolute value and scales up a partial window" if plan.scaled_norm else "lp is a true norm"
    if _rounding(plan) and _rounding(other) and _rounding(plan) != _rounding(other):
        yield f"integers round by {plan.rounding}, not by {other.rounding}"
    if divides and plan.quantization != other.quantization:
        if plan.quantization:
            yield f"the input is quantized, with zero point {plan.quantization.zero_point}"
        else:
            yield "the stored integers are averaged, without a zero point"
    if _finite_void(plan) != _finite_void(other):
        yield f"a window of only padding gives {'the lowest finite value' if _finite_void(plan) else '-inf'}"
    if plan.settings.activation != other.settings.activation:
        yield f"the fused activation is {plan.settings.activation or 'none'}, not {other.settings.activation or 'none'}"
    if plan.settings.accumulator != other.settings.accumulator:
        narrow = plan.settings.accumulator
        yield f"the accumulator is {narrow}, and overflows" if narrow else "the accumulator does not overflow"
    if plan.joint != other.joint:
        yield "the channels are pooled " + ("together" if plan.joint else "one by one")
