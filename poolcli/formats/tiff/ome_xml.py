"""The OME-XML of a TIFF file."""

import itertools
import math
import re
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element

import numpy as np
import tifffile

from ...base import units
from ...base.errors import PoolError
from .. import markup
from ..description import COMMENT, Channel, Colour, Description, Part, Spacing
from ..header import Header
from ..unread import with_unread
from . import ome_extras, ome_modulo

_SCHEMA = "http://www.openmicroscopy.org/Schemas/OME/2016-06"
_LETTERS = {"W": "X", "H": "Y", "Z": "Z"}
_STEPS = {**{role: f"PhysicalSize{letter}" for role, letter in _LETTERS.items()}, "T": "TimeIncrement"}
_OPTICS = ("Fluor", "ExcitationWavelength", "ExcitationWavelengthUnit", "EmissionWavelength", "EmissionWavelengthUnit")
_TYPES = {"float32": "float", "float64": "double", "bool": "bit"}
DTYPES = ("uint8", "int8", "uint16", "int16", "uint32", "int32", "float32", "float64")
# The attributes that are read, or that say how the planes are stored.
_OF_PIXELS = re.compile(
    r"ID|Type|DimensionOrder|Size[XYZCT]|(PhysicalSize[XYZ]|TimeIncrement)(Unit)?|BigEndian|Interleaved|SignificantBits"
)


class Document(NamedTuple):
    """The XML of one file, which may come from a companion file or from the first TIFF of its set."""

    text: str
    root: Element
    companion: Path | None = None

    @classmethod
    def read(cls, text: str, folder: Path) -> "Document":
        root = markup.parse(text)
        pointer = root.find("binaryonly")
        companion = None if pointer is None else folder / pointer.get("MetadataFile", "")
        if companion is None:
            return cls(text, root)
        if not companion.is_file():
            raise PoolError(f"the image's XML lies in {companion.name}, which is missing", "put it beside this one")
        with companion.open("rb") as file:
            is_tiff = file.read(2) in (b"II", b"MM")
        text = str(tifffile.tiffcomment(companion)) if is_tiff else companion.read_text("utf-8-sig", "replace")
        # tifffile would take the planes of the file that has the XML's own UUID from the file that it opened.
        text = re.sub(r"""(<(\w+:)?OME\b[^>]*?)\sUUID=["'][^"']*.""", r"\1", text, count=1)
        return cls(text, markup.parse(text), companion)

    @property
    def files_by_image(self) -> list[list[str]]:
        """The names of the files that each image lies in. A lone file need not name itself."""
        pointers = (image.iterfind("pixels/tiffdata/uuid[@FileName]") for image in self.root.findall("image"))
        return [list(dict.fromkeys(pointer.attrib["FileName"] for pointer in of_image)) for of_image in pointers]

    def most_pages(self, page_cells: int) -> float:
        """The largest number of pages that any image, run of planes or further axis states."""
        counts = [0.0]
        for pixels in self.root.iterfind("image/pixels[tiffdata]"):
            counts.append(math.prod(abs(float(pixels.get(f"Size{letter}", 1))) for letter in "XYZCT") / page_cells)
            counts += (
                float(run.get(name, 0)) for run in pixels.iter("tiffdata") for name in ("PlaneCount", "NumPlanes")
            )
        for axis in self.root.iterfind(".//modulo/*[@Start][@End]"):
            counts.append((float(axis.attrib["End"]) - float(axis.attrib["Start"])) / float(axis.get("Step", 1)))
        return max(counts)

    def own_image(self, name: str) -> int | None:
        """The one image that the file of this name has planes of."""
        images = [index for index, names in enumerate(self.files_by_image) if name in names]
        return images[0] if len(images) == 1 else None


def _colour(packed: str | None) -> Colour | None:
    if packed is None:
        return None
    red, green, blue, _ = (int(packed) & 0xFFFFFFFF).to_bytes(4)
    return red, green, blue


def _spacing(pixels: Element, role: str) -> Spacing | None:
    name = _STEPS[role]
    is_time = role == "T"
    if not 0 < float(pixels.get(name, 0)) < math.inf:
        return None
    spacing = Spacing(float(pixels.attrib[name]), pixels.get(f"{name}Unit", "s" if is_time else "\u00b5m"))
    positions = _positions(pixels, role, spacing.unit)
    if len(positions) > 1 and _is_regular(positions, -spacing.step):  # The size has no sign.
        return Spacing(-spacing.step, spacing.unit, positions[0], is_placed=True)
    return spacing._replace(origin=positions[0], is_placed=True) if positions and positions[0] else spacing


def _positions(pixels: Element, role: str, unit: str | None) -> list[float]:
    """Where the planes lie along an axis. On Z there is a value for each slice of the first stack."""
    name = f"Position{_LETTERS.get(role)}"
    by_slice: dict[int, float] = {}
    for plane in pixels.iterfind(f"plane[@{name}]"):
        # A position without a unit is in the stage's own frame, which writers take to be that of the spacing.
        target, source = (units.find(spelling, False) for spelling in (unit, plane.get(f"{name}Unit")))
        factor = source.size / target.size if target and source else 1
        by_slice.setdefault(int(plane.get("TheZ", 0)) if role == "Z" else 0, float(plane.attrib[name]) * factor)
    return [by_slice[index] for index in sorted(by_slice)]


def _is_regular(positions: list[float], step: float) -> bool:
    return np.allclose(positions, positions[0] + step * np.arange(len(positions)), 0, abs(step) / 2)


def describe(meta: Description, document: Document, index: int) -> Description:
    images = document.root.findall("image")
    pixels = images[index].find("pixels") if index < len(images) else None
    if pixels is None:
        return meta
    channels = [
        Channel(
            channel.get("Name") or None,
            _colour(channel.get("Color")),
            optics={name: channel.attrib[name] for name in _OPTICS if name in channel.attrib},
        )
        for channel in pixels.findall("channel")
    ]
    if len(channels) == len(meta.channels) == 1 and not channels[0].colour:
        channels = [channels[0]._replace(colour=meta.channels[0].colour, table=meta.channels[0].table)]
    spacing = {role: axis for role in _STEPS if (axis := _spacing(pixels, role))}
    extras, uncarried = ome_extras.read(document.text, index, spacing)
    unknown = [name for name in pixels.attrib if not _OF_PIXELS.fullmatch(name)]
    meta = with_unread(meta, uncarried + unknown, "OME field")
    depth = spacing.get("Z")
    depths = _positions(pixels, "Z", depth.unit if depth else None)
    if len(set(depths)) > 1 and not (depth and _is_regular(depths, depth.step)):
        irregular = "the positions of the planes, which do not follow PhysicalSizeZ"
        extras = extras._replace(names_of_planes=(*extras.names_of_planes, irregular))
    name = images[index].get("Name")
    return replace(meta, flavour="ome", spacing=spacing, channels=channels or meta.channels, name=name, extras=extras)


def _symbol(role: str, spacing: Spacing) -> str | None:
    if unit := units.find(spacing.unit, role == "T"):
        return unit.symbol
    return "pixel" if units.is_none(spacing.unit) and role != "T" else None


def can_hold(axes: str) -> bool:
    return ome_modulo.hosts(axes[: axes.index("Y")]) is not None


def keeps(header: Header, channels: int) -> set[Part]:
    kept = {Part.CHANNEL_NAMES, Part.CHANNEL_COLOURS} if len(header.meta.channels) == channels else set()
    if header.meta.extras_of(ome_extras.FORMAT):
        kept.add(Part.EXTRAS)
    elif header.meta.texts.keys() == {COMMENT}:
        kept.add(Part.TEXTS)
    spacings = {role: axis for role, axis in header.meta.spacing.items() if role in _STEPS}
    if all(_symbol(role, axis) or axis.step == 1 for role, axis in spacings.items()):
        kept |= {Part.SPACING, Part.ORIGIN}
    return kept


def _add_planes(pixels: Element, meta: Description, sizes: dict[str, int], lead: str, planes_per_slice: int) -> None:
    if carried := ome_extras.planes(meta, pixels):
        pixels.extend([Element("Plane", attributes) for attributes in carried])
        return
    placed = {
        role: axis for role, axis in meta.spacing.items() if role in _LETTERS and axis.is_placed and _symbol(role, axis)
    }
    if not placed:
        return
    for indices in itertools.product(*(range(sizes[letter]) for letter in lead)):
        at = dict(zip(lead, indices, strict=True))
        plane = markup.child(pixels, "Plane", **{f"The{letter}": at.get(letter, 0) for letter in "ZTC"})
        for role, axis in placed.items():
            plane.set(f"Position{_LETTERS[role]}", str(axis.origin + axis.step * (at.get(role, 0) // planes_per_slice)))
            plane.set(f"Position{_LETTERS[role]}Unit", _symbol(role, axis) or "")


def _set(element: Element, **attributes: object) -> None:
    """Attributes that are None are removed."""
    merged = element.attrib | attributes
    element.attrib = {name: str(value) for name, value in merged.items() if value is not None}


def _describe_channels(pixels: Element, meta: Description, sizes: dict[str, int]) -> None:
    is_described = len(meta.channels) == sizes["C"]
    if not is_described or len(pixels) != sizes["C"]:
        pixels[:] = [Element("Channel") for _ in range(sizes["C"])]
    for index, element in enumerate(pixels):
        channel = meta.channels[index] if is_described else Channel()
        packed = element.get("Color")
        if channel.colour != _colour(packed):  # Otherwise its alpha stays too.
            packed = str(int.from_bytes(bytes([*channel.colour, 255]), signed=True)) if channel.colour else None
        _set(
            element,
            ID=f"Channel:0:{index}",
            Name=channel.name,
            SamplesPerPixel=sizes["S"],
            Color=packed,
            **channel.optics,
        )


def description(meta: Description, shape: tuple[int, ...], axes: str, dtype: str) -> str:
    sizes = dict.fromkeys("TZCS", 1) | dict(zip(axes, shape, strict=True))
    lead = axes[: axes.index("Y")]
    host_of = ome_modulo.hosts(lead) or {}
    planes_per_slice = math.prod(sizes[letter] for letter, host in host_of.items() if host == "Z")
    for letter, host in host_of.items():
        sizes[host] *= sizes[letter]
    lead = "".join(dict.fromkeys(host_of.get(letter, letter) for letter in lead))
    root, image, pixels = ome_extras.document(meta)
    _set(root, xmlns=_SCHEMA, Creator="poolcli")
    _set(image, ID="Image:0", Name=meta.name)
    pixels.attrib = ome_extras.still_true(pixels.attrib, sizes, _TYPES.get(dtype, dtype))
    _set(
        pixels,
        ID="Pixels:0",
        DimensionOrder="XY" + "".join(dict.fromkeys(lead[::-1] + "CZT")),
        Type=_TYPES.get(dtype, dtype),
        SizeC=sizes["C"] * sizes["S"],
        Interleaved="true" if sizes["S"] > 1 else None,
        **{f"Size{letter}": sizes[letter] for letter in "XYZT"},
    )
    for role, axis in meta.spacing.items():
        if role in _STEPS and (symbol := _symbol(role, axis)):
            pixels.set(_STEPS[role], str(abs(float(axis.step))))
            pixels.set(f"{_STEPS[role]}Unit", symbol)
    _describe_channels(pixels, meta, sizes)
    markup.child(pixels, "TiffData", IFD=0, PlaneCount=math.prod(sizes[letter] for letter in "TZC"))
    _add_planes(pixels, meta, sizes, lead, planes_per_slice)
    if host_of:
        ome_extras.annotate(root, ome_modulo.annotation(host_of, sizes))
    return f'<?xml version="1.0" encoding="UTF-8"?>{markup.to_text(root)}'
