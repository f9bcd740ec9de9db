"""How the array of a result is laid out in a store."""

import math
from pathlib import Path

import numpy as np

from ...base.errors import PoolError
from ...base.notation import show_shape
from ...base.serial import JsonObject
from ..chunking import asked_shape, default_chunks, with_tiny_planes_shared
from ..description import Storage
from ..header import Header
from ..libraries import optional
from ..protocol import Canvas, WriteOptions
from .chunks import ChunkedArray

_LARGEST_CHUNK = 2**31 - 2**10  # Blosc takes no more.
_USUAL_COMPRESSION = "lz4"


def storage_for(header: Header, usual: Storage | None, options: WriteOptions) -> Storage:
    """The usual storage as the call changes it, with no block larger than the array."""
    usual = usual or Storage(3, default_chunks(header.shape))
    version = options.zarr_format or (3 if options.shards else usual.version)
    chunks = asked_shape("--chunks", header, options.chunks) if options.chunks else usual.chunks
    shards = usual.shards if version == 3 else None
    if options.shards:
        shards = asked_shape("--shards", header, options.shards)
        if not options.chunks:
            chunks = tuple(map(_chunk_within, shards, chunks))
        elif any(
            shard % chunk and shard < size for shard, chunk, size in zip(shards, chunks, header.shape, strict=True)
        ):
            raise PoolError(
                f"a shard of {show_shape(shards)} does not hold whole chunks of {show_shape(chunks)}",
                "make --shards a multiple of --chunks",
            )
    elif shards:
        shards = with_tiny_planes_shared(header, shards)
    elif not options.chunks:
        chunks = with_tiny_planes_shared(header, chunks)
    chunks = tuple(max(min(pair), 1) for pair in zip(chunks, header.shape, strict=True))
    if math.prod(chunks) * np.dtype(header.dtype).itemsize > _LARGEST_CHUNK:
        raise PoolError(f"a chunk of {show_shape(chunks)} is over 2 GB", "give smaller --chunks")
    if shards:
        optional("google_crc32c", "a shard")
        sizes = zip(shards, header.shape, chunks, strict=True)
        shards = tuple(max(-(-min(shard, size) // chunk), 1) * chunk for shard, size, chunk in sizes)
    return Storage(version, chunks, shards)


def _chunk_within(shard: int, usual: int) -> int:
    """A divisor of the shard near the usual chunk. A large shard gets at least four."""
    most = min(usual, max(shard // 4, 64), shard)
    return next((size for size in range(most, most // 4, -1) if not shard % size), shard)


def create(
    path: Path,
    header: Header,
    storage: Storage,
    options: WriteOptions,
    attributes: JsonObject,
    is_image: bool,
    shared: bool,
) -> Canvas:
    meta = header.meta
    is_plain_v2 = storage.version == 2 and not is_image
    # In version 2, xarray reads cells that equal the fill value as missing, so without nodata there must be none.
    fill = meta.nodata if is_plain_v2 and meta.axis_names else meta.nodata or 0
    compression = options.compress or _USUAL_COMPRESSION
    separator = "." if is_plain_v2 else "/"
    array = ChunkedArray(path, header.shape, header.dtype, storage, compression, fill, separator, shared)
    return array.create(meta.axis_names, attributes)
