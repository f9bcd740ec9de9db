"""The attributes by which CF says what a description holds."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from ..description import Description
from ..header import Header
from . import cf

_NO_PACKING = {cf.FACTOR: 1.0, cf.OFFSET: 0.0}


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


class StatedPacking(NamedTuple):
    """A variable's scale and offset in the words of its file. Their dtype is the one that the values unpack to."""

    itemsize: int  # That of the stored numbers.
    attributes: Mapping[str, Any]

    @classmethod
    def of(cls, itemsize: int, attributes: Mapping[str, Any]) -> "StatedPacking":
        stated = {key: attributes.get(key) for key in _NO_PACKING}
        return cls(itemsize, {key: value for key, value in stated.items() if isinstance(value, Real)})


def stored_attributes(header: Header) -> dict[str, Any]:
    """The attributes of a variable in a file, where it also names its coordinates."""
    meta = header.meta
    attributes = attributes_of(meta)
    packing: StatedPacking | None = meta.encoding.get("packing")
    if packing and packing.itemsize == np.dtype(header.dtype).itemsize:
        stated = {key: float(packing.attributes.get(key, usual)) for key, usual in _NO_PACKING.items()}
        if stated == {key: attributes.get(key, usual) for key, usual in _NO_PACKING.items()}:
            attributes = {**cf.without(attributes, *_NO_PACKING), **packing.attributes}
    names = [coordinate.name for coordinate in meta.coordinates if coordinate.is_listed]
    return attributes | ({"coordinates": " ".join(names)} if names else {})
