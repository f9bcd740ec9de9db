"""NetCDF, through xarray's store for it.

The store gives and takes variables as they are in the file. `open_dataset` and `to_netcdf`, which are built on it,
would import Dask, and the second could not write a result in pieces without it.
"""

import posixpath
import re
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ...base.errors import PoolError, some_of
from ..catalog import Format
from ..containers import ContainerSink
from ..header import Header
from ..libraries import optional, quietly
from ..meaning import cf, grids
from ..protocol import Codec, Contents, ReadOptions, Sink, Source, Survey, WriteOptions
from ..reading import damaged, described
from . import classic, elsewhere, xarrays
from .gathering import DefaultFill, GatheringSink, storable
from .netcdf_lock import library_lock
from .netcdf_structure import dimensions_for, structure_of, version_for
from .results import DatasetCodec, DatasetResult, OneVariableSink, with_axis_names
from .sources import open_variable
from .tree import Groups, Structure, VariableTree, read_once

if TYPE_CHECKING:
    from xarray import Variable

_FILTERS = ("compression", "complevel", "shuffle", "fletcher32")
_COMPRESSIONS = {"zlib": "zlib", "zstd": "zstd", "bzip2": "bzip2", "szip": "zlib", "blosc": "zlib"}  # Read: written.
# The library keeps these attributes for itself.
_RESERVED = (
    *("CLASS", "NAME", "DIMENSION_LIST", "REFERENCE_LIST", "_ARRAY_DIMENSIONS", "_Codecs", "_Format", "_IsNetcdf4"),
    *("_NCProperties", "_Netcdf4Coordinates", "_Netcdf4Dimid", "_SuperblockVersion", "_nc3_strict"),
)
_NOT_IN_A_NAME = re.compile(r"^[^\w\x80-\U0010ffff]|[/\x00-\x1f\x7f\ud800-\udfff]| $")
_LONGEST_NAME = 255  # In bytes.


def _library() -> Any:
    return optional("netCDF4", "NetCDF")


def _is_classic(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(classic.SIGNATURE)) == classic.SIGNATURE


def _files(path: Path) -> list[Path]:
    """The files that hold the values, which must be whole. NetCDF-4 is HDF5, so they can lie in others too."""
    if _is_classic(path):
        classic.require_whole(path)
        return []
    trail = elsewhere.Trail()
    with elsewhere.open_file(path) as root:
        trail.follow_all(root)
    return list(trail.files)


def survey(path: Path, options: ReadOptions) -> Survey:
    return Survey([path, *_files(path)])


def _store(manager: Any, group: str) -> Any:
    return xarrays.library().backends.NetCDF4DataStore(manager, group=group, lock=library_lock())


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
    with library_lock():
        try:
            root = library.Dataset(path)
        except OSError as error:
            raise damaged("NetCDF", error.strerror) from None
        manager = backends.DummyFileManager(root)
        weakref.finalize(manager, library_lock().close_soon, root)  # As soon as no variable needs it.
        structure = structure_of(_groups(root))
        for group in _groups(root):
            folder = group.path.strip("/")
            lazy_variables, attributes = _store(manager, folder).load()
            groups[folder] = dict(attributes)
            for name, stored in group.variables.items():
                if _is_readable(stored):
                    variables[posixpath.join(folder, name)] = _completed(lazy_variables[name], stored)
                else:
                    unread.append(posixpath.join(folder, name))
    return VariableTree("NetCDF", variables, groups, unread, structure)


def open_tree(path: Path, options: ReadOptions) -> VariableTree:
    return read_once(_read, path, options)


def open_source(path: Path, options: ReadOptions) -> Source:
    return source_in(open_tree(path, options), options.key)


def source_in(tree: VariableTree, given_key: str | None) -> Source:
    key = tree.choose(given_key)
    source = open_variable(tree, key, is_whole_file=not given_key)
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


def _allowed_name(name: str) -> str:
    allowed = _NOT_IN_A_NAME.sub("_", name).encode()[:_LONGEST_NAME].decode(errors="ignore").rstrip(" ")
    return f"{allowed}_" if allowed in _RESERVED or not allowed else allowed


def _storable(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """Attributes under names that NetCDF allows. It has only lists of numbers, so other arrays become JSON text."""
    renamed = {}
    for name, value in attributes.items():
        allowed = _allowed_name(name)
        while allowed != name and (allowed in attributes or allowed in renamed):
            allowed = f"_{allowed}"
        is_array = isinstance(value, np.ndarray | np.generic) and value.dtype.kind != "S"
        is_plain = not is_array or (value.ndim < 2 and value.dtype.kind in "iuf" and value.dtype != np.float16)
        renamed[allowed] = value if is_plain else cf.plain(value)
    return storable(renamed)


def _renaming_notes(result: DatasetResult) -> tuple[str, ...]:
    owners = [
        *(header.meta.attributes for header in result.pooled.values()),
        *(variable.attrs for variable in result.copied.values()),
        *result.groups.values(),
    ]
    refused = dict.fromkeys(name for attributes in owners for name in attributes if _allowed_name(name) != name)
    changes = [f"{name[:40]!r} as {_allowed_name(name)[:40]!r}" for name in refused]
    return (f"NetCDF refuses the names of some attributes, so it has {some_of(changes, 4)}",) if changes else ()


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
    return xarrays.new_variable(xarrays.dimensions_of(variable), values, _storable(attributes), encoding)


def _write_values(target: Any, variable: "Variable") -> None:
    with library_lock():
        created = target.get_array()
        chunks = created.chunking() if isinstance(created.chunking(), list) else None
        if chunks:
            created.set_var_chunk_cache(1)  # For a new variable, 0 would mean the default size.
    for region, values in xarrays.slabs(variable, chunks):  # The store takes the lock for each.
        target[region or ...] = xarrays.as_strings(values) if xarrays.is_text(variable) else values


@contextmanager
def _created(path: Path, version: str) -> Iterator[Any]:
    library = _library()
    with library_lock():
        root = library.Dataset(path, "w", format=version)
    try:
        yield root
    finally:
        with library_lock():
            root.close()


@contextmanager
def _room_in_header(root: Any, templates: Mapping[str, "Variable"], groups: Groups) -> Iterator[None]:
    """A classic file moves all values whenever its header grows. It keeps the room that its first variable finds."""
    if not root.data_model.startswith("NETCDF3"):
        yield
        return
    root.set_fill_off()  # Every cell is written.
    owners = [*(template.attrs for template in templates.values()), *groups.values()]
    size = sum(len(name) + np.asarray(value).nbytes + 24 for owner in owners for name, value in owner.items())
    root.setncattr("room", np.zeros(size + sum(len(key) + 96 for key in templates), np.int8))
    yield
    root.delncattr("room")


def _write(structure: Structure, path: Path, variables: Mapping[str, "Variable"], groups: Groups) -> None:
    dimensions = dimensions_for(variables, structure)
    templates = {key: _template(variable) for key, variable in variables.items()}
    version = version_for(templates, dimensions, structure.version)
    unlimited = {posixpath.basename(key) for key, dimension in dimensions.items() if dimension.is_unlimited}
    with quietly(), _created(path, version) as root:
        manager = xarrays.library().backends.DummyFileManager(root)
        folders = dict.fromkeys([*groups, *map(posixpath.dirname, variables)])
        targets: dict[str, Any] = {}
        with library_lock():
            for folder in filter(None, folders):
                root.createGroup(folder)
            stores = {folder: _store(manager, folder) for folder in {"", *folders, *map(posixpath.dirname, dimensions)}}
            for key, dimension in dimensions.items():
                folder, name = posixpath.split(key)
                stores[folder].set_dimension(name, dimension.size, dimension.is_unlimited)
            for key, template in templates.items():
                folder, name = posixpath.split(key)
                with nullcontext() if targets else _room_in_header(root, templates, groups):
                    targets[key], _ = stores[folder].prepare_variable(name, template, unlimited_dims=unlimited)
            for folder, attributes in groups.items():
                stores[folder].ds.setncatts(_storable(attributes))
        for key, variable in variables.items():
            _write_values(targets[key], variable)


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
    sink = GatheringSink(result, options, partial(_write, result.structure))
    sink.notes += _renaming_notes(result)
    return sink


def sink_for(file_format: Format, header: Header, options: WriteOptions) -> Sink:
    header, converted = grids.as_coordinates(with_axis_names(header))
    container = dataset_sink(DatasetResult.lone(header), options)
    sink = OneVariableSink(header, container)
    sink.notes = container.notes
    sink.keeps |= converted
    return sink


CODEC = Codec(open_source, sink_for, survey, contents)
DATASETS = DatasetCodec(open_tree, dataset_sink)
