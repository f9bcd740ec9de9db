"""avg and std of directions, which are added up as arrows of length 1."""

import numpy as np

from ...planning.operations import Scale
from ...planning.plan import Plan
from ...planning.tiles import Tile
from .. import formulas
from ..taps import Array
from .base import Result, State
from .weighted import Weighted


class Circular(Weighted):
    """The state is the weighted sums of `formulas.arrows`, the sum of the weights, and the valid cells' extent."""

    def __init__(self, plan: Plan, turn: float) -> None:
        super().__init__(plan)
        self._turn = turn
        self.least_item = 32

    def fold(self, slab: Array, tile: Tile) -> State:
        gone, weights, extent = self._cells(slab, tile)
        if weights is None:
            weights = np.ones(slab.shape) if gone is None else (~gone).astype(np.float64)
        totals = [self._total(part, tile) for part in formulas.arrows(slab, weights, self._turn)]
        return *totals, self._total(weights, tile), extent

    def finish(self, state: State, tile: Tile, out: Result) -> None:
        *totals, weights, extent = state
        formula = formulas.circular_deviation if self.plan.op.scale is Scale.SPREAD else formulas.mean_direction
        values, is_undefined = formula(formulas.Arrows(*totals), weights, self._turn)
        self.deliver(values, out, is_undefined | self._is_blank(extent, tile))
