"""What GDAL says about a raster: where it lies, which of its cells are missing, and what its values stand for."""

import math
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

import numpy as np
import rasterio.shutil
from rasterio.enums import MaskFlags

from ...base.errors import PoolError
from ...base.serial import Json
from ...planning.tiles import Region, shape_of
from .. import markup, masks, neighbours
from ..description import Attributes, Channel, Description, Labels, ValueScale
from ..georeference import ControlPoint, Georeference, Transform
from ..header import Array, Header
from ..protocol import Source
from ..reading import View, decoding, described
from ..text.table import is_number
from ..unread import with_unread
from . import cf, offline
from .attribute_tables import AttributeTable

_WHOLE_COLOUR = "NODATA_VALUES"
# Items that are held elsewhere in a description, or that are true only of the stored values.
_NOT_CARRIED = (_WHOLE_COLOUR, cf.FACTOR, cf.OFFSET, "AREA_OR_POINT", "OVR_RESAMPLING_ALG")
_FAMILIES_NOT_CARRIED = ("STATISTICS_", "TIFFTAG_", "EXIF_")
# Domains that are held elsewhere in a description, or that only say how the input was stored.
_KNOWN_DOMAINS = {
    *("GRIB", "LocationInfo", "rio_creation_kwds"),
    *("", "RPC", "IMAGE_STRUCTURE", "SUBDATASETS", "DERIVED_SUBDATASETS", "COLOR_PROFILE", "EXIF", "ENVI", "JPEG2000"),
    *("xml:XMP", "xml:VRT", "xml:gml.root-instance", "xml:ESRI", "Esri", "rio_overview", "TILING_SCHEME"),
}
_KNOWN_IN_SIDECAR = {
    *"srs geotransform gcplist metadata pamrasterband description nodatavalue offset scale unittype".split(),
    *"colorinterp categorynames colortable histograms".split(),
}
_PLAIN_ROLES = ("undefined", "gray", "palette", "alpha")
# How Erdas and Esri say that the values are classes, or that they are not.
THEMATIC_ITEMS = {"LAYER_TYPE": ("thematic", "athematic"), "RepresentationType": ("THEMATIC", "ATHEMATIC")}
_SIX_DIGITS = 1e-5  # Nodata is often the most negative float, printed with so few.
_FLOAT32_PRECISION = 2.0**-22


class Band(NamedTuple):
    nodata: float | None = None
    scale: ValueScale = ValueScale()
    channel: Channel = Channel()


class _Mask(Source):
    """0 where GDAL takes a cell for missing. It has one band for all, or one for each."""

    def __init__(self, dataset: Any, bands: int) -> None:
        super().__init__(Header((*dataset.shape, bands) if bands > 1 else dataset.shape, "uint8"))
        self._path = Path(dataset.name)
        self._driver = dataset.driver
        self._bands = list(range(1, bands + 1))

    def read(self, region: Region) -> Array:
        if 0 in shape_of(region):
            return np.empty(shape_of(region), np.uint8)
        with decoding("mask"), offline.opened(self._path, [self._driver]) as dataset:
            valid: Array = dataset.read_masks(self._bands, window=offline.window(region))
        return np.moveaxis(valid, 0, -1).reshape(shape_of(region))


def _is_carried(domain: str) -> bool:
    """XML may describe the old grid in any way, and GEOLOCATION names arrays that lie on it."""
    return domain not in (*_KNOWN_DOMAINS, "GEOLOCATION") and not domain.startswith(("xml:", "json:"))


def _carried(dataset: Any, band: int = 0) -> dict[str, Json]:
    """The items of a band, or of the whole raster. Those of another domain lie under its name."""
    items: dict[str, Json] = {
        name: value
        for name, value in dataset.tags(band).items()
        if name not in _NOT_CARRIED and not name.startswith(_FAMILIES_NOT_CARRIED)
    }
    for domain in filter(_is_carried, dataset.tag_namespaces(band)):
        if domain_items := dataset.tags(band, ns=domain):
            items[domain] = domain_items
    return items


def _number(text: str) -> float:
    return int(text) if text.lstrip("-").isdigit() else float(text)


def _bands(dataset: Any, listed: Element) -> Iterator[Band]:
    columns = (dataset.scales, dataset.offsets, dataset.units, dataset.descriptions, dataset.colorinterp)
    for index, band, factor, offset, unit, name, role in zip(
        dataset.indexes, listed.findall("vrtrasterband"), *columns, strict=True
    ):
        items = dataset.tags(index)
        nodata = band.findtext("nodatavalue")
        among_items = items.get(cf.FACTOR, "1"), items.get(cf.OFFSET, "0")
        if (factor, offset) == (1, 0) and all(map(is_number, among_items)):  # So it is in some bands from netCDF.
            factor, offset = map(float, among_items)
        role_name = None if role.name in _PLAIN_ROLES else role.name
        channel = Channel(name, role=role_name, attributes=_carried(dataset, index))
        yield Band(_number(nodata) if nodata else None, ValueScale(factor, offset, unit or None), channel)


def _georeference(dataset: Any, listed: Element) -> Georeference | None:
    transform = None if listed.find("geotransform") is None else Transform(*dataset.transform.to_gdal())
    points, system = dataset.gcps if transform is None else ((), None)
    system = system or dataset.crs
    georeference = Georeference(
        transform,
        tuple(ControlPoint(point.col, point.row, point.x, point.y, point.z) for point in points),
        system.to_wkt(version="WKT2_2019") if system else None,
        dataset.tags(ns="RPC") or None,
    )
    if not any(georeference):
        return None
    return georeference._replace(is_of_points=dataset.tags().get("AREA_OR_POINT") == "Point")


def _unread(dataset: Any, georeference: Georeference, path: Path, beside: Sequence[str]) -> Iterator[str]:
    read = {
        Path(name).name.lower().replace(Path(dataset.name).stem.lower(), path.stem.lower(), 1) for name in dataset.files
    }
    for name in beside:
        if name.lower() not in read:
            if not neighbours.is_overruled(name, bool(georeference.transform), bool(georeference.wkt)):
                yield name
        elif name.lower().endswith(".aux.xml"):
            root = markup.parse(path.with_name(name).read_text("utf-8-sig", "replace"))
            tags = {element.tag for element in (*root, *root.iterfind("pamrasterband/*"))} - _KNOWN_IN_SIDECAR
            yield from (f"<{tag}> in {name}" for tag in sorted(tags - {"gdalrasterattributetable"}))
    domains = {domain for band in (0, *dataset.indexes) for domain in dataset.tag_namespaces(band)}
    yield from (f"GDAL's {domain} metadata" for domain in sorted(domains - _KNOWN_DOMAINS) if not _is_carried(domain))


def _is_marked_thematic(dataset: Any) -> bool:
    items = dataset.tags(1)
    return any(items.get(name, "").lower() == "thematic" for name in THEMATIC_ITEMS)


def _labels(dataset: Any, listed: Element, table: AttributeTable | None) -> Labels | None:
    categories = enumerate(listed.findall("vrtrasterband[1]/categorynames/category"))
    names = {code: category.text for code, category in categories if category.text}
    if table and table.declares_classes and dataset.tags(1).get("LAYER_TYPE") != "athematic":
        return Labels(table.class_names | names, table=table)
    is_one_band_of_codes = dataset.count == 1 and dataset.dtypes[0].startswith(("int", "uint"))
    return Labels(names) if names or (is_one_band_of_codes and _is_marked_thematic(dataset)) else None


@dataclass(frozen=True)
class Raster:
    shape: tuple[int, int]
    bands: Sequence[Band]
    attributes: Attributes
    nodata_colour: Sequence[float]
    georeference: Georeference | None
    labels: Labels | None
    palette: Array | None
    is_one_bit: bool
    has_alpha: bool
    mask: Source | None  # One that is stored as such.
    blanks: Source  # GDAL's mask of the first band, whatever it comes from.
    unread: Sequence[str]

    @classmethod
    def of(cls, dataset: Any, path: Path, beside: Sequence[str]) -> "Raster":
        with rasterio.MemoryFile(ext=".vrt") as copy:  # rasterio has no call for class names or a 64-bit nodata.
            rasterio.shutil.copy(dataset, copy.name, driver="VRT")
            listed = markup.parse(copy.read().decode(errors="replace"))
        georeference = _georeference(dataset, listed)
        flags = dataset.mask_flag_enums
        unread = list(_unread(dataset, georeference or Georeference(), path, beside))
        tables = [AttributeTable.read(table) for table in listed.findall("vrtrasterband/gdalrasterattributetable")]
        labels = _labels(dataset, listed, tables[0] if tables and dataset.count == 1 else None)
        if not (labels and labels.table) and any(table.says_more_than_counts for table in tables):
            unread.append("the attribute table")
        palette = None
        mask = None
        with suppress(ValueError):
            palette = np.array(list(dataset.colormap(1).values()), np.uint8)[:, :3]
        if not all(flags) or flags[0] == [MaskFlags.per_dataset]:
            mask = _Mask(dataset, 1 if all(flags) else dataset.count)
        return cls(
            shape=dataset.shape,
            bands=list(_bands(dataset, listed)),
            attributes=_carried(dataset),
            nodata_colour=list(map(_number, dataset.tags().get(_WHOLE_COLOUR, "").split())),
            georeference=georeference,
            labels=labels,
            palette=palette,
            is_one_bit=dataset.tags(1, ns="IMAGE_STRUCTURE").get("NBITS") == "1",
            has_alpha=dataset.count > 1 and dataset.colorinterp[-1].name == "alpha",
            mask=mask,
            blanks=_Mask(dataset, 1),
            unread=unread,
        )

    def with_nodata(self, change: Callable[[float], float]) -> "Raster":
        bands = [band if band.nodata is None else band._replace(nodata=change(band.nodata)) for band in self.bands]
        return replace(self, bands=bands)

    def applied_to(self, source: Source, keeps_nodata: bool = False) -> Source:
        """A mask outranks a nodata value, as in GDAL, unless `keeps_nodata`."""
        source = described(source, self._described(source.header))
        header = source.header
        nodata = [band.nodata for band in self.bands]
        has_nodata = any(value is not None for value in nodata)
        if self.mask:
            source = masks.by_other(source, self.mask)
        if source.header.meta.mask and not keeps_nodata:
            if has_nodata:
                note = f"the file has a mask, so its nodata value {nodata[0]} is an ordinary value, as in GDAL"
                source = View(source, replace(source.header, notes=(*header.notes, note)))
        elif header.channels != len(nodata):  # A palette was expanded, or a colour became transparent.
            if has_nodata and not header.meta.alpha:
                source = masks.by_other(source, self.blanks)
        elif len(self.nodata_colour) == len(nodata):
            source = masks.by_colour(source, self.nodata_colour)
        elif len(set(map(str, nodata))) > 1:  # As text, NaN equals NaN.
            source = masks.by_band(source, nodata)
        elif nodata[0] is not None:
            source = _with_nodata(source, nodata[0])
        return masks.by_alpha(source) if self.georeference and header.meta.alpha else source

    def _described(self, header: Header) -> Description:
        meta = replace(header.meta, georeference=self.georeference)
        meta = replace(meta, attributes={**meta.attributes, **self.attributes})
        meta = with_unread(meta, self.unread)
        has_palette = meta.is_expanded or meta.palette is not None
        if self.labels or (self.georeference and has_palette):
            meta = replace(meta, labels=(self.labels or Labels())._replace(is_mask=self.is_one_bit))
        elif self.palette is not None and not (has_palette or meta.channels or self.is_one_bit):
            meta = with_unread(replace(meta, labels=Labels()), ["the colour table"])
        if meta.is_expanded:
            return meta
        if self.has_alpha and not meta.alpha:
            meta = replace(meta, alpha="straight", colour=meta.colour or ("gray" if header.channels == 2 else None))
        bands = [*self.bands, *[Band()] * header.channels][: header.channels]
        return _with_bands(meta, bands)


def _with_bands(meta: Description, bands: Sequence[Band]) -> Description:
    """A description with the scales, names and roles that GDAL gives the bands."""
    scales = [band.scale for band in bands]
    if any(scale != ValueScale() for scale in scales):
        meta = replace(meta, scales=scales[:1] if len(set(scales)) == 1 else scales)
    stated = [band.channel for band in bands]
    if meta.colour:  # It implies the roles of the first bands.
        count = 4 if meta.colour == "cmyk" else 3
        stated[:count] = [channel._replace(role=None) for channel in stated[:count]]
    if all(channel == Channel() for channel in stated):
        return meta
    known = meta.channels if len(meta.channels) == len(stated) else stated
    channels = [
        old._replace(name=new.name or old.name, role=new.role, attributes=new.attributes)
        for old, new in zip(known, stated, strict=True)
    ]
    return replace(meta, channels=channels)


def _is_exact(number: float, dtype: str) -> bool:
    with np.errstate(over="ignore"):
        return float(np.array(number).astype(dtype)) == number


def _with_nodata(source: Source, nodata: float) -> Source:
    """A source with this marker. In floats, the marker and the cells that hold it may have been rounded differently."""
    header = source.header
    if np.dtype(header.dtype).kind != "f":
        return described(source, replace(header.meta, nodata=nodata))
    nodata = float(nodata)
    tolerance = 0.0
    if header.dtype == "float64" and math.isfinite(nodata) and not (nodata.is_integer() and abs(nodata) < 2**24):
        tolerance = _FLOAT32_PRECISION
    for dtype in {header.dtype, "float32"}:
        extreme = math.copysign(float(np.finfo(dtype).max), nodata)
        if nodata != extreme and math.isclose(nodata, extreme, rel_tol=_SIX_DIGITS):
            tolerance = _SIX_DIGITS
            if dtype == header.dtype and not _is_exact(nodata, dtype):
                nodata = extreme

    def unified(values: Array) -> Array:
        with np.errstate(over="ignore", invalid="ignore"):
            return np.where(np.abs(values - nodata) <= tolerance * abs(nodata), nodata, values)

    return View(source, replace(header, meta=replace(header.meta, nodata=nodata)), unified if tolerance else None)


def write_stand_in(path: Path, bands: int, dtype: Any = "uint8", tags: Sequence[Any] = ()) -> None:
    import tifffile

    pixel = np.zeros((1, 1, bands) if bands > 1 else (1, 1), dtype)
    tifffile.imwrite(path, pixel, photometric="minisblack", planarconfig="contig", extratags=tags, metadata=None)


def ask(
    path: Path,
    drivers: Sequence[str],
    beside: Sequence[str],
    stand_in: Callable[[Path], None],
    is_stand_in: bool = False,
) -> Raster:
    """What GDAL says of a file.

    Where it lacks the file's format or codec, or cannot spell its name, it gets a stand-in with the same tags.
    """
    if drivers and not is_stand_in:
        with suppress(rasterio.RasterioIOError, UnicodeEncodeError), offline.opened(path, drivers, beside) as dataset:
            return Raster.of(dataset, path, beside)
    with tempfile.TemporaryDirectory(prefix="poolcli-") as folder:
        copy = Path(folder, f"raster{path.suffix}")
        stand_in(copy)
        names = [copy.stem + name[len(path.stem) :] for name in beside]
        for name, copied_name in zip(beside, names, strict=True):
            if not name.lower().endswith(".ovr"):
                shutil.copy(path.with_name(name), copy.with_name(copied_name))
        copied = [name for name in names if copy.with_name(name).exists()]
        with offline.opened(copy, [*drivers, "GTiff"], copied) as dataset:
            raster = Raster.of(dataset, path, beside)
    if raster.mask:
        raise PoolError(
            "GDAL cannot open this file, so the mask beside it cannot be applied", "save it as a plain GeoTIFF"
        )
    return raster
