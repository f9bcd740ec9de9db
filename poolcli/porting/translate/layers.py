"""Writing one framework's layer as code for another.

The layer is planned at every size that could matter. Code is offered only if it has the same
windows and divisors at all of them; otherwise the size must be given.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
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
from .targets import TARGETS, Target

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
    if settings.size:
        sizes = settings.size * (rank // len(settings.size))
        return [
            make_plan(replace(settings, layout="NC" + SPACES[rank - 1]), (1, 1, *(k * n + 1 for n in sizes)))
            for k in (2, 3)
        ]
    large = make_plan(replace(settings, layout="NC" + SPACES[rank - 1]), (1, 1, *[2**30] * rank)).pooled_windows
    reach = max(w.span + w.before + w.after + 2 * w.stride for w in large)
    if reach > _MOST_SIZES:
        raise UsageError("windows this large are translated for one size", "add --shape")
    # A dilated window on fewer cells than its dilation can miss them all, which frameworks leave undefined.
    least = [max(w.span - w.before - w.after - w.stride, w.dilation) for w in large]
    mixed = (
        [low + extra if moving in (axis, -1) else low + reach for axis, low in enumerate(least)]
        for extra in range(reach + 1)
        for moving in range(-1, rank if rank > 1 else 0)
    )
    return [plan for lengths in mixed if (plan := _plan_at(settings, lengths))]


def _beyond_layers(settings: Settings) -> str | None:
    """What the Python function can ask for, but no layer does."""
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


class _Writer:
    def __init__(self, settings: Settings, plans: list[Plan], name: str, sized: bool) -> None:
        self.settings, self.plans, self.name, self.sized = settings, plans, name, sized
        self.windows = plans[-1].pooled_windows
        self.target: Target = TARGETS[name](len(self.windows))
        self.notes: list[str] = []
        # Whether some window holds only padding.
        self.has_void = any(
            not all(map(w.real_taps, (*range(min(w.count, 64)), w.count - 1))) for p in plans for w in p.pooled_windows
        )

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
        plan, target = self.plans[-1], self.target
        p = plan.norm
        if p == math.inf and self.has_void:  # The norm of nothing is 0.
            return target.call(self.padded(target.apply("abs", x), None, "0"), self.sliding(MAX), "y")
        if p == math.inf:
            return self.maximum(target.apply("abs", x))
        x = x if plan.scaled_norm or p % 2 == 0 else target.apply("abs", x)
        x = self.total(x if p == 1 else target.apply("pow", x, p), scaled=plan.scaled_norm)
        return x if p == 1 else target.apply("pow", x, 1 / p)

    def mean(self, x: str) -> str:
        divisor = self.settings.divisor
        return self.total(x, divisor) if divisor else self.average(x, self.plans[-1].counted)

    def calls(self, plan: Plan) -> Iterator[Settings]:
        """The target's calls that might be this layer, the plainest first."""
        own = Settings(plan.op, like=self.name, divisor=plan.settings.divisor, norm=plan.settings.norm)
        if self.settings.size:
            yield replace(own, size=self.settings.size)
        if self.settings.size and (not self.sized or set(self.settings.size) == {1}):
            return
        if any(w.adaptive for w in self.windows) or plan.norm == math.inf:
            return
        paddings: list[Padding | None] = [None, tuple((w.before, w.before) for w in self.windows), "same", "same-lower"]
        paddings += [tuple((w.before, w.after) for w in self.windows), *filter(None, [self.floor_padding()])]
        if not self.target.channels_first:
            paddings.insert(1, "same")
        for padding, ceil, pad_mode in itertools.product(paddings, (False, True), (None, "zero", "ignore")):
            yield replace(own, **self.slide._replace(padding=padding, ceil=ceil)._asdict(), pad_mode=pad_mode)

    @property
    def slide(self) -> WindowSpec:
        """The layer's windows, without padding."""
        kernel, stride, dilation = zip(*((w.kernel, w.stride, w.dilation) for w in self.windows), strict=True)
        return WindowSpec(kernel, stride, dilation)

    def sliding(self, op: Operation) -> Settings:
        return Settings(op, **self.slide._asdict())

    def single_call(self, x: str, plans: Sequence[Plan]) -> str | None:
        if self.has_void and not self.target.keeps_infinity:
            return None
        wanted = [
            (
                [w.length for w in plan.pooled_windows],
                signature(replace(plan, dtype="float32", out_dtype="float32", quantization=None)),
            )
            for plan in reversed(plans)
        ]
        for call in filter(self.target.trusts, self.calls(plans[-1])):
            if all((mine := _plan_at(call, lengths)) and signature(mine) == theirs for lengths, theirs in wanted):
                return self.target.call(x, call, "y")
        return None

    def floor_padding(self) -> Pads | None:
        """Padding under which plain windows, without ceil mode, are the layer's at every size."""
        pads = []
        for axis, w in enumerate(self.windows):
            along = [plan.pooled_windows[axis] for plan in self.plans]
            after = max(max(v.taps(v.count - 1).stop - v.length, 0) for v in along)
            plain = (Windows.sliding(v.length, w.kernel, w.stride, w.dilation, (w.before, after)) for v in along)
            if any(
                v.adaptive or (v.count, v.before, v.kernel) != (p.count, p.before, p.kernel)
                for v, p in zip(along, plain, strict=True)
            ):
                return None
            pads.append((w.before, after))
        return tuple(pads)

    def padded(self, x: str, inner: str | None, outer: str, to: str = "y") -> str:
        """Fill the layer's own padding with `inner` and its overhang with `outer`, or both with `outer`."""
        pads = self.floor_padding()
        if pads is None:
            raise self.needs_shape("padding")
        own = tuple(
            (before, min(after, max(p.pooled_windows[axis].after for p in self.plans)))
            for axis, (before, after) in enumerate(pads)
        )
        rest = tuple((0, full[1] - part[1]) for full, part in zip(pads, own, strict=True))
        for sides, value in [(own, inner), (rest, outer)] if inner else [(pads, outer)]:
            if any(map(any, sides)):
                x = self.target.pad(x, sides, value or "", to)
        return x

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
        if not any(w.adaptive for w in self.windows):
            return None
        self.notes.append(f"{self.name} has no adaptive {op} pooling, so each bin is reduced by itself")
        for axis, w in zip(self.target.axes, self.windows, strict=True):
            x = self.target.reduce(op, x, axis, [(w.taps(i).start, w.taps(i).stop) for i in range(w.count)])
        return x

    def as_op(self, op: Operation) -> list[Plan]:
        return [replace(plan, settings=replace(plan.settings, op=op, divisor=None, norm=None)) for plan in self.plans]

    def maximum(self, x: str) -> str:
        plan = self.plans[-1]
        if y := self.single_call(x, self.as_op(MAX)) or self.by_bins(MAX, x):
            return y
        zeros = plan.pad_mode == "zero"
        if zeros and plan.quantization and plan.quantization.zero_point:
            raise _NoEquivalent("padding with a zero point has no equivalent")
        self.notes.append("no single call has these windows, so the input is padded first")
        y = self.target.call(self.padded(x, "0" if zeros else None, "lowest"), self.sliding(MAX), "y")
        integers = self.settings.like == "tensorplay" or plan.quantization
        if self.has_void and not integers and self.target.keeps_infinity == (plan.floor == "finite"):
            if not self.target.has_infinity:
                raise _NoEquivalent(f"a window of only padding gives -inf, which {self.name} does not keep")
            return self.target.apply("floor" if self.target.keeps_infinity else "restore", y)
        return y

    def average(self, x: str, counted: str) -> str:
        plans = [replace(plan, counted=counted) for plan in self.as_op(AVG)]
        if y := self.single_call(x, plans) or self.by_bins(AVG, x):
            return y
        whole_kernel = all(signature(plan) == signature(replace(plan, counted="kernel")) for plan in plans)
        if not whole_kernel:
            share = self.padded(
                self.target.apply("ones", x, to="share"), "1" if counted == "padded" else None, "0", "share"
            )
            share = self.target.call(share, self.sliding(AVG), "share")
        y = self.target.call(self.padded(x, None, "0"), self.sliding(AVG), "y")
        self.notes.append(
            "no single call has these windows and this divisor, so the input is padded first"
            + ("" if whole_kernel else ", and each mean is divided by the share of its window that counts")
        )
        return y if whole_kernel else self.target.apply("div", y, share)

    def total(self, x: str, divisor: int = 1, scaled: bool = False) -> str:
        """A sum over a divisor. A `scaled` one is the mean of the real cells times the whole kernel."""
        if y := self.by_bins(SUM, x):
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


def translate(settings: Settings, target: str, shape: Shape | None = None) -> Translation:
    """`shape` is in the layout of the source."""
    check(settings)
    if settings.names and not settings.axes:
        raise UsageError("a layer has no names for its axes", "give its window as in -k 3x2")
    if lacking := _beyond_layers(settings):
        return Translation(False, None, [f"a pooling layer of {target} cannot {lacking}"])
    if shape:
        given = make_plan(settings, shape)
        plans, rank = [given], len(given.pooled)
    else:
        named = sum(letter in "LDHWZYX" for letter in settings.layout or "")
        if named and settings.window_values not in (1, named):
            raise UsageError(
                f"a window of {settings.window_values} values does not fit the layout {settings.layout}",
                "give one value, or one for each spatial axis",
            )
        values = (settings.kernel, settings.size, settings.stride, settings.dilation, settings.padding)
        rank = named or max((len(v) for v in values if isinstance(v, tuple) and len(v) > 1), default=2)
    if rank > 3:
        raise UsageError(f"no framework pools {rank} axes at once")
    if settings.axes and sorted(roles(settings.axes)) != sorted(SPACES[rank - 1]):
        return Translation(False, None, [f"a pooling layer of {target} cannot choose its axes"])
    writer = _Writer(settings, plans if shape else sample_plans(settings, rank), target, bool(shape))
    try:
        writer.write()
    except _NoEquivalent as reason:
        return Translation(False, None, [str(reason)])

    space, plan, dialect = SPACES[rank - 1], writer.plans[-1], DIALECTS[target]
    notes = [f"x and y are {f'NC{space}' if writer.target.channels_first else f'N{space}C'}", *writer.notes]
    if shape and not _holds_at_any_size(settings, rank, target, writer.target.code()):
        notes.append(f"the code is for inputs whose pooled axes are {show_shape(w.length for w in writer.windows)}")
    if settings.like == "tensorplay" or plan.quantization:
        cast = ", cast to float32" if target == "onnx" else ""
        notes.append(f"x holds the stored integers; the scale and zero point carry over{cast}")
    elif not plan.op.is_extreme:
        notes.append("exact for float input, up to the rounding of the sums")
    elif plan.skip_nan != dialect.offers[MAX].skips_nan or target == "onnx":
        theirs = "leaves undefined" if target == "onnx" else "skips" if dialect.offers[MAX].skips_nan else "propagates"
        source = "skips" if plan.skip_nan else "propagates"
        notes.append(f"exact for finite input only: {settings.dialect.name} {source} NaN, which {target} {theirs}")
    return Translation(True, writer.target.code(), [*notes, *plan.notes])


def _holds_at_any_size(settings: Settings, rank: int, target: str, code: str) -> bool:
    try:
        general = _Writer(settings, sample_plans(settings, rank), target, sized=False)
        general.write()
    except PoolError:
        return False
    return general.target.code() == code
