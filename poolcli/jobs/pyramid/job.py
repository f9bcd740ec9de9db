"""The job of building pyramids."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePath
from typing import NamedTuple

from ...base.errors import PoolError, UsageError
from ...formats.catalog import TIFF, ZARR, Format
from ...formats.containers import ArrangedPyramid
from ...formats.description import Spacing
from ...formats.header import Header
from ...formats.meaning import spacing
from ...formats.meaning.ome import spacing_of
from ...formats.protocol import Image, ReadOptions, Source
from ...planning.facts import LevelFacts
from ...planning.layout import spacing_roles
from ...planning.operations import MODE
from ...planning.pyramids import PyramidPlan, PyramidSettings, base_plan, factors_for
from ...planning.settings import Settings
from ..describing import meaning_notes, result_header
from ..files.inputs import Input
from ..files.outputs import Destination
from ..opening import Origin, open_input
from ..records import Record, Status
from ..tasks import Context, EarlyOutcome, Task
from ..windows.job import for_format
from . import label_images
from .label_images import LabelInput
from .levels import LevelMaker

_NOT_FOR_GDAL = {"bool": "uint8", "float16": "float32"}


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

    def tasks(self, inputs: Sequence[Input]) -> list["PyramidTask"]:
        found = {word: label_images.label_inputs(word, inputs, self.options._replace(key=None)) for word in self.labels}
        tasks = []
        for number, item in enumerate(inputs):
            item = item._replace(lossless=ZARR if item.lossless.is_store or self.labels else TIFF)
            labels = [paired for by_input in found.values() if (paired := by_input[number])]
            task = PyramidTask(
                input=item, outputs=[self.destination.output_for(item)], settings=self.settings, labels=labels
            )
            if lacking := [word for word, by_input in found.items() if not by_input[number]]:
                task = replace(
                    task, early_outcome=EarlyOutcome(Status.FAILED, f"{lacking[0]} has no labels with this file's name")
                )
            tasks.append(task)
        return tasks


class _Layer(NamedTuple):
    """The image, or one of its label images."""

    name: str
    origin: Origin
    source: Source
    header: Header
    plan: PyramidPlan

    @property
    def image(self) -> Image:
        return Image([result_header(self.header, level) for level in self.plan.levels], self.name)


@dataclass(frozen=True, kw_only=True)
class PyramidTask(Task):
    settings: PyramidSettings
    labels: Sequence[LabelInput]

    can_spread_by_tiles = True
    reports_when_skipped = False

    @property
    def reads(self) -> list[Path]:
        return [*super().reads, *(path for _, item in self.labels for path in (item.path, *item.files))]

    @property
    def watched(self) -> list[Path]:
        return [*self.input.files, *(path for _, item in self.labels for path in item.files)]

    def new_record(self) -> Record:
        return Record(
            input=self.input.label, output=str(self.outputs[0].label), op=self.settings.pooling.op.name, like=None
        )

    def run(self, context: Context) -> None:
        (output,), record = self.outputs, context.record
        assert output.kind is not None
        image, kind = self._image(context, output.kind)
        layers = [image, *self._label_layers(context, image, kind)]
        images = [layer.image for layer in layers]
        if len({tuple(level.meta.scales) for level in images[0].levels}) > 1:
            record.warnings.append("a sum adds up the value offset too, so the file's offset holds only for level 0")
        sink = ArrangedPyramid(kind, images, context.options_for(output))
        facts, moved = image.plan.facts(), sink.arrangement.moved
        record.facts = replace(
            facts,
            output_layout=sink.arrangement.letters,
            output_shape=moved(image.header.shape),
            levels=[LevelFacts(moved(level.shape), moved(level.factors)) for level in facts.levels],
        )
        record.label_images = [layer.name for layer in layers[1:]] or None
        makers = [
            LevelMaker.prepare(layer.plan, layer.origin, layer.source, stored.levels, blocks, context.resources.threads)
            for layer, stored, blocks in zip(layers, images, sink.blocks, strict=True)
        ]
        sink.disk_bytes += max(sum(maker.levels[level].nbytes for level in maker.buffered_levels) for maker in makers)
        context.accept(output, sink)
        if context.resources.dry_run:
            return

        path, cells = context.staging.path_for(output), [math.prod(layer.header.shape) for layer in layers]
        canvases = sink.open(path, context.scheduler.cluster is not None)
        for layer, maker, own, share in zip(layers, makers, canvases, cells, strict=True):
            with context.reserve(layer.source, (), maker.held_bytes):
                warnings = maker.run(layer.source, own, path, context.scheduler.part(share / sum(cells)))
            record.warnings += [f"{layer.name}: {warning}" if layer.name else warning for warning in warnings]
        sink.finish()

    def _image(self, context: Context, kind: Format) -> tuple[_Layer, Format]:
        settings, options, record = self.settings, context.resources.read, context.record
        if (
            not settings.is_op_given
            and not options.expand
            and open_input(self.input, options).header.meta.labels is not None
        ):
            settings, options = settings.by(MODE), options._replace(indices=True)
        source = context.open(self.input, options)
        header, record.op = source.header, settings.pooling.op.name
        base = base_plan(settings, header.shape, header.dtype, header.traits)
        names, known = spacing_roles(base.layout), spacing_of(header.meta)
        factors = factors_for(settings, base, spacing.in_one_unit(known))
        if not kind.is_store:
            kind = kind._replace(is_ome=kind.is_ome or not header.meta.georeference)
            if any(factor > 1 and role not in "HW" for role, factor in zip(names, factors[-1], strict=True)):
                if settings.pooling.kernel:
                    raise PoolError(
                        "the levels of a TIFF can shrink only in height and width", "write .zarr, or give -k 2x2"
                    )
                factors = factors_for(settings, base, {})
                record.warnings.append(
                    "the levels of a TIFF cannot shrink in Z, so every plane is kept; .zarr halves Z too"
                )

        plan = PyramidPlan.of(base, header.traits, factors)
        plan = plan.in_dtype(for_format(plan.levels[-1], kind).out_dtype)
        if plan.base.out_dtype in _NOT_FOR_GDAL and not kind.is_store:
            plan = plan.in_dtype(_NOT_FOR_GDAL[plan.base.out_dtype])
        if len(plan.levels) == 1 and not settings.levels:
            record.warnings.append("the input is so small that it gets no smaller level; --levels N asks for some")
        record.warnings += [*base.notes, *meaning_notes(header.meta, base)]
        if kind.is_store:  # OME-Zarr relates the levels by their spacing, so every axis needs one.
            known = {role: Spacing(1.0) for role in names if role in "TZHW"} | known
        meta = replace(header.meta, spacing=known, label_images=() if kind.is_store else header.meta.label_images)
        layer = _Layer("", Origin(self.input, options), source, replace(header, axes=base.layout, meta=meta), plan)
        return layer, kind

    def _label_layers(self, context: Context, image: _Layer, kind: Format) -> list[_Layer]:
        options = ReadOptions(indices=True, budget=context.budget)
        layers = []
        for path in image.source.header.meta.label_images if kind.is_store else ():
            own = Input(path, f"labels/{path.name}", PurePath(path.name), [path], ZARR)
            try:
                layers.append(_label_layer(LabelInput(path.name, own), image, options))
            except PoolError as error:
                context.record.warnings.append(f"{error.args[0]}; they are left out")
        layers += [_label_layer(labels, image, options) for labels in self.labels]
        names = [layer.name.casefold() for layer in layers]
        if twice := [name for name in names if names.count(name) > 1]:
            raise PoolError(f"two label images would be named {twice[0]}", "rename one of them")
        return layers


def _label_layer(labels: LabelInput, image: _Layer, options: ReadOptions) -> _Layer:
    try:
        source = open_input(labels.input, options)
        header = label_images.fitted(source.header, image.header)
    except PoolError as error:
        raise error.about(labels.input.label) from None
    settings = PyramidSettings(
        Settings(MODE, ceil=True, dtype=label_images.INTEGER_DTYPES.get(header.dtype)), None, True
    )
    base = base_plan(settings, header.shape, header.dtype, header.traits)
    by_role = (dict(zip(spacing_roles(image.plan.base.layout), level, strict=True)) for level in image.plan.factors)
    factors = [tuple(level.get(role, 1) for role in header.axes or "") for level in by_role]
    header = replace(header, meta=replace(header.meta, name=labels.name))
    plan = PyramidPlan.of(base, header.traits, factors)
    return _Layer(labels.name, Origin(labels.input, options), source, header, plan)
