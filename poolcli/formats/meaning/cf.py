"""What a CF variable means, whether it lies in a file or in an xarray object.

xarray decides how its values are packed and marked. This adds what xarray leaves out: valid ranges, flags and bounds.
"""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ...base.errors import some_of
from ...base.serial import JsonObject
from ...planning.layout import letters_for
from ..description import Attributes, Bounds, Coordinate, Description, Labels, ValueScale
from ..header import Array, Header
from ..libraries import optional, quietly
from ..reading import with_unread

FILL, MISSING, METHODS = "_FillValue", "missing_value", "cell_methods"
_FACTOR, _OFFSET, _UNIT = "scale_factor", "add_offset", "units"
_ENCODING = (FILL, MISSING, _FACTOR, _OFFSET, "_Unsigned")
_RANGE = ("valid_range", "valid_min", "valid_max")
_FLAGS = ("flag_values", "flag_masks", "flag_meanings")
_BOUNDS = ("bounds", "climatology")
# They describe the stored values or chunks. No reader needs them, so they are dropped without a word.
_SUMMARIES = ("actual_range", "unpacked_valid_range", "_ChunkSizes", "GeoTransform", "least_significant_digit")
_OF_THE_GRID = re.compile(
    r"(?i)(?<![a-z])(res|n[xy]|d[xy]|step|width|height|shape|[xy]?_?(min|max)$)(?![a-z])"
    r"|resolution|spacing|increment|transform|grid_?point|gridsize|pixel|cell_?size|numberofpoints|dimension|origin"
)
_OF_A_PROJECTION = (
    *("latitude_of_projection_origin", "longitude_of_projection_origin", "scale_factor_at_projection_origin"),
    "perspective_point_height",
)

_GEOGRAPHIC = r"degrees?_?[ne](orth|ast)?|latitude|longitude"
_DIRECTIONS = {
    "x": r"degrees?_?e(ast)?|(grid_)?longitude|projection_x_.*",
    "y": r"degrees?_?n(orth)?|(grid_)?latitude|projection_y_.*",
    "z": r"up|down|air_pressure|depth|altitude",
    "t": r"time|\w+ since .*",
}
_OF_THE_VALUES = re.compile(r"(?i)no_?data|fill|missing|scale|offset|slope|intercept|gain")  # In other conventions.


class Variable(NamedTuple):
    """A variable as it is stored."""

    name: str
    dimensions: Sequence[str | None]
    attributes: Mapping[str, Any]
    values: Any  # It has a shape and a dtype, and gives an array when it is sliced.
    chunks: tuple[int, ...] | None = None
    encoding: Mapping[str, Any] = {}

    @property
    def is_poolable(self) -> bool:
        """A dimension that it has twice could not be told apart."""
        names = list(filter(None, self.dimensions))
        return bool(self.values.shape) and len(set(names)) == len(names) and np.dtype(self.values.dtype).kind in "biuf"

    def read(self) -> Array:
        return np.asarray(self.values[...])


def plain(value: Any) -> Any:
    """An attribute as JSON can hold it."""
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def lasting(attributes: Mapping[str, Any]) -> tuple[dict[str, Any], tuple[str, ...]]:
    """The attributes that hold on any grid, and in words those that may describe the old one."""
    is_mapping = "grid_mapping_name" in attributes  # All that it says holds on any grid.
    doubtful = set() if is_mapping else attributes.keys() - {*_RANGE, *_SUMMARIES, *_OF_A_PROJECTION}
    stale = [
        key
        for key in attributes
        if key in doubtful and _OF_THE_GRID.search(key) and re.search(r"\d", str(attributes[key]))
    ]
    kept = {key: value for key, value in attributes.items() if key not in (*stale, *_SUMMARIES)}
    return kept, (f"the attributes of the old grid ({some_of(stale, 8)})",) if stale else ()


def named_by(attributes: Mapping[str, Any], *keys: str) -> list[str]:
    """The variables that these attributes name. A grid mapping may be followed by a colon and its coordinates."""
    return [word.removesuffix(":") for key in keys for word in str(attributes.get(key, "")).split()]


def direction(attributes: Mapping[str, Any]) -> str | None:
    """Which of x, y, z and t a coordinate measures."""
    said = {key: str(plain(attributes.get(key, ""))).lower() for key in ("axis", "standard_name", _UNIT, "positive")}
    for letter, pattern in _DIRECTIONS.items():
        if said["axis"] == letter or any(re.fullmatch(pattern, text) for text in said.values()):
            return letter
    return None


def is_geographic(attributes: Mapping[str, Any]) -> bool:
    return any(re.fullmatch(_GEOGRAPHIC, str(attributes.get(key)).lower()) for key in ("standard_name", _UNIT))


def layout(names: Sequence[str | None], coordinates: Sequence[Coordinate]) -> str | None:
    """What the dimensions mean, by their coordinates or else by their names."""
    words = list(names)
    for own in coordinates:
        if len(own.axes) == 1 and own.name == names[own.axes[0]]:
            words[own.axes[0]] = direction(own.attributes) or own.name
    curved = (own.axes for own in coordinates if len(own.axes) == 2 and direction(own.attributes) in ("x", "y"))
    if not letters_for(words) and (plane := next(curved, None)):
        words[plane[0]], words[plane[1]] = "yx"
    return letters_for(words)


def bounds_name(own: Variable) -> str:
    return next(iter(named_by(own.attributes, *_BOUNDS)), f"{own.name}_bnds")


def coordinate(own: Variable, edges: Variable | None = None) -> Coordinate:
    """A variable as a coordinate, which still has to be given its axes."""
    values, (attributes, _) = own.read(), lasting(own.attributes)
    markers = [value for key in (FILL, MISSING) for value in _numbers(attributes.pop(key, None))]
    if values.dtype.kind in "iuf":
        missing = np.isin(values, np.array(markers).astype(values.dtype) if values.dtype.kind == "f" else markers)
        values = np.where(missing, np.nan, values) if missing.any() else values
    key = next((key for key in _BOUNDS if attributes.pop(key, None)), _BOUNDS[0])
    bounds = None
    if edges and edges.dimensions and tuple(edges.dimensions[:-1]) == tuple(own.dimensions):
        said = {name: value for name, value in edges.attributes.items() if name not in (FILL, MISSING, "coordinates")}
        bounds = Bounds(edges.name, str(edges.dimensions[-1]), edges.read(), said, key)
    attributes.pop("coordinates", None)
    return Coordinate(own.name, (), values, attributes, bounds)


def _numbers(value: Any) -> list[float]:
    items = [] if value is None else np.ravel(value).tolist()
    return [item if isinstance(item, int) else float(item) for item in items]


def _decoded(values: Array, attributes: Mapping[str, Any]) -> Any:
    xarray = optional("xarray", "a variable with CF's attributes")
    with quietly():
        stored = xarray.Variable("cell", values, attributes)
        return xarray.conventions.decode_cf_variable(
            "values", stored, decode_times=False, decode_timedelta=False
        ).load()


def _by_xarray(stored: np.dtype[Any], attributes: Mapping[str, Any]) -> tuple[np.dtype[Any], list[float], ValueScale]:
    """Let xarray decode a few numbers, to learn the dtype that they mean, those that are missing, and their scale."""
    if not (attributes.keys() & {*_ENCODING, "dtype"}):
        return stored, [], ValueScale()
    if attributes.keys() & {*_ENCODING, "dtype"} == {FILL} and stored.kind == "f":  # Spare the usual case the import.
        with np.errstate(over="ignore"):
            return stored, np.array(_numbers(attributes[FILL])).astype(stored).tolist(), ValueScale()
    dtype = _decoded(np.zeros(1, stored), {k: v for k, v in attributes.items() if k in ("_Unsigned", "dtype")}).dtype
    named = [value for key in (FILL, MISSING) for value in _numbers(attributes.get(key))]
    with np.errstate(all="ignore"):
        fitting = [value for value in named if stored.kind == "f" or (math.isfinite(value) and abs(value) < 2**64)]
        tried = np.array([np.array(value).astype(stored) for value in fitting], stored)
    said = {key: attributes[key] for key in _ENCODING if key in attributes}
    if stored.kind == "f":  # Files often give the marker of float32 cells as a float64.
        said |= {key: np.array(_numbers(said[key])).astype(stored) for key in (FILL, MISSING) if key in said}
    decoded = _decoded(tried, said)
    markers = tried[decoded.isnull().values].astype(dtype).tolist()
    factor, offset = (_numbers(decoded.encoding.get(key, usual))[0] for key, usual in ((_FACTOR, 1.0), (_OFFSET, 0.0)))
    return dtype, markers, ValueScale(factor, offset)


def valid_range(attributes: Mapping[str, Any]) -> list[float]:
    limits = _numbers(attributes.get("valid_range"))
    usual = limits if len(limits) == 2 else (-math.inf, math.inf)
    return [_numbers(attributes.get(key, limit))[0] for key, limit in zip(_RANGE[1:], usual, strict=True)]


def _stored_range(
    attributes: Mapping[str, Any], stored: np.dtype[Any], dtype: np.dtype[Any], scale: ValueScale
) -> list[float]:
    """The range counts in stored numbers. But where it has floats and they are packed integers, it is physical."""
    limits = valid_range(attributes)
    if dtype.kind == "f":
        return limits
    if not scale.is_identity and any(isinstance(limit, float) and math.isfinite(limit) for limit in limits):
        low, high = sorted((limit - scale.offset) / scale.factor for limit in limits)
        return [low - 0.5, high + 0.5]
    is_reread = stored.kind == "i" and dtype.kind == "u"
    return [
        limit % 2 ** (8 * dtype.itemsize) if is_reread and math.isfinite(limit) and limit < 0 else limit
        for limit in limits
    ]


@dataclass(frozen=True)
class Decoding:
    """Gives stored numbers the sign that they mean, and all missing cells the first of the markers."""

    dtype: np.dtype[Any]
    markers: Sequence[float]
    valid: Sequence[float] | None

    def __call__(self, values: Array) -> Array:
        values = values.astype(self.dtype, copy=False)
        others = [np.isnan(values) if math.isnan(other) else values == other for other in self.markers[1:]]
        if self.valid:
            others += [values < self.valid[0], values > self.valid[1]]
        return np.where(np.logical_or.reduce(others), self.dtype.type(self.markers[0]), values) if others else values


def has_flags(attributes: Mapping[str, Any]) -> bool:
    return bool(attributes.keys() & set(_FLAGS[:2]))


def _labels(attributes: Mapping[str, Any]) -> Labels | None:
    if not has_flags(attributes):
        return None
    codes = re.findall(r"-?\d+(?:\.\d*)?", str(plain(attributes.get("flag_values", ""))))  # They may be text.
    names = dict(zip((int(float(code)) for code in codes), named_by(attributes, "flag_meanings"), strict=False))
    return Labels({} if "flag_masks" in attributes else names)


def decoding(
    header: Header, attributes: Mapping[str, Any], more_markers: Sequence[float] = ()
) -> tuple[Header, Decoding]:
    """A variable's header, and the function that its stored values must pass through."""
    stored, unit = np.dtype(header.dtype), attributes.get(_UNIT)
    dtype, markers, scale = _by_xarray(stored, attributes)
    markers += [np.array(value).astype(stored).astype(dtype).item() for value in more_markers]
    if dtype == np.int64 and (" since " in str(unit) or "timedelta" in str(attributes.get("dtype"))):
        markers.append(np.iinfo(dtype).min)  # So xarray stores a missing date, without saying so.
    low, high = _stored_range(attributes, stored, dtype, scale)
    least, most = (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype.kind in "iu" else (-math.inf, math.inf)
    is_limited = dtype.kind != "b" and low <= high and (low > least or high < most)
    if is_limited and not markers:
        markers = [math.nan if dtype.kind == "f" else most if high < most else least]
    markers = sorted({str(value): value for value in markers}.values(), key=math.isnan)

    understood = (*_ENCODING, _UNIT, "coordinates", *_BOUNDS, *(["dtype"] if dtype.kind == "b" else []))
    others, stale = lasting({key: value for key, value in attributes.items() if key not in understood})
    unread = [key for key, value in others.items() if _OF_THE_VALUES.search(key) and re.search(r"\d", str(value))]
    others = {key: value for key, value in others.items() if key not in unread}
    if dtype != stored:
        others = {key: value for key, value in others.items() if key not in _RANGE}
    scale = scale._replace(unit=str(unit) if unit else None)
    meta = replace(
        header.meta,
        nodata=markers[0] if markers else None,
        scales=[scale] if scale != ValueScale() else (),
        labels=header.meta.labels or _labels(attributes),
        attributes=others,
        lost=header.meta.lost + stale,
    )
    return replace(header, dtype=dtype.name, meta=with_unread(meta, unread, "attribute")), Decoding(
        dtype, markers, (low, high) if is_limited else None
    )


def without_flags(attributes: Attributes) -> Attributes:
    return {key: value for key, value in attributes.items() if key not in _FLAGS}


def without_range(attributes: Attributes) -> Attributes:
    return {key: value for key, value in attributes.items() if key not in _RANGE}


def with_method(attributes: Attributes, dimensions: Sequence[str | None], method: str) -> Attributes:
    done = " ".join([str(attributes.get(METHODS, "")), *(f"{name}:" for name in dimensions), method])
    return {**attributes, METHODS: done.strip()} if dimensions else attributes


def attributes_of(meta: Description) -> dict[str, Any]:
    """Those that every place holds alike. The marker of missing cells is not among them."""
    attributes: dict[str, Any] = dict(meta.attributes)
    if len(meta.scales) == 1:
        scale = meta.scales[0]
        if not scale.is_identity:
            attributes |= {_FACTOR: scale.factor, _OFFSET: scale.offset}
        if scale.unit:
            attributes[_UNIT] = scale.unit
    if meta.labels and meta.labels.names and meta.flavour != "ome" and not attributes.keys() & set(_FLAGS):
        words = ("_".join(name.split()) for name in meta.labels.names.values())
        attributes |= {"flag_values": list(meta.labels.names), "flag_meanings": " ".join(words)}
    return attributes


def stored_coordinates(meta: Description) -> list[Variable]:
    """The coordinates and their bounds, as variables beside the one that they describe."""
    found = []
    for own in meta.coordinates:
        dimensions, attributes = [(meta.axis_names or ())[axis] for axis in own.axes], dict(own.attributes)
        if edges := own.bounds:
            attributes[edges.key] = edges.name
            found.append(Variable(edges.name, [*dimensions, edges.dimension], edges.attributes, edges.values))
        found.append(Variable(own.name, dimensions, attributes, own.values))
    return found


def listing(meta: Description) -> JsonObject:
    """The attribute by which a stored variable names its coordinates."""
    names = [own.name for own in meta.coordinates if own.is_listed]
    return {"coordinates": " ".join(names)} if names else {}
