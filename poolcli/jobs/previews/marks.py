"""What is written on a picture: tags and scale bars."""

import math

from PIL import ImageDraw, ImageFont

from ...base import units
from ...base.notation import printable


def font(size: int = 15) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


def draw_tag(draw: ImageDraw.ImageDraw, at: tuple[float, float], text: str, colour: str, room: int) -> None:
    """White text on a colour, cut to about `room` pixels."""
    text = printable(text)[: room // 7]
    left, top, right, bottom = draw.textbbox(at, text, font(12))
    draw.rectangle((left - 2, top - 2, right + 2, bottom + 2), fill=colour)
    draw.text(at, text, "white", font(12))


def round_length(most: float) -> float:
    """The largest of 1, 2, 5, 10, 20 and so on that is at most this."""
    power = 10.0 ** math.floor(math.log10(most))
    return next((step * power for step in (5, 2) if step * power <= most), power)


def draw_scale_bar(draw: ImageDraw.ImageDraw, place: tuple[int, int, int, int], span: float, unit: str) -> None:
    """Draw a bar in the lower left corner of a picture that is `span` units wide."""
    left, top, width, height = place
    if not 0 < span < math.inf or units.is_none(unit):
        return
    length = round_length(span / 3)
    known = units.find(unit, False)
    x, y = left + 8, top + height - 8
    draw.rectangle((x - 1, y - 5, x + round(width * length / span), y), fill="white", outline="black")
    draw_tag(draw, (x + 1, y - 22), f"{length:g} {known.short if known else unit}", "black", width)
