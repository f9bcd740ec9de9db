"""Making one image's levels tile by tile, here or on a cluster's workers."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...engine.cascade import Cascade, joined
from ...engine.reducers.base import State
from ...formats.chunking import encoding_bytes, require_block
from ...formats.header import require_memory
from ...formats.protocol import Canvas, Source
from ...planning.pyramid_tiles import PyramidTiling, candidates
from ...planning.pyramids import PyramidPlan
from ...planning.tiles import Region
from ..findings import Findings
from ..footprint import Claim, Room, level_cell_bytes, tile_bytes
from ..runner import Outcome, Work

_TILE_BYTES = 8 << 20
_LARGEST_USUAL_TILE = 48 << 20  # If a tile would need more to own its blocks, level 0 waits on the disk instead.
_SMALLEST_TILE = 1 << 10


class _Levels(NamedTuple):
    state: State  # What the next level is made from, if there is one.
    findings: Findings


@dataclass(frozen=True)
class LevelWork(Work):
    """Its pieces are areas of level 0. It has a canvas for each level."""

    plan: PyramidPlan
    source: Source
    blocks: Sequence[tuple[int, ...]]
    tiling: PyramidTiling
    claim: Claim

    @classmethod
    def fitting(cls, plan: PyramidPlan, source: Source, blocks: Sequence[tuple[int, ...]], room: Room) -> "LevelWork":
        result_bytes = np.dtype(plan.base.out_dtype).itemsize
        value_bytes = max(np.dtype(plan.base.dtype).itemsize, result_bytes)
        cell_bytes = level_cell_bytes(plan.base)
        require_block(blocks[0], plan.base.out_dtype, room.budget)
        for_cells = room.beside_decoders(source)
        target = for_cells.cells_per_tile(cell_bytes, _TILE_BYTES // value_bytes, _SMALLEST_TILE // 2)
        most = 2 * for_cells.cells_per_tile(cell_bytes, _LARGEST_USUAL_TILE // (2 * value_bytes), _SMALLEST_TILE // 2)

        def held(tiling: PyramidTiling) -> int:
            return tiling.held_cells(plan)

        tilings = candidates(plan, blocks[0], source.chunks, target)
        usual = [tiling for tiling in tilings if held(tiling) <= most]
        tiling = usual[0] if usual else min(tilings, key=held)
        if held(tiling) * cell_bytes > room.budget:  # The input's chunks are then decoded more than once.
            tiling = min(candidates(plan, blocks[0], None, target), key=held)
        if held(tiling) > _SMALLEST_TILE:
            require_memory("one tile", held(tiling) * cell_bytes, room.budget, "use a smaller step")
        each = max(tile_bytes(held(tiling), cell_bytes, source), encoding_bytes(blocks[0], plan.base.out_dtype))
        return cls(plan, source, blocks, tiling, room.claim(each))

    def pieces(self) -> list[Region]:
        return [area for _, areas in self.tiling.groups(self.plan.base.shape) for area in areas]

    def owns_blocks(self, result: int) -> bool:
        return self.tiling.owns(self.plan, result, self.blocks[result])

    def run(self, canvases: Sequence[Canvas], piece: Region, threads: int, advance: Callable[[float], None]) -> _Levels:
        return self.make_levels(canvases, (self.source.read(piece),), piece, range(self.tiling.reach + 1))

    def make_levels(self, canvases: Sequence[Canvas], state: State, area: Region, levels: range) -> _Levels:
        cascade = Cascade(self.plan)
        findings = Findings()
        for level in levels:
            values, state = cascade.make(level, state, area)
            findings.see(level, values, self.plan.base)
            findings.see_marker(cascade.hit_nodata, self.plan.base)
            canvases[level].write(self.plan.region(level, area), values)
        return _Levels(state if levels.stop < len(canvases) else (), findings)

    def collector(self, canvases: Sequence[Canvas]) -> "_Groups":
        return _Groups(self, canvases)


class _Groups:
    """Keeps what tiles hand on until their group is complete, and then makes its remaining levels."""

    def __init__(self, work: LevelWork, canvases: Sequence[Canvas]) -> None:
        self._work = work
        self._canvases = canvases
        self._lock = threading.Lock()
        self._findings = Findings.about(work.source.header)
        self._groups = list(work.tiling.groups(work.plan.base.shape))
        self._places = [(number, i) for number, (_, areas) in enumerate(self._groups) for i in range(len(areas))]
        self._states: dict[int, dict[int, State]] = {}

    def add(self, index: int, made: _Levels) -> None:
        number, place = self._places[index]
        group, areas = self._groups[number]
        with self._lock:
            self._findings.join(made.findings)
            self._states.setdefault(number, {})[place] = made.state
            if len(self._states[number]) < len(areas):
                return
            states = [state for _, state in sorted(self._states.pop(number).items())]
        if made.state:
            plan = self._work.plan
            reach = self._work.tiling.reach
            state = joined(states, [plan.region(reach, area) for area in areas], plan.region(reach, group))
            rest = self._work.make_levels(self._canvases, state, group, range(reach + 1, len(plan.levels)))
            with self._lock:
                self._findings.join(rest.findings)

    def finish(self) -> Outcome:
        return Outcome(self._findings.warnings(self._work.plan.base, names_levels=True), findings=self._findings)
