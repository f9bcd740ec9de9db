"""A list of boxes as a file gives it, and its place on an input."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from ..base import units
from ..base.errors import PoolError, counted
from ..base.notation import show_shape
from ..formats.description import Spacing
from ..formats.header import Array
from ..planning.layout import roles
from ..planning.regions import RoiPlan

# On an input of at least this many pixels each way, coordinates that all lie within 0..1 are unlikely to be pixels.
_MUCH_LARGER = 16
_FAR_OUTSIDE = 0.1  # Of the picture's size.
_ROUNDING_SHARE = 2e-6  # How far the rounding of a fraction moves a corner, as a share of the picture.
_MOST_ROUNDING = 0.05  # In pixels.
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


class Placed(NamedTuple):
    rows: Array  # Item, x1, y1, x2, y2, before the spatial scale.
    notes: Sequence[str]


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
            self._require_no_confidence()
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

    def _corners(self) -> Array:
        first, second = np.split(self.numbers, 2, axis=1)
        if self.format in ("yolo", "cxcywh"):
            return np.column_stack([first - second / 2, first + second / 2])
        if self.format == "xywh":
            return np.column_stack([first, first + second])
        return np.column_stack([first, second])

    def placed(self, plan: RoiPlan, spacing: Mapping[str, Spacing] | None = None) -> Placed:
        self.require_stated_fractions(lambda: min(plan.extent) / plan.settings.spatial_scale)
        self._require_one_plane(plan)
        self._require_items(plan)
        self._require_no_confidence()
        extent = np.tile(plan.extent[::-1], 2) / plan.settings.spatial_scale
        with np.errstate(all="ignore"):
            if self.measure is Measure.FRACTIONS:
                notes = self._fraction_notes()
                corners = _snapped(replace(self, numbers=self.numbers * extent)._corners(), extent)
            elif self.measure in (Measure.PIXELS, Measure.UNSTATED):
                corners, notes = self._fitted(plan)
            else:
                corners, notes = self._in_pixels(spacing or {})
            corners = _grown(corners, plan)
        items = np.zeros(len(self)) if self.items is None else self.items
        return Placed(np.column_stack([items, corners]), notes)

    @property
    def is_inverted(self) -> Array:
        with np.errstate(all="ignore"):
            corners = self._corners()
        return np.asarray((corners[:, 2:] < corners[:, :2]).any(axis=1))

    def require_ordered(self) -> None:
        """A box that ends before it starts shows that the numbers are not what they are taken for."""
        self._require_no_confidence()
        if not self.is_inverted.any() or (self.measure is Measure.UNSTATED and look_like_fractions(self.numbers)):
            return
        if self.measure is Measure.FRACTIONS and self._may_be_yolo:
            raise self._yolo_refusal()
        way_out = "--min-size 1 leaves such boxes out"
        if self.format is None or self.measure is Measure.PIXELS:  # No header has said what the numbers are.
            way_out = f"if the boxes hold a width and height, give --box-format xywh; {way_out}"
        first = self.entries[int(self.is_inverted.argmax())]
        raise PoolError(f"{first.name} is inverted, with x2 < x1 or y2 < y1", way_out)

    def _fitted(self, plan: RoiPlan) -> tuple[Array, list[str]]:
        """The corners of boxes in pixels. Those that were drawn on another size of this picture are scaled."""
        corners = self._corners()
        notes = []
        height, width = plan.extent
        scale = plan.settings.spatial_scale
        for size in dict.fromkeys(entry.size for entry in self.entries):
            if not size or max(abs(size[0] * scale - width), abs(size[1] * scale - height)) < (1 if scale == 1 else 2):
                continue
            drawn = f"the boxes were drawn on an image of {size[0]:g} by {size[1]:g}"
            misfit = f"{drawn}, but the input is {width} wide and {height} high"
            if plan.settings.is_scale_given:
                notes.append(f"{misfit}, which is not --spatial-scale {scale:g} of that")
            elif abs(size[0] * height - size[1] * width) < sum(size):  # Each side may have been rounded.
                corners[[entry.size == size for entry in self.entries]] *= np.tile(np.divide((width, height), size), 2)
            else:
                raise PoolError(
                    f"{misfit}, which is another aspect",
                    "if it was cut or padded at the right or bottom, say how the two relate with --spatial-scale",
                )
        return corners, notes

    def _require_one_plane(self, plan: RoiPlan) -> None:
        is_stack = any(
            size > 1 and role not in "NCSHW" for role, size in zip(roles(plan.layout), plan.shape, strict=True)
        )
        if self.plane_column and is_stack and len(self):
            raise PoolError(
                f"the column {self.plane_column} ties each box to one frame or slice, "
                f"but roi cuts through all of {_input_words(plan)}",
                "call that axis N in --layout and the column batch_index, counting from 0; or remove the column",
            )

    def _require_items(self, plan: RoiPlan) -> None:
        """Each box must belong to one item of the batch."""
        given = _input_words(plan)
        if self.image_count not in (None, plan.items):
            raise PoolError(
                f"the list has the boxes of {counted(self.image_count or 0, 'image')}, but {given} holds {plan.items}",
                "give one entry for each, which may be empty",
            )
        if self.items is None and plan.items > 1 and len(self):
            raise PoolError(
                f"{given} has {plan.items} items, but the boxes name none", "put a batch index before each box"
            )

    def _require_no_confidence(self) -> None:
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
        return np.asarray((np.abs(self._corners() - 0.5) > 0.5 + _FAR_OUTSIDE).any(axis=1))

    def _way_to_pixels(self) -> str:
        if self.are_fractions_asked:
            return "leave --fractions out"
        if self.format != "yolo":
            return "divide them by the width and the height"
        has_class_column = not self.are_items_named and self.entries and (self.entries[0].label or "").isdigit()
        if has_class_column:  # As cxcywh, the class would be a batch index.
            return "give --box-format cxcywh --columns label,cx,cy,w,h"
        return "try --box-format cxcywh"

    def _fraction_notes(self) -> list[str]:
        if (self.numbers[:, :2] > 1.5).any():
            raise PoolError("the boxes should be fractions of the image, but these are pixels", self._way_to_pixels())
        far = self.reaches_far
        if not far.any():
            return []
        first = self.entries[int(far.argmax())].name if self.entries else "a box"
        return [f"{first} reaches far outside the picture"]

    def _in_pixels(self, spacing: Mapping[str, Spacing]) -> tuple[Array, list[str]]:
        axes = [spacing[role] for role in "WH" if role in spacing]
        is_calibrated = len(axes) == 2 and any(axis.step != 1 or axis.is_placed for axis in axes)
        if isinstance(self.measure, units.Unit):
            axis_units = list(filter(None, (units.find(axis.unit, is_time=False) for axis in axes)))
            if len(axis_units) < 2:
                raise PoolError(
                    f"the boxes are in the unit {self.measure.short}, but the input has no pixel size",
                    "give them in pixels",
                )
            steps = [axis.step * unit.size / self.measure.size for axis, unit in zip(axes, axis_units, strict=True)]
            note = f"the boxes are in {self.measure.short}, counted from the picture's corner"
            return self._corners() / np.tile(steps, 2), [note]
        if not is_calibrated:
            if (self.numbers == np.rint(self.numbers)).all():
                return self._corners(), []
            note = "ImageJ's boxes are not whole pixels, so they may be in a unit that this file lacks"
            return self._corners(), [note]
        origins = [axis.origin if axis.is_placed else 0 for axis in axes]
        corners = (self._corners() - np.tile(origins, 2)) / np.tile([axis.step for axis in axes], 2)
        note = f"ImageJ's boxes are read in the picture's unit, {axes[0].unit}; --box-format xywh reads them as pixels"
        return corners, [note]


def _input_words(plan: RoiPlan) -> str:
    return f"the input {show_shape(plan.shape)} ({plan.layout})"


def _grown(corners: Array, plan: RoiPlan) -> Array:
    """The corners under --margin and --fit square. An inverted box does not grow, so that it is still reported."""
    margin = plan.settings.margin
    if margin:
        sizes = corners[:, 2:] - corners[:, :2]
        growth = (margin.pixels + margin.share * sizes) * (sizes >= 0)
        corners = corners + np.column_stack([-growth, growth])
    if plan.settings.fit == "square":
        sizes = corners[:, 2:] - corners[:, :2]
        bins = np.array(plan.bins[::-1])
        growth = ((sizes / bins).max(axis=1, keepdims=True) * bins - sizes) / 2 * (sizes >= 0)
        corners = corners + np.column_stack([-growth, growth])
    return corners


def _snapped(corners: Array, extent: Array) -> Array:
    """Fractions are saved with few digits, so a box of 16 pixels comes back as 16.00001, and would get 17 samples."""
    slack = np.minimum(_ROUNDING_SHARE * extent, _MOST_ROUNDING)
    halves = np.rint(2 * corners) / 2
    starts, ends = np.split(np.where(np.abs(corners - halves) <= slack, halves, corners), 2, axis=1)
    sizes = np.rint(ends - starts)
    is_whole = np.abs(ends - starts - sizes) <= slack[:2]
    step = np.spacing((np.maximum(np.abs(starts), np.abs(ends)) + 1).astype(np.float32))
    starts = np.where(is_whole, np.rint(starts / step) * step, starts)  # So that the size is exact in float32.
    return np.column_stack([starts, np.where(is_whole, starts + sizes, ends)])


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
