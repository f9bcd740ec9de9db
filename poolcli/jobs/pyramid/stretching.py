"""The overviews of a GeoTIFF at odd sizes.

GDAL stretches every overview over the whole extent, so one whose size does not divide must split cells to lie in its
place. Its windows then do not nest, and it is pooled from the level before, which waits on the disk.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ...formats.header import Array, Header
from ...formats.protocol import Canvas, Source
from ...formats.writing import Buffer, buffer_for
from ...planning.plan import Plan
from ...planning.pyramids import PyramidPlan, nested_levels
from ...planning.tiles import Region
from ..findings import Findings
from ..footprint import Claim, Room
from ..runner import Assignment, Outcome, Place
from ..windows.tiling import TileWork, Tiling
from .levels import LevelWork

_SHARE_OF_NESTED = 0.7  # Of the progress bar.


class _Waiting(Source):
    """A level that the next one reads. It states no chunks, which would only make the tiles of that one larger."""

    def __init__(self, header: Header, buffer: Buffer | None = None) -> None:
        super().__init__(header)
        self._buffer = buffer

    def read(self, region: Region) -> Array:
        assert self._buffer
        return self._buffer.read(region)


class _Both(NamedTuple):
    first: Canvas
    second: Canvas

    def write(self, region: Region, values: Array) -> None:
        self.first.write(region, values)
        self.second.write(region, values)


class _Step(NamedTuple):
    plan: Plan
    tiling: Tiling


@dataclass(frozen=True)
class StretchedWork(LevelWork):
    """Its own plan has the levels that nest, and `steps` make the others."""

    steps: Sequence[_Step]

    @classmethod
    def of(cls, plan: PyramidPlan, source: Source, blocks: Sequence[tuple[int, ...]], room: Room) -> "StretchedWork":
        nested = nested_levels(plan.base.shape, plan.factors)
        work = LevelWork.fitting(PyramidPlan(plan.levels[:nested], plan.steps[:nested]), source, blocks[:nested], room)
        steps = []
        for level in range(nested, len(plan.levels)):
            step = plan.stretched_step(level)
            before = _Waiting(Header(step.shape, step.dtype))
            tiling = Tiling.choose(step, before, list(blocks[level]), room._replace(threads=work.claim.threads))
            steps.append(_Step(step, tiling))
        claim = Claim(
            min(work.claim.threads, *(step.tiling.claim.threads for step in steps)),
            max(work.claim.held_bytes, *(step.tiling.claim.held_bytes for step in steps)),
        )
        return cls(work.plan, source, work.blocks, work.tiling, claim, steps)

    def in_stages(self, assignment: Assignment, run_stage: Callable[[Assignment, float], Outcome]) -> Outcome:
        nested = len(self.plan.levels)
        places = list(assignment.places)
        waiting = {}
        for level in range(nested - 1, len(places) - 1):
            canvas, header, blocks = places[level]
            path = assignment.scratch.with_name(f"{assignment.scratch.name}-level{level}.waiting")
            buffer = buffer_for(header, path, has_mask=bool(header.meta.mask))
            places[level] = Place(_Both(canvas, buffer), header, blocks)
            waiting[level] = _Waiting(header, buffer)

        findings = run_stage(assignment._replace(places=places[:nested]), _SHARE_OF_NESTED).findings
        assert findings
        for level, step in enumerate(self.steps, nested):
            source = waiting[level - 1]
            scratch = assignment.scratch.with_name(f"{assignment.scratch.name}-stage{level}")
            work = TileWork(step.plan, step.tiling, source)
            stage = Assignment(assignment.key, source, work, [places[level]], scratch)
            seen = run_stage(stage, (1 - _SHARE_OF_NESTED) / len(self.steps)).findings
            assert seen
            findings.join(Findings({level: seen.labels[1]} if 1 in seen.labels else {}, seen.hit_nodata))
        return Outcome(findings.warnings(self.plan.base, names_levels=True))
