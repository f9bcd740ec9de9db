"""Turning any array into a picture of bounded size: a photograph, a map in false colours, or coloured labels."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from ...formats.description import Colour
from ...formats.header import Array
from ...formats.protocol import Source
from ...planning.layout import channel_axis, plane_axes, roles
from ...planning.tiles import cut
from ..unpacking import unpacked
from .marks import draw_scale_bar, draw_tag

MOST_CHANNELS = 16
BACKGROUND = (255, 255, 255)
_MISSING = (255, 0, 200)
_GAP = 4
_SATURATED = 0.0035  # The share of the cells that lies beyond each end of the colour scale.
_FEW_CELLS = 64
_READ_CELLS = 1 << 21
# From dark blue through teal to yellow, rising in lightness.
_RAMP = np.array([(20, 16, 60), (40, 70, 140), (30, 140, 150), (110, 200, 100), (250, 235, 60)])


class Sample(NamedTuple):
    """One item of an array, thinned to at most a panel's size."""

    values: Array  # Channels, height, width.
    extent: tuple[int, int]
    channels: int  # Before thinning.
    source: Source


def take_sample(source: Source, layout: str, side: int, item: int = 0) -> Sample:
    """The nearest cells on an even grid, read a piece at a time. A stack shows its middle plane."""
    source = unpacked(source, layout)
    shape = source.header.shape
    names = roles(layout)
    plane = plane_axes(layout)
    channel = channel_axis(layout)
    picks = [np.array([item if name == "N" else size // 2]) for name, size in zip(names, shape, strict=True)]
    for axis in plane:
        count = min(shape[axis], side)
        picks[axis] = ((np.arange(count) + 0.5) * shape[axis] / count).astype(int)
    if channel is not None:
        picks[channel] = np.arange(min(shape[channel], MOST_CHANNELS))
    values = np.empty([len(pick) for pick in picks], source.header.dtype)
    region = tuple(slice(int(pick[0]), int(pick[-1]) + 1) for pick in picks)
    steps = [part.stop - part.start for part in region]
    for axis, chunk in enumerate(source.chunks or ()):
        steps[axis] = min(max(steps[axis] * _READ_CELLS // math.prod(steps) // chunk, 1) * chunk, steps[axis])
    for piece in cut(region, steps):
        inside = [
            ((pick >= part.start) & (pick < part.stop)).nonzero()[0] for pick, part in zip(picks, piece, strict=True)
        ]
        if all(map(len, inside)):
            wanted = (pick[some] - part.start for pick, some, part in zip(picks, inside, piece, strict=True))
            values[np.ix_(*inside)] = np.asarray(source.read(piece))[np.ix_(*wanted)]
    rest = [axis for axis in range(len(shape)) if axis not in plane]
    extent = [1, *(shape[axis] for axis in plane)][-2:]
    values = values.transpose(rest + plane).reshape(-1, min(extent[0], side), min(extent[1], side))
    return Sample(values, (extent[0], extent[1]), 1 if channel is None else shape[channel], source)


class Painter:
    """Gives equal values equal colours in all of its samples. A microscope's channels each have their own contrast."""

    def __init__(
        self, samples: Sequence[Sample], labels: bool, stretch: bool = False, missing: Colour = _MISSING
    ) -> None:
        first = samples[0]
        self._missing = missing
        self._meta = first.source.header.meta
        self.is_photo = self._meta.colour is not None and first.source.header.samples is not None
        self.is_labels = (labels or self._meta.palette is not None) and not self.is_photo
        self.is_by_channel = (
            bool(self._meta.channels or self._meta.flavour)
            and not (self.is_photo or self.is_labels)
            and first.channels > 1
            and all(sample.channels == first.channels for sample in samples)
        )
        plain = all(sample.values.dtype == np.uint8 for sample in samples) and self._meta.colour is not None
        plain = plain and not stretch
        if self.is_by_channel:
            self.limits = [self._limits(plane) for plane in first.values]
        else:
            self.limits = [(0, 255) if plain else self._limits(first.values)]
        self.has_scale = not (self.is_labels or self.is_photo or self.is_by_channel or plain)
        self._is_gray = self._meta.colour == "gray" or self.is_by_channel

    def _limits(self, values: Array) -> tuple[float, float]:
        """As in ImageJ, the few darkest and brightest cells saturate, so that a hot pixel does not set the scale."""
        numbers = np.sort(values[self._known(values)].astype(np.float64))
        if not numbers.size:
            return 0.0, 1.0
        beyond = math.ceil(numbers.size * _SATURATED) if numbers.size >= _FEW_CELLS else 0
        low, high = numbers[beyond], numbers[-1 - beyond]
        return (float(low), float(high)) if low < high else (float(numbers[0]), float(numbers[-1]))

    def _known(self, values: Array) -> Array:
        known: Array = np.isfinite(values) & (values != (np.nan if self._meta.nodata is None else self._meta.nodata))
        return known

    def ramp(self, shares: Array) -> Array:
        stops = np.array([(0, 0, 0), (255, 255, 255)]) if self._is_gray else _RAMP
        return np.stack([np.interp(shares, np.linspace(0, 1, len(stops)), band) for band in stops.T], axis=-1)

    def _label_colours(self, plane: Array) -> Array:
        labels = np.nan_to_num(plane).astype(np.int64)
        if self._meta.palette is not None:
            colours: Array = self._meta.palette[:, :3].take(labels, axis=0, mode="clip")
            return colours
        # Steps of the golden ratio keep neighbouring labels far apart in hue.
        hue = (labels.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(56)
        bands = [hue, 230 - 70 * (labels % 2), (255 - 45 * (labels % 3)) * (labels != 0)]
        return np.asarray(Image.merge("HSV", [Image.fromarray(band.astype(np.uint8)) for band in bands]).convert("RGB"))

    def _pictures(self, values: Array) -> list[Array]:
        with np.errstate(all="ignore"):
            if self.is_labels:
                return list(map(self._label_colours, values))
            low, high = np.array(self.limits).T[..., None, None]
            shares = np.nan_to_num((values - low) / np.where(high > low, high - low, 1)).clip(0, 1)
        if not self.is_photo:
            shown = self.ramp(shares)
            for plane, channel in zip(shown, self._meta.channels if self.is_by_channel else (), strict=False):
                plane *= np.array(channel.colour or (255, 255, 255)) / 255
            return list(np.where(self._known(values)[..., None], shown, self._missing))
        pixels = np.moveaxis(shares, 0, -1)
        colours = pixels[..., :3] if len(values) > 2 else pixels[..., [0, 0, 0]]
        if self._meta.colour == "cmyk":
            colours = (1 - colours) * (1 - pixels[..., 3:4])
        if self._meta.alpha:
            colours = colours * pixels[..., -1:] + 0.85 * (1 - pixels[..., -1:])
        return [colours * 255]

    def frames(self, sample: Sample, extent: tuple[int, int], side: int) -> list[tuple[int, int, int, int]]:
        """Left, top, width and height of each channel, in a grid that is at most `side` each way."""
        count = 1 if self.is_photo else len(sample.values)
        columns = 1 if extent[0] == 1 else math.ceil(math.sqrt(count))
        room = (side + _GAP) // columns - _GAP
        zoom = room / max(extent)
        zoom = math.floor(zoom) if zoom > 2 else zoom  # A whole zoom keeps all cells one size.
        width, height = max(round(extent[1] * zoom), 1), 24 if extent[0] == 1 else max(round(extent[0] * zoom), 1)
        return [(i % columns * (width + _GAP), i // columns * (height + _GAP), width, height) for i in range(count)]

    def paint(self, sample: Sample, frames: Sequence[tuple[int, int, int, int]]) -> Image.Image:
        panel = Image.new("RGB", (max(x + w for x, _, w, _ in frames), max(y + h for _, y, _, h in frames)), BACKGROUND)
        for picture, (left, top, *size) in zip(self._pictures(sample.values), frames, strict=False):
            image = Image.fromarray(np.rint(picture).astype(np.uint8))
            panel.paste(image.resize((size[0], size[1]), Image.Resampling.NEAREST), (left, top))
        return panel

    def marked(self, sample: Sample, frames: Sequence[tuple[int, int, int, int]]) -> Image.Image:
        """Painted, with the names of the channels and a scale bar, where the file has them."""
        panel = self.paint(sample, frames)
        meta = sample.source.header.meta
        draw = ImageDraw.Draw(panel)
        for number, (left, top, width, _) in enumerate(() if self.is_photo else frames[: len(sample.values)]):
            words = [meta.channels[number].name or ""] if number < len(meta.channels) else []
            if self.is_by_channel:
                words.append("{:.5g} to {:.5g}".format(*self.limits[number]))
            if text := "  ".join(words).strip():
                draw_tag(draw, (left + 3, top + 1), text, "black", width)
        if (across := meta.spacing.get("W")) and across.unit:
            draw_scale_bar(draw, frames[0], abs(across.step) * sample.extent[1], across.unit)
        return panel
