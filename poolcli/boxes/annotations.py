"""Boxes in JSON and XML: plain lists, COCO, Label Studio and Pascal VOC."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

import numpy as np

from ..base import units
from ..base.errors import PoolError, counted
from ..formats.header import Array
from ..formats.text.table import Row, Table
from .columns import from_table, is_angle_name, is_turn, plane_name
from .model import Boxes, BoxOptions, Entry, Measure, numbered_entries, score_of, turn_refusal
from .rows import from_array

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

_Object = Mapping[str, Any]
_VOC_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_RECTANGLE = ("x", "y", "width", "height")  # In Label Studio.
_DETECTRON_MODES = {0: "xyxy", 1: "xywh"}


def _matrix(rows: Sequence[Any], entries: Sequence[Entry], width: int | None = 4) -> Array:
    for row, entry in zip(rows, entries, strict=True):
        if not (isinstance(row, list) and len(row) == (width or len(rows[0]))):
            is_rotated = isinstance(row, list) and (width, len(row)) == (4, 5)
            cause = (
                "a fifth is usually the angle of a rotated box, and roi cuts only upright ones" if is_rotated else ""
            )
            raise PoolError(
                f"{entry.name} is not a list of {width or 4} numbers like the others: {str(row)[:60]}", cause
            )
        if not all(isinstance(value, int | float | str) and not isinstance(value, bool) for value in row):
            raise PoolError(f"{entry.name} has a value that is not a number: {str(row)[:60]}")
    return np.array(rows, np.float64).reshape(len(rows), -1 if rows else 4)


def _text(value: object) -> str | None:
    return None if value is None else str(value)


def _require_upright(annotation: _Object, entry: Entry) -> None:
    attributes = annotation.get("attributes")
    for name, value in (*annotation.items(), *(attributes.items() if isinstance(attributes, dict) else ())):
        if is_angle_name(name) and is_turn(str(value)):
            raise turn_refusal(entry.name, name, value)


def from_json(text: str, options: BoxOptions) -> Boxes:
    try:
        document = json.loads(text)
    except RecursionError:
        raise PoolError("the JSON is nested too deeply to be a list of boxes") from None
    except ValueError as error:
        raise PoolError(f"the JSON is damaged or cut short: {error}") from None
    try:
        if '"original_width"' in text and not (isinstance(document, dict) and "images" in document):
            return _label_studio(document if isinstance(document, list) else [document], options)
        if isinstance(document, dict) and "annotations" in document:
            return _coco(document, options)
        return _plain_list(document, options)
    except PoolError:
        raise
    except (LookupError, TypeError, AttributeError, OverflowError, ValueError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise PoolError(f"the JSON is neither COCO nor a list of boxes: {cause}") from None


def _plain_list(document: Any, options: BoxOptions) -> Boxes:
    """One box or a list of them, which may lie in a detector's dict beside its labels and scores."""
    labels = scores = None
    if isinstance(document, dict):
        if "shapes" in document:
            raise PoolError("the JSON is LabelMe's, which is not read", "export it as COCO, VOC or YOLO")
        labels = document.get("labels")
        scores = document.get("scores")
        document = document.get("boxes", document.get("bboxes", [document]))
    if document and isinstance(document[0], dict):
        return _records(document, options)
    rows = [document] if document and not isinstance(document[0], list) else document
    entries = [
        Entry(i + 1, _text(labels[i]) if labels else None, score=score_of(scores[i]) if scores else None)
        for i in range(len(rows))
    ]
    return from_numbers(_matrix(rows, entries, None), options, entries)


def from_numbers(rows: Array, options: BoxOptions, entries: Sequence[Entry]) -> Boxes:
    if not options.columns or rows.ndim > 2 or not rows.size:
        return from_array(rows, options.format, entries)
    cells = ([repr(value).removesuffix(".0") for value in row] for row in np.atleast_2d(rows).tolist())
    return from_table(Table([Row(line, row) for line, row in enumerate(cells, 1)], ","), options)


def _fixed(whose: str, box_format: str, options: BoxOptions) -> str:
    """The box format that this kind of file always has. --box-format may not name another."""
    if options.format not in (None, box_format):
        raise PoolError(f"{whose} boxes are {box_format}, not {options.format}", "leave --box-format out")
    return box_format


def _measure(options: BoxOptions) -> Measure:
    return Measure.PIXELS if options.format else Measure.UNSTATED


def _declared_format(annotations: Sequence[_Object]) -> str | None:
    """Detectron2 says with each box how it is given."""
    modes = {annotation["bbox_mode"] for annotation in annotations if "bbox_mode" in annotation}
    if len(modes) > 1 or not modes <= _DETECTRON_MODES.keys():
        raise PoolError(
            "the boxes' bbox_mode is mixed, relative or rotated", "save all of them as 0 (xyxy) or 1 (xywh)"
        )
    return _DETECTRON_MODES[modes.pop()] if modes else None


def _coco_entry(row: int, annotation: _Object, label: object, file: str, image: _Object) -> Entry:
    identifier = annotation.get("id")
    has_size = image.get("width") and image.get("height")
    entry = Entry(
        row,
        _text(label),
        identifier if isinstance(identifier, int) else _text(identifier),
        file,
        size=(float(image["width"]), float(image["height"])) if has_size else None,
        score=score_of(annotation.get("score")),
        is_crowd=annotation.get("iscrowd") in (1, "1"),
    )
    _require_upright(annotation, entry)
    unit = _text(annotation.get("unit", annotation.get("units")))
    if not units.is_none(unit):
        raise PoolError(f"{entry.name} has the unit {unit!r}, but COCO's boxes are in pixels")
    return entry


def _coco(document: _Object, options: BoxOptions) -> Boxes:
    if "images" not in document:
        return _records(document["annotations"], options)
    images = {str(image["id"]): image for image in document["images"]}
    names = {key: str(image.get("file_name") or image.get("coco_url") or key) for key, image in images.items()}
    labels = {category["id"]: category.get("name") for category in document.get("categories", ())}
    entries = []
    boxed = []
    unboxed = Counter[str]()
    for row, annotation in enumerate(document["annotations"], 1):
        key = str(annotation["image_id"])
        if key not in images:
            raise PoolError(
                f"annotation {annotation.get('id', row)} is for the image {key}, which the file does not list"
            )
        if not annotation.get("bbox"):
            unboxed[names[key]] += 1
            continue
        category = annotation.get("category_id")
        entries.append(_coco_entry(row, annotation, labels.get(category, category), names[key], images[key]))
        boxed.append(annotation)
    return Boxes(
        _matrix([annotation["bbox"] for annotation in boxed], entries),
        format=_fixed("COCO", _declared_format(boxed) or "xywh", options),
        entries=entries,
        measure=_measure(options),
        files=list(names.values()),
        plane_column=plane_name({name: None for annotation in boxed for name in annotation}),
        are_files_numbered=not any(image.get("file_name") for image in images.values()),
        notes_by_file={
            name: f"{counted(n, 'annotation has', 'annotations have')} no box" for name, n in unboxed.items()
        },
    )


def _rectangles(node: Any) -> list[_Object]:
    """Label Studio's rectangles anywhere below a node of its full export or its short one."""
    if isinstance(node, list):
        return [rectangle for child in node for rectangle in _rectangles(child)]
    if not isinstance(node, dict):
        return []
    if "original_width" in node:
        merged = node | node.get("value", {})
        return [merged] if merged.keys() >= set(_RECTANGLE) else []
    regions: dict[object, dict[str, Any]] = defaultdict(dict)
    if "result" in node:  # The rest of an annotation may hold a copy of a prediction.
        for number, part in enumerate([] if node.get("was_cancelled") else _rectangles(node["result"])):
            regions[part.get("id") or number].update(part)  # A region's shape, label and text can share one id.
    else:  # The short export has no ids, and repeats a region in a list for each control.
        for child in (value for key, value in node.items() if key not in ("drafts", "predictions")):
            for number, part in enumerate(_rectangles(child)):
                place = tuple(part[name] for name in _RECTANGLE)
                regions[number, place].update(part)
    return list(regions.values())


def _label_studio(tasks: Sequence[_Object], options: BoxOptions) -> Boxes:
    entries: list[Entry] = []
    rows = []
    files = []
    for task in tasks:
        data = task.get("data", task)
        file = _text(next((data[key] for key in ("image", "img", "ocr", "url", "filename") if key in data), None))
        if file and "/upload/" in file:  # Label Studio puts eight hex digits before the name of an upload.
            file = re.sub(r"^[0-9a-f]{8}-", "", re.split(r"[/=]", unquote(file))[-1])
        elif file and "?d=" in file:  # A local file.
            file = unquote(file.partition("?d=")[2])
        files.append(file)
        drawn = task if "result" in task else task.get("annotations") or task.get("predictions") or task
        for box in _rectangles(drawn):
            label = next(iter(box.get("rectanglelabels") or box.get("labels") or ()), None)
            entries.append(Entry(len(entries) + 1, _text(label), None, file, score=score_of(box.get("score"))))
            _require_upright(box, entries[-1])
            rows.append([box[name] for name in _RECTANGLE])
    listed = [file for file in files if file] if all(files) else None
    per_cent = _matrix(rows, entries)
    return Boxes(per_cent / 100, None, _fixed("Label Studio's", "xywh", options), entries, Measure.FRACTIONS, listed)


def _records(records: Sequence[_Object], options: BoxOptions) -> Boxes:
    """A list of objects is a table. A list under `bbox` or `box` gives four of its columns."""
    for row, record in enumerate(records, 1):
        _require_upright(record, Entry(row))
    records = [{**record, **record["box"]} if isinstance(record.get("box"), dict) else record for record in records]
    key = next((name for name in ("bbox", "box") if records and isinstance(records[0].get(name), list)), None)
    if key:
        # A category_id marks a file of COCO results, whose boxes are xywh.
        layout = options.format or _declared_format(records) or ("xywh" if "category_id" in records[0] else "xyxy")
        names = {"xyxy": "x1 y1 x2 y2", "xywh": "x1 y1 w h"}.get(layout, "cx cy w h").split()
        # This call only refuses the lists that are not four numbers.
        _matrix([record[key] for record in records], numbered_entries(len(records)))
        # If the box is a list, then the fields width and height give the size of the image.
        others = (
            {name: value for name, value in record.items() if name not in ("width", "height")} for record in records
        )
        records = [record | dict(zip(names, record[key], strict=True)) for record in others]
    heading = list(
        {name: None for record in records for name, value in record.items() if not isinstance(value, list | dict)}
    )
    rows = [Row(i, [_text(record.get(name)) or "" for name in heading]) for i, record in enumerate(records, 1)]
    return from_table(Table([Row(0, heading), *rows] if rows else [], ","), options._replace(columns=()))


def _voc_turn(item: "Element") -> str | None:
    """The angle of a rotated box, which roLabelImg writes as an element and CVAT as an attribute."""
    named = (
        attribute.findtext("value")
        for attribute in item.findall("attributes/attribute")
        if is_angle_name(attribute.findtext("name", ""))
    )
    angles = (*named, *(inner.text for inner in item.iter() if is_angle_name(inner.tag)))
    return next((angle for angle in angles if angle and is_turn(angle)), None)


def from_voc(text: str | bytes, options: BoxOptions) -> Boxes:
    from ..formats import markup

    root = markup.parse(text)
    if root.tag != "annotation":
        way_out = "from CVAT, export COCO, VOC or YOLO" if root.tag == "annotations" else ""
        raise PoolError(f"the XML is not Pascal VOC: its root is <{root.tag}>, not <annotation>", way_out)

    def number(element: "Element", path: str) -> float | None:
        try:
            return float(element.findtext(path, "").replace(",", "."))
        except ValueError:
            return None

    width = number(root, "size/width")
    height = number(root, "size/height")
    size = (width, height) if width and height else None
    file = root.findtext("filename", "").strip() or None
    objects = root.findall("object")
    entries = [
        Entry(row, item.findtext("name", "").strip() or None, None, file, size, score=number(item, "score"))
        for row, item in enumerate(objects, 1)
    ]
    for item, entry in zip(objects, entries, strict=True):
        angle = _voc_turn(item)
        if angle:
            raise turn_refusal(entry.name, "its angle", angle)
    numbers = _matrix([[number(item, f"bndbox/{name}") for name in _VOC_CORNERS] for item in objects], entries)
    return Boxes(numbers, None, _fixed("VOC", "xyxy", options), entries, _measure(options), [file] if file else None)
