"""What every kind of job implements, and what its tasks are given to work with."""

import shutil
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import ClassVar, NamedTuple, Protocol, TypeVar

from ..base.errors import PoolError
from ..base.notation import show_bytes
from ..engine.threads import run_all
from ..formats import neighbours
from ..formats.containers import ContainerSink
from ..formats.protocol import ReadOptions, WriteOptions
from .files.inputs import Input
from .files.outputs import Destination, Output, Role
from .records import Record, Status

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


class Resources(NamedTuple):
    """How tasks run, apart from what they compute."""

    read: ReadOptions
    write: WriteOptions
    threads: int = 1
    dry_run: bool = False


class Executor(Protocol):
    """Runs work somewhere else."""

    def map(
        self, function: Callable[[Item], Outcome], items: Sequence[Item]
    ) -> Iterator[tuple[int, Outcome | PoolError]]:
        """Each item's position and outcome, as they finish. An item that kills its workers gives an error."""


def _in_turn(function: Callable[[Item], Outcome], items: Sequence[Item]) -> list[Outcome]:
    return [function(item) for item in items]


class Scheduler(NamedTuple):
    """What a running task shares with its batch."""

    # Reports the share of the task that was just done. It raises if the batch was interrupted.
    advance: Callable[[float], None] = lambda share: None
    reserve: Callable[[int], AbstractContextManager[object]] = nullcontext  # Waits for so many bytes of the budget.
    cluster: Executor | None = None

    def map(
        self,
        function: Callable[[Item], Outcome],
        items: Sequence[Item],
        threads: int,
        gather: Callable[[int, Outcome], None],
        bundle: int = 1,
    ) -> None:
        """Work on the cluster or on threads. `gather` gets each item's position and outcome in this process.

        A cluster's worker is sent `bundle` items at a time.
        """
        if not self.cluster:
            run_all(lambda index: gather(index, function(items[index])), range(len(items)), threads)
            return
        bundles = [items[start : start + bundle] for start in range(0, len(items), bundle)]
        for position, outcomes in self.cluster.map(partial(_in_turn, function), bundles):
            if isinstance(outcomes, PoolError):
                raise outcomes
            for index, outcome in enumerate(outcomes, position * bundle):
                gather(index, outcome)

    def part(self, share: float) -> "Scheduler":
        """For work that is only this share of the task."""
        return self._replace(advance=lambda done: self.advance(done * share))


class ScaleNotHeld(Exception):
    """A format that can hold a value scale cannot hold that of this result, so the values must be unpacked."""


@dataclass
class Refit:
    """What earlier tries of a task have shown its result to need."""

    markers_taken: Counter[str] = field(default_factory=Counter)  # By the keys of the fields.
    unpacks: bool = False


class Context(NamedTuple):
    """A running task's only way to its files."""

    resources: Resources
    scheduler: Scheduler
    record: Record
    path_for: Callable[[Output], Path]  # Where to write what will become an output.
    refit: Refit

    @property
    def budget(self) -> int:
        return self.resources.read.budget

    def options_for(self, output: Output) -> WriteOptions:
        options = self.resources.write._replace(is_piped=output.is_piped, threads=self.resources.threads)
        if output.role is Role.INDICES and output.kind and not output.kind.has_chunks:
            # Those options are meant for the values.
            return options._replace(compress=None, chunks=None, shards=None, zarr_format=None)
        return options

    def accept(self, output: Output, sink: ContainerSink) -> None:
        """Check that the disk has room for a result, and record what it will lack."""
        folder = next(parent for parent in output.path.parents if parent.is_dir())
        free = shutil.disk_usage(folder).free
        needed = sink.disk_bytes
        if 0 < free < needed:  # File systems that cannot tell say 0. A disk that is truly full fails the write.
            raise PoolError(
                f"the result needs {show_bytes(needed)}, but the disk has {show_bytes(free)} free",
                "make room, or write elsewhere with -o",
            )
        self.record.warnings += sink.notes
        if output.kind and output.kind.sidecars:
            for other in neighbours.left_beside(output.path):
                name = output.label.with_name(other.name)
                self.record.warnings.append(f"{name} is left from another file, and GDAL may take it for this one's")
        self.record.quality = self.resources.write.quality


class EarlyOutcome(NamedTuple):
    """The outcome of a task, where that is known before any work."""

    status: Status
    reason: str | None = None


@dataclass(frozen=True, kw_only=True, init=False, repr=False, eq=False)
class Task(ABC):
    """The work for one input, with every file that it reads and writes. It can be sent to another machine."""

    input: Input
    outputs: Sequence[Output]
    early_outcome: EarlyOutcome | None = None

    can_spread_by_tiles: ClassVar[bool]
    reports_when_skipped: ClassVar[bool]  # Whether it is planned even if skipped, so that its record is complete.

    @abstractmethod
    def new_record(self) -> Record: ...

    @abstractmethod
    def run(self, context: Context) -> None:
        """Fill in the record and, unless it is a dry run, write the outputs to their staged paths."""


class Job(Protocol):
    """One kind of work, with its settings."""

    @property
    def destinations(self) -> Sequence[Destination]: ...

    @property
    def reads(self) -> Sequence[Path]:
        """The files other than inputs that the method `tasks` has read, such as box files."""

    def tasks(self, inputs: Sequence[Input]) -> Sequence[Task]: ...
