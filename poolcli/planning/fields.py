"""Declaring a setting: a field of a dataclass, with the parser that reads it from a flag or a keyword."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import field, fields
from functools import partial
from typing import Any

from ..base.errors import UsageError
from ..base.notation import choice, number

Parser = Callable[[str, Any], Any]  # Gets the flag, and a value as it was typed or passed in Python.


def flag(name: str) -> str:
    return "--" + name.removesuffix("_").replace("_", "-")


def setting(
    parser: Parser, default: object = None, *, as_given: bool = False, only_for: Sequence[str] = (), if_absent: str = ""
) -> Any:
    """A field that mirrors a flag.

    With `as_given`, reducers use the value as it is. It then goes into the record, and plans that differ in it
    count as different. `only_for` names the operations that take it, if not all do. `if_absent` makes it required by
    those, and is the hint on how to give it.
    """
    metadata = {"parser": parser, "as_given": as_given, "only_for": only_for, "if_absent": if_absent}
    return field(default=default, metadata=metadata)


def keywords_of(owner: type) -> set[str]:
    return {declared.name for declared in fields(owner) if declared.metadata}


def parse_fields(owner: type, given: Mapping[str, object]) -> Any:
    """Keywords for a dataclass of settings: the values that are given, each read by its field's parser."""
    parsers = {declared.name: declared.metadata["parser"] for declared in fields(owner) if declared.metadata}
    return {name: parsers[name](flag(name), value) for name, value in given.items() if value is not None}


def switch(_: str, value: object) -> bool:
    return bool(value)


def one_of(choices: Sequence[str], aliases: Mapping[str, str] | None = None) -> Parser:
    return partial(choice, choices=choices, aliases=aliases)


def share_of(whole: int) -> Parser:
    """A number from 0 to `whole`, which may be written as a percentage of it."""

    def parse(what: str, value: Any) -> float:
        is_percentage = isinstance(value, str) and value.endswith("%")
        share = number(what, value[:-1]) / (100 // whole) if is_percentage else number(what, value)
        if not 0 <= share <= whole:
            raise UsageError(f"{what} must be from 0 to {whole}, not {value}")
        return share

    return parse
