"""The functions that pool an array, and give a NumPy array."""

from dataclasses import replace
from typing import Literal, Unpack, cast, overload

import numpy as np
from numpy.typing import ArrayLike

from ..base.errors import PoolError
from ..engine.cascade import Cascade
from ..engine.pooling import Schedule
from ..engine.roi import check_boxes, pool_boxes
from ..engine.taps import Array
from ..formats.header import Header
from ..formats.meaning import spacing as spacings
from ..formats.protocol import UNLIMITED
from ..planning.operations import AVG
from ..planning.pyramids import PyramidSettings, base_plan, factors_for
from ..planning.regions import RoiPlan, RoiSettings, make_roi_plan
from ..planning.settings import Settings
from ..planning.tiles import whole
from .keywords import GivenBoxes, Kernel, Pyramid, Resampling, Roi, Sampling, Sizes, Stats, Zonal
from .messages import name_keywords, public, require_known
from .operands import (
    delivered,
    has_meaning,
    operand,
    require_fit,
    source_of,
    weights_in,
)
from .parsing import settings_in, thread_count
from .schedules import pool_under_mask, schedule_for, too_large


@overload
def pool(
    array: ArrayLike,
    op: str,
    kernel: Kernel = None,
    *,
    return_indices: Literal[False] = False,
    out: Array | None = None,
    **keywords: Unpack[Resampling],
) -> Array: ...
@overload
def pool(
    array: ArrayLike,
    op: str,
    kernel: Kernel = None,
    *,
    return_indices: Literal[True],
    out: Array | None = None,
    **keywords: Unpack[Resampling],
) -> tuple[Array, Array]: ...
def pool(
    array: ArrayLike,
    op: str,
    kernel: Kernel = None,
    *,
    return_indices: bool = False,
    out: Array | None = None,
    **keywords: Unpack[Resampling],
) -> Array | tuple[Array, Array]:
    """Pool with `op`: max, avg, min, sum, median, mode, lp, std, count, percentile or shares.

    Give a `kernel`, or `size` or `max_side` for adaptive windows; `size=1` is global pooling. With
    `return_indices`, max and min also return where each value came from. The values are written to
    `out` if it is given, which must have their shape and dtype.
    """
    return _public_pool(array, op, kernel, return_indices, out, keywords)


def _public_pool(
    array: ArrayLike, op: str, kernel: Kernel, indices: bool, out: Array | None, keywords: Resampling
) -> Array | tuple[Array, Array]:
    """The decorator `public` would take a tenth of a small call, and so would spreading the keywords again."""
    try:
        return _pool(array, op, kernel, indices, out, keywords)
    except PoolError as error:
        name_keywords(error)
        raise


def _pool(
    array: ArrayLike, op: str, kernel: Kernel, indices: bool, out: Array | None, keywords: Resampling
) -> Array | tuple[Array, Array]:
    if "weights" in keywords and out is None and not indices:
        pooled = pool_under_mask(array, op, kernel, keywords)
        if pooled is not None:
            return pooled
    values, schedule = schedule_for(array, op, kernel, indices, keywords)
    plan = schedule.plan
    if out is not None:
        require_fit(out, plan, plan.final_shape, values)
    if not plan.squeezed_axes:
        return _run(schedule, values, out)
    made = _run(schedule, values, None if out is None else np.expand_dims(out, plan.squeezed_axes))
    pooled, *places = (each.reshape(plan.final_shape) for each in (made if isinstance(made, tuple) else [made]))
    pooled = pooled if out is None else out
    return (pooled, places[0]) if places else pooled


def _run(schedule: Schedule, values: Array, out: Array | None) -> Array | tuple[Array, Array]:
    try:
        if (pooled := schedule.run_at_once(values, out)) is not None:
            return pooled
        result = schedule.run_whole(values, None if schedule.plan.to_bfloat16 else out)
    except MemoryError:
        raise too_large(schedule.plan.out_shape) from None
    pooled = delivered(result.masked, schedule.plan, out)
    return pooled if result.indices is None else (pooled, result.indices)


@overload
def max_pool(
    array: ArrayLike,
    kernel: Kernel = None,
    *,
    return_indices: Literal[False] = False,
    out: Array | None = None,
    **keywords: Unpack[Resampling],
) -> Array: ...
@overload
def max_pool(
    array: ArrayLike,
    kernel: Kernel = None,
    *,
    return_indices: Literal[True],
    out: Array | None = None,
    **keywords: Unpack[Resampling],
) -> tuple[Array, Array]: ...
def max_pool(
    array: ArrayLike,
    kernel: Kernel = None,
    *,
    return_indices: bool = False,
    out: Array | None = None,
    **keywords: Unpack[Resampling],
) -> Array | tuple[Array, Array]:
    """The largest value of each window. See `pool`."""
    return _public_pool(array, "max", kernel, return_indices, out, keywords)


def avg_pool(
    array: ArrayLike, kernel: Kernel = None, *, out: Array | None = None, **keywords: Unpack[Resampling]
) -> Array:
    """The mean of each window. See `pool`."""
    return cast("Array", _public_pool(array, "avg", kernel, False, out, keywords))


class Align(Roi, Sampling, total=False):
    pass


@public
def roi_align(
    array: ArrayLike, boxes: GivenBoxes, size: Sizes, *, out: Array | None = None, **keywords: Unpack[Align]
) -> Array:
    """Resample each box to `size`. A box is `x1, y1, x2, y2`, after a batch index if it has five numbers.

    `boxes` may also be a list with an array for each image, or with a dict that has `boxes`, as detectors give them.
    """
    require_known(keywords, Align)
    return _roi("align", array, boxes, size, out, keywords)


@public
def roi_pool(
    array: ArrayLike, boxes: GivenBoxes, size: Sizes, *, out: Array | None = None, **keywords: Unpack[Roi]
) -> Array:
    """The largest whole pixel in each of the `size` bins of each box. Boxes are as for `roi_align`."""
    require_known(keywords, Roi)
    return _roi("pool", array, boxes, size, out, keywords)


@public
def pyramid(array: ArrayLike, op: str = AVG.name, kernel: Kernel = None, **keywords: Unpack[Pyramid]) -> list[Array]:
    """A list of ever smaller levels. The first is the input, and avg, sum, max and min pool each level from it.

    Height and width are halved at each step, and Z too where the `spacing` says that this brings voxels nearer to
    cubes. A `kernel` sets one step for all levels instead.
    """
    from ..formats.reading import View
    from ..jobs.pyramid.planning import planned
    from ..jobs.values import Target

    require_known(keywords, Pyramid)
    source, spacing = source_of(array), keywords.get("spacing")
    settings = PyramidSettings.parse(op, keywords.get("levels"), kernel=kernel, **settings_in(keywords, Settings))
    steps = spacings.parse(spacing) if spacing else {}
    header = source.header
    if "Z" in steps and len(header.shape) == 3 and not header.axes:
        header = replace(header, axes="ZYX")
        source = View(source, header)
    settings = settings.for_input(header.shape, header.traits)
    base = base_plan(settings, header.shape, header.dtype, header.traits)
    spacings.require_axes(steps, header.shape, base.layout)
    cells, plan = planned(source, settings, factors_for(settings, base, spacings.in_one_unit(steps)), Target())
    cascade = Cascade(plan, thread_count(keywords))
    state: tuple[Array, ...] = (cells.read(whole(header.shape)),)
    levels = []
    for level in range(len(plan.levels)):
        made, state = cascade.make(level, state, whole(header.shape))
        levels.append(delivered(made, plan.base))
    return levels


@public
def zonal(array: ArrayLike, labels: ArrayLike, stats: Stats = None, **keywords: Unpack[Zonal]) -> dict[str, Array]:
    """Statistics for each label, as columns that `pandas.DataFrame` accepts. Label 0 is left out."""
    from ..jobs.applying import plan_fields, run_poolings
    from ..jobs.footprint import Room
    from ..jobs.tasks import Scheduler
    from ..jobs.tree import Tree
    from ..jobs.values import Target
    from ..jobs.zonal.planning import ZoneRegions
    from ..jobs.zonal.table import plain_columns
    from ..planning.zones import ZonalSettings

    require_known(keywords, Zonal)
    settings = ZonalSettings.parse(stats=stats, **settings_in(keywords, ZonalSettings))
    regions = ZoneRegions(settings, lambda field: source_of(labels), weights_in(keywords), ignores_labels=True)
    poolings, _ = plan_fields(Tree.of(source_of(array)), regions, lambda field: Target())
    (outcome,) = run_poolings(poolings, [], Scheduler(), Room(UNLIMITED, thread_count(keywords)))
    return plain_columns(outcome.table or {})


def _roi_operand(array: ArrayLike, settings: RoiSettings) -> tuple[Array, RoiPlan]:
    if not has_meaning(array):
        values, traits = operand(array)
        return values, make_roi_plan(settings, values.shape, values.dtype.name, traits)
    from ..jobs.values import Target, planned

    def planner(header: Header, settings: RoiSettings) -> RoiPlan:
        return make_roi_plan(settings, header.shape, header.dtype, header.traits)

    cells, plan = planned(source_of(array), settings, planner, Target())
    return cells.read(whole(plan.shape)), plan


def _roi(method: str, array: ArrayLike, boxes: GivenBoxes, size: Sizes, out: Array | None, keywords: Roi) -> Array:
    from ..boxes.placing import placed
    from .detections import box_options, boxes_in

    settings = RoiSettings.parse(method=method, size=size, **settings_in(keywords, RoiSettings))
    values, plan = _roi_operand(array, settings)
    jobs = thread_count(keywords)
    rows = placed(boxes_in(boxes, box_options(keywords)), plan).rows
    check_boxes(plan, rows)
    if out is not None:
        require_fit(out, plan, plan.out_shape(len(rows)), values)
    try:
        return delivered(pool_boxes(plan, rows, values.__getitem__, jobs), plan, out)
    except MemoryError:
        raise too_large(plan.out_shape(len(rows))) from None
