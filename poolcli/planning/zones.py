"""The settings and facts of `zonal`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..base.errors import UsageError, counted
from ..base.notation import choice, integer, positive
from . import layout as layouts
from .facts import Facts
from .fields import one_of, parse_fields, setting, share_of
from .operations import (
    ALIASES,
    ALL_OPERATIONS,
    AVG,
    COUNT,
    LP,
    MAX,
    MIN,
    PERCENTILE,
    STD,
    Operation,
    Weighing,
)
from .options import NAN_RULES, nodata_value, weights_name

SHARE_PREFIX = "share_"  # With the number of a class, it names that column of `shares`.


class Statistic(NamedTuple):
    name: str  # That of its column.
    op: Operation
    percent: float | None = None


def _statistic(what: str, word: str) -> Statistic:
    if found := re.fullmatch(r"p([\d.]+)", word):
        return Statistic(word, PERCENTILE, share_of(100)(what, found[1]))
    op = ALL_OPERATIONS[choice(what, word, tuple(ALL_OPERATIONS), ALIASES)]
    return Statistic(op.name, op)


def _statistics(what: str, value: Any) -> tuple[Statistic, ...]:
    words = value.split(",") if isinstance(value, str) else value
    return tuple(dict.fromkeys(_statistic(what, str(word).strip().lower()) for word in words))


def _background(what: str, value: Any) -> int | str:
    return "none" if str(value).lower() == "none" else integer(what, value)


@dataclass(frozen=True)
class ZonalSettings:
    stats: tuple[Statistic, ...] = setting(
        _statistics, tuple(Statistic(op.name, op) for op in (COUNT, AVG, STD, MIN, MAX))
    )
    background: int | str = setting(_background, 0)
    percent: float | None = setting(share_of(100))
    norm: float = setting(lambda what, value: positive(what, value, finite=False), 2)
    nodata: float | str | None = setting(nodata_value)
    nan: str | None = setting(one_of(NAN_RULES))
    layout: str | None = setting(layouts.parse)
    axes: str | None = setting(lambda flag, value: str(value))  # Those that are merged, as `Settings` takes them.
    weights: str | None = setting(weights_name)
    counts_alike: bool = False  # The call says `--weights none`.
    turn: float | None = None  # A full circle, for a field of directions.

    @classmethod
    def parse(cls, **given: object) -> "ZonalSettings":
        settings = cls(counts_alike=given.get("weights") == "none", **parse_fields(cls, given))
        if not settings.stats:
            raise UsageError("--stats names no statistic", "give some, as in count,avg")
        needs_percent = any(statistic.op is PERCENTILE and statistic.percent is None for statistic in settings.stats)
        if needs_percent and settings.percent is None:
            raise UsageError("percentile needs --percent", "or write the number into --stats, as in p95")
        if settings.weights == "area" and settings.takes_only_masks:
            raise UsageError(f"--weights area is not for {settings.takes_only_masks}", "leave one of the two out")
        if settings.percent is not None and not needs_percent:
            raise UsageError("--percent is for percentile", "add it to --stats")
        if settings.norm != cls.norm and not settings.has(LP):
            raise UsageError("--norm is for lp", "add it to --stats")
        return settings

    def has(self, op: Operation) -> bool:
        return any(statistic.op is op for statistic in self.stats)

    @property
    def takes_only_masks(self) -> Operation | None:
        """A statistic that has no use for weights but 0 and 1. Beside a mean, the extremes show its range."""
        operations = [statistic.op for statistic in self.stats]
        has_mean = any(op.weighing.multiplies for op in operations)
        return next(
            (op for op in operations if op.weighing is Weighing.ONLY_MASKS and not (op.is_extreme and has_mean)), None
        )

    @property
    def counts_by_size(self) -> bool:
        return not self.counts_alike and any(statistic.op.weighing is Weighing.BY_SIZE for statistic in self.stats)

    @property
    def needs_histogram(self) -> bool:
        return any(not statistic.op.mergeable for statistic in self.stats)


@dataclass(frozen=True, kw_only=True)
class ZonalFacts(Facts):
    """The result is a table, with a column for each statistic."""

    stats: Sequence[str]

    def output_words(self) -> str:
        rows = self.output_shape[0]
        return "a table" if rows is None else counted(rows, "row")

    def phrases(self) -> list[str]:
        return [f"{', '.join(self.stats)} of each label"]
