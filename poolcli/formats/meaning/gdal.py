"""The metadata that GDAL adds to a raster, in a TIFF tag or in an .aux.xml beside it."""

import html
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np

from ...base.errors import PoolError
from ...base.notation import number
from .. import markup, masks
from ..description import Channel, Description, Labels, ValueScale
from ..georeference import ControlPoint, Georeference, Transform
from ..header import Array
from ..protocol import Source
from ..reading import View, described
from ..text.table import is_number

_WHOLE_COLOUR, _FACTOR, _OFFSET = "NODATA_VALUES", "scale_factor", "add_offset"
_NEAR_EXTREME = 1 - 1e-5  # Nodata is often the most negative float, printed with six digits.
_NOT_READ = {
    "pamrasterband/gdalrasterattributetable": "attribute table",
    "pamrasterband/colortable": "colour table",
    "metadata[@domain='RPC']": "RPC coefficients",
    "metadata/geodataxform": "ArcGIS georeference",
}


@dataclass
class Band:
    nodata: float | None = None
    scale: float = 1.0
    offset: float = 0.0
    unit: str | None = None
    name: str | None = None
    role: str | None = None
    items: dict[str, str] = field(default_factory=dict)

    @property
    def value_scale(self) -> ValueScale:
        """A band that came from netCDF may have its scale only among its items."""
        own = ValueScale(self.scale, self.offset, self.unit)
        factor, offset = self.items.get(_FACTOR, "1"), self.items.get(_OFFSET, "0")
        if own.is_identity and is_number(factor) and is_number(offset):
            return ValueScale(float(factor), float(offset), self.unit)
        return own


@dataclass
class Dataset:
    """What GDAL knows of a raster. The .aux.xml is read last, since it overrides the file's own tags."""

    bands: list[Band]
    items: dict[str, str] = field(default_factory=dict)

    @classmethod
    def with_bands(cls, count: int) -> "Dataset":
        return cls([Band() for _ in range(count)])

    def read_nodata(self, text: str) -> None:
        for band in self.bands:
            band.nodata = parse_nodata(text)

    def read_tag(self, text: str) -> None:
        for item in markup.parse(text).findall("item"):
            # GDAL escapes each value once more than XML needs.
            name, value, sample = item.get("name", ""), html.unescape(item.text or ""), int(item.get("sample", -1))
            if item.get("domain") or sample >= len(self.bands):
                continue
            band, role = self.bands[sample], item.get("role")
            if sample < 0:
                self.items[name] = value
            elif role == "scale":
                band.scale = float(value)
            elif role == "offset":
                band.offset = float(value)
            elif role == "unittype":
                band.unit = value or None
            elif role == "description":
                band.name = value or None
            elif role == "colorinterp":
                band.role = value or None
            elif not role:
                band.items[name] = value

    def read_sidecar(self, root: Element) -> None:
        self.items |= _items(root)
        for element in root.findall("pamrasterband"):
            if not 0 < int(element.get("band", 0)) <= len(self.bands):
                continue
            band = self.bands[int(element.attrib["band"]) - 1]
            if text := element.findtext("nodatavalue"):
                band.nodata = parse_nodata(text)
            band.scale = float(element.findtext("scale") or band.scale)
            band.offset = float(element.findtext("offset") or band.offset)
            band.unit = element.findtext("unittype") or band.unit
            band.name = element.findtext("description") or band.name
            band.items |= _items(element)

    def applied_to(self, source: Source) -> Source:
        header, bands = source.header, self.bands
        meta = replace(header.meta, attributes={**header.meta.attributes, **_lasting(self.items)})
        scales = [band.value_scale for band in bands]
        if set(scales) != {ValueScale()}:
            meta = replace(meta, scales=scales[:1] if len(set(scales)) == 1 else scales)
        if any(band.name or band.role or _lasting(band.items) for band in bands):
            channels = meta.channels if len(meta.channels) == len(bands) else [Channel()] * len(bands)
            named = zip(channels, bands, strict=True)
            meta = replace(
                meta,
                channels=[
                    c._replace(name=b.name or c.name, role=b.role, attributes=_lasting(b.items)) for c, b in named
                ],
            )
        source = described(source, meta)
        if len(colour := self.items.get(_WHOLE_COLOUR, "").split()) == len(bands):
            return masks.by_colour(source, list(map(parse_nodata, colour)))
        nodata = [band.nodata for band in bands]
        if len(set(map(str, nodata))) > 1:  # As text, NaN equals NaN.
            return masks.by_band(source, nodata)
        return source if nodata[0] is None else with_nodata(source, nodata[0])


def _items(element: Element) -> dict[str, str]:
    groups = (group for group in element.findall("metadata") if not group.get("domain"))
    return {item.get("key", ""): item.text or "" for group in groups for item in group.findall("mdi")}


def _lasting(items: Mapping[str, str]) -> dict[str, str]:
    """The items that are still true after pooling. Those that describe the stored values are not."""
    return {
        name: value
        for name, value in items.items()
        if name not in (_WHOLE_COLOUR, _FACTOR, _OFFSET) and not name.startswith("STATISTICS_")
    }


def parse_nodata(text: str) -> float:
    word = text.strip().lower().replace(",", ".")
    if re.fullmatch(r"[-+]?(1\.#(q|s)?nan|1\.#ind)\d*|[-+]?nan(\(\w*\))?|na", word):  # As Windows and R print it.
        return math.nan
    if re.fullmatch(r"[-+]?1\.#inf\d*", word):
        return -math.inf if word.startswith("-") else math.inf
    try:
        value = number("nodata", word)
    except PoolError:
        raise PoolError(f"the file's nodata value, {text[:40]!r}, is not a number", "set it again with GDAL") from None
    if isinstance(value, float) and math.isinf(value) and "inf" not in word:  # The largest float64, rounded up.
        return math.copysign(float(np.finfo(np.float64).max), value)
    return value


def with_nodata(source: Source, nodata: float) -> Source:
    header = source.header
    if np.dtype(header.dtype).kind == "f":
        extreme = float(np.finfo(header.dtype).max)
        if _NEAR_EXTREME < abs(nodata) / extreme < 1 / _NEAR_EXTREME and abs(nodata) != extreme:
            printed, nodata = nodata, math.copysign(extreme, nodata)

            def unified(values: Array) -> Array:
                """Cells hold the extreme itself, or the number as it was printed."""
                with np.errstate(over="ignore"):
                    return np.where(values == np.array(printed).astype(values.dtype), nodata, values)

            source = View(source, header, unified)
    return described(source, replace(header.meta, nodata=nodata))


def sidecar_of(path: Path) -> Element | None:
    sidecar = path.with_name(f"{path.name}.aux.xml")
    if not sidecar.is_file():
        return None
    try:
        return markup.parse(sidecar.read_text("utf-8-sig", "replace"))
    except PoolError as error:
        raise error.about(sidecar.name) from None


def with_sidecar(meta: Description, root: Element) -> Description:
    """Add the georeference and the classes of an .aux.xml."""
    geo = meta.georeference or Georeference()
    if text := root.findtext("geotransform"):
        geo = geo._replace(transform=Transform(*map(float, text.split(","))))
    if (listed := root.find("gcplist")) is not None:
        names = ("Pixel", "Line", "X", "Y", "Z")
        points = tuple(ControlPoint(*(float(point.get(name, 0)) for name in names)) for point in listed.findall("gcp"))
        geo = geo._replace(points=points, wkt=listed.get("Projection") or None)
    geo = geo._replace(wkt=root.findtext("srs") or geo.wkt)
    categories = enumerate(root.findall("pamrasterband[1]/categorynames/category"))
    if names_by_code := {code: category.text for code, category in categories if category.text}:
        meta = replace(meta, labels=Labels(names_by_code))
    lost = [f"the {words} in the .aux.xml" for tag, words in _NOT_READ.items() if root.find(tag) is not None]
    return replace(meta, georeference=geo if geo != Georeference() else None, lost=(*meta.lost, *lost))


def _add_items(root: Element, items: Mapping[str, object], sample: int | None = None) -> None:
    for name, value in items.items():
        if isinstance(value, str):
            markup.child(root, "Item", html.escape(value, quote=False), name=name, sample=sample)


def tag_text(meta: Description, bands: int) -> str | None:
    """The GDAL_METADATA tag."""
    root = Element("GDALMetadata")
    if meta.georeference:
        _add_items(root, meta.attributes)
    scales: Sequence[ValueScale] = list(meta.scales) * bands if len(meta.scales) == 1 else meta.scales
    for sample, scale in enumerate(scales if len(scales) == bands else ()):
        if not scale.is_identity:
            markup.child(root, "Item", scale.offset, name="OFFSET", sample=sample, role="offset")
            markup.child(root, "Item", scale.factor, name="SCALE", sample=sample, role="scale")
        if scale.unit:
            markup.child(root, "Item", html.escape(scale.unit), name="UNITTYPE", sample=sample, role="unittype")
    for sample, channel in enumerate(meta.channels if len(meta.channels) == bands else ()):
        if channel.name:
            markup.child(root, "Item", html.escape(channel.name), name="DESCRIPTION", sample=sample, role="description")
        if channel.role:
            markup.child(root, "Item", channel.role, name="COLORINTERP", sample=sample, role="colorinterp")
        _add_items(root, channel.attributes, sample)
    return markup.to_text(root) if len(root) else None


def write_sidecar(meta: Description, path: Path) -> None:
    """Write an .aux.xml beside a raster, if there is anything that only such a file holds."""
    root = Element("PAMDataset")
    if meta.georeference and meta.georeference.wkt:
        markup.child(root, "SRS", meta.georeference.wkt)
    if meta.labels and can_list(meta.labels):
        categories = markup.child(markup.child(root, "PAMRasterBand", band=1), "CategoryNames")
        for code in range(max(meta.labels.names) + 1):
            markup.child(categories, "Category", meta.labels.names.get(code, ""))
    if len(root):
        path.with_name(f"{path.name}.aux.xml").write_text(markup.to_text(root) + "\n")


def can_list(labels: Labels) -> bool:
    """Whether an .aux.xml can hold the class names. It has them in a list, in which the index is the code."""
    return bool(labels.names) and 0 <= min(labels.names) <= max(labels.names) < 2**16
