"""What each operation computes, written once on top of either set of kernels."""

from ...planning.operations import AVG, STD, SUM, Scale
from ...planning.plan import Plan
from . import averages, extremes, norms, ranks, statistics, sums
from .base import Reducer
from .coverage import MinValid
from .running import Running

REDUCERS = extremes.REDUCERS | sums.REDUCERS | averages.REDUCERS | norms.REDUCERS | ranks.REDUCERS | statistics.REDUCERS


def reducer_for(plan: Plan) -> Reducer:
    plan.settings.require_values()
    if plan.turn:
        from .circular import Circular

        return Circular(plan, plan.turn)
    if plan.weights and not plan.op.weighing.multiplies:
        from .masking import Masking

        return Masking(plan, reducer_for(Masking.inner_plan(plan)))
    if plan.op.has_classes or plan.weights or plan.splits_cells:
        from .weighted import Shares, Votes, Weighted, WeightedDeviation

        if plan.op.for_labels:
            return Votes(plan)
        if plan.op.scale is Scale.SPREAD:
            return WeightedDeviation(plan)
        return Shares(plan) if plan.op.has_classes else Weighted(plan)
    reducer: Reducer
    make = REDUCERS[plan.op]
    least_share = plan.settings.min_valid
    if plan.settings.out_scale:
        from .requantized import RequantizedAverage, RequantizedExtreme

        reducer = RequantizedExtreme(plan, make) if plan.op.is_extreme else RequantizedAverage(plan)
    else:
        reducer = make(plan)
    if plan.is_running and plan.op in (SUM, AVG, STD) and Running.suits(reducer):
        reducer = Running(reducer)
    if plan.settings.grid and reducer.may_be_empty and not plan.op.scale.counts_cells:
        return MinValid(reducer, least_share or 0)
    return MinValid(reducer, least_share) if least_share and (reducer.missing or plan.settings.period) else reducer
