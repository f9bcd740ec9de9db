"""Contrast limits for the channels that have none, so that a viewer does not show them black.

They come from the cells on a lattice, so they do not depend on the tiles. Those may be made on other machines,
and so leave their cells in files.
"""

import math
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

import numpy as np

from ...planning.layout import roles
from ...planning.tiles import Region
from ..header import Array, Header
from ..protocol import Canvas
from .chunks import UNFINISHED

_CELLS = 1 << 16  # Of each channel.
_SATURATED = 0.1  # The per cent of them that may lie beyond each limit.
_MOST_CHANNELS = 256


def channel_count(header: Header) -> int:
    names = roles(header.axes or "")
    return header.shape[names.index("C")] if "C" in names else 1


def is_wanted(header: Header) -> bool:
    meta = header.meta
    count = channel_count(header)
    has_own = len(meta.channels) == count and all(channel.contrast for channel in meta.channels)
    is_photo = meta.colour in ("rgb", "cmyk") and header.dtype == "uint8"
    return not (has_own or is_photo or meta.labels is not None or header.dtype == "bool" or count > _MOST_CHANNELS)


@dataclass(frozen=True)
class Sampled:
    """A canvas that keeps a sample of what passes through it."""

    canvas: Canvas
    header: Header
    folder: Path

    @property
    def _steps(self) -> list[int]:
        names = roles(self.header.axes or "")
        steps = [1] * len(self.header.shape)
        counts = [1 if role == "C" else size for role, size in zip(names, self.header.shape, strict=True)]
        while math.prod(counts) > _CELLS:
            axis = counts.index(max(counts))
            steps[axis] += 1 + steps[axis] // 2
            counts[axis] = -(-self.header.shape[axis] // steps[axis])
        return steps

    def write(self, region: Region, values: Array) -> None:
        self.canvas.write(region, values)
        lattice = tuple(slice(-part.start % step, None, step) for part, step in zip(region, self._steps, strict=True))
        cells = values[lattice]
        axis = roles(self.header.axes or "").find("C")
        planes = np.moveaxis(cells, axis, 0) if axis >= 0 else cells[None]
        first = region[axis].start if axis >= 0 else 0
        for channel, plane in enumerate(planes, first):
            numbers = np.ma.compressed(plane) if self.header.meta.mask else np.ravel(plane)
            numbers = numbers[np.isfinite(numbers) & (numbers != self.header.meta.nodata)]
            if numbers.size:
                corner = "_".join(str(part.start) for part in region)
                unfinished = self.folder / (uuid4().hex + UNFINISHED)  # A cluster may run one task twice at once.
                unfinished.write_bytes(numbers.astype(np.float64).data)
                unfinished.replace(self.folder / f"{channel}-{corner}{UNFINISHED}")

    def limits(self) -> dict[int, tuple[float, float]]:
        """The contrast limits of each channel that has a valid cell."""
        limits = {}
        for channel in range(channel_count(self.header)):
            pieces = [np.fromfile(path) for path in self.folder.glob(f"{channel}-*{UNFINISHED}")]
            if pieces:
                limits[channel] = _limits_of(np.concatenate(pieces))
        return limits


def _limits_of(cells: Array) -> tuple[float, float]:
    """Percentiles, or else the extremes. If all cells are equal, the range reaches from them to 0."""
    least, low, high, most = np.percentile(cells, [0, _SATURATED, 100 - _SATURATED, 100], method="nearest").tolist()
    if low < high:
        return low, high
    if least < most:
        return least, most
    return min(least, 0), max(most, 0) or 1
