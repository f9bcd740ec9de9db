"""The windows along one axis, in the coordinates of the whole array."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from fractions import Fraction


class Horizontal(NamedTuple):
    """An axis along which a map lies."""

    axis: int
    pole: float = math.inf  # Where it passes a pole, in cells from its first edge.

    def holds(self, windows: "Windows") -> bool:
        """Whether the last window's centre lies on the earth, if it keeps in step with the others."""
        size, edge = windows.grid
        return edge + size * (windows.count - 0.5) <= self.pole + 1e-3


@dataclass(frozen=True, eq=False)  # Caches would otherwise hash all its edges for each block.
class Listed:
    """Windows side by side whose edges come from an axis: the periods of a calendar, or the cells of another grid."""

    edges: tuple[int, ...]  # In parts of a cell. They may lie beyond the axis.
    parts: int = 1  # Of each cell.
    coordinate: str | None = None  # The one that gets the centres and bounds.
    centres: tuple[float, ...] = ()
    bounds: tuple[tuple[float, float], ...] = ()
    is_cycle: bool = False  # Each window gathers like periods of many years.
    even: tuple[float, float] | None = None  # See Windows.grid.
    fullness: tuple[float, ...] = ()  # For each period, the share of its steps that the axis has.
    has_empty: bool = False  # Whether any window holds no cell. `Windows.between` works it out.


class Windows(NamedTuple):
    """`count` windows over `length` cells. The defaults describe an axis that is not pooled."""

    length: int
    count: int  # type: ignore[assignment]  # Hides tuple.count, which nothing needs.
    kernel: int = 1  # For adaptive windows, the widest.
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0
    adaptive: bool = False
    cell: "Fraction | None" = None  # The exact width of adaptive windows that split cells.
    stated_size: float | None = None  # What --resolution asks for, in cells. The windows have it but for rounding.
    listed: Listed | None = None

    @classmethod
    def sliding(
        cls,
        length: int,
        kernel: int,
        stride: int,
        dilation: int = 1,
        padding: tuple[int, int] | str = (0, 0),
        ceil: bool = False,
        keep_last: bool = False,
    ) -> "Windows":
        """Slide a kernel along an axis. The count is below 1 if it does not fit."""
        span = dilation * (kernel - 1) + 1
        if padding == "valid":
            before = after = 0
        elif isinstance(padding, str):
            total = max((-(-length // stride) - 1) * stride + span - length, 0)
            before = total // 2 if padding == "same" else total - total // 2
            after = total - before
        else:
            before, after = padding
        count = (length + before + after - span + (stride - 1 if ceil else 0)) // stride + 1
        if ceil and not keep_last and (count - 1) * stride - before >= length:
            count -= 1
        return cls(length, count, kernel, stride, dilation, before, after)

    @classmethod
    def fitted(cls, length: int, count: int) -> "Windows":
        """Adaptive windows. Where the count divides the length, they are plain sliding ones."""
        if length % count == 0:
            return cls(length, count, length // count, length // count)
        widest = -(-(length + count - math.gcd(length, count)) // count)
        return cls(length, count, widest, max(length // count, 1), adaptive=True)

    @classmethod
    def split(cls, length: int, cell: "Fraction") -> "Windows":
        """Windows of any width side by side. The last may be partial."""
        if cell.denominator == 1:
            return cls.sliding(length, int(cell), int(cell), ceil=True)
        return cls(length, math.ceil(length / cell), math.ceil(cell) + 1, max(int(cell), 1), adaptive=True, cell=cell)

    @classmethod
    def between(cls, length: int, listed: Listed) -> "Windows":
        count = len(listed.edges) - 1
        windows = cls(length, count, adaptive=True, listed=listed)
        widths = [len(windows.taps(index)) for index in range(count)]
        widest = max(widths)
        listed = replace(listed, has_empty=0 in widths)
        return windows._replace(kernel=max(widest, 1), stride=max(widest - (listed.parts > 1), 1), listed=listed)

    @property
    def parts(self) -> int:
        """Into how many parts a cell is cut, so that each window holds whole ones."""
        if self.listed:
            return self.listed.parts
        return self.cell.denominator if self.cell else 1

    @property
    def span(self) -> int:
        return self.dilation * (self.kernel - 1) + 1

    @property
    def is_padded(self) -> bool:
        return bool(self.before or self.after)

    def over_padding(self) -> "Windows":
        """The same windows, on an axis whose padding has become real cells."""
        return self._replace(length=self.before + self.length + self.after, before=0, after=0)

    @property
    def is_identity(self) -> bool:
        return self.kernel == self.stride == 1 and self.count == self.length and not (self.before or self.listed)

    def taps(self, index: int) -> range:
        """The positions under one window, those in the padding included."""
        if self.listed:
            edges, parts = self.listed.edges, self.listed.parts
            start = edges[index] // parts
            stop = -(-edges[index + 1] // parts) if edges[index + 1] > edges[index] else start
            return range(min(max(start, 0), self.length), min(max(stop, 0), self.length))
        if self.adaptive:
            width, unit = self.cell.as_integer_ratio() if self.cell else (self.length, self.count)
            return range(index * width // unit, min(-(-(index + 1) * width // unit), self.length))
        start = index * self.stride - self.before
        return range(start, start + self.span, self.dilation)

    def taps_within(self, index: int, low: int, high: int) -> range:
        taps = self.taps(index)
        skipped = max(-(-(low - taps.start) // taps.step), 0)
        return range(taps.start + skipped * taps.step, min(taps.stop, high), taps.step)

    def real_taps(self, index: int) -> range:
        return self.taps_within(index, 0, self.length)

    def reads(self, outputs: slice) -> slice:
        """The cells under a run of windows."""
        start = min(max(self.taps(outputs.start).start, 0), self.length)
        return slice(start, max(min(self.taps(outputs.stop - 1).stop, self.length), start))

    def reach(self, count: int) -> int:
        """The most cells that lie under `count` neighbouring windows."""
        if self.listed:
            return min(count * self.kernel, self.length)
        if self.adaptive:
            cells = math.ceil(count * self.cell) if self.cell else -(-count * self.length // self.count)
            return min(cells + 1, self.length)
        return min((count - 1) * self.stride + self.span, self.length)

    def counted(self, rule: str) -> tuple[int, int]:
        """The positions whose taps an average divides by: `real`, `padded`, or the whole `kernel`."""
        if rule == "real":
            return 0, self.length
        return -self.before, self.length + self.after + (self.overhang if rule == "kernel" else 0)

    @property
    def overhang(self) -> int:
        """How far ceil mode lets the last window reach past the padding."""
        return max(self.taps(self.count - 1).stop - self.length - self.after, 0)

    @property
    def may_be_empty(self) -> bool:
        """False if every window surely holds a real cell."""
        if self.listed:
            return self.listed.has_empty
        ends = self.real_taps(0), self.real_taps(self.count - 1)
        return not all(ends) or self.dilation > self.length

    @property
    def dropped(self) -> int:
        """Trailing cells that no window reads."""
        if self.adaptive:
            return self.taps(0).start + self.length - self.taps(self.count - 1).stop
        last = min(self.count - 1, (self.length - 1 + self.before) // self.stride)
        # With dilation, an earlier window can reach further than the last one's real taps.
        candidates = (self.real_taps(i) for i in range(last, max(last - min(self.dilation, 4096) - 1, -1), -1))
        return self.length - 1 - max((taps[-1] for taps in candidates if taps), default=-1)

    @property
    def grid(self) -> tuple[float, float]:
        """Where the result lies, in input cells: the size of its cells and the edge of the first."""
        if self.listed:
            first, last = (self.listed.edges[end] / self.listed.parts for end in (0, -1))
            return self.listed.even or ((last - first) / self.count, first)
        if self.stated_size:
            return self.stated_size, 0.0
        if self.adaptive:
            return float(self.cell or self.length / self.count), 0.0
        return self.stride, (self.span - self.stride) / 2 - self.before
