"""An array as xarray keeps a variable: CF's attributes, with its coordinates beside it in a group."""

import base64
import math
import struct
from dataclasses import replace
from functools import partial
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
from ..reading import View, with_unread
from . import nodes
from .nodes import XARRAY_NAMES
from .ownership import OWN_NAMES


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


def _variable(path: Path, array: Any) -> cf.Variable:
    dimensions = nodes.dimension_names(array) or (None,) * array.ndim
    return cf.Variable(path.name, dimensions, _attributes(array), lambda: np.asarray(array[...]))


def _find(folder: Path, name: str) -> cf.Variable | None:
    if "/" in name or name in ("", ".", "..") or not is_store(folder / name):
        return None
    found = nodes.node(folder / name)
    return None if nodes.is_group(found) else _variable(folder / name, found)


def coordinate_paths(path: Path, array: Any) -> list[Path]:
    find = partial(_find, path.parent)
    found = list(filter(None, map(find, cf.describing(_variable(path, array)))))
    found += [edges for own in found for edges in map(find, cf.describing(own)) if edges]
    return [path.parent / own.name for own in found]


def as_variable(stored: Source, path: Path, array: Any) -> Source:
    meta, variable = stored.header.meta, _variable(path, array)
    in_group = is_store(path.parent) and meta.flavour != "ome"
    if in_group:
        said = dict(nodes.node(path.parent).attrs)
        attributes, stale = cf.lasting({key: said[key] for key in said if key not in (*OWN_NAMES, "coordinates")})
        meta = cf.placed(meta, variable, partial(_find, path.parent))
        meta = replace(meta, name=path.name, lost=meta.lost + stale)
        if variable.dimensions and all(variable.dimensions):
            meta = replace(meta, group_attributes=attributes)
        else:
            meta = with_unread(meta, attributes, "group's attribute")
    header = replace(stored.header, meta=meta)
    return View(stored, *cf.decoding(header, variable.attributes, _fill_values(array, in_group)))


def attributes_of(header: Header, version: int) -> dict[str, Json]:
    meta = header.meta
    attrs = {key: cf.plain(value) for key, value in cf.attributes_of(meta).items()} | cf.listing(meta)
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
    for own in cf.stored_coordinates(meta):
        names, attributes = list(own.dimensions), {key: cf.plain(value) for key, value in own.attributes.items()}
        with quietly():
            nodes.library().create_array(
                nodes.store(root / own.name),
                data=own.read(),
                zarr_format=version,
                dimension_names=names if version == 3 else None,
                attributes=attributes | ({XARRAY_NAMES: names} if version == 2 else {}),
                fill_value=None,
                config={"write_empty_chunks": True},
            )
