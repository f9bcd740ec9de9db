"""A pyramid as an OME-Zarr image, with its label images."""

from collections.abc import Sequence
from pathlib import Path

from ..catalog import Format
from ..containers import ContainerSink, MemberResult, PyramidCodec
from ..datasets.results import keeps
from ..description import Storage
from ..header import Header
from ..meaning.ome import Arrangement
from ..protocol import Canvas, WriteOptions
from ..writing import BEST_COMPRESSION
from . import arrays, chunks, contrast, datasets, ome_image, plates
from .ownership import OWN_ARRAYS

_PLANE_CHUNK = {"Y": 1024, "X": 1024}
_VOLUME_CHUNK = {"Z": 16, "Y": 256, "X": 256}


def arrangement(file_format: Format, header: Header) -> Arrangement:
    return Arrangement.of(header, "TCZ", keeps_samples=False)


def sink_for(file_format: Format, images: Sequence[MemberResult], options: WriteOptions) -> ContainerSink:
    given = images[0].levels[0].meta.storage
    if given and len(images[0].levels) == 1:  # It is no pyramid, so each image is stored as its input was.
        version = options.zarr_format or (3 if options.shards else given.version)
        results = (image.levels[0] for image in images)
        storages = [
            [arrays.storage_for(header, header.meta.storage, _fitting(options, header)._replace(zarr_format=version))]
            for header in results
        ]
        return Store(images, storages, options)
    sharded = {}
    if given and given.shards and not (options.shards or options.zarr_format == 2):
        sharded = _by_letter(images[0].levels[0], given)
    return Store(images, [_storages(image.levels, options, sharded) for image in images], options)


def _by_letter(header: Header, storage: Storage) -> dict[str, tuple[int, int]]:
    return dict(zip(header.axes or "", zip(storage.chunks, storage.blocks, strict=True), strict=True))


def _storages(levels: Sequence[Header], options: WriteOptions, sharded: dict[str, tuple[int, int]]) -> list[Storage]:
    """A stack whose depth shrinks is viewed as a volume, so its chunks are deep. Any other has chunks of one plane.

    The chunks and shards of a sharded input stay.
    """
    axes = levels[0].axes or ""
    is_volume = "Z" in axes and len({level.shape[axes.index("Z")] for level in levels}) > 1
    usual = Storage(3, tuple((_VOLUME_CHUNK if is_volume else _PLANE_CHUNK).get(letter, 1) for letter in axes))
    if sharded:
        usual = Storage(3, *zip(*(sharded.get(letter, (1, 1)) for letter in axes), strict=True))
    return [arrays.storage_for(level, usual, _fitting(options, level)) for level in levels]


def _fitting(options: WriteOptions, header: Header) -> WriteOptions:
    """A label image may lack the axis of channels."""
    rank = len(header.shape)
    chunks = options.chunks[-rank:] if options.chunks else None
    shards = options.shards[-rank:] if options.shards else None
    return options._replace(chunks=chunks, shards=shards)


def _folder(image: MemberResult) -> Path:
    return Path("labels", image.name) if image.name else Path()


class Store(ContainerSink):
    def __init__(
        self, images: Sequence[MemberResult], storages: Sequence[Sequence[Storage]], options: WriteOptions
    ) -> None:
        self._images = images
        self._storages = storages
        self._options = options
        first = images[0].levels[0]
        self.blocks = [[storage.blocks for storage in of_levels] for of_levels in storages]
        self.keeps = keeps(first) | ome_image.keeps(first)
        self.disk_bytes = first.nbytes // BEST_COMPRESSION

    def open(self, path: Path, shared: bool) -> list[list[Canvas]]:
        self._root = path
        self._sampled = None
        canvases = []
        for image, storages in zip(self._images, self._storages, strict=True):
            of_levels = []
            for index, (level, storage) in enumerate(zip(image.levels, storages, strict=True)):
                attributes = datasets.attributes_of(level, storage.version)
                folder = path / _folder(image) / str(index)
                of_levels.append(arrays.create(folder, level, storage, self._options, attributes, True, shared))
            canvases.append(of_levels)
        first = self._images[0].levels[0]
        if contrast.is_wanted(first):
            self._sampled = contrast.Sampled(canvases[0][0], first, path)
            canvases[0][0] = self._sampled
        return canvases

    def finish(self) -> None:
        first, *labels = self._images
        version = self._storages[0][0].version
        attributes = ome_image.attributes_of(first.levels, version, self._sampled.limits() if self._sampled else {})
        listed = [(_folder(image) / str(i)).as_posix() for image in self._images for i in range(len(image.levels))]
        chunks.create_group(self._root, version, attributes | {OWN_ARRAYS: listed})
        for image in labels:
            chunks.create_group(
                self._root / _folder(image), version, ome_image.attributes_of(image.levels, version, {})
            )
        if labels:
            plates.list_labels(self._root, [image.name for image in labels], version)
        chunks.remove_unfinished(self._root)


CODEC = PyramidCodec(arrangement, sink_for)
