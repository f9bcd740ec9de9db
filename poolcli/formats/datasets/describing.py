"""The header of one of xarray's variables, whether it came from a file or from the caller."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ...planning.layout import letters_for
from ...planning.variables import Outline, Quantity
from ..description import Bounds, Coordinate, Role
from ..header import Array, Header
from ..meaning import cf
from ..meaning.cf_values import Decoding, with_meaning
from .xarrays import Dimensions, dimensions_of, read

if TYPE_CHECKING:
    from xarray import Variable

_NO_ANGLE = 999  # Files often leave the marker of a missing latitude or longitude unstated.


class Named(NamedTuple):
    """A variable with its name, which xarray keeps apart from it."""

    name: str
    variable: "Variable"


def _with_nan_for_markers(values: Array, attributes: Mapping[str, Any]) -> Array:
    if values.dtype.kind not in "iuf":
        return values
    markers = np.array([value for key in (cf.FILL, cf.MISSING) for value in cf.numbers_in(attributes.get(key))])
    missing = np.isin(values, markers.astype(values.dtype) if values.dtype.kind == "f" else markers)
    if values.dtype.kind == "f" and cf.is_geographic(attributes) and cf.FACTOR not in attributes:
        missing |= np.abs(values) >= _NO_ANGLE
    return np.where(missing, np.nan, values) if missing.any() else values


def _bounds(edges: Named, coordinate: "Variable") -> Bounds | None:
    """A coordinate's bounds, if they have its dimensions and one more."""
    dimensions = dimensions_of(edges.variable)
    if not dimensions or dimensions[:-1] != dimensions_of(coordinate):
        return None
    key = next((key for key in cf.BOUNDS if coordinate.attrs.get(key)), cf.BOUNDS[0])
    attributes = cf.without(edges.variable.attrs, cf.FILL, cf.MISSING, "coordinates")
    return Bounds(edges.name, str(dimensions[-1]), read(edges.variable), attributes, key)


def as_coordinate(centres: Named, edges: Named | None, role: Role) -> Coordinate:
    """A variable as a coordinate, which still has to be given its axes."""
    variable = centres.variable
    values = _with_nan_for_markers(read(variable), variable.attrs)
    attributes = cf.without(cf.without_chunk_note(variable.attrs), cf.FILL, cf.MISSING, *cf.BOUNDS, "coordinates")
    return Coordinate(centres.name, (), values, attributes, _bounds(edges, variable) if edges else None, role=role)


def _layout(dimensions: Dimensions, coordinates: Sequence[Coordinate]) -> str | None:
    """What the dimensions mean, by their coordinates or else by their names."""
    words = list(dimensions)
    for coordinate in coordinates:
        if len(coordinate.axes) == 1 and coordinate.name == dimensions[coordinate.axes[0]]:
            words[coordinate.axes[0]] = cf.direction(coordinate.attributes) or coordinate.name
    curved_planes = [
        coordinate.axes[-2:]
        for coordinate in coordinates
        if len(coordinate.axes) >= 2 and cf.direction(coordinate.attributes) in ("x", "y")
    ]
    # Stations or buoys that have a place at each time make no map.
    letters = letters_for(words, needs_plane=False) or ""
    curved_planes = [plane for plane in curved_planes if all(letters[axis] != "T" for axis in plane)]
    if curved_planes and not letters_for(words):
        down, across = curved_planes[0]
        words[down] = "y"
        words[across] = "x"
    return letters_for(words)


def describe(
    stored: Header, variable: "Variable", coordinates: Sequence[Coordinate], marks_nan: bool = False
) -> tuple[Header, Decoding]:
    """A variable's header, and the function that its values must pass through.

    `stored` has its shape and dtype, and what only its file or its Dataset can say.
    """
    dimensions = dimensions_of(variable)
    meta = replace(stored.meta, axis_names=dimensions if any(dimensions) else None, coordinates=coordinates)
    header = replace(stored, axes=_layout(dimensions, coordinates), meta=meta)
    return with_meaning(header, variable.attrs, marks_nan)


def outline(variable: "Variable", header: Header, quantity: Quantity) -> Outline:
    return Outline(
        dimensions=tuple(name or f"dim_{axis}" for axis, name in enumerate(dimensions_of(variable))),
        shape=header.shape,
        layout=header.axes,
        quantity=quantity,
        horizontal=header.traits.horizontal,
    )
