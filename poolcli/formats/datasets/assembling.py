"""A dataset's result: its pooled variables, and all the others in their old places, moved or as they were."""

import posixpath
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..description import Bounds, Coordinate
from ..header import Header
from ..meaning import cf
from .sources import carried_encoding, read_coordinate
from .tree import VariableTree
from .xarrays import dimensions_of, is_poolable, new_variable

if TYPE_CHECKING:
    from xarray import Variable

_LINKS = ("coordinates", *cf.BOUNDS)  # A description has these as structure, and not among its attributes.
_MARKERS = (cf.FILL, cf.MISSING)


class NewGrid(NamedTuple):
    """What a call does to the dimensions of a dataset."""

    changed: Collection[str]
    faces: Mapping[str, Sequence[int]]  # The indices that stay of each staggered dimension.
    move: Callable[[Coordinate, Sequence[str]], Coordinate | None]  # For a coordinate along these dimensions.

    def keeps(self, variable: "Variable") -> bool:
        return not any(name in self.changed for name in variable.dims)

    def copy_of(self, variable: "Variable") -> "Variable | None":
        """A variable without pooled dimensions, at the faces that stay."""
        faces = {name: list(self.faces[name]) for name in map(str, variable.dims) if name in self.faces}
        if any(name in self.changed and name not in faces for name in variable.dims):
            return None
        return variable.isel(faces) if faces else variable


def in_order_of_change(results: Mapping[str, Header]) -> list[str]:
    """A grid mapping that several variables share has the transform of the last, which has all axes of the grid."""
    return sorted(results, key=lambda key: sum(not change.is_identity for change in results[key].meta.changes))


def other_coordinates(tree: VariableTree, carried: Collection[str], grid: NewGrid) -> list[str]:
    """The coordinates on the changed grid that no result has carried, such as those of a model's other points."""
    passed_over = {*carried, *tree.members, *filter(None, map(tree.bounds_of, tree.variables))}
    return [
        path
        for path, variable in tree.variables.items()
        if path not in passed_over and is_poolable(variable) and not grid.keeps(variable)
    ]


def _links(variable: "Variable") -> dict[str, Any]:
    return {key: value for key, value in variable.attrs.items() if key in _LINKS}


def with_links(header: Header, variable: "Variable") -> Header:
    """A result that names its coordinates in the words of its input, and has its empty unit if it had one."""
    meta = header.meta
    attributes = {**meta.attributes, **_links(variable)}
    if str(variable.attrs.get(cf.UNIT)) == "":
        attributes[cf.UNIT] = ""
    coordinates = [coordinate._replace(is_listed=False) for coordinate in meta.coordinates]
    return replace(header, meta=replace(meta, coordinates=coordinates, attributes=attributes))


def with_attributes(variable: "Variable", attributes: Mapping[str, Any]) -> "Variable":
    """The same values with other attributes. The given variable stays as it is."""
    twin = variable.copy(deep=False)
    twin.attrs = attributes
    return twin


def _stored(tree: VariableTree, path: str, new: Coordinate | Bounds, is_unchanged: bool) -> "Variable":
    """A coordinate or its bounds, with the links and markers that it had."""
    old = tree.variables[path]
    if is_unchanged:  # The attributes of a grid mapping may have moved even so.
        kept = [key for key in old.attrs if key in (*new.attributes, *_LINKS, *_MARKERS)]
        return with_attributes(old, {key: new.attributes.get(key, old.attrs[key]) for key in kept})
    values = new.values
    attributes = {**new.attributes, **_links(old)}
    for key in _MARKERS:
        markers = np.array(cf.numbers_in(old.attrs.get(key)) if old.dtype.kind in "iuf" else ())
        if markers.size and (values.dtype.kind == "f" or np.isfinite(markers).all()):
            attributes[key] = markers.astype(values.dtype).squeeze()[()]
            values = np.where(np.isnan(values), np.ravel(attributes[key])[0], values)
    return new_variable(dimensions_of(old), values, attributes, carried_encoding(tree, path))


def coordinate_variables(tree: VariableTree, results: Mapping[str, Header], grid: NewGrid) -> dict[str, "Variable"]:
    """The coordinates of the results and their bounds, at the paths that they had."""
    coordinates: dict[str, Coordinate] = {}
    for key in in_order_of_change(results):
        paths = {posixpath.basename(path): path for path in reversed(tree.describing(key))}
        coordinates |= {paths[coordinate.name]: coordinate for coordinate in results[key].meta.coordinates}
    for path in other_coordinates(tree, coordinates, grid):
        moved = grid.move(read_coordinate(tree, path), list(map(str, tree.variables[path].dims)))
        if moved:
            coordinates[path] = moved._replace(attributes=cf.without(moved.attributes, *cf.SUMMARIES))
    variables = {}
    for path, coordinate in coordinates.items():
        is_unchanged = grid.keeps(tree.variables[path])
        variables[path] = _stored(tree, path, coordinate, is_unchanged)
        bounds = tree.bounds_of(path)
        has_new_link = not (bounds or is_unchanged)
        if bounds and coordinate.bounds:
            has_new_link = coordinate.bounds.key == "climatology" and not is_unchanged
            variables[bounds] = _stored(tree, bounds, coordinate.bounds, is_unchanged)
        elif coordinate.bounds:  # Periods have bounds, whether or not their steps had.
            bounds = posixpath.join(posixpath.dirname(path), coordinate.bounds.name)
            dimensions = [*dimensions_of(variables[path]), coordinate.bounds.dimension]
            variables[bounds] = new_variable(dimensions, coordinate.bounds.values, {})
        if coordinate.bounds and has_new_link:
            link = {coordinate.bounds.key: coordinate.bounds.name}
            variables[path] = with_attributes(variables[path], cf.without(variables[path].attrs, *cf.BOUNDS) | link)
    return variables


def without_broken_links(attributes: Mapping[str, Any], is_gone: Callable[[str], bool]) -> Mapping[str, Any]:
    """Attributes that no longer name the variables which the result has lost."""
    mended = dict(attributes)
    for key in attributes.keys() & {*_LINKS, "edges", cf.ANCILLARY, cf.MEASURES}:
        if key == cf.MEASURES:
            entries = {f"{term}: {name}": name for term, name in cf.terms_in(attributes, key).items()}
        else:
            entries = {name: name for name in cf.named_by(attributes, key)}
        kept = [entry for entry, name in entries.items() if not is_gone(name)]
        if entries and not kept:
            del mended[key]
        elif len(kept) < len(entries):
            mended[key] = " ".join(kept)
    return mended
