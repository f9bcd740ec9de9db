"""What each format implements. Its module is a `Codec`, which opens a `Source` and makes a `Sink`."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

from ..planning.tiles import Region
from .catalog import Format
from .description import Part, Spacing
from .header import Array, Header

if TYPE_CHECKING:
    from .meaning.ome import Arrangement

UNLIMITED = 2**62


class ReadOptions(NamedTuple):
    key: str | None = None
    indices: bool = False  # Give a palette's indices, and not its colours.
    budget: int = UNLIMITED
    expand: bool = False  # Give what a viewer shows, even where the file means its stored values.
    lists: bool = False  # Fill in the source's `levels` and `members`, even if that takes time.
    raw: tuple[tuple[int, ...], str] | None = None  # The shape and dtype of a file without a header.
    level: int = 0  # The level of a pyramid to read.
    layout: str | None = None  # The axes as --layout names them.
    spacing: tuple[tuple[str, Spacing], ...] = ()  # What --spacing gives, by the role of the axis.


class WriteOptions(NamedTuple):
    quality: int | None = None
    budget: int = UNLIMITED
    is_piped: bool = False  # No files can then be written beside the result.
    compress: str | None = None
    chunks: tuple[int, ...] | None = None
    zarr_format: int | None = None
    threads: int = 1


class Survey(NamedTuple):
    """What a batch must know of an input before any work starts."""

    files: Sequence[Path]  # Every file that is opened to read the input. A folder stands for everything in it.
    lossless: str | None = None  # A format that holds this file's results exactly. It overrides `Format.stand_in`.
    image: Path | None = None  # If an image is spread over several files, all of them give the same path here.


class Readable(Protocol):
    def read(self, region: Region) -> Array: ...


class Source(ABC):
    """An opened input. Several threads may read from it at once."""

    header: Header
    # The shape of the smallest region that is worth reading. None if the file can only be decoded whole.
    chunks: tuple[int, ...] | None = None
    # How much is decoded for even the smallest read.
    least_bytes: int = 0
    # What else the file holds: the shapes of its smaller levels, and what --key can pick.
    levels: Sequence[tuple[int, ...]] = ()
    members: Sequence[str] = ()

    @abstractmethod
    def read(self, region: Region) -> Array: ...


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
        """With `shared`, the canvas can be sent to other processes."""

    @abstractmethod
    def finish(self) -> None:
        """Complete the file, once every region is written."""


class Codec(Protocol):
    def survey(self, path: Path, options: ReadOptions) -> Survey: ...

    def open_source(self, path: Path, options: ReadOptions) -> Source:
        """Read a file's header. Its values are read when they are asked for."""

    def sink_for(self, kind: Format, header: Header, options: WriteOptions) -> Sink:
        """Refuse a result that the format or the budget cannot hold."""


class Image(NamedTuple):
    """The levels of a pyramid, the largest first. Label images have a name."""

    levels: Sequence[Header]
    name: str = ""


class PyramidSink(ABC):
    """Like a sink, for an image and then any label images. It has blocks and a canvas for each level of each."""

    keeps: frozenset[Part]
    notes: tuple[str, ...] = ()
    blocks: Sequence[Sequence[tuple[int, ...]]]

    @abstractmethod
    def open(self, path: Path, shared: bool) -> Sequence[Sequence[Canvas]]: ...

    @abstractmethod
    def finish(self) -> None: ...


class PyramidCodec(Protocol):
    def arrangement(self, kind: Format, header: Header) -> "Arrangement":
        """The order in which the format stores these axes."""

    def sink_for(self, kind: Format, images: Sequence[Image], options: WriteOptions) -> PyramidSink:
        """The axes of the images are already in the order that `arrangement` gave."""


def one_file(path: Path, options: ReadOptions) -> Survey:
    """The survey of a format whose files stand alone."""
    return Survey([path])
