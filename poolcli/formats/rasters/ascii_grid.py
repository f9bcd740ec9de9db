"""ESRI's ASCII grid: a header with the georeference and the nodata value, then the rows of a raster."""

import re
from pathlib import Path

import numpy as np

from .. import neighbours
from ..description import Description
from ..header import Array, Header, require_memory
from ..meaning import gdal
from ..protocol import Codec, ReadOptions, Source
from ..reading import Decoded, damaged
from ..text import table
from .codec import sink_for

_KIND = "ESRI ASCII grid"
_HEADER = re.compile(r"(\s*(ncols|nrows|[xy]ll\w+|cellsize|d[xy]|nodata_value)\s+\S+)+", re.IGNORECASE)
_MEMORY_PER_BYTE = 20


def _values(path: Path, shape: tuple[int, int]) -> Array:
    """GDAL would take a word for 0, and pass over values that are left at the end."""
    body = _HEADER.sub("", table.decode(path.read_bytes()), 1)
    words = body.replace(",", ".").split()
    if len(words) != shape[0] * shape[1]:
        raise damaged(_KIND, f"it has {len(words):,} values, but its header gives {shape[0]:,} rows of {shape[1]:,}")
    values = np.array(words, np.float64).reshape(shape)
    is_whole = not re.search(r"[^-+\d\s]", body) and np.abs(values).max() < 2**31
    return values.astype(np.int32) if is_whole else values


def open_source(path: Path, options: ReadOptions) -> Source:
    require_memory("parsing this text", path.stat().st_size * _MEMORY_PER_BYTE, options.budget, "save it as GeoTIFF")

    def as_gdal_spells_it(copy: Path) -> None:
        copy.write_bytes(re.sub("(?i)centre", "center", table.decode(path.read_bytes())).encode())

    raster = gdal.ask(path, ["AAIGrid"], neighbours.of(path, options.neighbours), as_gdal_spells_it, is_stand_in=True)
    values = _values(path, raster.shape)
    header = Header(raster.shape, values.dtype.name, "HW", meta=Description(is_untyped=True))
    return raster.applied_to(Decoded(header, _KIND, lambda: values))


CODEC = Codec(open_source, sink_for)
