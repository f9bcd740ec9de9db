"""One TIFF page, read by strip or tile and turned into plain samples."""

import copy
import itertools
from dataclasses import replace
from enum import Enum, auto
from pathlib import Path
from typing import Any

import numpy as np
from tifffile import COMPRESSION, PHOTOMETRIC

from ...base.dtypes import holds
from ...base.errors import PoolError
from ...planning.tiles import overlap, shape_of, within
from ..contiguous import RawArray
from ..header import Array, require_numbers
from ..reading import DEFLATE_RATIO, LZW_RATIO, damaged, decoding, require_plausible

_GRAY = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)
_JPEG = (COMPRESSION.JPEG, COMPRESSION.OJPEG)
_JPEG_START = b"\xff\xd8"
_JPEG_2000_YCBCR = (33003, 33004)
_AS_STORED = (*_GRAY, PHOTOMETRIC.RGB, PHOTOMETRIC.PALETTE, PHOTOMETRIC.SEPARATED, PHOTOMETRIC.CFA, PHOTOMETRIC.MASK)
_BEST_RATIOS = {
    COMPRESSION.NONE: 1,
    COMPRESSION.PACKBITS: 64,
    COMPRESSION.DEFLATE: DEFLATE_RATIO,
    COMPRESSION.ADOBE_DEFLATE: DEFLATE_RATIO,
    COMPRESSION.LZW: LZW_RATIO,
    COMPRESSION.ZSTD: 1 << 15,  # Four bytes can stand for a block of 128 kB.
}


class Samples(Enum):
    """What the samples of a page stand for."""

    SHOWN = auto()  # A picture: palettes are expanded, few bits are scaled to 0..255, and white is the largest value.
    INDEXED = auto()  # Codes with a palette.
    MEASURED = auto()  # The stored numbers. Any table only displays them.


def palette_of(page: Any) -> Array:
    colours = page.colormap.T
    # Some old writers store 8-bit entries in the 16-bit table.
    table: Array = (colours >> 8 if colours.max() > 255 else colours).astype(np.uint8)
    return table


def _require_supported(key: Any) -> None:
    if key.dtype is None:
        raise PoolError(
            f"unsupported TIFF samples: {key.bitspersample} bits of format {key.sampleformat}",
            "convert the file to 8, 16 or 32 bits first",
        )
    require_numbers(key.dtype)
    if key.photometric not in _AS_STORED and key.compression not in _JPEG:
        name = getattr(key.photometric, "name", key.photometric)
        raise PoolError(f"unsupported TIFF colour space: {name}", "convert the file to RGB first")
    if key.compression in _JPEG_2000_YCBCR and key.samplesperpixel > 1:
        raise PoolError(
            "unsupported TIFF compression: JPEG 2000 with samples in YCbCr", "convert the file with vips or GDAL"
        )


class Page:
    def __init__(self, page: Any, reading: Samples, fill: float) -> None:
        """`fill` is the value of the tiles that a sparse file leaves out."""
        key = page.keyframe
        _require_supported(key)
        self._key = key
        handle = page.parent.filehandle
        self._path = Path(handle.path)
        self._fill = fill if key.dtype.kind == "f" or holds(key.dtype.name, fill) else 0
        self._offsets = page.dataoffsets
        self._sizes = page.databytecounts
        self._tables = page.jpegtables
        self._decode = key.decode
        self._planes, _, self._height, self._width, self._samples = key.shaped
        self.chunk = (key.tilelength, key.tilewidth) if key.is_tiled else (key.rowsperstrip, self._width)
        self._grid = (-(-self._height // self.chunk[0]), -(-self._width // self.chunk[1]))
        ends = map(sum, zip(self._offsets, self._sizes, strict=False))
        if max(ends) > handle.size or min(len(self._offsets), len(self._sizes)) < self._planes * np.prod(self._grid):
            raise damaged("TIFF", "it ends before its pixels do")
        self._require_plausible_segments()
        self._raw = None
        if key.is_final and self._is_one_run():
            shape = (self._planes, self._height, self._width, self._samples)
            self._raw = RawArray(self._path, self._offsets[0], shape, key.dtype.newbyteorder(page.parent.byteorder))
            self.chunk = (1, min(self._width, 2048))
            if self._raw.end > handle.size:
                raise damaged("TIFF", "it ends before its pixels do")

        has_palette = key.photometric == PHOTOMETRIC.PALETTE
        is_shown = reading is Samples.SHOWN
        self._palette = palette_of(page.aspage()) if has_palette and is_shown else None
        self._inverted = is_shown and key.photometric == PHOTOMETRIC.MINISWHITE and key.dtype.kind in "bu"
        self._top = 2 ** int(np.max(key.bitspersample)) - 1
        self.scale = 255 // self._top if is_shown and self._top in (1, 3, 15) and not has_palette else 1
        self.channels = self._planes * self._samples + 2 * (self._palette is not None)
        self.dtype = "uint8" if self._palette is not None or key.dtype == np.bool_ else key.dtype.name
        self.is_plain = self._palette is None and not self._inverted and self._top > 15 and self._planes == 1

    def _is_one_run(self) -> bool:
        """Whether all segments are stored, each right after the one before."""
        neighbours = zip(self._offsets, self._sizes, self._offsets[1:], strict=False)
        return all(self._offsets) and all(start + size == following for start, size, following in neighbours)

    def _require_plausible_segments(self) -> None:
        """Even the last strip, which may be short, must fit into the largest one that is stored."""
        key = self._key
        largest = max(self._sizes)
        if not largest or key.compression not in _BEST_RATIOS:  # A sparse file may store nothing.
            return
        rows, columns = self.chunk
        if not key.is_tiled:
            rows = self._height % rows or rows
        bits = rows * columns * self._samples * int(np.min(key.bitspersample))
        require_plausible("TIFF", bits // 8, largest, _BEST_RATIOS[key.compression])

    @property
    def is_raw(self) -> bool:
        """Whether the samples lie in the file as one run of bytes."""
        return self._raw is not None

    def following(self, count: int) -> "Page":
        """The page that lies `count` pages after this one in the file, and has no directory of its own."""
        assert self._raw
        page = copy.copy(self)
        page._raw = replace(self._raw, offset=self._raw.offset + count * (self._raw.end - self._raw.offset))
        return page

    def read(self, rows: slice, columns: slice) -> Array:
        """A region of the page, as height, width and samples."""
        if self._raw:
            stored = self._raw.read((slice(0, self._planes), rows, columns, slice(0, self._samples)))
        else:
            with decoding("TIFF"):
                stored = self._read_segments(rows, columns)
        return self._converted(stored[0] if self._planes == 1 else stored[..., 0].transpose(1, 2, 0))

    def _read_segments(self, *region: slice) -> Array:
        stored = np.empty((self._planes, *shape_of(region), self._samples), self._key.dtype)
        touched = (range(part.start // n, -(-part.stop // n)) for part, n in zip(region, self.chunk, strict=True))
        with self._path.open("rb") as file:
            for plane, row, column in itertools.product(range(self._planes), *touched):
                index = (plane * self._grid[0] + row) * self._grid[1] + column
                area = tuple(slice(i * n, (i + 1) * n) for i, n in zip((row, column), self.chunk, strict=True))
                shared = overlap(area, region)
                if self._offsets[index] and self._sizes[index]:
                    file.seek(self._offsets[index])
                    segment = self._segment(file.read(self._sizes[index]), index)
                    if self._planes == 1 and shared == region and segment.shape == stored.shape[1:]:
                        return segment[None]  # A copy of a huge strip would double the memory.
                    stored[plane][within(shared, region)] = segment[within(shared, area)]
                else:
                    stored[plane][within(shared, region)] = self._fill
        return stored

    def _segment(self, data: bytes, index: int) -> Array:
        """Decode one strip or tile. tifffile's decoder alone is wrong for some of GDAL's JPEG and LERC files."""
        import imagecodecs

        key = self._key
        has_bands = self._planes > 1 or (key.photometric in _GRAY and self._samples == 3)
        if key.compression == COMPRESSION.JPEG and has_bands:
            space = "RGB" if self._samples == 3 else "GRAYSCALE"  # The same in and out, so nothing is converted.
            return np.atleast_3d(
                imagecodecs.jpeg8_decode(data, tables=self._tables, colorspace=space, outcolorspace=space)
            )
        if key.compression == COMPRESSION.OJPEG and not (key.jpegheader or data.startswith(_JPEG_START)):
            raise PoolError("unsupported TIFF compression: old-style JPEG", "convert the file with vips or GDAL")
        segment: Array = self._decode(data, index, jpegtables=self._tables, jpegheader=key.jpegheader)[0][0]
        if key.compression == COMPRESSION.LERC and key.dtype.kind == "f":  # NaN is kept as a mask.
            valid = imagecodecs.lerc_decode(data, masks=True)[1]
            if valid is not None:
                masks = np.moveaxis(valid.reshape(-1, *segment.shape[:2]), 0, -1)
                segment = np.where(masks, segment, np.nan)
        return segment

    def _converted(self, samples: Array) -> Array:
        if samples.dtype == np.bool_:
            samples = samples.astype(np.uint8)
        if self._palette is not None:
            colours = self._palette.take(samples[..., 0], axis=0)
            return colours if self.channels == 3 else np.concatenate([colours, samples[..., 1:]], axis=-1)
        if self._inverted:
            samples[..., 0] = self._top - samples[..., 0]
        return samples if self.scale == 1 else samples * np.uint8(self.scale)
