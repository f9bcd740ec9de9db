"""The windows that put a result on the grid of another file."""

import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from ...base import units
from ...base.errors import PoolError
from ...formats.description import Coordinate
from ...formats.georeference import Georeference
from ...formats.header import Array, Header
from ...formats.meaning import cf, grids
from ...planning.layout import letters_for, roles
from ...planning.places import GridAxis, TargetGrid
from ...planning.windows import Listed, Windows

_PARTS = 1 << 20  # Of a cell, unless fewer give the edges.
_FEW_PARTS = 1000
_NOISE = 1e-4  # Of a cell. Coordinates in float32 are no better.
_EVEN = 1e-3
_REPROJECT = "poolcli does not reproject; gdalwarp does"


class _Axis(NamedTuple):
    position: int
    centres: Array
    edges: Array
    coordinate: Coordinate | None = None
    metres: float = 1  # For each unit of that coordinate, in those of the system.


class _Plane(NamedTuple):
    axes: dict[str, _Axis]  # By H and W.
    wkt: str | None
    is_geographic: bool


def _listed_axis(coordinate: Coordinate, factor: float) -> _Axis:
    centres, bounds = coordinate.values.astype(np.float64), coordinate.bounds
    if spacing := grids.even(coordinate):
        centres = spacing.origin + spacing.step * np.arange(len(centres))
    if len(centres) < 2 or not ((np.diff(centres) > 0).all() or (np.diff(centres) < 0).all()):
        raise PoolError(f"the coordinate {coordinate.name} neither rises nor falls, so it makes no grid")
    middles = (centres[:-1] + centres[1:]) / 2
    edges = np.concatenate([[2 * centres[0] - middles[0]], middles, [2 * centres[-1] - middles[-1]]])
    if bounds and bounds.values.shape[1:] == (2,) and not spacing:
        ends = np.sort(bounds.values.astype(np.float64))[:, :: 1 if centres[1] > centres[0] else -1]
        edges = np.append(ends[:, 0], ends[-1, 1])
    return _Axis(coordinate.axes[0], centres * factor, edges * factor, coordinate, factor)


def _plane(header: Header) -> _Plane:
    meta = header.meta
    names = meta.axis_names or ()
    letters = roles(header.axes or letters_for(names, needs_plane=False) or "")
    positions = {role: letters.index(role) for role in "HW" if role in letters}
    georeference = grids.as_grid(header).meta.georeference or Georeference()
    wkt, is_geographic = georeference.wkt, georeference.is_geographic
    axes = {}
    for coordinate in meta.coordinates:
        for role, position in positions.items():
            if coordinate.axes == (position,) and coordinate.name == names[position]:
                length = units.find(str(coordinate.attributes.get(cf.UNIT, "")), is_time=False)
                is_scaled = length and not is_geographic and length.short != "ft"
                factor = length.size / (georeference.metres_per_unit or 1) if length and is_scaled else 1
                axes[role] = _listed_axis(coordinate, factor)
                is_geographic |= not wkt and (
                    cf.is_geographic(coordinate.attributes) or coordinate.name in ("lat", "lon")
                )
    if not axes and (transform := georeference.transform):
        if transform.x_down or transform.y_across:
            raise PoolError("the grid is rotated", _REPROJECT)
        for role, corner, step in (("H", transform.y, transform.y_down), ("W", transform.x, transform.x_across)):
            edges = corner + step * np.arange(header.shape[positions[role]] + 1)
            axes[role] = _Axis(positions[role], edges[:-1] + step / 2, edges)
    return _Plane(axes, wkt, is_geographic)


def target_grid(name: str, header: Header) -> TargetGrid:
    plane = _plane(header)
    if len(plane.axes) < 2:
        raise PoolError(f"--grid {name} has neither a georeference nor a coordinate for its rows and columns")
    rows, columns = (
        GridAxis(tuple(axis.centres.tolist()), tuple(axis.edges.tolist())) for axis in map(plane.axes.__getitem__, "HW")
    )
    return TargetGrid(name, rows, columns, plane.wkt, plane.is_geographic)


def _require_one_system(plane: _Plane, grid: TargetGrid) -> None:
    mine, theirs = Georeference(wkt=plane.wkt), Georeference(wkt=grid.wkt)
    differ = mine.wkt and theirs.wkt and mine.system != theirs.system and mine.crs != theirs.crs
    are_plain_degrees = all(
        not place.wkt or place.system.to_dict().get("proj") == "longlat" for place in (mine, theirs)
    )
    if plane.is_geographic != grid.is_geographic or (differ and not are_plain_degrees):
        systems = [
            place.crs or ("degrees" if flag else "an unnamed system")
            for place, flag in ((theirs, grid.is_geographic), (mine, plane.is_geographic))
        ]
        raise PoolError(f"--grid {grid} lies in {systems[0]}, and the input in {systems[1]}", _REPROJECT)


def _turns(axis: _Axis, edges: Array) -> float:
    """What brings a grid's longitudes to those of the input."""

    def shared(shift: float) -> float:
        return float(min(axis.edges.max(), edges.max() + shift) - max(axis.edges.min(), edges.min() + shift))

    best, second = sorted((0, -360, 360), key=shared, reverse=True)[:2]
    if shared(second) > _EVEN * np.abs(np.diff(axis.edges)).min():
        west, east = edges.min(), edges.max()
        raise PoolError(
            f"the longitudes of --grid run from {west:g} to {east:g}, and so cross the edge of the input's",
            f"turn the input to those first, as with gdalwarp -te {west:g} ... or cdo sellonlatbox",
        )
    return best


def _in_parts(places: Array) -> tuple[tuple[int, ...], int]:
    """Edges as whole numbers of the fewest parts of a cell that give them but for rounding."""
    fractions = [Fraction(place).limit_denominator(_FEW_PARTS) for place in (places[0], places[1] - places[0])]
    few = math.lcm(*(fraction.denominator for fraction in fractions))
    parts = next(
        (n for n in (1, few) if n <= _FEW_PARTS and np.abs(places - np.rint(places * n) / n).max() < _NOISE / n), _PARTS
    )
    return tuple(np.rint(places * parts).astype(np.int64).tolist()), parts


def _windows(axis: _Axis, wanted: GridAxis, is_longitude: bool) -> Windows:
    centres, edges = map(np.array, wanted)
    if (edges[-1] > edges[0]) != (axis.edges[-1] > axis.edges[0]):  # The result runs as the input does.
        centres, edges = centres[::-1], edges[::-1]
    sign, length = np.sign(axis.edges[-1] - axis.edges[0]), len(axis.centres)
    known, sought = sign * axis.edges, sign * (edges + (_turns(axis, edges) if is_longitude else 0))
    places = np.interp(sought, known, np.arange(length + 1))
    places += np.minimum(sought - known[0], 0) / (known[1] - known[0]) + np.maximum(sought - known[-1], 0) / (
        known[-1] - known[-2]
    )
    if places[-1] <= 0 or places[0] >= length:
        raise PoolError("--grid lies outside the input")
    size = (places[-1] - places[0]) / len(centres)
    is_even = np.abs(np.diff(places) - size).max() < _EVEN * size
    if not (is_even or axis.coordinate):
        raise PoolError("a raster cannot lie on an uneven grid", "write the input as .nc first, with max -k 1")
    step = (axis.edges[-1] - axis.edges[0]) / length
    listed = Listed(
        *_in_parts(places),
        coordinate=axis.coordinate.name if axis.coordinate else None,
        centres=tuple((centres / axis.metres).tolist()),
        bounds=tuple(zip((edges[:-1] / axis.metres).tolist(), (edges[1:] / axis.metres).tolist(), strict=True)),
        even=(float(size), float((edges[0] - axis.edges[0]) / step)) if is_even else None,
    )
    return Windows.between(length, listed)


def windows_onto(header: Header, grid: TargetGrid) -> dict[int, Windows]:
    """The windows of each horizontal axis that says where its cells lie."""
    plane = _plane(header)
    if plane.axes:
        _require_one_system(plane, grid)
    wanted = {"H": grid.rows, "W": grid.columns}
    return {
        axis.position: _windows(axis, wanted[role], role == "W" and grid.is_geographic)
        for role, axis in plane.axes.items()
    }
