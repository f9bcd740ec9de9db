"""The `vectors` and `trial` commands."""

from typing import Annotated

import typer

from ...api.file_keywords import TrialFiles, VectorFiles
from ...api.keywords import Kernel
from ...base.errors import counted
from ...base.flags import Flag
from ...planning.operations import OPERATIONS
from . import Command, Display

_Op = Annotated[str | None, Flag("OP", "The operation that the kernel should do.", values=tuple(OPERATIONS))]
_Words = Annotated[
    list[str],
    Flag(
        "-- COMMAND...",
        "With the fields {input}, {output}, {N}, {C}, {H}, {W}, {OH}...",
        is_argument=True,
        repeats=True,
    ),
]
_DTYPE: dict[str, dict[str, object]] = {"dtype": {"help": "The input's type. Default: float32."}}
_MAIN = ("op", "kernel", "stride", "padding", "like", "dtype", "shape", "format", "output")


def vectors(op: _Op, kernel: Kernel, keywords: VectorFiles, display: Display) -> None:
    """Write hard inputs for a layer, with their expected outputs."""
    from ...api.trials import save_vectors
    from ..show import terminal

    cases = save_vectors(op, kernel, **keywords)
    if display.get("json"):
        for case in cases:
            terminal.print_json(case)
    elif not display.get("quiet"):
        terminal.line(f"{counted(len(cases), 'case')} in {keywords.get('output') or 'vectors'}, listed in cases.jsonl")


def trial(command: _Words, op: _Op, kernel: Kernel, keywords: TrialFiles, display: Display) -> None:
    """Run your program on hard inputs, until it gets one wrong.

    The exit status is 0 if it passes all of them, 1 if it fails one, 2 for any error, and 3 if rounding leaves that
    open.
    """
    from ...api import trials
    from ..show.checking import show_trial

    result = trials.trial(command, op, kernel, **keywords)
    if display.get("json") or not (display.get("quiet") and result.ok):
        show_trial(result, bool(display.get("json")))
    if not result.ok:
        raise typer.Exit(1 if result.conclusive else 3)


COMMANDS = (
    Command(
        "vectors",
        vectors,
        "Ask",
        _MAIN,
        (
            "--op max -k 3 -s 2 -p 1 --like torch --dtype int8 -o vec/",
            "--op avg --global --shape 1x8x7x7 --format h -o headers/",
        ),
        reworded=_DTYPE | {"output": {"help": "The folder for the cases. Default: vectors/."}},
    ),
    Command(
        "trial",
        trial,
        "Ask",
        _MAIN,
        ("--op max -k 3 -s 2 -p 1 --like torch --dtype int8 -- ./kernel {input} {output} {N} {C} {H} {W}",),
        reworded=_DTYPE
        | {
            "output": {"help": "A folder in which to keep the case that fails."},
            "format": {"help": "bin (default), hex or npy.", "values": ("bin", "hex", "npy")},
        },
        error_status=2,
    ),
)
