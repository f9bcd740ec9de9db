"""Two questions about a shape: what every framework makes of it, and what gives a wanted size."""

import itertools
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace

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
    mixed = 0 < len(skipping) < sum(map(len, plans))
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
        notes=[f"NaN is skipped by {listed(skipping, 'and')}, and wins in the others"] if mixed else [],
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


def _guesses(given: Settings, lengths: Sequence[int], counts: Sequence[int]) -> Iterator[Settings]:
    """Settings that might turn `lengths` into `counts`. Whatever the user gave is kept."""
    pairs = list(zip(lengths, counts, strict=True))
    fixed_kernel, fixed_stride = (
        value and value * (len(pairs) // len(value)) for value in (given.kernel, given.stride)
    )
    strides: list[Sizes] = [
        tuple(max(n // m, 1) for n, m in pairs),
        tuple(-(-n // m) for n, m in pairs),
        (1,) * len(pairs),
    ]
    if fixed_kernel:
        strides.append(tuple(max((n - k) // max(m - 1, 1), 1) for (n, m), k in zip(pairs, fixed_kernel, strict=False)))
    for stride in strides if fixed_stride is None else [fixed_stride]:
        exact = tuple(max(n - (m - 1) * s, 1) for (n, m), s in zip(pairs, stride, strict=False))
        kernels = [stride, exact, tuple(s + 1 for s in stride), tuple(k + 2 for k in exact)]
        for kernel in kernels if fixed_kernel is None else [fixed_kernel]:
            spare = (
                max(-(((m - 1) * s + k - n) // -2), 0) for (n, m), s, k in zip(pairs, stride, kernel, strict=False)
            )
            paddings: list[Padding | None] = [None, tuple(((k - 1) // 2,) * 2 for k in kernel), "same"]
            paddings.append(tuple((min(pad, k // 2),) * 2 for pad, k in zip(spare, kernel, strict=False)))
            for padding, ceil in itertools.product(paddings, (given.ceil, True)):
                yield replace(given, kernel=kernel, stride=stride, padding=given.padding or padding, ceil=ceil)


def _oddness(plan: Plan) -> tuple[int, ...]:
    windows = plan.pooled_windows
    padded = any(w.is_padded for w in windows)
    unread = any(w.dropped or (w.stride > w.span and w.count > 1) for w in windows)
    overlapping = any(w.kernel > 2 * w.stride + 1 for w in windows)
    return 2 * padded + bool(plan.settings.ceil) + 3 * unread + 4 * overlapping, plan.area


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
    windows = adaptive.pooled_windows
    found: dict[Hashable, tuple[Settings, Plan]] = {}
    for settings in _guesses(given, [w.length for w in windows], [w.count for w in windows]):
        try:
            plan = make_plan(replace(settings, layout=adaptive.layout), shape, None, traits)
        except PoolError:
            continue
        key = cells_read(plan)
        if plan.counts == adaptive.counts and (key not in found or _oddness(plan) < _oddness(found[key][1])):
            found[key] = settings, plan
    answers = sorted(found.values(), key=lambda answer: _oddness(answer[1]))[:_MOST_ANSWERS]
    free = not (given.kernel or given.stride or given.padding or given.dilation)
    if free and given.dialect.has(given.op, "adaptive"):
        answers.append((replace(given, size=wanted, ceil=None), adaptive))
    if not answers:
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
        settings=[_proposal(settings, plan, adaptive) for settings, plan in answers],
    )
