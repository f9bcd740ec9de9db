"""The Typer app, built from the tables of commands and options. It gives help, completion and usage errors."""

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from typing import Annotated, Any

import typer

from .commands import COMMANDS
from .options import OPTIONS

Run = Callable[[str, dict[str, Any]], int]

_ABOUT = "Pool images and arrays, with any framework's exact numbers."
_EXAMPLES = (
    "avg photo.png -k 2 -o half.png",
    "max x.npy -k 3 -s 2 -p 1 --like torch -o y.npy",
    "shape 1x3x224x224 -k 2",
)


def _epilog(examples: Sequence[str]) -> str:
    return "\n\n".join(["Examples:", "\n".join(f"poolcli {example}" for example in examples)])


def _parameter(name: str) -> inspect.Parameter:
    option = OPTIONS[name]
    make = partial(inspect.Parameter, name, inspect.Parameter.KEYWORD_ONLY)
    # A blank metavar keeps the help from showing a switch as if it took a <bool>.
    shown: dict[str, Any] = {"metavar": option.metavar or " ", "help": option.help, "show_default": False}
    kind: Any = list[str] if option.many else str if option.metavar else bool
    if not option.flags:
        return make(annotation=Annotated[kind, typer.Argument(**shown)])

    def complete(incomplete: str) -> list[str]:
        return [value for value in option.values if value.lower().startswith(incomplete.lower())]

    info = typer.Option(
        *option.flags, rich_help_panel=option.panel, autocompletion=complete if option.values else None, **shown
    )
    kind = kind | None if option.default is None else kind
    return make(annotation=Annotated[kind, info], default=option.default)


def _command(run: Run, name: str, options: Sequence[str]) -> Callable[..., None]:
    def command(**values: Any) -> None:
        raise typer.Exit(run(name, values))

    parameters = list(map(_parameter, options))
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command


def build_app(run: Run, version: Callable[[], str], only: str | None = None) -> typer.Typer:
    """Typer inspects every option at each start, so a call that names its command gets `only` that one."""
    app = typer.Typer(
        help=_ABOUT,
        epilog=_epilog(_EXAMPLES),
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )

    def show_version(wanted: bool) -> None:
        if wanted:
            print(version())
            raise typer.Exit

    option = typer.Option(
        "--version", callback=show_version, is_eager=True, help="Show the version and the engine in use."
    )

    @app.callback()
    def root(_: Annotated[bool, option] = False) -> None:
        pass

    for name, command in COMMANDS.items():
        if only in (None, name):
            register = app.command(
                name, help=command.summary, epilog=_epilog(command.examples), rich_help_panel=command.panel
            )
            register(_command(run, name, command.options.split()))
    return app
