"""The options that several commands share. Values stay text here: the library parses them, as for Python callers."""

from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

import typer

from ..base import dtypes
from ..base.notation import PADDING_WORDS
from ..formats.catalog import COMPRESSIONS, FORMATS
from ..planning import layout
from ..planning.frameworks.dialects import DIALECTS
from ..planning.operations import ACCUMULATORS
from ..planning.settings import ACTIVATIONS, ALPHA_RULES, NAN_RULES, PAD_MODES, ROUNDINGS

WINDOWS, AXES, VALUES = "More windows", "Layout", "Values"
FILES, BATCH, REPORT = "Files", "Batches and large data", "Report"
STACK_AXES = ("Z", "T", "C", "N")
PALETTE_RULES = ("index", "expand")


def argument(metavar: str, text: str) -> Any:
    return typer.Argument(metavar=metavar, help=text, show_default=False)


def option(*flags: str, metavar: str, text: str, panel: str | None = None, values: Sequence[str] = ()) -> Any:
    """An option that takes a value. The shell completes it from `values`."""

    def complete(incomplete: str) -> list[str]:
        return [value for value in values if value.lower().startswith(incomplete.lower())]

    return typer.Option(
        *flags,
        metavar=metavar,
        help=text,
        rich_help_panel=panel,
        autocompletion=complete if values else None,
        show_default=False,
    )


def switch(*flags: str, text: str, panel: str | None = None) -> Any:
    # A blank metavar keeps the help from showing a switch as if it took a <bool>.
    return option(*flags, metavar=" ", text=text, panel=panel)


Inputs = Annotated[list[str], argument("INPUT...", "Files, folders or patterns; - reads standard input.")]
Output = Annotated[
    str | None,
    option("-o", "--output", metavar="PATH", text="A file, a folder (default: pooled/), or - to print or pipe."),
]
Like = Annotated[
    str | None,
    option(
        "--like", metavar="NAME", text=f"Give a framework's numbers: {', '.join(DIALECTS)}.", values=tuple(DIALECTS)
    ),
]

Kernel = Annotated[
    str | None,
    option(
        "-k",
        "--kernel",
        metavar="SIZE",
        text="The window: 3, or per axis as HxW or ZxHxW. A stack's Z is pooled only if you give three values.",
    ),
]
Stride = Annotated[
    str | None, option("-s", "--stride", metavar="SIZE", text="The step between windows. Default: the kernel.")
]
Padding = Annotated[
    str | None,
    option(
        "-p",
        "--padding",
        metavar="PAD",
        text="1, 1x2, 0:1x0:1 (before:after), valid, same or same-lower.",
        values=PADDING_WORDS,
    ),
]
Dilation = Annotated[
    str | None, option("-d", "--dilation", metavar="SIZE", text="The step between a window's taps.", panel=WINDOWS)
]
Ceil = Annotated[bool, switch("--ceil", text="Keep a partial last window.", panel=WINDOWS)]
PadMode = Annotated[
    str | None,
    option(
        "--pad-mode",
        metavar="MODE",
        text="What padding holds: ignore or zero. Default: zero for avg with numeric padding.",
        panel=WINDOWS,
        values=PAD_MODES,
    ),
]
Size = Annotated[
    str | None,
    option("--size", metavar="SIZE", text="Adaptive windows that give this size, such as 7x7.", panel=WINDOWS),
]
Whole = Annotated[bool, switch("--global", text="One window over each whole axis.", panel=WINDOWS)]

Layout = Annotated[
    str | None,
    option(
        "--layout",
        metavar="AXES",
        text="The input's axes: NCHW, NHWC, HWC, DHW, TZCYX, channels_first...",
        panel=AXES,
        values=layout.COMMON,
    ),
]
OutLayout = Annotated[
    str | None,
    option(
        "--out-layout", metavar="AXES", text="Transpose the result to these axes.", panel=AXES, values=layout.COMMON
    ),
]
Axes = Annotated[
    str | None,
    option("--axes", metavar="AXES", text="The axes to pool: --global --axes Z is a projection.", panel=AXES),
]

Divisor = Annotated[
    str | None, option("--divisor", metavar="N", text="Divide each sum by N, not by the count.", panel=VALUES)
]
Norm = Annotated[
    str | None, option("--norm", metavar="P", text="The p of the norm; inf is allowed. Default: 2.", panel=VALUES)
]
Percent = Annotated[str | None, option("--percent", metavar="P", text="The percentile, from 0 to 100.")]
MinValid = Annotated[
    str | None,
    option(
        "--min-valid",
        metavar="F",
        text="Mark a window as missing if less than this share of its cells is valid, such as 0.5.",
        panel=VALUES,
    ),
]
Dtype = Annotated[
    str | None,
    option(
        "--dtype",
        metavar="TYPE",
        text="The result's type; float32 gives unrounded means.",
        panel=VALUES,
        values=(*dtypes.NAMES, dtypes.BFLOAT16),
    ),
]
Rounding = Annotated[
    str | None,
    option("--round", metavar="RULE", text="even (default), away, up, floor or trunc.", panel=VALUES, values=ROUNDINGS),
]
Nan = Annotated[
    str | None, option("--nan", metavar="RULE", text="propagate (default) or ignore.", panel=VALUES, values=NAN_RULES)
]
Nodata = Annotated[
    str | None,
    option(
        "--nodata",
        metavar="V",
        text="Leave cells of value V out. Default: the file's nodata. 'none' ignores that and any mask.",
        panel=VALUES,
    ),
]
Alpha = Annotated[
    str | None,
    option(
        "--alpha",
        metavar="RULE",
        text="weight (default for avg) weights colours by alpha; channel pools alpha like the others.",
        panel=VALUES,
        values=ALPHA_RULES,
    ),
]
QuantScale = Annotated[
    str | None, option("--quant-scale", metavar="S", text="The scale of quantized integers.", panel=VALUES)
]
ZeroPoint = Annotated[
    str | None, option("--zero-point", metavar="Z", text="The zero point of quantized integers.", panel=VALUES)
]

Activation = Annotated[
    str | None,
    option(
        "--activation",
        metavar="NAME",
        text="Clamp the results: relu, relu6 or relu_n1_to_1.",
        panel=VALUES,
        values=tuple(ACTIVATIONS),
    ),
]
Accumulator = Annotated[
    str | None,
    option(
        "--accumulator",
        metavar="TYPE",
        text="Let sums overflow as they would in int16, saturating-int16, float16...",
        panel=VALUES,
        values=ACCUMULATORS,
    ),
]


class CellRules(NamedTuple):
    """A group of options: how cells count, and what type the results have. Each name is that of a setting."""

    dtype: Dtype = None
    round: Rounding = None
    nodata: Nodata = None
    nan: Nan = None
    min_valid: MinValid = None
    alpha: Alpha = None


class Arithmetic(NamedTuple):
    """A group of options for single poolings, which pyramids do not take."""

    percent: Percent = None
    divisor: Divisor = None
    norm: Norm = None
    quant_scale: QuantScale = None
    zero_point: ZeroPoint = None
    activation: Activation = None
    accumulator: Accumulator = None


Raw = Annotated[
    str | None,
    option("--raw", metavar="DIMS:TYPE", text="What a .bin, .raw or .hex input holds: 1x14x14x16:int8.", panel=FILES),
]

FormatName = Annotated[
    str | None,
    option(
        "--format",
        metavar="NAME",
        text="The format in a folder or pipe: png, tif, ome.tif, npy, csv, zarr... Default: the input's, if lossless.",
        panel=FILES,
        values=tuple(FORMATS),
    ),
]
Quality = Annotated[
    str | None, option("--quality", metavar="1-100", text="For JPEG, AVIF and lossy WebP.", panel=FILES)
]
Key = Annotated[
    str | None,
    option(
        "--key",
        metavar="NAME",
        text="The array in an .npz, safetensors file or Zarr group, or the series of a TIFF.",
        panel=FILES,
    ),
]
Palette = Annotated[
    str | None,
    option(
        "--palette",
        metavar="RULE",
        text="index pools a palette's indices (default for mode); expand pools the colours that they stand for.",
        panel=FILES,
        values=PALETTE_RULES,
    ),
]

Stack = Annotated[
    str | None,
    option(
        "--stack",
        metavar="AXIS",
        text="Take the inputs as one array on a new first axis, Z, T, C or N, in the order of their names.",
        panel=AXES,
        values=STACK_AXES,
    ),
]
Spacing = Annotated[
    str | None,
    option("--spacing", metavar="STEPS", text="The size of the input's cells: Z=2um,Y=0.5um,X=0.5um.", panel=AXES),
]
Compress = Annotated[
    str | None,
    option(
        "--compress",
        metavar="NAME",
        text="none, deflate, lzw, zstd or lz4, as the format allows.",
        panel=FILES,
        values=COMPRESSIONS,
    ),
]
Chunks = Annotated[
    str | None, option("--chunks", metavar="SIZE", text="The Zarr chunk or TIFF tile: 256, or 64x128x128.", panel=FILES)
]
ZarrFormat = Annotated[
    str | None,
    option(
        "--zarr-format",
        metavar="2|3",
        text="Version 2 gives OME-Zarr 0.4, and version 3 gives 0.5.",
        panel=FILES,
        values=("2", "3"),
    ),
]

Recursive = Annotated[bool, switch("-r", "--recursive", text="Descend into subfolders.", panel=BATCH)]
Include = Annotated[
    list[str] | None,
    option(
        "--include", metavar="GLOB", text="Select a folder's files by pattern, not by suffix. Repeatable.", panel=BATCH
    ),
]
Overwrite = Annotated[bool, switch("--overwrite", text="Replace results that exist in the folder.", panel=BATCH)]
SkipExisting = Annotated[bool, switch("--skip-existing", text="Keep results that exist, and do the rest.", panel=BATCH)]
DryRun = Annotated[bool, switch("--dry-run", text="Report what would be done, and write nothing.", panel=BATCH)]
Jobs = Annotated[
    str | None, option("-j", "--jobs", metavar="N", text="Threads. Default: the usable cores.", panel=BATCH)
]
MaxMemory = Annotated[
    str | None,
    option(
        "--max-memory", metavar="SIZE", text="The memory budget, such as 2GB. Default: half the machine's.", panel=BATCH
    ),
]
Cluster = Annotated[
    str | None,
    option(
        "--cluster",
        metavar="ADDRESS",
        text="Run on a Dask scheduler, or start one with local.",
        panel=BATCH,
        values=("local",),
    ),
]

AsJson = Annotated[bool, switch("--json", text="Print JSON, one object a line.", panel=REPORT)]
Report = Annotated[
    str | None, option("--report", metavar="FILE", text="Save the records as .jsonl, .json or .csv.", panel=REPORT)
]
Preview = Annotated[
    str | None,
    option("--preview", metavar="FILE.png", text="Draw the first input and its result side by side.", panel=REPORT),
]
Quiet = Annotated[bool, switch("-q", "--quiet", text="Print only warnings and errors.", panel=REPORT)]
