"""A result as variables, for every format that stores those."""

import json
import posixpath
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...planning.layout import roles
from ...planning.tiles import Region, cut, grown, whole
from ..catalog import Format
from ..chunking import asked_shape, default_chunks
from ..containers import ContainerSink
from ..description import Part
from ..header import Array, Header
from ..meaning import cf
from ..meaning.cf import Variable
from ..protocol import Canvas, Readable, ReadOptions, Sink, WriteOptions
from ..writing import BEST_COMPRESSION, buffer_for
from .model import Dataset

_SLAB_CELLS = 1 << 21
_LARGEST_HELD = 32 << 20  # A larger result is gathered on disk.


class DatasetResult(NamedTuple):
    """Everything is listed by its path."""

    pooled: Mapping[str, Header]
    copied: Mapping[str, Variable]  # Coordinates are among them.
    groups: Mapping[str, Mapping[str, Any]]

    @classmethod
    def of(cls, pooled: Mapping[str, Header], groups: Mapping[str, Mapping[str, Any]]) -> "DatasetResult":
        coordinates = {
            posixpath.join(posixpath.dirname(path), own.name): own
            for path, header in pooled.items()
            for own in cf.stored_coordinates(header.meta)
        }
        return cls(pooled, coordinates, groups)

    @classmethod
    def lone(cls, header: Header) -> "DatasetResult":
        name = re.sub(r"[^\w.+@-]+", "_", header.meta.name or "").strip("._+@-")
        taken = (*(header.meta.axis_names or ()), *(own.name for own in header.meta.coordinates))
        is_usable = header.meta.group_attributes is not None or name not in taken
        return cls.of({name if name and is_usable else "values": header}, {"": header.meta.group_attributes or {}})


class DatasetCodec(NamedTuple):
    open: Callable[[Path, ReadOptions], Dataset | None]
    sink_for: Callable[[DatasetResult, WriteOptions], ContainerSink]


def dataset_codec(kind: Format) -> DatasetCodec:
    codec: DatasetCodec = import_module(f"..{kind.datasets}", __package__).DATASETS
    return codec


def with_axis_names(header: Header) -> Header:
    letters = roles(header.axes or "").translate(str.maketrans("HWD", "YXZ")).lower()
    return replace(header, meta=replace(header.meta, axis_names=header.meta.axis_names or tuple(letters) or None))


def keeps(header: Header) -> frozenset[Part]:
    """What CF's attributes hold of any array."""
    kept = {Part.AXES, Part.NODATA, Part.ATTRIBUTES, Part.CLASS_NAMES}
    if cf.has_flags(header.meta.attributes):
        kept.add(Part.LABELS)
    return frozenset(kept | {Part.SCALE, Part.UNIT} if len(header.meta.scales) == 1 else kept)


OF_A_DATASET = frozenset({Part.COORDINATES, Part.GROUP_ATTRIBUTES})


def slabs(variable: Variable, chunks: Sequence[int] | None) -> Iterator[tuple[Region, Array]]:
    """A variable's values in pieces of whole chunks."""
    shape = variable.values.shape
    return (
        (region, np.asarray(variable.values[region])) for region in cut(whole(shape), grown(chunks, shape, _SLAB_CELLS))
    )


class Lone(Sink):
    """A dataset of one variable."""

    def __init__(self, header: Header, sink: ContainerSink) -> None:
        self._sink, self.keeps = sink, keeps(header) | OF_A_DATASET
        self.blocks, self.disk_bytes = sink.blocks[0][0] or None, sink.disk_bytes

    def open(self, path: Path, shared: bool = False) -> Canvas:
        return self._sink.open(path, shared)[0][0]

    def finish(self) -> None:
        self._sink.finish()


class _Gathered(NamedTuple):
    buffer: Readable
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def __getitem__(self, region: Region) -> Array:  # type: ignore[override]
        return self.buffer.read(region)


Write = Callable[[Path, Mapping[str, Variable], Mapping[str, Mapping[str, Any]]], None]


class GatheringSink(ContainerSink):
    """Only one thread of one process can write an HDF5 file, so the variables are gathered and then stored."""

    def __init__(self, result: DatasetResult, options: WriteOptions, write: Write) -> None:
        self._result, self._write = result, write
        self._pooled = {path: _variable(path, header, options) for path, header in result.pooled.items()}
        size = sum(header.nbytes for header in result.pooled.values())
        self._on_disk, self.blocks = size > min(_LARGEST_HELD, options.budget // 4), [[()] for _ in result.pooled]
        self.disk_bytes = size * self._on_disk + size // BEST_COMPRESSION

    def open(self, path: Path, shared: bool) -> list[list[Canvas]]:
        self._path, canvases = path, list[list[Canvas]]()
        for number, (name, header) in enumerate(self._result.pooled.items()):
            buffer = buffer_for(header, path.with_suffix(f".{number}.raw") if self._on_disk or shared else None, False)
            self._pooled[name] = self._pooled[name]._replace(
                values=_Gathered(buffer, header.shape, np.dtype(header.dtype))
            )
            canvases.append([buffer])
        return canvases

    def finish(self) -> None:
        try:
            self._write(self._path, {**self._result.copied, **self._pooled}, self._result.groups)
        except RuntimeError as error:  # So the libraries report a full disk.
            raise OSError(str(error)) from error
        self._pooled.clear()


def _variable(path: str, header: Header, options: WriteOptions) -> Variable:
    """A result as it will be stored, still without its values."""
    meta, encoding = header.meta, dict(header.meta.encoding)
    attributes: dict[str, Any] = cf.attributes_of(meta) | cf.listing(meta)
    fill, stored = encoding.get("default_fill", (None, None))
    is_default = meta.nodata == fill and (header.dtype == stored or isinstance(fill, float))
    if meta.nodata is not None and not is_default:
        attributes[cf.FILL] = np.array(meta.nodata).astype(header.dtype)[()]
    for key in attributes.keys() & set(encoding.get("float32", ())):  # The dtype of a scale is that of the values.
        attributes[key] = (
            np.float32(attributes[key]) if float(np.float32(attributes[key])) == attributes[key] else attributes[key]
        )
    if options.compress or (meta.compressed and not encoding.get("compression")):
        name = {"none": None, "zstd": "zstd"}.get(options.compress or "", "zlib")
        encoding |= {"compression": name, "complevel": 1, "shuffle": bool(name)}
    chunks = asked_shape("--chunks", header, options.chunks) if options.chunks else meta.storage and meta.storage.chunks
    if not chunks and encoding.get("compression"):
        chunks = default_chunks(header.shape)
    fitted = tuple(max(min(pair), 1) for pair in zip(chunks, header.shape, strict=True)) if chunks else None
    return Variable(
        posixpath.basename(path), meta.axis_names or [None] * len(header.shape), attributes, None, fitted, encoding
    )


def storable(value: Any) -> Any:
    """An attribute as NetCDF and HDF5 can hold it. What has a structure becomes JSON text."""
    if isinstance(value, str | bytes | np.ndarray | np.number) or (
        isinstance(value, int | float) and not isinstance(value, bool)
    ):
        return value
    if isinstance(value, list | tuple) and value:
        kinds = set(map(type, value))
        if kinds <= {int, float} or kinds == {str}:
            return list(value)
    return json.dumps(cf.plain(value), default=cf.plain)
