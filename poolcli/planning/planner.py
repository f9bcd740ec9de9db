"""Settings and a shape become a plan."""

import math
from array import array
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

from ..base import dtypes
from ..base.errors import PoolError, counted, listed
from ..base.notation import Shape, show_shape
from . import layout as layouts
from . import named_axes
from .frameworks import support
from .frameworks.dialects import Dialect
from .operations import Channels, Scale, Zeros
from .plan import Plan, Quantization, Traits
from .settings import ACTIVATIONS, Settings, SharedSettings, clamp_bounds
from .windows import Windows

T = TypeVar("T")
NO_TRAITS = Traits()


def check(settings: Settings) -> None:
    """Refuse what no input could make right."""
    settings.require_whole_call()
    support.require_features(settings)


def make_plan(settings: Settings, shape: Shape, dtype: str | None = None, traits: Traits = NO_TRAITS) -> Plan:
    """Plan one pooling. An unknown size counts as 1, and an unknown dtype as one that the call allows."""
    check(settings)
    require_axes(shape)
    settings, traits = with_letters(settings, shape, traits)
    values = settings.window_values
    outcome = outcome_of(lambda layout: make_plan(replace(settings, layout=layout), shape, dtype).out_shape)
    layout, source = layouts.resolve(
        shape, settings.layout, settings.dialect, values, outcome, traits.axes, traits.samples
    )
    pooled = layouts.pooled_axes(layout, values, settings.axes)
    require_cells(shape, pooled)
    _require_array_order(settings, layout, pooled)
    along = _pooled_windows(settings, shape, layout, pooled, traits)
    support.require_limits(settings, along, dtype)
    windows = [Windows(1, 1) if size is None else Windows(size, size) for size in shape]
    for axis, found in zip(pooled, along, strict=True):
        windows[axis] = found
    if settings.classes:
        windows[layout.index("C")] = Windows.fitted(1, len(settings.classes))
    dtype = dtype or ("float32" if not settings.quantized else "int8" if (settings.zero_point or 0) < 0 else "uint8")
    geometry = Plan(
        settings,
        layout,
        source,
        tuple(windows),
        pooled,
        dtype,
        dtypes.carrier(settings.dtype or _result_dtype(settings, dtype, along)),
        layouts.transposition(layout, settings.out_layout),
    )
    return _with_rules(geometry, traits)


def _result_dtype(settings: Settings, dtype: str, windows: Sequence[Windows]) -> str:
    has_fractions = settings.weights or settings.split_cells or any(w.cell for w in windows)
    if has_fractions and settings.op.scale is Scale.SUMMED:
        return "float32" if dtype in ("float16", "float32") else "float64"
    return settings.op.result_dtype(dtype)


def with_letters(settings: Settings, shape: Shape, traits: Traits) -> tuple[Settings, Traits]:
    """Turn axes that the call names into letters, with their values in the order of the array."""
    names, own = settings.names, traits.names if len(traits.names or ()) == len(shape) else None
    if not names:
        return settings, traits
    letters = set(layouts.roles(traits.axes or layouts.LETTERS) + layouts.roles(settings.layout or ""))
    if settings.axes and not set(names) & set(own or ()) and set(layouts.roles(settings.axes)) <= letters:
        return replace(settings, names=None), traits  # They were letters after all.
    if own and not traits.axes:
        traits = traits._replace(axes=layouts.letters_for(own, needs_plane=False))
    layout, _ = layouts.resolve(
        shape, settings.layout, settings.dialect, len(names), lambda _: "it could be", traits.axes, traits.samples
    )
    axes = [named_axes.position(name, layout, own or ()) for name in names]
    if len(set(axes)) < len(axes):
        raise PoolError(f"{listed(names, 'and')} name one axis twice")
    order = sorted(range(len(axes)), key=axes.__getitem__)
    per_axis = {key: getattr(settings, key) for key in named_axes.PER_AXIS}
    ordered: dict[str, Any] = {
        key: tuple(values[place] for place in order)
        for key, values in per_axis.items()
        if isinstance(values, tuple) and len(values) == len(names)
    }
    return replace(settings, names=None, axes="".join(layout[axis] for axis in sorted(axes)), **ordered), traits


def require_axes(shape: Shape) -> None:
    if not shape:
        raise PoolError("the input is a single number, with no axis to pool")


def require_cells(shape: Shape, pooled: Iterable[int]) -> None:
    """An empty batch gives an empty result, as in torch. Only the pooled axes need cells."""
    if any(shape[axis] == 0 for axis in pooled):
        raise PoolError(f"the input {show_shape(shape)} is empty: an axis that is pooled has size 0")


def outcome_of(result_shape: Callable[[str], Sequence[int]]) -> Callable[[str], str]:
    """Put in words what a layout would give."""

    def outcome(layout: str) -> str:
        try:
            return f"the result is {show_shape(result_shape(layout))}"
        except PoolError as error:
            return str(error.args[0])

    return outcome


def per_axis(flag: str, values: Sequence[T], names: str) -> Sequence[T]:
    if len(values) not in (1, len(names)):
        way_out = "give one value, or one for each pooled axis"
        if flag == "--padding":
            way_out += "; uneven padding is before:after"
        raise PoolError(
            f"{flag} has {len(values)} values, but {counted(len(names), 'axis is', 'axes are')} pooled ({names})",
            way_out,
        )
    return list(values) * (len(names) // len(values))


def _require_array_order(settings: Settings, layout: str, pooled: Sequence[int]) -> None:
    """In `-k 2x2x1 --axes XYZ`, the values could follow either order."""
    values = (getattr(settings, key) for key in named_axes.PER_AXIS)
    differ = any(isinstance(per_axis, tuple) and len(set(per_axis)) > 1 for per_axis in values)
    if differ and settings.axes and [layouts.find(layout, letter) for letter in settings.axes] != list(pooled):
        names = "".join(layout[axis] for axis in pooled)
        raise PoolError(
            f"values per axis follow the array's order, {names}, but --axes says {settings.axes}",
            f"write --axes {names}, and give the values in that order",
        )


def _pooled_windows(
    settings: Settings, shape: Shape, layout: str, pooled: Sequence[int], traits: Traits
) -> list[Windows]:
    names = "".join(layout[axis] for axis in pooled)
    lengths = [size for axis in pooled if (size := shape[axis]) is not None]
    if len(lengths) < len(pooled):
        raise PoolError(f"the pooled axes ({names}) of {show_shape(shape)} ({layout}) need known sizes")
    if settings.size:
        counts = per_axis("--size", settings.size, names)
        if any(length * count >= 2**62 for length, count in zip(lengths, counts, strict=True)):
            raise PoolError(f"--size {show_shape(counts)} is too large for this input")
        if settings.split_cells:
            from fractions import Fraction

            return list(map(Windows.split, lengths, map(Fraction, lengths, counts)))
        return list(map(Windows.fitted, lengths, counts))
    if settings.resolution:
        from .resolution import windows_at

        wanted, steps = per_axis("--resolution", settings.resolution, names), dict(traits.steps)
        own = [steps.get(layouts.spacing_roles(layout)[axis]) for axis in pooled]
        return list(map(partial(windows_at, settings.op), names, lengths, own, wanted))

    dialect = settings.dialect
    kernel = per_axis("--kernel", settings.kernel or (), names)
    stride = per_axis(
        "--stride", settings.stride or ((1,) if len(names) in dialect.unit_stride_ranks else kernel), names
    )
    dilation = per_axis("--dilation", settings.dilation or (1,), names)
    padding = settings.padding or "valid"
    pads = [padding] * len(names) if isinstance(padding, str) else per_axis("--padding", padding, names)
    found = []
    for name, n, k, s, d, pad in zip(names, lengths, kernel, stride, dilation, pads, strict=True):
        windows = Windows.sliding(n, k, s, d, pad, settings.ceil, dialect.keeps_last_window)
        if windows.span >= 2**60:
            raise PoolError(f"kernel {k} with dilation {d} is too large")
        if windows.count < 1:
            raise _window_too_large(settings, f"input {show_shape(shape)} ({layout}) has {name} = {n}", windows)
        found.append(windows)
    return found


def _window_too_large(settings: Settings, size: str, w: Windows) -> PoolError:
    kernel, smaller = f"kernel {w.kernel}", "--kernel"
    if w.dilation > 1:
        kernel, smaller = f"{kernel} with dilation {w.dilation}", "--kernel or --dilation"
    if w.is_padded:
        size += f", {w.over_padding().length} with padding"
    more = "--padding same" if settings.dialect.has(settings.op, "same") else "more --padding"
    return PoolError(
        "the window is larger than the input", f"{size}; {kernel} spans {w.span}", f"try {more}, or a smaller {smaller}"
    )


def _with_rules(plan: Plan, traits: Traits) -> Plan:
    """Add the rules for values to a plan that has its windows."""
    settings = plan.settings
    dialect, offer = settings.dialect, settings.dialect.offers[plan.op]
    pad_mode = settings.pad_mode or offer.pad_mode or ("zero" if isinstance(settings.padding, tuple) else "ignore")
    nodata, notes = resolve_nodata(settings.nodata, settings.like, plan.dtype, traits)
    if nodata != nodata and settings.nan == "propagate" and settings.nodata is None:
        nodata = None  # --nan propagate wins over a file that declares NaN as its nodata.
    traits, mask_notes = resolve_mask(settings, traits)
    notes += mask_notes + _total_notes(plan) + support.borrowed_notes(settings)
    quantization = _quantization(plan, settings)
    if settings.out_scale and quantization:
        quantization = _requantized(plan, quantization, offer.requantizes)
    elif not (offer.knows_zero_point or dtypes.is_float(plan.out_dtype)):
        quantization = None
    if settings.accumulator and dtypes.is_float(plan.dtype) != (settings.accumulator == "float16"):
        raise PoolError(f"--accumulator {settings.accumulator} cannot add up {plan.dtype} cells")
    if traits.alpha and traits.mask and layouts.channel_axis(plan.layout) in plan.pooled:
        notes += ("the last band is alpha, and is pooled with the others",)
    if settings.weights:  # Padding has no weight.
        pad_mode = "ignore"
    if nodata == (settings.zero_point or 0) and plan.op.zeros is not Zeros.DILUTE:
        pad_mode = "ignore"  # The padding would hold the very value that is left out.
    pads_by_default = pad_mode == "zero" and not settings.pad_mode and any(w.is_padded for w in plan.windows)
    if pads_by_default and (nodata is not None or traits.mask):
        notes += ("missing cells are left out, but the padding counts as zeros; --pad-mode ignore leaves it out too",)
    if settings.kernel and not settings.stride and any(w.stride != w.kernel for w in plan.pooled_windows):
        notes += (f"the stride defaulted to 1, as in {dialect.name}; -s sets another",)
    skip_nan = dtypes.is_float(plan.dtype) and (
        settings.nan == "ignore" or (offer.skips_nan and not settings.nan) or nodata != nodata
    )
    if nodata is None and not (skip_nan or traits.mask):
        notes += settings.notes_without_missing_cells()
    if traits.packed:
        notes += ("no scale and offset can hold for this result, so it has the physical values",)
    return replace(
        plan,
        pad_mode=pad_mode,
        counted="real"
        if pad_mode == "ignore"
        else "kernel"
        if offer.counts_overhang or (settings.like and settings.out_scale)
        else "padded",
        scaled_norm=offer.scaled_norm,
        skip_nan=skip_nan,
        floor=offer.floor,
        nodata=nodata,
        mask=traits.mask,
        rounding=settings.round or ("even" if quantization else offer.rounding),
        quantization=quantization,
        bounds=_bounds(plan, settings),
        from_bfloat16=traits.is_bfloat16,
        is_mirrored=traits.is_reversed and plan.op.mirror is not None and not (settings.like or settings.quantized),
        packed=traits.packed,
        index_weights=_index_weights(plan, dialect) if settings.indices else None,
        joint=_is_joint(replace(plan, nodata=nodata), settings, traits),
        notes=notes,
    )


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
    if not traits.mask or not (
        settings.like or settings.nodata == "none" or (is_alpha and settings.alpha == "channel")
    ):
        return traits, ()
    notes = (f"{settings.like} knows no {traits.mask}, so masked cells are pooled as values",) if settings.like else ()
    return traits._replace(mask=None, alpha=traits.alpha and not is_alpha), notes


def _total_notes(plan: Plan) -> tuple[str, ...]:
    """Warn if the sums do not add up to the total of the input, as a user would expect them to."""
    if plan.op.scale is not Scale.SUMMED:
        return ()
    windows = {plan.layout[axis]: plan.windows[axis] for axis in plan.pooled}
    if dropped := [f"{counted(w.dropped, 'cell')} of {name}" for name, w in windows.items() if w.dropped]:
        return (f"the sums leave out the last {listed(dropped, 'and')}, so the total is not kept; --ceil keeps them",)
    if uneven := [name for name, w in windows.items() if w.adaptive and not w.cell]:
        return (
            f"the windows overlap on {listed(uneven, 'and')}, so the sums count some cells twice; "
            "--split-cells, or a --size that divides the input, keeps the total",
        )
    return ()


def _quantization(plan: Plan, settings: Settings) -> Quantization | None:
    if not settings.quantized:
        return None
    zero_point = settings.zero_point or 0
    if dtypes.is_float(plan.dtype) or plan.dtype in ("bool", "int64", "uint64"):
        raise PoolError(f"--quant-scale and --zero-point are for integers of up to 32 bits, not for {plan.dtype}")
    if not dtypes.holds(plan.dtype, zero_point):
        low, high = dtypes.INTEGER_RANGES[plan.dtype]
        raise PoolError(f"--zero-point {zero_point} is outside {plan.dtype}", f"give a value from {low} to {high}")
    shift = None
    # float32 arithmetic would lose digits of wider integers, so those are averaged exactly.
    if plan.op.zeros is Zeros.DILUTE and not settings.round and dtypes.itemsize(plan.dtype) <= 2:
        channel = layouts.channel_axis(plan.layout)
        one_channel = channel is None or plan.shape[channel] == 1
        shift = "after" if one_channel or (len(plan.pooled) == 3 and not settings.size) else "before"
        if settings.like and settings.size and not one_channel:
            shift = "stored"
    return Quantization(settings.quant_scale or 1.0, zero_point, shift)


def _requantized(plan: Plan, given: Quantization, rule: str) -> Quantization:
    settings = plan.settings
    if plan.out_dtype not in dtypes.INTEGER_RANGES or dtypes.itemsize(plan.out_dtype) > 4 or plan.out_dtype == "bool":
        raise PoolError(f"--out-scale gives integers of up to 32 bits, and not {plan.out_dtype}")
    if not dtypes.holds(plan.out_dtype, settings.out_zero_point or 0):
        raise PoolError(f"--out-zero-point {settings.out_zero_point} is outside {plan.out_dtype}")
    if not all(0 < scale < math.inf for scale in array("f", [given.scale, settings.out_scale or 0])):
        raise PoolError("the scales must be positive numbers in float32")
    return given._replace(shift=None, requantizes=rule)


def _bounds(plan: Plan, settings: Settings) -> tuple[float, float] | None:
    fused = _activation_bounds(plan, settings)
    if not settings.clamp:
        return fused
    low, high = clamp_bounds(settings.clamp)
    if limits := dtypes.INTEGER_RANGES.get(plan.out_dtype):
        if any(math.isfinite(bound) and not dtypes.holds(plan.out_dtype, bound) for bound in (low, high)):
            raise PoolError(f"--clamp {settings.clamp} has a bound that {plan.out_dtype} cannot hold")
        low, high = max(low, limits[0]), min(high, limits[1])
    return (min(max(fused[0], low), high), max(min(fused[1], high), low)) if fused else (low, high)


def _activation_bounds(plan: Plan, settings: Settings) -> tuple[float, float] | None:
    """What the results are clamped to. For integers, the bounds are quantized in float32, as TFLite does it."""
    if not settings.activation:
        return None
    low, high = ACTIVATIONS[settings.activation]
    if dtypes.is_float(plan.out_dtype):
        return low, high
    own = (settings.out_scale, settings.out_zero_point or 0) if settings.out_scale else None
    step_size, zero = own or (settings.quant_scale, settings.zero_point)
    if step_size is None or zero is None:
        raise PoolError(
            f"--activation clamps to real numbers, so {plan.out_dtype} needs --quant-scale and --zero-point",
            "give the scale and zero point of the tensor",
        )
    (scale,), (least, most) = array("f", [step_size]), dtypes.INTEGER_RANGES[plan.out_dtype]
    steps = array("f", [min(max(bound / (scale or math.ulp(0)), -(2**64)), 2**64) for bound in (low, high)])
    low, high = (zero + int(step + math.copysign(0.5, step)) for step in steps)
    return min(max(low, least), most), max(min(high, most), least)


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


def _is_joint(plan: Plan, settings: Settings, traits: Traits) -> bool:
    channel = layouts.channel_axis(plan.layout)
    if plan.op.has_classes:
        return True
    if plan.op.channels is not Channels.BY_ALPHA:
        return plan.op.channels is Channels.AS_COLOUR and traits.colour and channel not in (None, *plan.pooled)
    leaves_out = settings.nan == "ignore" or plan.nodata is not None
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
