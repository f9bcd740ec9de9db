"""One array of a plain HDF5 file, through h5py."""

import json
import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ...base import units
from ...planning.layout import spacing_roles
from ..catalog import Format
from ..description import Part, Spacing
from ..header import Header
from ..libraries import optional
from ..meaning import cf, grids
from ..meaning.cf import Variable
from ..protocol import Codec, Contents, ReadOptions, Sink, Source, Survey, WriteOptions
from ..reading import decoding
from . import elsewhere
from .model import Dataset, folders_of
from .results import DatasetResult, GatheringSink, Lone, slabs, storable, with_axis_names

_SPACING = "element_size_um"  # Of Z, Y and X, as Fiji and ilastik store it.
_AXES = "axistags"  # ilastik's.
_LINKS = ("DIMENSION_LIST", "DIMENSION_LABELS", "REFERENCE_LIST", "CLASS", "NAME", "_NCProperties", "_Netcdf4")


def _library() -> Any:
    return optional("h5py", "HDF5")


def _attributes(node: Any) -> dict[str, Any]:
    found = {key: node.attrs[key] for key in node.attrs if not key.startswith(_LINKS)}
    return {
        key: value if np.asarray(value).dtype.kind in "biuf" else cf.plain(value)
        for key, value in found.items()
        if not isinstance(value, _library().Reference | _library().Empty)
    }


def _variable(name: str, own: Any) -> Variable:
    attributes, name = _attributes(own), posixpath.basename(name)
    dimensions = [posixpath.basename(axis[0].name) if len(axis) else axis.label or None for axis in own.dims]
    if own.is_scale and own.ndim == 1:
        dimensions = [name]
    if tags := attributes.pop(_AXES, None):
        dimensions = [axis["key"] for axis in json.loads(tags)["axes"]]
    encoding = {"compression": own.compression and "zlib", "shuffle": own.shuffle}
    if names := _library().check_enum_dtype(own.dtype):
        attributes |= {"flag_values": np.array(list(names.values()), own.dtype.str), "flag_meanings": " ".join(names)}
    encoding["complevel"] = own.compression_opts if own.compression == "gzip" else 1
    return Variable(name, dimensions, attributes, own, own.chunks, encoding)


def _read(path: Path, key: str | None) -> Dataset:
    """`key` is the array that is wanted: None for the only one, and an empty one to list what is there."""
    library, file = _library(), elsewhere.open_file(path)
    nodes = {"": file}
    for name in elsewhere.names_in(file):
        node = file.get(name)
        if node is None and key is None:  # The link is broken, and may be the array that is meant.
            elsewhere.Trail().follow(file, name)
        nodes[name] = node
    if key and file.get(key, getlink=True) is not None:  # It may lie behind a link.
        elsewhere.Trail().follow(file, key)
        nodes[key.strip("/")] = file[key]
    arrays = {
        name: node for name, node in nodes.items() if isinstance(node, library.Dataset) and node.shape is not None
    }
    groups = {name: _attributes(node) for name, node in nodes.items() if isinstance(node, library.Group)}
    return Dataset("HDF5", {name: _variable(name, array) for name, array in arrays.items()}, groups)


def _files(path: Path, keys: Sequence[str]) -> list[Path]:
    trail, file = elsewhere.Trail(), elsewhere.open_file(path)
    for key in keys:
        trail.follow(file, key)
    return list(trail.files)


def survey(path: Path, options: ReadOptions) -> Survey:
    dataset = _read(path, options.key)
    key = dataset.choose(options.key)
    return Survey([path, *_files(path, [key, *dataset.needed_for(key)])])


def _require_readable(array: Any) -> None:
    pipeline = array.id.get_create_plist()
    for code, _, _, name in map(pipeline.get_filter, range(pipeline.get_nfilters())):
        if not _library().h5z.filter_avail(code):
            optional("hdf5plugin", f"the HDF5 filter {name.decode(errors='replace')[:20] or code}")


def open_source(path: Path, options: ReadOptions) -> Source:
    dataset = _read(path, options.key)
    key, header = dataset.stored(options.key)
    needed = [key, *dataset.needed_for(key)]
    _files(path, needed)
    variables = dict(dataset.variables)
    for name in needed:
        variables[name] = variables[name]._replace(values=elsewhere.readable(variables[name].values))
    dataset = replace(dataset, variables=variables)
    own = dataset.variables[key]
    _require_readable(own.values)
    groups = {folder: dataset.attributes_of(folder) for folder in reversed(folders_of(key))}
    header, attributes = replace(dataset, groups={}).placed(header, key), dict(own.attributes)
    meta = replace(
        header.meta,
        group_attributes={name: value for said, _ in groups.values() for name, value in said.items()},
        encoding={**own.encoding, "key": key, "groups": {folder: said for folder, (said, _) in groups.items()}},
        lost=(*header.meta.lost, *(words for _, stale in groups.values() for words in stale)),
    )
    steps = np.ravel(attributes.get(_SPACING, ())).tolist()
    if (len(steps) in (2, 3) and len(steps) <= len(header.shape) <= 3) or (len(steps) in (2, 3) and header.axes):
        del attributes[_SPACING]
        header = replace(header, axes=header.axes or "ZYX"[-len(header.shape) :])
        sizes = zip("ZHW"[-len(steps) :], steps, strict=True)
        roles = spacing_roles(header.axes or "")
        meta = replace(meta, spacing={role: Spacing(step, "um") for role, step in sizes if role in roles})
    elif steps:
        del attributes[_SPACING]
        meta = replace(meta, lost=(*meta.lost, f"{_SPACING}, since the axes have no names"))
    return dataset.source(key, replace(header, meta=meta), attributes)


def contents(path: Path, options: ReadOptions) -> Contents:
    return Contents(_read(path, "").shapes)


def other_array(path: Path) -> str | None:
    """An array that would be lost with this file, beside the one result that it may hold."""
    with decoding("HDF5"):
        members = _read(path, "").members if _library().is_hdf5(path) else []
    return members[-1] if len(members) > 1 else None


def _write(key: str, path: Path, variables: Mapping[str, Variable], groups: Mapping[str, Mapping[str, Any]]) -> None:
    with _library().File(path, "w", locking=False) as file:
        for folder, attributes in groups.items():
            file.require_group(folder or "/").attrs.update(
                {name: storable(value) for name, value in attributes.items()}
            )
        for name, own in variables.items():
            is_packed, is_text = own.encoding.get("compression"), np.dtype(own.values.dtype).kind in "OUT"
            created = file.create_dataset(
                name,
                own.values.shape,
                _library().string_dtype() if is_text else own.values.dtype,
                chunks=own.chunks if all(own.values.shape) else None,
                compression=own.encoding.get("complevel", 1) if is_packed else None,
                shuffle=bool(is_packed and own.encoding.get("shuffle")),
            )
            created.attrs.update({name: storable(value) for name, value in own.attributes.items()})
            for region, values in slabs(own, own.chunks):
                created[region] = values.astype(object) if is_text else values
        for axis, label in zip(file[key].dims, variables[key].dimensions, strict=True):
            axis.label = label or ""
            if (scale := posixpath.join(posixpath.dirname(key), label or "")) in variables and scale != key:
                file[scale].make_scale(label)
                axis.attach_scale(file[scale])


def sink_for(kind: Format, header: Header, options: WriteOptions) -> Sink:
    _library()
    meta, crossed = header.meta, set()
    known = {role: (axis, units.find(axis.unit, False)) for role in "ZHW" if (axis := meta.spacing.get(role))}
    if len(known) == len(meta.spacing) > 1 and all(unit and not axis.is_placed for axis, unit in known.values()):
        steps = [axis.step * (unit.size / 1e-6) for axis, unit in known.values() if unit]
        header = replace(header, meta=replace(meta, spacing={}, attributes={**meta.attributes, _SPACING: steps}))
        crossed.add(Part.SPACING)
    if meta.axis_names or meta.spacing or meta.georeference:
        header = with_axis_names(header)
    variable, more = grids.as_coordinates(header)
    result = DatasetResult.lone(variable)
    if key := meta.encoding.get("key"):
        result = DatasetResult.of({key: variable}, meta.encoding["groups"])
    sink = Lone(variable, GatheringSink(result, options, partial(_write, next(iter(result.pooled)))))
    sink.keeps |= crossed | more
    return sink


CODEC = Codec(open_source, sink_for, survey, contents)
