"""The options for boxes, which `roi` and `check` share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from ..base.errors import UsageError
from ..planning.regions import BOX_FORMATS, METHODS, REDUCTIONS, box_format_named
from . import options as o

if TYPE_CHECKING:
    from ..boxes import model

_BOX_FILES, _SAMPLING = "Box files", "Sampling"

Boxes = Annotated[
    str | None,
    o.option(
        "--boxes", metavar="PATH", text="A box file (CSV, .npy, JSON, COCO, YOLO, VOC) or a folder of label files."
    ),
]
Box = Annotated[list[str] | None, o.option("--box", metavar="X1,Y1,X2,Y2", text="One box. Repeat it for more.")]
BoxFormat = Annotated[
    str | None,
    o.option(
        "--box-format", metavar="NAME", text="xyxy (default), xywh, cxcywh, yolo or yolo-polygon.", values=BOX_FORMATS
    ),
]
Fractions = Annotated[
    bool, o.switch("--fractions", text="The coordinates are shares of the input's width and height.", panel=_BOX_FILES)
]
Columns = Annotated[
    str | None,
    o.option(
        "--columns",
        metavar="NAMES",
        text="Name the columns of a table without a header: label,score,cx,cy,w,h.",
        panel=_BOX_FILES,
    ),
]
Margin = Annotated[
    str | None,
    o.option("--margin", metavar="N|N%", text="Grow each box on every side, by pixels or by a share of its size."),
]
Method = Annotated[
    str | None,
    o.option(
        "--method",
        metavar="NAME",
        text="align (default) interpolates; pool takes the max of whole pixels.",
        panel=_SAMPLING,
        values=METHODS,
    ),
]
Reduce = Annotated[
    str | None,
    o.option(
        "--reduce", metavar="OP", text="avg (default) or max of a bin's samples.", panel=_SAMPLING, values=REDUCTIONS
    ),
]
SpatialScale = Annotated[
    str | None,
    o.option(
        "--spatial-scale",
        metavar="F",
        text="Multiply the boxes by F, such as 0.25 for a map a quarter the size.",
        panel=_SAMPLING,
    ),
]
SamplingRatio = Annotated[
    str | None,
    o.option("--sampling-ratio", metavar="N", text="Samples per bin and axis. Default: 0, adaptive.", panel=_SAMPLING),
]
Aligned = Annotated[
    bool | None,
    o.switch(
        "--aligned/--no-aligned",
        text="Take coordinates as pixel edges, which suits crops of pictures. Default: pixel centres.",
    ),
]


def boxes_from(
    path: str | None, typed: list[str] | None, box_format: str | None, fractions: bool, columns: str | None
) -> "tuple[Path | model.Boxes, model.BoxOptions]":
    from ..boxes.library import typed_boxes
    from ..boxes.model import BoxOptions

    if bool(path) == bool(typed):
        raise UsageError("roi takes its boxes from one of --boxes FILE and --box X1,Y1,X2,Y2")
    names = [name.strip() for name in columns.split(",")] if columns else ()
    options = BoxOptions(box_format_named(box_format), fractions, names)
    return Path(path) if path else typed_boxes(typed or (), options), options
