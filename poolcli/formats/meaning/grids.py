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
_GEOGRAPHIC = {"W": ("longitude", "degrees_east"), "H": ("latitude", "degrees_north")}


def even(coordinate: Coordinate) -> Spacing | None:
    """The spacing of a coordinate, if it has one. It is physical, also where the coordinate is packed."""
    stored, attributes = coordinate.values, coordinate.attributes
    if stored.dtype.kind not in "iuf" or stored.size < 2:
        return None
    factor, offset = (cf.numbers_in(attributes.get(key, usual))[0] for key, usual in ((cf.FACTOR, 1), (cf.OFFSET, 0)))
    values = stored.astype(np.float64) * factor + offset
    regular, step = np.linspace(values[0], values[-1], len(values), retstep=True)
    rounding = np.finfo(stored.dtype).eps * np.abs(values).max() if stored.dtype.kind == "f" else 0
    if not (step and np.abs(values - regular).max() <= max(abs(step) / 1000, rounding)):
        return None
    return Spacing(float(step), str(attributes.get("units", "")), values[0].item(), bool(values[0]))


def _mapping_of(meta: Description) -> Coordinate | None:
    names = cf.named_by(meta.attributes, "grid_mapping")
    return next((coordinate for coordinate in meta.coordinates if coordinate.name in names[:1]), None)


def _georeference(
    down: Spacing, across: Spacing, is_in_degrees: bool, mapping: Attributes | None
) -> Georeference | None:
    """Where even axes lie on the earth, if the file says so."""
    transform = Transform(across.origin - across.step / 2, across.step, 0, down.origin - down.step / 2, 0, down.step)
    length = units.find(across.unit, is_time=False)
    wkt = mapping and projections.wkt_of(mapping, length.size if length else 1)
    georeference = Georeference(transform, wkt=wkt or None)
    if not (mapping and wkt) or (is_in_degrees and not georeference.is_geographic):
        return Georeference(transform, is_in_degrees=True) if is_in_degrees else None
    if georeference.is_geographic:
        return None if length else georeference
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


def as_grid(header: Header) -> Header:
    meta, roles = header.meta, spacing_roles(header.axes or "")
    if not roles or meta.spacing.keys() & {"H", "W"} or meta.georeference:
        return header
    names = meta.axis_names or ()
    along = {
        roles[coordinate.axes[0]]: coordinate
        for coordinate in meta.coordinates
        if len(coordinate.axes) == 1 and coordinate.name == names[coordinate.axes[0]]
    }
    regular = {role: spacing for role, coordinate in along.items() if role in "TZHW" and (spacing := even(coordinate))}
    mapping, georeference = _mapping_of(meta), None
    if {"H", "W"} <= regular.keys():
        is_in_degrees = cf.is_geographic(along["W"].attributes)
        georeference = _georeference(regular["H"], regular["W"], is_in_degrees, mapping.attributes if mapping else None)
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


def as_coordinates(header: Header) -> tuple[Header, set[Part]]:
    """A header whose axes have names with its grid as coordinates, and the parts that those stand for."""
    meta, roles, crossed = header.meta, spacing_roles(header.axes or ""), {Part.SPACING, Part.ORIGIN}
    spacing = dict(meta.spacing) if crossed & set(meta.parts) else {}
    coordinates, attributes = list(meta.coordinates), dict(meta.attributes)
    said = {role: {"axis": {"H": "Y", "W": "X"}.get(role, role)} for role in "TZHW"}
    geo = meta.georeference
    if geo and (t := geo.transform) and not (t.x_down or t.y_across or geo.camera):
        crossed.add(Part.GEOREFERENCE)
        spacing["W"] = Spacing(t.x_across, geo.unit, t.x + t.x_across / 2)
        spacing["H"] = Spacing(t.y_down, geo.unit, t.y + t.y_down / 2)
        if geo.wkt:
            coordinates.append(Coordinate(_MAPPING, (), np.array(0), projections.mapping_of(geo.wkt)))
            attributes["grid_mapping"] = _MAPPING
            for role, letter in ("Wx", "Hy"):
                name, unit = (
                    _GEOGRAPHIC[role] if geo.system.is_geographic else (f"projection_{letter}_coordinate", geo.unit)
                )
                said[role] |= {"standard_name": name, "units": unit or ""}
    for axis, (role, dimension) in enumerate(zip(roles, meta.axis_names or (), strict=False)):
        if role in said and (own := spacing.get(role)):
            known = units.find(own.unit, role == "T")
            values = own.origin + own.step * np.arange(header.shape[axis], dtype=np.float64)
            unit_said = {"units": known.short if known else own.unit} if own.unit else {}
            coordinates.append(Coordinate(str(dimension), (axis,), values, unit_said | said[role]))
    return replace(header, meta=replace(meta, coordinates=coordinates, attributes=attributes)), crossed
