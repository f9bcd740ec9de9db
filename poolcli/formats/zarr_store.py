"""Zarr v2 and v3, plain or OME-Zarr."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..geometry.errors import PoolError
from ..geometry.layout import roles
from ..geometry.tiles import Region
from .catalog import is_zarr
from .metadata import Metadata, Spacing, Storage
from .model import Array, Header, ReadOptions, Source, choose_member, decoding, require_numbers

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


def _find(path: Path, key: str | None) -> tuple[Any, Mapping[str, Any], str]:
    """The array, the OME description of the group that it is in, and its name there."""
    zarr = _zarr()
    node = zarr.open(str(path), mode="r")
    if isinstance(node, zarr.Group):
        if key is None and (multiscales := _ome(node).get("multiscales")):
            key = multiscales[0]["datasets"][0]["path"]
        key = key and key.strip("/")
        if key and ".." not in key and is_zarr(path / key):
            return _find(path / key, None)
        names = sorted(name for name, member in node.members(max_depth=None) if isinstance(member, zarr.Array))
        return _find(path / choose_member("Zarr group", names, key), None)
    parent = path.resolve().parent
    return node, _ome(zarr.open(str(parent), mode="r")) if is_zarr(parent) else {}, path.resolve().name


def _letters(names: list[str | None]) -> str | None:
    known = [next((k for k, words in _LETTERS.items() if str(name).lower() in words), None) for name in names]
    spare = iter("IQABEFG")
    letters = "".join(letter or next(spare, "?") for letter in known)
    return letters if {"X", "Y"} <= set(letters) and len(set(letters)) == len(letters) else None


def _is_text(value: Any) -> bool:
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else None
    return isinstance(value, str | bool | None) if items is None else all(map(_is_text, items))


def open_source(path: Path, options: ReadOptions) -> Source:
    array, ome, name = _find(path, options.key)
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
    notes = (f"attributes with numbers are not carried over: {', '.join(stale)}",) * bool(stale)
    meta = Metadata(spacing=spacing, display=display, compressed=True, storage=storage)
    return _ZarrSource(Header(array.shape, array.dtype.name, letters or None, meta=meta, notes=notes), array)


@dataclass(frozen=True)
class ZarrCanvas:
    """Writers must own whole `blocks`: two in one chunk or shard would undo each other's work."""

    path: Path
    blocks: tuple[int, ...]

    def write(self, region: Region, values: Array) -> None:
        _zarr().open_array(str(self.path), mode="r+")[region] = values

    def tidy(self) -> None:
        """Remove what a killed worker left of a chunk."""
        for leftover in self.path.rglob("*.partial"):
            leftover.unlink()


def check(header: Header, name: str) -> tuple[str, ...]:
    _zarr()
    return ("Zarr does not keep the georeference; .tif does",) * bool(header.meta.geo)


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


def create(path: Path, header: Header) -> ZarrCanvas:
    zarr = _zarr()
    storage = header.meta.storage or _default_storage(header)
    chunks = tuple(max(min(pair), 1) for pair in zip(storage.chunks, header.shape, strict=True))
    shards = storage.shards and tuple(
        max(-(-min(shard, size) // chunk), 1) * chunk
        for shard, size, chunk in zip(storage.shards, header.shape, chunks, strict=True)
    )
    if header.meta.spacing and storage.names:
        zarr.create_group(str(path), zarr_format=storage.version, attributes=_multiscale_attributes(header, storage))
        path /= "0"
    old_names = {_XARRAY_NAMES: list(storage.names)} if storage.names and storage.version == 2 else {}
    zarr.create_array(
        str(path),
        shape=header.shape,
        dtype=header.dtype,
        chunks=chunks,
        shards=shards,
        fill_value=0,
        zarr_format=storage.version,
        dimension_names=storage.names if storage.version == 3 else None,
        attributes={**storage.attributes, **old_names},
    )
    return ZarrCanvas(path, shards or chunks)


def holds_only_one_array(path: Path) -> bool:
    """Whether a folder is a store like those written here, so that replacing it loses nothing else."""
    own = re.compile(r"zarr\.json|\.z(array|attrs|group|metadata)|c|(c\.)?\d+(\.\d+)*")
    members = [entry for entry in path.iterdir() if entry.is_dir() and is_zarr(entry)]
    return is_zarr(path) and len(members) < 2 and all(own.fullmatch(entry.name) for entry in path.iterdir())
