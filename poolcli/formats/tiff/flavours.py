"""How a result is described in a TIFF file: as GeoTIFF, for ImageJ, as OME, or plainly."""

import json
import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...base.dtypes import NAMES
from ...base.errors import PoolError, listed
from ...base.notation import show_shape
from ...planning.layout import roles
from ..chunking import require_block
from ..description import COMMENT, INVERTED_GRAY, Part
from ..header import Array, Header
from ..protocol import WriteOptions
from . import geotiff, imagej, ome_xml
from .tags import COLOUR_MAP, CREDITS, FIELDS, Tag, is_free_text

LARGEST_CLASSIC = 2**32 - 2**27  # A larger result needs BigTIFF. The margin leaves room for the tags.
NO_PREDICTOR, INTEGER_PREDICTOR, FLOAT_PREDICTOR = 1, 2, 3
_TILE = 256
_LEAST_TILE = 16
_TILE_BYTES = 4 << 20
_MOST_SAMPLES = 2**16 - 1
_GROWTH = {"none": 1, "lzw": 1.51, "jpeg": 2}  # LZW may spend 12 bits on each byte.
_LOSSY = {"jpeg": (1, 3), "webp": (3, 4)}  # The samples that a pixel can have.
_USUAL_QUALITY = 85
_DIRECTORY_BYTES = 512
_LARGEST_PAGE = 64 << 20  # A larger one is tiled, and never held whole.
_SMALL_PAGE = 4 << 20  # No memory budget makes a smaller one tiled.


class Pixel(NamedTuple):
    """What the samples of a pixel are, in tifffile's words."""

    photometric: str
    extrasamples: tuple[str, ...] = ()
    colormap: Array | None = None


def tile_side(pixel_bytes: int, usual: int) -> int:
    """A tile holds all bands of its pixels, so its side shrinks if there are many bands."""
    side = usual
    while side > _LEAST_TILE and side * side * pixel_bytes > _TILE_BYTES:
        side //= 2
    return side


def _colour_map(table: Array, entries: int) -> Array:
    colours = np.zeros((3, entries), np.uint16)
    colours[:, : len(table)] = table[:entries, :3].T.astype(np.uint16) * 257
    return colours


@dataclass(frozen=True)
class TiffImage:
    """A result as pages, with all that the file will say about them."""

    header: Header
    options: WriteOptions

    def __post_init__(self) -> None:
        header = self.header
        names = roles(self.header.axes or "")
        if not self._axes:
            raise PoolError(
                f"TIFF needs height and width last, but the result is {show_shape(header.shape)} ({header.axes})",
                "use .npy (--format npy), or reorder the axes with --out-layout",
            )
        if names.index("W") < names.index("H") and (header.meta.georeference or header.meta.spacing):
            raise PoolError(
                "TIFF's georeference and spacing need height before width", "leave --out-layout out, or use .npy"
            )
        if self.samples > _MOST_SAMPLES:
            raise PoolError(f"TIFF cannot hold {self.samples:,} bands", "use .nc, .zarr or .npy")
        chunks = self.options.chunks or ()
        if len(chunks) > 2 or any(size % 16 or size > 2**15 for size in chunks):
            raise PoolError(
                f"a TIFF tile cannot be {show_shape(chunks)}",
                "give --chunks a height and width that are multiples of 16, up to 32768",
            )
        if self.is_lossy:
            self._require_picture()
        if header.dtype not in NAMES:
            raise PoolError(f"TIFF cannot hold {header.dtype}", "use .npy, or --dtype float64")
        if self.tile:
            require_block((*self.tile, self.samples), self.dtype, self.options.budget)

    def _require_picture(self) -> None:
        """Refuse a result that a lossy compression cannot hold, or would spoil."""
        header = self.header
        meta = header.meta
        counts = _LOSSY[self.compression]
        is_gray_or_rgb = self.samples == 1 or meta.colour == "rgb"
        if header.dtype != "uint8" or self.samples not in counts or not is_gray_or_rgb:
            raise PoolError(
                f"--compress {self.compression} is for uint8 pictures with {listed(counts)} channels, but "
                f"the result is {show_shape(header.shape)} {header.dtype}",
                "choose deflate or zstd",
            )
        if meta.nodata is not None or meta.labels is not None or meta.palette is not None:
            raise PoolError(
                f"--compress {self.compression} would change the numbers that mark labels or missing cells",
                "choose deflate or zstd",
            )

    @cached_property
    def _axes(self) -> str:
        names = roles(self.header.axes or "")
        plane = next((end for end in ("HW", "WH", "HWC", "HWS", "WHC") if names.endswith(end)), None)
        return names.removesuffix(plane).replace("D", "Z") + "YXS"[: len(plane)] if plane else ""

    @property
    def lead(self) -> int:
        """How many axes count the pages."""
        return self._axes.index("Y")

    @property
    def samples(self) -> int:
        return self.header.shape[-1] if "S" in self._axes else 1

    @property
    def axes(self) -> str:
        """The axes in tifffile's letters. With one sample per pixel, there is no axis S."""
        return self._axes if self.samples > 1 else self._axes[: self.lead + 2]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.header.shape[: len(self.axes)]

    @property
    def pages(self) -> int:
        return math.prod(self.shape[: self.lead])

    @property
    def dtype(self) -> str:
        """The dtype in the file. Bool is stored as single bits only if a pixel has one sample."""
        return "uint8" if self.header.dtype == "bool" and self.samples > 1 else self.header.dtype

    @property
    def tile(self) -> tuple[int, int] | None:
        chunks = self.options.chunks
        if chunks:
            return chunks[0], chunks[-1]
        largest = min(_LARGEST_PAGE, max(self.options.budget // 3, _SMALL_PAGE))
        if not (self.is_lossy or self.header.nbytes // self.pages > largest):
            return None
        side = tile_side(self.samples * np.dtype(self.dtype).itemsize, _TILE)
        return side, side

    @property
    def compression(self) -> str:
        return self.options.compress or ("deflate" if self.header.meta.compressed and self.dtype != "bool" else "none")

    @property
    def is_lossy(self) -> bool:
        return self.options.compress in _LOSSY

    @property
    def quality(self) -> int:
        return self.options.quality or _USUAL_QUALITY

    @property
    def most_bytes(self) -> int:
        """The largest that the pixels can get in the file. Tiles are stored whole, and a codec can enlarge noise."""
        plane = self.shape[self.lead : self.lead + 2]
        pixels = self.pages * math.prod(
            -(-size // side) * side for size, side in zip(plane, self.tile or plane, strict=True)
        )
        size = pixels * self.samples * np.dtype(self.dtype).itemsize + pixels // 7 * self.has_mask
        return math.ceil(size * _GROWTH.get(self.compression, 1.01)) + self.pages * _DIRECTORY_BYTES

    @property
    def predictor(self) -> int:
        """A predictor stores the differences between neighbours, which compress better and faster.

        ImageJ would misread them, so only GeoTIFFs and tiled files, which ImageJ cannot open anyway, get one.
        """
        meta = self.header.meta
        dtype_kind = np.dtype(self.dtype).kind
        is_beyond_imagej = self.tile or meta.georeference
        if self.compression == "none" or self.is_lossy or meta.labels is not None or not is_beyond_imagej:
            return NO_PREDICTOR
        if dtype_kind == "f":  # Bio-Formats cannot read the predictor for floats.
            return FLOAT_PREDICTOR if meta.georeference else NO_PREDICTOR
        return NO_PREDICTOR if dtype_kind == "b" or np.dtype(self.dtype).itemsize == 8 else INTEGER_PREDICTOR

    @property
    def _channels(self) -> int:
        return self.shape[self.axes.index("C")] if "C" in self.axes else 1

    @cached_property
    def flavour(self) -> str | None:
        """Which microscopy metadata the file gets, if any. OME is used where ImageJ's format cannot hold the result."""
        header = self.header
        meta = self.header.meta
        has_named_pages = self._channels > 1 and Part.CHANNEL_NAMES in meta.parts and not meta.georeference
        if not (meta.flavour or meta.spacing or has_named_pages) or not ome_xml.can_hold(self.axes):
            return None
        is_small = not self.tile and self.most_bytes < LARGEST_CLASSIC and self.compression != "zstd"
        if meta.flavour == "imagej" and is_small and imagej.can_hold(header, self.axes):
            return "imagej"
        return "ome" if self.dtype in (*ome_xml.DTYPES, "bool") else None

    @property
    def has_mask(self) -> bool:
        return self.header.meta.mask == "mask" and self.pages == 1

    @property
    def _speaks_to_gdal(self) -> bool:
        return bool(self.header.meta.georeference) or not self.flavour

    @cached_property
    def _for_gdal(self) -> geotiff.Wording:
        if not self._speaks_to_gdal:
            return geotiff.Wording([])
        colours = {"rgb": ["red", "green", "blue"], "separated": ["cyan", "magenta", "yellow", "black"]}
        extras = ["undefined" if sample == "unspecified" else "alpha" for sample in self.pixel.extrasamples]
        return geotiff.wording(self.header.meta, colours.get(self.pixel.photometric, ["gray"]) + extras)

    def write_sidecar(self, path: Path) -> None:
        if not self.options.is_piped:
            geotiff.write_sidecar(path, self._for_gdal.system, self.header.meta.labels)

    @property
    def codec_notes(self) -> tuple[str, ...]:
        if self.is_lossy:
            return (f"{self.compression} changes the values; the tiles have --quality {self.quality}",)
        return ()

    @property
    def notes(self) -> tuple[str, ...]:
        notes = list(self.codec_notes)
        if (self.header.meta.flavour, self.flavour) == ("imagej", "ome"):
            notes.append("ImageJ's own format cannot hold this result, so it is written as OME-TIFF")
        if self.header.meta.georeference and self.pages > 1:
            notes.append(
                f"the result has {self.pages} pages and not bands, so GDAL shows only the first; "
                + ("--out-layout channels_last keeps bands" if self.axes == "CYX" else ".nc shows it all")
            )
        if self.options.is_piped and self._for_gdal.system:
            notes.append("the result does not keep the coordinate system, which needs an .aux.xml")
        return tuple(notes)

    @property
    def keeps(self) -> frozenset[Part]:
        meta = self.header.meta
        kept = {Part.AXES, Part.PIXEL_SIZE, Part.GEOREFERENCE, Part.NODATA, Part.PROFILE}
        if self.flavour:
            kept |= (imagej if self.flavour == "imagej" else ome_xml).keeps(self.header, self._channels)
        if self._speaks_to_gdal:
            kept.add(Part.ATTRIBUTES)
            if len(meta.scales) in (1, self.samples):
                kept |= {Part.SCALE, Part.UNIT}
            if len(meta.channels) == self.samples:
                kept.add(Part.CHANNEL_NAMES)
        if self._comment:
            kept.add(Part.TEXTS)
        if meta.extras_of(FIELDS) and self._states_shape:
            kept.add(Part.EXTRAS)
        if self.has_mask:
            kept.add(Part.MASK)
        if meta.labels and (meta.labels.table or geotiff.can_list(meta.labels)) and not self.options.is_piped:
            kept |= {Part.CLASS_NAMES, Part.LABELS}
        if meta.georeference and self.samples == 1:
            kept.add(Part.LABELS)
        if self.pixel.colormap is not None or self.pixel.photometric == "miniswhite":
            kept |= {Part.PALETTE, Part.CHANNEL_COLOURS, Part.LOOKUP_TABLE}
        return frozenset(kept)

    @property
    def _lookup_table(self) -> Array | None:
        """The table that shows a lone channel, if the file's readers take it for display and not for colour."""
        meta = self.header.meta
        if len(meta.channels) != 1 or self.samples > 1 or self._channels > 1:
            return None
        table = meta.channels[0].lookup_table
        is_inverted = table is not None and np.array_equal(table, INVERTED_GRAY)
        return table if self.flavour == "imagej" or (is_inverted and (self.flavour or meta.georeference)) else None

    @cached_property
    def pixel(self) -> Pixel:
        meta = self.header.meta
        samples = self.samples
        table = self._lookup_table
        if meta.palette is not None and samples == 1 and self.dtype in ("uint8", "uint16"):
            return Pixel("palette", colormap=_colour_map(meta.palette, np.iinfo(self.dtype).max + 1))
        if table is not None and np.array_equal(table, INVERTED_GRAY):
            return Pixel("miniswhite")
        if table is not None and self.dtype == "uint8":
            return Pixel("palette", colormap=_colour_map(table, 256))
        colour = meta.colour or ("rgb" if samples == 3 and self.dtype == "uint8" and not meta.georeference else "gray")
        photometric, base = {"rgb": ("rgb", 3), "cmyk": ("separated", 4)}.get(colour, ("minisblack", 1))
        if samples < base:
            photometric, base = "minisblack", 1
        extras = ["unspecified"] * (samples - base)
        if extras and meta.alpha:
            extras[-1] = "unassalpha" if meta.alpha == "straight" else "assocalpha"
        return Pixel(photometric, tuple(extras))

    @property
    def resolution(self) -> tuple[tuple[float, float] | None, str]:
        """Pixels per unit, and the unit."""
        meta = self.header.meta
        stated = meta.resolution
        unit = {"inch": "inch", "cm": "centimeter"}.get(stated.unit or "", "none") if stated else "none"
        if self.flavour == "imagej" and {"W", "H"} <= meta.spacing.keys():
            return (1 / meta.spacing["W"].step, 1 / meta.spacing["H"].step), unit
        return (stated.x, stated.y) if stated else None, unit

    @property
    def _declared_axes(self) -> str:
        names = roles(self.header.axes or "")
        is_turned = self.header.meta.axis_names and names.index("W") < names.index("H")
        return self.axes.replace("YX", "XY") if is_turned else self.axes

    @property
    def _comment(self) -> str | None:
        """The free text that a plain file has as its description."""
        texts = self.header.meta.texts
        fits = texts.keys() == {COMMENT} and is_free_text(texts[COMMENT]) and not self.flavour
        return texts[COMMENT] if fits else None

    @property
    def _states_shape(self) -> bool:
        """Whether the file has tifffile's description. It would take a mask or overview for a part of the array."""
        meta = self.header.meta
        is_plain_raster = meta.georeference and not self.lead and not meta.extras_of(FIELDS)
        if self.flavour or self.has_mask or is_plain_raster or (meta.georeference and self.tile and self.pages == 1):
            return False
        pages_say_all = self.axes[: self.lead] in ("", "Z") and not (meta.axis_names or meta.extras)
        return not (self._comment and pages_say_all)

    def description_and_tags(self) -> tuple[str | None, list[Tag]]:
        """The description is made here, because tifffile would lay out the pages differently for a last axis of 1."""
        meta = self.header.meta
        tags = list[Tag]()
        text = self._comment
        if self.flavour == "imagej":
            text, tags = imagej.description(meta, self.shape, self.axes, self.dtype)
        elif self.flavour == "ome":
            text = ome_xml.description(meta, self.shape, self.axes, self.dtype)
        elif self._states_shape:
            extras = meta.extras_of(FIELDS)
            fields = {"shape": self.shape, "axes": self._declared_axes, **(extras.content if extras else {})}
            text = json.dumps(fields | {COMMENT: text} if text else fields)
        tags += [Tag.text(CREDITS[name], words) for name, words in meta.credits.items()]
        table = self._lookup_table
        if table is not None and self.pixel.photometric == "minisblack":
            tags.append(Tag.of(COLOUR_MAP, "H", _colour_map(table, 256).ravel().tolist()))
        return text, [*tags, *self._for_gdal.tags, *geotiff.nodata_tags(meta)]
