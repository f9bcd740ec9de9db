"""The job of pooling boxes."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from ...base.errors import PoolError, UsageError, counted, explain_failure
from ...boxes.library import BoxLibrary
from ...boxes.model import Boxes, BoxOptions
from ...formats.catalog import Holds
from ...formats.header import Array, Header
from ...formats.protocol import ReadOptions
from ...formats.writing import sink_for
from ...planning.regions import RoiSettings, make_roi_plan
from ..applying import TreeTask
from ..files.inputs import Input
from ..files.outputs import Destination
from ..opening import open_member
from ..records import BoxRecord, Record, Status
from ..saving import OneArray, Saving
from ..tasks import Context, EarlyOutcome
from ..tree import Tree, open_tree
from .choosing import chosen, noteworthy
from .crops import CropFiles
from .planning import BoxPooling, BoxRegions
from .templates import Template

_UNLISTED = EarlyOutcome(Status.SKIPPED, "no boxes are listed for this input")


@dataclass
class RoiJob:
    settings: RoiSettings
    destination: Destination
    boxes: Path | Boxes
    options: BoxOptions
    reading: ReadOptions
    reads: Sequence[Path] = field(default=(), init=False)

    def __post_init__(self) -> None:
        self._template = Template.of(self.destination)
        if self._template:
            self.destination = self._template.destination

    @property
    def destinations(self) -> list[Destination]:
        return [self.destination]

    def tasks(self, inputs: Sequence[Input]) -> list["RoiTask"]:
        if isinstance(self.boxes, Boxes) and self.boxes.image_count and len(inputs) > 1:
            return self._tasks_in_order(inputs, self.boxes)
        library = BoxLibrary(self.boxes, self.options, self.reading.budget, [item.named_path for item in inputs])
        tasks = [self._task(item, library, alone=len(inputs) == 1) for item in inputs]
        self.reads = library.files
        if all(task.early_outcome == _UNLISTED for task in tasks):
            nothing = EarlyOutcome(Status.FAILED, f"{_UNLISTED.reason}\n{library.how_boxes_are_matched}")
            return [replace(task, early_outcome=nothing) for task in tasks]
        return tasks

    def _tasks_in_order(self, inputs: Sequence[Input], boxes: Boxes) -> list["RoiTask"]:
        """Each input takes its own entry of a detector's list."""
        if boxes.image_count != len(inputs):
            raise UsageError(
                f"there are {len(inputs)} inputs, but the list has the boxes of {boxes.image_count}",
                "give one entry for each, in their order",
            )
        return [
            self._task(item, BoxLibrary(boxes.of_image(index), self.options, self.reading.budget, []), alone=False)
            for index, item in enumerate(inputs)
        ]

    def _task(self, item: Input, library: BoxLibrary, alone: bool) -> "RoiTask":
        place = self.destination
        output = place.output_for(item)
        task = RoiTask(input=item, outputs=[output], settings=self.settings, shown=output.label)

        def header_of() -> Header:
            return open_member(item.main, self.reading).header

        def shorter_side() -> float:
            header = header_of()
            plan = make_roi_plan(self.settings, header.shape, header.dtype, header.traits)
            return min(plan.extent) / self.settings.spatial_scale

        try:
            boxes = library.boxes_for(item.named_path, item.relative)
            if boxes is None and alone:
                boxes = library.only_image()
            if boxes is None:
                return replace(task, early_outcome=_UNLISTED)
            boxes.require_stated_fractions(shorter_side)
            is_stated = self.settings.like or self.options.format or self.settings.min_size
            # The frameworks define what an inverted box gives on a bare array.
            if boxes.is_inverted.any() and not is_stated and header_of().traits.is_measurement:
                boxes.require_ordered()
            boxes, counts = chosen(boxes, self.settings, header_of)
            task = replace(task, left_out=counts)
            if self._template:
                crops = self._template.outputs(item, boxes.entries)
                return replace(task, boxes=boxes, outputs=crops, file_per_box=True, shown=place.label)
        except UsageError:
            raise
        except (PoolError, OSError) as error:
            return replace(task, early_outcome=EarlyOutcome(Status.FAILED, explain_failure(error)))
        if place.kind_for(item).holds is Holds.ARRAYS and self.settings.size:
            return replace(task, boxes=boxes)
        crops = place.numbered_outputs(item, len(boxes))
        shown = output.label if crops == [output] else output.label.parent
        return replace(task, boxes=boxes, outputs=crops, file_per_box=True, shown=shown)


@dataclass(frozen=True, kw_only=True)
class RoiTask(TreeTask):
    settings: RoiSettings
    shown: Path  # The file or folder that the record names.
    boxes: Boxes | None = None  # Only a task with an early outcome has none.
    file_per_box: bool = False
    left_out: dict[str, int] = field(default_factory=dict)

    can_spread_by_tiles = False
    reports_when_skipped = True

    def new_record(self) -> Record:
        return Record(input=self.input.label, output=str(self.shown), op="roi", like=self.settings.like)

    def _reading(self, options: ReadOptions) -> ReadOptions:
        """A plain crop and a vote keep a palette's numbers, unless the result would show them as gray."""
        settings = self.settings
        if settings.reduce:
            votes = settings.reduce.for_labels
        else:
            votes = not settings.like and open_member(self.input.main, options).header.traits.is_labels
        keeps_numbers = votes or not settings.size
        kind = self.outputs[0].kind if self.outputs else None
        can_show = kind is None or kind.pixels is None or kind.pixels.indexed
        return options._replace(indices=True) if keeps_numbers and can_show and not options.expand else options

    def open(self, options: ReadOptions) -> Tree:
        return open_tree(self.input.members, self._reading(options), ())

    def regions(self, tree: Tree, context: Context) -> BoxRegions:
        assert self.boxes is not None
        return BoxRegions(self.settings, self.boxes, self._reading(context.resources.read), self.file_per_box)

    def savings(self, tree: Tree, poolings: Sequence[BoxPooling], context: Context) -> list[Saving]:
        (pooling,) = poolings
        self._note_boxes(pooling, context.record)
        if not self.outputs:
            return []
        sinks = []
        for output, header in zip(self.outputs, pooling.results, strict=True):
            assert output.kind
            sinks.append(sink_for(output.kind, header, context.options_for(output)))
        first, *others = self.outputs
        if self.file_per_box:
            return [Saving.to(first, CropFiles(sinks, lambda: list(map(context.path_for, others))), context)]
        return [Saving.to(first, OneArray(sinks[0]), context)]

    def _note_boxes(self, pooling: BoxPooling, record: Record) -> None:
        boxes = self.boxes
        assert boxes is not None
        record.box_format = boxes.format or "xyxy"
        record.regions = self._box_records(boxes, pooling.rows)
        counts = self.left_out | noteworthy(pooling.plan, boxes, pooling.rows)
        record.box_counts = {key: count for key, count in counts.items() if count} or None
        if empty := self.left_out.get("empty"):
            record.warnings.append(
                f"{counted(empty, 'box covers', 'boxes cover')} no pixel of the input, and gave no crop"
            )

    def _box_records(self, boxes: Boxes, rows: Array) -> list[BoxRecord]:
        return [
            BoxRecord(
                index=index,
                row=entry.row,
                id=entry.id,
                label=entry.label,
                label_name=entry.label_name,
                batch_index=int(item),
                box=corners,
                file=str(self.outputs[index if self.file_per_box else 0].label),
            )
            for index, (entry, (item, *corners)) in enumerate(zip(boxes.entries, rows.tolist(), strict=True))
        ]
