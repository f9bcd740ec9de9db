"""How far another program's right results can be from ours."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from ..base.dtypes import BFLOAT16, is_float
from ..engine.taps import Array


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
    def of_sum(cls, given: str, results: Collection[str], terms: float, summed_in: str | None = None) -> "Tolerance":
        """For floats that add up `terms` cells of the dtype `given`, in any order. Without terms, they are picked.

        Each addition is off by at most one rounding of a sum that is no larger than that of all magnitudes. Sums are
        taken to be in float32 or wider, unless `summed_in` says otherwise.
        """
        unit, atol, _ = _coarsest(results)
        if not terms:
            return cls(2 * unit, atol, 0, unit)
        coarsest = _coarsest([given, *results]).unit
        adding = PRECISIONS[summed_in].unit if summed_in else min(coarsest, PRECISIONS["float32"].unit)
        # A kernel whose results are narrower than its input may have rounded that first.
        narrowing = unit if unit > PRECISIONS.get(given, PRECISIONS["float64"]).unit and is_float(given) else 0
        return cls(2 * coarsest, _coarsest([given, *results]).smallest, (terms + 8) * adding + narrowing, unit)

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

    @property
    def words(self) -> str:
        parts = [f"{self.rtol:.2g} of each value"] if self.rtol else []
        parts += [f"{self.share:.2g} of the magnitude of its cells"] if self.share else []
        return " + ".join([*parts, f"{self.atol:.2g}"] if self.atol or not parts else parts)

    def room(self, want: Array, sizes: Array | float) -> Array:
        with np.errstate(all="ignore"):
            room: Array = self.atol + self.rtol * np.abs(want.astype(np.float64)) + self.share * sizes
        return room

    def rejects(self, want: Array, got: Array, sizes: Array | float = 0) -> Array:
        wrong = differs(want, got)
        if self.rtol or self.atol:
            errors = distance(want, got)
            wrong &= (errors > self.room(want, sizes)) | np.isinf(errors)
        return wrong
