"""Several files as one array, on a new first axis."""

from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from datetime import datetime, timedelta
from itertools import pairwise

import numpy as np

from ..base.errors import PoolError
from ..base.notation import show_shape
from ..planning.layout import find, roles
from ..planning.tiles import Region
from .description import Channel, Coordinate, Description, Part, ValueScale
from .grid import Grid
from .header import Array, Header
from .meaning import cf
from .protocol import Source
from .reading import empty_for
from .stack_worlds import other_place, with_one_world

# The values mean the same without these, so they are dropped silently.
_LOOKS = (Part.PROFILE, Part.CONTRAST, Part.AXES)
_Facet = Callable[[Description], object]
# What must be the same in all files, since the array can say it only once.
_MEANING: dict[str, _Facet] = {
    "nodata value": lambda meta: None if meta.nodata is None else str(float(meta.nodata)),  # As text, NaN equals NaN.
    "way of marking missing cells": lambda meta: meta.mask,
    "dtype": lambda meta: meta.is_bfloat16,
    "alpha": lambda meta: meta.alpha,
    "calibration curve": lambda meta: meta.curve,
}
_SCALE: dict[str, _Facet] = {"value scale": lambda meta: list(meta.scales)}
_WAY_OUT = "move it out, or select the others with --include"


def _words(header: Header) -> str:
    return f"{show_shape(header.shape)} {header.dtype} ({header.axes})"


def _are_equal(one: object, other: object) -> bool:
    try:
        np.testing.assert_equal(one, other)  # It looks into tuples and arrays, and takes NaN for equal to NaN.
    except AssertionError:
        return False
    return True


def _in_common(metas: Sequence[Description]) -> Description:
    """The fields on which all descriptions agree. The parts in which they differ are noted as lost."""
    first = metas[0]
    alike = {}
    for name in (declared.name for declared in fields(Description)):
        value = getattr(first, name)
        if all(getattr(meta, name) is value or _are_equal(getattr(meta, name), value) for meta in metas):
            alike[name] = value
    common = Description(**alike)
    differing = dict.fromkeys(part for meta in metas for part in meta.parts if part not in (*common.parts, *_LOOKS))
    lost = [*dict.fromkeys(words for meta in metas for words in meta.lost)]
    return replace(common, lost=(*lost, *(f"{part.value}, in which the files differ" for part in differing)))


def _coordinates(metas: Sequence[Description]) -> tuple[list[Coordinate], list[str]]:
    """The coordinates of the stack, and in words those that it loses. Single values go on the new axis."""
    kept = []
    lost = []
    by_file = [{coordinate.name: coordinate for coordinate in meta.coordinates} for meta in metas]
    for name in dict.fromkeys(name for by_name in by_file for name in by_name):
        namesakes = [by_name[name] for by_name in by_file if name in by_name]
        first = namesakes[0]
        have_same_attributes = all(_are_equal(dict(other.attributes), dict(first.attributes)) for other in namesakes)
        is_alike = len(namesakes) == len(metas) and have_same_attributes
        if is_alike and all(_are_equal(other, first) for other in namesakes):
            kept.append(first._replace(axes=tuple(axis + 1 for axis in first.axes)))
        elif is_alike and not (first.axes or first.bounds):
            kept.append(first._replace(axes=(0,), values=np.stack([other.values for other in namesakes])))
        else:
            lost.append(f"the coordinate {name}, in which the files differ")
    return kept, lost


def _require_fit(headers: Sequence[Header], names: Sequence[str], facets: dict[str, _Facet], what: str) -> None:
    first = headers[0]
    for header, name in zip(headers, names, strict=True):
        if (header.shape, header.dtype, header.axes) != (first.shape, first.dtype, first.axes):
            raise PoolError(
                f"{name} does not fit the stack: {what} is {_words(header)}, against {_words(first)} for {names[0]}",
                _WAY_OUT,
            )
        for words, facet in facets.items():
            if facet(header.meta) != facet(first.meta):
                raise PoolError(f"{name} does not fit the stack: it has another {words} than {names[0]}", _WAY_OUT)


def _require_one_grid(headers: Sequence[Header], names: Sequence[str]) -> None:
    first = Grid.of(headers[0])
    for header, name in zip(headers[1:], names[1:], strict=True):
        grid = Grid.of(header)
        difference = grid.difference(first, range(len(first.axes)), may_be_moved=True)
        if difference is None and grid.steps.keys() != first.steps.keys():  # The stack would say it of all files.
            is_map = header.meta.georeference or first.header.meta.georeference
            difference = "another georeference" if is_map else "another spacing"
        if difference:
            raise PoolError(f"{name} does not fit the stack: against {names[0]}, it has {difference}", _WAY_OUT)


def _other_coordinate(header: Header, first: Header) -> str | None:
    """In words, a coordinate that puts the cells of a file in other places than those of the first."""
    places = {each.name: each.values for each in first.meta.coordinates if each.values.size > 1}
    for coordinate in header.meta.coordinates:
        values = coordinate.values
        wanted = places.get(coordinate.name)
        is_place = cf.direction(coordinate.attributes) or coordinate.name in (header.meta.axis_names or ())
        if wanted is None or not is_place:
            continue
        are_numbers = values.shape == wanted.shape and {values.dtype.kind, wanted.dtype.kind} <= set("iuf")
        if not (np.allclose(values, wanted, 1e-6, 0, equal_nan=True) if are_numbers else _are_equal(values, wanted)):
            return f"other values of the coordinate {coordinate.name}"
    return None


def _require_one_place(headers: Sequence[Header], names: Sequence[str]) -> None:
    first = headers[0]
    for header, name in zip(headers[1:], names[1:], strict=True):
        difference = other_place(header.meta.world, first.meta.world) or _other_coordinate(header, first)
        if difference:
            raise PoolError(
                f"{name} does not fit the stack: against {names[0]}, it has {difference}",
                "put the files on one grid first, or pair their cells by index with --stack N",
            )


def with_dates(header: Header, dates: Sequence[datetime]) -> Header:
    """A stack whose first axis has these dates, if they rise and its files state no time of their own."""
    meta = header.meta
    has_time = any(
        each.name == "time" or (each.axes == (0,) and cf.direction(each.attributes) == "t") for each in meta.coordinates
    )
    if not dates or has_time or any(later <= earlier for earlier, later in pairwise(dates)):
        return header
    start = datetime.combine(dates[0], datetime.min.time())
    days = np.array([(date - start) / timedelta(days=1) for date in dates])
    attributes = {"standard_name": "time", "units": f"days since {start:%Y-%m-%d}", "calendar": "standard", "axis": "T"}
    names = meta.axis_names or roles(header.axes or "").translate(str.maketrans("HWD", "YXZ")).lower()
    coordinates = [Coordinate("time", (0,), days, attributes), *meta.coordinates]
    return replace(header, meta=replace(meta, axis_names=("time", *names[1:]), coordinates=coordinates))


def _as_channels(metas: Sequence[Description], names: Sequence[str]) -> list[Description]:
    """The descriptions of files that each become a channel, all with the channels and scales of the whole."""
    channels = [meta.channels[0] if meta.channels else Channel() for meta in metas]
    channels = [channel._replace(name=channel.name or name) for channel, name in zip(channels, names, strict=True)]
    scales = [meta.scales[0] if meta.scales else ValueScale() for meta in metas]
    if len(set(scales)) == 1:
        scales = list(metas[0].scales)
    return [replace(meta, channels=channels, scales=scales, colour=None) for meta in metas]


def stacked_header(
    letter: str,
    headers: Sequence[Header],
    names: Sequence[str],
    channel_names: Sequence[str] = (),
    are_results: bool = False,
) -> Header:
    """The header of the stack. All headers must name their axes, and only results may lie on different grids."""
    first = headers[0]
    axes = headers[0].axes or ""
    are_channels = letter == "C" and find(axes, "C") < 0
    facets = _MEANING | ({} if are_channels else _SCALE)
    _require_fit(headers, names, facets, "its result" if are_results else "it")
    metas = [header.meta for header in headers]
    if not are_results:  # Slices state their own positions, and the stack starts at the first.
        _require_one_grid(headers, names)
        if letter != "N":
            _require_one_place(headers, names)
        metas = with_one_world([replace(meta, spacing=first.meta.spacing) for meta in metas])
    if are_channels:
        metas = _as_channels(metas, channel_names)
    coordinates, lost = _coordinates(metas)
    common = _in_common([replace(meta.with_new_planes(), coordinates=(), storage=None) for meta in metas])

    if letter == "C" and first.samples is not None and "S" not in axes:
        axes = axes.replace("C", "S")
    elif letter == "N":
        axes = axes.replace("N", "I")
    if letter in axes or (letter == "Z" and "D" in axes):
        raise PoolError(
            f"{names[0]} has an axis {letter} of its own: it is {_words(first)}", "give --stack another letter"
        )
    axis_names = (letter.lower(), *common.axis_names) if common.axis_names else common.axis_names
    meta = replace(
        common,
        axis_names=axis_names,
        coordinates=coordinates,
        items=names if letter == "N" else (),
        lost=(*common.lost, *lost),
    )
    notes = tuple(f"{name}: {note}" for header, name in zip(headers, names, strict=True) for note in header.notes)
    samples = None if first.samples is None else first.samples + 1
    return Header((len(headers), *first.shape), first.dtype, letter + axes, samples, meta, notes)


class StackedFile:
    """A file of a stack. If it is decoded whole, it is opened anew for each read, so that its values are not kept."""

    def __init__(self, name: str, opener: Callable[[], Source]) -> None:
        self.name = name
        self._opener = opener
        self._kept: Source | None = None

    def open(self) -> Source:
        source = self._kept or self._opener()
        if source.chunks:
            self._kept = source
        return source


class Stacked(Source):
    def __init__(
        self, header: Header, chunks: tuple[int, ...] | None, least_bytes: int, parts: Sequence[StackedFile]
    ) -> None:
        super().__init__(header, chunks, least_bytes)
        self._parts = parts

    def read(self, region: Region) -> Array:
        values = empty_for(self.header, region)
        for place, part in enumerate(self._parts[region[0]]):
            try:
                values[place] = part.open().read(region[1:])
            except PoolError as error:
                raise error.about(part.name) from None
        return values
