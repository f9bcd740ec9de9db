"""Running a plan: on a slab in memory, or on windows so large that they are read in parts."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from ..planning import tiles
from ..planning.plan import Plan
from ..planning.tiles import Region, Tile
from . import spare
from .reducers import reducer_for
from .reducers.base import Reducer, Result, State
from .taps import Array, Bound, DType
from .threads import run_all

Read = Callable[[Region], Array]

BLOCK_BYTES = 2 << 20  # With its temporaries, a block should stay in the cache.
_LARGEST_BLOCK = 32 << 20
_LEAST_SHARED = 72 << 10
_BLOCKS_PER_THREAD = 2
SHORTEST_ROW = 1024


class _Block(NamedTuple):
    tile: Tile
    inputs: Region  # Within the slab.
    outputs: Region  # Within the result.
    parts: list[Tile]


def _suits_native_threads(plan: Plan, tile: Tile, item: int) -> bool:
    """Whether the kernels can share out the tile themselves. Waking Python's threads takes much longer."""
    if tiles.cells(tile.inputs) * item <= BLOCK_BYTES:  # Python's would not share it at all.
        return True
    if math.prod(tile.shape[: plan.pooled[-1]]) > tiles.FEW_ROWS or math.prod(tile.shape) >= 4 * SHORTEST_ROW:
        return True
    return plan.op.mergeable and not plan.joint and tile.strip_axis is not None


def _is_plain(array: Array) -> bool:
    flags = array.flags
    return flags.c_contiguous and flags.aligned and array.dtype.isnative


class Schedule:
    """One tile, cut into blocks for threads. It can run on any slab of the input that the tile names."""

    def __init__(self, plan: Plan, tile: Tile, jobs: int, reducer: Reducer | None = None) -> None:
        self.plan = plan
        self.tile = tile
        self.jobs = jobs
        self._shape = tile.shape
        self._is_large = math.prod(tile.shape) * np.dtype(plan.out_dtype).itemsize in spare.SIZES
        self._has_run = False
        self._reducer = reducer = reducer or reducer_for(plan)
        size = float(BLOCK_BYTES)
        item = reducer.dtype.itemsize
        self._threads = jobs  # Python's, for the blocks.
        if reducer.can_use_native_threads and reducer.kernels.compiled and _suits_native_threads(plan, tile, item):
            reducer.kernels = reducer.kernels.on_threads(jobs if tiles.cells(tile.inputs) * item > _LEAST_SHARED else 1)
            size = _LARGEST_BLOCK * jobs
            self._threads = 1
        elif reducer.is_one_pass and reducer.kernels.compiled:
            blocks = jobs if math.prod(tile.shape) < SHORTEST_ROW else jobs * _BLOCKS_PER_THREAD
            size = min(max(tiles.cells(tile.inputs) * item / blocks, size), _LARGEST_BLOCK)
        else:
            item = max(item, reducer.least_item)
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

    @cached_property
    def _kernel(self) -> Bound | None:
        """On a small array, the usual steps around a kernel would take longer than it does."""
        # The frameworks that give a max a floor differ from the plain one only where that is not finite.
        plan = replace(self.plan, skip_nan=False, floor=None) if self.plan.floor else self.plan
        if plan.dtype == plan.out_dtype == "float16":  # The kernel widens and narrows as it goes.
            plan = replace(plan, dtype="float32", out_dtype="float32")
        plain = self if plan is self.plan else Schedule(plan, self.tile, self.jobs)
        reducer, blocks = plain._reducer, plain._blocks
        if min(len(blocks), plain._threads) > 1 or any(len(block.parts) > 1 for block in blocks):
            return None
        if plan.bounds or plan.to_bfloat16 or plan.out_layout != plan.layout or not tiles.cells(self.tile.inputs):
            return None
        how = reducer.single_step
        tile = self.tile._replace(inputs=tiles.whole(plan.shape))
        return reducer.kernels.bound(how, tile, reducer.dtype, only_finite=bool(self.plan.floor)) if how else None

    def run(
        self, slab: Array, advance: Callable[[float], None] = lambda share: None, out: Array | None = None
    ) -> Result:
        """`advance` hears of each block as it starts, and may raise to stop the work. The values go to any `out`."""
        reducer = self._reducer
        result = Result.empty(self.plan, self.tile.shape, out)

        def read(region: Region) -> Array:
            return slab[tiles.within(region, self.tile.inputs)]

        def run(block: _Block) -> None:
            advance(1 / len(self._blocks))
            out = result.part(block.outputs)
            if len(block.parts) > 1:
                _fold_parts(reducer, block.tile, block.parts, read, max(self._threads // len(self._blocks), 1), out)
                return
            with np.errstate(all="ignore"):
                reducer.run(slab[block.inputs], block.tile, out)

        run_all(run, self._blocks, self._threads)
        return result

    def _new_values(self, dtype: DType) -> Array:
        """A call that is repeated gets the memory that its last large result has freed."""
        if self._is_large and self._has_run:
            return spare.empty(self._shape, dtype)
        self._has_run = True
        return np.empty(self._shape, dtype)

    def run_at_once(self, array: Array, out: Array | None) -> Array | None:
        """The values of `run_whole` from a single call of a kernel, or None if that cannot be done."""
        if not (self._kernel and _is_plain(array) and (out is None or _is_plain(out))):
            return None
        values = self._new_values(array.dtype) if out is None else out
        return None if self._kernel(input=array, output=values) else values

    def run_whole(self, array: Array, out: Array | None = None) -> Result:
        """Pool the whole array, to the plan's output layout."""
        plan = self.plan
        schedule = self
        if not array.flags.c_contiguous and not plan.weights:
            # A transposed view is pooled in the order that it has in memory, unless that would move a tie.
            order = sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis]))
            if not plan.index_weights or [axis for axis in order if axis in plan.pooled] == list(plan.pooled):
                plan = plan.transposed(order)
                array = array.transpose(order)
                schedule = Schedule(plan, Tile.of(plan.windows), self.jobs)
        # The kernels write in place only where the memory has the order in which they work.
        turned = None if out is None else out.transpose([plan.out_order.index(axis) for axis in range(array.ndim)])
        is_direct = turned is not None and turned.flags.c_contiguous and turned.flags.aligned
        target = turned if is_direct else schedule._new_values(np.dtype(plan.out_dtype))
        values, indices, blank = schedule.run(array[schedule.tile.inputs], out=target)
        if turned is not None and not is_direct:
            turned[...] = values
        values = values.transpose(plan.out_order) if out is None else out
        return Result(
            values, *(None if other is None else other.transpose(plan.out_order) for other in (indices, blank))
        )


def pool_tile(
    reducer: Reducer,
    tile: Tile,
    parts: Sequence[Tile],
    read: Read,
    jobs: int,
    advance: Callable[[float], None] = lambda share: None,
) -> Result:
    """Read and pool one tile. If it has several `parts`, only `jobs` of them are held at a time."""
    if len(parts) == 1:
        return Schedule(reducer.plan, tile, jobs, reducer).run(read(tile.inputs), advance)

    def read_part(region: Region) -> Array:
        advance(1 / len(parts))
        return read(region)

    result = Result.empty(reducer.plan, tile.shape)
    _fold_parts(reducer, tile, parts, read_part, jobs, result)
    return result


def fold_part(reducer: Reducer, part: Tile, slab: Array) -> State:
    """The state of a tile's windows over a part of their cells."""
    # A reducer's temporaries can be many times its slab, and then it gets a block at a time.
    size = _LARGEST_BLOCK if reducer.is_one_pass and reducer.kernels.compiled else BLOCK_BYTES
    blocks = tiles.parts(reducer.plan, part, size // reducer.dtype.itemsize)
    slabs = (reducer.prepare(slab[tiles.within(block.inputs, part.inputs)]) for block in blocks)
    with np.errstate(all="ignore"):
        return reduce(reducer.merge, map(reducer.fold, slabs, blocks))


def _fold_parts(reducer: Reducer, tile: Tile, parts: Sequence[Tile], read: Read, jobs: int, out: Result) -> None:
    def fold(part: Tile) -> State:
        return fold_part(reducer, part, read(part.inputs))

    # States are merged in a fixed order, so that a float sum is the same in every run.
    wave = jobs * _BLOCKS_PER_THREAD if tiles.cells(tile.outputs) < BLOCK_BYTES // 64 else jobs
    states = (
        state for start in range(0, len(parts), wave) for state in run_all(fold, parts[start : start + wave], jobs)
    )
    with np.errstate(all="ignore"):
        reducer.complete(reduce(reducer.merge, states), tile, out)
