"""The `pyramid` command."""

from typing import Annotated

from ...api.file_keywords import Inputs, PyramidFiles
from ...base.flags import Flag
from ...planning.operations import PYRAMID_OPERATIONS
from ..habits import require_no_output_among
from . import Command, Display

_Op = Annotated[
    str | None,
    Flag(
        "OP",
        "avg, mode, max, min, sum or median. Default: avg, or mode if the file declares labels.",
        values=PYRAMID_OPERATIONS,
    ),
]
_Step = Annotated[
    str | None,
    Flag(
        "SIZE",
        "The factor by which each level shrinks, such as 2x2x2. Default: 2x2, "
        "and Z too where that makes voxels nearer to cubes.",
        alias="-k",
    ),
]
_OUTPUT = "A folder, x.zarr for OME-Zarr, or x.tif for OME-TIFF or, from a raster, Cloud Optimized GeoTIFF."


def pyramid(inputs: Inputs, op: _Op, kernel: _Step, keywords: PyramidFiles, display: Display) -> None:
    """Build ever smaller levels of an image, for viewers.

    For --min-valid, the window of a level's cell is all of the input that it covers (for mode and median, all of the
    level before).
    """
    from ...api import files
    from ..show.reporting import Reporter

    require_no_output_among(inputs, keywords)
    files.pyramid(inputs, op, kernel, listener=Reporter(**display), **keywords)


COMMAND = Command(
    "pyramid",
    pyramid,
    "Pool",
    ("output", "op", "levels", "kernel", "labels", "stack", "spacing"),
    (
        "stack.ome.tif -o stack.zarr --labels nuclei.tif",
        "terrain.tif -o terrain-cog.tif",
        "slices/ --stack Z --spacing Z=2um,Y=0.5um,X=0.5um -o volume.zarr",
    ),
    reworded={"output": {"help": _OUTPUT}},
)
