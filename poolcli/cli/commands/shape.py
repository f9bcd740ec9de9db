"""The `shape` command. For bare dimensions it never imports NumPy."""

import os
import re
from pathlib import Path
from typing import Annotated, NamedTuple

from ...base import notation
from ...base.errors import PoolError, UsageError, listed
from ...planning.fields import flag
from ...planning.frameworks.dialects import DIALECTS
from ...planning.operations import MAX, OPERATIONS, Operation, operation_named
from ...planning.plan import Traits
from ...planning.planner import NO_TRAITS, make_plan
from ...planning.settings import Settings
from .. import options as o
from ..show import shapes
from . import Command

_QUESTIONS = "Questions"

_Dims = Annotated[list[str], o.argument("DIMS", "A shape such as 1x3x224x224 or '(None, 224, 224, 3)', or a file.")]
_Op = Annotated[
    str | None, o.option("--op", metavar="OP", text="The operation. Default: max.", values=tuple(OPERATIONS))
]
_LikeOrAll = Annotated[
    str | None,
    o.option(
        "--like",
        metavar="NAME",
        text=f"A framework's rules, or all side by side: {', '.join(DIALECTS)}, all.",
        values=(*DIALECTS, "all"),
    ),
]
_Layers = Annotated[
    list[str] | None,
    o.option(
        "--layer",
        metavar="LAYER",
        text="One layer of a chain: 'conv k=7 s=2 p=3 c=64', or torch or Keras code as 'MaxPool2d(3, 2)'. Repeat it.",
        panel=_QUESTIONS,
    ),
]
_To = Annotated[
    str | None, o.option("--to", metavar="SIZE", text="List settings that give this size.", panel=_QUESTIONS)
]
_Draw = Annotated[bool, o.switch("--draw", text="Draw the windows, padding and dropped cells.", panel=_QUESTIONS)]


class _Subject(NamedTuple):
    shape: notation.Shape
    dtype: str | None = None
    traits: Traits = NO_TRAITS


def _subject(text: str, op: Operation, key: str | None, palette: str | None, raw: str | None) -> _Subject:
    if not os.path.exists(text) or re.fullmatch(r"[\dx]+", text):
        try:
            return _Subject(notation.dimensions(text))
        except UsageError as error:
            if re.search(r"/|\.[a-z]\w*$", text, re.IGNORECASE):
                raise PoolError(f"{text}: no such file") from None
            raise UsageError(error.args[0], "give dimensions such as 1x3x224x224, or a file") from None
    from ...formats.opening import open_source
    from ...api.calls import read_options

    try:
        header = open_source(Path(text), read_options(op, key, palette, None, raw=raw)).header
    except PoolError as error:
        raise error.about(text) from None
    return _Subject(header.shape, header.dtype, header.traits)


def shape(
    dims: _Dims,
    kernel: o.Kernel = None,
    stride: o.Stride = None,
    padding: o.Padding = None,
    op: _Op = None,
    like: _LikeOrAll = None,
    layers: _Layers = None,
    to: _To = None,
    draw: _Draw = False,
    dilation: o.Dilation = None,
    ceil: o.Ceil = False,
    pad_mode: o.PadMode = None,
    size: o.Size = None,
    whole: o.Whole = False,
    layout: o.Layout = None,
    out_layout: o.OutLayout = None,
    axes: o.Axes = None,
    activation: o.Activation = None,
    raw: o.Raw = None,
    key: o.Key = None,
    palette: o.Palette = None,
    as_json: o.AsJson = False,
) -> None:
    """Work out the shape of a result, without any data."""
    everyone = like is not None and like.lower() == "all"
    asked = {"--layer": layers, "--to": to, "--like all": everyone, "--draw": draw}
    if len(questions := [question for question, value in asked.items() if value]) > 1:
        raise UsageError(f"{listed(questions, 'and')} cannot be combined", "ask one question at a time")
    settings = Settings.parse(
        operation_named(op, "--op") if op else MAX,
        kernel=kernel,
        stride=stride,
        padding=padding,
        dilation=dilation,
        ceil=ceil,
        pad_mode=pad_mode,
        size=size,
        whole=whole,
        layout=layout,
        like=None if everyone else like,
        out_layout=out_layout,
        axes=axes,
        activation=activation,
    )
    subject = _subject(" ".join(dims), settings.op, key, palette, raw)
    if subject.dtype and not (layers or to or settings.window_values):
        raise UsageError(
            "no window is given", "add a kernel (-k 2), --size or --global; poolcli info FILE describes a file"
        )
    if layers:
        from ...porting.shape.chain import trace

        if extra := [name for name in settings.given if name not in ("like", "layout")]:
            word = "--global" if whole else flag(extra[0])
            raise UsageError(f"{word} does not go with --layer", "put it in a layer, as in --layer 'max k=3 s=2'")
        shapes.show_chain(trace(layers, subject.shape, like, layout, subject.traits), as_json)
    elif to:
        from ...porting.shape.questions import settings_for

        if settings.size:
            raise UsageError("--to cannot be combined with --size or --global")
        shapes.show_settings(settings_for(notation.sizes("--to", to), settings, subject.shape, subject.traits), as_json)
    elif everyone:
        from ...porting.shape.questions import across_frameworks

        shapes.show_frameworks(across_frameworks(settings, *subject), as_json)
    else:
        plan = make_plan(settings, *subject)
        shapes.show_plan(plan.facts() if subject.dtype else plan.facts_for(subject.shape), plan.notes, as_json)
        if draw and not as_json:
            from ..show import drawing

            drawing.draw(plan)


COMMAND = Command(
    "shape",
    shape,
    "Ask",
    (
        "1x3x224x224 -k 3 -s 2 -p 1",
        "1x64x56x56 --op avg -k 3 -s 2 -p 1 --like all",
        "1x3x224x224 --layer 'conv k=7 s=2 p=3 c=64' --layer 'max k=3 s=2 p=1'",
        "1x224x224x3 --layer 'Conv2D(32, 3, padding=\"same\")' --layer 'MaxPooling2D()'",
    ),
)
