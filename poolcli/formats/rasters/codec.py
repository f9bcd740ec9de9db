"""The rasters whose values GDAL reads, such as VRT mosaics, JPEG 2000 and ENVI."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from ...base.errors import PoolError
from ...planning.tiles import Region, shape_of
from .. import neighbours
from ..catalog import Format
from ..description import Description
from ..header import Array, Header, require_numbers
from ..meaning import gdal, offline
from ..protocol import Codec, ReadOptions, Sink, Source, Survey, WriteOptions
from ..reading import decoding
from . import bare, grib, vrt

_COLOURS = {("red", "green", "blue"): "rgb", ("gray",): "gray"}


class _Bands(Source):
    """The file is opened for each read, since threads cannot share one of GDAL's datasets."""

    def __init__(
        self, header: Header, path: Path, file_format: Format, block: tuple[int, int], colours: Array | None
    ) -> None:
        chunks = (*block, *header.shape[2:])
        super().__init__(header, chunks, int(np.prod(chunks)) * np.dtype(header.dtype).itemsize)
        self._path = path
        self._format = file_format
        self._colours = colours

    def read(self, region: Region) -> Array:
        if 0 in shape_of(region):
            return np.empty(shape_of(region), self.header.dtype)
        window = offline.window(region)
        with decoding(self._format.title), offline.opened(self._path, self._format.drivers) as dataset:
            if self._colours is not None:
                indices: Array = dataset.read(1, window=window)
                return self._colours.take(indices, axis=0, mode="clip")[..., region[2]]
            bands = list(dataset.indexes[region[2]]) if len(region) > 2 else [1]
            values: Array = np.moveaxis(dataset.read(bands, window=window), 0, -1)
        return values.reshape(shape_of(region))


def _colour(roles: Sequence[str]) -> str | None:
    return _COLOURS.get(tuple(roles[:-1] if roles[-1] == "alpha" else roles))


def survey(file_format: Format, path: Path, options: ReadOptions) -> Survey:
    if file_format.name == "vrt":
        return Survey(vrt.files_of(path))
    with offline.opened(path, file_format.drivers, neighbours.of(path, options.neighbours)) as dataset:
        return Survey([path, *map(Path, dataset.files)])


def open_source(file_format: Format, path: Path, options: ReadOptions) -> Source:
    if file_format.name == "grib":
        grib.require_one_grid(path)
    survey(file_format, path, options)
    beside = neighbours.of(path, options.neighbours)
    with offline.opened(path, file_format.drivers, beside) as dataset:
        if len(set(dataset.dtypes)) != 1:
            cause = "differ in their dtype" if dataset.count else "lie in subdatasets"
            raise PoolError(
                f"the bands of this {file_format.title} file {cause}", "save some of them with gdal_translate"
            )
        dtype = np.dtype(dataset.dtypes[0].replace("complex_int16", "complex64"))
        require_numbers(dtype)
        shape = (*dataset.shape, dataset.count)
        block = dataset.block_shapes[0]
        bare.require_whole(dataset)
        raster = gdal.Raster.of(dataset, path, beside)
        roles = [role.name for role in dataset.colorinterp]
    palette = raster.palette if shape[2] == 1 else None
    if palette is not None and not options.indices:
        meta = Description(colour="rgb", is_expanded=True, compressed=True)
        return raster.applied_to(
            _Bands(Header((*shape[:2], 3), "uint8", "HWC", 2, meta), path, file_format, block, palette)
        )
    meta = Description(colour=_colour(roles), palette=palette, compressed=dataset.driver not in bare.DRIVERS)
    header = Header(shape, dtype.name, "HWC", 2, meta)
    if shape[2] == 1:
        header = replace(header, shape=shape[:2], axes="HW", samples=None)
    return raster.applied_to(_Bands(header, path, file_format, block, None))


def sink_for(file_format: Format, header: Header, options: WriteOptions) -> Sink:
    raise PoolError(f"{file_format.title} is read, but not written", "use .tif")


def codec_for(file_format: Format) -> Codec:
    return Codec(partial(open_source, file_format), sink_for, partial(survey, file_format))
