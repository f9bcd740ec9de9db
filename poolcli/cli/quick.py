"""Reading a plain, correct call without Typer, which takes longer to load than most poolings take to run."""

from collections.abc import Sequence
from typing import Any

from .options import OPTIONS


def parse(names: Sequence[str], words: Sequence[str]) -> dict[str, Any] | None:
    """The values that Typer would give for a command with these options. None leaves the call to Typer."""
    arguments = [name for name in names if not OPTIONS[name].flags]
    values = {name: OPTIONS[name].default for name in names if name not in arguments}
    by_flag = {
        spelling: (name, not position)
        for name in values
        for flag in OPTIONS[name].flags
        for position, spelling in enumerate(flag.split("/"))
    }
    rest, loose = iter(words), []
    for word in rest:
        if word == "-" or not word.startswith("-"):
            loose.append(word)
            continue
        if word not in by_flag:
            return None
        name, is_on = by_flag[word]
        value = next(rest, None) if OPTIONS[name].metavar else is_on
        if value is None:
            return None
        values[name] = [*(values[name] or ()), value] if OPTIONS[name].many else value
    if OPTIONS[arguments[0]].many:
        return values | {arguments[0]: loose} if loose else None
    return values | dict(zip(arguments, loose, strict=True)) if len(loose) == len(arguments) else None
