"""Two questions about a shape: what every framework makes of it, and what gives a wanted size."""

import itertools
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from .comparison import cells_read, differences, signature
from .dialects import DIALECTS
from .errors import PoolError, listed
from .notation import Padding, Sizes, show_shape
from .plan import Plan, Traits
from .planner import Shape, make_plan, shape_facts
from .settings import Settings

_MOST_ANSWERS = 8


def across_frameworks(settings: Settings, shape: Shape, dtype: str | None, traits: Traits) -> dict[str, Any]:
    """Each framework's shape or refusal, and the groups whose values agree. All read the axes the same way."""
    values = len(settings.kernel or settings.size or ())
    reading = make_plan(
        Settings("max", (1,) * values, layout=settings.layout, axes=settings.axes), shape, dtype, traits
    )
    frameworks: dict[str, dict[str, Any]] = {}
    groups: dict[Hashable, list[Plan]] = {}
    for name in DIALECTS:
        try:
            plan = make_plan(replace(settings, like=name, layout=reading.layout), shape, dtype)
        except PoolError as error:
            frameworks[name] = {"output_shape": None, "error": error.args[0]}
            continue
        frameworks[name] = shape_facts(plan, shape) | {"error": None}
        groups.setdefault(signature(plan), []).append(plan)
    plans = list(groups.values())
    skipping = [plan.like for group in plans for plan in group if plan.skip_nan]
    mixed = 0 < len(skipping) < sum(map(len, plans))
    return {
        "op": settings.op,
        "layout": reading.layout,
        "layout_source": reading.layout_source,
        "input_shape": list(shape),
        "frameworks": frameworks,
        "groups": [
            {
                "frameworks": [plan.like for plan in group],
                "output_shape": shape_facts(group[0], shape)["output_shape"],
                "differences": differences(group[0], plans[0][0]),
            }
            for group in plans
        ],
        "notes": [f"NaN is skipped by {listed(skipping, 'and')}, and wins in the others"] if mixed else [],
    }


def _guesses(given: dict[str, Any], lengths: Sequence[int], counts: Sequence[int]) -> Iterator[dict[str, Any]]:
    """Windows that have a chance, keeping what the user fixed."""
    pairs = list(zip(lengths, counts, strict=True))
    fixed = {name: value * (len(pairs) // len(value)) for name in ("kernel", "stride") if (value := given.get(name))}
    strides: list[Sizes] = [
        tuple(max(n // m, 1) for n, m in pairs),
        tuple(-(-n // m) for n, m in pairs),
        (1,) * len(pairs),
    ]
    if "kernel" in fixed:
        strides.append(
            tuple(max((n - k) // max(m - 1, 1), 1) for (n, m), k in zip(pairs, fixed["kernel"], strict=False))
        )
    for stride in [fixed["stride"]] if "stride" in fixed else strides:
        exact = tuple(max(n - (m - 1) * s, 1) for (n, m), s in zip(pairs, stride, strict=False))
        kernels = [stride, exact, tuple(s + 1 for s in stride), tuple(k + 2 for k in exact)]
        for kernel in [fixed["kernel"]] if "kernel" in fixed else kernels:
            spare = (
                max(-(((m - 1) * s + k - n) // -2), 0) for (n, m), s, k in zip(pairs, stride, kernel, strict=False)
            )
            paddings: list[Padding | None] = [None, tuple(((k - 1) // 2,) * 2 for k in kernel), "same"]
            paddings.append(tuple((min(pad, k // 2),) * 2 for pad, k in zip(spare, kernel, strict=False)))
            for padding, ceil in itertools.product(paddings, (False, True)):
                yield {"kernel": kernel, "stride": stride, "padding": padding, "ceil": ceil} | {
                    name: value for name, value in given.items() if name not in fixed and value
                }


def _oddness(plan: Plan) -> tuple[int, ...]:
    windows = plan.pooled_windows
    padded = any(w.before or w.after for w in windows)
    unread = any(w.dropped or (w.stride > w.span and w.count > 1) for w in windows)
    return 2 * padded + plan.ceil + 3 * unread + 4 * any(w.kernel > 2 * w.stride + 1 for w in windows), plan.area


def settings_for(op: str, wanted: Sizes, given: dict[str, Any], shape: Shape, traits: Traits) -> dict[str, Any]:
    """Settings that give the wanted size, the plainest first. `given` has the parsed flags that are fixed."""
    adaptive = make_plan(
        Settings(op, size=wanted, layout=given.get("layout"), axes=given.get("axes")), shape, None, traits
    )
    windows = adaptive.pooled_windows
    found: dict[Hashable, tuple[Settings, Plan]] = {}
    for guess in _guesses(given, [w.length for w in windows], [w.count for w in windows]):
        settings = Settings(op, **guess)
        try:
            plan = make_plan(replace(settings, layout=adaptive.layout), shape)
        except PoolError:
            continue
        key = cells_read(plan)
        if plan.counts == adaptive.counts and (key not in found or _oddness(plan) < _oddness(found[key][1])):
            found[key] = settings, plan
    answers = sorted(found.values(), key=lambda answer: _oddness(answer[1]))[:_MOST_ANSWERS]
    free = not given.keys() & {"kernel", "stride", "padding", "dilation"}
    if free and Settings(op, like=given.get("like")).dialect.has(op, "adaptive"):
        answers.append((Settings(op, size=wanted, **{k: v for k, v in given.items() if k != "ceil"}), adaptive))
    if not answers:
        raise PoolError(
            f"no settings of this kind turn {show_shape(shape)} into {show_shape(wanted)}", "fix fewer of the flags"
        )
    return {
        "layout": adaptive.layout,
        "layout_source": adaptive.layout_source,
        "input_shape": list(shape),
        "output_shape": shape_facts(adaptive, shape)["output_shape"],
        "settings": [
            {"argv": settings.words(), "equals_adaptive": cells_read(plan) == cells_read(adaptive)}
            | {name: plan.facts()[name] for name in ("kernel", "stride", "dilation", "padding", "ceil", "dropped")}
            for settings, plan in answers
        ],
    }
