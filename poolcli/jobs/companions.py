"""An array that goes with an input cell by cell: its weights, or its labels."""

from collections.abc import Sequence

import numpy as np

from ..base.errors import PoolError
from ..base.notation import show_shape
from ..formats.grid import Grid
from ..formats.header import Array, Header
from ..formats.protocol import Source
from ..formats.rows import in_order_of
from ..planning.layout import spacing_roles
from ..planning.tiles import Region, shape_of


def places_of(what: str, own: Header, image: Header, layout: str, choices: Sequence[Sequence[int]]) -> list[int | None]:
    """The input's axis for each axis of a companion, or None for one of size 1. The `choices` are tried in turn."""
    real = [axis for axis, size in enumerate(own.shape) if size != 1]
    names, theirs, roles = own.meta.axis_names, image.meta.axis_names or (), spacing_roles(layout)
    own_roles = spacing_roles(own.axes or "")
    if names and all(names[axis] and names[axis] in theirs for axis in real):
        options = [[theirs.index(names[axis]) for axis in real]]
    elif names and own.axes and all(own_roles[axis] in roles for axis in real):
        options = [[roles.index(own_roles[axis]) for axis in real]]
    else:
        options = []
    # Masks often call their pages channels, so that name is not trusted.
    if not options or ("C" in own_roles and own.meta.group_attributes is None):
        options += [[axis for axis in choice if image.shape[axis] != 1] for choice in choices]
    for option in options:
        if [image.shape[axis] for axis in option] == [own.shape[axis] for axis in real]:
            found = dict(zip(real, option, strict=True))
            return [found.get(axis) for axis in range(len(own.shape))]
    raise PoolError(
        f"the {what} have another shape: they are {show_shape(own.shape)}{f' ({own.axes})' if own.axes else ''}, "
        f"but the input is {show_shape(image.shape)} ({layout})"
    )


def require_same_grid(what: str, own: Header, image: Header, layout: str, places: Sequence[int | None]) -> None:
    """Refuse a companion that says that it lies elsewhere."""
    if difference := Grid.of(own).difference(Grid.of(image, layout), places):
        raise PoolError(f"the {what} have {difference}", "resample them to the grid of the input")


class Aligned(Source):
    """A companion as if it had the input's shape. It is read once for all the axes that it lacks."""

    def __init__(self, stored: Source, image: Header, places: Sequence[int | None]) -> None:
        self._stored, self._places, shape = in_order_of(image, stored), places, image.shape
        grain = dict(zip(places, stored.chunks or [1] * len(places), strict=True))
        header = Header(shape, stored.header.dtype, meta=stored.header.meta)
        super().__init__(header, tuple(grain.get(axis, 1) for axis in range(len(shape))), stored.least_bytes)

    def read_once(self, region: Region) -> Array:
        """With a size of 1 on the axes that it lacks."""
        values = self._stored.read(tuple(slice(0, 1) if axis is None else region[axis] for axis in self._places))
        order = np.argsort([-1 if axis is None else axis for axis in self._places], kind="stable")
        return values.transpose(order).reshape(
            [size if axis in self._places else 1 for axis, size in enumerate(shape_of(region))]
        )

    def read(self, region: Region) -> Array:
        return np.broadcast_to(np.asarray(self.read_once(region)), shape_of(region))
