"""`max`, `avg` and the other operations on windows, which share one function."""

from dataclasses import replace
from typing import Annotated

import typer

from ...base.errors import UsageError
from ...formats.catalog import NPY
from ...planning import planner
from ...planning.operations import OPERATIONS, OWN_FLAGS, operation_named
from ...planning.settings import Settings
from .. import options as o
from . import Command

_Indices = Annotated[
    str | None,
    o.option(
        "--indices", metavar="PATH", text="Also write where each value came from (.npy, or a folder).", panel=o.VALUES
    ),
]


def pool(
    context: typer.Context,
    inputs: o.Inputs,
    kernel: o.Kernel = None,
    stride: o.Stride = None,
    padding: o.Padding = None,
    output: o.Output = None,
    like: o.Like = None,
    dilation: o.Dilation = None,
    ceil: o.Ceil = False,
    pad_mode: o.PadMode = None,
    size: o.Size = None,
    whole: o.Whole = False,
    layout: o.Layout = None,
    out_layout: o.OutLayout = None,
    stack: o.Stack = None,
    spacing: o.Spacing = None,
    axes: o.Axes = None,
    indices: _Indices = None,
    format_name: o.FormatName = None,
    quality: o.Quality = None,
    compress: o.Compress = None,
    chunks: o.Chunks = None,
    zarr_format: o.ZarrFormat = None,
    raw: o.Raw = None,
    key: o.Key = None,
    palette: o.Palette = None,
    recursive: o.Recursive = False,
    include: o.Include = None,
    overwrite: o.Overwrite = False,
    skip_existing: o.SkipExisting = False,
    dry_run: o.DryRun = False,
    jobs: o.Jobs = None,
    max_memory: o.MaxMemory = None,
    cluster: o.Cluster = None,
    as_json: o.AsJson = False,
    report: o.Report = None,
    preview: o.Preview = None,
    quiet: o.Quiet = False,
) -> None:
    from ...jobs.files.outputs import Destination, Role
    from ...jobs.tasks import Resources
    from ...jobs.windows.job import WindowJob
    from ...api.calls import read_options, stacked_layout, thread_count, write_options
    from ...jobs.run import Call, run

    op = operation_named(context.command.name)
    settings = Settings.parse(
        op,
        kernel=kernel,
        stride=stride,
        padding=padding,
        dilation=dilation,
        ceil=ceil,
        pad_mode=pad_mode,
        size=size,
        whole=whole,
        layout=stacked_layout(layout, stack),
        like=like,
        out_layout=out_layout,
        axes=axes,
        indices=indices,
        **context.obj,
    )
    planner.check(settings)
    settings.require_values()
    call = Call(
        inputs=inputs,
        stack=stack,
        output=output,
        format_name=format_name,
        recursive=recursive,
        include=include,
        overwrite=overwrite,
        skip_existing=skip_existing,
        cluster=cluster,
        as_json=as_json,
        report=report,
        preview=preview,
        quiet=quiet,
    )
    reading = read_options(op, key, palette, max_memory, settings.layout, spacing, raw)
    writing = write_options(quality, reading.budget, compress, chunks, zarr_format)
    resources = Resources(reading, writing, thread_count(jobs), dry_run)
    where = None
    if indices == "-":
        raise UsageError("--indices cannot write to standard output", "give it an .npy file or a folder")
    if indices:
        where = Destination.parse("--indices", indices, Role.INDICES, call.if_exists)
        where = replace(where, kind=where.kind or NPY)
    run(call, resources, lambda values: WindowJob(settings, values, where))


COMMANDS = [
    Command(
        op.name,
        pool,
        "Pool",
        op.examples,
        op.summary,
        hidden=[name for name in OWN_FLAGS if name not in op.own_flags],
        groups=(o.CellRules, o.Arithmetic),
    )
    for op in OPERATIONS.values()
]
