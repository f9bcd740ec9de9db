"""A dataset as a whole: which variables can be pooled, and how the results are put together."""

import posixpath
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ..base.errors import some_of
from ..planning.variables import Outline, Relations
from .catalog import HDF5, Format
from .containers import ContainerSink
from .datasets.assembling import (
    NewGrid,
    coordinate_variables,
    with_attributes,
    with_links,
    without_broken_links,
)
from .datasets.describing import outline
from .datasets.followers import FOLLOWS, followed
from .datasets.hdf5_tree import Hdf5Tree
from .datasets.relations import relations_of
from .datasets.results import OF_A_DATASET, DatasetResult, Fitted, dataset_codec, keeps
from .datasets.tree import VariableTree
from .datasets.xarrays import dimensions_of, is_poolable
from .description import Part
from .header import Header
from .meaning import cf
from .meaning.cf_staleness import Sifted, moved_of_groups
from .protocol import WriteOptions
from .writing import not_kept

if TYPE_CHECKING:
    from xarray import Variable


def moved_groups(tree: VariableTree, results: Mapping[str, Header]) -> dict[str, Sifted]:
    groups = {group: cf.without_chunk_note(attributes) for group, attributes in tree.groups.items()}
    return moved_of_groups(groups, {str(key): header.meta.changes for key, header in results.items()})


def unpoolable(keys: list[str]) -> list[str]:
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
    kept = keeps(result.header) | OF_A_DATASET | result.converted | {Part.ATTENDANTS}
    return [*meta.lost, *(f"{meta.words_for(part)} of {key}" for part in meta.parts if part not in kept)]


class Variables:
    """What the planning needs to know of a dataset."""

    share_dimensions = True  # Where its arrays do not, each is planned by itself.

    def __init__(self, tree: VariableTree) -> None:
        self._tree = tree

    def outlines(self, headers: Mapping[str, Header]) -> dict[str, Outline]:
        tree = self._tree
        return {key: outline(tree.variables[key], header, tree.quantity(key)) for key, header in headers.items()}

    @cached_property
    def relations(self) -> Relations:
        return relations_of(self._tree) if self.share_dimensions else Relations()


class FileVariables(Variables):
    """Each key is opened like any array of a file, by `open_source`. The tree may be a part of the `whole` file's."""

    def __init__(self, tree: VariableTree, whole: VariableTree | None = None) -> None:
        super().__init__(tree)
        self._whole = whole or tree
        self.shapes = tree.shapes  # Of all data variables, in their order.
        self.keys = [key for key in tree.members if is_poolable(tree.variables[key])]
        is_plain_hdf5 = isinstance(tree, Hdf5Tree)
        if isinstance(tree, Hdf5Tree):
            self.keys = [key for key in self.keys if key in tree.pooled] or self.keys
            arrays = [tree.variables[key] for key in self.keys]
            self.share_dimensions = len(arrays) > 1 and _have_common_dimensions(arrays)
        has_groups = len(tree.groups) > 1 and not is_plain_hdf5  # There, one array keeps the groups above it anyway.
        self.is_one_array = len(tree.members) + len(tree.unread) <= 1 and not has_groups

    def find(self, name: str, near: str) -> str | None:
        return self._tree.find(name, near)

    def picked(self, key: str | None) -> "tuple[str, FileVariables] | None":
        """The path of the variable that a call means, and the part of the dataset that goes with it.

        None for one that is written by itself: a coordinate, an array of HDF5, or one that can leave its group.
        """
        tree = self._tree
        path = tree.choose(key)
        is_apart = "/" in path or isinstance(tree, Hdf5Tree)
        if path not in self.keys or (is_apart and not tree.companions(path)):
            return None
        if key is None and self.is_one_array:
            return path, self
        part = FileVariables(tree.around(path), tree)
        return (path, part) if path in part.keys else None

    def copied(self, results: Collection[str], grid: NewGrid) -> dict[str, "Variable"]:
        """The variables that a result gets without pooling, since they have no pooled dimension.

        Where arrays do not share dimensions, these are all that have no result and describe none.
        """
        others = {key: variable for key, variable in self._tree.variables.items() if key not in results}
        if self.share_dimensions:
            copies = {key: each if FOLLOWS in each.encoding else grid.copy_of(each) for key, each in others.items()}
            return {key: copy for key, copy in copies.items() if copy is not None}
        describing = self._describing(results)
        return {key: variable for key, variable in others.items() if key not in describing or not variable.ndim}

    def sink(
        self, file_format: Format, results: Mapping[str, Header], grid: NewGrid, options: WriteOptions
    ) -> ContainerSink:
        """Stores the results in their order, with all that is copied. Its notes name what is lost."""
        tree = self._tree
        codec = dataset_codec(file_format)
        fitted = {key: codec.fit(header) for key, header in results.items()}
        groups = moved_groups(tree, results)
        changes = {key: header.meta.changes for key, header in results.items()}
        others = {key: followed(variable, changes) for key, variable in self.copied(results, grid).items()}
        copied = {key: variable for key, variable in others.items() if variable is not None}
        result = DatasetResult(
            pooled={key: with_links(each.header, tree.variables[key]) for key, each in fitted.items()},
            copied={**copied, **coordinate_variables(tree, results, grid)},
            groups={group: attributes.kept for group, attributes in groups.items()},
            structure=tree.structure,
            order=list(tree.variables),
        )
        sink = codec.sink_for(self._without_broken_links(result), options)
        links = tree.links if isinstance(tree, Hdf5Tree) and file_format.name == HDF5.name else ()
        sink.notes += not_kept(self._lost(fitted, result, links, groups.values()))
        return sink

    def _without_broken_links(self, result: DatasetResult) -> DatasetResult:
        gone = self._whole.variables.keys() - result.pooled.keys() - result.copied.keys()
        if not gone:
            return result

        def mended(attributes: Mapping[str, Any], path: str) -> Mapping[str, Any]:
            return without_broken_links(attributes, lambda name: self._whole.find(name, path) in gone)

        pooled = {}
        for key, header in result.pooled.items():
            pooled[key] = replace(header, meta=replace(header.meta, attributes=mended(header.meta.attributes, key)))
        return result._replace(
            pooled=pooled,
            copied={key: with_attributes(copy, mended(copy.attrs, key)) for key, copy in result.copied.items()},
            groups={group: mended(attributes, f"{group}/") for group, attributes in result.groups.items()},
        )

    def _describing(self, keys: Collection[str]) -> set[str]:
        return {other for key in keys for other in self._tree.needed_for(key)}

    def _lost(
        self, fitted: Mapping[str, Fitted], result: DatasetResult, links: Collection[str], groups: Iterable[Sifted]
    ) -> list[str]:
        """In words, what the file has and the result will not."""
        tree = self._tree
        lost = [words for attributes in groups for words in attributes.lost]
        for key, each in fitted.items():
            lost += _parts_not_kept(key, each)
        if not self.share_dimensions:
            lost += self._coordinates_of_another_size(result)
        absent = [key for key in tree.variables if key not in result.pooled and key not in result.copied]
        # The results have named the coordinates and bounds that they lost.
        named = {other for key in result.pooled for other in tree.describing(key)}
        named |= set(filter(None, map(tree.bounds_of, named)))
        unread = [key for key in tree.unread if key not in links]
        lost += unpoolable([*(key for key in absent if key not in named), *unread])
        # The file may hold one that does not fit a result.
        kept = {f"the {part} {posixpath.basename(key)}" for key in result.copied for part in ("coordinate", "bounds")}
        return [words for words in dict.fromkeys(lost) if words not in kept]

    def _coordinates_of_another_size(self, result: DatasetResult) -> list[str]:
        """Arrays that are planned apart may have had one coordinate, which then fits only some of them."""
        shapes = {key: array.shape for arrays in (result.pooled, result.copied) for key, array in arrays.items()}
        lost = []
        for key in filter(shapes.__contains__, self._tree.members):
            for name, size in zip(dimensions_of(self._tree.variables[key]), shapes[key], strict=False):
                coordinate = self._tree.find(name, key) if name else None
                if coordinate and coordinate != key and shapes.get(coordinate, (size,)) != (size,):
                    lost.append(f"the coordinate {name} of {key}")
        return lost
