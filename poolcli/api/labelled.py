"""`coarsen`: pooling that keeps the kind of its array, with its labels and its laziness."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Unpack, cast

from ..base.errors import PoolError, errors_about, listed, some_of
from ..formats.arrays.memory import ArraySource, header_for
from ..formats.header import Array, Header
from ..formats.protocol import UNLIMITED, Source
from ..formats.reading import View
from ..formats.writing import buffer_for
from ..jobs.describing import meaning_notes, result_header
from ..jobs.physical import Unpacked
from ..jobs.records import merged_warnings
from ..jobs.refusals import require_amounts
from ..jobs.tasks import Scheduler
from ..jobs.windows.lazy import pooled_lazily
from ..jobs.windows.planning import planned
from ..jobs.windows.tiling import TileWork, Tiling
from ..planning import variables
from ..planning.operations import Operation, any_operation_named
from ..planning.plan import Plan
from ..planning.settings import Settings
from ..planning.tiles import whole
from . import arrays
from .keywords import Coarsening, Kernel, Pooling, Resampling
from .messages import public, require_known, warn
from .operands import delivered, described_source, is_dask_array, is_data_array, is_dataset, require_plain, weighing_of
from .parsing import settings_in, thread_count

if TYPE_CHECKING:
    from ..jobs.weights import Weighing


def _pooled(
    stored: Any, cells: Source, decode: Callable[[Array], Array] | None, plan: Plan, keywords: Pooling
) -> tuple[Any, list[str]]:
    """The values, and the warnings that only they can give."""
    if is_dask_array(stored):  # Dask has threads of its own.
        require_plain(stored)
        lazy = stored.astype(plan.dtype) if plan.from_bfloat16 else stored
        for step in filter(None, (decode, cells.convert if isinstance(cells, Unpacked) else None)):
            lazy = lazy.map_blocks(step, dtype=plan.dtype)
        lazy = lazy[(slice(None),) * plan.layout.index("C") + (None,)] if lazy.ndim < len(plan.shape) else lazy
        return delivered(pooled_lazily(lazy, plan, thread_count(keywords) if keywords.get("jobs") else 1), plan), []
    result = buffer_for(Header(plan.out_shape, plan.out_dtype), None, has_mask=False)
    tiling = Tiling.choose(plan, cells, None, UNLIMITED, thread_count(keywords))
    found = TileWork(plan, tiling, cells, [result]).run_all(Scheduler())
    return delivered(result.read(whole(plan.out_shape)), plan), found


def _variable(
    data: Any,
    settings: Settings,
    keywords: Pooling,
    bounds: Mapping[str, Any],
    weighing: "Weighing | None",
    is_overruled: bool,
) -> tuple[Any, Header, list[str]]:
    """A DataArray's result, its header and its warnings."""
    from ..formats.arrays import data_array

    header, decode = data_array.describe(data, bounds)
    if not (is_overruled or settings.like):
        require_amounts(replace(header.meta, name=str(data.name)), settings.op)
    cells, plan = planned(View(ArraySource(header, data.variable), header, decode), settings, None, weighing)
    plan = replace(plan, may_mark_nan=header.meta.nodata is not None)
    values, found = _pooled(data.data if data.chunks else None, cells, decode, plan, keywords)
    described = result_header(cells.header, plan)
    names = described.meta.axis_names or ()
    pooled = [str(name) for name, axis in zip(names, plan.out_order, strict=True) if not plan.windows[axis].is_identity]
    result, lost = data_array.rebuilt(data, described, values, pooled), described.meta.lost
    losses = [f"the result does not keep {listed(lost)}"] if lost else []
    return result, described, [*plan.notes, *meaning_notes(cells.header.meta, plan), *losses, *found]


def _finding(data: Any, weighing: "Weighing | None") -> "Weighing | None":
    """Cell areas may be another variable of a Dataset, or a coordinate."""
    known = data.variables if is_dataset(data) else data.coords
    return weighing and weighing._replace(find=lambda name: described_source(data[name]) if name in known else None)


def _dataset(data: Any, settings: Settings, overrules: Mapping[str, Operation], keywords: Coarsening) -> Any:
    from ..formats.arrays import data_array

    variables.require_plain(settings, "a dataset")
    if settings.op.has_classes:
        raise PoolError(f"{settings.op} takes one variable of a Dataset", "pass data[name]")
    weighing = _finding(data, weighing_of(keywords.get("weights")))
    stored = data_array.as_stored(data)
    numeric = [key for key in stored.members if key in data.data_vars and stored.variables[key].is_poolable]
    whole = data.set_coords([other for key in numeric for other in stored.describing(key)])
    bounds = {name: data[edges] for name in whole.coords if (edges := stored.bounds_of(name))}
    outlines = stored.outlines({key: data_array.describe(whole[key], {})[0] for key in numeric})
    pooled = variables.pooled_dimensions(settings, outlines)
    changed = [name for name, own in data.variables.items() if pooled.keys() & set(own.dims)]
    made, warnings = dict[str, Any](), {}
    for key, own in variables.settings_by_variable(settings, overrules, outlines, pooled).items():
        with errors_about(key):
            own = own if not weighing or weighing.applies_to(outlines[key]) else replace(own, weights=None)
            result, header, warnings[key] = _variable(whole[key], own, keywords, bounds, weighing, key in overrules)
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
        variables.require_known(overrules, [str(data.name)] if is_data_array(data) else [])
        if not (is_data_array(data) or is_dask_array(data)):
            return arrays.pool(data, op, kernel, **cast(Resampling, keywords))
    settings = Settings.parse(any_operation_named(op), kernel=kernel, **settings_in(keywords, Settings))
    settings.require_whole_call()
    settings.require_values()
    if is_dataset(data):
        return _dataset(data, settings, overrules, keywords)
    if any(size != size for size in data.shape):
        raise PoolError("the sizes of this Dask array's chunks are not known", "call its compute_chunk_sizes() first")
    weighing = weighing_of(keywords.get("weights"))
    if is_dask_array(data):
        cells, plan = planned(ArraySource(header_for(data.shape, data.dtype), data), settings, None, weighing)
        warn(plan.notes)
        return _pooled(data, cells, None, plan, keywords)[0]
    for other in overrules.values():
        settings = variables.by_other(settings, other)
    result, _, warnings = _variable(data, settings, keywords, {}, _finding(data, weighing), bool(overrules))
    warn(warnings)
    return result
