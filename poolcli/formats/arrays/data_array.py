"""An xarray DataArray, described as it would be once xarray had saved it."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import xarray

from ..datasets.model import Dataset
from ..description import Bounds, Coordinate
from ..header import Array, Header
from ..meaning import cf
from .memory import header_for

_LINKS = ("bounds", "climatology", "grid_mapping", "cell_measures")


def _encoded(name: str, variable: Any) -> cf.Variable:
    """Dates become numbers, as in a file."""
    variable = variable.to_base_variable()
    if variable.dtype.kind in "mMO":
        variable = variable.compute()
        variable.encoding = {key: value for key, value in variable.encoding.items() if key in ("units", "calendar")}
        variable = xarray.coders.CFTimedeltaCoder().encode(xarray.coders.CFDatetimeCoder().encode(variable))
    return cf.Variable(name, variable.dims, variable.attrs, variable)


def _stated(variable: Any) -> dict[str, Any]:
    """xarray may have moved the attributes that name other variables into the encoding."""
    return {key: variable.encoding[key] for key in _LINKS if key in variable.encoding} | dict(variable.attrs)


def as_stored(data: Any) -> Dataset:
    """The variables of an xarray Dataset, as far as it takes to tell which describe the others."""
    variables = {name: cf.Variable(name, own.dims, _stated(own), own) for name, own in data.variables.items()}
    return Dataset("xarray", variables, {"": {**data.attrs, "coordinates": " ".join(map(str, data.coords))}})


def _attributes(data: Any) -> dict[str, Any]:
    """xarray unpacks the values, but leaves their valid range in stored numbers."""
    attributes, limits = dict(data.attrs), cf.valid_range(data.attrs)
    factor, offset = data.encoding.get("scale_factor", 1), data.encoding.get("add_offset", 0)
    if (factor, offset) != (1, 0) and any(isinstance(limit, int) for limit in limits):
        physical = sorted(float(limit * factor + offset) for limit in (limits[0] - 0.5, limits[1] + 0.5))
        return {**cf.without_range(attributes), "valid_range": physical}
    return attributes


def coordinates_of(data: Any, bounds: Mapping[str, Any]) -> list[Coordinate]:
    coordinates = []
    for name, variable in data.coords.variables.items():
        edges = _encoded(bounds[name].name, bounds[name].variable) if name in bounds else None
        coordinate = cf.coordinate(_encoded(name, variable), edges)
        coordinates.append(coordinate._replace(axes=data.get_axis_num(variable.dims)))
    return coordinates


def describe(data: Any, bounds: Mapping[str, Any]) -> tuple[Header, Callable[[Array], Array]]:
    """The header, and the function that the stored values must pass through. Bounds go by their coordinates' names."""
    header = header_for(data.shape, data.dtype, data.dims)
    coordinates = coordinates_of(data, bounds)
    axes = cf.layout(header.meta.axis_names or (), coordinates)
    header = replace(header, axes=axes, meta=replace(header.meta, coordinates=coordinates, group_attributes={}))
    # xarray takes NaN for missing, unless it is told to save no fill value.
    marks_nan = np.dtype(header.dtype).kind == "f" and data.encoding.get(cf.FILL, math.nan) is not None
    return cf.decoding(header, _attributes(data), [math.nan] * marks_nan)


def _decoded(new: Coordinate | Bounds, old: Any) -> Any:
    variable = xarray.Variable(old.dims, new.values, new.attributes)
    if isinstance(new, Coordinate) and new.bounds:
        variable.attrs[new.bounds.key] = new.bounds.name
    if old.dtype.kind == "m":
        return xarray.coders.CFTimedeltaCoder().decode(variable).load()
    if old.dtype.kind in "MO":
        return xarray.coders.CFDatetimeCoder(use_cftime=old.dtype.kind == "O").decode(variable).load()
    return variable


def rebuilt(data: Any, header: Header, values: Any, pooled: Collection[str]) -> Any:
    """The result as a DataArray. `pooled` has the dimensions that changed."""
    meta = header.meta
    dimensions = meta.axis_names or ()
    moved = {coordinate.name: coordinate for coordinate in meta.coordinates}
    changed = {name: old for name, old in data.coords.items() if not old.ndim or set(old.dims) & set(pooled)}
    attributes = cf.attributes_of(meta)
    if meta.nodata is not None and not math.isnan(meta.nodata):
        attributes[cf.FILL] = meta.nodata
    result = xarray.DataArray(values, data.drop_vars(changed).coords, dimensions, data.name, attributes)
    result.name = data.name  # Otherwise it would take that of a Dask array.
    coordinates = {name: _decoded(moved[name], old) for name, old in changed.items() if name in moved}
    for name in set(dimensions) & moved.keys() - (data.coords.keys() - changed.keys()) - coordinates.keys():
        coordinates[name] = moved[name].values  # The classes of `shares`.
    return result.assign_coords(coordinates)


def moved_bounds(header: Header, bounds: Mapping[str, Any]) -> dict[str, Any]:
    found = ((own.bounds, bounds[own.name]) for own in header.meta.coordinates if own.bounds)
    return {new.name: _decoded(new, old) for new, old in found}
