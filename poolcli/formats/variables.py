"""A dataset as a whole, in a file or in memory: which variables can be pooled, and how the results are put together."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

from ..base.errors import listed, some_of
from ..planning.variables import Outline
from .catalog import Format
from .containers import ContainerSink
from .datasets.model import Dataset
from .datasets.results import OF_A_DATASET, DatasetResult, dataset_codec, keeps
from .header import Array, Header
from .protocol import WriteOptions


class FileVariables:
    """Each key is opened like any array of a file, by `open_source`."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset
        self.shapes = dataset.shapes  # Of all data variables, in their order.
        self.keys = [key for key in dataset.members if dataset.variables[key].is_poolable]
        self.share_dimensions = True  # If not, as in plain HDF5, each array is planned by itself.
        self.is_one_array = len(dataset.members) + len(dataset.unread) <= 1 and len(dataset.groups) <= 1

    def find(self, name: str, near: str) -> str | None:
        return self._dataset.find(name, near)

    def outlines(self, headers: Mapping[str, Header]) -> dict[str, Outline]:
        return self._dataset.outlines(headers)

    def copied(self, results: Collection[str], pooled: Collection[str]) -> list[str]:
        """The variables that a result gets unchanged, since they have none of the `pooled` dimensions."""
        variables = self._dataset.variables
        return [key for key in variables if key not in results and set(pooled).isdisjoint(variables[key].dimensions)]

    def sink(
        self, kind: Format, results: Mapping[str, Header], pooled: Collection[str], options: WriteOptions
    ) -> ContainerSink:
        """Stores the results in their order, with all that is copied. Its notes name what is lost."""
        dataset = self._dataset
        groups = {folder: dataset.attributes_of(folder)[0] for folder in dataset.groups}
        result = DatasetResult.of(results, groups)
        copied = {key: dataset.variables[key] for key in self.copied(results, pooled) if key not in result.copied}
        describing = {other for key in results for other in dataset.needed_for(key)}
        lost = [words for folder in dataset.groups for words in dataset.attributes_of(folder)[1]]
        for key, header in results.items():
            meta, kept = header.meta, keeps(header) | OF_A_DATASET
            lost += [*meta.lost, *(f"{meta.words_for(part)} of {key}" for part in meta.parts if part not in kept)]
        stored = {*results, *result.copied, *copied, *describing}
        if unpoolable := [*(key for key in dataset.variables if key not in stored), *dataset.unread]:
            lost.append(f"the variables that cannot be pooled ({some_of(unpoolable, 20)})")
        whole = {f"the coordinate {variable.name}" for variable in copied.values()}
        lost = [words for words in dict.fromkeys(lost) if words not in whole]
        coordinates = {
            key: own._replace(encoding=dataset.variables[key].encoding) if key in dataset.variables else own
            for key, own in result.copied.items()
        }
        sink = dataset_codec(kind).sink_for(result._replace(copied=coordinates | copied), options)
        sink.notes += (f"the result does not keep {listed(lost)}",) if lost else ()
        return sink


class MemoryVariables:
    """The variables of an xarray Dataset, or a DataArray as the only one."""

    def __init__(self, data: Any) -> None:
        from .arrays import data_array

        self._data = data
        self.is_one_array = not hasattr(data, "data_vars")
        if self.is_one_array:
            self.keys = [str(data.name)]
            self._arrays, self._bounds = {self.keys[0]: data}, {}
            self._dataset = data_array.as_stored(data.to_dataset(name=self.keys[0] + " values"))
            return
        self._dataset = stored = data_array.as_stored(data)
        self.keys = [key for key in stored.members if key in data.data_vars and stored.variables[key].is_poolable]
        whole = data.set_coords([other for key in self.keys for other in stored.describing(key)])
        self._arrays = {key: whole[key] for key in self.keys}
        self._bounds = {name: data[edges] for name in whole.coords if (edges := stored.bounds_of(name))}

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
        return self._dataset.outlines(headers)

    def rebuilt(self, results: Mapping[str, tuple[Header, Any]], pooled: Collection[str]) -> tuple[Any, list[str]]:
        """The same kind of xarray object, made of each result's header and values, and in words what it lacks."""
        from .arrays import data_array

        data, made, lost = self._data, dict[str, Any](), list[str]()
        for key, (header, values) in results.items():
            result = data_array.rebuilt(self._arrays[key], header, values, pooled)
            lost += header.meta.lost
            if self.is_one_array:
                return result, lost
            made |= {key: result.variable, **result.coords.variables, **data_array.moved_bounds(header, self._bounds)}
        attributes, stale = self._dataset.attributes_of("")
        lost += stale
        changed = [name for name, variable in data.variables.items() if not set(pooled).isdisjoint(variable.dims)]
        if unpoolable := [name for name in changed if name not in made]:
            lost.append(f"the variables that cannot be pooled ({some_of(unpoolable, 20)})")
        kept = {name: made.get(name, variable) for name, variable in data.variables.items() if name not in unpoolable}
        coordinates = {name: kept.pop(name) for name in data.coords if name in kept}
        return type(data)(kept, coordinates, attributes), list(dict.fromkeys(lost))
