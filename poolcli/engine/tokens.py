"""The global mean or max of float32 pixels under a mask, as sentence embeddings take it, in one call of a kernel."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..planning.operations import AVG, MAX
from ..planning.plan import Plan
from ..planning.tiles import Tile, whole
from . import backend
from .taps import Array


class MaskedPixels(NamedTuple):
    kernel: Callable[..., int]
    counts: tuple[int, ...]
    final_shape: tuple[int, ...]

    @classmethod
    def of(cls, plan: Plan, jobs: int) -> "MaskedPixels | None":
        """None unless the plan has one weight for each pixel, and asks for nothing else. It ignores their values."""
        if not (plan.weights and plan.op in (AVG, MAX) and plan.dtype == plan.out_dtype == "float32"):
            return None
        if plan.nodata is not None or plan.skip_nan or plan.floor or plan.joint or plan.index_weights:
            return None
        if plan.has_own_bounds or plan.to_bfloat16 or plan.settings.min_valid or plan.settings.accumulator:
            return None
        is_global = all(w.count == 1 and w.kernel == w.length and not w.is_padded for w in plan.pooled_windows)
        last = plan.pooled[-1] + 1
        pixels = (*plan.shape[:last], *[1] * (len(plan.shape) - last))
        if not is_global or 0 in plan.shape or plan.out_layout != plan.layout:
            return None
        if plan.weights.read(whole(plan.shape)).shape != pixels:
            return None
        kernel = backend.kernels().on_threads(jobs).bound_to_mask(plan.op.name, Tile.of(plan.windows))
        return cls(kernel, plan.counts, plan.final_shape) if kernel else None

    def run(self, array: Array, weights: Array) -> Array | None:
        """None if the weights are no mask, or if the result needs more care: with a NaN, or an empty sentence."""
        if not (array.flags.aligned and weights.flags.aligned):
            return None
        values = np.empty(self.counts, np.float32)
        if self.kernel(input=array, output=values, weights=np.ascontiguousarray(weights)):
            return None
        return values.reshape(self.final_shape)
