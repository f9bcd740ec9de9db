"""The memory budget: its default, and sharing it between the files of a batch and the fields of a file."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np

from ..base.machine import memory_limit
from ..formats.header import Array
from ..formats.protocol import UNLIMITED, Source
from .footprint import decoding_bytes, shelf_bytes

_FALLBACK = 8 << 30


def default_budget() -> int:
    """Half of the memory of the machine, container or job."""
    return (memory_limit() or _FALLBACK) // 2


class Budget:
    def __init__(self, total: int) -> None:
        self._total = self._free = total
        self._changed = threading.Condition()

    @contextmanager
    def reserve(self, size: int) -> Iterator[None]:
        """Wait until this much is free. A task that needs more than the whole budget runs alone."""
        size = min(size, self._total)
        with self._changed:
            self._changed.wait_for(lambda: self._free >= size)
            self._free -= size
        try:
            yield
        finally:
            with self._changed:
                self._free += size
                self._changed.notify_all()


class Shelf:
    """The weights that stay in memory while an input is pooled. Fields with equal ones share a single array."""

    def __init__(self, budget: int = UNLIMITED) -> None:
        self.largest_bytes = shelf_bytes(budget)
        self._arrays: list[Array] = []
        self._decoded_bytes = 0

    @property
    def nbytes(self) -> int:
        return sum(values.nbytes for values in self._arrays) + self._decoded_bytes

    def keep_room_for(self, source: Source) -> None:
        """Weights that stay in their file take what even the smallest read of it decodes."""
        self._decoded_bytes = max(self._decoded_bytes, decoding_bytes(source))

    def shared(self, values: Array) -> Array:
        for known in self._arrays:
            if np.array_equal(known, values):
                return known
        self._arrays.append(values)
        return values


@cache
def keep_freed_memory() -> None:
    """glibc returns freed memory to the system, so each tile would pay for fresh pages.

    Once it has seen a block this large freed, it keeps smaller ones for reuse.
    """
    np.empty(30 << 20, np.uint8)
