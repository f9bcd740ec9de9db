"""The one place that picks the kernels."""

import importlib
import os
from functools import cache
from types import ModuleType
from typing import TYPE_CHECKING

from ..geometry.errors import UsageError, listed

if TYPE_CHECKING:
    from .portable import Kernels

VARIABLE = "POOLCLI_ENGINE"


def _native(name: str) -> ModuleType:
    return importlib.import_module(f"{__package__}.native._{name}")


@cache
def available() -> tuple[str, ...]:
    """The engines that this installation and CPU can run, the fastest first."""
    names = ["numpy"]
    try:
        baseline = _native("baseline")
        names.insert(0, "baseline")
        if baseline.cpu_has_avx2() and _native("avx2"):
            names.insert(0, "avx2")
    except ImportError:
        pass
    return tuple(names)


def current() -> str:
    name = os.environ.get(VARIABLE, "").lower() or available()[0]
    if name not in available():
        raise UsageError(f"{VARIABLE} cannot be {name!r} here", f"unset it, or choose {listed(available())}")
    return name


def kernels() -> "Kernels":
    return _load(current())


@cache
def _load(name: str) -> "Kernels":
    from .compiled import CompiledKernels
    from .portable import Kernels

    return Kernels() if name == "numpy" else CompiledKernels(_native(name))
