"""Boxes in JSON, COCO and Pascal VOC."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any
from xml.etree import ElementTree

import numpy as np

from ...geometry.errors import PoolError
from ..model import Array
from ..table import Row, Table
from .columns import from_table
from .model import Boxes, Entry, from_array

DEEPEST_XML = 64
_VOC_CORNERS = ("xmin", "ymin", "xmax", "ymax")


def _matrix(rows: Sequence[Any], entries: Sequence[Entry], widths: Sequence[int] = (4,)) -> Array:
    for row, entry in zip(rows, entries, strict=True):
        if not (isinstance(row, list) and len(row) == len(rows[0]) and len(row) in widths):
            raise PoolError(f"{entry.name} is not a list of {widths[0]} numbers like the others: {str(row)[:60]}")
        if not all(isinstance(value, int | float | str) and not isinstance(value, bool) for value in row):
            raise PoolError(f"{entry.name} has a value that is not a number: {str(row)[:60]}")
    return np.array(rows, np.float64).reshape(len(rows), -1 if rows else 4)


def _text(value: object) -> str | None:
    return None if value is None else str(value)


def from_json(text: str, box_format: str | None) -> Boxes:
    try:
        document = json.loads(text)
    except RecursionError:
        raise PoolError("the JSON is nested too deeply to be a list of boxes") from None
    except ValueError as error:
        raise PoolError(f"the JSON is damaged or cut short: {error}") from None
    try:
        if isinstance(document, dict) and "annotations" in document:
            return _coco(document, box_format)
        labels = None
        if isinstance(document, dict):
            labels = document.get("labels")
            document = document.get("boxes", document.get("bboxes", [document]))
        if document and isinstance(document[0], dict):
            return _records(document, box_format)
        rows = [document] if document and not isinstance(document[0], list) else document
        entries = [Entry(i + 1, _text(labels[i]) if labels else None) for i in range(len(rows))]
        return from_array(_matrix(rows, entries, (4, 5, 6)), box_format, entries)
    except (LookupError, TypeError, AttributeError, OverflowError, ValueError) as error:
        if isinstance(error, PoolError):
            raise
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise PoolError(f"the JSON is neither COCO nor a list of boxes: {cause}") from None


def _fixed(kind: str, own: str, given: str | None) -> str:
    if given not in (None, own):
        raise PoolError(f"{kind} boxes are {own}, not {given}", "leave --box-format out")
    return own


def _coco(document: dict[str, Any], box_format: str | None) -> Boxes:
    images = {image["id"]: image for image in document["images"]}
    labels = {category["id"]: category.get("name") for category in document.get("categories", ())}
    entries = []
    for row, annotation in enumerate(document["annotations"], 1):
        image, category = images[annotation["image_id"]], annotation.get("category_id")
        size = (float(image["width"]), float(image["height"])) if image.get("width") and image.get("height") else None
        identifier = annotation.get("id")
        identifier = identifier if isinstance(identifier, int) else _text(identifier)
        entries.append(Entry(row, _text(labels.get(category, category)), identifier, str(image["file_name"]), size))
    numbers = _matrix([annotation["bbox"] for annotation in document["annotations"]], entries)
    files = [str(image["file_name"]) for image in images.values()]
    return Boxes(numbers, None, _fixed("COCO", "xywh", box_format), entries, files=files)


def _records(records: list[dict[str, Any]], box_format: str | None) -> Boxes:
    """A list of objects is a table. A list under `bbox` or `box` gives four of its columns."""
    key = next((name for name in ("bbox", "box") if isinstance(records[0].get(name), list)), None)
    if key:
        # COCO's results have a category_id.
        layout = box_format or ("xywh" if "category_id" in records[0] else "xyxy")
        names = {"xyxy": "x1 y1 x2 y2", "xywh": "x1 y1 w h"}.get(layout, "cx cy w h").split()
        _matrix([record[key] for record in records], [Entry(row + 1) for row in range(len(records))])
        records = [record | dict(zip(names, record[key], strict=True)) for record in records]
    heading = [name for name, value in records[0].items() if not isinstance(value, list | dict)]
    rows = [Row(i, [_text(record.get(name)) or "" for name in heading]) for i, record in enumerate(records, 1)]
    return from_table(Table([Row(0, heading), *rows], ","), box_format)


class _GuardedBuilder(ElementTree.TreeBuilder):
    depth = 0

    def doctype(self, *_: object) -> None:
        raise PoolError("the XML has a DOCTYPE, and entities are never expanded", "remove the declaration")

    def start(self, tag: str, attributes: dict[str, str]) -> ElementTree.Element:
        self.depth += 1
        if self.depth > DEEPEST_XML:
            raise PoolError(f"the XML is nested more than {DEEPEST_XML} deep")
        return super().start(tag.rpartition("}")[2].lower(), attributes)

    def end(self, tag: str) -> ElementTree.Element:
        self.depth -= 1
        return super().end(tag.rpartition("}")[2].lower())


def from_voc(text: str, box_format: str | None) -> Boxes:
    builder = _GuardedBuilder()
    if "<!DOCTYPE" in text:  # Before the parser sees any of it.
        builder.doctype()
    try:
        root = ElementTree.fromstring(text, ElementTree.XMLParser(target=builder))
    except (ElementTree.ParseError, ValueError) as error:
        if isinstance(error, PoolError):
            raise
        raise PoolError(f"the XML is damaged or cut short: {error}") from None
    if root.tag != "annotation":
        raise PoolError(f"the XML is not Pascal VOC: its root is <{root.tag}>, not <annotation>")

    def number(element: ElementTree.Element, path: str) -> float | None:
        try:
            return float(element.findtext(path, "").replace(",", "."))
        except ValueError:
            return None

    width, height = number(root, "size/width"), number(root, "size/height")
    size, file = (width, height) if width and height else None, root.findtext("filename", "").strip() or None
    objects = root.findall("object")
    entries = [
        Entry(row, item.findtext("name", "").strip() or None, None, file, size) for row, item in enumerate(objects, 1)
    ]
    numbers = _matrix([[number(item, f"bndbox/{name}") for name in _VOC_CORNERS] for item in objects], entries)
    return replace(Boxes(numbers, None, _fixed("VOC", "xyxy", box_format), entries), files=[file] if file else None)
