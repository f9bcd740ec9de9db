"""Making the levels of a pyramid, each from what the one before hands on."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..base.dtypes import is_float
from ..base.errors import PoolError
from ..planning import tiles
from ..planning.pyramids import PyramidPlan
from ..planning.tiles import Region, Tile
from .pooling import BLOCK_BYTES, SHORTEST_ROW
from .reducers import reducer_for
from .reducers.base import Reducer, Result, State
from .taps import Array, Missing
from .threads import run_all


class Cascade:
    """Where windows can be merged, a level hands on its reducer's state, so that each level is rounded only once.

    Otherwise it hands on its values, as level 0 does.
    """

    def __init__(self, plan: PyramidPlan, jobs: int = 1) -> None:
        self._plan = plan
        self._jobs = jobs
        self._is_exact = plan.base.op.mergeable
        self._reducers = list(map(reducer_for, plan.levels if self._is_exact else plan.steps))
        # Its states are wide enough for the last level, and precise enough to hide the order of additions.
        self._widest = reducer_for(replace(plan.levels[-1], out_dtype="float64"))

    @property
    def hit_nodata(self) -> bool:
        return any(reducer.hit_nodata for reducer in self._reducers)

    def _first(self, slab: Array) -> Array:
        """Level 0, in the dtype of the others."""
        base = self._plan.base
        if base.dtype == base.out_dtype and base.other_marker is None:
            return np.ma.MaskedArray(slab, np.ma.getmaskarray(slab)) if base.mask else np.asarray(slab)
        values = self._reducers[0].converted(slab)
        if base.op.for_labels:
            is_kept = (np.asarray(values) == np.asarray(slab)) | np.ma.getmaskarray(slab)
            missing = Missing.of(base.nodata, is_float(base.out_dtype) or base.skip_nan, base.dtype)
            if not (is_kept | missing.mask(np.asarray(slab)) if missing else is_kept).all():
                raise PoolError(f"the labels are not all values of {base.out_dtype}, so some would be mixed up")
        return values

    def make(self, level: int, previous: State, area: Region) -> tuple[Array, State]:
        """A level's values over an area of level 0, and what it hands on. Level 0 is handed the input."""
        if not level:
            return self._first(previous[0]), previous
        plan = self._plan
        step = self._plan.steps[level]
        reducer = self._reducers[level]
        below = plan.region(level - 1, area)
        here = plan.region(level, area)
        result = Result.empty(step, tiles.shape_of(here))
        rows = [1] * (len(here) - 1) + [SHORTEST_ROW]
        blocks = list(tiles.cut(here, tiles.tile_steps(step, result.values.shape, BLOCK_BYTES // 2, rows)))

        def make(block: Region) -> State:
            tile = Tile.of(step.windows, block)
            out = result.part(tiles.within(block, here))
            given = tuple(array[tiles.within(tile.inputs, below)] for array in previous)
            with np.errstate(all="ignore"):
                if not self._is_exact:
                    reducer.run(given[0], tile, out)
                    return ()
                if level == 1:
                    state = self._widest.fold(self._widest.prepare(given[0]), tile)
                else:
                    state = _merged(self._widest, given, [w.stride for w in step.windows])
                reducer.complete(state, Tile.of(plan.levels[level].windows, block), out)
            return state

        states = run_all(make, blocks, self._jobs)
        values = result.masked
        return values, joined(states, blocks, here) if self._is_exact else (values,)


def _merged(reducer: Reducer, state: State, steps: Sequence[int]) -> State:
    """Merge each run of so many neighbouring states. The last run on an axis may be shorter."""

    def taken(arrays: State, axis: int, part: slice) -> State:
        return tuple(array[(*[slice(None)] * axis, part)] for array in arrays)

    for axis, step in enumerate(steps):
        runs = taken(state, axis, slice(None, None, step))
        for offset in range(1, min(step, state[0].shape[axis])):
            others = taken(state, axis, slice(offset, None, step))
            count = others[0].shape[axis]
            runs, rest = reducer.merge(taken(runs, axis, slice(count)), others), taken(runs, axis, slice(count, None))
            if rest[0].size:
                runs = tuple(np.concatenate(pair, axis) for pair in zip(runs, rest, strict=True))
        state = runs
    return state


def joined(states: Sequence[State], regions: Sequence[Region], outer: Region) -> State:
    """The states of some regions as those of the one that they fill."""
    if len(states) == 1:
        return states[0]
    arrays = []
    for pieces in zip(*states, strict=True):
        array = np.empty(tiles.shape_of(outer), np.result_type(*{piece.dtype for piece in pieces}))
        if type(pieces[0]) is not np.ndarray:
            array = np.ma.MaskedArray(array, np.zeros(array.shape, bool))
        for region, piece in zip(regions, pieces, strict=True):
            array[tiles.within(region, outer)] = piece
        arrays.append(array)
    return tuple(arrays)
