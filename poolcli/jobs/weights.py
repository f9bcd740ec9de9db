"""The weight of each cell: what `--weights` gives, or else the cell's size."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from uuid import uuid4

import numpy as np

from ..base.errors import PoolError
from ..formats.description import Role
from ..formats.header import Array, Header
from ..formats.meaning import cf
from ..formats.protocol import Readable, Source
from ..planning.layout import spacing_roles
from ..planning.operations import Operation, Weighing
from ..planning.plan import Plan
from ..planning.tiles import Region, whole
from ..planning.variables import Outline
from . import sizes
from .companions import Aligned, paired
from .memory import Shelf
from .places import RESAMPLE
from .unpacking import unpacked

AREA = "area"
_MANY_DEGREES = 10


@dataclass(frozen=True)
class WeightSources:
    """Where the weights of an input can come from."""

    given: Source | None = None
    find: Callable[[str], Source | None] = lambda name: None  # Another variable of its dataset.
    labels: Aligned | None = None  # The zones, if those are pooled and not the windows.
    masks_for: Operation | None = None  # A statistic of theirs that takes no weights but 0 and 1.
    shelf: Shelf = field(default_factory=Shelf)

    def applies_to(self, variable: Outline) -> bool:
        """Among the variables of a dataset, a series in time has no area and no use for a map of weights."""
        if not self.given:
            return "Y" in variable.letters
        header = self.given.header
        if header.meta.is_variable:
            return not set(header.meta.axis_names or ()).isdisjoint(variable.dimensions)
        return len(variable.dimensions) >= len(header.shape)


@dataclass(frozen=True)
class _Held:
    """Weights in memory, whose corner is that of a region."""

    values: Array
    corner: tuple[int, ...] = ()

    def read(self, region: Region) -> Array:
        corner = self.corner or (0,) * len(region)
        spans = zip(self.values.shape, region, corner, strict=True)
        return self.values[
            tuple(slice(None) if size == 1 else slice(span.start - at, span.stop - at) for size, span, at in spans)
        ]


@dataclass(frozen=True)
class _Stored:
    source: Aligned
    has_gaps: bool  # Whether NaN means no weight, as where a dataset gives only the areas of the sea.
    masks_for: Operation | None = None  # An operation that takes no weights but 0 and 1.

    def read(self, region: Region) -> Array:
        stored = self.source.read_once(region)
        meta = self.source.header.meta
        cells = np.asarray(stored)
        gone = np.ma.getmaskarray(stored) if meta.mask else np.False_
        if meta.nodata is not None:
            gone = gone | (cells == meta.nodata)
        if self.has_gaps or meta.packed or meta.is_variable:
            gone = gone | np.isnan(cells)
        weights = np.where(gone, 0, cells.astype(np.float64))
        if weights.size and not (weights.min() >= 0 and weights.max() < math.inf):
            wrong = weights[~((weights >= 0) & (weights < math.inf))][0]
            words = "NaN" if np.isnan(wrong) else f"negative ({wrong:g})" if wrong < 0 else "infinite"
            raise PoolError(f"a weight is {words}", "give 0 to the cells that should not count")
        if not (self.source.has_same_cells or _is_mask(weights)):
            raise PoolError("the weights lie on another grid, and only a mask of 0 and 1 is taken from there", RESAMPLE)
        if self.masks_for and not _is_mask(weights):
            raise PoolError(
                f"{self.masks_for} has no use for weights other than 0 and 1",
                "give a mask of those, or use avg, std or sum",
            )
        return weights


def _is_mask(weights: Array) -> bool:
    return bool(((weights == 0) | (weights == 1)).all())


def _is_all_mask(weights: _Held | _Stored) -> bool:
    if isinstance(weights, _Held):
        return _is_mask(weights.values)
    source = weights.source
    return source.header.dtype == "bool" or all(_is_mask(weights.read(region)) for region in source.regions_once())


@dataclass(frozen=True)
class _Product:
    factors: Sequence[Readable] = field(repr=False)
    token: str = field(default_factory=lambda: uuid4().hex)  # Dask tells tasks apart by a plan's text.

    def read(self, region: Region) -> Array:
        return reduce(np.multiply, (factor.read(region) for factor in self.factors))

    def loaded(self, region: Region) -> "_Product":
        return _Product([_Held(self.read(region), tuple(part.start for part in region))], self.token)


def _from_source(
    source: Source, header: Header, plan: Plan, shelf: Shelf, has_gaps: bool, masks_for: Operation | None = None
) -> _Held | _Stored:
    roles = spacing_roles(plan.layout)
    every = range(len(plan.layout))
    choices = [every, [axis for axis in every if roles[axis] not in "CS"], plan.pooled]
    choices += [[axis for axis in every if roles[axis] in space] for space in ("ZHW", "HW")]
    aligned = paired("weights", unpacked(source), header, plan.layout, choices)
    stored = _Stored(aligned, has_gaps, masks_for)
    if aligned.size_once * np.dtype(np.float64).itemsize <= shelf.largest_bytes:
        return _Held(stored.read(whole(header.shape)))
    shelf.keep_room_for(source)
    return stored


def _measures(header: Header) -> dict[str, str]:
    """The names of the variables that hold the area or the volume of each cell."""
    words = cf.named_by(header.meta.attributes, "cell_measures")
    return dict(zip(words[::2], words[1::2], strict=False))


def _declared(name: str | None, header: Header, plan: Plan, sources: WeightSources) -> Readable | None:
    if name and (source := sources.find(name)):
        return _from_source(source, header, plan, sources.shelf, has_gaps=True)
    for coordinate in header.meta.coordinates:
        if coordinate.name == name and coordinate.role is Role.MEASURE:
            values = coordinate.values.astype(np.float64)
            is_missing = np.isnan(values) | np.isin(
                coordinate.values, cf.numbers_in(coordinate.attributes.get(cf.FILL))
            )
            return _Held(sizes.placed(np.where(is_missing, 0, values), coordinate.axes, len(header.shape)))
    return None


def _areas(header: Header, plan: Plan, sources: WeightSources) -> list[Readable]:
    if declared := _declared(_measures(header).get(AREA), header, plan, sources):
        return [declared]
    return [_Held(factor) for factor in sizes.areas_on_earth(header, plan.layout)]


def _sizes(header: Header, plan: Plan, sources: WeightSources) -> list[Readable]:
    """The factors of the cells' sizes that differ within a window."""
    volumes = _declared(_measures(header).get("volume"), header, plan, sources)
    factors = [volumes] if volumes else _areas(header, plan, sources)
    if not factors:
        _require_narrow(header, plan, sources.labels)
    corner = tuple(slice(0, min(size, 2)) for size in header.shape)
    measured = {axis for factor in factors for axis, size in enumerate(factor.read(corner).shape) if size > 1}
    roles = spacing_roles(plan.layout)
    factors += [
        _Held(length) for axis, length in sizes.lengths(header).items() if axis not in measured or roles[axis] == "T"
    ]
    return [
        factor
        for factor in factors
        if not isinstance(factor, _Held) or sizes.differ_within(factor.values, plan.windows)
    ]


def _require_narrow(header: Header, plan: Plan, labels: Aligned | None) -> None:
    """Neighbouring cells of a curved grid are near alike, but those of other latitudes need not be."""
    latitudes = sizes.unsized_latitudes(header)
    if latitudes is None or any(
        size > 1 and windows.count > 1 for size, windows in zip(latitudes.shape, plan.windows, strict=True)
    ):
        return
    zones = np.ones((), int) if labels is None else np.asarray(labels.read_once(whole(header.shape)))
    zones, latitudes = (array.ravel() for array in np.broadcast_arrays(zones, latitudes))
    names, codes = np.unique(zones, return_inverse=True)
    north, south = np.full((2, len(names)), np.nan)
    np.fmax.at(north, codes, latitudes)
    np.fmin.at(south, codes, latitudes)
    span = np.nanmax(np.where(names == 0, 0, north - south), initial=0)
    if span > _MANY_DEGREES:
        raise PoolError(
            f"this mean spans {span:.0f} degrees of latitude on a curved grid whose areas are not in the file",
            "give --weights a file with the areas, or --weights none to count all cells alike",
        )


def with_weights(plan: Plan, header: Header, sources: WeightSources) -> Plan:
    """The plan with the weights of its cells, unless they all count alike."""
    settings = plan.settings
    notes = plan.notes
    factors: list[Readable] = []
    counts_by_size = settings.counts_by_size
    if settings.weights and sources.given:
        masks_for = plan.op if plan.op.weighing is Weighing.ONLY_MASKS else sources.masks_for
        given = _from_source(sources.given, header, plan, sources.shelf, has_gaps=False, masks_for=masks_for)
        factors = [given]
        meta = header.meta
        sizes_may_be_known = bool(meta.coordinates or meta.georeference or _measures(header))
        # A mask says which cells count, and not by how much.
        counts_by_size = counts_by_size and sizes_may_be_known and _is_all_mask(given)
    elif settings.weights:
        factors = _areas(header, plan, sources)
        counts_by_size = False
        name = _measures(header).get(AREA)
        if name and not _declared(name, header, plan, sources):
            notes += (f"the areas {name} are not in the file, so those of the grid are taken",)
        if not factors:
            from .areas import plane_areas

            areas = plane_areas(header, plan.layout)
            factors = [_Held(areas) if isinstance(areas, np.ndarray) else areas]
    if counts_by_size:
        factors += _sizes(header, plan, sources)
    factors = [
        _Held(sources.shelf.shared(factor.values)) if isinstance(factor, _Held) else factor for factor in factors
    ]
    return replace(plan, weights=_Product(factors) if factors else None, notes=notes)
