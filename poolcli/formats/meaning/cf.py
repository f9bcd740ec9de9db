"""What CF's attributes say about a variable: which others it names, what it measures, and whether it holds flags."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from ..description import Attributes

FILL = "_FillValue"
MISSING = "missing_value"
FACTOR = "scale_factor"
OFFSET = "add_offset"
UNIT = "units"
METHODS = "cell_methods"
RANGE = ("valid_range", "valid_min", "valid_max")
# They sum up the values. No reader needs them, so they are dropped without a word once those change.
SUMMARIES = ("actual_range", "unpacked_valid_range", "least_significant_digit", "IMAGE_MINMAXRANGE")
# They scale the values in other conventions, which disagree on whether to multiply or to divide.
_OTHER_FACTORS = ("SCALING_FACTOR", "scaling_factor", "ScaleFactor", "Scale", "scale", "Slope", "slope", "gain")
_OTHER_OFFSETS = ("OFFSET", "Offset", "offset", "Intercept", "intercept")
# The marker of missing cells in other conventions. It counts only where CF's is not stated.
OTHER_MARKERS = (
    *("FillValue", "Fill_Value", "fillvalue", "fill_value", "_Fillvalue", "_fillvalue", "FILLVAL", "FILL_VALUE"),
    *("MissingValue", "missingValue", "Missing_Value", "MISSING_VALUE", "CodeMissingValue", "MissingData"),
    *("nodata", "NoData", "NODATA", "no_data", "nodata_value", "NODATA_value", "NoDataValue", "nodatavals"),
)
FLAGS = ("flag_values", "flag_masks", "flag_meanings")
BOUNDS = ("bounds", "climatology")
FORMULA = "formula_terms"
MEASURES = "cell_measures"
ANCILLARY = "ancillary_variables"

_GEOGRAPHIC = r"degrees?_?[ne](orth|ast)?|latitude|longitude"
_DIRECTIONS = {
    "x": r"degrees?_?e(ast)?|(grid_)?longitude|projection_x_.*",
    "y": r"degrees?_?n(orth)?|(grid_)?latitude|projection_y_.*",
    "z": r"up|down|air_pressure|depth|altitude",
    "t": r"time|\w+ since .*",
}


def plain(value: Any) -> Any:
    """An attribute as JSON can hold it."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return list(map(plain, value))
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _number_in(text: str) -> float | None:
    """Some files have a number as text, even with the letter by which C and Fortran give its type."""
    with suppress(ValueError):
        return int(text)
    with suppress(ValueError):
        return float(re.sub(r"(?<=[\d.])[fFdDlLsSbB]$", "", text.strip()))
    return None


def numbers_in(value: Any) -> list[float]:
    """The numbers of an attribute, which may be absent or have several. Integers stay integers."""
    items = plain(np.ravel(np.array(plain(value), object)))
    numbers = (_number_in(item) if isinstance(item, str) else item for item in items)
    return [number for number in numbers if isinstance(number, int | float) and not isinstance(number, bool)]


def is_marker(value: Any, marker: float) -> bool:
    """Whether an attribute states this marker of missing cells and no other, to float32's precision."""
    numbers = numbers_in(value)
    if isinstance(marker, int):
        return set(numbers) == {marker}
    return bool(numbers) and bool(np.isclose(np.array(numbers, float), marker, 1e-7, 0, equal_nan=True).all())


def named_by(attributes: Mapping[str, Any], *keys: str) -> list[str]:
    """The variables that these attributes name. A grid mapping may be followed by a colon and its coordinates."""
    return [word.removesuffix(":") for key in keys for word in str(attributes.get(key, "")).split()]


def terms_in(attributes: Mapping[str, Any], key: str) -> dict[str, str]:
    """The variables that an attribute names for its terms, as in `area: areacella`."""
    return dict(re.findall(r"(\w+)\s*:\s*(\S+)", str(attributes.get(key, ""))))


def is_mapping(attributes: Mapping[str, Any]) -> bool:
    return not attributes.keys().isdisjoint(("grid_mapping_name", "crs_wkt", "spatial_ref"))


def direction(attributes: Mapping[str, Any]) -> str | None:
    """Which of x, y, z and t a coordinate measures."""
    texts = {key: str(plain(attributes.get(key, ""))).lower() for key in ("axis", "standard_name", UNIT, "positive")}
    for letter, pattern in _DIRECTIONS.items():
        if texts["axis"] == letter or any(re.fullmatch(pattern, text) for text in texts.values()):
            return letter
    return None


def is_geographic(attributes: Mapping[str, Any]) -> bool:
    return any(re.fullmatch(_GEOGRAPHIC, str(attributes.get(key)).lower()) for key in ("standard_name", UNIT))


def other_scaling(attributes: Mapping[str, Any]) -> list[str]:
    """The attributes that scale the values by an unknown rule. They hold for a mean or a rank, but not for a sum."""
    neutral = dict.fromkeys(_OTHER_FACTORS, 1) | dict.fromkeys(_OTHER_OFFSETS, 0)
    stated = {key: numbers_in(attributes.get(key)) for key in neutral}
    return [key for key, numbers in stated.items() if len(numbers) == 1 and numbers[0] != neutral[key]]


def has_flags(attributes: Mapping[str, Any]) -> bool:
    return "flag_values" in attributes or "flag_masks" in attributes


def flags_of_enum(codes: Mapping[str, int], dtype: np.dtype[Any]) -> dict[str, Any]:
    """The attributes that say what an enumerated type of NetCDF or HDF5 does."""
    return {"flag_values": np.array(list(codes.values()), dtype.str), "flag_meanings": " ".join(codes)}


def without(attributes: Mapping[str, Any], *keys: str) -> dict[str, Any]:
    return {key: value for key, value in attributes.items() if key not in keys}


def without_chunk_note(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """A data server notes the chunks of its file in an attribute, which holds for no result."""
    return without(attributes, "_ChunkSizes")


def without_flags(attributes: Attributes) -> Attributes:
    return without(attributes, *FLAGS)


def without_range(attributes: Attributes) -> Attributes:
    return without(attributes, *RANGE)


def with_method(attributes: Attributes, dimensions: Sequence[str | None], method: str) -> Attributes:
    if not dimensions:
        return attributes
    methods = " ".join([str(attributes.get(METHODS, "")), *(f"{name}:" for name in dimensions), method])
    return {**attributes, METHODS: methods.strip()}
