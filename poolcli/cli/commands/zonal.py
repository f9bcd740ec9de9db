"""The `zonal` command."""

from typing import Annotated

from ...api.file_keywords import Inputs, ZonalFiles
from ...api.keywords import Stats
from ...base.flags import Flag
from ..habits import require_no_output_among
from . import Command, Display

_Labels = Annotated[str | None, Flag("PATH", "A label image, or a folder with one for each input.")]


def zonal(inputs: Inputs, labels: _Labels, stats: Stats, keywords: ZonalFiles, display: Display) -> None:
    """Measure each label of a label image, and give a table."""
    from ...api import files
    from ..show.reporting import Reporter

    require_no_output_among(inputs, keywords)
    files.zonal(inputs, labels, stats, listener=Reporter(**display), **keywords)


COMMAND = Command(
    "zonal",
    zonal,
    "Pool",
    ("labels", "stats", "output", "background", "weights"),
    (
        "stack.ome.tif --labels nuclei.tif -o cells.csv",
        "terrain.tif --labels districts.tif --stats count,median,p95",
    ),
    reworded={"output": {"help": "A .csv or .tsv file for the table of all inputs. Default: print it."}},
)
