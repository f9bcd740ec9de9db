"""`--min-valid`: a window with too few valid cells is missing, whatever the operation."""

import numpy as np

from ...planning.tiles import Tile
from ..taps import Array, Missing, fullness, tap_counts
from .base import Reducer, Result, State


class MinValid(Reducer):
    """The state is that of the operation's own reducer, and then the number of valid cells."""

    def __init__(self, inner: Reducer, least_share: float) -> None:
        super().__init__(inner.plan)
        self._inner, self._least_share = inner, least_share

    def valid(self, slab: Array, tile: Tile) -> Array:
        if self.plan.joint_axis is None:
            return self.present(slab, tile, self.missing)
        gone = self.missing.mask(slab).all(self.plan.joint_axis, keepdims=True)
        return self.present(np.broadcast_to(gone, slab.shape).astype(np.uint8), tile, Missing(1))

    def shortcut(self, slab: Array, tile: Tile, out: Result) -> bool:
        if is_done := self._inner.shortcut(slab, tile, out):
            self._blank_sparse(self.valid(slab, tile), tile, out)
        return is_done

    def fold(self, slab: Array, tile: Tile) -> State:
        return *self._inner.fold(slab, tile), self.valid(slab, tile)

    def merge(self, first: State, second: State) -> State:
        return *self._inner.merge(first[:-1], second[:-1]), first[-1] + second[-1]

    def finish(self, state: State, tile: Tile, out: Result) -> None:
        self._inner.finish(state[:-1], tile, out)
        self._blank_sparse(state[-1], tile, out)

    def _blank_sparse(self, valid: Array, tile: Tile, out: Result) -> None:
        self.hit_nodata |= self._inner.hit_nodata
        # A product with the least share would make 0.1 of 30 more than 3.
        sparse = np.broadcast_to(valid / tap_counts(tile, "real") * fullness(tile) < self._least_share, tile.shape)
        if self.plan.settings.grid:  # Its cells may lie outside the input.
            sparse = sparse | (valid == 0)
        if not sparse.any():
            return
        self.mark_blank(out, sparse)
        if out.indices is not None:
            out.indices[sparse] = -1
