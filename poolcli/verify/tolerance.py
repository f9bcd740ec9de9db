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


def _median_magnitude(array: Array) -> float:
    sample = array.flat[:: array.size // 10007 + 1]
    magnitudes = np.abs(sample.astype(np.float64))
    magnitudes = magnitudes[(magnitudes > 0) & (magnitudes < np.inf)]
    return float(np.median(magnitudes)) if magnitudes.size else 0


class Tolerance(NamedTuple):
    """A value may be off by `atol + rtol * abs(value) + cell_rtol * size`, where `size` is that of its cells."""

    rtol: float = 0
    atol: float = 0
    cell_rtol: float = 0
    unit: float = 0  # The error of one rounding in the coarsest dtype. It is 0 if the user set the tolerance.

    @classmethod
    def of_sum(
        cls, input_dtype: str, result_dtypes: Collection[str], terms: float, summed_in: str | None = None
    ) -> "Tolerance":
        """The tolerance for floats that add up `terms` cells in any order. Without terms, a cell is only picked.

        Each addition is off by at most one rounding of a sum that is no larger than that of all magnitudes. Sums are
        taken to be in float32 or wider, unless `summed_in` says otherwise.
        """
        result = _coarsest(result_dtypes)
        if not terms:
            return cls(rtol=2 * result.unit, atol=result.smallest, unit=result.unit)
        coarsest = _coarsest([input_dtype, *result_dtypes])
        addition = PRECISIONS[summed_in].unit if summed_in else min(coarsest.unit, PRECISIONS["float32"].unit)
        cell_rtol = (terms + 8) * addition
        # A kernel whose results are narrower than its input may have rounded that first.
        if is_float(input_dtype) and result.unit > _coarsest([input_dtype]).unit:
            cell_rtol += result.unit
        return cls(2 * coarsest.unit, coarsest.smallest, cell_rtol, result.unit)

    @classmethod
    def of_unknown_windows(cls, cells: Array, output: Array, rtol: float | None, atol: float | None) -> "Tolerance":
        """The tolerance for an output whose windows are sought. The data's scale stands for the size of the cells."""
        if output.dtype.kind != "f":
            return cls(rtol or 0, atol or 0)
        if rtol is None:
            rtol = _coarsest((cells.dtype.name, output.dtype.name)).loose
        if atol is None:
            atol = rtol * max(_median_magnitude(cells), _median_magnitude(output)) / 2
        return cls(rtol, atol)

    def overridden(self, rtol: float | None, atol: float | None) -> "Tolerance":
        """This tolerance with the user's bounds. Given only `rtol`, the room for cancelling cells follows from it."""
        if rtol is None:
            return self if atol is None else self._replace(atol=atol, unit=0)
        if atol is None:
            return Tolerance(rtol, cell_rtol=rtol / 2 if self.unit else 0)
        return Tolerance(rtol, atol)

    @property
    def is_exact(self) -> bool:
        return not (self.rtol or self.atol)

    @property
    def words(self) -> str:
        parts = []
        if self.rtol:
            parts.append(f"{self.rtol:.2g} of each value")
        if self.cell_rtol:
            parts.append(f"{self.cell_rtol:.2g} of the magnitude of its cells")
        if self.atol or not parts:
            parts.append(f"{self.atol:.2g}")
        return " + ".join(parts)

    def room(self, expected: Array, cell_sizes: Array | float) -> Array:
        """The largest error that each value may have."""
        with np.errstate(all="ignore"):
            room: Array = self.atol + self.rtol * np.abs(expected.astype(np.float64)) + self.cell_rtol * cell_sizes
        return room
