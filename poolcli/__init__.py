"""Pool images and arrays, with any framework's exact numbers."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .base.errors import PoolError, PoolWarning

if TYPE_CHECKING:
    from . import files
    from .api.arrays import avg_pool, max_pool, pool, pyramid, roi_align, roi_pool, zonal
    from .api.labelled import coarsen
    from .api.layers import model_shapes, output_shape, translate
    from .api.porting import check, explain
    from .api.trials import trial, vectors

__version__ = "0.4.0"
__all__ = [
    "PoolError",
    "PoolWarning",
    "avg_pool",
    "check",
    "coarsen",
    "explain",
    "files",
    "max_pool",
    "model_shapes",
    "output_shape",
    "pool",
    "pyramid",
    "roi_align",
    "roi_pool",
    "translate",
    "trial",
    "vectors",
    "zonal",
]
_MODULES = {
    **dict.fromkeys(("avg_pool", "max_pool", "pool", "pyramid", "roi_align", "roi_pool", "zonal"), "arrays"),
    **dict.fromkeys(("model_shapes", "output_shape", "translate"), "layers"),
    **dict.fromkeys(("check", "explain"), "porting"),
    "coarsen": "labelled",
    **dict.fromkeys(("trial", "vectors"), "trials"),
}


def __getattr__(name: str) -> Any:
    """The functions load on first use, so that the command starts without NumPy."""
    if name == "files":
        return import_module(".files", __name__)
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    function = globals()[name] = getattr(import_module(f".api.{_MODULES[name]}", __name__), name)
    return function


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
