"""Results that hold several arrays: the members of an input, each with one level or more."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from .catalog import Format
from .description import Part
from .header import Header
from .protocol import Canvas, WriteOptions
from .writing import BEST_COMPRESSION, losses, require_offered, with_fitting_profile

if TYPE_CHECKING:
    from .meaning.ome import Arrangement


class MemberResult(NamedTuple):
    name: str  # That of its member.
    levels: Sequence[Header]  # The largest first.


class ContainerSink(ABC):
    """Like a sink, for the results of all members. It has blocks and a canvas for each level of each."""

    keeps: frozenset[Part]
    notes: tuple[str, ...] = ()
    stored: Header | None = None  # See Sink.
    held_bytes: int = 0
    disk_bytes: int
    blocks: Sequence[Sequence[tuple[int, ...]]]  # An empty one lets tiles be written in any shape.

    @abstractmethod
    def open(self, path: Path, shared: bool) -> Sequence[Sequence[Canvas]]: ...

    @abstractmethod
    def finish(self) -> None: ...


class PyramidCodec(NamedTuple):
    arrangement: Callable[[Format, Header], "Arrangement"]  # The order in which the format stores these axes.
    sink_for: Callable[[Format, Sequence[MemberResult], WriteOptions], ContainerSink]  # Gets the axes in that order.


class ArrangedPyramid(ContainerSink):
    """Stores an image and its label images. Its blocks and canvases have their axes as they were given."""

    def __init__(self, file_format: Format, images: Sequence[MemberResult], options: WriteOptions) -> None:
        from .meaning.ome import kept_when_arranged

        require_offered(file_format, options)
        codec: PyramidCodec = import_module(f"{__package__}.{file_format.pyramids}").CODEC
        images = [
            image._replace(levels=[with_fitting_profile(file_format, level) for level in image.levels])
            for image in images
        ]
        first = images[0].levels[0]
        self._arrangements = [codec.arrangement(file_format, image.levels[0]) for image in images]
        self.arrangement = self._arrangements[0]
        stored = [
            image._replace(levels=list(map(arrangement.applied_to, image.levels)))
            for image, arrangement in zip(images, self._arrangements, strict=True)
        ]
        sink = codec.sink_for(file_format, stored, options)
        self._sink = sink
        self.keeps = kept_when_arranged(sink.keeps)
        self.notes = (*self.arrangement.notes, *sink.notes, *losses(file_format, first, self.keeps))
        self.blocks = [
            [arrangement.blocks(level, len(image.levels[0].shape)) for level in blocks]
            for image, arrangement, blocks in zip(images, self._arrangements, sink.blocks, strict=True)
        ]
        total = sum(level.nbytes for image in images for level in image.levels)
        self.disk_bytes = total if options.compress == "none" else total // BEST_COMPRESSION

    def open(self, path: Path, shared: bool) -> list[list[Canvas]]:
        images = zip(self._arrangements, self._sink.open(path, shared), strict=True)
        return [list(map(arrangement.canvas, canvases)) for arrangement, canvases in images]

    def finish(self) -> None:
        self._sink.finish()
