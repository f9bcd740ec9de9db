"""median and mode, which need all of a window's cells at once."""

from functools import cached_property

import numpy as np

from ...geometry.tiles import Tile, shape_of
from ...geometry.windows import Windows
from ..arithmetic import round_quotient
from ..cells import packed_colours
from ..taps import NOTHING_MISSING, Array, Missing, tap_counts
from .base import Reducer, Result, State


class Mode(Reducer):
    """The state is the two cells that `Kernels.rank` picks, and which windows had none."""

    @cached_property
    def is_one_pass(self) -> bool:
        plan = self.plan
        plain = plan.op == "mode" and not plan.joint and plan.pad_mode == "ignore"
        return plain and self.unconverted and not any(w.may_be_empty for w in plan.pooled_windows)

    def run(self, slab: Array, tile: Tile, out: Result) -> None:
        if self.is_one_pass and out.values.flags.c_contiguous:
            self.kernels.rank("mode", slab, tile, self.missing, out.values)
        else:
            super().run(slab, tile, out)

    def fold(self, slab: Array, tile: Tile) -> State:
        blank = np.array(False)
        if self.plan.pad_mode == "zero":
            # Padding does not make up for a window's missing cells.
            blank = self.present(slab, tile, self.missing) == 0 if self.missing and not self.plan.joint else blank
            slab, tile = _with_padding(slab, tile, self.zero)
        if not slab.size:
            return np.zeros(tile.shape, slab.dtype), np.zeros(tile.shape, slab.dtype), np.array(True)
        if any(w.may_be_empty for w in map(tile.windows.__getitem__, self.plan.pooled)):
            blank = blank | (tap_counts(tile, "real") == 0)
        lows, highs, unpicked = self.pick(slab, tile, self.missing)
        return lows, highs, blank | unpicked

    def pick(self, slab: Array, tile: Tile, missing: Missing) -> State:
        lows, highs = self.kernels.rank(self.plan.op, slab, tile, missing)
        # A missing value can only have been picked for want of another. It stands for itself if nothing converts it.
        needs_fill = missing and not (self.unconverted and self.plan.op == "mode")
        return lows, highs, missing.mask(lows) if needs_fill else np.array(False)

    def finish(self, state: State, tile: Tile, out: Result) -> None:
        self.deliver(state[0], out.values, state[2])


class ColourMode(Mode):
    """Counts whole pixels, so that it never makes a new colour. A pixel is missing if all its channels are."""

    def pick(self, slab: Array, tile: Tile, missing: Missing) -> State:
        axis = self.plan.joint_axis or 0
        planes = np.moveaxis(slab, axis, 0)
        bits = 8 * slab.itemsize
        packable = slab.dtype.kind == "u" and bits * len(planes) < 64
        if packable:
            codes = packed_colours(planes, np.dtype(np.int32 if bits * len(planes) < 32 else np.int64))
        else:
            colours, codes = np.unique(planes.reshape(len(planes), -1), axis=1, return_inverse=True)
            codes = codes.reshape(planes.shape[1:])
        if missing:
            codes[missing.mask(planes).all(axis=0)] = -1
        single = Tile(*((*field[:axis], *field[axis + 1 :]) for field in tile))
        modes = self.kernels.rank("mode", codes, single, Missing(-1) if missing else NOTHING_MISSING)[0]
        shifts = range(bits * (len(planes) - 1), -1, -bits)
        channels = [(modes >> shift).astype(slab.dtype) for shift in shifts] if packable else list(colours[:, modes])
        values = np.stack(channels, axis)
        return values, values, np.expand_dims(modes < 0, axis)


class Median(Mode):
    def finish(self, state: State, tile: Tile, out: Result) -> None:
        lows, highs, blank = state
        if lows.dtype.kind != "f":
            floor, half = (lows & highs) + ((lows ^ highs) >> 1), (lows ^ highs) & 1  # No sum that could overflow.
            if out.values.dtype.kind == "f":
                medians = floor + half * np.result_type(floor, out.values, np.float32).type(0.5)
            else:
                medians = round_quotient(floor, half, 2, self.plan.rounding)
        else:
            lows = lows.astype(np.result_type(lows, out.values), copy=False)
            try:
                with np.errstate(over="raise"):
                    medians = (lows + highs) * 0.5
            except FloatingPointError:
                medians = lows * 0.5 + highs * 0.5
        self.deliver(medians, out.values, blank)


def _with_padding(slab: Array, tile: Tile, value: int) -> tuple[Array, Tile]:
    """The same tile, of an input whose padding is real cells of this value."""
    windows = tuple(
        Windows(w.before + w.length + w.after, w.count, w.kernel, w.stride, w.dilation, adaptive=w.adaptive)
        for w in tile.windows
    )
    wider = Tile.of(windows, tile.outputs)
    padded = np.full(shape_of(wider.inputs), value, slab.dtype)
    if slab.size:
        corner = (w.before + old.start - new.start for (w, _, old), new in zip(tile.axes(), wider.inputs, strict=True))
        padded[tuple(slice(start, start + size) for start, size in zip(corner, slab.shape, strict=True))] = slab
    return padded, wider
