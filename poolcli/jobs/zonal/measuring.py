"""One pass over an input and its labels, tile by tile."""

import itertools
import threading
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...base.errors import PoolError
from ...engine import backend, zones
from ...engine.cells import as_numbers
from ...engine.taps import Missing
from ...engine.zones import Tally
from ...formats.header import Array, Header, require_memory
from ...formats.protocol import Source
from ...planning import layout as layouts
from ...planning.facts import ZonalFacts
from ...planning.frameworks.dialects import TENSOR
from ...planning.plan import Weights
from ...planning.planner import require_axes
from ...planning.rules import resolve_nodata
from ...planning.tiles import Region, cut, grown, whole
from ...planning.zones import ZonalSettings
from ..classes import whole_numbers
from ..companions import Aligned, places_of, require_same_grid
from ..memory import keep_freed_memory
from ..physical import Unpacked
from ..tasks import Scheduler
from ..weights import Weighing, weights_for

Table = dict[str, Array]
_Plane = tuple[int, ...]  # A place on the axes that the labels lack.
_TILE_CELLS, _LEAST_CELLS = 1 << 20, 1 << 10
_CELL_BYTES = 96  # At worst: its value and label, and the row or the pair that it makes.
_MERGE_COPIES = 4
_FEW_BYTES = 1 << 20
CHANNEL = "channel"


def _layout(header: Header, labels: Header, given: str | None) -> tuple[str, str]:
    """The labels' shape tells where the channels of a bare array lie."""
    shape, own = header.shape, labels.shape
    if not (given or header.axes):
        spaces = (*layouts.SPACES, "TZYX", "NTZYX")
        space = spaces[min(len(own), len(spaces)) - 1]
        fitting = [
            axes for axes, rest in ((space, shape), ("C" + space, shape[1:]), (space + "C", shape[:-1])) if rest == own
        ]
        if len(fitting) == 1 and len(fitting[0]) == len(shape):
            return fitting[0], "shape"
        if not fitting and len(shape) <= 3:
            return spaces[len(shape) - 1], "rank"  # The shapes differ, which is then reported.
    return layouts.resolve(shape, given, TENSOR, 2, header.traits.hints)


@dataclass(frozen=True)
class Zones:
    """All that a thread or a worker needs to tally any tile."""

    settings: ZonalSettings
    cells: Source
    labels: Aligned
    lacking: Sequence[int]  # The axes that the labels lack.
    missing: Missing
    has_mask: bool
    weights: Weights | None
    facts: ZonalFacts
    notes: Sequence[str]

    @classmethod
    def of(cls, settings: ZonalSettings, source: Source, labels: Source, weighing: Weighing | None) -> "Zones":
        header, own = source.header, labels.header
        require_axes(header.shape)
        require_axes(own.shape)
        if own.meta.colour == "rgb":
            raise PoolError("the labels are colours, and not numbers", "save them as one integer for each pixel")
        layout, reason = _layout(header, own, settings.layout)
        roles = layouts.spacing_roles(layout)
        choices = [
            [axis for axis, role in enumerate(roles) if role not in without] for without in ("", "CS", "CST", "CSTN")
        ]
        choices += [[axis for axis, role in enumerate(roles) if role in space] for space in ("ZHW", "HW")]
        places = places_of("labels", own, header, layout, choices)
        require_same_grid("labels", own, header, layout, places)
        # An axis of size 1 still gets its column, so that the files of a batch give one table.
        is_whole = len(own.shape) >= len(roles)
        lacking = [
            axis
            for axis, role in enumerate(roles)
            if axis not in places and (header.shape[axis] > 1 or not (is_whole or role in "HW"))
        ]

        nodata, notes = resolve_nodata(settings.nodata, None, header.dtype, header.traits)
        skips_nan = header.dtype.startswith("float") and (
            settings.nan == "ignore" or (nodata != nodata and settings.nan is None)
        )
        nodata = None if nodata != nodata else nodata
        rules = {
            "background": settings.background,
            "nodata": nodata,
            "nan": "ignore" if skips_nan else settings.nan,
            "weights": settings.weights,
        }
        cells, weights = source, None
        if not all(scale.is_identity for scale in header.meta.scales):
            cells = Unpacked(source, layout, nodata)
            nodata = cells.header.meta.nodata
        if header.meta.curve:
            notes += ("the calibration curve is not applied, so these are the stored numbers",)
        if settings.weights:
            weights, more = weights_for(
                header, layout, [axis for axis in range(len(layout)) if axis not in lacking], weighing or Weighing()
            )
            notes += more
        facts = ZonalFacts(
            op="zonal",
            like=None,
            layout=layout,
            layout_source=reason,
            dtype=header.stored_dtype,
            input_shape=header.shape,
            output_layout="table",
            output_dtype=None,
            output_shape=(None, len(settings.stats)),
            stats=[statistic.name for statistic in settings.stats],
            rules={name: rule for name, rule in rules.items() if rule is not None},
        )
        has_mask = bool(header.meta.mask) and settings.nodata != "none"
        missing = Missing.of(nodata, skips_nan, cells.header.dtype)
        return cls(
            settings, cells, Aligned(labels, header.shape, places), lacking, missing, has_mask, weights, facts, notes
        )

    def _numbered(self, region: Region) -> tuple[Array, Array | None, list[float]]:
        """The labels of a region, which cells have none, and the labels that get no row."""
        stored, meta = self.labels.read_once(region), self.labels.header.meta
        numbers = as_numbers(np.asarray(stored), backend.kernels())
        gone = np.ma.getmaskarray(stored) if meta.mask else None
        left_out: list[float] = [] if isinstance(self.settings.background, str) else [self.settings.background]
        if meta.nodata is not None and numbers.dtype.kind == "f":
            gone = Missing.of(meta.nodata, False, self.labels.header.dtype).mask(numbers) | (
                False if gone is None else gone
            )
        elif meta.nodata is not None:
            left_out.append(meta.nodata)
        if gone is not None:
            numbers = np.where(gone, numbers.dtype.type(0), numbers)
        return (
            whole_numbers("labels", numbers).ravel(),
            None if gone is None or not gone.any() else gone.ravel(),
            left_out,
        )

    def tallies(self, region: Region) -> dict[_Plane, Tally]:
        labels, unlabelled, left_out = self._numbered(region)
        stored = self.cells.read(region)
        values = as_numbers(np.asarray(stored), backend.kernels())
        gone = self.missing.mask(values) if self.missing else None
        if self.has_mask:
            gone = np.ma.getmaskarray(stored) | (False if gone is None else gone)
        weights = np.broadcast_to(self.weights.read(region), values.shape) if self.weights else None
        kept, found = slice(None) if unlabelled is None else ~unlabelled, {}
        if not labels[kept].size:  # A tally needs a cell, so it gets one that is left out.
            kept, left_out = slice(0, 1), [labels[0]]
        for plane in itertools.product(*(range(region[axis].start, region[axis].stop) for axis in self.lacking)):
            places = {axis: at - region[axis].start for axis, at in zip(self.lacking, plane, strict=True)}
            index = tuple(places.get(axis, slice(None)) for axis in range(values.ndim))
            cells, marks, shares = (
                None if own is None else np.ravel(own[index])[kept] for own in (values, gone, weights)
            )
            assert cells is not None
            with np.errstate(all="ignore"):
                found[plane] = zones.tally(self.settings, labels[kept], cells, marks, shares, left_out)
        return found

    def measure(self, scheduler: Scheduler, threads: int, budget: int) -> Table:
        shape = self.cells.header.shape
        target = max(min(_TILE_CELLS, budget // (2 * threads * _CELL_BYTES)), _LEAST_CELLS)
        grain = list(map(max, self.cells.chunks or [1] * len(shape), self.labels.chunks or ()))
        regions, pile = list(cut(whole(shape), grown(grain, shape, target))), _Pile(self.settings, budget)
        if not regions:
            raise PoolError("the input is empty")

        def gather(index: int, found: dict[_Plane, Tally]) -> None:
            pile.add(index, found)
            scheduler.advance(1 / len(regions))

        keep_freed_memory()
        scheduler.map(self.tallies, regions, threads, gather)
        with np.errstate(all="ignore"):
            return self._table({plane: zones.merged(own) for plane, own in sorted(pile.tallies.items())})

    @property
    def plane_columns(self) -> list[str]:
        names, layout = self.cells.header.meta.axis_names, self.facts.layout
        channel, roles = layouts.channel_axis(layout), layouts.spacing_roles(layout)
        own = [names[axis] if names and roles[axis] not in "TZNC" else None for axis in self.lacking]
        return [
            CHANNEL if axis == channel else name or roles[axis] for axis, name in zip(self.lacking, own, strict=True)
        ]

    @property
    def channel_names(self) -> list[str] | None:
        names, axis = (
            [own.name or "" for own in self.cells.header.meta.channels],
            layouts.channel_axis(self.facts.layout),
        )
        is_named = axis is not None and all(names) and len(set(names)) == self.cells.header.shape[axis]
        return names if is_named else None

    def _table(self, by_plane: dict[_Plane, Tally]) -> Table:
        """Every plane has the same labels, so the rows of a label are the planes in turn."""
        labels, planes = next(iter(by_plane.values())).moments.names, np.array(list(by_plane), np.int64)
        table = {"label": np.repeat(labels, len(planes))}
        if (known := self.labels.header.meta.labels) and known.names:
            table["name"] = np.repeat(
                np.array([known.names.get(label, "") for label in labels.tolist()], object), len(planes)
            )
        places = dict(zip(self.plane_columns, np.tile(planes, (len(labels), 1)).T, strict=True))
        table |= {name: places[name] for name in sorted(places, key=lambda name: name == CHANNEL)}
        if CHANNEL in table and (names := self.channel_names):
            table[CHANNEL] = np.array(names, object)[table[CHANNEL]]
        made = [zones.columns(self.settings, found) for found in by_plane.values()]
        return table | {name: np.ma.stack([own[name] for own in made], axis=1).ravel() for name in made[0]}


class _Pile:
    """Merges tallies in the order of their tiles, so that float sums are the same in every run."""

    def __init__(self, settings: ZonalSettings, budget: int) -> None:
        self.tallies: dict[_Plane, list[Tally]] = {}
        self._waiting: dict[int, dict[_Plane, Tally]] = {}
        self._settings, self._budget, self._lock = settings, budget, threading.Lock()
        self._next = self._bytes = self._merged_bytes = 0

    def add(self, index: int, found: dict[_Plane, Tally]) -> None:
        with self._lock, np.errstate(all="ignore"):
            self._waiting[index] = found
            while self._next in self._waiting:
                for plane, own in self._waiting.pop(self._next).items():
                    self.tallies.setdefault(plane, []).append(own)
                    self._bytes += own.nbytes
                self._next += 1
                if self._bytes > 2 * self._merged_bytes + min(_FEW_BYTES, self._budget // 16):
                    self._merge()

    def _merge(self) -> None:
        self.tallies = {plane: [zones.merged(own)] for plane, own in self.tallies.items()}
        self._bytes = self._merged_bytes = sum(own.nbytes for (own,) in self.tallies.values())
        what = "counting each value of each label" if self._settings.needs_histogram else "a row for each label"
        way_out = "leave median, mode and percentiles out of --stats" if self._settings.needs_histogram else ""
        require_memory(what, _MERGE_COPIES * self._bytes, self._budget, way_out)
