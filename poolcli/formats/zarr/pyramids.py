"""A pyramid as an OME-Zarr image, with its label images."""

from collections.abc import Sequence
from pathlib import Path

from ...base.serial import JsonObject
from ..catalog import Format
from ..containers import ContainerSink, MemberResult, PyramidCodec
from ..description import Storage
from ..header import Header
from ..meaning.ome import Arrangement
from ..protocol import Canvas, WriteOptions
from . import chunks, ome_image, writing
from .ownership import OWN_ARRAYS

_PLANE_CHUNK = {"Y": 1024, "X": 1024}
_VOLUME_CHUNK = {"Z": 16, "Y": 256, "X": 256}


def arrangement(kind: Format, header: Header) -> Arrangement:
    return writing.ome_arrangement(header)


def sink_for(kind: Format, images: Sequence[MemberResult], options: WriteOptions) -> ContainerSink:
    return _Store(images, options)


def _storages(levels: Sequence[Header], options: WriteOptions) -> list[Storage]:
    """A stack whose depth shrinks is viewed as a volume, so its chunks are deep. Any other has chunks of one plane."""
    axes = levels[0].axes or ""
    is_volume = "Z" in axes and len({level.shape[axes.index("Z")] for level in levels}) > 1
    usual = Storage(3, tuple((_VOLUME_CHUNK if is_volume else _PLANE_CHUNK).get(letter, 1) for letter in axes))
    if options.chunks and len(options.chunks) > len(axes):  # A label image may lack the axis of channels.
        options = options._replace(chunks=options.chunks[-len(axes) :])
    return [writing.storage_for(level, usual, options) for level in levels]


def _folder(image: MemberResult) -> Path:
    return Path("labels", image.name) if image.name else Path()


class _Store(ContainerSink):
    def __init__(self, images: Sequence[MemberResult], options: WriteOptions) -> None:
        self._images, self._options = images, options
        self._storages = [_storages(image.levels, options) for image in images]
        self.blocks = [[storage.blocks for storage in storages] for storages in self._storages]
        self.keeps = writing.keeps(images[0].levels[0], is_image=True)

    def open(self, path: Path, shared: bool) -> list[list[Canvas]]:
        self._root, version = path, self._storages[0][0].version
        (_, *labels), canvases = self._images, []
        arrays = [(_folder(image) / str(i)).as_posix() for image in self._images for i in range(len(image.levels))]
        for image, storages in zip(self._images, self._storages, strict=True):
            folder = path / _folder(image)
            own: JsonObject = {} if image.name else {OWN_ARRAYS: arrays}
            chunks.create_group(folder, version, {**ome_image.attributes_of(image.levels, version), **own})
            canvases.append(
                [
                    writing.create_array(folder / str(index), level, storage, self._options, True, shared)
                    for index, (level, storage) in enumerate(zip(image.levels, storages, strict=True))
                ]
            )
        if labels:
            listed = ome_image.versioned({"labels": [image.name for image in labels]}, version)
            chunks.create_group(path / "labels", version, listed)
        return canvases

    def finish(self) -> None:
        chunks.remove_unfinished(self._root)


CODEC = PyramidCodec(arrangement, sink_for)
