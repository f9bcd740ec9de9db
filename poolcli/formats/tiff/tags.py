"""What the standard tags of a TIFF page say, and which makers' tags it has."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from tifffile import COMPRESSION, DATATYPE, EXTRASAMPLE, PHOTOMETRIC, RESUNIT

from ..description import COMMENT, INVERTED_GRAY, Channel, Description, Extras, Resolution, Spacing
from ..unread import as_comment, is_signature, named, with_unread
from .pages import Samples, palette_of

COLOUR_MAP = 320
_COLOURS = {PHOTOMETRIC.RGB: 3, PHOTOMETRIC.YCBCR: 3, PHOTOMETRIC.SEPARATED: 4}
_ALPHAS = {EXTRASAMPLE.UNASSALPHA: "straight", EXTRASAMPLE.ASSOCALPHA: "premultiplied"}
# Makers that keep a calibration in tags of their own, by tifffile's flag for the file or by the code of the tag.
_MAKERS: dict[str | int, str] = {
    "agilent": "Agilent",
    "andor": "Andor",
    "bif": "Ventana",
    "fei": "FEI",
    "fluoview": "FluoView",
    "lsm": "Zeiss LSM",
    "mdgel": "Molecular Dynamics",
    "mediacy": "Image-Pro",
    "metaseries": "MetaMorph",
    "nih": "NIH Image",
    "philips": "Philips",
    "scanimage": "ScanImage",
    "scn": "Leica",
    "sem": "Zeiss SEM",
    "sis": "Olympus",
    "stk": "MetaMorph",
    "streak": "Hamamatsu",
    "svs": "Aperio",
    "tvips": "TVIPS",
    "vista": "ISS Vista",
    50431: "Tescan",
    65009: "Gatan",
    65326: "Nikon",
}
GDAL_NODATA = 42113
GDAL_TAGS = (33550, 33922, 34264, 34735, 34736, 34737, 42112, 50844)  # GeoTIFF's, GDAL's metadata, and RPCs.
_KNOWN = {
    *range(254, 286), *range(288, 348), *range(512, 533), *range(32995, 32999), 434, 50674,  # How pixels are stored.
    *(700, 33432, 33723, 34377, 34665, 34675, 34853, 37724, 50341, 59932),  # XMP, EXIF and the like, as in any photo.
    *range(34016, 34031),  # Defaults for the printing press.
    *(18246, 18249, *range(40091, 40096)),  # Windows' ratings and keywords.
    *(50838, 50839, GDAL_NODATA, *GDAL_TAGS),  # ImageJ's and GDAL's.
}  # fmt: skip
_POSITION = (286, 287)
CREDITS = {"artist": 315, "copyright": 33432, "date": 306, "document": 269, "page": 285}
FIELDS = "tifffile"  # The format of the extras that lie beside the shape.
# Readers take a description that starts like this for one of the pages.
_STRUCTURED_STARTS = ("<", "{", "ImageJ=", "SCIFIO=", "shape=", "Aperio ", "state.", "scanimage.", "SIMPLE ", "[Appl")
# The names under which callers of tifffile save a grid. They mostly follow ImageJ or OME.
_FIELDS_OF_THE_GRID = {
    *"spacing resolution scale origin offset pixel_size pixelsize voxel_size finterval TimeIncrement Plane".split(),
    *(f"{name}{letter}" for name in ("PhysicalSize", "Size") for letter in "XYZ"),
}


class Tag(NamedTuple):
    """A tag as tifffile takes one."""

    code: int
    data_type: str
    length: int
    value: Any
    first_page_only: bool = True

    @classmethod
    def of(cls, code: int, data_type: str, values: Sequence[float]) -> "Tag":
        return cls(code, data_type, len(values), tuple(values))

    @classmethod
    def text(cls, code: int, text: str, first_page_only: bool = True) -> "Tag":
        return cls(code, "s", 0, text.encode(), first_page_only)


def copied(page: Any, codes: Sequence[int]) -> list[Tag]:
    """Copies of the tags that a page has among these, for a little-endian file."""
    copies = []
    for tag in filter(None, map(page.tags.get, codes)):
        page.parent.filehandle.seek(tag.valueoffset)
        data = page.parent.filehandle.read(tag.valuebytecount)
        if tag.dtype == DATATYPE.ASCII:
            copies.append(Tag(tag.code, "s", 0, data.rstrip(b"\0")))
        else:
            data_type = tag.dataformat[1:]
            numbers = np.frombuffer(data, page.parent.byteorder + data_type)
            copies.append(Tag.of(tag.code, data_type, numbers.tolist()))
    return copies


def makers(page: Any) -> list[str]:
    flags = page.flags
    return list(
        dict.fromkeys(name for key, name in _MAKERS.items() if key in (flags if isinstance(key, str) else page.tags))
    )


def resolution_of(page: Any) -> Resolution | None:
    x, y = (page.tags.valueof(name, (0, 0)) for name in ("XResolution", "YResolution"))
    if not all((*x, *y)):
        return None
    unit = {RESUNIT.INCH: "inch", RESUNIT.CENTIMETER: "cm"}.get(page.resolutionunit)
    return Resolution.of(x[0] / x[1], y[0] / y[1], unit)


def has_whole_colour_map(page: Any) -> bool:
    is_indexed = page.samplesperpixel == 1 and COLOUR_MAP in page.tags
    return is_indexed and bool(page.colormap.size == 3 * 2**page.bitspersample)


def is_free_text(description: str) -> bool:
    return not description.lstrip().startswith(_STRUCTURED_STARTS)


def _with_fields(meta: Description, text: str) -> Description:
    """tifffile saves a caller's own fields beside the shape."""
    try:
        fields = {key: value for key, value in json.loads(text).items() if key not in ("shape", "axes", "truncated")}
    except ValueError:
        return meta
    if isinstance(fields.get(COMMENT), str) and not meta.texts:
        meta = replace(meta, texts={COMMENT: fields.pop(COMMENT)})
    carried = {} if meta.extras else {key: value for key, value in fields.items() if key not in _FIELDS_OF_THE_GRID}
    meta = with_unread(meta, sorted(fields.keys() - carried.keys()), "field")
    return replace(meta, extras=Extras(FIELDS, carried, named(carried, "field"))) if carried else meta


def with_the_rest(meta: Description, page: Any) -> Description:
    """Carry free descriptions, and name the tags that no reader here knows."""
    if makers(page):  # Their names stand for all of that.
        return meta
    codes = (
        tag.code for tag in page.tags if tag.code not in _KNOWN and not (tag.code in _POSITION and not tag.value[0])
    )
    meta = with_unread(meta, codes, "TIFF tag")
    for text in (page.description, page.description1):
        if text.startswith("{") and '"shape"' in text:
            meta = _with_fields(meta, text)
        elif is_signature(text) or text.startswith(("ImageJ=", "SCIFIO=", "shape=")) or text.rstrip().endswith("OME>"):
            continue
        elif meta.texts or not is_free_text(text):
            meta = with_unread(meta, [repr(text[:40])], "description")
        else:
            meta = replace(meta, texts=as_comment(text))
    return meta


def _not_read(page: Any) -> Iterator[str]:
    if any(sample in _ALPHAS for sample in page.extrasamples[:-1]):
        yield "the mark of an alpha band that is not the last, which is pooled like any other"


def _display(page: Any, reading: Samples) -> list[Channel]:
    if reading is not Samples.MEASURED or page.samplesperpixel > 1:
        return []
    table = palette_of(page) if COLOUR_MAP in page.tags else None
    if table is not None and len(table) >= 256:
        return [Channel().shown_by(table[:: len(table) // 256][:256])]
    return [Channel(table=INVERTED_GRAY)] if page.photometric == PHOTOMETRIC.MINISWHITE else []


def _slide_spacing(page: Any) -> dict[str, Spacing]:
    """Aperio gives the micrometres per pixel of the whole slide in its description."""
    if not page.is_svs or page.index != 0:
        return {}
    match = re.search(r"\|\s*MPP\s*=\s*(\d*[.,]?\d+)", page.description)
    step = float(match[1].replace(",", ".")) if match else 0
    return dict.fromkeys("HW", Spacing(step, "um")) if step else {}


def describe(page: Any, reading: Samples) -> Description:
    has_palette = page.photometric == PHOTOMETRIC.PALETTE
    is_expanded = has_palette and reading is Samples.SHOWN
    alpha = _ALPHAS.get(page.extrasamples[-1]) if len(page.extrasamples) else None
    base = _COLOURS.get(page.photometric, 1)
    colour = "rgb" if is_expanded else {1: "gray", 3: "rgb", 4: "cmyk"}[base]
    resolution = resolution_of(page)
    bits = page.bitspersample
    return Description(
        # A gray page with extra samples other than alpha holds bands, and has no colour.
        colour=colour if base > 1 or page.samplesperpixel == 1 + bool(alpha) else None,
        alpha=alpha,
        icc=page.tags.valueof("InterColorProfile"),
        palette=palette_of(page) if has_palette and reading is Samples.INDEXED else None,
        is_expanded=is_expanded,
        channels=_display(page, reading),
        white=2**bits - 1 if bits in (10, 12, 14) and reading is Samples.SHOWN and not has_palette else None,
        # Writers put 1 by 1 where they know no resolution.
        resolution=None if resolution == (1, 1, None) else resolution,
        compressed=page.compression != COMPRESSION.NONE,
        spacing=_slide_spacing(page),
        credits={name: text for name, code in CREDITS.items() if isinstance(text := page.tags.valueof(code), str)},
        lost=tuple(_not_read(page)),
    )
