"""A list of boxes as a file gives it, and its place on an input."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ...geometry.errors import PoolError
from ...geometry.notation import choice, show_shape
from ...geometry.regions import BOX_FORMATS, RoiPlan
from ..model import Array

# Fractions are suspect on an input that is at least this many pixels each way.
_MUCH_LARGER = 16


class Entry(NamedTuple):
    """What a file says about a box, besides its numbers."""

    row: int | None = None  # The line of a text file, or the place in a list, from 1.
    label: str | None = None
    id: int | str | None = None
    file: str | None = None
    size: tuple[float, float] | None = None  # The width and height of the image that it was drawn on.
    label_name: str | None = None  # What a YOLO class number stands for.

    @property
    def name(self) -> str:
        return f"the box in row {self.row}" if self.id is None else f"annotation {self.id}"


@dataclass(frozen=True)
class Boxes:
    numbers: Array  # Four for each box.
    items: Array | None = None  # Batch indices.
    format: str | None = None  # One of BOX_FORMATS. None is xyxy, for want of a word on it.
    entries: Sequence[Entry] = ()
    may_be_fractions: bool = False  # Nothing says that the numbers are pixels.
    files: Sequence[str] | None = None  # Every image that is listed, if boxes are tied to images.
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.numbers)

    def take(self, rows: Sequence[int]) -> "Boxes":
        items = None if self.items is None else self.items[list(rows)]
        entries = [self.entries[row] for row in rows]
        return replace(self, numbers=self.numbers[list(rows)], items=items, entries=entries, files=None)

    def placed(self, plan: RoiPlan) -> Array:
        """Rows of item, x1, y1, x2, y2, before the spatial scale."""
        extent = np.array(plan.extent[::-1]) / plan.settings.spatial_scale
        if self.may_be_fractions and extent.min() >= _MUCH_LARGER and look_like_fractions(self.numbers):
            raise yolo_refusal()
        if self.items is None and plan.items > 1 and len(self):
            raise PoolError(
                f"the input {show_shape(plan.shape)} ({plan.layout}) has {plan.items} items, but the boxes name none",
                "put a batch index before each box",
            )
        first, second = self.numbers[:, :2], self.numbers[:, 2:]
        with np.errstate(all="ignore"):
            if self.format == "yolo":
                if (first > 1.5).any():
                    raise PoolError(
                        "YOLO boxes are fractions of the image, but these are pixels", "try --box-format cxcywh"
                    )
                first, second = first * extent, second * extent
            if self.format in ("yolo", "cxcywh"):
                first, second = first - second / 2, first + second / 2
            elif self.format == "xywh":
                second = first + second
        return np.column_stack([np.zeros(len(self)) if self.items is None else self.items, first, second])


def look_like_fractions(numbers: Array) -> bool:
    return bool(((numbers >= 0) & (numbers <= 1)).all() and ((numbers > 0) & (numbers < 1)).any())


def yolo_refusal() -> PoolError:
    return PoolError(
        "the boxes look like YOLO's: every coordinate lies within 0..1",
        "add --box-format yolo, or --box-format xyxy if they really are pixels",
    )


def from_array(rows: Array, box_format: str | None, entries: Sequence[Entry] = ()) -> Boxes:
    """Boxes whose columns have no names: four numbers, after a batch index or YOLO's class if there are more."""
    box_format = box_format and choice("--box-format", box_format, BOX_FORMATS)
    rows = np.atleast_2d(rows if rows.size else np.empty((0, 4))).astype(np.float64)
    width = rows.shape[-1]
    if box_format == "yolo" and width in (5, 6) and rows.ndim == 2:
        entries = [e._replace(label=e.label or f"{name:g}") for e, name in zip(entries, rows[:, 0], strict=False)]
        return Boxes(rows[:, 1:5], None, box_format, entries)
    if rows.ndim == 2 and width == 6 and not box_format and look_like_fractions(rows[:, 1:]):
        raise yolo_refusal()
    if rows.ndim > 2 or width not in (4, 5):
        raise PoolError(
            f"a box has 4 numbers, or 5 with a batch index first, but the boxes are {show_shape(rows.shape)}",
            "name the columns in a header (x1,y1,x2,y2) if there are others; polygons are not read",
        )
    return Boxes(
        rows[:, -4:], rows[:, 0] if width == 5 else None, box_format, entries, bool(entries) and not box_format
    )
