"""Pooling a Dask array, as a graph of tasks.

The windows that lie within one chunk are pooled straight from it. Those on a seam get copies of the few cells that they
need, so that no chunk stays in memory for its neighbours.
"""

import itertools
import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from ...engine.pooling import Schedule, fold_part
from ...engine.reducers import reducer_for
from ...engine.reducers.base import Result, State
from ...formats.header import Array
from ...planning import tiles
from ...planning.plan import Plan
from ...planning.tiles import Region, Tile
from ...planning.windows import Windows
from .tiling import TILE_BYTES

_MOST_WAITING_BYTES = 32 << 20

_Task = tuple[Any, ...]  # A function, and the keys of its arguments.


def _runs(w: Windows, edges: Sequence[int]) -> list[slice]:
    """The windows of an axis, in runs that read the same chunks."""
    windows = range(w.count)
    cuts = {0, w.count}
    for edge in edges[1:-1]:
        cuts.add(bisect_right(windows, edge, key=lambda index: w.taps(index).stop))
        cuts.add(bisect_left(windows, edge, key=lambda index: w.taps(index).start))
    return [slice(*ends) for ends in itertools.pairwise(sorted(cuts))]


class _Piece(NamedTuple):
    """The cells of one chunk that a tile reads."""

    key: object
    cells: Region
    chunk: Region

    @property
    def within_chunk(self) -> Region:
        return tiles.within(self.cells, self.chunk)


def _copy(region: Region, chunk: Any) -> Array:
    return np.array(chunk[region])


def _pool_chunk(plan: Plan, tile: Tile, jobs: int, region: Region, chunk: Any) -> Array:
    return Schedule(plan, tile, jobs).run(np.asarray(chunk[region])).values


def _pool_pieces(plan: Plan, tile: Tile, jobs: int, pieces: Sequence[_Piece], *chunks: Any) -> Array:
    slab = np.empty(tiles.shape_of(tile.inputs), plan.dtype)
    for piece, chunk in zip(pieces, chunks, strict=True):
        slab[tiles.within(piece.cells, tile.inputs)] = chunk[piece.within_chunk]
    return Schedule(plan, tile, jobs).run(slab).values


def _fold(plan: Plan, part: Tile, region: Region, chunk: Any) -> State:
    return fold_part(reducer_for(plan), part, np.asarray(chunk[region]))


def _merge(plan: Plan, *states: State) -> State:
    with np.errstate(all="ignore"):
        return reduce(reducer_for(plan).merge, states)


def _finish(plan: Plan, tile: Tile, *states: State) -> Array:
    result = Result.empty(plan, tile.shape)
    with np.errstate(all="ignore"):
        reducer_for(plan).complete(_merge(plan, *states), tile, result)
    return result.values


class _Graph:
    def __init__(self, array: Any, plan: Plan, name: str, jobs: int) -> None:
        self.tasks: dict[Any, _Task] = {}
        self.edges = [[0, *itertools.accumulate(sizes)] for sizes in array.chunks]
        self._input = array.name
        self._plan = plan
        self._name = name
        self._jobs = jobs

    def _step(self, function: Callable[..., object], *keys: object) -> object:
        """Add a task that leads to a result, and give its key."""
        key = (f"part-{self._name}", len(self.tasks))
        self.tasks[key] = (function, *keys)
        return key

    def _pieces(self, inputs: Region) -> list[_Piece]:
        met = (
            [
                i
                for i in range(bisect_right(edges, part.start) - 1, bisect_left(edges, part.stop))
                if edges[i] < edges[i + 1]
            ]
            for edges, part in zip(self.edges, inputs, strict=True)
        )
        found = []
        for index in itertools.product(*met) if tiles.cells(inputs) else ():
            chunk = tuple(slice(edges[i], edges[i + 1]) for edges, i in zip(self.edges, index, strict=True))
            found.append(_Piece((self._input, *index), tiles.overlap(chunk, inputs), chunk))
        return found

    def _cut_out(self, piece: _Piece) -> _Piece:
        """A small piece becomes a chunk of its own."""
        if 2 * tiles.cells(piece.cells) > tiles.cells(piece.chunk):
            return piece
        return _Piece(self._step(partial(_copy, piece.within_chunk), piece.key), piece.cells, piece.cells)

    def task_for(self, tile: Tile) -> _Task:
        plan = self._plan
        pieces = self._pieces(tile.inputs)
        if len(pieces) == 1:
            return partial(_pool_chunk, plan, tile, self._jobs, pieces[0].within_chunk), pieces[0].key
        if len(tiles.parts(plan, tile, TILE_BYTES // np.dtype(plan.dtype).itemsize)) == 1:
            pieces = list(map(self._cut_out, pieces))
            return partial(_pool_pieces, plan, tile, self._jobs, pieces), *(piece.key for piece in pieces)
        states = [
            self._step(partial(_fold, plan, tile._replace(inputs=piece.cells), piece.within_chunk), piece.key)
            for piece in pieces
        ]
        while len(states) > 2:  # Merged in pairs, since a state can be as large as a chunk.
            states = [self._step(partial(_merge, plan), *states[at : at + 2]) for at in range(0, len(states), 2)]
        return partial(_finish, plan, tile), *states


def _with_even_chunks(result: Any, array: Any) -> Any:
    """Zarr stores need those. But a row of results then waits in memory for its seams, so it must be small."""
    if result.nbytes / max(array.numblocks) > _MOST_WAITING_BYTES:
        return result
    axes = zip(array.chunks, result.shape, array.shape, strict=True)
    return result.rechunk(tuple(math.ceil(max(sizes) * count / length) for sizes, count, length in axes))


def pooled_lazily(array: Any, plan: Plan, jobs: int) -> Any:
    """`jobs` is the number of threads for each task."""
    import dask.array
    from dask.base import tokenize
    from dask.highlevelgraph import HighLevelGraph

    if 0 in plan.counts:
        return dask.array.empty(plan.final_shape, dtype=plan.out_dtype)
    if plan.joint_axis is not None:
        array = array.rechunk({plan.joint_axis: -1})
    name = f"coarsen-{tokenize(array.name, repr(plan))}"
    graph = _Graph(array, plan, name, jobs)
    runs = list(map(_runs, plan.windows, graph.edges))
    for numbered in itertools.product(*map(enumerate, runs)):
        index, outputs = zip(*numbered, strict=True)
        graph.tasks[name, *index] = graph.task_for(Tile.of(plan.windows, outputs))
    result = dask.array.Array(
        HighLevelGraph.from_collections(name, graph.tasks, [array]),
        name,
        [tiles.shape_of(tuple(axis)) for axis in runs],
        meta=np.empty([0] * array.ndim, plan.out_dtype),
    )
    return _with_even_chunks(result, array).transpose(plan.out_order).squeeze(plan.squeezed_axes)


def _convert_block(convert: Callable[[Array, Region], Array], block: Array, block_info: Any) -> Array:
    return convert(block, tuple(slice(*ends) for ends in block_info[0]["array-location"]))


def converted_lazily(array: Any, convert: Callable[[Array, Region], Array], dtype: str) -> Any:
    return array.map_blocks(partial(_convert_block, convert), dtype=dtype, meta=np.empty([0] * array.ndim, dtype))
