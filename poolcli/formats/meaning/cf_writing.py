"""The attributes by which CF says what a description holds."""

import math
from typing import Any

from ..description import Description
from . import cf


def _other_markers(meta: Description) -> dict[str, Any]:
    """The input's other names for the marker of missing cells, with the number that the result has."""
    marker = meta.nodata
    if marker is None:
        return {}
    stated = {}
    for key, value in meta.other_markers.items():
        # xarray wants the very number of `_FillValue` in `missing_value`.
        if cf.is_marker(value, marker) and (key != cf.MISSING or cf.plain(value) == marker or math.isnan(marker)):
            stated[key] = value
        elif not math.isnan(marker):
            stated[key] = marker
    return stated


def attributes_of(meta: Description) -> dict[str, Any]:
    """The attributes that every place holds alike. `_FillValue` is not among them."""
    attributes: dict[str, Any] = {**meta.attributes, **_other_markers(meta)}
    if len(meta.scales) == 1:
        scale = meta.scales[0]
        if not scale.is_identity:
            attributes |= {cf.FACTOR: scale.factor, cf.OFFSET: scale.offset}
        if scale.unit:
            attributes[cf.UNIT] = scale.unit
    if meta.labels and meta.labels.names and meta.flavour != "ome" and attributes.keys().isdisjoint(cf.FLAGS):
        words = ("_".join(name.split()) for name in meta.labels.names.values())
        attributes |= {"flag_values": list(meta.labels.names), "flag_meanings": " ".join(words)}
    return attributes


def stored_attributes(meta: Description) -> dict[str, Any]:
    """The attributes of a variable in a file, where it also names its coordinates."""
    names = [coordinate.name for coordinate in meta.coordinates if coordinate.is_listed]
    return attributes_of(meta) | ({"coordinates": " ".join(names)} if names else {})
