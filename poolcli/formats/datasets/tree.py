"""Which variables of a dataset describe the others, as their coordinates, bounds, formula terms or measures."""

import itertools
import posixpath
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from ...planning.variables import Quantity
from ..description import Coordinate, Role
from ..meaning import cf
from ..protocol import ReadOptions
from ..reading import choose_member
from .xarrays import dimensions_of, is_poolable

if TYPE_CHECKING:
    from xarray import Variable

Groups = Mapping[str, Mapping[str, Any]]  # The attributes of each group, by its path. The root's path is empty.

_PLACES = {"lat", "latitude", "nav_lat", "lon", "longitude", "nav_lon"}  # Many files give these no unit.
_PLACES |= {f"{name}_{point}" for name in ("lat", "lon") for point in ("rho", "u", "v", "psi")}
_ADDING_UP = {
    "number_of_observations": Quantity.COUNT,
    "number_of_missing_observations": Quantity.COUNT,
    "cell_thickness": Quantity.THICKNESS,
}
_FLAGS = ("status_flag", "quality_flag")


def groups_above(path: str) -> list[str]:
    """The groups that hold a variable, from the nearest up to the root."""
    parts = path.split("/")[:-1]
    return ["/".join(parts[:depth]) for depth in range(len(parts), -1, -1)]


class Dimension(NamedTuple):
    size: int
    is_unlimited: bool
    is_spare: bool = False  # No variable has it.


class Structure(NamedTuple):
    """What a NetCDF file has beside its variables and attributes."""

    version: str = "NETCDF4"
    dimensions: Mapping[str, Dimension] = {}  # By their paths.


@dataclass(frozen=True)
class VariableTree:
    """xarray's variables by their paths. Its own DataTree refuses groups whose dimensions disagree, as files' may."""

    title: str  # That of the format, for messages.
    variables: Mapping[str, "Variable"]
    groups: Groups
    unread: Sequence[str] = ()  # The paths of what cannot be held as a variable.
    structure: Structure = field(default_factory=Structure)
    coordinates: dict[str, Coordinate] = field(default_factory=dict)  # Those that were read, since many share them.

    def find(self, name: str, near: str) -> str | None:
        """The variable that a name means: one in the same group, or else in the nearest one above."""
        for group in groups_above(near):
            path = posixpath.normpath(posixpath.join("/", group, name)).lstrip("/")
            if path in self.variables:
                return path
        return None

    def _find_all(self, names: Iterable[str], near: str) -> list[str]:
        return [path for name in names if (path := self.find(name, near))]

    def _terms(self, path: str, key: str) -> dict[str, str]:
        """The variables that this one names in an attribute, by their terms."""
        names = cf.terms_in(self.variables[path].attrs, key)
        return {term: other for term, name in names.items() if (other := self.find(name, path))}

    def _named_bounds(self, path: str) -> str | None:
        declared = cf.named_by(self.variables[path].attrs, *cf.BOUNDS)[:1]
        usual = [posixpath.basename(path) + suffix for suffix in ("_bnds", "_bounds")]
        return next(iter(self._find_all(declared or usual, path)), None)

    @cached_property
    def _bounds_of_terms(self) -> dict[str, str]:
        """The bounds of a coordinate have the same formula, with the bounds of its terms."""
        pairs: dict[str, str] = {}
        for path, variable in self.variables.items():
            bounds = self._named_bounds(path) if cf.FORMULA in variable.attrs else None
            if bounds:
                of_bounds = self._terms(bounds, cf.FORMULA)
                pairs |= {
                    centres: of_bounds.get(term, centres) for term, centres in self._terms(path, cf.FORMULA).items()
                }
        return {centres: edges for centres, edges in pairs.items() if edges != centres}

    def bounds_of(self, path: str) -> str | None:
        return self._named_bounds(path) or self._bounds_of_terms.get(path)

    def _coefficients(self, coordinate: str) -> list[str]:
        """The terms of a coordinate's formula that vary only along it. The others are fields, such as a pressure."""
        along = set(self.variables[coordinate].dims)
        terms = self._terms(coordinate, cf.FORMULA).values()
        return [term for term in terms if along.issuperset(self.variables[term].dims)]

    def _is_place(self, path: str) -> bool:
        variable = self.variables[path]
        is_called_so = posixpath.basename(path).lower() in _PLACES and variable.ndim > 0
        return cf.is_geographic(variable.attrs) or (is_called_so and all(dimensions_of(variable)))

    @cached_property
    def _common_coordinates(self) -> list[str]:
        """The coordinates that hold for every variable with their dimensions, whether or not that names them."""
        of_groups = [
            posixpath.join(group, name)
            for group, attributes in self.groups.items()
            for name in cf.named_by(attributes, "coordinates")
        ]
        places = filter(self._is_place, self.variables)
        paths = [path for path in dict.fromkeys([*of_groups, *places]) if path in self.variables]
        if not any("grid_mapping" in variable.attrs for variable in self.variables.values()):
            paths += [
                path for path, variable in self.variables.items() if cf.is_mapping(variable.attrs) and not variable.ndim
            ]
        if len(set(paths)) == len(self.variables):
            return []
        bounds = {self.bounds_of(path) for path in paths}
        return [path for path in paths if path not in bounds]

    def describing(self, path: str) -> list[str]:
        """The variables that say where this one lies."""
        variable = self.variables[path]
        dimensions = [name for name in dimensions_of(variable) if name]
        names = [*dimensions, *cf.named_by(variable.attrs, "coordinates", "grid_mapping")]
        common = [
            other
            for other in self._common_coordinates
            if posixpath.dirname(other) in groups_above(path)
            and set(dimensions_of(self.variables[other])).issubset(dimensions)
        ]
        coordinates = [*self._find_all(names, path), *common]
        terms = [term for coordinate in coordinates for term in self._coefficients(coordinate)]
        return [
            other for other in dict.fromkeys([*coordinates, *terms]) if other != path and other not in self._measures
        ]

    def needed_for(self, path: str) -> list[str]:
        """The variables that say where this one lies, and their bounds or edges."""
        coordinates = self.describing(path)
        edges = [self._find_all(cf.named_by(self.variables[other].attrs, "edges"), other) for other in coordinates]
        return [*coordinates, *filter(None, map(self.bounds_of, coordinates)), *itertools.chain(*edges)]

    def companions(self, path: str) -> list[str]:
        """The fields that this one names: its measures, its ancillary variables, and the terms that place it."""
        paths = [*self._terms(path, cf.MEASURES).values()]
        paths += self._find_all(cf.named_by(self.variables[path].attrs, cf.ANCILLARY), path)
        for coordinate in self.describing(path):
            paths += self._terms(coordinate, cf.FORMULA).values()
        return [other for other in dict.fromkeys(paths) if other != path and other in self.members]

    def around(self, path: str) -> "VariableTree":
        """Only this variable, its companions, and what describes them."""
        fields = [path]
        for each in fields:
            fields += [other for other in self.companions(each) if other not in fields]
        wanted = {*fields, *(other for each in fields for other in self.needed_for(each))}
        above = {group for each in wanted for group in groups_above(each)}
        dimensions = {key: dimension for key, dimension in self.structure.dimensions.items() if not dimension.is_spare}
        return replace(
            self,
            variables={key: variable for key, variable in self.variables.items() if key in wanted},
            groups={group: attributes for group, attributes in self.groups.items() if group in above},
            unread=(),
            structure=self.structure._replace(dimensions=dimensions),
        )

    @cached_property
    def members(self) -> list[str]:
        """The variables that describe no other, among which --key picks."""
        describing = {other for path in self.variables for other in self.needed_for(path)}
        return [path for path in self.variables if path not in describing]

    @cached_property
    def _measures(self) -> dict[str, Quantity]:
        by_standard_name = {"cell_area": Quantity.AREA, "ocean_volume": Quantity.VOLUME}
        measures = {}
        for path, variable in self.variables.items():
            standard_name = str(variable.attrs.get("standard_name"))
            if standard_name in by_standard_name:
                measures[path] = by_standard_name[standard_name]
            for term, measure in self._terms(path, cf.MEASURES).items():
                measures[measure] = Quantity.VOLUME if term == "volume" else Quantity.AREA
        return measures

    @cached_property
    def _formula_terms(self) -> set[str]:
        return {term for path in self.variables for term in self._terms(path, cf.FORMULA).values()}

    def quantity(self, path: str) -> Quantity:
        attributes = self.variables[path].attrs
        *_, modifier = ["", *cf.named_by(attributes, "standard_name")]
        if cf.has_flags(attributes) or modifier in _FLAGS:
            return Quantity.LABEL
        if modifier in _ADDING_UP:
            return _ADDING_UP[modifier]
        return self._measures.get(path, Quantity.TERM if path in self._formula_terms else Quantity.AMOUNT)

    def role(self, coordinate: str) -> Role:
        if coordinate in self._measures:
            return Role.MEASURE
        return Role.TERM if coordinate in self._formula_terms else Role.PLACE

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {path: self.variables[path].shape for path in self.members}

    def choose(self, key: str | None) -> str:
        """The path of the variable that a call means."""
        if key and key.strip("/") in self.variables:
            return key.strip("/")
        poolable = [path for path in self.members if is_poolable(self.variables[path])]
        return choose_member(f"{self.title} file", poolable or self.members, key)

    def attributes_of(self, group: str) -> dict[str, Any]:
        return cf.without_chunk_note(cf.without(self.groups.get(group, {}), "coordinates"))


def read_once(read: Callable[[Path], VariableTree], path: Path, options: ReadOptions) -> VariableTree:
    """A file's variables, which a task reads only once for all of them."""
    if options.opened is None:
        return read(path)
    tree: VariableTree | None = options.opened.get(path)
    if tree is None:
        options.opened.clear()  # A stack may have more files than can be open at once.
        tree = options.opened[path] = read(path)
    return tree
