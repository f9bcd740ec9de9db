"""Settings and plans for pyramids."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from ..base.dtypes import BFLOAT16, is_float
from ..base.errors import PoolError, UsageError, counted
from ..base.notation import LARGEST_SIZE, Sizes, choice, integer, show_shape
from . import layout as layouts
from .facts import Facts, Row
from .operations import ALIASES, AVG, OPERATIONS, PYRAMID_OPERATIONS, Operation
from .plan import Plan, Traits
from .planner import check, make_plan, with_letters
from .settings import Settings
from .tiles import Region
from .windowing import per_axis
from .windows import Windows

_SMALL_ENOUGH = 256
_MOST_LEVELS = 32
_NEARLY_TWO = 2 - 1e-6  # A spacing that is exactly twice another may not look so after a change of unit.


@dataclass(frozen=True)
class PyramidSettings:
    pooling: Settings  # Its kernel, if it has one, is the step from each level to the next.
    levels: int | None
    is_op_given: bool

    @classmethod
    def parse(cls, op: object, levels: object = None, **given: object) -> "PyramidSettings":
        """Read values as they were typed or passed in Python."""
        operation = AVG if op is None else OPERATIONS[choice("--op", op, PYRAMID_OPERATIONS, ALIASES)]
        pooling = Settings.parse(operation, ceil=True, **given)
        if pooling.period:
            raise UsageError("the levels of a pyramid cannot follow a calendar", "give a number of cells")
        check(replace(pooling, kernel=(1,)))
        pooling.require_no_idle_flag()
        if pooling.kernel and max(pooling.kernel) == 1:
            raise UsageError("with a step of 1, no level is smaller than the one before", "try -k 2")
        count = None if levels is None else integer("--levels", levels, least=1)
        if count and count > _MOST_LEVELS:
            raise UsageError(f"--levels can be at most {_MOST_LEVELS}, not {count}")
        if pooling.dtype == BFLOAT16:
            raise UsageError("no format for pyramids holds bfloat16", "use --dtype float32")
        return cls(pooling, count, op is not None)

    def for_input(self, shape: Sequence[int], traits: Traits) -> "PyramidSettings":
        """With letters for any axes that the step names."""
        return replace(self, pooling=with_letters(self.pooling, shape, traits)[0])

    def by(self, op: Operation) -> "PyramidSettings":
        return replace(self, pooling=replace(self.pooling, op=op))


def nested_levels(shape: Sequence[int], factors: Sequence[Sizes]) -> int:
    """How many levels cover exactly the extent of level 0, with windows of whole cells."""
    for level, by_axis in enumerate(factors):
        if any(length % factor and length > factor for length, factor in zip(shape, by_axis, strict=True)):
            return level
    return len(factors)


def _reading_a_level(step: Plan) -> Plan:
    """The step for cells that have the dtype and the marker of its own results."""
    nodata = step.out_nodata
    skip_nan = is_float(step.out_dtype) and (step.skip_nan or (nodata is not None and math.isnan(nodata)))
    return replace(step, dtype=step.out_dtype, nodata=nodata, skip_nan=skip_nan, other_marker=None)


@dataclass(frozen=True)
class LevelFacts:
    shape: Sizes
    factors: Sizes  # How many cells of level 0 one of its cells covers, on each axis.


@dataclass(frozen=True, kw_only=True)
class PyramidFacts(Facts):
    levels: Sequence[LevelFacts]

    def phrases(self) -> list[str]:
        return [f"pyramid by {self.op}"]

    def detail_rows(self) -> list[Row]:
        rows = []
        for number, level in enumerate(self.levels):
            window = f", each of {show_shape(level.factors)} cells" if number else ""
            rows.append((f"level {number}", show_shape(level.shape) + window))
        return rows

    def remarks(self) -> list[str]:
        return [counted(len(self.levels), "level")]


@dataclass(frozen=True)
class PyramidPlan:
    levels: tuple[Plan, ...]  # Each pools level 0 with its level's whole window.
    steps: tuple[Plan, ...]  # Each pools the level before. The first, like that of `levels`, changes nothing.

    @classmethod
    def of(cls, base: Plan, traits: Traits, factors: Sequence[Sizes]) -> "PyramidPlan":
        """`base` is a plan for the input with the pyramid's settings and any windows."""

        def pooling(kernel: Sequence[int], shape: Sequence[int], dtype: str) -> Plan:
            axes = [axis for axis, factor in enumerate(factors[-1]) if factor > 1] or base.pooled
            names = "".join(base.layout[axis] for axis in axes)
            settings = replace(
                base.settings, kernel=tuple(kernel[axis] for axis in axes), axes=names, layout=base.layout
            )
            return replace(make_plan(settings, shape, dtype, traits), layout_source=base.layout_source)

        levels = [pooling(level, base.shape, base.dtype) for level in factors]
        steps = levels[:2]
        for before, (finer, coarser) in zip(levels[1:], pairwise(factors[1:]), strict=False):
            step = [a // b for a, b in zip(coarser, finer, strict=True)]
            steps.append(pooling(step, before.counts, base.dtype if base.op.mergeable else before.out_dtype))
        return cls(tuple(levels), tuple(steps))

    @property
    def base(self) -> Plan:
        return self.levels[0]

    @property
    def factors(self) -> list[Sizes]:
        return [tuple(w.stride for w in level.windows) for level in self.levels]

    def with_results_of(self, last: Plan) -> "PyramidPlan":
        """The plan whose levels all have the dtype and the marker of this plan for the last one."""

        def adapted(plan: Plan) -> Plan:
            return replace(
                plan, out_dtype=last.out_dtype, other_marker=last.other_marker, guards_marker=last.guards_marker
            )

        levels = list(map(adapted, self.levels))
        steps = list(map(adapted, self.steps))
        if not self.base.op.mergeable:
            steps[2:] = map(_reading_a_level, steps[2:])
        return PyramidPlan(tuple(levels), tuple(steps))

    def stretched_step(self, level: int) -> Plan:
        """The plan that pools the level before into windows that end where it does."""
        from fractions import Fraction

        step = self.steps[level]
        if "split_cells" in step.op.own_flags:
            windows = [Windows.split(w.length, Fraction(w.length, w.count)) for w in step.windows]
        else:
            windows = [Windows.fitted(w.length, w.count) for w in step.windows]
        return _reading_a_level(replace(step, windows=tuple(windows)))

    def region(self, level: int, area: Region) -> Region:
        """The cells of a level that cover this area of level 0."""
        windows = self.levels[level].windows
        return tuple(
            slice(part.start // w.stride, -(-part.stop // w.stride)) for part, w in zip(area, windows, strict=True)
        )

    def facts(self) -> PyramidFacts:
        base = self.base
        return PyramidFacts(
            op=base.settings.op.name,
            like=None,
            layout=base.layout,
            layout_source=base.layout_source,
            dtype=base.packed.dtype if base.packed else base.dtype,
            input_shape=base.shape,
            output_layout=base.layout,
            output_dtype=base.out_dtype,
            output_shape=base.shape,
            levels=[
                LevelFacts(level.counts, factors) for level, factors in zip(self.levels, self.factors, strict=True)
            ],
            rules=base.facts().rules,
        )


def base_plan(settings: PyramidSettings, shape: Sequence[int], dtype: str, traits: Traits) -> Plan:
    """A plan that changes nothing, but settles the layout, the pooled axes and the rules for values."""
    pooling = settings.pooling
    if not (pooling.layout or traits.axes or pooling.window_values == 3):
        try:
            make_plan(replace(pooling, kernel=pooling.kernel or (2,)), shape, dtype, traits)
        except PoolError as error:
            raise PoolError(*error.args, "a stack of planes is --layout ZYX" if len(shape) == 3 else "") from None
    plan = make_plan(replace(pooling, kernel=(1,) * (pooling.window_values or 1)), shape, dtype, traits)
    if not {"H", "W"} <= set(layouts.roles(plan.layout)) or 0 in shape:
        raise PoolError(
            f"a pyramid needs a height, a width and cells, but the input is {show_shape(shape)} ({plan.layout})"
        )
    return plan


def _step_after(settings: PyramidSettings, base: Plan, spacing: Mapping[str, float], factors: Sizes) -> list[int]:
    """By how much each axis shrinks from the level with these factors to the next."""
    if settings.pooling.kernel:
        letters = "".join(base.layout[axis] for axis in base.pooled)
        by_axis = dict(zip(base.pooled, per_axis("--kernel", settings.pooling.kernel, letters), strict=True))
        return [by_axis.get(axis, 1) for axis in range(len(factors))]
    roles = layouts.spacing_roles(base.layout)
    sizes = {role: spacing[role] * factor for role, factor in zip(roles, factors, strict=True) if role in spacing}
    is_thin = sizes.keys() >= set("ZHW") and sizes["Z"] < _NEARLY_TWO * min(sizes["H"], sizes["W"])
    return [
        2 if role in "HW" or (role == "Z" and is_thin and length > factor) else 1
        for role, length, factor in zip(roles, base.shape, factors, strict=True)
    ]


def _is_small_enough(base: Plan, factors: Sizes, step: Sequence[int]) -> bool:
    """Whether no side of a level is long, of those that another step would shorten."""
    axes = zip(layouts.spacing_roles(base.layout), base.shape, factors, step, strict=True)
    return all(length <= _SMALL_ENOUGH * factor for role, length, factor, by in axes if role in "HW" and by > 1)


def factors_for(settings: PyramidSettings, base: Plan, spacing: Mapping[str, float]) -> list[Sizes]:
    """For each level, how many cells of level 0 one of its cells covers on each axis.

    `spacing` has the size of a cell on H, W and Z in one unit, as far as it is known.
    """
    levels = [(1,) * len(base.shape)]
    while len(levels) != settings.levels:
        step = _step_after(settings, base, spacing, levels[-1])
        if not settings.levels and _is_small_enough(base, levels[-1], step):
            break
        factors = tuple(factor * by for factor, by in zip(levels[-1], step, strict=True))
        if max(factors) > LARGEST_SIZE:
            raise PoolError(f"level {len(levels)} would have windows of {show_shape(factors)}", "give fewer --levels")
        levels.append(factors)
    return levels
