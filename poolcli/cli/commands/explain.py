"""The `explain` command."""

from typing import Annotated

import typer

from ...api.file_keywords import ExplainFiles
from ...api.keywords import Kernel
from ...base.flags import Flag
from ...planning.operations import OPERATIONS
from . import AsJson, Command

_Input = Annotated[str, Flag("INPUT", "The array or picture that went into the layer.", is_argument=True)]
_Output = Annotated[str, Flag("OUTPUT", "The layer's output.", is_argument=True)]
_Op = Annotated[str | None, Flag("OP", "The operation that you expected.", values=tuple(OPERATIONS))]


def explain(
    input_file: _Input, output_file: _Output, op: _Op, kernel: Kernel, keywords: ExplainFiles, json: AsJson
) -> None:
    """Find the pooling that turned one file into another.

    Window flags say what you expected; the answer then tells what differs.
    """
    from ...api import files
    from ..show.porting import show_explanation

    answer = files.explain(input_file, output_file, op, kernel, **keywords)
    show_explanation(answer, bool(json))
    if not answer.matches:
        raise typer.Exit(1)


COMMAND = Command(
    "explain",
    explain,
    "Ask",
    ("op", "kernel", "stride", "padding", "like", "layout", "raw"),
    ("x.npy y.npy", "x.npy y.npy --op avg -k 3 -s 2 -p 1 --like torch"),
    error_status=2,
)
