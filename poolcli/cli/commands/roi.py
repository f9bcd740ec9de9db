"""The `roi` command."""

from typing import Annotated

from ...planning.regions import RoiSettings
from .. import box_options as b
from .. import options as o
from . import Command

_Size = Annotated[str | None, o.option("--size", metavar="SIZE", text="Each result's height and width: 7, or 14x7.")]


def roi(
    inputs: o.Inputs,
    boxes: b.Boxes = None,
    box: b.Box = None,
    size: _Size = None,
    box_format: b.BoxFormat = None,
    margin: b.Margin = None,
    fractions: b.Fractions = False,
    columns: b.Columns = None,
    output: o.Output = None,
    like: o.Like = None,
    method: b.Method = None,
    reduce: b.Reduce = None,
    spatial_scale: b.SpatialScale = None,
    sampling_ratio: b.SamplingRatio = None,
    aligned: b.Aligned = None,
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
    """Cut boxes to one size, by ROI align or ROI pool.

    -o 'crops/{label}/{stem}_{index}.png' gives a folder for each class; {id} and {folder} are fields too.
    YOLO's class numbers become names if a classes.txt lies beside or above the labels.
    --report crops.csv ties each result to its box, label and file.
    """
    from ...jobs.roi.job import RoiJob
    from ...jobs.tasks import Resources
    from ...api.calls import read_options, stacked_layout, thread_count, write_options
    from ...jobs.run import Call, run

    settings = RoiSettings.parse(
        size=size,
        like=like,
        method=method,
        reduce=reduce,
        spatial_scale=spatial_scale,
        sampling_ratio=sampling_ratio,
        aligned=aligned,
        margin=margin,
        layout=stacked_layout(layout, stack),
        out_layout=out_layout,
        dtype=dtype,
        round=rounding,
        nodata=nodata,
        alpha=alpha,
    )
    source, options = b.boxes_from(boxes, box, box_format, fractions, columns)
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
    reading = read_options(None, key, palette, max_memory, settings.layout, spacing, raw)
    writing = write_options(quality, reading.budget, compress, chunks, zarr_format)
    resources = Resources(reading, writing, thread_count(jobs), dry_run)
    run(call, resources, lambda crops: RoiJob(settings, crops, source, options, reading.budget))


COMMAND = Command(
    "roi",
    roi,
    "Pool",
    (
        "x.npy --boxes boxes.csv --size 7 --like torch -o rois.npy",
        "photo.png --box 40,30,200,180 --size 64 --aligned -o crop.png",
        "images/ -r --boxes labels/ --box-format yolo --size 64 --aligned",
        "images/ --boxes coco.json --size 64 --aligned --margin 10% -o 'crops/{label}/{stem}_{index}.png'",
    ),
)
