"""Where a raster lies on the earth."""

import math
import re
from typing import NamedTuple

_MODEL_KEYS = (3072, 2048)  # The EPSG codes of a projected and of a geographic system.
_USER_DEFINED = 32767
_MODEL_TYPE, _GEOGRAPHIC, _LENGTH_UNIT = 1024, 2, 3076
_LENGTHS: dict[int | None, str] = {9001: "m", 9002: "ft", 9003: "US survey foot"}


class Transform(NamedTuple):
    """In GDAL's order. The corner of column i and row j lies at x + i * x_across + j * x_down, and so for y."""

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


class ControlPoint(NamedTuple):
    column: float
    row: float
    x: float
    y: float
    z: float


class GeoKeys(NamedTuple):
    """A coordinate system as the GeoTIFF standard encodes it."""

    directory: tuple[int, ...]
    numbers: tuple[float, ...] = ()
    text: str = ""

    def code(self, key: int) -> int | None:
        entries = (self.directory[i : i + 4] for i in range(4, len(self.directory) - 3, 4))
        return next((value for name, place, _, value in entries if name == key and not place), None)


class Georeference(NamedTuple):
    transform: Transform | None = None
    points: tuple[ControlPoint, ...] = ()
    keys: GeoKeys | None = None
    wkt: str | None = None  # A system that was given as text. It overrides the keys.
    height_scale: tuple[float, float] = (0.0, 0.0)  # The factor and offset from a value to its height.

    @property
    def crs(self) -> str | None:
        """A short name for the coordinate system."""
        if self.wkt:
            name = re.search(r'"([^"]*)"', self.wkt)
            return name[1] if name else self.wkt
        if not self.keys:
            return None
        code = next(filter(None, map(self.keys.code, _MODEL_KEYS)), _USER_DEFINED)
        return f"EPSG:{code}" if code != _USER_DEFINED else self.keys.text.split("|")[0] or "user-defined"

    @property
    def unit(self) -> str | None:
        """The unit of the coordinates, if the keys name it."""
        if not self.keys or self.wkt:
            return None
        return "degree" if self.keys.code(_MODEL_TYPE) == _GEOGRAPHIC else _LENGTHS.get(self.keys.code(_LENGTH_UNIT))

    def resampled(self, down: tuple[float, float], across: tuple[float, float]) -> "Georeference":
        """The georeference of a new grid. Each axis gives its cell size and its first edge, both in old pixels."""
        (width, left), (height, top) = across, down
        t = self.transform and self.transform.at(left, top)
        return self._replace(
            transform=t
            and Transform(t.x, t.x_across * width, t.x_down * height, t.y, t.y_across * width, t.y_down * height),
            points=tuple(p._replace(column=(p.column - left) / width, row=(p.row - top) / height) for p in self.points),
        )
