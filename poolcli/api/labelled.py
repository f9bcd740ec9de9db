"""`coarsen`: pooling that keeps the kind of its array, with its labels and its laziness."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Unpack, cast

from ..base.errors import PoolError, errors_about
from ..formats.header import Array
from ..formats.protocol import UNLIMITED, Source
from ..formats.writing import not_kept
from ..jobs.applying import plan_fields, run_poolings, warnings_of, with_free_markers
from ..jobs.footprint import Room
from ..jobs.saving import InMemory, Saving
from ..jobs.tasks import Scheduler
from ..jobs.tree import Field, Form, Tree
from ..jobs.values import Target, conversions_of
from ..jobs.windows.lazy import converted_lazily, pooled_lazily
from ..jobs.windows.planning import WindowPooling, WindowRegions, grid_of
from ..planning import variables
from ..planning.operations import any_operation_named
from . import arrays
from .keywords import Coarsening, Kernel, Resampling
from .messages import public, require_known, warn
from .operands import (
    delivered,
    is_dask_array,
    is_data_array,
    is_dataset,
    require_plain,
    source_of,
    variable_source,
    weights_in,
)
from .parsing import thread_count, window_settings

if TYPE_CHECKING:
    from ..formats.arrays.xarray_variables import MemoryVariables


@public
def coarsen(data: Any, op: str, kernel: Kernel = None, **keywords: Unpack[Coarsening]) -> Any:
    """Pool a DataArray, a Dataset or a Dask array, and give the same kind. A lazy array stays lazy.

    The kernel may name its axes, as in `{"lat": 4, "lon": 4}`. The values and coordinates are those that the command
    gives for the same data in a file, so a DataArray's NaN are missing cells.
    """
    require_known(keywords, Coarsening)
    overrules = variables.parse_overrules(keywords.pop("op_for", None))
    if not (is_dataset(data) or is_data_array(data) or is_dask_array(data)):
        variables.require_known(overrules, [])
        return arrays.pool(data, op, kernel, **cast(Resampling, keywords))
    settings = window_settings(any_operation_named(op), kernel, keywords)
    variables.require_usable(settings, overrules)
    if is_dataset(data) and settings.op.has_classes:
        raise PoolError(f"{settings.op} takes one variable of a Dataset", "pass data[name]")
    threads = thread_count(keywords)
    lazy_threads = threads if keywords.get("jobs") else 1  # Dask has threads of its own.

    if is_dask_array(data):
        tree = Tree.of(source_of(data))
        regions = WindowRegions(tree, settings, overrules, weights_in(keywords))
        (pooling,), _ = plan_fields(tree, regions, lambda field: Target())
        warn(pooling.notes)
        return _lazily(data, None, pooling, lazy_threads)

    from ..formats.arrays.xarray_variables import MemoryVariables

    held = MemoryVariables(data)
    tree, decoders = _tree_of(held)
    # xarray drops the axes, since it can keep their coordinates as single values.
    regions = WindowRegions(tree, replace(settings, squeeze=False), overrules, weights_in(keywords))
    lazy = {field.key: array.data for field in tree.fields if (array := held.array(field.name)).chunks}

    def attempt(markers_taken: Counter[str]) -> tuple[Any, list[str]]:
        def target_for(field: Field) -> Target:
            is_lazy = field.key in lazy
            return Target(holds_scale=True, marks_missing=True, markers_taken=markers_taken[field.key], is_lazy=is_lazy)

        poolings, _ = plan_fields(tree, regions, target_for)
        values, warnings = _at_once([pooling for pooling in poolings if pooling.field.key not in lazy], threads)
        results = {}
        for pooling in poolings:
            key = pooling.field.key
            if key in lazy:
                values[key] = _lazily(lazy[key], decoders[key], pooling, lazy_threads)
            results[pooling.field.name] = pooling.results[0], values[key]
        result, lost = held.rebuilt(results, grid_of(poolings, held))
        if settings.squeeze:
            result = result.squeeze(_pooled_to_one(poolings))
        return result, [*warnings_of(poolings), *not_kept(lost), *warnings]

    result, warnings = with_free_markers(attempt)
    warn(warnings)
    return result


def _pooled_to_one(poolings: Sequence[WindowPooling]) -> list[str | None]:
    """The names of the pooled axes that have size 1."""
    names = set()
    for pooling in poolings:
        plan = pooling.plan
        axis_names = pooling.cells.header.meta.axis_names or ()
        names |= {axis_names[axis] for axis in plan.pooled if plan.counts[axis] == 1}
    return list(names)


def _tree_of(held: "MemoryVariables") -> tuple[Tree, dict[str, Callable[[Array], Array]]]:
    """The tree, and for each field the function that its stored values must pass through."""
    fields, decoders = [], {}
    for name in held.keys:
        key = "" if held.is_one_array else name
        with errors_about(key):
            header, decoders[key] = held.describe(name)
        source = variable_source(held.array(name), header, decoders[key])
        fields.append(Field(key, source, name, find=partial(_find, held)))
    form = Form.VARIABLE if len(fields) == 1 else Form.DATASET  # A lone variable is planned as in a file.
    return Tree(Form.ARRAY if held.is_one_array else form, fields, held), decoders


def _find(held: "MemoryVariables", name: str) -> Source | None:
    array = held.find(name)
    return None if array is None else source_of(array)


def _at_once(poolings: Sequence[WindowPooling], threads: int) -> tuple[dict[str, Any], list[str]]:
    """The values of each field, and the warnings that only they can give."""
    if not poolings:
        return {}, []
    sink = InMemory([pooling.results[0] for pooling in poolings])
    outcomes = run_poolings(poolings, [Saving(sink)], Scheduler(), Room(UNLIMITED, threads))
    values = {
        pooling.field.key: delivered(array, pooling.plan) for pooling, array in zip(poolings, sink.arrays, strict=True)
    }
    return values, warnings_of(poolings, outcomes)


def _lazily(stored: Any, decode: Callable[[Array], Array] | None, pooling: WindowPooling, threads: int) -> Any:
    require_plain(stored)
    plan, header = pooling.plan, pooling.field.header
    lazy = stored.astype(header.dtype) if header.meta.is_bfloat16 else stored
    for axis, indices in pooling.faces:
        lazy = lazy[(slice(None),) * axis + (indices,)]
    if decode:
        lazy = lazy.map_blocks(decode, dtype=header.dtype)
    if lazy.ndim < len(plan.shape):  # The axis of classes.
        lazy = lazy[(slice(None),) * plan.layout.index("C") + (None,)]
    for step in conversions_of(pooling.cells):
        lazy = converted_lazily(lazy, step.convert, step.header.dtype)
    return delivered(pooled_lazily(lazy, plan, threads), plan)
