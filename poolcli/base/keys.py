"""`FILE:KEY`, which names one array of a file wherever a file is read."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from .errors import PoolError, some_of


class Keyed(NamedTuple):
    file: str
    key: str | None = None


def split_key(word: str, exists: Callable[[str], bool] = os.path.lexists) -> Keyed:
    """The longest start of a word that is a file, and the key after it. Names and keys may both hold colons."""
    drive, _ = os.path.splitdrive(word)
    colons = [at for at in range(len(drive) + 1, len(word) - 1) if word[at] == ":"]
    if colons and not exists(word):
        for at in reversed(colons):
            if exists(word[:at]):
                return Keyed(word[:at], word[at + 1 :])
    return Keyed(word)


class KeyNeeded(PoolError):
    """A call must name one of the arrays of a file, or names one that it lacks."""

    keys: Sequence[str] = ()


@contextmanager
def without_key_flag(word: str) -> Iterator[None]:
    """For a file that --key does not reach, such as the weights. Its errors advise FILE:KEY instead."""
    try:
        yield
    except KeyNeeded as error:
        example = f"{split_key(word).file}:{error.keys[0]}"
        raise PoolError(error.lines[0], f"choose one as in {example}; it has {some_of(error.keys, 20)}") from None
