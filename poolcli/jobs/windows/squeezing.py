"""What `--squeeze` does to the header of a result."""

from dataclasses import replace

from ...base.errors import PoolError
from ...formats.catalog import Format, Holds
from ...formats.header import Header
from ...planning.layout import channel_axis, spacing_roles
from ...planning.plan import Plan


def _require_held(header: Header, kind: Format, roles_gone: set[str]) -> None:
    way_out = "leave --squeeze out, or write one array as .npy"
    if kind.holds is Holds.VOLUMES or kind.is_ome or (kind.datasets and _has_places(header)):
        raise PoolError(f"--squeeze would drop an axis by which {kind.suffix} places its cells", way_out)
    if kind.holds in (Holds.PIXELS, Holds.PLANES) and not roles_gone.isdisjoint("HWC"):
        raise PoolError(f"--squeeze would drop the height, width or channels, which {kind.title} needs", way_out)


def _has_places(header: Header) -> bool:
    meta = header.meta
    return bool(meta.is_variable or meta.coordinates or meta.spacing or meta.georeference or meta.label_images)


def squeezed_header(header: Header, plan: Plan, kind: Format | None) -> Header:
    """The header without the axes that the plan drops, and without what it says about them."""
    meta = header.meta
    axes = header.axes or plan.out_layout
    roles_gone = {spacing_roles(axes)[axis] for axis in plan.squeezed_axes}
    if kind:
        _require_held(header, kind, roles_gone)

    kept = plan.squeezed(range(len(axes)))
    coordinates = []
    lost = list(meta.lost)
    for coordinate in meta.coordinates:
        if set(coordinate.axes) <= set(kept):
            coordinates.append(coordinate._replace(axes=tuple(map(kept.index, coordinate.axes))))
        else:
            lost.append(f"the coordinate {coordinate.name}")
    storage = meta.storage
    if storage:
        shards = storage.shards and plan.squeezed(storage.shards)
        storage = storage._replace(chunks=plan.squeezed(storage.chunks), shards=shards)
    meta = replace(
        meta,
        axis_names=meta.axis_names and plan.squeezed(meta.axis_names),
        spacing={role: step for role, step in meta.spacing.items() if role not in roles_gone},
        coordinates=coordinates,
        items=meta.items if 0 in kept else (),
        is_bottom_up=meta.is_bottom_up and "H" not in roles_gone,
        storage=storage,
        lost=tuple(lost),
    )
    axes = "".join(plan.squeezed(axes))
    return Header(plan.final_shape, header.dtype, axes, channel_axis(axes), meta)
