"""Arrays that say where the cells of another lie, but are no coordinates of CF. They move with that one's grid."""

from collections.abc import Mapping, Sequence
from enum import Enum, auto
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..description import AxisChange
from ..header import Array
from . import xarrays

if TYPE_CHECKING:
    from xarray import Variable

FOLLOWS = "follows"  # The key of a `Follower` in a variable's encoding.


class Holds(Enum):
    PLACES = auto()  # The centre of each cell, all their edges, or only the first two centres.
    STEP = auto()  # The size of a cell.
    POINT = auto()  # A place, counted in cells from the first edge.
    UNMOVABLE = auto()  # What is void on another grid, such as the uncertainty of each cell.


class Follower(NamedTuple):
    leader: str  # The path of the array that it describes.
    axes: tuple[int, ...]  # Those of the leader, counted from its end, since a stack adds one in front.
    holds: Holds = Holds.PLACES


def _places(values: Array, axis: int, change: AxisChange) -> Array:
    length = values.shape[axis]
    if length == change.length + 1:
        places = change.edge + change.size * np.arange(change.new_length + 1)
    else:
        count = change.new_length if length == change.length else length
        places = change.edge + change.size * (np.arange(count) + 0.5) - 0.5
    if values.dtype.kind not in "iuf" or length < 2:
        return values.take(places.clip(0, length - 1).astype(int), axis)
    first = np.floor(places).clip(0, length - 2).astype(int)
    before, after = (values.take(cells, axis).astype(np.float64) for cells in (first, first + 1))
    moved: Array = before + (after - before) * (places - first).reshape(-1, *[1] * (values.ndim - axis - 1))
    return moved


def _moved(values: Array, holds: Holds, changes: Sequence[AxisChange]) -> Array:
    moved = values
    for axis, change in enumerate(changes):
        if holds is Holds.STEP:
            moved = moved * np.float64(change.size)
        elif holds is Holds.POINT:
            moved = (moved - np.float64(change.edge)) / change.size
        elif not change.is_identity:
            moved = _places(moved, axis, change)
    keeps_dtype = values.dtype.kind not in "iu" or (moved == np.rint(moved)).all()
    return np.asarray(moved, values.dtype if keeps_dtype else None)


def followed(variable: "Variable", changes_by_path: Mapping[str, Sequence[AxisChange]]) -> "Variable | None":
    """A variable beside results with these grids. None if it no longer holds."""
    follower: Follower | None = variable.encoding.get(FOLLOWS)
    if follower is None or follower.leader not in changes_by_path:
        return variable
    if not changes_by_path[follower.leader]:  # The crops of several boxes have no one grid.
        return None
    changes = [changes_by_path[follower.leader][axis] for axis in follower.axes]
    if all(change.is_identity for change in changes):
        return variable
    if follower.holds is Holds.UNMOVABLE:
        return None
    values = _moved(xarrays.read(variable), follower.holds, changes)
    return xarrays.new_variable(xarrays.dimensions_of(variable), values, variable.attrs)
