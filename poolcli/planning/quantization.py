"""The grids of quantized integers, and the bounds that results are clamped to."""

import math
from array import array

from ..base import dtypes
from ..base.errors import PoolError
from . import layout as layouts
from .operations import Zeros
from .options import ACTIVATIONS, clamp_bounds
from .plan import Plan, Quantization
from .settings import Settings


def _float32(value: float) -> float:
    return array("f", [value])[0]


def quantization_for(plan: Plan) -> Quantization | None:
    settings = plan.settings
    given = _of_the_input(plan, settings)
    offer = settings.dialect.offers[plan.op]
    if given and settings.out_scale:
        return _requantized(plan, given, offer.requantizes)
    return given if offer.knows_zero_point or dtypes.is_float(plan.out_dtype) else None


def _of_the_input(plan: Plan, settings: Settings) -> Quantization | None:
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
    if not all(0 < _float32(scale) < math.inf for scale in (given.scale, settings.out_scale or 0)):
        raise PoolError("the scales must be positive numbers in float32")
    return given._replace(shift=None, requantizes=rule)


def bounds_for(plan: Plan) -> tuple[float, float] | None:
    settings = plan.settings
    fused = _activation_bounds(plan, settings)
    if not settings.clamp:
        return fused
    low, high = clamp_bounds(settings.clamp)
    if limits := dtypes.INTEGER_RANGES.get(plan.out_dtype):
        if any(math.isfinite(bound) and not dtypes.holds(plan.out_dtype, bound) for bound in (low, high)):
            raise PoolError(f"--clamp {settings.clamp} has a bound that {plan.out_dtype} cannot hold")
        low, high = max(low, limits[0]), min(high, limits[1])
    if not fused:
        return low, high
    return min(max(fused[0], low), high), max(min(fused[1], high), low)


def _activation_bounds(plan: Plan, settings: Settings) -> tuple[float, float] | None:
    """What the results are clamped to. For integers, the bounds are quantized in float32, as TFLite does it."""
    if not settings.activation:
        return None
    low, high = ACTIVATIONS[settings.activation]
    if dtypes.is_float(plan.out_dtype):
        return low, high
    step_size, zero = settings.quant_scale, settings.zero_point
    if settings.out_scale:
        step_size, zero = settings.out_scale, settings.out_zero_point or 0
    if step_size is None or zero is None:
        raise PoolError(
            f"--activation clamps to real numbers, so {plan.out_dtype} needs --quant-scale and --zero-point",
            "give the scale and zero point of the tensor",
        )
    scale = _float32(step_size) or math.ulp(0)
    least, most = dtypes.INTEGER_RANGES[plan.out_dtype]
    steps = [_float32(min(max(bound / scale, -(2**64)), 2**64)) for bound in (low, high)]
    low, high = (zero + int(step + math.copysign(0.5, step)) for step in steps)
    return min(max(low, least), most), max(min(high, most), least)
