"""The windows that could have given a size, and the ways to spell them as settings."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ...base.notation import Padding
from ...planning.settings import WindowSpec
from ...planning.windows import Windows

_MOST_UNEVEN_PADDINGS = 64


class Range(NamedTuple):
    """Part of the search. A `centred` one tries only no padding and half the kernel, at any stride."""

    kernel: int
    stride: int
    dilation: int
    centred: bool = False
    only_common: bool = False  # Only for max and avg.

    def __str__(self) -> str:
        if self.centred:
            return f"kernels up to {self.kernel}, or that tile the input, unpadded or centred at any stride"
        sizes = f"kernels up to {self.kernel}, strides up to {self.stride} and dilations up to {self.dilation}"
        return f"{sizes}, with any padding" + (" (max and avg)" if self.only_common else "")

    def lies_within(self, other: "Range") -> bool:
        """Whether another range, which is searched for every operation, has all of these windows and more."""
        if self == other or self.centred or other.centred or other.only_common:
            return False
        return self.kernel <= other.kernel and self.stride <= other.stride and self.dilation <= other.dilation


# In the order of the search, which ends with the first that holds a match.
RANGES = (
    Range(4, 4, 2),
    Range(129, 0, 1, centred=True),
    Range(5, 5, 3),
    Range(8, 8, 4, only_common=True),
    Range(16, 8, 2, only_common=True),
)


def oddness(window: Windows) -> float:
    """How unusual a window is. The plainest explanation is the likeliest."""
    centred = window.before in ((window.span - 1) // 2, window.span // 2)
    padding = 0
    if window.before:
        padding = 2 if centred else 5
    return (
        window.kernel / 16
        + (window.stride != window.kernel) / 2
        + 2 * (window.stride > window.span)
        + 3 * (window.dilation - 1)
        + padding
        + (window.after > window.before)
    )


def _placed(
    length: int, count: int, kernel: int, stride: int, dilation: int, befores: Iterable[int]
) -> Iterator[Windows]:
    span = dilation * (kernel - 1) + 1
    for before in befores:
        needed = (count - 1) * stride + span - length - before
        # `needed` is the padding at the end. No further window may fit, and ceil mode allows almost a stride more.
        if -stride < needed < max(span, kernel + 1) + stride:
            yield Windows(length, count, kernel, stride, dilation, before, max(needed, 0))


def _centred_candidates(length: int, count: int, largest_kernel: int) -> Iterator[Windows]:
    ratio = length // count
    strides = {max(ratio, 1), -(-length // count), max(ratio - 1, 1), length // max(count - 1, 1), 1, 2}
    for stride in strides - {0}:
        last_start = (count - 1) * stride
        tiling_kernels = (stride, stride + 1, 2 * stride - 1, 2 * stride, 2 * stride + 1, max(length - last_start, 1))
        for kernel in {*range(1, largest_kernel + 1), *tiling_kernels}:
            if kernel > 2 * length + 1:
                continue
            befores = {0, kernel // 2, (kernel - 1) // 2}
            same_padding = max(last_start + kernel - length, 0)
            if same_padding < kernel:
                befores.update((same_padding // 2, same_padding - same_padding // 2))
            yield from _placed(length, count, kernel, stride, 1, befores)


def _padded_candidates(length: int, count: int, scope: Range) -> Iterator[Windows]:
    choices = (range(1, largest + 1) for largest in (scope.kernel, scope.stride, scope.dilation))
    for kernel, stride, dilation in itertools.product(*choices):
        if kernel > 1 or dilation == 1:
            befores = range(max(dilation * (kernel - 1) // 2, kernel) + 2)
            yield from _placed(length, count, kernel, stride, dilation, befores)


def axis_candidates(length: int, count: int, scope: Range) -> list[Windows]:
    """The windows within a range that turn `length` cells into `count`, the plainest first."""
    if scope.centred:
        return sorted(_centred_candidates(length, count, scope.kernel), key=oddness)
    return sorted(_padded_candidates(length, count, scope), key=oddness)


def specs_for(windows: Sequence[Windows]) -> list[WindowSpec]:
    """The settings that place these windows, the plainest first."""
    kernel = tuple(window.kernel for window in windows)
    stride = tuple(window.stride for window in windows)
    dilation = tuple(window.dilation for window in windows)
    return [
        WindowSpec(kernel, stride, dilation if max(dilation) > 1 else None, padding, ceil)
        for padding, ceil in _spellings(windows)
    ]


def _places(window: Windows, padding: tuple[int, int] | str, ceil: bool) -> bool:
    """Whether a padding and a ceil mode give these windows, under either rule for the last one."""
    for keeps_last in (False, True):
        placed = Windows.sliding(
            window.length, window.kernel, window.stride, window.dilation, padding, ceil, keeps_last
        )
        if (placed.count, placed.before) == (window.count, window.before):
            return True
    return False


def _uneven_paddings(window: Windows, ceil: bool) -> list[tuple[int, int]]:
    least_after = max(window.after - window.stride + 1, 0) if ceil else window.after
    paddings = [(window.before, after) for after in range(least_after, window.after + 1)]
    return [padding for padding in paddings if _places(window, padding, ceil)]


def _spellings(windows: Sequence[Windows]) -> Iterator[tuple[Padding | None, bool]]:
    """Each padding and ceil mode that places these windows in some dialect, the plainest first."""
    even = tuple((window.before, window.before) for window in windows)
    plain: list[tuple[Padding, bool]] = [(even, False), ("same", False), (even, True), ("same-lower", False)]
    for padding, ceil in plain:
        if isinstance(padding, str):
            if all(_places(window, padding, ceil) for window in windows):
                yield padding, ceil
        elif all(_places(window, sides, ceil) for window, sides in zip(windows, padding, strict=True)):
            yield (padding if any(map(any, padding)) else None), ceil
    for ceil in (False, True):
        paddings = itertools.product(*(_uneven_paddings(window, ceil) for window in windows))
        for padding in itertools.islice(paddings, _MOST_UNEVEN_PADDINGS):
            if padding != even:
                yield padding, ceil
