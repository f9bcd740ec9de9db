"""The one rule for what a pooling does with values.

Values are physical. They stay packed only where the result is then the same to half a stored step, and its format holds
the scale. All missing cells get one marker, and no valid result may equal it.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np

from ..base.dtypes import INTEGER_RANGES, holds, is_float, itemsize
from ..formats.catalog import Format, Holds
from ..formats.description import Description
from ..formats.header import Header
from ..formats.protocol import Source
from ..formats.reading import View, described
from ..planning.layout import channel_axis
from ..planning.operations import Scale
from ..planning.plan import Plan
from ..planning.settings import SharedSettings
from ..planning.windows import Windows
from .unpacking import Converted, unpacked, with_markers

if TYPE_CHECKING:
    from ..planning.regions import RoiPlan

AnySettings = TypeVar("AnySettings", bound=SharedSettings)
AnyPlan = TypeVar("AnyPlan", Plan, "RoiPlan")
_MOST_MARKERS = 3  # The input's own, the extreme of the dtype, and that of a wider one.


class Target(NamedTuple):
    """What the place of a result can hold. The defaults are those of a NumPy array."""

    kind: Format | None = None
    holds_scale: bool = False
    marks_missing: bool = False  # Whether it can say which value stands for a missing cell.
    holds_mask: bool = True
    markers_taken: int = 0  # How many markers valid results have equalled, in earlier tries.
    is_lazy: bool = False  # Its values are made later, so there can be no second try.

    @classmethod
    def of(cls, kind: Format | None, meta: Description) -> "Target":
        if kind is None:
            return cls()
        return cls(kind, _readers_apply_scale(kind, meta), kind.marks_missing, kind.holds_mask)


def _readers_apply_scale(kind: Format, meta: Description) -> bool:
    """Zarr and HDF5 take any attribute, but only the readers of CF's variables know a scale among them."""
    if kind.holds is Holds.ARRAYS and kind.marks_missing and not kind.holds_scale:
        is_zarr_array = meta.storage is not None  # Its scale can only have come from CF's attributes.
        is_image = kind.is_ome or (meta.spacing and (kind.is_store or meta.group_attributes is None))
        return (meta.group_attributes is not None or is_zarr_array) and not is_image
    return kind.holds_scale


def planned(
    source: Source, settings: AnySettings, planner: Callable[[Header, AnySettings], AnyPlan], target: Target
) -> tuple[Source, AnyPlan]:
    """The cells as they are to be pooled, and their plan. `planner` knows the regions, and nothing of values."""
    plan = planner(source.header, settings)
    is_marker_given = settings.nodata is not None and source.header.meta.nodata is None
    cells = _cells(source, plan, target)
    if cells is not source:
        if settings.nodata != "none":  # The source has dealt with it.
            settings = replace(settings, nodata=None)
        if cells.header.meta.packed and source.header.meta.flavour == "imagej":  # ImageJ has no float64.
            settings = replace(settings, dtype=settings.dtype or "float32")
        plan = planner(cells.header, settings)
    plan = _in_format_dtype(plan, target.kind)
    return cells, _with_marker(plan, target, is_marker_given)


def _cells(source: Source, plan: "Plan | RoiPlan", target: Target) -> Source:
    header = source.header
    settings = plan.settings
    meta = header.meta
    heeds_file = settings.nodata != "none" and not settings.like
    markers = []
    if heeds_file:
        is_nan_missing = meta.is_variable and is_float(header.dtype) and not plan.propagates_nan
        if meta.nodata is not None and (is_float(header.dtype) or holds(header.dtype, meta.nodata)):
            markers.append(meta.nodata)
        if settings.nodata is not None and plan.nodata is not None:
            markers.append(plan.nodata)
        if plan.propagates_nan and not meta.packed:
            markers = [marker for marker in markers if not math.isnan(marker)] or markers
        if is_nan_missing:
            markers.append(math.nan)

    if _keeps_masked_values(meta, plan, target):
        meta = replace(meta, mask=None, is_mask_per_band=False)
        source = View(source, replace(header, meta=meta), np.asarray)
    elif plan.mask == "mask" and not target.holds_mask and (target.marks_missing or meta.is_packed):
        source = described(source, replace(meta, is_mask_per_band=True))  # That turns the mask into a marker.
    if meta.is_packed and not _may_stay_packed(header, plan, target):
        return unpacked(source, plan.layout, markers, are_labels=plan.op.has_classes or meta.labels is not None)
    return with_markers(source, markers) if heeds_file else source


def _keeps_masked_values(meta: Description, plan: "Plan | RoiPlan", target: Target) -> bool:
    """Whether cells are only copied, to a file that gets a copy of their mask as well."""
    if not (meta.mask and meta.world and target.kind and target.kind.title == meta.world.format):
        return False
    if not isinstance(plan, Plan):
        return not plan.settings.size
    is_copy = all(w == Windows(w.length, w.length) for w in plan.windows)
    return is_copy and plan.op.scale is Scale.KEPT and not plan.has_own_bounds


def _may_stay_packed(header: Header, plan: "Plan | RoiPlan", target: Target) -> bool:
    op = plan.op
    settings = plan.settings
    scales = header.meta.scales
    if isinstance(plan, Plan) and plan.turn:
        return False
    if plan.takes_stored_numbers or (op.scale.counts_cells and not op.has_classes):
        return True
    if not target.holds_scale or op.scale is not Scale.KEPT or plan.has_own_bounds:
        return False
    if settings.round or (settings.like and op.makes_new_values):
        return False
    if settings.dtype not in (None, header.dtype) and not (header.meta.georeference and is_float(plan.out_dtype)):
        return False  # Only GDAL's rasters commonly have a scale on floats.
    if (plan.nodata is not None or plan.mask) and not target.marks_missing:  # Only NaN could show missing cells.
        return False
    if plan.adds_zeros and any(scale.offset for scale in scales):
        return False
    are_bands_intact = channel_axis(plan.layout) == channel_axis(header.axes or "") and not plan.mixes_channels
    if not are_bands_intact and len({(scale.factor, scale.offset) for scale in scales}) > 1:
        return False
    is_out_of_order = any(scale.factor < 0 for scale in scales) and not plan.is_mirrored
    return not (op.goes_by_order and is_out_of_order)


def _in_format_dtype(plan: AnyPlan, kind: Format | None) -> AnyPlan:
    """In a picture, a sum or count takes the narrowest type that could hold it, whatever the data."""
    if kind is None or plan.settings.dtype:
        return plan
    dtype = plan.out_dtype
    is_picture = kind.holds in (Holds.PIXELS, Holds.PLANES, Holds.VOLUMES)
    if isinstance(plan, Plan) and is_picture and not (is_float(dtype) and plan.op.scale is Scale.SUMMED):
        zero = plan.quantization.zero_point if plan.quantization else 0
        dtype = plan.op.picture_dtype(plan.dtype, plan.area, zero, has_floats=kind.holds is not Holds.PIXELS) or dtype
    stored = kind.nearest_dtype(dtype)
    notes = plan.notes
    if stored == "float32" and itemsize(dtype) > 2 and dtype != stored:
        notes += (f"{kind.title} cannot hold {dtype}, so the results are rounded to float32",)
    return replace(plan, out_dtype=stored, notes=notes)


def _with_marker(plan: AnyPlan, target: Target, is_given: bool) -> AnyPlan:
    """Choose what marks missing results. The input's marker is tried first, and another if a result equals it."""
    nodata = plan.nodata
    if nodata is None or math.isnan(nodata) or plan.op.scale.counts_cells:
        return plan
    if is_given and not target.marks_missing:  # Nothing would say that another had taken its place.
        return plan
    markers_taken = target.markers_taken
    is_out_of_reach = plan.op.scale is Scale.KEPT and nodata in INTEGER_RANGES.get(plan.dtype, ())
    if target.is_lazy and plan.op.makes_new_values and not is_out_of_reach:
        markers_taken = _MOST_MARKERS
    if is_float(plan.out_dtype):
        if markers_taken or not target.marks_missing or _fractions_may_reach(plan, nodata):
            return replace(plan, other_marker=math.nan)
        return replace(plan, guards_marker=True)
    if not (target.kind or target.marks_missing):
        return plan

    dtype = plan.out_dtype
    choices: list[tuple[str, float]] = [(dtype, nodata)]
    if nodata != _extreme(dtype):
        choices.append((dtype, _extreme(dtype)))
    if itemsize(dtype) < 8 and not plan.settings.dtype:
        wider = "uint8" if dtype == "bool" else np.dtype(f"{np.dtype(dtype).kind}{2 * itemsize(dtype)}").name
        choices.append((wider, _extreme(wider)))
    tried = min(markers_taken, len(choices) - 1)
    dtype, marker = choices[tried]
    return replace(
        plan, out_dtype=dtype, other_marker=marker if tried else None, guards_marker=tried < len(choices) - 1
    )


def _extreme(dtype: str) -> int:
    """The integer that is least likely to be a value."""
    low, high = INTEGER_RANGES[dtype]
    return low or high


def _fractions_may_reach(plan: "Plan | RoiPlan", nodata: float) -> bool:
    """Whether floats that are made of integers could equal the marker of those."""
    if is_float(plan.dtype) or not plan.op.makes_new_values:
        return False
    if plan.op.scale in (Scale.SPREAD, Scale.MAGNITUDE):
        return nodata >= 0
    return plan.op.scale is not Scale.KEPT or nodata not in INTEGER_RANGES[plan.dtype]


def conversions_of(cells: Source) -> list[Converted]:
    """The steps between a source's stored numbers and these cells, for a lazy array that must take them itself."""
    return [*conversions_of(cells.stored), cells] if isinstance(cells, Converted) else []
