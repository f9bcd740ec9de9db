"""How far a right kernel's floats can be from ours."""

import math
from typing import NamedTuple

from ..base.dtypes import BFLOAT16, is_float
from .expectations import Expectation

# For each dtype, the largest relative error of one rounding, and the smallest step near 0 that kernels keep.
_UNITS = {BFLOAT16: 2**-8, "float16": 2**-11, "float32": 2**-24, "float64": 2**-53}
_SMALLEST = {BFLOAT16: 2**-126, "float16": 2**-24, "float32": 2**-126, "float64": 2**-1022}


class Tolerance(NamedTuple):
    """A value may be off by `atol + rtol * abs(value) + share * size`, where `size` is that of the cells behind it."""

    rtol: float = 0
    atol: float = 0
    share: float = 0
    unit: float = 0  # The error of one rounding in the coarsest dtype. It is 0 if the user set the tolerance.

    @classmethod
    def usual(cls, expectation: Expectation, found_dtype: str) -> "Tolerance":
        facts, terms = expectation.facts, expectation.terms
        dtypes = {facts.dtype or "", facts.output_dtype or "", found_dtype}
        if facts.rules.get("accumulator") == "float16":
            dtypes.add("float16")
        if not is_float(facts.output_dtype or "") or (len(dtypes) == 1 and not terms):
            return cls()
        coarsest = max(filter(is_float, dtypes), key=_UNITS.__getitem__)
        unit, atol = _UNITS[coarsest], _SMALLEST[coarsest]
        if not terms:
            return cls(2 * unit, atol, 0, unit)
        single = min(unit, _UNITS["float32"])
        # Summing n terms in another order changes the sum by at most n units, and typically by the square root of n.
        at_most, likely = 2 * (terms + 8) * unit, 1.25 * math.sqrt(terms) * single
        rtol = max(min(at_most, 0.4 / (expectation.divisor or 1)), likely, 2 * unit)
        share = (4 + math.sqrt(terms) / 2) * unit + expectation.jitter * _UNITS["float32"]
        return cls(rtol, atol, share, unit)

    def given(self, rtol: float | None, atol: float | None) -> "Tolerance":
        """With the user's bounds. Given only `rtol`, the `share` that allows for cancelling cells follows from it."""
        if rtol is None:
            return self if atol is None else self._replace(atol=atol, unit=0)
        return Tolerance(rtol, 0, rtol / 2 if self.unit else 0) if atol is None else Tolerance(rtol, atol)
