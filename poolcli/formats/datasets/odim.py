"""Weather radars in ODIM_H5, which states an array's scale and markers in a group `what` beside or above it."""

import math
import posixpath
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...planning.tiles import Region
from ..description import AxisChange
from ..header import Array
from ..meaning import cf
from .tree import Groups, groups_above

# Where such a quantity is too weak to be detected, the lowest code is a fair value. For a velocity, none is.
_INTENSITIES = ("TH", "TV", "DBZ", "DBZH", "DBZV", "RATE", "URATE", "ACRR", "VIL", "HGHT")
_NUMBERS = ("gain", "offset", "nodata", "undetect")


def is_data(path: str, groups: Groups) -> bool:
    """Files from before version 2 have only a `version`."""
    names = groups.get("", {}).get("Conventions"), groups.get("what", {}).get("version")
    return posixpath.basename(path) == "data" and any(str(name).startswith(("ODIM_H5", "H5rad")) for name in names)


def _what(path: str, groups: Groups) -> dict[str, Any]:
    """What holds for an array. The nearest group wins, and a field of quality has nothing of the data above it."""
    above = groups_above(path)
    if posixpath.basename(above[0]).startswith("quality"):
        above = above[:1]
    stated: dict[str, Any] = {}
    for group in reversed(above):
        stated |= groups.get(posixpath.join(group, "what"), {})
    numbers = {key: cf.numbers_in(stated.get(key)) for key in _NUMBERS}
    if numbers["gain"] == [0]:  # Its writer never set it.
        del numbers["gain"]
    return {"quantity": stated.get("quantity"), **{key: each[0] for key, each in numbers.items() if each}}


def _undetected_marker(what: Mapping[str, Any]) -> float | None:
    """The code of cells without an echo, unless it counts as a value."""
    undetect: float | None = what.get("undetect")
    return None if undetect == 0 and what["quantity"] in _INTENSITIES else undetect


def in_cf_terms(path: str, groups: Groups) -> dict[str, Any]:
    what = _what(path, groups)
    stated = {cf.FACTOR: what.get("gain"), cf.OFFSET: what.get("offset"), cf.FILL: what.get("nodata")}
    stated[cf.MISSING] = _undetected_marker(what)
    return {key: value for key, value in stated.items() if value is not None}


def changed_what(path: str, groups: Groups, attributes: Mapping[str, Any]) -> dict[str, float]:
    """What the `what` beside a result must now say, for a result with these attributes of CF."""
    old = {"gain": 1, "offset": 0, **_what(path, groups)}
    new = {"gain": float(attributes.get(cf.FACTOR, 1)), "offset": float(attributes.get(cf.OFFSET, 0))}
    if "undetect" in old and (new["gain"], new["offset"]) != (old["gain"], old["offset"]):
        new["undetect"] = (old["undetect"] * old["gain"] + old["offset"] - new["offset"]) / new["gain"]
    if cf.FILL in attributes:
        new["nodata"] = float(attributes[cf.FILL])
    elif (new["gain"], new["offset"]) != (old["gain"], old["offset"]):
        new["nodata"] = math.nan
    return {key: value for key, value in new.items() if key not in old or not cf.is_marker(old[key], value)}


class Undetected:
    """Cells without an echo were pooled as missing ones. A missing result whose first cell is one gets its code."""

    def __init__(self, path: str, groups: Groups, attributes: Mapping[str, Any], original: Any) -> None:
        self._original = original
        self._old_code = _undetected_marker(_what(path, groups))
        self._new_code = changed_what(path, groups, attributes).get("undetect", self._old_code)
        self._marker = attributes.get(cf.FILL)

    def restored(self, values: Array, region: Region, changes: Sequence[AxisChange]) -> Array:
        if self._old_code is None or self._new_code is None or self._marker is None:
            return values
        firsts = [
            (change.edge + change.size * np.arange(part.start, part.stop)).clip(0, change.length - 1).astype(int)
            for part, change in zip(region, changes, strict=True)
        ]
        spanned = self._original[tuple(slice(cells[0], cells[-1] + 1) for cells in firsts)]
        had_no_echo = spanned[np.ix_(*(cells - cells[0] for cells in firsts))] == self._old_code
        is_missing = np.isnan(values) if np.isnan(self._marker) else values == self._marker
        return np.where(is_missing & had_no_echo, np.array(self._new_code).astype(values.dtype), values)
