"""Cutting a plan into tiles. Threads, streaming and clusters all work on these."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .plan import Plan
from .windows import Windows

Region = tuple[slice, ...]

FEW_ROWS = 16  # Up to this many rows of results are too few for threads to share.
# A halo is the cells that two neighbouring tiles both read. A tile spans this many, so that little is read twice.
_HALOS_PER_TILE = 4
# Folding by parts pays only if the state that it keeps is much smaller than the input.
_SMALL_STATE = 4
_NEAR_ENOUGH = 1.125  # For so little over the target, it does not pay to cut rows in two.


def whole(shape: Sequence[int]) -> Region:
    return tuple(slice(0, size) for size in shape)


def shape_of(region: Region) -> tuple[int, ...]:
    return tuple(part.stop - part.start for part in region)


def cells(region: Region) -> int:
    return math.prod(shape_of(region))


def within(region: Region, outer: Region) -> Region:
    """A region counted from the corner of one that contains it."""
    return tuple(slice(a.start - b.start, a.stop - b.start) for a, b in zip(region, outer, strict=True))


def overlap(first: Region, second: Region) -> Region:
    return tuple(slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(first, second, strict=True))


def cut(region: Region, steps: Sequence[int]) -> Iterator[Region]:
    """The pieces of a region, in row-major order. An empty one has none."""
    runs = (
        [slice(start, min(start + step, part.stop)) for start in range(part.start, part.stop, step or 1)]
        for part, step in zip(region, steps, strict=True)
    )
    return itertools.product(*runs)


def grown(chunks: Sequence[int] | None, shape: Sequence[int], target: int) -> list[int]:
    """A shape of whole chunks that holds about so many cells, and is as long as it can be on the last axes."""
    steps = list(chunks or [1] * len(shape))
    for axis in reversed(range(len(shape))):
        steps[axis] = min(steps[axis] * max(target // max(math.prod(steps), 1), 1), max(shape[axis], 1))
    return steps


class Tile(NamedTuple):
    """Some windows of a plan and some of the input. Taps outside that input are left out."""

    windows: tuple[Windows, ...]
    outputs: Region
    inputs: Region

    @classmethod
    def of(cls, windows: tuple[Windows, ...], outputs: Region | None = None) -> "Tile":
        """The tile that reads all that these outputs need. By default, all outputs."""
        outputs = outputs or whole([w.count for w in windows])
        return cls(windows, outputs, tuple(w.reads(part) for w, part in zip(windows, outputs, strict=True)))

    @property
    def shape(self) -> tuple[int, ...]:
        return shape_of(self.outputs)

    def in_two_steps(self, axes: Sequence[int]) -> tuple["Tile", "Tile"]:
        """A tile that pools only these axes, and one that pools its result along the others."""
        first, second = [], []
        for axis, (w, outputs, inputs) in enumerate(self.axes()):
            if axis in axes:
                first.append((w, outputs, inputs))
                second.append((Windows(w.count, w.count), outputs, outputs))
            else:
                first.append((Windows(w.length, w.length), inputs, inputs))
                second.append((w, outputs, inputs))
        return Tile(*zip(*first, strict=True)), Tile(*zip(*second, strict=True))

    def with_one_cell_on(self, axes: Sequence[int]) -> "Tile":
        one = Windows(1, 1), slice(0, 1), slice(0, 1)
        return Tile(*zip(*(one if axis in axes else along for axis, along in enumerate(self.axes())), strict=True))

    def axes(self) -> Iterator[tuple[Windows, slice, slice]]:
        return zip(self.windows, self.outputs, self.inputs, strict=True)

    def covering(self) -> "Tile":
        """The same tile, reading also the cells that lie before the next tile's windows or after the last."""
        inputs = (
            slice(
                part.start, max(part.stop, w.length if run.stop == w.count else min(w.taps(run.stop).start, w.length))
            )
            for w, run, part in self.axes()
        )
        return self._replace(inputs=tuple(inputs))

    @property
    def strip_axis(self) -> int | None:
        """An axis whose many rows all lie under one window. None unless the results have too few rows to share."""
        pooled = [axis for axis, w in enumerate(self.windows) if not w.is_identity]
        if len(pooled) < 2 or math.prod(self.shape[: pooled[-1]]) > FEW_ROWS:
            return None
        for axis in pooled[:-1]:
            w, outputs, inputs = self.windows[axis], self.outputs[axis], self.inputs[axis]
            taps = w.taps_within(outputs.start, inputs.start, inputs.stop)
            if self.shape[axis] == 1 and len(taps) == inputs.stop - inputs.start > FEW_ROWS:
                return axis
        return None

    def in_strips(self, axis: int, count: int) -> "Tile":
        """The same input, with up to so many windows side by side in place of the one on this axis."""
        length = shape_of(self.inputs)[axis]
        height = -(-length // count)
        strips = Windows.sliding(length, height, height, ceil=True)
        windows, outputs, inputs = list(self.windows), list(self.outputs), list(self.inputs)
        windows[axis], outputs[axis], inputs[axis] = strips, slice(0, strips.count), slice(0, length)
        return Tile(tuple(windows), tuple(outputs), tuple(inputs))

    def split(self, steps: Sequence[int]) -> list["Tile"]:
        return [Tile.of(self.windows, outputs) for outputs in cut(self.outputs, steps)]


def load(windows: Sequence[Windows], steps: Sequence[int]) -> int:
    """The cells that a tile of this many outputs holds: of input or of result, whichever has more."""
    return max(math.prod(w.reach(step) for w, step in zip(windows, steps, strict=True)), math.prod(steps))


def tile_steps(
    plan: Plan,
    shape: Sequence[int],
    target: int,
    chunks: Sequence[int] | None = None,
    blocks: Sequence[int] | None = None,
    limit: int | None = None,
) -> list[int]:
    """How many outputs, out of `shape`, a tile takes on each axis to hold about `target` cells.

    The first axes are cut first, which keeps tiles contiguous. A tile covers the input's `chunks`
    and several halos, even past the target, unless that takes it past `limit`. It always holds
    whole `blocks` of the output.
    """
    if 0 in shape:
        return list(shape)
    windows, ones = plan.held_windows, [1] * len(shape)
    units = [size if axis == plan.joint_axis else min((blocks or ones)[axis], size) for axis, size in enumerate(shape)]
    steps = list(shape)
    for axis, (w, unit, chunk) in enumerate(zip(windows, units, chunks or ones, strict=True)):
        excess = load(windows, steps) / target
        if excess <= (_NEAR_ENOUGH if axis else 1):
            break
        per_chunk = -(-chunk // w.stride)
        grain = per_chunk if unit == 1 else unit
        halo = max(w.span - w.stride, 0) if plan.op.mergeable or plan.is_running else 0
        least = max(per_chunk, -(-_HALOS_PER_TILE * halo // w.stride))
        step = -(-steps[axis] // math.ceil(excess))
        if excess * step / steps[axis] > _NEAR_ENOUGH:  # A later axis would be cut too.
            step -= 1
        steps[axis] = min(-(-max(step, least) // grain) * grain, steps[axis])
    while limit and held(plan, steps, target, chunks) > limit:
        halves = [max(step // 2 // unit, 1) * unit for step, unit in zip(steps, units, strict=True)]
        options = [[*steps[:axis], half, *steps[axis + 1 :]] for axis, half in enumerate(halves) if half < steps[axis]]
        if not options:
            break
        steps = min(options, key=lambda option: (load(windows, option), -min(option[axis] for axis in plan.pooled)))
    return steps


def part_steps(plan: Plan, reach: Sequence[int], outputs: int, target: int, chunks: Sequence[int] | None) -> list[int]:
    """How many input cells each part of a tile takes on each axis: `reach` itself if it is not cut."""
    steps = list(reach)
    if not plan.op.mergeable or math.prod(reach) < max(2 * target, _SMALL_STATE * outputs):
        return steps
    for axis in (axis for axis in plan.pooled if not plan.windows[axis].is_identity):
        chunk = chunks[axis] if chunks else 1
        fitting = steps[axis] * max(target, outputs) // math.prod(steps)
        steps[axis] = min(max(fitting // chunk, 1) * chunk, steps[axis])
    return steps


def parts(plan: Plan, tile: Tile, target: int, chunks: Sequence[int] | None = None) -> list[Tile]:
    """Cut the input of a tile whose windows are too large to read at once."""
    reach = shape_of(tile.inputs)
    steps = part_steps(plan, reach, cells(tile.outputs), target, chunks)
    if tuple(steps) == reach:
        return [tile]
    return [tile._replace(inputs=inputs) for inputs in cut(tile.inputs, steps)]


def held(plan: Plan, steps: Sequence[int], target: int, chunks: Sequence[int] | None = None) -> int:
    """Like `load`, for a tile that is read in parts where it can be."""
    reach = [w.reach(step) for w, step in zip(plan.held_windows, steps, strict=True)]
    outputs = math.prod(steps)
    return max(math.prod(part_steps(plan, reach, outputs, target, chunks)), outputs)
