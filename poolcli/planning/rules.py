"""What a plan does with values: its padding, missing cells, rounding, indices and alpha."""

import math
from collections.abc import Sequence
from dataclasses import replace

from ..base import dtypes
from ..base.errors import PoolError, counted, listed
from ..base.notation import show_shape
from . import layout as layouts
from .frameworks.dialects import Dialect
from .operations import AVG, Channels, Scale, Zeros
from .plan import Plan, Traits
from .quantization import bounds_for, quantization_for
from .settings import Settings, SharedSettings


def with_rules(plan: Plan, traits: Traits) -> Plan:
    """Add the rules for values to a plan that has its windows."""
    settings = plan.settings
    dialect = plan.defaults
    offer = dialect.offers[plan.op]
    nodata, notes = resolve_nodata(settings.nodata, settings.like, plan.dtype, traits)
    is_nan_the_marker = nodata is not None and math.isnan(nodata)
    if is_nan_the_marker and settings.nan == "propagate" and settings.nodata is None and not traits.packed:
        is_nan_the_marker = False
        nodata = None  # --nan propagate wins over a file that declares NaN as its nodata.
    traits, mask_notes = resolve_mask(settings, traits)
    notes += mask_notes + _total_notes(plan)
    quantization = quantization_for(plan)
    if settings.accumulator and dtypes.is_float(plan.dtype) != (settings.accumulator == "float16"):
        raise PoolError(f"--accumulator {settings.accumulator} cannot add up {plan.dtype} cells")
    _require_alpha_apart(plan, traits)
    pad_mode = _pad_mode(plan, nodata)
    pads_by_default = pad_mode == "zero" and not settings.pad_mode and any(w.is_padded for w in plan.windows)
    if pads_by_default and (nodata is not None or traits.mask):
        notes += ("missing cells are left out, but the padding counts as zeros; --pad-mode ignore leaves it out too",)
    if settings.kernel and not settings.stride and any(w.stride != w.kernel for w in plan.pooled_windows):
        notes += (f"the stride defaulted to 1, as in {dialect.name}; -s sets another",)
    skip_nan = dtypes.is_float(plan.dtype) and (
        settings.nan == "ignore" or (offer.skips_nan and not settings.nan) or is_nan_the_marker
    )
    if settings.min_valid and nodata is None and not (skip_nan or traits.mask or settings.period):
        notes += _idle_min_valid(traits)
    return replace(
        plan,
        pad_mode=pad_mode,
        counted=_counted(settings, pad_mode),
        scaled_norm=offer.scaled_norm,
        skip_nan=skip_nan,
        floor=offer.floor,
        nodata=nodata,
        mask=traits.mask,
        rounding=settings.round or ("even" if quantization else offer.rounding),
        quantization=quantization,
        bounds=bounds_for(plan),
        from_bfloat16=traits.is_bfloat16,
        is_mirrored=traits.is_reversed and plan.op.mirror is not None and not (settings.like or settings.quantized),
        packed=traits.packed,
        index_weights=_index_weights(plan, dialect) if settings.indices else None,
        joint=_is_joint(plan, nodata, traits),
        notes=notes,
    )


def _require_alpha_apart(plan: Plan, traits: Traits) -> None:
    channel = layouts.channel_axis(plan.layout)
    pools_channels = channel is not None and plan.windows[channel].kernel > 1 and not plan.op.has_classes
    if traits.alpha and pools_channels and not (plan.settings.alpha or plan.settings.like):
        raise PoolError("the last channel is alpha, and would be pooled with the colours", "--alpha channel allows it")


def _pad_mode(plan: Plan, nodata: float | None) -> str:
    settings = plan.settings
    pads_like = AVG if settings.mean else plan.op
    if settings.weights:  # Padding has no weight.
        return "ignore"
    if nodata == (settings.zero_point or 0) and pads_like.zeros is not Zeros.DILUTE:
        return "ignore"  # The padding would hold the very value that is left out.
    usual = "zero" if isinstance(settings.padding, tuple) else "ignore"
    return settings.pad_mode or plan.defaults.offers[pads_like].pad_mode or usual


def _idle_min_valid(traits: Traits) -> tuple[str, ...]:
    """A bare array is refused. Any other file gets a note, since the next in a folder may have a marker."""
    cause = "no cell is marked as missing, so --min-valid changes nothing"
    way_out = "give --nodata or --nan ignore"
    if not (traits.is_measurement or traits.names):
        raise PoolError(cause, way_out)
    return (f"{cause}; {way_out}",)


def _counted(settings: Settings, pad_mode: str) -> str:
    """Which cells of a window an average divides by."""
    if pad_mode == "ignore":
        return "real"
    if settings.dialect.offers[settings.op].counts_overhang or (settings.like and settings.out_scale):
        return "kernel"
    return "padded"


def resolve_nodata(
    given: float | str | None, like: str | None, dtype: str, traits: Traits
) -> tuple[float | None, tuple[str, ...]]:
    """The value that is left out of every window, and any note about it."""
    value = traits.nodata if given is None else given
    if value is None or isinstance(value, str):
        return None, ()
    if like:
        return None, (f"{like} knows no nodata, so the file's {value} is pooled as a value",)
    if dtypes.is_float(dtype):
        return value, ()
    if dtypes.holds(dtype, value):
        return int(value), ()
    if given is None:
        return None, ()
    low, high = dtypes.INTEGER_RANGES[dtype]
    raise PoolError(f"--nodata {value} cannot occur in {dtype} input", f"give a whole number from {low} to {high}")


def resolve_mask(settings: SharedSettings, traits: Traits) -> tuple[Traits, tuple[str, ...]]:
    """The traits without a mask that the call turns off, and any note about it."""
    is_alpha = traits.mask == "alpha"
    is_turned_off = settings.like or settings.nodata == "none" or (is_alpha and settings.alpha == "channel")
    if not (traits.mask and is_turned_off):
        return traits, ()
    notes = (f"{settings.like} knows no {traits.mask}, so masked cells are pooled as values",) if settings.like else ()
    return traits._replace(mask=None, alpha=traits.alpha and not is_alpha), notes


def _total_notes(plan: Plan) -> tuple[str, ...]:
    """Warn if the sums do not add up to the total of the input, as a user would expect them to."""
    if plan.op.scale is not Scale.SUMMED:
        return ()
    windows = {plan.layout[axis]: plan.windows[axis] for axis in plan.pooled if not plan.windows[axis].listed}
    if dropped := [f"{counted(w.dropped, 'cell')} of {name}" for name, w in windows.items() if w.dropped]:
        return (f"the sums leave out the last {listed(dropped, 'and')}, so the total is not kept; --ceil keeps them",)
    if uneven := [name for name, w in windows.items() if w.adaptive and not w.cell]:
        return (
            f"the windows overlap on {listed(uneven, 'and')}, so the sums count some cells twice; "
            "--split-cells, or a --size that divides the input, keeps the total",
        )
    return ()


def _index_weights(plan: Plan, dialect: Dialect) -> tuple[int, ...]:
    channel = layouts.channel_axis(plan.layout)
    channels = [] if channel is None or channel in plan.pooled else [channel]
    batch = [axis for axis in range(len(plan.layout)) if axis not in (*plan.pooled, *channels)]
    order = {
        "plane": [*plan.pooled],
        "item": [*plan.pooled, *channels],
        "batch": [*batch, *channels, *plan.pooled],
    }[dialect.index_origin]
    return tuple(
        math.prod(plan.shape[later] for later in order[order.index(axis) + 1 :]) if axis in order else 0
        for axis in range(len(plan.layout))
    )


def _is_joint(plan: Plan, nodata: float | None, traits: Traits) -> bool:
    settings = plan.settings
    channel = layouts.channel_axis(plan.layout)
    if plan.op.has_classes:
        return True
    if plan.op.channels is not Channels.BY_ALPHA:
        return plan.op.channels is Channels.AS_COLOUR and traits.colour and channel not in (None, *plan.pooled)
    leaves_out = settings.nan == "ignore" or nodata is not None
    if settings.divisor or settings.quantized or leaves_out or channel in plan.pooled:
        if settings.alpha == "weight":
            raise PoolError(
                "--alpha weight does not go with --divisor, --nodata, --nan, quantized input or pooled channels",
                "leave those out, or give --alpha channel",
            )
        return False
    return weighs_by_alpha(settings.alpha, settings.like, plan.layout, plan.shape, traits)


def weighs_by_alpha(rule: str | None, like: str | None, layout: str, shape: Sequence[int], traits: Traits) -> bool:
    channel = layouts.channel_axis(layout)
    if rule != "weight":
        return rule is None and traits.alpha and not like and channel is not None
    if channel is not None and (traits.alpha or shape[channel] in (2, 4)):
        return True
    if traits.axes:  # A folder may mix pictures with and without alpha.
        return False
    raise PoolError(
        f"--alpha weight needs 2 or 4 channels, alpha last, but the input is {show_shape(shape)} ({layout})"
    )
