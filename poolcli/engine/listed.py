"""The kernels for windows with edges of their own, which the compiled ones cannot work out."""

import numpy as np

from ..planning.tiles import Tile
from ..planning.windows import Windows
from .portable import Kernels
from .taps import NOTHING_MISSING, Array, DType, Fold, Missing, Overlaps

_FEW_CELLS = 1 << 11  # For a window of fewer, NumPy is quicker than a call of its own.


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
        axes = [axis for axis, w in enumerate(tile.windows) if w.listed or w.cell]
        if not axes:
            return self._usual.fold(fold, slab, tile, dtype, missing, out)
        axis = axes[0]
        if len(axes) > 1 or slab.size < _FEW_CELLS * tile.shape[axis]:
            return super().fold(fold, slab, tile, dtype, missing, out)
        w, outputs, inputs = tile.windows[axis], tile.outputs[axis], tile.inputs[axis]
        out = np.empty(tile.shape, dtype) if out is None else out
        before = (slice(None),) * axis
        for place, index in enumerate(range(outputs.start, outputs.stop)):
            taps = w.taps_within(index, inputs.start, inputs.stop)
            result = out[(*before, slice(place, place + 1))]
            if not taps:
                result[...] = fold.identity(dtype)
                continue
            windows, runs, reads = list(tile.windows), list(tile.outputs), list(tile.inputs)
            windows[axis], runs[axis], reads[axis] = Windows.fitted(len(taps), 1), slice(0, 1), slice(0, len(taps))
            cells = slab[(*before, slice(taps.start - inputs.start, taps.stop - inputs.start))]
            result[...] = self._usual.fold(fold, cells, Tile(tuple(windows), tuple(runs), tuple(reads)), dtype, missing)
        return out
