"""Results whose tiles do not line up with the blocks in which their format stores them."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..formats.header import Array, Header
from ..formats.protocol import Canvas
from ..formats.writing import Buffer, buffer_for
from ..planning.tiles import Region, cut, whole

_BYTES_AT_ONCE = 8 << 20


class BlockBuffer(NamedTuple):
    """A canvas that takes tiles into a `buffer` on the disk, and then passes them on in whole blocks."""

    buffer: Buffer
    order: tuple[int, ...]  # Of the buffer's axes. Those that blocks do not span go first, so that reads are long.
    target: Canvas
    shape: tuple[int, ...]
    steps: tuple[int, ...]

    @classmethod
    def to(cls, target: Canvas, header: Header, blocks: tuple[int, ...], path: Path, budget: int) -> "BlockBuffer":
        """A buffer in front of `target`. Its files take the name of `path`, with other suffixes."""
        cells = min(_BYTES_AT_ONCE, budget) // np.dtype(header.dtype).itemsize
        steps = list(blocks)
        order = tuple(sorted(range(len(blocks)), key=lambda axis: blocks[axis] > 1))
        for axis in reversed(order):
            steps[axis] = min(steps[axis] * max(cells // math.prod(steps), 1), max(header.shape[axis], 1))
        stored = Header(tuple(header.shape[axis] for axis in order), header.dtype)
        return cls(buffer_for(stored, path, bool(header.meta.mask)), order, target, header.shape, tuple(steps))

    def write(self, region: Region, values: Array) -> None:
        self.buffer.write(tuple(region[axis] for axis in self.order), values.transpose(self.order))

    @property
    def regions(self) -> list[Region]:
        return list(cut(whole(self.shape), self.steps))

    def flush(self, region: Region) -> None:
        values = self.buffer.read(tuple(region[axis] for axis in self.order))
        self.target.write(region, values.transpose(np.argsort(self.order)))
