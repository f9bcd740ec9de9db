"""lp: the p-norm of each window, or its generalized mean."""

import math
from contextlib import suppress
from functools import cached_property

import numpy as np

from ...base.errors import PoolError
from ...planning.operations import LP
from ...planning.tiles import Tile
from .. import formulas
from ..arithmetic import EXACT_IN_FLOAT64, peak
from ..taps import Array, Fold, tap_counts
from .base import Reducers, Result, State
from .sums import Sum

_EXPONENTS = 900  # How many binary orders of magnitude float64 has below 1, less the digits of a sum.


class _BeyondFloats(PoolError):
    pass


class Norm(Sum):
    """The state is that of a sum of powers, or the largest magnitude if p is infinite."""

    @cached_property
    def is_one_pass(self) -> bool:
        return False

    def shortcut(self, slab: Array, tile: Tile, out: Result) -> bool:
        try:
            self.finish(self.fold(slab, tile), tile, out)
        except _BeyondFloats:
            if self.plan.norm > _EXPONENTS:
                raise
            cells, counts = self._cells(slab, tile)
            sums, exponents = self._rescaled_sums(cells.astype(np.promote_types(cells.dtype, "d")), tile)
            self.finish((sums, *counts), tile, out, exponents)
        return True

    def _cells(self, slab: Array, tile: Tile) -> tuple[Array, State]:
        """With 0 for those that are missing, and then the rest of the state."""
        counts = (self.present(slab, tile, self.missing),) if self.missing else ()
        slab, missing = self.centred(slab)
        return np.where(missing.mask(slab), 0, slab) if missing else slab, counts

    def fold(self, slab: Array, tile: Tile) -> State:
        cells, counts = self._cells(slab, tile)
        p = self.plan.norm
        if p == math.inf:
            sizes = _magnitudes(cells)
            return np.maximum(self.kernels.fold(Fold.MAX, sizes, tile, sizes.dtype), 0), *counts
        is_exact = p == 1 and cells.dtype.kind != "f" and not self.plan.scaled_norm
        return self.total(_magnitudes(cells) if is_exact else self.powers(cells), tile), *counts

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
                return self._power(slab.astype(real, copy=False))
        raise _BeyondFloats(f"--norm {p} takes the values beyond any float type", "use a smaller --norm, or --norm inf")

    def _power(self, cells: Array) -> Array:
        p = self.plan.norm
        base = cells if self.plan.scaled_norm or p % 2 == 0 else np.abs(cells)
        powers: Array = math.prod([base] * (int(p) - 1), start=base) if p in (1, 2, 3, 4) else base**p
        return powers

    def _rescaled_sums(self, cells: Array, tile: Tile) -> tuple[Array, Array]:
        """The sums for cells that are divided by 2^e, and each window's e. Windows has no float wider than float64."""
        step = int(_EXPONENTS / self.plan.norm)
        _, exponents = np.frexp(self.kernels.fold(Fold.MAX, np.abs(cells), tile, cells.dtype))
        exponents = -(-exponents // step) * step
        sums = np.empty(tile.shape)
        for exponent in np.unique(exponents):
            scaled = np.ldexp(cells, -exponent)
            scaled[np.isfinite(cells) & (np.abs(scaled) > 1)] = 0  # Those lie in other windows.
            np.copyto(sums, self.total(self._power(scaled), tile), where=exponents == exponent)
        return sums, exponents

    def merge(self, first: State, second: State) -> State:
        merged = super().merge(first, second)
        return (np.maximum(first[0], second[0]), *merged[1:]) if self.plan.norm == math.inf else merged

    def finish(self, state: State, tile: Tile, out: Result, exponents: Array | None = None) -> None:
        norms = state[0]
        p = self.plan.norm
        if p != math.inf and self.plan.scaled_norm and any(w.overhang for w in tile.windows):
            norms = norms * (self.plan.area / tap_counts(tile, "padded"))
        is_empty = np.zeros((), bool)
        if self.plan.settings.mean:
            divisors = self.divisors(tile, state[1] if self.missing else None)
            is_empty = divisors == 0
            if p != math.inf:
                real = norms.dtype if norms.dtype.kind == "f" else np.longdouble
                norms = norms.astype(real, copy=False) / (divisors + is_empty).astype(real)
        is_rough = p not in (1, 2, math.inf)
        if p != math.inf:
            norms = formulas.root(norms, p)
        if exponents is not None:
            norms = np.ldexp(norms, exponents)
        if is_rough and out.values.dtype.kind != "f":
            whole = np.rint(norms)  # The cube root of 64 must not round down to 3.
            norms = np.where(np.abs(norms - whole) <= whole * 16 * np.finfo(norms.dtype).eps, whole, norms)
        super().finish((norms, *state[1:]), tile, out)
        if is_empty.any():  # The norm of no cell is 0, but they have no mean.
            self.mark_blank(out, is_empty)


def _magnitudes(cells: Array) -> Array:
    sizes: Array = np.abs(cells)
    return sizes.view(f"u{cells.itemsize}") if cells.dtype.kind == "i" else sizes  # |-128| is no int8.


REDUCERS: Reducers = {LP: Norm}
