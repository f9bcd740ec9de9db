"""ESRI's ASCII grid: a header with the georeference and the nodata value, then the rows of a raster."""

import re
from pathlib import Path

import numpy as np

from ...base.errors import PoolError
from ..catalog import Format
from ..description import Description
from ..georeference import Georeference, Transform
from ..header import Array, Header, require_memory
from ..meaning import gdal
from ..protocol import Codec, ReadOptions, Sink, Source, Survey, WriteOptions
from ..reading import Decoded, damaged
from ..text import table

_KIND = "ESRI ASCII grid"
_ENTRY = re.compile(
    r"\s*(ncols|nrows|[xy]ll(?:corner|cent(?:er|re))|cellsize|d[xy]|nodata_value)\s+(\S+)", re.IGNORECASE
)
_LONGEST_HEADER = 4096
_MEMORY_PER_BYTE = 20


def _projection_file(path: Path) -> Path:
    return path.with_suffix(".prj")


def survey(path: Path, options: ReadOptions) -> Survey:
    return Survey([path, _projection_file(path)])


def _transform(entries: dict[str, str], rows: int) -> Transform:
    numbers = {name: float(text) for name, text in entries.items() if name != "nodata_value"}
    width, height = (numbers.get("cellsize") or numbers[name] for name in ("dx", "dy"))
    left = numbers["xllcorner"] if "xllcorner" in numbers else numbers["xllcenter"] - width / 2
    bottom = numbers["yllcorner"] if "yllcorner" in numbers else numbers["yllcenter"] - height / 2
    return Transform(left, width, 0, bottom + rows * height, 0, -height)


def _values(body: str, shape: tuple[int, int]) -> Array:
    words = body.replace(",", ".").split()
    if len(words) != shape[0] * shape[1]:
        raise damaged(_KIND, f"it has {len(words):,} values, but its header gives {shape[0]:,} rows of {shape[1]:,}")
    values = np.array(words, np.float64).reshape(shape)
    is_whole = not re.search(r"[^-+\d\s]", body) and np.abs(values).max() < 2**31
    return values.astype(np.int32) if is_whole else values


def open_source(path: Path, options: ReadOptions) -> Source:
    require_memory("parsing this text", path.stat().st_size * _MEMORY_PER_BYTE, options.budget, "save it as GeoTIFF")
    text, entries, at = table.decode(path.read_bytes()), {}, 0
    while entry := _ENTRY.match(text, at, _LONGEST_HEADER):
        entries[entry[1].lower().replace("centre", "center")], at = entry[2].replace(",", "."), entry.end()
    try:
        shape = int(entries["nrows"]), int(entries["ncols"])
        geo = Georeference(_transform(entries, shape[0]))
    except KeyError as error:
        raise damaged(_KIND, f"its header lacks {error}") from None
    lost = []
    if (projection := _projection_file(path)).is_file():
        if "[" in (wkt := table.decode(projection.read_bytes()).strip()):
            geo = geo._replace(wkt=wkt)
        else:
            lost.append(f"the coordinate system in {projection.name}")
    values = _values(text[at:], shape)
    header = Header(shape, values.dtype.name, "HW", meta=Description(georeference=geo, lost=tuple(lost)))
    source = Decoded(header, _KIND, lambda: values)
    return gdal.with_nodata(source, gdal.parse_nodata(entries["nodata_value"])) if "nodata_value" in entries else source


def sink_for(kind: Format, header: Header, options: WriteOptions) -> Sink:
    raise PoolError(f"an {_KIND} is read, but not written", "use .tif")


CODEC = Codec(open_source, sink_for, survey)
