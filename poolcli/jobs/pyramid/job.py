"""The job of building pyramids."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ...base.errors import PoolError, UsageError
from ...formats.catalog import TIFF, ZARR, Format, Holds, is_store
from ...formats.protocol import ReadOptions
from ...planning.pyramids import LevelFacts, PyramidSettings
from ..applying import TreeTask
from ..companions import require_raster
from ..files.inputs import Input
from ..files.labels import with_labels
from ..files.outputs import Destination
from ..opening import open_member
from ..records import Record, Status
from ..saving import Saving, images_sink
from ..tasks import Context, EarlyOutcome
from ..tree import Form, Tree, open_tree
from .planning import LevelPooling, LevelRegions, is_for_gdal


@dataclass(frozen=True)
class PyramidJob:
    settings: PyramidSettings
    destination: Destination
    labels: Sequence[str]
    options: ReadOptions
    reads: Sequence[Path] = ()

    def __post_init__(self) -> None:
        if (kind := self.destination.kind) and not kind.pyramids:
            raise UsageError(f"{kind.title} cannot hold a pyramid", "write .zarr or .tif")

    @property
    def destinations(self) -> list[Destination]:
        return [self.destination]

    def _format_for(self, kind: Format) -> Format:
        """In a folder, volumes and datasets become Zarr, and so do images that get label images."""
        is_scientific = kind.holds is Holds.VOLUMES or (kind.holds is Holds.ARRAYS and kind.has_chunks)
        return ZARR if is_scientific or self.labels else TIFF

    def tasks(self, inputs: Sequence[Input]) -> list["PyramidTask"]:
        failures: dict[int, EarlyOutcome] = {}
        inputs = [item._replace(lossless=self._format_for(item.lossless)) for item in inputs]
        for word in dict.fromkeys(self.labels):
            require_raster(word)
            for number, item in enumerate(with_labels(word, inputs, self.options)):
                if item:
                    inputs[number] = item
                else:
                    failures.setdefault(
                        number, EarlyOutcome(Status.FAILED, f"{word} has no labels with this file's name")
                    )
        return [
            PyramidTask(
                input=item,
                outputs=[self.destination.output_for(item)],
                settings=self.settings,
                early_outcome=failures.get(number),
            )
            for number, item in enumerate(inputs)
        ]


@dataclass(frozen=True, kw_only=True)
class PyramidTask(TreeTask):
    settings: PyramidSettings

    can_spread_by_tiles = True
    reports_when_skipped = False

    def new_record(self) -> Record:
        return Record(
            input=self.input.label, output=str(self.outputs[0].label), op=self.settings.pooling.op.name, like=None
        )

    @property
    def kind(self) -> Format:
        assert self.outputs[0].kind
        return self.outputs[0].kind

    def open(self, options: ReadOptions) -> Tree:
        main = self.input.main
        may_vote = not (self.settings.is_op_given or options.expand or is_store(main.path))
        if may_vote and open_member(main, options).header.meta.labels is not None:
            options = options._replace(indices=True)
        tree = open_tree(self.input.members, options, {Form.IMAGE, Form.PLATE} if self.kind.is_store else {Form.IMAGE})
        if tree.form is Form.PLATE and len(self.input.members) > 1:
            raise PoolError("--labels is for one image, and not for a plate", "choose a field with --key")
        names = [(field.image, field.name.casefold()) for field in tree.fields if field.image is not None]
        if twice := [name for (_, name), count in Counter(names).items() if count > 1]:
            raise PoolError(f"two label images would be named {twice[0]}", "rename one of them")
        return tree

    def regions(self, tree: Tree, context: Context) -> LevelRegions:
        return LevelRegions(self.settings, self.kind, context.resources.read)

    def savings(self, tree: Tree, poolings: Sequence[LevelPooling], context: Context) -> list[Saving]:
        output = self.outputs[0]
        image = poolings[0]
        kind = self.kind
        if not (kind.is_store or is_for_gdal(kind, image.header)):
            kind = kind._replace(is_ome=True)
        results = [(pooling.field, pooling.results) for pooling in poolings]
        sink = images_sink(kind, tree.plate, results, context.options_for(output))
        facts = image.facts
        moved = sink.arrangement.moved
        context.record.op = facts.op
        context.record.facts = replace(
            facts,
            output_layout=sink.arrangement.letters,
            output_shape=moved(image.header.shape),
            levels=[LevelFacts(moved(level.shape), moved(level.factors)) for level in facts.levels],
        )
        return [Saving.to(output, sink, context)]
