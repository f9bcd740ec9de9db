"""Memory for the large results of a loop of calls.

The system clears fresh pages, which takes as long as to pool into them. The C library keeps freed blocks of up to 32 MB
for reuse, and this keeps one that is larger.
"""

import math
import weakref
from collections import deque

import numpy as np

from .taps import Array, DType

SIZES = range(32 << 20, 128 << 20)  # In bytes.
_freed: deque[Array] = deque(maxlen=1)


class _Loan:
    """The base of a result and of all its views, so its end says that none of them is left."""

    def __init__(self, memory: Array) -> None:
        self.__array_interface__ = memory.__array_interface__
        weakref.finalize(self, _freed.append, memory).atexit = False


def empty(shape: tuple[int, ...], dtype: DType) -> Array:
    size = math.prod(shape) * dtype.itemsize
    try:
        memory = _freed.pop()
    except IndexError:
        memory = None
    if memory is None or len(memory) != size:
        memory = np.empty(size, np.uint8)
    return np.asarray(_Loan(memory)).view(dtype).reshape(shape)
