"""A map as GDAL expects it in a GeoTIFF: north up, and with a band for each time step or level."""

import itertools
from dataclasses import replace

from ...planning.layout import find, roles
from ...planning.tiles import Region, shape_of
from ..description import Channel, Coordinate
from ..header import Array, Header
from ..meaning import cf
from ..meaning.date_texts import MIDNIGHT, iso_dates
from ..protocol import Readable

_OF_THE_DATASET = "NC_GLOBAL#"  # As GDAL names a dataset's attributes.


def needs_bands(header: Header) -> bool:
    """The pages of a georeferenced stack stay pages, but GDAL would show only the first step of a series."""
    meta = header.meta
    names = roles(header.axes or "")
    is_series = meta.is_variable or ("T" in names and not meta.flavour)
    return bool(meta.georeference) and {"H", "W"} <= set(names) and is_series


def _plane(header: Header) -> tuple[int, int]:
    return find(header.axes or "", "H"), find(header.axes or "", "W")


def _other_axes(header: Header) -> list[int]:
    return [axis for axis in range(len(header.shape)) if axis not in _plane(header)]


def runs_north(header: Header) -> bool:
    """Whether the rows of a variable run from south to north. GDAL turns such a one over."""
    georeference = header.meta.georeference
    transform = georeference.transform if georeference else None
    return header.meta.is_variable and transform is not None and transform.y_down > 0


def north_up(header: Header) -> Header:
    georeference = header.meta.georeference
    assert georeference
    height = header.shape[_plane(header)[0]]
    return replace(header, meta=replace(header.meta, georeference=georeference.resampled((-1, height), (1, 0))))


def _words_for(coordinate: Coordinate) -> list[str]:
    """Each value as a date, or with its unit."""
    if dates := iso_dates(coordinate):
        return [date.removesuffix(MIDNIGHT) for date in dates]
    unit = str(coordinate.attributes.get(cf.UNIT, ""))
    return [
        f"{cf.plain(value) if isinstance(value, bytes) else value!s} {unit}".strip()
        for value in coordinate.values.ravel()
    ]


def with_named_bands(header: Header) -> Header:
    """What a variable's other coordinates say becomes the names of its bands, or items of the raster."""
    meta = header.meta
    others = _other_axes(header)
    attributes = {_OF_THE_DATASET + name: value for name, value in (meta.group_attributes or {}).items()}
    by_axis: dict[int, list[list[str]]] = {axis: [] for axis in others}
    unused = []
    for coordinate in meta.coordinates:
        is_one_value = coordinate.values.size == 1 and set(coordinate.axes) <= set(others)
        if is_one_value and "grid_mapping_name" not in coordinate.attributes:
            attributes[coordinate.name] = _words_for(coordinate)[0]
        elif len(coordinate.axes) == 1 and coordinate.axes[0] in others:
            by_axis[coordinate.axes[0]].append([f"{coordinate.name}={words}" for words in _words_for(coordinate)])
        else:
            unused.append(coordinate)

    channels = meta.channels
    places = list(itertools.product(*(range(header.shape[axis]) for axis in others)))
    if any(by_axis.values()) or (channels and len(channels) != len(places)):
        channels = [_band_at(header, dict(zip(others, place, strict=True)), by_axis) for place in places]
    meta = replace(
        meta,
        attributes={**attributes, **meta.attributes},
        group_attributes=None if meta.group_attributes is None else {},
        coordinates=unused,
        channels=channels,
    )
    return replace(header, meta=meta)


def _band_at(header: Header, place: dict[int, int], names_by_axis: dict[int, list[list[str]]]) -> Channel:
    words = [names[index] for axis, index in place.items() for names in names_by_axis[axis]]
    channel = header.meta.channels[place.get(_channel_axis(header), 0)] if header.meta.channels else Channel()
    return channel._replace(name=", ".join(filter(None, [channel.name, *words])) or None)


def _channel_axis(header: Header) -> int:
    return next((axis for axis, role in enumerate(roles(header.axes or "")) if role in "CS"), -1)


def as_bands(header: Header) -> Header:
    """The header of what `Interleaved` reads."""
    meta = with_named_bands(header).meta
    others = _other_axes(header)
    places = list(itertools.product(*(range(header.shape[axis]) for axis in others)))
    channel_axis = _channel_axis(header)
    if len(meta.scales) > 1 and channel_axis >= 0:
        meta = replace(meta, scales=[meta.scales[place[others.index(channel_axis)]] for place in places])
    if channel_axis < 0 or header.shape[channel_axis] != len(places):
        meta = replace(meta, colour=None, alpha=None)
    meta = replace(meta, axis_names=None, storage=None, spacing={})
    height, width = (header.shape[axis] for axis in _plane(header))
    if len(places) == 1:
        return Header((height, width), header.dtype, "YX", None, meta)
    return Header((height, width, len(places)), header.dtype, "YXS", 2, meta)


class Interleaved:
    """Reads whole pixels from an array that has this header."""

    def __init__(self, stored: Readable, header: Header) -> None:
        self._stored = stored
        self._header = header

    def read(self, region: Region) -> Array:
        header = self._header
        rows, columns = _plane(header)
        wanted = [slice(0, size) for size in header.shape]
        wanted[rows], wanted[columns] = region[:2]
        values = self._stored.read(tuple(wanted))
        return values.transpose(rows, columns, *_other_axes(header)).reshape(shape_of(region))
