"""A list of boxes as a file gives it, and the signs that its numbers are not what they are taken for."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from ..base import units
from ..base.errors import PoolError
from ..formats.header import Array

# On an input of at least this many pixels each way, coordinates that all lie within 0..1 are unlikely to be pixels.
_MUCH_LARGER = 16
_FAR_OUTSIDE = 0.1  # Of the picture's size.
NAME_COLUMNS = "name the columns with --columns, as in --columns label,score,x1,y1,x2,y2"


class BoxOptions(NamedTuple):
    """What the call says about its boxes."""

    format: str | None = None
    fractions: bool = False
    columns: Sequence[str] = ()


class Measure(Enum):
    """What the coordinates count."""

    PIXELS = auto()
    UNSTATED = auto()  # Pixels, unless they look like fractions.
    FRACTIONS = auto()
    PICTURE_UNIT = auto()  # ImageJ's way: the picture's own unit if it has one, and pixels otherwise.


class Entry(NamedTuple):
    """What a file says about a box, besides its numbers."""

    row: int | None = None  # The line of a text file, or the place in a list, from 1.
    label: str | None = None
    id: int | str | None = None
    file: str | None = None
    size: tuple[float, float] | None = None  # The width and height of the image that it was drawn on.
    label_name: str | None = None  # What a YOLO class number stands for.
    score: float | None = None
    is_crowd: bool = False

    @property
    def name(self) -> str:
        return f"the box in row {self.row}" if self.id is None else f"annotation {self.id}"


def numbered_entries(count: int) -> list[Entry]:
    """The entries of boxes of which only their place in a list is known."""
    return [Entry(row + 1) for row in range(count)]


@dataclass(frozen=True)
class Boxes:
    numbers: Array  # Four for each box.
    items: Array | None = None  # Batch indices.
    format: str | None = None  # One of BOX_FORMATS. If the file and the call give none, it is xyxy.
    entries: Sequence[Entry] = ()
    measure: Measure | units.Unit = Measure.PIXELS
    files: Sequence[str] | None = None  # Every image that is listed, if boxes are tied to images.
    are_items_named: bool = False  # A header or a list says what the numbers are, so any items are batch indices.
    are_fractions_asked: bool = False  # Only --fractions says that they are fractions, and not the file.
    image_count: int | None = None  # If they came as a list with an entry for each image, its length.
    plane_column: str | None = None  # The column that ties each box to one frame or slice.
    are_files_numbered: bool = False  # A bare number in `files` is an id, and matches a file whose stem ends in it.
    notes: tuple[str, ...] = ()
    notes_by_file: Mapping[str, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.numbers)

    def take(self, file: str, rows: Sequence[int]) -> "Boxes":
        items = None if self.items is None else self.items[list(rows)]
        entries = [self.entries[row] for row in rows]
        notes = (*self.notes, self.notes_by_file[file]) if file in self.notes_by_file else self.notes
        return replace(
            self,
            numbers=self.numbers[list(rows)],
            items=items,
            entries=entries,
            files=None,
            notes=notes,
            notes_by_file={},
        )

    def only(self, kept: Array) -> "Boxes":
        return self.take("", kept.nonzero()[0].tolist())

    def of_image(self, index: int) -> "Boxes":
        """The boxes of one entry of a list, for an input of their own."""
        assert self.items is not None
        return replace(self.only(self.items == index), items=None, image_count=None)

    def require_stated_fractions(self, extent: Callable[[], float]) -> None:
        """Refuse what looks like fractions and is not said to be. `extent` gives the input's shorter side."""
        if self.measure is Measure.UNSTATED and look_like_fractions(self.numbers) and extent() >= _MUCH_LARGER:
            self.require_no_confidence()
            raise self._fraction_refusal()

    @property
    def _may_be_yolo(self) -> bool:
        """YOLO's class stands where a batch index could."""
        return self.items is not None and not (self.format or self.are_items_named)

    def _yolo_refusal(self) -> PoolError:
        if self.is_inverted.any():
            return yolo_refusal(
                "if a batch index comes first, give --box-format xywh --fractions, or cxcywh for centres"
            )
        return yolo_refusal("if a batch index comes first, give --fractions, or --box-format xyxy for pixels")

    def _fraction_refusal(self) -> PoolError:
        if self._may_be_yolo:
            return self._yolo_refusal()
        yolo = "" if self.format else ", or --box-format yolo for YOLO's centres and sizes"
        cause = "the boxes look like fractions of the image: every coordinate lies within 0..1"
        if not self.format and self.is_inverted.any():  # They cannot be corners.
            return PoolError(cause, f"add --box-format xywh --fractions{yolo}")
        return PoolError(cause, f"add --fractions{yolo}; --box-format {self.format or 'xyxy'} reads them as pixels")

    @property
    def corners(self) -> Array:
        first, second = np.split(self.numbers, 2, axis=1)
        if self.format in ("yolo", "cxcywh"):
            return np.column_stack([first - second / 2, first + second / 2])
        if self.format == "xywh":
            return np.column_stack([first, first + second])
        return np.column_stack([first, second])

    @property
    def is_inverted(self) -> Array:
        with np.errstate(all="ignore"):
            corners = self.corners
        return np.asarray((corners[:, 2:] < corners[:, :2]).any(axis=1))

    def require_ordered(self) -> None:
        """A box that ends before it starts shows that the numbers are not what they are taken for."""
        self.require_no_confidence()
        if not self.is_inverted.any() or (self.measure is Measure.UNSTATED and look_like_fractions(self.numbers)):
            return
        if self.measure is Measure.FRACTIONS and self._may_be_yolo:
            raise self._yolo_refusal()
        way_out = "--min-size 1 leaves such boxes out"
        if self.format is None or self.measure is Measure.PIXELS:  # No header has said what the numbers are.
            way_out = f"if the boxes hold a width and height, give --box-format xywh; {way_out}"
        first = self.entries[int(self.is_inverted.argmax())]
        raise PoolError(f"{first.name} is inverted, with x2 < x1 or y2 < y1", way_out)

    def require_no_confidence(self) -> None:
        """Detectors give five numbers too, with a score at either end."""
        if self.items is None or self.are_items_named or not len(self):
            return
        third = self.numbers[:, 1]
        last = self.numbers[:, -1]
        if self.numbers.max() <= 2:  # Among fractions, the last number could be anything.
            ends_in_score = False
        elif self.format in (None, "xyxy"):  # A detector's x2 would be a y1 below the box's end.
            ends_in_score = bool(((last >= 0) & (last <= 1) & (third > 1)).all())
        else:
            ends_in_score = look_like_fractions(last)
        if ends_in_score or look_like_fractions(self.items):
            raise PoolError(
                "the first or last of the 5 numbers looks like a confidence, where a batch index and a box should be",
                f"leave it out, or {NAME_COLUMNS}",
            )

    @property
    def reaches_far(self) -> Array:
        """For boxes in fractions, which of them reach well beyond the picture."""
        return np.asarray((np.abs(self.corners - 0.5) > 0.5 + _FAR_OUTSIDE).any(axis=1))


def score_of(text: object) -> float | None:
    try:
        return float(str(text).replace(",", "."))
    except ValueError:
        return None


def look_like_fractions(numbers: Array) -> bool:
    return bool(((numbers >= 0) & (numbers <= 1)).all() and ((numbers > 0) & (numbers < 1)).any())


def yolo_refusal(otherwise: str = "", box_format: str = "yolo") -> PoolError:
    return PoolError(
        "the rows look like YOLO's labels: a class, and then fractions of the image",
        f"give --box-format {box_format}",
        otherwise,
    )


def turn_refusal(what: str, field_name: str, angle: object) -> PoolError:
    return PoolError(
        f"{what} is rotated ({field_name} is {angle}), and roi cuts only upright boxes",
        "give the upright box around it instead",
    )
