"""The metadata of a TIFF file: its tags, and the descriptions of ImageJ and OME."""

import re
from dataclasses import replace
from typing import Any

from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, RESUNIT

from ...geometry.errors import PoolError
from ...geometry.notation import number
from .. import georeference
from ..metadata import Metadata, Resolution, Spacing
from .pages import palette_of

_COLOURS = {PHOTOMETRIC.RGB: 3, PHOTOMETRIC.YCBCR: 3, PHOTOMETRIC.SEPARATED: 4}
_ALPHAS = {EXTRASAMPLE.UNASSALPHA: "straight", EXTRASAMPLE.ASSOCALPHA: "premultiplied"}
_IMAGEJ_DISPLAY = ("mode", "min", "max", "Ranges", "LUTs", "Labels", "Info")
# The OME attribute that holds the spacing of each axis, and its default unit.
OME_SPACING = {
    "W": ("PhysicalSizeX", "\u00b5m"),
    "H": ("PhysicalSizeY", "\u00b5m"),
    "Z": ("PhysicalSizeZ", "\u00b5m"),
    "T": ("TimeIncrement", "s"),
}


def read_nodata(page: Any) -> float | None:
    text = page.tags.valueof(georeference.NODATA)
    try:
        return None if text is None else number("nodata", str(text).replace(",", "."))
    except PoolError:
        return None


def _resolution(page: Any) -> Resolution | None:
    x, y = (page.tags.valueof(name, (0, 0)) for name in ("XResolution", "YResolution"))
    if not all((*x, *y)):
        return None
    unit = {RESUNIT.INCH: "inch", RESUNIT.CENTIMETER: "cm"}.get(page.resolutionunit)
    return Resolution.of(x[0] / x[1], y[0] / y[1], unit)


def read_metadata(tiff: Any, page: Any, image: int, indices: bool) -> Metadata:
    has_palette = page.photometric == PHOTOMETRIC.PALETTE
    alpha = _ALPHAS.get(page.extrasamples[-1]) if len(page.extrasamples) else None
    base = _COLOURS.get(page.photometric, 1)
    colour = "rgb" if has_palette and not indices else {1: "gray", 3: "rgb", 4: "cmyk"}[base]
    resolution = _resolution(page)
    geo = {code: page.tags[code].value for code in georeference.TYPES if code in page.tags}
    meta = Metadata(
        # Gray with more samples than an alpha is bands.
        colour=colour if base > 1 or page.samplesperpixel == 1 + bool(alpha) else None,
        alpha=alpha,
        icc=page.tags.valueof("InterColorProfile"),
        palette=palette_of(page) if has_palette and indices else None,
        # Writers put 1 by 1 where they know no resolution.
        resolution=None if resolution == (1, 1, None) else resolution,
        geo=geo,
        compressed=page.compression != COMPRESSION.NONE,
    )
    if tiff.is_ome:
        return _with_ome(meta, tiff.ome_metadata, image)
    return _with_imagej(meta, tiff.imagej_metadata, resolution) if tiff.is_imagej else meta


def _with_imagej(meta: Metadata, described: dict[str, Any], resolution: Resolution | None) -> Metadata:
    unit = described.get("unit")
    spacing = {}
    if resolution and (unit or meta.resolution):
        spacing = {"W": Spacing(1 / resolution.x, unit), "H": Spacing(1 / resolution.y, described.get("yunit", unit))}
    # ImageJ leaves out a spacing of 1.
    if "spacing" in described or (unit and described.get("slices", 1) > 1):
        spacing["Z"] = Spacing(float(described.get("spacing", 1)), described.get("zunit", unit))
    if "finterval" in described:
        spacing["T"] = Spacing(float(described["finterval"]), described.get("tunit", "s"))
    display = {key: described[key] for key in _IMAGEJ_DISPLAY if key in described}
    return replace(meta, flavour="imagej", spacing=spacing, display=display)


def _with_ome(meta: Metadata, xml: str, image: int) -> Metadata:
    from xml.etree import ElementTree

    images = ElementTree.fromstring(re.sub(r"^\s*<\?xml[^>]*>", "", xml)).findall("{*}Image/{*}Pixels")
    if image >= len(images):
        return meta
    pixels = images[image]
    spacing = {
        role: Spacing(float(pixels.attrib[name]), pixels.get(f"{name}Unit", unit))
        for role, (name, unit) in OME_SPACING.items()
        if name in pixels.attrib
    }
    channels = [channel.attrib for channel in pixels.findall("{*}Channel")]
    kept = (
        "Name",
        "Color",
        "Fluor",
        "EmissionWavelength",
        "EmissionWavelengthUnit",
        "ExcitationWavelength",
        "ExcitationWavelengthUnit",
    )
    described = {name: [c[name] for c in channels] for name in kept if channels and all(name in c for c in channels)}
    return replace(meta, flavour="ome", spacing=spacing, display={"Channel": described} if described else {})
