"""How far another program's right results can be from ours."""

import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from ..base.dtypes import BFLOAT16, is_float
from .taps import Array


class Precision(NamedTuple):
    unit: float  # The largest relative error of one rounding.
    smallest: float  # The smallest step near 0 that kernels keep.
    loose: float  # A relative error that covers a sum of unknown length.


PRECISIONS = {
    BFLOAT16: Precision(2**-8, 2**-126, 2e-2),
    "float16": Precision(2**-11, 2**-24, 1e-2),
    "float32": Precision(2**-24, 2**-126, 1e-5),
    "float64": Precision(2**-53, 2**-1022, 1e-10),
}


def _coarsest(dtypes: Collection[str]) -> Precision:
    return max(PRECISIONS.get(name, PRECISIONS["float64"]) for name in dtypes if is_float(name))


def _usual_size(array: Array) -> float:
    sizes = np.abs(array.flat[:: array.size // 10007 + 1].astype(np.float64))
    some = sizes[(sizes > 0) & (sizes < np.inf)]
    return float(np.median(some)) if some.size else 0


def distance(want: Array, got: Array) -> Array:
    """Infinite where either is NaN."""
    if want.dtype.kind in "iu" and got.dtype.kind in "iu" and max(want.itemsize, got.itemsize) == 8:
        # Floats would lose the last digits, so the upper and the lower halves are subtracted apart.
        (want_high, want_low), (got_high, got_low) = (
            np.divmod(a, np.full(1, 2**32, f"{a.dtype.kind}8")) for a in (want, got)
        )
        errors: Array = np.abs((got_high.astype(float) - want_high) * 2**32 + (got_low.astype(float) - want_low))
        return errors
    with np.errstate(all="ignore"):
        errors = np.abs(got.astype(np.float64) - want)
    return np.where(errors == errors, errors, np.inf)


def differs(want: Array, got: Array) -> Array:
    found: Array = (want != got) & ((want == want) | (got == got))
    return found


class Tolerance(NamedTuple):
    """A value may be off by `atol + rtol * abs(value) + share * size`, where `size` is that of the cells behind it."""

    rtol: float = 0
    atol: float = 0
    share: float = 0
    unit: float = 0  # The error of one rounding in the coarsest dtype. It is 0 if the user set the tolerance.

    @classmethod
    def of_sum(cls, dtypes: Collection[str], terms: int, divisor: int | None, jitter: float) -> "Tolerance":
        """For floats that are sums of `terms` cells, or with no terms, cells that only changed their dtype."""
        unit, atol, _ = _coarsest(dtypes)
        if not terms:
            return cls(2 * unit, atol, 0, unit)
        single = PRECISIONS["float32"].unit
        # Summing n terms in another order changes the sum by at most n units, and typically by the square root of n.
        at_most, likely = 2 * (terms + 8) * unit, 1.25 * math.sqrt(terms) * min(unit, single)
        rtol = max(min(at_most, 0.4 / (divisor or 1)), likely, 2 * unit)
        return cls(rtol, atol, (4 + math.sqrt(terms) / 2) * unit + jitter * single, unit)

    @classmethod
    def of_unknown_windows(cls, x: Array, y: Array, rtol: float | None, atol: float | None) -> "Tolerance":
        """For an input and an output whose windows are sought. The data's scale stands for the size of the cells."""
        if y.dtype.kind != "f":
            return cls(rtol or 0, atol or 0)
        if rtol is None:
            rtol = _coarsest((x.dtype.name, y.dtype.name)).loose
        return cls(rtol, rtol * max(_usual_size(x), _usual_size(y)) / 2 if atol is None else atol)

    def given(self, rtol: float | None, atol: float | None) -> "Tolerance":
        """With the user's bounds. Given only `rtol`, the `share` that allows for cancelling cells follows from it."""
        if rtol is None:
            return self if atol is None else self._replace(atol=atol, unit=0)
        return Tolerance(rtol, 0, rtol / 2 if self.unit else 0) if atol is None else Tolerance(rtol, atol)

    def rejects(self, want: Array, got: Array, sizes: Array | float = 0) -> Array:
        wrong = differs(want, got)
        if self.rtol or self.atol:
            errors = distance(want, got)
            with np.errstate(all="ignore"):
                room = self.atol + self.rtol * np.abs(want.astype(np.float64)) + self.share * sizes
            wrong &= (errors > room) | np.isinf(errors)
        return wrong
