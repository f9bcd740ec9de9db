"""Which variables of a dataset describe the others, as their coordinates, bounds, grid mappings or measures."""

import posixpath
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..description import Coordinate
from ..meaning import cf
from ..meaning.cf_staleness import Sifted, sift
from ..protocol import ReadOptions
from ..reading import choose_member
from .xarrays import dimensions_of, is_poolable

if TYPE_CHECKING:
    from xarray import Variable

Groups = Mapping[str, Mapping[str, Any]]  # The attributes of each group, by its path. The root's path is empty.


def groups_above(path: str) -> list[str]:
    """The groups that hold a variable, from the nearest up to the root."""
    parts = path.split("/")[:-1]
    return ["/".join(parts[:depth]) for depth in range(len(parts), -1, -1)]


@dataclass(frozen=True)
class VariableTree:
    """xarray's variables by their paths. Its own DataTree refuses groups whose dimensions disagree, as files' may."""

    title: str  # That of the format, for messages.
    variables: Mapping[str, "Variable"]
    groups: Groups
    unread: Sequence[str] = ()  # The paths of what cannot be held as a variable.
    coordinates: dict[str, Coordinate] = field(default_factory=dict)  # Those that were read, since many share them.

    def find(self, name: str, near: str) -> str | None:
        """The variable that a name means: one in the same group, or else in the nearest one above."""
        for group in groups_above(near):
            path = posixpath.normpath(posixpath.join("/", group, name)).lstrip("/")
            if path in self.variables:
                return path
        return None

    def bounds_of(self, path: str) -> str | None:
        names = cf.named_by(self.variables[path].attrs, *cf.BOUNDS)
        return self.find(names[0] if names else f"{posixpath.basename(path)}_bnds", path)

    @cached_property
    def _common_coordinates(self) -> list[str]:
        """The coordinates that hold for every variable with their dimensions, whether or not that names them."""
        of_groups = [
            posixpath.join(group, name)
            for group, attributes in self.groups.items()
            for name in cf.named_by(attributes, "coordinates")
        ]
        geographic = [path for path, variable in self.variables.items() if cf.is_geographic(variable.attrs)]
        paths = [path for path in dict.fromkeys([*of_groups, *geographic]) if path in self.variables]
        if len(paths) == len(self.variables):
            return []
        bounds = {self.bounds_of(path) for path in paths}
        return [path for path in paths if path not in bounds]

    def describing(self, path: str) -> list[str]:
        """The variables that say where this one lies."""
        variable = self.variables[path]
        dimensions = [name for name in dimensions_of(variable) if name]
        names = [*dimensions, *cf.named_by(variable.attrs, "coordinates", "grid_mapping")]
        named = [self.find(name, path) for name in names]
        common = [
            other
            for other in self._common_coordinates
            if posixpath.dirname(other) in groups_above(path)
            and set(dimensions_of(self.variables[other])).issubset(dimensions)
        ]
        return [other for other in dict.fromkeys([*named, *common]) if other and other != path]

    def needed_for(self, path: str) -> list[str]:
        """The variables that say where this one lies, and their bounds."""
        coordinates = self.describing(path)
        return [*coordinates, *filter(None, map(self.bounds_of, coordinates))]

    @cached_property
    def members(self) -> list[str]:
        """The variables that describe no other, among which --key picks."""
        describing = {other for path in self.variables for other in self.needed_for(path)}
        return [path for path in self.variables if path not in describing]

    @cached_property
    def _measures(self) -> set[str]:
        lists = (cf.named_by(variable.attrs, "cell_measures") for variable in self.variables.values())
        return {name for words in lists for name in words[1::2]}

    def is_area(self, path: str) -> bool:
        is_measure = posixpath.basename(path) in self._measures
        return is_measure or self.variables[path].attrs.get("standard_name") == "cell_area"

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {path: self.variables[path].shape for path in self.members}

    def choose(self, key: str | None) -> str:
        """The path of the variable that a call means."""
        if key and key.strip("/") in self.variables:
            return key.strip("/")
        poolable = [path for path in self.members if is_poolable(self.variables[path])]
        return choose_member(f"{self.title} file", poolable or self.members, key)

    def attributes_of(self, group: str) -> Sifted:
        return sift(cf.without(self.groups.get(group, {}), "coordinates"))


def read_once(read: Callable[[Path], VariableTree], path: Path, options: ReadOptions) -> VariableTree:
    """A file's variables, which a task reads only once for all of them."""
    if options.opened is None:
        return read(path)
    if path not in options.opened:
        options.opened.clear()  # A stack may have more files than can be open at once.
        options.opened[path] = read(path)
    tree: VariableTree = options.opened[path]
    return tree
