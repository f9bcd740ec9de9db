"""The job of measuring labels. Its tasks write nothing, since a whole batch gives one table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ...base.errors import PoolError, listed
from ...base.keys import split_key
from ...formats.catalog import is_store
from ...formats.protocol import ReadOptions, Source
from ...planning.zones import ZonalSettings
from ..applying import TreeTask
from ..companions import require_raster
from ..files.inputs import Input, with_weights
from ..files.labels import with_labels
from ..files.outputs import Destination
from ..memory import Shelf
from ..records import Record, Status
from ..runner import Outcome
from ..saving import Saving
from ..tasks import Context, EarlyOutcome
from ..tree import Field, Form, Tree, open_companion, open_tree, weights_of
from .planning import ZonePooling, ZoneRegions
from .table import is_share, joined


@dataclass(frozen=True)
class ZonalJob:
    settings: ZonalSettings
    labels: str
    options: ReadOptions
    shown: str | None  # Where the table goes.
    destinations: Sequence[Destination] = ()
    reads: Sequence[Path] = ()

    def tasks(self, inputs: Sequence[Input]) -> list["ZonalTask"]:
        labels_file = split_key(self.labels).file
        require_raster(labels_file)
        inputs = with_weights(inputs, self.settings.weights)
        tasks = [ZonalTask(input=item, outputs=[], settings=self.settings, shown=self.shown) for item in inputs]
        if not Path(labels_file).exists() and any(is_store(item.main.path) for item in inputs):
            return [replace(task, own_labels=self.labels) for task in tasks]
        unlabelled = EarlyOutcome(Status.FAILED, f"{self.labels} has no labels with this file's name")
        paired = with_labels(self.labels, inputs, self.options, serves_all=True)
        return [
            replace(task, input=labelled) if labelled else replace(task, early_outcome=unlabelled)
            for task, labelled in zip(tasks, paired, strict=True)
        ]


@dataclass(frozen=True, kw_only=True)
class ZonalTask(TreeTask):
    settings: ZonalSettings
    shown: str | None
    own_labels: str | None = None  # The name of each image's label image. Without it, the last member is the labels.

    can_spread_by_tiles = True
    reports_when_skipped = False

    def new_record(self) -> Record:
        return Record(input=self.input.label, output=self.shown, op="zonal", like=None)

    def open(self, options: ReadOptions) -> Tree:
        forms = {Form.DATASET, Form.ARCHIVE, Form.PLATE}
        tree = open_tree(self.input.members, options, forms | {Form.IMAGE} if self.own_labels else forms)
        if tree.form in (Form.DATASET, Form.ARCHIVE):  # The labels need not fit every variable.
            tree = tree._replace(fields=[field._replace(is_optional=True) for field in tree.fields])
        return tree._replace(notes=())  # Those say what a result would not keep.

    def regions(self, tree: Tree, context: Context) -> ZoneRegions:
        given = None if self.own_labels else open_companion(self.input.members[-1], context.budget)
        by_image = {field.image: field.source for field in tree.fields if field.name == self.own_labels}

        def labels_for(field: Field) -> Source:
            if labels := given or by_image.get(field.key):
                return labels
            names = [other.name for other in tree.fields if other.image == field.key]
            raise PoolError(
                f"--labels {self.own_labels}: no such file or folder, and the image has no label image of that name",
                f"it has {listed(names, 'and')}" if names else "",
            )

        weights = weights_of(self.input, context.budget)
        return ZoneRegions(
            self.settings, labels_for, weights, context.resources.read.ignores_labels, Shelf(context.budget)
        )

    def savings(self, tree: Tree, poolings: Sequence[ZonePooling], context: Context) -> list[Saving]:
        context.record.label_images = [self.own_labels or self.input.members[-1].label]
        return []

    def conclude(
        self, tree: Tree, poolings: Sequence[ZonePooling], outcomes: Sequence[Outcome], record: Record
    ) -> None:
        tables = {pooling.field.key: outcome.table or {} for pooling, outcome in zip(poolings, outcomes, strict=True)}
        if tree.form in (Form.ARRAY, Form.IMAGE):
            record.table = tables[""]
        else:
            record.table = joined(tables, "field" if tree.form is Form.PLATE else "variable")
        assert record.facts
        columns = sum(not statistic.op.has_classes for statistic in self.settings.stats) + sum(
            map(is_share, record.table)
        )
        record.facts = replace(record.facts, output_shape=(len(record.table["label"]), columns))
