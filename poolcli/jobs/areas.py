"""The areas of an input's cells."""

import numpy as np

from ..base.errors import PoolError
from ..formats.description import Coordinate, Description
from ..formats.grid import Grid
from ..formats.header import Array, Header
from ..formats.meaning import cf
from ..planning.layout import find
from ..planning.plan import Plan

_EARTH_RADIUS = 6_371_000.0  # In metres, as CDO takes it.
# A mean is warned of if the cells of a window differ by this share of one at the equator, or of its own largest if it
# spans all latitudes of the input.
_MUCH = 0.3


def _in_degrees(meta: Description, direction: str, rank: int) -> Coordinate | None:
    usual = ("lat", "latitude") if direction == "y" else ("lon", "longitude")
    for own in meta.coordinates:
        is_named = own.name.lower() in usual and str(own.attributes.get("units", "deg")).startswith("deg")
        is_stated = cf.direction(own.attributes) == direction and str(own.attributes.get("units")).startswith("deg")
        if (is_named or is_stated) and len(own.axes) == rank and own.values.dtype.kind in "iuf" and own.values.size:
            return own
    return None


def _edges(own: Coordinate) -> Array:
    """The two edges of each cell: its bounds, or else halfway to its neighbours."""
    if own.bounds and own.bounds.values.shape[-1] == 2:
        return own.bounds.values.astype(np.float64)
    centres = np.unwrap(own.values.astype(np.float64), period=360)
    steps = np.diff(centres) if len(centres) > 1 else np.ones(1)
    edges = np.concatenate(
        [centres[:1] - steps[0] / 2, centres[:-1] + steps[: len(centres) - 1] / 2, centres[-1:] + steps[-1] / 2]
    )
    return np.column_stack([edges[:-1], edges[1:]])


def _latitudes(meta: Description, layout: str, shape: tuple[int, ...]) -> tuple[int, Array] | None:
    """The axis of latitude, and the edges of its cells."""
    if own := _in_degrees(meta, "y", 1):
        return own.axes[0], np.clip(_edges(own), -90, 90)
    geo, axis = meta.georeference, find(layout, "H")
    if not (geo and geo.transform and axis >= 0 and not geo.transform.y_across and geo.is_geographic):
        return None
    edges = np.clip(geo.transform.y + geo.transform.y_down * np.arange(shape[axis] + 1), -90, 90)
    return axis, np.column_stack([edges[:-1], edges[1:]])


def are_unequal(meta: Description, plan: Plan) -> bool:
    if found := _latitudes(meta, plan.layout, plan.shape):
        axis, latitudes = found[0], found[1].mean(axis=1)
    elif curved := _in_degrees(meta, "y", 2):
        axis, latitudes = curved.axes[0], curved.values[:, curved.values.shape[1] // 2]
    else:
        return False
    w, sizes = plan.windows[axis], np.cos(np.radians(latitudes))
    if w.kernel == 1:
        return False
    windows = (sizes[w.reads(slice(index, index + 1))] for index in range(0, w.count, max(w.count // 64, 1)))
    return any(own.size and np.ptp(own) > _MUCH * (own.max() if w.count == 1 else 1) for own in windows)


def factors(header: Header, layout: str) -> tuple[list[Array], tuple[str, ...]]:
    """Arrays whose product is the area of each cell, and any note. On the earth it is in square metres."""
    meta, rank = header.meta, len(header.shape)

    def along(axis: int, values: Array) -> Array:
        return values.reshape(-1, *[1] * (rank - axis - 1))

    if found := _latitudes(meta, layout, header.shape):
        heights = along(found[0], _EARTH_RADIUS**2 * np.abs(np.diff(np.sin(np.radians(found[1])))))
        if across := _in_degrees(meta, "x", 1):
            widths = np.abs(np.diff(_edges(across)))
            return [
                heights,
                along(across.axes[0], np.radians(np.where((widths > 180) & (widths < 360), 360 - widths, widths))),
            ], ()
        geo = meta.georeference
        return [heights * (np.radians(geo.transform.cell_size[0]) if geo and geo.transform else 1)], ()
    steps = Grid.of(header, layout).steps
    if _in_degrees(meta, "y", 2) or not {"H", "W"} <= steps.keys() or steps["H"].unit == "deg":
        raise PoolError(
            "--weights area needs cell areas, one latitude for each row, or a spacing, and the input has none",
            "give --weights a file with the areas",
        )
    return [np.array(steps["H"].size * steps["W"].size)], (
        "all cells have the same area on the map, so they count alike",
    )
