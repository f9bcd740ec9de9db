"""ImageJ's description of a TIFF stack."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import tifffile

from ..description import Channel, Curve, Description, Extras, Part, Resolution, Spacing, ValueScale
from ..header import Header
from ..unread import named, with_unread
from .tags import Tag

_STRAIGHT_LINE = 0
_ORIGINS = {"W": "xorigin", "H": "yorigin", "Z": "zorigin"}
_UNITS = {"H": "yunit", "Z": "zunit", "T": "tunit"}
_NO_VALUE_UNIT = "Gray Value"
_FORMAT = "imagej"
_PROPERTIES = "Properties"
_UNREMARKABLE = ("fps", "loop", _PROPERTIES)
_OF_THE_GRID = ("axes", "lengths", "scales", "units", "bitsPerPixel")  # SCIFIO writes these.
_KNOWN = {
    *"ImageJ SCIFIO images channels slices frames hyperstack order mode min max Info Labels".split(),
    *"LUTs Ranges unit spacing finterval vunit cf".split(),
    *(f"c{i}" for i in range(10)),
    *_ORIGINS.values(),
    *_UNITS.values(),
}


def _unescaped(text: object) -> str | None:
    """ImageJ writes what is not ASCII as \\uXXXX."""
    return None if text is None else re.sub(r"\\u([0-9a-fA-F]{4})", lambda match: chr(int(match[1], 16)), str(text))


def _escaped(text: str) -> str:
    return re.sub("[^ -~]", lambda match: f"\\u{min(ord(match[0]), 0xFFFD):04X}", text)


def _listed(value: Any) -> list[Any]:
    """tifffile gives a lone item without its list."""
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]


def _spacing(entries: Mapping[str, Any], resolution: Resolution | None) -> dict[str, Spacing]:
    unit = _unescaped(entries.get("unit"))
    steps = {}
    if resolution and (unit or resolution[:2] != (1, 1)):
        steps = {"W": 1 / resolution.x, "H": 1 / resolution.y}
        unit = unit or resolution.unit
    elif "xorigin" in entries or "yorigin" in entries:
        steps = {"W": 1.0, "H": 1.0}
    # ImageJ leaves out a spacing of 1.
    if "spacing" in entries or (unit and entries.get("slices", 1) > 1):
        steps["Z"] = float(entries.get("spacing", 1))
    spacing = {}
    for role, step in steps.items():
        origin = float(entries.get(_ORIGINS[role], 0))  # The cell at which the coordinate is 0.
        axis_unit = _unescaped(entries.get(_UNITS.get(role, ""))) or unit
        spacing[role] = Spacing(step, axis_unit, -origin * step, bool(origin))
    if entries.get("finterval"):
        spacing["T"] = Spacing(float(entries["finterval"]), _unescaped(entries.get("tunit", "s")))
    return spacing


def _channels(entries: Mapping[str, Any], known: list[Channel], count: int) -> list[Channel]:
    channels = known if len(known) == count else [Channel()] * count
    tables = _listed(entries.get("LUTs"))
    if len(tables) == count:
        channels = [channel.shown_by(np.asarray(table).T) for channel, table in zip(channels, tables, strict=True)]
    ranges = _listed(entries.get("Ranges")) or [entries[key] for key in ("min", "max") if key in entries] * count
    if len(ranges) == 2 * count:
        contrasts = [(float(low), float(high)) for low, high in zip(ranges[::2], ranges[1::2], strict=True)]
        channels = [channel._replace(contrast=limits) for channel, limits in zip(channels, contrasts, strict=True)]
    # The planes' labels name the channels if every position repeats them.
    labels = _listed(entries.get("Labels"))
    if count > 1 and len(set(labels)) == count and labels == labels[:count] * (len(labels) // count):
        channels = [channel._replace(name=label) for channel, label in zip(channels, labels, strict=False)]
    return channels


def _rgb_channels(dtype: str) -> int:
    """ImageJ opens RGB of 16 bits as a composite of three channels."""
    return 3 if dtype == "uint16" else 1


def describe(
    meta: Description, entries: Mapping[str, Any], resolution: Resolution | None, planes: int, dtype: str
) -> Description:
    count = int(entries.get("channels", 1))
    if meta.colour == "rgb":
        count = _rgb_channels(dtype)
    elif count > planes:  # A plane that was taken out of a stack may keep the stack's text.
        count = 1
    unit = _unescaped(entries.get("vunit"))
    scale = ValueScale(unit=None if unit == _NO_VALUE_UNIT else unit)
    curve = None
    coefficients = tuple(float(entries[name]) for name in (f"c{i}" for i in range(10)) if name in entries)
    if entries.get("cf") == _STRAIGHT_LINE and len(coefficients) == 2:
        scale = scale._replace(offset=coefficients[0], factor=coefficients[1])
    elif "cf" in entries:
        curve = Curve(int(entries["cf"]), coefficients)
    others = {key: value for key, value in entries.items() if key not in _KNOWN}
    # ROIs, overlays and plots are bytes, and lie on the old grid.
    carried = {
        key: value
        for key, value in others.items()
        if isinstance(value, str | int | float | dict) and key not in _OF_THE_GRID
    }
    return replace(
        with_unread(meta, (key for key in others if key not in carried), "ImageJ field"),
        flavour="imagej",
        extras=Extras(_FORMAT, carried, named((key for key in carried if key not in _UNREMARKABLE), "ImageJ field")),
        spacing=_spacing(entries, resolution),
        channels=_channels(entries, list(meta.channels), count),
        scales=[scale] if scale != ValueScale() else (),
        curve=curve,
        channel_mode=entries.get("mode"),
        plane_names=_listed(entries.get("Labels")),
        remarks=entries.get("Info"),
    )


def can_hold(header: Header, axes: str) -> bool:
    is_ordered = axes == "".join(name for name in "TZCYXS" if name in axes)
    if "S" in axes:
        is_composite = header.dtype == "uint16" and axes == "YXS" and header.shape[-1] == 3
        return is_composite or (is_ordered and header.dtype == "uint8" and header.shape[-1] in (3, 4))
    return is_ordered and header.dtype in ("uint8", "uint16", "int16", "float32")


def keeps(header: Header, channels: int) -> set[Part]:
    kept = {Part.SPACING, Part.ORIGIN, Part.UNIT}
    if header.meta.extras_of(_FORMAT):
        kept.add(Part.EXTRAS)
    if header.dtype != "float32" and len(header.meta.scales) < 2:  # ImageJ calibrates only integers.
        kept |= {Part.SCALE, Part.CURVE}
    if len(header.meta.channels) == channels * (_rgb_channels(header.dtype) if header.meta.colour == "rgb" else 1):
        kept |= {Part.CHANNEL_NAMES, Part.CHANNEL_COLOURS, Part.LOOKUP_TABLE, Part.CONTRAST}
    return kept


def _calibration(meta: Description) -> dict[str, object]:
    entries: dict[str, object] = {}
    unit = next((meta.spacing[role].unit for role in "WHZ" if role in meta.spacing), None)
    if unit:
        entries["unit"] = _escaped(unit)
    for role, spacing in meta.spacing.items():
        if role in "ZT":
            entries["spacing" if role == "Z" else "finterval"] = spacing.step
        if role in _UNITS and spacing.unit not in (None, "s" if role == "T" else unit):
            entries[_UNITS[role]] = _escaped(spacing.unit or "")
        if role in _ORIGINS and spacing.is_placed:
            entries[_ORIGINS[role]] = round(-spacing.origin / spacing.step, 10)
    scale = meta.scales[0] if len(meta.scales) == 1 else ValueScale()
    curve = meta.curve if scale.is_identity else Curve(_STRAIGHT_LINE, (scale.offset, scale.factor))
    if curve:
        entries |= {"cf": curve.function, **{f"c{i}": value for i, value in enumerate(curve.coefficients)}}
    if curve or scale.unit:
        entries["vunit"] = _escaped(scale.unit or _NO_VALUE_UNIT)
    return entries


def _with_entries(text: str, entries: Mapping[str, object]) -> str:
    """tifffile would put their names in lower case."""
    lines = [line for line in text.splitlines() if line.partition("=")[0] not in entries]
    lines += (
        _escaped(f"{key}={str(value).lower() if isinstance(value, bool) else value}") for key, value in entries.items()
    )
    return "".join(f"{line}\n" for line in lines)


def description(meta: Description, shape: tuple[int, ...], axes: str, dtype: str) -> tuple[str, list[Tag]]:
    """The text, and the tags that hold what is too long for it."""
    count = shape[axes.index("C")] if "C" in axes else 1
    planes = math.prod(shape[: axes.index("Y")])
    is_composite = "S" in axes and _rgb_channels(dtype) > 1
    if is_composite:
        count = planes = _rgb_channels(dtype)
    channels = meta.channels if len(meta.channels) == count else ()
    entries: dict[str, Any] = _calibration(meta)
    binary: dict[str, object] = {}
    if meta.channel_mode:
        entries["mode"] = meta.channel_mode
    if channels and channels[0].contrast:
        entries["min"], entries["max"] = channels[0].contrast
    if count > 1 and channels:
        if all(channel.contrast for channel in channels):
            binary["Ranges"] = [limit for channel in channels for limit in channel.contrast or ()]
        tables = [table.T for channel in channels if (table := channel.lookup_table) is not None]
        if len(tables) == count:
            binary["LUTs"] = list(map(np.ascontiguousarray, tables))
    if len(meta.plane_names) == planes:
        binary["Labels"] = list(meta.plane_names)
    elif any(channel.name for channel in channels):
        binary["Labels"] = [channel.name or "" for channel in channels] * (planes // count)
    if meta.remarks:
        binary["Info"] = meta.remarks
    extras = meta.extras_of(_FORMAT)
    others = dict(extras.content) if extras else {}
    if _PROPERTIES in others:
        binary[_PROPERTIES] = others.pop(_PROPERTIES)
    if is_composite:  # tifffile states neither for RGB.
        others |= {"channels": count, "mode": entries.pop("mode", "composite")}
    text = _with_entries(tifffile.imagej_description(shape, axes=axes, **entries), others)
    tags: Sequence[Any] = tifffile.imagej_metadata_tag(binary, "<")
    return text, [Tag(*tag) for tag in tags]
