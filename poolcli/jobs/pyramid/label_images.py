"""The label images that go into a pyramid beside their image."""

from dataclasses import replace

from ...base.errors import PoolError
from ...base.notation import show_shape
from ...formats.description import Description, Labels, Spacing
from ...formats.header import Header
from ...planning.layout import spacing_roles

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
