"""A tile's windows as arrays, and what the kernels share: identities and missing cells."""

import math
from collections.abc import Iterable
from enum import Enum, auto
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from ..planning.tiles import Tile
from ..planning.windows import Windows

Array = NDArray[Any]
DType = np.dtype[Any]

MOST_SORTED_TAPS = 128  # Up to this many, sorting beats a histogram that slides.


class Missing(NamedTuple):
    """The cells that windows leave out."""

    value: float | None = None
    nan: bool = False

    def __bool__(self) -> bool:
        return self.value is not None or self.nan

    @property
    def blank(self) -> float:
        """A value that is missing, if any is."""
        return self.value if self.value is not None else math.nan if self.nan else 0

    def mask(self, values: Array) -> Array:
        is_missing: Array = np.isnan(values) if self.value is None else values == self.value
        if self.nan and self.value is not None:
            is_missing |= np.isnan(values)
        return is_missing

    @classmethod
    def of(cls, nodata: float | None, skip_nan: bool, dtype: str) -> "Missing":
        """A float nodata is taken as the dtype would store it."""
        if nodata is None or np.dtype(dtype).kind != "f":
            return cls(nodata, skip_nan)
        with np.errstate(over="ignore"):
            stored = float(np.array(float(nodata)).astype(dtype))
        storable = math.isfinite(stored) or stored == nodata
        return cls(stored if storable else None, skip_nan or math.isnan(stored))


NOTHING_MISSING = Missing()


class Division(NamedTuple):
    """How the kernels are to make a mean."""

    counted: str  # See Windows.counted.
    rounding: str
    accumulator: DType
    is_small: bool  # Whether float32 can divide the integer sums exactly.


class Overlaps(NamedTuple):
    """How much of each cell the windows of one axis cover."""

    firsts: Array  # Each window's first cell.
    starts: Array  # Where its weights start, and at last where they end.
    weights: Array
    extents: Array  # The sum of each window's weights.


class Moments(NamedTuple):
    """Columns with a row for each label."""

    names: Array
    counts: Array
    sums: Array
    lows: Array
    highs: Array
    above: Array  # How far the mean lies above the least value. That stays accurate far from zero.
    squares: Array  # The sum of the squared distances from the mean.


class Bound(Protocol):
    def __call__(self, *, input: Array, output: Array) -> int:
        """A kernel that has all its other arguments. It gives 0 if the output is right."""


class Averaged(Enum):
    NOT_DONE = auto()
    DONE = auto()
    LOOKS_MISSING = auto()  # Done, and a true mean came out as the missing value.


class Fold(Enum):
    """The ways in which kernels combine cells. Each value is the name that the compiled ones know."""

    MAX = "max"
    MIN = "min"
    SUM = "sum"
    COUNT = "count"

    @property
    def ufunc(self) -> np.ufunc:
        return _UFUNCS[self]

    def identity(self, dtype: DType) -> float:
        """The result of a window with no cells."""
        if self.ufunc is np.add:
            return 0
        if dtype.kind == "f":
            return -math.inf if self is Fold.MAX else math.inf
        return int(np.iinfo(dtype).min if self is Fold.MAX else np.iinfo(dtype).max)


_UFUNCS: dict[Fold, np.ufunc] = {Fold.MAX: np.maximum, Fold.MIN: np.minimum, Fold.SUM: np.add, Fold.COUNT: np.add}


def edges_of(w: Windows, outputs: slice) -> Array:
    """The edges of some windows that lie side by side, in `Windows.parts` of a cell."""
    if w.listed:
        return np.array(w.listed.edges[outputs.start : outputs.stop + 1])
    return np.arange(outputs.start, outputs.stop + 1) * (w.cell.numerator if w.cell else w.kernel)


def fullness(tile: Tile) -> Array | float:
    """The share of each window's cells that the input has at all. A period may lack some of its steps."""
    shares = (
        along(axis, len(tile.windows), np.array(w.listed.fullness[outputs]))
        for axis, (w, outputs, _) in enumerate(tile.axes())
        if w.listed and w.listed.fullness
    )
    return math.prod(shares)


def clipped(w: Windows, outputs: slice, low: int, high: int) -> tuple[Array, Array]:
    """For each window, its first tap in [low, high) and how many it has there."""
    index = np.arange(outputs.start, outputs.stop)
    size: Any = w.kernel
    if w.listed or w.cell:
        edges = edges_of(w, outputs)
        start = np.clip(edges[:-1] // w.parts, 0, w.length)
        size = np.clip(-(-edges[1:] // w.parts), 0, w.length) - start
    elif w.adaptive:
        start = index * w.length // w.count
        size = -(-(index + 1) * w.length // w.count) - start
    else:
        start = index * w.stride - w.before
    skipped, end = (np.minimum(np.maximum(-((start - edge) // w.dilation), 0), size) for edge in (low, high))
    return start + skipped * w.dilation, end - skipped


def most_taps(w: Windows, inputs: slice) -> int:
    """Taps are numbered row-major in a box of this size per axis, from each window's first real one."""
    return min(w.kernel, -(-int(inputs.stop - inputs.start) // w.dilation))


def along(axis: int, ndim: int, values: Array) -> Array:
    """Shape values so that they broadcast along one axis."""
    return values.reshape([-1] + [1] * (ndim - axis - 1))


def _taps_between(tile: Tile, bounds: Iterable[tuple[int, int]]) -> Array:
    factors: list[Array] = []
    for axis, ((w, outputs, _), (low, high)) in enumerate(zip(tile.axes(), bounds, strict=True)):
        if not w.adaptive and w.taps(outputs.start).start >= low and w.taps(outputs.stop - 1).stop <= high:
            factors.append(along(axis, len(tile.windows), np.array([w.kernel])))
        else:
            factors.append(along(axis, len(tile.windows), clipped(w, outputs, low, high)[1]))
    return np.asarray(math.prod(factors))


def tap_counts(tile: Tile, rule: str) -> Array:
    """How many taps each window has, by the rule of `Windows.counted`. It broadcasts over the tile."""
    return _taps_between(tile, (w.counted(rule) for w in tile.windows))


def cell_counts(tile: Tile) -> Array:
    """The same for the cells in the tile's slab, which are fewer if the tile is a part."""
    return _taps_between(tile, ((inputs.start, inputs.stop) for inputs in tile.inputs))
