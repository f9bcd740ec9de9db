"""What each operation computes, written once on top of either set of kernels."""

from ...geometry.plan import Plan
from .base import Reducer
from .extremes import Extreme, LocatedExtreme
from .norms import Norm
from .ranks import ColourMode, Median, Mode
from .sums import AlphaAverage, Average, Sum

_PLAIN: dict[str, type[Reducer]] = {
    "max": Extreme,
    "min": Extreme,
    "sum": Sum,
    "avg": Average,
    "lp": Norm,
    "median": Median,
    "mode": Mode,
}
_JOINT: dict[str, type[Reducer]] = {"avg": AlphaAverage, "mode": ColourMode}


def reducer_for(plan: Plan) -> Reducer:
    if plan.index_weights:
        return LocatedExtreme(plan)
    return (_JOINT if plan.joint else _PLAIN)[plan.op](plan)
