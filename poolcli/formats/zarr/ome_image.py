"""An array as a level of an OME-Zarr image."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...base import units
from ...base.serial import Json, JsonObject
from ...planning.layout import letters_for, roles, spacing_roles
from ..catalog import is_store
from ..description import Channel, Description, Labels, Part, Spacing
from ..header import Header
from ..unread import with_unread
from . import nodes, ome_extras
from .contrast import channel_count
from .ownership import OWN_ATTRIBUTES

_AXIS_TYPES = {"T": "time", "C": "channel", "S": "channel"}
_ESTIMATED = "poolcli_estimated"  # It marks contrast limits that nobody chose, so that a later result gets new ones.
_VERSIONS = ("0.1", "0.2", "0.3", "0.4", "0.5", "0.6")


def _is_understood(move: Mapping[str, Any]) -> bool:
    """Whether a transformation only scales or shifts, by numbers that it states itself and not in another file."""
    return move["type"] == "identity" or (move["type"] in ("scale", "translation") and move["type"] in move)


class Level(NamedTuple):
    """An array, as the image that it belongs to lists it."""

    group: Path
    attributes: Mapping[str, Any]
    multiscale: Mapping[str, Any]
    dataset: Mapping[str, Any]

    @classmethod
    def of(cls, array: Path) -> "Level | None":
        for group in nodes.groups_above(array):
            attributes = nodes.ome_attributes(nodes.node(group))
            for multiscale in attributes.get("multiscales", ()):
                for dataset in multiscale["datasets"]:
                    if group / dataset["path"] == array:
                        return cls(group, attributes, multiscale, dataset)
        return None

    def axes(self, rank: int) -> list[Mapping[str, Any]]:
        listed = self.multiscale.get("axes") or ("tczyx" if rank == 5 else ())
        if systems := self.multiscale.get("coordinateSystems"):  # From version 0.6 on.
            output = (self.dataset.get("coordinateTransformations") or [{}])[0].get("output")
            name = output.get("name") if isinstance(output, dict) else output
            listed = next((system for system in systems if system["name"] == name), systems[0])["axes"]
        return [axis if isinstance(axis, dict) else {"name": axis} for axis in listed]

    def letters(self, rank: int) -> str | None:
        """An axis may have any name. Its type says what it is, and the spatial ones end with Y and X."""
        axes = self.axes(rank)
        space = [axis["name"] for axis in axes if axis.get("type") == "space"]
        by_place = {} if letters_for(space) else dict(zip(reversed(space), "xyz", strict=False))
        if len(space) == 3 and not by_place:
            by_place = dict(zip(space, re.sub("[^XY]", "Z", letters_for(space) or ""), strict=True))
        by_type = {"time": "t", "channel": "c"}
        return letters_for([by_type.get(a.get("type", "")) or by_place.get(a["name"], a["name"]) for a in axes])

    @property
    def moves(self) -> list[Mapping[str, Any]]:
        """Its transformations in turn. Before version 0.6, those that all levels share follow the level's own."""
        listed = list(self.dataset.get("coordinateTransformations", ()))
        if "coordinateSystems" not in self.multiscale:
            listed += self.multiscale.get("coordinateTransformations", ())
        return [step for move in listed for step in (move["transformations"] if move["type"] == "sequence" else [move])]

    @property
    def obstacles(self) -> list[str]:
        """What keeps its spacing from being known."""
        version = str(self.attributes.get("version") or self.multiscale.get("version") or _VERSIONS[0])
        if ".".join(re.findall(r"\d+", version)[:2]) not in _VERSIONS:
            return [f"OME-Zarr version {version}"]
        return [f"the transformation {move['type']}" for move in self.moves if not _is_understood(move)]

    @property
    def unknown_keys(self) -> list[str]:
        keys = list(ome_extras.unknown(self.dataset))
        if "coordinateSystems" in self.multiscale and self.multiscale.get("coordinateTransformations"):
            keys.append("coordinateTransformations")  # They lead to other systems.
        return keys

    @property
    def label_images(self) -> list[Path]:
        folder = self.group / "labels"
        return [path for path in sorted(folder.iterdir()) if is_store(path)] if is_store(folder) else []


def _spacing(level: Level, letters: str) -> dict[str, Spacing]:
    steps = np.ones(len(letters))
    origins = np.zeros(len(letters))
    for move in level.moves:
        steps = steps * move.get("scale", 1)
        origins = origins * move.get("scale", 1) + move.get("translation", 0)
    axes = level.axes(len(letters)) or [{}] * len(letters)
    # An origin below half a cell is only the shift that downsampling gives the first centre, and not a real position.
    return {
        role: Spacing(step, axis.get("unit"), origin, not 0 <= origin < abs(step) / 2)
        for role, axis, step, origin in zip(roles(letters), axes, steps.tolist(), origins.tolist(), strict=True)
    }


def _whole_range(dtype: str) -> tuple[float, float]:
    return (np.iinfo(dtype).min, np.iinfo(dtype).max) if np.dtype(dtype).kind in "iu" else (0, 1)


def _channel(attrs: Mapping[str, Any], dtype: str) -> Channel:
    colour = str(attrs.get("color", "")).lstrip("#")[:6]
    window = attrs.get("window") or {}
    is_chosen = {"start", "end"} <= window.keys() and _ESTIMATED not in attrs
    contrast = (window["start"], window["end"]) if is_chosen else None
    if contrast == _whole_range(dtype):
        contrast = None
    red, green, blue = bytes.fromhex(colour) if len(colour) == 6 else (255, 255, 255)
    name = attrs.get("label")
    return Channel(str(name) if name else name, (red, green, blue), contrast=contrast)


def _labels(attrs: Mapping[str, Any]) -> Labels:
    properties = {row["label-value"]: row for row in attrs.get("properties") or ()}
    return Labels(
        names={code: str(row["name"]) for code, row in properties.items() if row.get("name")},
        colours={row["label-value"]: tuple(row["rgba"]) for row in attrs.get("colors") or () if row.get("rgba")},
        properties=properties,
    )


def describe(meta: Description, level: Level, letters: str | None, dtype: str, shape: Sequence[int]) -> Description:
    attrs = level.attributes
    is_label_image = "image-label" in attrs or level.group.parent.name == "labels"
    lengths = dict(zip(letters or "", shape, strict=False))
    extras, uncarried = ome_extras.read(
        dict(nodes.node(level.group).attrs), level.multiscale, level.axes(len(shape)), lengths
    )
    if is_label_image:  # It is described anew on its image's grid.
        meta = replace(meta, lost=(*meta.lost, *extras.names))
    meta = with_unread(meta, uncarried + level.unknown_keys, "attribute")
    obstacles = level.obstacles
    meta = with_unread(meta, [f"the spacing and position in {words}" for words in obstacles])
    return replace(
        meta,
        flavour="ome",
        extras=None if is_label_image else extras,
        name=level.multiscale.get("name"),
        spacing=_spacing(level, letters) if letters and not obstacles else {},
        channels=[_channel(channel, dtype) for channel in (attrs.get("omero") or {}).get("channels", ())],
        labels=_labels(attrs.get("image-label") or {}) if is_label_image else None,
        label_images=[folder.name for folder in level.label_images],
    )


def keeps(header: Header) -> set[Part]:
    meta = header.meta
    kept = {Part.ORIGIN, Part.LABELS, Part.CLASS_NAMES}
    if all(units.is_none(axis.unit) or units.find(axis.unit, role == "T") for role, axis in meta.spacing.items()):
        kept.add(Part.SPACING)
    if len(meta.channels) == channel_count(header):
        kept |= {Part.CHANNEL_NAMES, Part.CHANNEL_COLOURS, Part.CONTRAST}
    if meta.extras_of(ome_extras.FORMAT):
        kept.add(Part.EXTRAS)
    if meta.labels:
        kept.add(Part.PALETTE)
    return kept


def is_valid(axes: str) -> bool:
    """Whether OME's readers take these axes: time, channel and space, in that order."""
    names = spacing_roles(axes)
    return names == "".join(name for name in "TCZHW" if name in names) and names.endswith("HW")


def _axis(name: str | None, role: str, spacing: Spacing) -> JsonObject:
    axis: JsonObject = {"name": name, "type": _AXIS_TYPES.get(role, "space")}
    if unit := units.find(spacing.unit, role == "T"):
        axis["unit"] = unit.name
    return axis


def _omero(header: Header, estimated: Mapping[int, tuple[float, float]]) -> JsonObject:
    low, high = _whole_range(header.dtype)
    described = header.meta.channels
    count = channel_count(header)
    channels = []
    for index, channel in enumerate(described if len(described) == count else [Channel()] * count):
        start, end = channel.contrast or estimated.get(index, (low, high))
        attrs: JsonObject = {
            "active": True,
            "color": bytes(channel.colour or (255, 255, 255)).hex().upper(),
            "window": {"start": start, "end": end, "min": min(low, start), "max": max(high, end)},
        }
        if index in estimated and not channel.contrast:
            attrs[_ESTIMATED] = True
        channels.append(attrs | {"label": channel.name} if channel.name else attrs)
    return ome_extras.rendering(header, channels)


def _image_label(meta: Description, labels: Labels) -> JsonObject:
    colours = labels.colours or dict(enumerate([] if meta.palette is None else meta.palette.tolist()))
    rows: dict[int, Json] = {code: {"label-value": code, "name": name} for code, name in labels.names.items()}
    rows.update(labels.properties)
    attrs: JsonObject = {}
    if colours:
        attrs["colors"] = [{"label-value": code, "rgba": [*colour, 255][:4]} for code, colour in colours.items()]
    if rows:
        attrs["properties"] = list(rows.values())
    return attrs


def versioned(attrs: JsonObject, version: int) -> JsonObject:
    return attrs if version == 2 else {"ome": {"version": "0.5", **attrs}}


def attributes_of(levels: Sequence[Header], version: int, limits: Mapping[int, tuple[float, float]]) -> JsonObject:
    """The attributes of an image whose levels are the arrays 0, 1, 2..."""
    first = levels[0]
    meta = levels[0].meta
    names = spacing_roles(first.axes or "")
    old: JsonObject = {"version": "0.4"} if version == 2 else {}

    def spacings(level: Header) -> list[Spacing]:
        return [level.meta.spacing.get(role, Spacing(1.0)) for role in names]

    datasets: list[Json] = [
        {
            "path": str(index),
            "coordinateTransformations": [
                {"type": "scale", "scale": [float(axis.step) for axis in spacings(level)]},
                {"type": "translation", "translation": [float(axis.origin) for axis in spacings(level)]},
            ],
        }
        for index, level in enumerate(levels)
    ]
    carried = ome_extras.of(first)
    axes: list[Json] = [
        {**carried.axes.get(name or "", {}), **_axis(name, role, spacing)}
        for name, role, spacing in zip(meta.axis_names or (), names, spacings(first), strict=False)
    ]
    multiscale: JsonObject = {**carried.multiscale, "name": meta.name or "image", "axes": axes, "datasets": datasets}
    attrs: JsonObject = {"multiscales": [old | multiscale]}
    is_described = any(channel.name or channel.colour or channel.contrast for channel in meta.channels)
    if limits or (len(meta.channels) == channel_count(first) and is_described):
        attrs["omero"] = _omero(first, limits)
    if meta.labels is not None:
        attrs["image-label"] = old | _image_label(meta, meta.labels)
    listed: JsonObject = {OWN_ATTRIBUTES: list(carried.group)} if carried.group else {}
    return {**carried.group, **listed, **versioned(attrs, version)}
