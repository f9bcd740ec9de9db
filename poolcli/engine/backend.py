"""The one place that picks the kernels."""

import importlib
import os
from functools import cache
from types import ModuleType, SimpleNamespace
from typing import TYPE_CHECKING

from ..base.errors import UsageError, listed

if TYPE_CHECKING:
    from .portable import Kernels

VARIABLE = "POOLCLI_ENGINE"
_VECTOR_BITS = {"baseline": 128, "avx2": 256, "avx512": 512}


def _native(name: str) -> ModuleType:
    return importlib.import_module(f"{__package__}.native._{name}")


@cache
def available() -> tuple[str, ...]:
    """The engines that this installation and CPU can run, the fastest first."""
    names = ["numpy"]
    try:
        bits = _native("baseline").cpu_vector_bits()
        for name, needed in _VECTOR_BITS.items():
            if needed <= bits and _native(name):
                names.insert(0, name)
    except ImportError:
        pass
    return tuple(names)


def current() -> str:
    name = os.environ.get(VARIABLE, "").lower() or available()[0]
    if name not in available():
        raise UsageError(f"{VARIABLE} cannot be {name!r} here", f"unset it, or choose {listed(available())}")
    return name


def description() -> str:
    if (name := current()) != "numpy":
        return f"compiled, {name}"
    return name if len(available()) > 1 else f"{name}; the C++ kernels did not build at install time"


def kernels() -> "Kernels":
    return _load(current())


@cache
def _load(name: str) -> "Kernels":
    from .compiled import CompiledKernels
    from .portable import Kernels

    if name == "numpy":
        return Kernels()
    functions = vars(_native("avx2")) | vars(_native(name)) if name == "avx512" else vars(_native(name))
    return CompiledKernels(SimpleNamespace(**functions))
