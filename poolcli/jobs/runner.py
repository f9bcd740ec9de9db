"""The one runner. It takes windows, levels, boxes and zones, on threads and on a cluster."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from ..base.errors import MarkerTaken, errors_about
from ..formats.header import Array, Header
from ..formats.protocol import Canvas, Source
from ..planning.tiles import Region
from .buffering import BlockBuffer
from .findings import Findings
from .footprint import CODEC_COPIES, Claim, Room
from .memory import keep_freed_memory
from .tasks import Scheduler

_SHARE_OF_BUFFERS = 0.1  # Of the progress bar, for the results that wait on the disk.
_SMALLEST_TASK = 1 << 20  # Bytes. Smaller pieces go to a worker several at a time.


class Outcome(NamedTuple):
    """What the work on one field gives, beside what it writes."""

    warnings: Sequence[str] = ()
    table: dict[str, Array] | None = None
    findings: Findings | None = None  # What the warnings were made of.


class Collector(Protocol):
    """Takes what each piece gives, in any order and from several threads."""

    def add(self, index: int, made: Any) -> None: ...

    def finish(self) -> Outcome: ...


class _Nothing:
    def add(self, index: int, made: None) -> None:
        """The pieces have written all that they made."""

    def finish(self) -> Outcome:
        return Outcome()


class Work(ABC):
    """One field, cut into pieces that fit the memory. It is all that a thread or a worker needs to do any of them."""

    claim: Claim
    is_serial = False  # Whether its pieces run one by one, each on all threads.

    @abstractmethod
    def pieces(self) -> Sequence[Any]: ...

    @abstractmethod
    def run(self, canvases: Sequence[Canvas], piece: Any, threads: int, advance: Callable[[float], None]) -> Any:
        """Do one piece. It may tell `advance` of each share of it that is done, which may raise to stop the work."""

    def collector(self, canvases: Sequence[Canvas]) -> Collector:
        return _Nothing()

    def owns_blocks(self, result: int) -> bool:
        """Whether each block of one of its results is written whole, by one piece."""
        return True

    def in_stages(self, assignment: "Assignment", run_stage: Callable[["Assignment", float], Outcome]) -> Outcome:
        """Work that must read some of its results again runs several stages, each with its share of the progress."""
        return run_stage(assignment, 1)


class Place(NamedTuple):
    """Where one result of a field is written."""

    canvas: Canvas
    header: Header
    blocks: Sequence[int]


class Assignment(NamedTuple):
    key: str
    source: Source
    work: Work
    places: Sequence[Place]
    scratch: Path  # Files beside it, with other suffixes, may hold results that must wait.


def _without_progress(work: Work, canvases: Sequence[Canvas], piece: Any) -> Any:
    return work.run(canvases, piece, 1, lambda share: None)


def _flush(waiting: tuple[BlockBuffer, Region]) -> None:
    buffer, region = waiting
    buffer.flush(region)


def _bundle(held_bytes: int) -> int:
    """How many pieces of this size a worker is sent at a time."""
    return max(_SMALLEST_TASK // max(held_bytes, 1), 1)


def _run_pieces(work: Work, canvases: Sequence[Canvas], scheduler: Scheduler, threads: int) -> Outcome:
    pieces = work.pieces()
    collector = work.collector(canvases)
    at_once = 1 if work.is_serial else min(threads, max(len(pieces), 1))

    def here(piece: Any) -> Any:
        done = 0.0

        def advance(share: float) -> None:
            nonlocal done
            done += share
            scheduler.advance(share / len(pieces))

        made = work.run(canvases, piece, threads // at_once, advance)
        advance(1 - done)
        return made

    def gather(index: int, made: Any) -> None:
        if scheduler.cluster:  # A worker cannot report its progress.
            scheduler.advance(1 / len(pieces))
        collector.add(index, made)

    function = partial(_without_progress, work, canvases) if scheduler.cluster else here
    scheduler.map(function, pieces, at_once, gather, _bundle(work.claim.held_bytes))
    return collector.finish()


def _run_field(assignment: Assignment, scheduler: Scheduler, threads: int) -> Outcome:
    return assignment.work.in_stages(assignment, lambda stage, share: _run_stage(stage, scheduler.part(share), threads))


def _run_stage(assignment: Assignment, scheduler: Scheduler, threads: int) -> Outcome:
    key, source, work, places, scratch = assignment
    buffers = {
        number: BlockBuffer.to(
            place.canvas,
            place.header,
            tuple(place.blocks),
            scratch.with_name(f"{scratch.name}-{number}.waiting"),
            work.claim.held_bytes // ((CODEC_COPIES + 1) * threads),
        )
        for number, place in enumerate(places)
        if place.blocks and not work.owns_blocks(number)
    }
    canvases = [buffers.get(number, place.canvas) for number, place in enumerate(places)]
    share = _SHARE_OF_BUFFERS if buffers else 0
    keep_freed_memory()
    try:
        with errors_about(key), source.in_use():
            outcome = _run_pieces(work, canvases, scheduler.part(1 - share), threads)
    except MarkerTaken:
        raise MarkerTaken(key) from None
    waiting = [(buffer, region) for buffer in buffers.values() for region in buffer.regions]
    scheduler.map(_flush, waiting, threads, lambda *_: scheduler.advance(share / len(waiting)))
    return outcome


def _run_alone(assignment: Assignment) -> Outcome:
    return _run_field(assignment, Scheduler(), 1)


def _is_small(assignment: Assignment, threads: int) -> bool:
    """Whether threads gain little by sharing a field, because it has few pieces or must be decoded whole."""
    return not assignment.source.chunks or len(assignment.work.pieces()) < 2 * threads


def run_fields(
    assignments: Sequence[Assignment], scheduler: Scheduler, room: Room, sink_bytes: int = 0
) -> list[Outcome]:
    """Threads share the small fields among them, and the pieces of each other one."""
    small = [number for number, assignment in enumerate(assignments) if _is_small(assignment, room.threads)]
    if len(small) < 2:
        small = []
    large = sorted(set(range(len(assignments))) - set(small))
    scheduler = scheduler.part(1 / max(len(assignments), 1))
    outcomes: dict[int, Outcome] = {}

    def gather(index: int, outcome: Outcome) -> None:
        outcomes[small[index]] = outcome
        scheduler.advance(1)

    if small:
        fields = [assignments[number] for number in small]
        claim = room.claim(max(item.work.claim.for_one_thread(item.source) for item in fields))
        with scheduler.reserve(CODEC_COPIES * sink_bytes + claim.held_bytes):
            bundle = _bundle(max(item.work.claim.held_bytes for item in fields))
            scheduler.map(_run_alone, fields, claim.threads, gather, bundle)
    for number in large:
        _, source, work, _, _ = assignments[number]
        with scheduler.reserve(CODEC_COPIES * sink_bytes + work.claim.with_source(source)):
            outcomes[number] = _run_field(assignments[number], scheduler, work.claim.threads)
    return [outcomes[number] for number in range(len(assignments))]
