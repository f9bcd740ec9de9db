"""The mistakes that kernels make, each as a change to a guess."""

import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from ...base.dtypes import BFLOAT16, is_float, itemsize
from ...base.notation import Padding
from ...planning import layout as layouts
from ...planning.frameworks.dialects import DIALECTS
from ...planning.operations import ACCUMULATORS, AVG, MAX, MIN, SUM
from ...planning.plan import Plan
from ...planning.regions import RoiPlan
from ...planning.settings import ACTIVATIONS, PAD_MODES, ROUNDINGS
from .mismatch import Mismatch

_NOTHING: Mapping[str, Any] = {}


class Suspect(NamedTuple):
    """One mistake that a kernel may have made."""

    kind: str  # Two mistakes of different kinds can be made at once.
    settings: Mapping[str, Any] = _NOTHING  # What it changes in the settings.
    guess: Mapping[str, Any] = _NOTHING  # What it changes in the other fields of the guess.
    words: str = ""  # If this is empty, the mistake is described by how the two plans differ.


def _paddings(plan: Plan) -> Iterator[Padding | None]:
    windows = plan.pooled_windows
    yield from (plan.settings.padding, None, "same", "same-lower")
    for size in (
        [(w.span - 1) // 2 for w in windows],
        [w.span // 2 for w in windows],
        [max(w.before, w.after) for w in windows],
    ):
        yield from (tuple((n * before, n * after) for n in size) for before, after in ((1, 1), (0, 1), (1, 0)))
    yield tuple((w.after, w.before) for w in windows)
    yield tuple((0, w.before + w.after) for w in windows)
    yield tuple((w.before + w.after, 0) for w in windows)


def _divisors(plan: Plan, mismatch: Mismatch | None) -> Iterator[int]:
    usual = plan.settings.divisor or plan.area
    if mismatch and mismatch.drift.factor:
        yield round(usual / mismatch.drift.factor)
    yield from (plan.area, usual - 1, usual + 1, 1, 2 ** round(math.log2(plan.area)))
    zero = plan.quantization.zero_point if plan.quantization else 0
    for seen in filter(None, (mismatch.worst, mismatch.first) if mismatch else ()):
        if seen.found != zero and abs(ratio := (seen.expected - zero) / (seen.found - zero)) < 2**20:
            yield from (round(usual * ratio) + step for step in (0, -1, 1))


def of_windows(plan: Plan, mismatch: Mismatch | None, found_dtype: str | None) -> Iterator[Suspect]:
    settings, windows = plan.settings, plan.pooled_windows
    if settings.kernel:
        choices = itertools.product(
            dict.fromkeys((settings.ceil, None, True, False)),
            dict.fromkeys(_paddings(plan)),
            (settings.pad_mode, *PAD_MODES),
        )
        for ceil, padding, pad_mode in choices:
            yield Suspect("windows", {"padding": padding, "pad_mode": pad_mode, "ceil": ceil})
        kernel, stride = (tuple(getattr(w, name) for w in windows) for name in ("kernel", "stride"))
        yield from (Suspect("windows", {"stride": other}) for other in (kernel, (1,), stride[::-1]))
        yield Suspect("windows", {"kernel": kernel[::-1], "stride": stride[::-1]})
        yield Suspect("windows", {"dilation": None})
    elif "split_cells" in plan.op.own_flags:
        yield Suspect("windows", {"split_cells": not plan.splits_cells})
    if "divisor" in plan.op.own_flags:
        yield from (
            Suspect("divisor", {"divisor": n}) for n in dict.fromkeys([None, *_divisors(plan, mismatch)]) if n != 0
        )
    if plan.rounds:
        yield from (Suspect("rounding", {"round": rule}) for rule in ROUNDINGS)
    yield Suspect("activation", {"activation": None})
    if is_float(plan.out_dtype) or settings.quant_scale:
        yield from (
            Suspect("activation", {"activation": name, "zero_point": settings.zero_point}) for name in ACTIVATIONS
        )
    elif mismatch and mismatch.worst and mismatch.differing > 1:
        # A ReLU on integers clamps to the zero point, so the wrong values may be that. One alone would fit by chance.
        grid = {
            "quant_scale": 1.0,
            "zero_point": int(mismatch.worst.found) if math.isfinite(mismatch.worst.found) else 0,
        }
        yield Suspect("activation", {"activation": "relu", **grid, "round": plan.rounding if plan.rounds else None})
    may_overflow = not is_float(plan.dtype) or (mismatch and mismatch.max_error == math.inf)
    if "accumulator" in plan.op.own_flags and may_overflow:
        yield from (Suspect("accumulator", {"accumulator": name}) for name in ACCUMULATORS)
    if settings.out_scale:
        same = {"out_scale": settings.quant_scale, "out_zero_point": settings.zero_point}
        yield Suspect("grid", same, words="the result is left on the input's grid")
        yield Suspect("grid", {"out_zero_point": None}, words="the result's zero point is ignored")
        yield Suspect("grid", {"like": None}, words="the exact mean is rounded once")
    if settings.clamp:
        yield Suspect("activation", {"clamp": None}, words="the results are not clamped")
    if settings.quantized and not (settings.activation or settings.out_scale):
        yield Suspect("zero point", {"zero_point": None, "quant_scale": None}, words="the zero point is ignored")
    if is_float(plan.dtype):
        rule, words = ("propagate", "NaN is not skipped") if plan.skip_nan else ("ignore", "NaN is skipped")
        yield Suspect("nan", {"nan": rule}, words=words)
    if found_dtype and is_float(found_dtype) != is_float(plan.out_dtype):
        yield Suspect("dtype", {"dtype": found_dtype}, words=f"the results are {found_dtype}")
    yield from (Suspect("operation", {"op": op}) for op in (MAX, AVG, MIN, SUM))
    yield from _of_layouts(plan.layout, plan.out_layout)
    yield from (Suspect("windows", {"like": name, "pad_mode": None}) for name in DIALECTS)
    yield from _of_precision(plan.out_dtype, "accumulator" in plan.op.own_flags)


def of_boxes(plan: RoiPlan) -> Iterator[Suspect]:
    if not plan.picks_cells:
        yield Suspect("shift", {"aligned": not plan.aligned}, words="the samples are shifted by half a pixel")
        for ratio in range(5):
            yield Suspect("samples", {"sampling_ratio": ratio}, words=f"the sampling ratio is {ratio or 'adaptive'}")
        for op in (AVG, MAX):
            yield Suspect("operation", {"reduce": op}, words=f"the samples of a bin are reduced by {op}")
    if not is_float(plan.out_dtype):
        yield from (Suspect("rounding", {"round": rule}, words=f"integers round by {rule}") for rule in ROUNDINGS)
    yield Suspect("scale", {"spatial_scale": 1.0}, words="the boxes are not scaled")
    yield from _of_layouts(plan.layout, plan.out_layout)
    for name in (name for name, dialect in DIALECTS.items() if dialect.roi):
        yield Suspect("framework", {"like": name, "aligned": plan.aligned}, words=f"it follows the rules of {name}")
    yield from _of_precision(plan.out_dtype)


def _turned(layout: str) -> list[str]:
    """The layout with its channels on the other side."""
    orders = (layouts.transposition(layout, side) for side in layouts.SIDES)
    return [turned for order in orders if (turned := "".join(layout[axis] for axis in order)) != layout]


def _of_layouts(layout: str, out_layout: str) -> Iterator[Suspect]:
    for turned in _turned(out_layout):
        yield Suspect(
            "output", {"out_layout": turned}, {"as_buffer": True}, f"the output's buffer is {turned}, not {out_layout}"
        )
    for turned in _turned(layout):
        words = f"the input's buffer was read as {turned}, not as {layout}"
        yield Suspect("input", guess={"input_order": turned}, words=words)
        yield Suspect("input", {"layout": turned}, words=f"the input's axes were taken for {turned}, not for {layout}")


def _of_precision(dtype: str, adds: bool = False) -> Iterator[Suspect]:
    for lower in (BFLOAT16, "float16", "float32") if is_float(dtype) else ():
        if itemsize(lower) < itemsize(dtype):
            accepts = f"--dtype {lower} checks at that lower precision"
            yield Suspect(
                "precision", guess={"input_precision": lower}, words=f"the input was rounded to {lower} ({accepts})"
            )
            for rounded in (None, lower):
                changes = {"input_precision": rounded, "precision": lower}
                yield Suspect("precision", guess=changes, words=f"it was computed in {lower} ({accepts})")
    if adds and dtype == "float32":
        words = "it was computed in float16, sums and all (--dtype float16 --accumulator float16 checks that)"
        yield Suspect("precision", guess={"precision": "float16", "summed_in": "float16"}, words=words)
