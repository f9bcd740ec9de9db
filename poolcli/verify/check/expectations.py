"""What some settings give, computed piece by piece."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ...base.dtypes import BFLOAT16, is_float
from ...boxes.model import Boxes
from ...engine.pooling import Read, pool_tile
from ...engine.reducers import reducer_for
from ...engine.roi import check_boxes, pool_boxes
from ...formats.header import Array
from ...formats.protocol import Source
from ...jobs.windows.planning import planned
from ...jobs.windows.tiling import Tiling
from ...planning import layout as layouts
from ...planning import tiles
from ...planning.facts import Facts
from ...planning.operations import MAX, SUM, Scale, Values, Zeros
from ...planning.plan import Plan
from ...planning.regions import RoiSettings, make_roi_plan
from ...planning.settings import Settings
from ...planning.tiles import Region, Tile
from ..tolerance import Tolerance

_CROP_VALUES_AT_ONCE = 1 << 21
_HALVES = ("float16", BFLOAT16)

_LONG_SUM = 10_000


class Piece(NamedTuple):
    values: Array
    sizes: Callable[[], Array]  # How large the cells behind each value are. Rounding errors grow with that.


class Expectation(ABC):
    """The output that some settings give. Its regions and pieces are in the layout of the result."""

    facts: Facts
    shape: tuple[int, ...]
    terms: float  # How many roundings a kernel may make for one value. 0 if it only picks a cell.
    summed_in: str | None = None  # The dtype of the sums, if that is narrower than float32.
    notes: Sequence[str]
    threads: int

    @abstractmethod
    def regions(self) -> list[Region]: ...

    @abstractmethod
    def around(self, place: Sequence[int]) -> Region:
        """A small region around a place, which is enough to refute most wrong settings."""

    @abstractmethod
    def piece(self, region: Region, threads: int) -> Piece: ...

    def tolerance(self, found_dtype: str) -> Tolerance:
        facts = self.facts
        given, results = facts.dtype or "", {facts.output_dtype or "", found_dtype}
        if not is_float(facts.output_dtype or "") or (results == {given} and not self.terms):
            return Tolerance()
        return Tolerance.of_sum(given, results, self.terms, self.summed_in)


def _absolute(read: Read, region: Region) -> Array:
    sizes: Array = np.abs(read(region))
    return sizes


def _nonzero(read: Read, region: Region) -> Array:
    return np.asarray(np.asarray(read(region)) != 0, np.float32)


def _sums_in_dtype(plan: Plan) -> bool:
    offer, windows = plan.settings.dialect.offers[plan.op], plan.pooled_windows
    bins_volume = bool(plan.settings.size) and len(windows) == 3 and any(w.count > 1 for w in windows)
    return offer.sums_in_dtype or (offer.bins_volumes_in_dtype and bins_volume)


def narrow_sums(plan: Plan) -> str | None:
    """The dtype in which a right kernel may add, if that is narrower than float32."""
    if plan.settings.accumulator == "float16":
        return "float16"
    dtype = BFLOAT16 if plan.from_bfloat16 else plan.dtype
    return dtype if dtype in _HALVES and _sums_in_dtype(plan) else None


def has_coarse_sums(plan: Plan) -> bool:
    """Whether its windows add up so many floats, or such narrow ones, that rounding may hide a fault."""
    adds = plan.op.mergeable and plan.op.zeros is not Zeros.COMPETE and not plan.op.scale.counts_cells
    return adds and is_float(plan.dtype) and (bool(narrow_sums(plan)) or plan.area > _LONG_SUM)


class WindowExpectation(Expectation):
    def __init__(self, settings: Settings, source: Source, budget: int, threads: int) -> None:
        source, plan = planned(source, settings)
        self.plan = plan
        self.source, self._tiling = source, Tiling.choose(plan, source, None, budget, threads)
        self.facts, self.shape, self.notes = plan.facts(), plan.out_shape, plan.notes
        self.threads = self._tiling.threads
        self.terms = 0 if plan.op.values is Values.PICKED else plan.area if plan.op.mergeable else 2
        self.terms /= min(plan.norm, 1)  # A root below 1 enlarges errors.
        self.summed_in = narrow_sums(plan)

    def regions(self) -> list[Region]:
        return list(tiles.cut(tiles.whole(self.shape), [self._tiling.steps[axis] for axis in self.plan.out_order]))

    def around(self, place: Sequence[int]) -> Region:
        sides = (
            size if axis == self.plan.joint_axis else 2 if axis in self.plan.pooled else 0
            for axis, size in zip(self.plan.out_order, self.shape, strict=True)
        )
        return tuple(
            slice(max(at - side, 0), min(at + side + 1, size))
            for at, side, size in zip(place, sides, self.shape, strict=True)
        )

    def piece(self, region: Region, threads: int) -> Piece:
        plan, order = self.plan, self.plan.out_order
        tile = Tile.of(plan.windows, tuple(region[order.index(axis)] for axis in range(len(order))))
        parts = self._tiling.parts(plan, tile)
        slab = self.source.read(tile.inputs) if len(parts) == 1 else None  # It may be pooled twice.

        def read(inputs: Region) -> Array:
            return self.source.read(inputs) if slab is None else slab

        def pooled(plan: Plan, read: Read) -> Array:
            return pool_tile(reducer_for(plan), tile, parts, read, threads).values.transpose(order)

        def sizes() -> Array:
            if np.dtype(plan.dtype).kind != "f":  # Sums of integers are exact.
                return np.abs(values)
            # A spread's errors go by the size of its cells too, and those of a percentile by its two neighbours.
            is_sum = plan.op.mergeable and plan.op.scale is not Scale.SPREAD
            settings = replace(plan.settings, dtype="float64") if is_sum else Settings(MAX, dtype="float64")
            sized = replace(plan, settings=settings, bounds=None, nodata=plan.nodata and abs(plan.nodata))
            found: Array = np.abs(pooled(replace(sized, out_dtype="float64"), partial(_absolute, read)))
            return found * share_of_roundings() if has_coarse_sums(plan) else found

        def share_of_roundings() -> Array:
            """Adding a zero is exact, so a window with few other cells has few roundings."""
            ones = replace(plan, settings=Settings(SUM), out_dtype="float64", nodata=None, mask=None, bounds=None)
            terms = pooled(replace(ones, dtype="float32", from_bfloat16=False, joint=False), partial(_nonzero, read))
            roundings = np.minimum(terms + 8, 4 * terms - 3) if self.summed_in else terms + 8
            shares: Array = np.clip(roundings / min(plan.norm, 1) / (self.terms + 8), 0, 1)
            return shares

        values = pooled(plan, read)
        return Piece(values, sizes)

    def cells_under(self, place: Sequence[int], most: int) -> list[float]:
        """The first cells of one result's window."""
        plan = self.plan
        taps = [w.real_taps(place[plan.out_order.index(axis)])[:most] for axis, w in enumerate(plan.windows)]
        if not all(taps):
            return []
        cells = np.asarray(self.source.read(tuple(slice(own[0], own[-1] + 1) for own in taps)))
        found: list[float] = cells[tuple(slice(None, None, own.step) for own in taps)].ravel()[:most].tolist()
        return found


class RoiExpectation(Expectation):
    def __init__(self, settings: RoiSettings, boxes: Boxes, source: Source, budget: int, threads: int) -> None:
        header = source.header
        self.plan = plan = make_roi_plan(settings, header.shape, header.dtype, header.traits)
        self.source, self._budget, self.threads = source, budget // threads, threads
        self._rows, notes = boxes.placed(plan, header.meta.spacing)
        check_boxes(plan, self._rows)
        self.facts, self.shape, self.notes = plan.facts(len(boxes)), plan.out_shape(len(boxes)), [*plan.notes, *notes]
        self.terms = 0
        if not plan.picks_cells:
            # A sample's position is rounded too, the more so the larger its coordinates.
            self.terms = 16 + 16 * max(plan.extent)
            if self.facts.dtype in _HALVES:  # Kernels for boxes compute in the dtype of their input.
                self.terms, self.summed_in = 1 + self.terms * 2**-13, self.facts.dtype
            else:  # Some keep their positions in float32, whatever the cells are.
                self.summed_in = "float32"

    def regions(self) -> list[Region]:
        boxes = max(_CROP_VALUES_AT_ONCE // math.prod(self.shape[1:]), 1)
        return list(tiles.cut(tiles.whole(self.shape), (boxes, *self.shape[1:])))

    def around(self, place: Sequence[int]) -> Region:
        return (slice(place[0], place[0] + 1), *tiles.whole(self.shape[1:]))

    def piece(self, region: Region, threads: int) -> Piece:
        def pooled(read: Read) -> Array:
            return np.asarray(pool_boxes(self.plan, self._rows[region[0]], read, threads, self._budget))

        def sizes() -> Array:
            """The largest size in each crop, since a sample whose position is rounded takes in other cells."""
            plane = tuple(layouts.find(self.plan.out_layout, name) for name in "HW")
            largest = np.abs(pooled(partial(_absolute, self.source.read))).max(plane, keepdims=True)
            return np.broadcast_to(largest, tiles.shape_of(region))

        return Piece(pooled(self.source.read), sizes)
