"""Everything that is decided about one pooling, before any value is read."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from .layout import channel_axis
from .windows import Windows


class Traits(NamedTuple):
    """What a file says about its array, as far as it bears on a plan."""

    axes: str | None = None
    samples: int | None = None  # The axis of a picture's channels.
    colour: bool = False  # The channels together make one colour.
    alpha: bool = False  # The last channel is an unassociated alpha that should weight the others.
    nodata: float | None = None


class Quantization(NamedTuple):
    scale: float
    zero_point: int
    # Where torch's float32 average adds the zero point: "before" or "after" rounding. None is exact.
    shift: str | None = None


@dataclass(frozen=True)
class Plan:
    """The engine runs this and the report prints it. It has the rules of a dialect, never its code."""

    op: str
    layout: str
    layout_source: str
    windows: tuple[Windows, ...]  # One for every axis.
    pooled: tuple[int, ...]
    dtype: str
    out_dtype: str
    out_order: tuple[int, ...]
    ceil: bool = False
    pad_mode: str = "ignore"
    counted: str = "real"  # See Windows.counted.
    divisor: int | None = None
    norm: float = 2
    scaled_norm: bool = False
    skip_nan: bool = False
    floor: str | None = None  # See Dialect.max_floor.
    nodata: float | None = None
    rounding: str = "even"
    quantization: Quantization | None = None
    index_weights: tuple[int, ...] | None = None  # An index is the dot product of these and a position.
    joint: bool = False  # Channels are pooled together: weighted by alpha under avg, as one colour under mode.
    like: str | None = None
    notes: tuple[str, ...] = ()

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(w.length for w in self.windows)

    @property
    def counts(self) -> tuple[int, ...]:
        """The shape of the result before it is transposed."""
        return tuple(w.count for w in self.windows)

    @property
    def out_shape(self) -> tuple[int, ...]:
        return tuple(self.windows[axis].count for axis in self.out_order)

    @property
    def out_layout(self) -> str:
        return "".join(self.layout[axis] for axis in self.out_order)

    @cached_property
    def pooled_windows(self) -> list[Windows]:
        return [self.windows[axis] for axis in self.pooled]

    @cached_property
    def area(self) -> int:
        """The most taps that a window has."""
        return math.prod(w.kernel for w in self.windows)

    @property
    def joint_axis(self) -> int | None:
        return channel_axis(self.layout) if self.joint else None

    @property
    def splittable(self) -> bool:
        """Whether a window can be folded part by part."""
        return self.op not in ("median", "mode")

    def transposed(self, order: Sequence[int]) -> "Plan":
        """The plan for the same array with its axes in another order, which has the same result."""
        return replace(
            self,
            layout="".join(self.layout[axis] for axis in order),
            windows=tuple(self.windows[axis] for axis in order),
            pooled=tuple(sorted(map(order.index, self.pooled))),
            out_order=tuple(map(order.index, self.out_order)),
            index_weights=self.index_weights and tuple(self.index_weights[axis] for axis in order),
        )

    def facts(self) -> dict[str, Any]:
        """The plan's part of a record."""
        windows = self.pooled_windows
        adaptive = any(w.adaptive for w in windows)
        facts: dict[str, Any] = {
            "op": self.op,
            "like": self.like,
            "layout": self.layout,
            "layout_source": self.layout_source,
            "dtype": self.dtype,
            "input_shape": list(self.shape),
            "output_layout": self.out_layout,
            "output_dtype": self.out_dtype,
            "output_shape": list(self.out_shape),
            "axes": "".join(self.layout[axis] for axis in self.pooled),
            "kernel": None if adaptive else [w.kernel for w in windows],
            "stride": None if adaptive else [w.stride for w in windows],
            "dilation": [w.dilation for w in windows],
            "padding": [[w.before, w.after] for w in windows],
            "pad_mode": self.pad_mode,
            "ceil": self.ceil,
            "dropped": [w.dropped for w in windows],
        }
        if self.quantization:
            facts |= {"quant_scale": self.quantization.scale, "zero_point": self.quantization.zero_point}
        if self.nodata is not None:
            facts["nodata"] = self.nodata if math.isfinite(self.nodata) else str(self.nodata)
        return facts
