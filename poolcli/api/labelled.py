"""`coarsen`: pooling that keeps the kind of its array, with its labels and its laziness."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Unpack, cast

from ..base.errors import PoolError, errors_about, listed, some_of
from ..formats.arrays.memory import ArraySource, header_for
from ..formats.header import Array, Header
from ..formats.protocol import UNLIMITED, Source
from ..formats.reading import View
from ..formats.writing import buffer_for
from ..jobs.describing import meaning_notes, result_header
from ..jobs.physical import for_physical, needs_unpacking, unpacking
from ..jobs.records import merged_warnings
from ..jobs.tasks import Scheduler
from ..jobs.windows.lazy import pooled_lazily
from ..jobs.windows.tiling import TileWork, Tiling
from ..planning import variables
from ..planning.operations import Operation, operation_named
from ..planning.plan import Plan
from ..planning.planner import make_plan
from ..planning.settings import Settings
from ..planning.tiles import whole
from . import arrays
from .keywords import Coarsening, Kernel, Pooling
from .messages import public, require_known, warn
from .operands import delivered, is_dask_array, is_data_array, is_dataset, require_plain
from .parsing import settings_in, thread_count


def _pooled(
    stored: Any, header: Header, steps: Sequence[Callable[[Array], Array]], plan: Plan, keywords: Pooling
) -> tuple[Any, list[str]]:
    """The values, and the warnings that only they can give. The stored ones pass through the `steps` first."""
    if is_dask_array(stored):  # Dask has threads of its own.
        require_plain(stored)
        cells = stored.astype(header.dtype) if header.meta.is_bfloat16 else stored
        for step in steps:
            cells = cells.map_blocks(step, dtype=plan.dtype)
        return delivered(pooled_lazily(cells, plan, thread_count(keywords) if keywords.get("jobs") else 1), plan), []
    source: Source = ArraySource(header, stored)
    for step in steps:
        source = View(source, header, step)
    result = buffer_for(Header(plan.out_shape, plan.out_dtype), None, has_mask=False)
    tiling = Tiling.choose(plan, source, None, UNLIMITED, thread_count(keywords))
    found = TileWork(plan, tiling, source, [result]).run_all(Scheduler())
    return delivered(result.read(whole(plan.out_shape)), plan), found


def _variable(
    data: Any, settings: Settings, keywords: Pooling, bounds: Mapping[str, Any]
) -> tuple[Any, Header, list[str]]:
    """A DataArray's result, its header and its warnings."""
    from ..formats.arrays import data_array

    stored, decode = data_array.describe(data, bounds)
    header, steps = stored, list[Callable[[Array], Array]]([decode])
    plan = make_plan(settings, header.shape, header.dtype, header.traits)
    if needs_unpacking(header, plan):
        header, unpack = unpacking(header, plan.layout, plan.nodata)
        steps.append(unpack)
        plan = make_plan(for_physical(settings), header.shape, header.dtype, header.traits)
    plan = replace(plan, may_mark_nan=stored.meta.nodata is not None)
    values, found = _pooled(data.variable if data.chunks is None else data.data, stored, steps, plan, keywords)
    result, lost = data_array.rebuilt(data, plan, described := result_header(header, plan), values)
    losses = [f"the result does not keep {listed(lost)}"] if lost else []
    return result, described, [*plan.notes, *meaning_notes(header.meta, plan), *losses, *found]


def _dataset(data: Any, settings: Settings, overrules: Mapping[str, Operation], keywords: Pooling) -> Any:
    from ..formats.arrays import data_array

    variables.require_plain(settings, "a dataset")
    stored = data_array.as_stored(data)
    numeric = [key for key in stored.members if key in data.data_vars and stored.variables[key].is_poolable]
    whole = data.set_coords([other for key in numeric for other in stored.describing(key)])
    bounds = {name: data[edges] for name in whole.coords if (edges := stored.bounds_of(name))}
    outlines = stored.outlines({key: data_array.describe(whole[key], {})[0].axes for key in numeric})
    pooled = variables.pooled_dimensions(settings, outlines)
    changed = [name for name, own in data.variables.items() if pooled.keys() & set(own.dims)]
    made, warnings = dict[str, Any](), {}
    for key, own in variables.settings_by_variable(settings, overrules, outlines, pooled).items():
        with errors_about(key):
            result, header, warnings[key] = _variable(whole[key], own, keywords, bounds)
        made |= {key: result.variable, **result.coords.variables, **data_array.moved_bounds(header, bounds)}
    attributes, lost = stored.attributes_of("")
    if unpoolable := [name for name in changed if name not in made]:
        lost += (f"the variables that cannot be pooled ({some_of(unpoolable, 20)})",)
    warn([*merged_warnings(warnings), *([f"the result does not keep {listed(lost)}"] if lost else [])])
    kept = {name: made.get(name, own) for name, own in data.variables.items() if name not in unpoolable}
    coordinates = {name: kept.pop(name) for name in data.coords if name in kept}
    return type(data)(kept, coordinates, attributes)


@public
def coarsen(data: Any, op: str, kernel: Kernel = None, **keywords: Unpack[Coarsening]) -> Any:
    """Pool a DataArray, a Dataset or a Dask array, and give the same kind. A lazy array stays lazy.

    The kernel may name its axes, as in `{"lat": 4, "lon": 4}`. The values and coordinates are those that the command
    gives for the same data in a file, so a DataArray's NaN are missing cells.
    """
    require_known(keywords, Coarsening)
    overrules = variables.parse_overrules(keywords.pop("op_for", None))
    if not is_dataset(data):
        variables.require_known(overrules, [])
        if not (is_data_array(data) or is_dask_array(data)):
            return arrays.pool(data, op, kernel, **cast(Pooling, keywords))
    settings = Settings.parse(operation_named(op), kernel=kernel, **settings_in(keywords, Settings))
    settings.require_whole_call()
    settings.require_values()
    if is_dataset(data):
        return _dataset(data, settings, overrules, keywords)
    if any(size != size for size in data.shape):
        raise PoolError("the sizes of this Dask array's chunks are not known", "call its compute_chunk_sizes() first")
    if is_dask_array(data):
        header = header_for(data.shape, data.dtype)
        plan = make_plan(settings, header.shape, header.dtype, header.traits)
        warn(plan.notes)
        return _pooled(data, header, (), plan, keywords)[0]
    result, _, warnings = _variable(data, settings, keywords, {})
    warn(warnings)
    return result
