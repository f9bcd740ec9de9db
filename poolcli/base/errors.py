"""The errors and warnings that poolcli raises on purpose."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any


class PoolError(ValueError):
    """Input that cannot be pooled. The first line is the cause; later ones give details and a way out."""

    records: Sequence[Any] = ()  # If it ends a call on files, what became of each input.

    def __init__(self, *lines: str) -> None:
        self.lines = tuple(filter(None, lines))  # They name flags. `args` names keywords to a Python caller.
        super().__init__(*self.lines)

    def __str__(self) -> str:
        return "\n".join(self.args)

    def about(self, subject: object) -> "PoolError":
        """The same error, naming the file or layer that it concerns."""
        error = type(self)(f"{subject}: {self.lines[0]}", *self.lines[1:])
        error.__dict__ = vars(self) | vars(error)
        return error


class UsageError(PoolError):
    """A call that is wrong whatever the input holds."""


class MarkerTaken(Exception):
    """A valid result equals the marker of missing cells, so the work must start again with another."""


class PoolWarning(UserWarning):
    """A result was made, but it may not be what was meant, or may lack something that the input said."""


@contextmanager
def errors_about(subject: object) -> Iterator[None]:
    """Name a file or layer in the errors of a block, if there is one to name."""
    try:
        yield
    except PoolError as error:
        raise (error.about(subject) if subject else error) from None


def explain_failure(error: Exception) -> str:
    """Any exception as a message for the user."""
    if isinstance(error, MemoryError):
        return "there is not enough memory\nset --max-memory lower, or use fewer threads with -j"
    if isinstance(error, OSError) and error.strerror:
        cause = error.strerror[0].lower() + error.strerror[1:]
        name = os.fsdecode(error.filename) if error.filename else ""
        return f"{cause}: {name}" if name and ".poolcli-" not in name else cause
    if isinstance(error, OSError):  # NumPy reports a short write as an OSError without a reason.
        return f"reading or writing failed: {error}\ncheck that the disk has room"
    if isinstance(error, PoolError):
        return "\n".join(error.lines)
    return f"unexpected {type(error).__name__}: {error}\nthis is a fault in poolcli; POOLCLI_DEBUG=1 shows where"


def wants_traceback(error: Exception) -> bool:
    return bool(os.environ.get("POOLCLI_DEBUG")) and not isinstance(error, PoolError | OSError | MemoryError)


def listed(words: Iterable[object], conjunction: str = "or") -> str:
    """Join words as a sentence would: `a, b or c`."""
    *first, last = map(str, words)
    return f"{', '.join(first)} {conjunction} {last}" if first else last


def some_of(words: Sequence[object], most: int) -> str:
    """The first words of a list that may be long."""
    shown = ", ".join(map(str, words[:most]))
    return f"{shown}, ..." if len(words) > most else shown


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def suggestion(word: str, choices: Sequence[str], likeness: float = 0.6) -> str:
    """The way out for a value that is not one of the choices."""
    from difflib import get_close_matches

    by_lower = {choice.lower(): choice for choice in choices}
    swapped = [choice for choice in by_lower if sorted(choice) == sorted(word.lower())]
    near = swapped or get_close_matches(word.lower(), by_lower, 1, likeness)
    options = f"choose {listed(choices)}"
    return f"did you mean {by_lower[near[0]]}? Otherwise {options}" if near else options
