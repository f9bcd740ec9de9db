"""Boxes in memory: one array, or what a detector gives for each image."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..base.errors import PoolError, errors_about
from ..boxes.library import given_boxes, joined, with_detections
from ..boxes.model import Boxes, BoxOptions
from ..planning.regions import box_format_named
from .operands import numbers


def box_options(keywords: Mapping[str, Any]) -> BoxOptions:
    columns = keywords.get("columns") or ()
    names = [name.strip() for name in (columns.split(",") if isinstance(columns, str) else columns)]
    return BoxOptions(box_format_named(keywords.get("box_format")), keywords.get("fractions", False), names)


def _is_one_image(entry: Any) -> bool:
    """Whether an entry of a list holds the boxes of an image, and is no single box."""
    if isinstance(entry, list | tuple):
        return not entry or np.ndim(entry[0]) == 1
    return isinstance(entry, Mapping) or getattr(entry, "ndim", 0) == 2


def _with_declared_format(array: Any, options: BoxOptions) -> BoxOptions:
    """torchvision's BoundingBoxes say what their numbers mean."""
    name = getattr(getattr(array, "format", None), "name", None)
    if name is None:
        return options
    declared = box_format_named(name)
    if options.format not in (None, declared):
        raise PoolError(f"the boxes say that they are {declared}, not {options.format}", "leave --box-format out")
    return options._replace(format=declared)


def _listed(values: Any) -> list[Any] | None:
    if values is None:
        return None
    return values.tolist() if hasattr(values, "tolist") else list(values)


def _boxes_of_image(entry: Any, options: BoxOptions) -> Boxes:
    if not isinstance(entry, Mapping):
        return given_boxes(numbers(entry), _with_declared_format(entry, options))
    if "boxes" not in entry:
        raise PoolError('the dict has no "boxes"')
    boxes = _boxes_of_image(entry["boxes"], options)
    return with_detections(boxes, _listed(entry.get("labels")), _listed(entry.get("scores")))


def boxes_in(given: Any, options: BoxOptions) -> Boxes:
    """An array of boxes, a dict with `boxes`, or a list with one of those for each image."""
    if not (isinstance(given, list | tuple) and any(map(_is_one_image, given))):
        return _boxes_of_image(given, options)
    images = []
    for index, entry in enumerate(given):
        with errors_about(f"boxes[{index}]"):
            images.append(_boxes_of_image(entry, options))
    return joined(images)
