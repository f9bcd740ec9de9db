"""The zones of each field of a tree."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace

from ...base.errors import PoolError
from ...formats.header import Header
from ...formats.protocol import Source
from ...planning import layout as layouts
from ...planning.frameworks.dialects import TENSOR
from ...planning.operations import AVG
from ...planning.planner import make_plan, require_axes
from ...planning.settings import Settings
from ...planning.zones import ZonalFacts, ZonalSettings
from ..companions import Aligned, paired
from ..footprint import Room
from ..memory import Shelf
from ..refusals import require_amounts, require_order
from ..tree import Field
from ..unpacking import unpacked
from ..values import Target
from ..weights import WeightSources
from ..windows.planning import planned
from .measuring import Tables, Zones, ZoneWork

_MEASURED_APART = "TNCS"  # Label 1 of one frame, item or channel gets a row of its own.


@dataclass(frozen=True)
class ZonePooling:
    field: Field
    zones: Zones
    facts: ZonalFacts
    notes: Sequence[str]
    tables: Tables
    weights_bytes: int
    results: Sequence[Header] = ()  # It gives a table, and writes nothing.

    def work(self, blocks: Sequence[Sequence[int]], room: Room) -> ZoneWork:
        return ZoneWork(self.zones, room.beside(self.weights_bytes), self.tables)


@dataclass(frozen=True)
class ZoneRegions:
    settings: ZonalSettings
    labels_for: Callable[[Field], Source]
    weights: Source | None
    ignores_labels: bool = False
    shelf: Shelf = field(default_factory=Shelf)
    tables: Tables = field(default_factory=Tables)

    def plan(self, field: Field, target: Target, image: ZonePooling | None) -> ZonePooling | None:
        if field.image is not None:
            return None
        settings = self.settings
        header = field.header
        for statistic in () if self.ignores_labels else settings.stats:
            require_amounts(header.meta, statistic.op, "--stats")
            require_order(header.meta, statistic.op, "--stats avg,std gives their circular mean and spread")
        labels = unpacked(self.labels_for(field), are_labels=True)
        require_axes(header.shape)
        require_axes(labels.header.shape)
        if labels.header.meta.colour == "rgb":
            raise PoolError("the labels are colours, and not numbers", "save them as one integer for each pixel")
        layout, reason = _layout(header, labels.header, settings.layout)
        aligned = _aligned(labels, header, layout)
        apart = _axes_apart(header, labels.header, layout, aligned.axes, settings.axes)

        # The values are those that a mean over the merged axes would take.
        merged = "".join(letter for axis, letter in enumerate(layout) if axis not in apart) or layout[-1]
        mean = Settings(
            AVG,
            size=(1,),
            axes=merged,
            layout=layout,
            nodata=settings.nodata,
            nan=settings.nan,
            weights=settings.weights,
            counts_alike=not settings.counts_by_size,
        )
        sources = WeightSources(self.weights, field.find, aligned, settings.takes_only_masks, self.shelf)
        cells, plan = planned(field.source, mean, weighing=sources)
        notes = list(plan.notes)
        if header.meta.curve:
            notes.append("the calibration curve is not applied, so these are the stored numbers")
        of_values = ("nodata", "nan", "weights", "circular")
        rules = {name: rule for name, rule in plan.facts().rules.items() if name in of_values}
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
            rules={"background": settings.background, **rules},
        )
        zones = Zones(replace(settings, turn=plan.turn), cells, aligned, apart, plan)
        return ZonePooling(field, zones, facts, notes, self.tables, self.shelf.nbytes)


def _layout(header: Header, labels: Header, given: str | None) -> tuple[str, str]:
    """The labels' shape tells where the channels of a bare array lie."""
    shape = header.shape
    labelled = labels.shape
    if not (given or header.axes):
        spaces = (*layouts.SPACES, "TZYX", "NTZYX")
        space = spaces[min(len(labelled), len(spaces)) - 1]
        fitting = [
            axes
            for axes, rest in ((space, shape), ("C" + space, shape[1:]), (space + "C", shape[:-1]))
            if rest == labelled
        ]
        if len(fitting) == 1 and len(fitting[0]) == len(shape):
            return fitting[0], "shape"
        if not fitting and len(shape) <= 3:
            return spaces[len(shape) - 1], "rank"  # The shapes differ, which is then reported.
    return layouts.resolve(shape, given, TENSOR, 2, header.traits.hints)


def _aligned(labels: Source, image: Header, layout: str) -> Aligned:
    roles = layouts.spacing_roles(layout)
    choices = [
        [axis for axis, role in enumerate(roles) if role not in without] for without in ("", "CS", "CST", "CSTN")
    ]
    choices += [[axis for axis, role in enumerate(roles) if role in space] for space in ("ZHW", "HW")]
    return paired("labels", labels, image, layout, choices)


def _axes_apart(image: Header, labels: Header, layout: str, places: Collection[int], merged: str | None) -> list[int]:
    """The axes that get a column. One of size 1 gets it too, so that the files of a batch give one table."""
    if merged:
        settings = replace(Settings.parse(AVG, size=1, axes=merged), layout=layout)
        pooled = make_plan(settings, image.shape, image.dtype, image.traits._replace(alpha=False)).pooled
        return [axis for axis in range(len(layout)) if axis not in pooled]
    has_all_axes = len(labels.shape) >= len(layout)
    apart = []
    for axis, role in enumerate(layouts.spacing_roles(layout)):
        is_lacking = axis not in places and (image.shape[axis] > 1 or not (has_all_axes or role in "HW"))
        if is_lacking or role in _MEASURED_APART:
            apart.append(axis)
    return apart
