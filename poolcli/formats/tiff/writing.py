"""Writing TIFF, page by page or tile by tile."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from ...base.errors import PoolError
from ...planning.tiles import cut, whole
from ..catalog import Format
from ..header import Array, Header
from ..meaning import gdal
from ..meaning.ome import Arranged, Arrangement
from ..protocol import Readable, Sink, WriteOptions
from ..writing import CheckedFile, Gathering
from . import ome_xml
from .flavours import LARGEST_CLASSIC, Described

_COMPRESSIONS = {"none": None, "deflate": "zlib", "lzw": "lzw", "zstd": "zstd"}
_LARGEST_HELD = 32 << 20  # A larger result is gathered on disk.
REDUCED, MASK = 1, 4  # The bits of a subfile type.


def sink_for(kind: Format, header: Header, options: WriteOptions) -> Sink:
    if not kind.is_ome:
        return _sink(options, header)
    return Arranged(header, ome_arrangement(header), partial(_sink, options))


def ome_arrangement(header: Header) -> Arrangement:
    if header.dtype not in ome_xml.DTYPES:
        raise PoolError(f"OME-TIFF cannot hold {header.dtype}", "use --dtype float64, or leave .ome out of the name")
    meta = header.meta
    keeps_samples = header.samples is not None and (meta.colour == "rgb" or meta.georeference is not None)
    return Arrangement.of(header, None, keeps_samples)


def _sink(options: WriteOptions, header: Header) -> Sink:
    described = Described(header, options)
    on_disk = header.nbytes > min(_LARGEST_HELD, options.budget // 4)
    return Gathering(header, partial(_write, described), described.keeps, described.notes, on_disk)


def _pieces(described: Described, values: Readable) -> Iterator[Array]:
    """Each page or tile, with an axis of samples."""
    shape, lead = described.header.shape, described.lead
    height, width = described.tile or shape[lead : lead + 2]
    for region in cut(whole(shape), [*[1] * lead, height, *shape[lead + 1 :]]):
        band = values.read(region)[(0,) * lead]
        band = band.reshape(*band.shape[:2], -1)
        yield from (band[:, left : left + width] for left in range(0, band.shape[1], width))


def valid_pixels(piece: Array, header: Header) -> Array:
    """The mask of a piece, which has one bit for all bands of a pixel.

    A pixel with only some bands missing stays valid if nodata or NaN marks those bands, and is masked otherwise.
    """
    is_marked = header.meta.nodata is not None or piece.dtype.kind == "f"
    missing = np.ma.getmaskarray(piece)
    return ~np.asarray(missing.all(axis=-1) if is_marked else missing.any(axis=-1))


def new_file(file: CheckedFile, size: int) -> Any:
    return tifffile.TiffWriter(file, bigtiff=size >= LARGEST_CLASSIC, byteorder="<", shaped=False, ome=False)


def page_arguments(described: Described) -> dict[str, Any]:
    """How tifffile is to store the pages."""
    pixel, (resolution, unit) = described.pixel, described.resolution
    return {
        "shape": described.shape,
        "dtype": described.dtype,
        "tile": described.tile,
        "compression": _COMPRESSIONS[described.compression],
        "compressionargs": {"level": 1} if described.compression in ("deflate", "zstd") else None,
        "predictor": described.predictor,
        "resolution": resolution,
        "resolutionunit": unit,
        "photometric": pixel.photometric,
        "planarconfig": "contig" if described.samples > 1 else None,
        "extrasamples": pixel.extrasamples or None,
        "colormap": pixel.colormap,
        "metadata": None,
        "software": "poolcli",
    }


def describing_arguments(described: Described) -> dict[str, Any]:
    """What the first page says of the whole file."""
    description, tags = described.description_and_tags()
    return {
        "description": description and description.encode(),
        "extratags": tags,
        "iccprofile": described.header.meta.icc,
    }


def mask_arguments(described: Described) -> dict[str, Any]:
    return {
        "shape": described.shape[described.lead :][:2],
        "dtype": bool,
        "tile": described.tile,
        "compression": "zlib",
        "photometric": "mask",
        "metadata": None,
        "software": False,
    }


def _write(described: Described, path: Path, values: Readable) -> None:
    header, dtype = described.header, described.dtype
    pieces = (piece if described.samples > 1 else piece[..., 0] for piece in _pieces(described, values))
    with CheckedFile(path) as file, new_file(file, header.nbytes) as writer:
        writer.write(
            (np.asarray(piece, dtype) for piece in pieces),
            buffersize=16 << 20,
            maxworkers=described.options.threads,
            **page_arguments(described),
            **describing_arguments(described),
        )
        if described.has_mask:
            masks = (valid_pixels(piece, header) for piece in _pieces(described, values))
            writer.write(masks, subfiletype=MASK, **mask_arguments(described))
    if not described.options.is_piped:
        gdal.write_sidecar(header.meta, path)
