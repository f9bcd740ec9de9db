"""The order of rows, and how to reverse it. A picture's first row is at the top, and a FITS image's at the bottom."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..planning.layout import roles
from ..planning.tiles import Region
from .catalog import FITS, Format, Holds
from .description import Description
from .header import Array, Header
from .protocol import Canvas, Sink, Source


def _is_placed(meta: Description) -> bool:
    """Whether the file says where each row lies, so that their order means nothing."""
    return "H" in meta.spacing or meta.georeference is not None


def _is_top_down(meta: Description) -> bool:
    return meta.colour is not None and not _is_placed(meta)


def flipped_axis(header: Header, file_format: Format) -> int | None:
    """The axis that must be reversed, so that this format does not show the array mirrored."""
    meta = header.meta
    axis = roles(header.axes or "").find("H")
    if meta.is_bottom_up:
        is_flipped = file_format.holds is Holds.PIXELS or (file_format.holds is Holds.PLANES and not _is_placed(meta))
    else:
        is_flipped = file_format.title == FITS.title and _is_top_down(meta)
    return axis if is_flipped and axis >= 0 else None


def _mirrored(region: Region, axis: int, length: int) -> Region:
    return (*region[:axis], slice(length - region[axis].stop, length - region[axis].start), *region[axis + 1 :])


class UpsideDown(Source):
    """A source whose cells run the other way along one axis."""

    def __init__(self, stored: Source, axis: int) -> None:
        super().__init__(stored.header, stored.chunks, stored.least_bytes)
        self._stored = stored
        self._axis = axis

    def read(self, region: Region) -> Array:
        mirrored = _mirrored(region, self._axis, self.header.shape[self._axis])
        return np.flip(self._stored.read(mirrored), self._axis)


class _Flipping(NamedTuple):
    canvas: Canvas
    axis: int
    length: int

    def write(self, region: Region, values: Array) -> None:
        self.canvas.write(_mirrored(region, self.axis, self.length), np.flip(values, self.axis))


class FlippedSink(Sink):
    """Stores a result reversed along one axis."""

    def __init__(self, sink: Sink, header: Header, axis: int) -> None:
        assert not sink.blocks, "blocks would count from the other end"
        self._sink = sink
        self._axis = axis
        self._length = header.shape[axis]
        self.keeps = sink.keeps
        self.notes = sink.notes
        self.stored = sink.stored
        self.held_bytes = sink.held_bytes
        self.disk_bytes = sink.disk_bytes

    def open(self, path: Path, shared: bool = False) -> Canvas:
        return _Flipping(self._sink.open(path, shared), self._axis, self._length)

    def finish(self) -> None:
        self._sink.finish()


def in_order_of(image: Header, other: Source) -> Source:
    """An image's result, labels or weights, with their rows in the order of that image."""
    axis = roles(other.header.axes or "").find("H")
    metas = (image.meta, other.header.meta)
    are_opposite = any(meta.is_bottom_up for meta in metas) and any(map(_is_top_down, metas))
    return UpsideDown(other, axis) if axis >= 0 and are_opposite else other
