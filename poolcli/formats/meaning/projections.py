"""Coordinate systems as CF's grid mappings state them. pyproj knows their parameters."""

from contextlib import suppress
from typing import Any

from ..description import Attributes
from ..libraries import optional, quietly
from . import cf

_WELL_KNOWN_TEXT = ("crs_wkt", "spatial_ref")
_OTHER_TEXTS = ("crs", "proj4", "proj4_params", "proj4string", "proj4text", "epsg_code", "EPSG_code", "esri_pe_string")
_IN_UNITS_OF_AXES = ("false_easting", "false_northing")


def wkt_of(mapping: Attributes, metres_per_unit: float = 1) -> str | None:
    """The system of a grid mapping whose axes have this unit, or None if it cannot be understood."""
    for name in _WELL_KNOWN_TEXT:
        if text := mapping.get(name):
            return str(cf.plain(text))
    if mapping.keys().isdisjoint(("grid_mapping_name", *_OTHER_TEXTS)):
        return None
    pyproj = optional("pyproj", "a grid mapping")
    parameters = {name: cf.plain(value) for name, value in mapping.items()}
    not_understood = (pyproj.exceptions.CRSError, LookupError, TypeError, ValueError)
    with quietly(), suppress(*not_understood):
        in_metres = {
            name: float(parameters[name]) * metres_per_unit for name in _IN_UNITS_OF_AXES if name in parameters
        }
        return str(pyproj.CRS.from_cf(parameters | in_metres).to_wkt())
    for name in _OTHER_TEXTS:
        with quietly(), suppress(*not_understood):
            return str(pyproj.CRS(parameters[name]).to_wkt())
    return None


def mapping_of(wkt: str) -> dict[str, Any]:
    """The attributes of a grid mapping, for CF's readers and for GDAL."""
    pyproj = optional("pyproj", "a grid mapping")
    with quietly():
        parameters = pyproj.CRS(wkt).to_cf()
    return {**parameters, **dict.fromkeys(_WELL_KNOWN_TEXT, wkt)}
