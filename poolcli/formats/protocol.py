"""What each format implements. Its module has a `Codec`, which opens a `Source` and makes a `Sink`."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from typing import Any, Final, NamedTuple, Protocol

from ..planning.tiles import Region
from .catalog import GDAL_READER, Format
from .description import Part, Spacing
from .header import Array, Header

UNLIMITED = 2**62


class Opened(dict[Path, Any]):
    """The datasets that a task has opened, so that their variables need not each parse the whole file."""

    def __init__(self, task: bytes | None = None) -> None:
        self._task = task or os.urandom(16)  # A later task may find other values in the files.

    def __reduce__(self) -> tuple[Callable[[bytes], "Opened"], tuple[bytes]]:
        return _opened_on_worker, (self._task,)


@lru_cache(maxsize=2)
def _opened_on_worker(task: bytes) -> Opened:
    """A cluster's worker opens its own, once for all the pieces of a task that it is sent."""
    return Opened(task)


class ReadOptions(NamedTuple):
    key: str | None = None
    indices: bool = False  # Give a palette's indices, and not its colours.
    budget: int = UNLIMITED
    expand: bool = False  # Give what a viewer shows, even where the file means its stored values.
    ignores_labels: bool = False  # The call says how to take the values, so they do not count as labels.
    raw: tuple[tuple[int, ...], str] | None = None  # The shape and dtype of a file without a header.
    level: int = 0  # The level of a pyramid to read.
    layout: str | None = None  # The axes as --layout names them.
    spacing: tuple[tuple[str, Spacing], ...] = ()  # What --spacing gives, by the role of the axis.
    neighbours: tuple[str, ...] | None = None  # The files that may describe this one, if its folder was listed.
    opened: Opened | None = None


class WriteOptions(NamedTuple):
    quality: int | None = None
    budget: int = UNLIMITED
    is_piped: bool = False  # No files can then be written beside the result.
    compress: str | None = None
    chunks: tuple[int, ...] | None = None
    shards: tuple[int, ...] | None = None
    zarr_format: int | None = None
    threads: int = 1
    is_part: bool = False  # The file will be joined with those of other arrays.


class Member(NamedTuple):
    """One array of an input. A plain file has one, and an image has one more for each of its label images."""

    path: Path  # Absolute. A link as its last part stays, since files that belong to it lie beside the link.
    label: str  # As the user would write it.
    key: str | None = None  # Which of the file's arrays it is.
    name: str = ""  # What a result that holds several members calls it.
    is_labels: bool = False  # It segments the input's first member.
    is_weights: bool = False
    is_optional: bool = False  # The call did not name it, so it may be left out with a warning.
    stack: str = ""  # The letter of a new first axis, on which the `parts` lie.
    parts: Sequence["Member"] = ()
    is_series: bool = False  # The parts are joined along a time axis that they have, and so get no new one.
    neighbours: tuple[str, ...] | None = None  # See ReadOptions.

    @property
    def stacked_files(self) -> list[str]:
        return [label for part in self.parts for label in part.stacked_files or [part.label]]

    @property
    def letters(self) -> str:
        """The letters of all new axes. The parts of a stack may be stacks."""
        return self.stack + self.parts[0].letters if self.stack else ""


class Contents(NamedTuple):
    """What a file holds beside the array that is read."""

    members: Mapping[str, tuple[int, ...]] = {}  # What --key can pick, with the shapes.
    levels: Sequence[tuple[int, ...]] = ()  # The shapes of the array's smaller levels.


class Survey(NamedTuple):
    """What a batch must know of an input before any work starts."""

    files: Sequence[Path]  # Every file that is opened to read the input. A folder stands for everything in it.
    lossless: str | None = None  # A format that holds this file's results exactly. It overrides `Format.stand_in`.
    image: Path | None = None  # If an image is spread over several files, all of them give the same path here.
    members: Sequence[Member] = ()  # Those that come with the array that the call means.


class Readable(Protocol):
    def read(self, region: Region) -> Array: ...


class Source(ABC):
    """An opened array. Several threads may read from it at once, and a `View` gives it another header.

    `chunks` is the shape of the smallest region that is worth reading, or None if the file can only be decoded whole.
    `least_bytes` is how much is decoded for even the smallest read.
    """

    def __init__(self, header: Header, chunks: tuple[int, ...] | None = None, least_bytes: int = 0) -> None:
        self.header: Final = header
        self.chunks: Final = chunks
        self.least_bytes: Final = least_bytes

    @abstractmethod
    def read(self, region: Region) -> Array: ...

    def in_use(self) -> AbstractContextManager[object]:
        """A source may free its memory when this block ends."""
        return nullcontext()


class Canvas(Protocol):
    """Takes a result region by region, from several threads at once."""

    def write(self, region: Region, values: Array) -> None: ...


class Sink(ABC):
    """A result that its format has accepted. Nothing is allocated or written before `open`."""

    keeps: frozenset[Part]  # What the file will hold of a description.
    notes: tuple[str, ...] = ()
    stored: Header | None = None  # The array in the file, if the sink moves the result's axes.
    held_bytes: int = 0  # The memory that the sink holds, not counting the regions that are handed to it.
    disk_bytes: int  # The least room that it can need on the disk.
    blocks: tuple[int, ...] | None = None  # The shape of the blocks that must each be written whole, by one writer.

    @abstractmethod
    def open(self, path: Path, shared: bool = False) -> Canvas:
        """Begin the file. With `shared`, the canvas can be sent to other processes."""

    @abstractmethod
    def finish(self) -> None:
        """Complete the file, once every region is written."""


def _one_file(path: Path, options: ReadOptions) -> Survey:
    return Survey([path])


def _nothing_else(path: Path, options: ReadOptions) -> Contents:
    return Contents()


class Written(NamedTuple):
    """A file with one array."""

    path: Path
    header: Header


class Codec(NamedTuple):
    open_source: Callable[[Path, ReadOptions], Source]  # Reads the header. Values are read when they are asked for.
    sink_for: Callable[[Format, Header, WriteOptions], Sink]  # Refuses a result that the format cannot hold.
    survey: Callable[[Path, ReadOptions], Survey] = _one_file
    contents: Callable[[Path, ReadOptions], Contents] = _nothing_else
    # Makes one file of several that each hold one array, which are given by their names.
    join: Callable[[Mapping[str, Written], Path], None] | None = None

    @property
    def has_members(self) -> bool:
        return self.contents is not _nothing_else


def codec_of(file_format: Format) -> Codec:
    module = import_module(f"{__package__}.{file_format.module}")
    codec: Codec = module.codec_for(file_format) if file_format.module == GDAL_READER else module.CODEC
    return codec
