"""Every option, declared once. Values stay text here: the library parses them, as it does for Python callers."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from ..formats.catalog import FORMATS
from ..geometry import dtypes, layout
from ..geometry.dialects import DIALECTS
from ..geometry.regions import BOX_FORMATS, METHODS, REDUCTIONS
from ..geometry.settings import ALPHA_RULES, NAN_RULES, OPS, PAD_MODES, ROUNDINGS

WINDOWS, AXES, VALUES, REGIONS = "More windows", "Layout", "Values", "Sampling"
FILES, BATCH, REPORT, QUESTIONS = "Files", "Batches and large data", "Report", "Questions"


class Option(NamedTuple):
    flags: tuple[str, ...]  # An argument has none. A switch with an opposite is written `--on/--off`.
    metavar: str  # A switch has none.
    help: str
    panel: str | None
    values: Sequence[str]  # For shell completion.
    many: bool

    @property
    def default(self) -> Any:
        return None if self.metavar or "/" in self.flags[0] else False


OPTIONS: dict[str, Option] = {}


def _declare(
    name: str,
    flags: str,
    metavar: str,
    text: str,
    panel: str | None = None,
    values: Sequence[str] = (),
    many: bool = False,
) -> None:
    OPTIONS[name] = Option(tuple(flags.split()), metavar, text, panel, values, many)


_declare("inputs", "", "INPUT...", "Files, folders or patterns; - reads standard input.", many=True)
_declare("dims", "", "DIMS", "A shape such as 1x3x224x224 or '(None, 224, 224, 3)', or a file.", many=True)
_declare("before", "", "INPUT", "The array or picture that went into the layer.")
_declare("after", "", "OUTPUT", "The one that came out.")
_declare("operation", "", "OP", "max, avg, lp, min or sum.")

_declare(
    "kernel", "-k --kernel", "SIZE", "The window: 3, or per axis as HxW or ZxHxW. Only three values pool a stack's Z."
)
_declare("stride", "-s --stride", "SIZE", "The step between windows. Default: the kernel.")
_declare(
    "padding",
    "-p --padding",
    "PAD",
    "1, 1x2, 0:1x0:1 (before:after), valid, same or same-lower.",
    None,
    ("valid", "same", "same-lower"),
)
_declare("output", "-o --output", "PATH", "A file, a folder (default: pooled/), or - to print or pipe.")
_declare("like", "--like", "NAME", f"Give a framework's numbers: {', '.join(DIALECTS)}.", None, tuple(DIALECTS))
_declare(
    "like_or_all",
    "--like",
    "NAME",
    f"A framework's rules, or all side by side: {', '.join(DIALECTS)}, all.",
    None,
    (*DIALECTS, "all"),
)

_declare("dilation", "-d --dilation", "SIZE", "The step between a window's cells.", WINDOWS)
_declare("ceil", "--ceil", "", "Keep a partial last window.", WINDOWS)
_declare(
    "pad_mode",
    "--pad-mode",
    "MODE",
    "What padding holds: ignore or zero. Default: zero for avg with numeric padding.",
    WINDOWS,
    PAD_MODES,
)
_declare("size", "--size", "SIZE", "Adaptive windows that give this size, such as 7x7.", WINDOWS)
_declare("whole", "--global", "", "One window over each whole axis.", WINDOWS)

_declare(
    "layout",
    "--layout",
    "AXES",
    "The input's axes: NCHW, NHWC, HWC, DHW, TZCYX, channels_first...",
    AXES,
    layout.COMMON,
)
_declare("out_layout", "--out-layout", "AXES", "Transpose the result to these axes.", AXES, layout.COMMON)
_declare("axes", "--axes", "AXES", "The axes to pool: --global --axes Z is a projection.", AXES)

_declare("divisor", "--divisor", "N", "Divide each sum by N, not by the count.", VALUES)
_declare("norm", "--norm", "P", "The p of the norm; inf is allowed. Default: 2.", VALUES)
_declare("indices", "--indices", "PATH", "Also write where each value came from (.npy, or a folder).", VALUES)
_declare("dtype", "--dtype", "TYPE", "The result's type; float32 gives unrounded means.", VALUES, dtypes.NAMES)
_declare("round", "--round", "RULE", "even (default), away, up, floor or trunc.", VALUES, ROUNDINGS)
_declare("nan", "--nan", "RULE", "propagate (default) or ignore.", VALUES, NAN_RULES)
_declare(
    "nodata", "--nodata", "V", "Leave V out of every window. Default: a GeoTIFF's own; none turns that off.", VALUES
)
_declare(
    "alpha",
    "--alpha",
    "RULE",
    "weight colours by alpha (default for pictures), or pool it as a channel.",
    VALUES,
    ALPHA_RULES,
)
_declare("quant_scale", "--quant-scale", "S", "The scale of quantized integers.", VALUES)
_declare("zero_point", "--zero-point", "Z", "Their zero point.", VALUES)

_declare("boxes", "--boxes", "PATH", "A box file (CSV, .npy, JSON, COCO, YOLO, VOC) or a folder of label files.")
_declare("box", "--box", "X1,Y1,X2,Y2", "One box. Repeat it for more.", many=True)
_declare("roi_size", "--size", "SIZE", "Each result's height and width: 7, or 14x7.")
_declare("box_format", "--box-format", "NAME", "xyxy (default), xywh, cxcywh or yolo.", None, BOX_FORMATS)
_declare(
    "method", "--method", "NAME", "align (default) interpolates; pool takes the max of whole pixels.", REGIONS, METHODS
)
_declare("reduce", "--reduce", "OP", "avg (default) or max of a bin's samples.", REGIONS, REDUCTIONS)
_declare(
    "spatial_scale", "--spatial-scale", "F", "Multiplies the boxes, as 0.25 for a map a quarter the size.", REGIONS
)
_declare("sampling_ratio", "--sampling-ratio", "N", "Samples per bin and axis. Default: 0, adaptive.", REGIONS)
_declare(
    "aligned",
    "--aligned/--no-aligned",
    "",
    "Take coordinates as pixel edges, which crops of pictures want. Default: off.",
    REGIONS,
)

_declare(
    "format",
    "--format",
    "NAME",
    "The format in a folder or pipe: png, tif, npy, csv, zarr... Default: the input's, if lossless.",
    FILES,
    tuple(FORMATS),
)
_declare("quality", "--quality", "1-100", "For JPEG, AVIF and lossy WebP.", FILES)
_declare("key", "--key", "NAME", "The array in an .npz or Zarr group, or the series of a TIFF.", FILES)
_declare(
    "palette",
    "--palette",
    "RULE",
    "index pools a palette's indices (default for mode); expand, its colours.",
    FILES,
    ("index", "expand"),
)

_declare("recursive", "-r --recursive", "", "Descend into subfolders.", BATCH)
_declare(
    "include", "--include", "GLOB", "Select a folder's files by pattern, not by suffix. Repeatable.", BATCH, many=True
)
_declare("overwrite", "--overwrite", "", "Replace results that exist in the folder.", BATCH)
_declare("skip_existing", "--skip-existing", "", "Keep results that exist, and do the rest.", BATCH)
_declare("dry_run", "--dry-run", "", "Report what would be done, and write nothing.", BATCH)
_declare("jobs", "-j --jobs", "N", "Threads. Default: the usable cores.", BATCH)
_declare("max_memory", "--max-memory", "SIZE", "The memory budget, such as 2GB. Default: half the machine's.", BATCH)
_declare("cluster", "--cluster", "ADDRESS", "Run on a Dask scheduler, or start one with local.", BATCH, ("local",))

_declare("json", "--json", "", "Print JSON, one object a line.", REPORT)
_declare("report", "--report", "FILE", "Save the records as .jsonl, .json or .csv.", REPORT)
_declare("preview", "--preview", "FILE.png", "Draw the first input and its result side by side.", REPORT)
_declare("quiet", "-q --quiet", "", "Print only warnings and errors.", REPORT)

_declare("op", "--op", "OP", "The operation. Default: max.", None, OPS)
_declare(
    "layer",
    "--layer",
    "LAYER",
    "One layer of a chain, such as 'conv k=7 s=2 p=3 c=64'. Repeat it.",
    QUESTIONS,
    many=True,
)
_declare("to", "--to", "SIZE", "List settings that give this size.", QUESTIONS)
_declare("draw", "--draw", "", "Draw the windows, padding and dropped cells.", QUESTIONS)

_declare("expected_op", "--op", "OP", "The operation that you expected.", None, OPS)
_declare("rtol", "--rtol", "F", "Relative tolerance. Default: 1e-5 for float32, 0 for integers.")
_declare("atol", "--atol", "F", "Absolute tolerance. Default: by the size of the data.")

_declare("source", "--from --like", "NAME", f"The layer's framework: {', '.join(DIALECTS)}.", None, tuple(DIALECTS))
_declare("target", "--to", "NAME", "torch, tensorflow or onnx.", None, ("torch", "tensorflow", "onnx"))
_declare("shape", "--shape", "DIMS", "The input's shape in the source framework, where the code depends on it.")
