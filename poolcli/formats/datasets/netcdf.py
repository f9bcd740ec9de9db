"""NetCDF, through netCDF4."""

import math
import posixpath
import threading
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ...base.errors import PoolError
from ..catalog import Format
from ..containers import ContainerSink
from ..header import Array, Header
from ..libraries import optional
from ..meaning import cf, grids
from ..meaning.cf import Variable
from ..protocol import Codec, Contents, ReadOptions, Sink, Source, Survey, WriteOptions
from ..reading import damaged, described
from . import elsewhere
from .model import Dataset, once
from .results import DatasetCodec, DatasetResult, GatheringSink, Lone, slabs, storable, with_axis_names

_LOCK = threading.RLock()  # The library releases the GIL, and is not safe for threads.
_FILTERS = ("compression", "complevel", "shuffle", "fletcher32")


def _library() -> Any:
    return optional("netCDF4", "NetCDF")


class _File:
    """It is closed as soon as no variable needs it. The library's own objects would wait for the garbage collector."""

    def __init__(self, root: Any) -> None:
        self.root = root

    def __del__(self) -> None:
        with _LOCK:
            self.root.close()


class _Values:
    def __init__(self, file: _File, variable: Any) -> None:
        self._file, self._variable = file, variable
        self.shape, self.dtype = variable.shape, np.dtype(object if variable.dtype is str else variable.dtype)

    def __getitem__(self, region: Any) -> Array:
        with _LOCK:
            return np.asarray(self._variable[region if self.shape else ...], self.dtype)


def _groups(group: Any) -> Iterator[Any]:
    yield group
    for child in group.groups.values():
        yield from _groups(child)


def _least_bytes(root: Any) -> int:
    """The size of a classic file's header and values. The library reads zeros past the end of a truncated one."""

    def padded(size: int) -> int:
        return -(-size // 4) * 4

    def named(names: Any) -> int:
        return 8 + sum(8 + padded(len(name)) for name in names)

    def attributes(owner: Any) -> int:
        sizes = (len(value) if isinstance(value, str) else np.asarray(value).nbytes for value in vars(owner).values())
        return named(vars(owner)) + sum(4 + padded(size) for size in sizes)

    described = (12 + 4 * own.ndim + attributes(own) + own.size * own.dtype.itemsize for own in root.variables.values())
    return 8 + named(root.dimensions) + attributes(root) + named(root.variables) + int(sum(described))


def _variable(file: _File, own: Any) -> Variable:
    attributes, filters, chunks = dict(vars(own)), own.filters() or {}, own.chunking()
    if names := getattr(own.datatype, "enum_dict", None):
        attributes |= {"flag_values": np.array(list(names.values()), own.dtype), "flag_meanings": " ".join(names)}
    codec = next((name for name in ("zlib", "zstd", "bzip2", "szip", "blosc") if filters.get(name)), None)
    encoding = {
        "compression": codec if codec in (None, "zstd", "bzip2") else "zlib",
        **{key: filters[key] for key in _FILTERS if filters.get(key)},
        "unlimited": [dimension.name for dimension in own.get_dims() if dimension.isunlimited()],
        "float32": [key for key in ("scale_factor", "add_offset") if isinstance(attributes.get(key), np.float32)],
    }
    if isinstance(chunks, list):  # Tiles take whole chunks, so a cache for each variable would only hold memory.
        own.set_var_chunk_cache(0)
    sizes = tuple(chunks) if isinstance(chunks, list) else None
    return Variable(own.name, own.dimensions, attributes, _Values(file, own), sizes, encoding)


def _files(path: Path) -> list[Path]:
    """NetCDF-4 is HDF5, so its values can lie in other files too."""
    with path.open("rb") as file:
        if file.read(3) == b"CDF":
            return []
    trail = elsewhere.Trail()
    with elsewhere.open_file(path) as root:
        trail.follow_all(root)
    return list(trail.files)


def survey(path: Path, options: ReadOptions) -> Survey:
    return Survey([path, *_files(path)])


def _read(path: Path) -> Dataset:
    library = _library()
    _files(path)
    with _LOCK:
        try:
            file = _File(library.Dataset(path))
        except OSError as error:
            raise damaged("NetCDF", error.strerror) from None
        root, size = file.root, path.stat().st_size
        root.set_auto_maskandscale(False)
        root.set_auto_chartostring(False)
        if root.data_model.startswith("NETCDF3") and size < (least := _least_bytes(root)):
            raise damaged("NetCDF", f"it has {size:,} of at least {least:,} bytes")
        groups = {group.path.strip("/"): group for group in _groups(root)}
        found = {
            posixpath.join(folder, name): own
            for folder, group in groups.items()
            for name, own in group.variables.items()
        }
        kinds = library.CompoundType | library.VLType
        unread = [name for name, own in found.items() if isinstance(own.datatype, kinds) and own.dtype is not str]
        variables = {name: _variable(file, own) for name, own in found.items() if name not in unread}
        return Dataset("NetCDF", variables, {folder: dict(vars(group)) for folder, group in groups.items()}, unread)


def open_dataset(path: Path, options: ReadOptions) -> Dataset:
    return once(_read, path, options)


def open_source(path: Path, options: ReadOptions) -> Source:
    dataset = open_dataset(path, options)
    key, header = dataset.stored(options.key)
    source = dataset.source(key, dataset.placed(header, key), dataset.variables[key].attributes)
    meta, dtype = source.header.meta, np.dtype(header.dtype)
    if meta.nodata is not None or dtype.itemsize == 1 or source.header.dtype != header.dtype:
        return source
    # Cells that were masked or never written have this value. The conventions give bytes none.
    fill = _library().default_fillvals[dtype.str[1:]]
    encoding = {**meta.encoding, "default_fill": (fill, dtype.name)}
    return described(source, replace(meta, nodata=fill, is_nodata_given=True, encoding=encoding))


def contents(path: Path, options: ReadOptions) -> Contents:
    return Contents(open_dataset(path, options).shapes)


def _create(group: Any, own: Variable, unlimited: set[str]) -> Any:
    for name, size in zip(own.dimensions, own.values.shape, strict=True):
        if name not in group.dimensions:
            group.createDimension(name, None if name in unlimited else size)
    attributes, dtype = dict(own.attributes), np.dtype(own.values.dtype).newbyteorder("=")
    if dtype.kind == "b":  # As xarray stores it.
        dtype, attributes["dtype"] = np.dtype("int8"), "bool"
    is_text = dtype.kind in "OUT" or (dtype.kind == "S" and dtype.itemsize > 1)
    filters = {key: own.encoding[key] for key in _FILTERS if key in own.encoding and not is_text}
    created = group.createVariable(
        own.name,
        str if is_text else np.promote_types(dtype, "f4") if dtype.kind == "f" else dtype,
        own.dimensions,
        chunksizes=own.chunks or None,
        fill_value=attributes.pop(cf.FILL, None),
        **{"shuffle": False, **filters},
    )
    created.set_auto_maskandscale(False)
    created.set_auto_chartostring(False)
    for key in attributes.keys() & {"flag_values", "flag_masks"}:
        if isinstance(attributes[key], list):
            attributes[key] = np.array(attributes[key]).astype(dtype)
    created.setncatts({key: storable(value) for key, value in attributes.items()})
    return created


def _write(path: Path, variables: Mapping[str, Variable], groups: Mapping[str, Mapping[str, Any]]) -> None:
    unlimited = {name for own in variables.values() for name in own.encoding.get("unlimited", ())}
    with _LOCK, _library().Dataset(path, "w") as root:

        def group(folder: str) -> Any:
            return root.createGroup(folder) if folder else root

        for folder, attributes in groups.items():
            group(folder).setncatts({key: storable(value) for key, value in attributes.items()})
        for name, own in variables.items():
            created = _create(group(posixpath.dirname(name)), own, unlimited)
            chunks = created.chunking() if own.values.shape and math.prod(own.values.shape) else None
            if isinstance(chunks, list):
                created.set_var_chunk_cache(0)
            for region, values in slabs(own, chunks if isinstance(chunks, list) else None):
                created[region or ...] = values.astype(str).astype(object) if created.dtype is str else values


def dataset_sink(result: DatasetResult, options: WriteOptions) -> ContainerSink:
    _library()
    if twice := [path for path, header in result.pooled.items() if not all(header.meta.axis_names or [None])]:
        raise PoolError(f"NetCDF needs a name for each axis of {twice[0]}", "write .h5 or .zarr")
    return GatheringSink(result, options, _write)


def sink_for(kind: Format, header: Header, options: WriteOptions) -> Sink:
    variable, crossed = grids.as_coordinates(with_axis_names(header))
    sink = Lone(variable, dataset_sink(DatasetResult.lone(variable), options))
    sink.keeps |= crossed
    return sink


CODEC = Codec(open_source, sink_for, survey, contents)
DATASETS = DatasetCodec(open_dataset, dataset_sink)
