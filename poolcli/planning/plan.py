"""Everything that is decided about one pooling, before any value is read."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol, TypeVar

from ..base.dtypes import BFLOAT16, is_float
from ..base.notation import Shape
from ..base.units import Length
from .facts import WindowFacts
from .frameworks.dialects import Dialect
from .layout import Hints, channel_axis
from .operations import OPERATIONS, Channels, Operation, Values
from .settings import Settings
from .windows import Horizontal, Windows

T = TypeVar("T")


class Packed(NamedTuple):
    """How a file stores the cells that are read as physical values."""

    dtype: str
    nodata: float | None


def stored_dtype(dtype: str, packed: Packed | None, is_bfloat16: bool) -> str:
    """What a file holds, whose cells are read as `dtype`."""
    if packed:
        return packed.dtype
    return BFLOAT16 if is_bfloat16 else dtype


class Traits(NamedTuple):
    """What a file says about its array, as far as it bears on a plan."""

    axes: str | None = None
    samples: int | None = None  # The axis of a picture's channels.
    colour: bool = False  # The channels together make one colour.
    alpha: bool = False  # The last channel is an unassociated alpha that should weight the others.
    nodata: float | None = None
    mask: str | None = None  # What marks missing cells apart from a nodata value: "mask" or "alpha".
    is_bfloat16: bool = False  # The float32 cells are stored as bfloat16.
    names: tuple[str | None, ...] | None = None  # Of the axes.
    is_reversed: bool = False  # A larger stored number stands for a smaller value.
    packed: Packed | None = None
    steps: tuple[tuple[str, Length], ...] = ()  # The size of its cells, by the role of the axis.
    listed: tuple[tuple[int, Windows], ...] = ()  # The windows that its dates or places give, by axis.
    is_torch: bool = False
    is_measurement: bool = False  # It declares its axes, as a picture does and a bare array does not.
    horizontal: tuple[Horizontal, ...] = ()
    is_untyped: bool = False  # Its numbers come from text.
    is_labels: bool = False
    turn: float | None = None  # A full circle, if the values are directions.

    @property
    def hints(self) -> Hints:
        return Hints(self.axes, self.samples, self.is_torch)


class Weights(Protocol):
    def read(self, region: tuple[slice, ...]) -> Any:
        """An array that can be broadcast to the input's cells in this region."""

    def loaded(self, region: tuple[slice, ...]) -> "Weights":
        """The same weights within a region, in memory."""


class Quantization(NamedTuple):
    scale: float
    zero_point: int
    # Where torch's float32 average adds the zero point: "before" or "after" rounding, or it leaves it "stored".
    shift: str | None = None  # None is exact.
    requantizes: str | None = None  # See Offer. The result's own grid is in the settings.


@dataclass(frozen=True)
class Plan:
    """The engine runs this and the report prints it. A dialect's rules are fields here, so nothing needs its name."""

    settings: Settings  # As they were given. The other fields have what follows from them.
    layout: str
    layout_source: str
    windows: tuple[Windows, ...]  # One for every axis.
    pooled: tuple[int, ...]
    dtype: str
    out_dtype: str
    out_order: tuple[int, ...]
    defaults: Dialect = field(repr=False, compare=False)
    pad_mode: str = "ignore"
    counted: str = "real"  # See Windows.counted.
    scaled_norm: bool = False
    skip_nan: bool = False
    floor: str | None = None  # See Offer.floor.
    nodata: float | None = None
    mask: str | None = None  # If there is one, the cells come as masked arrays.
    rounding: str = "even"
    quantization: Quantization | None = None
    index_weights: tuple[int, ...] | None = None  # An index is the dot product of these and a position.
    joint: bool = False  # Whether channels are pooled together, by the operation's rule for them.
    bounds: tuple[float, float] | None = None  # What a fused activation clamps the results to.
    from_bfloat16: bool = False
    is_mirrored: bool = False  # The stored numbers are pooled by the mirror of the operation that was asked for.
    packed: Packed | None = None
    other_marker: float | None = None  # What marks missing results, if not the input's nodata.
    guards_marker: bool = False  # Whether a valid result that equals the marker stops the work, so another is tried.
    weights: Weights | None = None
    turn: float | None = None  # A full circle, if the cells are added up as directions.
    notes: tuple[str, ...] = ()

    @property
    def to_bfloat16(self) -> bool:
        return self.settings.dtype == BFLOAT16 or (
            self.from_bfloat16 and not self.settings.dtype and is_float(self.out_dtype)
        )

    @property
    def op(self) -> Operation:
        op = self.settings.op
        return OPERATIONS[op.mirror] if self.is_mirrored and op.mirror else op

    @property
    def splits_cells(self) -> bool:
        """Whether a cell counts by the part of it that a window covers. An extreme takes each cell that it touches."""
        return any(w.parts > 1 for w in self.windows) and not self.op.is_extreme

    @cached_property
    def has_own_edges(self) -> bool:
        """Whether any windows have edges that the compiled kernels cannot work out."""
        return any(w.listed or w.cell for w in self.windows)

    @property
    def out_nodata(self) -> float | None:
        """The marker of missing results."""
        if self.op.has_classes:
            return math.nan
        return self.nodata if self.other_marker is None else self.other_marker

    @property
    def propagates_nan(self) -> bool:
        return self.settings.nan == "propagate"

    @property
    def takes_stored_numbers(self) -> bool:
        """Whether the call itself speaks of the integers that a kernel gets."""
        return self.settings.quantized or bool(self.settings.accumulator)

    @property
    def has_own_bounds(self) -> bool:
        """Whether the results can leave the range of their cells, or are held to another."""
        return bool(self.settings.divisor or self.settings.activation or self.settings.clamp)

    @property
    def adds_zeros(self) -> bool:
        return self.pad_mode == "zero" and any(w.is_padded for w in self.windows)

    @property
    def mixes_channels(self) -> bool:
        return channel_axis(self.layout) in self.pooled

    @property
    def norm(self) -> float:
        return self.settings.norm or 2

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
    def squeezed_axes(self) -> tuple[int, ...]:
        """The axes of `out_shape` that --squeeze drops. The engine keeps them, and they go as the result leaves it."""
        if not self.settings.squeeze:
            return ()
        return tuple(sorted(self.out_order.index(axis) for axis in self.pooled if self.windows[axis].count == 1))

    def squeezed(self, per_axis: Sequence[T]) -> tuple[T, ...]:
        """Of one entry for each axis of `out_shape`, those that stay."""
        return tuple(entry for axis, entry in enumerate(per_axis) if axis not in self.squeezed_axes)

    @property
    def final_shape(self) -> tuple[int, ...]:
        return self.squeezed(self.out_shape)

    @cached_property
    def pooled_windows(self) -> list[Windows]:
        return [self.windows[axis] for axis in self.pooled]

    @cached_property
    def area(self) -> int:
        """The most taps that a window has."""
        return math.prod(w.kernel for w in self.windows)

    @cached_property
    def is_running(self) -> bool:
        """Whether the windows move cell by cell along just one axis, as those of a running mean do."""
        moving = [w for w in self.windows if not w.is_identity]
        if len(moving) != 1:
            return False
        (w,) = moving
        return w.stride == w.dilation == 1 and w.count > 1 and not w.adaptive

    @property
    def joint_axis(self) -> int | None:
        return channel_axis(self.layout) if self.joint else None

    @cached_property
    def held_windows(self) -> tuple[Windows, ...]:
        """The windows over the cells that are held in memory. A reducer that ranks cells holds zero padding too."""
        if self.op.mergeable or self.pad_mode == "ignore":
            return self.windows
        return tuple(w.over_padding() for w in self.windows)

    @property
    def rounds(self) -> bool:
        """Whether the rule for rounding plays a part."""
        return not is_float(self.out_dtype) and (is_float(self.dtype) or self.op.values is Values.FRACTIONS)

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

    def facts(self) -> WindowFacts:
        windows = self.pooled_windows
        adaptive = any(w.adaptive for w in windows)
        return WindowFacts(
            op=self.settings.op.name,
            like=self.settings.like,
            defaults=self.defaults.name,
            layout=self.layout,
            layout_source=self.layout_source,
            dtype=stored_dtype(self.dtype, self.packed, self.from_bfloat16),
            input_shape=self.shape,
            output_layout="".join(self.squeezed(self.out_layout)),
            output_dtype=BFLOAT16 if self.to_bfloat16 else self.out_dtype,
            output_shape=self.final_shape,
            axes="".join(self.layout[axis] for axis in self.pooled),
            kernel=None if adaptive else tuple(w.kernel for w in windows),
            stride=None if adaptive else tuple(w.stride for w in windows),
            dilation=tuple(w.dilation for w in windows),
            padding=tuple((w.before, w.after) for w in windows),
            pad_mode=self.pad_mode,
            ceil=bool(self.settings.ceil or (self.settings.kernel and any(w.overhang for w in windows))),
            dropped=tuple(w.dropped for w in windows),
            rules=self._rules(),
        )

    def facts_for(self, shape: Shape) -> WindowFacts:
        """The facts of a plan for a bare shape, whose unknown sizes stay unknown."""
        result = self.squeezed([shape[axis] and self.counts[axis] for axis in self.out_order])
        return replace(self.facts(), input_shape=tuple(shape), output_shape=result, dtype=None, output_dtype=None)

    def _rules(self) -> dict[str, Any]:
        rules: dict[str, Any] = self.settings.as_given
        if self.weights and not self.settings.weights:
            rules["weights"] = "size"
        if self.settings.period:
            rules["cycle" if self.settings.cycle else "period"] = self.settings.period.word
        if self.settings.grid:
            rules["grid"] = self.settings.grid.name
        if self.settings.resolution:
            rules["resolution"] = "x".join(map(str, self.settings.resolution))
        if self.settings.max_side:
            rules["max_side"] = self.settings.max_side
        if self.splits_cells or self.settings.split_cells:
            rules["split_cells"] = True
        if self.settings.classes:
            rules["classes"] = list(self.settings.classes)
        if "norm" in self.op.own_flags:
            rules["norm"] = self.norm
        if self.settings.mean:
            rules["mean"] = True
        if self.rounds or self.settings.round:
            rules["round"] = self.rounding
        if self.skip_nan or self.settings.nan:
            rules["nan"] = "ignore" if self.skip_nan else "propagate"
        if self.nodata is not None:
            rules["nodata"] = (self.packed.nodata or 0) if self.packed else self.nodata
        if self.turn:
            rules["circular"] = True
        if self.mask:
            rules["mask"] = self.mask
        if self.joint and self.op.channels is Channels.BY_ALPHA:
            rules["alpha"] = "weight"
        elif self.settings.alpha:
            rules["alpha"] = "channel"
        if self.settings.quantized:
            rules |= {"quant_scale": self.settings.quant_scale or 1.0, "zero_point": self.settings.zero_point or 0}
        return rules
