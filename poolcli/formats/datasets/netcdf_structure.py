"""The version and the dimensions of a NetCDF result, which are those of its input as far as they can be."""

import posixpath
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from .tree import Dimension, Structure, groups_above
from .xarrays import dimensions_of

if TYPE_CHECKING:
    from xarray import Variable

NEWEST = "NETCDF4"
_CLASSIC_TYPES = {"S1", "i1", "i2", "i4", "f4", "f8"}
_TYPES = {"NETCDF3_64BIT_DATA": _CLASSIC_TYPES | {"u1", "u2", "u4", "u8", "i8"}}
_MOST_BYTES = {"NETCDF3_CLASSIC": 2**31 - 2**24}  # In the file, less some room for its header.
_LARGEST_VARIABLE = {"NETCDF3_64BIT_OFFSET": 2**32 - 4}


def structure_of(groups: Iterable[Any]) -> Structure:
    """The structure of a file, from all its groups in netCDF4. The root must come first."""
    groups = list(groups)
    root = groups[0]
    in_use = {id(dimension) for group in groups for each in group.variables.values() for dimension in each.get_dims()}
    dimensions = {
        posixpath.join(group.path, name).lstrip("/"): Dimension(len(each), each.isunlimited(), id(each) not in in_use)
        for group in groups
        for name, each in group.dimensions.items()
    }
    return Structure(root.data_model, dimensions)


def dimensions_for(variables: Mapping[str, "Variable"], structure: Structure) -> dict[str, Dimension]:
    """Each dimension by its path. It lies where the input has it, or else beside its coordinate."""
    dimensions: dict[str, Dimension] = {}
    homes = structure.dimensions or {
        path for path, each in variables.items() if each.dims == (posixpath.basename(path),)
    }
    for key, variable in sorted(variables.items(), key=lambda item: item[0].count("/")):
        for name, size in zip(map(str, dimensions_of(variable)), variable.shape, strict=True):
            nearby = [posixpath.join(group, name) for group in groups_above(key)]
            path = next((path for path in nearby if path in homes or path in dimensions), nearby[0])
            if path in dimensions and dimensions[path].size != size:
                path = nearby[0]
            was_unlimited = path in structure.dimensions and structure.dimensions[path].is_unlimited
            is_unlimited = was_unlimited or name in variable.encoding.get("unlimited_dims", ())
            dimensions.setdefault(path, Dimension(size, is_unlimited))
    in_old_order = {path: old for path, old in structure.dimensions.items() if old.is_spare or path in dimensions}
    return in_old_order | dimensions


def version_for(variables: Mapping[str, "Variable"], dimensions: Mapping[str, Dimension], old: str) -> str:
    """The input's version of NetCDF, unless that cannot hold the result."""
    total = sum(variable.nbytes for variable in variables.values())
    unlimited = {path for path, dimension in dimensions.items() if dimension.is_unlimited}

    def fits(variable: "Variable") -> bool:
        needs_hdf5 = variable.encoding.get("compression") or variable.encoding.get("chunksizes")
        return (
            variable.dtype.str[1:] in _TYPES.get(old, _CLASSIC_TYPES)
            and unlimited.isdisjoint(variable.dims[1:])
            and variable.nbytes <= _LARGEST_VARIABLE.get(old, total)
            and not (needs_hdf5 and old.startswith("NETCDF3"))
        )

    return old if total <= _MOST_BYTES.get(old, total) and all(map(fits, variables.values())) else NEWEST
