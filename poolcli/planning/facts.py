"""The shape report: what a plan tells the user, on the terminal and as JSON."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..base.notation import Pads, Shape, Sizes
from ..base.serial import Inlining, inline, optional


@dataclass(frozen=True, kw_only=True)
class Facts(Inlining):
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


@dataclass(frozen=True, kw_only=True)
class RoiFacts(Facts):
    size: Sizes | None  # None if each crop has its own.
    method: str
    reduce: str
    spatial_scale: float
    sampling_ratio: int
    aligned: bool


@dataclass(frozen=True, kw_only=True)
class ZonalFacts(Facts):
    """The result is a table, with a column for each statistic."""

    stats: Sequence[str]


@dataclass(frozen=True)
class LevelFacts:
    shape: Sizes
    factors: Sizes  # How many cells of level 0 one of its cells covers, on each axis.


@dataclass(frozen=True, kw_only=True)
class PyramidFacts(Facts):
    levels: Sequence[LevelFacts]
