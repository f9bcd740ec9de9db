"""Which attributes of a variable or group still hold once its grid has changed."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from ...base.errors import some_of
from . import cf

# They describe the stored values or chunks. No reader needs them, so they are dropped without a word.
_SUMMARIES = ("actual_range", "unpacked_valid_range", "_ChunkSizes", "GeoTransform", "least_significant_digit")
_OF_THE_GRID = re.compile(
    r"(?i)(?<![a-z])(res|n[xy]|d[xy]|step|width|height|shape|[xy]?_?(min|max)$)(?![a-z])"
    r"|resolution|spacing|increment|transform|grid_?point|gridsize|pixel|cell_?size|numberofpoints|dimension|origin"
)
_OF_A_PROJECTION = (
    "latitude_of_projection_origin",
    "longitude_of_projection_origin",
    "scale_factor_at_projection_origin",
    "perspective_point_height",
)


class Sifted(NamedTuple):
    kept: dict[str, Any]  # The attributes that hold on any grid.
    lost: tuple[str, ...]  # In words, those that may describe the old one.


def _describes_the_grid(key: str, value: Any) -> bool:
    if key in (*cf.RANGE, *_SUMMARIES, *_OF_A_PROJECTION):
        return False
    return bool(_OF_THE_GRID.search(key) and re.search(r"\d", str(value)))


def sift(attributes: Mapping[str, Any]) -> Sifted:
    is_mapping = "grid_mapping_name" in attributes  # All that a grid mapping says holds on any grid.
    stale = [] if is_mapping else [key for key, value in attributes.items() if _describes_the_grid(key, value)]
    lost = (f"the attributes of the old grid ({some_of(stale, 8)})",) if stale else ()
    return Sifted(cf.without(attributes, *stale, *_SUMMARIES), lost)
