"""The sizes of an input's cells: their areas, thicknesses and durations.

Each function gives factors, which are arrays that can be broadcast to the input and whose product is the size.
"""

from collections.abc import Sequence

import numpy as np

from ..formats.description import Coordinate, Description
from ..formats.header import Array, Header
from ..formats.meaning import cf, grids
from ..planning.layout import find
from ..planning.windows import Windows

_EARTH_RADIUS = 6_371_000.0  # In metres, as CDO takes it.
_ALIKE = 1e-3  # Cells whose sizes differ by no more than this share count alike.
_POLE = 90.001  # In degrees, with room for rounding.
_LEAST_FILL = 1000  # A larger latitude is a fill value.
_USUAL_NAMES = {"y": ("lat", "latitude", "nav_lat", "xlat"), "x": ("lon", "longitude", "nav_lon", "xlong")}


def placed(values: Array, axes: Sequence[int], rank: int) -> Array:
    """Values that lie along these axes of an input, with a size of 1 on its others."""
    ordered = values.transpose(np.argsort(axes))
    return np.expand_dims(ordered, tuple(axis for axis in range(rank) if axis not in axes))


def _degrees_per_unit(coordinate: Coordinate) -> float | None:
    unit = str(coordinate.attributes.get(cf.UNIT, "degrees")).lower()
    return 1 if unit.startswith("deg") else 180 / np.pi if unit.startswith("rad") else None


def angles(meta: Description, direction: str) -> list[Coordinate]:
    """The latitudes, for the direction y, or the longitudes, in degrees. Those of an axis come first."""
    chosen = []
    for coordinate in meta.coordinates:
        attributes = coordinate.attributes
        scale = _degrees_per_unit(coordinate)
        is_stated = cf.direction(attributes) == direction and str(attributes.get(cf.UNIT)).startswith("deg")
        is_named = (
            coordinate.name.lower() in _USUAL_NAMES[direction]
            or attributes.get("standard_name") in _USUAL_NAMES[direction]
        )
        if not (scale and (is_stated or is_named) and coordinate.axes and coordinate.values.dtype.kind in "iuf"):
            continue
        factor, offset = (
            cf.numbers_in(attributes.get(key, usual))[0] for key, usual in ((cf.FACTOR, 1), (cf.OFFSET, 0))
        )
        values = (coordinate.values.astype(np.float64) * factor + offset) * scale
        bounds = coordinate.bounds
        bounds = bounds and bounds._replace(values=bounds.values.astype(np.float64) * scale)
        sizes = np.abs(values)
        passes_a_pole = ((sizes > _POLE) & (sizes < _LEAST_FILL)).any()
        if direction == "x" or not passes_a_pole:
            chosen.append(coordinate._replace(values=values, bounds=bounds))
    return sorted(chosen, key=lambda coordinate: len(coordinate.axes))


def edges_around(centres: Array) -> Array:
    """Edges halfway between these centres, and as far beyond the outer ones. A lone cell is 1 wide."""
    if len(centres) < 2:
        return np.concatenate([centres - 0.5, centres + 0.5])
    middles = (centres[:-1] + centres[1:]) / 2
    return np.concatenate([[2 * centres[0] - middles[0]], middles, [2 * centres[-1] - middles[-1]]])


def _edges(coordinate: Coordinate) -> Array:
    """The two edges of each cell: its bounds, or else halfway to its neighbours."""
    if coordinate.bounds and coordinate.bounds.values.shape[-1] == 2:
        return coordinate.bounds.values
    edges = edges_around(np.unwrap(coordinate.values, period=360))
    return np.column_stack([edges[:-1], edges[1:]])


def _heights(edges: Array) -> Array:
    """The area of each row, for each radian of its width."""
    sines = np.sin(np.radians(np.clip(edges, -90, 90)))
    return np.asarray(_EARTH_RADIUS**2 * np.abs(sines[:, 1] - sines[:, 0]))


def _widths(edges: Array) -> Array:
    widths = np.abs(edges[:, 1] - edges[:, 0])
    return np.asarray(np.radians(np.where((widths > 180) & (widths < 360), 360 - widths, widths)))


def _polygon_areas(latitudes: Array, longitudes: Array) -> Array:
    """Those of cells with these corners, whose sides are great circles. They are cut into triangles."""
    north, east = np.radians(latitudes), np.radians(longitudes)
    points = np.stack([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)], axis=-1)
    first = points[..., 0, :]
    excess = np.zeros(latitudes.shape[:-1])
    for corner in range(1, latitudes.shape[-1] - 1):
        second, third = points[..., corner, :], points[..., corner + 1, :]
        volume = np.vecdot(first, np.cross(second - first, third - first))
        excess += 2 * np.arctan2(
            volume, 1 + np.vecdot(first, second) + np.vecdot(second, third) + np.vecdot(third, first)
        )
    return np.asarray(_EARTH_RADIUS**2 * np.abs(np.nan_to_num(excess)))


def _is_an_axis(coordinate: Coordinate, others: Sequence[Coordinate]) -> bool:
    """The latitudes and longitudes of a list of places share their one dimension."""
    if len(coordinate.axes) > 1 or any(other.axes == coordinate.axes for other in others):
        return False
    steps = np.diff(np.unwrap(coordinate.values, period=360))
    return bool((steps > 0).all() or (steps < 0).all())


def areas_on_earth(header: Header, layout: str) -> list[Array]:
    """In square metres on a sphere, by the latitudes or the corners of the cells. Without those, there are none."""
    meta = header.meta
    rank = len(header.shape)
    latitudes, longitudes = angles(meta, "y"), angles(meta, "x")
    if rows := next((latitude for latitude in latitudes if _is_an_axis(latitude, longitudes)), None):
        factors = [placed(_heights(_edges(rows)), rows.axes, rank)]
        if columns := next((longitude for longitude in longitudes if _is_an_axis(longitude, latitudes)), None):
            factors.append(placed(_widths(_edges(columns)), columns.axes, rank))
        return factors
    for latitude, longitude in zip(latitudes, longitudes, strict=False):
        if (
            latitude.bounds
            and longitude.bounds
            and latitude.axes == longitude.axes
            and latitude.bounds.values.shape[-1] > 2
        ):
            return [placed(_polygon_areas(latitude.bounds.values, longitude.bounds.values), latitude.axes, rank)]
    georeference = meta.georeference
    axis = find(layout, "H")
    transform = georeference and georeference.transform
    if not (georeference and transform and axis >= 0 and not transform.y_across and georeference.is_geographic):
        return []
    edges = transform.y + transform.y_down * np.arange(header.shape[axis] + 1)
    if np.abs(edges[:-1] + edges[1:]).max() > 180.002:  # These are no latitudes, whatever the file says.
        return []
    heights = _heights(np.column_stack([edges[:-1], edges[1:]]))
    return [placed(heights * np.radians(transform.cell_size[0]), [axis], rank)]


def lengths(header: Header) -> dict[int, Array]:
    """The thickness or duration of the cells on each axis that has bounds."""
    meta = header.meta
    by_axis = {}
    for coordinate in meta.coordinates:
        bounds = coordinate.bounds
        # The bounds of a climatology span all its years, and say nothing of how long its months are.
        if (
            not bounds
            or bounds.key != "bounds"
            or bounds.values.shape[1:] != (2,)
            or bounds.values.dtype.kind not in "iuf"
        ):
            continue
        axis = coordinate.axes[0] if coordinate.axes else -1
        widths = np.abs(bounds.values[:, 1] - bounds.values[:, 0].astype(np.float64))
        if (
            meta.axis_names
            and meta.axis_names[axis] == coordinate.name
            and (widths > 0).all()
            and np.isfinite(widths).all()
        ):
            by_axis[axis] = placed(widths, [axis], len(header.shape))
    return by_axis


def unsized_latitudes(header: Header) -> Array | None:
    """The latitudes of a curved grid whose file gives no way to know its areas. On a projection they are near alike."""
    meta = header.meta
    curved = next((latitude for latitude in angles(meta, "y") if len(latitude.axes) == 2), None)
    if curved is None or "grid_mapping" in meta.attributes:
        return None
    along = (coordinate for coordinate in meta.coordinates if coordinate.axes == curved.axes[:1])
    if any((spacing := grids.even(coordinate)) and spacing.unit in ("m", "km") for coordinate in along):
        return None
    return placed(np.where(np.abs(curved.values) > _POLE, np.nan, curved.values), curved.axes, len(header.shape))


def differ_within(factor: Array, windows: Sequence[Windows]) -> bool:
    """Whether any window holds cells of different sizes. One without a size has no values either."""
    sizes = np.where(factor > 0, factor, np.nan)
    for axis, along in enumerate(windows):
        if factor.shape[axis] == 1 or along.kernel == 1:
            continue
        spans = (along.reads(slice(index, index + 1)) for index in range(along.count))
        # Between two windows, reduceat makes a value that is of no use. It needs a cell after the last.
        ends = [end for span in spans if span.stop > span.start for end in (span.start, span.stop)]
        longer = np.concatenate([sizes, sizes.take([-1], axis)], axis)
        largest, least = (
            np.moveaxis(extreme.reduceat(longer, ends, axis), axis, 0)[::2] for extreme in (np.fmax, np.fmin)
        )
        if (largest - least > _ALIKE * largest).any():
            return True
    return False
