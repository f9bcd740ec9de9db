"""Writing TIFF, page by page or tile by tile."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from ...base.errors import PoolError
from ...planning.layout import find
from ...planning.tiles import cut, whole
from ..catalog import Format
from ..chunking import encoding_bytes
from ..description import Part
from ..header import Array, Header
from ..meaning.ome import Arranged, Arrangement
from ..protocol import Readable, Sink, WriteOptions
from ..rows import FlippedSink
from ..writing import BufferedSink, CheckedFile, waits_on_disk
from . import bands, ome_xml
from .flavours import LARGEST_CLASSIC, TiffImage

_COMPRESSIONS = {"none": None, "deflate": "zlib", "lzw": "lzw", "zstd": "zstd", "jpeg": "jpeg", "webp": "webp"}
_BYTES_AT_ONCE = 16 << 20
REDUCED, MASK = 1, 4  # The bits of a subfile type.


def sink_for(file_format: Format, header: Header, options: WriteOptions) -> Sink:
    if file_format.is_ome:
        return Arranged(header, ome_arrangement(header), partial(_sink, options))
    if not bands.needs_bands(header):
        return _sink(options, header)
    if bands.runs_north(header):
        return FlippedSink(_sink_of_bands(options, bands.north_up(header)), header, find(header.axes or "", "H"))
    return _sink_of_bands(options, header)


def _sink_of_bands(options: WriteOptions, header: Header) -> Sink:
    image = TiffImage(bands.as_bands(header), options)

    def write(path: Path, values: Readable) -> None:
        _write(image, path, bands.Interleaved(values, header))

    keeps = image.keeps | {Part.GROUP_ATTRIBUTES}
    if not image.header.meta.coordinates:
        keeps |= {Part.COORDINATES}
    sink = BufferedSink(header, write, keeps, image.notes, waits_on_disk(header.nbytes, options))
    sink.stored = image.header
    return sink


def ome_arrangement(header: Header) -> Arrangement:
    if header.dtype not in ome_xml.DTYPES:
        raise PoolError(f"OME-TIFF cannot hold {header.dtype}", "use --dtype float64, or leave .ome out of the name")
    meta = header.meta
    keeps_samples = header.samples is not None and (meta.colour == "rgb" or meta.georeference is not None)
    axes = header.axes or ""
    if axes.endswith("YXS" if keeps_samples else "YX") and set(axes) - set("TZCYXS") and ome_xml.can_hold(axes):
        return Arrangement(axes, tuple(range(len(axes))), ())
    return Arrangement.of(header, None, keeps_samples)


def _sink(options: WriteOptions, header: Header) -> Sink:
    image = TiffImage(header, options)
    on_disk = waits_on_disk(header.nbytes, options)
    return BufferedSink(header, partial(_write, image), image.keeps, image.notes, on_disk)


def _at_once(image: TiffImage) -> int:
    return min(_BYTES_AT_ONCE, image.options.budget // 8)


def _encoders(image: TiffImage) -> int:
    """As many threads as have room for a tile each. Strips are small."""
    if not image.tile:
        return image.options.threads
    each = encoding_bytes((*image.tile, image.samples), image.dtype)
    return max(min(image.options.threads, image.options.budget // each), 1)


def _pieces(image: TiffImage, values: Readable) -> Iterator[Array]:
    """Each page or tile, with an axis of samples."""
    shape = image.header.shape
    lead = image.lead
    height, width = image.tile or shape[lead : lead + 2]
    tiles = max(_at_once(image) // (height * width * image.samples * np.dtype(image.dtype).itemsize), 1)
    for region in cut(whole(shape), [*[1] * lead, height, tiles * width, *shape[lead + 2 :]]):
        band = values.read(region)[(0,) * lead]
        band = band.reshape(*band.shape[:2], -1)
        yield from (band[:, left : left + width] for left in range(0, band.shape[1], width))


def valid_pixels(piece: Array, header: Header) -> Array:
    """The mask of a piece, which has one bit for all bands of a pixel.

    A pixel with only some bands missing stays valid if NaN marks those. GDAL would not heed a nodata value there.
    """
    nodata = header.meta.nodata
    missing = np.ma.getmaskarray(piece)
    is_marked = piece.dtype.kind == "f" and (nodata is None or np.isnan(nodata))
    return ~np.asarray(missing.all(axis=-1) if is_marked else missing.any(axis=-1))


def new_file(file: CheckedFile, size: int) -> Any:
    return tifffile.TiffWriter(file, bigtiff=size >= LARGEST_CLASSIC, byteorder="<", shaped=False, ome=False)


def page_arguments(image: TiffImage) -> dict[str, Any]:
    """How tifffile is to store the pages."""
    pixel = image.pixel
    (resolution, unit) = image.resolution
    settings: dict[str, dict[str, Any]] = {
        "deflate": {"level": 1},
        "zstd": {"level": 1},
        "jpeg": {"level": image.quality},
        "webp": {"level": image.quality, "lossless": False},
    }
    return {
        "shape": image.shape,
        "dtype": image.dtype,
        "tile": image.tile,
        "compression": _COMPRESSIONS[image.compression],
        "compressionargs": settings.get(image.compression),
        "predictor": image.predictor,
        "resolution": resolution,
        "resolutionunit": unit,
        "photometric": pixel.photometric,
        "planarconfig": "contig" if image.samples > 1 else None,
        "extrasamples": pixel.extrasamples or None,
        "colormap": pixel.colormap,
        "metadata": None,
        "software": "poolcli",
    }


def describing_arguments(image: TiffImage) -> dict[str, Any]:
    """What the first page says of the whole file."""
    description, tags = image.description_and_tags()
    return {
        "description": description.encode() if description else None,
        "extratags": tags,
        "iccprofile": image.header.meta.icc,
    }


def mask_arguments(image: TiffImage) -> dict[str, Any]:
    return {
        "shape": image.shape[image.lead :][:2],
        "dtype": bool,
        "tile": image.tile,
        "compression": "zlib",
        "photometric": "mask",
        "metadata": None,
        "software": False,
    }


def _write(image: TiffImage, path: Path, values: Readable) -> None:
    header = image.header
    dtype = image.dtype
    pieces = (piece if image.samples > 1 else piece[..., 0] for piece in _pieces(image, values))
    with CheckedFile(path) as file, new_file(file, image.most_bytes) as writer:
        writer.write(
            (np.asarray(piece, dtype) for piece in pieces),
            buffersize=_at_once(image),
            maxworkers=_encoders(image),
            **page_arguments(image),
            **describing_arguments(image),
        )
        if image.has_mask:
            masks = (valid_pixels(piece, header) for piece in _pieces(image, values))
            writer.write(masks, subfiletype=MASK, **mask_arguments(image))
    image.write_sidecar(path)
