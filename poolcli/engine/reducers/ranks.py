"""median, percentile and mode, which need all of a window's cells at once."""

from abc import abstractmethod
from fractions import Fraction
from functools import cached_property

import numpy as np

from ...planning.operations import MEDIAN, MODE, PERCENTILE
from ...planning.plan import Plan
from ...planning.tiles import Tile, shape_of
from .. import formulas
from ..arithmetic import distance, round_quotient
from ..cells import packed_colours
from ..taps import MOST_SORTED_TAPS, NOTHING_MISSING, Array, Missing, tap_counts
from .base import Reducer, Reducers, Result, State

_MOST_TAPS = 1024  # The kernel for medians takes so many narrow cells. Wider ones it can only sort.
_SHORTEST_RUNNING = 20  # From this length on, running windows have a kernel of their own: native/running_ranks.hpp.


class Ranking(Reducer):
    """The state is each window's result, and whether the window had no cell."""

    @cached_property
    def is_plain(self) -> bool:
        """Whether every window has cells, and only the input's, and its result needs no converting."""
        return self.unconverted and not (self.pads_with_zero or self.may_be_empty)

    @abstractmethod
    def pick(self, slab: Array, tile: Tile, missing: Missing) -> tuple[Array, Array]:
        """The state for a slab that has any zero padding laid out."""

    def fold(self, slab: Array, tile: Tile) -> State:
        blank = np.array(False)
        if self.pads_with_zero:
            if self.missing and not self.plan.joint:  # Padding does not make up for a window's missing cells.
                blank = self.present(slab, tile, self.missing) == 0
            slab, tile = _with_padding(slab, tile, self.zero)
        if not slab.size:
            return np.zeros(tile.shape, slab.dtype), np.array(True)
        if any(tile.windows[axis].may_be_empty for axis in self.plan.pooled):
            blank = blank | (tap_counts(tile, "real") == 0)
        values, unpicked = self.pick(slab, tile, self.missing)
        return values, blank | unpicked

    def finish(self, state: State, tile: Tile, out: Result) -> None:
        values, blank = state
        self.deliver(values, out, blank)


def _unpicked(values: Array, missing: Missing) -> Array:
    """A missing value can only have been picked for want of another."""
    return missing.mask(values) if missing else np.array(False)


class Mode(Ranking):
    can_use_native_threads = False

    @cached_property
    def is_one_pass(self) -> bool:
        return self.is_plain

    def shortcut(self, slab: Array, tile: Tile, out: Result) -> bool:
        if not (self.is_one_pass and out.values.flags.c_contiguous):
            return False
        self.kernels.modes(slab, tile, self.missing, out.values)
        return True

    def pick(self, slab: Array, tile: Tile, missing: Missing) -> tuple[Array, Array]:
        modes = self.kernels.modes(slab, tile, missing)
        # The missing value stands for itself if nothing converts it.
        return modes, _unpicked(modes, NOTHING_MISSING if self.unconverted else missing)


class ColourMode(Ranking):
    """Counts whole pixels, so that it never makes a new colour. A pixel is missing if all its channels are."""

    def pick(self, slab: Array, tile: Tile, missing: Missing) -> tuple[Array, Array]:
        axis = self.plan.joint_axis or 0
        planes = np.moveaxis(slab, axis, 0)
        gone = missing.mask(planes).all(axis=0) if missing else None
        single = Tile(*((*field[:axis], *field[axis + 1 :]) for field in tile))
        bits = 8 * slab.itemsize
        if slab.dtype.kind == "u" and bits * len(planes) <= 64:
            codes = packed_colours(planes, np.dtype(np.uint32 if bits * len(planes) <= 32 else np.uint64))
        else:
            codes, firsts = _numbered_colours(planes)
        absent = Missing(codes.flat[gone.argmax()].item()) if gone is not None and gone.any() else NOTHING_MISSING
        if absent and gone is not None:
            codes[gone] = absent.value  # NaN and nodata may both mark pixels.
        modes = self.kernels.modes(codes, single, absent)
        if codes.dtype.kind == "u":
            channels = [(modes >> shift).astype(slab.dtype) for shift in range(bits * (len(planes) - 1), -1, -bits)]
        else:
            channels = list(planes.reshape(len(planes), -1)[:, firsts[modes]])
        return np.stack(channels, axis), np.expand_dims(modes == absent.value, axis)


def _numbered_colours(planes: Array) -> tuple[Array, Array]:
    """Each pixel's place in the order of the colours, and a pixel of each colour."""
    codes = np.zeros(planes[0].size, np.int64)
    for plane in planes:
        values, places = np.unique(plane, return_inverse=True)
        _, firsts, codes = np.unique(codes * len(values) + places.ravel(), return_index=True, return_inverse=True)
    return codes.reshape(planes.shape[1:]), firsts


class Median(Ranking):
    @cached_property
    def is_one_pass(self) -> bool:
        if self.plan.is_running and self.plan.area >= _SHORTEST_RUNNING:
            return self.is_plain and self.dtype.char in "bBhHiIfd"
        is_covered = self.dtype.char in "bBhH" or (self.dtype.char in "iIfd" and self.plan.area <= MOST_SORTED_TAPS)
        return self.is_plain and is_covered and self.plan.area <= _MOST_TAPS and not self.missing

    def shortcut(self, slab: Array, tile: Tile, out: Result) -> bool:
        if self.pads_with_zero and self.unconverted and not self.missing:
            slab, tile = _with_padding(slab, tile, self.zero)
        elif not self.is_plain:
            return False
        if not self.kernels.medians(slab, tile, self.plan.rounding, self.missing, out.values):
            return False
        if (
            self.missing.value is not None and (hits := out.values == self.missing.value).any()
        ):  # The mean of two cells can be nodata.
            self.hit_nodata |= bool((hits & (self.present(slab, tile, self.missing) > 0)).any())
        return True

    def pick(self, slab: Array, tile: Tile, missing: Missing) -> tuple[Array, Array]:
        lows, highs = self.kernels.ranked(slab, tile, missing, Fraction(1, 2))
        return self.midpoints(lows, highs), _unpicked(lows, missing)

    def midpoints(self, lows: Array, highs: Array) -> Array:
        result = np.dtype(self.plan.out_dtype)
        if lows.dtype.kind != "f":
            floor, half = (lows & highs) + ((lows ^ highs) >> 1), (lows ^ highs) & 1  # No sum that could overflow.
            if result.kind != "f":
                return round_quotient(floor, half, 2, self.plan.rounding)
            return np.asarray(floor + half * np.result_type(floor, result, np.float32).type(0.5))
        lows = lows.astype(np.result_type(lows, result), copy=False)
        try:
            with np.errstate(over="raise"):
                return np.asarray((lows + highs) * 0.5)
        except FloatingPointError:
            return np.asarray(lows * 0.5 + highs * 0.5)


class Percentile(Ranking):
    """NumPy's linear rule. The percentage counts as the decimal that was written, so integers round exactly."""

    @cached_property
    def share(self) -> Fraction:
        share = (Fraction(str(self.plan.settings.percent)) / 100).limit_denominator(2**31)
        return 1 - share if self.plan.is_mirrored else share

    def pick(self, slab: Array, tile: Tile, missing: Missing) -> tuple[Array, Array]:
        lows, highs = self.kernels.ranked(slab, tile, missing, self.share)
        counts = self.present(slab, tile, missing)
        rests = (counts.astype(np.int64) - 1) * self.share.numerator % self.share.denominator
        return self.between(lows, highs, rests), _unpicked(lows, missing)

    def between(self, lows: Array, highs: Array, rests: Array) -> Array:
        """The points that lie `rests` parts of the share's denominator from the lows towards the highs."""
        parts = self.share.denominator
        result = np.dtype(self.plan.out_dtype)
        if lows.dtype.kind == "f" or result.kind == "f":
            real = np.result_type(lows, result, np.float32)
            up = (rests / parts).astype(real)
            down = ((parts - rests) / parts).astype(real)
            return formulas.between(lows, highs, up, down)
        gaps = distance(lows, highs)
        wide = np.promote_types(gaps.dtype, np.min_scalar_type(parts**2))
        gaps = gaps.astype(wide, copy=False)
        rests = rests.astype(wide)
        whole = gaps // parts  # Divided first, so that no product can overflow.
        small = (gaps - whole * parts) * rests
        carried = small // parts
        floor = lows + (whole * rests + carried).astype(f"u{lows.itemsize}").view(lows.dtype)
        return round_quotient(floor, small - carried * parts, parts, self.plan.rounding)


def _with_padding(slab: Array, tile: Tile, value: int) -> tuple[Array, Tile]:
    """The same tile, of an input whose padding is real cells of this value."""
    wider = Tile.of(tuple(w.over_padding() for w in tile.windows), tile.outputs)
    padded = np.full(shape_of(wider.inputs), value, slab.dtype)
    if slab.size:
        corner = (w.before + old.start - new.start for (w, _, old), new in zip(tile.axes(), wider.inputs, strict=True))
        padded[tuple(slice(start, start + size) for start, size in zip(corner, slab.shape, strict=True))] = slab
    return padded, wider


def _mode(plan: Plan) -> Reducer:
    return ColourMode(plan) if plan.joint else Mode(plan)


REDUCERS: Reducers = {MEDIAN: Median, PERCENTILE: Percentile, MODE: _mode}
