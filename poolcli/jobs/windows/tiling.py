"""Pooling one array tile by tile, here or on a cluster's workers."""

import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...engine.pooling import pool_tile
from ...engine.reducers import reducer_for
from ...formats.chunking import encoding_bytes, require_block
from ...formats.header import Array, require_memory
from ...formats.protocol import Canvas, Source
from ...planning import tiles
from ...planning.plan import Plan
from ...planning.tiles import Region, Tile
from ..findings import Findings
from ..footprint import Claim, Room, tile_bytes, window_cell_bytes
from ..runner import Outcome, Work

TILE_BYTES = 8 << 20  # A tile should still be in the cache when it is pooled.
CLUSTER_TILE_BYTES = 32 << 20  # A task costs milliseconds to schedule.
_SMALLEST_TILE = 1 << 12
_SHORTEST_RUN = 64
_MOST_SWELLING = 4
_FEW_RESULTS = 64  # With more cells than this for each result, their states take next to no memory.


class Tiling(NamedTuple):
    """How one input is cut so that its tiles fit the memory budget."""

    steps: list[int]
    target: int  # Cells that are read at a time.
    chunks: tuple[int, ...] | None  # Those of the input.
    claim: Claim
    owns_blocks: bool  # Whether each block of the result is made by one tile.

    @classmethod
    def choose(cls, plan: Plan, source: Source, blocks: list[int] | None, room: Room) -> "Tiling":
        budget = room.budget
        threads = room.threads
        wanted = (CLUSTER_TILE_BYTES if room.is_remote else TILE_BYTES) // np.dtype(plan.dtype).itemsize
        grain = source.chunks
        if grain is None and plan.op.mergeable:  # Cutting between a pixel's channels would read it several times.
            grain = (*[1] * (len(plan.shape) - 1), _SHORTEST_RUN)
        for_cells = room.beside_decoders(source)
        for is_in_parts in (False, True):
            cell = window_cell_bytes(plan, is_in_parts)
            target = for_cells.cells_per_tile(cell, wanted, _SMALLEST_TILE)
            limit = max(for_cells.spare // cell, 2 * target)
            steps = tiles.tile_steps(plan, plan.counts, target, grain, blocks, limit)
            held = tiles.held(plan, steps, target, source.chunks)
            if held == tiles.load(plan.held_windows, steps) or _FEW_RESULTS * math.prod(steps) < held:
                break
        # A small result is better gathered on the disk than made by huge tiles that each own a block of it.
        is_swollen = held > max(_MOST_SWELLING * target, _FEW_RESULTS * math.prod(steps))
        if blocks and (held > limit or is_swollen):
            require_block(blocks, plan.out_dtype, budget)
            encoders = room.claim(encoding_bytes(blocks, plan.out_dtype)).threads
            return cls.choose(plan, source, None, room._replace(threads=encoders))
        if held > limit:
            unsplit = f"a {plan.op} cannot be split, and one window of {plan.area:,} cells"
            require_memory("one tile" if plan.op.mergeable else unsplit, held * cell, budget, "use smaller windows")
        each = tile_bytes(held, cell, source)
        claim = room.claim(each) if held > target or source.chunks else Claim(threads, threads * each)
        return cls(steps, target, source.chunks, claim, bool(blocks))

    def parts(self, plan: Plan, tile: Tile) -> list[Tile]:
        return tiles.parts(plan, tile, self.target, self.chunks)


class TileWork(Work):
    """Its pieces are regions of the result. The canvases are for the values, and for the indices if there are any."""

    def __init__(self, plan: Plan, tiling: Tiling, source: Source) -> None:
        self._plan = plan
        self._tiling = tiling
        self._source = source
        self.claim = tiling.claim

    def pieces(self) -> list[Region]:
        return list(tiles.cut(tiles.whole(self._plan.counts), self._tiling.steps))

    def owns_blocks(self, result: int) -> bool:
        return self._tiling.owns_blocks

    def run(
        self, canvases: Sequence[Canvas], piece: Region, threads: int, advance: Callable[[float], None]
    ) -> Findings:
        plan = self._plan
        findings = Findings()
        tile = Tile.of(plan.windows, piece)
        if plan.op.for_labels:  # A label is also lost if no window reads it.
            tile = tile.covering()

        def read(region: Region) -> Array:
            slab = self._source.read(region)
            findings.see(0, slab if plan.mask else np.asarray(slab), plan)
            return slab

        parts = self._tiling.parts(plan, tile)
        weights = plan.weights.loaded(tile.inputs) if plan.weights and len(parts) == 1 else None
        reducer = reducer_for(replace(plan, weights=weights) if weights else plan)
        result = pool_tile(reducer, tile, parts, read, threads, advance)
        findings.see(1, result.masked, plan)
        findings.see_marker(reducer.hit_nodata, plan)
        for canvas, array in zip(canvases, (result.masked, result.indices), strict=False):
            assert array is not None
            region = plan.squeezed([piece[axis] for axis in plan.out_order])
            canvas.write(region, array.transpose(plan.out_order).reshape(tiles.shape_of(region)))
        return findings

    def collector(self, canvases: Sequence[Canvas]) -> "_AllFindings":
        return _AllFindings(self._plan, Findings.about(self._source.header))


class _AllFindings:
    def __init__(self, plan: Plan, findings: Findings) -> None:
        self._plan = plan
        self._findings = findings
        self._lock = threading.Lock()

    def add(self, index: int, made: Findings) -> None:
        with self._lock:
            self._findings.join(made)

    def finish(self) -> Outcome:
        return Outcome(self._findings.warnings(self._plan), findings=self._findings)
