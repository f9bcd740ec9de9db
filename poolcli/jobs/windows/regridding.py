"""The windows that put a result on the grid of another file."""

import math
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from ...base import units
from ...base.errors import PoolError
from ...formats.description import Bounds, Coordinate
from ...formats.georeference import Georeference
from ...formats.grid import systems_differ
from ...formats.header import Array, Header
from ...formats.meaning import cf, grids
from ...formats.protocol import Source
from ...formats.reading import described
from ...planning.layout import letters_for, roles
from ...planning.places import GridAxis, TargetGrid
from ...planning.windows import Listed, Windows
from ..sizes import edges_around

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
    centres = coordinate.values.astype(np.float64)
    bounds = coordinate.bounds
    if spacing := grids.even(coordinate):
        centres = spacing.origin + spacing.step * np.arange(len(centres))
    if len(centres) < 2 or not ((np.diff(centres) > 0).all() or (np.diff(centres) < 0).all()):
        raise PoolError(f"the coordinate {coordinate.name} neither rises nor falls, so it makes no grid")
    edges = edges_around(centres)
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
    wkt = georeference.wkt
    is_geographic = georeference.is_geographic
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
    differ = mine.wkt and theirs.wkt and systems_differ(mine, theirs)
    are_plain_degrees = all(
        not place.wkt or place.system.to_dict().get("proj") == "longlat" for place in (mine, theirs)
    )
    if plane.is_geographic != grid.is_geographic or (differ and not are_plain_degrees):
        systems = [
            place.crs or ("degrees" if flag else "an unnamed system")
            for place, flag in ((theirs, grid.is_geographic), (mine, plane.is_geographic))
        ]
        raise PoolError(f"--grid {grid} lies in {systems[0]}, and the input in {systems[1]}", _REPROJECT)


class _Run(NamedTuple):
    """Cells of an axis that follow each other, with their edges as the grid counts."""

    cells: range
    edges: Array


def _runs(axis: _Axis, edges: Array, is_longitude: bool) -> list[_Run]:
    """The cells that a grid covers. Longitudes that it counts from elsewhere may come in two runs."""
    whole = range(len(axis.centres))
    noise = _NOISE * np.abs(np.diff(axis.edges)).min()
    runs = []
    for shift in (-360, 0, 360) if is_longitude else (0,):
        shifted = axis.edges + shift
        lows, highs = np.minimum(shifted[:-1], shifted[1:]), np.maximum(shifted[:-1], shifted[1:])
        covered = np.flatnonzero((highs > edges.min() + noise) & (lows < edges.max() - noise))
        if covered.size:
            cells = whole[covered[0] : covered[-1] + 1]
            runs.append(_Run(cells, shifted[cells.start : cells.stop + 1]))
    if not runs:
        raise PoolError("--grid lies outside the input")
    if len(runs) == 1:
        return [_Run(whole, axis.edges + (runs[0].edges[0] - axis.edges[runs[0].cells.start]))]
    if abs(axis.edges[-1] - axis.edges[0]) > 360 + len(whole) * noise:
        raise PoolError("the longitudes of the input go more than once round the earth", "cut the doubled ones off")
    return runs if axis.edges[-1] > axis.edges[0] else runs[::-1]


def _places(runs: list[_Run], edges: Array) -> Array:
    """Where these edges lie among the cells of the runs, and beyond them. The gap between two runs has no cells."""
    sign = np.sign(edges[-1] - edges[0])
    known = np.maximum.accumulate(sign * np.concatenate([run.edges for run in runs]))
    sought = sign * edges
    starts = np.cumsum([0, *(len(run.cells) for run in runs)])
    numbers = np.concatenate([start + np.arange(len(run.edges)) for start, run in zip(starts, runs, strict=False)])
    before = np.minimum(sought - known[0], 0) / (known[1] - known[0])
    after = np.maximum(sought - known[-1], 0) / (known[-1] - known[-2])
    return np.asarray(np.interp(sought, known, numbers) + before + after)


def _in_parts(places: Array) -> tuple[tuple[int, ...], int]:
    """Edges as whole numbers of the fewest parts of a cell that give them but for rounding."""
    fractions = [Fraction(place).limit_denominator(_FEW_PARTS) for place in (places[0], places[1] - places[0])]
    few = math.lcm(*(fraction.denominator for fraction in fractions))
    parts = next(
        (n for n in (1, few) if n <= _FEW_PARTS and np.abs(places - np.rint(places * n) / n).max() < _NOISE / n), _PARTS
    )
    return tuple(np.rint(places * parts).astype(np.int64).tolist()), parts


class Placing(NamedTuple):
    windows: Windows
    order: list[int] | None  # The cells as the windows take them, if that is not how they lie.


def _placing(axis: _Axis, wanted: GridAxis, is_longitude: bool) -> Placing:
    centres, edges = map(np.array, wanted)
    if (edges[-1] > edges[0]) != (axis.edges[-1] > axis.edges[0]):  # The result runs as the input does.
        centres, edges = centres[::-1], edges[::-1]
    runs = _runs(axis, edges, is_longitude)
    step = (axis.edges[-1] - axis.edges[0]) / len(axis.centres)
    size = (edges[-1] - edges[0]) / len(centres)
    is_even = np.abs(np.diff(edges) - size).max() < _EVEN * abs(size)
    if not (is_even or axis.coordinate):
        raise PoolError("a raster cannot lie on an uneven grid", "write the input as .nc first, with max -k 1")
    listed = Listed(
        *_in_parts(_places(runs, edges)),
        coordinate=axis.coordinate.name if axis.coordinate else None,
        centres=tuple((centres / axis.metres).tolist()),
        bounds=tuple(zip((edges[:-1] / axis.metres).tolist(), (edges[1:] / axis.metres).tolist(), strict=True)),
        even=(float(size / step), float((edges[0] - axis.edges[0]) / step)) if is_even else None,
    )
    order = [cell for run in runs for cell in run.cells]
    return Placing(Windows.between(len(order), listed), order if len(runs) > 1 else None)


def placings(header: Header, grid: TargetGrid) -> dict[int, Placing]:
    """For each horizontal axis that says where its cells lie."""
    plane = _plane(header)
    if plane.axes:
        _require_one_system(plane, grid)
    wanted = {"H": grid.rows, "W": grid.columns}
    return {
        axis.position: _placing(axis, wanted[role], role == "W" and grid.is_geographic)
        for role, axis in plane.axes.items()
    }


def with_column_bounds(source: Source) -> Source:
    """Once its columns are reordered, their neighbours no longer tell how wide they are."""
    axis = _plane(source.header).axes["W"]
    meta = source.header.meta
    columns = axis.coordinate
    if not columns or columns.bounds:
        return source
    bounds = Bounds(f"{columns.name}_bnds", "bnds", np.column_stack([axis.edges[:-1], axis.edges[1:]]), {}, "bounds")
    coordinates = [columns._replace(bounds=bounds) if other is columns else other for other in meta.coordinates]
    return described(source, replace(meta, coordinates=coordinates))
