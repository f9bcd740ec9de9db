"""Only one thread of one process can write a NetCDF or HDF5 file, so its results are gathered and then stored."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..chunking import asked_shape, default_chunks, require_block
from ..containers import ContainerSink
from ..header import Header
from ..meaning import cf
from ..meaning.cf_writing import stored_attributes
from ..protocol import Canvas, Readable, WriteOptions
from ..writing import BEST_COMPRESSION, buffer_for, waits_on_disk
from . import xarrays
from .results import DatasetResult
from .tree import Groups

if TYPE_CHECKING:
    from xarray import Variable

Write = Callable[[Path, Mapping[str, "Variable"], Groups], None]


class DefaultFill(NamedTuple):
    """The number that NetCDF takes for missing in a variable that states no `_FillValue`."""

    value: float
    dtype: str


class GatheringSink(ContainerSink):
    def __init__(self, result: DatasetResult, options: WriteOptions, write: Write) -> None:
        xarrays.library()
        self._result = result
        self._write = write
        self._encodings = {key: _encoding(header, options) for key, header in result.pooled.items()}
        size = sum(header.nbytes for header in result.pooled.values())
        self._on_disk = waits_on_disk(size, options)
        self.held_bytes = 0 if self._on_disk else size
        self.blocks = [[()] for _ in result.pooled]
        self.disk_bytes = size * self._on_disk + size // BEST_COMPRESSION

    def open(self, path: Path, shared: bool) -> list[list[Canvas]]:
        self._path = path
        self._buffers = {}
        for number, (key, header) in enumerate(self._result.pooled.items()):
            place = path.with_suffix(f".{number}.raw") if self._on_disk or shared else None
            self._buffers[key] = buffer_for(header, place, has_mask=False)
        return [[buffer] for buffer in self._buffers.values()]

    def finish(self) -> None:
        pooled = {
            key: _variable(header, self._buffers[key], self._encodings[key])
            for key, header in self._result.pooled.items()
        }
        variables = {**self._result.copied, **pooled}
        ordered = {key: variables[key] for key in (*self._result.order, *variables) if key in variables}
        try:
            self._write(self._path, ordered, self._result.groups)
        except RuntimeError as error:  # So the libraries report a full disk.
            raise OSError(str(error)) from error
        self._buffers.clear()


def _encoding(header: Header, options: WriteOptions) -> dict[str, Any]:
    """The compression and chunks of a result: those that the call asks for, or else its input's."""
    meta = header.meta
    encoding = dict(meta.encoding)
    if options.compress or (meta.compressed and not encoding.get("compression")):
        compression = {"none": None, "zstd": "zstd"}.get(options.compress or "", "zlib")
        encoding |= {"compression": compression, "complevel": 1, "shuffle": bool(compression)}
    chunks = meta.storage.chunks if meta.storage else None
    if options.chunks:
        chunks = asked_shape("--chunks", header, options.chunks)
    if not chunks and encoding.get("compression"):
        chunks = default_chunks(header.shape)
    if chunks:
        encoding["chunksizes"] = tuple(max(min(pair), 1) for pair in zip(chunks, header.shape, strict=True))
        require_block(encoding["chunksizes"], header.dtype, options.budget)
    return encoding


def _needs_fill_value(header: Header, variable: "Variable") -> bool:
    """Whether a result states its marker. NetCDF's default is stated only if a cell has it, for xarray and CDO."""
    marker = header.meta.nodata
    if marker is None:
        return False
    default: DefaultFill | None = header.meta.encoding.get("default_fill")
    if default and marker == default.value and (header.dtype == default.dtype or isinstance(default.value, float)):
        return any((values == marker).any() for _, values in xarrays.slabs(variable, None))
    return True


def _variable(header: Header, buffer: Readable, encoding: Mapping[str, Any]) -> "Variable":
    """A gathered result as it will be stored."""
    meta = header.meta
    attributes = stored_attributes(header)
    values = xarrays.lazily(buffer.read, header.shape, np.dtype(header.dtype))
    variable = xarrays.new_variable(meta.axis_names or [None] * len(header.shape), values, attributes, encoding)
    if _needs_fill_value(header, variable):
        variable.attrs[cf.FILL] = np.array(meta.nodata).astype(header.dtype)[()]
    return variable


def _storable(value: Any) -> Any:
    if isinstance(value, str):
        return str(value)  # h5py refuses NumPy's strings.
    if isinstance(value, bytes | np.ndarray | np.number | int | float) and not isinstance(value, bool):
        return value
    if isinstance(value, list | tuple) and value:
        types = set(map(type, value))
        if types <= {int, float} or types == {str}:
            return list(value)
    return json.dumps(cf.plain(value), default=cf.plain)


def storable(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """Attributes as NetCDF and HDF5 can hold them. What has a structure becomes JSON text."""
    return {key: _storable(value) for key, value in attributes.items()}
