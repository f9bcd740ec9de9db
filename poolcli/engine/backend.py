"""The one place that picks the kernels."""

import importlib
import os
import warnings
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, NamedTuple

from ..base.errors import UsageError, listed

if TYPE_CHECKING:
    from .portable import Kernels

VARIABLE = "POOLCLI_ENGINE"
_MODULES = {"baseline": ["baseline"], "avx2": ["avx2", "avx2_folds"]}


class EngineWarning(UserWarning):
    """The installation is broken, and poolcli is slower for it."""


def _native(engine: str) -> SimpleNamespace:
    modules = (importlib.import_module(f"{__package__}.native._{name}") for name in _MODULES[engine])
    return SimpleNamespace(**{name: function for module in modules for name, function in vars(module).items()})


class _Engines(NamedTuple):
    names: tuple[str, ...]
    failure: str | None = None  # Why kernels that were built do not load.


@cache
def _engines() -> _Engines:
    names: tuple[str, ...] = ("numpy",)
    try:
        baseline = _native("baseline")
        names = ("baseline", *names)
        if baseline.can_run_avx2() and _native("avx2"):
            names = ("avx2", *names)
    except ImportError as error:
        if any(Path(__file__).with_name("native").glob("_[!_]*")):
            return _Engines(names, f"the C++ kernels were built but do not load ({error})")
    return _Engines(names)


def available() -> tuple[str, ...]:
    """The engines that this installation and CPU can run, the fastest first."""
    return _engines().names


@cache
def _fastest() -> str:
    names, failure = _engines()
    if failure:
        advice = f"reinstall poolcli, or set {VARIABLE}={names[0]} to accept the slower engine"
        warnings.warn(f"{failure}; {advice}", EngineWarning, stacklevel=1)
    return names[0]


@cache
def current() -> str:
    """The variable is read only once, since that takes a good part of a small call."""
    name = os.environ.get(VARIABLE, "").lower() or _fastest()
    if name not in available():
        raise UsageError(f"{VARIABLE} cannot be {name!r} here", f"unset it, or choose {listed(available())}")
    return name


def description() -> str:
    name = current()
    names, failure = _engines()
    text = name if name == "numpy" else f"compiled, {name}"
    if failure:
        return f"{text}; {failure}"
    return text if len(names) > 1 else f"{text}; the C++ kernels were not built at install time"


def kernels() -> "Kernels":
    return _load(current())


@cache
def _load(name: str) -> "Kernels":
    from .compiled import CompiledKernels
    from .portable import Kernels

    return Kernels() if name == "numpy" else CompiledKernels(_native(name))
