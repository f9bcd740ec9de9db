"""A dataset as a whole, in a file or in memory: which variables can be pooled, and how the results are put together."""

import posixpath
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from ..base.errors import listed, some_of
from ..planning.variables import Outline
from .catalog import HDF5, Format
from .containers import ContainerSink
from .datasets.describing import outline
from .datasets.results import OF_A_DATASET, DatasetResult, Fitted, dataset_codec, keeps
from .datasets.sources import carried_encoding
from .datasets.tree import VariableTree
from .datasets.xarrays import dimensions_of, is_poolable
from .header import Array, Header
from .meaning.cf_staleness import Sifted, moved_of_groups
from .protocol import WriteOptions

if TYPE_CHECKING:
    from xarray import Variable


def _outlines(tree: VariableTree, headers: Mapping[str, Header]) -> dict[str, Outline]:
    return {key: outline(tree.variables[key], header, tree.is_area(key)) for key, header in headers.items()}


def _moved_groups(tree: VariableTree, results: Mapping[str, Header]) -> dict[str, Sifted]:
    groups = {group: tree.attributes_of(group).kept for group in tree.groups}
    return moved_of_groups(groups, {str(key): header.meta.changes for key, header in results.items()})


def _unpoolable(keys: list[str]) -> list[str]:
    return [f"the variables that cannot be pooled ({some_of(keys, 20)})"] if keys else []


def _have_common_dimensions(variables: Collection["Variable"]) -> bool:
    """Whether every axis has a name, and each name one size."""
    sizes: dict[str, int] = {}
    for variable in variables:
        for name, size in zip(dimensions_of(variable), variable.shape, strict=True):
            if not name or sizes.setdefault(name, size) != size:
                return False
    return True


def _parts_not_kept(key: str, result: Fitted) -> list[str]:
    meta = result.header.meta
    kept = keeps(result.header) | OF_A_DATASET | result.converted
    return [*meta.lost, *(f"{meta.words_for(part)} of {key}" for part in meta.parts if part not in kept)]


class FileVariables:
    """Each key is opened like any array of a file, by `open_source`."""

    def __init__(self, tree: VariableTree) -> None:
        self._tree = tree
        self.shapes = tree.shapes  # Of all data variables, in their order.
        self.keys = [key for key in tree.members if is_poolable(tree.variables[key])]
        is_plain_hdf5 = tree.title == HDF5.title
        # Where they do not, each array is planned by itself.
        self.share_dimensions = not is_plain_hdf5 or _have_common_dimensions(tree.variables.values())
        has_groups = len(tree.groups) > 1 and not is_plain_hdf5  # There, one array keeps the groups above it anyway.
        self.is_one_array = len(tree.members) + len(tree.unread) <= 1 and not has_groups

    def find(self, name: str, near: str) -> str | None:
        return self._tree.find(name, near)

    def outlines(self, headers: Mapping[str, Header]) -> dict[str, Outline]:
        return _outlines(self._tree, headers)

    def copied(self, results: Collection[str], pooled: Collection[str]) -> list[str]:
        """The variables that a result gets unchanged, since they have none of the `pooled` dimensions.

        Where arrays do not share dimensions, these are all that have no result and describe none.
        """
        others = {key: variable for key, variable in self._tree.variables.items() if key not in results}
        if self.share_dimensions:
            return [key for key, variable in others.items() if set(pooled).isdisjoint(dimensions_of(variable))]
        describing = self._describing(results)
        return [key for key, variable in others.items() if key not in describing or not variable.ndim]

    def sink(
        self, kind: Format, results: Mapping[str, Header], pooled: Collection[str], options: WriteOptions
    ) -> ContainerSink:
        """Stores the results in their order, with all that is copied. Its notes name what is lost."""
        tree = self._tree
        codec = dataset_codec(kind)
        fitted = {key: codec.fit(header) for key, header in results.items()}
        moved = _moved_groups(tree, results)
        groups = {group: attributes.kept for group, attributes in moved.items()}
        result = DatasetResult.of({key: each.header for key, each in fitted.items()}, groups)
        coordinates = result.copied
        for key in coordinates.keys() & tree.variables.keys():
            coordinates[key].encoding = carried_encoding(tree, key)
        copied = {key: tree.variables[key] for key in self.copied(results, pooled) if key not in coordinates}
        result = result._replace(copied={**coordinates, **copied})

        sink = codec.sink_for(result, options)
        lost = self._lost(fitted, result, copied, moved.values())
        if lost:
            sink.notes += (f"the result does not keep {listed(lost)}",)
        return sink

    def _describing(self, keys: Collection[str]) -> set[str]:
        return {other for key in keys for other in self._tree.needed_for(key)}

    def _lost(
        self, fitted: Mapping[str, Fitted], result: DatasetResult, copied: Collection[str], groups: Iterable[Sifted]
    ) -> list[str]:
        """In words, what the file has and the result will not."""
        tree = self._tree
        lost = [words for attributes in groups for words in attributes.lost]
        for key, each in fitted.items():
            lost += _parts_not_kept(key, each)
        if not self.share_dimensions:
            lost += self._coordinates_of_another_size(result)
        stored = {*result.pooled, *result.copied, *self._describing(result.pooled)}
        lost += _unpoolable([*(key for key in tree.variables if key not in stored), *tree.unread])
        kept_whole = {f"the coordinate {posixpath.basename(key)}" for key in copied}
        return [words for words in dict.fromkeys(lost) if words not in kept_whole]

    def _coordinates_of_another_size(self, result: DatasetResult) -> list[str]:
        """Arrays that are planned apart may have had one coordinate, which then fits only some of them."""
        shapes = {key: array.shape for arrays in (result.pooled, result.copied) for key, array in arrays.items()}
        lost = []
        for key in filter(shapes.__contains__, self._tree.members):
            for name, size in zip(dimensions_of(self._tree.variables[key]), shapes[key], strict=False):
                had_one = name and self._tree.find(name, key) not in (None, key)
                if had_one and shapes.get(posixpath.join(posixpath.dirname(key), str(name)), (size,)) != (size,):
                    lost.append(f"the coordinate {name} of {key}")
        return lost


class MemoryVariables:
    """The variables of an xarray Dataset, or a DataArray as the only one."""

    def __init__(self, data: Any) -> None:
        from .arrays import data_array

        self._data = data
        self._bounds: dict[str, Any] = {}
        self.is_one_array = not hasattr(data, "data_vars")
        if self.is_one_array:
            self.keys = [str(data.name)]
            self._arrays = {self.keys[0]: data}
            self._tree = data_array.tree_of({self.keys[0]: data.variable}, {}, ())
            return
        tree = self._tree = data_array.tree_of(data.variables, data.attrs, data.coords)
        self.keys = [key for key in tree.members if key in data.data_vars and is_poolable(tree.variables[key])]
        placed = data.set_coords([other for key in self.keys for other in tree.describing(key)])
        self._arrays = {key: placed[key] for key in self.keys}
        for name in placed.coords:
            bounds = tree.bounds_of(name)
            if bounds:
                self._bounds[name] = data[bounds]

    def array(self, key: str) -> Any:
        """A DataArray, with the coordinates that describe it."""
        return self._arrays[key]

    def describe(self, key: str) -> tuple[Header, Callable[[Array], Array]]:
        """A variable's header, and the function that its values must pass through."""
        from .arrays import data_array

        return data_array.describe(self._arrays[key], self._bounds)

    def find(self, name: str) -> Any:
        """Another variable or a coordinate as a DataArray, or None."""
        known = self._data.coords if self.is_one_array else self._data.variables
        return self._data[name] if name in known else None

    def outlines(self, headers: Mapping[str, Header]) -> dict[str, Outline]:
        return _outlines(self._tree, headers)

    def rebuilt(self, results: Mapping[str, tuple[Header, Any]], pooled: Collection[str]) -> tuple[Any, list[str]]:
        """The same kind of xarray object, made of each result's header and values, and in words what it lacks."""
        from .arrays import data_array

        made: dict[str, Any] = {}
        lost: list[str] = []
        for key, (header, values) in results.items():
            result = data_array.rebuilt(self._arrays[key], header, values, pooled)
            lost += header.meta.lost
            if self.is_one_array:
                return result, lost
            made |= {key: result.variable, **result.coords.variables, **data_array.moved_bounds(header, self._bounds)}

        data = self._data
        attributes = _moved_groups(self._tree, {key: header for key, (header, _) in results.items()})[""]
        kept = {
            name: made.get(name, variable)
            for name, variable in data.variables.items()
            if name in made or set(pooled).isdisjoint(variable.dims)
        }
        lost += attributes.lost
        lost += _unpoolable([name for name in data.variables if name not in kept])
        coordinates = {name: kept.pop(name) for name in data.coords if name in kept}
        return type(data)(kept, coordinates, attributes.kept), list(dict.fromkeys(lost))
