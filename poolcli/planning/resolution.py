"""The windows that give a result a stated cell size."""

import math
from fractions import Fraction

from ..base.errors import PoolError
from ..base.units import Length
from .settings import Settings
from .windows import Windows

_SIMPLE, _FINEST = 10**3, 10**6  # Denominators.
_NOISE = 1e-5  # Files round their spacing by up to this share.
_UNSEEN_DRIFT = 1e-3  # In cells, over the whole axis.
_MOST_WINDOWS = 2**31


def _width(ratio: float, length: int) -> Fraction:
    """The width of the windows in cells. It is whole, or else a simple fraction, if it is so but for rounding."""
    if math.isclose(round(ratio), ratio, rel_tol=max(_NOISE, _UNSEEN_DRIFT / length)):
        return Fraction(round(ratio))
    simple = Fraction(ratio).limit_denominator(_SIMPLE)
    if math.isclose(simple, ratio, rel_tol=min(_NOISE / 10, _UNSEEN_DRIFT / length)):
        return simple
    return Fraction(ratio).limit_denominator(_FINEST)


def require_splitting(settings: Settings, cause: str) -> None:
    op = settings.op
    if settings.split_cells is False:
        raise PoolError(cause, "leave --no-split-cells out")
    if not ("split_cells" in op.own_flags or op.is_extreme or op.for_labels) or settings.indices:
        raise PoolError(f"{cause}, and {op} cannot split a cell", "use avg, sum, shares, mode, min or max")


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
    cell = _width(ratio, length)
    if cell.denominator > 1:
        require_splitting(settings, f"--resolution {wanted} is {ratio:.6g} cells of {step}")
    windows = Windows.split(length, cell)
    return windows if math.isclose(cell, ratio, rel_tol=1e-15) else windows._replace(stated_size=ratio)
