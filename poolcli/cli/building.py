"""Making a Typer app of the commands. Typer does all the parsing."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Annotated, Any, is_typeddict

import typer
from typer.core import TyperCommand, TyperGroup

from ..api.synonyms import SYNONYMS, our_way
from ..base.errors import UsageError
from ..base.flags import PANELS, Flag, flag_of, flags_of
from ..planning import fields
from . import habits, short_help, typer_patch
from .commands import Command


def _flags(command: Command) -> dict[str, Flag]:
    """A command's flags by their keywords, in the order of the help."""
    flags: dict[str, Flag] = {}
    for name, parameter in inspect.signature(command.function).parameters.items():
        annotation = parameter.annotation
        flags |= flags_of(annotation) if is_typeddict(annotation) else {name: flag_of(annotation)}
    flags |= {name: flags[name]._replace(**changes) for name, changes in command.reworded.items()}
    return dict(sorted(flags.items(), key=lambda item: PANELS.index(item[1].panel)))


def _completions(flag: Flag) -> Callable[[str], list[str]]:
    def complete(incomplete: str) -> list[str]:
        return [value for value in flag.values if value.lower().startswith(incomplete.lower())]

    return complete


def _parameter(keyword: str, flag: Flag, is_hidden: bool) -> inspect.Parameter:
    """A flag as Typer finds it in a function's signature. Values stay text, since the library parses them."""
    value_type: Any = str if flag.metavar else bool
    if flag.repeats:
        value_type = list[str]
    declare = partial(inspect.Parameter, keyword, inspect.Parameter.KEYWORD_ONLY)
    if flag.is_argument:
        return declare(
            annotation=Annotated[value_type, typer.Argument(metavar=flag.metavar, help=flag.help, show_default=False)]
        )
    name = fields.flag(keyword)
    option = typer.Option(
        None,
        f"{name}/--no-{name[2:]}" if flag.has_negative else name,
        *filter(None, [flag.alias]),
        metavar=flag.metavar,
        help=flag.help,
        rich_help_panel=flag.panel or None,
        autocompletion=_completions(flag) if flag.values else None,
        show_default=False,
        hidden=is_hidden,
    )
    return declare(annotation=value_type, default=option)


def _short_help_option(show: Callable[[], None]) -> inspect.Parameter:
    def callback(is_wanted: bool) -> None:
        if is_wanted:
            show()
            raise typer.Exit

    option = typer.Option(None, "-h", help="Show the main flags on one screen.", callback=callback, is_eager=True)
    return inspect.Parameter("h", inspect.Parameter.KEYWORD_ONLY, annotation=bool, default=option)


def _flat_function(command: Command, flags: Mapping[str, Flag]) -> Callable[..., None]:
    """A function with a parameter for each flag. It calls the command's own with each group as one dict."""

    def flat(**values: Any) -> None:
        given = {name: value for name, value in values.items() if value is not None}
        arguments: dict[str, Any] = {}
        for name, parameter in inspect.signature(command.function).parameters.items():
            if is_typeddict(parameter.annotation):
                keys = parameter.annotation.__annotations__
                arguments[name] = {key: value for key, value in given.items() if key in keys}
            else:
                arguments[name] = given.get(name)
        command.function(**arguments)

    parameters = [_parameter(keyword, flag, keyword in command.hidden) for keyword, flag in flags.items()]
    parameters.append(_short_help_option(partial(short_help.of_command, command, flags)))
    vars(flat)["__signature__"] = inspect.Signature(parameters)
    return flat


def _patched(parameters: list[Any]) -> list[Any]:
    for parameter in parameters:
        typer_patch.keep_text(parameter)
        typer_patch.hide_type(parameter)
    return parameters


class Root(TyperGroup):
    def get_params(self, context: Any) -> list[Any]:
        return _patched(super().get_params(context))


class _Subcommand(TyperCommand):
    def get_params(self, context: Any) -> list[Any]:
        return _patched(super().get_params(context))

    def collect_usage_pieces(self, context: Any) -> list[str]:
        return [*(each.metavar or "" for each in self.params if each.param_type_name == "argument"), "[OPTIONS]"]

    def parse_args(self, context: Any, words: list[str]) -> list[str]:
        habits.require_bare_switch(words)
        try:
            return super().parse_args(context, words)
        except Exception as error:  # The class of this error lies in another module in each release of Typer.
            unknown = getattr(error, "option_name", "") if hasattr(error, "possibilities") else ""
            shown = {each.name for each in self.params if not getattr(each, "hidden", False)}
            advice = our_way(unknown.lstrip("-").removeprefix("no-").replace("-", "_"), shown)
            if advice:
                raise UsageError(f"there is no flag {unknown}", advice) from None
            raise


def _our_name(flags: Mapping[str, Flag], typed: str) -> str:
    """The name of a flag without its dashes, for one that may have underscores or be a framework's word."""
    name = typed.replace("_", "-")
    negation = "no-" if name.startswith("no-") else ""
    keyword = SYNONYMS.get(name.removeprefix(negation).replace("-", "_"), "")
    return negation + fields.flag(keyword).removeprefix("--") if keyword in flags else name


def epilog(examples: Iterable[str]) -> str:
    return "Examples:\n\n" + "\n".join(f"poolcli {example}" for example in examples)


def add_command(app: typer.Typer, command: Command) -> None:
    flags = _flags(command)
    app.command(
        command.name,
        cls=_Subcommand,
        context_settings={"token_normalize_func": partial(_our_name, flags)},
        help=command.help,
        epilog=epilog(f"{command.name} {example}" for example in command.examples),
        rich_help_panel=command.panel,
    )(_flat_function(command, flags))
