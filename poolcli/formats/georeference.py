"""Where a raster lies on the earth."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

_SHORT_UNITS = {"metre": "m", "foot": "ft"}


def scaled(step: float, factor: float) -> float:
    """A factor such as 125/30 is not exact, but the step that it was made to give is."""
    product = step * factor
    short = float(f"{product:.10g}")
    return short if factor % 1 and abs(short - product) <= 2 * math.ulp(product) else product


class Transform(NamedTuple):
    """An affine map from cells to the ground, in GDAL's order.

    The corner of column i and row j lies at x + i * x_across + j * x_down, and so for y.
    """

    x: float
    x_across: float
    x_down: float
    y: float
    y_across: float
    y_down: float

    @property
    def cell_size(self) -> tuple[float, float]:
        """The width and height of a cell on the ground."""
        return math.hypot(self.x_across, self.y_across), math.hypot(self.x_down, self.y_down)

    def at(self, column: float, row: float) -> "Transform":
        """The same grid, with its origin moved to the corner of this column and row."""
        return self._replace(
            x=self.x + column * self.x_across + row * self.x_down, y=self.y + column * self.y_across + row * self.y_down
        )

    def stretched(self, width: float, height: float) -> "Transform":
        """The grid from the same corner whose cells are so many of these wide and high."""
        return self._replace(
            x_across=scaled(self.x_across, width),
            x_down=self.x_down * height,
            y_across=self.y_across * width,
            y_down=scaled(self.y_down, height),
        )


class ControlPoint(NamedTuple):
    column: float
    row: float
    x: float
    y: float
    z: float


class Georeference(NamedTuple):
    transform: Transform | None = None
    points: tuple[ControlPoint, ...] = ()
    wkt: str | None = None  # The coordinate system.
    camera: Mapping[str, str] | None = None  # Rational polynomial coefficients (RPCs), by GDAL's names.
    is_of_points: bool = False  # A value is that at its cell's centre, and not that of its area.
    is_in_degrees: bool = False  # It was made of longitudes and latitudes, which need not name a system.

    @property
    def system(self) -> Any:
        from rasterio.crs import CRS

        return CRS.from_wkt(self.wkt) if self.wkt else None

    @property
    def is_geographic(self) -> bool:
        return bool(self.system.is_geographic) if self.wkt else self.is_in_degrees

    @property
    def crs(self) -> str | None:
        """A short name for the coordinate system of the plane."""
        if not self.wkt:
            return None
        whole = self.system.to_dict(projjson=True)
        horizontal = whole.get("components", [whole])[0]
        plane = horizontal.get("source_crs", horizontal)
        return f"{plane['id']['authority']}:{plane['id']['code']}" if "id" in plane else str(plane["name"])

    @property
    def unit(self) -> str | None:
        name = self.system.units_factor[0] if self.wkt else None
        return _SHORT_UNITS.get(name or "", name)

    @property
    def metres_per_unit(self) -> float | None:
        return float(self.system.units_factor[1]) if self.wkt and not self.is_geographic else None

    def resampled(self, down: tuple[float, float], across: tuple[float, float]) -> "Georeference":
        """The georeference of a new grid. Each axis gives its cell size and its first edge, both in old pixels."""
        width, left = across
        height, top = down
        transform = self.transform.at(left, top).stretched(width, height) if self.transform else None
        points = tuple(
            point._replace(column=(point.column - left) / width, row=(point.row - top) / height)
            for point in self.points
        )
        camera = self.camera
        if camera:
            camera = {**camera, **_camera_axis(camera, "LINE", *down), **_camera_axis(camera, "SAMP", *across)}
        return self._replace(transform=transform, points=points, camera=camera)


def _camera_axis(camera: Mapping[str, str], name: str, size: float, edge: float) -> dict[str, str]:
    """RPCs count from the centre of the first pixel. A number may be followed by its unit."""
    offset, scale = (float(camera[f"{name}_{part}"].split()[0]) for part in ("OFF", "SCALE"))
    return {f"{name}_OFF": repr((offset + 0.5 - edge) / size - 0.5), f"{name}_SCALE": repr(scale / size)}
