"""The Python functions that help to port and test kernels."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Unpack, overload

from numpy.typing import ArrayLike

from ..base import notation
from ..base.errors import PoolError
from ..boxes.rows import from_array
from ..checking.guesses import Case, Guess
from ..checking.operands import Found, in_memory
from ..checking.settings import parse_settings
from ..checking.verdict import Verdict, judge
from ..formats.description import Description
from ..formats.header import Header
from ..formats.protocol import UNLIMITED, Source
from ..planning.operations import MAX, operation_named
from ..planning.regions import box_format_named
from ..planning.settings import Settings, SizesLike
from ..porting.explain import search as explaining
from ..porting.translate import layers as translating
from ..porting.translate.models import NodeTranslation, translate_model
from ..porting.translate.targets import target_named
from .operands import BoxKeywords, Options, Sampling, keywords, numbers, traits_of

_Dimensions = Sequence[int | None] | str | None


class CheckOptions(Options, BoxKeywords, Sampling, total=False):
    """The keywords of `check`: those of `pool`, or with `op="roi"` those of `roi_align`."""

    method: str | None


def _source(array: ArrayLike) -> Source:
    values = numbers(array)
    return in_memory(values, Header((), values.dtype.name, meta=Description(is_bfloat16=traits_of(array).is_bfloat16)))


def check(
    array: ArrayLike,
    output: ArrayLike,
    op: str,
    kernel: SizesLike | None = None,
    *,
    boxes: ArrayLike | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    **options: Unpack[CheckOptions],
) -> Verdict:
    """Whether `output` is what `op` gives for `array`. The verdict is true if so, and prints as a report."""
    box_format = options.pop("box_format", None)
    given, jobs = keywords(options, CheckOptions)
    settings = parse_settings(op, kernel=kernel, **given)
    if isinstance(settings, Settings) != (boxes is None):
        raise PoolError('op="roi" needs boxes, and no other operation takes them')
    box_format = box_format_named(box_format)
    regions = None if boxes is None else from_array(numbers(boxes), box_format)
    tolerances = notation.tolerance("rtol", rtol), notation.tolerance("atol", atol)
    case = Case(_source(array), Found(_source(output)), regions, *tolerances, UNLIMITED, jobs)
    verdict, _ = judge(Guess(case, settings))
    return verdict


def explain(
    array: ArrayLike,
    output: ArrayLike,
    op: str | None = None,
    kernel: SizesLike | None = None,
    *,
    rtol: float | None = None,
    atol: float | None = None,
    **options: Unpack[Options],
) -> explaining.Explanation:
    """Find the pooling that turned `array` into `output`. Settings are optional, and say what you expected."""
    (given, jobs), operation = keywords(options, Options), operation_named(op) if op else None
    expected = Settings.parse(operation or MAX, whole=False, kernel=kernel, **given)
    tolerances = notation.tolerance("rtol", rtol), notation.tolerance("atol", atol)
    return explaining.explain(numbers(array), numbers(output), expected, operation, traits_of(array), *tolerances, jobs)


@overload
def translate(op: os.PathLike[str], *, to: str, shape: _Dimensions = None) -> list[NodeTranslation]: ...
@overload
def translate(
    op: str, kernel: SizesLike | None = None, *, to: str, shape: _Dimensions = None, **options: Unpack[Options]
) -> translating.Translation: ...
def translate(
    op: str | os.PathLike[str],
    kernel: SizesLike | None = None,
    *,
    to: str,
    shape: _Dimensions = None,
    **options: Unpack[Options],
) -> translating.Translation | list[NodeTranslation]:
    """Write a layer of the framework `like` as code for the framework `to`.

    Given the path of an ONNX model in place of an operation, it does so for each pooling node.
    """
    target, dimensions = target_named(to), None if shape is None else notation.dimensions(shape)
    if not isinstance(op, str) or op.lower().endswith(".onnx"):
        return translate_model(Path(op), target, dimensions)
    settings = Settings.parse(operation_named(op), whole=False, kernel=kernel, **keywords(options, Options).settings)
    return translating.translate(settings, target, dimensions)
