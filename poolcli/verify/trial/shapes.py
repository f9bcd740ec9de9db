"""The conditions under which kernels take another path, and shapes that meet every pair of them.

A *map* is the lengths of the pooled axes. Conditions are read off a shape's windows, so pairs that the layer rules out
are never sought. To add one, yield its words from a function here.
"""

import itertools
import math
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from ...base.errors import PoolError
from ...planning import layout as layouts
from ...planning.plan import Plan
from ...planning.planner import make_plan
from ...planning.settings import Settings
from ...planning.windows import Windows
from .covering import covering, pairs

_AROUND_VECTORS = (1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 129, 257)
_CHANNELS = (*_AROUND_VECTORS, 48, 128, 256, 260, 272, 287, 320)  # Those beyond 8 bits divide in every way too.
_SWEPT = 64  # The edges of adaptive windows round anew at each length, so all up to this are tried.
_ROWS = (1, 3, 4, 33, 257)
_MOST_CELLS = 1 << 19
_MOST_CELLS_FOR_HUGE_WINDOWS = 1 << 22
_CELLS_WORTH_A_RUN = 1 << 14  # So many cells cost about as much as one more start of the program.
_LARGE_WINDOWS = "large windows"


class Shape(NamedTuple):
    sizes: tuple[int, ...]
    conditions: frozenset[str] = frozenset()
    corners: frozenset[str] = frozenset()  # Conditions that leave so few cells that they hide what the others do.
    counts: frozenset[str] = frozenset()  # Exact numbers, as of its channels. Each is tried, but not in pairs.
    purpose: str = ""

    @property
    def shown(self) -> frozenset[str]:
        """The conditions of which a fault would show."""
        return self.corners or self.conditions

    def goals(self) -> set[Hashable]:
        if self.corners:
            return set(itertools.product(self.corners, self.corners | self.conditions))
        return pairs(self.conditions) | self.counts

    def cost(self) -> float:
        return 1 + math.prod(self.sizes) / _CELLS_WORTH_A_RUN


class HardShapes(NamedTuple):
    for_pairs: list[Shape]  # They meet every pair of conditions.
    for_values: list[Shape]  # They meet every condition, so each kind of values is tried on all of them.
    for_long_sums: list[Shape]  # They do the same, with large windows.


def _among_vectors(count: int, things: str) -> Iterator[str]:
    """How a loop over so many things divides into vectors and a tail."""
    if count == 1:
        yield f"no loop over {things}"
    elif count < 4:
        yield f"{things} fill no vector"
    elif count % 4 == 0:
        yield f"{things} fill vectors of {max(width for width in (4, 16, 64) if count % width == 0)}"
    elif count > 16:
        yield f"{things} leave a {'long' if count % 16 > 8 else 'short'} tail"
    if count > 256:
        yield f"{things} pass 8 bits"


def _of_axis(window: Windows, letter: str) -> Iterator[str]:
    yield f"{letter} is {'odd' if window.length % 2 else 'even'}"
    yield f"O{letter} is {'odd' if window.count % 2 else 'even'}"
    reach = window.taps(window.count - 1).stop - window.length
    if window.adaptive:
        yield f"{letter} has unequal windows"
    elif reach < 0:
        yield f"{letter} has cells left over"
    elif reach == 0:
        yield f"{letter} ends with a window"
    else:
        yield f"{letter} ends {'past' if window.overhang else 'in'} the padding"


def _columns(plan: Plan) -> int:
    """The length of the innermost loop: over the windows of a row, or over the columns of a fitted window."""
    last = plan.pooled_windows[-1]
    return last.kernel if plan.settings.size else last.count


def _counts(plan: Plan) -> Iterator[str]:
    if _columns(plan) in _AROUND_VECTORS:
        yield f"{_columns(plan)} columns"
    for window in plan.pooled_windows:
        if plan.settings.size and window.count > 1 and window.length <= _SWEPT:
            yield f"{window.length} cells in {window.count} windows"


def _of_map(plan: Plan) -> Iterator[str]:
    for axis in plan.pooled:
        yield from _of_axis(plan.windows[axis], plan.layout[axis])
    yield from _among_vectors(_columns(plan), "columns")
    lengths = [window.length for window in plan.pooled_windows]
    if len(lengths) > 1:
        if lengths[0] == lengths[-1]:
            yield "square"
        else:
            yield "tall" if lengths[0] > lengths[-1] else "wide"
        if lengths[0] > 256:
            yield "rows pass 8 bits"
    if min(lengths) >= 32:
        yield "a large map"
    if math.prod(lengths) > 2**16:
        yield "a map passes 16 bits"
    if plan.area >= 1024:
        yield _LARGE_WINDOWS


def _corners(plan: Plan) -> Iterator[str]:
    for window in plan.pooled_windows:
        if plan.settings.size:
            if window.length <= window.count:
                yield "an axis has no more cells than windows"
        elif window.length < window.span:
            yield "an axis is shorter than the window"
        elif window.count == 1 or window.length == window.span:
            yield "an axis holds just one window"


def _length_for(window: Windows, steps: int, is_fitted: bool) -> int:
    """The length that gives so many sliding windows, or so many cells in each fitted one."""
    if is_fitted:
        return window.count * steps
    return window.span - window.before - window.after + (steps - 1) * window.stride


def _lengths(roomy: Plan) -> Iterator[tuple[int, ...]]:
    """The maps to choose from, the smallest first."""
    windows = roomy.pooled_windows
    rank = len(windows)
    is_fitted = bool(roomy.settings.size)
    yield tuple(max(_length_for(window, 1, is_fitted), 1) for window in windows)
    yield tuple(_length_for(window, 1, True) if is_fitted else window.span for window in windows)
    for rows, columns in itertools.product(_ROWS, _AROUND_VECTORS):
        steps = [rows, *[min(rows, 4)] * (rank - 2), columns][-rank:]
        exact = [_length_for(window, count, is_fitted) for window, count in zip(windows, steps, strict=True)]
        # Any two neighbouring axes get every mix of a cell less, none and a cell more.
        for first, turn in itertools.product(range(3), repeat=2):
            yield tuple(max(length + (first + axis * turn) % 3 - 1, 1) for axis, length in enumerate(exact))
    for side in (33, math.ceil(2 ** (16 / rank)) + 5):
        yield (side,) * rank
    if is_fitted:
        for first in range(1, _SWEPT + 1, rank):
            yield tuple(range(first, first + rank))


def _sizes(roomy: Plan, lengths: Sequence[int], channels: int = 1, items: int = 1) -> tuple[int, ...]:
    pooled = dict(zip(roomy.pooled, lengths, strict=True))
    roles = layouts.roles(roomy.layout)
    return tuple(pooled.get(axis) or (channels if role in "CS" else items) for axis, role in enumerate(roles))


def _maps(roomy: Plan, most_cells: int) -> Iterator[Shape]:
    """The maps that the layer takes, with one channel and one item."""
    for lengths in dict.fromkeys(_lengths(roomy)):
        if math.prod(lengths) > most_cells:
            continue
        with suppress(PoolError):  # The framework refuses this size, or leaves one of its windows undefined.
            plan = make_plan(roomy.settings, _sizes(roomy, lengths), roomy.dtype)
            yield Shape(plan.shape, frozenset(_of_map(plan)), frozenset(_corners(plan)), frozenset(_counts(plan)))


def _filled(roomy: Plan, plain: Shape, channels: int, items: int) -> Shape:
    """A map with so many channels and items, as far as the layout has axes for them."""
    lengths = [plain.sizes[axis] for axis in roomy.pooled]
    sizes = _sizes(roomy, lengths, channels, items)
    conditions = {*_among_vectors(channels, "channels"), "a batch" if items > 1 else "one item"}
    if math.prod(sizes) > 2**16:
        conditions.add("offsets pass 16 bits")
    counts = {f"{channels} channels", f"{items} items"}
    words = sorted(plain.corners) or sorted(conditions - {"one item", "no loop over channels"})
    return Shape(sizes, plain.conditions | conditions, plain.corners, plain.counts | counts, ", ".join(words))


def _for_pairs(shapes: Sequence[Shape]) -> list[Shape]:
    return covering({shape: shape.goals() for shape in shapes}, Shape.cost)


def _for_each(shapes: Sequence[Shape]) -> list[Shape]:
    return covering({shape: shape.shown for shape in shapes}, Shape.cost)


def hard_shapes(settings: Settings, dtype: str) -> HardShapes:
    # The plan on a huge input shows the windows, whatever a smaller one would make of them.
    roomy = make_plan(settings, [2**20] * len(layouts.roles(settings.layout or "")), dtype)
    one_window = math.prod(window.count if settings.size else window.span for window in roomy.pooled_windows)
    most_cells = max(_MOST_CELLS, min(64 * one_window, _MOST_CELLS_FOR_HUGE_WINDOWS), one_window)
    maps = list(_maps(roomy, most_cells))
    if not maps:
        raise PoolError("no usual input suits these settings", "give one with --shape")
    other_roles = [role for axis, role in enumerate(layouts.roles(roomy.layout)) if axis not in roomy.pooled]
    channel_counts = _CHANNELS if any(role in "CS" for role in other_roles) else (1,)
    item_counts = (1, 2, 3) if any(role not in "CS" for role in other_roles) else (1,)
    # Channels and items go with any map, so a few are enough: those for the pairs, and the least with each condition.
    by_size = sorted(maps, key=Shape.cost, reverse=True)
    least = {condition: shape for shape in by_size for condition in shape.shown}
    few_maps = sorted({*_for_pairs(maps), *least.values()}, key=lambda shape: shape.sizes)
    mixes = itertools.product(few_maps, channel_counts, item_counts)
    shapes = [shape for shape in (_filled(roomy, *mix) for mix in mixes) if math.prod(shape.sizes) <= most_cells]
    smallest = maps[0]._replace(purpose="the smallest input")  # A fault that shows there is the easiest to follow.
    with_large_windows = [shape for shape in shapes if _LARGE_WINDOWS in shape.shown]
    return HardShapes(_for_pairs(shapes), [smallest, *_for_each(shapes)], _for_each(with_large_windows))
