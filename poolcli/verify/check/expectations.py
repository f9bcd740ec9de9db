"""What some settings give, computed piece by piece."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ...base.dtypes import BFLOAT16, is_float
from ...boxes.model import Boxes
from ...boxes.placing import placed
from ...engine.pooling import Read, pool_tile
from ...engine.reducers import reducer_for
from ...engine.roi import check_boxes, pool_boxes
from ...formats.header import Array, Header
from ...formats.protocol import Source
from ...jobs.footprint import Room
from ...jobs.unpacking import holds_any
from ...jobs.values import Target
from ...jobs.values import planned as planned_values
from ...jobs.windows.planning import planned
from ...jobs.windows.tiling import Tiling
from ...planning import layout as layouts
from ...planning import tiles
from ...planning.comparison import function_of
from ...planning.facts import Facts
from ...planning.operations import MAX, SUM, Scale, Values, Zeros
from ...planning.plan import Plan
from ...planning.regions import RoiPlan, RoiSettings, make_roi_plan
from ...planning.settings import Settings
from ...planning.tiles import Region, Tile
from ..mistakes import Mistake, Symptoms, mistakes_in_boxes, mistakes_in_windows
from ..tolerance import Tolerance

_CROP_VALUES_AT_ONCE = 1 << 21
_HALVES = ("float16", BFLOAT16)
_LONG_SUM = 10_000  # In cells.


class Piece(NamedTuple):
    values: Array
    cell_sizes: Callable[[], Array]  # How large the cells behind each value are. Rounding errors grow with that.


class Expectation(ABC):
    """The output that some settings give. Its regions and pieces are in the layout of the result."""

    source: Source
    plan: Plan | RoiPlan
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

    @abstractmethod
    def identity(self) -> Hashable:
        """A key that is equal for expectations that give the same values on one input."""

    @abstractmethod
    def mistakes(self, symptoms: Symptoms) -> Iterator[Mistake]:
        """The mistakes that a kernel for these settings may have made."""

    def read(self, output: Source, region: Region, expected: Array) -> Array:
        """Part of the output. Where a result should be missing, it may say so in its own way or the input's."""
        plan = self.plan
        actual = output.read(region)
        marker = plan.out_nodata
        if marker is None and plan.mask:
            marker = math.nan if is_float(plan.out_dtype) else 0
        if marker is None:
            return actual
        input_marker = plan.packed.nodata if plan.packed else plan.nodata
        others = [other for other in (output.header.meta.nodata, input_marker) if other is not None]
        is_marked = np.ma.getmaskarray(actual) | holds_any(np.asarray(actual), others)
        return np.where(is_marked & holds_any(expected, [marker]), expected, actual) if is_marked.any() else actual

    def tolerance(self, output_dtype: str) -> Tolerance:
        input_dtype = self.facts.dtype or ""
        expected_dtype = self.facts.output_dtype or ""
        is_copied = not self.terms and input_dtype == expected_dtype == output_dtype
        if is_copied or not is_float(expected_dtype):
            return Tolerance()
        return Tolerance.of_sum(input_dtype, {expected_dtype, output_dtype}, self.terms, self.summed_in)


def _absolute(read: Read, region: Region) -> Array:
    sizes: Array = np.abs(read(region))
    return sizes


def _nonzero(read: Read, region: Region) -> Array:
    return np.asarray(np.asarray(read(region)) != 0, np.float32)


def _sums_in_dtype(plan: Plan) -> bool:
    offer = plan.settings.dialect.offers[plan.op]
    windows = plan.pooled_windows
    bins_volume = bool(plan.settings.size) and len(windows) == 3 and any(window.count > 1 for window in windows)
    return offer.sums_in_dtype or (offer.bins_volumes_in_dtype and bins_volume)


def narrow_sums(plan: Plan) -> str | None:
    """The dtype in which a right kernel may add, if that is narrower than float32."""
    if plan.settings.accumulator == "float16":
        return "float16"
    dtype = BFLOAT16 if plan.from_bfloat16 else plan.dtype
    return dtype if dtype in _HALVES and _sums_in_dtype(plan) else None


def has_coarse_sums(plan: Plan) -> bool:
    """Whether a plan's windows add up so many floats, or such narrow ones, that rounding may hide a fault."""
    adds = plan.op.mergeable and plan.op.zeros is not Zeros.COMPETE and not plan.op.scale.counts_cells
    return adds and is_float(plan.dtype) and (bool(narrow_sums(plan)) or plan.area > _LONG_SUM)


def _terms(plan: Plan) -> float:
    if plan.op.values is Values.PICKED:
        return 0
    terms = plan.area if plan.op.mergeable else 2
    return terms / min(plan.norm, 1)  # A root below 1 enlarges errors.


def _plan_for_magnitudes(plan: Plan) -> Plan:
    """The plan that turns the magnitudes of the cells into the size by which each value's rounding errors go."""
    # A spread's errors go by the size of its cells too, and those of a percentile by its two neighbours.
    is_sum = plan.op.mergeable and plan.op.scale is not Scale.SPREAD
    settings = replace(plan.settings, dtype="float64") if is_sum else Settings(MAX, dtype="float64")
    nodata = None if plan.nodata is None else abs(plan.nodata)
    return replace(plan, settings=settings, out_dtype="float64", bounds=None, nodata=nodata)


def _plan_for_counting(plan: Plan) -> Plan:
    """The plan that adds up float32 ones and zeros under the same windows."""
    plain_sum = replace(plan, settings=Settings(SUM), nodata=None, mask=None, bounds=None, joint=False)
    return replace(plain_sum, dtype="float32", from_bfloat16=False, out_dtype="float64")


class WindowExpectation(Expectation):
    plan: Plan

    def __init__(self, settings: Settings, source: Source, budget: int, threads: int) -> None:
        self.source, self.plan = planned(source, settings)
        self._tiling = Tiling.choose(self.plan, self.source, None, Room(budget, threads))
        self.threads = self._tiling.claim.threads
        self.facts = self.plan.facts()
        self.shape = self.plan.out_shape
        self.notes = self.plan.notes
        self.terms = _terms(self.plan)
        self.summed_in = narrow_sums(self.plan)

    def identity(self) -> Hashable:
        plan = self.plan
        storage = plan.layout, plan.out_order, plan.out_dtype, plan.quantization
        return function_of(plan), storage, plan.skip_nan, plan.floor, plan.bounds

    def mistakes(self, symptoms: Symptoms) -> Iterator[Mistake]:
        return mistakes_in_windows(self.plan, symptoms)

    def regions(self) -> list[Region]:
        steps = [self._tiling.steps[axis] for axis in self.plan.out_order]
        return list(tiles.cut(tiles.whole(self.shape), steps))

    def around(self, place: Sequence[int]) -> Region:
        region = []
        for axis, index, size in zip(self.plan.out_order, place, self.shape, strict=True):
            if axis == self.plan.joint_axis:
                region.append(slice(0, size))
            else:
                reach = 2 if axis in self.plan.pooled else 0
                region.append(slice(max(index - reach, 0), min(index + reach + 1, size)))
        return tuple(region)

    def tile_for(self, region: Region) -> Tile:
        """The tile, in the layout of the input, that gives a region of the result."""
        order = self.plan.out_order
        return Tile.of(self.plan.windows, tuple(region[order.index(axis)] for axis in range(len(order))))

    def piece(self, region: Region, threads: int) -> Piece:
        plan = self.plan
        tile = self.tile_for(region)
        parts = self._tiling.parts(plan, tile)
        slab = self.source.read(tile.inputs) if len(parts) == 1 else None  # It may be pooled twice.

        def read(inputs: Region) -> Array:
            return self.source.read(inputs) if slab is None else slab

        def pooled(plan: Plan, read: Read) -> Array:
            return pool_tile(reducer_for(plan), tile, parts, read, threads).values.transpose(plan.out_order)

        def cell_sizes() -> Array:
            if np.dtype(plan.dtype).kind != "f":  # Sums of integers are exact.
                return np.abs(values)
            sizes: Array = np.abs(pooled(_plan_for_magnitudes(plan), partial(_absolute, read)))
            return sizes * share_of_roundings() if has_coarse_sums(plan) else sizes

        def share_of_roundings() -> Array:
            """Adding a zero is exact, so a window with few other cells has few roundings."""
            terms = pooled(_plan_for_counting(plan), partial(_nonzero, read))
            roundings = np.minimum(terms + 8, 4 * terms - 3) if self.summed_in else terms + 8
            shares: Array = np.clip(roundings / min(plan.norm, 1) / (self.terms + 8), 0, 1)
            return shares

        values = pooled(plan, read)
        return Piece(values, cell_sizes)

    def cells_under(self, place: Sequence[int], most: int) -> list[float]:
        """The first cells of one result's window."""
        order = self.plan.out_order
        taps = [window.real_taps(place[order.index(axis)])[:most] for axis, window in enumerate(self.plan.windows)]
        if not all(taps):
            return []
        span = np.asarray(self.source.read(tuple(slice(axis[0], axis[-1] + 1) for axis in taps)))
        cells: list[float] = span[tuple(slice(None, None, axis.step) for axis in taps)].ravel()[:most].tolist()
        return cells


def _roi_plan(header: Header, settings: RoiSettings) -> RoiPlan:
    return make_roi_plan(settings, header.shape, header.dtype, header.traits)


class RoiExpectation(Expectation):
    plan: RoiPlan

    def __init__(self, settings: RoiSettings, boxes: Boxes, source: Source, budget: int, threads: int) -> None:
        source, plan = planned_values(source, settings, _roi_plan, Target())
        header = source.header
        self.plan = plan
        self.source = source
        self.threads = threads
        self._budget = budget // threads
        self._rows, box_notes = placed(boxes, plan, header.meta.spacing)
        check_boxes(plan, self._rows)
        self.facts = plan.facts(len(boxes))
        self.shape = plan.out_shape(len(boxes))
        self.notes = [*plan.notes, *box_notes]
        self.terms = 0
        if not plan.picks_cells:
            # A sample's position is rounded too, the more so the larger its coordinates.
            self.terms = 16 + 16 * max(plan.extent)
            if self.facts.dtype in _HALVES:  # Kernels for boxes compute in the dtype of their input.
                self.terms = 1 + self.terms * 2**-13
                self.summed_in = self.facts.dtype
            else:  # Some keep their positions in float32, whatever the cells are.
                self.summed_in = "float32"

    def identity(self) -> Hashable:
        plan = self.plan
        sampling = plan.rule, plan.aligned, plan.settings.sampling_ratio, plan.settings.spatial_scale
        return sampling, plan.layout, plan.out_order, plan.settings.round or "even"

    def mistakes(self, symptoms: Symptoms) -> Iterator[Mistake]:
        return mistakes_in_boxes(self.plan, symptoms)

    def regions(self) -> list[Region]:
        boxes = max(_CROP_VALUES_AT_ONCE // math.prod(self.shape[1:]), 1)
        return list(tiles.cut(tiles.whole(self.shape), (boxes, *self.shape[1:])))

    def around(self, place: Sequence[int]) -> Region:
        return (slice(place[0], place[0] + 1), *tiles.whole(self.shape[1:]))

    def piece(self, region: Region, threads: int) -> Piece:
        def pooled(read: Read) -> Array:
            return np.asarray(pool_boxes(self.plan, self._rows[region[0]], read, threads, self._budget))

        def cell_sizes() -> Array:
            """The largest size in each crop, since a sample whose position is rounded takes in other cells."""
            plane = tuple(layouts.find(self.plan.out_layout, name) for name in "HW")
            largest = np.abs(pooled(partial(_absolute, self.source.read))).max(plane, keepdims=True)
            return np.broadcast_to(largest, tiles.shape_of(region))

        return Piece(pooled(self.source.read), cell_sizes)
