"""What the attributes of a CF variable say, whether it lies in a file or in an xarray object."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ...base.serial import JsonObject
from ..description import Coordinate, Description, ValueScale
from ..header import Array, Header

FILL, MISSING = "_FillValue", "missing_value"
_FACTOR, _OFFSET, _UNIT, _UNSIGNED = "scale_factor", "add_offset", "units", "_Unsigned"
_OF_THE_OLD_GRID = ("bounds", "GeoTransform")
_UNDERSTOOD = (FILL, MISSING, _FACTOR, _OFFSET, _UNIT, _UNSIGNED, "coordinates", *_OF_THE_OLD_GRID)


def coordinate(name: str, axis: int | None, values: Array, attributes: Mapping[str, Any]) -> Coordinate:
    lasting = {key: value for key, value in attributes.items() if key not in (FILL, *_OF_THE_OLD_GRID)}
    return Coordinate(name, axis, values, lasting)


def _numbers(value: Any) -> list[float]:
    items = [] if value is None else np.ravel(value).tolist()
    return [item if isinstance(item, int) else float(item) for item in items]


def _is_text(value: Any) -> bool:
    if isinstance(value, dict | list):
        return all(map(_is_text, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str | bool | None)


def _described(meta: Description, attributes: Mapping[str, Any]) -> Description:
    others, lost = {key: value for key, value in attributes.items() if key not in _UNDERSTOOD}, meta.lost
    if stale := [key for key, value in others.items() if not _is_text(value)]:  # They may describe the old grid.
        lost += (f"the attributes with numbers ({', '.join(stale)})",)
    factor, offset, unit = attributes.get(_FACTOR, 1.0), attributes.get(_OFFSET, 0.0), attributes.get(_UNIT)
    scale = ValueScale(_numbers(factor)[0], _numbers(offset)[0], unit and str(unit))
    return replace(
        meta,
        scales=[scale] if scale != ValueScale() else (),
        attributes={key: value for key, value in others.items() if key not in stale},
        lost=lost,
    )


def decoding(
    header: Header, attributes: Mapping[str, Any], more_markers: Sequence[float] = ()
) -> tuple[Header, Callable[[Array], Array]]:
    """A variable's header, and what gives its missing cells one value and its integers the sign that it declares."""
    marked = [*_numbers(attributes.get(FILL)), *_numbers(attributes.get(MISSING)), *more_markers]
    markers = sorted({str(float(value)): value for value in marked}.values(), key=math.isnan)
    dtype = np.dtype(header.dtype)
    if dtype.kind in "iu" and _UNSIGNED in attributes:
        dtype = np.dtype(f"{'u' if str(attributes[_UNSIGNED]).lower() == 'true' else 'i'}{dtype.itemsize}")
        markers = [np.array(int(value)).astype(dtype).item() for value in markers if math.isfinite(value)]

    def decode(values: Array) -> Array:
        values = values.astype(dtype, copy=False)
        for other in markers[1:]:
            is_other = np.isnan(values) if math.isnan(other) else values == other
            values = np.where(is_other, dtype.type(markers[0]), values)
        return values

    meta = replace(_described(header.meta, attributes), nodata=markers[0] if markers else None)
    return replace(header, dtype=dtype.name, meta=meta), decode


def attributes_of(meta: Description) -> JsonObject:
    """Those that every place holds alike. The marker of missing cells is not among them."""
    attributes = dict(meta.attributes)
    if len(meta.scales) == 1:
        scale = meta.scales[0]
        if not scale.is_identity:
            attributes |= {_FACTOR: scale.factor, _OFFSET: scale.offset}
        if scale.unit:
            attributes[_UNIT] = scale.unit
    return attributes
