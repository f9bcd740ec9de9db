"""What writers share: gathering a result that is encoded at the end, and a file that reports every failed write."""

import io
from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..base.errors import PoolError, listed
from ..base.notation import show_shape
from ..planning.tiles import Region, whole
from .catalog import Format, Holds
from .contiguous import RawArray
from .description import Part
from .header import Array, Header, require_memory
from .protocol import Canvas, Readable, Sink, WriteOptions, codec_of
from .rows import FlippedSink, flipped_axis

BEST_COMPRESSION = 100  # The ratio that is assumed when estimating the least room that a result needs.
_LARGEST_HELD = 32 << 20  # A larger result is gathered on disk.
# TIFF may drop these too, so their loss is no reason to recommend it.
_BEYOND_TIFF = {
    Part.GROUP_ATTRIBUTES,
    Part.WORLD,
    Part.TEXTS,
    Part.EXTRAS,
    Part.BESIDE,
    Part.ATTENDANTS,
    Part.BFLOAT16,
    Part.COORDINATES,
    Part.LABEL_IMAGES,
    Part.LABELS,
    Part.WHITE,
    Part.CONTRAST,
}


def sink_for(file_format: Format, header: Header, options: WriteOptions) -> Sink:
    """Refuse a result that the format or the budget cannot hold. Nothing is allocated or written yet."""
    if 0 in header.shape and file_format.holds is not Holds.ARRAYS:
        raise PoolError(
            f"{file_format.title} cannot hold the empty result {show_shape(header.shape)}", "use --format npy"
        )
    require_offered(file_format, options)
    if options.compress:
        header = replace(header, meta=replace(header.meta, compressed=options.compress != "none"))
    header = with_fitting_profile(file_format, header)
    sink = codec_of(file_format).sink_for(file_format, header, options)
    require_memory(f"the result as .{file_format.name}", sink.held_bytes, options.budget, "write .npy, .tif or .zarr")
    sink.notes += losses(file_format, header, sink.keeps, options.is_piped)
    axis = flipped_axis(header, file_format)
    return sink if axis is None else FlippedSink(sink, header, axis)


def with_fitting_profile(file_format: Format, header: Header) -> Header:
    """Viewers refuse or misread an ICC profile of another colour space than its picture's."""
    meta = header.meta
    if not meta.icc or file_format.holds not in (Holds.PIXELS, Holds.PLANES):
        return header
    is_indexed = meta.palette is not None and file_format.name in ("png", "tif")
    is_rgb = header.channels > 2 or is_indexed or file_format.name == "webp"
    wanted = b"RGB " if is_rgb else b"GRAY"
    if meta.colour == "cmyk":
        wanted = b"CMYK"
    space = meta.icc[16:20]
    if space == wanted or space not in (b"CMYK", b"RGB ", b"GRAY"):
        return header
    lost = f"the ICC profile, which is for {space.decode().strip()}"
    return replace(header, meta=replace(meta, icc=None, lost=(*meta.lost, lost)))


def require_offered(file_format: Format, options: WriteOptions) -> None:
    if options.compress and options.compress not in file_format.compressions:
        way_out = (
            f"choose {listed(file_format.compressions)}"
            if file_format.compressions
            else "leave it out, or write .tif or .zarr"
        )
        raise PoolError(f"{file_format.title} has no --compress {options.compress}", way_out)
    if options.chunks and not file_format.has_chunks:
        raise PoolError(f"{file_format.title} has no chunks or tiles", "leave --chunks out, or write .tif or .zarr")
    if (options.zarr_format or options.shards) and not file_format.is_store:
        flag = "--shards" if options.shards else "--zarr-format"
        raise PoolError(f"{flag} is for Zarr, not for {file_format.title}", "leave it out, or write .zarr")


def not_kept(words: Collection[str], way_out: str = "") -> tuple[str, ...]:
    """The warning that names what a result lacks. There is none if it lacks nothing."""
    return (f"the result does not keep {listed(words)}{way_out}",) if words else ()


def losses(file_format: Format, header: Header, keeps: frozenset[Part], is_piped: bool = False) -> tuple[str, ...]:
    """One warning for all that the input said and the result will not."""
    meta = header.meta
    if file_format.holds is not Holds.PIXELS and file_format.holds is not Holds.PLANES:
        keeps |= {Part.PROFILE, Part.WHITE}  # These only say how a picture looks.
    dropped = [part for part in meta.parts if part not in keeps]
    words = [*map(meta.words_for, dropped), *meta.lost]
    better = "--format tif keeps more in a pipe" if is_piped else ".tif keeps more"
    way_out = f"; {better}" if file_format.holds is not Holds.PLANES and set(dropped) - _BEYOND_TIFF else ""
    return not_kept(words, way_out)


def padded(cells: Array, shape: tuple[int, ...], fill: float) -> Array:
    """A chunk or tile as it is stored: contiguous, little-endian, and of its full shape even at an edge."""
    dtype = cells.dtype.newbyteorder("<")
    if cells.shape == shape:
        return np.ascontiguousarray(cells, dtype)
    block = np.full(shape, fill, dtype)
    block[whole(cells.shape)] = cells
    return block


class _Memory:
    def __init__(self, header: Header) -> None:
        self._array = np.empty(header.shape, header.dtype)

    def write(self, region: Region, values: Array) -> None:
        self._array[region] = values

    def read(self, region: Region) -> Array:
        return self._array[region]


class _WithMask(NamedTuple):
    values: RawArray | _Memory
    missing: RawArray | _Memory

    def write(self, region: Region, values: Array) -> None:
        self.values.write(region, np.asarray(values))
        self.missing.write(region, np.ma.getmaskarray(values))

    def read(self, region: Region) -> Array:
        return np.ma.MaskedArray(self.values.read(region), self.missing.read(region))


Buffer = RawArray | _Memory | _WithMask


def waits_on_disk(nbytes: int, options: WriteOptions) -> bool:
    """Whether a result of this size is gathered on the disk, and not in memory."""
    return nbytes > min(_LARGEST_HELD, options.budget // 4)


def buffer_for(header: Header, path: Path | None, has_mask: bool) -> Buffer:
    """Where a result is gathered: in .raw and .mask files beside `path`, or in memory if there is no path."""

    def buffer(header: Header, suffix: str) -> RawArray | _Memory:
        return RawArray.create(path.with_suffix(suffix), header) if path else _Memory(header)

    values = buffer(header, ".raw")
    return _WithMask(values, buffer(replace(header, dtype="bool"), ".mask")) if has_mask else values


class BufferedSink(Sink):
    """Gathers the result in memory, or `on_disk` beside its place, and encodes it at the end."""

    def __init__(
        self,
        header: Header,
        encode: Callable[[Path, Readable], None],
        keeps: frozenset[Part] = frozenset(),
        notes: tuple[str, ...] = (),
        on_disk: bool = False,
    ) -> None:
        self._header = header
        self._encode = encode
        self._on_disk = on_disk
        self.keeps = keeps
        self.notes = notes
        self.disk_bytes = header.nbytes // BEST_COMPRESSION if header.meta.compressed else header.nbytes
        if on_disk:
            self.disk_bytes += header.nbytes
        else:
            self.held_bytes = header.nbytes

    def open(self, path: Path, shared: bool = False) -> Canvas:
        self._path = path
        self._gathered = buffer_for(self._header, path if self._on_disk or shared else None, Part.MASK in self.keeps)
        return self._gathered

    def finish(self) -> None:
        self._encode(self._path, self._gathered)
        del self._gathered


class CheckedFile(io.BufferedRandom):
    """A new file whose every write goes through Python, which raises if the disk is full.

    Pillow and NumPy write to a descriptor when they can get one, and then miss a short last write.
    """

    def __init__(self, path: Path) -> None:
        super().__init__(io.FileIO(path, "w+"))

    def fileno(self) -> int:
        raise io.UnsupportedOperation("fileno")
