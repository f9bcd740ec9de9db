"""An input and an output, read in one layout, and how well a plan explains them."""

import itertools
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ...base import dtypes
from ...base.errors import PoolError
from ...engine.pooling import Schedule
from ...engine.taps import Array
from ...planning.comparison import signature
from ...planning.layout import SIDES, channel_axis, pooled_axes, transposition
from ...planning.operations import MAX, Channels, Operation, Values
from ...planning.plan import Plan, Traits
from ...planning.planner import make_plan
from ...planning.settings import Settings, WindowSpec
from ...planning.tiles import Region, Tile, whole
from ..comparison import Comparison, compare
from ..mistakes import Symptoms
from ..tolerance import Tolerance
from .probes import Family, Probe

Place = tuple[int, ...]

_RANDOM_PROBES = 24
_SAMPLED_VALUES = 4096
_CORNER_SIDE = 32
_EFFORT = 2_000_000
_NEVER_SEARCHED = ("layout", "axes", "quant_scale", "zero_point", "nodata", "activation")


class _Layouts(NamedTuple):
    pooled_count: int
    names: str  # Separated by spaces.


# For each rank of an array, the groups of layouts that are tried in turn.
_USUAL_LAYOUTS = {
    1: [_Layouts(1, "L")],
    2: [_Layouts(2, "HW")],
    3: [_Layouts(1, "NCL NLC"), _Layouts(2, "CHW HWC"), _Layouts(3, "DHW")],
    4: [_Layouts(2, "NCHW NHWC"), _Layouts(3, "CDHW DHWC")],
    5: [_Layouts(3, "NCDHW NDHWC")],
}


class Question(NamedTuple):
    """What the user said about the two arrays."""

    expected: Settings  # The flags that they gave.
    op: Operation | None  # The operation that they had in mind, if any.
    rtol: float | None
    atol: float | None
    threads: int

    @property
    def known(self) -> Settings:
        """The settings that are taken as given."""
        return Settings(MAX, **{name: getattr(self.expected, name) for name in _NEVER_SEARCHED})

    @property
    def assumed(self) -> dict[str, Any]:
        """The other settings that were given, which the answer may contradict."""
        return {name: getattr(self.expected, name) for name in self.expected.given if name not in _NEVER_SEARCHED}


class Fit(NamedTuple):
    """Whether a plan gives the whole output."""

    wrong_place: Place | None = None
    max_error: float = 0  # Known only if the plan matches.

    @property
    def matches(self) -> bool:
        return self.wrong_place is None


@dataclass
class Evidence:
    cells: Array
    output: Array  # Transposed to the layout of the cells.
    known: Settings  # The layouts, and the settings that are never searched.
    pooled: tuple[int, ...]
    traits: Traits
    tolerance: Tolerance
    threads: int
    effort: int  # The most combinations of windows that one range may hold.
    _fits: dict[Hashable, Fit] = field(default_factory=dict)
    _plans: dict[Settings, Plan | None] = field(default_factory=dict)

    @cached_property
    def symptoms(self) -> Symptoms:
        return Symptoms(input_is_finite=bool(np.isfinite(self.cells).all()))

    @property
    def has_integer_output(self) -> bool:
        return self.output.dtype.kind != "f"

    @property
    def adaptive_windows(self) -> WindowSpec:
        return WindowSpec(size=tuple(self.output.shape[axis] for axis in self.pooled))

    def settings(self, op: Operation, spec: WindowSpec) -> Settings:
        """Settings that give the output's dtype, with one kernel value where that says the same."""
        output_dtype = self.output.dtype.name
        dtype = None if op.result_dtype(self.cells.dtype.name) == output_dtype else output_dtype
        sides = spec.kernel or spec.size or ()
        if len(set(sides)) == 1 and pooled_axes(self.known.layout or "", 1, self.known.axes) == self.pooled:
            spec = spec._replace(kernel=sides[:1]) if spec.kernel else spec._replace(size=sides[:1])
        if not (spec.ceil or self.traits.horizontal):  # Only a map needs --no-ceil.
            spec = spec._replace(ceil=None)
        return replace(self.known, op=op, dtype=dtype, **spec._asdict())

    def expected_settings(self, question: Question, op: Operation, spec: WindowSpec) -> Settings:
        """The settings for these windows, with all that the user gave."""
        settings = replace(self.settings(op, spec), **question.assumed)
        return replace(settings, ceil=False) if question.expected.ceil is False else settings

    def plan_of_any_shape(self, settings: Settings) -> Plan | None:
        """The plan, or None if the settings are refused."""
        if settings not in self._plans:
            try:
                self._plans[settings] = make_plan(settings, self.cells.shape, self.cells.dtype.name, self.traits)
            except PoolError:
                self._plans[settings] = None
        return self._plans[settings]

    def plan(self, settings: Settings) -> Plan | None:
        """The plan, or None if the settings are refused or give another shape than the output's."""
        plan = self.plan_of_any_shape(settings)
        return plan if plan and plan.counts == self.output.shape else None

    def stored_op(self, op: Operation) -> Operation:
        """What an operation does to the stored numbers. Under a negative scale, a max takes the least of them."""
        if not self.traits.is_reversed:
            return op
        plan = self.plan_of_any_shape(self.settings(op, self.adaptive_windows))
        return plan.op if plan else op

    def run(self, plan: Plan, region: Region | None = None, cells: Array | None = None) -> Array:
        """A region of the plan's result, for the input or for other cells of its shape."""
        tile = Tile.of(plan.windows, region)
        cells = self.cells if cells is None else cells
        return Schedule(plan, tile, self.threads).run(cells[tile.inputs]).values

    def compared(self, plan: Plan, region: Region | None = None) -> Comparison:
        region = region or whole(self.output.shape)
        actual = self.output[region]
        try:
            expected = self.run(plan, region)
        except PoolError:  # The plan has no result that its dtype can hold, so every value is wrong.
            return Comparison(np.full(actual.shape, np.nan), actual, region, np.full(actual.shape, np.inf))
        return compare(expected, actual, region, self.tolerance)

    def corner(self, plan: Plan) -> Region:
        """The far corner of one channel, where most wrong plans already fail."""
        region = []
        for axis, size in enumerate(self.output.shape):
            side = _CORNER_SIDE if axis in self.pooled or axis == plan.joint_axis else 1
            region.append(slice(max(size - side, 0), size))
        return tuple(region)

    def fit(self, plan: Plan) -> Fit:
        nan_rule = None if self.symptoms.input_is_finite else (plan.skip_nan, plan.floor)
        key = signature(plan), nan_rule, plan.nodata
        if key not in self._fits:
            self._fits[key] = self._measured_fit(plan)
        return self._fits[key]

    def _measured_fit(self, plan: Plan) -> Fit:
        comparison = self.compared(plan, self.corner(plan))
        if comparison.matches:
            comparison = self.compared(plan)
        if comparison.matches:
            return Fit(max_error=float(comparison.errors.max()))
        return Fit(wrong_place=tuple(comparison.first.index))

    def probes(self, family: Family) -> Iterator[Probe]:
        return filter(None, (self.probe(place, family) for place in self._places))

    def probe(self, place: Place, family: Family) -> Probe | None:
        """The probe at a place of the output, or None where the value tells nothing about the window."""
        known = self.known
        channel = channel_axis(known.layout or "")
        if family.op.channels is Channels.BY_ALPHA and self._is_translucent and channel is not None:
            # Only alpha itself is a plain average.
            place = (*place[:channel], self.output.shape[channel] - 1, *place[channel + 1 :])
        value = float(self.output[place])
        nodata = self.traits.nodata if known.nodata is None else known.nodata
        may_be_clamped = known.activation and value in self._output_range
        if not np.isfinite(value) or value == nodata or may_be_clamped:
            return None
        tolerance = self.tolerance.atol + (self.tolerance.rtol + 1e-12) * abs(value)
        if self._may_be_rounded(family):
            tolerance += 1
        is_extreme = value in self._dtype_limits
        zero = known.zero_point or 0
        if known.quantized and not self.has_integer_output:
            scale = known.quant_scale or 1
            value = value / scale + zero
            tolerance /= scale
        return Probe(
            plane=self.cells[tuple(slice(None) if axis in self.pooled else index for axis, index in enumerate(place))],
            position=tuple(place[axis] for axis in self.pooled),
            value=value,
            tolerance=tolerance,
            is_extreme=is_extreme,
            zero=zero,
            nodata=None if isinstance(nodata, str) else nodata,
        )

    def _may_be_rounded(self, family: Family) -> bool:
        has_fractions = self.cells.dtype.kind == "f" or family.op.values is Values.FRACTIONS or family.any_divisor
        return self.has_integer_output and has_fractions

    @cached_property
    def _dtype_limits(self) -> list[float]:
        """The values that a window of only padding can give."""
        limits = dtypes.INTEGER_RANGES.get(self.cells.dtype.name) or (np.finfo(self.cells.dtype).min,)
        return [float(limit) for limit in limits]

    @cached_property
    def _output_range(self) -> tuple[float, float]:
        return float(self.output.min()), float(self.output.max())

    @cached_property
    def _is_translucent(self) -> bool:
        return self.traits.alpha and bool(np.ptp(self.cells[..., -1]))

    @cached_property
    def _places(self) -> list[Place]:
        """Where to probe: a large value, random ones, those that stand out from a flat background, and corners."""
        output = self.output
        random = np.random.default_rng(0)
        if output.size < _SAMPLED_VALUES:
            sample = random.permutation(output.size)
        else:
            sample = random.integers(output.size, size=_SAMPLED_VALUES)
        values = output.flat[sample].astype(np.float64)
        largest = sample[np.where(np.isfinite(values), np.abs(values), 0).argmax()]
        background = np.sort(output.flat[sample])[len(sample) // 2]
        unusual = np.flatnonzero(output != background)
        unusual = random.choice(unusual, min(len(unusual), 8), replace=False)
        offsets = [largest, *sample[:4], *unusual, *sample[4:_RANDOM_PROBES]]
        places = [tuple(map(int, np.unravel_index(offset, output.shape))) for offset in offsets]
        for ends in itertools.product(*((0, output.shape[axis] - 1) for axis in self.pooled)):
            corner = dict(zip(self.pooled, ends, strict=True))
            sizes = enumerate(output.shape)
            places.append(tuple(corner[axis] if axis in corner else int(random.integers(n)) for axis, n in sizes))
        return list(dict.fromkeys(places))


class _Reading(NamedTuple):
    output: Array  # Transposed to the layout of the input.
    pooled: tuple[int, ...]
    known: Settings


def _reading(cells: Array, output: Array, known: Settings, pooled_count: int, is_turned: bool) -> _Reading | None:
    """The two arrays in the layout of `known`, if their shapes suit it. A turned output has its channels moved."""
    layout = known.layout or ""
    other_side = "channels_first" if layout.endswith("C") else "channels_last"
    try:
        pooled = pooled_axes(layout, pooled_count, known.axes)
        order = transposition(layout, other_side if is_turned else None)
    except PoolError:
        return None
    kept_sizes = [size for axis, size in enumerate(cells.shape) if axis not in pooled]
    moves_axes = order != tuple(range(cells.ndim))
    if output.ndim == cells.ndim and is_turned == moves_axes:
        output = output.transpose(np.argsort(order))
    elif list(output.shape) == kept_sizes and not is_turned:  # Global pooling, with its axes of size 1 dropped.
        output = np.expand_dims(output, pooled)
    else:
        return None
    if [size for axis, size in enumerate(output.shape) if axis not in pooled] != kept_sizes:
        return None
    out_layout = "".join(layout[axis] for axis in order) if is_turned else None
    return _Reading(output, pooled, replace(known, out_layout=out_layout))


def _layout_groups(rank: int, known: Settings, traits: Traits) -> list[_Layouts]:
    stated = known.layout if known.layout and known.layout not in SIDES else traits.axes
    if stated:
        counts = (len(known.axes),) if known.axes else (1, 3)
        return [_Layouts(count, stated) for count in counts]

    def suits(layout: str) -> bool:
        side = "channels_last" if layout.endswith("C") else "channels_first"
        return "C" not in layout or known.layout in (None, side)

    groups = _USUAL_LAYOUTS.get(rank, [])
    return [_Layouts(count, " ".join(filter(suits, names.split()))) for count, names in groups]


def readings(
    cells: Array, output: Array, traits: Traits, question: Question, tolerance: Tolerance
) -> Iterator[list[Evidence]]:
    """The layouts in which the shapes could belong together, in groups from the likeliest."""
    known = question.known
    effort = _EFFORT
    for is_turned, layouts in itertools.product((False, True), _layout_groups(cells.ndim, known, traits)):
        group = []
        for layout in layouts.names.split():
            reading = _reading(cells, output, replace(known, layout=layout), layouts.pooled_count, is_turned)
            if reading:
                threads = question.threads
                group.append(
                    Evidence(cells, reading.output, reading.known, reading.pooled, traits, tolerance, threads, effort)
                )
        if group:
            yield group
            effort = _EFFORT // 8  # The further readings are less likely.
