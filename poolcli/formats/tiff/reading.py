"""The array in a TIFF file, and what the file says about it."""

import itertools
import math
import re
import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import tifffile
from tifffile import PHOTOMETRIC

from ...base.errors import PoolError
from ...planning.tiles import Region, shape_of
from .. import masks, neighbours
from ..catalog import TIFF
from ..contiguous import RawArray, RawSource
from ..description import Description, is_gray_ramp
from ..header import Array, Header
from ..pictures.common import upright
from ..protocol import Contents, ReadOptions, Source
from ..reading import Decoded, Reshaped, SeveralMembers, Transposed, damaged
from . import imagej, makers, ome_xml, series, tags
from .pages import Page, Samples, palette_of

if TYPE_CHECKING:
    from ..meaning.gdal import Raster

_ORIENTATION = 274
_KEPT_LETTERS = "TZCNRPAEMFGVJK"  # tifffile's other letters mean something else here, or nothing.


class _Stack(Source):
    """Pages on any number of leading axes."""

    def __init__(self, header: Header, pages: list[Page]) -> None:
        self._pages = pages
        self._lead = len(header.shape) - 2 - (header.samples is not None)
        chunks = (1,) * self._lead + pages[0].chunk + header.shape[self._lead + 2 :]
        super().__init__(header, chunks, math.prod(chunks) * np.dtype(header.dtype).itemsize)

    def read(self, region: Region) -> Array:
        lead = region[: self._lead]
        (rows, columns, *samples) = region[self._lead :]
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
    meta = tags.describe(page, reading)
    if file.document:
        meta = ome_xml.describe(meta, file.document, image)
        if file.tiff.series[0].kind == "mmstack" and "R" in file.tiff.series[0].axes:  # Each has an image in the XML.
            meta = meta.with_new_planes()
            meta = replace(meta, lost=(*meta.lost, "where the stage stood for all but the first of the positions"))
    elif file.tiff.is_imagej:
        planes = sum(each.size for each in file.tiff.series) // (page.imagelength * page.imagewidth)
        meta = imagej.describe(meta, file.tiff.imagej_metadata, tags.resolution_of(page), planes, str(page.dtype))
    return tags.with_the_rest(makers.describe(meta, file.tiff, page), page)


def _paged(tiff: Any, chosen: list[Any], header: Header, reading: Samples, fill: float) -> Source:
    """The pages as a source with this header."""
    first = chosen[0]
    key = chosen[0].keyframe
    lead = (header.axes or "").replace("H", "Y").index("Y")
    count = math.prod(header.shape[:lead])
    page = Page(key, reading, fill)
    is_one_run = len(chosen) == 1 and page.is_raw and first.dataoffset is not None
    if is_one_run and page.is_plain:
        path = Path(key.parent.filehandle.path)
        dtype = key.dtype.newbyteorder(tiff.byteorder)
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
        raise PoolError("the pages of the TIFF file differ in their kind of pixel", "choose a series, as in FILE:0")
    return _Stack(header, pages)


def _leading_axes(chosen: list[Any]) -> tuple[str, tuple[int, ...]] | None:
    """The names and sizes of the axes that count the pages. None if the array is not made of whole pages."""
    first = chosen[0]
    key = chosen[0].keyframe
    lead = first.ndim - key.ndim
    if key.imagedepth > 1:
        return None
    if first.shape[lead:] != key.shape:
        # tifffile stores a shape that ends in 1 on pages made of the axes before it, as in results of poolcli 0.1.0.
        sizes, page_sizes = ([size for size in shape if size != 1] for shape in (first.shape, key.shape))
        lead = len(sizes) - len(page_sizes)
        return (
            ("Q" * lead, tuple(sizes[:lead])) if lead >= 0 and sizes[lead:] == page_sizes and len(chosen) == 1 else None
        )
    if len({other.shape for other in chosen}) > 1:
        return "I", (sum(other.size for other in chosen) // key.size,)
    if len(chosen) > 1:
        return "I" + first.axes[:lead], (len(chosen), *first.shape[:lead])
    return first.axes[:lead], first.shape[:lead]


def _header(names: str, sizes: tuple[int, ...], key: Any, page: Page, meta: Description) -> Header:
    names = re.sub("[YXS]", "Q", names)  # An array that is declared YXC lies on a page for each Y.
    shape = (*sizes, key.imagelength, key.imagewidth)
    axes = _letters(names + "YX") if names else "HW"
    if names.strip("IQ"):
        meta = replace(meta, axis_names=tuple((axes + "S" if page.channels > 1 else axes).lower()))
    if page.channels > 1:
        return Header((*shape, page.channels), page.dtype, axes + ("S" if names else "C"), len(shape), meta)
    notes = []
    if names.endswith("Q") and key.imagewidth <= 16 < min(shape[-3:-1]):
        notes.append(f"the file stores pages {key.imagewidth} wide; if that axis is channels, say so with --layout")
    return Header(shape, page.dtype, axes, None, meta, tuple(notes))


def _declared(image: Any, meta: Description) -> Header:
    """The array as its writer was given it, whatever pages hold it."""
    if not {"Y", "X"} <= set(image.axes):
        return Header(image.shape, image.dtype.name, meta=meta)
    axes = _letters(image.axes)
    samples = len(axes) - 1 if axes[-1] in "CS" else None
    meta = replace(meta, axis_names=tuple(axes.lower()))
    if not samples:
        meta = replace(meta, colour=None, alpha=None)
    return Header(image.shape, image.dtype.name, axes, samples, meta)


def _as_declared(source: Source, image: Any) -> Source:
    """Give the pages the shape and axes that the file's description declares, if those differ."""
    key = image.keyframe
    last_axes = image.axes[-key.ndim :]
    is_same = last_axes == key.axes or (key.axes == "YXS" and last_axes == "YXC")
    if image.shape[-key.ndim :] == key.shape and (is_same or not {"Y", "X"} <= set(image.axes)):
        return source
    if key.axes == "SYX":
        *lead, down, across, samples = range(len(source.header.shape))
        source = Transposed(source, (*lead, samples, down, across))
    if math.prod(source.header.shape) != image.size:  # A palette was expanded.
        return source
    return Reshaped(source, replace(_declared(image, source.header.meta), dtype=source.header.dtype))


def _with_mask(source: Source, tiff: Any) -> Source:
    header = source.header
    pages = series.mask_pages(tiff)
    if not pages:
        return source
    shape = header.shape[: header.samples]
    if len(pages) != math.prod(shape[:-2]) or pages[0].shape != shape[-2:]:
        raise PoolError("the file's masks do not fit its pages", "take one page out with gdal_translate")
    return masks.by_other(source, _Stack(Header(shape, "uint8"), [Page(page, Samples.MEASURED, 0) for page in pages]))


def _as_meant(text: str, nodata: float) -> float:
    """GDAL takes any word for 0, and the largest float64 for infinity if it was printed with too few digits."""
    if nodata == 0 and "0" not in text:
        if text.strip().upper() == "NA":  # R writes that.
            return math.nan
        raise PoolError(f"the file's nodata value, {text[:40]!r}, is not a number", "set it again with GDAL")
    return math.copysign(sys.float_info.max, nodata) if math.isinf(nodata) and "e+308" in text.lower() else nodata


def _ask_gdal(path: Path, tiff: Any, page: Any, options: ReadOptions) -> "Raster | None":
    beside = neighbours.of(path, options.neighbours)
    codes = (*tags.GDAL_TAGS, tags.GDAL_NODATA)
    if not beside and not any(code in page.tags for code in codes):
        return None
    from ..meaning import gdal

    stand_in = partial(gdal.write_stand_in, bands=page.samplesperpixel, dtype=page.dtype, tags=tags.copied(page, codes))
    is_first = page.parent is tiff and page.offset == tiff.pages.first.offset
    raster = gdal.ask(path, TIFF.drivers, beside, stand_in, is_stand_in=not is_first)
    if not raster.georeference and any(code in page.tags for code in tags.GDAL_TAGS[:3]):
        raster = replace(raster, unread=[*raster.unread, "GeoTIFF tags in which GDAL finds no georeference"])
    if options.level or series.mask_pages(tiff):  # Our own reader is quicker for those.
        raster = replace(raster, mask=None)
    text = page.tags.valueof(tags.GDAL_NODATA)
    has_sidecar = any(name.lower().endswith(".aux.xml") for name in beside)
    return raster.with_nodata(partial(_as_meant, str(text))) if text and not has_sidecar else raster


def open_source(path: Path, options: ReadOptions) -> Source:
    with series.opened(path) as file:
        tiff = file.tiff
        series.require_sound(tiff)
        chosen, image = series.select(file, options.key)
        raster = _ask_gdal(path, tiff, chosen[0].keyframe, options)
        if options.level:
            chosen = [chosen[0].levels[options.level]]
        series.require_all_files(file, chosen, image)
        first = chosen[0]
        key = chosen[0].keyframe
        nodata = raster.bands[0].nodata if raster else None
        is_raster = bool(raster and raster.georeference) or nodata is not None
        if is_raster and key.photometric == PHOTOMETRIC.MINISBLACK and tags.has_whole_colour_map(key):
            key.photometric = PHOTOMETRIC.PALETTE  # GDAL leaves it gray if the palette is added after the pixels.
        reading = _reading(tiff, key, options, is_raster)
        series.require_all_planes(chosen)
        meta = _describe(file, key, image, reading)

        leading = _leading_axes(chosen)
        if leading is None:
            index = tiff.series.index(first)
            whole = Decoded(_declared(first, meta), "TIFF", lambda: np.asarray(tifffile.imread(path, series=index)))
            return raster.applied_to(whole) if raster else whole
        claimed = (tiff.imagej_metadata or {}).get("images", 0)
        if isinstance(claimed, int) and claimed > math.prod(leading[1]) * key.samplesperpixel:
            raise damaged("TIFF", f"it has {math.prod(leading[1])} of the {claimed} images that ImageJ declares")

        def pages(reading: Samples, meta: Description) -> Source:
            header = _header(*leading, key, Page(key, reading, 0), meta)
            return _paged(tiff, chosen, header, reading, nodata or 0)

        source = pages(reading, meta)
        if not options.level:
            source = _with_mask(source, tiff)
        if raster:
            if meta.is_expanded and nodata is not None and key.samplesperpixel == 1 and not source.header.meta.mask:
                source = masks.by_other(source, pages(Samples.INDEXED, Description()), nodata)
                raster = replace(raster, bands=[raster.bands[0]._replace(nodata=None)])
            scale = Page(key, reading, 0).scale
            # Results of 0.2.0 have nodata in those bands of a pixel that its mask cannot cover.
            source = raster.with_nodata(lambda value: value * scale).applied_to(source, key.software == "poolcli")
        source = upright(source, key.tags.valueof(_ORIENTATION))
        return _as_declared(source, first) if first.kind == "shaped" and len(chosen) == 1 else source


def contents(path: Path, options: ReadOptions) -> Contents:
    with series.opened(path) as file:
        images = series.images(file.tiff)
        members = {str(index): image.shape for index, image in enumerate(images)}
        try:
            chosen = series.select(file, options.key)[0]
        except SeveralMembers:
            return Contents(members)
        first = chosen[0]
        levels = [level.shape for level in first.levels[1:] if level.ndim == first.ndim]
        if first.keyframe.axes == "SYX":  # Such samples are read last.
            levels = [(*shape[:-3], *shape[-2:], shape[-3]) for shape in levels]
        return Contents(members if len(chosen) < len(images) else {}, levels)
