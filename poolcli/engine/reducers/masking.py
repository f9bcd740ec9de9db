"""Weights for an operation that only asks which cells count."""

from dataclasses import replace

import numpy as np

from ...planning.plan import Plan
from ...planning.tiles import Tile
from ..arithmetic import fill_value
from ..taps import Array
from .base import Reducer, Result, State


class Masking(Reducer):
    """Hands its slabs to a reducer for masked arrays, with the cells of weight 0 masked."""

    def __init__(self, plan: Plan, inner: Reducer) -> None:
        super().__init__(plan)
        self._inner = inner
        self.least_item = max(inner.least_item, 4)

    @staticmethod
    def inner_plan(plan: Plan) -> Plan:
        return replace(plan, weights=None, mask=plan.mask or "mask")

    def prepare(self, slab: Array) -> Array:
        return slab

    def _masked(self, slab: Array, tile: Tile) -> Array:
        assert self.plan.weights
        return np.ma.MaskedArray(slab, np.ma.getmaskarray(slab) | (self.plan.weights.read(tile.inputs) == 0))

    def fold(self, slab: Array, tile: Tile) -> State:
        return self._inner.fold(self._inner.prepare(self._masked(slab, tile)), tile)

    def merge(self, first: State, second: State) -> State:
        return self._inner.merge(first, second)

    def finish(self, state: State, tile: Tile, out: Result) -> None:
        blank = np.zeros(out.values.shape, bool) if out.blank is None else out.blank
        self._inner.finish(state, tile, out._replace(blank=blank))
        self.hit_nodata |= self._inner.hit_nodata
        if out.blank is None and blank.any():
            fill_value(self.plan.out_nodata, out.values.dtype)  # It refuses a result that cannot show them as missing.
