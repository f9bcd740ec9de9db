"""Dataclasses that never change, and that are quick to define.

`dataclass(frozen=True)` compiles six methods for each class, which made up a tenth of a command's start-up. Here only
`__init__` is compiled, and mypy is what forbids changes.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from operator import attrgetter
from typing import Any, TypeVar, dataclass_transform

T = TypeVar("T")


def _shown(self: Any) -> str:
    shown = (f"{own.name}={getattr(self, own.name)!r}" for own in fields(self) if own.repr)
    return f"{type(self).__qualname__}({', '.join(shown)})"


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def frozen(*, kw_only: bool = False) -> Callable[[type[T]], type[T]]:
    def define(cls: type[T]) -> type[T]:
        made: Any = dataclass(eq=False, repr=False, kw_only=kw_only)(cls)
        key = attrgetter("__class__", *(own.name for own in fields(made) if own.compare))
        made.__eq__ = lambda self, other: key(self) == key(other) if type(other) is type(self) else NotImplemented
        made.__hash__ = lambda self: hash(key(self))
        made.__repr__ = vars(cls).get("__repr__", _shown)
        return cls

    return define
