"""Running files and tiles on a Dask cluster, which does the scheduling and the retries."""

import logging
import os
import pkgutil
import signal
import sys
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from .. import __version__
from ..base.errors import PoolError, UsageError
from ..formats.libraries import optional
from .tasks import Item, Outcome

_CONNECT_SECONDS = 4
# A terminal sends it to the workers too, but stopping them is this process's job.
_IGNORE_CTRL_C = "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN)"
_FIRST_WORKER_SECONDS = 10
_NO_WORKER_SECONDS = 60  # Time for a dead worker to be replaced.
_TASKS_IN_FLIGHT = 2048


class Cluster:
    def __init__(self, client: Any) -> None:
        self._client = client

    def map(
        self, function: Callable[[Item], Outcome], items: Sequence[Item]
    ) -> Iterator[tuple[int, Outcome | PoolError]]:
        """Each item's position and outcome, as they finish. An item that kills its workers gives an error."""
        suspects: dict[int, PoolError] = {}
        for position, outcome in self._map(function, items):
            if isinstance(outcome, PoolError):
                suspects[position] = outcome
            else:
                yield position, outcome
        if len(suspects) == 1:
            yield from suspects.items()
            return
        for position in suspects:  # Dask also blames what waited on a worker that died, so each is tried alone.
            for _, outcome in self._map(function, [items[position]]):
                yield position, outcome

    def _map(
        self, function: Callable[[Item], Outcome], items: Sequence[Item]
    ) -> Iterator[tuple[int, Outcome | PoolError]]:
        from queue import Empty, SimpleQueue

        finished: SimpleQueue[Any] = SimpleQueue()
        running: dict[Any, int] = {}
        submitted = 0
        last_worker = time.monotonic()
        # The function is sent once, since it may hold the names of all files of a stack.
        shared = _uninterrupted(self._client.submit, _Wrapped.unwrap, _Wrapped(function), pure=False)
        try:
            while running or submitted < len(items):
                if len(running) <= _TASKS_IN_FLIGHT // 2 and submitted < len(items):
                    more = list(map(_Wrapped, items[submitted : submitted + _TASKS_IN_FLIGHT // 2]))
                    futures = _uninterrupted(self._client.map, _Wrapped.given_to, more, function=shared, pure=False)
                    for future in futures:
                        running[future] = submitted
                        submitted = submitted + 1
                        future.add_done_callback(finished.put)
                try:
                    future = finished.get(timeout=2)
                except Empty:
                    last_worker = self._watch(last_worker)
                    continue
                yield running.pop(future), self._result(future)
                future.release()
                last_worker = time.monotonic()
        finally:
            if running and self._client.status == "running":
                self._client.cancel(list(running))

    def _watch(self, last_worker: float) -> float:
        if self._client.status != "running":
            raise PoolError("the connection to the Dask scheduler was lost", "run again with --skip-existing")
        if self._client.nthreads():
            return time.monotonic()
        if time.monotonic() - last_worker > _NO_WORKER_SECONDS:
            raise PoolError("the cluster has no workers left", "start some, and run again with --skip-existing")
        return last_worker

    @staticmethod
    def _result(future: Any) -> Any:
        from distributed import KilledWorker

        try:
            return future.result()
        except KilledWorker:
            return PoolError(
                "it killed every worker that ran it", "give the workers more memory, or lower --max-memory"
            )
        except CancelledError:
            raise PoolError("the Dask scheduler dropped the work", "run again with --skip-existing") from None

    def require_ready(self, sample: Path) -> None:
        """Check that every process has this poolcli, and that workers see the input."""
        client = self._client
        try:
            client.wait_for_workers(1, timeout=_FIRST_WORKER_SECONDS)
        except TimeoutError:
            raise PoolError(
                "the cluster has no workers", f"start one with: dask worker {client.scheduler.address}"
            ) from None
        answers = client.run(pkgutil.resolve_name, "poolcli:__version__", on_error="return")
        versions = {f"the worker {address}": answer for address, answer in answers.items()}
        try:
            versions["the scheduler"] = client.run_on_scheduler(pkgutil.resolve_name, "poolcli:__version__")
        except (ImportError, AttributeError) as error:
            versions["the scheduler"] = error
        for name, version in versions.items():
            if version != __version__:
                found = f"poolcli {version}" if isinstance(version, str) else "no poolcli"
                raise PoolError(
                    f"{name} has {found}, but this is {__version__}",
                    "install poolcli there from the same path or git URL as here, and restart it",
                )
        for name, seen in client.run(os.path.exists, str(sample)).items():
            if not seen and sample.exists():
                raise PoolError(
                    f"the worker {name} cannot see {sample}",
                    "workers must share this file system, at the same paths",
                )


class _Wrapped:
    """Dask would take a tuple for a task of its own."""

    def __init__(self, item: Any) -> None:
        self._item = item

    def unwrap(self) -> Any:
        return self._item

    def given_to(self, function: Callable[[Any], Any]) -> Any:
        return function(self._item)


def _uninterrupted(function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    """Ctrl-C takes effect after this call, since Dask's half-made objects would print tracebacks."""
    with ThreadPoolExecutor(1) as thread:  # Python interrupts only its main thread.
        return thread.submit(function, *arguments, **keywords).result()


def _start_local(stack: ExitStack, workers: int) -> Any:
    from multiprocessing import resource_tracker

    import dask.config
    from distributed import LocalCluster

    optional("cryptography", "--cluster local")
    if sys.platform != "win32":
        # Workers inherit this thread's mask, which guards them until they can ignore Ctrl-C.
        resource_tracker.ensure_running()  # Started later, it would lift the mask.
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    # Its web pages would answer anyone, so it gets none.
    stack.enter_context(
        dask.config.set({"distributed.scheduler.http.routes": [], "distributed.worker.http.routes": []})
    )
    cluster = LocalCluster(
        security=True,  # Temporary TLS credentials, which only this process and its workers have.
        scheduler_kwargs={"dashboard": False},
        n_workers=workers,
        threads_per_worker=1,
        silence_logs=logging.CRITICAL,
        preload=[_IGNORE_CTRL_C],
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
    )
    return stack.enter_context(cluster)


@contextmanager
def connect(address: str, workers: int) -> Iterator[Cluster]:
    """Join a scheduler, or for `local` start one that admits only this call."""
    try:
        import distributed
    except ImportError:
        raise UsageError(
            "--cluster needs Dask, which is not installed", "run: pip install dask distributed cryptography"
        ) from None
    with ExitStack() as stack:
        stack.enter_context(warnings.catch_warnings(action="ignore"))
        # Even a clean close can log tracebacks.
        stack.callback(logging.disable, logging.root.manager.disable)
        logging.disable(logging.CRITICAL)
        scheduler = _uninterrupted(_start_local, stack, workers) if address.lower() == "local" else address
        try:
            client = distributed.Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            cause = "no Dask scheduler answers at" if isinstance(error, OSError) else "this is no scheduler's address:"
            raise PoolError(
                f"{cause} {address}", "give the tcp://HOST:PORT that `dask scheduler` prints, or --cluster local"
            ) from None
        stack.callback(client.close)
        yield Cluster(client)
