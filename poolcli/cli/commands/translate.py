"""The `translate` command."""

from pathlib import Path
from typing import Annotated

import typer

from ...base import notation
from ...base.errors import UsageError
from ...planning.fields import flag
from ...planning.frameworks.dialects import DIALECTS
from ...planning.operations import MAX, operation_named
from ...planning.settings import Settings
from .. import options as o
from . import Command

_Op = Annotated[str, o.argument("OP|MODEL.onnx", "max, avg, lp, min or sum; or a model, for all its pooling nodes.")]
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
    activation: o.Activation = None,
    as_json: o.AsJson = False,
) -> None:
    """Write a pooling layer, or all those of a model, as code for another framework."""
    from ...porting.translate import layers as writer
    from ...porting.translate.targets import target_named
    from ..show.porting import show_nodes, show_translation

    target, dimensions = target_named(target), notation.dimensions(shape) if shape else None
    is_model = op.lower().endswith(".onnx")
    settings = Settings.parse(
        MAX if is_model else operation_named(op),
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
        activation=activation,
    )
    if is_model:
        from ...porting.translate.models import translate_model

        if given := [name for name in settings.given if (name, settings.like) != ("like", "onnx")]:
            raise UsageError(f"{flag(given[0])} does not go with a model, whose nodes have their own settings")
        nodes = translate_model(Path(op), target, dimensions)
        show_nodes(nodes, as_json)
        if not all(node.code for node in nodes):
            raise typer.Exit(1)
        return
    answer = writer.translate(settings, target, dimensions)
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
        "resnet.onnx --to tensorflow",
    ),
    error_status=2,
)
