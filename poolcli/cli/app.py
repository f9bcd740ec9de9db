"""The entry point: runs a command, and turns every ending into an exit status."""

import gc
import importlib
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from types import ModuleType
from typing import Any

from .. import __version__
from ..geometry.errors import PoolError, UsageError, explain_failure, wants_traceback
from . import quick, terminal
from .commands import COMMANDS


def _version() -> str:
    from ..engine import backend

    name = backend.current()
    why = "" if len(backend.available()) > 1 else "; the C++ kernels did not build at install time"
    return f"poolcli {__version__} (engine: {f'numpy{why}' if name == 'numpy' else f'compiled, {name}'})"


@cache
def _load(module: str) -> ModuleType:
    """Imports make many objects that live to the end. Collecting among them would take a tenth of the start-up."""
    collects = gc.isenabled()
    gc.disable()
    try:
        return importlib.import_module(f"{__package__}.{module}")
    finally:
        gc.freeze()
        if collects:
            gc.enable()


def _run(name: str, values: dict[str, Any]) -> int:
    module, function = COMMANDS[name].handler.split(":")
    try:
        status: int = getattr(_load(module), function)(name, values)
    except BrokenPipeError:  # As after `| head`. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except Exception as error:
        if wants_traceback(error):
            raise
        terminal.error(explain_failure(error))
        # As with diff, explain and translate keep 1 for "no answer".
        return 2 if isinstance(error, UsageError) or module == "porting" else 1
    return status


@contextmanager
def _terminate_like_interrupt() -> Iterator[None]:
    """A scheduler's SIGTERM cleans up as Ctrl-C does."""
    with ExitStack() as stack:
        with suppress(ValueError):  # Only the main thread may set a handler.
            stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, signal.default_int_handler))
        yield


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command line and give its exit status. It can be called many times in one process."""
    words = list(sys.argv[1:] if arguments is None else arguments)
    # OpenBLAS would start threads as NumPy is imported, which takes longer than most poolings.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    only = words[0].lower() if words and words[0].lower() in COMMANDS else None
    try:
        with _terminate_like_interrupt():
            if only and (values := quick.parse(COMMANDS[only].options.split(), words[1:])):
                return _run(only, values)
            from .typer_app import build_app

            build_app(_run, _version, only)([only, *words[1:]] if only else words, prog_name="poolcli")
    except SystemExit as stop:
        return stop.code if isinstance(stop.code, int) else 0
    except KeyboardInterrupt:
        return 130
    except PoolError as error:
        terminal.error(str(error))
        return 2
    return 0
