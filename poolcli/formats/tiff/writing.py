"""Writing TIFF, page by page or tile by tile."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import tifffile

from ...geometry.errors import PoolError
from ...geometry.tiles import cut, whole
from .. import gdal
from ..catalog import Format
from ..model import Array, Header
from ..ome import Arranged, Arrangement
from ..protocol import Readable, Sink, WriteOptions
from ..writing import CheckedFile, Gathering
from . import ome_xml
from .flavours import LARGEST_CLASSIC, Described

_TILE = 256
_LARGEST_HELD = 32 << 20  # A larger result is gathered on disk.
_MASK = 4  # The subfile type.


def sink_for(kind: Format, header: Header, options: WriteOptions) -> Sink:
    if not kind.is_ome:
        return _sink(options, header)
    if header.dtype not in ome_xml.DTYPES:
        raise PoolError(f"OME-TIFF cannot hold {header.dtype}", "use --dtype float64, or leave .ome out of the name")
    meta = header.meta
    keeps_samples = header.samples is not None and (meta.colour == "rgb" or meta.georeference is not None)
    return Arranged(header, Arrangement.of(header, None, keeps_samples), partial(_sink, options))


def _sink(options: WriteOptions, header: Header) -> Sink:
    described = Described(header, options.sidecars)
    on_disk = header.nbytes > min(_LARGEST_HELD, options.budget // 4)
    return Gathering(header, partial(_write, described), described.keeps, described.notes, on_disk)


def _pieces(described: Described, values: Readable) -> Iterator[Array]:
    """Each page or tile, with an axis of samples."""
    shape, lead = described.header.shape, described.lead
    for region in cut(whole(shape), [*[1] * lead, _TILE if described.is_tiled else shape[lead], *shape[lead + 1 :]]):
        band = values.read(region)[(0,) * lead]
        band = band.reshape(*band.shape[:2], -1)
        if described.is_tiled:
            yield from (band[:, left : left + _TILE] for left in range(0, band.shape[1], _TILE))
        else:
            yield band


def valid_pixels(piece: Array, header: Header) -> Array:
    """A mask has one bit for all bands. One band can be missing alone only if its value says so."""
    is_marked = header.meta.nodata is not None or piece.dtype.kind == "f"
    missing = np.ma.getmaskarray(piece)
    return ~np.asarray(missing.all(axis=-1) if is_marked else missing.any(axis=-1))


def _write(described: Described, path: Path, values: Readable) -> None:
    header, meta, pixel, dtype = described.header, described.header.meta, described.pixel, described.dtype
    (description, tags), (resolution, unit) = described.description_and_tags(), described.resolution
    tile = (_TILE, _TILE) if described.is_tiled else None
    is_big = header.nbytes >= LARGEST_CLASSIC
    with (
        CheckedFile(path) as file,
        tifffile.TiffWriter(file, bigtiff=is_big, byteorder="<", shaped=False, ome=False) as writer,
    ):
        writer.write(
            (
                np.asarray(piece if described.samples > 1 else piece[..., 0], dtype)
                for piece in _pieces(described, values)
            ),
            shape=described.shape,
            dtype=dtype,
            tile=tile,
            compression="zlib" if meta.compressed and dtype != "bool" else None,
            compressionargs={"level": 1} if meta.compressed else None,
            resolution=resolution,
            resolutionunit=unit,
            iccprofile=meta.icc,
            extratags=tags,
            description=description and description.encode(),
            metadata=None,
            software="poolcli",
            buffersize=16 << 20,
            photometric=pixel.photometric,
            planarconfig="contig" if described.samples > 1 else None,
            extrasamples=pixel.extrasamples or None,
            colormap=pixel.colormap,
        )
        if described.has_mask:
            writer.write(
                (valid_pixels(piece, header) for piece in _pieces(described, values)),
                shape=described.shape[described.lead :][:2],
                dtype=bool,
                tile=tile,
                compression="zlib",
                photometric="mask",
                subfiletype=_MASK,
                metadata=None,
                software=False,
            )
    if described.has_sidecar:
        gdal.write_sidecar(meta, path)
