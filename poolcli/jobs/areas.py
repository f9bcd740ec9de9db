"""The true areas of the cells of a projected map, which `--weights area` asks for."""

from dataclasses import dataclass

import numpy as np

from ..base.errors import PoolError
from ..formats.georeference import Georeference
from ..formats.grid import Grid
from ..formats.header import Array, Header
from ..planning.layout import find
from ..planning.tiles import Region
from .sizes import placed

_MOST_SAMPLES = 129  # On each axis. The scale of a projection changes smoothly between them.
_GEOCENTRIC = "EPSG:4978"
_STEP = 0.01  # Of a cell.
_GIVE_A_FILE = "give --weights a file with the areas"


@dataclass(frozen=True)
class SampledAreas:
    """The areas of some rows and columns. Those between them are interpolated."""

    rows: Array
    columns: Array
    areas: Array
    axes: tuple[int, int]

    def read(self, region: Region) -> Array:
        rows, columns = (np.arange(region[axis].start, region[axis].stop) for axis in self.axes)
        areas = _between(_between(self.areas, self.rows, rows).T, self.columns, columns).T
        return placed(areas, self.axes, len(region))


def _between(values: Array, known: Array, wanted: Array) -> Array:
    places = np.interp(wanted, known, np.arange(len(known)))
    before = places.astype(int)
    after = np.minimum(before + 1, len(known) - 1)
    return np.asarray(values[before] + (values[after] - values[before]) * (places - before)[:, None])


def _sampled(georeference: Georeference, shape: tuple[int, ...], axes: tuple[int, int]) -> SampledAreas:
    import rasterio.warp

    from ..formats.meaning.offline import environment

    rows, columns = (np.unique(np.linspace(0, shape[axis] - 1, _MOST_SAMPLES).round()) for axis in axes)
    row, column = (centres.ravel() + 0.5 for centres in np.meshgrid(rows, columns, indexing="ij"))
    transform = georeference.transform
    assert transform

    def in_space(across: float, down: float) -> Array:
        x = transform.x + (column + across) * transform.x_across + (row + down) * transform.x_down
        y = transform.y + (column + across) * transform.y_across + (row + down) * transform.y_down
        return np.column_stack(rasterio.warp.transform(georeference.system, _GEOCENTRIC, x, y, np.zeros(len(x))))

    try:
        with environment(), np.errstate(invalid="ignore"):
            sides = in_space(_STEP, 0) - in_space(-_STEP, 0), in_space(0, _STEP) - in_space(0, -_STEP)
            areas = np.linalg.norm(np.cross(*sides), axis=1) / (2 * _STEP) ** 2
    except Exception:  # rasterio has no public class for the errors of PROJ.
        areas = np.array(np.nan)
    if not np.isfinite(areas).all():
        raise PoolError("some cells of this map do not lie on the earth, so they have no area", _GIVE_A_FILE)
    return SampledAreas(rows, columns, areas.reshape(len(rows), len(columns)), axes)


def plane_areas(header: Header, layout: str) -> SampledAreas | Array:
    """The areas of evenly spaced cells: in square metres on a map, and otherwise in the unit of their spacing."""
    grid = Grid.of(header, layout)
    georeference = grid.header.meta.georeference
    steps = grid.steps
    if georeference and georeference.transform and georeference.wkt:
        return _sampled(georeference, header.shape, (find(layout, "H"), find(layout, "W")))
    if not {"H", "W"} <= steps.keys() or steps["H"].unit == "deg":
        raise PoolError(
            "--weights area needs areas, corners, a latitude for each row or a spacing, and the input has none",
            _GIVE_A_FILE,
        )
    return np.full([1] * len(header.shape), steps["H"].size * steps["W"].size)
