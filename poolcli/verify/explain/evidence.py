"""An input and an output, read in one layout, and how well a plan explains them."""

import itertools
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...base import dtypes
from ...base.errors import PoolError
from ...engine.pooling import Schedule
from ...engine.taps import Array
from ...planning.comparison import signature
from ...planning.layout import channel_axis, pooled_axes, transposition
from ...planning.operations import Channels, Operation, Values
from ...planning.plan import Plan, Traits
from ...planning.planner import make_plan
from ...planning.settings import Settings, WindowSpec
from ...planning.tiles import Region, Tile, whole
from ..tolerance import Tolerance, differs, distance
from .probes import Family, Probe

_RANDOM_PROBES = 24
_SAMPLE_SIDE = 32
_EFFORT = 2_000_000
# Layouts by the rank of the array, in groups that are tried in turn, with the number of pooled axes.
_READINGS = {
    1: [(1, "L")],
    2: [(2, "HW")],
    3: [(1, "NCL NLC"), (2, "CHW HWC"), (3, "DHW")],
    4: [(2, "NCHW NHWC"), (3, "CDHW DHWC")],
    5: [(3, "NCDHW NDHWC")],
}


class Fit(NamedTuple):
    """How a result departs from the output."""

    wrong: Array
    error: Array

    @property
    def matches(self) -> bool:
        return not self.wrong.any()


@dataclass
class Evidence:
    x: Array
    y: Array  # Transposed to the layout of x.
    base: Settings  # What is known: layouts, dtype, quantization and nodata.
    pooled: tuple[int, ...]
    traits: Traits
    tolerance: Tolerance
    jobs: int
    effort: int  # The most combinations of windows that one range may hold.

    def __post_init__(self) -> None:
        self._verdicts: dict[Hashable, tuple[int, ...] | float] = {}

    @cached_property
    def is_finite(self) -> bool:
        return bool(np.isfinite(self.x).all())

    def settings(self, op: Operation, spec: WindowSpec) -> Settings:
        """Settings that give the output's dtype, with one kernel value where that says the same."""
        dtype = None if op.result_dtype(self.x.dtype.name) == self.y.dtype.name else self.y.dtype.name
        window = spec.kernel or spec.size or ()
        if len(set(window)) == 1 and pooled_axes(self.base.layout or "", 1, self.base.axes) == self.pooled:
            spec = spec._replace(kernel=window[:1]) if spec.kernel else spec._replace(size=window[:1])
        if not (spec.ceil or self.traits.horizontal):  # Only a map needs --no-ceil.
            spec = spec._replace(ceil=None)
        return replace(self.base, op=op, dtype=dtype, **spec._asdict())

    def rounds(self, op: Operation) -> bool:
        """Whether the output holds rounded results, if it is of this operation."""
        return self.y.dtype.kind != "f" and (self.x.dtype.kind == "f" or op.values is Values.FRACTIONS)

    def plan(self, settings: Settings) -> Plan | None:
        """None if the settings are refused or give another shape."""
        try:
            plan = make_plan(settings, self.x.shape, self.x.dtype.name, self.traits)
        except PoolError:
            return None
        return plan if plan.counts == self.y.shape else None

    def run(self, plan: Plan, outputs: Region | None = None, x: Array | None = None) -> Array:
        tile = Tile.of(plan.windows, outputs)
        return Schedule(plan, tile, self.jobs).run((self.x if x is None else x)[tile.inputs]).values

    def fit(self, plan: Plan, outputs: Region | None = None) -> Fit:
        want = self.y[outputs or ...]
        try:
            got = self.run(plan, outputs)
        except PoolError:
            return Fit(np.ones(want.shape, bool), np.full(want.shape, np.inf))
        return Fit(self.tolerance.rejects(want, got), np.where(differs(want, got), distance(want, got), 0))

    def corner(self, plan: Plan) -> Region:
        """The far corner of one channel, where most wrong plans already fail."""
        sides = [_SAMPLE_SIDE if axis in self.pooled or axis == plan.joint_axis else 1 for axis in range(self.y.ndim)]
        return tuple(slice(max(n - side, 0), n) for n, side in zip(self.y.shape, sides, strict=True))

    def verdict(self, plan: Plan) -> tuple[int, ...] | float:
        """The largest error if the plan gives the output, or else a place where it does not."""
        key = signature(plan), self.is_finite or (plan.skip_nan, plan.floor), plan.nodata
        if key not in self._verdicts:
            for region in (self.corner(plan), whole(self.y.shape)):
                if not (fit := self.fit(plan, region)).matches:
                    place = np.unravel_index(fit.wrong.argmax(), fit.wrong.shape)
                    self._verdicts[key] = tuple(int(i) + part.start for i, part in zip(place, region, strict=True))
                    break
            else:
                self._verdicts[key] = float(fit.error.max())
        return self._verdicts[key]

    def probe(self, place: tuple[int, ...], family: Family) -> Probe | None:
        """None where the value tells nothing about the window."""
        channel = channel_axis(self.base.layout or "")
        if family.op.channels is Channels.BY_ALPHA and self._is_translucent and channel is not None:
            # Only alpha itself is a plain average.
            place = (*place[:channel], self.y.shape[channel] - 1, *place[channel + 1 :])
        value, nodata = float(self.y[place]), self.base.nodata if self.base.nodata is not None else self.traits.nodata
        if not np.isfinite(value) or value == nodata or (self.base.activation and value in self._extremes):
            return None
        plane = self.x[tuple(slice(None) if axis in self.pooled else i for axis, i in enumerate(place))]
        rounds = self.rounds(family.op) or (family.any_divisor and self.y.dtype.kind != "f")
        tolerance = self.tolerance.atol + (self.tolerance.rtol + 1e-12) * abs(value) + rounds
        limits = dtypes.INTEGER_RANGES.get(self.x.dtype.name) or (float(np.finfo(self.x.dtype).min),)
        zero, is_extreme = self.base.zero_point or 0, value in map(float, limits)
        if self.base.quantized and self.y.dtype.kind == "f":
            value, tolerance = value / (self.base.quant_scale or 1) + zero, tolerance / (self.base.quant_scale or 1)
        position = tuple(place[axis] for axis in self.pooled)
        return Probe(plane, position, value, tolerance, is_extreme, zero, None if isinstance(nodata, str) else nodata)

    @cached_property
    def _extremes(self) -> tuple[float, float]:
        """An activation may have clamped to these."""
        return float(self.y.min()), float(self.y.max())

    @cached_property
    def _is_translucent(self) -> bool:
        return self.traits.alpha and bool(np.ptp(self.x[..., -1]))

    @cached_property
    def places(self) -> list[tuple[int, ...]]:
        """Where to probe: a large value, random ones, those that stand out from a flat background, and corners."""
        shape, random = self.y.shape, np.random.default_rng(0)
        flat = random.permutation(self.y.size) if self.y.size < 4096 else random.integers(self.y.size, size=4096)
        values = self.y.flat[flat].astype(np.float64)
        largest = flat[[np.where(np.isfinite(values), np.abs(values), 0).argmax()]]
        unusual = np.flatnonzero(self.y != np.sort(self.y.flat[flat])[len(flat) // 2])
        chosen = [
            largest,
            flat[:4],
            random.choice(unusual, min(len(unusual), 8), replace=False),
            flat[4:_RANDOM_PROBES],
        ]
        places = [tuple(map(int, np.unravel_index(index, shape))) for index in np.concatenate(chosen)]
        for corner in itertools.product(
            *((0, n - 1) if axis in self.pooled else (-1,) for axis, n in enumerate(shape))
        ):
            places.append(tuple(i if i >= 0 else int(random.integers(n)) for i, n in zip(corner, shape, strict=True)))
        return list(dict.fromkeys(places))


def readings(
    x: Array, y: Array, known: Settings, traits: Traits, tolerance: Tolerance, jobs: int
) -> Iterator[list[Evidence]]:
    """The layouts in which the shapes could belong together, in groups from the likeliest."""
    layout = known.layout if known.layout and "_" not in known.layout else traits.axes
    groups = (
        [(values, layout) for values in ((len(known.axes),) if known.axes else (1, 3))]
        if layout
        else _READINGS.get(x.ndim, [])
    )
    effort = _EFFORT
    for turned, (values, layouts) in itertools.product((False, True), groups):
        group = []
        for name in layouts.split():
            first = not name.endswith("C")
            if known.layout == ("channels_last" if first else "channels_first") and not layout and "C" in name:
                continue
            try:
                pooled = pooled_axes(name, values, known.axes)
                order = transposition(name, ("channels_last" if first else "channels_first") if turned else None)
            except PoolError:
                continue
            kept = [x.shape[axis] for axis in range(x.ndim) if axis not in pooled]
            if y.ndim == x.ndim and turned == (order != tuple(range(x.ndim))):
                result = y.transpose(np.argsort(order))
            elif list(y.shape) == kept and not turned:  # Global pooling, with its axes of size 1 dropped.
                result = np.expand_dims(y, pooled)
            else:
                continue
            if [n for axis, n in enumerate(result.shape) if axis not in pooled] == kept:
                base = replace(known, layout=name, out_layout="".join(name[axis] for axis in order) if turned else None)
                group.append(Evidence(x, result, base, pooled, traits, tolerance, jobs, effort))
        if group:
            yield group
            effort = _EFFORT // 8  # The further readings are less likely.
