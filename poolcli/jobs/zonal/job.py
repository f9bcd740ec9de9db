"""The job of measuring labels. Its tasks write nothing, since a whole batch gives one table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ...base.errors import errors_about
from ...formats.protocol import ReadOptions
from ...planning.zones import ZonalSettings
from ..files.inputs import Input, with_weights
from ..files.labels import with_labels
from ..files.outputs import Destination
from ..records import Record, Status
from ..refusals import require_amounts
from ..tasks import Context, EarlyOutcome, Task
from .measuring import Zones


@dataclass(frozen=True)
class ZonalJob:
    settings: ZonalSettings
    labels: str
    options: ReadOptions
    shown: str | None  # Where the table goes.
    destinations: Sequence[Destination] = ()
    reads: Sequence[Path] = ()

    def tasks(self, inputs: Sequence[Input]) -> list["ZonalTask"]:
        unlabelled = EarlyOutcome(Status.FAILED, f"{self.labels} has no labels with this file's name")
        inputs = with_weights(inputs, self.settings.weights)
        paired = with_labels(self.labels, inputs, self.options, serves_all=True)
        return [
            ZonalTask(
                input=labelled or item,
                outputs=[],
                settings=self.settings,
                shown=self.shown,
                early_outcome=None if labelled else unlabelled,
            )
            for item, labelled in zip(inputs, paired, strict=True)
        ]


@dataclass(frozen=True, kw_only=True)
class ZonalTask(Task):
    """The last member of its input is the labels."""

    settings: ZonalSettings
    shown: str | None

    can_spread_by_tiles = True
    reports_when_skipped = False

    def new_record(self) -> Record:
        return Record(input=self.input.label, output=self.shown, op="zonal", like=None)

    def zones(self, context: Context) -> Zones:
        main, member = self.input.main, self.input.members[-1]
        source = context.open(main)
        for statistic in () if context.resources.read.ignores_labels else self.settings.stats:
            require_amounts(source.header.meta, statistic.op, "--stats")
        with errors_about(member.label):
            labels = context.open_companion(member)
        return Zones.of(self.settings, source, labels, context.weighing(self.input, main, self.settings.weights))

    def run(self, context: Context) -> None:
        zones, record, resources = self.zones(context), context.record, context.resources
        record.facts, record.label_images = zones.facts, [self.input.members[-1].label]
        record.warnings += zones.notes
        if resources.dry_run:
            return
        with context.reserve(
            zones.cells, (), min(context.budget, zones.cells.header.nbytes + zones.labels.least_bytes)
        ):
            record.table = zones.measure(context.scheduler, resources.threads, context.budget)
        rows = len(record.table["label"])
        record.facts = replace(zones.facts, output_shape=(rows, len(self.settings.stats)))
        if not rows:
            record.warnings.append("there is no label but the background; --background none measures that too")
