"""A chain of pooling and convolution layers: shapes, receptive fields and the smallest input."""

import math
import re
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any, NamedTuple

from .errors import PoolError, UsageError, suggestion
from .layout import channel_axis
from .notation import LARGEST_SIZE, integer
from .plan import Plan, Traits
from .planner import NO_TRAITS, Shape, make_plan, shape_facts
from .settings import OPS, Settings, named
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
        kind = named("a layer", re.sub(r"_?(pool)?([123]d)?$", "", kind.lower()), ("conv", *OPS))
        given: dict[str, Any] = {}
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
        settings = Settings.parse(
            "max" if kind == "conv" else kind, whole=given.pop("global", False), like=like, **given
        )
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


def trace(
    texts: Sequence[str], shape: Shape, like: str | None, layout: str | None, traits: Traits = NO_TRAITS
) -> dict[str, Any]:
    """The facts of each layer, and of the whole chain."""
    layers: list[Layer] = []
    plans: list[Plan] = []
    rows: list[dict[str, Any]] = []
    current = list(shape)
    for number, text in enumerate(texts, 1):
        try:
            layer = Layer.parse(text, like)
            if not plans:  # The framework tells the layout even if a convolution comes first.
                probe = Settings.parse(
                    "max",
                    kernel=[1] * len(layer.settings.kernel or layer.settings.size or ()),
                    like=like,
                    layout=layout,
                )
                first = make_plan(probe, shape, None, traits)
            plan = make_plan(replace(layer.settings, layout=first.layout), current)
            row: dict[str, Any] = (
                {"layer": layer.text} | shape_facts(plan, current) | ({"op": "conv"} if layer.is_convolution else {})
            )
            current = list(row["output_shape"])
            if layer.channels:
                if (channel := channel_axis(plan.layout)) is None:
                    raise PoolError(f"c={layer.channels} needs a channel axis, and the layout {plan.layout} has none")
                current[channel] = row["output_shape"][channel] = layer.channels
        except PoolError as error:
            raise error.about(f"layer {number} ({text.strip()})") from None
        layers.append(layer)
        plans.append(plan)
        rows.append(row)

    axes = sorted({axis for plan in plans for axis in plan.pooled})
    field, jump = [Fraction(1)] * len(axes), [Fraction(1)] * len(axes)
    for plan, row in zip(plans, rows, strict=True):
        windows = [plan.windows[axis] for axis in axes]
        field = [f + (w.span - 1) * j for f, j, w in zip(field, jump, windows, strict=True)]
        jump = [
            j * (Fraction(w.length, w.count) if w.adaptive else w.stride) for j, w in zip(jump, windows, strict=True)
        ]
        row["cumulative_stride"] = [int(j) if j.denominator == 1 else float(j) for j in jump]
        row["receptive_field"] = [math.ceil(f) for f in field]
    fewest = [1] * len(axes)
    for layer, plan in zip(reversed(layers), reversed(plans), strict=True):
        fewest = [layer.fewest_cells(plan, axis, outputs) for axis, outputs in zip(axes, fewest, strict=True)]
    return {
        "like": first.like,
        "layout": first.layout,
        "layout_source": first.layout_source,
        "input_shape": list(shape),
        "output_layout": first.layout,
        "output_shape": current,
        "axes": "".join(first.layout[axis] for axis in axes),
        "layers": rows,
        "cumulative_stride": rows[-1]["cumulative_stride"],
        "receptive_field": rows[-1]["receptive_field"],
        "min_input": fewest,
    }
