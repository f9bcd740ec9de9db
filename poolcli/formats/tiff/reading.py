"""Finding the array in a TIFF file."""

import itertools
import math
import re
import struct
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from ...geometry.errors import PoolError
from ...geometry.tiles import Region, shape_of
from ..model import Array, Header
from ..pictures import upright
from ..protocol import ReadOptions, Source, Survey
from ..raw import RawArray, RawSource
from ..reading import Decoded, Reshaped, choose_member, damaged
from .pages import Page
from .tags import read_metadata, read_nodata

_ORIENTATION, _RPC = 274, 50844


class _Stack(Source):
    """Pages on any number of leading axes."""

    def __init__(self, header: Header, pages: list[Page]) -> None:
        self.header, self._pages = header, pages
        self._lead = len(header.shape) - 2 - (header.samples is not None)
        self.chunks = (1,) * self._lead + pages[0].chunk + header.shape[self._lead + 2 :]
        self.least_bytes = math.prod(self.chunks) * np.dtype(header.dtype).itemsize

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


def _require_sound(tiff: Any) -> None:
    """tifffile takes a file that was cut between its pages for a shorter one."""
    if not len(tiff.pages):
        raise damaged("TIFF", "it has no page")
    handle, layout = tiff.filehandle, tiff.tiff
    handle.seek(tiff.pages.next_page_offset)
    if struct.unpack(layout.offsetformat, handle.read(layout.offsetsize))[0]:
        raise damaged("TIFF", f"it ends after page {len(tiff.pages)}, but points to more")
    # It also drops a tag whose value is cut off, such as the axes or the georeference.
    for page in (tiff.pages.first, tiff.pages[-1]):
        handle.seek(page.offset)
        (tags,) = struct.unpack(layout.tagnoformat, handle.read(layout.tagnosize))
        for entry in [handle.read(layout.tagsize) for _ in range(tags)]:
            code, kind = struct.unpack(layout.tagformat1, entry[:4])
            count, value = struct.unpack(layout.tagformat2, entry[4:])
            size = count * struct.calcsize("<" + tifffile.TIFF.DATA_FORMATS.get(kind, "0B"))
            if size > layout.offsetsize and struct.unpack(layout.offsetformat, value)[0] + size > handle.size:
                raise damaged("TIFF", f"it ends before the value of tag {code} does")
    if any(
        "<!DOCTYPE" in text or "<!ENTITY" in text
        for text in (tiff.pages.first.description, tiff.pages.first.description1)
    ):
        raise PoolError("the file's XML declares entities, which are never expanded", "export it again as OME-TIFF")


def _select(tiff: Any, key: str | None) -> tuple[list[Any], int]:
    """The series that make the input: all of them if they are pages that were appended one by one."""
    found = [series for series in tiff.series if not (series.keyframe.is_reduced or series.keyframe.is_mask)]
    found = found or tiff.series[:1]
    alike = len({(series.keyframe.shape, series.dtype) for series in found}) == 1
    if len(found) == 1 or (alike and key is None and found[0].kind != "ome"):
        return found, 0
    try:
        index = int(choose_member("TIFF file", [str(i) for i in range(len(found))], key))
    except PoolError as error:
        shapes = ", ".join(f"{series.dtype} {series.shape}" for series in found[:8])
        raise PoolError(f"{error.args[0]}: {shapes}", *error.args[1:]) from None
    return [found[index]], index


def _letters(names: str) -> str:
    """Leading axes keep the names that poolcli knows. Pages become Z, and others take a spare letter."""
    kept = [name if name in "TZCN" and names.count(name) == 1 else None for name in names]
    spare = (letter for letter in "ZTNIQABEFG" if letter not in kept)
    return "".join(reversed([name or next(spare) for name in reversed(kept)]))


def survey(path: Path, options: ReadOptions) -> Survey:
    """An OME image can lie in several files, with its XML in yet another. So can Micro-Manager's."""
    with tifffile.TiffFile(path) as tiff:
        folder, files = Path(tiff.filehandle.path).parent, [path]
        texts = [tiff.ome_metadata or ""]
        for name in _named_files("MetadataFile", texts[0]):
            files.append(folder / name)
            if files[-1].is_file() and name.lower().endswith(".ome"):
                texts.append(files[-1].read_text("utf-8", "replace"))
        files += [folder / name for text in texts for name in _named_files("FileName", text)]
        if tiff.is_mmstack or tiff.is_ndtiff:
            files += [Path(page.parent.filehandle.path) for series in tiff.series for page in series.pages if page]
    return Survey(list(dict.fromkeys(files)))


def _named_files(attribute: str, xml: str) -> list[str]:
    from html import unescape

    return [unescape(name) for _, name in set(re.findall(rf"""\b{attribute}\s*=\s*(["'])(.*?)\1""", xml))]


def open_source(path: Path, options: ReadOptions) -> Source:
    with tifffile.TiffFile(path) as tiff:
        _require_sound(tiff)
        chosen, index = _select(tiff, options.key)
        series, key = chosen[0], chosen[0].keyframe
        nodata = read_nodata(key)
        fill = nodata if nodata is not None and (key.dtype is None or key.dtype.kind == "f" or nodata == nodata) else 0
        first = Page(key, options.indices, fill)
        lead = series.ndim - key.ndim
        names, sizes = series.axes[:lead], series.shape[:lead]
        is_paged = key.imagedepth == 1 and series.shape[lead:] == key.shape
        if not is_paged:
            # tifffile stores a shape that ends in 1 on pages of the axes before. 0.1.0 wrote results so.
            rest = _before_pages(series.shape, key.shape)
            if rest is None or key.imagedepth > 1 or len(chosen) > 1:
                return _decoded(path, series, tiff.series.index(series))
            names, sizes = "Q" * len(rest), rest
        if len({other.shape for other in chosen}) > 1:
            names, sizes = "I", (sum(other.size for other in chosen) // key.size,)
        elif len(chosen) > 1:
            names, sizes = "I" + names, (len(chosen), *sizes)
        claimed = (tiff.imagej_metadata or {}).get("images", 0)
        if isinstance(claimed, int) and claimed > math.prod(sizes) * key.samplesperpixel:
            raise damaged("TIFF", f"it has {math.prod(sizes)} of the {claimed} images that ImageJ declares")

        samples = (first.channels,) if first.channels > 1 else ()
        axes = _letters(names) + "YX" + "S" * len(samples) if names else "HW" + "C" * len(samples)
        shape = (*sizes, key.imagelength, key.imagewidth, *samples)
        meta = read_metadata(tiff, key, index, options.indices)
        notes = []
        if any(other.keyframe.is_mask for other in tiff.series):
            notes.append("the file's mask is not applied; only a nodata value is")
        if _RPC in key.tags:
            notes.append("RPC coefficients are not carried over to the result")
        if names.endswith("Q") and not samples and key.imagewidth <= 16 < min(shape[-3:-1]):
            notes.append(f"the file stores pages {key.imagewidth} wide; if that axis is channels, say so with --layout")
        if nodata is not None and first.channels > key.samplesperpixel:
            notes.append("nodata names a palette index, so it counts only under mode or --palette index")
        elif nodata is not None:
            meta = replace(meta, nodata=nodata * first.scale)
        header = Header(shape, first.dtype, axes, len(shape) - 1 if samples else None, meta, tuple(notes))

        def finished(stored: Source) -> Source:
            if is_paged:
                return upright(stored, key.tags.valueof(_ORIENTATION))
            return Reshaped(stored, replace(_declared(series), dtype=header.dtype, meta=header.meta))

        if len(chosen) == 1 and first.is_plain and key.is_final and series.dataoffset is not None:
            array = RawArray(
                Path(key.parent.filehandle.path), series.dataoffset, shape, key.dtype.newbyteorder(tiff.byteorder)
            )
            return finished(RawSource(header, "TIFF", array))
        stored = [page for other in chosen for page in other.pages]
        if len(stored) != math.prod(sizes) or any(page is None for page in stored):
            raise damaged("TIFF", f"some of its {math.prod(sizes)} planes are missing")
        if len(chosen) > 1:
            stored.sort(key=lambda page: page.index)
        pages = [Page(page, options.indices, fill) for page in stored]
        if len({(page.channels, page.dtype) for page in pages}) > 1:
            raise PoolError("the pages of the TIFF file differ in their kind of pixel", "choose a series with --key 0")
        return finished(_Stack(header, pages))


def _before_pages(shape: tuple[int, ...], page: tuple[int, ...]) -> tuple[int, ...] | None:
    """The sizes that count the pages, if the shape ends in a page but for axes of size 1."""
    sizes, own = ([size for size in sizes if size != 1] for sizes in (shape, page))
    lead = len(sizes) - len(own)
    return tuple(sizes[:lead]) if lead >= 0 and sizes[lead:] == own else None


def _declared(series: Any) -> Header:
    lead, plane, samples = series.axes.partition("YX")
    if not plane or samples not in ("", "S"):
        return Header(series.shape, series.dtype.name)
    return Header(series.shape, series.dtype.name, _letters(lead) + plane + samples)


def _decoded(path: Path, series: Any, index: int) -> Source:
    """A volume in one page, or an array that is cut into pages of another shape."""
    return Decoded(_declared(series), "TIFF", lambda: np.asarray(tifffile.imread(path, series=index)))
