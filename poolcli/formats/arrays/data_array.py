"""The caller's DataArray as it would be once xarray had saved it, and a result as a DataArray again."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any

import xarray

from ..datasets import describing
from ..datasets.describing import Named
from ..datasets.tree import VariableTree
from ..description import Bounds, Coordinate
from ..header import Array, Header
from ..meaning import cf
from ..meaning.cf_values import valid_range
from ..meaning.cf_writing import attributes_of
from .memory import header_for

_LINKS = (*cf.BOUNDS, "grid_mapping", "cell_measures")


def _with_attributes(variable: Any, attributes: Mapping[str, Any]) -> Any:
    """The same values with other attributes. The caller's variable stays as it is."""
    twin = variable.copy(deep=False)
    twin.attrs = attributes
    return twin


def _with_links(variable: Any) -> Any:
    """xarray may have moved the attributes that name other variables into the encoding."""
    links = {key: variable.encoding[key] for key in _LINKS if key in variable.encoding}
    return _with_attributes(variable, links | variable.attrs)


def tree_of(variables: Mapping[str, Any], attributes: Mapping[str, Any], coordinates: Iterable[Any]) -> VariableTree:
    """The variables of a Dataset, as far as it takes to tell which describe the others."""
    root = {**attributes, "coordinates": " ".join(map(str, coordinates))}
    return VariableTree("xarray", {name: _with_links(variable) for name, variable in variables.items()}, {"": root})


def _with_dates_as_numbers(name: str, variable: Any) -> Named:
    variable = variable.to_base_variable()
    if variable.dtype.kind in "mMO":
        variable = variable.compute()
        variable.encoding = {key: value for key, value in variable.encoding.items() if key in ("units", "calendar")}
        variable = xarray.coders.CFDatetimeCoder().encode(variable)
        variable = xarray.coders.CFTimedeltaCoder().encode(variable)
    return Named(name, variable)


def _with_physical_range(variable: Any) -> Any:
    """xarray unpacks the values, but leaves their valid range in stored numbers."""
    limits = valid_range(variable.attrs)
    factor = variable.encoding.get(cf.FACTOR, 1)
    offset = variable.encoding.get(cf.OFFSET, 0)
    if (factor, offset) == (1, 0) or not any(isinstance(limit, int) for limit in limits):
        return variable
    physical = sorted(float(limit * factor + offset) for limit in (limits.low - 0.5, limits.high + 0.5))
    return _with_attributes(variable, {**cf.without_range(variable.attrs), "valid_range": physical})


def coordinates_of(data: Any, bounds: Mapping[str, Any]) -> list[Coordinate]:
    coordinates = []
    for name, variable in data.coords.variables.items():
        edges = _with_dates_as_numbers(bounds[name].name, bounds[name].variable) if name in bounds else None
        coordinate = describing.as_coordinate(_with_dates_as_numbers(name, variable), edges)
        coordinates.append(coordinate._replace(axes=data.get_axis_num(variable.dims)))
    return coordinates


def describe(data: Any, bounds: Mapping[str, Any]) -> tuple[Header, Callable[[Array], Array]]:
    """The header, and the function that the stored values must pass through. Bounds go by their coordinates' names."""
    stored = header_for(data.shape, data.dtype)
    stored = replace(stored, meta=replace(stored.meta, group_attributes={}))
    # xarray takes NaN for missing, unless it is told to save no fill value.
    marks_nan = data.encoding.get(cf.FILL, math.nan) is not None
    return describing.describe(stored, _with_physical_range(data.variable), coordinates_of(data, bounds), marks_nan)


def _decoded(new: Coordinate | Bounds, old: Any) -> Any:
    """A moved coordinate as a variable, with dates if the old one had them."""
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
    attributes = attributes_of(meta)
    if meta.nodata is not None and not math.isnan(meta.nodata):
        attributes[cf.FILL] = meta.nodata
    result = xarray.DataArray(values, data.drop_vars(changed).coords, dimensions, data.name, attributes)
    result.name = data.name  # Otherwise it would take that of a Dask array.
    coordinates = {name: _decoded(moved[name], old) for name, old in changed.items() if name in moved}
    for name in dimensions:
        if name in moved and name not in data.coords:
            coordinates[name] = moved[name].values  # The classes of `shares`.
    return result.assign_coords(coordinates)


def moved_bounds(header: Header, bounds: Mapping[str, Any]) -> dict[str, Any]:
    return {
        coordinate.bounds.name: _decoded(coordinate.bounds, bounds[coordinate.name])
        for coordinate in header.meta.coordinates
        if coordinate.bounds
    }
