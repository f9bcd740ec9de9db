"""Reading the keywords that calls on arrays and on files share."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..base import notation
from ..base.errors import UsageError, errors_about
from ..base.keys import split_key, without_key_flag
from ..engine import backend
from ..engine.threads import usable_cores
from ..planning.fields import keywords_of
from ..planning.operations import Operation
from ..planning.places import TargetGrid
from ..planning.settings import Settings

ARRAY = "an array"  # The name of weights that are no file.


def _grid_in(name: str) -> TargetGrid:
    """The grid of a file, or of its largest map if it has several arrays."""
    from ..formats.protocol import Member, ReadOptions
    from ..jobs.tree import Form, open_tree
    from ..jobs.windows.regridding import target_grid

    file, key = split_key(name)
    if not os.path.exists(file):
        raise UsageError(f"--grid {name}: no such file")
    with errors_about(name), without_key_flag(name):
        tree = open_tree([Member(Path(file).absolute(), name, key)], ReadOptions(indices=True), {Form.DATASET})
    headers = [field.header for field in tree.fields]
    return target_grid(name, max(headers, key=lambda header: (bool(header.axes), header.nbytes)))


def settings_in(keywords: Mapping[str, Any], *owners: type) -> dict[str, Any]:
    """The keywords that these classes of settings take."""
    names = {"global_"}.union(*map(keywords_of, owners))
    given = {name: value for name, value in keywords.items() if name in names}
    if (weights := given.get("weights")) is not None:
        given["weights"] = os.fspath(weights) if isinstance(weights, str | os.PathLike) else ARRAY
    if given.get("grid") is not None:
        given["grid"] = _grid_in(os.fspath(given["grid"]))
    if not isinstance(given.get("dtype"), str | None):
        import numpy as np

        try:
            given["dtype"] = np.dtype(given["dtype"]).name
        except TypeError as error:
            raise UsageError(str(error)) from None
    return given


def window_settings(op: Operation, kernel: object, keywords: Mapping[str, Any]) -> Settings:
    return Settings.parse(op, kernel=kernel, **settings_in(keywords, Settings))


def thread_count(keywords: Mapping[str, Any]) -> int:
    backend.current()  # A wrong POOLCLI_ENGINE is a wrong call, not a failure of each file.
    jobs = keywords.get("jobs")
    return usable_cores() if jobs in (None, "") else notation.integer("--jobs", jobs, least=1)


def tolerances(keywords: Mapping[str, Any]) -> tuple[float | None, float | None]:
    return notation.tolerance("--rtol", keywords.get("rtol")), notation.tolerance("--atol", keywords.get("atol"))
