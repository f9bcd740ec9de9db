"""Where the cells of a result lie, by the coordinates of its input."""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np

from ..formats.description import Bounds, Coordinate
from ..formats.header import Array
from ..formats.meaning.grids import even
from ..planning.windows import Horizontal, Windows

_LONGITUDES = ("lon", "longitude", "nav_lon", "xlong")


def _period(own: Coordinate) -> float | None:
    """A full turn in stored numbers, for a longitude."""
    said = own.attributes
    is_east = str(said.get("units", "")).lower().replace("_", "").startswith(("degreee", "degreese"))
    if not (is_east or own.name.lower() in _LONGITUDES or "longitude" in str(said.get("standard_name"))):
        return None
    return 360 / abs(float(np.ravel(said.get("scale_factor", 1))[0]))  # type: ignore[arg-type]


def _shortest(steps: Array, period: float | None) -> Array:
    """Steps of more than half a turn cross the date line."""
    return np.where(np.abs(steps) > period / 2, steps - period * np.rint(steps / period), steps) if period else steps


def _split_edges(w: Windows) -> Array:
    edges: Array = np.minimum(np.arange(w.count + 1) * w.grid[0], w.length)
    return edges


def _tidied(values: Array) -> Array:
    """Splitting leaves noise in the last digits, which would keep people from selecting by a round number."""
    if values.dtype.kind != "f" or not (largest := np.nanmax(np.abs(values))):
        return values
    return values.round(13 - int(np.ceil(np.log10(largest))))


def _centres(w: Windows, stays_even: bool) -> Array:
    """In cells of the input. Unless the axis stays even, a partial last window counts only with its real cells."""
    size, edge = w.grid
    centres: Array = edge + size * (np.arange(w.count) + 0.5) - 0.5
    if stays_even and not w.is_padded:
        return centres
    if w.cell:
        edges = _split_edges(w)
        middles: Array = (edges[:-1] + edges[1:]) / 2 - 0.5
        return middles
    if w.overhang and (taps := w.real_taps(w.count - 1)):
        centres[-1] = (taps[0] + taps[-1]) / 2
    return np.clip(centres, 0, w.length - 1)


def _at_centres(values: Array, axis: int, w: Windows, period: float | None, stays_even: bool) -> Array:
    centres = _centres(w, stays_even)
    # A part of an outer cell can lie beyond that cell's centre.
    first = np.clip(np.floor(centres), 0, w.length - 1) - ((centres > w.length - 1) & (w.length > 1))
    second = np.minimum(first + (centres != first), w.length - 1)
    before, after = (values.take(cells.astype(int), axis) for cells in (first, second))
    beyond = (centres - first).reshape(-1, *[1] * (values.ndim - axis - 1))
    # Integers stay integers where they can, since a float cannot hold a date in nanoseconds exactly.
    wide = np.int64 if values.dtype.kind in "iu" else np.float64
    moves = _shortest(after.astype(wide) - before.astype(wide), period) * beyond
    is_whole = wide is np.int64 and (moves == np.rint(moves)).all()
    moved: Array = before.astype(wide) + (moves.astype(wide) if is_whole else moves)
    return moved


def _sides(corners: Array, period: float | None) -> list[tuple[int, ...]]:
    """For each corner of a cell, whether it lies towards the last cell on each axis. Files order them in any way."""
    rank = corners.ndim - 1
    middle = corners[tuple(slice(max(n // 2 - 4, 0), n // 2 + 4) for n in corners.shape[:-1])].astype(np.float64)
    middle = _shortest(middle - middle.flat[0], period)
    centres = middle.mean(axis=-1)
    steps = np.array([np.diff(centres, axis=a).mean() if centres.shape[a] > 1 else 0 for a in range(rank)])
    outward = (middle - centres[..., None]).reshape(-1, corners.shape[-1]).mean(axis=0)
    choices = list(itertools.product((0, 1), repeat=rank))
    return [min(choices, key=lambda side: abs((np.array(side) - 0.5) @ steps - way)) for way in outward]


def _split(bounds: Bounds, w: Windows, sides: Sequence[tuple[int, ...]], period: float | None) -> Bounds:
    edges, low = _split_edges(w), int(sides[0] != (0,))
    cells = np.minimum(edges.astype(int), w.length - 1)
    starts, ends = (bounds.values[cells, side].astype(np.float64) for side in (low, 1 - low))
    places = _tidied(starts + _shortest(ends - starts, period) * (edges - cells))
    return bounds._replace(values=np.column_stack([places[:-1], places[1:]])[:, [low, 1 - low]])


def _outer(bounds: Bounds, windows: Sequence[Windows], period: float | None) -> Bounds | None:
    if bounds.values.shape[-1] != 2 ** len(windows) or bounds.values.dtype.kind not in "iuf":
        return None
    if len(windows) == 1 and windows[0].adaptive:
        return _split(bounds, windows[0], _sides(bounds.values, period), period)
    if any(w.cell for w in windows):
        return None
    reads = [[w.reads(slice(i, i + 1)) for i in range(w.count)] for w in windows]
    ends = [
        np.clip([(part.start, part.stop - 1) for part in parts], 0, w.length - 1)
        for w, parts in zip(windows, reads, strict=True)
    ]
    corners = [
        bounds.values[(*np.ix_(*(own[:, last] for own, last in zip(ends, side, strict=True))), corner)]
        for corner, side in enumerate(_sides(bounds.values, period))
    ]
    return bounds._replace(values=np.stack(corners, axis=-1))


def moved(old: Coordinate, windows: Sequence[Windows], horizontal: Sequence[Horizontal]) -> Coordinate | None:
    """The coordinate at the centres of the windows. None if nothing lies between its values, as with names or codes."""
    own, values, period = [windows[axis] for axis in old.axes], old.values, _period(old)
    if all(w.is_identity for w in own):
        return old
    if values.dtype.kind not in "iuf" or not values.size:
        return None
    if values.ndim == 1 and not str(old.attributes.get("units", "")).startswith("degree"):
        steps = _shortest(np.diff(values.astype(np.float64)), period)
        if not ((steps >= 0).all() or (steps <= 0).all()):
            return None
    # GDAL places only an even axis, so that of a map stays even through a partial window.
    stays_even = any(old.axes == (side.axis,) and side.holds(own[0]) for side in horizontal) and bool(even(old))
    for axis, w in enumerate(own):
        values = values if w.is_identity else _at_centres(values, axis, w, period, stays_even)
    if (
        period and not stays_even and np.nanmax(old.values) - float(np.nanmin(old.values)) <= period
    ):  # Stay within the input's turn.
        low = -period / 2 if np.nanmin(old.values) < 0 else 0
        if np.nanmin(old.values) >= low and np.nanmax(old.values) <= low + period:
            values = np.where((values < low) | (values > low + period), (values - low) % period + low, values)
    values = _tidied(values) if any(w.cell for w in own) else values
    return old._replace(values=values, bounds=old.bounds and _outer(old.bounds, own, period))


def within_box(old: Coordinate, spans: Mapping[int, tuple[float, float, int]]) -> Coordinate | None:
    """The coordinate of a crop. For each axis of the box, `spans` has the size of a bin, the edge and the bins."""
    values, bounds = old.values, old.bounds
    for place, axis in enumerate(old.axes):
        if axis not in spans:
            continue
        size, edge, bins = spans[axis]
        length = values.shape[place]
        if size == 1 and edge == int(edge) and 0 <= edge <= length - bins:
            cells = np.arange(bins) + int(edge)
            values = values.take(cells, place)
            bounds = bounds and bounds._replace(values=bounds.values.take(cells, place))
            continue
        if values.dtype.kind not in "iuf" or length < 2:
            return None
        centres = edge + size * (np.arange(bins) + 0.5) - 0.5
        first = np.clip(np.floor(centres), 0, length - 2).astype(int)
        before, after = (values.take(cells, place).astype(np.float64) for cells in (first, first + 1))
        beyond = (centres - first).reshape(-1, *[1] * (values.ndim - place - 1))
        values, bounds = before + _shortest(after - before, _period(old)) * beyond, None
    return old._replace(values=values, bounds=bounds)
