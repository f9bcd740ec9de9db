"""Where an input's cells lie in its companion, by their affines, georeferences, coordinates or spacings."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ..base.errors import PoolError
from ..base.units import DEGREES, Length, find
from ..formats.description import Coordinate
from ..formats.georeference import Georeference, Transform
from ..formats.grid import Grid, is_placeholder, other_system
from ..formats.header import Array, Header
from ..formats.meaning import cf, grids
from ..formats.meaning.date_texts import iso_dates
from ..planning.layout import spacing_roles
from . import sizes
from .lookups import Lookup, Ruler

Lookups = dict[int, Lookup]  # By the axis of the companion.
RESAMPLE = "resample them to the grid of the input"
_ROTATED = "degrees about another pole"
_FULL_CIRCLE = 360
_NO_DRIFT = 0.01  # Of a cell, over a whole axis.
_SAME_DEGREES = 1e-4


class _Line(NamedTuple):
    """The positions of the cells along one axis."""

    centres: Array
    step: float
    unit: Length  # What a difference of 1 means.
    is_placed: bool = True  # Otherwise only the step is known.
    bounds: Array | None = None


def lookups_of(what: str, companion: Header, image: Header, layout: str) -> Lookups:
    """For each axis of the companion on which both files state places. Its other axes go by their index."""
    mine, theirs = Grid.of(companion), Grid.of(image, layout)
    if systems := other_system(mine.header, theirs.header):
        raise _other_system(what, systems)
    if (_has_affine(mine) or _has_affine(theirs)) and _affine(mine) is not None and _affine(theirs) is not None:
        lookups = _in_a_volume(what, mine, theirs)
    elif _has_affine(mine) or _has_affine(theirs):  # The other file does not say which way its axes run.
        lookups = {}
    elif _is_tilted(mine) or _is_tilted(theirs):
        lookups = _on_a_tilted_map(what, mine, theirs)
    else:
        lookups = _axis_by_axis(what, mine, theirs)
        if not any(mine.axes[axis].role in ("H", "W") for axis in lookups):
            lookups = _on_a_curved_grid(what, mine, theirs, lookups) | lookups
    if any(lookup.misses_all for lookup in lookups.values()):
        raise PoolError(f"the {what} lie elsewhere: they cover no cell of the input")
    return lookups


def _other_system(what: str, words: str) -> PoolError:
    return PoolError(
        f"the {what} have another coordinate system: {words}",
        "poolcli does not reproject; gdalwarp -r near -t_srs does that",
    )


def _axis_of(grid: Grid, role: str) -> int | None:
    return next((number for number, axis in enumerate(grid.axes) if axis.role == role), None)


def _by_order(indices: Array, length: int, axis: int, rank: int) -> Lookup:
    return Lookup((axis,), [sizes.placed(indices, [axis], rank)], Ruler.of(np.arange(float(length))))


def _by_matrices(
    mine: Array, theirs: Array, lengths: Mapping[int, int], axes: Sequence[int], shape: Sequence[int]
) -> Lookups:
    """Each matrix takes indices to places. `lengths` has the companion's axes in its order, and `axes` the input's."""
    matrix = np.linalg.solve(mine, theirs)
    slopes = np.abs(matrix[: len(lengths), : len(axes)])
    steps = slopes.max(axis=1)
    matters = slopes * [shape[axis] for axis in axes] > _NO_DRIFT * np.minimum(steps, 1)[:, None]
    matters |= (slopes == slopes.max(axis=0)) | (slopes == steps[:, None])
    lookups = {}
    for row, (stored, length) in enumerate(lengths.items()):
        used = {axis: matrix[row, column] for column, axis in enumerate(axes) if matters[row, column]}
        terms = [sizes.placed(slope * np.arange(shape[axis]), [axis], len(shape)) for axis, slope in used.items()]
        terms[0] += matrix[row, -1]
        side = np.sign(max(mine[:-1, row], key=abs))
        ruler = Ruler.of(np.arange(float(length)), side=side).for_steps_of(steps[row])
        lookups[stored] = Lookup(tuple(used), terms, ruler)
    return lookups


def _has_affine(grid: Grid) -> bool:
    world = grid.header.meta.world
    return bool(world and world.affine)


def _has_position(grid: Grid) -> bool:
    """If one side of the plane has a position, an origin of 0 on another axis is one too."""
    return any(axis.stated.is_placed for axis in grid.axes if axis.stated and axis.role in ("H", "W"))


def _affine(grid: Grid) -> Array | None:
    """That of the file, or the one that its spacing and position amount to."""
    meta = grid.header.meta
    if meta.world and meta.world.affine:
        return np.reshape(meta.world.affine, (4, 4))
    if not _has_position(grid):
        return None
    affine = np.eye(4)
    for row, role in enumerate("WHZ"):
        if spacing := meta.spacing.get(role):
            affine[row, row] = spacing.step
            affine[row, 3] = spacing.origin
    return affine


def _in_a_volume(what: str, own: Grid, wanted: Grid) -> Lookups:
    companion = own.header
    image = wanted.header
    mine = _affine(own)
    theirs = _affine(wanted)
    assert mine is not None and theirs is not None
    stored, axes = (
        [roles.index(role) for role in "WHZ" if role in roles]
        for roles in (spacing_roles(header.axes or "") for header in (companion, image))
    )
    if len(stored) != len(axes) or not (np.linalg.det(mine) and np.linalg.det(theirs)):
        return {}
    my_unit, their_unit = (
        find(spacing.unit, is_time=False) if (spacing := header.meta.spacing.get("W")) else None
        for header in (companion, image)
    )
    if my_unit and their_unit:
        mine[:3] *= my_unit.size / their_unit.size
    off_the_plane = np.linalg.solve(mine, theirs)[len(axes) : 3, [*range(len(axes)), 3]]
    if not np.allclose(off_the_plane, 0, atol=1e-3):
        return {}
    lookups = _by_matrices(mine, theirs, {axis: companion.shape[axis] for axis in stored}, axes, image.shape)
    if all(lookup.has_same_cells for lookup in lookups.values()):
        return lookups
    spaces = [header.meta.world.space if header.meta.world else "" for header in (companion, image)]
    if all(spaces) and spaces[0] != spaces[1]:
        raise PoolError(
            f"the {what} have another coordinate system: {spaces[0]} space, and not {spaces[1]} space",
            "register one to the other; if that is done, give both the same sform_code",
        )
    has_same_shape = [companion.shape[axis] for axis in stored] == [image.shape[axis] for axis in axes]
    is_bare = any(np.array_equal(affine, np.eye(4)) for affine in (mine, theirs))
    if has_same_shape and is_bare:
        raise PoolError(
            f"the {what} have the input's shape but another orientation or position, and one affine is the identity",
            "that is what a script writes that knows no affine; save both files with the true one",
        )
    return lookups


def _transform(grid: Grid) -> Transform | None:
    georeference = grid.header.meta.georeference
    return georeference.transform if georeference else None


def _is_tilted(grid: Grid) -> bool:
    transform = _transform(grid)
    return bool(transform and (transform.x_down or transform.y_across))


def _on_a_tilted_map(what: str, mine: Grid, theirs: Grid) -> Lookups:
    matrices = []
    planes = []
    for grid in (mine, theirs):
        transform = _transform(grid)
        columns = _axis_of(grid, "W")
        rows = _axis_of(grid, "H")
        if transform is None and any(axis.listed for axis in grid.axes if axis.role in ("H", "W")):
            raise PoolError(f"the {what} and the input are a tilted map and a list of coordinates", RESAMPLE)
        if transform is None or columns is None or rows is None:
            return {}
        t = transform.at(0.5, 0.5)
        # With y pointing south, an edge belongs to the same cell as on an upright map.
        matrices.append(np.array([[t.x_across, t.x_down, t.x], [-t.y_across, -t.y_down, -t.y], [0, 0, 1]]))
        planes.append([columns, rows])
    if not all(map(np.linalg.det, matrices)):
        return {}
    lengths = {axis: mine.header.shape[axis] for axis in planes[0]}
    return _by_matrices(matrices[0], matrices[1], lengths, planes[1], theirs.header.shape)


def _listed_line(coordinate: Coordinate) -> _Line | None:
    attributes = coordinate.attributes
    if coordinate.values.dtype.kind not in "iuf" or not np.isfinite(coordinate.values).all():
        return None
    factor, offset = (cf.numbers_in(attributes.get(key, usual))[0] for key, usual in ((cf.FACTOR, 1), (cf.OFFSET, 0)))
    centres = coordinate.values.astype(np.float64) * factor + offset
    if spacing := grids.even(coordinate):  # This undoes the rounding of float32.
        centres = np.linspace(centres[0], centres[-1], len(centres))
    unit = Length.of(1, str(attributes.get(cf.UNIT, "")))
    if str(attributes.get("standard_name")).startswith("grid_l"):
        unit = Length(1, _ROTATED)
    elif not unit.unit and coordinate.name.lower().startswith(("lat", "lon")):
        unit = Length(1, DEGREES)
    bounds = coordinate.bounds.values * 1.0 if coordinate.bounds and coordinate.bounds.values.ndim == 2 else None
    return _Line(centres, spacing.step if spacing else 1, unit, bounds=bounds)


def _mapped_line(georeference: Georeference, transform: Transform, role: str, length: int) -> _Line:
    edge, step = (transform.x, transform.x_across) if role == "W" else (transform.y, transform.y_down)
    unit = Length(1, DEGREES) if georeference.is_geographic else Length(georeference.metres_per_unit or 1, "m")
    is_known = georeference.wkt or georeference.is_in_degrees
    return _Line(edge + step * (np.arange(length) + 0.5), step, unit if is_known else Length(1))


def _line(grid: Grid, number: int) -> _Line | None:
    axis = grid.axes[number]
    length = grid.header.shape[number]
    georeference = grid.header.meta.georeference
    listed = _listed_line(axis.listed) if axis.listed else None
    if georeference and georeference.transform and axis.role in ("H", "W"):
        mapped = _mapped_line(georeference, georeference.transform, axis.role, length)
        # The transform only comes near the latitudes of a Gaussian grid.
        return listed._replace(unit=mapped.unit) if listed and georeference.is_geographic else mapped
    if axis.listed or not axis.stated or is_placeholder(axis.stated):
        return listed
    step, spelling, origin, is_placed = axis.stated
    return _Line(origin + step * np.arange(length), step, Length.of(1, spelling), is_placed or _has_position(grid))


def _partner(mine: Grid, number: int, theirs: Grid) -> int | None:
    """The input's axis that has the same name, or else the same role."""
    axis = mine.axes[number]
    for place, other in enumerate(theirs.axes):
        if axis.listed and other.listed and axis.listed.name == other.listed.name:
            return place
    return _axis_of(theirs, axis.role) if axis.role in ("T", "Z", "H", "W") else None


def _axis_by_axis(what: str, mine: Grid, theirs: Grid) -> Lookups:
    lookups = {}
    rank = len(theirs.axes)
    for number, axis in enumerate(mine.axes):
        place = _partner(mine, number, theirs)
        length = mine.header.shape[number]
        is_mapped = _transform(mine) and axis.role in ("H", "W") and not axis.listed
        if place is None or (length == 1 and not is_mapped):  # One plane or step serves for all.
            continue
        other = theirs.axes[place]
        own, wanted = _line(mine, number), _line(theirs, place)
        if axis.listed and other.listed and not (own and wanted and _is_in_space(axis.role, own, wanted)):
            lookups[number] = _by_order(_same_values(what, axis.listed, other.listed), length, place, rank)
        elif own and wanted and axis.role != "T":
            own = own if own.unit.unit else own._replace(unit=wanted.unit)
            is_one_store = bool(mine.header.meta.storage and theirs.header.meta.storage)
            positions = _positions(what, own, wanted, is_one_store)
            if positions is None:
                continue
            if np.array_equal(positions, own.centres):  # Equal lists need be in no order.
                lookups[number] = _by_order(np.arange(length), length, place, rank)
            else:
                is_on_earth = bool(_transform(mine) or axis.listed)
                ruler = _ruler(own, axis.role, is_on_earth).for_steps_of(
                    np.abs(np.diff(positions)).min(initial=math.inf)
                )
                lookups[number] = Lookup((place,), [sizes.placed(positions, [place], rank)], ruler)
    return lookups


def _ruler(line: _Line, role: str, is_on_earth: bool) -> Ruler:
    """As in GDAL, an edge on a map belongs to the cell in its east or south."""
    period = _FULL_CIRCLE if role == "W" and line.unit.unit in (DEGREES, _ROTATED) else None
    return Ruler.of(line.centres, line.step, line.bounds, -1 if is_on_earth and role == "H" else 1, period)


def _is_in_space(role: str, *lines: _Line) -> bool:
    """Whether positions between the listed ones have a meaning. Those between dates, bands or counters have none."""
    if role == "Z":
        return all(find(line.unit.unit, is_time=False) for line in lines)
    are_counters = all(not line.unit.unit and abs(line.step) == 1 and line.centres.min() in (0, 1) for line in lines)
    return role in ("H", "W") and not are_counters


def _same_values(what: str, mine: Coordinate, theirs: Coordinate) -> Array:
    """The index in the first list of each value of the second."""
    if (
        mine.attributes.get(cf.UNIT) == theirs.attributes.get(cf.UNIT)
        and mine.values.tobytes() == theirs.values.tobytes()
    ):
        return np.arange(len(mine.values))
    are_rounded = np.float32 in (mine.values.dtype, theirs.values.dtype)

    def keys(coordinate: Coordinate) -> list[object]:
        values = coordinate.values
        is_float = values.dtype.kind == "f"
        return list(
            iso_dates(coordinate) or (values.astype(np.float32) if are_rounded and is_float else values).tolist()
        )

    index_of = {key: index for index, key in enumerate(keys(mine))}
    wanted = keys(theirs)
    if lacking := [key for key in wanted if key not in index_of]:
        raise PoolError(f"the {what} have other values of the coordinate {mine.name}, and lack {lacking[0]}", RESAMPLE)
    return np.array([index_of[key] for key in wanted], int)


def _positions(what: str, own: _Line, wanted: _Line, has_one_origin: bool) -> Array | None:
    """The input's centres in the companion's terms, or None if the files do not tell."""
    factor = wanted.unit.over(own.unit) if own.unit.unit and wanted.unit.unit else 1
    if factor is None and own.is_placed and wanted.is_placed:
        raise _other_system(what, f"it is in {own.unit.unit}, and not in {wanted.unit.unit}")
    if factor is None:
        return None
    centres = wanted.centres * factor
    step = wanted.step * factor
    if own.is_placed and wanted.is_placed:
        return centres
    # Without positions, two grids of one extent show the same field.
    gap = abs(len(centres) * step - len(own.centres) * own.step)
    is_scaled = len(centres) != len(own.centres) and not math.isclose(step, own.step, rel_tol=1e-3)
    if is_scaled and gap < max(abs(step), abs(own.step)):
        return np.asarray(own.centres[0] - own.step / 2 + step * (np.arange(len(centres)) + 0.5))
    has_same_cells = len(centres) == len(own.centres) and step * own.step > 0
    return centres if has_one_origin and (own.is_placed or wanted.is_placed) and not has_same_cells else None


def _places_of_cells(grid: Grid) -> tuple[Coordinate, Coordinate] | None:
    """The latitude and longitude of each cell of a curved grid, or of a list of stations."""
    meta = grid.header.meta
    pairs = itertools.product(sizes.angles(meta, "y"), sizes.angles(meta, "x"))
    return next(((north, east) for north, east in pairs if north.axes == east.axes), None)


def _on_a_curved_grid(what: str, mine: Grid, theirs: Grid, known: Lookups) -> Lookups:
    own = _places_of_cells(mine)
    wanted = _places_of_cells(theirs)
    rank = len(theirs.axes)
    if own and wanted:
        return {} if known.keys() >= set(own[0].axes) else _turned(what, own, wanted, rank)
    if own and _transform(theirs):
        raise PoolError(f"the {what} lie on a curved grid, and the input does not", RESAMPLE)
    lookups = {}
    for role, coordinate in zip("HW", wanted or (), strict=False):
        number = _axis_of(mine, role)
        line = None if number is None else _line(mine, number)
        if number is None or not (line and line.unit.unit and (_transform(mine) or line.unit.unit == DEGREES)):
            return {}
        if line.unit.unit != DEGREES:
            raise _other_system(what, f"it is in {line.unit.unit}, and the input has only latitudes and longitudes")
        positions = sizes.placed(coordinate.values, coordinate.axes, rank)
        ruler = _ruler(line, role, is_on_earth=True).for_steps_of(_SAME_DEGREES)
        lookups[number] = Lookup(coordinate.axes, [positions], ruler)
    return lookups


def _turned(what: str, own: Sequence[Coordinate], wanted: Sequence[Coordinate], rank: int) -> Lookups:
    """Two curved grids can be paired only if one is the other, flipped or transposed."""
    stored = own[0].axes
    axes = wanted[0].axes
    mine, theirs = (np.stack([coordinate.values for coordinate in pair], axis=-1) for pair in (own, wanted))
    for order in itertools.permutations(range(len(stored))):
        for signs in itertools.product((1, -1), repeat=len(stored)):
            turned = mine.transpose(*order, -1)[tuple(slice(None, None, sign) for sign in signs)]
            if turned.shape != theirs.shape:
                continue
            gaps = (turned - theirs + 180) % _FULL_CIRCLE - 180
            is_known = (np.abs(turned) < 1000) & (np.abs(theirs) < 1000)  # Larger ones are fill values.
            if not (np.abs(gaps[is_known]) > _SAME_DEGREES).any():
                return {
                    stored[at]: _by_order(np.arange(length)[::sign], length, axis, rank)
                    for at, sign, axis, length in zip(order, signs, axes, theirs.shape, strict=False)
                }
    raise PoolError(f"the {what} lie on another curved grid, with other values of {own[0].name}", RESAMPLE)
