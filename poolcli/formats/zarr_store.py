"""Zarr v2 and v3, plain or OME-Zarr."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..geometry.errors import PoolError
from ..geometry.layout import roles
from ..geometry.tiles import Region
from .catalog import Format, is_store
from .metadata import Metadata, Spacing, Storage
from .model import Array, Header, require_numbers
from .protocol import Canvas, ReadOptions, Sink, Source, Survey, WriteOptions
from .reading import choose_member, decoding
from .writing import BEST_COMPRESSION

_LETTERS = {
    "X": ("x", "w", "width", "col", "column", "lon", "longitude"),
    "Y": ("y", "h", "height", "row", "lat", "latitude"),
    "Z": ("z", "d", "depth", "level", "slice"),
    "C": ("c", "s", "channel", "channels", "band"),
    "T": ("t", "time", "frame"),
    "N": ("n", "batch"),
}
_XARRAY_NAMES = "_ARRAY_DIMENSIONS"
_OME_KEYS = ("ome", "multiscales", "omero", "image-label")
_CHUNK_CELLS, _CHUNK_SIDE = 1 << 20, 1024
_UNITS = {"\u00b5m": "micrometer", "um": "micrometer", "micron": "micrometer", "nm": "nanometer", "mm": "millimeter"}
_UNITS |= {"s": "second", "sec": "second", "ms": "millisecond", "min": "minute"}


def _zarr() -> Any:
    try:
        import zarr
    except ImportError:
        raise PoolError("Zarr needs the package zarr, which is not installed", "run: pip install zarr") from None
    return zarr


def _store(path: Path, read_only: bool = False) -> Any:
    """zarr would take text for a URL, or for a chain of them if it holds `::`."""
    return _zarr().storage.LocalStore(path, read_only=read_only)


def _open(path: Path) -> Any:
    return _zarr().open(_store(path, read_only=True), mode="r")


class _ZarrSource(Source):
    def __init__(self, header: Header, array: Any) -> None:
        self.header, self._array, self.chunks = header, array, array.chunks
        self.least_bytes = math.prod(array.chunks) * array.dtype.itemsize

    def read(self, region: Region) -> Array:
        with decoding("Zarr"):
            values: Array = self._array[region]
        return values


def _ome(group: Any) -> Mapping[str, Any]:
    attributes = dict(group.attrs)
    described: Mapping[str, Any] = attributes.get("ome", attributes)
    return described


def _find(path: Path, key: str | None) -> Path:
    """The array that a store and a key stand for."""
    zarr = _zarr()
    node = _open(path)
    if not isinstance(node, zarr.Group):
        return path
    if key is None and (multiscales := _ome(node).get("multiscales")):
        key = multiscales[0]["datasets"][0]["path"]
    key = key and key.strip("/")
    if key and ".." not in key and is_store(path / key):
        return _find(path / key, None)
    names = sorted(name for name, member in node.members(max_depth=None) if isinstance(member, zarr.Array))
    return _find(path / choose_member("Zarr group", names, key), None)


def survey(path: Path, options: ReadOptions) -> Survey:
    array = _find(path, options.key)
    return Survey([array, *(array.resolve().parent / name for name in ("zarr.json", ".zattrs"))])


def _letters(names: list[str | None]) -> str | None:
    known = [next((k for k, words in _LETTERS.items() if str(name).lower() in words), None) for name in names]
    spare = iter("IQABEFG")
    letters = "".join(letter or next(spare, "?") for letter in known)
    return letters if {"X", "Y"} <= set(letters) and len(set(letters)) == len(letters) else None


def _is_text(value: Any) -> bool:
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else None
    return isinstance(value, str | bool | None) if items is None else all(map(_is_text, items))


def open_source(path: Path, options: ReadOptions) -> Source:
    path = _find(path, options.key).resolve()
    array, ome, name = _open(path), _ome(_open(path.parent)) if is_store(path.parent) else {}, path.name
    require_numbers(array.dtype)
    attributes = {key: value for key, value in array.attrs.items() if key not in _OME_KEYS}
    names = attributes.pop(_XARRAY_NAMES, None) or getattr(array.metadata, "dimension_names", None)
    levels = [
        (entry, level) for entry in ome.get("multiscales", ()) for level in entry["datasets"] if level["path"] == name
    ]
    multiscale, level = levels[0] if levels else (None, {})
    axes = [axis if isinstance(axis, dict) else {"name": axis} for axis in (multiscale or {}).get("axes", ())]
    names = [axis["name"] for axis in axes] or names or (list("tczyx") if multiscale and array.ndim == 5 else None)
    names = list(names) if names and len(names) == array.ndim else None
    letters = names and _letters(names)
    spacing, display = {}, {}
    if multiscale and letters:
        moves = {move["type"]: move.get(move["type"]) for move in level.get("coordinateTransformations", ())}
        steps, origins = moves.get("scale") or [1] * array.ndim, moves.get("translation") or [0] * array.ndim
        # A transform that all levels share applies after the level's own.
        for move in multiscale.get("coordinateTransformations", ()):
            if factors := move.get("scale"):
                steps, origins = ([a * b for a, b in zip(values, factors, strict=True)] for values in (steps, origins))
            origins = [a + b for a, b in zip(origins, move.get("translation") or [0] * array.ndim, strict=True)]
        units = [axis.get("unit") for axis in axes] or [None] * array.ndim
        spacing = dict(zip(roles(letters), map(Spacing, steps, units, origins), strict=True))
        display = {key: ome[key] for key in ("omero", "image-label") if key in ome}
    # Numbers of unknown meaning may describe the old grid.
    stale = [key for key, value in attributes.items() if not _is_text(value)]
    kept = {key: value for key, value in attributes.items() if key not in stale}
    storage = Storage(
        array.metadata.zarr_format, array.chunks, array.shards, (names and tuple(names)) or None, kept, multiscale
    )
    notes = (f"attributes with numbers are not carried over: {', '.join(stale)}",) if stale else ()
    meta = Metadata(spacing=spacing, display=display, compressed=True, storage=storage)
    return _ZarrSource(Header(array.shape, array.dtype.name, letters or None, meta=meta, notes=notes), array)


@dataclass(frozen=True)
class _Canvas:
    path: Path

    def write(self, region: Region, values: Array) -> None:
        _zarr().open_array(_store(self.path), mode="r+")[region] = values


def _default_storage(header: Header) -> Storage:
    chunks: list[int] = []
    for size in reversed(header.shape):
        room = _CHUNK_CELLS // math.prod(chunks)
        chunks.insert(0, max(min(size, room, _CHUNK_SIDE if len(header.shape) > 1 else room), 1))
    names = roles(header.axes or "").translate(str.maketrans("HWD", "YXZ")).lower()
    return Storage(3, tuple(chunks), None, tuple(names) or None, {})


def _multiscale_attributes(header: Header, storage: Storage) -> dict[str, Any]:
    meta, old = header.meta, storage.multiscale or {}
    spacings = [meta.spacing.get(role, Spacing(1.0)) for role in roles(header.axes or "")]
    described = {axis["name"]: axis for axis in old.get("axes", ()) if isinstance(axis, dict)}
    kinds = {"t": "time", "c": "channel", "s": "channel"}
    axes = [
        described.get(name)
        or {"name": name, "type": kinds.get(name or "", "space")} | ({"unit": _UNITS.get(unit, unit)} if unit else {})
        for name, (_, unit, _) in zip(storage.names or (), spacings, strict=True)
    ]
    moves = [
        {"type": "scale", "scale": [float(spacing.step) for spacing in spacings]},
        {"type": "translation", "translation": [float(spacing.origin) for spacing in spacings]},
    ]
    entry = {"axes": axes, "datasets": [{"path": "0", "coordinateTransformations": moves}]}
    entry |= {"name": old["name"]} if "name" in old else {}
    display = {key: value for key, value in meta.display.items() if key in _OME_KEYS}
    if storage.version == 2:
        return {"multiscales": [{"version": "0.4", **entry}], **display}
    return {"ome": {"version": "0.5", "multiscales": [entry], **display}}


class _InPlace(Sink):
    """Writers must own whole `blocks`: two in one chunk or shard would undo each other's work."""

    def __init__(self, header: Header) -> None:
        _zarr()
        self._header, self.disk_bytes = header, header.nbytes // BEST_COMPRESSION
        storage = header.meta.storage or _default_storage(header)
        chunks = tuple(max(min(pair), 1) for pair in zip(storage.chunks, header.shape, strict=True))
        shards = storage.shards and tuple(
            max(-(-min(shard, size) // chunk), 1) * chunk
            for shard, size, chunk in zip(storage.shards, header.shape, chunks, strict=True)
        )
        self._storage, self.blocks = storage._replace(chunks=chunks, shards=shards), shards or chunks
        if header.meta.geo:
            self.notes = ("Zarr does not keep the georeference; .tif does",)

    def open(self, path: Path, shared: bool = False) -> Canvas:
        zarr, header, storage = _zarr(), self._header, self._storage
        if header.meta.spacing and storage.names:
            attributes = _multiscale_attributes(header, storage)
            zarr.create_group(_store(path), zarr_format=storage.version, attributes=attributes)
            path /= "0"
        old_names = {_XARRAY_NAMES: list(storage.names)} if storage.names and storage.version == 2 else {}
        zarr.create_array(
            _store(path),
            shape=header.shape,
            dtype=header.dtype,
            chunks=storage.chunks,
            shards=storage.shards,
            fill_value=0,
            zarr_format=storage.version,
            dimension_names=storage.names if storage.version == 3 else None,
            attributes={**storage.attributes, **old_names},
        )
        self._path = path
        return _Canvas(path)

    def finish(self) -> None:
        for leftover in self._path.rglob("*.partial"):  # What a killed worker left of a chunk.
            leftover.unlink()


def sink_for(kind: Format, header: Header, options: WriteOptions) -> Sink:
    return _InPlace(header)
