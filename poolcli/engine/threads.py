"""Spreading work over threads. The kernels and the codecs release the GIL."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, TypeVar

from ..base.machine import core_limit

if TYPE_CHECKING:
    from concurrent.futures import Future, ThreadPoolExecutor

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")
_MOST_HELPERS = 256


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, core_limit() or cores)


@cache
def _helpers(pid: int) -> "ThreadPoolExecutor":
    """One pool for each process: a forked child has none of its parent's threads."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(_MOST_HELPERS, thread_name_prefix="poolcli")


def run_all(
    function: Callable[[Item], Outcome],
    items: Sequence[Item],
    jobs: int,
    on_failure: Callable[[], object] = lambda: None,
) -> list[Outcome]:
    """Map on up to `jobs` threads. The caller is one of them, so calls can nest.

    After an exception no further item starts, and it is raised once the running ones have ended.
    `on_failure` can hurry those.
    """
    if jobs == 1 or len(items) < 2:
        return [function(item) for item in items]
    outcomes: dict[int, Outcome] = {}
    waiting = list(reversed(range(len(items))))

    def work() -> None:
        while True:
            try:
                index = waiting.pop()
            except IndexError:
                return
            try:
                outcomes[index] = function(items[index])
            except BaseException:
                waiting.clear()
                raise

    helpers: list[Future[None]] = []
    # Python starts no helpers once the main thread has ended. The caller then does all the work.
    with suppress(RuntimeError):
        for _ in range(min(jobs, len(items), _MOST_HELPERS) - 1):
            helpers.append(_helpers(os.getpid()).submit(work))
    try:
        work()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    except BaseException:
        waiting.clear()
        on_failure()
        for helper in helpers:
            if not helper.cancel():
                helper.exception()
        raise
    return [outcomes[index] for index in range(len(items))]
