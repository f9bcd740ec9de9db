"""Inputs on which a kernel's bugs show, from the smallest up."""

import math
import zlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from ...base.dtypes import BFLOAT16, carrier
from ...base.errors import PoolError, UsageError
from ...base.notation import show_shape
from ...engine.cells import narrowed
from ...engine.pooling import Schedule
from ...formats.header import Array
from ...planning import layout as layouts
from ...planning.plan import Plan, Traits
from ...planning.planner import make_plan
from ...planning.settings import Settings
from ...planning.tiles import Tile
from ..check.expectations import has_coarse_sums
from .shapes import Shape, hard_shapes
from .values import EXACT_PATTERNS, NON_FINITE_PATTERNS, PATTERNS, Values, patterns_for

_MOST_CELLS = 1 << 27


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

    @property
    def is_finite(self) -> bool:
        return bool(np.isfinite(self.input).all())


def _layout(settings: Settings, shapes: Sequence[Sequence[int]]) -> str | None:
    """The layout of the cases, or None to leave that to the shapes that are given."""
    if settings.layout and settings.layout not in layouts.SIDES:
        return settings.layout
    side = (settings.layout or "").removeprefix("channels_") or settings.dialect.channels or "first"
    if not shapes:
        rank = max(settings.window_values, 2)
    elif len(shapes[0]) < 3:
        return None
    elif len(shapes[0]) == 3 and settings.window_values > 1:  # One picture, or one volume without channels.
        return layouts.reading(side, 3, 2) if settings.window_values == 2 else None
    else:
        rank = len(shapes[0]) - 2
    if rank > len(layouts.SPACES):
        raise UsageError("a layer pools at most three axes", "name the axes with --layout")
    return f"NC{layouts.SPACES[rank - 1]}" if side == "first" else f"N{layouts.SPACES[rank - 1]}C"


def _plan(settings: Settings, dtype: str, shape: Shape) -> Plan:
    if math.prod(shape.sizes) > _MOST_CELLS:
        raise PoolError(f"an input of {show_shape(shape.sizes)} is over the limit of {_MOST_CELLS:,} cells")
    return make_plan(settings, shape.sizes, carrier(dtype), Traits(is_bfloat16=dtype == BFLOAT16))


def _vector(settings: Settings, dtype: str, shape: Shape, pattern: str, seed: int) -> Vector:
    plan = _plan(settings, dtype, shape)
    name = f"{pattern}_{show_shape(shape.sizes)}"
    purpose, draw = (PATTERNS | EXACT_PATTERNS | NON_FINITE_PATTERNS)[pattern]
    if shape.purpose:
        purpose = f"{shape.purpose}; {purpose}"
    random = np.random.default_rng([seed, zlib.crc32(name.encode())])
    cells = draw(Values(plan, dtype, random))
    cells = np.ascontiguousarray(narrowed(cells, dtype) if dtype == BFLOAT16 else cells, carrier(dtype))
    expected = Schedule(plan, Tile.of(plan.windows), 1).run_whole(cells).values
    return Vector(name, purpose, cells, np.ascontiguousarray(expected), plan)


def _input_dtype(settings: Settings) -> str:
    if settings.dtype:
        return settings.dtype
    if not settings.quantized:
        return "float32"
    return "int8" if (settings.zero_point or 0) < 0 else "uint8"


def _with_all_patterns(settings: Settings, dtype: str, shapes: Iterable[Shape]) -> list[tuple[Shape, str]]:
    return [(shape, pattern) for shape in shapes for pattern in patterns_for(_plan(settings, dtype, shape))]


def _of_hard_shapes(settings: Settings, dtype: str, seed: int) -> list[Vector]:
    """Cases in which each condition of a shape meets every other, and every kind of values."""
    shapes = hard_shapes(settings, carrier(dtype))
    wanted = [(shape, "random") for shape in shapes.for_pairs]
    wanted += [(shape, "positive") for shape in shapes.for_long_sums]
    # Each shape needs a case whose verdict is sharp.
    wanted += [(shape, "lone") for shape, _ in wanted if has_coarse_sums(_plan(settings, dtype, shape))]
    wanted += _with_all_patterns(settings, dtype, shapes.for_values)
    cases = []
    for shape, pattern in wanted:
        with suppress(PoolError):  # The settings leave a result of these values undefined.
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
        wanted = _with_all_patterns(settings, dtype, map(Shape, shapes))
        cases = [_vector(settings, dtype, shape, pattern, seed) for shape, pattern in wanted]
    else:
        cases = _of_hard_shapes(settings, dtype, seed)
    by_name = {case.name: case for case in cases}
    # NaN and infinity come last, so that whoever does not care for them learns that all else is right.
    return sorted(by_name.values(), key=lambda case: (not case.is_finite, case.input.size))
