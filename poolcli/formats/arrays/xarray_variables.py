"""A dataset that the caller holds in memory."""

from collections.abc import Callable, Mapping
from typing import Any

from ..datasets.assembling import NewGrid, in_order_of_change, other_coordinates
from ..datasets.xarrays import is_poolable
from ..description import Coordinate, Role
from ..header import Array, Header
from ..meaning import cf
from ..variables import Variables, moved_groups, unpoolable
from . import data_array


class MemoryVariables(Variables):
    """The variables of an xarray Dataset, or a DataArray as the only one."""

    def __init__(self, data: Any) -> None:
        self._data = data
        self.is_one_array = not hasattr(data, "data_vars")
        if self.is_one_array:
            self.keys = [str(data.name)]
            self._arrays = {self.keys[0]: data}
            super().__init__(data_array.tree_around(data))
            return
        tree = data_array.tree_of(data.variables, data.attrs, data.coords)
        super().__init__(tree)
        measures = [key for key in data.coords if tree.role(key) is Role.MEASURE and key not in data.dims]
        fields = {*data.data_vars, *measures}
        self.keys = [key for key in tree.members if key in fields and is_poolable(tree.variables[key])]
        placed = data.reset_coords(measures).set_coords([other for key in self.keys for other in tree.describing(key)])
        self._arrays = {key: placed[key] for key in self.keys}

    def array(self, key: str) -> Any:
        """A DataArray, with the coordinates that describe it."""
        return self._arrays[key]

    def describe(self, key: str) -> tuple[Header, Callable[[Array], Array]]:
        """A variable's header, and the function that its values must pass through."""
        return data_array.describe(self._arrays[key], self._tree)

    def find(self, name: str) -> Any:
        """Another variable or a coordinate as a DataArray, or None."""
        known = self._data.coords if self.is_one_array else self._data.variables
        return self._data[name] if name in known else None

    def rebuilt(self, results: Mapping[str, tuple[Header, Any]], grid: NewGrid) -> tuple[Any, list[str]]:
        """The same kind of xarray object, made of each result's header and values, and in words what it lacks."""
        data = self._data
        tree = self._tree
        headers = {key: header for key, (header, _) in results.items()}
        lost = [words for header in headers.values() for words in header.meta.lost]
        made: dict[str, Any] = {}
        coordinates: dict[str, Coordinate] = {}
        for key in in_order_of_change(headers):
            result = data_array.rebuilt(self._arrays[key], *results[key], grid.changed)
            if self.is_one_array:
                return result, lost
            made |= {key: result.variable, **result.coords.variables}
            coordinates |= {coordinate.name: coordinate for coordinate in headers[key].meta.coordinates}
        for name in other_coordinates(tree, coordinates, grid):
            moved = grid.move(data_array.coordinate(name, data.variables[name], tree), data.variables[name].dims)
            if moved:
                made[name] = data_array.decoded(moved, data.variables[name])
                coordinates[name] = moved
        added = {}
        for name, coordinate in coordinates.items():
            bounds = coordinate.bounds
            if bounds and bounds.name in data.variables:
                made[bounds.name] = data_array.decoded(bounds, data.variables[bounds.name])
            elif bounds:  # Periods have bounds, whether or not their steps had.
                added[bounds.name] = data_array.new_bounds(coordinate, data.variables[name])
            has_new_link = bounds and (bounds.name in added or bounds.key == "climatology")
            if bounds and has_new_link and bounds.key not in made[name].encoding:
                made[name].attrs = cf.without(made[name].attrs, *cf.BOUNDS) | {bounds.key: bounds.name}

        attributes = moved_groups(tree, headers)[""]
        variables = {name: made.get(name, grid.copy_of(variable)) for name, variable in data.variables.items()}
        kept = {name: variable for name, variable in variables.items() if variable is not None}
        lost += attributes.lost
        lost += unpoolable([name for name in data.variables if name not in kept])
        of_coordinates = {name: kept.pop(name) for name in data.coords if name in kept}
        dataset = type(data)(kept | added, of_coordinates, cf.without(attributes.kept, "coordinates"))
        return dataset, list(dict.fromkeys(lost))
