"""Results whose tiles do not line up with the blocks in which their format stores them."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..formats.model import Header
from ..formats.protocol import Canvas
from ..formats.writing import Room, room_for
from ..geometry.tiles import Region, cut, whole

_BYTES_AT_ONCE = 8 << 20


@dataclass(frozen=True)
class Relay:
    """Tiles are written to a `room` on the disk, and then passed on in whole blocks."""

    room: Room
    target: Canvas
    shape: tuple[int, ...]
    steps: tuple[int, ...]

    @classmethod
    def to(cls, target: Canvas, header: Header, blocks: tuple[int, ...], path: Path, budget: int) -> "Relay":
        """Its files take the name of `path`, with other suffixes."""
        cells, steps = min(_BYTES_AT_ONCE, budget) // np.dtype(header.dtype).itemsize, list(blocks)
        for axis in reversed(range(len(steps))):
            steps[axis] = min(steps[axis] * max(cells // math.prod(steps), 1), max(header.shape[axis], 1))
        return cls(room_for(header, path, bool(header.meta.mask)), target, header.shape, tuple(steps))

    @property
    def regions(self) -> list[Region]:
        return list(cut(whole(self.shape), self.steps))

    def pass_on(self, region: Region) -> None:
        self.target.write(region, self.room.read(region))
