"""The lock around the NetCDF library, which releases the GIL and is not safe for threads."""

import os
import threading
from collections import deque
from functools import cache
from typing import Any

from ..libraries import optional


class LibraryLock:
    """xarray's own lock, so that the caller's datasets wait too. Unlike that one, a thread may take it twice."""

    def __init__(self) -> None:
        self._of_xarray = optional("xarray.backends.netCDF4_", "NetCDF").NETCDF4_PYTHON_LOCK
        self._owner = threading.RLock()
        self._depth = 0
        self._unclosed: deque[Any] = deque()
        if hasattr(os, "register_at_fork"):  # A child would inherit the lock without the thread that frees it.
            os.register_at_fork(before=self.acquire, after_in_parent=self.release, after_in_child=self.release)

    def acquire(self, blocking: bool = True) -> bool:
        if not self._owner.acquire(blocking):
            return False
        try:
            is_taken = self._depth > 0 or self._take_xarrays(blocking)
        except BaseException:  # Ctrl-C, while it waits.
            self._owner.release()
            raise
        if is_taken:
            self._depth += 1
        else:
            self._owner.release()
        return is_taken

    def _take_xarrays(self, blocking: bool) -> bool:
        # Older versions of xarray keep a part of their lock after a failed attempt.
        return (blocking or not self._of_xarray.locked()) and bool(self._of_xarray.acquire(blocking))

    def release(self) -> None:
        try:
            while self._depth == 1 and self._unclosed:
                self._unclosed.pop().close()
        finally:
            self._depth -= 1
            if not self._depth:
                self._of_xarray.release()
            self._owner.release()

    def __enter__(self) -> None:
        self.acquire()

    def __exit__(self, *_: object) -> None:
        self.release()

    def close_soon(self, dataset: Any) -> None:
        """Close a file now, or else when the lock is next freed. The garbage collector must not wait for it."""
        self._unclosed.append(dataset)
        if self.acquire(blocking=False):
            self.release()


_MAKING = threading.Lock()
_made = cache(LibraryLock)


def library_lock() -> LibraryLock:
    with _MAKING:
        return _made()
