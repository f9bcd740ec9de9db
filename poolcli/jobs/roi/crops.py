"""The work on boxes, and the files that take one crop each."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...engine.arithmetic import convert
from ...engine.roi import pool_boxes
from ...engine.threads import run_all
from ...formats.containers import ContainerSink
from ...formats.header import Array, Header, require_memory
from ...formats.protocol import Canvas, Sink, Source
from ...planning.layout import roles
from ...planning.regions import RoiPlan
from ...planning.tiles import Region, whole
from ..footprint import CODEC_COPIES, CROP_VALUE_BYTES, Claim, Room
from ..runner import Work

_RESULT_BYTES_AT_ONCE = 64 << 20


class ResampleWork(Work):
    """Its pieces are runs of boxes."""

    is_serial = True

    def __init__(
        self, plan: RoiPlan, source: Source, rows: Array, file_per_box: bool, boxes_in_block: int, room: Room
    ) -> None:
        self._plan = plan
        self._source = source
        self._rows = rows
        self._file_per_box = file_per_box
        self._budget = room.budget
        crop_bytes = math.prod(plan.crop_shape) * CROP_VALUE_BYTES
        require_memory("the result of one box", crop_bytes, room.budget, "use a smaller --size")
        fitting = min(_RESULT_BYTES_AT_ONCE, room.spare // 3) // max(crop_bytes, 1)
        self._step = max(fitting // boxes_in_block, 1) * boxes_in_block
        reading = min(source.header.nbytes * 4, room.budget) if source.chunks else 0
        self.claim = Claim(room.threads, min(self._step, len(rows)) * crop_bytes + reading)

    def pieces(self) -> list[slice]:
        count = len(self._rows)
        return [slice(first, min(first + self._step, count)) for first in range(0, count, self._step)]

    def run(self, canvases: Sequence[Canvas], piece: slice, threads: int, advance: Callable[[float], None]) -> None:
        crops = pool_boxes(self._plan, self._rows[piece], self._source.read, threads, self._budget)
        region = whole(crops.shape[1:])
        if self._file_per_box:
            run_all(lambda box: canvases[piece.start + box].write(region, crops[box]), range(len(crops)), threads)
        else:
            canvases[0].write((piece, *region), crops)


class CutWork(Work):
    """It copies the pixels of each box. Its pieces are the numbers of the boxes."""

    def __init__(self, plan: RoiPlan, source: Source, rows: Array, crops: Sequence[Header], room: Room) -> None:
        self._plan = plan
        self._source = source
        self._rows = rows
        self._order = [axis - 1 for axis in plan.out_order[1:]]
        held_bytes = CODEC_COPIES * max((crop.nbytes for crop in crops), default=0)
        require_memory("the crop of one box", held_bytes, room.budget)
        self.claim = room.claim(held_bytes)

    def pieces(self) -> range:
        return range(len(self._rows))

    def run(self, canvases: Sequence[Canvas], piece: int, threads: int, advance: Callable[[float], None]) -> None:
        plan = self._plan
        item, left, top, right, bottom = self._rows[piece].tolist()
        spans = {"N": slice(item, item + 1), "H": slice(top, bottom), "W": slice(left, right)}
        cells = self._source.read(tuple(map(spans.get, roles(plan.layout), whole(plan.shape))))
        if "N" in plan.layout:
            cells = cells.squeeze(plan.layout.index("N"))
        cells = cells.transpose(self._order)
        crop = convert(cells, np.dtype(plan.out_dtype), plan.settings.round or "even")
        if plan.other_marker is not None:
            crop = crop.copy()
            crop[np.asarray(cells) == plan.nodata] = plan.other_marker
        canvases[piece].write(whole(crop.shape), crop)


class _WholeFile(NamedTuple):
    """A canvas that is written once, and is open only then."""

    sink: Sink
    path: Path

    def write(self, region: Region, values: Array) -> None:
        self.sink.open(self.path).write(region, values)
        self.sink.finish()


class CropFiles(ContainerSink):
    """A file for each box. The first is where the sink is opened, and `other_paths` gives the rest."""

    def __init__(self, sinks: Sequence[Sink], other_paths: Callable[[], list[Path]]) -> None:
        self._sinks = sinks
        self._other_paths = other_paths
        self.keeps = sinks[0].keeps
        self.notes = sinks[0].notes
        self.held_bytes = sinks[0].held_bytes
        self.disk_bytes = sum(sink.disk_bytes for sink in sinks)
        self.blocks = [[()] * len(sinks)]

    def open(self, path: Path, shared: bool) -> list[list[Canvas]]:
        return [list(map(_WholeFile, self._sinks, [path, *self._other_paths()]))]

    def finish(self) -> None:
        """Each file was finished when it was written."""
