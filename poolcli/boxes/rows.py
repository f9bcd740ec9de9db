"""Boxes in rows of numbers whose columns have no names: plain ones, and YOLO's."""

from collections.abc import Sequence

import numpy as np

from ..base.errors import PoolError
from ..base.notation import show_shape
from ..formats.header import Array
from .model import NAME_COLUMNS, Boxes, Entry, Measure, look_like_fractions, yolo_refusal

YOLO_FORMATS = ("yolo", "yolo-polygon")
_BOX_END = 5  # A class and four numbers.


def from_array(rows: Array, box_format: str | None, entries: Sequence[Entry] = ()) -> Boxes:
    """Each row has the four numbers of a box. A batch index or YOLO's class may come before them."""
    rows = np.atleast_2d(rows if rows.size else np.empty((0, 4))).astype(np.float64)
    width = rows.shape[-1]
    if box_format in YOLO_FORMATS and rows.ndim == 2 and width > 4:
        return from_yolo(list(rows), box_format, entries)
    if rows.ndim == 2 and width > _BOX_END and not box_format and _look_like_yolo(rows):
        if width == _BOX_END + 1 or _are_poses(list(rows)):
            raise yolo_refusal()
        raise yolo_refusal("for poses, give --box-format yolo --columns class,cx,cy,w,h", "yolo-polygon")
    if rows.ndim > 2 or width not in (4, 5):
        raise PoolError(
            f"a box has 4 numbers, or 5 with a batch index first, but the boxes are {show_shape(rows.shape)}",
            f"{NAME_COLUMNS}; for YOLO's polygons give --box-format yolo-polygon",
        )
    measure = Measure.UNSTATED if entries and not box_format else Measure.PIXELS
    return Boxes(
        rows[:, -4:],
        rows[:, 0] if width == 5 else None,
        box_format,
        entries,
        Measure.FRACTIONS if box_format in YOLO_FORMATS else measure,
    )


def _look_like_yolo(rows: Array) -> bool:
    classes = rows[:, 0]
    return bool((classes == np.rint(classes)).all()) and look_like_fractions(rows[:, 1:_BOX_END])


def _are_poses(rows: Sequence[Array]) -> bool:
    """Whether the rows go on with keypoints of x, y and visibility, and cannot be polygons."""
    if len({len(row) for row in rows}) > 1 or (len(rows[0]) - _BOX_END) % 3:
        return False
    return len(rows[0]) % 2 == 0 or bool(np.isin(np.array(rows)[:, _BOX_END + 2 :: 3], (0, 1, 2)).all())


def _bounds(row: Array) -> Array:
    """The corners of a polygon's box. Files of polygons may hold plain boxes too."""
    if len(row) <= _BOX_END + 1:
        centre, size = np.split(row[1:_BOX_END], 2)
        return np.concatenate([centre - size / 2, centre + size / 2])
    points = row[1 : len(row) - 1 + len(row) % 2].reshape(-1, 2)  # Without a confidence at the end.
    return np.concatenate([points.min(axis=0), points.max(axis=0)])


def _yolo_entry(entry: Entry, row: Array, box_format: str | None) -> Entry:
    """The entry with the row's class and, if a number is left over after the box or the polygon, its score."""
    if len(row) < _BOX_END:
        raise PoolError(f"{entry.name} has {len(row)} numbers, but YOLO's rows have a class and at least four")
    entry = entry._replace(label=entry.label or f"{row[0]:g}")
    is_scored = len(row) == _BOX_END + 1 or (box_format == "yolo-polygon" and len(row) % 2 == 0)
    return entry._replace(score=float(row[-1])) if is_scored else entry


def from_yolo(rows: Sequence[Array], box_format: str | None, entries: Sequence[Entry]) -> Boxes:
    entries = [_yolo_entry(entry, row, box_format) for entry, row in zip(entries, rows, strict=False)]
    if box_format == "yolo-polygon":
        return Boxes(np.array(list(map(_bounds, rows))).reshape(-1, 4), None, box_format, entries, Measure.FRACTIONS)
    longest = max(map(len, rows), default=0)
    if longest > _BOX_END + 1 and not _are_poses(rows):
        raise PoolError(
            f"a row of {longest} numbers could be a polygon, or a box with the keypoints of a pose",
            "give --box-format yolo-polygon for polygons, or --box-format yolo --columns class,cx,cy,w,h for poses",
        )
    numbers = np.array([row[1:_BOX_END] for row in rows]).reshape(-1, 4)
    boxes = Boxes(numbers, None, box_format, entries, Measure.FRACTIONS)
    if all(len(row) == _BOX_END + 1 for row in rows) and boxes.reaches_far.any():
        after_score = Boxes(np.array([row[2:] for row in rows]), format=box_format)
        if not after_score.reaches_far.any():
            raise PoolError(
                "the boxes reach far outside the picture, but would not if a confidence came before each",
                "give --columns label,score,cx,cy,w,h --fractions, or --columns label,cx,cy,w,h,score --fractions",
            )
    return boxes
