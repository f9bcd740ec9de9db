"""Explaining one output, and the answer."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from ...base.errors import PoolError
from ...base.notation import show_shape
from ...base.serial import Inlining, inline
from ...engine.taps import Array
from ...planning.comparison import differences, function_of
from ...planning.facts import WindowFacts
from ...planning.layout import SIDES
from ...planning.plan import Plan, Traits
from ...planning.planner import make_plan, require_axes, require_cells, with_letters
from ...planning.settings import WindowSpec
from ...planning.windows import Windows
from ..comparison import Comparison, fits_precision
from ..mistakes import lower_precisions, other_nan_rule
from ..tolerance import PRECISIONS, Tolerance
from .candidates import RANGES, Range
from .evidence import Question, readings
from .search import Pooling, nearest, search
from .variants import frameworks


@dataclass(frozen=True, kw_only=True)
class Match(Inlining):
    argv: Sequence[str]
    frameworks: Sequence[str]
    max_error: float
    facts: WindowFacts = inline()


@dataclass(frozen=True, kw_only=True)
class Departure:
    """Where and by how much the result of some settings differs from the output, in the layout of the output."""

    argv: Sequence[str]
    differing: int
    values: int
    only_border: bool
    max_error: float | None  # None if it is infinite or NaN.
    at: Sequence[int]


@dataclass(frozen=True, kw_only=True)
class Explanation:
    matches: Sequence[Match]
    ambiguous: bool
    nearest: Departure | None
    differences: Sequence[str] | None  # From what was expected, if anything was.
    searched: Sequence[str]
    rtol: float
    atol: float
    notes: Sequence[str]

    def with_note(self, note: str) -> "Explanation":
        return replace(self, notes=[*self.notes, note])


def _match(pooling: Pooling) -> Match:
    settings = pooling.plan.settings
    return Match(
        argv=settings.words(),
        frameworks=frameworks(pooling.evidence, [settings, *pooling.synonyms], pooling.specs),
        max_error=pooling.max_error,
        facts=pooling.plan.facts(),
    )


def _whole_windows(axis: Windows) -> slice:
    """The windows of an axis that lie inside the input."""
    if axis.adaptive:
        return slice(0, axis.count)
    stop = (axis.length + axis.before - axis.span) // axis.stride + 1
    for index in range(min(axis.count, axis.span + axis.before + 1)):
        if len(axis.real_taps(index)) == axis.kernel:
            return slice(index, stop)
    return slice(0, 0)


def _departure(comparison: Comparison, plan: Plan) -> Departure:
    interior = tuple(map(_whole_windows, plan.windows))
    worst = comparison.at_largest(comparison.errors)
    max_error = float(comparison.errors.max())
    return Departure(
        argv=plan.settings.words(),
        differing=comparison.differing,
        values=comparison.actual.size,
        only_border=not comparison.matches and not comparison.is_wrong[interior].any(),
        max_error=max_error if math.isfinite(max_error) else None,
        at=[worst.index[axis] for axis in plan.out_order],
    )


def _whereabouts(departure: Departure) -> str:
    amount = f"{departure.differing:,} of {departure.values:,} values, by up to {departure.max_error or math.inf:.3g}"
    return f"only the border differs ({amount})" if departure.only_border else f"the difference is in {amount}"


def _surprises(best: Pooling, question: Question) -> list[str]:
    """How the best match differs from the flags that the user gave."""
    evidence = best.evidence
    spec = WindowSpec() if question.expected.window_values else WindowSpec.of(best.plan.settings)
    settings = evidence.expected_settings(question, question.op or best.plan.settings.op, spec)
    try:
        expected = make_plan(settings, evidence.cells.shape, evidence.cells.dtype.name, evidence.traits)
    except PoolError as error:
        return [f"the expected settings are refused: {error.args[0]}"]
    in_rules = differences(best.plan, expected)
    if expected.counts != evidence.output.shape:
        return [*in_rules, f"the expected settings would give {show_shape(expected.out_shape)}"]
    in_layout = [f"the output is {best.plan.out_layout}, not {expected.layout}"] if evidence.known.out_layout else []
    comparison = evidence.compared(expected)
    if comparison.matches:
        max_error = float(comparison.errors.max())
        if max_error <= best.comparable_error or function_of(expected) == function_of(best.plan):
            return in_layout
        looseness = f"the expected settings fit only loosely, to {max_error:.3g} against {best.max_error:.3g}"
        return [*in_layout, *in_rules, looseness]
    if best.plan.skip_nan != expected.skip_nan:
        in_rules += [mistake.words for mistake in other_nan_rule(expected, evidence.symptoms)]
    return [*in_layout, *in_rules, _whereabouts(_departure(comparison, expected))]


def _searched(ranges: Collection[Range]) -> list[str]:
    widest = [scope for scope in RANGES if scope in ranges and not any(map(scope.lies_within, ranges))]
    return ["max, avg, min, sum, median, mode and lp under every rule, and adaptive windows", *map(str, widest)]


def _notes(cells: Array, output: Array, best: Pooling | None, is_match: bool, has_layout: bool) -> Iterator[str]:
    if best and output.ndim != cells.ndim:
        yield f"the output lacks the pooled axes; poolcli keeps them, as {show_shape(best.plan.out_shape)}"
    if best and is_match and best.max_error and not best.plan.op.makes_new_values:
        yield f"{best.plan.op} only picks cells, so something else changed these values; check fails them"
    if not has_layout:
        shapes = f"{show_shape(cells.shape)} into {show_shape(output.shape)}"
        yield f"no usual layout turns {shapes}; try --layout and --axes"
    if not is_match and output.size >= cells.size:
        yield "the first file should be the layer's input, and the second its output"


def _explained(cells: Array, output: Array, traits: Traits, question: Question) -> Explanation:
    tolerance = Tolerance.of_unknown_windows(cells, output, question.rtol, question.atol)
    groups = list(readings(cells, output, traits, question, tolerance))
    matches, ranges = search(groups, question.expected)
    departure = None
    surprises = None
    best: Pooling | None
    if matches:
        best = matches[0]
        if question.op or question.assumed:
            surprises = _surprises(best, question)
    else:
        best = nearest(groups[0], question) if groups else None
        if best:
            departure = _departure(best.evidence.compared(best.plan), best.plan)
    return Explanation(
        matches=[_match(match) for match in matches],
        ambiguous=len(matches) > 1,
        nearest=departure,
        differences=surprises,
        searched=_searched(ranges) if groups else [],
        rtol=tolerance.rtol,
        atol=tolerance.atol,
        notes=list(_notes(cells, output, best, is_match=bool(matches), has_layout=bool(groups))),
    )


def explain_arrays(cells: Array, output: Array, traits: Traits, question: Question) -> Explanation:
    """Find the pooling that turned the cells into the output."""
    expected, traits = with_letters(question.expected, cells.shape, traits)
    question = question._replace(expected=expected)
    for array in (cells, output):
        require_axes(array.shape)
        require_cells(array.shape, range(array.ndim))
    if expected.layout and expected.layout not in SIDES and len(expected.layout) != cells.ndim:
        make_plan(replace(question.known, kernel=(1,)), cells.shape)  # This raises the usual error for such a layout.
    answer = _explained(cells, output, traits, question)
    if answer.matches or question.rtol is not None:
        return answer
    for precision in lower_precisions(output.dtype.name):
        if fits_precision(output, precision):
            answer = _explained(cells, output, traits, question._replace(rtol=PRECISIONS[precision].loose))
            return answer.with_note(f"every value of the output is a {precision}, so it is compared as one")
    return answer
