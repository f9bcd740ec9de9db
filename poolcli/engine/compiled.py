"""The kernels in C++: this hands them their arguments, and leaves to NumPy what they do not cover."""

import math
from functools import lru_cache
from types import ModuleType

import numpy as np

from ..geometry.tiles import Tile
from ..geometry.windows import Windows
from .portable import Kernels
from .sampling import AxisTaps
from .taps import NOTHING_MISSING, Array, DType, Fold, Missing, most_taps

# Beyond this many taps, sorting each window alone beats a sorting network across windows.
_LARGEST_STACK = 1024
_LARGE_PIXEL = 256  # Bytes.
_ROI_DTYPES = ("uint8", "uint16", "float32", "float64")


def _covers(array: Array) -> bool:
    return array.dtype.kind in "iu" or array.dtype.char in "fd"


@lru_cache(maxsize=256)
def _window_fields(w: Windows, counted: str) -> tuple[int, ...]:
    return w.length, w.count * w.adaptive, w.kernel, w.stride, w.dilation, w.before, *w.counted(counted)


def _axes(tile: Tile, counted: str = "real") -> list[tuple[int, ...]]:
    """The fields of `Axis` in native/grid.hpp."""
    return [
        (inputs.start, outputs.start, *_window_fields(w, counted)) for w, outputs, inputs in zip(*tile, strict=True)
    ]


def _rows(slab: Array, tile: Tile) -> Array:
    """The kernels take any strides, but are slow unless small pixels lie side by side along the last pooled axis."""
    if slab.flags.c_contiguous:
        return slab
    pixel = slab.itemsize
    for size, step, w in zip(slab.shape[::-1], slab.strides[::-1], tile.windows[::-1], strict=True):
        if size > 1 and step != pixel:
            return np.ascontiguousarray(slab)
        pixel *= size
        if pixel >= _LARGE_PIXEL or (size > 1 and not w.is_identity):
            break
    return slab


def _stackable(slab: Array, tile: Tile) -> bool:
    return _covers(slab) and math.prod(most_taps(w, inputs) for w, _, inputs in tile.axes()) <= _LARGEST_STACK


class CompiledKernels(Kernels):
    compiled = True

    def __init__(self, native: ModuleType) -> None:
        self._native = native
        self._convert_halves = getattr(native, "convert_halves", None)

    def fold(
        self,
        fold: Fold,
        slab: Array,
        tile: Tile,
        dtype: DType,
        missing: Missing = NOTHING_MISSING,
        out: Array | None = None,
    ) -> Array:
        if not _covers(slab) or dtype.char == "g" or not slab.size:
            return super().fold(fold, slab, tile, dtype, missing, out)
        out = np.empty(tile.shape, dtype) if out is None else out
        if self._native.fold(fold.value, _rows(slab, tile), out, _axes(tile), *missing):
            raise FloatingPointError
        return out

    def average(self, slab: Array, tile: Tile, counted: str, dtype: DType, small: bool, out: Array) -> bool:
        if not _covers(slab) or not slab.size:
            return False
        return not self._native.average(_rows(slab, tile), out, _axes(tile, counted), np.empty(1, dtype), small)

    def locate(self, fold: Fold, slab: Array, tile: Tile, missing: Missing) -> tuple[Array, Array]:
        if not _stackable(slab, tile):
            return super().locate(fold, slab, tile, missing)
        values, places = np.empty(tile.shape, slab.dtype), np.empty(tile.shape, np.int32)
        self._native.select(fold.value, _rows(slab, tile), values, places, _axes(tile), *missing, 0)
        return values, places

    def middles(self, slab: Array, tile: Tile, missing: Missing) -> tuple[Array, Array]:
        if not _stackable(slab, tile):
            return super().middles(slab, tile, missing)
        lows, highs = np.empty(tile.shape, slab.dtype), np.empty(tile.shape, slab.dtype)
        self._native.select("median", _rows(slab, tile), lows, highs, _axes(tile), *missing, missing.blank)
        return lows, highs

    def modes(self, slab: Array, tile: Tile, missing: Missing, out: Array | None = None) -> Array:
        if not _stackable(slab, tile):
            return super().modes(slab, tile, missing, out)
        out = np.empty(tile.shape, slab.dtype) if out is None else out
        self._native.select("mode", _rows(slab, tile), out, out, _axes(tile), *missing, missing.blank)
        return out

    def regions(
        self, rule: str, slab: Array, out: Array, boxes: Array, rows: AxisTaps, columns: AxisTaps, top: int, left: int
    ) -> None:
        if not _covers(out):
            return super().regions(rule, slab, out, boxes, rows, columns, top, left)
        if slab.dtype.name not in _ROI_DTYPES:
            slab = slab.astype(out.dtype, copy=False)
        tables = (*rows[:3], top, *columns[:3], left)
        self._native.regions(rule, slab, out, boxes, rows.grid * columns.grid, *tables)

    def widen(self, halves: Array) -> Array:
        if not self._convert_halves:
            return super().widen(halves)
        floats = np.empty(halves.shape, np.float32)
        self._convert_halves(np.ascontiguousarray(halves), floats)
        return floats

    def narrow(self, floats: Array, out: Array) -> bool:
        if not self._convert_halves:
            return False
        halves = np.empty(floats.shape, np.float16)
        overflowed = self._convert_halves(np.ascontiguousarray(floats), halves)
        out[...] = halves
        return not overflowed
