"""The windows of a time axis that follow its calendar."""

from collections.abc import Iterator
from datetime import timedelta
from typing import Any, NamedTuple

import numpy as np

from ...base.errors import PoolError, counted
from ...formats.description import Coordinate
from ...formats.header import Array, Header
from ...formats.libraries import optional
from ...formats.meaning import cf
from ...planning.layout import letters_for
from ...planning.settings import Settings
from ...planning.windows import Listed, Windows

_MONTHS = {"month": 1, "season": 3, "year": 12}
_LONGEST_MONTH = 31 / 28  # Over the shortest. Steps that differ by no more count as regular.
_NOISE = 1e-6  # Of a step.
_MOST_PERIODS = 10**7


class Periods(NamedTuple):
    axis: int
    windows: Windows
    order: list[int] | None  # Under --cycle, the steps as the windows take them, if that is not how they lie.
    notes: tuple[str, ...]


class _Calendar(NamedTuple):
    unit: str
    name: str

    def date(self, number: float | Array) -> Any:
        return optional("cftime", "a period of the calendar").num2date(number, self.unit, self.name)

    def numbers(self, dates: list[Any]) -> Array:
        return np.array(optional("cftime", "a period of the calendar").date2num(dates, self.unit, self.name), float)


def _start_of(date: Any, word: str) -> Any:
    start = date.replace(minute=0, second=0, microsecond=0)
    if word not in _MONTHS:
        return start if word == "hour" else start.replace(hour=0)
    months_in = {"month": 0, "season": date.month % 3, "year": date.month - 1}[word]
    return _months_later(start.replace(hour=0, day=1), -months_in)


def _months_later(date: Any, months: int) -> Any:
    years, month = divmod(date.month - 1 + months, 12)
    return date.replace(year=date.year + years, month=month + 1)


def _starts(first: Any, last: Any, word: str) -> Iterator[Any]:
    """Those of all periods from the first date to the last, and of one more."""
    if word not in _MONTHS and (last - first) / timedelta(**{f"{word}s": 1}) > _MOST_PERIODS:
        raise PoolError(f"the series spans more than {_MOST_PERIODS:,} {word}s")
    start = _start_of(first, word)
    while start <= last:
        yield start
        start = _months_later(start, _MONTHS[word]) if word in _MONTHS else start + timedelta(**{f"{word}s": 1})
    yield start


def _time_of(header: Header, settings: Settings) -> Coordinate | None:
    """The dates of the axis that the call names. In a dataset, a variable may lack that axis."""
    assert settings.period
    name, word = settings.period
    names = list(header.meta.axis_names or ())
    letters = header.axes or letters_for(names, needs_plane=False) or ""
    axis = names.index(name) if name in names else letters.find(name.upper()) if len(name) == 1 else -1
    if axis < 0:
        return None
    dated = [c for c in header.meta.coordinates if c.axes == (axis,) and " since " in str(c.attributes.get(cf.UNIT))]
    if not dated:
        raise PoolError(f"the axis {name} has no dates, so it has no {word}s", "give a number of cells")
    return min(dated, key=lambda coordinate: coordinate.name != names[axis])


def _moments(time: Coordinate, calendar: _Calendar) -> Array:
    """A step lies in the middle of its bounds, since some models stamp it with its end."""
    bounds = time.bounds
    if not (bounds and bounds.key == "bounds" and bounds.values.shape[1:] == (2,)):
        return time.values.astype(np.float64)
    middles: Array = bounds.values.astype(np.float64).mean(axis=1)
    unit = str(bounds.attributes.get(cf.UNIT, calendar.unit))
    if unit == calendar.unit or " since " not in unit:
        return middles
    return calendar.numbers(list(calendar._replace(unit=unit).date(middles)))


def _steps(moments: Array) -> tuple[float, float]:
    """The usual step, and the longest that is still regular."""
    steps = np.diff(moments)
    if not steps.size:
        return np.inf, np.inf
    usual = float(np.sort(steps)[(len(steps) - 1) // 2])
    regular = steps[steps <= usual * _LONGEST_MONTH * (1 + _NOISE)]
    return float(regular.mean()), float(regular.max())


def periods_of(header: Header, settings: Settings) -> Periods | None:
    time = _time_of(header, settings)
    if time is None or not time.values.size:
        return None
    assert settings.period
    word = settings.period.word
    calendar = _Calendar(str(time.attributes[cf.UNIT]), str(time.attributes.get("calendar", "standard")).lower())
    stored = _moments(time, calendar)
    by_date = np.argsort(stored, kind="stable")
    moments = stored[by_date]
    if not (np.diff(moments if settings.cycle else stored) > 0).all() or not np.isfinite(moments).all():
        raise PoolError(
            f"the dates of {time.name} are doubled, missing or out of order", "sort them, as with cdo sorttimestamp"
        )
    try:
        starts = list(_starts(calendar.date(moments[0]), calendar.date(moments[-1]), word))
        limits = calendar.numbers(starts)
    except (ValueError, OverflowError) as error:
        raise PoolError(f"the dates of {time.name} cannot be read: {error}") from None

    usual, longest = _steps(moments)
    edges = np.searchsorted(moments, limits - _NOISE * min(usual, limits[1] - limits[0]))
    kept = np.flatnonzero(np.diff(edges)).tolist()
    # A period is whole unless one more step would have had room in it.
    partial = {kept[0]} if moments[0] - longest * (1 - _NOISE) >= limits[kept[0]] else set()
    partial |= {kept[-1]} if moments[-1] + longest * (1 + _NOISE) < limits[kept[-1] + 1] else set()
    notes: tuple[str, ...] = ()
    if partial and not settings.ceil:
        kept = [period for period in kept if period not in partial]
        if not kept:
            raise PoolError(f"the series covers no whole {word}", "--ceil keeps a partial one")
        dates = " and ".join(str(starts[period])[: 16 if word == "hour" else 10] for period in sorted(partial))
        notes = (f"{counted(len(partial), f'partial {word}')} dropped, from {dates}; --ceil keeps such ones",)

    groups = _like_periods(kept, starts, word) if settings.cycle else [[period] for period in kept]
    sizes = [sum(edges[period + 1] - edges[period] for period in group) for group in groups]
    room = np.maximum(np.rint(np.diff(limits) / usual), np.diff(edges))
    centres = (limits[:-1] + limits[1:]) / 2
    listed = Listed(
        edges=tuple(np.cumsum([0 if settings.cycle else edges[kept[0]], *sizes]).tolist()),
        coordinate=time.name,
        centres=tuple(
            _in_one_cycle(groups, starts, centres - limits[:-1], calendar, word)
            if settings.cycle
            else centres[kept].tolist()
        ),
        bounds=tuple((float(limits[group[0]]), float(limits[group[-1] + 1])) for group in groups),
        is_cycle=settings.cycle,
        fullness=tuple(float(size / room[group].sum()) for size, group in zip(sizes, groups, strict=True)),
    )
    order = None
    if settings.cycle:
        periods = [*(period for group in groups for period in group), *sorted(partial - set(kept))]
        order = np.concatenate([by_date[edges[period] : edges[period + 1]] for period in periods]).tolist()
    return Periods(time.axes[0], Windows.between(len(moments), listed), order, notes)


def _like_periods(periods: list[int], starts: list[Any], word: str) -> list[list[int]]:
    """In the calendar's order, in which winter is the first season. Hours are those of the day."""
    groups: dict[tuple[int, ...], list[int]] = {}
    for period in periods:
        start = starts[period]
        key = (start.hour,) if word == "hour" else (start.month % 12,) if word == "season" else (start.month, start.day)
        groups.setdefault(key, []).append(period)
    return [groups[key] for key in sorted(groups)]


def _in_one_cycle(
    groups: list[list[int]], starts: list[Any], halves: Array, calendar: _Calendar, word: str
) -> list[float]:
    """The middle of each kind of period within one year or day, so that they rise. That year has all their days."""
    firsts = [starts[group[0]] for group in groups]
    model = next((start for start in firsts if (start.month, start.day) == (2, 29)), min(firsts))
    if word == "hour":
        dates = [model.replace(hour=start.hour) for start in firsts]
    else:
        year = model.year + (word == "season" and model.month == 12)
        dates = [start.replace(year=year - (word == "season" and start.month == 12)) for start in firsts]
    return [float(number + halves[group[0]]) for number, group in zip(calendar.numbers(dates), groups, strict=True)]
