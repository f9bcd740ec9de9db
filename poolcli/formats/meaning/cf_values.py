"""What the stored numbers of a CF variable stand for: their sign, their scale, their flags, and which are missing."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ...base.dtypes import holds
from ...base.errors import PoolError
from ..description import Labels, ValueScale
from ..header import Array, Header
from ..libraries import optional, quietly
from . import cf

_MARKERS = (cf.FILL, cf.MISSING)
_UNSIGNED = "_Unsigned"
_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)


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


def _meant_dtype(stored: np.dtype[Any], attributes: Mapping[str, Any]) -> np.dtype[Any]:
    """Stored integers may stand for unsigned ones or for truth values, since NetCDF once had neither."""
    of_the_type = {key: attributes[key] for key in attributes.keys() & {_UNSIGNED, "dtype"}}
    if not of_the_type:
        low, high = valid_range(attributes)
        is_packed = not attributes.keys().isdisjoint((cf.FACTOR, cf.OFFSET))
        counts_stored_numbers = isinstance(high, int) or not is_packed
        is_unsigned = stored == np.int8 and counts_stored_numbers and 127 < high <= 255 and not -math.inf < low < 0
        return np.dtype(np.uint8) if is_unsigned else stored
    xarray = optional("xarray", "a variable with CF's attributes")
    with quietly():
        sample = xarray.Variable("cell", np.zeros(1, stored), of_the_type, fastpath=True)
        dtype: np.dtype[Any] = xarray.conventions.decode_cf_variable("values", sample).dtype
    return dtype


def _at_either_precision(marker: float, stored: np.dtype[Any]) -> list[float]:
    """A marker of floats, and what it is if either it or the cells were once rounded to float32."""
    if math.isclose(abs(marker), _LARGEST_FLOAT32, rel_tol=1e-6):  # It is often written with seven digits.
        return [math.copysign(_LARGEST_FLOAT32, marker), marker]
    if stored.itemsize < 8 or not 1e-30 < abs(marker) < _LARGEST_FLOAT32:
        return [marker]
    rounded = np.float32(marker)
    return [marker, float(rounded), float(str(rounded))]


def _one_number(attributes: Mapping[str, Any], key: str, default: float) -> float:
    numbers = set(cf.numbers_in(attributes.get(key, default)))
    if len(numbers) != 1:
        raise PoolError(
            f"the {key} is {cf.plain(attributes[key])!r}, so what the values stand for is not known",
            "give the variable one number for it",
        )
    return float(numbers.pop())


def _packing(stored: np.dtype[Any], attributes: Mapping[str, Any]) -> _Packing:
    scale = ValueScale(_one_number(attributes, cf.FACTOR, 1), _one_number(attributes, cf.OFFSET, 0))
    markers = [marker for key in _MARKERS for marker in cf.numbers_in(attributes.get(key))]
    if stored.kind == "f":
        twins = [twin for marker in markers for twin in _at_either_precision(marker, stored)]
        with np.errstate(all="ignore"):
            return _Packing(stored, np.array(twins, np.float64).astype(stored).tolist(), scale)
    dtype = _meant_dtype(stored, attributes)
    # A marker may be given with the sign that it is stored with, or with the one that it means.
    possible = [marker for marker in markers if holds(stored.name, marker) or holds(dtype.name, marker)]
    return _Packing(dtype, [np.array(int(marker)).astype(dtype).item() for marker in possible], scale)


def valid_range(attributes: Mapping[str, Any]) -> Limits:
    both = cf.numbers_in(attributes.get("valid_range"))
    low, high = both if len(both) == 2 else (-math.inf, math.inf)
    lows = cf.numbers_in(attributes.get("valid_min")) or [low]
    highs = cf.numbers_in(attributes.get("valid_max")) or [high]
    return Limits(lows[0], highs[0])


def _stored_range(attributes: Mapping[str, Any], stored: np.dtype[Any], packing: _Packing) -> Limits:
    """The range counts in stored numbers. But where it has floats and they are packed integers, it is physical."""
    limits = valid_range(attributes)
    scale = packing.scale
    if packing.dtype.kind == "f":
        with np.errstate(all="ignore"):  # A cell may equal a limit that was given at a finer precision.
            return Limits(*np.array(limits, np.float64).astype(stored).tolist())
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


def _stated_markers(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """The attributes that mark missing cells. Another spelling counts beside CF's if it has the same number."""
    stated = {key: attributes[key] for key in _MARKERS if cf.numbers_in(attributes.get(key))}
    others = {key: attributes[key] for key in cf.OTHER_MARKERS if len(set(cf.numbers_in(attributes.get(key)))) == 1}
    if not stated:
        return others
    first = cf.numbers_in(next(iter(stated.values())))[0]
    return stated | {key: value for key, value in others.items() if cf.is_marker(value, first)}


def _with_range_as(dtype: np.dtype[Any], attributes: Mapping[str, Any]) -> dict[str, Any]:
    """A range in integers takes the sign that the values mean."""
    limits = {key: np.asarray(attributes[key]) for key in attributes.keys() & set(cf.RANGE)}
    return {**attributes, **{key: old.astype(dtype)[()] for key, old in limits.items() if old.dtype.kind in "iu"}}


def with_meaning(header: Header, attributes: Mapping[str, Any], marks_nan: bool = False) -> tuple[Header, Decoding]:
    """A header with what the attributes say of its values, and the function that the stored ones must pass through."""
    stored = np.dtype(header.dtype)
    markers = _stated_markers(attributes)
    in_cf_terms = dict(attributes)
    if markers.keys().isdisjoint(_MARKERS):
        in_cf_terms[cf.MISSING] = [cf.numbers_in(value)[0] for value in markers.values()]
    packing = _packing(stored, in_cf_terms)
    decoding = _decoding(stored, attributes, packing, marks_nan)
    unit = attributes.get(cf.UNIT)
    scale = packing.scale._replace(unit=str(unit) if unit else None)

    understood = [*markers, cf.FILL, cf.FACTOR, cf.OFFSET, _UNSIGNED, cf.UNIT, "coordinates", *cf.BOUNDS]
    if packing.dtype.kind == "b":
        understood += ["dtype", *cf.RANGE]
    others = cf.without_chunk_note(cf.without(attributes, *understood))
    meta = replace(
        header.meta,
        nodata=decoding.markers[0] if decoding.markers else None,
        scales=[scale] if scale != ValueScale() else (),
        labels=header.meta.labels or _labels(attributes),
        attributes=others if packing.dtype == stored else _with_range_as(packing.dtype, others),
        other_markers=cf.without(markers, cf.FILL),
    )
    return replace(header, dtype=packing.dtype.name, meta=meta), decoding
