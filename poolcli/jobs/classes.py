"""The classes of `shares`, and the axis that they get."""

from dataclasses import replace

import numpy as np

from ..base.errors import PoolError
from ..base.notation import show_shape
from ..engine.taps import Missing
from ..formats.header import Array, Header
from ..formats.protocol import Source
from ..formats.reading import Reshaped
from ..planning.layout import channel_axis, roles
from ..planning.plan import Plan
from .describing import transposed
from .findings import distinct
from .footprint import scan

MOST_CLASSES = 4096
DIMENSION = "class"


def require_few(count: int) -> None:
    if count > MOST_CLASSES:
        raise PoolError(
            f"there are more than {MOST_CLASSES:,} classes, which is the most channels that shares gives",
            "choose some with --classes; for objects, use zonal",
        )


def whole_numbers(what: str, values: Array) -> Array:
    if values.dtype.kind != "f":
        return values.view(np.uint8) if values.dtype == bool else values
    is_whole = (values == np.rint(values)) & (np.abs(values) < 2.0**63)
    if not is_whole.all():
        raise PoolError(f"the {what} are not whole numbers: one is {values[~is_whole][0]}")
    return values.astype(np.int64)


def classes_in(source: Source, plan: Plan) -> tuple[int, ...]:
    """The values of the valid cells."""
    missing = Missing.of(plan.nodata, plan.skip_nan, plan.dtype)
    found: set[int] = set()
    for region in scan(source.chunks, plan.shape):
        cells = source.read(region)
        values = distinct(np.ma.compressed(cells) if plan.mask else np.asarray(cells))
        found.update(
            whole_numbers("classes", values[~missing.mask(values)] if missing else values)[: MOST_CLASSES + 1].tolist()
        )
        require_few(len(found))
    if not found:
        raise PoolError("the input has no valid cell, and so no class", "name the classes with --classes")
    return tuple(sorted(found))


def class_axis(header: Header, layout: str) -> int | None:
    """Where the axis of classes is to be put, or None if the input has an axis of channels already."""
    if (channel := channel_axis(layout)) is not None:
        if header.shape[channel] > 1:
            raise PoolError(
                f"shares needs one class for each cell, but the input {show_shape(header.shape)} ({layout}) has "
                f"{header.shape[channel]} channels"
            )
        return None
    if len(layout) <= 2 and (header.meta.georeference or header.meta.group_attributes is None):
        return len(layout)
    return next((axis for axis, role in enumerate(roles(layout)) if role in "DHWL"), len(layout))


def with_class_axis(source: Source, layout: str) -> Source:
    header = source.header
    meta = source.header.meta
    if (axis := class_axis(header, layout)) is None:
        return Reshaped(source, replace(header, axes=layout.replace("S", "C")))
    storage = meta.storage and meta.storage._replace(chunks=(*meta.storage.chunks, 1), shards=None)
    meta = replace(meta, axis_names=meta.axis_names and (*meta.axis_names, DIMENSION), storage=storage)
    order = list(range(len(layout)))
    order.insert(axis, len(layout))
    shape = tuple((*header.shape, 1)[at] for at in order)
    axes = "".join((layout + "C")[at] for at in order)
    return Reshaped(source, Header(shape, header.dtype, axes, None, transposed(meta, order), header.notes))
