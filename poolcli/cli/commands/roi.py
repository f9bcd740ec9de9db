"""The `roi` command."""

from typing import Annotated

from ...api.file_keywords import Boxes, Inputs, RoiFiles
from ...base.flags import Flag
from ..habits import require_no_output_among
from . import Command, Display

_Size = Annotated[
    str | None, Flag("SIZE", "Each result's height and width: 7, or 14x7. Default: each box's own pixels.")
]


def roi(inputs: Inputs, boxes: Boxes, size: _Size, keywords: RoiFiles, display: Display) -> None:
    """Cut boxes out, by ROI align or ROI pool, or at their own size.

    -o 'crops/{label}/{stem}_{index}.png' gives a folder for each class; {id} and {folder} are fields too.
    YOLO's class numbers become names if a classes.txt or data.yaml lies beside or above the labels.
    --report crops.csv ties each result to its box, label and file.
    """
    from ...api import files
    from ..show.reporting import Reporter

    require_no_output_among(inputs, keywords)
    files.roi(inputs, boxes, size, listener=Reporter(**display), **keywords)


COMMAND = Command(
    "roi",
    roi,
    "Pool",
    ("boxes", "box", "size", "reduce", "fit", "box_format", "margin", "like", "output"),
    (
        "x.npy --boxes boxes.csv --size 7 --like torch -o rois.npy",
        "photo.png --box 40,30,200,180 --size 64 -o crop.png",
        "images/ -r --boxes labels/ --box-format yolo --size 64",
        "images/ --boxes coco.json --size 64 --margin 10% -o 'crops/{label}/{stem}_{index}.png'",
    ),
)
