"""Reading boxes from wherever the user keeps them, and finding those of each input."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path, PurePath

import numpy as np

from ..base.errors import PoolError, UsageError, errors_about
from ..base.keys import split_key, without_key_flag
from ..base.notation import number, show_bytes
from ..formats.catalog import Holds, split_name
from ..formats.header import Array, require_memory
from ..formats.opening import contents, detect, open_source, with_key
from ..formats.protocol import ReadOptions
from ..formats.text import table
from ..planning.tiles import whole
from .annotations import from_json, from_numbers, from_voc
from .columns import from_table
from .model import NAME_COLUMNS, Boxes, BoxOptions, Measure, numbered_entries, score_of
from .names import SUFFIXES, Names
from .rows import YOLO_FORMATS

LARGEST_FILE = 10**9
_MEMORY_PER_BYTE = 10
_LARGEST_CLASS_LIST = 1 << 20
_BOXES = "boxes"


def _as_told(boxes: Boxes, options: BoxOptions) -> Boxes:
    if not options.fractions or boxes.measure is Measure.FRACTIONS:
        return boxes
    return replace(boxes, measure=Measure.FRACTIONS, are_fractions_asked=True)


def with_detections(boxes: Boxes, labels: Sequence[object] | None, scores: Sequence[object] | None) -> Boxes:
    """The boxes with the labels and scores that a detector gives beside them."""
    for name, values in (("labels", labels), ("scores", scores)):
        if values is not None and len(values) != len(boxes):
            raise PoolError(f"the {name} number {len(values)}, but the boxes {len(boxes)}")
    entries = list(boxes.entries)
    if labels is not None:
        entries = [entry._replace(label=str(label)) for entry, label in zip(entries, labels, strict=True)]
    if scores is not None:
        entries = [entry._replace(score=score_of(score)) for entry, score in zip(entries, scores, strict=True)]
    return replace(boxes, entries=entries)


def joined(images: Sequence[Boxes]) -> Boxes:
    """The boxes of a batch, from those of each of its images."""
    if any(boxes.items is not None for boxes in images):
        raise PoolError(
            "in a list with the boxes of each image, a box has 4 numbers", f"leave the fifth out, or {NAME_COLUMNS}"
        )
    filled = [boxes for boxes in images if len(boxes)] or images
    if len({boxes.format for boxes in filled}) > 1:
        raise PoolError("the boxes of the images differ in their format", "convert all of them to one")
    return replace(
        filled[0],
        numbers=np.concatenate([boxes.numbers for boxes in images]),
        items=np.repeat(np.arange(len(images), dtype=np.float64), list(map(len, images))),
        entries=[entry for boxes in images for entry in boxes.entries],
        are_items_named=True,
        image_count=len(images),
    )


def _from_rows(rows: Array, options: BoxOptions) -> Boxes:
    return from_numbers(rows, options, numbered_entries(len(np.atleast_2d(rows)) if rows.size else 0))


def _numbers_in(path: Path, key: str | None, budget: int) -> Array:
    source = open_source(path, ReadOptions(key=key))
    require_memory("the box array", source.header.nbytes * _MEMORY_PER_BYTE, budget)
    return source.read(whole(source.header.shape)) if source.header.shape else np.zeros(1)


def _from_arrays(path: Path, key: str | None, options: BoxOptions, budget: int) -> Boxes:
    """A file with an array `boxes` is a detector's dict, whose `labels` and `scores` go with those."""
    shapes = contents(path, ReadOptions()).members
    is_detection = _BOXES in shapes and key in (None, _BOXES)
    rows = _numbers_in(path, _BOXES if is_detection else key, budget)
    boxes = _from_rows(rows, options)

    def beside(name: str) -> list[object] | None:
        if is_detection and shapes.get(name) == (len(boxes),):
            with suppress(PoolError):  # Names of classes are no array of numbers, and the boxes can do without.
                return list(_numbers_in(path, name, budget).tolist())
        return None

    return with_detections(boxes, beside("labels"), beside("scores"))


def read_boxes(path: Path, options: BoxOptions, budget: int, key: str | None = None) -> Boxes:
    """Read one file, whose content tells its kind. An empty one holds no boxes."""
    size = path.stat().st_size
    if size > LARGEST_FILE:
        raise PoolError(
            f"the box file has {show_bytes(size)}, over the limit of {show_bytes(LARGEST_FILE)}",
            "split it into smaller files",
        )
    require_memory("parsing the box file", size * _MEMORY_PER_BYTE, budget)
    if size and detect(path, with_key(path, key, ReadOptions())).holds is Holds.ARRAYS:
        return _from_arrays(path, key, options, budget)
    data = path.read_bytes()
    text = table.decode(data)
    if re.match(r"\s*<", text):
        declares_encoding = re.match(rb"<\?xml[^>]*encoding\s*=\s*.(?!utf)", data, re.IGNORECASE)
        return from_voc(data if declares_encoding else text.lstrip(), options)
    if re.match(r"\s*[\[{]", text) and path.suffix.lower() not in (".csv", ".tsv"):
        return from_json(text, options)
    return from_table(table.parse(text), options)


def typed_boxes(texts: Sequence[str], options: BoxOptions) -> Boxes:
    rows = [
        [float(str(number("--box", word))) for word in re.split(r"\s*,\s*|\s+", text.strip("()[] "))] for text in texts
    ]
    if {len(row) for row in rows} not in ({4}, {5}):
        raise UsageError("each --box takes X1,Y1,X2,Y2", "or each has a batch index before those")
    return given_boxes(np.array(rows), options)


def given_boxes(rows: Array, options: BoxOptions) -> Boxes:
    """Boxes that the call itself holds."""
    options = options._replace(format=options.format or (None if options.columns else "xyxy"))
    return _as_told(_from_rows(rows, options), options)


def _listed_classes(path: Path) -> dict[str | None, str]:
    """The lines of a classes.txt, or the `names` of a dataset's YAML file."""
    text = table.decode(path.read_bytes())
    names: object = text.splitlines()
    if path.suffix != ".txt":
        if not re.search(r"(?m)^names\s*:", text):
            return {}
        import yaml

        try:
            names = yaml.load(text, yaml.BaseLoader)["names"]  # It builds nothing but text, lists and mappings.
        except (yaml.YAMLError, RecursionError) as error:
            raise PoolError(f"{path.name} is damaged: {error}") from None
    pairs = names.items() if isinstance(names, dict) else enumerate(names if isinstance(names, list) else ())
    return {str(number): name.strip() for number, name in pairs if isinstance(name, str)}


class BoxLibrary:
    """The boxes of one call: the same for all inputs, tied to images by name, or a label file for each."""

    def __init__(self, source: Path | Boxes, options: BoxOptions, budget: int, inputs: Sequence[Path]) -> None:
        self._options = options
        self._budget = budget
        self._key: str | None = None
        if isinstance(source, Path):
            file, self._key = split_key(str(source))
            source = Path(file)
        self._folder = source if isinstance(source, Path) and source.is_dir() else None
        self._boxes: Boxes | None = None
        self._claims: dict[str, PurePath] = {}
        self._classes: dict[Path, dict[str | None, str]] = {}
        self.files: list[Path] = []  # Every file that boxes or class names may be read from.
        if self._folder:
            listed = (path for path in self._folder.rglob("*") if path.suffix.lower() in SUFFIXES and path.is_file())
            self.files += sorted(path for path in listed if not path.name.startswith("."))
            self._names = Names(
                (str(path.relative_to(self._folder)) for path in self.files), inputs, are_label_files=True
            )
            return
        if isinstance(source, Path):
            self.files.append(source)
        self._boxes = self._read(source) if isinstance(source, Path) else source
        self._names = Names(self._boxes.files or (), inputs, are_numbered=self._boxes.are_files_numbered)
        self._rows: dict[str | None, list[int]] = defaultdict(list)
        for row, entry in enumerate(self._boxes.entries):
            self._rows[entry.file].append(row)

    def _read(self, path: Path) -> Boxes:
        with errors_about(path), without_key_flag(str(self._folder or path)):
            boxes = _as_told(read_boxes(path, self._options, self._budget, self._key), self._options)
        if self._options.format not in YOLO_FORMATS and not self._options.columns:
            return boxes
        names = self._class_names(path.absolute().parent)
        return replace(boxes, entries=[entry._replace(label_name=names.get(entry.label)) for entry in boxes.entries])

    def _class_names(self, folder: Path) -> dict[str | None, str]:
        """YOLO's class names lie beside the labels, or up to two folders above."""
        if folder not in self._classes:
            self._classes[folder] = {}
            for above in (folder, *folder.parents[:2]):
                lists = [above / "classes.txt", above / "data.yaml", *sorted(above.glob("*.y*ml"))]
                for path in (path for path in lists if path.is_file() and path.stat().st_size < _LARGEST_CLASS_LIST):
                    names = _listed_classes(path)
                    if names:
                        self._classes[folder] = names
                        self.files.append(path)
                        return names
        return self._classes[folder]

    def boxes_for(self, path: Path, relative: PurePath) -> Boxes | None:
        """None if the input is not listed. `relative` is its path within the batch."""
        if self._boxes is not None and self._boxes.files is None:
            return self._boxes
        name = self._names.find(path, relative)
        if name is None:
            return None
        other = self._claims.setdefault(name, relative)
        if other.parent != relative.parent or (name.isdigit() and split_name(other)[0] != split_name(relative)[0]):
            raise UsageError(
                f"{other} and {relative} would both get the boxes of {name}",
                "give boxes that name their folders too, or run each folder apart",
            )
        if self._folder:
            return self._read(self._folder / name)
        assert self._boxes is not None
        return self._boxes.take(name, self._rows[name])

    @property
    def how_boxes_are_matched(self) -> str:
        if self._boxes and self._boxes.plane_column and all(name.isdigit() for name in self._boxes.files or ()):
            column = self._boxes.plane_column
            return f"the column {column} ties each box to one frame or slice, so it goes to the file with that number"
        return "boxes go to the input whose name has the same stem"

    def only_image(self) -> Boxes | None:
        """The boxes of a file that lists just one image, with a note that they were drawn on that one."""
        if self._boxes is None or len(set(self._boxes.files or ())) != 1:
            return None
        (name,) = set(self._boxes.files or ())
        return replace(self._boxes, notes=(*self._boxes.notes, f"the boxes were drawn on {name}, not on this file"))
