"""Writing a result as a bare Zarr array, an xarray variable or an OME-Zarr image."""

import math
import warnings
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ...geometry.layout import roles
from ...geometry.serial import JsonObject
from ...geometry.tiles import Region
from ..catalog import Format
from ..description import Part, Storage
from ..model import Array, Header
from ..ome import Arranged, Arrangement
from ..protocol import Canvas, Sink, WriteOptions
from ..stores import OWN_ARRAYS
from ..writing import BEST_COMPRESSION
from . import nodes, ome_image, xarray_variable

_CHUNK_CELLS, _CHUNK_SIDE = 1 << 20, 1024


def sink_for(kind: Format, header: Header, options: WriteOptions) -> Sink:
    nodes.library()
    if kind.is_ome:
        return Arranged(header, Arrangement.of(header, "TCZ", keeps_samples=False), lambda moved: _InPlace(moved, True))
    return _InPlace(header, bool(header.meta.spacing and header.axes))


@dataclass(frozen=True)
class _Canvas:
    path: Path

    def write(self, region: Region, values: Array) -> None:
        # Without a fill value, other readers would not know what a chunk that is left out holds.
        array = nodes.library().open_array(nodes.store(self.path), mode="r+")
        array.with_config({"write_empty_chunks": array.metadata.fill_value is None})[region] = np.asarray(values)


def _default_chunks(shape: tuple[int, ...]) -> tuple[int, ...]:
    chunks: list[int] = []
    for size in reversed(shape):
        room = _CHUNK_CELLS // math.prod(chunks)
        chunks.insert(0, max(min(size, room, _CHUNK_SIDE if len(shape) > 1 else room), 1))
    return tuple(chunks)


def _storage(header: Header) -> Storage:
    storage = header.meta.storage or Storage(3, _default_chunks(header.shape))
    chunks = tuple(max(min(pair), 1) for pair in zip(storage.chunks, header.shape, strict=True))
    shards = storage.shards and tuple(
        max(-(-min(shard, size) // chunk), 1) * chunk
        for shard, size, chunk in zip(storage.shards, header.shape, chunks, strict=True)
    )
    return storage._replace(chunks=chunks, shards=shards)


class _InPlace(Sink):
    """Writers must own whole `blocks`: two in one chunk or shard would undo each other's work."""

    def __init__(self, header: Header, is_image: bool) -> None:
        names = roles(header.axes or "").translate(str.maketrans("HWD", "YXZ")).lower()
        meta = replace(header.meta, axis_names=header.meta.axis_names or tuple(names) or None)
        self._header, self._is_image, self._storage = replace(header, meta=meta), is_image, _storage(header)
        self.disk_bytes, self.blocks = header.nbytes // BEST_COMPRESSION, self._storage.shards or self._storage.chunks
        kept = {Part.AXES, Part.NODATA} | (ome_image.keeps(header) if is_image else {Part.COORDINATES})
        self.keeps = frozenset(kept | {Part.SCALE, Part.UNIT} if len(meta.scales) == 1 else kept)
        if is_image and not ome_image.is_valid(header.axes or ""):
            self.notes = (f"OME's readers refuse the axes {header.axes}; a name that ends in .ome.zarr reorders them",)

    def _create_group(self, path: Path, attributes: JsonObject) -> None:
        nodes.library().create_group(nodes.store(path), zarr_format=self._storage.version, attributes=attributes)

    def open(self, path: Path, shared: bool = False) -> Canvas:
        header, meta, storage = self._header, self._header.meta, self._storage
        self._root, is_old = path, storage.version == 2
        if self._is_image:
            self._create_group(path, ome_image.attributes_of([header], storage.version))
            path /= "0"
        elif storage.is_variable and meta.name:
            self._create_group(path, {OWN_ARRAYS: [meta.name, *(coordinate.name for coordinate in meta.coordinates)]})
            xarray_variable.write_coordinates(path, meta, storage.version)
            path /= meta.name
        attributes = xarray_variable.attributes_of(header, storage.version)
        fill = meta.nodata or 0
        if is_old and meta.axis_names:
            attributes[nodes.XARRAY_NAMES] = list(meta.axis_names)
        nodes.library().create_array(
            nodes.store(path),
            shape=header.shape,
            dtype=header.dtype,
            chunks=storage.chunks,
            shards=storage.shards,
            # xarray would take a fill value of version 2 for missing.
            fill_value=meta.nodata if is_old and meta.axis_names and not self._is_image else fill,
            zarr_format=storage.version,
            chunk_key_encoding={"name": "v2", "separator": "/"} if is_old and self._is_image else None,
            dimension_names=None if is_old else meta.axis_names,
            attributes=attributes,
        )
        return _Canvas(path)

    def finish(self) -> None:
        for leftover in self._root.rglob("*.partial"):  # What a killed worker left of a chunk.
            leftover.unlink()
        if self._storage.is_variable:  # xarray looks for this first. zarr warns that version 3 has no word on it yet.
            with warnings.catch_warnings(action="ignore"):
                nodes.library().consolidate_metadata(nodes.store(self._root))
