"""An array as xarray keeps a variable: CF's attributes, with its coordinates beside it in a group."""

import base64
import math
import struct
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ...base.serial import Json
from ..catalog import is_store
from ..description import Coordinate, Description, ValueScale
from ..header import Array, Header
from ..libraries import quietly
from ..protocol import Source
from ..reading import View
from . import nodes
from .nodes import XARRAY_NAMES

_FILL, _MISSING, _FACTOR, _OFFSET, _UNIT = "_FillValue", "missing_value", "scale_factor", "add_offset", "units"
_UNSIGNED = "_Unsigned"
_UNDERSTOOD = (
    XARRAY_NAMES,
    _UNSIGNED,
    _FILL,
    _MISSING,
    _FACTOR,
    _OFFSET,
    _UNIT,
    "coordinates",
    "bounds",
    "GeoTransform",
)


def _number(value: Any) -> float:
    """In version 3, xarray writes a float as the base64 of its bytes."""
    if isinstance(value, list):
        return _number(value[0])
    if isinstance(value, str) and value.endswith("="):
        (number,) = struct.unpack("<d", base64.standard_b64decode(value))
        return float(number)
    return value if isinstance(value, int) else float(value)


def _markers(array: Any, in_group: bool) -> list[float]:
    """The values of missing cells, with any NaN last."""
    attrs = (array.attrs[key] for key in (_FILL, _MISSING) if array.attrs.get(key) is not None)
    marked = [_number(value) for values in attrs for value in (values if isinstance(values, list) else [values])]
    if array.metadata.zarr_format == 2 and XARRAY_NAMES in array.attrs and array.metadata.fill_value is not None:
        fill = np.asarray(array.metadata.fill_value).item()
        # xarray writes only into groups. A bare array may be from poolcli 0.1.0, whose fill value of 0 is no nodata.
        if (fill != 0 or in_group) and array.dtype.kind != "b":
            marked.append(fill)
    return sorted({str(float(value)): value for value in marked}.values(), key=math.isnan)


def decoded(source: Source, path: Path, array: Any) -> Source:
    """Give all missing cells one value, and integers the sign that `_Unsigned` says."""
    header, markers = source.header, _markers(array, is_store(path.parent) and source.header.meta.flavour != "ome")
    stored = dtype = np.dtype(header.dtype)
    if stored.kind in "iu" and _UNSIGNED in array.attrs:
        dtype = np.dtype(f"{'u' if str(array.attrs[_UNSIGNED]).lower() == 'true' else 'i'}{stored.itemsize}")
        markers = [np.array(int(value)).astype(dtype).item() for value in markers if math.isfinite(value)]

    def decode(values: Array) -> Array:
        values = values.astype(dtype, copy=False)
        for other in markers[1:]:
            values = np.where(
                np.isnan(values) if math.isnan(other) else values == other, dtype.type(markers[0]), values
            )
        return values

    meta = replace(header.meta, nodata=markers[0] if markers else None)
    return View(source, replace(header, dtype=dtype.name, meta=meta), decode)


def coordinate_paths(path: Path, array: Any) -> list[Path]:
    listed = [name for key in ("coordinates", "grid_mapping") for name in str(array.attrs.get(key, "")).split()]
    names = dict.fromkeys(name for name in (*(nodes.dimension_names(array) or ()), *listed) if name and "/" not in name)
    return [other for name in names if name not in (path.name, "..", ".") and is_store(other := path.parent / name)]


def describe(meta: Description, path: Path, array: Any) -> Description:
    in_group = is_store(path.parent) and meta.flavour != "ome"
    names, coordinates, lost = nodes.dimension_names(array) or (), [], list(meta.lost)
    for other in coordinate_paths(path, array) if in_group else ():
        found = nodes.node(other)
        own = () if nodes.is_group(found) else nodes.dimension_names(found) or ()
        if not nodes.is_group(found) and (found.ndim == 0 or (len(own) == 1 and own[0] in names)):
            attributes = {
                key: value
                for key, value in found.attrs.items()
                if key not in (XARRAY_NAMES, _FILL, "bounds", "GeoTransform")
            }
            coordinates.append(
                Coordinate(other.name, names.index(own[0]) if own else None, np.asarray(found[...]), attributes)
            )
        else:
            lost.append(f"the coordinate {other.name}")
    attrs = {key: value for key, value in array.attrs.items() if key not in _UNDERSTOOD}
    # Numbers of unknown meaning may describe the old grid.
    if stale := [key for key, value in attrs.items() if not _is_text(value)]:
        lost.append(f"the attributes with numbers ({', '.join(stale)})")
    unit = array.attrs.get(_UNIT)
    scale = ValueScale(
        _number(array.attrs.get(_FACTOR, 1.0)), _number(array.attrs.get(_OFFSET, 0.0)), unit and str(unit)
    )
    return replace(
        meta,
        scales=[scale] if scale != ValueScale() else (),
        coordinates=coordinates,
        attributes={key: value for key, value in attrs.items() if key not in stale},
        name=path.name if in_group else meta.name,
        storage=meta.storage and meta.storage._replace(is_variable=in_group and bool(names) and all(names)),
        lost=tuple(lost),
    )


def _is_text(value: Any) -> bool:
    if isinstance(value, dict | list):
        return all(map(_is_text, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str | bool | None)


def attributes_of(header: Header, version: int) -> dict[str, Json]:
    meta = header.meta
    attrs = dict(meta.attributes)
    if len(meta.scales) == 1:
        scale = meta.scales[0]
        if not scale.is_identity:
            attrs |= {_FACTOR: scale.factor, _OFFSET: scale.offset}
        if scale.unit:
            attrs[_UNIT] = scale.unit
    if others := [c.name for c in meta.coordinates if c.name not in (meta.axis_names or ())]:
        attrs["coordinates"] = " ".join(others)
    if meta.nodata is None:
        return attrs
    if np.dtype(header.dtype).kind != "f":
        attrs[_FILL] = int(meta.nodata)
    elif version == 3:
        stored = float(np.array(meta.nodata, header.dtype))
        attrs[_FILL] = base64.standard_b64encode(struct.pack("<d", stored)).decode()
    elif meta.nodata == 0 or meta.flavour == "ome":  # Otherwise the array's fill value says it.
        attrs[_FILL] = meta.nodata if math.isfinite(meta.nodata) else str(meta.nodata)
    return attrs


def write_coordinates(root: Path, meta: Description, version: int) -> None:
    for coordinate in meta.coordinates:
        names = [] if coordinate.axis is None else [(meta.axis_names or ())[coordinate.axis]]
        with quietly():
            nodes.library().create_array(
                nodes.store(root / coordinate.name),
                data=coordinate.values,
                zarr_format=version,
                dimension_names=names if version == 3 else None,
                attributes={**coordinate.attributes, **({XARRAY_NAMES: names} if version == 2 else {})},
                fill_value=None,
                config={"write_empty_chunks": True},
            )
