"""The levels of each image of a tree, and of its label images."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from ...base.dtypes import is_float
from ...base.errors import PoolError
from ...base.notation import Sizes
from ...formats.catalog import Format
from ...formats.description import Spacing
from ...formats.header import Header
from ...formats.meaning import grids, spacing
from ...formats.meaning.ome import spacing_of
from ...formats.protocol import ReadOptions, Source
from ...formats.rows import UpsideDown, flipped_axis
from ...formats.writing import not_kept
from ...planning.layout import find, spacing_roles
from ...planning.operations import MODE, Scale
from ...planning.plan import Plan
from ...planning.pyramids import PyramidFacts, PyramidPlan, PyramidSettings, base_plan, factors_for, nested_levels
from ...planning.settings import Settings
from .. import values
from ..describing import meaning_notes, result_header
from ..footprint import Room
from ..refusals import require_amounts, require_order
from ..tree import Field
from ..unpacking import unpacked
from ..values import Target
from . import label_images
from .levels import LevelWork

_NOT_FOR_GDAL = {"bool": "uint8", "float16": "float32"}


def planned(
    source: Source, settings: PyramidSettings, factors: Sequence[Sizes], target: Target
) -> tuple[Source, PyramidPlan]:
    """The cells of one array as they are pooled, and their plan. All levels hold values as the last one must."""

    def last_level(header: Header, pooling: Settings) -> Plan:
        base = base_plan(replace(settings, pooling=pooling), header.shape, header.dtype, header.traits)
        return PyramidPlan.of(base, header.traits, [factors[0], factors[-1]]).levels[-1]

    cells, last = values.planned(source, settings.pooling, last_level, target)
    if target.kind and not target.kind.is_store:
        last = replace(last, out_dtype=_NOT_FOR_GDAL.get(last.out_dtype, last.out_dtype))
    return cells, PyramidPlan.of(last, cells.header.traits, factors).with_results_of(last)


@dataclass(frozen=True)
class LevelPooling:
    field: Field
    cells: Source
    header: Header  # With the axes and the spacing that its levels start from.
    plan: PyramidPlan
    notes: Sequence[str]
    is_stretched: bool = False

    @property
    def facts(self) -> PyramidFacts:
        return self.plan.facts()

    @cached_property
    def results(self) -> list[Header]:
        return [result_header(self.header, level) for level in self.plan.levels]

    def work(self, blocks: Sequence[Sequence[int]], room: Room) -> LevelWork:
        shapes = [tuple(shape) for shape in blocks]
        if self.is_stretched:
            from .stretching import StretchedWork

            return StretchedWork.of(self.plan, self.cells, shapes, room)
        return LevelWork.fitting(self.plan, self.cells, shapes, room)


def is_for_gdal(kind: Format, header: Header) -> bool:
    """Whether the pyramid is a Cloud Optimized GeoTIFF. Any other is OME."""
    return header.meta.georeference is not None and not (kind.is_store or kind.is_ome)


def _as_gdal_expects(cells: Source, header: Header) -> tuple[Source, Header]:
    from ...formats.tiff import bands

    if not bands.needs_bands(header):
        return cells, header
    if bands.runs_north(header):
        cells = UpsideDown(cells, find(header.axes or "", "H"))
        header = bands.north_up(header)
    return cells, bands.with_named_bands(header)


def _on_grid(header: Header) -> Header:
    """The formats of pyramids hold a spacing or a georeference, and no coordinates."""
    return grids.as_grid(header) if header.meta.coordinates else header


@dataclass(frozen=True)
class LevelRegions:
    settings: PyramidSettings
    kind: Format
    options: ReadOptions

    def plan(self, field: Field, target: Target, image: LevelPooling | None) -> LevelPooling | None:
        if image is None:
            return self._image(field, target)
        if field.is_optional and not self.kind.is_store:
            return None
        return _following(image, field, target)

    def _image(self, field: Field, target: Target) -> LevelPooling:
        settings = self.settings
        header = _on_grid(field.header)
        if header.meta.labels is not None and not (settings.is_op_given or self.options.expand):
            settings = settings.by(MODE)
        if not self.options.ignores_labels:
            require_amounts(header.meta, settings.pooling.op, "--op")
            require_order(header.meta, settings.pooling.op, "--op avg gives their circular mean")
        settings = settings.for_input(header.shape, header.traits)
        base = base_plan(settings, header.shape, header.dtype, header.traits)
        roles = spacing_roles(base.layout)
        steps = spacing_of(header.meta)
        factors = factors_for(settings, base, spacing.in_one_unit(steps))
        notes = []
        shrinks_depth = any(factor > 1 and role not in "HW" for role, factor in zip(roles, factors[-1], strict=True))
        if shrinks_depth and not self.kind.is_store:
            if settings.pooling.kernel:
                raise PoolError(
                    "the levels of a TIFF can shrink only in height and width", "write .zarr, or give -k 2x2"
                )
            factors = factors_for(settings, base, {})
            notes.append("the levels of a TIFF cannot shrink in Z, so every plane is kept; .zarr halves Z too")
        if len(factors) == 1 and not settings.levels:
            notes.append("the input is so small that it gets no smaller level; --levels N asks for some")

        is_stretched = is_for_gdal(self.kind, header) and nested_levels(header.shape, factors) < len(factors)
        if is_stretched and settings.pooling.op.scale is Scale.SUMMED and not is_float(header.dtype):
            settings = replace(settings, pooling=replace(settings.pooling, dtype=settings.pooling.dtype or "float64"))
        cells, plan = planned(field.source, settings, factors, target)
        header = _on_grid(cells.header)
        notes += [*plan.base.notes, *meaning_notes(header.meta, plan.base)]
        if is_for_gdal(self.kind, header):
            cells, header = _as_gdal_expects(cells, replace(header, axes=base.layout))
        elif (rows := flipped_axis(header, self.kind)) is not None:
            cells = UpsideDown(cells, rows)
        if self.kind.is_store:  # OME-Zarr relates the levels by their spacing, so every axis needs one.
            steps = {role: Spacing(1.0) for role in roles if role in "TZHW"} | steps
        header = replace(header, axes=base.layout, meta=replace(header.meta, spacing=steps))
        return LevelPooling(field, cells, header, plan, notes, is_stretched)


def _following(image: LevelPooling, labels: Field, target: Target) -> LevelPooling:
    """The plan that gives a label image the levels of its image."""
    cells = unpacked(labels.source, are_labels=True)
    notes: list[str] = []
    if not labels.is_optional:  # Those that the image itself lists keep their grid.
        cells, notes = label_images.on_image(cells, image.field.header, image.plan.base.layout)
    header = label_images.fitted(cells.header, image.header, labels.is_optional)
    by_mode = Settings(MODE, ceil=True, dtype=label_images.INTEGER_DTYPES.get(header.dtype))
    base = base_plan(PyramidSettings(by_mode, None, True), header.shape, header.dtype, header.traits)
    by_role = (dict(zip(spacing_roles(image.plan.base.layout), level, strict=True)) for level in image.plan.factors)
    factors = [tuple(level.get(role, 1) for role in header.axes or "") for level in by_role]
    notes += not_kept(labels.header.meta.lost)
    return LevelPooling(labels, cells, header, PyramidPlan.of(base, header.traits, factors), notes)
