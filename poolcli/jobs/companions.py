"""An array that goes with an input cell by cell: its weights, or its labels."""

import math
from collections.abc import Sequence

import numpy as np

from ..base.errors import PoolError
from ..base.notation import show_shape
from ..base.units import Length
from ..formats.header import Array, Header
from ..formats.meaning import grids
from ..formats.protocol import Source
from ..planning.layout import spacing_roles
from ..planning.tiles import Region, shape_of

_SLACK = 0.01  # Of a cell.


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
    """Refuse a companion that says that it lies elsewhere. One that says nothing is trusted."""
    way_out = "resample them to the grid of the input"
    theirs = {other.name: other for other in image.meta.coordinates}
    for mine in own.meta.coordinates:
        other = theirs.get(mine.name)
        if (
            other
            and mine.values.ndim == 1
            and mine.values.shape == other.values.shape
            and other.values.dtype.kind in "iuf"
        ):
            slack = _SLACK * np.abs(np.diff(other.values.astype(np.float64))).min(initial=math.inf)
            if mine.values.dtype.kind not in "iuf" or not np.allclose(
                mine.values, other.values, 0, slack, equal_nan=True
            ):
                raise PoolError(f"the {what} have other values of the coordinate {mine.name}", way_out)
    own, image = grids.as_grid(own), grids.as_grid(image)
    first, second = own.meta.georeference, image.meta.georeference
    if first and second:
        if first.wkt and second.wkt and first.system != second.system and first.crs != second.crs:
            raise PoolError(f"the {what} have another georeference: {first.crs}, and not {second.crs}", way_out)
        if (a := first.transform) and (b := second.transform):
            side = max(image.shape)
            corners = ((a.at(*corner), b.at(*corner)) for corner in ((0, 0), (side, 0), (0, side)))
            if any(math.hypot(p.x - q.x, p.y - q.y) > _SLACK * min(b.cell_size) for p, q in corners):
                raise PoolError(
                    f"the {what} have another georeference: the transform {tuple(a)}, and not {tuple(b)}", way_out
                )
    roles, own_roles = spacing_roles(layout), spacing_roles(own.axes or "")
    for role, axis in zip(own_roles, places, strict=False):
        one, two = own.meta.spacing.get(role), None if axis is None else image.meta.spacing.get(roles[axis])
        if not (one and two) or (one.step == 1 and not one.is_placed and not Length.of(1, one.unit).unit):
            continue
        size, wanted = Length.of(one.step, one.unit), Length.of(two.step, two.unit)
        ratio = size.over(wanted) if wanted.unit else size.size / wanted.size
        if not (ratio and math.isclose(ratio, 1, rel_tol=_SLACK / 10)) and wanted != (1, None):
            raise PoolError(
                f"the {what} have another spacing on {layout[axis or 0]}: {size}, and not {wanted}", way_out
            )
        if one.is_placed and two.is_placed and abs(one.origin / one.step - two.origin / two.step) > 0.5:
            raise PoolError(f"the {what} have another position on {layout[axis or 0]}", way_out)
    _require_same_world(what, own, image)


def _require_same_world(what: str, own: Header, image: Header) -> None:
    first, second = own.meta.world, image.meta.world
    if first and second and first.affine and second.affine and not np.allclose(first.affine, second.affine, 1e-4, 1e-3):
        raise PoolError(f"the {what} have another orientation or position", "resample them to the grid of the input")


class Aligned(Source):
    """A companion as if it had the input's shape. It is read once for all the axes that it lacks."""

    def __init__(self, stored: Source, shape: tuple[int, ...], places: Sequence[int | None]) -> None:
        self._stored, self._places = stored, places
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
