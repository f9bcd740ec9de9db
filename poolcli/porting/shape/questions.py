"""Two questions about a shape: what every framework makes of it, and what gives a wanted size."""

import itertools
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from ...base.errors import PoolError, listed
from ...base.notation import Padding, Pads, Shape, Sizes, show_shape
from ...base.serial import inline
from ...planning.comparison import cells_read, differences, signature
from ...planning.facts import WindowFacts
from ...planning.frameworks.dialects import DIALECTS
from ...planning.operations import MAX
from ...planning.plan import Plan, Traits
from ...planning.planner import make_plan
from ...planning.settings import Settings
from ...planning.windows import Windows

_MOST_ANSWERS = 8


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """What one framework makes of a call: its facts, or its refusal."""

    facts: WindowFacts | None = inline()
    output_shape: Shape | None = None
    error: str | None = None


@dataclass(frozen=True, kw_only=True)
class Group:
    """Frameworks that give the same values, and how those differ from the first group's."""

    frameworks: Sequence[str]
    output_shape: Shape
    differences: Sequence[str]


@dataclass(frozen=True, kw_only=True)
class FrameworksAnswer:
    op: str
    layout: str
    layout_source: str
    input_shape: Shape
    frameworks: dict[str, Outcome]
    groups: Sequence[Group]
    notes: Sequence[str]


def across_frameworks(settings: Settings, shape: Shape, dtype: str | None, traits: Traits) -> FrameworksAnswer:
    """Each framework's shape or refusal, and the groups whose values agree. All read the axes the same way."""
    settings.require_whole_call()
    probe = Settings(MAX, (1,) * settings.window_values, layout=settings.layout, axes=settings.axes)
    reading = make_plan(probe, shape, dtype, traits)
    frameworks: dict[str, Outcome] = {}
    alike: dict[Hashable, list[Plan]] = {}
    for name in DIALECTS:
        try:
            plan = make_plan(replace(settings, like=name, layout=reading.layout), shape, dtype)
        except PoolError as error:
            frameworks[name] = Outcome(error=error.args[0])
            continue
        facts = plan.facts_for(shape)
        frameworks[name] = Outcome(facts=facts, output_shape=facts.output_shape)
        alike.setdefault(signature(plan), []).append(plan)
    plans = list(alike.values())
    skipping = [plan.settings.like for group in plans for plan in group if plan.skip_nan]
    disagree_on_nan = 0 < len(skipping) < sum(map(len, plans))
    return FrameworksAnswer(
        op=settings.op.name,
        layout=reading.layout,
        layout_source=reading.layout_source,
        input_shape=shape,
        frameworks=frameworks,
        groups=[
            Group(
                frameworks=[plan.settings.dialect.name for plan in group],
                output_shape=group[0].facts_for(shape).output_shape,
                differences=differences(group[0], plans[0][0]),
            )
            for group in plans
        ],
        notes=[f"NaN is skipped by {listed(skipping, 'and')}, and wins in the others"] if disagree_on_nan else [],
    )


@dataclass(frozen=True, kw_only=True)
class Proposal:
    argv: Sequence[str]
    equals_adaptive: bool
    kernel: Sizes | None
    stride: Sizes | None
    dilation: Sizes
    padding: Pads
    ceil: bool
    dropped: Sequence[int]


@dataclass(frozen=True, kw_only=True)
class SettingsAnswer:
    like: str | None
    layout: str
    layout_source: str
    input_shape: Shape
    output_shape: Shape
    settings: Sequence[Proposal]


def _for_each_axis(values: Sizes, axes: Sequence[Windows]) -> Sizes:
    return values * (len(axes) // len(values))


def _strides(given: Settings, axes: Sequence[Windows]) -> list[Sizes]:
    if given.stride:
        return [_for_each_axis(given.stride, axes)]
    rounded_down = tuple(max(axis.length // axis.count, 1) for axis in axes)
    rounded_up = tuple(-(-axis.length // axis.count) for axis in axes)
    strides = [rounded_down, rounded_up, (1,) * len(axes)]
    kernel = _for_each_axis(given.kernel, axes) if given.kernel else ()
    if kernel:  # These strides spread the windows from one end to the other.
        pairs = zip(axes, kernel, strict=False)
        strides.append(tuple(max((axis.length - side) // max(axis.count - 1, 1), 1) for axis, side in pairs))
    return strides


def _cells_for_last_window(axes: Sequence[Windows], stride: Sizes) -> list[int]:
    return [axis.length - (axis.count - 1) * step for axis, step in zip(axes, stride, strict=False)]


def _kernels(given: Settings, axes: Sequence[Windows], stride: Sizes) -> list[Sizes]:
    if given.kernel:
        return [_for_each_axis(given.kernel, axes)]
    exact = tuple(max(cells, 1) for cells in _cells_for_last_window(axes, stride))
    return [stride, exact, tuple(step + 1 for step in stride), tuple(side + 2 for side in exact)]


def _paddings(axes: Sequence[Windows], stride: Sizes, kernel: Sizes) -> list[Padding | None]:
    centring = [(side - 1) // 2 for side in kernel]
    needed = []
    for cells, side in zip(_cells_for_last_window(axes, stride), kernel, strict=False):
        missing = max(side - cells, 0)
        needed.append(min((missing + 1) // 2, side // 2))
    return [None, tuple((pad, pad) for pad in centring), "same", tuple((pad, pad) for pad in needed)]


def _guesses(given: Settings, axes: Sequence[Windows]) -> Iterator[Settings]:
    """Settings that might give each axis its count of windows. Whatever the user gave is kept."""
    for stride in _strides(given, axes):
        for kernel in _kernels(given, axes, stride):
            for padding, ceil in itertools.product(_paddings(axes, stride, kernel), (given.ceil, True)):
                yield replace(given, kernel=kernel, stride=stride, padding=given.padding or padding, ceil=ceil)


class _Solution(NamedTuple):
    settings: Settings  # Without the layout, unless the user gave it.
    plan: Plan


def _oddness(plan: Plan) -> tuple[int, ...]:
    windows = plan.pooled_windows
    is_padded = any(window.is_padded for window in windows)
    skips_cells = any(window.dropped or (window.stride > window.span and window.count > 1) for window in windows)
    overlapping = any(window.kernel > 2 * window.stride + 1 for window in windows)
    return 2 * is_padded + bool(plan.settings.ceil) + 3 * skips_cells + 4 * overlapping, plan.area


def _proposal(settings: Settings, plan: Plan, adaptive: Plan) -> Proposal:
    facts = plan.facts()
    return Proposal(
        argv=settings.words(),
        equals_adaptive=cells_read(plan) == cells_read(adaptive),
        kernel=facts.kernel,
        stride=facts.stride,
        dilation=facts.dilation,
        padding=facts.padding,
        ceil=facts.ceil,
        dropped=facts.dropped,
    )


def settings_for(wanted: Sizes, given: Settings, shape: Shape, traits: Traits) -> SettingsAnswer:
    """Settings that give the wanted size, the plainest first. What is `given` stays fixed."""
    # The framework may have no adaptive windows, so they are planned without it. It still says where the channels are.
    # With three axes and one size it does not, since they could be a picture or a batch of rows.
    is_settled = given.like and not traits.axes and (len(shape), len(wanted)) != (3, 1)
    side = f"channels_{given.dialect.channels}" if is_settled else None
    asked = Settings(given.op, size=wanted, layout=given.layout or side, axes=given.axes)
    adaptive = make_plan(asked, shape, None, traits)
    if adaptive.layout_source == "--layout" and not given.layout:
        adaptive = replace(adaptive, layout_source="--like")
    plainest: dict[Hashable, _Solution] = {}
    for settings in _guesses(given, adaptive.pooled_windows):
        try:
            plan = make_plan(replace(settings, layout=adaptive.layout), shape, None, traits)
        except PoolError:
            continue
        key = cells_read(plan)
        if plan.counts == adaptive.counts and (key not in plainest or _oddness(plan) < _oddness(plainest[key].plan)):
            plainest[key] = _Solution(settings, plan)
    solutions = sorted(plainest.values(), key=lambda solution: _oddness(solution.plan))[:_MOST_ANSWERS]
    is_window_open = not (given.kernel or given.stride or given.padding or given.dilation)
    if is_window_open and given.dialect.has(given.op, "adaptive"):
        solutions.append(_Solution(replace(given, size=wanted, ceil=None), adaptive))
    if not solutions:
        raise PoolError(
            f"no settings of this kind turn {show_shape(shape)} into {show_shape(wanted)}",
            "check the layout, and leave out any -k, -s, -p or -d",
        )
    return SettingsAnswer(
        like=given.like,
        layout=adaptive.layout,
        layout_source=adaptive.layout_source,
        input_shape=shape,
        output_shape=adaptive.facts_for(shape).output_shape,
        settings=[_proposal(settings, plan, adaptive) for settings, plan in solutions],
    )
