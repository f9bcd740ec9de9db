"""`--preview`: an input and its result side by side, with a caption."""

import math
import textwrap
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from ..formats.model import ReadOptions
from ..formats.sources import open_source
from ..formats.staging import staged
from ..jobs.tasks import Record, Task
from . import terminal
from .panels import BACKGROUND, MOST_CHANNELS, Painter, Sample, take_sample
from .summary import array_words, dropped_words, padding_words, window_words

_SIDE, _MARGIN, _LINE = 512, 16, 22
_MOST_CROPS = 16
_INK = (30, 30, 30)
_BOX_COLOURS = ("#e6194b", "#0082c8", "#f58230", "#3cb44b", "#911eb4", "#008080", "#f032e6", "#aa6e28")


def _font(size: int = 15) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


def _result_sample(path: Path, layout: str, record: Record, options: ReadOptions, side: int, item: int = 0) -> Sample:
    source = open_source(path, options._replace(key=None))
    # A picture or a matrix has dropped the axes of size 1.
    same = list(source.header.shape) == record["output_shape"][-len(layout) :]
    return take_sample(source, layout if same else source.header.axes or "HW", side, item)


def _tag(draw: ImageDraw.ImageDraw, at: tuple[float, float], text: str, colour: str) -> None:
    left, top, right, bottom = draw.textbbox(at, text, _font(12))
    draw.rectangle((left - 2, top - 2, right + 2, bottom + 2), fill=colour)
    draw.text(at, text, "white", _font(12))


def _with_regions(task: Task, record: Record, options: ReadOptions) -> tuple[Painter, list[Image.Image], list[str]]:
    """The boxes on the first item that has any, and their crops, in the first channel of a map."""
    item = record["regions"][0]["batch_index"]
    regions = [region for region in record["regions"] if region["batch_index"] == item][:_MOST_CROPS]
    before = take_sample(open_source(task.input.path, options), record["layout"], _SIDE, item)
    layout = record["output_layout"]
    crops = [
        _result_sample(task.output, layout, record, options, _SIDE // 2, region["index"])
        if task.crops is None
        else _result_sample(task.crops[region["index"]], layout[1:], record, options, _SIDE // 2)
        for region in regions
    ]
    notes = [f"{len(regions)} of {len(record['regions'])} boxes"] * (len(regions) < len(record["regions"]))
    if not Painter([before], False).is_photo and before.channels > 1:
        before, *crops = (sample._replace(values=sample.values[:1], channels=1) for sample in (before, *crops))
        notes.append("the first channel")
    painter = Painter([before, *crops], labels=False)
    left = painter.paint(before, painter.cells(before, before.extent, _SIDE))
    columns = math.ceil(math.sqrt(len(crops)))
    room = max(min(_SIDE, max(left.height, _SIDE // 2)) // columns, 48)
    right = Image.new("RGB", (columns * room, math.ceil(len(crops) / columns) * room), BACKGROUND)
    zoom = record["spatial_scale"] * left.width / before.extent[1]
    for number, (region, crop) in enumerate(zip(regions, crops, strict=True)):
        colour, (x1, y1, x2, y2) = (
            _BOX_COLOURS[number % len(_BOX_COLOURS)],
            np.clip(np.array(region["box"]) * zoom, -9, 9999),
        )
        draw = ImageDraw.Draw(left)
        draw.rectangle((min(x1, x2), min(y1, y2), max(x1, x2), max(y1, y2)), outline=colour, width=2)
        _tag(draw, (max(min(x1, x2), 0) + 3, max(min(y1, y2), 0)), str(region["index"]), colour)
        x, y = number % columns * room, number // columns * room
        right.paste(painter.paint(crop, painter.cells(crop, crop.extent, room - 6)), (x, y))
        label = terminal.safe(f"{region['index']} {region['label'] or ''}".strip())[: room // 8]
        _tag(ImageDraw.Draw(right), (x + 2, y), label, colour)
    return painter, [left, right], notes


def _with_windows(task: Task, record: Record, options: ReadOptions) -> tuple[Painter, list[Image.Image], list[str]]:
    before = take_sample(open_source(task.input.path, options), record["layout"], _SIDE)
    after = _result_sample(task.output, record["output_layout"], record, options, _SIDE)
    painter = Painter([before, after], labels=record["op"] == "mode")
    cells = painter.cells(before, before.extent, _SIDE)
    notes = [f"padding: {padding_words(record)}", f"dropped: {dropped_words(record)}"]
    notes += [f"{MOST_CHANNELS} of {before.channels} channels"] * (before.channels > MOST_CHANNELS)
    notes += ["one plane of the stack"] * (
        math.prod(record["input_shape"]) > math.prod(before.extent) * before.channels
    )
    if record["op"] in ("sum", "lp") and painter.is_photo:  # On one scale, the input would be black.
        return painter, [Painter([before], False).paint(before, cells), painter.paint(after, cells)], notes
    return painter, [painter.paint(sample, cells) for sample in (before, after)], notes


def save_preview(path: Path, task: Task, record: Record, options: ReadOptions) -> None:
    if record.get("regions") == []:
        terminal.warning("there are no boxes to preview", record["input"])
        return
    painter, panels, notes = (_with_regions if record["op"] == "roi" else _with_windows)(task, record, options)
    column = max(*(panel.width for panel in panels), 320)
    width, top = 2 * column + 3 * _MARGIN, _MARGIN + _LINE + 4
    caption = textwrap.wrap("; ".join([window_words(record), *notes]), width // 8)
    bottom = top + max(panel.height for panel in panels) + _MARGIN // 2
    sheet = Image.new("RGB", (width, bottom + _LINE * (len(caption) + painter.has_scale) + _MARGIN // 2), BACKGROUND)
    draw = ImageDraw.Draw(sheet)
    titles = (
        f"input  {array_words(record['input_shape'], record['dtype'], record['layout'])}",
        f"result  {array_words(record['output_shape'], record['output_dtype'], record['output_layout'])}",
    )
    for left, panel, title in zip((_MARGIN, column + 2 * _MARGIN), panels, titles, strict=True):
        draw.text((left, _MARGIN), title, _INK, _font())
        sheet.paste(panel, (left, top))
    for number, text in enumerate(caption):
        draw.text((_MARGIN, bottom + number * _LINE), text, _INK, _font())
    if painter.has_scale:
        y, low = bottom + len(caption) * _LINE, f"{painter.low:.4g}"
        start = _MARGIN + int(draw.textlength(low, _font())) + 8
        draw.text((_MARGIN, y), low, _INK, _font())
        sheet.paste(
            Image.fromarray(painter.ramp(np.tile(np.linspace(0, 1, 200), (12, 1))).astype(np.uint8)), (start, y + 3)
        )
        draw.text((start + 208, y), f"{painter.high:.4g}", _INK, _font())
    with staged() as staging:
        sheet.save(staging.path_for(path), "PNG")
