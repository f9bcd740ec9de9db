"""The Python functions that pool."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any, Literal, Unpack, overload

from numpy.typing import ArrayLike

from ..base import notation
from ..base.errors import PoolError
from ..boxes.rows import from_array
from ..engine import backend
from ..engine.cascade import Cascade
from ..engine.pooling import Schedule
from ..engine.roi import check_boxes, pool_boxes
from ..engine.taps import Array, DType
from ..formats.meaning import spacing as spacings
from ..planning.operations import AVG, MAX, operation_named
from ..planning.plan import Traits
from ..planning.planner import make_plan
from ..planning.pyramids import PyramidPlan, PyramidSettings, base_plan, factors_for
from ..planning.regions import RoiSettings, box_format_named, make_roi_plan
from ..planning.settings import Settings
from ..planning.settings import SizesLike as Sizes
from ..planning.tiles import Tile, whole
from .operands import AlignOptions, Keywords, Options, PoolOptions, PyramidOptions, RoiOptions, delivered, keywords, numbers, require_fit, traits_of

_MOST_VALUES = 2**37  # A larger result is refused at once, since even cutting it into blocks would take long.


@overload
def pool(
    array: ArrayLike,
    op: str,
    kernel: Sizes | None = None,
    *,
    return_indices: Literal[False] = False,
    **options: Unpack[PoolOptions],
) -> Array: ...
@overload
def pool(
    array: ArrayLike,
    op: str,
    kernel: Sizes | None = None,
    *,
    return_indices: Literal[True],
    **options: Unpack[PoolOptions],
) -> tuple[Array, Array]: ...
def pool(
    array: ArrayLike,
    op: str,
    kernel: Sizes | None = None,
    *,
    return_indices: bool = False,
    **options: Unpack[PoolOptions],
) -> Array | tuple[Array, Array]:
    """Pool with `op`: max, avg, min, sum, median, mode, lp, std, count or percentile.

    Give a `kernel`, or `size` for adaptive windows; `size=1` is global pooling. With
    `return_indices`, max and min also return where each value came from. The values are written to
    `out` if it is given, which must have their shape and dtype.
    """
    values, out = numbers(array), options.pop("out", None)
    call = (op, kernel, return_indices, values.shape, values.dtype, traits_of(array), backend.current())
    try:
        schedule = _remembered_schedule(*call, **options)
    except TypeError:  # An argument such as a list cannot be a key of the cache.
        schedule = _schedule(*call, **options)
    if out is not None:
        require_fit(out, schedule.plan, schedule.plan.out_shape, array)
    try:
        result = schedule.run_whole(values, None if schedule.plan.to_bfloat16 else out)
    except MemoryError:
        raise _too_large(schedule.plan.out_shape) from None
    pooled = delivered(result.values, schedule.plan, out)
    return pooled if result.indices is None else (pooled, result.indices)


@overload
def max_pool(
    array: ArrayLike,
    kernel: Sizes | None = None,
    *,
    return_indices: Literal[False] = False,
    **options: Unpack[PoolOptions],
) -> Array: ...
@overload
def max_pool(
    array: ArrayLike, kernel: Sizes | None = None, *, return_indices: Literal[True], **options: Unpack[PoolOptions]
) -> tuple[Array, Array]: ...
def max_pool(
    array: ArrayLike, kernel: Sizes | None = None, *, return_indices: bool = False, **options: Unpack[PoolOptions]
) -> Array | tuple[Array, Array]:
    """The largest value of each window. See `pool`."""
    if return_indices:
        return pool(array, "max", kernel, return_indices=True, **options)
    return pool(array, "max", kernel, **options)


def avg_pool(array: ArrayLike, kernel: Sizes | None = None, **options: Unpack[PoolOptions]) -> Array:
    """The mean of each window. See `pool`."""
    return pool(array, "avg", kernel, **options)


def roi_align(array: ArrayLike, boxes: ArrayLike, size: Sizes, **options: Unpack[AlignOptions]) -> Array:
    """Resample each box to `size`. A box is `x1, y1, x2, y2`, after a batch index if it has five numbers."""
    box_format, out = options.pop("box_format", None), options.pop("out", None)
    return _roi("align", array, boxes, size, box_format, out, keywords(options, AlignOptions))


def roi_pool(array: ArrayLike, boxes: ArrayLike, size: Sizes, **options: Unpack[RoiOptions]) -> Array:
    """The largest whole pixel in each of the `size` bins of each box. Boxes are as for `roi_align`."""
    box_format, out = options.pop("box_format", None), options.pop("out", None)
    return _roi("pool", array, boxes, size, box_format, out, keywords(options, RoiOptions))


def pyramid(
    array: ArrayLike,
    op: str = AVG.name,
    kernel: Sizes | None = None,
    *,
    levels: int | None = None,
    spacing: str | Mapping[str, float | str] | None = None,
    **options: Unpack[PyramidOptions],
) -> list[Array]:
    """A list of ever smaller levels. The first is the input, and avg, sum, max and min pool each level from it.

    Height and width are halved at each step, and Z too where the `spacing` says that this brings voxels nearer to
    cubes. A `kernel` sets one step for all levels instead.
    """
    values, (given, jobs) = numbers(array), keywords(options, PyramidOptions)
    settings = PyramidSettings.parse(op, levels, kernel=kernel, **given)
    steps = spacings.parse(spacing) if spacing else {}
    traits = Traits("ZYX" if "Z" in steps and values.ndim == 3 else None)
    base = base_plan(settings, values.shape, values.dtype.name, traits)
    spacings.require_axes(steps, values.shape, base.layout)
    plan = PyramidPlan.of(base, traits, factors_for(settings, base, spacings.in_one_unit(steps)))
    cascade, found = Cascade(plan, jobs), []
    state: tuple[Array, ...] = (values,)
    for level in range(len(plan.levels)):
        made, state = cascade.make(level, state, whole(values.shape))
        found.append(made)
    return found


def output_shape(
    shape: Sequence[int | None] | str, kernel: Sizes | None = None, *, op: str = MAX.name, **options: Unpack[Options]
) -> tuple[int | None, ...]:
    """The shape that `pool` would give. An unknown size, None, passes through if its axis is not pooled."""
    sizes = notation.dimensions(shape)
    settings = Settings.parse(operation_named(op), whole=False, kernel=kernel, **keywords(options, Options).settings)
    return tuple(make_plan(settings, sizes).facts_for(sizes).output_shape)


def _schedule(
    op: str,
    kernel: Any,
    indices: bool,
    shape: tuple[int, ...],
    stored: DType,
    traits: Traits,
    engine: str,
    /,
    **options: Any,
) -> Schedule:
    """`engine` is here only to be a key of the cache, since a schedule holds the kernels of one engine."""
    given, jobs = keywords(options, Options)
    settings = Settings.parse(operation_named(op), whole=False, kernel=kernel, indices=indices, **given)
    plan = make_plan(settings, shape, stored.name, traits)
    if math.prod(plan.counts) > _MOST_VALUES:
        raise _too_large(plan.out_shape)
    return Schedule(plan, Tile.of(plan.windows), jobs)


# Planning takes as long as pooling a small feature map, and a loop repeats the same call.
_remembered_schedule: Callable[..., Schedule] = lru_cache(maxsize=64)(_schedule)


def _too_large(shape: Sequence[int]) -> PoolError:
    return PoolError(f"there is not enough memory for a result of {notation.show_shape(shape)}")


def _roi(
    method: str,
    array: ArrayLike,
    boxes: ArrayLike,
    size: Sizes,
    box_format: str | None,
    out: Array | None,
    parsed: Keywords,
) -> Array:
    given, jobs = parsed
    values = numbers(array)
    plan = make_roi_plan(
        RoiSettings.parse(method=method, size=size, **given), values.shape, values.dtype.name, traits_of(array)
    )
    rows = from_array(numbers(boxes), box_format_named(box_format)).placed(plan).rows
    check_boxes(plan, rows)
    if out is not None:
        require_fit(out, plan, plan.out_shape(len(rows)), array)
    try:
        return delivered(pool_boxes(plan, rows, values.__getitem__, jobs), plan, out)
    except MemoryError:
        raise _too_large(plan.out_shape(len(rows))) from None
