"""The `translate` command."""

from typing import Annotated

import typer

from ...geometry import dialects, notation
from ...geometry.dialects import DIALECTS
from ...geometry.errors import UsageError, listed
from ...geometry.operations import operation_named
from ...geometry.settings import Settings
from .. import options as o
from . import Command

_Op = Annotated[str, o.argument("OP", "max, avg, lp, min or sum.")]
_Source = Annotated[
    str | None,
    o.option(
        "--from",
        "--like",
        metavar="NAME",
        text=f"The layer's framework: {', '.join(DIALECTS)}.",
        values=tuple(DIALECTS),
    ),
]
_Target = Annotated[
    str | None,
    o.option("--to", metavar="NAME", text="torch, tensorflow or onnx.", values=("torch", "tensorflow", "onnx")),
]
_Shape = Annotated[
    str | None,
    o.option(
        "--shape", metavar="DIMS", text="The input's shape in the source framework, where the code depends on it."
    ),
]


def translate(
    op: _Op,
    kernel: o.Kernel = None,
    stride: o.Stride = None,
    padding: o.Padding = None,
    source: _Source = None,
    target: _Target = None,
    shape: _Shape = None,
    dilation: o.Dilation = None,
    ceil: o.Ceil = False,
    pad_mode: o.PadMode = None,
    size: o.Size = None,
    whole: o.Whole = False,
    layout: o.Layout = None,
    divisor: o.Divisor = None,
    norm: o.Norm = None,
    quant_scale: o.QuantScale = None,
    zero_point: o.ZeroPoint = None,
    as_json: o.AsJson = False,
) -> None:
    """Write one framework's pooling layer as code for another."""
    from ...porting import translate as writer
    from ...porting.targets import TARGETS
    from ..show.porting import show_translation

    if not target:
        raise UsageError("translate needs --to", f"choose {listed(TARGETS)}")
    target = notation.choice("--to", target, tuple(TARGETS), {**dialects.ALIASES, "keras": "tensorflow"})
    settings = Settings.parse(
        operation_named(op),
        kernel=kernel,
        stride=stride,
        padding=padding,
        dilation=dilation,
        ceil=ceil,
        pad_mode=pad_mode,
        size=size,
        whole=whole,
        layout=layout,
        like=source,
        divisor=divisor,
        norm=norm,
        quant_scale=quant_scale,
        zero_point=zero_point,
    )
    answer = writer.translate(settings, target, notation.dimensions(shape) if shape else None)
    show_translation(answer, as_json)
    if not answer.code:
        raise typer.Exit(1)


COMMAND = Command(
    "translate",
    translate,
    "Ask",
    (
        "avg -k 3 -s 2 -p 1 --from torch --to tensorflow",
        "max -k 3 -s 2 -p same --from keras --to torch --shape 1x56x56x64",
    ),
    error_status=2,
)
