"""Writing the documents and chunks of a Zarr store.

zarr-python would take longer to import, and to pass chunks through its pipeline, than the codec takes to encode them.
"""

import json
import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

import imagecodecs
import numpy as np
from isal import igzip

from ...base.errors import PoolError
from ...base.serial import Json, JsonObject
from ...planning.tiles import Region, cut, whole, within
from ..description import Storage
from ..header import Array
from ..writing import padded
from .nodes import XARRAY_NAMES

UNFINISHED = ".partial"
_ABSENT = 2**64 - 1  # In the index of a shard.


class _Compressor(NamedTuple):
    encode: Callable[[Any], Any]
    name: str
    settings: JsonObject


_COMPRESSORS = {
    "lz4": _Compressor(
        partial(imagecodecs.blosc_encode, level=5, compressor="lz4", shuffle=2, numthreads=1),
        "blosc",
        {"cname": "lz4", "clevel": 5, "shuffle": 2, "blocksize": 0},
    ),
    "zstd": _Compressor(partial(imagecodecs.zstd_encode, level=1), "zstd", {"level": 1}),
    "deflate": _Compressor(lambda chunk: igzip.compress(chunk.tobytes(), 1, mtime=0), "gzip", {"level": 1}),
}


def _save(path: Path, document: JsonObject) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(document, indent=2))


def require_own_folder(path: Path) -> None:
    """Where case is ignored, the variables `T` and `t` would write over each other."""
    if path.exists() and path.name not in os.listdir(path.parent):
        raise PoolError(
            f"this disk cannot tell {path.name} from another name in the store", "rename one, or choose another format"
        )


def _save_node(path: Path, version: int, node_type: str, document: JsonObject, attributes: JsonObject) -> None:
    require_own_folder(path)
    if version == 2:
        _save(path / f".z{node_type}", {"zarr_format": 2, **document})
        _save(path / ".zattrs", attributes)
    else:
        _save(path / "zarr.json", {"zarr_format": 3, "node_type": node_type, **document, "attributes": attributes})


def create_group(path: Path, version: int, attributes: JsonObject) -> None:
    _save_node(path, version, "group", {}, attributes)


@dataclass(frozen=True)
class ChunkedArray:
    """A canvas whose regions must consist of whole chunks, or whole shards if it has those."""

    path: Path
    shape: tuple[int, ...]
    dtype: str
    storage: Storage
    compression: str
    fill: float | None  # Only version 2 allows None.
    separator: str
    is_shared: bool  # If so, chunks are renamed into place, since a worker that seemed dead may still write one too.

    def create(self, names: Sequence[str | None] | None, attributes: JsonObject) -> "ChunkedArray":
        document: JsonObject = {"shape": self.shape, "fill_value": self._spelled_fill}
        if self.storage.version == 2:
            document |= self._v2_layout
            if names:
                attributes = attributes | {XARRAY_NAMES: names}
        else:
            document |= self._v3_layout
            if names:
                document["dimension_names"] = names
        _save_node(self.path, self.storage.version, "array", document, attributes)
        return self

    @property
    def _spelled_fill(self) -> Json:
        if self.fill is None:
            return None
        value: float = np.array(self.fill, self.dtype).item()
        return value if math.isfinite(value) else json.dumps(value)

    @property
    def _v2_layout(self) -> JsonObject:
        compressor = _COMPRESSORS.get(self.compression)
        return {
            "chunks": self.storage.chunks,
            "dtype": np.dtype(self.dtype).newbyteorder("<").str,
            "compressor": {"id": compressor.name, **compressor.settings} if compressor else None,
            "filters": None,
            "order": "C",
            "dimension_separator": self.separator,
        }

    @property
    def _v3_layout(self) -> JsonObject:
        plain: Json = {"name": "bytes", "configuration": {"endian": "little"}}
        codecs = [plain]
        if compressor := _COMPRESSORS.get(self.compression):
            more: dict[str, JsonObject] = {
                "blosc": {"shuffle": "bitshuffle", "typesize": np.dtype(self.dtype).itemsize},
                "zstd": {"checksum": False},
            }
            codecs.append(
                {"name": compressor.name, "configuration": compressor.settings | more.get(compressor.name, {})}
            )
        if self.storage.shards:
            index: Json = [plain, {"name": "crc32c"}]
            inner: Json = {"chunk_shape": self.storage.chunks, "codecs": codecs, "index_codecs": index}
            codecs = [{"name": "sharding_indexed", "configuration": inner}]
        return {
            "data_type": self.dtype,
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": self.storage.blocks}},
            "chunk_key_encoding": {"name": "default", "configuration": {"separator": self.separator}},
            "codecs": codecs,
        }

    def write(self, region: Region, values: Array) -> None:
        blocks = self.storage.blocks
        for block in cut(region, blocks):
            cells = np.asarray(values)[within(block, region)]
            data = self._shard(cells) if self.storage.shards else self._chunk(cells)
            if data:
                key = [str(part.start // size) for part, size in zip(block, blocks, strict=True)]
                self._store(self.path / self.separator.join(key if self.storage.version == 2 else ["c", *key]), data)

    def _chunk(self, cells: Array) -> bytes:
        """The encoded chunk. One that holds only the fill value gives no bytes, and is not stored."""
        if not cells.size:
            return b""
        if self.fill is not None:
            bits = f"u{cells.itemsize}"
            fill = np.array(self.fill, cells.dtype).view(bits)
            if cells.view(bits).flat[0] == fill and (cells.view(bits) == fill).all():
                return b""
        chunk = padded(cells, self.storage.chunks, self.fill or 0)
        return _COMPRESSORS[self.compression].encode(chunk) if self.compression in _COMPRESSORS else chunk.tobytes()

    def _shard(self, cells: Array) -> bytes:
        import google_crc32c

        chunks = [self._chunk(cells[part]) for part in cut(whole(self.storage.blocks), self.storage.chunks)]
        sizes = np.array(list(map(len, chunks)), "<u8")
        index = np.column_stack([sizes.cumsum() - sizes, sizes])
        index[sizes == 0] = _ABSENT
        checksum = google_crc32c.value(index.tobytes()).to_bytes(4, "little")
        return b"".join([*chunks, index.tobytes(), checksum]) if any(chunks) else b""

    def _store(self, path: Path, data: bytes) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        if not self.is_shared:
            path.write_bytes(data)
            return
        unfinished = path.with_name(uuid4().hex + UNFINISHED)
        unfinished.write_bytes(data)
        os.replace(unfinished, path)


def remove_unfinished(store: Path) -> None:
    """Delete the partial chunks that killed workers left behind."""
    for leftover in store.rglob(f"*{UNFINISHED}"):
        if leftover.is_file():
            leftover.unlink()
