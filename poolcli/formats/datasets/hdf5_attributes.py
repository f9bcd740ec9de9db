"""The attributes of an HDF5 result. One that still holds is copied in its own type, which many readers insist on."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..description import AxisChange
from ..meaning import cf
from . import hdf5_nodes
from .elsewhere import library
from .gathering import storable
from .hdf5_nodes import Nodes
from .hdf5_tree import AXIS_TAGS, SCALINGS, axis_tags, scaling_names

_TYPE_FLAGS = {"c": 1, "x": 2, "y": 2, "z": 2, "t": 8}  # VIGRA's kinds of axis.
_UNKNOWN_TYPE = 64


def repointed(references: Any, holder: Any, source: Nodes, file: Any) -> Any:
    """References to the same paths of another file. One whose target is not there is null."""
    paths = [source.target(holder, reference) for reference in np.ravel(references)]
    made = [
        file[f"/{path}"].ref if path is not None and f"/{path}" in file else library().Reference() for path in paths
    ]
    return np.array(made, library().ref_dtype).reshape(np.shape(references))


def _copy(name: str, original: Any, node: Any, source: Nodes) -> None:
    old = original.attrs.get_id(name)
    dtype = hdf5_nodes.dtype_of(old)
    if hdf5_nodes.is_reference(dtype) and old.shape is not None:
        node.attrs[name] = repointed(original.attrs[name], original, source, node.file)
        return
    if name in node.attrs:
        del node.attrs[name]
    stored_type = old.get_type().copy()
    new = library().h5a.create(node.id, old.name, stored_type, old.get_space())
    if old.shape is None or 0 in old.shape:
        return
    if dtype is not None and dtype.hasobject:
        values = np.zeros(old.shape, dtype)
        memory_type = library().h5t.py_create(dtype)
    else:
        values = np.zeros(old.shape, f"V{stored_type.get_size()}")
        memory_type = stored_type
    old.read(values, mtype=memory_type)
    new.write(values, mtype=memory_type)


def _flat(value: Any) -> str:
    return repr(np.ravel(np.array(cf.plain(value), object)).tolist())


def _like(old: Any, value: Any) -> Any:
    """A new value in the type of the old, where that can hold it."""
    if isinstance(old, np.bytes_) and isinstance(value, str):
        return np.bytes_(value.encode())
    is_float = isinstance(old, np.ndarray | np.generic) and old.dtype.kind == "f"
    if is_float and isinstance(value, list):
        return np.array(value, old.dtype)
    return value


def write(node: Any, attributes: Mapping[str, Any], original: Any = None, source: Nodes | None = None) -> None:
    """Give a node these attributes, and those of its original that no other format could have been given."""
    if original is None or source is None:
        node.attrs.update(storable(attributes))
        return
    stated = source.attributes(original)
    void = (*hdf5_nodes.OF_THE_DIMENSIONS, *hdf5_nodes.stale_attributes(original))
    for name in dict.fromkeys([*original.attrs, *attributes]):
        if name in attributes:
            is_retyped = name == cf.FILL and hdf5_nodes.dtype_of(node.id) != hdf5_nodes.dtype_of(original.id)
            if name in stated and _flat(stated[name]) == _flat(attributes[name]) and not is_retyped:
                _copy(name, original, node, source)
            else:
                old = original.attrs[name] if name in stated else None
                node.attrs[name] = _like(old, storable({name: attributes[name]})[name])
        elif name not in stated and name not in void:
            _copy(name, original, node, source)


def _moved_axis_tags(text: str, dimensions: Sequence[str | None], changes: Sequence[AxisChange]) -> str:
    old = axis_tags(text)
    sizes = {change.position: change.size for change in changes}
    by_key = {axis["key"]: axis for axis in old}
    new = []
    for position, key in enumerate(map(str, dimensions)):
        unknown = {"key": key, "typeFlags": _TYPE_FLAGS.get(key, _UNKNOWN_TYPE), "resolution": 0, "description": ""}
        axis = by_key.get(key, unknown)
        if axis.get("resolution"):
            axis = {**axis, "resolution": axis["resolution"] * sizes.get(position, 1)}
        new.append(axis)
    return text if new == old else json.dumps({"axes": new}, indent=2)


def _with_scaling_as(stated: Mapping[str, Any], attributes: Mapping[str, Any]) -> dict[str, Any]:
    """The scale and offset under the input's names, and each stated only if it was or if it does something."""
    restated = cf.without(attributes, *SCALINGS[0])
    for name, cf_name, neutral in zip(scaling_names(stated), SCALINGS[0], (1, 0), strict=True):
        value = attributes.get(cf_name, neutral)
        if cf.numbers_in(stated.get(name)) == [value]:
            restated[name] = stated[name]
        elif value != neutral or (name in stated and name != cf_name):
            restated[name] = value
    return restated


def in_terms_of(
    stated: Mapping[str, Any],
    attributes: Mapping[str, Any],
    dimensions: Sequence[str | None],
    changes: Sequence[AxisChange],
) -> dict[str, Any]:
    """CF's attributes of a result as its input spelled them. `stated` has the input's own."""
    restated = _with_scaling_as(stated, attributes)
    marker = restated.get(cf.FILL)
    spelled = (restated[name] for name in (cf.MISSING, *cf.OTHER_MARKERS) if name in stated and name in restated)
    is_evident = marker is not None and (np.isnan(marker) or any(cf.is_marker(each, marker.item()) for each in spelled))
    if is_evident and cf.FILL not in stated:
        del restated[cf.FILL]
    kept = ["CLASS", *["NAME"] * (stated.get("CLASS") == "DIMENSION_SCALE")]
    if stated.get(cf.UNIT) == "":
        kept.append(cf.UNIT)
    restated = {name: stated[name] for name in kept if name in stated} | restated
    if AXIS_TAGS in stated and AXIS_TAGS not in restated and all(dimensions):
        restated[AXIS_TAGS] = _moved_axis_tags(stated[AXIS_TAGS], dimensions, changes)
    return restated
