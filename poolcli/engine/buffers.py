"""Memory for results. The system clears each fresh page, which can take longer than the pooling that fills it."""

import math
import weakref
from collections import deque
from contextlib import suppress

import numpy as np

from .taps import Array

# The C library reuses smaller blocks by itself, and a larger one is too much to hold on to.
_KEPT_BYTES = range(32 << 20, 128 << 20)
_spare: deque[Array] = deque(maxlen=1)


def new_array(shape: tuple[int, ...], dtype: str) -> Array:
    """Like numpy.empty. It reuses the memory of the last large result, once nothing refers to that."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size not in _KEPT_BYTES:
        return np.empty(shape, dtype)
    memory = None
    with suppress(IndexError):
        memory = _spare.pop()
    if memory is None or memory.size != size:
        memory = np.empty(size, np.uint8)
    # Views lead back to the lease and no further, so it lives as long as any of them.
    lease = np.frombuffer(memory.data, dtype)
    weakref.finalize(lease, _spare.append, memory)
    return lease.reshape(shape)
