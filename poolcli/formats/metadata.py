"""What a file says about its values and their place in the world, and how pooling changes that."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from ..geometry.dtypes import holds, is_float
from ..geometry.layout import roles
from . import georeference

# For each axis of a result: the size of its cells and the edge of the first, in cells of the input.
Grid = Sequence[tuple[float, float]]
UNCHANGED = (1.0, 0.0)
_CONTRAST = ("min", "max", "Ranges", "omero")


class Resolution(NamedTuple):
    x: float
    y: float
    unit: str | None  # Pixels per "inch" or "cm". With None, only the ratio counts.

    @classmethod
    def of(cls, x: float, y: float, unit: str | None) -> "Resolution | None":
        """Writers that know no resolution put 0 or 0/0."""
        return cls(float(x), float(y), unit) if 0 < x < math.inf and 0 < y < math.inf else None

    @property
    def dpi(self) -> tuple[float, float] | None:
        factor = {"inch": 1, "cm": 2.54}.get(self.unit or "")
        return (self.x * factor, self.y * factor) if factor else None

    def swapped(self) -> "Resolution":
        return Resolution(self.y, self.x, self.unit)


class Spacing(NamedTuple):
    """The physical size of a cell along one axis, and the position of the first cell's centre."""

    step: float
    unit: str | None = None
    origin: float = 0.0


class Storage(NamedTuple):
    """How a Zarr array is laid out, and what it calls its axes."""

    version: int
    chunks: tuple[int, ...]
    shards: tuple[int, ...] | None
    names: tuple[str | None, ...] | None
    attributes: Mapping[str, Any]
    multiscale: Mapping[str, Any] | None = None  # The OME-Zarr entry, whose levels are not carried over.


@dataclass(frozen=True)
class Metadata:
    colour: str | None = None  # "gray", "rgb" or "cmyk"; None for bands and arrays.
    alpha: str | None = None  # "straight" or "premultiplied".
    icc: bytes | None = None
    colour_chunks: tuple[tuple[bytes, bytes], ...] = ()  # PNG's gamma and primaries.
    palette: Any = None  # Rows of RGB or RGBA bytes, if the values are indices.
    maxval: int | None = None
    nodata: float | None = None
    resolution: Resolution | None = None
    spacing: Mapping[str, Spacing] = field(default_factory=dict)  # By the role of the axis.
    geo: georeference.Tags = field(default_factory=dict)
    flavour: str | None = None  # "imagej" or "ome".
    display: Mapping[str, Any] = field(default_factory=dict)  # That flavour's names and lookup tables.
    durations: tuple[float, ...] = ()  # Of the frames, in milliseconds.
    loop: int | None = None
    compressed: bool = False
    storage: Storage | None = None

    def resampled(self, axes: str, grid: Grid) -> "Metadata":
        """The metadata of a result on this grid."""
        by_role = dict(zip(roles(axes), grid, strict=True))
        down, across = by_role.get("H", UNCHANGED), by_role.get("W", UNCHANGED)
        spacing = {}
        for role, (step, unit, origin) in self.spacing.items():
            size, edge = by_role.get(role, UNCHANGED)
            spacing[role] = Spacing(step * size, unit, origin + step * (edge + (size - 1) / 2))
        resolution = self.resolution
        same_planes = all(cell == UNCHANGED for role, cell in by_role.items() if role not in "HW")
        same_channels = by_role.get("C", UNCHANGED) == by_role.get("S", UNCHANGED) == UNCHANGED
        result = replace(
            self,
            resolution=resolution and Resolution(resolution.x / across[0], resolution.y / down[0], resolution.unit),
            spacing=spacing,
            geo=georeference.resampled(self.geo, down, across),
            durations=self.durations if same_planes else (),
            display={key: value for key, value in self.display.items() if same_planes or key != "Labels"},
            storage=self.storage and _rechunked(self.storage, grid),
        )
        return result if same_channels else replace(result, colour=None, alpha=None, icc=None, display={})

    def rescaled(self) -> "Metadata":
        """The metadata of a result whose values are on another scale, such as a sum."""
        display = {key: value for key, value in self.display.items() if key not in _CONTRAST}
        return replace(self, palette=None, maxval=None, display=display, geo=georeference.without_offset(self.geo))

    def with_nodata(self, used: float | None, dtype: str) -> "Metadata":
        """The nodata value that was `used`, or else the file's own, unless the result's dtype cannot have it."""
        nodata = self.nodata if used is None else used
        return replace(self, nodata=nodata if nodata is None or is_float(dtype) or holds(dtype, nodata) else None)

    def transposed(self, order: Sequence[int]) -> "Metadata":
        if not self.storage:
            return self
        by_axis = {name: getattr(self.storage, name) for name in ("chunks", "shards", "names")}
        moved: dict[str, Any] = {
            name: values and tuple(values[axis] for axis in order) for name, values in by_axis.items()
        }
        return replace(self, storage=self.storage._replace(**moved))


def _rechunked(storage: Storage, grid: Grid) -> Storage:
    """Blocks shrink with the array, so that writing one still reads only a few of the input's."""
    steps = [max(int(size), 1) for size, _ in grid]
    chunks = tuple(max(-(-n // step), min(n, 64)) for n, step in zip(storage.chunks, steps, strict=True))
    shards = storage.shards and tuple(
        -(-n // (step * chunk)) * chunk for n, step, chunk in zip(storage.shards, steps, chunks, strict=True)
    )
    return storage._replace(chunks=chunks, shards=shards)
