"""What each operation computes, written once on top of either set of kernels."""

from ...geometry.plan import Plan
from . import extremes, norms, ranks, sums
from .base import Reducer

REDUCERS = extremes.REDUCERS | sums.REDUCERS | norms.REDUCERS | ranks.REDUCERS


def reducer_for(plan: Plan) -> Reducer:
    return REDUCERS[plan.op](plan)
