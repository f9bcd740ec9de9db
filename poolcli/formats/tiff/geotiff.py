"""What a result says to GDAL. GDAL writes it for a raster of one pixel, and the result takes those tags."""

import json
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

import tifffile

from .. import markup
from ..description import Attributes, Description, Labels
from ..georeference import Georeference
from ..meaning import cf
from .tags import GDAL_NODATA, GDAL_TAGS, Tag, copied


class Wording(NamedTuple):
    tags: list[Tag]
    system: str | None = None  # A coordinate system that no tag can hold.


def _texts(attributes: Attributes) -> dict[str, str]:
    """Attributes as keywords for rasterio, which has two of its own."""
    return {
        f"{name}_" if name in ("ns", "bidx") else name: value if isinstance(value, str) else json.dumps(cf.plain(value))
        for name, value in attributes.items()
    }


def _set_items(dataset: Any, band: int, attributes: Attributes) -> None:
    """An attribute that is itself a table of texts is one of GDAL's domains."""
    for name, value in attributes.items():
        if isinstance(value, Mapping) and all(isinstance(text, str) for text in value.values()):
            dataset.update_tags(band, ns=name, **_texts(value))
        else:
            dataset.update_tags(band, **_texts({name: value}))


def _mark_classes(dataset: Any, meta: Description) -> None:
    """Say whether the values are classes, where nothing else does or where the input said so."""
    from ..meaning.gdal import THEMATIC_ITEMS

    if meta.labels is None:
        items = dataset.tags(1)
        dataset.update_tags(1, **{name: no for name, (yes, no) in THEMATIC_ITEMS.items() if items.get(name) == yes})
    elif _needs_mark(meta):
        dataset.update_tags(1, LAYER_TYPE="thematic")


def _needs_mark(meta: Description) -> bool:
    labels = meta.labels
    if labels is None or not meta.georeference:
        return False
    return meta.palette is None and not (labels.table or labels.is_mask or can_list(labels))


def _describe(dataset: Any, meta: Description, roles: list[str]) -> None:
    from rasterio import Affine
    from rasterio.control import GroundControlPoint
    from rasterio.crs import CRS
    from rasterio.enums import ColorInterp

    georeference = meta.georeference or Georeference()
    count = dataset.count
    if georeference.points:
        dataset.gcps = (
            [GroundControlPoint(p.row, p.column, p.x, p.y, p.z) for p in georeference.points],
            georeference.system or CRS(),
        )
    elif georeference.wkt:
        dataset.crs = georeference.system
    if georeference.transform:
        dataset.transform = Affine.from_gdal(*georeference.transform)
    if georeference.camera:
        dataset.update_tags(ns="RPC", **georeference.camera)
    if georeference.is_of_points:
        dataset.update_tags(AREA_OR_POINT="Point")
    _set_items(dataset, 0, meta.attributes)
    if len(meta.scales) in (1, count):
        factors, offsets, units = zip(*list(meta.scales) * (count // len(meta.scales)), strict=True)
        dataset.scales = factors
        dataset.offsets = offsets
        dataset.units = [unit or "" for unit in units]
    if len(meta.channels) == count:
        dataset.descriptions = [channel.name or "" for channel in meta.channels]
        for band, channel in enumerate(meta.channels, 1):
            _set_items(dataset, band, channel.attributes)
        if any(channel.role for channel in meta.channels):
            dataset.colorinterp = [ColorInterp[c.role or usual] for c, usual in zip(meta.channels, roles, strict=True)]
    if count == 1:
        _mark_classes(dataset, meta)


def _write_pixel(path: Path, meta: Description, roles: list[str]) -> None:
    import rasterio

    with rasterio.open(path, "w", "GTiff", 1, 1, len(roles), dtype="uint8", photometric="minisblack") as dataset:
        _describe(dataset, meta, roles)


def _against_drift(georeference: Georeference, written: Path) -> Georeference:
    """Where values are of points, some versions of GDAL read a control point a cell away from where they wrote it."""
    import rasterio

    with rasterio.open(written) as dataset:
        read = dataset.gcps[0][0]
        meant = georeference.points[0]
    down, across = read.row - meant.row, read.col - meant.column
    points = (point._replace(row=point.row - down, column=point.column - across) for point in georeference.points)
    return georeference._replace(points=tuple(points))


def wording(meta: Description, roles: list[str]) -> Wording:
    """The tags by which GDAL would say all this. `roles` says what the TIFF's own tags make of each band."""
    has_bands = len(meta.channels) == len(roles) and any(
        channel.name or channel.role or channel.attributes for channel in meta.channels
    )
    if not (meta.georeference or meta.attributes or meta.scales or has_bands):
        return Wording([])
    from ..meaning.offline import environment

    with tempfile.TemporaryDirectory(prefix="poolcli-") as folder, environment():
        path = Path(folder, "pixel.tif")
        sidecar = Path(folder, "pixel.tif.aux.xml")
        _write_pixel(path, meta, roles)
        if meta.georeference and meta.georeference.points and meta.georeference.is_of_points:
            _write_pixel(path, replace(meta, georeference=_against_drift(meta.georeference, path)), roles)
        with tifffile.TiffFile(path) as tiff:
            tags = copied(tiff.pages.first, GDAL_TAGS)
        return Wording(tags, markup.parse(sidecar.read_text("utf-8")).findtext("srs") if sidecar.exists() else None)


def nodata_tags(meta: Description) -> list[Tag]:
    return [] if meta.nodata is None else [Tag.text(GDAL_NODATA, str(meta.nodata), first_page_only=False)]


def _add_classes(band: Element, labels: Labels) -> None:
    if labels.table:
        labels.table.add_to(band)
    is_in_table = labels.table and labels.table.class_names == labels.names
    if can_list(labels) and not is_in_table:
        categories = markup.child(band, "CategoryNames")
        for code in range(max(labels.names) + 1):
            markup.child(categories, "Category", labels.names.get(code, ""))


def write_sidecar(path: Path, system: str | None, labels: Labels | None) -> None:
    """Write an .aux.xml beside a raster, if there is anything that only such a file holds."""
    root = Element("PAMDataset")
    if system:
        markup.child(root, "SRS", system)
    if labels and (labels.table or can_list(labels)):
        _add_classes(markup.child(root, "PAMRasterBand", band=1), labels)
    if len(root):
        path.with_name(f"{path.name}.aux.xml").write_text(markup.to_text(root) + "\n")


def can_list(labels: Labels) -> bool:
    """Whether an .aux.xml can hold the class names. It has them in a list, in which the index is the code."""
    return bool(labels.names) and 0 <= min(labels.names) <= max(labels.names) < 2**16
