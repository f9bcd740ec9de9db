"""Pooling one array tile by tile, here or on a cluster's workers."""

import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ...engine.pooling import pool_tile
from ...engine.reducers import reducer_for
from ...formats.header import Array, require_memory
from ...formats.protocol import Canvas, Source
from ...planning import tiles
from ...planning.plan import Plan
from ...planning.tiles import Region, Tile
from ..findings import Findings
from ..footprint import chunk_bytes, require_block, threads_within, window_cell_bytes
from ..memory import keep_freed_memory
from ..tasks import Scheduler

TILE_BYTES = 8 << 20  # A tile should still be in the cache when it is pooled.
CLUSTER_TILE_BYTES = 32 << 20  # A task costs milliseconds to schedule.
_SMALLEST_TASK = 1 << 20  # Bytes. Smaller tiles go to a worker several at a time.
_SMALLEST_TILE = 1 << 12
_SHORTEST_RUN = 64
_FEW_RESULTS = 64  # With more cells than this for each result, their states take next to no memory.


class Tiling(NamedTuple):
    """How one input is cut so that its tiles fit the memory budget."""

    steps: list[int]
    target: int  # Cells that are read at a time.
    chunks: tuple[int, ...] | None  # Those of the input.
    threads: int
    held_bytes: int
    owns_blocks: bool  # Whether each block of the result is made by one tile.

    @classmethod
    def choose(
        cls, plan: Plan, source: Source, blocks: list[int] | None, budget: int, threads: int, remote: bool = False
    ) -> "Tiling":
        wanted, grain = (CLUSTER_TILE_BYTES if remote else TILE_BYTES) // np.dtype(plan.dtype).itemsize, source.chunks
        if grain is None and plan.op.mergeable:  # Cutting between a pixel's channels would read it several times.
            grain = (*[1] * (len(plan.shape) - 1), _SHORTEST_RUN)
        for is_in_parts in (False, True):
            cell = window_cell_bytes(plan, is_in_parts)
            target = max(min(wanted, max(budget // (2 * threads * cell), _SMALLEST_TILE)), 1)
            limit = max(budget // cell, 2 * target)
            steps = tiles.tile_steps(plan, plan.counts, target, grain, blocks, limit)
            held = tiles.held(plan, steps, target, source.chunks)
            if held == tiles.load(plan.held_windows, steps) or _FEW_RESULTS * math.prod(steps) < held:
                break
        if held > limit and blocks:
            require_block(math.prod(blocks) * np.dtype(plan.out_dtype).itemsize, budget)
            return cls.choose(plan, source, None, budget, threads, remote)
        if held > limit:
            unsplit = f"a {plan.op} cannot be split, and one window of {plan.area:,} cells"
            require_memory("one tile" if plan.op.mergeable else unsplit, held * cell, budget, "use smaller windows")
        one = held * cell + chunk_bytes(source)
        threads = threads_within(budget, threads, one) if held > target or source.chunks else threads
        return cls(steps, target, source.chunks, threads, threads * one, bool(blocks))

    def parts(self, plan: Plan, tile: Tile) -> list[Tile]:
        return tiles.parts(plan, tile, self.target, self.chunks)


class TileWork(NamedTuple):
    """All that a thread or a worker needs to pool any tile of one array."""

    plan: Plan
    tiling: Tiling
    source: Source
    canvases: Sequence[Canvas]  # For the values, and for the indices if there are any.

    def run(self, outputs: Region, threads: int = 1, advance: Callable[[float], None] = lambda share: None) -> Findings:
        plan, tile, findings = self.plan, Tile.of(self.plan.windows, outputs), Findings()
        if plan.op.for_labels:  # A label is also lost if no window reads it.
            tile = tile.covering()

        def read(region: Region) -> Array:
            slab = self.source.read(region)
            findings.see(0, slab if plan.mask else np.asarray(slab), plan)
            return slab

        parts, share = self.tiling.parts(plan, tile), self._share_of(outputs)
        reducer = reducer_for(
            replace(plan, weights=plan.weights.loaded(tile.inputs)) if plan.weights and len(parts) == 1 else plan
        )
        result = pool_tile(reducer, tile, parts, read, threads, lambda done: advance(done * share))
        findings.see(1, result.masked, plan)
        findings.hit_nodata = reducer.hit_nodata
        for canvas, array in zip(self.canvases, (result.masked, result.indices), strict=False):
            assert array is not None
            canvas.write(tuple(outputs[axis] for axis in plan.out_order), array.transpose(plan.out_order))
        return findings

    def _share_of(self, outputs: Region) -> float:
        return tiles.cells(outputs) / math.prod(self.plan.counts)

    def run_all(self, scheduler: Scheduler) -> list[str]:
        """Pool every tile, and give the warnings."""
        regions = list(tiles.cut(tiles.whole(self.plan.counts), self.tiling.steps))
        if not regions:
            return []
        keep_freed_memory()
        total, lock, threads = Findings(), threading.Lock(), self.tiling.threads

        def gather(index: int, findings: Findings) -> None:
            if scheduler.cluster:  # A worker cannot report its progress.
                scheduler.advance(self._share_of(regions[index]))
            with lock:
                total.join(findings)

        here = partial(self.run, threads=max(threads // len(regions), 1), advance=scheduler.advance)
        bundle = max(_SMALLEST_TASK // self.tiling.held_bytes, 1)
        scheduler.map(self.run if scheduler.cluster else here, regions, threads, gather, bundle)
        return total.warnings(self.plan)
