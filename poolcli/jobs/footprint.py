"""How much memory the work on a tile takes. tests/jobs/test_memory.py holds these figures to what is measured."""

import math

from ..base.dtypes import itemsize
from ..formats.header import require_memory
from ..formats.protocol import Source
from ..planning.operations import Scale
from ..planning.plan import Plan

CODEC_COPIES = 3  # Decoders and encoders hold a copy or two of what they work on.
_USUAL_BLOCK = 8 << 20
_STATE, _SPREAD_STATE = 16, 48  # A sum and a count, or what a deviation keeps for each window.
_STATES_OF_PARTS = 3  # Those so far, those of the new part, and both merged.


def _shared_cell_bytes(plan: Plan) -> int:
    size = 3 if plan.mask else 0  # As it is read, and its share of the result's.
    if plan.weights:
        size += 16  # As read, and as float64.
    if not plan.op.mergeable:
        size += itemsize(plan.dtype) + 10  # Its sorted copy, and its place in that.
    return size


def window_cell_bytes(plan: Plan, is_in_parts: bool) -> int:
    """For one cell of the input: as read, as copied, and its share of the results. A part has as many of those."""
    is_spread = plan.op.scale is Scale.SPREAD
    state = (_SPREAD_STATE if is_spread else _STATE) * (_STATES_OF_PARTS if is_in_parts else 1)
    result = 2 * itemsize(plan.out_dtype) + (16 if plan.index_weights else 0) + state
    share = 1 if is_in_parts else min(math.prod(plan.counts) / max(math.prod(plan.shape), 1), 1)
    return 2 * itemsize(plan.dtype) + (16 if is_spread else 0) + _shared_cell_bytes(plan) + math.ceil(share * result)


def level_cell_bytes(base: Plan) -> int:
    """For one cell of a pyramid's input: as read, as stored, and its share of two copies of the states."""
    return itemsize(base.dtype) + itemsize(base.out_dtype) + 8 + _shared_cell_bytes(base)


def chunk_bytes(source: Source) -> int:
    """What each thread that reads a source takes beside the cells that it gets."""
    return source.least_bytes if source.chunks else 0


def require_block(size: int, budget: int) -> None:
    """A chunk or tile of a result is encoded whole. Those of the usual size are never refused."""
    if size > _USUAL_BLOCK:
        require_memory("one chunk of the result", CODEC_COPIES * size, budget, "give smaller --chunks")


def threads_within(budget: int, threads: int, each: int) -> int:
    return max(min(threads, budget // max(each, 1)), 1)
