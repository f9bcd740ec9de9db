"""Running a plan: on a slab in memory, or on windows so large that they are read in parts."""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from ..geometry import tiles
from ..geometry.plan import Plan
from ..geometry.tiles import Region, Tile
from .reducers import reducer_for
from .reducers.base import Reducer, Result, State
from .taps import Array
from .threads import run_all

Read = Callable[[Region], Array]

BLOCK_BYTES = 2 << 20  # With its temporaries, a block should stay in the cache.
_LARGEST_BLOCK = 32 << 20
_BLOCKS_PER_THREAD = 2
SHORTEST_ROW = 1024


class _Block(NamedTuple):
    tile: Tile
    inputs: Region  # Within the slab.
    outputs: Region  # Within the result.
    parts: list[Tile]


class Schedule:
    """One tile, cut into blocks for threads. It can run on any slab of the input that the tile names."""

    def __init__(self, plan: Plan, tile: Tile, jobs: int, reducer: Reducer | None = None) -> None:
        self.plan, self.tile, self.jobs = plan, tile, jobs
        self._reducer = reducer = reducer or reducer_for(plan)
        size, item = float(BLOCK_BYTES), reducer.dtype.itemsize
        if reducer.is_one_pass and reducer.kernels.compiled:
            size = min(max(tiles.cells(tile.inputs) * item / (jobs * _BLOCKS_PER_THREAD), size), _LARGEST_BLOCK)
        else:
            item = max(item, 2)
        target = math.ceil(size / item)
        rows = [1] * (len(tile.windows) - 1) + [SHORTEST_ROW]
        self._blocks = [
            _Block(
                block,
                tiles.within(block.inputs, tile.inputs),
                tiles.within(block.outputs, tile.outputs),
                tiles.parts(plan, block, target),
            )
            for block in tile.split(tiles.tile_steps(plan, tile.shape, target, rows))
        ]

    def run(self, slab: Array, advance: Callable[[float], None] = lambda share: None) -> Result:
        """`advance` hears of each block as it starts, and may raise to stop the work."""
        reducer, result = self._reducer, Result.empty(self.plan, self.tile.shape)

        def read(region: Region) -> Array:
            return slab[tiles.within(region, self.tile.inputs)]

        def run(block: _Block) -> None:
            advance(1 / len(self._blocks))
            out = result.part(block.outputs)
            if len(block.parts) > 1:
                _fold_parts(reducer, block.tile, block.parts, read, max(self.jobs // len(self._blocks), 1), out)
                return
            with np.errstate(all="ignore"):
                reducer.run(reducer.prepare(slab[block.inputs]), block.tile, out)

        run_all(run, self._blocks, self.jobs)
        return result

    def run_whole(self, array: Array) -> Result:
        """Pool the whole array, to the plan's output layout."""
        plan, schedule = self.plan, self
        if not array.flags.c_contiguous:
            # A transposed view is pooled in the order that it has in memory, unless that would move a tie.
            order = sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis]))
            if not plan.index_weights or [axis for axis in order if axis in plan.pooled] == list(plan.pooled):
                plan, array = plan.transposed(order), array.transpose(order)
                schedule = Schedule(plan, Tile.of(plan.windows), self.jobs)
        values, indices, _ = schedule.run(array[schedule.tile.inputs])
        return Result(values.transpose(plan.out_order), None if indices is None else indices.transpose(plan.out_order))


def pool_parts(reducer: Reducer, tile: Tile, parts: Sequence[Tile], read: Read, jobs: int) -> Result:
    """Pool one tile, reading only `jobs` of its parts at a time."""
    result = Result.empty(reducer.plan, tile.shape)
    _fold_parts(reducer, tile, parts, read, jobs, result)
    return result


def _fold_parts(reducer: Reducer, tile: Tile, parts: Sequence[Tile], read: Read, jobs: int, out: Result) -> None:
    def fold(part: Tile) -> State:
        # A reducer's temporaries can be many times its slab, so it gets a block at a time.
        slab, blocks = read(part.inputs), tiles.parts(reducer.plan, part, BLOCK_BYTES // reducer.dtype.itemsize)
        slabs = (reducer.prepare(slab[tiles.within(block.inputs, part.inputs)]) for block in blocks)
        with np.errstate(all="ignore"):
            return reduce(reducer.merge, map(reducer.fold, slabs, blocks))

    # States are merged in a fixed order, so that a float sum is the same in every run.
    wave = jobs * _BLOCKS_PER_THREAD if tiles.cells(tile.outputs) < BLOCK_BYTES // 64 else jobs
    states = (
        state for start in range(0, len(parts), wave) for state in run_all(fold, parts[start : start + wave], jobs)
    )
    with np.errstate(all="ignore"):
        reducer.complete(reduce(reducer.merge, states), tile, out)
