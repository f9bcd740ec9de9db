"""One pass over an input and its labels, tile by tile."""

import math
import threading
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ...base.errors import PoolError
from ...engine import backend, zones
from ...engine.cells import as_numbers
from ...engine.taps import Missing
from ...engine.zones import Cells, Tally
from ...formats.header import Array, require_memory
from ...formats.meaning.date_texts import MIDNIGHT, iso_dates
from ...formats.protocol import Canvas, Source
from ...planning import layout as layouts
from ...planning.plan import Plan
from ...planning.tiles import Region, cut, whole
from ...planning.zones import ZonalSettings
from ..classes import MOST_CLASSES, whole_numbers
from ..companions import Aligned
from ..footprint import COUNTED_CELL_BYTES, TABLE_CELL_BYTES, ZONE_CELL_BYTES, Room, merge_bytes, scan_steps, tile_bytes
from ..runner import Outcome, Work
from ..sizes import placed
from .table import CHANNEL, DATE, FIXED_COLUMNS, Table

_TILE_CELLS = 1 << 20
_LEAST_CELLS = 1 << 10
_FEW_BYTES = 4 << 20


class Zones(NamedTuple):
    settings: ZonalSettings
    cells: Source
    labels: Aligned
    apart: Sequence[int]  # The axes that get a column.
    plan: Plan  # That of a mean over the other axes. It has the rules for values.

    @property
    def plane_counts(self) -> list[int]:
        return [self.plan.shape[axis] for axis in self.apart]

    @property
    def plane_columns(self) -> list[str]:
        names = self.cells.header.meta.axis_names
        layout = self.plan.layout
        roles = layouts.spacing_roles(layout)
        taken = {*FIXED_COLUMNS, *(statistic.name for statistic in self.settings.stats)}
        columns = []
        for axis in self.apart:
            name = names[axis] if names and roles[axis] not in "TZNC" else None
            if axis == layouts.channel_axis(layout):
                columns.append(CHANNEL)
            else:
                columns.append(f"{name}_index" if name in taken else name or roles[axis])
        return columns

    @property
    def channel_names(self) -> list[str] | None:
        names = [channel.name or "" for channel in self.cells.header.meta.channels]
        axis = layouts.channel_axis(self.plan.layout)
        is_named = axis is not None and all(names) and len(set(names)) == self.plan.shape[axis]
        return names if is_named else None

    def _dates(self, axis: int) -> list[str] | None:
        along = (coordinate for coordinate in self.cells.header.meta.coordinates if coordinate.axes == (axis,))
        names = self.cells.header.meta.axis_names or ()
        by_rank = sorted(along, key=lambda coordinate: coordinate.name not in names)
        dates = next(filter(None, map(iso_dates, by_rank)), None)
        if dates and all(date.endswith(MIDNIGHT) for date in dates):
            return [date.removesuffix(MIDNIGHT) for date in dates]
        return dates

    def planes_in(self, region: Region) -> Array:
        """The number of each cell's plane. A plane is one place on the axes that are measured apart."""
        numbers = np.zeros([1] * len(region), np.int64)
        for axis, count in zip(self.apart, self.plane_counts, strict=True):
            numbers = numbers * count + placed(np.arange(region[axis].start, region[axis].stop), [axis], len(region))
        return numbers

    def table(self, tally: Tally, classes: Array) -> Table:
        """Its rows are in the order of their labels, and then of their planes."""
        labels = tally.moments.names
        table = {"label": labels}
        if (known := self.labels.header.meta.labels) and known.names:
            table["name"] = np.array([known.names.get(label, "") for label in labels.tolist()], object)
        indices = np.unravel_index(tally.planes, self.plane_counts) if self.apart else ()
        places = dict(zip(self.plane_columns, indices, strict=True))
        axes = dict(zip(self.plane_columns, self.apart, strict=True))
        for name in sorted(places, key=lambda name: name == CHANNEL):
            table[name] = places[name]
            if DATE not in table and (dates := self._dates(axes[name])):
                table[DATE] = np.array(dates, object)[places[name]]
        if CHANNEL in table and (names := self.channel_names):
            table[CHANNEL] = np.array(names, object)[table[CHANNEL]]
        table |= zones.columns(self.settings, tally, classes)
        order = np.argsort(labels, kind="stable")
        return {name: column[order] for name, column in table.items()}


def _classes(tally: Tally) -> Array:
    """Those that shares are given for."""
    classes = np.unique(tally.classes.values) if tally.classes else np.zeros(0, int)
    if len(whole_numbers("classes", classes)) > MOST_CLASSES:
        raise PoolError(f"there are more than {MOST_CLASSES:,} classes, which is the most columns that shares gives")
    return classes


class Tables:
    """The memory of the tables of all fields of an input, which are kept until the last is made."""

    def __init__(self) -> None:
        self._sizes: list[int] = []

    def add(self, nbytes: int, budget: int) -> None:
        self._sizes.append(nbytes)
        require_memory("the table", sum(self._sizes), budget)


class _Labels(NamedTuple):
    numbers: Array
    unlabelled: Array | None
    left_out: list[float]  # Those that get no row.


class ZoneWork(Work):
    """Its pieces are regions of the input."""

    def __init__(self, zones: Zones, room: Room, tables: Tables) -> None:
        self._zones = zones
        self._budget = room.budget
        self._tables = tables
        shape = zones.plan.shape
        if 0 in shape:
            raise PoolError("the input is empty")
        for_cells = room.beside_decoders(zones.cells, zones.labels)
        target = for_cells.cells_per_tile(ZONE_CELL_BYTES, _TILE_CELLS, _LEAST_CELLS)
        limit = max(for_cells.spare // (2 * ZONE_CELL_BYTES), target)
        grain = [min(pair) for pair in zip(zones.cells.chunks or [1] * len(shape), shape, strict=True)]
        with_labels = list(map(max, grain, zones.labels.chunks or ()))
        if math.prod(with_labels) <= target:  # No chunk of the labels is then read twice for a plane either.
            grain = with_labels
        self._steps = scan_steps(grain, shape, target, limit, zones.plan.joint_axis)
        self.claim = room.claim(tile_bytes(math.prod(self._steps), ZONE_CELL_BYTES, zones.cells, zones.labels))
        if zones.settings.needs_histogram:
            self.claim = self.claim._replace(kept_bytes=min(math.prod(shape) * COUNTED_CELL_BYTES, room.budget))

    def pieces(self) -> list[Region]:
        return list(cut(whole(self._zones.plan.shape), self._steps))

    def _labels(self, region: Region) -> _Labels:
        source = self._zones.labels
        background = self._zones.settings.background
        stored = source.read_once(region)
        meta = source.header.meta
        numbers = as_numbers(np.asarray(stored), backend.kernels())
        unlabelled = np.ma.getmaskarray(stored) if meta.mask else np.False_
        left_out: list[float] = [] if isinstance(background, str) else [background]
        if meta.nodata is not None and numbers.dtype.kind == "f":
            unlabelled = unlabelled | Missing.of(meta.nodata, False, source.header.dtype).mask(numbers)
        elif meta.nodata is not None:
            left_out.append(meta.nodata)
        if not unlabelled.any():
            return _Labels(whole_numbers("labels", numbers), None, left_out)
        numbers = np.where(unlabelled, numbers.dtype.type(0), numbers)
        return _Labels(whole_numbers("labels", numbers), np.asarray(unlabelled), left_out)

    def run(self, canvases: Sequence[Canvas], piece: Region, threads: int, advance: Callable[[float], None]) -> Tally:
        settings, source, _, apart, plan = self._zones
        labels = self._labels(piece)
        stored = source.read(piece)
        values = as_numbers(np.asarray(stored), backend.kernels())
        marks = Missing.of(plan.nodata, plan.skip_nan, plan.dtype)
        missing = marks.mask(values) if marks else None
        if plan.mask:
            missing = np.ma.getmaskarray(stored) | (False if missing is None else missing)
        weights = plan.weights.read(piece) if plan.weights else None
        if weights is not None and not weights.all():
            missing = (weights == 0) | (False if missing is None else missing)
        alphas = None if plan.joint_axis is None else _alphas(values, plan.joint_axis)

        # The cells of a plane lie side by side, so that its labels come in long runs.
        order = [*apart, *(axis for axis in range(values.ndim) if axis not in apart)]
        arrays = labels.numbers, values, missing, weights, alphas
        cells = Cells._make(None if array is None else array.transpose(order) for array in arrays)
        unlabelled = None if labels.unlabelled is None else labels.unlabelled.transpose(order)
        planes = self._zones.planes_in(piece).transpose(order)
        with np.errstate(all="ignore"):
            tally = zones.tally(settings, cells, planes, unlabelled, labels.left_out)
        _classes(tally)  # Measurements are refused before they fill the memory.
        return tally

    def collector(self, canvases: Sequence[Canvas]) -> "_Pile":
        return _Pile(self._zones, self._budget, min(self.claim.held_bytes, self._budget // 2), self._tables)


def _alphas(pixels: Array, channels: int) -> Array:
    """The weight of each value in a mean: its pixel's alpha for a colour, and 1 for the alpha itself."""
    alphas = np.repeat(pixels.take([-1], channels).astype(np.float64), pixels.shape[channels], channels)
    np.moveaxis(alphas, channels, 0)[-1] = 1
    return alphas


class _Pile:
    """Merges tallies in the order of their tiles, so that float sums are the same in every run."""

    def __init__(self, zones: Zones, budget: int, tile_bytes: int, tables: Tables) -> None:
        self._zones = zones
        self._budget = budget
        self._tables = tables
        self._tile_bytes = tile_bytes  # What the tiles hold meanwhile.
        self._tallies: list[Tally] = []
        self._waiting: dict[int, Tally] = {}
        self._lock = threading.Lock()
        self._next = 0
        self._bytes = 0  # What merging all tallies would take.
        self._merged_bytes = 0  # The same, just after the last merge.

    def add(self, index: int, made: Tally) -> None:
        with self._lock:
            self._waiting[index] = made
            while self._next in self._waiting:
                tally = self._waiting.pop(self._next)
                self._next += 1
                self._tallies.append(tally)
                self._bytes += merge_bytes(tally.nbytes, tally.entries)
                self._require_room()
                if self._bytes > 2 * self._merged_bytes + min(_FEW_BYTES, self._budget // 16):
                    self._merge()

    def _require_room(self) -> None:
        what, way_out = "a row for each label", ""
        if self._zones.settings.needs_histogram:
            what, way_out = "counting each value of each label", "leave median, mode and percentiles out of --stats"
        require_memory(what, self._bytes + self._tile_bytes, self._budget, way_out)

    def _merge(self) -> Tally:
        with np.errstate(all="ignore"):
            tally = zones.merged(self._tallies)
        self._tallies = [tally]
        self._bytes = self._merged_bytes = merge_bytes(tally.nbytes, tally.entries)
        return tally

    def finish(self) -> Outcome:
        tally = self._merge()
        classes = _classes(tally)
        cells = len(tally.planes) * (1 + len(self._zones.apart) + len(self._zones.settings.stats) + len(classes))
        self._tables.add(cells * TABLE_CELL_BYTES, self._budget)
        with np.errstate(all="ignore"):
            table = self._zones.table(tally, classes)
        background = self._zones.settings.background
        notes = self._zones.labels.notes_on_lost_labels(
            [] if isinstance(background, str) else [background], table["label"]
        )
        if not (notes or len(table["label"])):
            notes = ["there is no label but the background; --background none measures that too"]
        return Outcome(notes, table)
