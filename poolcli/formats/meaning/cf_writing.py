"""The attributes by which CF says what a description holds."""

from typing import Any

from ..description import Description
from . import cf


def attributes_of(meta: Description) -> dict[str, Any]:
    """The attributes that every place holds alike. The marker of missing cells is not among them."""
    attributes: dict[str, Any] = dict(meta.attributes)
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
