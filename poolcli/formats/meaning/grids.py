"""Evenly spaced coordinates say the same as a spacing or a georeference. Each format can hold only one of these."""

from dataclasses import replace

import numpy as np

from ...base import units
from ...planning.layout import spacing_roles
from ..description import Coordinate, Part, Spacing
from ..georeference import Georeference, Transform
from ..header import Header
from . import cf

_MAPPING = "spatial_ref"
_GEOGRAPHIC = {"W": ("longitude", "degrees_east"), "H": ("latitude", "degrees_north")}


def even(own: Coordinate) -> Spacing | None:
    if (
        own.values.dtype.kind not in "iuf"
        or own.values.size < 2
        or own.attributes.keys() & {"scale_factor", "add_offset"}
    ):
        return None
    values = own.values.astype(np.float64)
    regular, step = np.linspace(values[0], values[-1], len(values), retstep=True)
    rounding = np.finfo(own.values.dtype).eps * np.abs(values).max() if own.values.dtype.kind == "f" else 0
    if not (step and np.abs(values - regular).max() <= max(abs(step) / 1000, rounding)):
        return None
    return Spacing(float(step), str(own.attributes.get("units", "")), values[0].item(), bool(values[0]))


def as_grid(header: Header) -> Header:
    meta, roles = header.meta, spacing_roles(header.axes or "")
    if not roles or meta.spacing.keys() & {"H", "W"} or meta.georeference:
        return header
    names = meta.axis_names or ()
    along = {
        roles[own.axes[0]]: own for own in meta.coordinates if len(own.axes) == 1 and own.name == names[own.axes[0]]
    }
    regular = {role: found for role, own in along.items() if role in "TZHW" and (found := even(own))}
    mapping = next((own for own in meta.coordinates if own.name == meta.attributes.get("grid_mapping")), None)
    wkt = mapping and (mapping.attributes.get("crs_wkt") or mapping.attributes.get(_MAPPING))
    if {"H", "W"} <= regular.keys() and (wkt or cf.is_geographic(along["W"].attributes)):
        down, across = regular["H"], regular["W"]
        transform = Transform(
            across.origin - across.step / 2, across.step, 0, down.origin - down.step / 2, 0, down.step
        )
        georeference = Georeference(transform, wkt=str(wkt) if wkt else None, is_in_degrees=not wkt)
        if wkt and down.unit == "km" and georeference.unit == "m":
            georeference = georeference._replace(transform=Transform(*(1000 * number for number in transform)))
        elif wkt and "rad" in str(down.unit):  # A satellite's angles of view.
            return header
        used = [along["H"].name, along["W"].name, *([mapping.name] if mapping and wkt else [])]
        meta = replace(meta, georeference=georeference)
    else:
        spacing = {role: axis for role, axis in regular.items() if units.find(axis.unit, role == "T")}
        meta, used = replace(meta, spacing={**spacing, **meta.spacing}), [along[role].name for role in spacing]
    attributes = {key: value for key, value in meta.attributes.items() if key != "grid_mapping" or not used}
    coordinates = [own for own in meta.coordinates if own.name not in used]
    return replace(header, meta=replace(meta, coordinates=coordinates, attributes=attributes))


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
            coordinates.append(Coordinate(_MAPPING, (), np.array(0), {"crs_wkt": geo.wkt, _MAPPING: geo.wkt}))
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
