"""The array in a TIFF file, and what the file says about it."""

import itertools
import math
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from tifffile import PHOTOMETRIC

from ...base.errors import PoolError
from ...planning.tiles import Region, shape_of
from .. import masks
from ..contiguous import RawArray, RawSource
from ..description import Description, Labels, is_gray_ramp
from ..header import Array, Header
from ..meaning import gdal
from ..pictures.common import upright
from ..protocol import Contents, ReadOptions, Source
from ..reading import Decoded, Reshaped, Transposed, damaged
from . import geotiff, imagej, ome_xml, series, tags
from .pages import Page, Samples, palette_of

_ORIENTATION = 274
_KEPT_LETTERS = "TZCNRPAEMFGVJK"  # tifffile's other letters mean something else here, or nothing.


class _Stack(Source):
    """Pages on any number of leading axes."""

    def __init__(self, header: Header, pages: list[Page]) -> None:
        self._pages, self._lead = pages, len(header.shape) - 2 - (header.samples is not None)
        chunks = (1,) * self._lead + pages[0].chunk + header.shape[self._lead + 2 :]
        super().__init__(header, chunks, math.prod(chunks) * np.dtype(header.dtype).itemsize)

    def read(self, region: Region) -> Array:
        lead, (rows, columns, *samples) = region[: self._lead], region[self._lead :]
        shape = shape_of(region)
        if 0 in shape:
            return np.empty(shape, self.header.dtype)
        corners = list(itertools.product(*(range(part.start, part.stop) for part in lead)))
        pages = (
            self._pages[np.ravel_multi_index(corner, self.header.shape[: self._lead]) if lead else 0]
            for corner in corners
        )
        planes = (page.read(rows, columns)[..., samples[0] if samples else 0] for page in pages)
        if len(corners) == 1:
            return next(planes).reshape(shape)
        values = np.empty((len(corners), *shape[self._lead :]), self.header.dtype)
        for index, plane in enumerate(planes):
            values[index] = plane
        return values.reshape(shape)


def _letters(names: str) -> str:
    """Declared axes keep their letters. Pages that are not declared become Z, and then take spare letters."""
    kept = [name if name in _KEPT_LETTERS + "YXS" and names.count(name) == 1 else None for name in names]
    letters = list(kept)
    for axis in reversed(range(len(names))):
        spare = "ZTNIQABEFG" if names[axis] in "IQ" else "IQABEFG"
        letters[axis] = letters[axis] or next(letter for letter in spare if letter not in letters)
    return "".join(map(str, letters))


def _reading(tiff: Any, page: Any, options: ReadOptions, is_raster: bool) -> Samples:
    """Choose how to read the samples, so that the values are those that the program which wrote the file measures."""
    if options.expand:
        return Samples.SHOWN
    is_measured = tiff.is_imagej or tiff.is_ome or tiff.is_micromanager or tags.makers(page)
    if page.photometric != PHOTOMETRIC.PALETTE:
        return Samples.MEASURED if is_measured or is_raster else Samples.SHOWN
    if is_measured or is_gray_ramp(palette_of(page)):
        return Samples.MEASURED
    return Samples.INDEXED if options.indices else Samples.SHOWN


def _describe(file: series.Opened, page: Any, image: int, reading: Samples) -> Description:
    meta = replace(tags.describe(page, reading), georeference=geotiff.read(page))
    if file.document:
        meta = ome_xml.describe(meta, file.document, image)
    elif file.tiff.is_imagej:
        meta = imagej.describe(meta, file.tiff.imagej_metadata, tags.resolution_of(page))
    if meta.georeference and (meta.is_expanded or meta.palette is not None):
        meta = replace(meta, labels=Labels())
    if not meta.spacing:
        meta = replace(meta, lost=(*meta.lost, *(f"the calibration in {name}'s tags" for name in tags.makers(page))))
    return meta


def _paged(tiff: Any, chosen: list[Any], header: Header, reading: Samples, fill: float) -> Source:
    """The pages as a source with this header."""
    first, key = chosen[0], chosen[0].keyframe
    lead = (header.axes or "").replace("H", "Y").index("Y")
    count, page = math.prod(header.shape[:lead]), Page(key, reading, fill)
    is_one_run = len(chosen) == 1 and page.is_raw and first.dataoffset is not None
    if is_one_run and page.is_plain:
        path, dtype = Path(key.parent.filehandle.path), key.dtype.newbyteorder(tiff.byteorder)
        return RawSource(header, "TIFF", RawArray(path, first.dataoffset, header.shape, dtype))
    stored = [page for other in chosen for page in other.pages]
    if is_one_run and len(stored) == 1:  # ImageJ may give a whole stack one directory.
        return _Stack(header, [page.following(index) for index in range(count)])
    if len(stored) != count or any(page is None for page in stored):
        raise damaged("TIFF", f"some of its {count} planes are missing")
    if len(chosen) > 1:
        stored.sort(key=lambda page: page.index)
    pages = [Page(page, reading, fill) for page in stored]
    if len({(page.channels, page.dtype) for page in pages}) > 1:
        raise PoolError("the pages of the TIFF file differ in their kind of pixel", "choose a series with --key 0")
    return _Stack(header, pages)


def _leading_axes(chosen: list[Any]) -> tuple[str, tuple[int, ...]] | None:
    """The names and sizes of the axes that count the pages. None if the array is not made of whole pages."""
    first, key = chosen[0], chosen[0].keyframe
    lead = first.ndim - key.ndim
    if key.imagedepth > 1:
        return None
    if first.shape[lead:] != key.shape:
        # tifffile stores a shape that ends in 1 on pages made of the axes before it, as in results of poolcli 0.1.0.
        sizes, own = ([size for size in shape if size != 1] for shape in (first.shape, key.shape))
        lead = len(sizes) - len(own)
        return ("Q" * lead, tuple(sizes[:lead])) if lead >= 0 and sizes[lead:] == own and len(chosen) == 1 else None
    if len({other.shape for other in chosen}) > 1:
        return "I", (sum(other.size for other in chosen) // key.size,)
    if len(chosen) > 1:
        return "I" + first.axes[:lead], (len(chosen), *first.shape[:lead])
    return first.axes[:lead], first.shape[:lead]


def _header(names: str, sizes: tuple[int, ...], key: Any, page: Page, meta: Description) -> Header:
    names = re.sub("[YXS]", "Q", names)  # An array that is declared YXC lies on a page for each Y.
    shape, axes = (*sizes, key.imagelength, key.imagewidth), _letters(names + "YX") if names else "HW"
    if names.strip("IQ"):
        meta = replace(meta, axis_names=tuple((axes + "S" if page.channels > 1 else axes).lower()))
    if page.channels > 1:
        return Header((*shape, page.channels), page.dtype, axes + ("S" if names else "C"), len(shape), meta)
    notes = []
    if names.endswith("Q") and key.imagewidth <= 16 < min(shape[-3:-1]):
        notes.append(f"the file stores pages {key.imagewidth} wide; if that axis is channels, say so with --layout")
    return Header(shape, page.dtype, axes, None, meta, tuple(notes))


def _declared(found: Any, meta: Description) -> Header:
    """The array as its writer was given it, whatever pages hold it."""
    if not {"Y", "X"} <= set(found.axes):
        return Header(found.shape, found.dtype.name, meta=meta)
    axes = _letters(found.axes)
    samples = len(axes) - 1 if axes[-1] in "CS" else None
    meta = replace(meta, axis_names=tuple(axes.lower()))
    return Header(
        found.shape, found.dtype.name, axes, samples, meta if samples else replace(meta, colour=None, alpha=None)
    )


def _as_declared(source: Source, found: Any) -> Source:
    """Give the pages the shape and axes that the file's description declares, if those differ."""
    key = found.keyframe
    own = found.axes[-key.ndim :]
    is_same = own == key.axes or (key.axes == "YXS" and own == "YXC")
    if found.shape[-key.ndim :] == key.shape and (is_same or not {"Y", "X"} <= set(found.axes)):
        return source
    if key.axes == "SYX":
        *lead, down, across, samples = range(len(source.header.shape))
        source = Transposed(source, (*lead, samples, down, across))
    if math.prod(source.header.shape) != found.size:  # A palette was expanded.
        return source
    return Reshaped(source, replace(_declared(found, source.header.meta), dtype=source.header.dtype))


def _with_mask(source: Source, tiff: Any) -> Source:
    header, pages = source.header, series.mask_pages(tiff)
    if not pages:
        return source
    shape = header.shape[: header.samples]
    if len(pages) != math.prod(shape[:-2]) or pages[0].shape != shape[-2:]:
        raise PoolError("the file's masks do not fit its pages", "take one page out with gdal_translate")
    return masks.by_other(source, _Stack(Header(shape, "uint8"), [Page(page, Samples.MEASURED, 0) for page in pages]))


def open_source(path: Path, options: ReadOptions) -> Source:
    with series.opened(path) as file:
        tiff = file.tiff
        series.require_sound(tiff)
        chosen, image = series.select(file, options.key)
        chosen = [chosen[0].levels[options.level]] if options.level else chosen
        series.require_all_files(file, chosen, image)
        first, key, sidecar = chosen[0], chosen[0].keyframe, gdal.sidecar_of(path)
        dataset = gdal.Dataset.with_bands(key.samplesperpixel)
        if text := key.tags.valueof(geotiff.GDAL_METADATA):
            dataset.read_tag(text)
        if text := key.tags.valueof(geotiff.GDAL_NODATA):
            dataset.read_nodata(str(text))
        if sidecar is not None:
            dataset.read_sidecar(sidecar)
        nodata = dataset.bands[0].nodata
        is_raster = (
            bool(geotiff.read(key))
            or nodata is not None
            or (sidecar is not None and sidecar.find("geotransform") is not None)
        )
        if is_raster and key.photometric == PHOTOMETRIC.MINISBLACK and tags.has_whole_colour_map(key):
            key.photometric = PHOTOMETRIC.PALETTE  # GDAL leaves it gray if the palette is added after the pixels.
        reading = _reading(tiff, key, options, is_raster)
        meta = _describe(file, key, image, reading)
        meta = meta if sidecar is None else gdal.with_sidecar(meta, sidecar)

        if (leading := _leading_axes(chosen)) is None:
            index = tiff.series.index(first)
            return Decoded(_declared(first, meta), "TIFF", lambda: np.asarray(tifffile.imread(path, series=index)))
        claimed = (tiff.imagej_metadata or {}).get("images", 0)
        if isinstance(claimed, int) and claimed > math.prod(leading[1]) * key.samplesperpixel:
            raise damaged("TIFF", f"it has {math.prod(leading[1])} of the {claimed} images that ImageJ declares")

        def pages(reading: Samples, meta: Description) -> Source:
            header = _header(*leading, key, Page(key, reading, 0), meta)
            return _paged(tiff, chosen, header, reading, nodata or 0)

        source = pages(reading, meta)
        if not meta.is_expanded:
            if nodata is not None and (scale := Page(key, reading, 0).scale) > 1:
                dataset.read_nodata(str(nodata * scale))
            source = dataset.applied_to(source)
        elif nodata is not None and key.samplesperpixel == 1:
            source = masks.by_other(source, pages(Samples.INDEXED, Description()), nodata)
        if meta.georeference and meta.alpha:
            source = masks.by_alpha(source)
        source = upright(source if options.level else _with_mask(source, tiff), key.tags.valueof(_ORIENTATION))
        return _as_declared(source, first) if first.kind == "shaped" and len(chosen) == 1 else source


def contents(path: Path, options: ReadOptions) -> Contents:
    with series.opened(path) as file:
        chosen, count = series.select(file, options.key)[0], len(series.images(file.tiff))
        first = chosen[0]
        levels = [level.shape for level in first.levels[1:] if level.ndim == first.ndim]
        if first.keyframe.axes == "SYX":  # Such samples are read last.
            levels = [(*shape[:-3], *shape[-2:], shape[-3]) for shape in levels]
        return Contents([str(index) for index in range(count)] if len(chosen) < count else [], levels)
