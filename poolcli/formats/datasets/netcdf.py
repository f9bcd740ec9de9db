"""NetCDF, through xarray's store for it.

The store gives and takes variables as they are in the file. `open_dataset` and `to_netcdf`, which are built on it,
would import Dask, and the second could not write a result in pieces without it.
"""

import posixpath
import threading
import weakref
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ...base.errors import PoolError
from ..catalog import Format
from ..containers import ContainerSink
from ..header import Header
from ..libraries import optional, quietly
from ..meaning import cf, grids
from ..protocol import Codec, Contents, ReadOptions, Sink, Source, Survey, WriteOptions
from ..reading import damaged, described
from . import classic, elsewhere, xarrays
from .gathering import DefaultFill, GatheringSink, storable
from .results import DatasetCodec, DatasetResult, OneVariableSink, with_axis_names
from .sources import open_variable
from .tree import Groups, VariableTree, read_once

if TYPE_CHECKING:
    from xarray import Variable

# The library releases the GIL, and is not safe for threads. xarray's own lock covers values, but not headers.
_LOCK = threading.RLock()
_FILTERS = ("compression", "complevel", "shuffle", "fletcher32")
_COMPRESSIONS = {"zlib": "zlib", "zstd": "zstd", "bzip2": "bzip2", "szip": "zlib", "blosc": "zlib"}  # Read: written.


def _library() -> Any:
    return optional("netCDF4", "NetCDF")


def _files(path: Path) -> list[Path]:
    """The files that hold the values. NetCDF-4 is HDF5, so they can lie in others too."""
    with path.open("rb") as file:
        if file.read(3) == b"CDF":
            return []
    trail = elsewhere.Trail()
    with elsewhere.open_file(path) as root:
        trail.follow_all(root)
    return list(trail.files)


def survey(path: Path, options: ReadOptions) -> Survey:
    return Survey([path, *_files(path)])


def _close(root: Any) -> None:
    with _LOCK:
        root.close()


def _store(manager: Any, group: str) -> Any:
    return xarrays.library().backends.NetCDF4DataStore(manager, group=group, lock=_LOCK)


def _groups(group: Any) -> Iterator[Any]:
    yield group
    for child in group.groups.values():
        yield from _groups(child)


def _is_readable(stored: Any) -> bool:
    """Whether a variable of netCDF4 has numbers or text, and not records or ragged arrays."""
    library = _library()
    return stored.dtype is str or not isinstance(stored.datatype, library.CompoundType | library.VLType)


def _completed(variable: "Variable", stored: Any) -> "Variable":
    """A variable with its enumeration as flags, and with the encoding that a copy of it is written with."""
    encoding = variable.encoding
    codes = getattr(stored.datatype, "enum_dict", None)
    if codes:
        variable.attrs |= cf.flags_of_enum(codes, variable.dtype)
    if "least_significant_digit" in encoding:
        variable.attrs["least_significant_digit"] = encoding["least_significant_digit"]
    if encoding.get("chunksizes"):  # Tiles take whole chunks, so a cache for each variable would only hold memory.
        stored.set_var_chunk_cache(0)
    variable.encoding = {
        "compression": next((written for name, written in _COMPRESSIONS.items() if encoding.get(name)), None),
        **{key: encoding[key] for key in (*_FILTERS, "chunksizes") if encoding.get(key)},
        "unlimited_dims": [dimension.name for dimension in stored.get_dims() if dimension.isunlimited()],
    }
    return variable


def _read(path: Path) -> VariableTree:
    library = _library()
    backends = xarrays.library().backends
    _files(path)
    variables = {}
    groups = {}
    unread = []
    with _LOCK:
        try:
            root = library.Dataset(path)
        except OSError as error:
            raise damaged("NetCDF", error.strerror) from None
        manager = backends.DummyFileManager(root)
        weakref.finalize(manager, _close, root)  # The file is closed as soon as no variable needs it.
        classic.require_whole(root, path.stat().st_size)
        for group in _groups(root):
            folder = group.path.strip("/")
            lazy_variables, attributes = _store(manager, folder).load()
            groups[folder] = dict(attributes)
            for name, stored in group.variables.items():
                if _is_readable(stored):
                    variables[posixpath.join(folder, name)] = _completed(lazy_variables[name], stored)
                else:
                    unread.append(posixpath.join(folder, name))
    return VariableTree("NetCDF", variables, groups, unread)


def open_tree(path: Path, options: ReadOptions) -> VariableTree:
    return read_once(_read, path, options)


def open_source(path: Path, options: ReadOptions) -> Source:
    tree = open_tree(path, options)
    key = tree.choose(options.key)
    source = open_variable(tree, key, is_whole_file=not options.key)
    meta = source.header.meta
    dtype = tree.variables[key].dtype
    if meta.nodata is not None or dtype.itemsize == 1 or source.header.dtype != dtype.name:
        return source
    # Cells that were masked or never written have this value. The conventions give bytes none.
    fill = DefaultFill(_library().default_fillvals[dtype.str[1:]], dtype.name)
    encoding = {**meta.encoding, "default_fill": fill}
    return described(source, replace(meta, nodata=fill.value, is_nodata_given=True, encoding=encoding))


def contents(path: Path, options: ReadOptions) -> Contents:
    return Contents(open_tree(path, options).shapes)


def _template(variable: "Variable") -> "Variable":
    """A variable in the types that NetCDF has, without its values."""
    attributes = dict(variable.attrs)
    dtype = variable.dtype
    encoding: dict[str, Any] = {"shuffle": False, "chunksizes": xarrays.chunks_of(variable)}
    if xarrays.is_text(variable):
        dtype = np.dtype(object)
        encoding["dtype"] = str
    else:
        dtype = np.dtype(dtype.str).newbyteorder("=")
        encoding |= {key: variable.encoding[key] for key in _FILTERS if key in variable.encoding}
    if dtype.kind == "b":  # As xarray stores it.
        dtype = np.dtype("int8")
        attributes["dtype"] = "bool"
    for key in ("flag_values", "flag_masks"):
        if isinstance(attributes.get(key), list):
            attributes[key] = np.array(attributes[key]).astype(dtype)
    if dtype.kind == "f":
        dtype = np.promote_types(dtype, "float32")
    values = xarrays.blank(variable.shape, dtype)
    return xarrays.new_variable(xarrays.dimensions_of(variable), values, storable(attributes), encoding)


def _write_variable(store: Any, name: str, variable: "Variable", unlimited: Collection[str]) -> None:
    for dimension, size in variable.sizes.items():
        if dimension not in store.ds.dimensions:
            store.set_dimension(dimension, size, is_unlimited=dimension in unlimited)
    target, _ = store.prepare_variable(name, _template(variable), unlimited_dims=unlimited)
    created = target.get_array()
    chunks = created.chunking() if isinstance(created.chunking(), list) else None
    if chunks:
        created.set_var_chunk_cache(0)
    for region, values in xarrays.slabs(variable, chunks):
        target[region or ...] = xarrays.as_strings(values) if xarrays.is_text(variable) else values


def _write(path: Path, variables: Mapping[str, "Variable"], groups: Groups) -> None:
    unlimited = {name for variable in variables.values() for name in variable.encoding.get("unlimited_dims", ())}
    with _LOCK, quietly(), _library().Dataset(path, "w") as root:
        manager = xarrays.library().backends.DummyFileManager(root)
        stores = {}
        for folder in dict.fromkeys([*groups, *map(posixpath.dirname, variables)]):
            if folder:
                root.createGroup(folder)
            stores[folder] = _store(manager, folder)
            stores[folder].set_attributes(storable(groups.get(folder, {})))
        for key, variable in variables.items():
            folder, name = posixpath.split(key)
            _write_variable(stores[folder], name, variable, unlimited)


def _require_dimensions(result: DatasetResult) -> None:
    """Refuse an axis without a name, and a name that has two sizes in one group."""
    axes = {key: (header.meta.axis_names or [None], header.shape) for key, header in result.pooled.items()}
    axes |= {key: (xarrays.dimensions_of(variable), variable.shape) for key, variable in result.copied.items()}
    sizes: dict[tuple[str, str | None], int] = {}
    for key, (dimensions, shape) in axes.items():
        if not all(dimensions):
            raise PoolError(f"NetCDF needs a name for each axis of {key}", "write .h5 or .zarr")
        for name, size in zip(dimensions, shape, strict=True):
            if sizes.setdefault((posixpath.dirname(key), name), size) != size:
                raise PoolError(f"NetCDF needs one size for the axis {name}, and {key} has another", "write .h5")


def dataset_sink(result: DatasetResult, options: WriteOptions) -> ContainerSink:
    _library()
    _require_dimensions(result)
    result.require_numbers_or_text("NetCDF")
    return GatheringSink(result, options, _write)


def sink_for(file_format: Format, header: Header, options: WriteOptions) -> Sink:
    header, converted = grids.as_coordinates(with_axis_names(header))
    sink = OneVariableSink(header, dataset_sink(DatasetResult.lone(header), options))
    sink.keeps |= converted
    return sink


CODEC = Codec(open_source, sink_for, survey, contents)
DATASETS = DatasetCodec(open_tree, dataset_sink)
