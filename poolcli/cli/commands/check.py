"""The `check` command."""

from typing import Annotated

import typer

from ...base import notation
from ...base.errors import UsageError
from ...planning.operations import OPERATIONS, OWN_FLAGS
from ...planning.settings import Settings
from .. import box_options as b
from .. import options as o
from . import Command

_Given = Annotated[str, o.argument("INPUT", "The array or picture that went into the kernel.")]
_Found = Annotated[
    str, o.argument("OUTPUT", "The kernel's output. A .bin, .raw or .hex is read in the expected shape.")
]
_Op = Annotated[
    str | None,
    o.option(
        "--op", metavar="OP", text="The operation that the kernel should do, or roi.", values=(*OPERATIONS, "roi")
    ),
]
_Rtol = Annotated[
    str | None,
    o.option("--rtol", metavar="F", text="Relative tolerance. Default: what the order of additions can cause."),
]
_Atol = Annotated[
    str | None, o.option("--atol", metavar="F", text="Absolute tolerance. Default: scaled to each window's cells.")
]
_OutputKey = Annotated[
    str | None, o.option("--output-key", metavar="NAME", text="The array in OUTPUT. Default: as --key.", panel=o.FILES)
]
_Preview = Annotated[
    str | None, o.option("--preview", metavar="FILE.png", text="Draw a map of the errors.", panel=o.REPORT)
]


def check(
    context: typer.Context,
    given: _Given,
    found: _Found,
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
    out_layout: o.OutLayout = None,
    axes: o.Axes = None,
    boxes: b.Boxes = None,
    box: b.Box = None,
    box_format: b.BoxFormat = None,
    margin: b.Margin = None,
    fractions: b.Fractions = False,
    columns: b.Columns = None,
    method: b.Method = None,
    reduce: b.Reduce = None,
    spatial_scale: b.SpatialScale = None,
    sampling_ratio: b.SamplingRatio = None,
    aligned: b.Aligned = None,
    raw: o.Raw = None,
    key: o.Key = None,
    output_key: _OutputKey = None,
    palette: o.Palette = None,
    jobs: o.Jobs = None,
    max_memory: o.MaxMemory = None,
    as_json: o.AsJson = False,
    preview: _Preview = None,
    quiet: o.Quiet = False,
) -> None:
    """Pass or fail a kernel's output, and say where it is wrong and why.

    The exit status is 0 if OUTPUT is what these settings give, 1 if it is not, and 2 for any error.
    """
    from ...checking.files import Files, check_files
    from ...checking.settings import parse_settings
    from ...jobs.files.outputs import Role
    from ...api.calls import read_options, thread_count
    from ...jobs.run import extra_output
    from ..show import terminal
    from ..show.checking import save_error_map, show_verdict

    settings = parse_settings(
        op,
        kernel=kernel,
        stride=stride,
        padding=padding,
        dilation=dilation,
        ceil=ceil or None,
        pad_mode=pad_mode,
        size=1 if whole and not size else size,
        layout=layout,
        like=like,
        out_layout=out_layout,
        axes=axes,
        method=method,
        reduce=reduce,
        spatial_scale=spatial_scale,
        sampling_ratio=sampling_ratio,
        aligned=aligned,
        margin=margin,
        **context.obj,
    )
    if whole and size:
        raise UsageError("--global and --size cannot be combined", "--global is --size 1")
    has_windows = isinstance(settings, Settings)
    if has_windows and (boxes or box):
        raise UsageError("boxes are for --op roi", "leave out --boxes and --box, or give --op roi")
    tolerances = notation.tolerance("--rtol", rtol), notation.tolerance("--atol", atol)
    reading = read_options(settings.op if isinstance(settings, Settings) else None, key, palette, max_memory, raw=raw)
    picture = extra_output("--preview", preview, Role.PREVIEW, (".png",))
    regions = None if has_windows else b.boxes_from(boxes, box, box_format, fractions, columns)
    files = Files(given, found, output_key, regions, picture)
    verdict, mismatch = check_files(files, settings, reading, *tolerances, thread_count(jobs))
    if as_json or not (quiet and verdict.ok):
        show_verdict(verdict, as_json)
    if picture and mismatch:
        save_error_map(picture, verdict, mismatch)
    elif picture:
        terminal.warning("the shapes differ, so there is no map of the errors")
    if not verdict.ok:
        raise typer.Exit(1)


COMMAND = Command(
    "check",
    check,
    "Ask",
    (
        "x.npy y.npy --op avg -k 3 -s 2 -p 1 --like torch",
        "in.bin out.bin --raw 1x14x14x16:int8 --op max -k 2 --like tflite",
        "x.npy rois.npy --op roi --boxes boxes.csv --size 7 --like torch --preview errors.png",
    ),
    error_status=2,
    rarer=dict.fromkeys(("boxes", "box", "box_format", "margin", "aligned"), "Boxes, for --op roi")
    | dict.fromkeys(OWN_FLAGS, o.VALUES),
    groups=(o.CellRules, o.Arithmetic),
)
