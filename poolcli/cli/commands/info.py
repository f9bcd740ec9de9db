"""The `info` command."""

from ...api.file_keywords import Inputs, Selecting
from . import AsJson, Command


def info(inputs: Inputs, keywords: Selecting, json: AsJson) -> None:
    """Show a file's axes, spacing, missing cells and channels."""
    from ...api import files
    from ..show.info import InfoPrinter

    files.info(inputs, listener=InfoPrinter(bool(json)), **keywords)


COMMAND = Command(
    "info",
    info,
    "Ask",
    ("key", "recursive", "json"),
    ("stack.ome.tif", "rasters/ -r --json", "climate.zarr --key rain"),
)
