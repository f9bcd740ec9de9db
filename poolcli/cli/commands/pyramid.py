"""The `pyramid` command."""

from typing import Annotated

import typer

from ...planning.pyramids import PYRAMID_OPERATIONS, PyramidSettings
from .. import options as o
from . import Command

_Output = Annotated[
    str | None,
    o.option(
        "-o",
        "--output",
        metavar="PATH",
        text="A folder, x.zarr for OME-Zarr, or x.tif for OME-TIFF or, from a raster, Cloud Optimized GeoTIFF.",
    ),
]
_Op = Annotated[
    str | None,
    o.option(
        "--op",
        metavar="OP",
        text="avg, mode, max, min, sum or median. Default: avg, or mode if the file declares labels.",
        values=PYRAMID_OPERATIONS,
    ),
]
_Levels = Annotated[
    str | None,
    o.option("--levels", metavar="N", text="The number of levels, with the input. Default: down to 256 cells a side."),
]
_Step = Annotated[
    str | None,
    o.option(
        "-k",
        "--kernel",
        metavar="SIZE",
        text="The factor by which each level shrinks, such as 2x2x2. Default: 2x2, "
        "and Z too where that makes voxels nearer to cubes.",
    ),
]
_Labels = Annotated[
    list[str] | None,
    o.option("--labels", metavar="PATH", text="A label image to add to OME-Zarr, or a folder of them. Repeatable."),
]


def pyramid(
    context: typer.Context,
    inputs: o.Inputs,
    output: _Output = None,
    op: _Op = None,
    levels: _Levels = None,
    kernel: _Step = None,
    labels: _Labels = None,
    layout: o.Layout = None,
    stack: o.Stack = None,
    spacing: o.Spacing = None,
    format_name: o.FormatName = None,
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
    """Build ever smaller levels of an image, so that a viewer can open it at any size.

    For --min-valid, the window of a level's cell is all of the input that it covers (for mode and median, all of the
    level before).
    """
    from ...jobs.pyramid.job import PyramidJob
    from ...jobs.tasks import Resources
    from ...api.calls import read_options, stacked_layout, thread_count, write_options
    from ...jobs.run import Call, run

    settings = PyramidSettings.parse(
        op,
        levels,
        kernel=kernel,
        layout=stacked_layout(layout, stack),
        **context.obj,
    )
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
    reading = read_options(settings.pooling.op, key, palette, max_memory, settings.pooling.layout, spacing, raw)
    writing = write_options(None, reading.budget, compress, chunks, zarr_format)
    resources = Resources(reading, writing, thread_count(jobs), dry_run)
    run(call, resources, lambda place: PyramidJob(settings, place, labels or (), reading))


COMMAND = Command(
    "pyramid",
    pyramid,
    "Pool",
    (
        "stack.ome.tif -o stack.zarr --labels nuclei.tif",
        "terrain.tif -o terrain-cog.tif",
        "slices/ --stack Z --spacing Z=2um,Y=0.5um,X=0.5um -o volume.zarr",
    ),
    groups=(o.CellRules,),
)
