"""An array that goes with an input: its weights, or its labels. They are paired by place, or else by index."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..base.errors import PoolError, counted, some_of
from ..base.notation import show_shape
from ..formats.description import Coordinate
from ..formats.grid import Grid
from ..formats.header import Array, Header
from ..formats.protocol import Source
from ..formats.rows import in_order_of
from ..planning.layout import spacing_roles
from ..planning.tiles import Region, shape_of
from . import sizes
from .findings import distinct
from .footprint import scan
from .lookups import OUTSIDE, Lookup
from .places import RESAMPLE, Lookups, lookups_of

_POLYGONS = (".shp", ".gpkg", ".geojson")
_CELLS_AT_ONCE = 1 << 21
_LOOKUPS_AT_ONCE = 1 << 18


def require_raster(labels: str) -> None:
    if Path(labels).suffix.lower() in _POLYGONS:
        raise PoolError(
            f"--labels {labels}: poolcli does not read polygons",
            "gdal_rasterize makes a label image of them, and exactextract measures them as they are",
        )


def _places_by_index(
    what: str, own: Header, image: Header, layout: str, choices: Sequence[Sequence[int]], lookups: Lookups
) -> dict[int, int]:
    """The input's axis for each axis of a companion that has several cells and no lookup."""
    real = [axis for axis, size in enumerate(own.shape) if size != 1 and axis not in lookups]
    taken = {axis for lookup in lookups.values() for axis in lookup.axes}
    names = own.meta.axis_names
    theirs = image.meta.axis_names or ()
    roles = spacing_roles(layout)
    own_roles = spacing_roles(own.axes or "")
    if not real:
        return {}
    if names and all(names[axis] and names[axis] in theirs for axis in real):
        options = [[theirs.index(names[axis]) for axis in real]]
    elif names and own.axes and all(own_roles[axis] in roles for axis in real):
        options = [[roles.index(own_roles[axis]) for axis in real]]
    else:
        options = []
    # Masks often call their pages channels, so that name is not trusted.
    if not options or ("C" in own_roles and own.meta.group_attributes is None):
        options += [[axis for axis in choice if image.shape[axis] != 1 and axis not in taken] for choice in choices]
    for option in options:
        if taken.isdisjoint(option) and [image.shape[axis] for axis in option] == [own.shape[axis] for axis in real]:
            return dict(zip(real, option, strict=True))
    raise PoolError(
        f"the {what} have another shape: they are {show_shape(own.shape)}{f' ({own.axes})' if own.axes else ''}, "
        f"but the input is {show_shape(image.shape)} ({layout})"
    )


def require_same_grid(
    what: str, own: Header, image: Header, layout: str, places: Mapping[int, int], has_lookups: bool = False
) -> None:
    """Refuse a companion that says that it lies elsewhere, on the axes that go by their index."""
    mine = Grid.of(own)
    if has_lookups:  # They have accounted for its georeference or affine.
        mine = mine._replace(header=Header(own.shape, own.dtype))
    if difference := mine.difference(Grid.of(image, layout), [places.get(axis) for axis in range(len(own.shape))]):
        raise PoolError(f"the {what} have {difference}", RESAMPLE)


def _shared_dimensions(companion: Header, image: Header) -> dict[int, int]:
    """The input's axis for each, if a companion repeats its coordinates and names no system, as a cell measure may."""

    def coordinates(header: Header) -> dict[str, Coordinate]:
        names = header.meta.axis_names or ()
        return {
            listed.name: listed for listed in header.meta.coordinates if listed.name in names and len(listed.axes) == 1
        }

    mine, theirs = coordinates(companion), coordinates(image)
    if len(mine) < len(companion.shape) or "grid_mapping" in companion.meta.attributes:
        return {}
    for name, coordinate in mine.items():
        other = theirs.get(name)
        if not (other and np.array_equal(coordinate.values, other.values)):
            return {}
        if str(coordinate.attributes.get("units")) != str(other.attributes.get("units")):
            return {}
    return {coordinate.axes[0]: theirs[name].axes[0] for name, coordinate in mine.items()}


def paired(what: str, stored: Source, image: Header, layout: str, choices: Sequence[Sequence[int]]) -> "Aligned":
    """A companion on the cells of its input. For axes that state no place, the `choices` of the input's are tried."""
    if shared := _shared_dimensions(stored.header, image):
        return Aligned(stored, image.shape, shared, {})
    lookups = lookups_of(what, stored.header, image, layout)
    places = _places_by_index(what, stored.header, image, layout, choices, lookups)
    require_same_grid(what, stored.header, image, layout, places, bool(lookups))
    return Aligned(in_order_of(image, stored), image.shape, places, lookups)


class Aligned(Source):
    """A companion as if it had the input's shape. It is read once for all the axes that it lacks."""

    def __init__(self, stored: Source, shape: tuple[int, ...], places: Mapping[int, int], lookups: Lookups) -> None:
        self.axes = {*places.values(), *(axis for lookup in lookups.values() for axis in lookup.axes)}
        # The two coordinates of a list of stations change along one axis.
        is_separable = len({lookup.axes for lookup in lookups.values()}) == len(lookups)
        self.has_same_cells = is_separable and all(lookup.has_same_cells for lookup in lookups.values())
        self._reaches_all = is_separable and all(lookup.reaches_all for lookup in lookups.values())
        plain = {axis: lookup.axes[0] for axis, lookup in lookups.items() if is_separable and lookup.is_identity}
        self._stored = stored
        self._places = {**places, **plain}
        self._lookups: Mapping[int, Lookup] = {axis: lookups[axis] for axis in lookups.keys() - plain.keys()}
        grain = {place: stored.chunks[axis] for axis, place in self._places.items() if stored.chunks}
        meta = stored.header.meta
        if self._lookups and not self.has_same_cells:
            meta = replace(meta, mask=meta.mask or "mask")
        header = Header(shape, stored.header.dtype, meta=meta)
        super().__init__(header, tuple(grain.get(axis, 1) for axis in range(len(shape))), stored.least_bytes)

    @property
    def is_as_stored(self) -> bool:
        order = [place for _, place in sorted(self._places.items())]
        return not self._lookups and order == sorted(order)

    @property
    def size_once(self) -> int:
        return math.prod(self.header.shape[axis] for axis in self.axes)

    def read_once(self, region: Region) -> Array:
        """With a size of 1 on the axes that it lacks. Cells that it does not cover are masked, and hold 0."""
        shape = [size if axis in self.axes else 1 for axis, size in enumerate(shape_of(region))]
        if self._lookups:
            return self._looked_up(region, shape)
        places = [self._places.get(axis, -1) for axis in range(len(self._stored.header.shape))]
        values = self._stored.read(tuple(slice(0, 1) if axis < 0 else region[axis] for axis in places))
        return values.transpose(np.argsort(places, kind="stable")).reshape(shape)

    def _indices(self, axis: int, region: Region) -> Array:
        if axis in self._lookups:
            return self._lookups[axis].indices(region)
        if (place := self._places.get(axis)) is None:
            return np.zeros((1,) * len(region), int)
        return sizes.placed(np.arange(region[place].start, region[place].stop), [place], len(region))

    def _looked_up(self, region: Region, shape: Sequence[int]) -> Array:
        if math.prod(shape) > _LOOKUPS_AT_ONCE:
            return self._in_halves(region, shape)
        indices = [self._indices(axis, region) for axis in range(len(self._stored.header.shape))]
        inside = [along[along != OUTSIDE] for along in indices]
        if not all(along.size for along in inside):
            return np.ma.MaskedArray(np.zeros(shape, self.header.dtype), True)
        box = tuple(slice(int(along.min()), int(along.max()) + 1) for along in inside)
        if math.prod(shape_of(box)) > _CELLS_AT_ONCE:  # The companion is much finer.
            return self._in_halves(region, shape)
        within = tuple(np.maximum(along - span.start, 0) for along, span in zip(indices, box, strict=True))
        values: Array = self._stored.read(box)[within]
        if all(kept.size == along.size for kept, along in zip(inside, indices, strict=True)):
            return values
        is_outside = np.logical_or.reduce(np.broadcast_arrays(*(along == OUTSIDE for along in indices)))
        numbers = np.where(is_outside, values.dtype.type(0), np.asarray(values))
        return np.ma.MaskedArray(numbers, is_outside | np.ma.getmaskarray(values))

    def _in_halves(self, region: Region, shape: Sequence[int]) -> Array:
        axis = int(np.argmax(shape))
        start, stop = region[axis].start, region[axis].stop
        spans = slice(start, (start + stop) // 2), slice((start + stop) // 2, stop)
        halves = [self.read_once((*region[:axis], span, *region[axis + 1 :])) for span in spans]
        join = np.ma.concatenate if any(map(np.ma.isMaskedArray, halves)) else np.concatenate
        joined: Array = join(halves, axis)
        return joined

    def read(self, region: Region) -> Array:
        return np.broadcast_to(np.asarray(self.read_once(region)), shape_of(region))

    def regions_once(self) -> list[Region]:
        shape = [size if axis in self.axes else 1 for axis, size in enumerate(self.header.shape)]
        return scan(self.chunks, shape)

    def notes_on_lost_labels(self, background: Collection[float], present: Array | None = None) -> list[str]:
        """A warning that names the labels which get no cell. Those that are `present` are known to have one."""
        if self._reaches_all:
            return []
        if present is None:
            present = _labels_in(map(self.read_once, self.regions_once()))
        stored = self._stored
        shape = stored.header.shape
        nodata = stored.header.meta.nodata
        labels = _labels_in(map(stored.read, scan(stored.chunks, shape)))
        lost = labels[np.isfinite(labels) & ~np.isin(labels, present)].tolist()
        names = [str(int(label)) for label in lost if label != nodata and label not in background]
        if not names:
            return []
        return [f"no cell of the input has its centre in {counted(len(names), 'label')}: {some_of(names, 8)}"]


def _labels_in(pieces: Iterable[Array]) -> Array:
    return np.unique(np.concatenate([distinct(np.ma.compressed(piece)) for piece in pieces]))
