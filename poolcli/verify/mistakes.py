"""The one list of the ways in which another program's pooling may depart from a plan.

`check` tries each mistake on the plan that the user gave, alone and in pairs. `explain` tries them on the plain plan
for each set of windows that it finds. To add one, write a function that yields it, and give that a row in `RULES`.

A mistake's *rarity* says how unlikely it is. Each step is about half as likely, so those of two mistakes add up.
"""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import Enum, auto
from typing import TYPE_CHECKING, Any, NamedTuple

from ..base.dtypes import BFLOAT16, is_float, itemsize
from ..base.notation import Padding
from ..planning import layout as layouts
from ..planning.frameworks.dialects import DIALECTS
from ..planning.operations import AVG, LP, MAX, MIN, SUM, Channels
from ..planning.options import ACCUMULATORS, ACTIVATIONS, ROUNDINGS
from ..planning.plan import Plan
from ..planning.settings import PAD_MODES
from .comparison import Difference

if TYPE_CHECKING:
    from ..planning.regions import RoiPlan

# No flag gives the rules of these frameworks for the last window, the divisor, empty windows and lp.
_QUIRKY_FRAMEWORKS = {MAX: ("modular", "aitemplate"), AVG: ("modular",), LP: ("torch",)}

_COMMON = 2
_UNCOMMON = 3
_RARE = 5
_FITTED = 4  # What a number adds that is read off the output, since some number often fits by chance.
_LOOSE = 12  # For a mistake whose wide tolerance would also cover other small faults.
_MOST_EXCESS_DIVISOR = 16  # No slip makes a divisor more times too large than this.


class Topic(Enum):
    """What a mistake is about. A program can make two mistakes at once only if their topics differ."""

    WINDOWS = auto()
    DIVISOR = auto()
    ROUNDING = auto()
    ACTIVATION = auto()
    ACCUMULATOR = auto()
    RESULT_GRID = auto()
    ZERO_POINT = auto()
    ALPHA = auto()
    NAN = auto()
    DTYPE = auto()
    OPERATION = auto()
    OUTPUT_LAYOUT = auto()
    INPUT_LAYOUT = auto()
    PRECISION = auto()
    SAMPLE_SHIFT = auto()
    SAMPLE_COUNT = auto()
    BOX_SCALE = auto()
    BOX_FRAMEWORK = auto()


class Handling(NamedTuple):
    """What a program did to its input or its output that no setting can say."""

    input_order: str | None = None  # It took the input's values to be in this order.
    input_precision: str | None = None  # It rounded the input to this dtype.
    result_precision: str | None = None  # It rounded its results to this dtype.
    summed_in: str | None = None
    output_is_buffer: bool = False  # Its output is a flat buffer, whatever shape the file states.

    def joined(self, other: "Handling") -> "Handling":
        return self._replace(**{name: value for name, value in other._asdict().items() if value})


class Mistake(NamedTuple):
    topic: Topic
    settings: Mapping[str, Any]  # The settings that it changes.
    words: str = ""  # If this is empty, the mistake is described by how the two plans differ.
    handling: Handling = Handling()
    rarity: int = 0  # As a rule yields it, this is only what it adds to the rule's own.


class Symptoms(NamedTuple):
    """What is known of the input and the wrong output. It suggests some mistakes, and rules out others."""

    output_dtype: str | None = None
    input_is_finite: bool = False  # False if that is not known.
    differing: int = 0
    first: Difference | None = None
    worst: Difference | None = None
    has_infinite_error: bool = False
    factor: float | None = None  # All values are off by this factor.


class InExplain(Enum):
    """How `explain` covers the mistakes of a rule."""

    SPELLED = auto()  # It tries them as further ways to spell a set of windows.
    COMBINED = auto()  # It tries them with every spelling, and with the mistakes of every other such rule.
    DERIVED = auto()  # It works the setting out from the two arrays, since it has no plan to start from.
    LEFT_OUT = auto()  # It does not try them.


class Rule(NamedTuple):
    """One part of a pooling that programs get wrong."""

    mistakes: Callable[[Plan, Symptoms], Iterator[Mistake]]
    in_explain: InExplain
    rarity: int = _UNCOMMON


def _may_reach_past_the_input(plan: Plan) -> bool:
    return bool(plan.settings.padding or plan.settings.ceil)


def _pad_modes(plan: Plan, _: Symptoms) -> Iterator[Mistake]:
    if _may_reach_past_the_input(plan):
        for pad_mode in ("zero", "ignore"):
            yield Mistake(Topic.WINDOWS, {"pad_mode": pad_mode})


def _paddings(plan: Plan) -> Iterator[Padding | None]:
    windows = plan.pooled_windows
    yield from (plan.settings.padding, None, "same", "same-lower")
    for widths in (
        [(window.span - 1) // 2 for window in windows],
        [window.span // 2 for window in windows],
        [max(window.before, window.after) for window in windows],
    ):
        yield tuple((width, width) for width in widths)
        yield tuple((0, width) for width in widths)
        yield tuple((width, 0) for width in widths)
    yield tuple((window.after, window.before) for window in windows)
    yield tuple((0, window.before + window.after) for window in windows)
    yield tuple((window.before + window.after, 0) for window in windows)


def _sliding_windows(plan: Plan, _: Symptoms) -> Iterator[Mistake]:
    settings = plan.settings
    if not settings.kernel:
        return
    ceils = dict.fromkeys((settings.ceil, None, True, False))
    paddings = dict.fromkeys(_paddings(plan))
    for ceil, padding, pad_mode in itertools.product(ceils, paddings, (settings.pad_mode, *PAD_MODES)):
        yield Mistake(Topic.WINDOWS, {"padding": padding, "pad_mode": pad_mode, "ceil": ceil})
    kernel = tuple(window.kernel for window in plan.pooled_windows)
    stride = tuple(window.stride for window in plan.pooled_windows)
    for other_stride in (kernel, (1,), stride[::-1]):
        yield Mistake(Topic.WINDOWS, {"stride": other_stride})
    yield Mistake(Topic.WINDOWS, {"kernel": kernel[::-1], "stride": stride[::-1]})
    yield Mistake(Topic.WINDOWS, {"dilation": None})


def _split_cells(plan: Plan, _: Symptoms) -> Iterator[Mistake]:
    if not plan.settings.kernel and "split_cells" in plan.op.own_flags:
        yield Mistake(Topic.WINDOWS, {"split_cells": not plan.splits_cells})


def _fitted_divisors(plan: Plan, symptoms: Symptoms, usual: int) -> Iterator[int]:
    if symptoms.factor:
        yield round(usual / symptoms.factor)
    zero = plan.quantization.zero_point if plan.quantization else 0
    for difference in (symptoms.worst, symptoms.first):
        if difference is None or difference.found == zero:
            continue
        ratio = (difference.expected - zero) / (difference.found - zero)
        if abs(ratio) < 2**20:
            yield from (round(usual * ratio) + step for step in (0, -1, 1))


def _divisors(plan: Plan, symptoms: Symptoms) -> Iterator[Mistake]:
    if "divisor" not in plan.op.own_flags:
        return
    usual = plan.settings.divisor or plan.area
    nearest_power_of_two = 2 ** round(math.log2(plan.area))
    slips = (None, plan.area, usual - 1, usual + 1, 1, nearest_power_of_two)
    for divisor in dict.fromkeys(slips):
        if divisor != 0:
            yield Mistake(Topic.DIVISOR, {"divisor": divisor})
    largest = _MOST_EXCESS_DIVISOR * max(abs(usual), plan.area)
    for divisor in dict.fromkeys(_fitted_divisors(plan, symptoms, usual)):
        if divisor not in slips and divisor * usual > 0 and abs(divisor) <= largest:
            yield Mistake(Topic.DIVISOR, {"divisor": divisor}, rarity=_FITTED)


def roundings(plan: Plan, _: Symptoms) -> Iterator[Mistake]:
    if plan.rounds:
        for rounding in ROUNDINGS:
            if rounding != plan.rounding:
                yield Mistake(Topic.ROUNDING, {"round": rounding})


def _activations(plan: Plan, symptoms: Symptoms) -> Iterator[Mistake]:
    settings = plan.settings
    yield Mistake(Topic.ACTIVATION, {"activation": None})
    if is_float(plan.out_dtype) or settings.quant_scale:
        for name in ACTIVATIONS:
            yield Mistake(Topic.ACTIVATION, {"activation": name, "zero_point": settings.zero_point})
    elif symptoms.worst and symptoms.differing > 1:
        # A ReLU on integers clamps to the zero point, so the wrong values may be that. One alone would fit by chance.
        wrong_value = symptoms.worst.found
        relu = {
            "activation": "relu",
            "quant_scale": 1.0,
            "zero_point": int(wrong_value) if math.isfinite(wrong_value) else 0,
            "round": plan.rounding if plan.rounds else None,
        }
        yield Mistake(Topic.ACTIVATION, relu, rarity=_FITTED)


def _accumulators(plan: Plan, symptoms: Symptoms) -> Iterator[Mistake]:
    may_overflow = not is_float(plan.dtype) or symptoms.has_infinite_error
    if "accumulator" in plan.op.own_flags and may_overflow:
        for name in ACCUMULATORS:
            yield Mistake(Topic.ACCUMULATOR, {"accumulator": name})


def _result_grids(plan: Plan, _: Symptoms) -> Iterator[Mistake]:
    settings = plan.settings
    if settings.out_scale:
        input_grid = {"out_scale": settings.quant_scale, "out_zero_point": settings.zero_point}
        yield Mistake(Topic.RESULT_GRID, input_grid, "the result is left on the input's grid")
        yield Mistake(Topic.RESULT_GRID, {"out_zero_point": None}, "the result's zero point is ignored")
        yield Mistake(Topic.RESULT_GRID, {"like": None}, "the exact mean is rounded once")


def _no_clamp(plan: Plan, _: Symptoms) -> Iterator[Mistake]:
    if plan.settings.clamp:
        yield Mistake(Topic.ACTIVATION, {"clamp": None}, "the results are not clamped")


def _no_zero_point(plan: Plan, _: Symptoms) -> Iterator[Mistake]:
    settings = plan.settings
    if settings.quantized and not (settings.activation or settings.out_scale):
        yield Mistake(Topic.ZERO_POINT, {"zero_point": None, "quant_scale": None}, "the zero point is ignored")


def _plain_alpha(plan: Plan, _: Symptoms) -> Iterator[Mistake]:
    if plan.joint and plan.op.channels is Channels.BY_ALPHA:
        yield Mistake(Topic.ALPHA, {"alpha": "channel"}, "the colours are not weighted by alpha")


def other_nan_rule(plan: Plan, symptoms: Symptoms) -> Iterator[Mistake]:
    if symptoms.input_is_finite or not is_float(plan.dtype):
        return
    if plan.skip_nan:
        yield Mistake(Topic.NAN, {"nan": "propagate"}, "NaN is not skipped")
    else:
        yield Mistake(Topic.NAN, {"nan": "ignore"}, "NaN is skipped")


def _result_dtype(plan: Plan, symptoms: Symptoms) -> Iterator[Mistake]:
    dtype = symptoms.output_dtype
    if dtype and is_float(dtype) != is_float(plan.out_dtype):
        yield Mistake(Topic.DTYPE, {"dtype": dtype}, f"the results are {dtype}")


def _operations(_plan: Plan, _: Symptoms) -> Iterator[Mistake]:
    for op in (MAX, AVG, MIN, SUM):
        yield Mistake(Topic.OPERATION, {"op": op})


def _with_channels_moved(layout: str) -> list[str]:
    """The layout with its channels on the other side."""
    orders = [layouts.transposition(layout, side) for side in layouts.SIDES]
    both_sides = ["".join(layout[axis] for axis in order) for order in orders]
    return [other for other in both_sides if other != layout]


def _layouts(plan: "Plan | RoiPlan", _: Symptoms) -> Iterator[Mistake]:
    for other in _with_channels_moved(plan.out_layout):
        words = f"the output's buffer is {other}, not {plan.out_layout}"
        yield Mistake(Topic.OUTPUT_LAYOUT, {"out_layout": other}, words, Handling(output_is_buffer=True))
    for other in _with_channels_moved(plan.layout):
        words = f"the input's buffer was read as {other}, not as {plan.layout}"
        yield Mistake(Topic.INPUT_LAYOUT, {}, words, Handling(input_order=other))
        words = f"the input's axes were taken for {other}, not for {plan.layout}"
        yield Mistake(Topic.INPUT_LAYOUT, {"layout": other}, words)


def _quirky_frameworks(plan: Plan, symptoms: Symptoms) -> list[str]:
    """The frameworks that may give values here which no flag can."""
    names: list[str] = []
    if _may_reach_past_the_input(plan) or (is_float(plan.dtype) and not symptoms.input_is_finite):
        names += _QUIRKY_FRAMEWORKS.get(plan.op, ())
    if plan.op is AVG and plan.settings.quantized:
        names.append("tflite")  # It averages the stored integers.
    return [name for name in names if name != plan.settings.like]


def _following(frameworks: Sequence[str]) -> Iterator[Mistake]:
    for name in frameworks:
        yield Mistake(Topic.WINDOWS, {"like": name, "pad_mode": None})


def _framework_defaults(plan: Plan, symptoms: Symptoms) -> Iterator[Mistake]:
    quirky = _quirky_frameworks(plan, symptoms)
    return _following([name for name in DIALECTS if name not in quirky])


def _framework_quirks(plan: Plan, symptoms: Symptoms) -> Iterator[Mistake]:
    return _following(_quirky_frameworks(plan, symptoms))


def lower_precisions(dtype: str) -> list[str]:
    """The narrower floats in which a program may have computed a result of this dtype, the coarsest first."""
    if not is_float(dtype):
        return []
    return [lower for lower in (BFLOAT16, "float16", "float32") if itemsize(lower) < itemsize(dtype)]


def _precisions(plan: "Plan | RoiPlan", _: Symptoms) -> Iterator[Mistake]:
    for lower in lower_precisions(plan.out_dtype):
        advice = f"--dtype {lower} checks at that lower precision"
        words = f"the input was rounded to {lower} ({advice})"
        yield Mistake(Topic.PRECISION, {}, words, Handling(input_precision=lower))
        words = f"it was computed in {lower} ({advice})"
        yield Mistake(Topic.PRECISION, {}, words, Handling(result_precision=lower))
        yield Mistake(Topic.PRECISION, {}, words, Handling(input_precision=lower, result_precision=lower))


def _half_sums(plan: Plan, _: Symptoms) -> Iterator[Mistake]:
    if "accumulator" in plan.op.own_flags and plan.out_dtype == "float32":
        words = "it was computed in float16, sums and all (--dtype float16 --accumulator float16 checks that)"
        yield Mistake(Topic.PRECISION, {}, words, Handling(result_precision="float16", summed_in="float16"))


# Of mistakes that give the same output, `check` prefers the least rare. Otherwise, the first is preferred.
RULES = [
    Rule(_pad_modes, InExplain.SPELLED, _COMMON),
    Rule(_sliding_windows, InExplain.DERIVED, _COMMON),
    Rule(_split_cells, InExplain.SPELLED, _COMMON),
    Rule(_plain_alpha, InExplain.COMBINED, _COMMON),
    Rule(_divisors, InExplain.DERIVED),
    Rule(roundings, InExplain.COMBINED, _COMMON),
    Rule(_activations, InExplain.LEFT_OUT),
    Rule(_accumulators, InExplain.LEFT_OUT, _COMMON),
    Rule(_result_grids, InExplain.LEFT_OUT),
    Rule(_no_clamp, InExplain.LEFT_OUT),
    Rule(_no_zero_point, InExplain.DERIVED),
    Rule(other_nan_rule, InExplain.COMBINED, _COMMON),
    Rule(_result_dtype, InExplain.DERIVED),
    Rule(_operations, InExplain.DERIVED, _RARE),
    Rule(_layouts, InExplain.DERIVED),
    Rule(_framework_defaults, InExplain.DERIVED, _RARE),
    Rule(_framework_quirks, InExplain.COMBINED, _RARE),
    Rule(_precisions, InExplain.DERIVED, _LOOSE),
    Rule(_half_sums, InExplain.LEFT_OUT, _LOOSE),
]


def mistakes_in_windows(plan: Plan, symptoms: Symptoms) -> Iterator[Mistake]:
    for rule in RULES:
        for mistake in rule.mistakes(plan, symptoms):
            yield mistake._replace(rarity=rule.rarity + mistake.rarity)


def mistakes_in_boxes(plan: "RoiPlan", symptoms: Symptoms) -> Iterator[Mistake]:
    """The mistakes of ROI pooling, which only `check` judges."""
    if not plan.picks_cells:
        yield Mistake(Topic.SAMPLE_SHIFT, {"aligned": not plan.aligned}, "the samples are shifted by half a pixel")
        for ratio in range(5):
            yield Mistake(Topic.SAMPLE_COUNT, {"sampling_ratio": ratio}, f"the sampling ratio is {ratio or 'adaptive'}")
        for op in (AVG, MAX):
            yield Mistake(Topic.OPERATION, {"reduce": op}, f"the samples of a bin are reduced by {op}")
    if not is_float(plan.out_dtype):
        for rounding in ROUNDINGS:
            yield Mistake(Topic.ROUNDING, {"round": rounding}, f"integers round by {rounding}")
    yield Mistake(Topic.BOX_SCALE, {"spatial_scale": 1.0}, "the boxes are not scaled")
    yield from _layouts(plan, symptoms)
    for name, dialect in DIALECTS.items():
        if dialect.roi:
            settings = {"like": name, "aligned": plan.aligned}
            yield Mistake(Topic.BOX_FRAMEWORK, settings, f"it follows the rules of {name}")
    for mistake in _precisions(plan, symptoms):
        yield mistake._replace(rarity=_LOOSE)
