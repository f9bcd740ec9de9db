"""A chain of pooling and convolution layers: shapes, receptive fields and the smallest input."""

import math
import re
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import NamedTuple

from ...base.errors import PoolError, UsageError, suggestion
from ...base.notation import LARGEST_SIZE, Shape, choice, integer, show_shape
from ...base.serial import inline
from ...planning.facts import WindowFacts
from ...planning.layout import SPACES, channel_axis, roles
from ...planning.operations import ALIASES, MAX, OPERATIONS
from ...planning.plan import Plan, Traits
from ...planning.planner import NO_TRAITS, make_plan
from ...planning.settings import Settings
from ...planning.windows import Windows
from . import layer_code
from .layer_code import CONV, CodedLayer
from .reach import plain_number

_KEYS = {"k": "kernel", "s": "stride", "p": "padding", "d": "dilation", "c": "channels", "pad": "padding"}
_KEYS |= {"kernel_size": "kernel", "strides": "stride", "ceil_mode": "ceil", "filters": "channels"}
_FIELDS = ("kernel", "stride", "padding", "dilation", "channels", "size", "ceil", "global", "pad_mode")
_WORD = re.compile(r"(?:\([^)]*\)|[^\s(])+")  # A space within brackets does not end it.


def _settings(op_name: str, like: str | None, given: dict[str, object]) -> Settings:
    if op_name == CONV:
        # A convolution has the windows of a pooling, but a framework's limits for pooling do not hold for it.
        like = None
        given = given | {"stride": given.get("stride") or 1}
    is_global = bool(given.pop("global", False))
    settings = Settings.parse(OPERATIONS.get(op_name, MAX), global_=is_global, like=like, **given)
    settings.require_whole_call()
    return settings


def _short_form(text: str) -> tuple[str, dict[str, object]]:
    """The name of the operation and the settings in a layer such as `max k=3 s=2 ceil`."""
    first_word, *words = _WORD.findall(re.sub(r"\s*=\s*", "=", text)) or [""]
    op_name = choice("a layer", re.sub(r"_?(pool)?([123]d)?$", "", first_word.lower()), (CONV, *OPERATIONS), ALIASES)
    given: dict[str, object] = {}
    for word in words:
        key, _, value = word.rstrip(",").partition("=")
        key = _KEYS.get(key.lower(), key.lower().replace("-", "_"))
        if key not in _FIELDS:
            raise UsageError(f"a layer has no setting {word!r}", suggestion(key, (*"kspdc", *_FIELDS[5:])))
        is_switch = key in ("ceil", "global")
        given[key] = value.lower() not in ("0", "false", "no") if is_switch else value
    return op_name, given


class Layer(NamedTuple):
    text: str
    settings: Settings
    is_convolution: bool
    channels: int | None
    code: CodedLayer | None = None

    @classmethod
    def parse(cls, text: str, like: str | None) -> "Layer":
        """Read `conv k=7 s=2 p=3 c=64`, `max k=3 s=2 ceil` or `avg global`, or a framework's code."""
        if layer_code.is_code(text):
            code = layer_code.parse(text)
            settings = _settings(code.op_name, code.framework, code.given)
            return cls(" ".join(text.split()), settings, code.op_name == CONV, code.channels, code)
        op_name, given = _short_form(text)
        channels = given.pop("channels", None)
        if op_name != CONV and channels is not None:
            raise UsageError("only conv changes the number of channels")
        settings = _settings(op_name, like, given)
        channel_count = None if channels is None else integer("c", channels, least=1)
        return cls(text.strip(), settings, op_name == CONV, channel_count)

    def fewest_cells(self, plan: Plan, axis: int, outputs: int) -> int:
        """The shortest input on one axis that gives so many outputs."""
        settings = self.settings
        window = plan.windows[axis]
        if axis not in plan.pooled:
            return outputs
        if settings.size:
            return 1
        padding = settings.padding if isinstance(settings.padding, str) else (window.before, window.after)

        def count(length: int) -> int:
            keeps = settings.dialect.keeps_last_window
            return Windows.sliding(
                length, window.kernel, window.stride, window.dilation, padding, bool(settings.ceil), keeps
            ).count

        return bisect_left(range(max(window.length, LARGEST_SIZE)), outputs, lo=1, key=count)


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


def _layout_for(code: CodedLayer, shape: Shape) -> str:
    """The axes that a framework's layer takes its input to have. The batch axis may be left out."""
    spatial = SPACES[code.rank - 1]
    layout = f"NC{spatial}" if code.channels_first else f"N{spatial}C"
    if len(layout) - len(shape) not in (0, 1):
        raise PoolError(f"it takes {layout}, but its input is {show_shape(shape)}")
    return layout[-len(shape) :]


def _require_fit(code: CodedLayer, shape: Shape, layout: str, is_layout_given: bool) -> None:
    needed = _layout_for(code, shape)
    channel = channel_axis(layout)
    if not is_layout_given and roles(needed) != roles(layout):
        raise PoolError(f"it takes {needed}, but the layers before it give {layout}", "name the axes with --layout")
    if code.in_channels and channel is not None and shape[channel] not in (None, code.in_channels):
        raise PoolError(f"it takes {code.in_channels} channels, but its input is {show_shape(shape)} ({layout})")


def _step(layer: Layer, shape: Shape, layout: str) -> _Step:
    plan = make_plan(replace(layer.settings, layout=layout), shape)
    facts = plan.facts_for(shape)
    if layer.is_convolution:
        facts = replace(facts, op=CONV)
    if layer.channels:
        channel = channel_axis(layout)
        if channel is None:
            raise PoolError(f"c={layer.channels} needs a channel axis, and the layout {layout} has none")
        result = list(facts.output_shape)
        result[channel] = layer.channels
        facts = replace(facts, output_shape=result)
    code = layer.code
    if code:
        kept = [axis for axis in range(len(layout)) if not (code.drops_axes and axis in plan.pooled)]
        factors = [code.multiplier if axis == channel_axis(layout) else 1 for axis in kept]
        counts = [facts.output_shape[axis] for axis in kept]
        facts = replace(
            facts,
            output_shape=[
                None if count is None else count * factor for count, factor in zip(counts, factors, strict=True)
            ],
            output_layout="".join(layout[axis] for axis in kept),
        )
    return _Step(layer, plan, facts)


def _layout_plan(layer: Layer, shape: Shape, like: str | None, layout: str | None, traits: Traits) -> Plan:
    """A plan that pools nothing, and serves only to settle the layout of the chain's input."""
    code = layer.code
    if code and not (layout or traits.axes):
        probe = Settings.parse(MAX, kernel=[1] * code.rank, like=code.framework, layout=_layout_for(code, shape))
        return replace(make_plan(probe, shape), layout_source="--like")
    kernel = [1] * (code.rank if code else layer.settings.window_values)
    return make_plan(Settings.parse(MAX, kernel=kernel, like=like, layout=layout), shape, None, traits)


def _answers(steps: Sequence[_Step], axes: Sequence[int]) -> list[LayerAnswer]:
    answers = []
    fields = [Fraction(1)] * len(axes)
    strides = [Fraction(1)] * len(axes)
    for layer, plan, facts in steps:
        for position, axis in enumerate(axes):
            window = plan.windows[axis]
            fields[position] += (window.span - 1) * strides[position]
            strides[position] *= Fraction(window.length, window.count) if window.adaptive else window.stride
        answers.append(
            LayerAnswer(
                layer=layer.text,
                facts=facts,
                cumulative_stride=list(map(plain_number, strides)),
                receptive_field=[math.ceil(field) for field in fields],
            )
        )
    return answers


def trace(
    texts: Sequence[str], shape: Shape, like: str | None, layout: str | None, traits: Traits = NO_TRAITS
) -> ChainAnswer:
    """The facts of each layer, and of the whole chain."""
    steps: list[_Step] = []
    texts = [layer for text in texts for layer in (layer_code.layers_in(text) if layer_code.is_code(text) else [text])]
    if not texts:
        raise UsageError("none of these layers changes the shape", "add a pooling or convolution layer")
    for number, text in enumerate(texts, 1):
        try:
            layer = Layer.parse(text, like)
            if not steps:  # The framework tells the layout even if a convolution comes first.
                first = _layout_plan(layer, shape, like, layout, traits)
                input_shape = shape
                input_layout = first.layout
            else:
                input_shape = steps[-1].facts.output_shape
                input_layout = steps[-1].facts.output_layout
            if layer.code:
                _require_fit(layer.code, input_shape, input_layout, bool(layout or traits.axes))
            steps.append(_step(layer, input_shape, input_layout))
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
        output_layout=steps[-1].facts.output_layout,
        output_shape=steps[-1].facts.output_shape,
        axes="".join(first.layout[axis] for axis in axes),
        layers=layers,
        cumulative_stride=layers[-1].cumulative_stride,
        receptive_field=layers[-1].receptive_field,
        min_input=fewest,
    )
