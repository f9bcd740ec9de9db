"""What pooling does to each part of a description."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..base.dtypes import holds, is_float
from ..formats.description import (
    Channel,
    Coordinate,
    Description,
    Labels,
    Part,
    Resolution,
    Spacing,
    Storage,
    ValueScale,
)
from ..formats.georeference import scaled
from ..formats.header import Header
from ..formats.meaning import cf
from ..planning.layout import channel_axis, roles, spacing_roles
from ..planning.operations import Operation, Scale
from ..planning.plan import Plan
from ..planning.windows import Horizontal, Windows
from .worlds import with_pooled_world

# For each axis of a result: the size of its cells and the edge of the first, in cells of the input.
Grid = Sequence[tuple[float, float]]
UNCHANGED = (1.0, 0.0)


def _rechunked(storage: Storage, grid: Grid) -> Storage:
    """Blocks shrink with the array, so that writing one still reads only a few of the input's."""
    steps = [max(int(size), 1) for size, _ in grid]
    chunks = tuple(max(-(-n // step), min(n, 64)) for n, step in zip(storage.chunks, steps, strict=True))
    shards = storage.shards and tuple(
        -(-n // (step * chunk)) * chunk for n, step, chunk in zip(storage.shards, steps, chunks, strict=True)
    )
    return storage._replace(chunks=chunks, shards=shards)


def _without_channels(meta: Description) -> Description:
    """The description of a result in which channels are pooled together."""
    lost = (*meta.lost, "the bands' value scales and units, which differ") if len(set(meta.scales)) > 1 else meta.lost
    scales = meta.scales[:1] if len(set(meta.scales)) == 1 else ()
    return replace(meta, colour=None, alpha=None, icc=None, channels=(), plane_names=(), scales=scales, lost=lost)


def _composed(first: tuple[float, float], then: tuple[float, float]) -> tuple[float, float]:
    return first[0] * then[0], first[1] + first[0] * then[1]


def resampled(meta: Description, axes: str, grid: Grid) -> Description:
    """The description of a result on this grid, apart from its coordinates."""
    by_role = dict(zip(spacing_roles(axes), grid, strict=True))
    down, across = by_role.get("H", UNCHANGED), by_role.get("W", UNCHANGED)
    spacing = {}
    for role, old in meta.spacing.items():
        size, edge = by_role.get(role, UNCHANGED)
        spacing[role] = Spacing(
            scaled(old.step, size), old.unit, old.origin + old.step * (edge + (size - 1) / 2), old.is_placed
        )
    resolution = meta.resolution
    if resolution:
        resolution = Resolution(resolution.x / across[0], resolution.y / down[0], resolution.unit)
    world = meta.world
    if world:
        world = world._replace(
            grid={role: _composed(old, by_role.get(role, UNCHANGED)) for role, old in world.grid.items()}
        )
    same_planes = all(cell == UNCHANGED for role, cell in by_role.items() if role not in "HW")
    result = replace(
        meta,
        resolution=resolution,
        spacing=spacing,
        world=world,
        georeference=meta.georeference and meta.georeference.resampled(down, across),
        items=meta.items if grid[0] == UNCHANGED else (),
        storage=meta.storage and _rechunked(meta.storage, grid),
    )
    if not same_planes:
        result = result.with_new_planes()
    same_channels = all(by_role.get(role, UNCHANGED) == UNCHANGED for role in "CS")
    return result if same_channels else _without_channels(result)


def with_moved_attributes(
    meta: Description, axes: str, grid: Grid, shapes: tuple[Sequence[int], Sequence[int]], order: Sequence[int]
) -> Description:
    if not meta.attributes and meta.group_attributes is None:
        return meta
    from .attributes import on_new_grid

    return on_new_grid(meta, axes, grid, shapes, order)


def _with_coordinates(meta: Description, windows: Sequence[Windows], horizontal: Sequence[Horizontal]) -> Description:
    if not meta.coordinates:
        return meta
    from .coordinates import moved

    pairs = [(old, moved(old, windows, horizontal)) for old in meta.coordinates]
    lost = [f"the coordinate {old.name}" for old, new in pairs if not new]
    lost += [f"the bounds {old.bounds.name}" for old, new in pairs if old.bounds and new and not new.bounds]
    return replace(meta, coordinates=[new for _, new in pairs if new], lost=(*meta.lost, *lost))


def transposed(meta: Description, order: Sequence[int]) -> Description:
    def moved(values: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(values[axis] for axis in order)

    storage = meta.storage
    if storage:
        storage = storage._replace(chunks=moved(storage.chunks), shards=storage.shards and moved(storage.shards))
    names = meta.axis_names
    return replace(
        meta,
        axis_names=names and tuple(names[axis] for axis in order),
        items=() if order[0] else meta.items,
        coordinates=[c._replace(axes=tuple(map(order.index, c.axes))) for c in meta.coordinates],
        storage=storage,
    )


def with_new_values(meta: Description) -> Description:
    """For results such as means, which are not labels any more, and to which a calibration curve does not apply."""
    lost = (*meta.lost, Part.CURVE.value) if meta.curve else meta.lost
    return replace(meta, labels=None, curve=None, attributes=cf.without_flags(meta.attributes), lost=lost)


def with_missing(meta: Description, nodata: float | None, mask: str | None, before: str, dtype: str) -> Description:
    """Mark the missing cells of a result in this dtype. Its nodata is the one that was used, or else the file's own."""
    if dtype != before:
        meta = replace(meta, palette=None, white=None)
    nodata = meta.nodata if nodata is None else nodata
    if nodata is not None and not (is_float(dtype) or holds(dtype, nodata)):
        nodata = None
    if mask == "alpha" and not (meta.alpha and dtype == before):  # GDAL scales an alpha by its dtype.
        mask = "mask"
    return replace(meta, nodata=nodata, is_nodata_given=meta.nodata is None or meta.is_nodata_given, mask=mask)


def _on_another_scale(meta: Description, op: Operation) -> Description:
    """The description of a result that is not on the scale of its cells, such as a sum, a count or a spread."""
    lost = meta.lost
    scales: list[ValueScale] = []
    if op.scale.counts_cells:
        pass  # A count needs no value scale, so nothing is lost.
    elif meta.is_packed:  # The call spoke of the stored numbers.
        lost += (Part.SCALE.value,)
    else:  # A spread or a total of dates is a length of time.
        scales = [ValueScale(unit=scale.unit and scale.unit.partition(" since ")[0]) for scale in meta.scales]
    scaling = cf.other_scaling(meta.attributes)
    if scaling and not op.scale.counts_cells:
        lost += (f"the scale in {' and '.join(scaling)}, which was not applied to the stored numbers",)
    return replace(
        meta,
        attributes=cf.without(meta.attributes, "calendar", *scaling, *cf.RANGE, *cf.SUMMARIES),
        scales=scales,
        channels=[channel._replace(contrast=None) for channel in meta.channels],
        palette=None,
        white=None,
        lost=lost,
    )


def _by_class(meta: Description, labels: Labels | None, classes: Sequence[int], plan: Plan) -> Description:
    names = labels.names if labels else {}
    channels = [Channel(f"{code} {names[code]}" if code in names else f"class {code}") for code in classes]
    meta = replace(meta, colour=None, nodata=math.nan if plan.nodata is not None or plan.skip_nan else None)
    if meta.group_attributes is None or not meta.axis_names:
        return replace(meta, channels=channels)
    axis = plan.layout.index("C")
    listed = Coordinate(str(meta.axis_names[axis]), (axis,), np.array(classes), {})
    others = [other for other in meta.coordinates if axis not in other.axes]
    return replace(meta, channels=channels if meta.georeference else (), coordinates=[*others, listed])


def result_header(header: Header, plan: Plan, as_grid: bool = False) -> Header:
    """With `as_grid`, evenly spaced coordinates become a spacing or a georeference."""
    horizontal = plan.settings.horizontal or header.traits.horizontal
    if as_grid and header.meta.coordinates:
        from ..formats.meaning import grids

        if plan.settings.listed:  # Its columns were reordered, so only those of the result are even.
            return grids.as_grid(result_header(header, plan))
        header = grids.as_grid(header)
    grid = [w.grid for w in plan.windows]
    shapes = header.shape, [w.count for w in plan.windows]
    meta = with_moved_attributes(header.meta, header.axes or plan.layout, grid, shapes, plan.out_order)
    meta = resampled(meta, header.axes or plan.layout, grid)
    meta = _with_coordinates(meta, plan.windows, horizontal)
    if plan.op.makes_new_values:
        meta = with_new_values(meta)
    is_dequantized = plan.quantization is not None and (is_float(plan.out_dtype) or plan.settings.out_scale)
    if plan.op.scale is not Scale.KEPT or plan.settings.divisor or is_dequantized:
        meta = _on_another_scale(meta, plan.op)
        if plan.mask == "alpha" or not plan.op.scale.is_amount:  # A total or a spread of alphas is no alpha.
            meta = replace(meta, alpha=None)
    meta = with_missing(meta, plan.out_nodata, plan.mask, plan.dtype, plan.out_dtype)
    if plan.op.scale.counts_cells:
        meta = replace(meta, nodata=None, attributes={k: v for k, v in meta.attributes.items() if k == "grid_mapping"})
    if classes := plan.settings.classes:
        meta = _by_class(meta, header.meta.labels, classes, plan)
    if plan.settings.weights and plan.op.scale is Scale.SUMMED and Part.UNIT in meta.parts:
        scales = [scale._replace(unit=None) for scale in meta.scales]
        meta = replace(meta, scales=scales, lost=(*meta.lost, "the unit, which the weights change"))
    meta = with_pooled_world(meta, header.axes or plan.layout, plan)
    if plan.out_dtype != plan.dtype or plan.pad_mode == "zero" or plan.turn:
        meta = replace(meta, attributes=cf.without_range(meta.attributes))
    if meta.group_attributes is not None and meta.axis_names:
        pooled = [name for name, w in zip(meta.axis_names, plan.windows, strict=True) if w.kernel > 1]
        meta = replace(meta, attributes=cf.with_method(meta.attributes, pooled, plan.settings.op.cf_method))
    meta = replace(transposed(meta, plan.out_order), is_bfloat16=plan.to_bfloat16)
    before, after = ([role for role in roles(layout) if role in "HW"] for layout in (plan.layout, plan.out_layout))
    if meta.resolution and before != after:
        meta = replace(meta, resolution=meta.resolution.swapped())
    # The file's own names stay, unless --layout gave the plane or the channels another place.
    keeps_names = header.axes and all(
        (a in "HWYX", a in "CS") == (b in "HWYX", b in "CS") for a, b in zip(header.axes, plan.layout, strict=True)
    )
    if not keeps_names and meta.world:
        meta = meta.without_world()
    if not keeps_names and not meta.storage and meta.group_attributes is None:
        meta = replace(meta, axis_names=None)
    axes = "".join((header.axes if keeps_names and header.axes else plan.layout)[axis] for axis in plan.out_order)
    return Header(plan.out_shape, plan.out_dtype, axes, channel_axis(axes), meta)


def meaning_notes(meta: Description, plan: Plan) -> list[str]:
    """Warnings for a pooling that is right for the numbers, but unlikely to be meant for what they stand for."""
    notes = []
    if meta.labels is not None and plan.op.mixes_labels and plan.settings.like:
        notes.append(f"the file's values are labels, and {plan.op} makes values that are not; mode keeps labels")
    op = plan.settings.op
    if op.mirror and plan.takes_stored_numbers and any(scale.factor < 0 for scale in meta.scales):
        notes.append(f"the value scale is negative, so the {op} of the stored numbers stands for the opposite")
    if op.mirror and meta.curve:
        notes.append(
            f"this is the {op} of the stored numbers, which stands for the opposite if the calibration curve falls"
        )
    if meta.alpha and not plan.mask and not plan.op.scale.is_amount:
        notes.append(
            f"the last channel is the {plan.op} of the alpha, which would make a PNG look transparent; "
            "in a .tif it is a plain channel"
        )
    return notes
