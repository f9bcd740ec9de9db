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
from ..description import Description
from ..header import Header
from ..libraries import quietly
from ..meaning import cf
from ..protocol import Source
from ..reading import View
from . import nodes
from .nodes import XARRAY_NAMES


def _number(value: Any) -> Any:
    """In version 3, xarray writes a float as the base64 of its bytes."""
    if isinstance(value, list):
        return list(map(_number, value))
    if isinstance(value, str) and value.endswith("="):
        return struct.unpack("<d", base64.standard_b64decode(value))[0]
    return value


def _attributes(array: Any) -> dict[str, Any]:
    attributes = {key: value for key, value in array.attrs.items() if key != XARRAY_NAMES}
    return attributes | {key: _number(attributes[key]) for key in (cf.FILL, cf.MISSING) if key in attributes}


def _fill_values(array: Any, in_group: bool) -> list[float]:
    """In version 2, xarray keeps `_FillValue` as the array's own fill value."""
    if array.metadata.zarr_format == 2 and XARRAY_NAMES in array.attrs and array.metadata.fill_value is not None:
        fill = np.asarray(array.metadata.fill_value).item()
        # xarray writes only into groups. A bare array may be from poolcli 0.1.0, whose fill value of 0 is no nodata.
        if (fill != 0 or in_group) and array.dtype.kind != "b":
            return [fill]
    return []


def coordinate_paths(path: Path, array: Any) -> list[Path]:
    listed = [name for key in ("coordinates", "grid_mapping") for name in str(array.attrs.get(key, "")).split()]
    names = dict.fromkeys(name for name in (*(nodes.dimension_names(array) or ()), *listed) if name and "/" not in name)
    return [other for name in names if name not in (path.name, "..", ".") and is_store(other := path.parent / name)]


def as_variable(stored: Source, path: Path, array: Any) -> Source:
    meta = stored.header.meta
    in_group = is_store(path.parent) and meta.flavour != "ome"
    names, coordinates, lost = nodes.dimension_names(array) or (), [], list(meta.lost)
    for other in coordinate_paths(path, array) if in_group else ():
        found = nodes.node(other)
        own = () if nodes.is_group(found) else nodes.dimension_names(found) or ()
        if not nodes.is_group(found) and (found.ndim == 0 or (len(own) == 1 and own[0] in names)):
            axis = names.index(own[0]) if own else None
            coordinates.append(cf.coordinate(other.name, axis, np.asarray(found[...]), _attributes(found)))
        else:
            lost.append(f"the coordinate {other.name}")
    meta = replace(
        meta,
        coordinates=coordinates,
        name=path.name if in_group else meta.name,
        storage=meta.storage and meta.storage._replace(is_variable=in_group and bool(names) and all(names)),
        lost=tuple(lost),
    )
    return View(
        stored, *cf.decoding(replace(stored.header, meta=meta), _attributes(array), _fill_values(array, in_group))
    )


def attributes_of(header: Header, version: int) -> dict[str, Json]:
    meta = header.meta
    attrs = cf.attributes_of(meta)
    if others := [c.name for c in meta.coordinates if c.name not in (meta.axis_names or ())]:
        attrs["coordinates"] = " ".join(others)
    if meta.nodata is None:
        return attrs
    if np.dtype(header.dtype).kind != "f":
        attrs[cf.FILL] = int(meta.nodata)
    elif version == 3:
        stored = float(np.array(meta.nodata, header.dtype))
        attrs[cf.FILL] = base64.standard_b64encode(struct.pack("<d", stored)).decode()
    elif meta.nodata == 0 or meta.flavour == "ome":  # Otherwise the array's fill value says it.
        attrs[cf.FILL] = meta.nodata if math.isfinite(meta.nodata) else str(meta.nodata)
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
