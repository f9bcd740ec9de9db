"""The label images that go into a pyramid beside their image."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePath

from ...base.errors import PoolError, UsageError
from ...base.notation import show_shape
from ...formats.catalog import is_store, split_name
from ...formats.description import Description, Labels, Spacing
from ...formats.header import Header
from ...formats.protocol import ReadOptions
from ...planning.layout import spacing_roles
from ..files.inputs import Input, Selection

# OME's labels are integers, but ImageJ has only float32 for more than 65,535 of them.
INTEGER_DTYPES = {"bool": "uint8", "float16": "int32", "float32": "int32", "float64": "int32"}


def _stem(path: PurePath) -> PurePath:
    return path.with_name(split_name(path)[0].removesuffix(".ome"))


def _node_name(name: str) -> str:
    return re.sub(r"[^\w.-]", "_", name).strip("._") or "labels"


def with_labels(word: str, images: Sequence[Input], options: ReadOptions) -> list[Input | None]:
    """Each image with the member that one --labels gives it, or None if that has none for it."""
    return [
        labels and image.with_member(labels.main._replace(name=name, is_labels=True), [labels.path, *labels.files])
        for image, (name, labels) in zip(images, _paired(word, images, options), strict=True)
    ]


def _paired(word: str, images: Sequence[Input], options: ReadOptions) -> list[tuple[str, Input | None]]:
    """The labels of each image, and their name. They are a file, a folder of slices, or a folder paired by name."""
    path = Path(word)
    if not (path.is_file() or path.is_dir()):
        raise UsageError(f"--labels {word}: no such file or folder")
    found = Selection(recursive=True).gather([word], Path(), options)
    if not path.is_dir() or is_store(path):
        if len(images) > 1:
            raise UsageError(
                f"--labels {word} is for one image, but there are {len(images)}", "give a folder of labels"
            )
        return [(_node_name(_stem(found.inputs[0].relative).name), found.inputs[0])]
    name = _node_name(path.resolve().name)
    if images[0].main.stack and found.inputs:
        return [(name, found.stacked(images[0].main.letters.replace("C", "") or "C", [word]).inputs[0])]
    by_stem = {_stem(item.relative): item for item in found.inputs}
    if len(by_stem) < len(found.inputs):
        raise UsageError(f"--labels {word} has files whose names differ only in their suffix", "keep one of each")
    return [(name, by_stem.get(_stem(image.relative))) for image in images]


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
