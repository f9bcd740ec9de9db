"""Running a plan: on a slab in memory, or on windows so large that they are read in parts."""

from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np

from ..geometry import tiles
from ..geometry.plan import Plan
from ..geometry.tiles import Region, Tile
from .reducers import reducer_for
from .reducers.base import Reducer, Result, State
from .taps import Array
from .threads import run_all

Read = Callable[[Region], Array]

BLOCK_BYTES = 1 << 20  # With its temporaries, a block should stay in the cache.
_LARGEST_BLOCK = 16 * BLOCK_BYTES
_BLOCKS_PER_THREAD = 4
_SHORTEST_ROW = 1024


def pool_array(plan: Plan, array: Array, jobs: int) -> Result:
    """Pool a whole array. The result has the plan's output layout."""
    order = sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis]))
    keeps_ties = not plan.index_weights or [axis for axis in order if axis in plan.pooled] == list(plan.pooled)
    if not array.flags.c_contiguous and keeps_ties:
        # A transposed view is pooled in the order that it has in memory.
        plan, array = plan.transposed(order), array.transpose(order)
    tile = Tile.of(plan.windows)
    values, indices = pool_slab(plan, tile, array[tile.inputs], jobs)
    return Result(values.transpose(plan.out_order), None if indices is None else indices.transpose(plan.out_order))


def pool_slab(plan: Plan, tile: Tile, slab: Array, jobs: int) -> Result:
    """Pool one tile, given the input that it names."""
    reducer = reducer_for(plan)
    result = Result.empty(plan, tile.shape)
    size = BLOCK_BYTES
    if reducer.is_one_pass and reducer.kernels.compiled:
        size = min(max(slab.nbytes // (jobs * _BLOCKS_PER_THREAD), size), _LARGEST_BLOCK)
    target = max(size // max(reducer.dtype.itemsize, 2), 1)
    rows = [1] * (slab.ndim - 1) + [_SHORTEST_ROW]
    blocks = tile.split(tiles.tile_steps(plan, tile.shape, target, rows))
    block_jobs = max(jobs // len(blocks), 1)

    def read(region: Region) -> Array:
        return slab[tiles.within(region, tile.inputs)]

    def run(block: Tile) -> None:
        out = result.part(tiles.within(block.outputs, tile.outputs))
        parts = tiles.parts(plan, block, target)
        if len(parts) > 1:
            _fold_parts(reducer, block, parts, read, block_jobs, out)
            return
        with np.errstate(all="ignore"):
            reducer.run(reducer.prepare(read(block.inputs)), block, out)

    run_all(run, blocks, jobs)
    return result


def pool_parts(plan: Plan, tile: Tile, parts: Sequence[Tile], read: Read, jobs: int) -> Result:
    """Pool one tile, holding only `jobs` of its parts at a time."""
    result = Result.empty(plan, tile.shape)
    _fold_parts(reducer_for(plan), tile, parts, read, jobs, result)
    return result


def _fold_parts(reducer: Reducer, tile: Tile, parts: Sequence[Tile], read: Read, jobs: int, out: Result) -> None:
    def fold(part: Tile) -> State:
        with np.errstate(all="ignore"):
            return reducer.fold(reducer.prepare(read(part.inputs)), part)

    # States are merged in a fixed order, so that a float sum is the same in every run.
    wave = jobs * _BLOCKS_PER_THREAD if tiles.cells(tile.outputs) < BLOCK_BYTES // 64 else jobs
    states = (
        state for start in range(0, len(parts), wave) for state in run_all(fold, parts[start : start + wave], jobs)
    )
    with np.errstate(all="ignore"):
        reducer.finish(reduce(reducer.merge, states), tile, out)
