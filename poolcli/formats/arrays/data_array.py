"""The caller's DataArray as it would be once xarray had saved it, and a result as a DataArray again."""

import math
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import xarray

from ..datasets import describing
from ..datasets.assembling import with_attributes
from ..datasets.describing import Named
from ..datasets.tree import VariableTree
from ..description import Bounds, Coordinate
from ..header import Array, Header
from ..meaning import cf
from ..meaning.cf_values import valid_range
from ..meaning.cf_writing import attributes_of
from .memory import header_for

_LINKS = (*cf.BOUNDS, "grid_mapping", cf.MEASURES, cf.FORMULA)


def _encoded_links(variable: Any) -> dict[str, Any]:
    """xarray may have moved the attributes that name other variables into the encoding."""
    return {key: variable.encoding[key] for key in _LINKS if key in variable.encoding}


def _with_links(variable: Any) -> Any:
    return with_attributes(variable, _encoded_links(variable) | variable.attrs)


def tree_of(variables: Mapping[str, Any], attributes: Mapping[str, Any], coordinates: Iterable[Any]) -> VariableTree:
    """The variables of a Dataset, as far as it takes to tell which describe the others."""
    root = {**attributes, "coordinates": " ".join(map(str, coordinates))}
    return VariableTree("xarray", {name: _with_links(variable) for name, variable in variables.items()}, {"": root})


def tree_around(data: Any) -> VariableTree:
    """A DataArray and its coordinates."""
    return tree_of({**data.coords.variables, str(data.name): data.variable}, {}, data.coords)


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
    low, high = valid_range(variable.attrs)
    encoding = variable.encoding
    factor = encoding.get(cf.FACTOR, 1)
    offset = encoding.get(cf.OFFSET, 0)
    if (factor, offset) == (1, 0) or not (isinstance(low, int) or isinstance(high, int)):
        return variable
    if str(encoding.get("_Unsigned")).lower() == "true" and "dtype" in encoding:
        count = 2 ** (8 * np.dtype(encoding["dtype"]).itemsize)
        low, high = (limit % count if math.isfinite(limit) else limit for limit in (low, high))
    attributes = dict(cf.without_range(variable.attrs))
    if low <= high:
        attributes["valid_range"] = sorted(float(limit * factor + offset) for limit in (low - 0.5, high + 0.5))
    return with_attributes(variable, attributes)


def coordinate(name: str, variable: Any, tree: VariableTree) -> Coordinate:
    """A variable as a coordinate, which still has to be given its axes."""
    bounds = tree.bounds_of(name) if isinstance(name, str) else None
    edges = _with_dates_as_numbers(bounds, tree.variables[bounds]) if bounds else None
    return describing.as_coordinate(_with_dates_as_numbers(name, variable), edges, tree.role(name))


def describe(data: Any, dataset: VariableTree | None = None) -> tuple[Header, Callable[[Array], Array]]:
    """The header, and the function that the stored values must pass through."""
    tree = dataset or tree_around(data)
    name = None if data.name is None else str(data.name)
    stored = header_for(data.shape, data.dtype)
    stored = replace(stored, meta=replace(stored.meta, name=name, group_attributes={}))
    coordinates = [
        coordinate(key, variable, tree)._replace(axes=data.get_axis_num(variable.dims))
        for key, variable in data.coords.variables.items()
    ]
    # xarray takes NaN for missing, unless it is told to save no fill value.
    marks_nan = data.encoding.get(cf.FILL, math.nan) is not None
    return describing.describe(stored, _with_physical_range(data.variable), coordinates, marks_nan)


def decoded(new: Coordinate | Bounds, old: Any) -> Any:
    """A moved coordinate as a variable, with the links of the old one, and with dates if that had them."""
    links = {key: old.attrs[key] for key in cf.BOUNDS if key in old.attrs and getattr(new, "bounds", None)}
    variable = xarray.Variable(old.dims, new.values, {**cf.without(new.attributes, *_encoded_links(old)), **links})
    if old.dtype.kind == "m":
        variable = xarray.coders.CFTimedeltaCoder().decode(variable).load()
    elif old.dtype.kind in "MO":
        variable = xarray.coders.CFDatetimeCoder(use_cftime=old.dtype.kind == "O").decode(variable).load()
    variable.encoding |= _encoded_links(old)
    return variable


def new_bounds(coordinate: Coordinate, old: Any) -> Any:
    """The bounds that a coordinate has gained, with dates if it has them."""
    bounds = coordinate.bounds
    assert bounds
    units = {key: value for key, value in coordinate.attributes.items() if key in (cf.UNIT, "calendar")}
    like = xarray.Variable((*old.dims, bounds.dimension), old.values[:1, None])
    return decoded(bounds._replace(attributes=units), like)


def rebuilt(data: Any, header: Header, values: Any, pooled: Collection[str]) -> Any:
    """The result as a DataArray. `pooled` has the dimensions that changed."""
    meta = header.meta
    dimensions = meta.axis_names or ()
    moved = {coordinate.name: coordinate for coordinate in meta.coordinates}
    changed = {name: old for name, old in data.coords.items() if not old.ndim or set(old.dims) & set(pooled)}
    attributes = attributes_of(meta)
    if meta.nodata is not None and not math.isnan(meta.nodata):
        is_decoded = data.dtype.kind == "f" and cf.FILL in data.encoding and not meta.is_nodata_given
        if is_decoded and values.dtype.kind == "f":  # Its missing cells were NaN, whatever an attribute says.
            values = np.where(values == meta.nodata, np.nan, values)
        else:
            attributes[cf.FILL] = meta.nodata
    result = xarray.DataArray(values, data.drop_vars(changed).coords, dimensions, data.name, attributes)
    result.name = data.name  # Otherwise it would take that of a Dask array.
    result.encoding = _encoded_links(data)
    coordinates = {name: decoded(moved[name], old) for name, old in changed.items() if name in moved}
    for name in dimensions:
        if name in moved and name not in data.coords:
            coordinates[name] = moved[name].values  # The classes of `shares`.
    return result.assign_coords(coordinates)
