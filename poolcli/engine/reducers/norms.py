"""lp: the p-norm of each window."""

import math
from contextlib import suppress
from functools import cached_property

import numpy as np

from ...base.errors import PoolError
from ...planning.operations import LP
from ...planning.tiles import Tile
from ..arithmetic import EXACT_IN_FLOAT64, peak
from ..taps import Array, Fold, tap_counts
from .base import Reducers, Result, State
from .sums import Sum


class Norm(Sum):
    """The state is that of a sum of powers, or the largest magnitude if p is infinite."""

    @cached_property
    def is_one_pass(self) -> bool:
        return False

    def fold(self, slab: Array, tile: Tile) -> State:
        counts = (self.present(slab, tile, self.missing),) if self.missing else ()
        slab, missing = self.centred(slab)
        if missing:
            slab = np.where(missing.mask(slab), 0, slab)
        if self.plan.norm == math.inf:
            sizes = np.abs(slab)
            sizes = sizes.view(f"u{slab.itemsize}") if slab.dtype.kind == "i" else sizes  # |-128| is no int8.
            return np.maximum(self.kernels.fold(Fold.MAX, sizes, tile, sizes.dtype), 0), *counts
        return self.total(self.powers(slab), tile), *counts

    def powers(self, slab: Array) -> Array:
        """|x|^p, in the narrowest float type that loses none of them."""
        p = self.plan.norm
        if np.can_cast(slab.dtype, "f") and p in (1, 2, 3, 4) and self.plan.out_dtype in ("float16", "float32"):
            types = "fdg"
        elif slab.dtype.char == "g" or (slab.dtype.kind != "f" and slab.size and peak(slab) >= EXACT_IN_FLOAT64):
            types = "g"
        else:
            types = "dg"
        for real in types:
            with suppress(FloatingPointError), np.errstate(over="raise", under="raise"):
                base = slab.astype(real, copy=False)
                base = base if self.plan.scaled_norm or p % 2 == 0 else np.abs(base)
                powers: Array = math.prod([base] * (int(p) - 1), start=base) if p in (1, 2, 3, 4) else base**p
                return powers
        raise PoolError(f"--norm {p} takes the values beyond any float type", "use a smaller --norm, or --norm inf")

    def merge(self, first: State, second: State) -> State:
        merged = super().merge(first, second)
        return (np.maximum(first[0], second[0]), *merged[1:]) if self.plan.norm == math.inf else merged

    def finish(self, state: State, tile: Tile, out: Result) -> None:
        norms, p = state[0], self.plan.norm
        if p != math.inf:
            if self.plan.scaled_norm and any(w.overhang for w in tile.windows):
                norms = norms * (self.plan.area / tap_counts(tile, "padded"))
            if p == 2:
                norms = np.sqrt(norms)
            elif p != 1:
                norms = norms.astype(np.promote_types(norms.dtype, "d"))
                norms **= 1 / norms.dtype.type(p)
                if out.values.dtype.kind != "f":
                    # The cube root of 64 must not round down to 3.
                    whole = np.rint(norms)
                    norms = np.where(np.abs(norms - whole) <= whole * 16 * np.finfo(norms.dtype).eps, whole, norms)
        super().finish((norms, *state[1:]), tile, out)


REDUCERS: Reducers = {LP: Norm}
