"""Axes by name, as in `-k time=4` and `--axes lat,lon`."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from ..base.errors import PoolError, UsageError, listed
from . import layout as layouts
from .fields import flag

PER_AXIS = ("kernel", "size", "resolution", "stride", "dilation", "padding")


def by_name(keyword: str, value: Any) -> dict[str, Any] | None:
    if isinstance(value, Mapping):
        pairs = [(str(name), size) for name, size in value.items()]
    elif isinstance(value, str) and "=" in value:
        pairs = [(name.strip(), size) for name, _, size in (entry.rpartition("=") for entry in value.split(","))]
    else:
        return None
    sizes = dict(pairs)
    if not sizes or "" in sizes or len(sizes) < len(pairs):
        raise UsageError(f"{flag(keyword)} cannot be {value!r}", "name each axis once, as in lat=4,lon=4")
    return sizes


def separated(given: Mapping[str, Any]) -> dict[str, Any]:
    """Keywords whose `names` list the pooled axes, if those are named, and whose values follow that order."""
    named = {key: found for key in PER_AXIS if (found := by_name(key, given.get(key)))}
    if not named:
        return {**given, **_axes(given["axes"])} if given.get("axes") is not None else dict(given)
    window = named.get("kernel") or named.get("size") or named.get("resolution")
    if not window or given.get("axes"):
        raise UsageError("with axes by name, --kernel or --size names all that are pooled", "leave --axes out")
    result = {**given, "names": tuple(window)}
    for key, values in named.items():
        if extra := values.keys() - window.keys():
            raise UsageError(f"{flag(key)} names the axis {min(extra)}, which is not pooled")
        usual = window if key == "stride" else dict.fromkeys(window, 0 if key == "padding" else 1)
        result[key] = [values.get(name, usual[name]) for name in window]
    return result


def _axes(value: Any) -> dict[str, Any]:
    """A word such as `lat` could be a name or three letters. Only the input can tell."""
    words = re.split(r"\s*,\s*", value.strip()) if isinstance(value, str) else list(map(str, value))
    if not all(words) or len(set(words)) < len(words) or set("".join(words)) <= set(layouts.LETTERS):
        return {}
    try:
        return {"axes": layouts.parse_axes("--axes", words), "names": tuple(words)}
    except UsageError:
        return {"axes": None, "names": tuple(words)}


def position(name: str, layout: str, declared: Sequence[str | None]) -> int:
    """The axis that has this name in the input, or else this letter in its layout."""
    if name in declared:
        return declared.index(name)
    if len(name) == 1:
        letter = name.upper()
        axis = max(layouts.find(layout, letter), layouts.spacing_roles(layout).find(layouts.spacing_roles(letter)))
        if axis >= 0:
            return axis
    axes = listed([known or letter for known, letter in zip(declared or layout, layout, strict=True)], "and")
    raise PoolError(f"the input has no axis {name}", f"its axes are {axes}")


def worth_pooling(sizes: Mapping[str, int]) -> list[str]:
    """Of some axes that make no map, the time, or else the last two. A short one is most often a list of corners."""
    names = [name for name, size in sizes.items() if size > 4] or [name for name, size in sizes.items() if size > 1]
    letters = layouts.letters_for(names, needs_plane=False) or ""
    return [names[letters.index("T")]] if "T" in letters else names[-2:]


def example(names: Sequence[str]) -> str:
    return "-k " + ",".join(f"{name}=2" for name in names)
