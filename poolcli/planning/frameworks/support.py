"""Whether a framework can do what a call asks, and which one can if it cannot."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from ...base.dtypes import is_float
from ...base.errors import PoolError, UsageError, listed
from ..settings import Settings
from ..windows import Windows
from .dialects import DIALECTS, Dialect, Offer, RoiOffer

_FEATURES = {
    "global": "--global",
    "adaptive": "adaptive windows (--size)",
    "dilation": "--dilation",
    "ceil": "--ceil",
    "padding": "padding by numbers",
    "uneven": "padding that differs before and after",
    "same": "--padding same",
    "same-lower": "--padding same-lower",
    "pad-zero": "--pad-mode zero",
    "pad-ignore": "--pad-mode ignore",
    "divisor": "--divisor",
    "indices": "--indices",
    "mean": "--mean",
    "quantized": "quantized input",
    "requantized": "--out-scale",
    "nan-propagate": "--nan propagate",
    "nan-ignore": "--nan ignore",
    "nodata": "--nodata",
    "align": "--method align",
    "align-max": "--reduce max",
    "align-mode": "--reduce mode",
    "pool": "--method pool",
}


class _Call(NamedTuple):
    settings: Settings
    windows: Sequence[Windows]
    dtype: str | None

    @property
    def pads(self) -> list[tuple[int, int]]:
        """For each axis that is padded by numbers, the larger of its two paddings, and its kernel."""
        if isinstance(self.settings.padding, str):
            return []
        return [(max(w.before, w.after), w.kernel) for w in self.windows if w.before or w.after]

    @property
    def dilated(self) -> bool:
        return any(w.dilation > 1 for w in self.windows)


# Each limit: what the framework demands, and the test for a call that breaks it.
_LIMITS: dict[str, tuple[str, Callable[[_Call], bool]]] = {
    "pad-half-kernel": ("pads by at most half the kernel", lambda c: any(2 * pad > k for pad, k in c.pads)),
    "pad-below-kernel": ("pads by less than the kernel", lambda c: any(pad >= k for pad, k in c.pads)),
    "numbers-up-to-2d": ("has no padding by numbers in 3-D", lambda c: len(c.windows) > 2 and bool(c.pads)),
    "dilation-alone": (
        "dilates only with stride 1 and no padding",
        lambda c: c.dilated and (c.settings.padding == "same" or bool(c.pads) or any(w.stride > 1 for w in c.windows)),
    ),
    "plain-2d-indices": (
        "gives indices only in 2-D, with valid or same padding and no dilation",
        lambda c: c.settings.indices and (len(c.windows) != 2 or bool(c.pads) or c.dilated),
    ),
    "3d-avg-fits": (
        "averages in 3-D only if the kernel fits the input without padding",
        lambda c: (
            not c.settings.op.is_extreme
            and not c.settings.quantized
            and len(c.windows) == 3
            and any(w.length < w.kernel for w in c.windows)
        ),
    ),
    "whole-norm": ("takes only a whole number as --norm", lambda c: not float(c.settings.norm or 2).is_integer()),
    "square": (
        "needs the same kernel, stride and padding on both axes",
        lambda c: len({(w.kernel, w.stride, w.before) for w in c.windows}) > 1,
    ),
    "integers": ("pools quantized integers, not floats", lambda c: c.dtype is not None and is_float(c.dtype)),
    "stride-within-kernel": (
        "needs a stride no larger than the kernel",
        lambda c: any(w.stride > w.kernel for w in c.windows),
    ),
    "requantized-bytes": (
        "takes --out-scale only for int8 and uint8, and without dilation",
        lambda c: bool(c.settings.out_scale) and (c.dtype not in (None, "int8", "uint8") or c.dilated),
    ),
    "requantized-global": (
        "takes --out-scale only with --global, since that is its operator MEAN",
        lambda c: bool(c.settings.out_scale) and not c.settings.size,
    ),
}


def features(settings: Settings) -> Iterator[str]:
    """The features that a call needs."""
    if settings.max_side:
        yield "adaptive"
    elif settings.size:
        yield "global" if set(settings.size) == {1} else "adaptive"
    if settings.dilation and max(settings.dilation) > 1:
        yield "dilation"
    if isinstance(settings.padding, tuple):
        if any(map(any, settings.padding)):
            yield "padding"
        if any(before != after for before, after in settings.padding):
            yield "uneven"
    elif settings.padding and settings.padding != "valid":
        yield settings.padding
    if settings.pad_mode:
        yield f"pad-{settings.pad_mode}"
    if settings.nan:
        yield f"nan-{settings.nan}"
    if settings.nodata not in (None, "none"):
        yield "nodata"
    yield from (name for name in ("ceil", "divisor", "indices", "mean") if getattr(settings, name))
    if settings.quantized:
        yield "requantized" if settings.out_scale else "quantized"


def _lack(offer: Offer | RoiOffer | None, job: object, needs: Sequence[str]) -> str | None:
    if offer is None:
        return f"has no {job} pooling"
    return next((f"has no {_FEATURES[need]} for {job}" for need in needs if need not in offer.features.split()), None)


def _lack_for(settings: Settings) -> Callable[[Dialect], str | None]:
    needs = list(features(settings))
    return lambda dialect: _lack(dialect.offers.get(settings.op), settings.op, needs)


def _breach(dialect: Dialect, call: _Call) -> str | None:
    if len(call.windows) not in dialect.ranks:
        return f"pools in {listed((f'{rank}-D' for rank in dialect.ranks), 'and')}, not in {len(call.windows)}-D"
    return next((rule for rule, broken in map(_LIMITS.__getitem__, dialect.limits) if broken(call)), None)


def _way_out(objection: Callable[[Dialect], str | None]) -> str:
    able = [name for name, dialect in DIALECTS.items() if not objection(dialect)]
    if not able:
        return "no other framework can do this either, but poolcli can: leave out --like"
    return f"{listed(able, 'and')} can do this: try --like {able[0]}, or leave out --like"


def _require(dialect: Dialect, lack_of: Callable[[Dialect], str | None]) -> None:
    if lack := lack_of(dialect):
        raise UsageError(f"{dialect.name} {lack}", _way_out(lack_of))


def require_features(settings: Settings) -> None:
    """Refuse a call that the framework has no option for, whatever the input."""
    _require(settings.dialect, _lack_for(settings))


def require_roi_features(dialect: Dialect, needs: Sequence[str]) -> None:
    _require(dialect, lambda other: _lack(other.roi, "roi", needs))


def require_limits(settings: Settings, windows: Sequence[Windows], dtype: str | None) -> None:
    """Refuse windows that the framework would refuse."""
    call = _Call(settings, windows, dtype)
    if settings.like and (breach := _breach(settings.dialect, call)):
        way_out = _way_out(lambda other: _lack_for(settings)(other) or _breach(other, call))
        raise PoolError(f"{settings.like} {breach}", way_out)
