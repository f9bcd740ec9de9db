"""Plain HDF5, through h5py. xarray has no backend for arrays without dimensions."""

import json
import posixpath
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ...base import units
from ...planning.layout import spacing_roles
from ...planning.tiles import Region
from ..catalog import Format
from ..containers import ContainerSink
from ..description import Part, Spacing
from ..header import Header
from ..libraries import optional
from ..meaning import cf, grids
from ..meaning.cf_staleness import moved_of_groups
from ..protocol import Codec, Contents, ReadOptions, Sink, Source, Survey, WriteOptions
from ..reading import View, decoding
from . import elsewhere, xarrays
from .gathering import GatheringSink, storable
from .results import DatasetCodec, DatasetResult, Fitted, OneVariableSink, with_axis_names
from .sources import open_variable
from .tree import Groups, VariableTree, groups_above, read_once

if TYPE_CHECKING:
    from xarray import Variable

_SPACING = "element_size_um"  # Of Z, Y and X, as Fiji and ilastik store it.
_AXES = "axistags"  # ilastik's.
_LINKS = ("DIMENSION_LIST", "DIMENSION_LABELS", "REFERENCE_LIST", "CLASS", "NAME", "_NCProperties", "_Netcdf4")


def _library() -> Any:
    return optional("h5py", "HDF5")


def _has_references(dtype: np.dtype[Any]) -> bool:
    """Whether values point to places in their file, and so would mean nothing in another."""
    fields = [field[0].base for field in (dtype.fields or {}).values()]
    return _library().check_ref_dtype(dtype) is not None or any(map(_has_references, fields))


def _attributes(node: Any) -> dict[str, Any]:
    attributes = {}
    for key in node.attrs:
        if key.startswith(_LINKS) or _has_references(node.attrs.get_id(key).dtype):
            continue
        value = node.attrs[key]
        if not isinstance(value, _library().Empty):
            attributes[key] = value if np.asarray(value).dtype.kind in "biuf" else cf.plain(value)
    return attributes


class _Values:
    """The values of an array. Raw bytes in other files are looked for only once they are read."""

    def __init__(self, array: Any) -> None:
        self._array = array

    @cached_property
    def _readable(self) -> Any:
        return elsewhere.readable(self._array)

    def read(self, region: Region) -> Any:
        return np.asarray(self._readable[region or ...])


def _dimensions(path: str, array: Any, attributes: Mapping[str, Any]) -> list[str | None]:
    if attributes.get(_AXES):
        tags = [axis["key"] for axis in json.loads(attributes[_AXES])["axes"]]
        if len(tags) == array.ndim:
            return tags
    if array.is_scale and array.ndim == 1:
        return [posixpath.basename(path)]
    return [posixpath.basename(axis[0].name) if len(axis) else axis.label or None for axis in array.dims]


def _variable(path: str, array: Any) -> "Variable":
    attributes = _attributes(array)
    codes = _library().check_enum_dtype(array.dtype)
    if codes:
        attributes |= cf.flags_of_enum(codes, array.dtype)
    encoding = {
        "compression": "zlib" if array.compression else None,
        "complevel": array.compression_opts if array.compression == "gzip" else 1,
        "shuffle": array.shuffle,
        "chunksizes": array.chunks,
    }
    values = xarrays.lazily(_Values(array).read, array.shape, array.dtype)
    return xarrays.new_variable(_dimensions(path, array, attributes), values, attributes, encoding)


def _read(path: Path, linked_key: str | None = None) -> VariableTree:
    """All arrays and groups. `linked_key` is one more, which lies behind a link."""
    library = _library()
    file = elsewhere.open_file(path)
    nodes = {"": file} | {name: file.get(name) for name in elsewhere.names_in(file)}
    if linked_key and file.get(linked_key, getlink=True) is not None:
        elsewhere.Trail().follow(file, linked_key)
        nodes[linked_key.strip("/")] = file[linked_key]
    variables = {
        name: _variable(name, node)
        for name, node in nodes.items()
        if isinstance(node, library.Dataset) and node.shape is not None
    }
    groups = {name: _attributes(node) for name, node in nodes.items() if isinstance(node, library.Group)}
    broken_links = [name for name, node in nodes.items() if node is None]
    return VariableTree("HDF5", variables, groups, broken_links)


def _files(path: Path, keys: Iterable[str]) -> list[Path]:
    """The files that hold the values of these arrays. One that is missing or cut short is refused."""
    trail = elsewhere.Trail()
    file = elsewhere.open_file(path)
    for key in keys:
        trail.follow(file, key)
    return list(trail.files)


def _tree_for(path: Path, options: ReadOptions) -> VariableTree:
    """The arrays of a file, with the one that --key names among them."""
    tree = read_once(_read, path, options)
    if options.key is None:
        _files(path, tree.unread)  # A broken link may be an array that is meant.
    elif options.key.strip("/") not in tree.variables:
        return _read(path, options.key)
    return tree


def survey(path: Path, options: ReadOptions) -> Survey:
    tree = _tree_for(path, options)
    if options.key is None and len(tree.members) > 1:
        return Survey([path, *_files(path, tree.variables)])
    key = tree.choose(options.key)
    return Survey([path, *_files(path, [key, *tree.needed_for(key)])])


def _require_readable(path: Path, keys: list[str]) -> None:
    """Refuse arrays whose values are not all there, or need a filter that is not installed."""
    _files(path, keys)
    file = elsewhere.open_file(path)
    for key in keys:
        pipeline = file[key].id.get_create_plist()
        for code, _, _, name in map(pipeline.get_filter, range(pipeline.get_nfilters())):
            if not _library().h5z.filter_avail(code):
                optional("hdf5plugin", f"the HDF5 filter {name.decode(errors='replace')[:20] or code}")


def _with_spacing(header: Header, steps: list[float]) -> Header:
    """A header with the sizes that `element_size_um` gives."""
    meta = header.meta
    rank = len(header.shape)
    if len(steps) not in (2, 3) or not (header.axes or len(steps) <= rank <= 3):
        return replace(header, meta=replace(meta, lost=(*meta.lost, f"{_SPACING}, since the axes have no names")))
    axes = header.axes or "ZYX"[-rank:]
    sizes = zip("ZHW"[-len(steps) :], steps, strict=True)
    spacing = {role: Spacing(step, "um") for role, step in sizes if role in spacing_roles(axes)}
    return replace(header, axes=axes, meta=replace(meta, spacing=spacing))


def open_source(path: Path, options: ReadOptions) -> Source:
    tree = _tree_for(path, options)
    key = tree.choose(options.key)
    _require_readable(path, [key, *tree.needed_for(key)])
    source = open_variable(tree, key, is_whole_file=not options.key, keeps_groups=True)
    meta = source.header.meta
    groups = {group: tree.attributes_of(group).kept for group in reversed(groups_above(key))}
    meta = replace(
        meta,
        attributes=cf.without(meta.attributes, _SPACING, _AXES),
        encoding={**meta.encoding, "key": key, "groups": groups},
    )
    header = replace(source.header, meta=meta)
    steps = np.ravel(tree.variables[key].attrs.get(_SPACING, ())).tolist()
    return View(source, _with_spacing(header, steps) if steps else header)


def _links_not_followed(path: Path, tree: VariableTree) -> list[str]:
    """What a result of the whole file lacks: soft links, groups in other files, and arrays without a shape."""
    library = _library()
    names = []

    def visit(name: str, link: object) -> None:
        is_local_group = name in tree.groups and not isinstance(link, library.ExternalLink)
        if name not in tree.variables and not is_local_group:
            names.append(name)

    elsewhere.open_file(path).visititems_links(visit)
    return names


def open_tree(path: Path, options: ReadOptions) -> VariableTree:
    """All arrays of a file, each of which may be pooled or copied."""
    tree = _tree_for(path, options)
    if len(tree.members) <= 1:
        return tree
    _require_readable(path, list(tree.variables))
    variables = {key: variable for key, variable in tree.variables.items() if not _has_references(variable.dtype)}
    unread = [*(key for key in tree.variables if key not in variables), *_links_not_followed(path, tree)]
    return replace(tree, variables=variables, unread=unread)


def contents(path: Path, options: ReadOptions) -> Contents:
    return Contents(read_once(_read, path, options).shapes)


def other_array(path: Path) -> str | None:
    """An array that would be lost with this file, beside the one result that it may hold."""
    with decoding("HDF5"):
        members = _read(path).members if _library().is_hdf5(path) else []
    return members[-1] if len(members) > 1 else None


def _write_array(file: Any, key: str, variable: "Variable") -> None:
    is_compressed = bool(variable.encoding.get("compression")) and variable.ndim > 0
    has_own_type = variable.dtype.kind not in "OUT" or "vlen" in (variable.dtype.metadata or {})
    chunks = xarrays.chunks_of(variable) if variable.size else None
    if chunks:  # Those of an array that could grow may be larger than it.
        chunks = tuple(map(min, chunks, variable.shape))
    array = file.create_dataset(
        key,
        variable.shape,
        variable.dtype if has_own_type else _library().string_dtype(),
        chunks=chunks,
        compression=min(variable.encoding.get("complevel", 1), 9) if is_compressed else None,
        shuffle=is_compressed and bool(variable.encoding.get("shuffle")),
    )
    array.attrs.update(storable(variable.attrs))
    for region, values in xarrays.slabs(variable, chunks):
        array[region] = values if has_own_type else xarrays.as_strings(values)


def _write_dimensions(file: Any, variables: Mapping[str, "Variable"]) -> None:
    """Label each axis, and attach the coordinate of its name as its scale."""
    scales = {
        key for key, variable in variables.items() if xarrays.dimensions_of(variable) == (posixpath.basename(key),)
    }
    for key in scales:
        file[key].make_scale(posixpath.basename(key))
    for key, variable in variables.items():
        if key in scales:
            continue
        for axis, name, size in zip(file[key].dims, xarrays.dimensions_of(variable), variable.shape, strict=True):
            if not name:
                continue
            axis.label = name
            nearby = (posixpath.join(group, name) for group in groups_above(key))
            scale = next((other for other in nearby if other in scales), None)
            if scale and variables[scale].size == size:
                axis.attach_scale(file[scale])


def _write(path: Path, variables: Mapping[str, "Variable"], groups: Groups) -> None:
    with _library().File(path, "w", locking=False) as file:
        for group, attributes in groups.items():
            file.require_group(group or "/").attrs.update(storable(attributes))
        for key, variable in variables.items():
            _write_array(file, key, variable)
        _write_dimensions(file, variables)


def _micrometres(spacing: Mapping[str, Spacing]) -> list[float] | None:
    """A spacing as `element_size_um` has it, if that can say all of it."""
    steps = []
    for axis in (spacing[role] for role in "ZHW" if role in spacing):
        unit = units.find(axis.unit, False)
        if unit and not axis.is_placed:
            steps.append(axis.step * (unit.size / 1e-6))
    return steps if len(steps) == len(spacing) > 1 else None


def _with_spacing_attribute(header: Header) -> Fitted:
    steps = _micrometres(header.meta.spacing)
    if not steps:
        return Fitted(header)
    meta = replace(header.meta, spacing={}, attributes={**header.meta.attributes, _SPACING: steps})
    return Fitted(replace(header, meta=meta), frozenset({Part.SPACING}))


def dataset_sink(result: DatasetResult, options: WriteOptions) -> ContainerSink:
    _library()
    return GatheringSink(result, options, _write)


def sink_for(file_format: Format, header: Header, options: WriteOptions) -> Sink:
    meta = header.meta
    header, as_attribute = _with_spacing_attribute(header)
    if meta.axis_names or meta.spacing or meta.georeference:
        header = with_axis_names(header)
    header, as_coordinates = grids.as_coordinates(header)
    if "key" in meta.encoding:
        key = meta.encoding["key"]
        groups = moved_of_groups(meta.encoding["groups"], {key: meta.changes})
        result = DatasetResult.of({key: header}, {group: attributes.kept for group, attributes in groups.items()})
    else:
        result = DatasetResult.lone(header)
    sink = OneVariableSink(header, dataset_sink(result, options))
    sink.keeps |= as_attribute | as_coordinates
    return sink


def _fit_among_others(header: Header) -> Fitted:
    """A result beside others. Its spacing cannot become coordinates, whose names the others may need."""
    return _with_spacing_attribute(with_axis_names(header) if header.meta.spacing else header)


CODEC = Codec(open_source, sink_for, survey, contents)
DATASETS = DatasetCodec(open_tree, dataset_sink, _fit_among_others)
