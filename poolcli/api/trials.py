"""The functions that make hard inputs for a kernel, and run a program on them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from ..base import notation
from ..base.errors import UsageError
from ..planning import planner
from ..planning.operations import operation_named
from ..verify.trial import vector_files
from ..verify.trial import vectors as making
from ..verify.trial.trials import Program, Trial, try_on
from ..verify.trial.vectors import Vector
from .calls import if_exists
from .file_keywords import VECTOR_FORMATS, TrialFiles, VectorFiles
from .keywords import Kernel, Vectors
from .messages import public, require_known
from .parsing import tolerances, window_settings


def _cases(op: str | None, kernel: Kernel, keywords: Mapping[str, Any]) -> list[Vector]:
    if op is None:
        raise UsageError("the operation is missing", "add --op, as in --op max")
    settings = window_settings(operation_named(op, "--op"), kernel, keywords)
    planner.check(settings)
    shapes = keywords.get("shape") or ()
    is_one_shape = isinstance(shapes, str) or (shapes and isinstance(shapes[0], int))
    if is_one_shape:
        shapes = [shapes]
    seed = notation.integer("--seed", keywords.get("seed") or 0, least=0)
    return making.vectors(settings, [notation.sizes("--shape", shape) for shape in shapes], seed)


@public
def vectors(op: str, kernel: Kernel = None, **keywords: Unpack[Vectors]) -> list[Vector]:
    """Inputs that are hard for this layer, each with a `name`, its `input` and the `expected` output.

    Here `dtype` is that of the input. Floats may differ by rounding, so compare them with `check`.
    """
    require_known(keywords, Vectors)
    cases = _cases(op, kernel, keywords)
    if not cases[0].plan.from_bfloat16:
        return cases
    import ml_dtypes

    from .operands import delivered

    return [
        replace(case, input=case.input.astype(ml_dtypes.bfloat16), expected=delivered(case.expected, case.plan))
        for case in cases
    ]


@public
def save_vectors(op: str | None, kernel: Kernel = None, **keywords: Unpack[VectorFiles]) -> list[dict[str, Any]]:
    """Write the cases of `vectors` into the folder `output`, and give the lines of its cases.jsonl."""
    require_known(keywords, VectorFiles)
    suffix = notation.choice("--format", keywords.get("format") or "bin", VECTOR_FORMATS)
    cases = _cases(op, kernel, keywords)
    vector_files.save(cases, Path(keywords.get("output") or "vectors"), suffix, if_exists(keywords))
    return [vector_files.listed(case, suffix) for case in cases]


@public
def trial(command: Sequence[str], op: str | None, kernel: Kernel = None, **keywords: Unpack[TrialFiles]) -> Trial:
    """Run a command on each case of `vectors`, until one fails. The answer is true if none does."""
    require_known(keywords, TrialFiles)
    words = [] if isinstance(command, str) else list(map(str, command))
    if not all(any(name in word for word in words) for name in ("{input}", "{output}")):
        raise UsageError(
            "the command needs the fields {input} and {output}", "write it as in -- ./kernel {input} {output} {H} {W}"
        )
    suffix = notation.choice("--format", keywords.get("format") or "bin", VECTOR_FORMATS[:-1])
    timeout = notation.positive("--timeout", keywords.get("timeout") or 10)
    program = Program(words, suffix, timeout, *tolerances(keywords))
    keep = keywords.get("output")
    return try_on(program, _cases(op, kernel, keywords), Path(keep) if keep else None, if_exists(keywords))
