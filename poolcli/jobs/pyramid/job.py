"""The job of building pyramids."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from ...base.errors import PoolError, UsageError, errors_about, listed
from ...formats.catalog import TIFF, ZARR, Format, Holds
from ...formats.containers import ArrangedPyramid, MemberResult
from ...formats.description import Spacing
from ...formats.header import Header
from ...formats.meaning import spacing
from ...formats.meaning.ome import spacing_of
from ...formats.protocol import ReadOptions, Source
from ...planning.facts import LevelFacts
from ...planning.layout import spacing_roles
from ...planning.operations import MODE, Scale
from ...planning.pyramids import PyramidPlan, PyramidSettings, base_plan, factors_for
from ...planning.settings import Settings
from ..describing import for_format, meaning_notes, result_header
from ..files.inputs import Input
from ..files.labels import with_labels
from ..files.outputs import Destination
from ..opening import MemberSource, open_member
from ..physical import Unpacked, for_physical, needs_unpacking
from ..records import Record, Status
from ..refusals import require_amounts
from ..tasks import Context, EarlyOutcome, Task
from . import label_images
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

    def _format_for(self, kind: Format) -> Format:
        """In a folder, volumes and datasets become Zarr, and so do images that get label images."""
        is_scientific = kind.holds is Holds.VOLUMES or (kind.holds is Holds.ARRAYS and kind.has_chunks)
        return ZARR if is_scientific or self.labels else TIFF

    def tasks(self, inputs: Sequence[Input]) -> list["PyramidTask"]:
        failures: dict[int, EarlyOutcome] = {}
        inputs = [item._replace(lossless=self._format_for(item.lossless)) for item in inputs]
        for word in dict.fromkeys(self.labels):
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


class _PlannedMember(NamedTuple):
    """The image, or one of its label images."""

    source: MemberSource
    cells: Source  # Its values as they are pooled.
    header: Header  # With the axes and the spacing that its levels start from.
    plan: PyramidPlan

    @property
    def name(self) -> str:
        return self.source.member.name

    @property
    def result(self) -> MemberResult:
        return MemberResult(self.name, [result_header(self.header, level) for level in self.plan.levels])


@dataclass(frozen=True, kw_only=True)
class PyramidTask(Task):
    settings: PyramidSettings

    can_spread_by_tiles = True
    reports_when_skipped = False

    def new_record(self) -> Record:
        return Record(
            input=self.input.label, output=str(self.outputs[0].label), op=self.settings.pooling.op.name, like=None
        )

    @property
    def wants_grid(self) -> bool:
        return True

    def for_field(self, field: Input) -> list[tuple[str, Task]]:
        if len(self.input.members) > 1:
            raise PoolError("--labels is for one image, and not for a plate", "choose a field with --key")
        return [("", replace(self, input=field))]

    def run(self, context: Context) -> None:
        (output,), record = self.outputs, context.record
        assert output.kind is not None
        image, kind = self._plan_image(context, output.kind)
        members = [image, *self._plan_labels(context, image, kind)]
        results = [member.result for member in members]
        sink = ArrangedPyramid(kind, results, context.options_for(output))
        facts, moved = image.plan.facts(), sink.arrangement.moved
        record.facts = replace(
            facts,
            output_layout=sink.arrangement.letters,
            output_shape=moved(image.header.shape),
            levels=[LevelFacts(moved(level.shape), moved(level.factors)) for level in facts.levels],
        )
        record.label_images = [member.name for member in members[1:]] or None
        threads = context.resources.threads
        makers = [
            LevelMaker.prepare(member.plan, member.cells, result.levels, blocks, threads, context.budget)
            for member, result, blocks in zip(members, results, sink.blocks, strict=True)
        ]
        sink.disk_bytes += max(sum(maker.levels[level].nbytes for level in maker.buffered_levels) for maker in makers)
        context.accept(output, sink)
        if context.resources.dry_run:
            return

        path, cells = context.path_for(output), [math.prod(member.header.shape) for member in members]
        canvases = sink.open(path, context.scheduler.cluster is not None)
        for member, maker, own, share in zip(members, makers, canvases, cells, strict=True):
            with context.reserve(member.source, (), maker.held_bytes), member.source.in_use():
                warnings = maker.run(own, path, context.scheduler.part(share / sum(cells)))
            record.warnings += member.source.member.named_in(warnings)
        sink.finish()

    def _plan_image(self, context: Context, kind: Format) -> tuple[_PlannedMember, Format]:
        settings, options, record = self.settings, context.resources.read, context.record
        if (
            not settings.is_op_given
            and not options.expand
            and open_member(self.input.main, options).header.meta.labels is not None
        ):
            settings, options = settings.by(MODE), options._replace(indices=True)
        source = context.open(self.input.main, options)
        header, record.op = source.header, settings.pooling.op.name
        if not options.ignores_labels:
            require_amounts(header.meta, settings.pooling.op, "--op")
        settings = settings.for_input(header.shape, header.traits)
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
        cells: Source = source
        # One offset cannot hold for the sums of all levels.
        is_summed = base.op.scale is Scale.SUMMED and any(scale.offset for scale in header.meta.scales)
        if is_summed or needs_unpacking(header, plan.levels[-1], kind):
            cells = Unpacked(source, base.layout, base.nodata)
            header, settings = cells.header, replace(settings, pooling=for_physical(settings.pooling))
            base = base_plan(settings, header.shape, header.dtype, header.traits)
            plan = PyramidPlan.of(base, header.traits, factors)
        plan = plan.for_file(for_format(plan.levels[-1], kind).out_dtype)
        if plan.base.out_dtype in _NOT_FOR_GDAL and not kind.is_store:
            plan = plan.for_file(_NOT_FOR_GDAL[plan.base.out_dtype])
        if len(plan.levels) == 1 and not settings.levels:
            record.warnings.append("the input is so small that it gets no smaller level; --levels N asks for some")
        record.warnings += [*base.notes, *meaning_notes(header.meta, base)]
        if kind.is_store:  # OME-Zarr relates the levels by their spacing, so every axis needs one.
            known = {role: Spacing(1.0) for role in names if role in "TZHW"} | known
        meta = replace(header.meta, spacing=known, label_images=() if kind.is_store else header.meta.label_images)
        return _PlannedMember(source, cells, replace(header, axes=base.layout, meta=meta), plan), kind

    def _plan_labels(self, context: Context, image: _PlannedMember, kind: Format) -> list[_PlannedMember]:
        options, planned = ReadOptions(indices=True, budget=context.budget), []
        for member in self.input.members:
            if not member.is_labels or (member.is_optional and not kind.is_store):
                continue
            try:
                with errors_about(member.label):
                    planned.append(_following(image, context.open(member, options)))
            except PoolError as error:
                if not member.is_optional:
                    raise
                context.record.warnings.append(f"{error.args[0]}; they are left out")
        context.record.warnings += [
            f"{labels.source.member.label}: the result does not keep {listed(lost)}"
            for labels in planned
            if (lost := labels.source.header.meta.lost)
        ]
        names = [labels.name.casefold() for labels in planned]
        if twice := [name for name in names if names.count(name) > 1]:
            raise PoolError(f"two label images would be named {twice[0]}", "rename one of them")
        return planned


def _following(image: _PlannedMember, source: MemberSource) -> _PlannedMember:
    """The plan that gives a label image the levels of its image."""
    header = label_images.fitted(source.header, image.header, source.member.is_optional)
    settings = PyramidSettings(
        Settings(MODE, ceil=True, dtype=label_images.INTEGER_DTYPES.get(header.dtype)), None, True
    )
    base = base_plan(settings, header.shape, header.dtype, header.traits)
    by_role = (dict(zip(spacing_roles(image.plan.base.layout), level, strict=True)) for level in image.plan.factors)
    factors = [tuple(level.get(role, 1) for role in header.axes or "") for level in by_role]
    header = replace(header, meta=replace(header.meta, name=source.member.name))
    return _PlannedMember(source, source, header, PyramidPlan.of(base, header.traits, factors))
