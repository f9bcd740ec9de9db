"""An array that xarray has no backend for, as the lazy values of a variable. Importing this module imports xarray."""

from collections.abc import Callable
from typing import Any

import numpy as np
from xarray.backends import BackendArray
from xarray.core import indexing


class _Backend(BackendArray):
    def __init__(self, read: Callable[[Any], Any], shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        self._read = read
        self.shape = shape
        self.dtype = dtype

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        return indexing.explicit_indexing_adapter(key, self.shape, indexing.IndexingSupport.BASIC, self._read)


def lazy_values(read: Callable[[Any], Any], shape: tuple[int, ...], dtype: np.dtype[Any]) -> Any:
    return indexing.LazilyIndexedArray(_Backend(read, shape, dtype))
