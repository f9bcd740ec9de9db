"""The one count of how much memory the work on a tile takes.

tests/jobs/test_memory.py holds these figures to what is measured.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ..base.dtypes import itemsize
from ..formats.header import require_memory
from ..formats.protocol import Source
from ..planning.operations import Scale
from ..planning.plan import Plan
from ..planning.tiles import Region, cut, grown, whole

CODEC_COPIES = 3  # Decoders and encoders hold a copy or two of what they work on.
_DECODING_COPIES = 2  # As it is stored, and decoded.
_LARGEST_HELD = 16 << 20
_STATE = 16  # A sum and a count for each window.
_SPREAD_STATE = 48  # What a deviation keeps for each.
_STATES_OF_PARTS = 3  # Those so far, those of the new part, and both merged.
_SCAN_CELLS = 1 << 18  # Even as float64 and with some copies, so few need no room in the budget.

ZONE_CELL_BYTES = 192  # At worst: its value and label, and the row or the pair that it makes.
TABLE_CELL_BYTES = 32  # As it is worked out, with its mask, and in the order of the rows.
COUNTED_CELL_BYTES = 112  # At worst, for a value that no other cell of its zone has. See `merge_bytes`.
CROP_VALUE_BYTES = 32  # As a float, rounded, and in the result.


def _shared_cell_bytes(plan: Plan) -> int:
    size = 3 if plan.mask else 0  # As it is read, and its share of the result's.
    if plan.weights:
        size += 40  # As read, as float64, with the missing cells at 0, and times the value.
    if plan.splits_cells:
        size += 16  # As a float, and in the sums along the first axis.
    if plan.op.scale is Scale.MAGNITUDE:
        size += 16  # As a float, and its power.
    if plan.turn:
        size += 64  # Its weight, its angle and the parts of its arrow, as float64.
    if not plan.op.mergeable:
        size += itemsize(plan.dtype) + 10  # Its sorted copy, and its place in that.
    return size


def window_cell_bytes(plan: Plan, is_in_parts: bool) -> int:
    """For one cell of the input: as read, as copied, and its share of the results. A part has as many of those."""
    is_spread = plan.op.scale is Scale.SPREAD
    state = (_SPREAD_STATE if is_spread or plan.turn else _STATE) * (_STATES_OF_PARTS if is_in_parts else 1)
    result = 2 * itemsize(plan.out_dtype) + (16 if plan.index_weights else 0) + state
    share = 1 if is_in_parts else min(math.prod(plan.counts) / max(math.prod(plan.shape), 1), 1)
    return 2 * itemsize(plan.dtype) + (16 if is_spread else 0) + _shared_cell_bytes(plan) + math.ceil(share * result)


def level_cell_bytes(base: Plan) -> int:
    """For one cell of a pyramid's input: as read, as stored, and its share of two copies of the states."""
    return itemsize(base.dtype) + itemsize(base.out_dtype) + 8 + _shared_cell_bytes(base)


def decoding_bytes(source: Source) -> int:
    """What even the smallest read takes."""
    return _DECODING_COPIES * source.least_bytes


def tile_bytes(cells: int, cell_bytes: int, *sources: Source) -> int:
    """What one thread holds while it works on a tile: its cells, and the chunks that it decodes to get them."""
    return cells * cell_bytes + sum(decoding_bytes(source) for source in sources if source.chunks)


def merge_bytes(tally_bytes: int, entries: int) -> int:
    """For merging tallies of zones: as they are, joined and sorted, and the indices that sort their entries."""
    return 3 * tally_bytes + 64 * entries


def shelf_bytes(budget: int) -> int:
    """The size of the largest weights that are read only once. Reading them takes three times as much."""
    return min(budget // 8, _LARGEST_HELD)


def scan_steps(
    chunks: Sequence[int] | None, shape: Sequence[int], target: int, limit: int, whole_axis: int | None = None
) -> list[int]:
    """A shape of whole chunks with about `target` cells, or a part of a chunk that has more than `limit`."""
    grain = list(map(min, chunks or [1] * len(shape), shape))
    if whole_axis is not None:
        grain[whole_axis] = shape[whole_axis]
    steps = grown(grain, shape, target)
    for axis in range(len(shape)):
        while math.prod(steps) > limit and steps[axis] > 1 and axis != whole_axis:
            steps[axis] = math.ceil(steps[axis] / 2)
    return steps


def scan(chunks: Sequence[int] | None, shape: Sequence[int]) -> list[Region]:
    """Small regions in which to look at each cell of an array once."""
    return list(cut(whole(shape), scan_steps(chunks, shape, _SCAN_CELLS, 2 * _SCAN_CELLS)))


class Claim(NamedTuple):
    """The threads that work on one field, and the memory that they hold together."""

    threads: int
    held_bytes: int
    kept_bytes: int = 0  # What outlasts their tiles, however many they are.

    def with_source(self, source: Source) -> int:
        """With the memory of a file that must be decoded whole."""
        return self.held_bytes + self.kept_bytes + (0 if source.chunks else CODEC_COPIES * source.least_bytes)

    def for_one_thread(self, source: Source) -> int:
        return Claim(1, self.held_bytes // self.threads, self.kept_bytes).with_source(source)


class Room(NamedTuple):
    """What the work on one input may use."""

    budget: int
    threads: int
    is_remote: bool = False
    taken_bytes: int = 0  # By weights, and by an input or a result that is in memory whole.

    def beside(self, taken_bytes: int) -> "Room":
        """What is left by something that is held whole. All such things must fit the budget together."""
        taken_bytes += self.taken_bytes
        require_memory("holding the pictures and chunks of this job together", taken_bytes, self.budget)
        return self._replace(taken_bytes=taken_bytes)

    def beside_decoders(self, *sources: Source) -> "Room":
        """What is left for a tile's cells while one thread decodes a chunk of each source."""
        return self.beside(tile_bytes(0, 0, *sources))

    @property
    def spare(self) -> int:
        """The bytes for tiles. They always keep a few, since tiny tiles would take very long."""
        return max(self.budget - self.taken_bytes, self.budget // 16)

    def cells_per_tile(self, cell_bytes: int, wanted: int, least: int) -> int:
        """So many that all threads together take half of what is spare, which leaves room for halos and chunks."""
        return max(min(wanted, max(self.spare // (2 * self.threads * cell_bytes), least)), 1)

    def claim(self, tile_bytes: int) -> Claim:
        """As many threads as have room for a tile each."""
        threads = max(min(self.threads, self.spare // max(tile_bytes, 1)), 1)
        return Claim(threads, threads * tile_bytes)
