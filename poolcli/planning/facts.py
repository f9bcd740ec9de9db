"""What a plan tells the user, as JSON and in words. Boxes, pyramids and zones have theirs beside their settings."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from ..base.errors import counted
from ..base.notation import Pads, Shape, Sizes, show_padding, show_shape
from ..base.serial import Inlining, inline, optional
from .operations import AVG, SUM

Row = tuple[str, str]  # A heading and its text.

_LISTED = {"period", "cycle", "grid"}  # The rules whose windows have their edges from an axis.


def array_words(shape: Shape, dtype: str | None, layout: str) -> str:
    return " ".join(filter(None, [show_shape(shape), dtype, layout and f"({layout})"]))


@dataclass(frozen=True, kw_only=True, init=False, repr=False, eq=False)
class Facts(Inlining, ABC):
    """What every kind of job reports. A bare shape has no dtype."""

    op: str
    like: str | None
    layout: str
    layout_source: str
    dtype: str | None
    input_shape: Shape
    output_layout: str
    output_dtype: str | None
    output_shape: Shape
    defaults: str | None = optional()  # The row that gave them: tensor, measurement, map, or a framework.
    rules: dict[str, float | str] = inline()  # Whatever else changes the values, by the name of its flag.

    def input_words(self) -> str:
        return array_words(self.input_shape, self.dtype, self.layout)

    def output_words(self) -> str:
        return array_words(self.output_shape, self.output_dtype, self.output_layout)

    @abstractmethod
    def phrases(self) -> list[str]:
        """What is done, such as `max 3x3 over HW` and `stride 2x2`."""

    def detail_rows(self) -> list[Row]:
        """The rows of the report that only this kind of job has."""
        return []

    def remarks(self) -> list[str]:
        """Whatever is unusual enough for one line of a batch."""
        return []


@dataclass(frozen=True, kw_only=True)
class WindowFacts(Facts):
    """Each sequence has an entry per pooled axis. Uneven adaptive windows have no kernel and stride."""

    axes: str
    kernel: Sizes | None
    stride: Sizes | None
    dilation: Sizes
    padding: Pads
    pad_mode: str
    ceil: bool
    dropped: Sequence[int]

    def phrases(self) -> list[str]:
        if self.kernel is None or self.stride is None:
            is_listed = self.rules.keys() & _LISTED
            return [f"{'' if is_listed else 'adaptive '}{self.op} over {self.axes}"]
        phrases = [f"{self.op} {show_shape(self.kernel)} over {self.axes}", f"stride {show_shape(self.stride)}"]
        if max(self.dilation) > 1:
            phrases.append(f"dilation {show_shape(self.dilation)}")
        if self.ceil:
            phrases.append("ceil")
        return phrases

    def padding_words(self) -> str:
        if not any(map(any, self.padding)):
            return "none"
        pads = zip(self.axes, self.padding, strict=True)
        sides = ", ".join(f"{axis} {before}:{after}" for axis, (before, after) in pads)
        return f"{sides} (before:after), {'holds zeros' if self.pad_mode == 'zero' else 'ignored'}"

    def dropped_words(self) -> str:
        dropped = [f"{counted(n, 'cell')} of {axis}" for axis, n in zip(self.axes, self.dropped, strict=True) if n]
        return f"the last {' and '.join(dropped)}" if dropped else "none"

    def detail_rows(self) -> list[Row]:
        rows = [("padding", self.padding_words()), ("dropped", self.dropped_words())]
        may_share_cells = self.kernel is None and not self.rules.keys() & {"split_cells", *_LISTED}
        if may_share_cells and self.op in (AVG.name, SUM.name) and not self.like:
            rows.append(("overlap", "a cell that windows share counts whole in each; --split-cells divides it"))
        return rows

    def remarks(self) -> list[str]:
        remarks = []
        if any(map(any, self.padding)):
            remarks.append(f"padding {show_padding(self.padding)}")
        if any(self.dropped):
            remarks.append(f"dropped {self.dropped_words()}")
        return remarks
