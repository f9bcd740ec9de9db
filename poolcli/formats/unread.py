"""What a reader meets beside the values: fields that it does not know, and free texts."""

import re
from collections.abc import Iterable
from dataclasses import replace

from ..base.errors import some_of
from .description import COMMENT, Description

_SIGNATURE = re.compile(
    r"(?i)$|creator:|lavc|apple ?mark|screenshot$|default$|.{0,20}(digital camera|dsc)$"
    r"|(file )?(created|written|generated|made|optimi[sz]ed|compressed|processed) (with|by)"
)


def named(names: Iterable[object], noun: str = "") -> tuple[str, ...]:
    """Some names as one phrase for a warning. Without names there is no phrase."""
    distinct = list(dict.fromkeys(str(name)[:60] for name in names))
    if not distinct:
        return ()
    what = f"the {noun}{'s' * (len(distinct) > 1)} " if noun else ""
    return (f"{what}{some_of(distinct, 8)}",)


def with_unread(meta: Description, names: Iterable[object], noun: str = "") -> Description:
    """Name what a reader met, and neither understands nor knows to be harmless."""
    unread = [f"{phrase} (not read)" for phrase in named(names, noun)]
    return replace(meta, lost=(*meta.lost, *unread)) if unread else meta


def as_comment(comment: str | bytes) -> dict[str, str]:
    """A file's only free text, unless that just says what wrote the file."""
    if is_signature(comment):
        return {}
    if isinstance(comment, str):
        return {COMMENT: comment}
    try:
        return {COMMENT: comment.decode().rstrip("\0")}
    except UnicodeDecodeError:
        return {COMMENT: comment.decode("latin-1").rstrip("\0")}


def is_signature(comment: str | bytes) -> bool:
    """Whether a free text only says what wrote the file."""
    text = comment.decode("latin-1") if isinstance(comment, bytes) else comment
    return bool(_SIGNATURE.match(text.strip("\0# \r\n")))
