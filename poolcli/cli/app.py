"""The entry point: builds the Typer app, and turns every ending into an exit status."""

import importlib
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Annotated, Any

import typer

from .. import __version__
from ..geometry.errors import PoolError, UsageError, explain_failure, wants_traceback
from . import terminal
from .commands import COMMANDS
from .options import with_options

_ABOUT = "Pool images and arrays, with any framework's exact numbers."
_EXAMPLES = (
    "avg photo.png -k 2 -o half.png",
    "max x.npy -k 3 -s 2 -p 1 --like torch -o y.npy",
    "shape 1x3x224x224 -k 2",
)


def _epilog(examples: Sequence[str]) -> str:
    return "\n\n".join(["Examples:", "\n".join(f"poolcli {example}" for example in examples)])


def _print_version(wanted: bool) -> None:
    if wanted:
        from ..engine import backend

        name = backend.current()
        why = "" if len(backend.available()) > 1 else "; no C++ compiler was found at install time"
        print(f"poolcli {__version__} (engine: {f'numpy{why}' if name == 'numpy' else f'compiled, {name}'})")
        raise typer.Exit


def _root(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Show the version and the engine in use."
        ),
    ] = False,
) -> None:
    pass


def _run(name: str, values: dict[str, Any]) -> int:
    module, function = COMMANDS[name].handler.split(":")
    try:
        status: int = getattr(importlib.import_module(f"{__package__}.{module}"), function)(name, values)
    except BrokenPipeError:
        raise
    except Exception as error:
        if wants_traceback(error):
            raise
        terminal.error(explain_failure(error))
        # As with diff, explain and translate keep 1 for "no answer".
        return 2 if isinstance(error, UsageError) or module == "porting" else 1
    return status


def build_app(only: str | None = None) -> typer.Typer:
    """Typer inspects every option at each start, so a call that names its command gets `only` that one."""
    app = typer.Typer(
        help=_ABOUT,
        epilog=_epilog(_EXAMPLES),
        no_args_is_help=True,
        add_completion=not only,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_root)
    for name, command in COMMANDS.items():
        if only in (None, name):
            function = with_options(partial(_run, name), command.options.split())
            app.command(name, help=command.summary, epilog=_epilog(command.examples), rich_help_panel=command.panel)(
                function
            )
    return app


@contextmanager
def _terminate_like_interrupt() -> Iterator[None]:
    """A scheduler's SIGTERM cleans up as Ctrl-C does."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command line and give its exit status. It can be called many times in one process."""
    words = list(sys.argv[1:] if arguments is None else arguments)
    # OpenBLAS would start threads as NumPy is imported, which takes longer than most poolings.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    only = words[0].lower() if words and words[0].lower() in COMMANDS else None
    try:
        with _terminate_like_interrupt():
            build_app(only)([only, *words[1:]] if only else words, prog_name="poolcli")
    except SystemExit as stop:
        return stop.code if isinstance(stop.code, int) else 0
    except KeyboardInterrupt:
        return 130
    except PoolError as error:
        terminal.error(str(error))
        return 2
    return 0
