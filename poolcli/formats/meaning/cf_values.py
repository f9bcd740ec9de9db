"""What the stored numbers of a CF variable stand for.

xarray decides how they are packed and marked. This adds what xarray leaves out: valid ranges and flags.
"""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ..description import Labels, ValueScale
from ..header import Array, Header
from ..libraries import optional, quietly
from ..reading import with_unread
from . import cf
from .cf_staleness import sift

_MARKERS = (cf.FILL, cf.MISSING)
_ENCODING = (*_MARKERS, cf.FACTOR, cf.OFFSET, "_Unsigned")
_OF_THE_VALUES = re.compile(r"(?i)no_?data|fill|missing|scale|offset|slope|intercept|gain")  # In other conventions.


class Limits(NamedTuple):
    low: float
    high: float


class _Packing(NamedTuple):
    dtype: np.dtype[Any]  # The one that the stored numbers mean, which may be unsigned or bool.
    markers: list[float]  # The numbers that stand for missing cells.
    scale: ValueScale


@dataclass(frozen=True)
class Decoding:
    """Gives stored numbers the sign that they mean, and all missing cells the first of the markers."""

    dtype: np.dtype[Any]
    markers: Sequence[float]
    valid: Limits | None

    def __call__(self, values: Array) -> Array:
        values = values.astype(self.dtype, copy=False)
        missing = [np.isnan(values) if math.isnan(marker) else values == marker for marker in self.markers[1:]]
        if self.valid:
            missing += [values < self.valid.low, values > self.valid.high]
        if not missing:
            return values
        return np.where(np.logical_or.reduce(missing), self.dtype.type(self.markers[0]), values)


def _decoded_by_xarray(samples: Array, attributes: Mapping[str, Any]) -> Any:
    xarray = optional("xarray", "a variable with CF's attributes")
    with quietly():
        stored = xarray.Variable("cell", samples, attributes, fastpath=True)
        return xarray.conventions.decode_cf_variable("values", stored, decode_times=False, decode_timedelta=False)


def _packing(stored: np.dtype[Any], attributes: Mapping[str, Any]) -> _Packing:
    """Let xarray decode a few numbers, to learn the dtype that they mean, those that are missing, and their scale."""
    stated = attributes.keys() & {*_ENCODING, "dtype"}
    if not stated:
        return _Packing(stored, [], ValueScale())
    candidates = [value for key in _MARKERS for value in cf.numbers_in(attributes.get(key))]
    if stored.kind != "f":
        candidates = [value for value in candidates if math.isfinite(value) and abs(value) < 2**64]
    with np.errstate(all="ignore"):
        samples = np.array([np.array(value).astype(stored) for value in candidates], stored)
    if stated == {cf.FILL} and stored.kind == "f":  # A bare Zarr array is spared the import in this usual case.
        return _Packing(stored, samples.tolist(), ValueScale())

    of_the_type = {key: attributes[key] for key in stated & {"_Unsigned", "dtype"}}
    dtype = _decoded_by_xarray(np.zeros(1, stored), of_the_type).dtype
    encoding = {key: attributes[key] for key in stated - {"dtype"}}
    if stored.kind == "f":  # Files often give the marker of float32 cells as a float64.
        for key in stated.intersection(_MARKERS):
            encoding[key] = np.array(cf.numbers_in(encoding[key])).astype(stored)
    decoded = _decoded_by_xarray(samples, encoding)
    with quietly():
        is_missing = np.isnan(decoded.values)
    factor = cf.numbers_in(decoded.encoding.get(cf.FACTOR, 1.0))[0]
    offset = cf.numbers_in(decoded.encoding.get(cf.OFFSET, 0.0))[0]
    return _Packing(dtype, samples[is_missing].astype(dtype).tolist(), ValueScale(factor, offset))


def valid_range(attributes: Mapping[str, Any]) -> Limits:
    both = cf.numbers_in(attributes.get("valid_range"))
    low, high = both if len(both) == 2 else (-math.inf, math.inf)
    return Limits(
        cf.numbers_in(attributes.get("valid_min", low))[0], cf.numbers_in(attributes.get("valid_max", high))[0]
    )


def _stored_range(attributes: Mapping[str, Any], stored: np.dtype[Any], packing: _Packing) -> Limits:
    """The range counts in stored numbers. But where it has floats and they are packed integers, it is physical."""
    limits = valid_range(attributes)
    scale = packing.scale
    if packing.dtype.kind == "f":
        return limits
    if not scale.is_identity and any(isinstance(limit, float) and math.isfinite(limit) for limit in limits):
        low, high = sorted((limit - scale.offset) / scale.factor for limit in limits)
        return Limits(low - 0.5, high + 0.5)
    if stored.kind == "i" and packing.dtype.kind == "u":
        count = 2 ** (8 * stored.itemsize)
        return Limits(*(limit % count if -math.inf < limit < 0 else limit for limit in limits))
    return limits


def _decoding(stored: np.dtype[Any], attributes: Mapping[str, Any], packing: _Packing, marks_nan: bool) -> Decoding:
    dtype = packing.dtype
    markers = list(packing.markers)
    if marks_nan and dtype.kind == "f":
        markers.append(math.nan)
    is_time = " since " in str(attributes.get(cf.UNIT)) or "timedelta" in str(attributes.get("dtype"))
    if dtype == np.int64 and is_time:
        markers.append(np.iinfo(dtype).min)  # So xarray stores a missing date, without saying so.

    valid = _stored_range(attributes, stored, packing)
    possible = Limits(np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype.kind in "iu" else Limits(-math.inf, math.inf)
    is_narrower = valid.low > possible.low or valid.high < possible.high
    is_limited = dtype.kind != "b" and valid.low <= valid.high and is_narrower
    if is_limited and not markers:
        invalid = possible.high if valid.high < possible.high else possible.low
        markers = [math.nan if dtype.kind == "f" else invalid]
    distinct = {str(marker): marker for marker in markers}.values()
    return Decoding(dtype, sorted(distinct, key=math.isnan), valid if is_limited else None)


def _labels(attributes: Mapping[str, Any]) -> Labels | None:
    if not cf.has_flags(attributes):
        return None
    if "flag_masks" in attributes:
        return Labels({})
    texts = re.findall(r"-?\d+(?:\.\d*)?", str(cf.plain(attributes["flag_values"])))  # The codes may be text.
    codes = [int(float(text)) for text in texts]
    return Labels(dict(zip(codes, cf.named_by(attributes, "flag_meanings"), strict=False)))


def with_meaning(header: Header, attributes: Mapping[str, Any], marks_nan: bool = False) -> tuple[Header, Decoding]:
    """A header with what the attributes say of its values, and the function that the stored ones must pass through."""
    stored = np.dtype(header.dtype)
    packing = _packing(stored, attributes)
    decoding = _decoding(stored, attributes, packing, marks_nan)
    unit = attributes.get(cf.UNIT)
    scale = packing.scale._replace(unit=str(unit) if unit else None)

    understood = [*_ENCODING, cf.UNIT, "coordinates", *cf.BOUNDS]
    if packing.dtype.kind == "b":
        understood.append("dtype")
    if packing.dtype != stored:
        understood += cf.RANGE
    others = sift(cf.without(attributes, *understood))
    unread = [key for key, value in others.kept.items() if _OF_THE_VALUES.search(key) and re.search(r"\d", str(value))]
    meta = replace(
        header.meta,
        nodata=decoding.markers[0] if decoding.markers else None,
        scales=[scale] if scale != ValueScale() else (),
        labels=header.meta.labels or _labels(attributes),
        attributes=cf.without(others.kept, *unread),
        lost=header.meta.lost + others.lost,
    )
    return replace(header, dtype=packing.dtype.name, meta=with_unread(meta, unread, "attribute")), decoding
