"""Writing a result as a bare Zarr array, an xarray variable or an OME-Zarr image."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...base.errors import PoolError
from ...base.notation import show_shape
from ...base.serial import JsonObject
from ...planning.layout import roles, spacing_roles
from ..catalog import Format
from ..description import Part, Storage
from ..header import Header
from ..libraries import quietly
from ..meaning import cf
from ..meaning.ome import Arranged, Arrangement
from ..protocol import Canvas, Sink, WriteOptions
from ..writing import BEST_COMPRESSION
from . import chunks, nodes, ome_image, xarray_variable
from .ownership import OWN_ARRAYS, OWN_ATTRIBUTES

_CHUNK_CELLS, _CHUNK_SIDE = 1 << 20, 1024
_LARGEST_CHUNK = 2**31 - 2**10  # Blosc takes no more.
_USUAL_COMPRESSION = "lz4"


def sink_for(kind: Format, header: Header, options: WriteOptions) -> Sink:
    if kind.is_ome:
        return Arranged(header, ome_arrangement(header), lambda moved: _InPlace(moved, options, is_image=True))
    return _InPlace(header, options, is_image=bool(header.meta.spacing and header.axes))


def ome_arrangement(header: Header) -> Arrangement:
    return Arrangement.of(header, "TCZ", keeps_samples=False)


def _default_chunks(shape: tuple[int, ...]) -> tuple[int, ...]:
    chunks: list[int] = []
    for size in reversed(shape):
        room = _CHUNK_CELLS // math.prod(chunks)
        chunks.insert(0, max(min(size, room, _CHUNK_SIDE if len(shape) > 1 else room), 1))
    return tuple(chunks)


def _asked_chunks(header: Header, sizes: tuple[int, ...]) -> tuple[int, ...]:
    """Apply --chunks: a size for each axis, one size for all spatial axes, or sizes for the last spatial axes."""
    names = spacing_roles(header.axes or "")
    space = [axis for axis, role in enumerate(names) if role in "ZHW"]
    if len(sizes) == len(names):
        return sizes
    if len(sizes) > len(space):
        raise PoolError(
            f"--chunks has {len(sizes)} values, but the result is {show_shape(header.shape)} ({header.axes})",
            "give one value, or one for each axis",
        )
    given = dict.fromkeys(space, sizes[0]) if len(sizes) == 1 else dict(zip(space[-len(sizes) :], sizes, strict=True))
    # Axes after the spatial ones, such as channels, are not split.
    return tuple(given.get(axis, size if axis > max(space) else 1) for axis, size in enumerate(header.shape))


def storage_for(header: Header, usual: Storage, options: WriteOptions) -> Storage:
    """The usual storage as the call changes it, with no block larger than the array."""
    version = options.zarr_format or usual.version
    asked = _asked_chunks(header, options.chunks) if options.chunks else usual.chunks
    chunks = tuple(max(min(pair), 1) for pair in zip(asked, header.shape, strict=True))
    if math.prod(chunks) * np.dtype(header.dtype).itemsize > _LARGEST_CHUNK:
        raise PoolError(f"a chunk of {show_shape(chunks)} is over 2 GB", "give smaller --chunks")
    shards = None
    if usual.shards and version == 3 and not options.chunks:
        sizes = zip(usual.shards, header.shape, chunks, strict=True)
        shards = tuple(max(-(-min(shard, size) // chunk), 1) * chunk for shard, size, chunk in sizes)
    return usual._replace(version=version, chunks=chunks, shards=shards)


def keeps(header: Header, is_image: bool) -> frozenset[Part]:
    kept = {Part.AXES, Part.NODATA, Part.ATTRIBUTES}
    kept |= ome_image.keeps(header) if is_image else {Part.COORDINATES, Part.GROUP_ATTRIBUTES, Part.CLASS_NAMES}
    if "flag_masks" in header.meta.attributes or "flag_values" in header.meta.attributes:
        kept.add(Part.LABELS)
    return frozenset(kept | {Part.SCALE, Part.UNIT} if len(header.meta.scales) == 1 else kept)


def create_array(
    path: Path, header: Header, storage: Storage, options: WriteOptions, is_image: bool, shared: bool
) -> Canvas:
    meta, is_plain_v2 = header.meta, storage.version == 2 and not is_image
    # In version 2, xarray reads cells that equal the fill value as missing, so without nodata there must be none.
    fill = meta.nodata if is_plain_v2 and meta.axis_names else meta.nodata or 0
    compression, separator = options.compress or _USUAL_COMPRESSION, "." if is_plain_v2 else "/"
    array = chunks.ChunkedArray(path, header.shape, header.dtype, storage, compression, fill, separator, shared)
    return array.create(meta.axis_names, xarray_variable.attributes_of(header, storage.version))


class _InPlace(Sink):
    def __init__(self, header: Header, options: WriteOptions, is_image: bool) -> None:
        names = roles(header.axes or "").translate(str.maketrans("HWD", "YXZ")).lower()
        meta = replace(header.meta, axis_names=header.meta.axis_names or tuple(names) or None)
        self._header, self._options, self._is_image = replace(header, meta=meta), options, is_image
        self._storage = storage_for(header, meta.storage or Storage(3, _default_chunks(header.shape)), options)
        self.disk_bytes, self.blocks = header.nbytes // BEST_COMPRESSION, self._storage.blocks
        self.keeps = keeps(header, is_image)
        if is_image and not ome_image.is_valid(header.axes or ""):
            self.notes = (f"OME's readers refuse the axes {header.axes}; a name that ends in .ome.zarr reorders them",)

    def open(self, path: Path, shared: bool = False) -> Canvas:
        header, meta, storage = self._header, self._header.meta, self._storage
        self._root = path
        if self._is_image:
            chunks.create_group(path, storage.version, ome_image.attributes_of([header], storage.version))
            path /= "0"
        elif meta.group_attributes is not None and meta.name:
            own: JsonObject = {OWN_ARRAYS: [meta.name, *(other.name for other in cf.stored_coordinates(meta))]}
            if meta.group_attributes:
                own[OWN_ATTRIBUTES] = list(meta.group_attributes)
            chunks.create_group(path, storage.version, {**meta.group_attributes, **own})
            xarray_variable.write_coordinates(path, meta, storage.version)
            path /= meta.name
        return create_array(path, header, storage, self._options, self._is_image, shared)

    def finish(self) -> None:
        chunks.remove_unfinished(self._root)
        if (
            self._header.meta.group_attributes is not None and not self._is_image
        ):  # xarray looks for consolidated metadata first.
            with quietly():
                nodes.library().consolidate_metadata(nodes.store(self._root))
