"""The functions that judge and explain an output in memory."""

from typing import Unpack

from numpy.typing import ArrayLike

from ..base.errors import PoolError
from ..planning.operations import MAX, operation_named
from ..planning.regions import RoiSettings
from ..planning.settings import Settings
from ..verify.check.guesses import Case, Guess
from ..verify.check.operands import KernelOutput
from ..verify.check.settings import parse_settings
from ..verify.check.verdict import Verdict, judge
from ..verify.explain.answer import Explanation, explain_arrays
from ..verify.explain.evidence import Question
from .detections import box_options, boxes_in
from .keywords import Check, GivenBoxes, Kernel, Pooling, Tolerances
from .messages import public, require_known
from .operands import aligned_with, numbers, operand, source_of
from .parsing import settings_in, thread_count, tolerances, window_settings


class Explain(Pooling, Tolerances, total=False):
    pass


@public
def check(
    array: ArrayLike,
    output: ArrayLike,
    op: str,
    kernel: Kernel = None,
    *,
    boxes: "GivenBoxes | None" = None,
    indices: ArrayLike | None = None,
    **keywords: Unpack[Check],
) -> Verdict:
    """Whether `output` is what `op` gives for `array`. The verdict is true if so, and prints as a report.

    The keywords are those of `pool`, or with `op="roi"` those of `roi_align`.
    """
    require_known(keywords, Check)
    settings = parse_settings(op, kernel=kernel, **settings_in(keywords, Settings, RoiSettings))
    if isinstance(settings, Settings) != (boxes is None):
        raise PoolError('op="roi" needs boxes, and no other operation takes them')
    rtol, atol = tolerances(keywords)
    case = Case(
        boxes=None if boxes is None else boxes_in(boxes, box_options(keywords)),
        output=KernelOutput(source_of(output if settings.out_layout else aligned_with(output, array))),
        input=source_of(array),
        indices=None if indices is None else KernelOutput(source_of(indices)),
        rtol=rtol,
        atol=atol,
        threads=thread_count(keywords),
    )
    verdict, _ = judge(Guess(case, settings))
    return verdict


@public
def explain(
    array: ArrayLike, output: ArrayLike, op: str | None = None, kernel: Kernel = None, **keywords: Unpack[Explain]
) -> Explanation:
    """Find the pooling that turned `array` into `output`. Settings are optional, and say what you expected."""
    require_known(keywords, Explain)
    cells, traits = operand(array)
    operation = operation_named(op) if op else None
    expected = window_settings(operation or MAX, kernel, keywords)
    question = Question(expected, operation, *tolerances(keywords), thread_count(keywords))
    return explain_arrays(cells, numbers(aligned_with(output, array)), traits, question)
