"""Reading the keywords that calls on arrays and on files share."""

from collections.abc import Mapping
from typing import Any

from ..base import notation
from ..base.errors import UsageError
from ..engine import backend
from ..engine.threads import usable_cores
from ..planning.fields import keywords_of


def settings_in(keywords: Mapping[str, Any], *owners: type) -> dict[str, Any]:
    """The keywords that these classes of settings take."""
    names = {"global_"}.union(*map(keywords_of, owners))
    given = {name: value for name, value in keywords.items() if name in names}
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
