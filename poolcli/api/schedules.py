"""From the arguments of `pool` to its schedule.

Planning takes as long as pooling a small feature map, and a loop repeats the same call, so schedules are remembered.
A schedule holds the kernels of one engine, whose name is therefore a part of each key.
"""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..base import notation
from ..base.errors import PoolError
from ..engine import backend
from ..engine.pooling import Schedule
from ..engine.taps import Array, DType
from ..engine.tokens import MaskedPixels
from ..planning.operations import SHARES, any_operation_named
from ..planning.plan import Plan, Traits
from ..planning.planner import NO_TRAITS, make_plan
from ..planning.settings import Settings
from ..planning.tiles import Tile, whole
from .keywords import Resampling
from .messages import require_known
from .operands import has_meaning, is_masked, operand, source_of, weights_in
from .parsing import settings_in, thread_count

Shape = tuple[int, ...]

_MOST_VALUES = 2**37  # A larger result is refused at once, since even cutting it into blocks would take long.


def too_large(shape: Sequence[int]) -> PoolError:
    return PoolError(f"there is not enough memory for a result of {notation.show_shape(shape)}")


def _settings(op: str, kernel: Any, indices: bool, keywords: Mapping[str, Any]) -> Settings:
    require_known(keywords, Resampling)
    settings = Settings.parse(
        any_operation_named(op), kernel=kernel, indices=indices, **settings_in(keywords, Settings)
    )
    settings.require_no_idle_flag()
    return settings


def _scheduled(plan: Plan, keywords: Mapping[str, Any]) -> Schedule:
    if math.prod(plan.counts) > _MOST_VALUES:
        raise too_large(plan.out_shape)
    return Schedule(plan, Tile.of(plan.windows), thread_count(keywords))


def _by_description(array: ArrayLike, settings: Settings, keywords: Mapping[str, Any]) -> tuple[Array, Schedule]:
    """For a plan that depends on more than a shape: on missing cells, weights, coordinates or classes."""
    from ..jobs.weights import WeightSources
    from ..jobs.windows.planning import planned

    cells, plan = planned(source_of(array), settings, weighing=WeightSources(weights_in(keywords)))
    return cells.read(whole(plan.shape)), _scheduled(plan, keywords)


def _by_shape(
    engine: str, op: str, kernel: Any, indices: bool, shape: Shape, stored: DType, traits: Traits | None, *items: Any
) -> Schedule:
    keywords = dict(items)
    settings = _settings(op, kernel, indices, keywords)
    return _scheduled(make_plan(settings, shape, stored.name, traits or NO_TRAITS), keywords)


_remembered = lru_cache(maxsize=64)(_by_shape)


@lru_cache(maxsize=64)
def _by_masked_shape(
    engine: str, op: str, kernel: Any, indices: bool, shape: Shape, dtype: DType, *items: Any
) -> Schedule | None:
    """For any masked array of this shape. None if its cells must be changed before they are pooled."""
    from ..jobs.windows.planning import planned

    keywords = dict(items)
    source = source_of(np.ma.MaskedArray(np.broadcast_to(np.zeros((), dtype), shape)))
    cells, plan = planned(source, _settings(op, kernel, indices, keywords))
    return _scheduled(plan, keywords) if cells is source and plan.dtype == dtype else None


def _of_masked(array: Any, op: str, kernel: Any, indices: bool, keywords: Mapping[str, Any]) -> tuple[Array, Schedule]:
    try:
        schedule = _by_masked_shape(backend.current(), op, kernel, indices, array.shape, array.dtype, *keywords.items())
    except TypeError:  # As below.
        schedule = None
    if schedule is None:
        return _by_description(array, _settings(op, kernel, indices, keywords), keywords)
    return np.ma.MaskedArray(np.asarray(array), np.ma.getmaskarray(array)), schedule


def schedule_for(
    array: Any, op: str, kernel: Any, indices: bool, keywords: Mapping[str, Any]
) -> tuple[Array, Schedule]:
    """The cells to pool, and how."""
    is_bare = type(array) is np.ndarray and array.dtype.kind in "biuf"
    asks_for_places = "resolution" in keywords or "grid" in keywords
    needs_more = asks_for_places or keywords.get("weights") is not None or op == SHARES.name
    if needs_more or (not is_bare and has_meaning(array)):
        if is_masked(array) and not needs_more:
            return _of_masked(array, op, kernel, indices, keywords)
        return _by_description(array, _settings(op, kernel, indices, keywords), keywords)
    values, traits = (array, None) if is_bare else operand(array)
    call: tuple[Any, ...] = (
        backend.current(),
        op,
        kernel,
        indices,
        values.shape,
        values.dtype,
        traits,
        *keywords.items(),
    )
    try:
        return values, _remembered(*call)
    except TypeError:  # An argument such as a list cannot be a key of the cache.
        return values, _by_shape(*call)


@lru_cache(maxsize=256)  # Batches of sentences have many lengths.
def _masked_pixels(
    engine: str, op: str, kernel: Any, shape: Shape, dtype: DType, mask_shape: Shape, mask_dtype: DType, *items: Any
) -> MaskedPixels | None:
    is_number = mask_dtype.isnative and (mask_dtype.kind in "biu" or mask_dtype.char in "fd")
    if dtype != np.float32 or not is_number or math.prod(mask_shape) >= math.prod(shape):
        return None
    keywords = dict(items, weights=np.ones(mask_shape, bool))
    zeros = np.broadcast_to(np.float32(0), shape)
    _, schedule = _by_description(zeros, _settings(op, kernel, False, keywords), keywords)
    return MaskedPixels.of(schedule.plan, schedule.jobs)


def pool_under_mask(array: Any, op: str, kernel: Any, keywords: Mapping[str, Any]) -> Array | None:
    """The result, if the call is one that `MaskedPixels` can make without planning it again."""
    others = dict(keywords)
    mask = others.pop("weights")
    if type(array) is not np.ndarray or type(mask) is not np.ndarray:
        return None
    engine = backend.current()
    try:
        masked = _masked_pixels(engine, op, kernel, array.shape, array.dtype, mask.shape, mask.dtype, *others.items())
    except TypeError:  # As above.
        return None
    return masked.run(array, mask) if masked else None
