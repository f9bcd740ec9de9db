"""Making one image's levels tile by tile, here or on a cluster's workers."""

import math
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...engine.cascade import Cascade, joined
from ...engine.reducers.base import State
from ...formats.header import Header, require_memory
from ...formats.protocol import Canvas, Source
from ...planning import tiles
from ...planning.pyramid_tiles import PyramidTiling, candidates
from ...planning.pyramids import PyramidPlan
from ...planning.tiles import Region
from ..buffering import BlockBuffer
from ..findings import Findings
from ..footprint import CODEC_COPIES, chunk_bytes, level_cell_bytes, require_block, threads_within
from ..memory import keep_freed_memory
from ..tasks import Scheduler

_TILE_BYTES = 8 << 20
_LARGEST_USUAL_TILE = 48 << 20  # If a tile would need more to own its blocks, level 0 waits on the disk instead.
_SMALLEST_TILE = 1 << 10
_SHARE_OF_TILES = 0.9  # The tiles' share of the progress bar. The rest is for the levels that wait on the disk.


@dataclass(frozen=True)
class LevelMaker:
    """The work on one image: its plan, and tiles that fit the memory budget."""

    plan: PyramidPlan
    source: Source
    levels: Sequence[Header]
    blocks: Sequence[tuple[int, ...]]
    tiling: PyramidTiling
    threads: int
    held_bytes: int

    @classmethod
    def prepare(
        cls,
        plan: PyramidPlan,
        source: Source,
        levels: Sequence[Header],
        blocks: Sequence[tuple[int, ...]],
        threads: int,
        budget: int,
    ) -> "LevelMaker":
        base = plan.base
        item, out = np.dtype(base.dtype).itemsize, np.dtype(base.out_dtype).itemsize
        cell, block = level_cell_bytes(base), math.prod(blocks[0]) * out
        require_block(block, budget)
        room = max(budget // (threads * cell), _SMALLEST_TILE)
        target = min(_TILE_BYTES // max(item, out), room // 2)

        def held(tiling: PyramidTiling) -> int:
            return tiling.held_cells(plan)

        options = candidates(plan, blocks[0], source.chunks, target)
        usual = [option for option in options if held(option) <= min(room, _LARGEST_USUAL_TILE // max(item, out))]
        tiling = usual[0] if usual else min(options, key=held)
        if held(tiling) * cell > budget:  # The input's chunks are then decoded more than once.
            tiling = min(candidates(plan, blocks[0], None, target), key=held)
        if held(tiling) > _SMALLEST_TILE:
            require_memory("one tile", held(tiling) * cell, budget, "use a smaller step")
        one = max(held(tiling) * cell + chunk_bytes(source), CODEC_COPIES * block)
        threads = threads_within(budget, threads, one)
        return cls(plan, source, levels, blocks, tiling, threads, threads * one)

    @property
    def buffered_levels(self) -> list[int]:
        """The levels that must wait on the disk, because several tiles make one of their blocks."""
        return [level for level, blocks in enumerate(self.blocks) if not self.tiling.owns(self.plan, level, blocks)]

    def run(self, canvases: Sequence[Canvas], scratch: Path, scheduler: Scheduler) -> list[str]:
        """Write every level, and give the warnings. Files beside `scratch` hold the levels that must wait."""
        keep_freed_memory()
        buffers = {
            level: BlockBuffer.to(
                canvases[level],
                self.levels[level],
                self.blocks[level],
                scratch.with_suffix(f".{level}.waiting"),
                self.held_bytes // (4 * self.threads),
            )
            for level in self.buffered_levels
        }
        work = _Work(
            self.plan, self.tiling, self.source, [buffers.get(level, canvas) for level, canvas in enumerate(canvases)]
        )
        groups = _Groups(work)

        def gather(index: int, made: _Levels) -> None:
            groups.add(index, made)
            scheduler.advance(_SHARE_OF_TILES * tiles.cells(groups.areas[index]) / math.prod(self.plan.base.shape))

        scheduler.map(work.on_tile, groups.areas, self.threads, gather)
        waiting = [(buffer, region) for buffer in buffers.values() for region in buffer.regions]
        scheduler.map(_flush, waiting, self.threads, lambda *_: scheduler.advance((1 - _SHARE_OF_TILES) / len(waiting)))
        return groups.findings.warnings(self.plan.base, names_levels=True)


def _flush(waiting: tuple[BlockBuffer, Region]) -> None:
    buffer, region = waiting
    buffer.flush(region)


class _Levels(NamedTuple):
    state: State  # What the next level is made from, if there is one.
    findings: Findings


@dataclass(frozen=True)
class _Work:
    """All that a thread or a worker needs to make the levels of any tile."""

    plan: PyramidPlan
    tiling: PyramidTiling
    source: Source
    canvases: Sequence[Canvas]

    def on_tile(self, area: Region) -> _Levels:
        return self.make_levels((self.source.read(area),), area, range(self.tiling.reach + 1))

    def make_levels(self, state: State, area: Region, levels: range) -> _Levels:
        cascade, findings = Cascade(self.plan), Findings()
        for level in levels:
            values, state = cascade.make(level, state, area)
            self.canvases[level].write(self.plan.region(level, area), values)
            findings.see(level, values, self.plan.base)
        findings.hit_nodata = cascade.hit_nodata
        return _Levels(state if levels.stop < len(self.canvases) else (), findings)


class _Groups:
    """Keeps what tiles hand on until their group is complete, and then makes its remaining levels."""

    def __init__(self, work: _Work) -> None:
        self._work, self._lock, self.findings = work, threading.Lock(), Findings()
        self._groups = list(work.tiling.groups(work.plan.base.shape))
        self.areas = [area for _, areas in self._groups for area in areas]
        self._places = [(number, i) for number, (_, areas) in enumerate(self._groups) for i in range(len(areas))]
        self._states: dict[int, dict[int, State]] = {}

    def add(self, index: int, made: _Levels) -> None:
        number, place = self._places[index]
        (group, areas), plan, reach = self._groups[number], self._work.plan, self._work.tiling.reach
        with self._lock:
            self.findings.join(made.findings)
            self._states.setdefault(number, {})[place] = made.state
            if len(self._states[number]) < len(areas):
                return
            states = [state for _, state in sorted(self._states.pop(number).items())]
        if made.state:
            state = joined(states, [plan.region(reach, area) for area in areas], plan.region(reach, group))
            findings = self._work.make_levels(state, group, range(reach + 1, len(plan.levels))).findings
            with self._lock:
                self.findings.join(findings)
