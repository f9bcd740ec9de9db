"""Writing one framework's layer as code for another.

The layer is planned at every size that could matter. Code is offered only if it has the same
windows and divisors at all of them; otherwise the size must be given.
"""

import itertools
import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace

from ...base.errors import PoolError, UsageError
from ...base.notation import Padding, Pads, Shape, show_shape
from ...planning.comparison import signature
from ...planning.frameworks.dialects import DIALECTS
from ...planning.layout import SPACES, roles
from ...planning.operations import AVG, LP, MAX, MIN, SUM, Operation
from ...planning.plan import Plan
from ...planning.planner import check, make_plan
from ...planning.settings import Settings, WindowSpec
from ...planning.windows import Windows
from .targets import TARGETS, Fill, Target

_MOST_SIZES = 4096


@dataclass(frozen=True)
class Translation:
    """The code, or None and the reason as a note."""

    exact: bool
    code: str | None
    notes: Sequence[str]


class _NoEquivalent(Exception):
    pass


def _plan_at(settings: Settings, lengths: Sequence[int]) -> Plan | None:
    try:
        return make_plan(replace(settings, layout="NC" + SPACES[len(lengths) - 1], axes=None), (1, 1, *lengths))
    except PoolError:
        return None


def sample_plans(settings: Settings, rank: int) -> list[Plan]:
    """The layer at each size from the least that fits, until the pattern of its last window repeats."""
    settings = replace(settings, layout="NC" + SPACES[rank - 1])
    if settings.size:
        counts = settings.size * (rank // len(settings.size))
        return [make_plan(settings, (1, 1, *(factor * count + 1 for count in counts))) for factor in (2, 3)]
    large = make_plan(settings, (1, 1, *[2**30] * rank)).pooled_windows
    reach = max(window.span + window.before + window.after + 2 * window.stride for window in large)
    if reach > _MOST_SIZES:
        raise UsageError("windows this large are translated for one size", "add --shape")
    # A dilated window on fewer cells than its dilation can miss them all, which frameworks leave undefined.
    least = [max(window.span - window.before - window.after - window.stride, window.dilation) for window in large]
    mixed = (
        [low + extra if moving in (axis, -1) else low + reach for axis, low in enumerate(least)]
        for extra in range(reach + 1)
        for moving in range(-1, rank if rank > 1 else 0)
    )
    plans = (_plan_at(settings, lengths) for lengths in mixed)
    return [plan for plan in plans if plan]


def _beyond_layers(settings: Settings) -> str | None:
    """Words for a setting that the Python function takes and no layer has, if there is one."""
    if settings.nodata not in (None, "none"):
        return "leave a nodata value out of its windows"
    if settings.nan == "ignore" and not settings.like:
        return "leave NaN out of its windows"
    if settings.min_valid:
        return "drop windows with few valid cells"
    if settings.alpha == "weight":
        return "weight colours by alpha"
    if settings.dtype not in (None, "float32"):
        return f"convert its result to {settings.dtype}"
    if settings.out_layout not in (None, settings.layout):
        return "transpose its result"
    return None


def _has_void(axis: Windows) -> bool:
    """Whether some window holds only padding."""
    indices = (*range(min(axis.count, 64)), axis.count - 1)
    return not all(map(axis.real_taps, indices))


def _float_signature(plan: Plan) -> Hashable:
    return signature(replace(plan, dtype="float32", out_dtype="float32", quantization=None))


class _Writer:
    def __init__(self, settings: Settings, plans: list[Plan], name: str, sized: bool) -> None:
        self.settings = settings
        self.plans = plans
        self.name = name
        self.sized = sized  # Whether the code need only serve one size of input.
        self.windows = plans[-1].pooled_windows
        self.target: Target = TARGETS[name](len(self.windows))
        self.notes: list[str] = []
        self.has_void = any(_has_void(window) for plan in plans for window in plan.pooled_windows)

    def write(self) -> None:
        plan = self.plans[-1]
        if plan.op not in _COMPOSED:
            raise _NoEquivalent(f"{self.name} has no {plan.op} pooling")
        if self.settings.quantized and not plan.op.is_extreme:
            raise _NoEquivalent(f"{self.name} does not round a quantized average as {self.settings.dialect.name} does")
        if self.settings.out_scale:
            raise _NoEquivalent("the code would not move the result to a grid of its own")
        if self.settings.accumulator:
            raise _NoEquivalent(f"{self.name} has no choice of accumulator")
        self.plans = [
            replace(plan, settings=replace(plan.settings, activation=None, clamp=None)) for plan in self.plans
        ]
        y = self.single_call("x", self.plans) or _COMPOSED[plan.op](self, "x")
        if plan.bounds:
            self.target.apply("clamp", y, plan.bounds)

    def minimum(self, x: str) -> str:
        return self.target.apply("neg", self.maximum(self.target.apply("neg", x)))

    def norm(self, x: str) -> str:
        plan = self.plans[-1]
        target = self.target
        power = plan.norm
        if power == math.inf and self.has_void:  # The norm of nothing is 0.
            return target.call(self.padded(target.apply("abs", x), None, Fill.ZERO), self.sliding(MAX), "y")
        if power == math.inf:
            return self.maximum(target.apply("abs", x))
        x = x if plan.scaled_norm or power % 2 == 0 else target.apply("abs", x)
        x = self.total(x if power == 1 else target.apply("pow", x, power), scaled=plan.scaled_norm)
        return x if power == 1 else target.apply("pow", x, 1 / power)

    def mean(self, x: str) -> str:
        divisor = self.settings.divisor
        return self.total(x, divisor) if divisor else self.average(x, self.plans[-1].counted)

    def calls(self, plan: Plan) -> Iterator[Settings]:
        """The target's calls that might be this layer, the plainest first."""
        bare = Settings(plan.op, like=self.name, divisor=plan.settings.divisor, norm=plan.settings.norm)
        if self.settings.size:
            yield replace(bare, size=self.settings.size)
        if self.settings.size and (not self.sized or set(self.settings.size) == {1}):
            return
        if any(window.adaptive for window in self.windows) or plan.norm == math.inf:
            return
        paddings: list[Padding | None] = [
            None,
            tuple((window.before, window.before) for window in self.windows),
            "same",
            "same-lower",
        ]
        paddings += [
            tuple((window.before, window.after) for window in self.windows),
            *filter(None, [self.floor_padding()]),
        ]
        if not self.target.channels_first:
            paddings.insert(1, "same")
        for padding, ceil, pad_mode in itertools.product(paddings, (False, True), (None, "zero", "ignore")):
            yield replace(bare, **self.slide._replace(padding=padding, ceil=ceil)._asdict(), pad_mode=pad_mode)

    @property
    def slide(self) -> WindowSpec:
        """The layer's windows, without padding."""
        return WindowSpec(
            kernel=tuple(window.kernel for window in self.windows),
            stride=tuple(window.stride for window in self.windows),
            dilation=tuple(window.dilation for window in self.windows),
        )

    def sliding(self, op: Operation) -> Settings:
        return Settings(op, **self.slide._asdict())

    def single_call(self, x: str, plans: Sequence[Plan]) -> str | None:
        if self.has_void and not self.target.keeps_infinity:
            return None
        largest_first = plans[::-1]
        signatures = [_float_signature(plan) for plan in largest_first]

        def is_layer(call: Settings) -> bool:
            for plan, wanted in zip(largest_first, signatures, strict=True):
                call_plan = _plan_at(call, [window.length for window in plan.pooled_windows])
                if call_plan is None or signature(call_plan) != wanted:
                    return False
            return True

        for call in self.calls(plans[-1]):
            if self.target.trusts(call) and is_layer(call):
                return self.target.call(x, call, "y")
        return None

    def floor_padding(self) -> Pads | None:
        """Padding under which plain windows, without ceil mode, are the layer's at every size."""
        pads = []
        for axis, window in enumerate(self.windows):
            samples = [plan.pooled_windows[axis] for plan in self.plans]
            after = max(0, *(sample.taps(sample.count - 1).stop - sample.length for sample in samples))
            for sample in samples:
                if sample.adaptive:
                    return None
                plain = Windows.sliding(
                    sample.length, window.kernel, window.stride, window.dilation, (window.before, after)
                )
                if (sample.count, sample.before, sample.kernel) != (plain.count, plain.before, plain.kernel):
                    return None
            pads.append((window.before, after))
        return tuple(pads)

    def padded(self, x: str, inner: Fill | None, outer: Fill, to: str = "y") -> str:
        """Fill the layer's padding with `inner` and its overhang with `outer`, or both with `outer`."""
        pads = self.floor_padding()
        if pads is None:
            raise self.needs_shape("padding")
        if inner is None:
            return self.pad(x, pads, outer, to)
        padding = []
        overhang = []
        for axis, (before, after) in enumerate(pads):
            stated_after = min(after, max(plan.pooled_windows[axis].after for plan in self.plans))
            padding.append((before, stated_after))
            overhang.append((0, after - stated_after))
        x = self.pad(x, tuple(padding), inner, to)
        return self.pad(x, tuple(overhang), outer, to)

    def pad(self, x: str, pads: Pads, fill: Fill, to: str) -> str:
        return self.target.pad(x, pads, fill, to) if any(map(any, pads)) else x

    def needs_shape(self, what: str) -> UsageError:
        return UsageError(
            f"the {what} in {self.name} would depend on the size of the input", "add --shape, as in --shape 1x64x56x56"
        )

    def by_bins(self, op: Operation, x: str) -> str | None:
        """Global and adaptive windows, where the target has no call for them."""
        if not self.settings.size:
            return None
        if set(self.settings.size) == {1}:
            return self.target.reduce(op, x)
        if not self.sized:
            raise self.needs_shape("windows")
        if not any(window.adaptive for window in self.windows):
            return None
        self.notes.append(f"{self.name} has no adaptive {op} pooling, so each bin is reduced by itself")
        for axis, window in zip(self.target.axes, self.windows, strict=True):
            x = self.target.reduce(
                op, x, axis, [(window.taps(i).start, window.taps(i).stop) for i in range(window.count)]
            )
        return x

    def as_op(self, op: Operation) -> list[Plan]:
        return [replace(plan, settings=replace(plan.settings, op=op, divisor=None, norm=None)) for plan in self.plans]

    def maximum(self, x: str) -> str:
        plan = self.plans[-1]
        y = self.single_call(x, self.as_op(MAX)) or self.by_bins(MAX, x)
        if y:
            return y
        pads_with_zeros = plan.pad_mode == "zero"
        if pads_with_zeros and plan.quantization and plan.quantization.zero_point:
            raise _NoEquivalent("padding with a zero point has no equivalent")
        self.notes.append("no single call has these windows, so the input is padded first")
        y = self.target.call(
            self.padded(x, Fill.ZERO if pads_with_zeros else None, Fill.LOWEST), self.sliding(MAX), "y"
        )
        has_integers = self.settings.like == "tensorplay" or plan.quantization
        if self.has_void and not has_integers and self.target.keeps_infinity == (plan.floor == "finite"):
            if not self.target.has_infinity:
                raise _NoEquivalent(f"a window of only padding gives -inf, which {self.name} does not keep")
            return self.target.apply("floor" if self.target.keeps_infinity else "restore", y)
        return y

    def average(self, x: str, counted: str) -> str:
        plans = [replace(plan, counted=counted) for plan in self.as_op(AVG)]
        y = self.single_call(x, plans) or self.by_bins(AVG, x)
        if y:
            return y
        whole_kernel = all(signature(plan) == signature(replace(plan, counted="kernel")) for plan in plans)
        if not whole_kernel:
            ones = self.target.apply("ones", x, to="share")
            share = self.padded(ones, Fill.ONE if counted == "padded" else None, Fill.ZERO, "share")
            share = self.target.call(share, self.sliding(AVG), "share")
        y = self.target.call(self.padded(x, None, Fill.ZERO), self.sliding(AVG), "y")
        self.notes.append(
            "no single call has these windows and this divisor, so the input is padded first"
            + ("" if whole_kernel else ", and each mean is divided by the share of its window that counts")
        )
        return y if whole_kernel else self.target.apply("div", y, share)

    def total(self, x: str, divisor: int = 1, scaled: bool = False) -> str:
        """A sum over a divisor. A `scaled` one is the mean of the real cells times the whole kernel."""
        y = self.by_bins(SUM, x)
        if y:
            return y if divisor == 1 else self.target.apply("mul", y, 1 / divisor)
        return self.target.apply("mul", self.average(x, "real" if scaled else "kernel"), self.plans[-1].area / divisor)


# How each operation is put together where the target has no single call for it.
_COMPOSED: dict[Operation, Callable[[_Writer, str], str]] = {
    MAX: _Writer.maximum,
    MIN: _Writer.minimum,
    AVG: _Writer.mean,
    SUM: _Writer.total,
    LP: _Writer.norm,
}


def _rank_without_shape(settings: Settings) -> int:
    """How many axes a layer pools, by its layout or else by its longest list of values."""
    spatial_axes = sum(letter in "LDHWZYX" for letter in settings.layout or "")
    if spatial_axes and settings.window_values not in (1, spatial_axes):
        raise UsageError(
            f"a window of {settings.window_values} values does not fit the layout {settings.layout}",
            "give one value, or one for each spatial axis",
        )
    lists = (settings.kernel, settings.size, settings.stride, settings.dilation, settings.padding)
    lengths = [len(values) for values in lists if isinstance(values, tuple) and len(values) > 1]
    return spatial_axes or max(lengths, default=2)


def _caveats(settings: Settings, plan: Plan, target: str) -> Iterator[str]:
    """The inputs for which the code is exact."""
    target_skips_nan = DIALECTS[target].offers[MAX].skips_nan
    if settings.like == "tensorplay" or plan.quantization:
        cast = ", cast to float32" if target == "onnx" else ""
        yield f"x holds the stored integers; the scale and zero point carry over{cast}"
    elif not plan.op.is_extreme:
        yield "exact for float input, up to the rounding of the sums"
    elif plan.skip_nan != target_skips_nan or target == "onnx":
        verbs = {True: "skips", False: "propagates"}
        in_target = "leaves undefined" if target == "onnx" else verbs[target_skips_nan]
        in_source = verbs[plan.skip_nan]
        yield f"exact for finite input only: {settings.dialect.name} {in_source} NaN, which {target} {in_target}"


def translate(settings: Settings, target: str, shape: Shape | None = None) -> Translation:
    """The code for a layer in the target framework. `shape` is in the layout of the source."""
    check(settings)
    if settings.names and not settings.axes:
        raise UsageError("a layer has no names for its axes", "give its window as in -k 3x2")
    lacking = _beyond_layers(settings)
    if lacking:
        return Translation(False, None, [f"a pooling layer of {target} cannot {lacking}"])
    sized_plan = make_plan(settings, shape) if shape else None
    rank = len(sized_plan.pooled) if sized_plan else _rank_without_shape(settings)
    if rank > 3:
        raise UsageError(f"no framework pools {rank} axes at once")
    space = SPACES[rank - 1]
    if settings.axes and sorted(roles(settings.axes)) != sorted(space):
        return Translation(False, None, [f"a pooling layer of {target} cannot choose its axes"])
    plans = [sized_plan] if sized_plan else sample_plans(settings, rank)
    writer = _Writer(settings, plans, target, sized=bool(shape))
    try:
        writer.write()
    except _NoEquivalent as reason:
        return Translation(False, None, [str(reason)])

    code = writer.target.code()
    layout = f"NC{space}" if writer.target.channels_first else f"N{space}C"
    notes = [f"x and y are {layout}", *writer.notes]
    if shape and not _holds_at_any_size(settings, rank, target, code):
        sizes = show_shape(window.length for window in writer.windows)
        notes.append(f"the code is for inputs whose pooled axes are {sizes}")
    plan = writer.plans[-1]
    return Translation(True, code, [*notes, *_caveats(settings, plan, target), *plan.notes])


def _holds_at_any_size(settings: Settings, rank: int, target: str, code: str) -> bool:
    try:
        general = _Writer(settings, sample_plans(settings, rank), target, sized=False)
        general.write()
    except (PoolError, _NoEquivalent):
        return False
    return general.target.code() == code
