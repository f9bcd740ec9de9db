"""One pass over an input and its labels, tile by tile."""

import itertools
import math
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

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
from ...planning.tiles import Region, cut, grown, whole
from ...planning.zones import ZonalSettings
from ..classes import MOST_CLASSES, whole_numbers
from ..companions import Aligned
from ..footprint import ZONE_CELL_BYTES, Claim, Room, tile_bytes
from ..runner import Outcome, Work
from .table import CHANNEL, DATE, FIXED_COLUMNS, Table

_Plane = tuple[int, ...]  # A place on the axes that are measured apart.
_TILE_CELLS = 1 << 20
_LEAST_CELLS = 1 << 10
_MERGE_COPIES = 4
_FEW_BYTES = 1 << 20


class Zones(NamedTuple):
    settings: ZonalSettings
    cells: Source
    labels: Aligned
    apart: Sequence[int]  # The axes that get a column.
    plan: Plan  # That of a mean over the other axes. It has the rules for values.

    @property
    def plane_columns(self) -> list[str]:
        names, layout = self.cells.header.meta.axis_names, self.plan.layout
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

    def table(self, by_plane: dict[_Plane, Tally]) -> Table:
        """Its rows are in the order of their labels, and then of their planes."""
        by_plane = dict(sorted(by_plane.items()))
        sizes = [len(tally.moments.names) for tally in by_plane.values()]
        labels = np.concatenate([tally.moments.names for tally in by_plane.values()])
        table = {"label": labels}
        if (known := self.labels.header.meta.labels) and known.names:
            table["name"] = np.array([known.names.get(label, "") for label in labels.tolist()], object)
        planes = np.repeat(np.array(list(by_plane), np.int64), sizes, axis=0)
        places = dict(zip(self.plane_columns, planes.T, strict=True))
        axes = dict(zip(self.plane_columns, self.apart, strict=True))
        for name in sorted(places, key=lambda name: name == CHANNEL):
            table[name] = places[name]
            if DATE not in table and (dates := self._dates(axes[name])):
                table[DATE] = np.array(dates, object)[places[name]]
        if CHANNEL in table and (names := self.channel_names):
            table[CHANNEL] = np.array(names, object)[table[CHANNEL]]
        classes = _classes(by_plane.values())
        parts = [zones.columns(self.settings, tally, classes) for tally in by_plane.values()]
        table |= {name: np.ma.hstack([part[name] for part in parts]) for name in parts[0]}
        order = np.argsort(labels, kind="stable")
        return {name: column[order] for name, column in table.items()}


def _classes(tallies: Iterable[Tally]) -> Array:
    """Those that shares are given for."""
    values = [tally.classes.values for tally in tallies if tally.classes]
    classes = np.unique(np.concatenate(values)) if values else np.zeros(0, int)
    if len(whole_numbers("classes", classes)) > MOST_CLASSES:
        raise PoolError(f"there are more than {MOST_CLASSES:,} classes, which is the most columns that shares gives")
    return classes


class _Labels(NamedTuple):
    numbers: Array
    unlabelled: Array | None
    left_out: list[float]  # Those that get no row.


class ZoneWork(Work):
    """Its pieces are regions of the input."""

    def __init__(self, zones: Zones, room: Room) -> None:
        self._zones, self._budget = zones, room.budget
        shape = zones.plan.shape
        if 0 in shape:
            raise PoolError("the input is empty")
        grain = list(map(max, zones.cells.chunks or [1] * len(shape), zones.labels.chunks or ()))
        if (channels := zones.plan.joint_axis) is not None:
            grain[channels] = shape[channels]
        target = room.cells_per_tile(ZONE_CELL_BYTES, _TILE_CELLS, _LEAST_CELLS)
        self._steps = grown(grain, shape, target)
        claim = room.claim(tile_bytes(min(target, math.prod(shape)), ZONE_CELL_BYTES, zones.cells))
        self.claim = Claim(claim.threads, min(claim.held_bytes + zones.labels.least_bytes, room.budget))

    def pieces(self) -> list[Region]:
        return list(cut(whole(self._zones.plan.shape), self._steps))

    def _labels(self, region: Region) -> _Labels:
        source, background = self._zones.labels, self._zones.settings.background
        stored, meta = source.read_once(region), source.header.meta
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

    def run(
        self, canvases: Sequence[Canvas], piece: Region, threads: int, advance: Callable[[float], None]
    ) -> dict[_Plane, Tally]:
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
        arrays = [
            None if array is None else np.broadcast_to(array, values.shape)
            for array in (labels.unlabelled, labels.numbers, values, missing, weights, alphas)
        ]
        tallies = {}
        for plane in itertools.product(*(range(piece[axis].start, piece[axis].stop) for axis in apart)):
            places = {axis: at - piece[axis].start for axis, at in zip(apart, plane, strict=True)}
            index = tuple(places.get(axis, slice(None)) for axis in range(values.ndim))
            unlabelled, *flat = (None if array is None else np.ravel(array[index]) for array in arrays)
            with np.errstate(all="ignore"):
                tallies[plane] = _tally(settings, flat, unlabelled, labels.left_out)
        _classes(tallies.values())  # Measurements are refused before they fill the memory.
        return tallies

    def collector(self, canvases: Sequence[Canvas]) -> "_Pile":
        return _Pile(self._zones, self._budget)


def _alphas(pixels: Array, channels: int) -> Array:
    """The weight of each value in a mean: its pixel's alpha for a colour, and 1 for the alpha itself."""
    alphas = np.repeat(pixels.take([-1], channels).astype(np.float64), pixels.shape[channels], channels)
    np.moveaxis(alphas, channels, 0)[-1] = 1
    return alphas


def _tally(settings: ZonalSettings, flat: Sequence[Any], unlabelled: Array | None, left_out: Sequence[float]) -> Tally:
    if unlabelled is None:
        return zones.tally(settings, Cells(*flat), left_out)
    kept = ~unlabelled
    if not kept.any():  # A tally needs a cell, so it gets one that is left out.
        kept[0] = True
        left_out = [flat[0][0]]
    return zones.tally(settings, Cells._make(None if array is None else array[kept] for array in flat), left_out)


class _Pile:
    """Merges tallies in the order of their tiles, so that float sums are the same in every run."""

    def __init__(self, zones: Zones, budget: int) -> None:
        self._zones, self._budget = zones, budget
        self._tallies: dict[_Plane, list[Tally]] = {}
        self._waiting: dict[int, dict[_Plane, Tally]] = {}
        self._lock = threading.Lock()
        self._next = self._bytes = self._merged_bytes = 0

    def add(self, index: int, made: dict[_Plane, Tally]) -> None:
        with self._lock, np.errstate(all="ignore"):
            self._waiting[index] = made
            while self._next in self._waiting:
                for plane, tally in self._waiting.pop(self._next).items():
                    self._tallies.setdefault(plane, []).append(tally)
                    self._bytes += tally.nbytes
                self._next += 1
                if self._bytes > 2 * self._merged_bytes + min(_FEW_BYTES, self._budget // 16):
                    self._merge()

    def _merge(self) -> None:
        self._tallies = {plane: [zones.merged(tallies)] for plane, tallies in self._tallies.items()}
        self._bytes = self._merged_bytes = sum(tally.nbytes for (tally,) in self._tallies.values())
        what, way_out = "a row for each label", ""
        if self._zones.settings.needs_histogram:
            what, way_out = "counting each value of each label", "leave median, mode and percentiles out of --stats"
        require_memory(what, _MERGE_COPIES * self._bytes, self._budget, way_out)

    def finish(self) -> Outcome:
        with np.errstate(all="ignore"):
            table = self._zones.table({plane: zones.merged(tallies) for plane, tallies in self._tallies.items()})
        background = self._zones.settings.background
        notes = self._zones.labels.notes_on_lost_labels(
            [] if isinstance(background, str) else [background], table["label"]
        )
        if not (notes or len(table["label"])):
            notes = ["there is no label but the background; --background none measures that too"]
        return Outcome(notes, table)
