"""Pooling one input tile by tile, here or on a cluster's workers."""

import math
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from ...engine.pooling import Schedule, pool_parts
from ...engine.reducers import reducer_for
from ...engine.threads import run_all
from ...formats.header import Array, require_memory
from ...formats.protocol import Canvas, Source
from ...planning import tiles
from ...planning.plan import Plan
from ...planning.tiles import Region, Tile
from ..findings import Census, Findings
from ..opening import Origin
from ..tasks import Scheduler

TILE_BYTES = 8 << 20  # A tile should still be in the cache when it is pooled.
CLUSTER_TILE_BYTES = 32 << 20  # A task costs milliseconds to schedule.
_SMALLEST_TILE = 1 << 12
_SHORTEST_RUN = 64


@dataclass(frozen=True)
class Tiling:
    """How one input is cut so that its tiles fit the memory budget."""

    steps: list[int]
    target: int  # Cells that are read at a time.
    threads: int
    held_bytes: int

    @classmethod
    def choose(
        cls, plan: Plan, source: Source, blocks: list[int] | None, budget: int, threads: int, remote: bool = False
    ) -> "Tiling":
        item = np.dtype(plan.dtype).itemsize
        growth = min(math.prod(plan.counts) / max(math.prod(plan.shape), 1), 1)
        # The bytes that one cell takes: as read, as copied, and as its share of the result, the indices and a state.
        cell = 2 * item + math.ceil(
            growth * (2 * np.dtype(plan.out_dtype).itemsize + (16 if plan.index_weights else 0))
        )
        if plan.mask:
            cell += 3  # The mask as it is read, and its share of the result's.
        if not plan.op.mergeable:
            cell += item + 10  # Its sorted copy, and its place in that.
        wanted = (CLUSTER_TILE_BYTES if remote else TILE_BYTES) // item
        target = max(min(wanted, max(budget // (2 * threads * cell), _SMALLEST_TILE)), 1)
        limit = max(budget // cell, 2 * target)
        grain = source.chunks
        if grain is None and plan.op.mergeable:  # Cutting between a pixel's channels would read it several times.
            grain = (*[1] * (len(plan.shape) - 1), _SHORTEST_RUN)
        steps = tiles.tile_steps(plan, plan.counts, target, grain, blocks, limit)
        held = tiles.held(plan, steps, target, source.chunks)
        if held > limit:
            unsplit = f"a {plan.op} cannot be split, and one window of {plan.area:,} cells"
            require_memory("one tile" if plan.op.mergeable else unsplit, held * cell, budget, "use smaller windows")
        one = held * cell + (source.least_bytes if source.chunks else 0)
        threads = max(min(threads, budget // max(one, 1)), 1) if held > target or source.chunks else threads
        return cls(steps, target, threads, threads * one)


@dataclass(frozen=True)
class TileWork:
    """All that a thread or a worker needs to pool any tile of one input."""

    plan: Plan
    tiling: Tiling
    canvases: tuple[Canvas, ...]  # For the values, and for the indices if there are any.

    def run(self, source: Source, outputs: Region, threads: int, advance: Callable[[float], None]) -> Findings:
        plan, tile = self.plan, Tile.of(self.plan.windows, outputs)
        share = tiles.cells(outputs) / math.prod(plan.counts)
        parts = tiles.parts(plan, tile, self.tiling.target, source.chunks)
        reducer, census = reducer_for(plan), None

        def read(region: Region) -> Array:
            advance(share / len(parts))
            return source.read(region)

        if len(parts) > 1:
            result = pool_parts(reducer, tile, parts, read, threads)
        else:
            tile = tile.covering() if plan.op.for_labels else tile
            slab = source.read(tile.inputs)
            result = Schedule(plan, tile, threads, reducer).run(slab, lambda part: advance(part * share))
        values = result.values if result.blank is None else np.ma.MaskedArray(result.values, result.blank)
        if len(parts) == 1 and plan.op.for_labels:
            census = Census.take(plan, slab if plan.mask else np.asarray(slab), values)
        for canvas, array in zip(self.canvases, (values, result.indices), strict=False):
            assert array is not None
            canvas.write(tuple(outputs[axis] for axis in plan.out_order), array.transpose(plan.out_order))
        return Findings(census, reducer.hit_nodata)

    def run_all(self, source: Source, origin: Origin, scheduler: Scheduler) -> list[str]:
        """Pool every tile, and give the warnings. A worker opens the source again from its `origin`."""
        regions = list(tiles.cut(tiles.whole(self.plan.counts), self.tiling.steps))
        if not regions:
            return []
        keep_freed_memory()
        total: Findings | None = None
        lock = threading.Lock()

        def gather(findings: Findings) -> None:
            nonlocal total
            with lock:
                total = findings if total is None else total.joined(findings)

        def gather_remote(index: int, findings: Findings) -> None:
            scheduler.advance(tiles.cells(regions[index]) / math.prod(self.plan.counts))
            gather(findings)

        if scheduler.cluster:
            scheduler.map(partial(_run_remotely, self, origin), regions, 1, gather_remote)
        else:
            threads = self.tiling.threads
            each = max(threads // len(regions), 1)
            run_all(lambda outputs: gather(self.run(source, outputs, each, scheduler.advance)), regions, threads)
        return total.warnings(self.plan) if total else []


@cache
def keep_freed_memory() -> None:
    """glibc returns freed memory to the system, so each tile would pay for fresh pages.

    Once it has seen a block this large freed, it keeps smaller ones for reuse.
    """
    np.empty(30 << 20, np.uint8)


def _run_remotely(work: TileWork, origin: Origin, outputs: Region) -> Findings:
    return work.run(origin.source(), outputs, 1, lambda share: None)
