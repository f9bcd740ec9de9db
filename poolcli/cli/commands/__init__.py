"""A module for each command. Its function parses, calls and reports, and imports heavy modules only as it runs."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple


class Command(NamedTuple):
    name: str
    function: Callable[..., None]
    panel: str
    examples: Sequence[str]  # The words after the command's name.
    summary: str | None = None  # If it is not the function's docstring.
    hidden: Sequence[str] = ()  # Parameters of a shared function that this command refuses.
    rarer: Mapping[str, str] = {}  # Options that this command seldom needs, and the help panel that each moves to.
    # Named tuples of further options. The function finds their values in `context.obj`, by name.
    groups: Sequence[type] = ()
    error_status: int = 1  # As with diff, a command that gives a verdict keeps 1 for "no", and fails with 2.
