"""The keywords that say what is computed. The library parses their values, so each also takes the text of its flag."""

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any, TypeAlias, TypedDict

from ..base.flags import AXES, BATCH, BOXES, SAMPLING, VALUES, WINDOWS, Flag
from ..base.notation import PADDING_WORDS
from ..planning import layout
from ..planning.frameworks.dialects import DIALECTS
from ..planning.options import (
    LayerArithmetic,
    MissingCells,
    NanRule,
    Nodata,
    Number,
    Results,
    ValueKeywords,
    Weights,
)
from ..planning.settings import BOX_FORMATS, FITS, METHODS, PAD_MODES, REDUCTIONS

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

# An array, or a list with an array or a detector's dict for each image.
GivenBoxes: TypeAlias = "ArrayLike | Mapping[str, Any] | Sequence[ArrayLike | Mapping[str, Any]]"

Sizes = int | str | Sequence[int] | Mapping[str, int]  # A mapping goes by the names of the axes.

Kernel = Annotated[
    Sizes | None,
    Flag(
        "SIZE",
        "The window: 3, HxW, ZxHxW, or by name as time=4. A stack's Z is pooled only if you give three values.",
        alias="-k",
    ),
]
Spacing = Annotated[
    str | Mapping[str, Number] | None, Flag("STEPS", "The size of the input's cells: Z=2um,Y=0.5um,X=0.5um.", AXES)
]


class Windows(TypedDict, total=False):
    stride: Annotated[Sizes | None, Flag("SIZE", "The step between windows. Default: the kernel.", alias="-s")]
    padding: Annotated[
        Sizes | Sequence[Sequence[int]] | None,
        Flag("PAD", "1, 1x2, 0:1x0:1 (before:after), valid, same or same-lower.", alias="-p", values=PADDING_WORDS),
    ]
    dilation: Annotated[Sizes | None, Flag("SIZE", "The step between a window's taps.", WINDOWS, "-d")]
    ceil: Annotated[
        bool | None, Flag(None, "Keep a partial last window. Default: only on a map.", WINDOWS, has_negative=True)
    ]
    pad_mode: Annotated[
        str | None,
        Flag(
            "MODE",
            "What padding holds: ignore or zero. Default: zero for a bare array's avg with numeric padding.",
            WINDOWS,
            values=PAD_MODES,
        ),
    ]
    size: Annotated[Sizes | None, Flag("SIZE", "Adaptive windows that give this size, such as 7x7.", WINDOWS)]
    global_: Annotated[bool, Flag(None, "One window over each whole axis.", WINDOWS)]


class Framework(TypedDict, total=False):
    like: Annotated[
        str | None,
        Flag("NAME", f"Give a framework's exact numbers. It is one of {', '.join(DIALECTS)}.", values=tuple(DIALECTS)),
    ]


class InputLayout(TypedDict, total=False):
    layout: Annotated[
        str | None,
        Flag(
            "AXES",
            "The input's axes, such as NCHW, NHWC, HWC, NTC or TZCYX. Or say channels_first or channels_last.",
            AXES,
            values=layout.COMMON,
        ),
    ]


class Layouts(InputLayout, total=False):
    out_layout: Annotated[str | None, Flag("AXES", "Transpose the result to these axes.", AXES, values=layout.COMMON)]


class PooledAxes(TypedDict, total=False):
    axes: Annotated[
        str | Sequence[str] | None,
        Flag("AXES", "The axes to pool, by letter or name. --global --axes Z is a projection.", AXES),
    ]


class Threads(TypedDict, total=False):
    jobs: Annotated[int | str | None, Flag("N", "Threads. Default: the usable cores.", BATCH, "-j")]


class Pooling(Windows, Framework, Layouts, PooledAxes, Results, ValueKeywords, Threads, total=False):
    """All that a pooling with windows takes beside its kernel."""


class Shaping(TypedDict, total=False):
    """What changes the shape of a result, beside a layer's own settings."""

    max_side: Annotated[
        int | str | None, Flag("N", "Shrink the longest side to N, and keep the aspect. It never enlarges.", WINDOWS)
    ]
    squeeze: Annotated[bool, Flag(None, "Drop the pooled axes that have size 1.", AXES)]


class OutputShape(Pooling, Shaping, total=False):
    pass


class Resampling(Pooling, Shaping, total=False):
    """What no framework's layer has."""

    mean: Annotated[
        bool, Flag(None, "Give the generalized mean, GeM. The powers are averaged before the root.", VALUES)
    ]
    split_cells: Annotated[
        bool | None,
        Flag(
            None,
            "Divide a cell among the windows of --size that cover it. Default: not in a bare array.",
            WINDOWS,
            has_negative=True,
        ),
    ]
    resolution: Annotated[
        Number | Sequence[Number] | Mapping[str, Number] | None,
        Flag("SIZE", "The result's cell size: 90m, or Z=4um,Y=1um,X=1um. Cells are split where need be.", WINDOWS),
    ]
    grid: Annotated[
        "str | os.PathLike[str] | None", Flag("PATH", "Put the result on this file's grid, and split cells.", WINDOWS)
    ]
    cycle: Annotated[bool, Flag(None, "With -k time=month or the like, pool like periods of all years.", WINDOWS)]
    weights: Weights
    classes: Annotated[
        int | str | Sequence[int] | None, Flag("LIST", "The classes to give: 1,2,5. Default: all that occur.", VALUES)
    ]


class Coarsening(Resampling, total=False):
    op_for: Annotated[
        str | Sequence[str] | Mapping[str, str] | None,
        Flag("NAME=OP", "Another operation for one variable of a dataset: tp=sum. Repeatable.", VALUES, repeats=True),
    ]


Stats = Annotated[
    str | Sequence[str] | None,
    Flag("LIST", "Operations such as sum, p95 or shares. Default: count,avg,std,min,max."),
]


class Zonal(InputLayout, Nodata, NanRule, Threads, total=False):
    background: Annotated[int | str | None, Flag("N|none", "The label that gets no row. Default: 0.", VALUES)]
    axes: Annotated[str | None, Flag("AXES", "The axes that a row merges. Default: the spatial ones of the labels.")]
    weights: Weights
    percent: Annotated[Number | None, Flag("P", "The percentile, from 0 to 100.", VALUES)]
    norm: Annotated[Number | None, Flag("P", "The p of lp. Default: 2.", VALUES)]


class Pyramid(InputLayout, Results, MissingCells, Threads, total=False):
    levels: Annotated[
        int | str | None, Flag("N", "The number of levels, with the input. Default: down to 256 cells a side.")
    ]
    spacing: Spacing


class BoxPlacing(TypedDict, total=False):
    box_format: Annotated[
        str | None, Flag("NAME", "xyxy (default), xywh, cxcywh, yolo or yolo-polygon.", BOXES, values=BOX_FORMATS)
    ]
    fractions: Annotated[bool, Flag(None, "The coordinates are shares of the input's width and height.", BOXES)]
    columns: Annotated[
        str | Sequence[str] | None,
        Flag("NAMES", "Name the columns of a table without a header: label,score,cx,cy,w,h.", BOXES),
    ]
    margin: Annotated[
        Number | None, Flag("N|N%", "Grow each box on every side, by pixels or by a share of its size.", BOXES)
    ]
    spatial_scale: Annotated[
        Number, Flag("F", "Multiply the boxes by F, such as 0.25 for a map a quarter the size.", SAMPLING)
    ]


class Sampling(TypedDict, total=False):
    aligned: Annotated[
        bool | None,
        Flag(
            None,
            "Take coordinates as pixel edges, and not as their centres. Default: not in a bare array.",
            SAMPLING,
            has_negative=True,
        ),
    ]
    reduce: Annotated[
        str | None,
        Flag(
            "OP", "avg (default) or max of a bin's samples, or mode (default for labels).", SAMPLING, values=REDUCTIONS
        ),
    ]
    sampling_ratio: Annotated[int | str, Flag("N", "Samples per bin and axis. Default: 0, adaptive.", SAMPLING)]


class RoiMethod(Sampling, total=False):
    method: Annotated[
        str | None,
        Flag("NAME", "align (default) interpolates; pool takes the max of whole pixels.", SAMPLING, values=METHODS),
    ]


class Roi(Framework, Layouts, Results, BoxPlacing, Threads, total=False):
    """What ROI align and ROI pool both take."""

    fit: Annotated[
        str | None,
        Flag(
            "RULE",
            "stretch (default); square grows a box to the shape of --size; pad fills up with 0.",
            BOXES,
            values=FITS,
        ),
    ]


class Tolerances(TypedDict, total=False):
    rtol: Annotated[Number | None, Flag("F", "Relative tolerance. Default: what the order of additions can cause.")]
    atol: Annotated[Number | None, Flag("F", "Absolute tolerance. Default: scaled to the cells that were pooled.")]


class Check(Pooling, BoxPlacing, RoiMethod, Tolerances, total=False):
    """Those of windows, or with the operation `roi`, those of boxes."""


class Vectors(Pooling, total=False):
    """Here `dtype` is that of the input."""

    shape: Annotated[
        str | Sequence[int] | Sequence[str] | Sequence[Sequence[int]] | None,
        Flag("DIMS", "An input shape, such as 1x8x9x9. Repeatable. Default: many that are hard.", repeats=True),
    ]
    seed: Annotated[int | str | None, Flag("N", "Another seed gives other values. Default: 0.")]


class Layer(Windows, Framework, InputLayout, LayerArithmetic, total=False):
    """What a framework's pooling layer can say beside its kernel."""
