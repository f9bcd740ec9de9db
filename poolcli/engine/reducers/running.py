"""sum, avg and std of windows that run along one axis, by a kernel whose cost does not depend on their length."""

import math

from ...planning.operations import Scale
from ...planning.tiles import Tile
from ..taps import Array, Averaged
from .base import Reducer, Result, State

_SHORT = 16  # Up to this many cells are quicker to add up for each window anew, unless some can be missing.
_LONGEST = 1 << 15  # The kernel holds some hundred bytes for each cell of a window.


class Running(Reducer):
    """It leaves to the `usual` reducer what the kernel declines, and windows that are read in parts."""

    is_one_pass = True

    def __init__(self, usual: Reducer) -> None:
        super().__init__(usual.plan)
        self._usual = usual

    @staticmethod
    def suits(usual: Reducer) -> bool:
        plan = usual.plan
        if not (plan.is_running and plan.area <= _LONGEST and usual.kernels.compiled):
            return False
        if plan.out_dtype not in ("float32", "float64") or usual.dtype.char not in "bBhHifd":
            return False
        if plan.mask or plan.joint or plan.quantization or plan.settings.divisor or plan.settings.accumulator:
            return False
        if usual.may_be_empty or (usual.missing and usual.pads_with_zero):
            return False
        return plan.area > _SHORT or bool(usual.missing) or plan.op.scale is Scale.SPREAD

    def shortcut(self, slab: Array, tile: Tile, out: Result) -> bool:
        counted = "padded" if self.pads_with_zero else "real"
        blank = math.nan if self._marker is None else self._marker
        outcome = self.kernels.running(self.plan.op.name, slab, tile, counted, self.missing, blank, out.values)
        self.hit_nodata |= outcome is Averaged.LOOKS_MISSING
        return outcome is not Averaged.NOT_DONE

    def fold(self, slab: Array, tile: Tile) -> State:
        return self._usual.fold(slab, tile)

    def merge(self, first: State, second: State) -> State:
        return self._usual.merge(first, second)

    def finish(self, state: State, tile: Tile, out: Result) -> None:
        self._usual.finish(state, tile, out)
        self.hit_nodata |= self._usual.hit_nodata
