"""The memory budget: its default, and sharing it between the files of a batch."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import numpy as np

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_FALLBACK = 8 << 30


def default_budget() -> int:
    """Half of the machine's memory, or of the container's."""
    sizes = []
    with suppress(AttributeError, ValueError, OSError):
        sizes.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for name in _CONTAINER_LIMITS:
        with suppress(ValueError, OSError):
            sizes.append(int(Path(name).read_text()))
    return min(sizes, default=_FALLBACK) // 2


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


@cache
def keep_freed_memory() -> None:
    """glibc returns freed memory to the system, so each tile would pay for fresh pages.

    Once it has seen a block this large freed, it keeps smaller ones for reuse.
    """
    np.empty(30 << 20, np.uint8)
