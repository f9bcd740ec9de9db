"""The Typer app, with all its commands."""

from collections.abc import Iterable
from typing import Annotated

import typer

from .. import __version__
from ..base.errors import PoolError, UsageError, explain_failure, wants_traceback
from ..planning.operations import ALIASES
from . import building, short_help
from .commands import Command, check, explain, info, pyramid, roi, shape, translate, trials, windows, zonal
from .show import terminal

COMMANDS = {
    command.name: command
    for command in (
        *windows.COMMANDS,
        roi.COMMAND,
        zonal.COMMAND,
        pyramid.COMMAND,
        info.COMMAND,
        shape.COMMAND,
        check.COMMAND,
        *trials.COMMANDS,
        explain.COMMAND,
        translate.COMMAND,
    )
}
_OTHER_NAMES = ALIASES | dict.fromkeys(("crop", "roi-align"), roi.COMMAND.name)
_EXAMPLES = (
    "avg photo.png -k 2 -o half.png",
    "max x.npy -k 3 -s 2 -p 1 --like torch -o y.npy",
    "shape 1x3x224x224 -k 2",
)
_SUMMARY = "Pool images and arrays, with any framework's exact numbers."


def _command_name(typed: str) -> str:
    name = typed.lower().replace("_", "-")
    return _OTHER_NAMES.get(name, name)


def _show_version(is_wanted: bool) -> None:
    if is_wanted:
        from ..engine import backend

        print(f"poolcli {__version__} (engine: {backend.description()})")
        raise typer.Exit


def _show_short_help(is_wanted: bool) -> None:
    if is_wanted:
        short_help.of_program(_SUMMARY, COMMANDS.values(), _EXAMPLES)
        raise typer.Exit


def _root(
    _version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_show_version, is_eager=True, help="Show the version and the engine in use."
        ),
    ] = False,
    _help: Annotated[
        bool, typer.Option("-h", callback=_show_short_help, is_eager=True, help="Show the commands on one screen.")
    ] = False,
) -> None:
    pass


def build_app(commands: Iterable[Command]) -> typer.Typer:
    app = typer.Typer(
        cls=building.Root,
        callback=_root,
        context_settings={"token_normalize_func": _command_name},
        help=_SUMMARY,
        epilog=building.epilog(_EXAMPLES),
        no_args_is_help=True,
        pretty_exceptions_enable=False,
    )
    for command in commands:
        building.add_command(app, command)
    return app


def run(words: list[str]) -> int:
    """Run one command line, and turn its outcome into an exit status."""
    # Typer inspects every option of the commands that it is given, so a call that names one gets only that.
    named = COMMANDS.get(_command_name(words[0])) if words else None
    try:
        if named:
            build_app([named])([named.name, *words[1:]], prog_name="poolcli")
        else:
            build_app(COMMANDS.values())(words, prog_name="poolcli")
    except SystemExit as stop:
        return stop.code if isinstance(stop.code, int) else 0
    except KeyboardInterrupt:
        return 130
    except Exception as error:
        if wants_traceback(error):
            raise
        if isinstance(error, PoolError) and error.records:  # Each input's failure was shown as it happened.
            return 1
        terminal.error(explain_failure(error))
        return named.error_status if named and not isinstance(error, UsageError) else 2
    return 0
