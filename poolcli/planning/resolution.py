"""The windows that give a result a stated cell size."""

import math
from fractions import Fraction

from ..base.errors import PoolError
from ..base.units import Length
from .settings import Settings
from .windows import Windows

_SIMPLE, _FINEST = 10**3, 10**6  # Denominators.
_NOISE = 1e-6  # Files round their spacing by up to this share.
_MOST_WINDOWS = 2**31


def windows_at(settings: Settings, name: str, length: int, step: Length | None, wanted: Length) -> Windows:
    if step is None:
        raise PoolError(
            f"--resolution needs an even spacing on {name}, and the input has none", "give --spacing, or use --size"
        )
    ratio = wanted.over(step)
    if ratio is None:
        raise PoolError(
            f"--resolution {wanted} does not compare with the input's cells on {name}, which are {step}",
            f"give it in {step.unit}" if step.unit else "leave its unit out",
        )
    if not length / _MOST_WINDOWS < ratio < _MOST_WINDOWS or ratio < 1 / _SIMPLE:
        raise PoolError(f"--resolution {wanted} is out of all proportion to the input's cells of {step}")
    cell = Fraction(ratio).limit_denominator(_SIMPLE)
    if not math.isclose(cell, ratio, rel_tol=_NOISE):
        cell = Fraction(ratio).limit_denominator(_FINEST)
    if cell.denominator > 1 and settings.split_cells is False:
        raise PoolError(f"--resolution {wanted} is {ratio:.6g} cells of {step}", "leave --no-split-cells out")
    if cell.denominator > 1 and "split_cells" not in settings.op.own_flags:
        raise PoolError(
            f"--resolution {wanted} is {ratio:.6g} cells of {step}, and {settings.op} cannot split a cell",
            "give a whole multiple of that, or use avg, sum or shares",
        )
    return Windows.split(length, cell)
