"""Calls that other programs have taught people, and that would do something else here."""

import os
import re
import shlex
from collections.abc import Sequence
from itertools import pairwise

from ..api.file_keywords import Inputs, Running
from ..base.errors import PoolError, UsageError
from ..base.keys import split_key

_CEIL_WITH_VALUE = re.compile(r"--ceil[-_]mode[= ](true|false|0|1)", re.IGNORECASE)


def require_bare_switch(words: Sequence[str]) -> None:
    """Frameworks give ceil_mode a value. Here it would be an input, and `False` would turn the switch on."""
    ours = words[: words.index("--")] if "--" in words else words
    for typed in (*ours, *map(" ".join, pairwise(ours))):
        if _CEIL_WITH_VALUE.fullmatch(typed):
            raise UsageError(f"{typed}: this flag takes no value", "give --ceil or --no-ceil")


def _may_be_input(word: str) -> bool:
    is_pattern = re.search(r"[*?[]", word) is not None
    return word == "-" or is_pattern or os.path.lexists(split_key(word).file)


def require_no_output_among(inputs: Inputs, keywords: Running) -> None:
    """`cp` and `convert` take their last name for the result. We would pool the first, and put it into pooled/."""
    if keywords.get("output") or not isinstance(inputs, list) or len(inputs) != 2:
        return
    last = str(inputs[-1])
    if not _may_be_input(last):
        raise PoolError(
            f"{last}: no such file or folder", f"if the result is to go there, write -o {shlex.quote(last)}"
        )
