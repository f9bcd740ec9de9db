"""The rest of an OME-Zarr image's attributes: how a viewer shows it, and what its writer added."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ..description import Extras
from ..header import Header
from ..unread import named
from .ownership import OWN_NAMES

FORMAT = "ome-zarr"
_KNOWN = {
    *("ome", "version", "multiscales", "omero", "image-label", "_creator", *OWN_NAMES),  # In the group.
    *("name", "axes", "datasets", "coordinateSystems", "coordinateTransformations", "type", "@type", "metadata"),
    *("path", "unit", "discrete", "longName"),  # In a level or an axis.
}
# These describe the old grid, mostly in the words of N5's tools, or other parts of the old store.
_STALE = {
    *("resolution", "pixelResolution", "voxel_size", "offset", "scales", "downsamplingFactors", "transform"),
    *("plate", "well", "labels", "series", "bioformats2raw.layout"),
}
_STARTS = {"defaultT": "T", "defaultZ": "Z"}  # The frame and slice that a viewer shows first.


class Carried(NamedTuple):
    group: Mapping[str, Any] = {}
    multiscale: Mapping[str, Any] = {}
    axes: Mapping[str, Mapping[str, Any]] = {}  # By their names.
    omero: Mapping[str, Any] = {}
    lengths: Mapping[str, int] = {}  # Of the input's axes, by their letters.


def unknown(attributes: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in attributes.items() if key not in _KNOWN}


def _carried(attributes: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in unknown(attributes).items() if key not in _STALE}


def read(
    group: Mapping[str, Any],
    multiscale: Mapping[str, Any],
    axes: Sequence[Mapping[str, Any]],
    lengths: Mapping[str, int],
) -> tuple[Extras, list[str]]:
    """The extras of an image, and the names of the attributes that cannot be carried."""
    omero = group.get("ome", group).get("omero") or {}
    of_axes = {axis["name"]: _carried(axis) for axis in axes}
    carried = Carried(_carried(group), _carried(multiscale), of_axes, omero, lengths)
    names = [key for attributes in (group, multiscale, *axes) for key in unknown(attributes)]
    uncarried = [name for name in names if name in _STALE] + list(unknown(group.get("ome", {})))
    return Extras(FORMAT, carried, named((name for name in names if name not in _STALE), "attribute")), uncarried


def of(header: Header) -> Carried:
    extras = header.meta.extras_of(FORMAT)
    return extras.content if extras else Carried()


def rendering(header: Header, channels: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """The input's `omero`, with these channels laid over its own."""
    carried = of(header)
    omero = {key: value for key, value in carried.omero.items() if key != "version"}
    old_channels = omero.get("channels") or ()
    if len(old_channels) == len(channels) == len(header.meta.channels):
        channels = list(map(_merged, old_channels, channels))
    if defaults := omero.get("rdefs"):
        lengths = dict(zip(header.axes or "", header.shape, strict=False))
        omero["rdefs"] = defaults | {
            key: defaults[key] * lengths.get(letter, 1) // max(carried.lengths.get(letter, 1), 1)
            for key, letter in _STARTS.items()
            if isinstance(defaults.get(key), int)
        }
    return omero | {"channels": channels}


def _merged(old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, Any]:
    """The range of the slider stays as long as the contrast does."""
    merged = {"active": True, **old, **{key: value for key, value in new.items() if key != "active"}}
    window = old.get("window") or {}
    if all(window.get(key) == new["window"][key] for key in ("start", "end")):
        merged["window"] = new["window"] | window
    return merged
