"""The rest of an image's OME-XML: its instrument, its settings, its annotations and what it says of each plane.

The reader keeps that as a document with one image. The writer puts the new pixels into it.
"""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple
from xml.etree.ElementTree import Element

from ...base import units
from .. import markup
from ..description import COMMENT, Description, Extras, Spacing
from ..unread import named
from . import ome_modulo

FORMAT = "ome-xml"
_OWN_NAMESPACE = re.compile(r"\{http://www\.openmicroscopy\.org/Schemas/(?:OME|SA|SPW|ROI|BinaryFile)/(\d{4})-\d\d\}")
_OLDEST_YEAR = 2012  # Older schemas give these elements other parts.
# The children of each element that hold on any grid. Plates and ROIs, for example, do not.
_CARRIED = {
    "OME": (
        "Experiment",
        "Experimenter",
        "ExperimenterGroup",
        "Instrument",
        "Image",
        "StructuredAnnotations",
        "Rights",
    ),
    "Experiment": ("Description", "ExperimenterRef"),
    "Image": (
        *("AcquisitionDate", "ExperimenterRef", "Description", "ExperimentRef", "ExperimenterGroupRef"),
        *("InstrumentRef", "ObjectiveSettings", "ImagingEnvironment", "StageLabel", "Pixels", "AnnotationRef"),
    ),
    "Pixels": ("Channel", "Plane"),
}
_STORAGE = ("TiffData", "MetadataOnly", "BinData")
_LAYOUT_NOTES = (ome_modulo.NAMESPACE, "openmicroscopy.org/PyramidResolution")
_LIGHT_SOURCES = ("Laser", "Arc", "Filament", "LightEmittingDiode", "GenericExcitationSource")
_FLAT_STEPS = {"Z": "PhysicalSizeZ", "T": "TimeIncrement"}
# What a result in any other format has too, or nobody would miss.
_UNREMARKABLE = re.compile(
    r"OME|Image|Pixels|Channel|AcquisitionDate|ID|Name|Color|SamplesPerPixel|The[ZCT]|Position[XYZ]|\w+(Ref|Unit)"
    r"|Fluor|(Excitation|Emission)Wavelength|Size[ZT]|PhysicalSizeZ|TimeIncrement|Type|SignificantBits"
)


class _Planes(NamedTuple):
    sizes: Mapping[str, str | None]  # The numbers of slices, channels and frames.
    spacing: Mapping[str, Spacing]  # That of the input.
    attributes: list[dict[str, str]]


def _local(tag: str) -> str:
    """Only an annotation's own markup keeps its namespace."""
    return _OWN_NAMESPACE.sub("", tag)


def _is_empty(element: Element) -> bool:
    return not (len(element) or element.attrib or (element.text or "").strip())


def _remove_uncarried(parent: Element, is_current: bool) -> Iterator[str]:
    """Remove the elements that do not hold on another grid, and give their names."""
    for child in list(parent):
        is_needed = child.tag in ("Image", "AcquisitionDate", "Pixels", "Channel", "Plane")
        if child.tag not in _CARRIED[parent.tag] or not (is_current or is_needed):
            parent.remove(child)
            if not (child.tag in _STORAGE or child.tag.endswith("Ref") or _is_empty(child)):
                yield child.tag
        elif child.tag in _CARRIED:
            yield from _remove_uncarried(child, is_current)


def _remove_stale_annotations(root: Element) -> None:
    """Bio-Formats also copies a photo's EXIF fields into annotations, and its position is not passed on."""
    for annotations in root.findall("StructuredAnnotations"):
        for note in list(annotations):
            keys = (key.text or "" for key in note.iterfind("{*}Value/{*}OriginalMetadata/{*}Key"))
            if note.get("Namespace") in _LAYOUT_NOTES or any("GPS" in key for key in keys):
                annotations.remove(note)


def _unwrap_light_sources(root: Element) -> None:
    """Before 2016, a laser or a lamp lay within a `LightSource` that had its ID and maker."""
    for instrument in root.iterfind("Instrument"):
        for place, wrapper in enumerate(list(instrument)):
            if wrapper.tag == "LightSource" and len(wrapper):
                source = next((child for child in wrapper if child.tag in _LIGHT_SOURCES), wrapper[0])
                source.attrib |= wrapper.attrib
                instrument[place] = source


def _is_link(element: Element) -> bool:
    return element.tag.endswith(("Ref", "Settings")) or element.tag in ("Pump", "Leader")


def _outside_values(parent: Element) -> Iterator[tuple[Element, Element]]:
    """Each element with its parent. The value of an annotation is free markup, and is passed over."""
    for child in list(parent):
        yield parent, child
        if child.tag != "Value":
            yield from _outside_values(child)


def _mend_links(root: Element) -> None:
    """Give each ID the form that the schema demands, which Micro-Manager's lack, and remove links that lead nowhere."""
    identified = [pair for pair in _outside_values(root) if "ID" in pair[1].attrib]
    new_ids = {}
    for _, element in identified:
        if not _is_link(element):
            family = "LightSource" if element.tag in _LIGHT_SOURCES else re.sub(r"\w+(?=Annotation)", "", element.tag)
            old = element.attrib["ID"]
            is_valid = re.fullmatch(rf"(urn:lsid:\S+:)?{re.escape(family)}:\S+", old)
            element.attrib["ID"] = new_ids[old] = old if is_valid else f"{family}:{'_'.join(old.split()) or 0}"
    for parent, element in identified:
        if _is_link(element) and element.attrib["ID"] in new_ids:
            element.attrib["ID"] = new_ids[element.attrib["ID"]]
        elif _is_link(element):
            parent.remove(element)


def _remarkable(element: Element) -> Iterator[str]:
    for child in element:
        if _UNREMARKABLE.fullmatch(child.tag):
            yield from (name for name in child.attrib if not _UNREMARKABLE.fullmatch(name))
            yield from _remarkable(child)
        elif not _is_empty(child):
            yield child.tag


def _sizes(pixels: Element) -> dict[str, str | None]:
    return {letter: pixels.get(f"Size{letter}") for letter in "ZCT"}


def _carried_of_pixels(pixels: Element) -> dict[str, str]:
    """A lone slice has a thickness, and a lone frame an interval, though the array has no axis for them."""
    steps = [name for letter, name in _FLAT_STEPS.items() if pixels.get(f"Size{letter}") == "1"]
    names = ("Type", "SignificantBits", *steps)
    return {name: value for name, value in pixels.attrib.items() if name.removesuffix("Unit") in names}


def read(text: str, index: int, spacing: Mapping[str, Spacing]) -> tuple[Extras, list[str]]:
    """The extras of one image, and the names of the elements that cannot be carried."""
    root = markup.parse(text, _local)
    images = root.findall("Image")
    pixels = images[index].find("Pixels") if index < len(images) else None
    if root.tag != "OME" or pixels is None:  # Its schema is older still, or unknown.
        return Extras(FORMAT, "<OME/>"), ["the rest of the XML"]
    root[:] = [child for child in root if child.tag != "Image" or child is images[index]]
    schema = re.search(r"/Schemas/OME/(\d{4})", text)
    uncarried = list(_remove_uncarried(root, is_current=not schema or int(schema[1]) >= _OLDEST_YEAR))
    if any(len(axis) or axis.get("Start") != "0" for axis in root.iterfind(".//{*}Modulo/*")):
        uncarried.append("Modulo's labels")
    _remove_stale_annotations(root)
    _unwrap_light_sources(root)
    _mend_links(root)

    planes = _Planes(_sizes(pixels), spacing, [plane.attrib for plane in pixels.iterfind("Plane")])
    of_planes = (name for plane in planes.attributes for name in plane if not _UNREMARKABLE.fullmatch(name))
    pixels[:] = pixels.findall("Channel")
    pixels.attrib = _carried_of_pixels(pixels)
    root.attrib.clear()
    names = named(_remarkable(root), "OME field")
    return Extras(FORMAT, markup.to_text(root), names, planes, named(of_planes, "planes' OME field")), uncarried


def annotate(root: Element, note: Element) -> None:
    """The image links to it before all others, since tifffile looks only at the first."""
    image = _child_of(root, "Image")
    pixels = _child_of(image, "Pixels")
    image.insert(list(image).index(pixels) + 1, Element("AnnotationRef", ID=note.attrib["ID"]))
    _child_of(root, "StructuredAnnotations").append(note)


def with_annotation(extras: Extras | None, title: str, fields: Mapping[str, str]) -> Extras:
    """Add fields that were read from elsewhere in the file."""
    extras = extras or Extras(FORMAT, "<OME/>")
    root = markup.parse(extras.content, _local)
    note = Element("MapAnnotation", ID=f"Annotation:{'_'.join(title.split())}")
    annotate(root, note)
    markup.child(note, "Description", f"The input's {title}, before pooling")
    value = markup.child(note, "Value")
    for key, text in fields.items():
        markup.child(value, "M", text, K=key)
    return extras._replace(content=markup.to_text(root), names=(*extras.names, f"the {title}"))


def _child_of(parent: Element, tag: str) -> Element:
    """Find a child, or add it in its place."""
    child = parent.find(tag)
    if child is None:
        child = markup.child(parent, tag)
        parent[:] = sorted(parent, key=lambda each: _CARRIED[parent.tag].index(each.tag))
    return child


def document(meta: Description) -> tuple[Element, Element, Element]:
    """The root, image and pixels that the writer fills in."""
    extras = meta.extras_of(FORMAT)
    root = markup.parse(extras.content, _local) if extras else Element("OME")
    image = _child_of(root, "Image")
    text = meta.texts.get(COMMENT) or meta.remarks
    if text and not extras:
        _child_of(image, "Description").text = text
    return root, image, _child_of(image, "Pixels")


def still_true(carried: Mapping[str, str], sizes: Mapping[str, int], pixel_type: str) -> dict[str, str]:
    """The input's attributes that still hold for pixels of these sizes and this type."""
    stale = [name for letter, name in _FLAT_STEPS.items() if sizes[letter] > 1]
    if carried.get("Type") != pixel_type:
        stale.append("SignificantBits")
    return {name: value for name, value in carried.items() if name.removesuffix("Unit") not in stale}


def _origin_in(unit: str | None, axis: Spacing) -> float:
    """A position without a unit is in the stage's own frame, which writers take to be that of the spacing."""
    source, target = units.find(axis.unit, False), units.find(unit, False)
    return axis.origin * (source.size / target.size if source and target else 1)


def planes(meta: Description, pixels: Element) -> list[dict[str, str]]:
    """The attributes of the input's planes, moved with the grid. There are none if the result has other planes."""
    extras = meta.extras_of(FORMAT)
    old: _Planes | None = extras.of_planes if extras else None
    if not old or old.sizes != _sizes(pixels):
        return []
    moved = [dict(plane) for plane in old.attributes]
    for role, name in (("W", "PositionX"), ("H", "PositionY")):
        before, after = old.spacing.get(role), meta.spacing.get(role)
        for plane in moved:
            if before and after and name in plane:
                unit = plane.get(f"{name}Unit", after.unit)
                plane[name] = str(float(plane[name]) + (_origin_in(unit, after) - _origin_in(unit, before)))
    return moved
