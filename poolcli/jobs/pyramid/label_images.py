"""The label images that go into a pyramid beside their image."""

from dataclasses import replace

import numpy as np

from ...base.errors import PoolError
from ...base.notation import show_shape
from ...formats.description import Description, Labels, Spacing
from ...formats.header import Array, Header
from ...formats.protocol import Source
from ...formats.rows import in_order_of
from ...planning.layout import spacing_roles
from ...planning.tiles import Region, shape_of
from ..companions import Aligned, paired, require_same_grid
from ..places import lookups_of

# OME's labels are integers, but ImageJ has only float32 for more than 65,535 of them.
INTEGER_DTYPES = {"bool": "uint8", "float16": "int32", "float32": "int32", "float64": "int32"}


def _own_spacing(labels: Header) -> dict[str, Spacing]:
    """Many writers leave a label image at a scale of 1, and mean that of its image."""
    spacing = labels.meta.spacing if labels.meta.flavour == "ome" else {}
    is_stated = any((axis.step, axis.origin) != (1, 0) for role, axis in spacing.items() if role in "ZHW")
    return dict(spacing) if is_stated else {}


def fitted(labels: Header, image: Header, is_its_own: bool) -> Header:
    """The header of a label image, with the axes of its image. It may lack channels and time.

    One that the image itself lists may lie on a grid of its own.
    """
    names = spacing_roles(image.axes or "")
    sizes = dict(zip(names, image.shape, strict=True))
    choices = ["".join(role for role in names if role not in without) for without in ("", "CS", "CST", "CSTZ")]
    if labels.meta.axis_names and labels.axes:
        # The file's own axes are trusted if the image has them. But masks often call their pages channels.
        own = spacing_roles(labels.axes)
        choices = [own] if set(own) <= set(names) - {"C"} else [own, *choices]

    def fits(roles: str) -> bool:
        own = dict(zip(roles, labels.shape, strict=False))
        is_same = all(
            own.get(role, 1) == sizes.get(role, 1) for role in {*own, *sizes} if role in "ZHW" or own.get(role, 1) > 1
        )
        is_placed = is_its_own and _own_spacing(labels) and roles == spacing_roles(labels.axes or "")
        return len(roles) == len(labels.shape) and bool(is_same or is_placed)

    if labels.meta.colour == "rgb":
        raise PoolError("the labels are colours, and not numbers", "save them as one integer for each pixel")
    if (axes := next(filter(fits, choices), None)) is None:
        raise PoolError(
            f"the labels are {show_shape(labels.shape)}, but their image is {show_shape(image.shape)} ({image.axes})",
            "labels need the height, width and depth of their image",
            f"the file of the labels says that their axes are {labels.axes}" if labels.meta.axis_names else "",
        )
    stored = labels.meta
    meta = Description(
        spacing={**image.meta.spacing, **_own_spacing(labels)},
        labels=stored.labels or Labels(),
        palette=stored.palette,
        nodata=stored.nodata,
        mask=stored.mask,
    )
    return replace(labels, axes=axes, samples=None, meta=meta)


class _OnImage(Source):
    """Labels on the cells of their image, without the channels and times that they lack."""

    def __init__(self, aligned: Aligned, stored: Description, layout: str) -> None:
        roles = spacing_roles(layout)
        shape = aligned.header.shape
        self._aligned = aligned
        self._kept = [axis for axis, role in enumerate(roles) if axis in aligned.axes or role in "ZHW"]
        meta = replace(stored, spacing={}, axis_names=tuple(roles[axis] for axis in self._kept))
        axes = "".join(layout[axis] for axis in self._kept)
        header = Header(tuple(shape[axis] for axis in self._kept), aligned.header.dtype, axes, meta=meta)
        super().__init__(
            header, aligned.chunks and tuple(aligned.chunks[axis] for axis in self._kept), aligned.least_bytes
        )

    def read(self, region: Region) -> Array:
        spans = dict(zip(self._kept, region, strict=True))
        wanted = tuple(spans.get(axis, slice(0, 1)) for axis in range(len(self._aligned.header.shape)))
        values = self._aligned.read_once(wanted)

        def spread(cells: Array) -> Array:
            return np.ascontiguousarray(np.broadcast_to(cells, shape_of(wanted))).reshape(shape_of(region))

        numbers = spread(np.asarray(values))
        return np.ma.MaskedArray(numbers, spread(np.ma.getmaskarray(values))) if self.header.meta.mask else numbers


def on_image(labels: Source, image: Header, layout: str) -> tuple[Source, list[str]]:
    """Labels that a call gives, on the cells of their image, and a warning for those that get none."""
    if lookups_of("labels", labels.header, image, layout):
        roles = spacing_roles(layout)
        choices = [[axis for axis, role in enumerate(roles) if role not in without] for without in ("CS", "CST", "")]
        aligned = paired("labels", labels, image, layout, choices)
        if not aligned.is_as_stored or not aligned.has_same_cells:
            return _OnImage(aligned, labels.header.meta, layout), aligned.notes_on_lost_labels([0])
    else:
        require_same_grid("labels", labels.header, image, layout, {})
    return in_order_of(image, labels), []
