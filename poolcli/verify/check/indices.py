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
from ..comparison import Difference, differs
from .expectations import WindowExpectation


@dataclass(frozen=True)
class IndexVerdict:
    differing: int = 0  # They name a cell outside the window, or one of another value.
    ties: int = 0  # They name another cell of the same value.
    first: Difference | None = None  # A wrong one if there is any, and else a tie.


def _names_equal_cell(plan: Plan, tile: Tile, slab: Array, indices: Array, values: Array) -> Array:
    """Whether each index names a cell that lies in its window and has the window's value."""
    assert plan.index_weights
    rank = indices.ndim
    is_inside = np.ones(indices.shape, bool)
    rebuilt = np.zeros(indices.shape, np.int64)
    places_in_slab = []
    for axis, (windows, outputs, inputs) in enumerate(tile.axes()):
        weight = plan.index_weights[axis]
        if weight:
            place = indices // weight % windows.length
        else:  # An index does not count this axis, so the cell lies where its result does.
            place = np.broadcast_to(along(axis, rank, np.arange(outputs.start, outputs.stop)), indices.shape)
        first, count = (along(axis, rank, part) for part in clipped(windows, outputs, 0, windows.length))
        offset = place - first
        is_inside &= (offset >= 0) & (offset < count * windows.dilation) & (offset % windows.dilation == 0)
        places_in_slab.append(np.clip(place, inputs.start, inputs.stop - 1) - inputs.start)
        rebuilt += place * weight
    is_equal: Array = is_inside & (rebuilt == indices) & ~differs(values, slab[tuple(places_in_slab)])
    return is_equal


def _plan_for_indices(expectation: WindowExpectation) -> Plan:
    """The plan that gives the indices, and the cells at them as they are."""
    header = expectation.source.header
    plan = make_plan(replace(expectation.plan.settings, indices=True), header.shape, header.dtype, header.traits)
    settings = replace(plan.settings, out_scale=None, dtype=None)
    return replace(plan, settings=settings, bounds=None, out_dtype=plan.dtype)


def _judge_tile(plan: Plan, tile: Tile, slab: Array, actual: Array) -> IndexVerdict:
    values, expected, _ = pool_tile(reducer_for(plan), tile, [tile], lambda _: slab, 1)
    assert expected is not None
    is_different = expected != actual
    if not is_different.any():
        return IndexVerdict()
    is_tie = is_different & _names_equal_cell(plan, tile, np.asarray(slab), actual, values)
    is_wrong = is_different & ~is_tie
    is_shown = is_wrong if is_wrong.any() else is_tie
    place = np.unravel_index(is_shown.argmax(), is_shown.shape)
    index = [int(place[axis]) + tile.outputs[axis].start for axis in plan.out_order]
    first = Difference(index, int(expected[place]), int(actual[place]))
    return IndexVerdict(int(is_wrong.sum()), int(is_tie.sum()), first)


def judge_indices(expectation: WindowExpectation, indices: Source) -> IndexVerdict:
    if np.dtype(indices.header.dtype).kind not in "iu":
        raise PoolError(f"the indices are {indices.header.dtype}, and not integers")
    plan = _plan_for_indices(expectation)
    verdicts = []
    for region in expectation.regions():
        tile = expectation.tile_for(region)
        actual = np.asarray(indices.read(region)).transpose(np.argsort(plan.out_order)).astype(np.int64)
        verdicts.append(_judge_tile(plan, tile, expectation.source.read(tile.inputs), actual))
    firsts = [verdict.first for verdict in verdicts if verdict.differing]
    firsts += [verdict.first for verdict in verdicts if verdict.ties]
    return IndexVerdict(
        differing=sum(verdict.differing for verdict in verdicts),
        ties=sum(verdict.ties for verdict in verdicts),
        first=firsts[0] if firsts else None,
    )
