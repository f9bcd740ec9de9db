"""Inputs on which a kernel's bugs show, from the smallest up."""

import itertools
import math
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from ...base.dtypes import BFLOAT16, INTEGER_RANGES, carrier, is_float
from ...base.errors import PoolError, UsageError
from ...base.notation import show_shape
from ...engine.cells import narrowed
from ...engine.pooling import Schedule
from ...engine.taps import along
from ...formats.header import Array
from ...planning import layout as layouts
from ...planning.operations import Scale
from ...planning.plan import Plan, Traits
from ...planning.planner import make_plan
from ...planning.settings import Settings
from ...planning.tiles import Tile
from ..check.expectations import has_coarse_sums

_AROUND_VECTORS = (2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 129, 257)
_MOST_CELLS = 1 << 27
_MOST_CHOSEN_CELLS = 1 << 22


@dataclass(frozen=True)
class Vector:
    name: str
    purpose: str
    input: Array = field(repr=False)
    expected: Array = field(repr=False)
    plan: Plan = field(repr=False)

    @property
    def layout(self) -> str:
        return self.plan.layout


class _Bounds(NamedTuple):
    low: float
    high: float


def _integer_bounds(plan: Plan, dtype: str) -> _Bounds:
    """The range of the cells on which no right kernel overflows."""
    low, high = map(float, INTEGER_RANGES[dtype])
    if plan.op.makes_new_values:  # A right kernel may add in 32 bits, or in 64 if its cells have 32.
        largest = 2 ** (31 if high < 2**16 else 62) // (4 * plan.area)
        if plan.op.scale is Scale.MAGNITUDE:  # A norm must fit the dtype of its cells.
            largest = min(largest, int(high / plan.area ** (1 / plan.norm)))
        low = max(low, -largest)
        high = min(high, largest)
    if high > 2**53:  # As a float, it may have been rounded up past the dtype's range.
        high = min(high, math.nextafter(high, 0))
    return _Bounds(low, high)


def _float_bounds(plan: Plan, dtype: str) -> _Bounds:
    """The range of the cells on which no right kernel overflows, and for which the operation is defined."""
    high = 2.0**127 if dtype == BFLOAT16 else float(np.finfo(dtype).max)
    if plan.op.makes_new_values:
        has_powers = plan.op.scale in (Scale.MAGNITUDE, Scale.SPREAD) and math.isfinite(plan.norm)
        power = max(plan.norm, 1) if has_powers else 1
        high = (high / (8 * plan.area)) ** (1 / power) / 2
    takes_no_absolute_value = plan.scaled_norm and plan.norm % 2
    return _Bounds(0 if takes_no_absolute_value else -high, high)


class _Values:
    """Draws the cells of one case."""

    def __init__(self, plan: Plan, dtype: str, random: np.random.Generator) -> None:
        self._plan = plan
        self._shape = plan.shape
        self._random = random
        self._is_float = is_float(dtype)
        self._zero = plan.settings.zero_point or 0
        bounds = _float_bounds(plan, dtype) if self._is_float else _integer_bounds(plan, dtype)
        self._low, self._high = bounds
        self._usual = _Bounds(max(bounds.low, -8), min(bounds.high, 8)) if self._is_float else bounds

    def _between(self, low: float, high: float) -> Array:
        low, high = (min(max(bound, self._low), self._high) for bound in (low, high))
        share = self._random.random(self._shape)
        if self._is_float:
            return low * (1 - share) + high * share
        return np.minimum(np.floor(low + (high - low + 1) * share), high)

    def random(self) -> Array:
        return self._between(*self._usual)

    def negative(self) -> Array:
        return self._between(self._usual.low, -1 if self._usual.low < 0 else (self._zero or 4) - 1)

    def positive(self) -> Array:
        return self._between(self._usual.high / 2, self._usual.high)

    def small(self) -> Array:
        return np.rint(self._between(self._zero - 2, self._zero + 2))

    def near_zero(self) -> Array:
        return self._between(-1e-3, 1e-3) if self._is_float else self._between(-3, 3)

    def lowest(self) -> Array:
        return np.full(self._shape, self._low)

    def highest(self) -> Array:
        return np.full(self._shape, self._high)

    def extremes(self) -> Array:
        return self._random.choice([self._low, self._high], self._shape)

    def very_negative(self) -> Array:
        return self._between(self._low, self._low * 0.9 + 2)

    def rising(self) -> Array:
        return np.sort(self.random(), None).reshape(self._shape)

    def falling(self) -> Array:
        return np.flip(self.rising())

    def sparse(self) -> Array:
        return np.where(self._random.random(self._shape) < 0.03, self._usual.high, self._usual.low / 2 // 1)

    def _one_in_each_window(self, is_last: bool = False) -> Array:
        """Marks cells that lie a window apart. Each channel and item has them in places of its own."""
        plan = self._plan
        others = [1 if axis in plan.pooled else size for axis, size in enumerate(self._shape)]
        marks = np.ones(self._shape, bool)
        for axis in plan.pooled:
            length = self._shape[axis]
            period = min(plan.windows[axis].span, length)
            first = (length - 1) % period if is_last else self._random.integers(0, period, others)
            marks &= along(axis, len(self._shape), np.arange(length)) % period == first
        return marks

    def _exact(self, marks: Array) -> Array:
        """Powers of two, whose sums are exact in 16 bits. They are large, so that a mean is not subnormal."""
        powers = self._random.integers(4, 7, self._shape)
        return np.where(marks, 2.0**powers, 0)

    def lone(self) -> Array:
        return self._exact(self._one_in_each_window())

    def last(self) -> Array:
        return self._exact(self._one_in_each_window(is_last=True))

    def few(self) -> Array:
        return self._exact(np.logical_or.reduce([self._one_in_each_window() for _ in range(4)]))


class _Pattern(NamedTuple):
    purpose: str
    draw: Callable[[_Values], Array]


_PATTERNS = {
    "random": _Pattern("cells of every size", _Values.random),
    "negative": _Pattern("every window is all negative, or low", _Values.negative),
    "positive": _Pattern("large cells, whose sums overflow a narrow accumulator", _Values.positive),
    "ties": _Pattern("ties, and means that fall on a half", _Values.small),
    "tiny": _Pattern("cells near 0", _Values.near_zero),
    "lowest": _Pattern("every cell is the lowest value", _Values.lowest),
    "highest": _Pattern("every cell is the highest value", _Values.highest),
    "extremes": _Pattern("the lowest and the highest value side by side", _Values.extremes),
    "deep": _Pattern("cells near the lowest value", _Values.very_negative),
    "rising": _Pattern("the last cell of each window is its largest", _Values.rising),
    "falling": _Pattern("the first cell of each window is its largest", _Values.falling),
    "sparse": _Pattern("lone peaks, so that each cell of a window matters", _Values.sparse),
}

# For sums whose rounding could hide a fault in the cases above.
_EXACT_PATTERNS = {
    "lone": _Pattern("one cell in each window, so that no sum rounds", _Values.lone),
    "last": _Pattern("only the last cell, and those a window before it", _Values.last),
    "few": _Pattern("a few cells in each window, whose sums are exact", _Values.few),
}


class _Shape(NamedTuple):
    sizes: tuple[int, ...]
    purpose: str = ""
    patterns: Sequence[str] = ()


def _layout(settings: Settings, shapes: Sequence[Sequence[int]]) -> str | None:
    """The layout of the cases, or None to leave that to the shapes that are given."""
    if settings.layout and settings.layout not in layouts.SIDES:
        return settings.layout
    side = (settings.layout or "").removeprefix("channels_") or settings.dialect.channels or "first"
    if shapes and len(shapes[0]) < 3:
        return None
    rank = settings.window_values if settings.window_values > 1 else 2
    if shapes:
        rank = len(shapes[0]) - 2
    if shapes and len(shapes[0]) == 3 and settings.window_values > 1:
        return None if settings.window_values > 2 else layouts.reading(side, 3, 2)
    if rank > len(layouts.SPACES):
        raise UsageError("a layer pools at most three axes", "name the axes with --layout")
    return f"NC{layouts.SPACES[rank - 1]}" if side == "first" else f"N{layouts.SPACES[rank - 1]}C"


def _hard_shapes(settings: Settings, dtype: str) -> Iterator[_Shape]:
    names = layouts.roles(settings.layout or "")
    roomy = make_plan(settings, [2**20] * len(names), dtype)
    windows = roomy.pooled_windows
    every = tuple(_PATTERNS)
    few = ("random", "negative")
    one = ("random",)

    def shape(lengths: Sequence[int], channels: int = 1, items: int = 1) -> tuple[int, ...]:
        pooled = dict(zip(roomy.pooled, lengths, strict=True))
        return tuple(pooled.get(axis) or (channels if role in "CS" else items) for axis, role in enumerate(names))

    if settings.size:
        least = [window.count for window in windows]
        steps = least
        for side in (2, 4, 7, 16, 17, 25):  # The last ones have sums beyond 16 bits.
            lengths = [n * side + axis * (side % 2) for axis, n in enumerate(least)]
            yield _Shape(shape(lengths, 5), "large windows", every)
    else:
        least = [window.span for window in windows]
        steps = [window.stride for window in windows]
        yield _Shape(
            shape([max(window.span - window.before - window.after, 1) for window in windows]), "the smallest input", few
        )
    yield _Shape(shape(least), "one whole window", few)
    usual = [n + step * (1 + axis) + axis for axis, (n, step) in enumerate(zip(least, steps, strict=True))]
    yield _Shape(shape(usual, 2), "unequal sides", every)
    yield _Shape(shape([n + 3 * step for n, step in zip(usual, steps, strict=True)], 19, 2), "many windows", every)
    for rest, turn in itertools.product(range(min(max(steps) + 1, 5)), (1, -1)):
        extra = [rest + axis + rest * axis for axis in range(len(least))][::turn]
        lengths = [n + step + more for n, step, more in zip(least, steps, extra, strict=True)]
        yield _Shape(shape(lengths, 2), "cells that are left over at the edges", few)
    for count in _AROUND_VECTORS:
        yield _Shape(shape(usual, count), f"{count} channels", one)
        yield _Shape(shape([*usual[:-1], least[-1] + (count - 1) * steps[-1]]), f"a row of {count} windows", one)
    yield _Shape(shape([least[0] + 256 * steps[0], *usual[1:]]), "many rows", one)
    for items in (2, 3):
        yield _Shape(shape(usual, 3, items), f"a batch of {items}", one)
    side = 20 if settings.size else math.ceil(2 ** (16 / len(least))) + 5
    channels = 200 if settings.size else 2
    yield _Shape(shape([max(n, side) for n in usual], channels, 2), "offsets beyond 16 bits", one)


def _vector(settings: Settings, dtype: str, shape: _Shape, pattern: str, seed: int) -> Vector:
    if math.prod(shape.sizes) > _MOST_CELLS:
        raise PoolError(f"an input of {show_shape(shape.sizes)} is over the limit of {_MOST_CELLS:,} cells")
    plan = make_plan(settings, shape.sizes, carrier(dtype), Traits(is_bfloat16=dtype == BFLOAT16))
    name = f"{pattern}_{show_shape(shape.sizes)}"
    purpose, draw = (_PATTERNS | _EXACT_PATTERNS)[pattern]
    if shape.purpose:
        purpose = f"{shape.purpose}; {purpose}"
    random = np.random.default_rng([seed, zlib.crc32(name.encode())])
    cells = draw(_Values(plan, dtype, random))
    cells = np.ascontiguousarray(narrowed(cells, dtype) if dtype == BFLOAT16 else cells, carrier(dtype))
    expected = Schedule(plan, Tile.of(plan.windows), 1).run_whole(cells).values
    return Vector(name, purpose, cells, np.ascontiguousarray(expected), plan)


def _input_dtype(settings: Settings) -> str:
    if settings.dtype:
        return settings.dtype
    if not settings.quantized:
        return "float32"
    return "int8" if (settings.zero_point or 0) < 0 else "uint8"


def _of_hard_shapes(settings: Settings, dtype: str, seed: int) -> list[Vector]:
    cases: list[Vector] = []
    for shape in _hard_shapes(settings, carrier(dtype)):
        if cases and math.prod(shape.sizes) > _MOST_CHOSEN_CELLS:
            continue
        for pattern in shape.patterns:
            with suppress(PoolError):  # The framework refuses this size, or leaves one of its windows undefined.
                cases.append(_vector(settings, dtype, shape, pattern, seed))
    if not cases:
        raise PoolError("no usual input suits these settings", "give one with --shape")
    return cases


def vectors(settings: Settings, shapes: Sequence[tuple[int, ...]], seed: int) -> list[Vector]:
    """The hard cases for a layer, from the smallest up. The dtype of the settings is that of the input."""
    dtype = _input_dtype(settings)
    if settings.names and not settings.axes:
        raise UsageError("a layer has no names for its axes", "give its window as in -k 3x2")
    settings.require_values()
    settings = replace(settings, dtype=None, layout=_layout(settings, shapes))
    if shapes:
        cases = [_vector(settings, dtype, _Shape(sizes), pattern, seed) for sizes in shapes for pattern in _PATTERNS]
    else:
        cases = _of_hard_shapes(settings, dtype, seed)
    coarse_shapes = dict.fromkeys(case.input.shape for case in cases if has_coarse_sums(case.plan))
    for sizes in coarse_shapes:
        cases += [_vector(settings, dtype, _Shape(sizes), pattern, seed) for pattern in _EXACT_PATTERNS]
    by_name = {case.name: case for case in cases}
    return sorted(by_name.values(), key=lambda case: case.input.size)
