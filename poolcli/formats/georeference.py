"""The GeoTIFF tags, and how they move with the pixel grid."""

import re
from collections.abc import Mapping
from typing import Any

Tags = Mapping[int, Any]

PIXEL_SCALE, TIE_POINTS, TRANSFORM, KEYS, GDAL_METADATA, NODATA = 33550, 33922, 34264, 34735, 42112, 42113
# The tags that are carried over, with their TIFF types.
TYPES = {PIXEL_SCALE: "d", TIE_POINTS: "d", TRANSFORM: "d", KEYS: "H", 34736: "d", 34737: "s", GDAL_METADATA: "s"}
_RASTER_TYPE, _PIXEL_IS_POINT = 1025, 2


def resampled(tags: Tags, down: tuple[float, float], across: tuple[float, float]) -> Tags:
    """The tags for cells of a new size and first edge on each axis, both in the old pixels."""
    moved = dict(tags)
    (width, left), (height, top) = across, down
    keys = tags.get(KEYS, ())
    if any(tuple(keys[i : i + 4]) == (_RASTER_TYPE, 0, 1, _PIXEL_IS_POINT) for i in range(4, len(keys), 4)):
        # Raster coordinates then count from the centre of the first pixel.
        left, top = left + (width - 1) / 2, top + (height - 1) / 2
    points = [list(tags[TIE_POINTS][i : i + 6]) for i in range(0, len(tags.get(TIE_POINTS, ())) - 5, 6)]
    if PIXEL_SCALE in tags:
        x_step, y_step, *rest = tags[PIXEL_SCALE]
        moved[PIXEL_SCALE] = (x_step * width, y_step * height, *rest)
        points = [[0, 0, k, x + (left - i) * x_step, y - (top - j) * y_step, z] for i, j, k, x, y, z in points]
    else:  # Ground control points keep their place on the ground.
        points = [[(i - left) / width, (j - top) / height, *rest] for i, j, *rest in points]
    if points:
        moved[TIE_POINTS] = tuple(value for point in points for value in point)
    if TRANSFORM in tags:
        rows = (tags[TRANSFORM][i : i + 4] for i in range(0, 16, 4))
        moved[TRANSFORM] = tuple(v for a, b, c, d in rows for v in (a * width, b * height, c, d + a * left + b * top))
    return _without_items(moved, r'name="STATISTICS_')


def without_offset(tags: Tags) -> Tags:
    """A sum of values has not their offset, and their scale alone would then mislead."""
    offsets = re.findall(r'role="offset"[^>]*>([^<]*)', tags.get(GDAL_METADATA, ""))
    return _without_items(tags, r'role="(offset|scale)"') if any(text.strip("0.- ") for text in offsets) else tags


def _without_items(tags: Tags, attribute: str) -> Tags:
    if GDAL_METADATA not in tags:
        return tags
    return {**tags, GDAL_METADATA: re.sub(rf"\s*<Item [^<>]*{attribute}[^<>]*>[^<]*</Item>", "", tags[GDAL_METADATA])}
