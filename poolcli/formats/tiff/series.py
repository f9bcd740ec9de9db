"""Opening a TIFF file, and choosing the pages that make its array."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import tifffile

from ...base.errors import PoolError
from .. import markup
from ..protocol import ReadOptions, Survey
from ..reading import choose_member, damaged
from .ome_xml import Document

_HARMLESS_PAGES = 1 << 20


class Opened(NamedTuple):
    tiff: Any
    document: Document | None


def _require_plausible_counts(tiff: Any, document: Document) -> None:
    """tifffile makes a list of all the pages that the XML states, before it looks for them."""
    claimed = document.most_pages(max(tiff.pages.first.size, 1))
    if claimed <= _HARMLESS_PAGES:
        return
    folder = Path(tiff.filehandle.path).parent
    others = {folder / name for names in document.files_by_image for name in names}
    if claimed > tiff.filehandle.size + sum(path.stat().st_size for path in others if path.is_file()):
        raise damaged("TIFF", f"its OME-XML states {claimed:,.0f} planes, which is more than its files have bytes")


@contextmanager
def opened(path: Path) -> Iterator[Opened]:
    with tifffile.TiffFile(path) as tiff:
        if not len(tiff.pages):
            raise damaged("TIFF", "it has no page")
        for text in (tiff.pages.first.description, tiff.pages.first.description1):
            markup.require_no_entities(text)
        document = Document.read(tiff.ome_metadata, Path(tiff.filehandle.path).parent) if tiff.ome_metadata else None
        if document:
            _require_plausible_counts(tiff, document)
        options: dict[str, Any] = {}
        if document and document.text != tiff.ome_metadata:
            options["omexml"] = document.text
        if tiff.is_scanimage and not tiff.is_bigtiff:  # tifffile's shortcut for these can miss the last page.
            options["is_scanimage"] = False
        if not options:
            yield Opened(tiff, document)
            return
    with tifffile.TiffFile(path, **options) as tiff:
        yield Opened(tiff, document)


def survey(path: Path, options: ReadOptions) -> Survey:
    """An OME image can lie in several files, with its XML in yet another. So can Micro-Manager's."""
    with opened(path) as (tiff, document):
        real = Path(tiff.filehandle.path)
        files = [path]
        image = None
        if document:
            by_image = [[real.parent / name for name in names] for names in document.files_by_image]
            files += [file for group in by_image for file in group]
            if document.companion:
                files.append(document.companion)
            index = document.own_image(real.name)
            if index is not None:
                image = by_image[index][0]
        if tiff.is_mmstack or tiff.is_ndtiff:
            spanned = [Path(page.parent.filehandle.path) for series in tiff.series for page in series.pages if page]
            files += spanned
            if len(tiff.series) == 1:
                image = min(spanned)
    return Survey(list(dict.fromkeys(files)), image=image)


def require_sound(tiff: Any) -> None:
    """Refuse a truncated file. If the cut is between two pages, tifffile would just read a shorter stack."""
    handle = tiff.filehandle
    layout = tiff.tiff
    handle.seek(tiff.pages.next_page_offset)
    (following,) = struct.unpack(layout.offsetformat, handle.read(layout.offsetsize))
    # ScanImage points to the next page before it knows that there is none.
    if following and not (following >= handle.size and tiff.pages.first.is_scanimage):
        raise damaged("TIFF", f"it ends after page {len(tiff.pages)}, but points to more")
    # tifffile also drops a tag whose value is cut off, such as the axes or the georeference.
    for page in (tiff.pages.first, tiff.pages[-1]):
        if page.offset is None:
            continue
        handle.seek(page.offset)
        (tags,) = struct.unpack(layout.tagnoformat, handle.read(layout.tagnosize))
        for entry in [handle.read(layout.tagsize) for _ in range(tags)]:
            code, data_type = struct.unpack(layout.tagformat1, entry[:4])
            count, value = struct.unpack(layout.tagformat2, entry[4:])
            size = count * struct.calcsize("<" + tifffile.TIFF.DATA_FORMATS.get(data_type, "0B"))
            if size > layout.offsetsize and struct.unpack(layout.offsetformat, value)[0] + size > handle.size:
                raise damaged("TIFF", f"it ends before the value of tag {code} does")


def images(tiff: Any) -> list[Any]:
    full_size = [series for series in tiff.series if not (series.keyframe.is_reduced or series.keyframe.is_mask)]
    return full_size or list(tiff.series[:1])


def select(file: Opened, key: str | None) -> tuple[list[Any], int]:
    """The series that make the input, and the index of its image. Pages that were appended one by one all count."""
    candidates = images(file.tiff)
    alike = len({(series.keyframe.shape, series.dtype) for series in candidates}) == 1
    if len(candidates) == 1 or (alike and key is None and candidates[0].kind != "ome"):
        listed = file.document.own_image(file.tiff.filename) if file.document and len(candidates) == 1 else None
        return candidates, listed or 0
    if key is None and file.tiff.is_svs:  # The others are a thumbnail and photos of the glass.
        key = "0"
    if key is None and file.document and len(file.document.files_by_image) == len(candidates):
        # Each file of a plate or of several stage positions lists the images of all the others too.
        listed = file.document.own_image(file.tiff.filename)
        key = None if listed is None else str(listed)
    try:
        index = int(choose_member("TIFF file", [str(i) for i in range(len(candidates))], key))
    except PoolError as error:
        shapes = ", ".join(f"{series.dtype} {series.shape}" for series in candidates[:8])
        error.args = error.lines = (f"{error.lines[0]}: {shapes}", *error.lines[1:])
        raise
    return [candidates[index]], index


def mask_pages(tiff: Any) -> list[Any]:
    masks = (series for series in tiff.series if series.keyframe.is_mask and not series.keyframe.is_reduced)
    return [page for series in masks for page in series.pages]


def require_all_files(file: Opened, chosen: list[Any], image: int) -> None:
    if not file.document or all(page is not None for series in chosen for page in series.pages):
        return
    folder = Path(file.tiff.filehandle.path).parent
    listed = file.document.files_by_image[image : image + 1]
    absent = [name for names in listed for name in names if not (folder / name).exists()]
    if absent:
        raise PoolError(f"the image lies in several files, and {absent[0]} is missing", "put it beside this one")


def require_all_planes(chosen: list[Any]) -> None:
    """A description may state any number of planes. Only uncompressed ones can lack a directory of their own."""
    for series in chosen:
        key = series.keyframe
        if series.size > len(series) * key.size and not (key.is_final and series.nbytes <= key.parent.filehandle.size):
            raise damaged("TIFF", f"some of its {series.size // key.size:,} planes are missing")
