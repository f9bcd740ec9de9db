"""The kernels for windows with edges of their own, which the compiled ones cannot work out."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..planning.tiles import Region, Tile
from ..planning.windows import Windows
from .portable import Kernels
from .taps import NOTHING_MISSING, Array, Averaged, Division, DType, Fold, Missing, Overlaps

_FEW_CELLS = 1 << 11  # For a window of fewer, NumPy is quicker than a call of its own.


class _Single(NamedTuple):
    """One listed window, as a plain one over its own cells."""

    cells: Region  # Within the slab.
    result: Region
    tile: Tile | None  # None if it has no cells.


def _listed_axes(tile: Tile) -> list[int]:
    return [axis for axis, w in enumerate(tile.windows) if w.listed or w.cell]


def _has_few_long_windows(slab: Array, tile: Tile) -> bool:
    axes = _listed_axes(tile)
    return len(axes) == 1 and slab.size >= _FEW_CELLS * tile.shape[axes[0]]


def _singles(tile: Tile) -> Iterator[_Single]:
    axis = _listed_axes(tile)[0]
    w = tile.windows[axis]
    outputs = tile.outputs[axis]
    inputs = tile.inputs[axis]
    before = (slice(None),) * axis
    for place, index in enumerate(range(outputs.start, outputs.stop)):
        taps = w.taps_within(index, inputs.start, inputs.stop)
        plain = None
        if taps:
            windows = list(tile.windows)
            runs = list(tile.outputs)
            reads = list(tile.inputs)
            windows[axis] = Windows.fitted(len(taps), 1)
            runs[axis] = slice(0, 1)
            reads[axis] = slice(0, len(taps))
            plain = Tile(tuple(windows), tuple(runs), tuple(reads))
        cells = slice(taps.start - inputs.start, taps.stop - inputs.start)
        yield _Single((*before, cells), (*before, slice(place, place + 1)), plain)


class ListedKernels(Kernels):
    """Each of a few long windows, such as months, goes to the `usual` kernels as a plain one. NumPy does the rest."""

    def __init__(self, usual: Kernels) -> None:
        self._usual = usual

    def weigh(self, slab: Array, axis: int, overlaps: Overlaps, dtype: DType) -> Array:
        return self._usual.weigh(slab, axis, overlaps, dtype)

    def fold(
        self,
        fold: Fold,
        slab: Array,
        tile: Tile,
        dtype: DType,
        missing: Missing = NOTHING_MISSING,
        out: Array | None = None,
    ) -> Array:
        if not _listed_axes(tile):
            return self._usual.fold(fold, slab, tile, dtype, missing, out)
        if not _has_few_long_windows(slab, tile):
            return super().fold(fold, slab, tile, dtype, missing, out)
        out = np.empty(tile.shape, dtype) if out is None else out
        for cells, result, plain in _singles(tile):
            out[result] = self._usual.fold(fold, slab[cells], plain, dtype, missing) if plain else fold.identity(dtype)
        return out

    def average(self, slab: Array, tile: Tile, division: Division, missing: Missing, out: Array) -> Averaged:
        if not _has_few_long_windows(slab, tile):
            return Averaged.NOT_DONE
        outcomes = set()
        for cells, result, plain in _singles(tile):
            if not plain:
                return Averaged.NOT_DONE
            means = np.empty(plain.shape, out.dtype)
            outcomes.add(self._usual.average(slab[cells], plain, division, missing, means))
            if Averaged.NOT_DONE in outcomes:
                return Averaged.NOT_DONE
            out[result] = means
        return Averaged.LOOKS_MISSING if Averaged.LOOKS_MISSING in outcomes else Averaged.DONE
