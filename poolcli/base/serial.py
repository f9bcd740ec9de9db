"""Typed answers as JSON. The fields of a dataclass are its keys."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import field, fields, is_dataclass
from enum import Enum
from typing import Any, TypeAlias

Json: TypeAlias = "bool | int | float | str | Sequence[Json] | Mapping[str, Json] | None"
JsonObject: TypeAlias = dict[str, Json]


def optional() -> Any:
    """A field whose key is left out while it is None."""
    return field(default=None, metadata={"optional": True})


def inline() -> Any:
    """A field whose own keys stand among those of its owner."""
    return field(default=None, metadata={"inline": True})


def to_json(answer: Any) -> JsonObject:
    """The keys of a dataclass or a dict."""
    if isinstance(answer, dict):
        return {key: _value(value) for key, value in answer.items()}
    found: JsonObject = {}
    for declared in fields(answer):
        value = getattr(answer, declared.name)
        if declared.metadata and value is None:
            continue
        if declared.metadata.get("inline"):
            found |= to_json(value)
        else:
            found[declared.name] = _value(value)
    return found


def _value(value: Any) -> Json:
    if isinstance(value, Enum):
        return _value(value.value)
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)  # JSON has no spelling of its own for these.
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if is_dataclass(value) or isinstance(value, dict):
        return to_json(value)
    return [_value(item) for item in value]
