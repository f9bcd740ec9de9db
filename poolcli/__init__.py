"""Pool images and arrays, with any framework's exact numbers."""

from typing import TYPE_CHECKING, Any

from .base.errors import PoolError

if TYPE_CHECKING:
    from .api.arrays import avg_pool, max_pool, output_shape, pool, pyramid, roi_align, roi_pool
    from .api.porting import check, explain, translate

__version__ = "0.2.0"
__all__ = [
    "PoolError",
    "avg_pool",
    "check",
    "explain",
    "max_pool",
    "output_shape",
    "pool",
    "pyramid",
    "roi_align",
    "roi_pool",
    "translate",
]


def __getattr__(name: str) -> Any:
    """The functions load on first use, so that the command starts without NumPy."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if name in ("check", "explain", "translate"):
        from .api import porting

        function = getattr(porting, name)
    else:
        from .api import arrays

        function = getattr(arrays, name)
    globals()[name] = function
    return function


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
