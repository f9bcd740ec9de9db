"""The dates of a coordinate as text."""

from contextlib import suppress

import numpy as np

from ..description import Coordinate
from . import cf

MIDNIGHT = "T00:00:00"


def iso_dates(coordinate: Coordinate) -> list[str] | None:
    """Each value with its time of day, in the file's calendar. None if the values are no dates."""
    dates = coordinate.values.ravel()
    if " since " in str(coordinate.attributes.get(cf.UNIT, "")):
        import xarray

        with suppress(ValueError, OverflowError, ImportError):
            stored = xarray.Variable("time", dates, dict(coordinate.attributes))
            dates = xarray.coders.CFDatetimeCoder().decode(stored).values
    if dates.dtype.kind == "M":
        return [str(text) for text in np.datetime_as_string(dates, "s")]
    if dates.dtype == object and all(hasattr(date, "isoformat") for date in dates):
        return [date.isoformat() for date in dates]
    return None
