"""The attributes that describe a grid, and what they say once it has changed. All others hold on any grid.

They are known by their exact names, since `measurement_height` or `original_name` say nothing of the cells.
"""

import math
import posixpath
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ...base.errors import some_of
from ..description import AxisChange
from . import cf

Changes = Sequence[AxisChange]  # One for each axis of an array.

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
_DURATION = re.compile(r"PT?[\d.]+[A-Z]")  # ISO 8601's, in one unit.
_HYPERSPY_AXIS = re.compile(r"axis-(\d+)")


class Sifted(NamedTuple):
    kept: dict[str, Any]
    lost: tuple[str, ...] = ()  # In words, the attributes that no longer hold.


class _CannotMove(Exception):
    """An attribute describes the old grid in terms that the new one has no match for."""


class _Stated(NamedTuple):
    """An attribute with its numbers, the attributes beside it, and what happens to the grid."""

    value: Any
    numbers: list[float]
    beside: Mapping[str, Any]
    changes: Changes

    def axis(self, role: str) -> AxisChange:
        """The change along the axis of a role, or with no role, along the only one. An absent axis does not change."""
        if not role:
            return self.changes[0]
        return next((change for change in self.changes if change.role == role), AxisChange(role, 1, 0, 1, 1))

    @property
    def is_text(self) -> bool:
        return isinstance(self.value, str)


Rule = Callable[[_Stated], Sequence[float]]  # It gives an attribute's new numbers.


def _numbers(value: Any) -> list[float]:
    if isinstance(value, str):
        return [float(text) for text in re.findall(_NUMBER, value)]
    if isinstance(value, list | tuple) and not all(isinstance(item, int | float) for item in value):
        return []
    return cf.numbers_in(value) if np.asarray(value).dtype.kind in "iuf" else []


def _restated(old: Any, numbers: Sequence[float]) -> Any:
    """New numbers in the form of an old value. Integers stay integers where they can."""
    if isinstance(old, str):
        texts = iter(f"{number:.15g}" for number in numbers)
        return re.sub(_NUMBER, lambda _: next(texts), old)
    values = np.array(numbers, np.float64) if np.ndim(old) else np.array(numbers[0], np.float64)
    dtype = np.asarray(old).dtype
    with np.errstate(all="ignore"):
        if dtype.kind == "f" or (values.astype(dtype) == values).all():
            values = values.astype(dtype)
    if isinstance(old, np.ndarray | np.generic):
        return values[()]
    return tuple(values.tolist()) if isinstance(old, tuple) else values.tolist()


def _scaled(stated: _Stated, size: float) -> list[float]:
    """One length, which a text may repeat. The numbers in `T63` or `1/4 degree` are none."""
    if size == 1:
        return stated.numbers
    is_code = stated.is_text and re.search(r"[a-wyzA-Z]\d", stated.value) and not _DURATION.fullmatch(stated.value)
    if is_code or len(set(stated.numbers)) > 1:
        raise _CannotMove
    return [number * size for number in stated.numbers]


def _step(role: str, stated: _Stated) -> list[float]:
    return _scaled(stated, stated.axis(role).size)


def _side(stated: _Stated) -> list[float]:
    """The side of a square cell."""
    if not {"H", "W"} <= {change.role for change in stated.changes}:
        return stated.numbers
    if stated.axis("H").size != stated.axis("W").size:
        raise _CannotMove
    return _scaled(stated, stated.axis("W").size)


def _listed_axes(stated: _Stated) -> list[AxisChange]:
    """The axes that a list has a number for: all, or else the last ones apart from channels."""
    count = len(stated.numbers)
    axes = [change for change in stated.changes if count == len(stated.changes) or change.role not in "CS"]
    if count > len(axes):
        raise _CannotMove
    return axes[-count:]


def _sides(stated: _Stated) -> list[float]:
    """The size of a cell on each axis, in the array's order."""
    if stated.is_text or len(stated.numbers) == 1:
        return _side(stated)
    steps = zip(_listed_axes(stated), stated.numbers, strict=True)
    return [step * axis.size for axis, step in sorted(steps, key=lambda pair: pair[0].position)]


def _sides_in_unknown_order(stated: _Stated) -> list[float]:
    """Some programs list x first, and others last."""
    if not stated.is_text and len(stated.numbers) > 1:
        sizes = [axis.size for axis in _listed_axes(stated)]
        if sizes != sizes[::-1]:
            raise _CannotMove
    return _sides(stated)


def _sides_across_and_down(stated: _Stated) -> list[float]:
    if stated.is_text or len(stated.numbers) != 2:
        return _side(stated)
    return [step * stated.axis(role).size for step, role in zip(stated.numbers, "WH", strict=True)]


def _corner(stated: _Stated) -> list[float]:
    """Where the first voxel begins, beside a list of its sides."""
    steps = _numbers(stated.beside.get("voxel_size", stated.beside.get("resolution", ())))
    if len(stated.numbers) != len(steps) or len(steps) < 2:
        return stated.numbers
    starts = zip(_listed_axes(stated), stated.numbers, steps, strict=True)
    return [start + step * axis.edge for axis, start, step in sorted(starts, key=lambda each: each[0].position)]


def _count(role: str, stated: _Stated, extra: int = 0) -> list[float]:
    """A number that is not the length of the axis counts something else."""
    axis = stated.axis(role)
    return [axis.new_length + extra] if stated.numbers == [axis.length + extra] else stated.numbers


def _first_centre(step_name: str, stated: _Stated) -> list[float]:
    axis = stated.axis("")
    steps = _numbers(stated.beside.get(step_name, ()))
    if len(steps) != 1:
        raise _CannotMove
    return [centre + steps[0] * (axis.edge + (axis.size - 1) / 2) for centre in stated.numbers]


def _limit(role: str, stated: _Stated) -> list[float]:
    """The outermost centre or edge of an even axis. Any other limit bounds the new cells as it did the old ones."""
    axis = stated.axis(role)
    if not axis.spacing or len(stated.numbers) != 1:
        return stated.numbers
    step = axis.spacing.step
    start = axis.spacing.origin - step / 2
    for old, new in ((0, 0), (0.5, 0.5), (axis.length - 0.5, axis.new_length - 0.5), (axis.length, axis.new_length)):
        if abs((stated.numbers[0] - start) / step - old) < 0.05:
            cells = axis.edge + axis.size * new - old
            return [stated.numbers[0] + step * cells]
    return stated.numbers


def _gdal_transform(stated: _Stated) -> list[float]:
    if len(stated.numbers) != 6:
        raise _CannotMove
    x, x_across, x_down, y, y_across, y_down = stated.numbers
    across, down = stated.axis("W"), stated.axis("H")
    top = down.edge
    if down.spacing and down.spacing.step * y_down < 0:  # GDAL describes a grid that it stores bottom up as north up.
        top = down.length - down.edge - down.size * down.new_length
    x += x_across * across.edge + x_down * top
    y += y_across * across.edge + y_down * top
    return [x, x_across * across.size, x_down * down.size, y, y_across * across.size, y_down * down.size]


def _rasterio_transform(stated: _Stated) -> list[float]:
    if stated.is_text or len(stated.numbers) == 1:  # The name or number of a function of the values.
        return stated.numbers
    if len(stated.numbers) not in (6, 9):
        raise _CannotMove
    a, b, c, d, e, f, *last_row = stated.numbers
    c, a, b, f, d, e = _gdal_transform(stated._replace(numbers=[c, a, b, f, d, e]))
    return [a, b, c, d, e, f, *last_row]


def _of_each_ray(share: float, stated: _Stated) -> list[float]:
    """A radar's angle or time for each ray, at this share of the way through a window."""
    axis = stated.axis("H")
    if len(stated.numbers) != axis.length:
        return stated.numbers
    rays = np.floor(axis.edge + axis.size * np.arange(axis.new_length) + (axis.size - 1) * share)
    return [stated.numbers[int(ray)] for ray in rays.clip(0, axis.length - 1)]


def _ray_number(stated: _Stated) -> list[float]:
    axis = stated.axis("H")
    return [min(max(math.floor((ray - axis.edge) / axis.size), 0), axis.new_length - 1) for ray in stated.numbers]


def _while_the_start_stays(role: str, stated: _Stated) -> list[float]:
    if stated.axis(role).edge:
        raise _CannotMove
    return stated.numbers


def _while_the_extent_stays(stated: _Stated) -> list[float]:
    for axis in map(stated.axis, "HW"):
        if axis.edge or not math.isclose(axis.size * axis.new_length, axis.length):
            raise _CannotMove
    return stated.numbers


def _while_the_plane_stays(stated: _Stated) -> list[float]:
    if not all(stated.axis(role).is_identity for role in "HW"):
        raise _CannotMove
    return stated.numbers


def _named(*rows: tuple[str, Rule]) -> dict[str, Rule]:
    return {name: rule for names, rule in rows for name in names.split()}


_OF_AN_ARRAY = _named(
    # ACDD, CMIP and the products of satellites
    ("geospatial_lon_resolution longitude_resolution lon_resolution LongitudeResolution", partial(_step, "W")),
    ("geospatial_lat_resolution latitude_resolution lat_resolution LatitudeResolution", partial(_step, "H")),
    ("longitude_step LonGridSpacing", partial(_step, "W")),
    ("latitude_step LatGridSpacing", partial(_step, "H")),
    ("geospatial_vertical_resolution", partial(_step, "Z")),
    ("time_coverage_resolution", partial(_step, "T")),
    ("geospatial_lon_min geospatial_lon_max westernmost_longitude easternmost_longitude", partial(_limit, "W")),
    ("geospatial_lat_min geospatial_lat_max southernmost_latitude northernmost_latitude", partial(_limit, "H")),
    ("sw_point_longitude Westernmost_Easting Easternmost_Easting", partial(_limit, "W")),
    ("sw_point_latitude Southernmost_Northing Northernmost_Northing", partial(_limit, "H")),
    ("nominal_resolution spatial_resolution spatialResolution grid_resolution grid_spacing cellsize", _side),
    ("number_of_columns N_COLS NC NCOLS ncols nx NX width", partial(_count, "W")),
    ("number_of_lines N_LINES NL NROWS nrows ny NY", partial(_count, "H")),
    ("CFAC LFAC COFF LOFF XGEO_UP_LEFT YGEO_UP_LEFT XGEO_LOW_RIGHT YGEO_LOW_RIGHT", _while_the_plane_stays),
    # GDAL and rasterio
    ("GeoTransform geotransform GEOTRANSFORM_GDAL_TABLE", _gdal_transform),
    ("transform", _rasterio_transform),
    ("res", _sides_across_and_down),
    # WRF and the I/O API of air quality models
    ("DX dx XCELL", partial(_step, "W")),
    ("DY dy YCELL", partial(_step, "H")),
    ("WEST-EAST_PATCH_END_UNSTAG", partial(_count, "W")),
    ("SOUTH-NORTH_PATCH_END_UNSTAG", partial(_count, "H")),
    ("WEST-EAST_GRID_DIMENSION WEST-EAST_PATCH_END_STAG", partial(_count, "W", extra=1)),
    ("SOUTH-NORTH_GRID_DIMENSION SOUTH-NORTH_PATCH_END_STAG", partial(_count, "H", extra=1)),
    ("XORIG", partial(_while_the_start_stays, "W")),
    ("YORIG", partial(_while_the_start_stays, "H")),
    # Microscopy
    ("voxel_size resolution element_size_um", _sides),
    ("pixel_size pixelsize spacing", _sides_in_unknown_order),
    ("offset", _corner),
    ("affine", _while_the_plane_stays),
    # Weather radars, in ODIM
    ("rscale xscale", partial(_step, "W")),
    ("yscale", partial(_step, "H")),
    ("nbins xsize", partial(_count, "W")),
    ("nrays ysize", partial(_count, "H")),
    ("rstart", partial(_while_the_start_stays, "W")),
    ("a1gate", _ray_number),
    ("startazA startazT startelA startelT startT", partial(_of_each_ray, 0)),
    ("stopazA stopazT stopelA stopelT stopT", partial(_of_each_ray, 1)),
    ("elangles", partial(_of_each_ray, 0.5)),
    ("LL_lon LL_lat UL_lon UL_lat UR_lon UR_lat LR_lon LR_lat", _while_the_extent_stays),
)
_OF_A_MAPPING = _named(("GeoTransform", _gdal_transform))
_OF_A_COORDINATE = _named(
    ("resolution step spacing meters_between_gates", partial(_step, "")),
    ("meters_to_center_of_first_gate", partial(_first_centre, "meters_between_gates")),
)
_OF_A_HYPERSPY_AXIS = _named(
    ("scale", partial(_step, "")), ("size", partial(_count, "")), ("offset", partial(_first_centre, "scale"))
)


def _without(attributes: Mapping[str, Any], stale: Sequence[str]) -> Sifted:
    lost = (f"the attributes of the old grid ({some_of(stale, 8)})",) if stale else ()
    return Sifted(cf.without(attributes, *stale), lost)


def _applied(rules: Mapping[str, Rule], attributes: Mapping[str, Any], changes: Changes) -> Sifted:
    kept = dict(attributes)
    stale = []
    for key in filter(rules.__contains__, attributes if _has_changed(changes) else ()):
        stated = _Stated(attributes[key], _numbers(attributes[key]), attributes, changes)
        if not stated.numbers or not all(map(math.isfinite, stated.numbers)):
            continue
        try:
            numbers = rules[key](stated)
        except _CannotMove:
            stale.append(key)
            continue
        if numbers != stated.numbers:
            kept[key] = _restated(stated.value, numbers)
    return _without(kept, stale)


def _has_changed(changes: Changes) -> bool:
    return not all(change.is_identity and change.position == axis for axis, change in enumerate(changes))


def _without_summaries(attributes: Mapping[str, Any]) -> dict[str, Any]:
    return cf.without(attributes, *cf.SUMMARIES)


def moved(attributes: Mapping[str, Any], changes: Changes) -> Sifted:
    """The attributes of an array, or of its dataset, on the new grid."""
    return _applied(_OF_AN_ARRAY, _without_summaries(attributes) if _has_changed(changes) else attributes, changes)


def moved_of_coordinate(attributes: Mapping[str, Any], axes: Sequence[int], changes: Changes) -> Sifted:
    """The attributes of a coordinate along these axes of an array. A grid mapping has no axes."""
    if not axes:
        return _applied(_OF_A_MAPPING, attributes, changes)
    if all(changes[axis].is_identity for axis in axes):
        return Sifted(dict(attributes))
    if len(axes) > 1:
        return moved(attributes, [changes[axis] for axis in axes])
    return _applied(_OF_A_COORDINATE, _without_summaries(attributes), [changes[axes[0]]])


def _changes_near(group: str, changes_by_path: Mapping[str, Changes]) -> Changes:
    """The grid that a group speaks of: the commonest among the arrays in it, or else in the nearest group above."""
    prefix = f"{group}/" if group else ""
    inside = [tuple(changes) for path, changes in changes_by_path.items() if path.startswith(prefix)]
    if not inside:
        return _changes_near(posixpath.dirname(group), changes_by_path) if group else ()
    counts = Counter(inside)
    return max(counts, key=lambda changes: (sum(not change.is_identity for change in changes), counts[changes]))


def moved_of_groups(
    groups: Mapping[str, Mapping[str, Any]], changes_by_path: Mapping[str, Changes]
) -> dict[str, Sifted]:
    """The attributes of each group of a file, once the arrays at these paths have changed."""
    results = {}
    for group, attributes in groups.items():
        folder, name = posixpath.split(group)
        hyperspy_axis = _HYPERSPY_AXIS.fullmatch(name)
        if hyperspy_axis:
            axis = int(hyperspy_axis[1])
            changes = changes_by_path.get(posixpath.join(folder, "data"), ())[axis : axis + 1]
            results[group] = _applied(_OF_A_HYPERSPY_AXIS, attributes, changes)
        elif _OF_AN_ARRAY.keys().isdisjoint(attributes):
            results[group] = Sifted(dict(attributes))
        else:
            results[group] = _applied(_OF_AN_ARRAY, attributes, _changes_near(group, changes_by_path))
    return results


def without_grid(attributes: Mapping[str, Any]) -> Sifted:
    """The attributes of a result that has no one grid, such as the crops of several boxes."""
    stale = [key for key, value in attributes.items() if key in _OF_AN_ARRAY and _numbers(value)]
    if "offset" in stale and len(_numbers(attributes["offset"])) == 1:  # That of the values.
        stale.remove("offset")
    return _without(_without_summaries(attributes), stale)
