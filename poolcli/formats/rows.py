"""Which row is at the top. A picture's first row is, and that of a FITS image is at the bottom."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from ..planning.layout import roles
from ..planning.tiles import Region, cut, whole
from .catalog import FITS, Format, Holds
from .description import Description
from .header import Array, Header
from .protocol import Canvas, Readable, Sink, Source


def _is_placed(meta: Description) -> bool:
    """Whether the file says where each row lies, so that their order means nothing."""
    return "H" in meta.spacing or meta.georeference is not None


def _is_top_down(meta: Description) -> bool:
    return meta.colour is not None and not _is_placed(meta)


def flipped_axis(header: Header, kind: Format) -> int | None:
    """The axis that must be reversed, so that this format does not show the array mirrored."""
    meta, axis = header.meta, roles(header.axes or "").find("H")
    if meta.is_bottom_up:
        is_flipped = kind.holds is Holds.PIXELS or (kind.holds is Holds.PLANES and not _is_placed(meta))
    else:
        is_flipped = kind.title == FITS.title and _is_top_down(meta)
    return axis if is_flipped and axis >= 0 else None


def _mirrored(region: Region, axis: int, length: int) -> Region:
    return (*region[:axis], slice(length - region[axis].stop, length - region[axis].start), *region[axis + 1 :])


def read_upside_down(stored: Readable, region: Region, axis: int, length: int) -> Array:
    return np.flip(stored.read(_mirrored(region, axis, length)), axis)


class UpsideDown(Source):
    def __init__(self, stored: Source, axis: int) -> None:
        super().__init__(stored.header, stored.chunks, stored.least_bytes)
        self._stored, self._axis = stored, axis

    def read(self, region: Region) -> Array:
        return read_upside_down(self._stored, region, self._axis, self.header.shape[self._axis])


@dataclass(frozen=True)
class _Flipping:
    canvas: Canvas
    axis: int
    length: int

    def write(self, region: Region, values: Array) -> None:
        self.canvas.write(_mirrored(region, self.axis, self.length), np.flip(values, self.axis))


class _Buffer(Canvas, Readable, Protocol): ...


class FlippedSink(Sink):
    """Blocks count from the other end, so a sink that has some is filled from a buffer on the disk."""

    def __init__(self, sink: Sink, header: Header, axis: int, make_buffer: Callable[[Path], _Buffer]) -> None:
        self._sink, self._header, self._axis, self._make_buffer = sink, header, axis, make_buffer
        self.keeps, self.notes, self.stored, self.held_bytes = sink.keeps, sink.notes, sink.stored, sink.held_bytes
        self.disk_bytes = sink.disk_bytes + (header.nbytes if sink.blocks else 0)

    def open(self, path: Path, shared: bool = False) -> Canvas:
        self._canvas = self._sink.open(path, shared)
        self._buffer = self._make_buffer(path.with_name(f"{path.stem}-rows.part")) if self._sink.blocks else None
        return _Flipping(self._buffer or self._canvas, self._axis, self._header.shape[self._axis])

    def finish(self) -> None:
        if self._buffer and self._sink.blocks:
            for region in cut(whole(self._header.shape), self._sink.blocks):
                self._canvas.write(region, self._buffer.read(region))
        self._sink.finish()


def in_order_of(image: Header, other: Source) -> Source:
    """An image's result, labels or weights, with their rows in the order of that image."""
    axis, metas = roles(other.header.axes or "").find("H"), (image.meta, other.header.meta)
    are_opposite = any(meta.is_bottom_up for meta in metas) and any(map(_is_top_down, metas))
    return UpsideDown(other, axis) if axis >= 0 and are_opposite else other
