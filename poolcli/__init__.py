"""Pool images and arrays, with any framework's exact numbers."""

from typing import TYPE_CHECKING, Any

from .geometry.errors import PoolError

if TYPE_CHECKING:
    from .api import avg_pool, max_pool, output_shape, pool, pyramid, roi_align, roi_pool

__version__ = "0.1.0"
__all__ = ["PoolError", "avg_pool", "max_pool", "output_shape", "pool", "pyramid", "roi_align", "roi_pool"]


def __getattr__(name: str) -> Any:
    """The functions load on first use, so that the command starts without NumPy."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from . import api

    return getattr(api, name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
