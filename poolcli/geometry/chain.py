"""A chain of pooling and convolution layers: shapes, receptive fields and the smallest input."""

import math
import re
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import NamedTuple

from .errors import PoolError, UsageError, suggestion
from .facts import WindowFacts
from .layout import channel_axis
from .notation import LARGEST_SIZE, Shape, choice, integer
from .operations import ALIASES, MAX, OPERATIONS
from .plan import Plan, Traits
from .planner import NO_TRAITS, make_plan
from .serial import inline
from .settings import Settings
from .windows import Windows

_KEYS = {"k": "kernel", "s": "stride", "p": "padding", "d": "dilation", "c": "channels", "pad": "padding"}
_KEYS |= {"kernel_size": "kernel", "strides": "stride", "ceil_mode": "ceil", "filters": "channels"}
_FIELDS = ("kernel", "stride", "padding", "dilation", "channels", "size", "ceil", "global", "pad_mode")


class Layer(NamedTuple):
    text: str
    settings: Settings
    is_convolution: bool
    channels: int | None

    @classmethod
    def parse(cls, text: str, like: str | None) -> "Layer":
        """Read `conv k=7 s=2 p=3 c=64`, `max k=3 s=2 ceil` or `avg global`."""
        kind, *words = re.findall(r"(?:\([^)]*\)|[^\s(])+", re.sub(r"\s*=\s*", "=", text)) or [""]
        kind = choice("a layer", re.sub(r"_?(pool)?([123]d)?$", "", kind.lower()), ("conv", *OPERATIONS), ALIASES)
        given: dict[str, object] = {}
        for word in words:
            key, _, value = word.rstrip(",").partition("=")
            key = _KEYS.get(key.lower(), key.lower().replace("-", "_"))
            if key not in _FIELDS:
                raise UsageError(f"a layer has no setting {word!r}", suggestion(key, (*"kspdc", *_FIELDS[5:])))
            given[key] = value.lower() not in ("0", "false", "no") if key in ("ceil", "global") else value
        channels = given.pop("channels", None)
        if kind != "conv" and channels is not None:
            raise UsageError("only conv changes the number of channels")
        if kind == "conv":
            # It has the geometry of a pooling, but none of a dialect's limits.
            given, like = {"stride": 1} | given, None
        settings = Settings.parse(OPERATIONS.get(kind, MAX), whole=bool(given.pop("global", False)), like=like, **given)
        settings.require_whole_call()
        return cls(
            text.strip(), settings, kind == "conv", None if channels is None else integer("c", channels, least=1)
        )

    def fewest_cells(self, plan: Plan, axis: int, outputs: int) -> int:
        """The shortest input on one axis that gives so many outputs."""
        settings, w = self.settings, plan.windows[axis]
        if axis not in plan.pooled:
            return outputs
        if settings.size:
            return 1
        padding = settings.padding if isinstance(settings.padding, str) else (w.before, w.after)

        def count(length: int) -> int:
            keeps = settings.dialect.keeps_last_window
            return Windows.sliding(length, w.kernel, w.stride, w.dilation, padding, settings.ceil, keeps).count

        return bisect_left(range(max(w.length, LARGEST_SIZE)), outputs, lo=1, key=count)


@dataclass(frozen=True, kw_only=True)
class LayerAnswer:
    layer: str
    facts: WindowFacts = inline()
    cumulative_stride: Sequence[float]
    receptive_field: Sequence[int]


@dataclass(frozen=True, kw_only=True)
class ChainAnswer:
    like: str | None
    layout: str
    layout_source: str
    input_shape: Shape
    output_layout: str
    output_shape: Shape
    axes: str
    layers: Sequence[LayerAnswer]
    cumulative_stride: Sequence[float]
    receptive_field: Sequence[int]
    min_input: Sequence[int]


class _Step(NamedTuple):
    layer: Layer
    plan: Plan
    facts: WindowFacts


def _step(layer: Layer, shape: Shape, layout: str) -> _Step:
    plan = make_plan(replace(layer.settings, layout=layout), shape)
    facts = plan.facts_for(shape)
    if layer.is_convolution:
        facts = replace(facts, op="conv")
    if layer.channels:
        if (channel := channel_axis(layout)) is None:
            raise PoolError(f"c={layer.channels} needs a channel axis, and the layout {layout} has none")
        result = list(facts.output_shape)
        result[channel] = layer.channels
        facts = replace(facts, output_shape=result)
    return _Step(layer, plan, facts)


def _answers(steps: Sequence[_Step], axes: Sequence[int]) -> list[LayerAnswer]:
    answers = []
    field, jump = [Fraction(1)] * len(axes), [Fraction(1)] * len(axes)
    for layer, plan, facts in steps:
        windows = [plan.windows[axis] for axis in axes]
        field = [f + (w.span - 1) * j for f, j, w in zip(field, jump, windows, strict=True)]
        jump = [
            j * (Fraction(w.length, w.count) if w.adaptive else w.stride) for j, w in zip(jump, windows, strict=True)
        ]
        answers.append(
            LayerAnswer(
                layer=layer.text,
                facts=facts,
                cumulative_stride=[int(j) if j.denominator == 1 else float(j) for j in jump],
                receptive_field=[math.ceil(f) for f in field],
            )
        )
    return answers


def trace(
    texts: Sequence[str], shape: Shape, like: str | None, layout: str | None, traits: Traits = NO_TRAITS
) -> ChainAnswer:
    """The facts of each layer, and of the whole chain."""
    steps: list[_Step] = []
    for number, text in enumerate(texts, 1):
        try:
            layer = Layer.parse(text, like)
            if not steps:  # The framework tells the layout even if a convolution comes first.
                probe = Settings.parse(MAX, kernel=[1] * layer.settings.window_values, like=like, layout=layout)
                first = make_plan(probe, shape, None, traits)
            steps.append(_step(layer, steps[-1].facts.output_shape if steps else shape, first.layout))
        except PoolError as error:
            raise error.about(f"layer {number} ({text.strip()})") from None

    axes = sorted({axis for step in steps for axis in step.plan.pooled})
    layers = _answers(steps, axes)
    fewest = [1] * len(axes)
    for layer, plan, _ in reversed(steps):
        fewest = [layer.fewest_cells(plan, axis, outputs) for axis, outputs in zip(axes, fewest, strict=True)]
    return ChainAnswer(
        like=first.settings.like,
        layout=first.layout,
        layout_source=first.layout_source,
        input_shape=shape,
        output_layout=first.layout,
        output_shape=steps[-1].facts.output_shape,
        axes="".join(first.layout[axis] for axis in axes),
        layers=layers,
        cumulative_stride=layers[-1].cumulative_stride,
        receptive_field=layers[-1].receptive_field,
        min_input=fewest,
    )
