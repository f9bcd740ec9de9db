"""Which cells of a model's input, along one of its axes, each cell of a later value depends on.

One width is not enough: branches that join may be shifted against each other, and after upsampling, neighbouring
cells have fields of different widths. As in a chain, a field includes the padding, so it can exceed the input.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import NamedTuple

Span = tuple[int, int]  # The first and the last cell.
_LONGEST_PERIOD = 2**16
_MOST_STRIDES = 64
_IRREGULAR = "it places its cells too irregularly"


class Untraceable(Exception):
    """A node does something to an axis that cannot be followed. The message says what."""


def plain_number(stride: Fraction) -> float:
    """A stride for an answer, which is an int if it is whole."""
    return int(stride) if stride.denominator == 1 else float(stride)


def _hull(spans: Sequence[Span]) -> Span:
    return min(first for first, _ in spans), max(last for _, last in spans)


class _Track(NamedTuple):
    """The spans of the first few cells, which repeat from there on. At a stride of 0 all cells have the same."""

    stride: Fraction
    spans: tuple[Span, ...]

    def span(self, cell: int) -> Span:
        repeats, phase = divmod(cell, len(self.spans))
        shift = repeats * len(self.spans) * self.stride.numerator // self.stride.denominator
        first, last = self.spans[phase]
        return first + shift, last + shift

    def resampled(self, step: Fraction, taps: Callable[[int], Span]) -> "_Track":
        period = (step / len(self.spans)).denominator if self.stride else 1
        if period > _LONGEST_PERIOD:
            raise Untraceable(_IRREGULAR)
        spans = tuple(_hull([self.span(tap) for tap in taps(cell)]) for cell in range(period))
        return _Track(self.stride * step, spans)


def _period(tracks: Sequence[_Track]) -> int:
    period = math.lcm(*(len(track.spans) for track in tracks))
    return min(period, _LONGEST_PERIOD + 1)


def _one_for_each_stride(tracks: Sequence[_Track]) -> tuple[_Track, ...]:
    strides = sorted({track.stride for track in tracks})
    merged = []
    for stride in strides:
        alike = [track for track in tracks if track.stride == stride]
        period = _period(alike)
        if period > _LONGEST_PERIOD or len(strides) > _MOST_STRIDES:
            raise Untraceable(_IRREGULAR)
        merged.append(_Track(stride, tuple(_hull([track.span(cell) for track in alike]) for cell in range(period))))
    return tuple(merged)


@dataclass(frozen=True)
class Reach:
    axis: int | None  # Where the input's axis lies in this value. None once it is pooled to one cell and dropped.
    length: int
    stride: Fraction = Fraction(1)
    tracks: tuple[_Track, ...] = (_Track(Fraction(1), ((0, 0),)),)  # One for each stride that the branches have.
    is_global: bool = False  # A node on the way has combined all cells of the axis.
    flat_step: int | None = None  # While it is flattened with other axes, how far apart its cells lie there.

    @property
    def field(self) -> int:
        """The width of the widest span."""
        period = _period(self.tracks)
        cells = list(range(period))
        if len(self.tracks) > 1:  # They drift apart, so the widest is at one of the ends.
            cells = [*range(self.length)[:period], *range(self.length)[-period:]]
        spans = (_hull([track.span(cell) for track in self.tracks]) for cell in cells)
        return max(last - first + 1 for first, last in spans)

    def resampled(self, length: int, step: Fraction | int, taps: Callable[[int], Span]) -> "Reach":
        """The reach of `length` new cells that lie `step` cells apart, and each read the cells that `taps` gives."""
        if self.flat_step:
            raise Untraceable("it moves along an axis that was flattened")
        tracks = [track.resampled(Fraction(step), taps) for track in self.tracks]
        return replace(self, length=length, stride=self.stride * step, tracks=_one_for_each_stride(tracks))

    def pooled(self) -> "Reach":
        """The reach of one cell that is made from all."""
        whole = replace(self, is_global=True, flat_step=None)
        return whole.resampled(1, self.length, lambda _: (0, self.length - 1))

    def repeated(self, length: int) -> "Reach":
        """The reach of copies of the only cell."""
        return self.resampled(length, 0, lambda _: (0, 0))

    def normalized(self) -> "Reach":
        """The reach of cells that keep their places, but depend on all others."""
        shared = self.pooled().repeated(self.length)
        return replace(self, is_global=True, tracks=_one_for_each_stride([*self.tracks, *shared.tracks]))


def joined(reaches: Sequence[Reach]) -> Reach:
    """The reach of cells that are made from those at the same place in several values."""
    placed = [reach for reach in reaches if reach.axis is not None]
    first = (placed or reaches)[0]
    if len({(reach.axis, reach.length, reach.flat_step) for reach in placed}) > 1:
        raise Untraceable("it joins values whose cells lie in different orders")
    if placed:
        reaches = [reach.repeated(first.length) if reach.axis is None else reach for reach in reaches]
    tracks = _one_for_each_stride([track for reach in reaches for track in reach.tracks])
    # Where a branch was resized to fit another, the plainer stride is that of the other.
    strides = [reach.stride for reach in reaches if reach.stride]
    stride = min(strides, key=lambda stride: stride.denominator, default=Fraction(0))
    return replace(first, stride=stride, tracks=tracks, is_global=any(reach.is_global for reach in reaches))
