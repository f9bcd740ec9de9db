"""Declaring a keyword together with its flag.

A keyword is a key of a TypedDict, annotated with a `Flag`. The Python functions take such groups as `**keywords`, and
the commands take the same groups as parameters, so that each is written only once.
"""

from typing import Any, NamedTuple

MAIN, QUESTIONS, BOXES, SAMPLING, WINDOWS = "", "Questions", "Boxes", "Sampling", "More windows"
AXES, VALUES, FILES, BATCH, REPORT = "Layout", "Values", "Files", "Batches and large data", "Report"
PANELS = (MAIN, QUESTIONS, WINDOWS, AXES, VALUES, BOXES, SAMPLING, FILES, BATCH, REPORT)  # The sections of the help.


class Flag(NamedTuple):
    """How a keyword is typed in the shell. Its own name there is the keyword's, with `-` for `_`."""

    metavar: str | None  # A switch has none.
    help: str  # Its first sentence is all that the short help shows.
    panel: str = MAIN
    alias: str | None = None  # Another name, such as -k.
    values: tuple[str, ...] = ()  # What the shell completes.
    repeats: bool = False
    has_negative: bool = False  # A switch that --no-... turns off.
    is_argument: bool = False  # It has no name, and is known by its place.


def flag_of(annotation: Any) -> Flag:
    (flag,) = annotation.__metadata__
    assert isinstance(flag, Flag)
    return flag


def flags_of(group: type) -> dict[str, Flag]:
    return {keyword: flag_of(annotation) for keyword, annotation in group.__annotations__.items()}
