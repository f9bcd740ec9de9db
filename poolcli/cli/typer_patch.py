"""The only place that reaches into Typer beyond its documented interface. pyproject.toml caps its version for that."""

from typing import Any


def keep_text(parameter: Any) -> None:
    """Hand on a parsed value as it is. Every option is text or a switch, so Typer has nothing to convert.

    To do even that, Typer would import pydantic, which takes longer than most poolings.
    """

    def process(context: Any, value: Any) -> Any:
        if value is None and not parameter.required:
            return None
        if isinstance(value, str | bool) and not parameter.callback:
            return value
        if isinstance(value, list | tuple) and value:
            return list(value)
        # Typer's own way calls any callback, and reports a missing argument.
        return type(parameter).process_value(parameter, context, value)

    parameter.process_value = process


def hide_type(parameter: Any) -> None:
    """Keep the help from showing Python's types, such as <bool> and <list[str]>."""
    if parameter.param_type_name == "argument" or parameter.is_flag:
        parameter.display_type_rich = lambda ctx: None
