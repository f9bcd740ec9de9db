"""The job of pooling with windows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ...base.errors import PoolError, UsageError
from ...formats.catalog import Format, Holds
from ...formats.containers import ContainerSink
from ...formats.header import Header
from ...formats.protocol import ReadOptions, WriteOptions
from ...formats.writing import require_offered, sink_for
from ...planning.facts import WindowFacts
from ...planning.operations import Operation
from ...planning.settings import Settings
from ..applying import TreeTask
from ..copies import CopySink, copies_for, without_copied
from ..files.inputs import Input, with_weights
from ..files.outputs import Destination, Output, Pipe
from ..records import MemberRecord, Record
from ..saving import Archive, Batch, OneArray, Saving, forms_held, images_sink
from ..tasks import Context
from ..tree import Form, Tree, open_tree, weights_of
from .planning import WindowPooling, WindowRegions, grid_of


@dataclass(frozen=True, eq=False)
class WindowJob:
    settings: Settings
    values: Destination
    indices: Destination | None = None
    overrules: Mapping[str, Operation] = field(default_factory=dict)
    reads: Sequence[Path] = ()

    def __post_init__(self) -> None:
        if self.indices and self.indices.kind and self.indices.kind.holds is Holds.PIXELS:
            raise UsageError(f".{self.indices.kind.name} cannot hold int64 indices", "give --indices an .npy file")

    @property
    def destinations(self) -> list[Destination]:
        return [self.values, self.indices] if self.indices else [self.values]

    def tasks(self, inputs: Sequence[Input]) -> list["WindowTask"]:
        return [self._task(item) for item in with_weights(inputs, self.settings.weights)]

    def _task(self, item: Input) -> "WindowTask":
        outputs = [place.output_for(item) for place in self.destinations]
        copies = {} if isinstance(self.values, Pipe) else copies_for(item, outputs[0])
        return WindowTask(
            input=item,
            outputs=[*outputs, *copies.values()],
            copies=copies,
            settings=self.settings,
            overrules=self.overrules,
        )


@dataclass(frozen=True, kw_only=True, eq=False)
class WindowTask(TreeTask):
    """Its outputs are the values, then the indices if they are wanted, and then the copies."""

    settings: Settings
    overrules: Mapping[str, Operation]  # The operations of single variables.
    copies: Mapping[Path, Output]  # Of the files that lie beside the input.
    can_spread_by_tiles = True
    reports_when_skipped = False

    def new_record(self) -> Record:
        output = self.outputs[0]
        settings = self.settings
        return Record(input=self.input.label, output=str(output.label), op=settings.op.name, like=settings.like)

    @property
    def pools_files_apart(self) -> bool:
        """Under --stack N, each file is a field, unless the new axis is pooled or moved."""
        settings = self.settings
        moves_files = "N" in (settings.axes or "") + (settings.out_layout or "")[1:]
        return self.input.main.stack == "N" and not (settings.op.has_classes or settings.weights or moves_files)

    def open(self, options: ReadOptions) -> Tree:
        kind = self.outputs[0].kind
        settings = self.settings
        assert kind
        forms = forms_held(kind, self.input.lossless)
        if not self.pools_files_apart:
            forms -= {Form.BATCH}
        if settings.op.has_classes or settings.indices or settings.layout or settings.out_layout:
            forms -= {Form.IMAGE}  # Its label images could not follow.
        if settings.op.has_classes:
            forms -= {Form.DATASET, Form.VARIABLE}
        if settings.indices:
            forms -= {Form.ARCHIVE, Form.VARIABLE}
        return open_tree(self.input.members, options, forms)

    def regions(self, tree: Tree, context: Context) -> WindowRegions:
        weights = weights_of(self.input, context.budget)
        ignores_labels = context.resources.read.ignores_labels
        return WindowRegions(tree, self.settings, self.overrules, weights, ignores_labels, context.budget)

    def savings(self, tree: Tree, poolings: Sequence[WindowPooling], context: Context) -> list[Saving]:
        record = context.record
        if tree.form is Form.BATCH:
            record.facts = _facts_of_batch(poolings)
        if self.settings.indices:
            if len(poolings) > 1 and tree.form is not Form.BATCH:
                raise PoolError("--indices is for one array", "choose one with --key")
            record.indices = str(self.outputs[1].label)
        arrays = self.outputs[: len(self.outputs) - len(self.copies)]
        sinks = [self._sink(tree, poolings, number, context) for number in range(len(arrays))]
        if record.facts and (stored := sinks[0].stored):
            record.facts = replace(record.facts, output_layout=stored.axes or "", output_shape=stored.shape)
        sinks += [CopySink(path, poolings[0].results[0]) for path in self.copies]
        return [Saving.to(output, sink, context) for output, sink in zip(self.outputs, sinks, strict=True)]

    def _sink(self, tree: Tree, poolings: Sequence[WindowPooling], number: int, context: Context) -> ContainerSink:
        """That of the values, or for the `number` 1 that of the indices."""
        kind = self.outputs[number].kind
        options = context.options_for(self.outputs[number])
        assert kind
        results = {pooling.field.key: pooling.results[number] for pooling in poolings}
        if tree.form is Form.BATCH:
            return Batch(kind, _header_of_batch(poolings, number), options)
        if tree.form in (Form.IMAGE, Form.PLATE):
            return images_sink(kind, tree.plate, [(pooling.field, pooling.results) for pooling in poolings], options)
        if tree.form is Form.ARCHIVE:
            return Archive(kind, results, options)
        if tree.form in (Form.DATASET, Form.VARIABLE):
            return _dataset_sink(kind, tree, poolings, options, context.record)
        return OneArray(sink_for(kind, without_copied(results[""], self.copies), options))


def _dataset_sink(
    kind: Format, tree: Tree, poolings: Sequence[WindowPooling], options: WriteOptions, record: Record
) -> ContainerSink:
    """The record also lists the variables that are copied."""
    from ...formats.variables import FileVariables

    variables = tree.variables
    assert isinstance(variables, FileVariables)
    require_offered(kind, options)
    results = {pooling.field.key or pooling.field.name: pooling.results[0] for pooling in poolings}
    grid = grid_of(poolings, variables)
    if tree.form is Form.DATASET or len(variables.shapes) > 1:
        members = {key: MemberRecord.of(key, pooling.facts) for key, pooling in zip(results, poolings, strict=True)}
        for key, copy in variables.copied(results, grid).items():
            members[key] = MemberRecord(key, None, variables.shapes.get(key, ()), copy.shape)
        record.members = [members[key] for key in variables.shapes if key in members]
    return variables.sink(kind, results, grid, options)


def _header_of_batch(poolings: Sequence[WindowPooling], number: int) -> Header:
    from ...formats.stacks import stacked_header

    results = [pooling.results[number] for pooling in poolings]
    header = stacked_header("N", results, [pooling.field.key for pooling in poolings], are_results=True)
    return replace(header, meta=replace(header.meta, items=[pooling.field.name for pooling in poolings]))


def _facts_of_batch(poolings: Sequence[WindowPooling]) -> WindowFacts:
    """The files may differ in size, as long as their results do not."""
    first = poolings[0].plan
    result = _header_of_batch(poolings, 0)
    by_axis = zip(*(pooling.plan.shape for pooling in poolings), strict=True)
    common = [sizes[0] if len(set(sizes)) == 1 else None for sizes in by_axis]
    facts = replace(
        first.facts(),
        layout="N" + first.layout,
        input_shape=(len(poolings), *common),
        output_layout=result.axes or "",
        output_shape=result.shape,
    )
    return replace(facts, kernel=None, stride=None) if None in common and first.settings.size else facts
