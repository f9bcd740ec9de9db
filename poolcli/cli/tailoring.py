"""The few ways in which our commands differ from those that Typer would build."""

from collections.abc import Sequence
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup

from .commands import Command
from .options import AXES


def _keep_text(parameter: Any) -> None:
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


def _adjusted(parameters: list[Any]) -> list[Any]:
    for parameter in parameters:
        _keep_text(parameter)
        if parameter.name == "help":
            parameter.metavar = " "  # Or else the help would show it as if it took a <bool>.
    return parameters


def _options_of(groups: Sequence[type]) -> list[Any]:
    """Typer reads the fields of a named tuple as it reads the parameters of a function."""
    options: list[Any] = []
    for group in groups:
        app = typer.Typer(add_completion=False)
        app.command()(group)
        options += typer.main.get_command(app).params
    return options


class Root(TyperGroup):
    def get_params(self, context: Any) -> list[Any]:
        return _adjusted(super().get_params(context))


def tailored(command: Command) -> type[TyperCommand]:
    class Tailored(TyperCommand):
        """Adds the groups of options, hides those that are refused, and moves down those that are seldom needed."""

        def __init__(self, **settings: Any) -> None:
            super().__init__(**settings)
            self._grouped = _options_of(command.groups)
            # The help shows its panels in the order of their first options.
            panels = [getattr(parameter, "rich_help_panel", None) for parameter in self.params]
            place = panels.index(AXES) + 1 if AXES in panels else len(panels)
            self.params[place:place] = self._grouped
            for parameter in self.params:
                if parameter.name in command.hidden:
                    parameter.hidden = True  # type: ignore[attr-defined]
                if panel := command.rarer.get(parameter.name or ""):
                    parameter.rich_help_panel = panel  # type: ignore[attr-defined]

        def get_params(self, context: Any) -> list[Any]:
            return _adjusted(super().get_params(context))

        def invoke(self, context: Any) -> Any:
            context.obj = {option.name: context.params.pop(option.name) for option in self._grouped}
            return super().invoke(context)

    return Tailored
