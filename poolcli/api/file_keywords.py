"""The keywords that say which files are read and written, and how."""

import os
from collections.abc import Sequence
from typing import Annotated, TypedDict

from ..base.flags import AXES, BATCH, BOXES, FILES, REPORT, VALUES, Flag
from ..formats.catalog import COMPRESSIONS, FORMATS
from ..planning import options
from . import keywords as k

STACK_AXES = ("Z", "T", "C", "N", "ZC", "TZC")
PALETTE_RULES = ("index", "expand")

PathLike = str | os.PathLike[str]
Inputs = Annotated[
    PathLike | Sequence[PathLike],
    Flag(
        "INPUT...",
        "Files, folders or patterns. FILE:KEY is one array, and - is standard input.",
        is_argument=True,
        repeats=True,
    ),
]
Boxes = Annotated[
    "PathLike | k.GivenBoxes | None",
    Flag("PATH", "A box file or a folder of them. It can be CSV, .npy, .npz, JSON, COCO, YOLO or VOC."),
]


class Reading(TypedDict, total=False):
    raw: Annotated[str | None, Flag("DIMS:TYPE", "What a .bin, .raw or .hex input holds: 1x14x14x16:int8.", FILES)]
    key: Annotated[
        str | int | None,
        Flag(
            "NAME",
            "Which array of a file. It may be a variable, a path in HDF5 or Zarr, a tensor, or a TIFF's series.",
            FILES,
        ),
    ]
    palette: Annotated[
        str | None,
        Flag(
            "RULE",
            "index pools a palette's indices (default for mode); expand pools the colours that they stand for.",
            FILES,
            values=PALETTE_RULES,
        ),
    ]


class Selecting(Reading, total=False):
    recursive: Annotated[bool, Flag(None, "Descend into subfolders.", BATCH, "-r")]
    include: Annotated[
        str | Sequence[str] | None,
        Flag("GLOB", "Select a folder's files by pattern, not by suffix. Repeatable.", BATCH, repeats=True),
    ]


class Machine(k.Threads, total=False):
    max_memory: Annotated[
        int | str | None, Flag("SIZE", "The memory budget, such as 2GB. Default: half the machine's.", BATCH)
    ]


class Replacing(TypedDict, total=False):
    overwrite: Annotated[bool, Flag(None, "Replace files that exist.", BATCH, "-f")]


class Running(k.InputLayout, Selecting, Machine, Replacing, total=False):
    """What every call that makes results takes."""

    output: Annotated[
        PathLike | None, Flag("PATH", "A file, a folder (default: pooled/), or - to print or pipe.", alias="-o")
    ]
    stack: Annotated[
        str | None,
        Flag(
            "AXIS",
            "Take the inputs as one array on a new first axis: Z, T, C or N. ZC goes by two numbers in their names.",
            AXES,
            values=STACK_AXES,
        ),
    ]
    keep_order: Annotated[
        bool, Flag(None, "Stack the files as they are given, even with a gap in their numbers.", AXES)
    ]
    spacing: k.Spacing
    dry_run: Annotated[bool, Flag(None, "Report what would be done, and write nothing.", BATCH)]
    cluster: Annotated[
        str | None, Flag("ADDRESS", "Run on a Dask scheduler, or start one with local.", BATCH, values=("local",))
    ]
    report: Annotated[PathLike | None, Flag("FILE", "Save the records as .jsonl, .json or .csv.", REPORT)]
    preview: Annotated[PathLike | None, Flag("FILE.png", "Draw the first input and its result side by side.", REPORT)]


class Writing(Running, total=False):
    format: Annotated[
        str | None,
        Flag(
            "NAME",
            "The format in a folder or pipe: png, tif, ome.tif, npy, csv, zarr... Default: the input's, if lossless.",
            FILES,
            values=tuple(FORMATS),
        ),
    ]
    compress: Annotated[
        str | None,
        Flag("NAME", "none, deflate, lzw, zstd, lz4, jpeg or webp, as the format allows.", FILES, values=COMPRESSIONS),
    ]
    chunks: Annotated[
        int | str | Sequence[int] | None, Flag("SIZE", "The Zarr chunk or TIFF tile: 256, or 64x128x128.", FILES)
    ]
    shards: Annotated[
        int | str | Sequence[int] | None, Flag("SIZE", "The Zarr shard, a file of many chunks: 1024.", FILES)
    ]
    zarr_format: Annotated[
        int | str | None,
        Flag("2|3", "Version 2 gives OME-Zarr 0.4, and version 3 gives 0.5.", FILES, values=("2", "3")),
    ]
    skip_existing: Annotated[bool, Flag(None, "Keep results that exist, and do the rest.", BATCH)]


class Lossy(TypedDict, total=False):
    quality: Annotated[int | str | None, Flag("1-100", "For JPEG, AVIF and lossy WebP.", FILES)]


class BoxReading(k.BoxPlacing, total=False):
    box: Annotated[str | Sequence[str] | None, Flag("X1,Y1,X2,Y2", "One box. Repeat it for more.", BOXES, repeats=True)]


class PoolFiles(k.Coarsening, Writing, Lossy, total=False):
    indices: Annotated[
        PathLike | None, Flag("PATH", "Also write where each value came from (.npy, or a folder).", VALUES)
    ]


class RoiFiles(k.Roi, k.RoiMethod, BoxReading, Writing, Lossy, total=False):
    min_score: Annotated[options.Number | None, Flag("F", "Leave out the boxes with a lower score.", BOXES)]
    min_size: Annotated[options.Number | None, Flag("N", "Leave out the boxes with a side of fewer pixels.", BOXES)]


class ZonalFiles(k.Zonal, Running, total=False):
    pass


class PyramidFiles(k.Pyramid, Writing, Lossy, total=False):
    labels: Annotated[
        PathLike | Sequence[PathLike] | None,
        Flag("PATH", "A label image to add to OME-Zarr, or a folder of them. Repeatable.", repeats=True),
    ]


class CheckFiles(k.Check, BoxReading, Reading, Machine, Replacing, total=False):
    boxes: Boxes
    indices: Annotated[PathLike | None, Flag("FILE", "Also check these indices of a max or min.", FILES)]
    output_key: Annotated[str | None, Flag("NAME", "The array in OUTPUT. Default: as --key.", FILES)]
    preview: Annotated[PathLike | None, Flag("FILE.png", "Draw a map of the errors.", REPORT)]


class ExplainFiles(
    k.Layer, k.PooledAxes, options.Rounding, options.NanRule, k.Tolerances, Reading, Machine, total=False
):
    pass


class Shape(k.Windows, k.Shaping, k.Framework, k.Layouts, k.PooledAxes, options.Activation, Reading, total=False):
    pass


VECTOR_FORMATS = ("bin", "hex", "npy", "h")


class VectorFiles(k.Vectors, Replacing, total=False):
    output: Annotated[PathLike | None, Flag("FOLDER", "Where the cases go.", alias="-o")]
    format: Annotated[str | None, Flag("NAME", "bin (default), hex, npy, or h for C.", FILES, values=VECTOR_FORMATS)]


class TrialFiles(VectorFiles, k.Tolerances, total=False):
    timeout: Annotated[options.Number | None, Flag("SECONDS", "How long one case may take. Default: 10.")]
