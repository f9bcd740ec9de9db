"""The dates in the names of a stack's files."""

import re
from collections.abc import Sequence
from datetime import datetime, timedelta

from ...base.errors import PoolError

_YEAR = r"(?P<year>(?:19|20)\d\d)"
_DAY = rf"(?<!\d){_YEAR}(?P<dash>[-_./]?)(?P<month>\d\d)(?P=dash)(?P<day>\d\d)"
_CLOCK = r"(?P<hour>\d\d)(?:[-_:.h]?(?P<minute>\d\d)(?:[-_:.m]?(?P<second>\d\d))?)?(?!\d)"
_DAYS = re.compile(rf"{_DAY}(?!\d)")
_MAYBE_TIMES = re.compile(rf"{_DAY}[-_ .](?=\d\d[-_:.h]?\d\d){_CLOCK}")  # A counter can look like a time of day.
# The finest come first.
_SPELLINGS = (
    re.compile(rf"{_DAY}(?:T?|[-_ .](?=\d\d[-_:.h]\d\d)){_CLOCK}"),
    _MAYBE_TIMES,
    _DAYS,
    re.compile(rf"(?:(?<![A-Za-z])A|doy){_YEAR}(?P<ordinal>\d\d\d)(?:\.(?P<hour>\d\d)(?P<minute>\d\d))?(?!\d)"),
    re.compile(rf"(?<!\d){_YEAR}[-_.]?(?P<month>\d\d)(?![-_.]?\d)"),
)


def _date(match: re.Match[str]) -> datetime | None:
    parts = {key: int(text) for key, text in match.groupdict().items() if text and key != "dash"}
    clock = (parts.get("hour", 0), parts.get("minute", 0), parts.get("second", 0))
    try:
        date = datetime(parts["year"], parts.get("month", 1), parts.get("day", 1), *clock)
    except ValueError:
        return None
    date += timedelta(parts.get("ordinal", 1) - 1)
    return date if date.year == parts["year"] else None


def _varying(spelling: re.Pattern[str], names: Sequence[str]) -> list[datetime]:
    """The first date in which the names differ. A later one often tells when a file was processed."""
    by_name = [list(filter(None, map(_date, spelling.finditer(name)))) for name in names]
    return next((list(dates) for dates in zip(*by_name, strict=False) if len(set(dates)) > 1), [])


def dates_in(names: Sequence[str]) -> list[datetime]:
    """A date for each name, or none. A date that all names share dates no frame."""
    days = _varying(_DAYS, names)
    for spelling in _SPELLINGS:
        dates = _varying(spelling, names)
        if days and [date.date() for date in dates] != [day.date() for day in days]:
            continue
        if dates and (days or spelling is not _MAYBE_TIMES):
            return dates
    return []


def order(names: Sequence[str], dates: Sequence[datetime]) -> list[int]:
    """The places of the names in the order of their dates, of which none may occur twice."""
    places: dict[datetime, int] = {}
    for at, date in enumerate(dates):
        if places.setdefault(date, at) != at:
            raise PoolError(
                f"{names[places[date]]} and {names[at]} have the same date",
                "select one file for each date with --include, or stack them without dates by --keep-order",
            )
    return [places[date] for date in sorted(places)]
