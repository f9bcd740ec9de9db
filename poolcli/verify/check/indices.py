"""Checking the indices of a max or min."""

from dataclasses import dataclass, replace

import numpy as np

from ...base.errors import PoolError
from ...engine.pooling import pool_tile
from ...engine.reducers import reducer_for
from ...engine.taps import along, clipped
from ...formats.header import Array
from ...formats.protocol import Source
from ...planning.plan import Plan
from ...planning.planner import make_plan
from ...planning.tiles import Tile
from .expectations import WindowExpectation
from .mismatch import Difference


@dataclass(frozen=True)
class IndexVerdict:
    differing: int = 0  # They name a cell outside the window, or one of another value.
    ties: int = 0  # They name another cell of the same value.
    first: Difference | None = None  # A wrong one if there is any, and else a tie.


def _is_tie(plan: Plan, tile: Tile, slab: Array, want: Array, got: Array, values: Array) -> Array:
    assert plan.index_weights
    inside, places, rebuilt = np.ones(want.shape, bool), [], 0
    for axis, ((w, outputs, inputs), weight) in enumerate(zip(tile.axes(), plan.index_weights, strict=True)):
        own = along(axis, want.ndim, np.arange(outputs.start, outputs.stop))
        place = got // weight % w.length if weight else np.broadcast_to(own, want.shape)
        first, count = (along(axis, want.ndim, part) for part in clipped(w, outputs, 0, w.length))
        inside &= (place >= first) & (place < first + count * w.dilation) & ((place - first) % w.dilation == 0)
        places.append(np.clip(place, inputs.start, inputs.stop - 1) - inputs.start)
        rebuilt = rebuilt + place * weight
    cells = slab[tuple(places)]
    is_tie: Array = inside & (rebuilt == got) & ((cells == values) | ((cells != cells) & (values != values)))
    return is_tie


def judge_indices(expectation: WindowExpectation, found: Source) -> IndexVerdict:
    header, order = expectation.source.header, expectation.plan.out_order
    if np.dtype(found.header.dtype).kind not in "iu":
        raise PoolError(f"the indices are {found.header.dtype}, and not integers")
    plan = make_plan(replace(expectation.plan.settings, indices=True), header.shape, header.dtype, header.traits)
    plan = replace(plan, bounds=None, out_dtype=plan.dtype, settings=replace(plan.settings, out_scale=None, dtype=None))
    differing, ties, firsts = 0, 0, dict[bool, Difference]()
    for region in expectation.regions():
        tile = Tile.of(plan.windows, tuple(region[order.index(axis)] for axis in range(len(order))))
        slab = expectation.source.read(tile.inputs)
        values, want, _ = pool_tile(reducer_for(plan), tile, [tile], lambda _, slab=slab: slab, 1)  # type: ignore[misc]
        assert want is not None
        got = np.asarray(found.read(region)).transpose(np.argsort(order)).astype(np.int64)
        if not (is_other := want != got).any():
            continue
        is_tie = is_other & _is_tie(plan, tile, np.asarray(slab), want, got, values)
        differing, ties = differing + int((is_other & ~is_tie).sum()), ties + int(is_tie.sum())
        for is_wrong, marks in ((True, is_other & ~is_tie), (False, is_tie)):
            if marks.any():
                at = np.unravel_index(marks.argmax(), marks.shape)
                index = [int(at[axis]) + tile.outputs[axis].start for axis in order]
                firsts.setdefault(is_wrong, Difference(index, int(want[at]), int(got[at])))
    return IndexVerdict(differing, ties, firsts.get(True) or firsts.get(False))
