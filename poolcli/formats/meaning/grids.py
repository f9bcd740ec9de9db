"""Evenly spaced coordinates say the same as a spacing or a georeference. Each format can hold only one of these."""

from dataclasses import replace

import numpy as np

from ...base import units
from ...planning.layout import spacing_roles
from ..description import Attributes, Coordinate, Description, Part, Spacing
from ..georeference import Georeference, Transform
from ..header import Header
from . import cf, projections

_MAPPING = "spatial_ref"
_GAUSSIAN_SLACK = 0.025  # The latitudes of a Gaussian grid lie within this share of a cell of even ones.
_GEOGRAPHIC = {"W": ("longitude", "degrees_east"), "H": ("latitude", "degrees_north")}


def even(coordinate: Coordinate, slack: float = 0.001) -> Spacing | None:
    """The spacing of a coordinate, if all its cells lie within this share of a step of it. It is never packed."""
    stored = coordinate.values
    attributes = coordinate.attributes
    if stored.dtype.kind not in "iuf" or stored.size < 2:
        return None
    factor, offset = (cf.numbers_in(attributes.get(key, usual))[0] for key, usual in ((cf.FACTOR, 1), (cf.OFFSET, 0)))
    values = stored.astype(np.float64) * factor + offset
    regular, step = np.linspace(values[0], values[-1], len(values), retstep=True)
    rounding = np.finfo(stored.dtype).eps * np.abs(values).max() if stored.dtype.kind == "f" else 0
    if not (step and np.abs(values - regular).max() <= max(abs(step) * slack, rounding)):
        return None
    return Spacing(float(step), str(attributes.get("units", "")), values[0].item(), bool(values[0]))


def _mapping_of(meta: Description) -> Coordinate | None:
    names = cf.named_by(meta.attributes, "grid_mapping")
    return next((coordinate for coordinate in meta.coordinates if coordinate.name in names[:1]), None)


def _georeference(down: Spacing, across: Spacing, is_in_degrees: bool, mapping: Attributes) -> Georeference | None:
    """Where even axes lie on the earth, if the file says so."""
    transform = Transform(across.origin - across.step / 2, across.step, 0, down.origin - down.step / 2, 0, down.step)
    length = units.find(across.unit, is_time=False)
    wkt = projections.wkt_of(mapping, length.size if length else 1)
    georeference = Georeference(transform, wkt=wkt)
    if not wkt or (is_in_degrees and not georeference.is_geographic):
        return Georeference(transform, is_in_degrees=True) if is_in_degrees else None
    if georeference.is_geographic:
        return georeference if abs(down.origin) <= 90 and abs(across.origin) <= 360 else None  # Whatever their unit.
    if "rad" in str(across.unit).lower():  # A satellite's angles of view.
        heights = cf.numbers_in(mapping.get("perspective_point_height"))
        if not heights:
            return None
        metres = heights[0] * (1e-6 if str(across.unit).startswith("micro") else 1)
    elif length and not (length.short == "ft" and "foot" in str(georeference.unit)):
        metres = length.size
    else:
        return georeference
    factor = metres / (georeference.metres_per_unit or 1)
    return georeference._replace(transform=Transform(*(factor * number for number in transform)))


def _are_longitudes(coordinate: Coordinate) -> bool:
    if coordinate.values.dtype.kind not in "iuf":
        return False
    unit = str(coordinate.attributes.get(cf.UNIT, "degrees")).lower()
    is_named = coordinate.name.lower() in ("lon", "longitude") and unit.startswith("deg")
    return cf.is_geographic(coordinate.attributes) or (is_named and np.abs(coordinate.values).max(initial=0) <= 720)


def _georeference_of(rows: Coordinate, columns: Coordinate, mapping: Attributes) -> Georeference | None:
    is_in_degrees = _are_longitudes(columns)
    if is_in_degrees and columns.values.dtype.kind == "f" and not even(columns):  # They may cross 0 or the date line.
        unwrapped = np.unwrap(columns.values, period=360)
        columns = columns._replace(values=unwrapped - 360 * bool(unwrapped.max(initial=0) > 360))
    down = even(rows, _GAUSSIAN_SLACK) if is_in_degrees else even(rows)
    across = even(columns)
    return _georeference(down, across, is_in_degrees, mapping) if down and across else None


def as_grid(header: Header) -> Header:
    """A header with its even coordinates as a georeference or a spacing."""
    meta = header.meta
    roles = spacing_roles(header.axes or "")
    if not roles or meta.spacing.keys() & {"H", "W"} or meta.georeference:
        return header
    names = meta.axis_names or ()
    along = {
        roles[coordinate.axes[0]]: coordinate
        for coordinate in meta.coordinates
        if len(coordinate.axes) == 1 and coordinate.name == names[coordinate.axes[0]]
    }
    regular = {role: spacing for role, coordinate in along.items() if role in "TZHW" and (spacing := even(coordinate))}
    mapping = _mapping_of(meta)
    georeference = None
    if {"H", "W"} <= along.keys():
        georeference = _georeference_of(along["H"], along["W"], mapping.attributes if mapping else meta.attributes)
    if georeference:
        used = [along["H"].name, along["W"].name]
        if mapping and georeference.wkt:  # The latitude and longitude of each cell follow from it.
            used += [mapping.name, *(other.name for other in meta.coordinates if _is_place_of_each_cell(other))]
        meta = replace(meta, georeference=georeference)
    else:
        with_units = {role: axis for role, axis in regular.items() if units.find(axis.unit, role == "T")}
        used = [along[role].name for role in with_units]
        meta = replace(meta, spacing={**with_units, **meta.spacing})
    attributes = cf.without(meta.attributes, "grid_mapping") if used else meta.attributes
    coordinates = [coordinate for coordinate in meta.coordinates if coordinate.name not in used]
    return replace(header, meta=replace(meta, coordinates=coordinates, attributes=attributes))


def _is_place_of_each_cell(coordinate: Coordinate) -> bool:
    return len(coordinate.axes) == 2 and cf.is_geographic(coordinate.attributes)


def _axis_attributes(role: str, georeference: Georeference | None) -> dict[str, str]:
    """What CF says of an axis. Those of the plane get a standard name if their coordinate system is known."""
    letter = {"H": "Y", "W": "X"}.get(role, role)
    if not (georeference and georeference.wkt and role in "HW"):
        return {"axis": letter}
    if georeference.is_geographic:
        name, unit = _GEOGRAPHIC[role]
        return {"axis": letter, "standard_name": name, "units": unit}
    name = f"projection_{letter.lower()}_coordinate"
    return {"axis": letter, "standard_name": name, "units": georeference.unit or ""}


def _if_upright(georeference: Georeference | None) -> Georeference | None:
    """The georeference, if a coordinate for each axis can say all of it."""
    if not (georeference and georeference.transform) or georeference.camera:
        return None
    return None if georeference.transform.x_down or georeference.transform.y_across else georeference


def as_coordinates(header: Header) -> tuple[Header, set[Part]]:
    """A header whose axes have names with its grid as coordinates, and the parts that those stand for."""
    meta = header.meta
    converted = {Part.SPACING, Part.ORIGIN}
    spacing = dict(meta.spacing) if converted & set(meta.parts) else {}
    coordinates = list(meta.coordinates)
    attributes = dict(meta.attributes)
    georeference = _if_upright(meta.georeference)
    if georeference and georeference.transform:
        transform = georeference.transform
        converted.add(Part.GEOREFERENCE)
        spacing["W"] = Spacing(transform.x_across, georeference.unit, transform.x + transform.x_across / 2)
        spacing["H"] = Spacing(transform.y_down, georeference.unit, transform.y + transform.y_down / 2)
        if georeference.wkt:
            coordinates.append(Coordinate(_MAPPING, (), np.array(0), projections.mapping_of(georeference.wkt)))
            attributes["grid_mapping"] = _MAPPING
    roles = spacing_roles(header.axes or "")
    for axis, (role, dimension) in enumerate(zip(roles, meta.axis_names or (), strict=False)):
        if role not in "TZHW" or role not in spacing:
            continue
        step, unit, origin, _ = spacing[role]
        values = origin + step * np.arange(header.shape[axis], dtype=np.float64)
        known = units.find(unit, role == "T")
        of_unit = {"units": known.short if known else unit} if unit else {}
        coordinates.append(Coordinate(str(dimension), (axis,), values, of_unit | _axis_attributes(role, georeference)))
    return replace(header, meta=replace(meta, coordinates=coordinates, attributes=attributes)), converted
