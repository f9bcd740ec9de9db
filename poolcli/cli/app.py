"""The entry point, which prepares the process before it loads the program."""

import gc
import io
import os
import signal
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

from ..base.errors import PoolWarning
from .show import terminal


@contextmanager
def _process_settings() -> Iterator[None]:
    # OpenBLAS would start threads as NumPy is imported, which takes longer than most poolings.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    with ExitStack() as stack:
        # Imports make many objects that live to the end. Collecting among them would take a tenth of the start-up.
        stack.callback(gc.set_threshold, *gc.get_threshold())
        gc.set_threshold(200_000)
        # A scheduler's SIGTERM cleans up as Ctrl-C does. Only the main thread may set a handler.
        with suppress(ValueError):
            stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, signal.default_int_handler))
        stack.enter_context(warnings.catch_warnings())
        warnings.simplefilter("ignore", PoolWarning)  # The commands show those with their records.
        warnings.showwarning = lambda message, *_, **__: terminal.warning(str(message))
        yield


def _keep_libraries_off_standard_output() -> None:
    """C code, such as GDAL's decoder of GRIB, prints its remarks there. A pipe or file must get only our output."""
    stream = sys.stdout
    if not isinstance(stream, io.TextIOWrapper) or stream is not sys.__stdout__ or stream.isatty():
        return
    ours = io.BufferedWriter(io.FileIO(os.dup(stream.fileno()), "w"))
    sys.stdout = io.TextIOWrapper(ours, stream.encoding, stream.errors, newline="\n")
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command line and give its exit status. Given `arguments`, it can be called many times in one process."""
    if arguments is None and sys.platform == "win32" and isinstance(sys.stdout, io.TextIOWrapper):
        # A table in a pipe gets the bytes that it gets in a file, and not those of the local code page.
        sys.stdout.reconfigure(encoding="utf-8", newline="\n")
    if arguments is None:
        _keep_libraries_off_standard_output()
    with _process_settings():
        from .program import run

        status = run(list(sys.argv[1:] if arguments is None else arguments))
        if arguments is None:
            gc.freeze()  # The process is about to end, and a last collection would only delay that.
    return status
