"""The GeoTIFF tags."""

from typing import Any

import numpy as np

from ..georeference import ControlPoint, GeoKeys, Georeference, Transform
from .tags import Tag

_PIXEL_SCALE, _TIE_POINTS, _MATRIX, _KEYS, _KEY_NUMBERS, _KEY_TEXT = 33550, 33922, 34264, 34735, 34736, 34737
GDAL_METADATA, GDAL_NODATA = 42112, 42113
_RASTER_TYPE, _PIXEL_IS_POINT = 1025, 2


def _shift(keys: GeoKeys | None) -> float:
    """Under PixelIsPoint, the tags count from the centre of the first pixel and not from its corner."""
    return 0.5 if keys and keys.code(_RASTER_TYPE) == _PIXEL_IS_POINT else 0.0


def read(page: Any) -> Georeference | None:
    def numbers(code: int) -> tuple[Any, ...]:
        return tuple(np.ravel(page.tags.valueof(code, ())).tolist())

    scale, ties, matrix = map(numbers, (_PIXEL_SCALE, _TIE_POINTS, _MATRIX))
    keys = None
    if _KEYS in page.tags:
        text = page.tags.valueof(_KEY_TEXT, "")
        keys = GeoKeys(numbers(_KEYS), numbers(_KEY_NUMBERS), text if isinstance(text, str) else text.decode("latin-1"))
    shift, geo = _shift(keys), Georeference(keys=keys)
    if len(scale) >= 2 and len(ties) <= 6 and not matrix:
        column, row, _, x, y, z = ties or (0,) * 6
        transform = Transform(x, scale[0], 0, y, 0, -scale[1]).at(-column - shift, -row - shift)
        return geo._replace(transform=transform, height_scale=(scale[2] if len(scale) > 2 else 0, z))
    if len(matrix) == 16:
        return geo._replace(transform=Transform(*(matrix[i] for i in (3, 0, 1, 7, 4, 5))).at(-shift, -shift))
    rows = (ties[i : i + 6] for i in range(0, len(ties) - 5, 6))
    points = tuple(ControlPoint(column + shift, row + shift, x, y, z) for column, row, _, x, y, z in rows)
    return geo._replace(points=points) if points or keys else None


def tags(geo: Georeference) -> list[Tag]:
    shift, found = _shift(geo.keys), []
    if geo.transform:
        t, (z_scale, z) = geo.transform.at(shift, shift), geo.height_scale
        if t.x_down or t.y_across or t.y_down > 0:
            matrix = (t.x_across, t.x_down, 0, t.x, t.y_across, t.y_down, 0, t.y, 0, 0, 0, 0, 0, 0, 0, 1)
            found.append(Tag.of(_MATRIX, "d", matrix))
        else:
            found.append(Tag.of(_PIXEL_SCALE, "d", (t.x_across, -t.y_down, z_scale)))
            found.append(Tag.of(_TIE_POINTS, "d", (0, 0, 0, t.x, t.y, z)))
    elif geo.points:
        ties = [number for p in geo.points for number in (p.column - shift, p.row - shift, 0, p.x, p.y, p.z)]
        found.append(Tag.of(_TIE_POINTS, "d", ties))
    if geo.keys:
        found.append(Tag.of(_KEYS, "H", geo.keys.directory))
        if geo.keys.numbers:
            found.append(Tag.of(_KEY_NUMBERS, "d", geo.keys.numbers))
        if geo.keys.text:
            found.append(Tag.text(_KEY_TEXT, geo.keys.text))
    return found
