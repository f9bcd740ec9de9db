"""Whether an array is a map, and along which of its axes it lies on the earth."""

import math
import re

from ..planning.layout import roles
from ..planning.windows import Horizontal
from .description import Coordinate, Description

_LATITUDE = re.compile(r"lat|latitude|grid_latitude|degrees?_?n(orth)?", re.IGNORECASE)
_OTHER_PLACES = re.compile(r"lon|longitude|grid_longitude|degrees?_?e(ast)?|projection_[xy]_\w+", re.IGNORECASE)
_OF_A_MAPPING = {"grid_mapping_name", "crs_wkt", "spatial_ref"}


def _is_called(coordinate: Coordinate, pattern: re.Pattern[str]) -> bool:
    words = (coordinate.name, coordinate.attributes.get("standard_name"), coordinate.attributes.get("units"))
    return any(pattern.fullmatch(str(word)) for word in words)


def _pole(first_edge: float, step: float, length: int) -> float:
    """How many cells lie before the pole that some latitudes run towards. Numbers beyond it are no latitudes."""
    if not step or max(abs(first_edge + step / 2), abs(first_edge + step * (length - 0.5))) > 90.001:
        return math.inf
    return (math.copysign(90, step) - first_edge) / step


def _along(axis: int, coordinate: Coordinate) -> Horizontal:
    values = coordinate.values
    if not (_is_called(coordinate, _LATITUDE) and values.ndim == 1 and values.size > 1 and values.dtype.kind in "iuf"):
        return Horizontal(axis)
    step = (float(values[-1]) - float(values[0])) / (len(values) - 1)
    return Horizontal(axis, _pole(float(values[0]) - step / 2, step, len(values)))


def horizontal_axes(meta: Description, layout: str | None, shape: tuple[int, ...]) -> tuple[Horizontal, ...]:
    plane = {role: axis for axis, role in enumerate(roles(layout or "")) if role in "HW"}
    horizontal: dict[int, Horizontal] = {}
    if meta.georeference or any(_OF_A_MAPPING & coordinate.attributes.keys() for coordinate in meta.coordinates):
        horizontal = {axis: Horizontal(axis) for axis in plane.values()}
    georeference = meta.georeference
    if georeference and georeference.transform and georeference.is_geographic and "H" in plane:
        rows = plane["H"]
        horizontal[rows] = Horizontal(rows, _pole(georeference.transform.y, georeference.transform.y_down, shape[rows]))
    for coordinate in meta.coordinates:
        if _is_called(coordinate, _LATITUDE) or _is_called(coordinate, _OTHER_PLACES):
            for axis in coordinate.axes:
                # The latitudes of a list of stations make no map.
                if axis in plane.values() or (meta.axis_names and meta.axis_names[axis] == coordinate.name):
                    horizontal[axis] = _along(axis, coordinate)
    return tuple(horizontal.values())
