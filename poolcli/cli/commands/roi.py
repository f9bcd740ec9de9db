"""The `roi` command."""

from pathlib import Path
from typing import Annotated

from ...geometry import notation
from ...geometry.errors import UsageError
from ...geometry.regions import BOX_FORMATS, METHODS, REDUCTIONS, RoiSettings
from .. import options as o
from . import Command

_SAMPLING = "Sampling"

_Boxes = Annotated[
    str | None,
    o.option(
        "--boxes", metavar="PATH", text="A box file (CSV, .npy, JSON, COCO, YOLO, VOC) or a folder of label files."
    ),
]
_Box = Annotated[list[str] | None, o.option("--box", metavar="X1,Y1,X2,Y2", text="One box. Repeat it for more.")]
_Size = Annotated[str | None, o.option("--size", metavar="SIZE", text="Each result's height and width: 7, or 14x7.")]
_BoxFormat = Annotated[
    str | None,
    o.option(
        "--box-format", metavar="NAME", text="xyxy (default), xywh, cxcywh, yolo or yolo-polygon.", values=BOX_FORMATS
    ),
]
_Fractions = Annotated[
    bool, o.switch("--fractions", text="The coordinates are shares of the input's width and height.")
]
_Columns = Annotated[
    str | None,
    o.option("--columns", metavar="NAMES", text="Name the columns of a table without a header: label,score,cx,cy,w,h."),
]
_Method = Annotated[
    str | None,
    o.option(
        "--method",
        metavar="NAME",
        text="align (default) interpolates; pool takes the max of whole pixels.",
        panel=_SAMPLING,
        values=METHODS,
    ),
]
_Reduce = Annotated[
    str | None,
    o.option(
        "--reduce", metavar="OP", text="avg (default) or max of a bin's samples.", panel=_SAMPLING, values=REDUCTIONS
    ),
]
_SpatialScale = Annotated[
    str | None,
    o.option(
        "--spatial-scale",
        metavar="F",
        text="Multiplies the boxes, as 0.25 for a map a quarter the size.",
        panel=_SAMPLING,
    ),
]
_SamplingRatio = Annotated[
    str | None,
    o.option("--sampling-ratio", metavar="N", text="Samples per bin and axis. Default: 0, adaptive.", panel=_SAMPLING),
]
_Aligned = Annotated[
    bool | None,
    o.switch(
        "--aligned/--no-aligned",
        text="Take coordinates as pixel edges, which crops of pictures want. Default: off.",
        panel=_SAMPLING,
    ),
]


def roi(
    inputs: o.Inputs,
    boxes: _Boxes = None,
    box: _Box = None,
    size: _Size = None,
    box_format: _BoxFormat = None,
    fractions: _Fractions = False,
    columns: _Columns = None,
    output: o.Output = None,
    like: o.Like = None,
    method: _Method = None,
    reduce: _Reduce = None,
    spatial_scale: _SpatialScale = None,
    sampling_ratio: _SamplingRatio = None,
    aligned: _Aligned = None,
    layout: o.Layout = None,
    out_layout: o.OutLayout = None,
    stack: o.Stack = None,
    spacing: o.Spacing = None,
    dtype: o.Dtype = None,
    rounding: o.Rounding = None,
    nodata: o.Nodata = None,
    alpha: o.Alpha = None,
    format_name: o.FormatName = None,
    quality: o.Quality = None,
    compress: o.Compress = None,
    chunks: o.Chunks = None,
    zarr_format: o.ZarrFormat = None,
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
    """Cut boxes to one size, by ROI align or ROI pool.

    --report crops.csv ties each result to its box, label and file.
    """
    from ...formats.boxes.library import typed_boxes
    from ...formats.boxes.model import BoxOptions
    from ...jobs.roi import RoiJob
    from ...jobs.tasks import Resources
    from ..resources import read_options, stacked_layout, thread_count, write_options
    from ..running import Call, run

    settings = RoiSettings.parse(
        size=size,
        like=like,
        method=method,
        reduce=reduce,
        spatial_scale=spatial_scale,
        sampling_ratio=sampling_ratio,
        aligned=aligned,
        layout=stacked_layout(layout, stack),
        out_layout=out_layout,
        dtype=dtype,
        round=rounding,
        nodata=nodata,
        alpha=alpha,
    )
    if bool(boxes) == bool(box):
        raise UsageError("roi takes its boxes from one of --boxes FILE and --box X1,Y1,X2,Y2")
    box_format = notation.choice("--box-format", box_format, BOX_FORMATS) if box_format else None
    options = BoxOptions(box_format, fractions, [name.strip() for name in columns.split(",")] if columns else ())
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
    reading = read_options(None, key, palette, max_memory, settings.layout, spacing)
    writing = write_options(quality, reading.budget, compress, chunks, zarr_format)
    resources = Resources(reading, writing, thread_count(jobs), dry_run)
    source = Path(boxes) if boxes else typed_boxes(box or (), options)
    run(call, resources, lambda crops: RoiJob(settings, crops, source, options, reading.budget))


COMMAND = Command(
    "roi",
    roi,
    "Pool",
    (
        "x.npy --boxes boxes.csv --size 7 --like torch -o rois.npy",
        "photo.png --box 40,30,200,180 --size 64 --aligned -o crop.png",
        "images/ -r --boxes labels/ --box-format yolo --size 64 --aligned",
    ),
)
