"""Pooling the members of an input, each by its own plan. Threads share the members, or the tiles of a lone one."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from ...base.errors import errors_about
from ...formats.catalog import Format
from ...formats.header import Header
from ...formats.protocol import Canvas, Source
from ...planning.plan import Plan
from ...planning.settings import Settings
from ..describing import meaning_notes, result_header
from ..footprint import CODEC_COPIES, threads_within
from ..opening import MemberSource
from ..refusals import require_like_columns
from ..tasks import Resources, Scheduler
from .planning import planned
from .tiling import TileWork, Tiling

if TYPE_CHECKING:
    from ..weights import Weighing


class PlannedMember(NamedTuple):
    source: MemberSource
    cells: Source  # Its values as they are pooled.
    plan: Plan
    result: Header

    @classmethod
    def of(
        cls, source: MemberSource, settings: Settings, kind: Format | None, weighing: "Weighing | None"
    ) -> "PlannedMember":
        cells, plan = planned(source, settings, kind, weighing)
        require_like_columns(source.header.meta, plan)
        return cls(source, cells, plan, result_header(cells.header, plan))

    @property
    def notes(self) -> list[str]:
        return [*self.plan.notes, *meaning_notes(self.cells.header.meta, self.plan)]


class _Work(NamedTuple):
    member: PlannedMember
    tiling: Tiling
    canvases: Sequence[Canvas]


def _pool(work: _Work, scheduler: Scheduler | None = None) -> list[str]:
    (source, cells, plan, _), tiling, canvases = work
    with errors_about(source.member.subject), source.in_use():
        return source.member.named_in(TileWork(plan, tiling, cells, canvases).run_all(scheduler or Scheduler()))


class MembersWork(NamedTuple):
    """The members, cut into tiles that fit the memory budget."""

    members: Sequence[PlannedMember]
    tilings: Sequence[Tiling]
    at_once: int
    scheduler: Scheduler

    @classmethod
    def prepare(
        cls, members: Sequence[PlannedMember], blocks: list[int] | None, resources: Resources, scheduler: Scheduler
    ) -> "MembersWork":
        budget, largest = resources.read.budget, max(member.source.least_bytes for member in members)
        at_once = threads_within(budget, min(resources.threads, len(members)), CODEC_COPIES * largest)
        is_remote, tilings = scheduler.cluster is not None and len(members) == 1, []
        for source, cells, plan, _ in members:
            with errors_about(source.member.subject):
                tilings.append(
                    Tiling.choose(plan, cells, blocks, budget // at_once, resources.threads // at_once, is_remote)
                )
        return cls(members, tilings, at_once, scheduler)

    @property
    def owns_blocks(self) -> bool:
        return all(tiling.owns_blocks for tiling in self.tilings)

    @property
    def held_bytes(self) -> int:
        return self.at_once * max(tiling.held_bytes for tiling in self.tilings)

    def run(self, canvases: Sequence[Sequence[Canvas]]) -> list[str]:
        """Write each member to its canvases, and give the warnings."""
        work = [_Work(*own) for own in zip(self.members, self.tilings, canvases, strict=True)]
        if len(work) == 1:
            return _pool(work[0], self.scheduler)
        found: dict[int, list[str]] = {}

        def gather(index: int, warnings: list[str]) -> None:
            found[index] = warnings
            self.scheduler.advance(1 / len(work))

        self.scheduler.map(_pool, work, self.at_once, gather)
        return [warning for index in sorted(found) for warning in found[index]]
