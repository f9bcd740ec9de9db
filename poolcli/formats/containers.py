"""Storing the levels of a pyramid in the order of axes that its format needs."""

from collections.abc import Sequence
from pathlib import Path

from .catalog import Format
from .meaning.ome import kept_when_arranged
from .protocol import Canvas, Image, PyramidSink, WriteOptions
from .writing import BEST_COMPRESSION, losses, require_offered


class ArrangedPyramid(PyramidSink):
    """Its blocks and canvases have the axes of the images as they were given."""

    def __init__(self, kind: Format, images: Sequence[Image], options: WriteOptions) -> None:
        assert kind.pyramids
        require_offered(kind, options)
        codec, first = kind.pyramids(), images[0].levels[0]
        self._arrangements = [codec.arrangement(kind, image.levels[0]) for image in images]
        self.arrangement = self._arrangements[0]
        stored = [
            image._replace(levels=list(map(arrangement.applied_to, image.levels)))
            for image, arrangement in zip(images, self._arrangements, strict=True)
        ]
        self._sink = sink = codec.sink_for(kind, stored, options)
        self.keeps = kept_when_arranged(sink.keeps)
        self.notes = (*self.arrangement.notes, *sink.notes, *losses(kind, first, self.keeps))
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
