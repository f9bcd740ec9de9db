"""The windows that could have given a size, and the ways to spell them as settings."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ...base.notation import Padding
from ...planning.settings import WindowSpec
from ...planning.windows import Windows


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


# In the order of the search, which ends with the first that holds a match.
RANGES = (
    Range(4, 4, 2),
    Range(129, 0, 1, centred=True),
    Range(5, 5, 3),
    Range(8, 8, 4, only_common=True),
    Range(16, 8, 2, only_common=True),
)


def oddness(w: Windows) -> float:
    """How unusual a window is. The plainest explanation is the likeliest."""
    centred = w.before in ((w.span - 1) // 2, w.span // 2)
    padding = 0 if not w.before else 2 if centred else 5
    return (
        w.kernel / 16
        + (w.stride != w.kernel) / 2
        + 2 * (w.stride > w.span)
        + 3 * (w.dilation - 1)
        + padding
        + (w.after > w.before)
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


def axis_candidates(length: int, count: int, scope: Range) -> list[Windows]:
    """The windows within a range that turn `length` cells into `count`, the plainest first."""
    found: list[Windows] = []
    if scope.centred:
        near = {
            max(length // count, 1),
            -(-length // count),
            max(length // count - 1, 1),
            length // max(count - 1, 1),
            1,
            2,
        }
        for s in near - {0}:
            for k in {
                *range(1, scope.kernel + 1),
                s,
                s + 1,
                2 * s - 1,
                2 * s,
                2 * s + 1,
                max(length - (count - 1) * s, 1),
            }:
                same = max((count - 1) * s + k - length, 0)
                pads = {0, k // 2, (k - 1) // 2, *([same // 2, same - same // 2] if same < k else [])}
                found += _placed(length, count, k, s, 1, pads if k <= 2 * length + 1 else ())
    else:
        for k, s, d in itertools.product(*(range(1, top + 1) for top in (scope.kernel, scope.stride, scope.dilation))):
            if k > 1 or d == 1:
                found += _placed(length, count, k, s, d, range(max(d * (k - 1) // 2, k) + 2))
    return sorted(found, key=oddness)


def specs_for(windows: Sequence[Windows]) -> list[WindowSpec]:
    """The settings that place these windows, the plainest first."""
    kernel, stride, dilation = zip(*((w.kernel, w.stride, w.dilation) for w in windows), strict=True)
    return [
        WindowSpec(kernel, stride, dilation if max(dilation) > 1 else None, padding, ceil)
        for padding, ceil in _spellings(windows)
    ]


def _spellings(windows: Sequence[Windows]) -> Iterator[tuple[Padding | None, bool]]:
    """Each padding and ceil mode that places these windows in some dialect, the plainest first."""

    def places(w: Windows, padding: tuple[int, int] | str, ceil: bool) -> bool:
        options = (
            Windows.sliding(w.length, w.kernel, w.stride, w.dilation, padding, ceil, keep) for keep in (False, True)
        )
        return any((option.count, option.before) == (w.count, w.before) for option in options)

    even = tuple((w.before, w.before) for w in windows)
    plain: list[tuple[Padding, bool]] = [(even, False), ("same", False), (even, True), ("same-lower", False)]
    for padding, ceil in plain:
        if all(places(w, padding if isinstance(padding, str) else padding[i], ceil) for i, w in enumerate(windows)):
            yield padding if isinstance(padding, str) or any(map(any, padding)) else None, ceil
    for ceil in (False, True):
        afters = [range(max(w.after - w.stride + 1, 0), w.after + 1) if ceil else [w.after] for w in windows]
        sides = [
            [(w.before, n) for n in some if places(w, (w.before, n), ceil)]
            for w, some in zip(windows, afters, strict=True)
        ]
        yield from ((pads, ceil) for pads in itertools.islice(itertools.product(*sides), 64) if pads != even)
