"""Making and reading xarray's variables. xarray is imported only when one is made, since that takes long."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ...planning.tiles import Region, cut, grown, whole
from ..header import Array
from ..libraries import optional, quietly

if TYPE_CHECKING:
    from xarray import Variable

Dimensions = Sequence[str | None]

_SLAB_CELLS = 1 << 19
_MOST_CHUNKS = 256  # In one call. HDF5 takes about 7 kB for each, however small they are.


@dataclass(frozen=True)
class _Unnamed:
    """A dimension that its file gives no name."""

    axis: int


def library() -> Any:
    return optional("xarray", "a dataset")


def new_variable(
    dimensions: Dimensions, values: Any, attributes: Mapping[str, Any], encoding: Mapping[str, Any] | None = None
) -> "Variable":
    names = [name or _Unnamed(axis) for axis, name in enumerate(dimensions)]
    with quietly():  # Without `fastpath`, xarray imports Dask's arrays to ask whether the values are one.
        variable: Variable = library().Variable(names, values, attributes, encoding, fastpath=True)
    return variable


def lazily(read: Callable[[Region], Any], shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
    """Values for a new variable, which are read only when it is."""
    library()
    from .lazy import lazy_values

    return lazy_values(read, shape, dtype)


def blank(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """Values that take no memory. xarray loads those of a variable that it creates in a file, so it is given these."""
    return np.broadcast_to(np.zeros((), dtype), shape)


def dimensions_of(variable: "Variable") -> tuple[str | None, ...]:
    return tuple(None if isinstance(name, _Unnamed) else str(name) for name in variable.dims)


def chunks_of(variable: "Variable") -> tuple[int, ...] | None:
    """The chunks in a variable's file, which xarray calls by one name for NetCDF and by another for Zarr."""
    return variable.encoding.get("chunksizes") or variable.encoding.get("chunks") or None


def is_text(variable: "Variable") -> bool:
    """Whether a variable holds strings. Single characters are stored like numbers."""
    dtype = variable.dtype
    return dtype.kind in "OUT" or (dtype.kind == "S" and dtype.itemsize > 1)


def is_poolable(variable: "Variable") -> bool:
    """Whether a variable is an array of numbers. A dimension that it has twice could not be told apart."""
    return variable.ndim > 0 and len(set(variable.dims)) == variable.ndim and variable.dtype.kind in "biuf"


def _read_at_once(variable: "Variable") -> Array:
    with quietly():
        return np.asarray(variable.values)


def read(variable: "Variable", region: Region | None = None) -> Array:
    """Some values of a variable, or all. The variable does not keep them."""
    chunks = chunks_of(variable) or ()
    with quietly():
        wanted = variable[region] if region else variable
    if len(chunks) != wanted.ndim or wanted.dtype.kind not in "biuf":
        return _read_at_once(wanted)
    counts = [math.ceil(size / chunk) for size, chunk in zip(wanted.shape, chunks, strict=True)]
    if math.prod(counts) <= _MOST_CHUNKS:
        return _read_at_once(wanted)
    steps = [count * chunk for count, chunk in zip(grown(None, counts, _MOST_CHUNKS), chunks, strict=True)]
    values = np.empty(wanted.shape, wanted.dtype)
    for part in cut(whole(wanted.shape), steps):
        values[part] = _read_at_once(wanted[part])
    return values


def slabs(variable: "Variable", chunks: Sequence[int] | None) -> Iterator[tuple[Region, Array]]:
    """A variable's values in pieces of whole chunks."""
    cells = min(_SLAB_CELLS, _MOST_CHUNKS * math.prod(chunks)) if chunks else _SLAB_CELLS
    for region in cut(whole(variable.shape), grown(chunks, variable.shape, cells)):
        yield region, read(variable, region)


def as_strings(values: Array) -> Array:
    """Text of any dtype as Python's strings."""
    texts = [item.decode(errors="replace") if isinstance(item, bytes) else str(item) for item in values.flat]
    return np.array(texts, object).reshape(values.shape)
