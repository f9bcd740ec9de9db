"""A module for each command. Its function calls the library and shows the outcome.

Each of its parameters is a flag, or a group of them, as `api/keywords.py` and its kin declare those.
"""

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Annotated, Any, NamedTuple, TypedDict

from ...base.errors import UsageError
from ...base.flags import REPORT, Flag
from ...planning.fields import flag


class Command(NamedTuple):
    name: str
    function: Callable[..., None]
    panel: str
    main_flags: Sequence[str]  # The keywords of those that -h shows.
    examples: Sequence[str]  # The words after the command's name.
    summary: str | None = None  # If it is not the function's docstring.
    hidden: Collection[str] = ()  # Flags of a shared function that this command refuses.
    reworded: Mapping[str, Mapping[str, Any]] = {}  # Shared flags, and the fields that differ for this command.
    error_status: int = 1  # As with diff, a command that gives a verdict keeps 1 for "no", and fails with 2.

    @property
    def help(self) -> str:
        return self.summary or inspect.getdoc(self.function) or ""


AsJson = Annotated[bool | None, Flag(None, "Print JSON, one object a line.", REPORT)]


class Display(TypedDict, total=False):
    json: AsJson
    quiet: Annotated[bool, Flag(None, "Print only warnings and errors.", REPORT, "-q")]


def require_none_with_model(keywords: Sequence[str]) -> None:
    """Refuse the flags of one layer, where the call names a model."""
    if keywords:
        raise UsageError(f"{flag(keywords[0])} does not go with a model, whose nodes have their own settings")
