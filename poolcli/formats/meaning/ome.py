"""What OME-TIFF and OME-Zarr share: five axes with fixed meanings, and a few dtypes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ...base.errors import PoolError
from ...base.notation import show_shape
from ...planning.layout import channel_axis, roles, spacing_roles
from ...planning.tiles import Region, shape_of
from ..description import Channel, Description, Part, Spacing
from ..header import Array, Header
from ..protocol import Canvas, Sink

_LETTERS = {"H": "Y", "W": "X", "L": "X", "D": "Z", "Z": "Z", "T": "T", "C": "C"}
_RGBA = (
    Channel("red", (255, 0, 0)),
    Channel("green", (0, 255, 0)),
    Channel("blue", (0, 0, 255)),
    Channel("alpha", (0, 0, 0)),
)
_ROLES = {"Y": "H", "X": "W"}
_MICROMETRES_PER_INCH = 25400


@dataclass(frozen=True)
class Arrangement:
    """How the axes of a result are named and reordered in the array that is stored."""

    letters: str  # For each stored axis.
    sources: tuple[int | None, ...]  # The result's axis that each stored axis comes from. None adds one of size 1.
    notes: tuple[str, ...]

    @classmethod
    def of(cls, header: Header, order: str | None, keeps_samples: bool, title: str = "OME") -> "Arrangement":
        """Name the axes as OME does. Without an `order`, only the plane moves, to the end."""
        names = roles(header.axes or "")
        places = {}
        notes = []
        for axis, role in enumerate(names):
            letter = "S" if keeps_samples and axis == channel_axis(header.axes or "") else _LETTERS.get(role)
            if letter and letter not in places:
                places[letter] = axis
        for axis, role in enumerate(names):
            if axis in places.values() or header.shape[axis] == 1:
                continue
            free = [letter for letter in "TZC" if letter not in places]
            if not free:
                raise PoolError(
                    f"{title} has one axis each for time, channel and depth, but the result is "
                    f"{show_shape(header.shape)} ({header.axes})",
                    "write a plain .zarr or .npy",
                )
            places[free[0]] = axis
            notes.append(f"{title} has no axis {role}, so it is stored as {free[0]}")
        if header.meta.alpha and "S" not in places:
            notes.append(f"{title} has no alpha, so it is stored as the last of the channels")
        lead = [letter for letter in order or sorted(places, key=places.__getitem__) if letter in places]
        letters = "".join(letter for letter in lead if letter in "TCZ") + ("YXS" if "S" in places else "YX")
        return cls(letters, tuple(map(places.get, letters)), tuple(notes))

    def moved(self, values: Sequence[int]) -> tuple[int, ...]:
        return tuple(1 if axis is None else values[axis] for axis in self.sources)

    def canvas(self, stored: Canvas) -> Canvas:
        return _Moving(stored, self.sources)

    def blocks(self, stored: Sequence[int], rank: int) -> tuple[int, ...]:
        """A block shape of the stored array, in the order of the result's axes."""
        by_axis = dict(zip(self.sources, stored, strict=True))
        return tuple(by_axis.get(axis, 1) for axis in range(rank))

    def applied_to(self, header: Header) -> Header:
        meta = header.meta
        names = spacing_roles(header.axes or "")
        stated = spacing_of(meta)
        spacing = {
            _ROLES.get(letter, letter): stated[names[axis]]
            for letter, axis in zip(self.letters, self.sources, strict=True)
            if axis is not None and letter in "TZYX" and names[axis] in stated
        }
        storage = meta.storage
        if storage:
            shards = self.moved(storage.shards) if storage.shards else None
            storage = storage._replace(chunks=self.moved(storage.chunks), shards=shards)
        axis_names = tuple(self.letters.lower())
        if meta.colour == "rgb" and "S" not in self.letters and not meta.channels:
            meta = replace(meta, channels=_RGBA[: header.shape[header.samples or 0]])
        meta = replace(meta, spacing=spacing, axis_names=axis_names, coordinates=(), storage=storage, flavour="ome")
        return Header(self.moved(header.shape), header.dtype, self.letters, channel_axis(self.letters), meta)


def spacing_of(meta: Description) -> dict[str, Spacing]:
    """The spacing that a file states, or that a fine resolution implies."""
    dpi = meta.resolution.dpi if meta.resolution else None
    if meta.spacing or not (dpi and meta.has_fine_resolution):
        return dict(meta.spacing)
    return {role: Spacing(_MICROMETRES_PER_INCH / dots, "um") for role, dots in zip("WH", dpi, strict=True)}


@dataclass(frozen=True)
class _Moving:
    canvas: Canvas
    sources: tuple[int | None, ...]

    def write(self, region: Region, values: Array) -> None:
        moved = tuple(slice(0, 1) if axis is None else region[axis] for axis in self.sources)
        kept = [axis for axis in self.sources if axis is not None]
        order = kept + [axis for axis in range(values.ndim) if axis not in kept]
        self.canvas.write(moved, np.transpose(values, order).reshape(shape_of(moved)))


def kept_when_arranged(keeps: frozenset[Part]) -> frozenset[Part]:
    return (keeps | {Part.AXES, Part.PIXEL_SIZE}) - {Part.COORDINATES}


class Arranged(Sink):
    """Stores a result with its axes moved."""

    def __init__(self, header: Header, arrangement: Arrangement, sink_for: Callable[[Header], Sink]) -> None:
        self.stored = arrangement.applied_to(header)
        self._arrangement = arrangement
        sink = sink_for(self.stored)
        self._sink = sink
        self.notes = arrangement.notes + sink.notes
        self.held_bytes = sink.held_bytes
        self.disk_bytes = sink.disk_bytes
        self.keeps = kept_when_arranged(sink.keeps)
        self.blocks = arrangement.blocks(sink.blocks, len(header.shape)) if sink.blocks else None

    def open(self, path: Path, shared: bool = False) -> Canvas:
        return self._arrangement.canvas(self._sink.open(path, shared))

    def finish(self) -> None:
        self._sink.finish()
