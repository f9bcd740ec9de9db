"""The steps that every reducer takes."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...planning.operations import Operation
from ...planning.plan import Plan
from ...planning.tiles import Region, Tile
from .. import backend
from ..arithmetic import convert, fill_value, round_to_bfloat16
from ..cells import Marking, as_numbers, working_dtype
from ..taps import Array, Division, DType, Fold, Missing, cell_counts

State = tuple[Array, ...]

# A float32 sum is trusted while no chain of additions is longer than this.
_LONGEST_FLOAT32_CHAIN = 128


class Result(NamedTuple):
    values: Array
    indices: Array | None = None
    blank: Array | None = None  # Which windows had no valid cell, if the input has a mask.

    @classmethod
    def empty(cls, plan: Plan, shape: tuple[int, ...], values: Array | None = None) -> "Result":
        indices = np.empty(shape, np.int64) if plan.index_weights else None
        values = np.empty(shape, plan.out_dtype) if values is None else values
        return cls(values, indices, np.zeros(shape, bool) if plan.mask else None)

    @property
    def masked(self) -> Array:
        """The values, with their mask if they have one."""
        return self.values if self.blank is None else np.ma.MaskedArray(self.values, self.blank)

    def part(self, region: Region) -> "Result":
        indices, blank = (None if array is None else array[region] for array in (self.indices, self.blank))
        return Result(self.values[region], indices, blank)


class Reducer(ABC):
    """`fold` turns cells into a state for each window, and `finish` writes the results.

    A window that is read in parts has a state for each part, and `merge` joins those.
    """

    least_item = 2  # The bytes that a cell takes in its temporary arrays, if the input's own are fewer.

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.kernels = backend.kernels()
        if plan.has_own_edges:
            from ..listed import ListedKernels

            self.kernels = ListedKernels(self.kernels)
        self.dtype = working_dtype(plan.dtype)
        self.missing = self._declared = Missing.of(plan.nodata, plan.skip_nan, plan.dtype)
        self._marking = Marking.of(plan.dtype) if plan.mask else None
        if self._marking:
            self.dtype = self._marking.dtype
            self.missing = Missing(self._marking.value)
        self._marker = Missing.of(plan.out_nodata, False, plan.out_dtype).value  # As the result holds it.
        self.zero = plan.quantization.zero_point if plan.quantization else 0
        self.hit_nodata = False  # Whether a true result came out as the nodata value.
        self.may_be_empty = any(w.may_be_empty for w in plan.pooled_windows)  # Whether a window can lack cells.
        self.pads_with_zero = plan.pad_mode == "zero" and any(w.is_padded for w in plan.windows)
        # Whether the kernels can write the results themselves.
        self.unconverted = plan.out_dtype == plan.dtype and plan.dtype not in ("bool", "float16")
        self.unconverted &= not plan.mask and plan.other_marker is None

    @cached_property
    def is_one_pass(self) -> bool:
        """Whether `shortcut` applies and makes no temporary arrays, so that tiles need not fit the cache."""
        return False

    @property
    def can_use_native_threads(self) -> bool:
        """Whether the kernel of that one pass shares its work among threads of its own."""
        return self.is_one_pass

    @property
    def single_step(self) -> Fold | Division | None:
        """What a kernel must do, if that is all of `run`."""
        return None

    @abstractmethod
    def fold(self, slab: Array, tile: Tile) -> State: ...

    def merge(self, first: State, second: State) -> State:
        return tuple(a + b for a, b in zip(first, second, strict=True))

    @abstractmethod
    def finish(self, state: State, tile: Tile, out: Result) -> None: ...

    def shortcut(self, slab: Array, tile: Tile, out: Result) -> bool:
        """Write the results without a state, if that can be done."""
        return False

    def masked_shortcut(self, slab: Array, tile: Tile, out: Result) -> bool:
        """The same, straight from the input if it has a mask."""
        return False

    def run(self, slab: Array, tile: Tile, out: Result) -> None:
        if not self.masked_shortcut(slab, tile, out):
            cells = self.prepare(slab)
            if not self.shortcut(cells, tile, out):
                self.finish(self.fold(cells, tile), tile, out)
        self._fuse(out.values)

    def complete(self, state: State, tile: Tile, out: Result) -> None:
        """Like `run`, from a state."""
        self.finish(state, tile, out)
        self._fuse(out.values)

    def _fuse(self, values: Array) -> None:
        """What follows any operation."""
        if self.plan.bounds:
            is_value = True if self._marker is None else values != self._marker
            np.clip(values, *np.array(self.plan.bounds, values.dtype), out=values, where=is_value)
        if self.plan.to_bfloat16:
            round_to_bfloat16(values)

    def prepare(self, slab: Array) -> Array:
        """The slab as `fold` and `shortcut` take it."""
        if self._marking:
            return self._marking.apply(slab, self.kernels, self._declared)
        return as_numbers(np.asarray(slab), self.kernels)

    def accumulator(self, dtype: DType, bound: float) -> DType:
        """The narrowest type that can sum a window. For integers, `bound` is the largest magnitude of a cell."""
        if dtype.kind == "f":
            last = self.plan.pooled_windows[-1].kernel
            short = max(last, self.plan.area // last) <= _LONGEST_FLOAT32_CHAIN and self.plan.out_dtype != "float64"
            return dtype if short else np.promote_types(dtype, np.float64)
        total = bound * self.plan.area + self.plan.area  # Rounding adds up to half the divisor.
        return np.dtype(next((f"i{n}" for n in (2, 4) if n > dtype.itemsize and total <= 2 ** (8 * n - 1)), "i8"))

    def present(self, slab: Array, tile: Tile, missing: Missing) -> Array:
        """How many cells of each window are not missing."""
        if not missing:
            return cell_counts(tile)
        return self.kernels.fold(Fold.COUNT, slab, tile, self.accumulator(slab.dtype, 1), missing)

    def deliver(self, values: Array, result: Result, blank: Array | None = None) -> None:
        """Write values in the result's dtype, and nodata or NaN for the windows that are `blank`."""
        out, nodata = result.values, self._marker
        if blank is not None and not blank.any():
            blank = None
        if blank is not None:
            values = np.where(blank, 0, values)
        if self.plan.quantization and out.dtype.kind == "f":
            values = (values.astype(np.float64) - self.zero) * self.plan.quantization.scale
        self.store(values, out)
        may_be_new = self.plan.op.makes_new_values or self.plan.out_dtype != self.plan.dtype
        if nodata is not None and not math.isnan(nodata) and may_be_new:
            hits = as_numbers(out, self.kernels) == nodata  # NumPy is slow to compare float16.
            self.hit_nodata |= bool((hits if blank is None else hits & ~blank).any())
        if blank is not None:
            self.mark_blank(result, blank)

    def converted(self, slab: Array) -> Array:
        """The cells themselves in the result's dtype, with those that are missing marked as it marks them."""
        values = as_numbers(np.asarray(slab), self.kernels)
        result = Result.empty(self.plan, slab.shape)
        blank = np.ma.getmaskarray(slab) if self.plan.mask else np.zeros(slab.shape, bool)
        self.deliver(values, result, blank | self._declared.mask(values) if self._declared else blank)
        return result.masked

    def store(self, values: Array, out: Array) -> None:
        if not (values.dtype == np.float32 and out.dtype == np.float16 and self.kernels.narrow(values, out)):
            safe = np.can_cast(values.dtype, out.dtype)
            out[...] = values if safe else convert(values, out.dtype, self.plan.rounding)

    def mark_blank(self, result: Result, blank: Array) -> None:
        """Give these windows nodata or NaN, and mask them if the result has a mask."""
        fill = fill_value(self.plan.out_nodata, result.values.dtype, bool(self._marking))
        np.copyto(result.values, fill, where=blank)
        if result.blank is not None:
            np.logical_or(result.blank, blank, out=result.blank)


Reducers = dict[Operation, Callable[[Plan], Reducer]]
