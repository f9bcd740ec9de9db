"""The kernels in C++: this hands them their arguments, and leaves to NumPy what they do not cover."""

import math
import struct
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import lru_cache, partial
from itertools import repeat
from types import SimpleNamespace
from typing import Any

import numpy as np

from ..planning.tiles import Tile, load, shape_of, within
from ..planning.windows import Windows
from .portable import Kernels
from .sampling import AxisTaps
from .taps import (
    MOST_SORTED_TAPS,
    NOTHING_MISSING,
    Array,
    Averaged,
    Bound,
    Division,
    DType,
    Fold,
    Missing,
    Moments,
    Overlaps,
    most_taps,
)

# Beyond this many taps, sorting each window alone beats a sorting network across windows.
_LARGEST_STACK = 1024
_HALF = Fraction(1, 2)
_MOST_CODES = 2**16 - 1
_LARGE_PIXEL = 256  # Bytes.
_LEAST_IN_STRIPS = 2 << 20  # Cells.
_NOT_DONE, _OVERFLOWED, _LOOKS_MISSING, _HAD_EMPTY = 1, 2, 4, 8  # The bits of a kernel's outcome.
_AXIS = struct.Struct("11q")
_ROI_DTYPES = ("uint8", "uint16", "float32", "float64")


def _covers(array: Array) -> bool:
    return array.dtype.kind in "iu" or array.dtype.char in "fd"


@lru_cache(maxsize=256)
def _window_fields(w: Windows, counted: str) -> tuple[int, ...]:
    return w.length, w.count * w.adaptive, w.kernel, w.stride, w.dilation, w.before, *w.counted(counted)


def _axes(tile: Tile, counted: str = "real", weights: Sequence[int] = ()) -> bytes:
    """The fields of `Axis` in native/grid.hpp."""
    return b"".join(
        _AXIS.pack(inputs.start, outputs.start, *_window_fields(w, counted), weight)
        for w, outputs, inputs, weight in zip(*tile, weights or repeat(0), strict=False)
    )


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


def _averaged(outcome: int) -> Averaged:
    if outcome & (_OVERFLOWED | _NOT_DONE):
        return Averaged.NOT_DONE
    return Averaged.LOOKS_MISSING if outcome & _LOOKS_MISSING else Averaged.DONE


def _taps(tile: Tile) -> int:
    return math.prod(most_taps(w, inputs) for w, _, inputs in tile.axes())


def _stackable(slab: Array, tile: Tile) -> bool:
    return _covers(slab) and _taps(tile) <= _LARGEST_STACK


def _slides(tile: Tile) -> bool:
    """Whether the windows are large, and share most of their cells with the next in their row."""
    last = next((w for w in reversed(tile.windows) if not w.is_identity), tile.windows[-1])
    is_dense = not last.adaptive and last.dilation == 1 and 4 * last.stride <= last.kernel + 1
    return is_dense and _taps(tile) > MOST_SORTED_TAPS


def _pieces(tile: Tile) -> list[Tile]:
    """Parts of a tile that each have so few cells that 16 bits can number them. They share as few as they can."""
    steps = list(tile.shape)
    while load(tile.windows, steps) > _MOST_CODES:
        options = ([*steps[:axis], -(-step // 2), *steps[axis + 1 :]] for axis, step in enumerate(steps) if step > 1)
        steps = min(options, key=lambda option: load(tile.windows, option) / math.prod(option))
    return tile.split(steps)


class CompiledKernels(Kernels):
    compiled = True

    def __init__(self, native: SimpleNamespace, threads: int = 1) -> None:
        self._native, self._threads = native, threads

    def on_threads(self, threads: int) -> Kernels:
        return CompiledKernels(self._native, threads)

    def _strip_axis(self, tile: Tile) -> int | None:
        """The axis along which threads should cut a tile's windows, if those are so few and large that it pays."""
        if self._threads == 1 or math.prod(shape_of(tile.inputs)) < _LEAST_IN_STRIPS:
            return None
        axis = tile.strip_axis
        return axis if axis is not None and math.prod(tile.shape[:axis]) < 2 * self._threads else None

    def _bind(
        self,
        kernel: Callable[..., int],
        tile: Tile,
        missing: Missing = NOTHING_MISSING,
        counted: str = "real",
        weights: Sequence[int] = (),
        **others: object,
    ) -> Bound:
        windows = _axes(tile, counted, weights)
        return partial(
            kernel, windows=windows, threads=self._threads, nodata=missing.value, skip_nan=missing.nan, **others
        )

    def _call(self, kernel: Callable[..., int], slab: Array, tile: Tile, out: Array, *rest: Any, **others: Any) -> int:
        return self._bind(kernel, tile, *rest, **others)(input=_rows(slab, tile), output=out)

    def _averaging(self, tile: Tile, division: Division, missing: Missing, mask: Array | None) -> Bound:
        return self._bind(
            self._native.average,
            tile,
            missing,
            division.counted,
            rounding=division.rounding,
            is_small=division.is_small,
            accumulator=np.empty(1, division.accumulator),
            mask=mask,
        )

    def bound(self, how: Fold | Division, tile: Tile, dtype: DType, only_finite: bool) -> Bound | None:
        if not _covers(np.empty(0, dtype)) or self._strip_axis(tile) is not None:
            return None
        if isinstance(how, Fold):
            return self._bind(self._native.fold, tile, op=how.value, only_finite=only_finite)
        return self._averaging(tile, how, NOTHING_MISSING, None)

    def bound_to_mask(self, op: str, tile: Tile) -> Callable[..., int] | None:
        return self._bind(self._native.pool_kept, tile, op=op)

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
        if (axis := self._strip_axis(tile)) is not None:
            strips = tile.in_strips(axis, 2 * self._threads)
            with np.errstate(over="raise"):
                folded = self._fold(fold, slab, strips, missing, np.empty(strips.shape, dtype))
                return np.asarray(fold.ufunc.reduce(folded, axis, dtype, out, keepdims=True))
        return self._fold(fold, slab, tile, missing, out)

    def _fold(self, fold: Fold, slab: Array, tile: Tile, missing: Missing, out: Array) -> Array:
        if self._call(self._native.fold, slab, tile, out, missing, op=fold.value, only_finite=False) & _OVERFLOWED:
            raise FloatingPointError
        return out

    def average(self, slab: Array, tile: Tile, division: Division, missing: Missing, out: Array) -> Averaged:
        if not _covers(slab) or not slab.size or self._strip_axis(tile) is not None:
            return Averaged.NOT_DONE
        return _averaged(self._averaging(tile, division, missing, None)(input=_rows(slab, tile), output=out))

    def average_under_mask(
        self, slab: Array, mask: Array, tile: Tile, division: Division, out: Array, blank: Array
    ) -> bool:
        if not slab.size or self._strip_axis(tile) is not None:
            return False
        slab = _rows(slab, tile)
        if min(mask.strides) <= 0 or slab.strides != tuple(step * slab.itemsize for step in mask.strides):
            slab = np.ascontiguousarray(slab)
            mask = np.ascontiguousarray(mask)
        outcome = self._averaging(tile, division, NOTHING_MISSING, mask)(input=slab, output=out)
        if outcome & _HAD_EMPTY:
            self.fold(Fold.MIN, mask, tile, mask.dtype, out=blank.view(np.uint8))
        return not outcome & (_OVERFLOWED | _NOT_DONE)

    def running(
        self, op: str, slab: Array, tile: Tile, counted: str, missing: Missing, blank: float, out: Array
    ) -> Averaged:
        if not slab.size:
            return Averaged.NOT_DONE
        return _averaged(self._call(self._native.run, slab, tile, out, missing, counted, op=op, blank=blank))

    def weigh(self, slab: Array, axis: int, overlaps: Overlaps, dtype: DType) -> Array:
        cells = np.ascontiguousarray(slab, None if slab.dtype.char in "BHhfd" else dtype)
        before, after = slab.shape[:axis], slab.shape[axis + 1 :]
        sums = np.empty((math.prod(before), len(overlaps.firsts), math.prod(after)), dtype)
        self._native.weigh(
            input=cells.reshape(len(sums), slab.shape[axis], sums.shape[2]),
            output=sums,
            firsts=overlaps.firsts,
            starts=overlaps.starts,
            weights=overlaps.weights.astype(dtype),
        )
        return sums.reshape(*before, -1, *after)

    def zones(self, labels: Array, values: Array, missing: Array | None, with_spread: bool) -> Moments:
        if values.dtype.char not in "bBhHiIfd":
            return super().zones(labels, values, missing, with_spread)
        unsigned = f"u{labels.itemsize}"
        total = "f8" if values.dtype.kind == "f" else "i8"
        # Only the pages that are written take memory.
        columns = Moments(
            *(np.empty(len(labels), dtype) for dtype in (unsigned, "i8", total, *[values.dtype] * 2, "f8", "f8"))
        )
        given = columns if with_spread else columns._replace(squares=np.empty(0))
        marks = np.empty(0, bool) if missing is None else missing
        rows = self._native.zones(labels=labels.view(unsigned), values=values, missing=marks, **given._asdict())
        moments = Moments(*(column[:rows].copy() for column in columns))
        if not with_spread:
            moments = moments._replace(above=np.zeros(rows), squares=np.zeros(rows))
        return moments._replace(names=moments.names.view(labels.dtype))

    def average_by_alpha(self, slab: Array, tile: Tile, division: Division, out: Array) -> bool:
        if slab.dtype.char not in "BH" or not slab.size:
            return False
        outcome = self._call(
            self._native.average_by_alpha,
            slab,
            tile,
            out,
            counted=division.counted,
            rounding=division.rounding,
            is_small=division.is_small,
        )
        return not outcome & _NOT_DONE

    def _ranks(
        self,
        op: str,
        slab: Array,
        tile: Tile,
        missing: Missing,
        results: Sequence[Array],
        share: Fraction = _HALF,
        rounding: str = "even",
        may_sort: bool = False,
    ) -> bool:
        if slab.dtype.char not in "bBhHiIfd" or not 0 < slab.size < 2**31 or any(w.may_be_empty for w in tile.windows):
            return False
        outcome = self._call(
            self._native.ranks,
            slab,
            tile,
            results[0],
            missing,
            op=op,
            second=results[-1],
            numerator=share.numerator,
            denominator=share.denominator,
            rounding=rounding,
            may_sort=may_sort,
        )
        return not outcome & _NOT_DONE

    def _slid(
        self, op: str, slab: Array, tile: Tile, missing: Missing, results: Sequence[Array], share: Fraction = _HALF
    ) -> bool:
        """Pick cells by histograms that follow the windows. Wider cells are first numbered in their order."""
        if self._ranks(op, slab, tile, missing, results, share):
            return True
        if (
            slab.itemsize <= 2
            or not _slides(tile)
            or math.prod(w.reach(1) for w in tile.windows) > _MOST_CODES // 2
            or any(w.may_be_empty for w in tile.windows)
        ):
            return False
        for piece in _pieces(tile):
            cells = slab[within(piece.inputs, tile.inputs)]
            values, places = np.unique(cells, return_inverse=True)
            codes = places.reshape(cells.shape).astype(np.uint16)
            gone = Missing(len(values))
            if missing:
                codes[missing.mask(cells)] = len(values)
            picks = [np.empty(piece.shape, np.uint16) for _ in results]
            if not self._ranks(op, codes, piece, gone, picks, share):
                return False
            table = np.append(values, slab.dtype.type(missing.blank))
            spoiled = None
            if np.isnan(values[-1]) and not missing.nan:
                spoiled = self.fold(Fold.MAX, codes, piece, codes.dtype, gone) == len(values) - 1
                spoiled &= picks[0] < len(values)
            for result, pick in zip(results, picks, strict=True):
                picked = table[pick]
                result[within(piece.outputs, tile.outputs)] = (
                    picked if spoiled is None else np.where(spoiled, np.nan, picked)
                )
        return True

    def medians(self, slab: Array, tile: Tile, rounding: str, missing: Missing, out: Array) -> bool:
        may_sort = _stackable(slab, tile) and (slab.itemsize <= 2 or not _slides(tile))
        return self._ranks("median", slab, tile, missing, [out], rounding=rounding, may_sort=may_sort)

    def locate_in_place(
        self, fold: Fold, slab: Array, tile: Tile, weights: Sequence[int], values: Array, indices: Array
    ) -> bool:
        is_narrow = sum(weight * inputs.stop for weight, inputs in zip(weights, tile.inputs, strict=True)) < 2**31
        if not (_covers(slab) and slab.size and is_narrow and values.flags.c_contiguous and indices.flags.c_contiguous):
            return False
        outcome = self._call(self._native.locate, slab, tile, values, weights=weights, op=fold.value, indices=indices)
        return not outcome & _NOT_DONE

    def locate(self, fold: Fold, slab: Array, tile: Tile, missing: Missing) -> tuple[Array, Array]:
        if not _stackable(slab, tile):
            return super().locate(fold, slab, tile, missing)
        values = np.empty(tile.shape, slab.dtype)
        places = np.empty(tile.shape, np.int32)
        self._call(self._native.select, slab, tile, values, missing, op=fold.value, second=places, blank=0)
        return values, places

    def ranked(self, slab: Array, tile: Tile, missing: Missing, share: Fraction) -> tuple[Array, Array]:
        lows = np.empty(tile.shape, slab.dtype)
        highs = np.empty(tile.shape, slab.dtype)
        if self._slid("rank", slab, tile, missing, (lows, highs), share):
            return lows, highs
        if not _stackable(slab, tile):
            return super().ranked(slab, tile, missing, share)
        self._call(
            self._native.select,
            slab,
            tile,
            lows,
            missing,
            op="rank",
            second=highs,
            blank=missing.blank,
            numerator=share.numerator,
            denominator=share.denominator,
        )
        return lows, highs

    def deviations(self, slab: Array, tile: Tile, missing: Missing, out: Array) -> bool:
        if not _stackable(slab, tile):
            return False
        self._call(self._native.deviations, slab, tile, out, missing)
        return True

    def modes(self, slab: Array, tile: Tile, missing: Missing, out: Array | None = None) -> Array:
        out = np.empty(tile.shape, slab.dtype) if out is None else out
        if _slides(tile) and self._slid("mode", slab, tile, missing, [out]):
            return out
        if not _stackable(slab, tile):
            return super().modes(slab, tile, missing, out)
        self._call(self._native.select, slab, tile, out, missing, op="mode", second=out, blank=missing.blank)
        return out

    def regions(
        self, rule: str, slab: Array, out: Array, boxes: Array, rows: AxisTaps, columns: AxisTaps, top: int, left: int
    ) -> None:
        if not _covers(out):
            return super().regions(rule, slab, out, boxes, rows, columns, top, left)
        if slab.dtype.name not in _ROI_DTYPES:
            slab = slab.astype(out.dtype, copy=False)
        if slab.itemsize not in (slab.strides[0], slab.strides[2]):  # Neither channels nor columns lie side by side.
            slab = np.ascontiguousarray(slab)
        self._native.regions(
            rule=rule,
            input=slab,
            output=out,
            boxes=boxes,
            divisors=rows.grid * columns.grid,
            rows=rows,
            columns=columns,
            top=top,
            left=left,
        )

    def widen(self, halves: Array) -> Array:
        floats = np.empty(halves.shape, np.float32)
        self._native.convert_halves(input=np.ascontiguousarray(halves), output=floats)
        return floats

    def narrow(self, floats: Array, out: Array) -> bool:
        is_direct = out.shape == floats.shape and out.flags.c_contiguous
        halves = out if is_direct else np.empty(floats.shape, np.float16)
        overflowed = self._native.convert_halves(input=np.ascontiguousarray(floats), output=halves)
        if not is_direct:
            out[...] = halves
        return not overflowed
