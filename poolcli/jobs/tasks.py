"""What every kind of job implements, and what its tasks are given to work with."""

import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Protocol, TypeVar

from ..base.errors import PoolError, errors_about
from ..base.notation import show_bytes
from ..engine.threads import run_all
from ..formats import neighbours
from ..formats.catalog import Holds
from ..formats.header import Header, require_memory
from ..formats.opening import open_dataset
from ..formats.protocol import Member, ReadOptions, Sink, Source, WriteOptions
from ..formats.writing import sink_for
from .files.inputs import Input
from .files.outputs import Destination, Output, Role
from .footprint import CODEC_COPIES
from .opening import MemberSource
from .records import Record, Status

if TYPE_CHECKING:
    from .weights import Weighing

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


class Accepted(Protocol):
    """A sink of any kind."""

    notes: tuple[str, ...]
    disk_bytes: int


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


class Context(NamedTuple):
    """A running task's only way to its files."""

    resources: Resources
    scheduler: Scheduler
    record: Record
    path_for: Callable[[Output], Path]  # Where to write what will become an output.

    @property
    def budget(self) -> int:
        return self.resources.read.budget

    def open(self, member: Member, options: ReadOptions | None = None) -> MemberSource:
        """Open a member, unless reading it would pass the memory budget."""
        source = MemberSource(member, options or self.resources.read)
        if self.record.dtype is None:  # The record speaks of the first.
            self.record.note_input(member, source.header)
        self.record.warnings += member.named_in(source.header.notes)
        if source.chunks:
            require_memory("one chunk of this file", source.least_bytes, self.budget)
        else:
            require_memory("decoding this file", source.least_bytes, self.budget, "convert it to .npy, TIFF or Zarr")
        return source

    def weighing(self, item: Input, member: Member, name: str | None) -> "Weighing | None":
        """What --weights stands for, for one member of an input."""
        if not name:
            return None
        from .weights import Weighing

        options = ReadOptions(budget=self.budget, opened=self.resources.read.opened)

        def find(variable: str) -> Source | None:
            dataset = None if member.stack else open_dataset(member.path, options)
            key = dataset and dataset.find(variable, member.key or "")
            return MemberSource(member._replace(key=key), options) if key else None

        given = next((own for own in item.members if own.is_weights), None)
        with errors_about(given and given.label):
            return Weighing(given and self.open_companion(given), find)

    def open_companion(self, member: Member) -> MemberSource:
        """Labels and weights are numbers, whatever colours show them."""
        source = MemberSource(member, ReadOptions(indices=True, budget=self.budget))
        require_memory("decoding this file", source.least_bytes, self.budget)
        return source

    def sink(self, output: Output, header: Header) -> Sink:
        assert output.kind is not None
        return sink_for(output.kind, header, self.options_for(output))

    def options_for(self, output: Output) -> WriteOptions:
        options = self.resources.write._replace(is_piped=output.is_piped, threads=self.resources.threads)
        if output.role is Role.INDICES and output.kind and not output.kind.has_chunks:
            # Those options are meant for the values.
            return options._replace(compress=None, chunks=None, shards=None, zarr_format=None)
        return options

    def accept(self, output: Output, sink: Accepted, copies: int = 1) -> None:
        """Check that the disk has room for so many results like this one, and record what they will lack."""
        folder = next(parent for parent in output.path.parents if parent.is_dir())
        free, needed = shutil.disk_usage(folder).free, sink.disk_bytes * copies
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

    def reserve(self, source: Source, sinks: Sequence[Sink], working: int) -> AbstractContextManager[object]:
        """Wait for the memory that the work takes, and for that of whatever cannot be streamed."""
        whole = (0 if source.chunks else source.least_bytes) + sum(sink.held_bytes for sink in sinks)
        return self.scheduler.reserve(CODEC_COPIES * whole + working)


class EarlyOutcome(NamedTuple):
    """The outcome of a task, where that is known before any work."""

    status: Status
    reason: str | None = None


@dataclass(frozen=True, kw_only=True)
class Task(ABC):
    """The work for one input, with every file that it reads and writes. It can be sent to another machine."""

    input: Input
    outputs: Sequence[Output]
    early_outcome: EarlyOutcome | None = None

    can_spread_by_tiles: ClassVar[bool]
    reports_when_skipped: ClassVar[bool]  # Whether it is planned even if skipped, so that its record is complete.

    @property
    def wants_grid(self) -> bool:
        """Whether its result can hold a spacing, and no coordinates."""
        kind = self.outputs[0].kind if self.outputs else None
        return bool(kind and (kind.is_ome or kind.holds in (Holds.PLANES, Holds.VOLUMES)))

    def for_field(self, field: Input) -> "list[tuple[str, Task]]":
        """The tasks for one image of a plate, each with its folder in that image. Without any, plates need --key."""
        return []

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
