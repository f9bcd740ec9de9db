"""Saving pictures side by side, with titles and a caption."""

import textwrap
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from ...base.notation import printable
from ...formats.header import Array
from ...formats.writing import CheckedFile
from ..files.outputs import Output
from ..files.staging import staged
from .marks import font
from .panels import BACKGROUND

_MARGIN = 16
_LINE = 22
_INK = (30, 30, 30)
_BAR = 200


class ColourScale(NamedTuple):
    low: float
    high: float
    ramp: Callable[[Array], Array]


def save_sheet(
    output: Output, pictures: Mapping[str, Image.Image], caption: str, scale: ColourScale | None = None
) -> None:
    """The keys of `pictures` are their titles."""
    panels = pictures.values()
    column = max(*(panel.width for panel in panels), 640 // len(panels), 200)
    width = len(panels) * (column + _MARGIN) + _MARGIN
    top = _MARGIN + _LINE + 4
    lines = textwrap.wrap(printable(caption), width // 8)
    bottom = top + max(panel.height for panel in panels) + _MARGIN // 2
    sheet = Image.new("RGB", (width, bottom + _LINE * (len(lines) + bool(scale)) + _MARGIN // 2), BACKGROUND)
    draw = ImageDraw.Draw(sheet)
    for number, (title, panel) in enumerate(pictures.items()):
        left = _MARGIN + number * (column + _MARGIN)
        draw.text((left, _MARGIN), title, _INK, font())
        sheet.paste(panel, (left, top))
    for number, text in enumerate(lines):
        draw.text((_MARGIN, bottom + number * _LINE), text, _INK, font())
    if scale:
        y = bottom + len(lines) * _LINE
        low = f"{scale.low:.4g}"
        start = _MARGIN + int(draw.textlength(low, font())) + 8
        draw.text((_MARGIN, y), low, _INK, font())
        bar = scale.ramp(np.tile(np.linspace(0, 1, _BAR), (12, 1)))
        sheet.paste(Image.fromarray(bar.astype(np.uint8)), (start, y + 3))
        draw.text((start + _BAR + 8, y), f"{scale.high:.4g}", _INK, font())
    with staged() as staging, CheckedFile(staging.path_for(output)) as file:
        sheet.save(file, "PNG")
