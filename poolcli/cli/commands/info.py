"""The `info` command."""

import tempfile
from pathlib import Path

import typer

from ...base.errors import PoolError, listed
from .. import options as o
from . import Command


def info(
    inputs: o.Inputs,
    raw: o.Raw = None,
    key: o.Key = None,
    palette: o.Palette = None,
    recursive: o.Recursive = False,
    include: o.Include = None,
    as_json: o.AsJson = False,
) -> None:
    """Show how a file will be read: its axes, spacing, missing cells and channels."""
    from ...jobs.files.inputs import Selection
    from ...jobs.inspecting import inspect
    from ...api.calls import read_options
    from ..show.info import show_info
    from ..show.reporting import left_out

    reading, has_failed = read_options(None, key, palette, None, raw=raw), False
    with tempfile.TemporaryDirectory(prefix="poolcli-") as scratch:
        selection = Selection(recursive, include or ()).gather(inputs, Path(scratch), reading)
        if not selection.inputs:
            raise PoolError(f"no input was found in {listed(inputs, 'and')}", *left_out(selection))
        for item in selection.inputs:
            found = inspect(item, reading)
            show_info(found, as_json)
            has_failed |= found.error is not None
    if has_failed:
        raise typer.Exit(1)


COMMAND = Command("info", info, "Ask", ("stack.ome.tif", "rasters/ -r --json", "climate.zarr --key rain"))
