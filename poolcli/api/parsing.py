"""Reading the keywords that calls on arrays and on files share."""

import os
from collections.abc import Mapping
from typing import Any

from ..base import notation
from ..base.errors import UsageError
from ..engine import backend
from ..engine.threads import usable_cores
from ..planning.fields import keywords_of

ARRAY = "an array"  # The name of weights that are no file.


def settings_in(keywords: Mapping[str, Any], *owners: type) -> dict[str, Any]:
    """The keywords that these classes of settings take."""
    names = {"global_"}.union(*map(keywords_of, owners))
    given = {name: value for name, value in keywords.items() if name in names}
    if (weights := given.get("weights")) is not None:
        given["weights"] = os.fspath(weights) if isinstance(weights, str | os.PathLike) else ARRAY
    if not isinstance(given.get("dtype"), str | None):
        import numpy as np

        try:
            given["dtype"] = np.dtype(given["dtype"]).name
        except TypeError as error:
            raise UsageError(str(error)) from None
    return given


def thread_count(keywords: Mapping[str, Any]) -> int:
    backend.current()  # A wrong POOLCLI_ENGINE is a wrong call, not a failure of each file.
    jobs = keywords.get("jobs")
    return usable_cores() if jobs in (None, "") else notation.integer("--jobs", jobs, least=1)


def tolerances(keywords: Mapping[str, Any]) -> tuple[float | None, float | None]:
    return notation.tolerance("--rtol", keywords.get("rtol")), notation.tolerance("--atol", keywords.get("atol"))
