"""Exact integer division, and conversions that refuse to lose a value."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..base.dtypes import holds
from ..base.errors import PoolError
from .taps import Array, DType

# Below this, a float64 quotient is too close to the true one to round differently.
EXACT_IN_FLOAT64 = 2**50
EXACT_IN_FLOAT32 = 2**21


def round_floats(values: Array, rounding: str) -> Array:
    plain: dict[str, Callable[[Array], Array]] = {"even": np.rint, "floor": np.floor, "trunc": np.trunc}
    if rounding in plain:
        return plain[rounding](values)
    # Adding a half first would itself round.
    size = np.abs(values) if rounding == "away" else values
    whole = np.floor(size)
    whole += size - whole >= 0.5
    result: Array = np.copysign(whole, values) if rounding == "away" else whole
    return result


def round_quotient(floor: Array, remainder: Array, divisor: Any, rounding: str) -> Array:
    """Round `floor + remainder / divisor`, where 0 <= remainder < divisor."""
    if rounding == "floor":
        return floor
    rest = divisor - remainder
    if rounding == "trunc":
        up = (floor < 0) & (remainder > 0)
    elif rounding == "up":
        up = remainder >= rest
    else:
        up = (remainder > rest) | ((remainder == rest) & (floor >= 0 if rounding == "away" else floor & 1 == 1))
    result: Array = floor + up
    return result


def peak(values: Array) -> int:
    """The largest magnitude among integers."""
    return max(int(values.max()), -int(values.min()))


def largest_size(dtype: DType) -> int:
    """The largest magnitude of an integer dtype, and 0 for a float."""
    return 0 if dtype.kind == "f" else 2 ** (8 * dtype.itemsize - (dtype.kind == "i")) - (dtype.kind == "u")


def distance(lows: Array, highs: Array) -> Array:
    """How far integers lie above others of their dtype. It is unsigned, so that it cannot overflow."""
    gaps: Array = (highs - lows).view(f"u{lows.itemsize}")
    return gaps


def gap(lows: Array, highs: Array) -> Array:
    """The same for any numbers, as float64."""
    return highs - lows.astype(np.float64) if lows.dtype.kind == "f" else distance(lows, highs).astype(np.float64)


def divide_integers(sums: Array, divisors: Array, rounding: str) -> Array:
    """The exact, rounded quotients, as whole numbers of any dtype."""
    if sums.dtype != object and divisors.dtype != object:
        largest = max(peak(sums), peak(divisors))
        if largest < EXACT_IN_FLOAT64:
            real = np.float32 if largest < EXACT_IN_FLOAT32 else np.float64
            return round_floats(sums.astype(real) / divisors.astype(real), rounding)
    sums = np.where(divisors < 0, -sums, sums)
    divisors = np.abs(divisors).astype(sums.dtype if sums.dtype == object else np.int64)
    floor = sums // divisors
    return round_quotient(floor, sums - floor * divisors, divisors, rounding)


def misfit(value: object, dtype: object) -> PoolError:
    return PoolError(f"a result, {value}, does not fit {dtype}", "choose a wider type, such as --dtype float64")


def convert(values: Array, dtype: DType, rounding: str) -> Array:
    """Change the dtype. Fractions are rounded, and a value out of range is an error."""
    if values.dtype == dtype or not values.size:
        return values.astype(dtype, copy=False)
    if dtype.kind == "f":
        values = values.astype(np.float64) if values.dtype == object else values
        try:
            with np.errstate(over="raise"):
                return values.astype(dtype)
        except FloatingPointError:
            finite = values[np.isfinite(values)]
            raise misfit(finite[np.abs(finite).argmax()], dtype) from None
    if not np.can_cast(values.dtype, dtype):
        values = round_floats(values, rounding) if values.dtype.kind == "f" else values
        low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        for value in (values.min(), values.max()):
            if values.dtype.kind == "f" and not np.isfinite(value):
                raise misfit(value, dtype)
            if not low <= int(value) <= high:
                raise misfit(int(value), dtype)
    return values.astype(dtype)


def fill_value(nodata: float | None, dtype: DType, is_masked: bool = False) -> Array:
    """What a window with nothing to pool gives: nodata or NaN."""
    if nodata is None:
        if dtype.kind != "f" and is_masked:
            return np.array(0, dtype)
        if dtype.kind != "f":
            raise PoolError(
                f"a window holds nothing to pool, and {dtype} has no NaN to say so",
                "use a float --dtype, give --nodata a value for such windows, or pad less",
            )
        return np.array(np.nan, dtype)
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            fill = np.array(float(nodata)).astype(dtype)
        if np.isfinite(fill) or not math.isfinite(nodata):
            return fill
    elif holds(dtype.name, nodata):
        return np.array(int(nodata), dtype)
    raise PoolError(f"the nodata value {nodata} does not fit {dtype}", "choose a --dtype that holds it")


def round_to_bfloat16(values: Array) -> None:
    """Round float32 values in place, halves to even. bfloat16 is their upper 16 bits."""
    bits = values.view(np.uint32)
    rounded = (bits + (0x7FFF + (bits >> 16 & 1))) & 0xFFFF0000
    np.copyto(bits, rounded, where=values == values)


def accumulated(totals: Array, accumulator: str) -> Array:
    """What is left of exact sums in a narrow accumulator."""
    name = accumulator.removeprefix("saturating-")
    if totals.dtype.kind == "f":
        return totals.astype(name).astype(totals.dtype)
    low = int(np.iinfo(name).min)
    high = int(np.iinfo(name).max)
    wide = totals if totals.dtype == object else totals.astype(np.int64)
    kept: Array = (wide - low) % (high - low + 1) + low if name == accumulator else wide.clip(low, high)
    return kept.astype(np.int64)
