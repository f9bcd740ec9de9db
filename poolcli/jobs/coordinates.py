"""Where the cells of a result lie, by the coordinates of its input."""

import itertools
import math
from collections.abc import Mapping, Sequence

import numpy as np

from ..formats.description import Bounds, Coordinate, Role
from ..formats.header import Array
from ..formats.meaning import cf
from ..formats.meaning.directions import full_turn
from ..formats.meaning.grids import even
from ..planning.windows import Horizontal, Listed, Windows

_ROUND_THE_CIRCLE = "lon longitude nav_lon lon_rho lon_u lon_v lon_psi xlong xlong_m xlong_u xlong_v azimuth".split()
_MOST_COMPARED = 64  # The cells on each axis whose corners are compared with their neighbours'.

Side = tuple[int, ...]  # For each axis, 1 if a corner lies towards the last cell.
_CF_SIDES: dict[int, list[Side]] = {1: [(0,), (1,)], 2: [(0, 0), (0, 1), (1, 1), (1, 0)]}


def _period(coordinate: Coordinate) -> float | None:
    """A full turn in stored numbers, for a longitude or a direction."""
    attributes = coordinate.attributes
    is_called_so = coordinate.name.lower() in _ROUND_THE_CIRCLE
    turn = full_turn("longitude" if is_called_so else attributes.get("standard_name"), attributes.get(cf.UNIT))
    if not turn:
        return None
    period = turn / abs(cf.numbers_in(attributes.get(cf.FACTOR, 1))[0])
    is_pair = coordinate.bounds and coordinate.values.shape == (2,)
    if is_pair and 0.5 <= np.ptp(coordinate.values.astype(float)) / period < 0.75:
        return None  # The cells lie far apart, and their middle must lie within their outer bounds.
    return period


def _shortest(steps: Array, period: float | None) -> Array:
    """Steps of more than half a turn cross the date line."""
    return np.where(np.abs(steps) > period / 2, steps - period * np.rint(steps / period), steps) if period else steps


def _split_edges(w: Windows) -> Array:
    if w.listed:
        return np.asarray(np.clip(np.array(w.listed.edges) / w.listed.parts, 0, w.length))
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
    if w.cell or w.listed:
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


def _gaps(corners: Array, axis: int, period: float | None) -> Array:
    """How far each corner of a cell typically lies from each corner of the next cell on an axis."""
    lengths = [length - (other == axis) for other, length in enumerate(corners.shape[:-1])]
    cells = [np.unique(np.linspace(0, length - 1, min(length, _MOST_COMPARED)).astype(int)) for length in lengths]
    following = [indices + (other == axis) for other, indices in enumerate(cells)]
    here, there = (corners[np.ix_(*each)].reshape(-1, corners.shape[-1]).astype(float) for each in (cells, following))
    gaps = np.abs(_shortest(there[:, None, :] - here[:, :, None], period))
    widest = gaps.max(axis=(1, 2), keepdims=True, initial=0)
    # Each pair of cells has the same say, so those at a pole or with a fill value cannot outweigh the others.
    with np.errstate(invalid="ignore"):
        return np.asarray(np.nansum(gaps / widest, axis=0))


def _sides(corners: Array, period: float | None) -> Sequence[Side]:
    """The side of each corner. Files order them in any way, so it is the order in which neighbours meet best.

    Where several orders fit alike, as on a straight grid, they give the same bounds.
    """
    rank = corners.ndim - 1
    gaps = [_gaps(corners, axis, period) for axis in range(rank)]

    def misfit(sides: Sequence[Side]) -> float:
        total = 0.0
        for axis, (corner, side) in itertools.product(range(rank), enumerate(sides)):
            if side[axis]:
                total += gaps[axis][corner, sides.index((*side[:axis], 0, *side[axis + 1 :]))]
        return round(total, 6)

    return min(itertools.permutations(_CF_SIDES[rank]), key=misfit)


def _ends(w: Windows, is_last: int) -> tuple[Array, Array]:
    """The cell in which each window begins or ends, and how far through that cell it does so."""
    if w.adaptive:
        edges = _split_edges(w)[is_last : w.count + is_last]
        cells = np.clip(np.ceil(edges) - 1 if is_last else np.floor(edges), 0, w.length - 1)
        return cells.astype(int), edges - cells
    reads = (w.reads(slice(index, index + 1)) for index in range(w.count))
    cells = np.clip([part.stop - 1 if is_last else part.start for part in reads], 0, w.length - 1)
    return cells, np.full(w.count, is_last)


def _corner(old: Mapping[Side, Array], side: Side, windows: Sequence[Windows], period: float | None) -> Array:
    """One corner of each window. Where that lies within a cell, it lies between the corners of that cell."""
    cells, shares = zip(*map(_ends, windows, side), strict=True)
    nearest: Array = old[side][np.ix_(*cells)]
    if not any(w.adaptive for w in windows):
        return nearest
    corner = nearest.astype(np.float64)
    for other, values in old.items():
        nearness = (share if is_last else 1 - share for share, is_last in zip(shares, other, strict=True))
        corner += math.prod(np.ix_(*nearness)) * _shortest(values[np.ix_(*cells)] - nearest.astype(np.float64), period)
    return _tidied(corner)


def _outer(bounds: Bounds, windows: Sequence[Windows], period: float | None) -> Bounds | None:
    """The bounds of the windows. None unless the old ones are the ends of intervals or the corners of a grid."""
    if bounds.values.shape[-1] != len(_CF_SIDES.get(len(windows), ())) or bounds.values.dtype.kind not in "iuf":
        return None
    old = dict(zip(_sides(bounds.values, period), np.moveaxis(bounds.values, -1, 0), strict=True))
    return bounds._replace(values=np.stack([_corner(old, side, windows, period) for side in old], axis=-1))


def _totals(values: Array, windows: Sequence[Windows]) -> Array:
    """The sum of each window's values, without NaN."""
    for axis, w in enumerate(windows):
        if not w.is_identity:
            values = np.stack([np.nansum(values.take(w.real_taps(i), axis), axis) for i in range(w.count)], axis)
    return values


def _of_known_cells(values: Array, windows: Sequence[Windows], period: float | None) -> Array:
    """The middle of those cells of each window that have a place. At the rim of the earth's disc, only some do."""
    known = _totals(~np.isnan(values), windows)
    if period:
        arrows = _totals(np.exp(1j * math.tau / period * values.astype(float)), windows)
        return np.where(known, np.angle(arrows) * period / math.tau, np.nan)
    return np.where(known, _totals(values.astype(float), windows) / np.maximum(known, 1), np.nan)


def _within_turn(values: Array, old: Array, period: float) -> Array:
    """Angles that count from 0, or both ways from it, if the old ones did."""
    least, most = np.fmin.reduce(old, None), np.fmax.reduce(old, None)
    low = -period / 2 if least < 0 else 0
    if not low <= least <= most <= low + period:
        return values
    return np.where((values < low) | (values > low + period), (values - low) % period + low, values)


def _has_values_between(coordinate: Coordinate, period: float | None) -> bool:
    """Numbers that neither rise nor fall are taken for codes, unless they are angles or floats with a unit."""
    values = coordinate.values
    is_measured = values.dtype.kind == "f" and str(coordinate.attributes.get(cf.UNIT, "")) not in ("", "1")
    if values.ndim > 1 or period or is_measured or coordinate.role is Role.TERM:
        return True
    steps = np.diff(values.astype(np.float64))
    return bool((steps >= 0).all() or (steps <= 0).all())


def _as_listed(old: Coordinate, listed: Listed) -> Coordinate:
    """A period always gets bounds, since nothing else says how long it is."""
    bounds = old.bounds
    if listed.fullness and not bounds:
        bounds = Bounds(f"{old.name}_bnds", "bnds", np.empty(0), {}, "bounds")
    if bounds:
        if cf.UNIT in bounds.attributes:
            bounds = bounds._replace(attributes={**bounds.attributes, cf.UNIT: old.attributes.get(cf.UNIT, "")})
        bounds = bounds._replace(values=np.array(listed.bounds), key="climatology" if listed.is_cycle else bounds.key)
    attributes = cf.without(old.attributes, *cf.BOUNDS, cf.FACTOR, cf.OFFSET)
    return old._replace(values=np.array(listed.centres), attributes=attributes, bounds=bounds)


def moved(old: Coordinate, windows: Sequence[Windows], horizontal: Sequence[Horizontal]) -> Coordinate | None:
    """The coordinate at the centres of the windows. None if nothing lies between its values."""
    along = [windows[axis] for axis in old.axes]
    if all(w.is_identity for w in along):
        return old
    if old.values.dtype.kind not in "iuf" or not old.values.size:
        return None
    if len(along) == 1 and along[0].listed and along[0].listed.coordinate == old.name:
        return _as_listed(old, along[0].listed)
    splits_cells = any(w.parts > 1 for w in along)
    if old.role is Role.MEASURE:
        return None if splits_cells else old._replace(values=_totals(old.values, along))
    period = _period(old)
    if not _has_values_between(old, period):
        return None
    # GDAL places only an even axis, so that of a map stays even through a partial window.
    stays_even = any(old.axes == (side.axis,) and side.holds(along[0]) for side in horizontal) and bool(even(old))
    values = old.values
    for axis, w in enumerate(along):
        if not w.is_identity:
            values = _at_centres(values, axis, w, period, stays_even)
    if np.isnan(values).any():
        values = np.where(np.isnan(values), _of_known_cells(old.values, along, period), values)
    if period and not stays_even:
        values = _within_turn(values, old.values, period)
    if splits_cells:
        values = _tidied(values)
    return old._replace(values=values, bounds=old.bounds and _outer(old.bounds, along, period))


def picked(old: Coordinate, axis: int, indices: Sequence[int]) -> Coordinate:
    """The coordinate at some indices of an axis of its array. The old bounds still say where those cells lie."""
    if axis not in old.axes:
        return old
    place = old.axes.index(axis)
    bounds = old.bounds and old.bounds._replace(values=old.bounds.values.take(indices, place))
    return old._replace(values=old.values.take(indices, place), bounds=bounds)


def within_box(old: Coordinate, spans: Mapping[int, tuple[float, float, int]]) -> Coordinate | None:
    """The coordinate of a crop. For each axis of the box, `spans` has the size of a bin, the edge and the bins."""
    values = old.values
    bounds = old.bounds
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
        values = before + _shortest(after - before, _period(old)) * beyond
        bounds = None
    return old._replace(values=values, bounds=bounds)
