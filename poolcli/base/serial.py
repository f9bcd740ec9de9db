"""Typed answers as JSON. The fields of a dataclass are its keys."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import field, fields, is_dataclass
from enum import Enum
from typing import Any, ClassVar, TypeAlias

Json: TypeAlias = "bool | int | float | str | Sequence[Json] | Mapping[str, Json] | None"
JsonObject: TypeAlias = dict[str, Json]


def optional() -> Any:
    """A field whose key is left out while it is None."""
    return field(default=None, metadata={"optional": True})


def inline() -> Any:
    """A field whose own keys stand among those of its owner."""
    return field(default=None, metadata={"inline": True})


class Inlining:
    """Makes the keys of a dataclass's inline fields its attributes, as they are keys of its JSON."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    def __getattr__(self, name: str) -> Any:
        for declared in fields(self):
            inner = vars(self).get(declared.name) if declared.metadata.get("inline") else None
            if isinstance(inner, dict) and name in inner:
                return inner[name]
            if is_dataclass(inner) and not name.startswith("_") and hasattr(inner, name):
                return getattr(inner, name)
        raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")


def to_json(answer: Any) -> JsonObject:
    """The keys of a dataclass or a dict."""
    if isinstance(answer, dict):
        return {key: _value(value) for key, value in answer.items()}
    keys: JsonObject = {}
    for declared in fields(answer):
        value = getattr(answer, declared.name)
        if declared.metadata and value is None:
            continue
        if declared.metadata.get("inline"):
            keys |= to_json(value)
        else:
            keys[declared.name] = _value(value)
    return keys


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
