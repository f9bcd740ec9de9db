"""Cutting level 0 of a pyramid into tiles, each of which makes as many levels as it can by itself."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..base.notation import Sizes
from .pyramids import PyramidPlan
from .tiles import Region, cut, whole

# A tile that cannot end where the input's chunks do spans this many, so that little is decoded twice.
_CHUNKS_PER_TILE = 16


class PyramidTiling(NamedTuple):
    """Tiles make the levels up to `reach`. A group of tiles then makes the others from what its tiles hand on."""

    tile: Sizes
    group: Sizes
    reach: int

    def groups(self, shape: Sequence[int]) -> Iterator[tuple[Region, list[Region]]]:
        return ((group, list(cut(group, self.tile))) for group in cut(whole(shape), self.group))

    def owns(self, plan: PyramidPlan, level: int, blocks: Sequence[int]) -> bool:
        """Whether each of a level's blocks is made by one tile or group."""
        axes = zip(self.tile if level <= self.reach else self.group, plan.levels[level].windows, blocks, strict=True)
        return all(step >= w.length or step % (w.stride * block) == 0 for step, w, block in axes)

    def held_cells(self, plan: PyramidPlan) -> int:
        """The most cells in memory at once: those of a tile, or the states of a group if they are more."""
        states = 0 if self.tile == self.group else math.prod(self.group) // plan.levels[self.reach].area
        return max(math.prod(self.tile), states)


def _aligned(plan: PyramidPlan, reach: int, blocks: Sequence[int], chunks: Sequence[int], target: int) -> PyramidTiling:
    base = plan.base
    steps = []
    for axis, (size, factor) in enumerate(zip(base.shape, plan.factors[reach], strict=True)):
        unit = math.lcm(factor, blocks[axis])
        chunk = chunks[axis]
        step = min(math.lcm(unit, chunk), -(-_CHUNKS_PER_TILE * chunk // unit) * unit)
        steps.append(size if axis == base.joint_axis else min(step, size))
    for axis in reversed(range(len(steps))):
        room = target / math.prod(steps)
        if 2 * room * steps[axis] >= base.shape[axis]:
            steps[axis] = base.shape[axis]  # Whole rows take far fewer reads and writes, which is worth a larger tile.
        else:
            steps[axis] *= max(int(room), 1)
    group = (
        min(math.lcm(step, last), size) for step, last, size in zip(steps, plan.factors[-1], base.shape, strict=True)
    )
    return PyramidTiling(tuple(steps), tuple(group), reach)


def candidates(
    plan: PyramidPlan, blocks: Sequence[int], chunks: Sequence[int] | None, target: int
) -> list[PyramidTiling]:
    """Tilings of at least `target` cells a tile that keep to the input's `chunks`, the most efficient first.

    In the first ones, no two tiles share one of the `blocks` in which level 0 is stored.
    """
    ones = (1,) * len(blocks)
    last = len(plan.levels) - 1
    reaches = range(last, min(last, 1) - 1, -1)
    return [_aligned(plan, reach, owned, chunks or ones, target) for owned in (blocks, ones) for reach in reaches]
