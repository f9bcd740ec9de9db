"""Settings of other libraries that hold for the whole process. They are changed only while we use those libraries."""

import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from importlib import import_module
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from ..base.errors import PoolError

if TYPE_CHECKING:
    from PIL import Image


class _WhileInUse:
    """The first thread to enter makes a change, and the last one to leave undoes it."""

    def __init__(self, change: Callable[[ExitStack], None]) -> None:
        self._change = change
        self._undo = ExitStack()
        self._users = 0
        self._lock = threading.Lock()

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._change(self._undo)
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._undo.close()


def _set(undo: ExitStack, owner: object, name: str, value: object) -> None:
    undo.callback(setattr, owner, name, getattr(owner, name))
    setattr(owner, name, value)


def _ignore_warnings(undo: ExitStack) -> None:
    undo.enter_context(warnings.catch_warnings())
    warnings.filterwarnings("ignore", module=r"(PIL|zarr|rasterio|pyproj|xarray|astropy|mrcfile|nibabel)\b")
    # These libraries attribute some of their warnings to the caller.
    warnings.filterwarnings("ignore", r"variable 'values' has|Dataset has no geotransform|The given matrix is equal to")


def _disable_logs(undo: ExitStack) -> None:
    import logging

    for name in ("tifffile", "imagecodecs"):
        _set(undo, logging.getLogger(name), "disabled", True)


def _allow_any_size(undo: ExitStack) -> None:
    """The memory budget guards against bombs, and lets real scans through."""
    from PIL import Image

    _set(undo, Image, "MAX_IMAGE_PIXELS", None)


_NO_WARNINGS, _NO_LOGS, _ANY_SIZE = map(_WhileInUse, (_ignore_warnings, _disable_logs, _allow_any_size))


@contextmanager
def quietly() -> Iterator[None]:
    """Libraries warn and log for sound files as well as damaged ones, so our readers look for the damage."""
    with _NO_WARNINGS, _NO_LOGS if "logging" in sys.modules else nullcontext():  # That import takes milliseconds.
        yield


def optional(module: str, needed_for: str) -> Any:
    """Import a package that an extra brings."""
    try:
        return import_module(module)
    except ImportError:
        package = module.partition(".")[0].replace("_", "-")
        raise PoolError(
            f"{needed_for} needs the package {package}, which is not installed", f"run: pip install {package}"
        ) from None


@contextmanager
def open_picture(file: Path | IO[bytes]) -> Iterator["Image.Image"]:
    from PIL import Image

    with _ANY_SIZE, Image.open(file) as image:
        yield image
