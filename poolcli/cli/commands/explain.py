"""The `explain` command."""

import math
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ...base import notation
from ...base.errors import PoolError
from ...planning.operations import MAX, OPERATIONS, operation_named
from ...planning.planner import make_plan
from ...planning.settings import Settings
from .. import options as o
from . import Command

if TYPE_CHECKING:
    from ...formats.header import Array, Header
    from ...formats.protocol import ReadOptions

_BYTES_PER_INPUT_VALUE = 2
_BYTES_PER_OUTPUT_VALUE = 48  # Results are compared as float64.

_Before = Annotated[str, o.argument("INPUT", "The array or picture that went into the layer.")]
_After = Annotated[str, o.argument("OUTPUT", "The layer's output.")]
_Op = Annotated[
    str | None, o.option("--op", metavar="OP", text="The operation that you expected.", values=tuple(OPERATIONS))
]
_Rtol = Annotated[
    str | None, o.option("--rtol", metavar="F", text="Relative tolerance. Default: 1e-5 for float32, 0 for integers.")
]
_Atol = Annotated[
    str | None, o.option("--atol", metavar="F", text="Absolute tolerance. Default: by the size of the data.")
]


def _load(name: str, options: "ReadOptions", per_value: int) -> tuple["Array", "Header"]:
    import numpy as np

    from ...formats.header import require_memory
    from ...formats.opening import open_source
    from ...planning.tiles import whole

    try:
        source = open_source(Path(name), options)
        header = source.header
        require_memory("explain", header.nbytes + math.prod(header.shape) * per_value, options.budget, "give it a crop")
        if not header.shape:
            return np.zeros(()), header
        return np.ascontiguousarray(source.read(whole(header.shape)), header.dtype), header
    except PoolError as error:
        raise error.about(name) from None


def explain(
    before: _Before,
    after: _After,
    op: _Op = None,
    kernel: o.Kernel = None,
    stride: o.Stride = None,
    padding: o.Padding = None,
    like: o.Like = None,
    rtol: _Rtol = None,
    atol: _Atol = None,
    dilation: o.Dilation = None,
    ceil: o.Ceil = False,
    pad_mode: o.PadMode = None,
    size: o.Size = None,
    whole: o.Whole = False,
    layout: o.Layout = None,
    axes: o.Axes = None,
    divisor: o.Divisor = None,
    norm: o.Norm = None,
    rounding: o.Rounding = None,
    nan: o.Nan = None,
    nodata: o.Nodata = None,
    quant_scale: o.QuantScale = None,
    zero_point: o.ZeroPoint = None,
    activation: o.Activation = None,
    raw: o.Raw = None,
    key: o.Key = None,
    palette: o.Palette = None,
    jobs: o.Jobs = None,
    max_memory: o.MaxMemory = None,
    as_json: o.AsJson = False,
) -> None:
    """Find the pooling that turned one file into another.

    Window flags say what you expected; the answer then tells what differs.
    """
    from ...porting.explain import search as search
    from ...api.calls import read_options, thread_count
    from ..show.porting import show_explanation

    operation = operation_named(op, "--op") if op else None
    expected = Settings.parse(
        operation or MAX,
        kernel=kernel,
        stride=stride,
        padding=padding,
        dilation=dilation,
        ceil=ceil,
        pad_mode=pad_mode,
        size=size,
        whole=whole,
        layout=layout,
        like=like,
        axes=axes,
        divisor=divisor,
        norm=norm,
        round=rounding,
        nan=nan,
        nodata=nodata,
        quant_scale=quant_scale,
        zero_point=zero_point,
        activation=activation,
    )
    tolerances = notation.tolerance("--rtol", rtol), notation.tolerance("--atol", atol)
    reading = read_options(operation, key, palette, max_memory, raw=raw)
    x, header = _load(before, reading, _BYTES_PER_INPUT_VALUE)
    if reading.raw and expected.window_values:  # An output without a header is read in the expected shape.
        plan = make_plan(expected, header.shape, header.dtype, header.traits)
        reading = reading._replace(raw=(plan.out_shape, plan.facts().output_dtype or ""))
    y, _ = _load(after, reading, _BYTES_PER_OUTPUT_VALUE)
    answer = search.explain(x, y, expected, operation, header.traits, *tolerances, thread_count(jobs))
    read_as = []  # A match repeats the flags that say how the input is read, so that it can be run as it is.
    for flag, value in (("--key", key), ("--palette", palette), ("--raw", raw)):
        if value:
            read_as += [flag, value]
    matches = [replace(match, argv=[*match.argv, *read_as]) for match in answer.matches]
    show_explanation(replace(answer, matches=matches), as_json)
    if not matches:
        raise typer.Exit(1)


COMMAND = Command(
    "explain", explain, "Ask", ("x.npy y.npy", "x.npy y.npy --op avg -k 3 -s 2 -p 1 --like torch"), error_status=2
)
