"""A pyramid as a Cloud Optimized GeoTIFF, or as an OME-TIFF with its smaller levels in SubIFDs."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import tifffile

from ...base.dtypes import itemsize
from ...base.errors import PoolError
from ...base.notation import show_shape
from ...planning.layout import find
from ..catalog import Format
from ..containers import ContainerSink, MemberResult, PyramidCodec
from ..description import Part
from ..header import Header
from ..meaning.ome import Arrangement
from ..protocol import Canvas, WriteOptions
from ..writing import CheckedFile
from . import geotiff, writing
from .flavours import TiffImage, tile_side
from .tiles import EncodedTiles, blocks_of
from .writing import MASK, REDUCED

_TILE = 512


def arrangement(file_format: Format, header: Header) -> Arrangement:
    if file_format.is_ome:
        return writing.ome_arrangement(header)
    plane = tuple(find(header.axes or "", name) for name in "HW")
    bands = tuple(axis for axis, size in enumerate(header.shape) if size > 1 and axis not in plane)
    if len(bands) > 1:
        raise PoolError(
            f"a Cloud Optimized GeoTIFF has one axis of bands, but the input is {show_shape(header.shape)} "
            f"({header.axes})",
            "write .ome.tif or .zarr",
        )
    return Arrangement("YXS" if bands else "YX", plane + bands, ())


def sink_for(file_format: Format, images: Sequence[MemberResult], options: WriteOptions) -> ContainerSink:
    image, *labels = images
    if labels:
        raise PoolError(
            "TIFF cannot hold label images", "write .zarr, or give them a pyramid of their own with --op mode"
        )
    levels = image.levels
    if not file_format.is_ome:
        levels = [replace(level, meta=replace(level.meta, flavour=None, spacing={})) for level in levels]
    longest = max(size for size, letter in zip(levels[0].shape, levels[0].axes or "", strict=True) if letter in "YX")
    pixel = levels[0].shape[-1] * itemsize(levels[0].dtype) if "S" in (levels[0].axes or "") else 1
    tile = (min(-(-longest // 16) * 16, tile_side(pixel, _TILE)),)
    options = options._replace(compress=options.compress or "deflate", chunks=options.chunks or tile)
    return _File([TiffImage(level, options) for level in levels], file_format.is_ome)


class _Directory(NamedTuple):
    tiles: EncodedTiles
    subfile_type: int

    @property
    def arguments(self) -> dict[str, Any]:
        image = self.tiles.image
        if self.subfile_type & MASK:
            return writing.mask_arguments(image) | {"subfiletype": self.subfile_type}
        if not self.subfile_type:
            return writing.page_arguments(image) | writing.describing_arguments(image)
        tags = geotiff.nodata_tags(image.header.meta)
        return writing.page_arguments(image) | {"subfiletype": self.subfile_type, "extratags": tags}

    def data(self) -> Iterator[bytes]:
        return self.tiles.in_order(of_mask=bool(self.subfile_type & MASK))


class _File(ContainerSink):
    def __init__(self, levels: Sequence[TiffImage], is_ome: bool) -> None:
        self._levels = levels
        self._is_ome = is_ome
        self.keeps = levels[0].keeps - {Part.MASK} if is_ome else levels[0].keeps
        self.notes = levels[0].codec_notes
        self.blocks = [list(map(blocks_of, levels))]

    def open(self, path: Path, shared: bool) -> list[Sequence[Canvas]]:
        self._path = path
        self._tiles = [
            EncodedTiles(path.with_suffix(f".level{index}"), level, Part.MASK in self.keeps)
            for index, level in enumerate(self._levels)
        ]
        for tiles in self._tiles:
            tiles.folder.mkdir()
        return [self._tiles]

    def finish(self) -> None:
        size = sum(tiles.nbytes for tiles in self._tiles)
        first, *smaller = (_Directory(tiles, REDUCED if index else 0) for index, tiles in enumerate(self._tiles))
        if self._is_ome:
            with CheckedFile(self._path) as file, writing.new_file(file, size) as writer:
                writer.write(first.data(), subifds=len(smaller), **first.arguments)
                for level in smaller:
                    writer.write(level.data(), **level.arguments)
        else:
            _write_for_the_cloud(self._path, [first, *smaller], size)
        self._levels[0].write_sidecar(self._path)


def _write_for_the_cloud(path: Path, levels: Sequence[_Directory], size: int) -> None:
    """Write all directories, from the largest level down, and then all tiles, from the smallest level up."""
    directories = []
    for level in levels:
        directories += (
            [level, level._replace(subfile_type=level.subfile_type | MASK)] if level.tiles.has_mask else [level]
        )
    with CheckedFile(path) as file:
        with writing.new_file(file, size) as writer:
            for directory in directories:
                writer.write(itertools.repeat(b"", directory.tiles.count), **directory.arguments)
        file.seek(0)
        with tifffile.TiffFile(file, mode="r+") as tiff:
            for directory, page in reversed(list(zip(directories, tiff.pages, strict=True))):
                start = file.seek(0, 2)
                sizes = list(map(file.write, directory.data()))
                page.aspage().tags["TileOffsets"].overwrite(list(itertools.accumulate(sizes[:-1], initial=start)))
                page.aspage().tags["TileByteCounts"].overwrite(sizes)


CODEC = PyramidCodec(arrangement, sink_for)
