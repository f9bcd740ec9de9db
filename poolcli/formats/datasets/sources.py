"""One variable of a file as a source, with the coordinates and attributes that lie around it."""

import math
import posixpath
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ...base.errors import PoolError, some_of
from ...planning.tiles import Region
from ..contiguous import run_shape
from ..description import Coordinate, Description, Storage
from ..header import Array, Header, require_numbers
from ..meaning import cf
from ..meaning.cf_writing import StatedPacking
from ..protocol import Source
from ..reading import View, decoding
from ..unread import with_unread
from . import xarrays
from .describing import Named, as_coordinate, describe
from .tree import VariableTree, groups_above

if TYPE_CHECKING:
    from xarray import Variable

# What a result takes over from the way in which its input is stored.
_CARRIED = ("compression", "complevel", "shuffle", "fletcher32", "unlimited_dims")


class StoredSource(Source):
    """The numbers of an array as its file has them."""

    def __init__(self, header: Header, title: str, read: Callable[[Region], Any]) -> None:
        size = np.dtype(header.dtype).itemsize
        chunks = header.meta.storage.chunks if header.meta.storage else None
        super().__init__(header, chunks or run_shape(header.shape, size), math.prod(chunks or [0]) * size)
        self._title = title
        self._read = read

    def read(self, region: Region) -> Array:
        with decoding(self._title):
            return np.asarray(self._read(region))


def carried_encoding(tree: VariableTree, path: str) -> dict[str, Any]:
    variable = tree.variables[path]
    encoding = {key: variable.encoding[key] for key in _CARRIED if key in variable.encoding}
    encoding["packing"] = StatedPacking.of(variable.dtype.itemsize, variable.attrs)
    return encoding


def _named(tree: VariableTree, path: str) -> Named:
    return Named(posixpath.basename(path), tree.variables[path])


def read_coordinate(tree: VariableTree, path: str) -> Coordinate:
    """A variable as a coordinate, which still has to be given its axes."""
    if path not in tree.coordinates:
        bounds = tree.bounds_of(path)
        edges = _named(tree, bounds) if bounds else None
        tree.coordinates[path] = as_coordinate(_named(tree, path), edges, tree.role(path))
    return tree.coordinates[path]


def _without_axes(coordinate: Coordinate) -> Coordinate:
    bounds = coordinate.bounds
    if bounds:
        bounds = bounds._replace(values=bounds.values.ravel())
    return coordinate._replace(values=coordinate.values.reshape(()), bounds=bounds)


def _coordinates_of(tree: VariableTree, path: str) -> tuple[list[Coordinate], list[str]]:
    """A variable's coordinates, and in words those that do not fit it."""
    variable = tree.variables[path]
    dimensions = xarrays.dimensions_of(variable)
    implied = [*dimensions, *cf.named_by(variable.attrs, "grid_mapping")[:1]]
    listed = cf.named_by(variable.attrs, "coordinates")
    coordinates = []
    lost = []
    for other in tree.describing(path):
        name = posixpath.basename(other)
        spanned = xarrays.dimensions_of(tree.variables[other])
        if all(dimension and dimension in dimensions for dimension in spanned):
            coordinate = read_coordinate(tree, other)
            axes = tuple(map(dimensions.index, spanned))
        elif tree.variables[other].size == 1 and set(spanned).isdisjoint(dimensions):  # It holds for every cell.
            coordinate = _without_axes(read_coordinate(tree, other))
            axes = ()
        else:
            lost.append(f"the coordinate {name}")
            continue
        coordinates.append(coordinate._replace(axes=axes, is_listed=name in listed or name not in implied))
        bounds = tree.bounds_of(other)
        if bounds and not coordinate.bounds:
            lost.append(f"the bounds {posixpath.basename(bounds)}")
    return coordinates, lost


def _passed_over(tree: VariableTree, path: str) -> list[str]:
    """In words, what a call leaves out that takes this variable for the whole file."""
    others = [*(other for other in tree.members if other != path), *tree.unread]
    return [f"the other variables ({some_of(others, 8)})"] if others else []


def _with_markers_of(group_attributes: Mapping[str, Any], variable: "Variable") -> "Variable":
    """The radar files of WDSS-II state their markers once for all variables."""
    markers = [marker for key in ("MissingData", "RangeFolded") for marker in cf.numbers_in(group_attributes.get(key))]
    if not markers or cf.FILL in variable.attrs:
        return variable
    marked = variable.copy(deep=False)
    marked.attrs = {cf.MISSING: markers, **variable.attrs}
    return marked


def open_variable(tree: VariableTree, path: str, is_whole_file: bool, keeps_groups: bool = False) -> Source:
    """A variable as a source. One without names for its dimensions gets its groups' attributes if it `keeps_groups`."""
    variable = tree.variables[path]
    if xarrays.is_text(variable):
        raise PoolError("the array holds text or lists, not numbers", "bool, integer and float arrays can be pooled")
    require_numbers(variable.dtype)
    coordinates, lost = _coordinates_of(tree, path)
    if is_whole_file:
        lost = _passed_over(tree, path) + lost
    group_attributes: dict[str, Any] = {}
    for group in reversed(groups_above(path)):
        group_attributes |= tree.attributes_of(group)

    encoding = variable.encoding
    chunks = xarrays.chunks_of(variable)
    is_in_dataset = keeps_groups or (variable.ndim > 0 and all(xarrays.dimensions_of(variable)))
    meta = Description(
        name=posixpath.basename(path),
        group_attributes=group_attributes if is_in_dataset else None,
        storage=Storage(encoding.get("zarr_format", 3), chunks, encoding.get("shards")) if chunks else None,
        compressed=bool(encoding.get("compression")) or "zarr_format" in encoding,
        encoding=carried_encoding(tree, path),
        lost=tuple(lost),
    )
    if not is_in_dataset:
        meta = with_unread(meta, group_attributes, "group's attribute")
    stored = Header(variable.shape, variable.dtype.name, meta=meta)
    header, decode = describe(stored, _with_markers_of(group_attributes, variable), coordinates)
    return View(StoredSource(stored, tree.title, partial(xarrays.read, variable)), header, decode)
