"""The sink for each form of tree. All are of one kind: they have blocks and a canvas for each result of each field."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ..formats.catalog import FITS, ZARR, Format
from ..formats.containers import ArrangedPyramid, ContainerSink, MemberResult
from ..formats.description import Part
from ..formats.header import Array, Header, require_memory
from ..formats.protocol import Canvas, Sink, WriteOptions, Written, codec_of
from ..formats.writing import buffer_for, sink_for
from ..planning.tiles import Region, whole
from .buffering import BlockBuffer
from .files.outputs import Output
from .footprint import CODEC_COPIES
from .records import merged_warnings
from .tasks import Context
from .tree import Field, Form

if TYPE_CHECKING:
    from ..formats.zarr.plates import Plate


class Saving(NamedTuple):
    sink: ContainerSink
    path: Callable[[], Path] = Path  # Where it is staged. That is asked only if it is really written.
    output: Output | None = None

    @classmethod
    def to(cls, output: Output, sink: ContainerSink, context: Context) -> "Saving":
        return cls(sink, partial(context.path_for, output), output)


def forms_held(kind: Format, source: Format) -> set[Form]:
    """The forms of tree that a format can hold, if they come from files of the format `source`."""
    forms = {Form.BATCH}
    if kind.is_store:
        forms |= {Form.IMAGE, Form.PLATE}
    if kind.datasets and not kind.is_ome:
        forms |= {Form.DATASET, Form.VARIABLE}
    if kind.archives and (kind is not FITS or source is FITS):
        forms.add(Form.ARCHIVE)
    return forms


class OneArray(ContainerSink):
    def __init__(self, sink: Sink) -> None:
        self._sink = sink
        self.keeps = sink.keeps
        self.notes = sink.notes
        self.stored = sink.stored
        self.held_bytes = sink.held_bytes
        self.disk_bytes = sink.disk_bytes
        self.blocks = [[sink.blocks or ()]]

    def open(self, path: Path, shared: bool) -> list[list[Canvas]]:
        return [[self._sink.open(path, shared)]]

    def finish(self) -> None:
        self._sink.finish()


class InMemory(ContainerSink):
    """An array for each field."""

    keeps = frozenset(Part)
    disk_bytes = 0

    def __init__(self, results: Sequence[Header]) -> None:
        self._results = results
        self.blocks = [[()]] * len(results)

    def open(self, path: Path, shared: bool) -> list[list[Canvas]]:
        self._buffers = [buffer_for(Header(result.shape, result.dtype), None, False) for result in self._results]
        return [[buffer] for buffer in self._buffers]

    def finish(self) -> None:
        self.arrays = [
            buffer.read(whole(result.shape)) for buffer, result in zip(self._buffers, self._results, strict=True)
        ]


class _Item(NamedTuple):
    """One index on the first axis of a canvas."""

    canvas: Canvas
    position: int

    def write(self, region: Region, values: Array) -> None:
        self.canvas.write((slice(self.position, self.position + 1), *region), values[None])


class Batch(OneArray):
    """One array, in which each field has an index on the first axis. Its blocks may span several fields."""

    def __init__(self, kind: Format, header: Header, options: WriteOptions) -> None:
        super().__init__(sink_for(kind, header, options))
        self._header = header
        self._budget = options.budget
        self.blocks = [[()]] * header.shape[0]

    def open(self, path: Path, shared: bool) -> list[list[Canvas]]:
        canvas = self._sink.open(path, shared)
        self._buffer = None
        if blocks := self._sink.blocks:
            canvas = self._buffer = BlockBuffer.to(canvas, self._header, blocks, path, self._budget // CODEC_COPIES)
        return [[_Item(canvas, index)] for index in range(self._header.shape[0])]

    def finish(self) -> None:
        for region in self._buffer.regions if self._buffer else ():
            assert self._buffer
            self._buffer.flush(region)
        self._sink.finish()


class _Several(ContainerSink):
    """Sinks that lie side by side, by their keys."""

    def __init__(self, sinks: Mapping[str, ContainerSink]) -> None:
        self._sinks = sinks
        self.keeps = frozenset.intersection(*(sink.keeps for sink in sinks.values()))
        self.notes = tuple(merged_warnings((key, sink.notes) for key, sink in sinks.items()))
        self.held_bytes = sum(sink.held_bytes for sink in sinks.values())
        self.disk_bytes = sum(sink.disk_bytes for sink in sinks.values())
        self.blocks = [blocks for sink in sinks.values() for blocks in sink.blocks]

    def _open_each(self, paths: Mapping[str, Path], shared: bool) -> list[Sequence[Canvas]]:
        return [canvases for key, sink in self._sinks.items() for canvases in sink.open(paths[key], shared)]

    def finish(self) -> None:
        for sink in self._sinks.values():
            sink.finish()


class Archive(_Several):
    """Each array is written as a file of its own, and the format then joins those."""

    def __init__(self, kind: Format, results: Mapping[str, Header], options: WriteOptions) -> None:
        options = options._replace(is_part=True)
        sinks = {key: sink_for(kind, header, options) for key, header in results.items()}
        super().__init__({key: OneArray(sink) for key, sink in sinks.items()})
        self._kind = kind
        self._headers = {key: sink.stored or results[key] for key, sink in sinks.items()}
        self.disk_bytes *= 2
        require_memory(f"the result as .{kind.name}", self.held_bytes, options.budget, "choose one array with --key")

    def open(self, path: Path, shared: bool) -> list[Sequence[Canvas]]:
        self._path = path
        self._parts = {key: path.with_name(f"{path.stem}-array{number}.part") for number, key in enumerate(self._sinks)}
        return self._open_each(self._parts, shared)

    def finish(self) -> None:
        super().finish()
        join = codec_of(self._kind).join
        assert join
        join({key: Written(part, self._headers[key]) for key, part in self._parts.items()}, self._path)


class _Plate(_Several):
    def __init__(self, plate: "Plate", images: Mapping[str, Sequence[MemberResult]], options: WriteOptions) -> None:
        self._plate = plate
        self._version = options.zarr_format or (3 if options.shards else plate.version)
        kind = ZARR._replace(is_ome=True)
        options = options._replace(zarr_format=self._version)
        sinks = {key: ArrangedPyramid(kind, results, options) for key, results in images.items()}
        super().__init__(sinks)
        self.arrangement = next(iter(sinks.values())).arrangement

    def open(self, path: Path, shared: bool) -> list[Sequence[Canvas]]:
        self._root = path
        return self._open_each({key: path / key for key in self._sinks}, shared)

    def finish(self) -> None:
        from ..formats.zarr import plates

        super().finish()
        plates.write_groups(self._plate, self._root, self._version)


def images_sink(
    kind: Format, plate: "Plate | None", results: Sequence[tuple[Field, Sequence[Header]]], options: WriteOptions
) -> ArrangedPyramid | _Plate:
    """The sink for an image or a plate, with label images. Each field has one level or more."""
    images: dict[str, list[MemberResult]] = {}
    for field, levels in results:
        if field.image is not None:
            levels = [replace(level, meta=replace(level.meta, name=field.name)) for level in levels]
            images[field.image].append(MemberResult(field.name, levels))
            continue
        if kind.is_store:  # Its label images are fields of their own, so they are not lost.
            levels = [replace(level, meta=replace(level.meta, label_images=())) for level in levels]
        images[field.key] = [MemberResult("", levels)]
    return _Plate(plate, images, options) if plate else ArrangedPyramid(kind, images[""], options)
