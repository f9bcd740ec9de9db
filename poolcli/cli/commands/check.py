"""The `check` command."""

from typing import Annotated

import typer

from ...api.file_keywords import CheckFiles
from ...api.keywords import Kernel
from ...base.flags import BOXES, Flag
from ...planning.operations import OPERATIONS
from . import Command, Display

_Input = Annotated[str, Flag("INPUT", "The array or picture that went into the kernel.", is_argument=True)]
_Output = Annotated[
    str, Flag("OUTPUT", "The kernel's output. A .bin, .raw or .hex is read in the expected shape.", is_argument=True)
]
_Op = Annotated[str | None, Flag("OP", "The operation that the kernel should do, or roi.", values=(*OPERATIONS, "roi"))]


def check(
    input_file: _Input, output_file: _Output, op: _Op, kernel: Kernel, keywords: CheckFiles, display: Display
) -> None:
    """Pass or fail a kernel's output, and say where it is wrong and why.

    The exit status is 0 if OUTPUT is what these settings give, 1 if it is not, 2 for any error, and 3 if rounding
    leaves that open.
    """
    from ...api import files
    from ..show.checking import show_verdict

    verdict = files.check(input_file, output_file, op, kernel, **keywords)
    if display.get("json") or not (display.get("quiet") and verdict.ok):
        show_verdict(verdict, bool(display.get("json")))
    if not verdict.ok:
        raise typer.Exit(1 if verdict.conclusive else 3)


COMMAND = Command(
    "check",
    check,
    "Ask",
    ("op", "kernel", "stride", "padding", "like", "layout", "raw", "preview"),
    (
        "x.npy y.npy --op avg -k 3 -s 2 -p 1 --like torch",
        "in.bin out.bin --raw 1x14x14x16:int8 --op max -k 2 --like tflite",
        "x.npy rois.npy --op roi --boxes boxes.csv --size 7 --like torch --preview errors.png",
    ),
    error_status=2,
    reworded={"boxes": {"panel": BOXES}},
)
