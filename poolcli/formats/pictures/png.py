"""PNG at any depth. Pillow reads 16-bit colour as 8-bit and cannot write it, so chunks are handled here."""

import re
import struct
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import imagecodecs
import numpy as np

from ..catalog import Format
from ..description import Description, Part, Resolution, is_gray_ramp
from ..header import Array, Header
from ..protocol import Codec, ReadOptions, Sink, Source, WriteOptions
from ..reading import DEFLATE_RATIO, Decoded, damaged, require_plausible
from ..unread import is_signature, with_unread
from .animation import Disposal, Patch, composited
from .common import palette_for, picture_header, picture_sink
from .png_chunks import LONGEST_TEXT, SIGNATURE, Chunk, chunks_of, deflated, is_keyword, stored, text_chunk, text_of

_GRAY, _RGB, _PALETTE, _GRAY_ALPHA, _RGBA = 0, 2, 3, 4, 6  # The colour types.
_CHANNELS = {_GRAY: 1, _RGB: 3, _PALETTE: 3, _GRAY_ALPHA: 2, _RGBA: 4}
_DISPOSALS = (Disposal.KEEP, Disposal.CLEAR, Disposal.RESTORE)
_COLOUR_CHUNKS = (b"gAMA", b"cHRM", b"sRGB", b"cICP", b"mDCV", b"cLLI")
_KEPT = (b"IHDR", b"PLTE", b"tRNS", b"iCCP", b"pHYs", b"eXIf", b"acTL", *_COLOUR_CHUNKS)
_HARMLESS = b"IDAT fdAT bKGD tIME hIST sPLT sBIT iDOT vpAg caNv orNT caBX".split()
# These are dropped: they say what wrote the file, or hold EXIF and XMP fields such as where a photo was taken.
_HARMLESS_KEYS = re.compile(rb"(?i)software|creation time|(date|exif|png|icc|tiff|jpeg|xml|xmp):|raw profile type")
_LARGEST_PROFILE = 1 << 26


class _Described(NamedTuple):
    """What the chunks beside the pixels say."""

    chunks: dict[bytes, bytes]
    durations: list[float]
    texts: dict[str, str]
    unread: list[str]

    def add_text(self, chunk_type: bytes, data: bytes, is_whole: bool) -> None:
        keyword = data.partition(b"\0")[0]
        if keyword == b"Raw profile type exif":
            self.chunks[b"exif in text"] = b""
        if _HARMLESS_KEYS.match(keyword):
            return
        entry = text_of(chunk_type, data) if is_whole else None
        if entry is None or not is_keyword(entry[0]) or sum(map(len, self.texts.values())) > _LARGEST_PROFILE:
            self.unread.append(keyword.decode("latin-1"))
        elif not is_signature(entry[1]):
            name, text = entry
            self.texts[name] = f"{self.texts[name]}\n{text}" if name in self.texts else text


def _read_chunks(path: Path) -> _Described:
    described = _Described({}, [], {}, [])
    with path.open("rb") as file:
        file.seek(len(SIGNATURE))
        while len(start := file.read(8)) == 8:
            length, chunk_type = struct.unpack(">I4s", start)
            end = file.tell() + length + 4
            if chunk_type == b"IEND":
                return described
            if chunk_type in _KEPT and length < _LARGEST_PROFILE:
                described.chunks[chunk_type] = file.read(length)
            elif chunk_type == b"fcTL":
                ticks, per_second = struct.unpack(">HH", file.read(24)[20:])
                described.durations.append(1000 * ticks / (per_second or 100))
            elif chunk_type in (b"tEXt", b"zTXt", b"iTXt"):
                described.add_text(chunk_type, file.read(min(length, LONGEST_TEXT)), is_whole=length <= LONGEST_TEXT)
            elif chunk_type not in _HARMLESS:
                described.unread.append(chunk_type.decode("latin-1"))
            file.seek(end)
    raise damaged("PNG", "it ends early")


def _orientation(path: Path, chunks: dict[bytes, bytes]) -> object:
    if not chunks.keys() & {b"eXIf", b"exif in text"}:
        return None
    from . import pillow

    return pillow.png_orientation(path, chunks.get(b"eXIf"))


def _palette(chunks: dict[bytes, bytes]) -> Array:
    colours = np.frombuffer(chunks[b"PLTE"], np.uint8).reshape(-1, 3)
    if b"tRNS" not in chunks:
        return colours
    alpha = chunks[b"tRNS"][: len(colours)].ljust(len(colours), b"\xff")
    return np.column_stack([colours, np.frombuffer(alpha, np.uint8)])


def _resolution(physical: bytes) -> Resolution | None:
    x, y, metric = struct.unpack(">IIB", physical)
    return Resolution.of(x / 100, y / 100, "cm") if metric else Resolution.of(x, y, None)


def _profile(chunk: bytes) -> bytes | None:
    try:
        return zlib.decompressobj().decompress(chunk.partition(b"\0")[2][1:], _LARGEST_PROFILE)
    except zlib.error:
        return None


def _patches(path: Path, chunks: dict[bytes, bytes]) -> Iterator[Patch]:
    """Decode each frame of an animation as a PNG of its own. Pillow blends them wrongly where alpha is partial."""
    frames: list[tuple[bytes, list[bytes]]] = []
    for chunk_type, data in chunks_of(path.read_bytes()):
        if chunk_type == b"fcTL":
            frames.append((data[4:], []))
        elif frames and chunk_type in (b"IDAT", b"fdAT"):
            frames[-1][1].append(data if chunk_type == b"IDAT" else data[4:])
    colours = [(name, chunks[name]) for name in (b"PLTE", b"tRNS") if name in chunks]
    whole_width, whole_height = struct.unpack(">II", chunks[b"IHDR"][:8])
    for control, pieces in frames:
        width, height, left, top, _, _, disposal, blends = struct.unpack(">4I2H2B", control)
        if left + width > whole_width or top + height > whole_height:
            raise damaged("PNG", "a frame lies outside the picture")
        still = stored([(b"IHDR", control[:8] + chunks[b"IHDR"][8:]), *colours, (b"IDAT", b"".join(pieces))])
        pixels = np.atleast_3d(imagecodecs.png_decode(b"".join(still)))
        yield Patch(pixels, left, top, _DISPOSALS[disposal], bool(blends) and pixels.shape[-1] in (2, 4))


def open_source(path: Path, options: ReadOptions) -> Source:
    chunks, durations, texts, unread = _read_chunks(path)
    width, height, depth, colour_type = struct.unpack(">IIBB", chunks[b"IHDR"][:10])
    frames, loop = struct.unpack(">II", chunks[b"acTL"]) if b"acTL" in chunks else (1, None)
    samples = 1 if colour_type == _PALETTE else _CHANNELS[colour_type]
    require_plausible("PNG", width * height * samples * depth // 8, path.stat().st_size, DEFLATE_RATIO)
    if b"acTL" in chunks and frames != len(durations):
        raise damaged("PNG", f"it has {len(durations)} of its {frames:,} frames")
    is_gray = colour_type == _PALETTE and not options.expand and frames == 1 and is_gray_ramp(_palette(chunks))
    indexed = colour_type == _PALETTE and (options.indices or is_gray)
    channels = 1 if indexed else _CHANNELS[colour_type] + (b"tRNS" in chunks and colour_type in (_GRAY, _RGB, _PALETTE))
    meta = Description(
        icc=_profile(chunks[b"iCCP"]) if b"iCCP" in chunks else None,
        colour_chunks=tuple((name, chunks[name]) for name in _COLOUR_CHUNKS if name in chunks),
        palette=_palette(chunks) if indexed and not is_gray else None,
        is_expanded=colour_type == _PALETTE and not indexed,
        resolution=_resolution(chunks[b"pHYs"]) if b"pHYs" in chunks else None,
        durations=tuple(durations),
        loop=loop,
        texts=texts,
        orientation=_orientation(path, chunks),
    )
    meta = with_unread(meta, unread, "PNG chunk")
    header = picture_header(frames, height, width, channels, "uint16" if depth == 16 else "uint8", meta)

    def decode() -> Array:
        if indexed:
            from . import pillow

            return pillow.decode_frames(path, header, "P")
        if b"acTL" not in chunks:
            return np.asarray(imagecodecs.png_decode(path.read_bytes()))
        values = np.empty((frames, height, width, channels), header.dtype)
        for frame, shown in zip(values, composited(_patches(path, chunks), np.zeros_like(values[0])), strict=True):
            frame[...] = shown
        return values.reshape(header.shape)

    return Decoded(header, "PNG", decode)


def sink_for(file_format: Format, header: Header, options: WriteOptions) -> Sink:
    keeps = {Part.PALETTE, Part.PROFILE, Part.PIXEL_SIZE}
    if all(map(is_keyword, header.meta.texts)):
        keeps.add(Part.TEXTS)
    return picture_sink(file_format, header, partial(_write, header.meta, options.threads), keeps)


def _describe(frames: Array, meta: Description) -> Iterator[Chunk]:
    count, height, width, channels = frames.shape
    palette = palette_for(frames, meta)
    colour_type = _PALETTE if palette is not None else {1: _GRAY, 2: _GRAY_ALPHA, 3: _RGB, 4: _RGBA}[channels]
    yield b"IHDR", struct.pack(">IIBBBBB", width, height, 8 * frames.itemsize, colour_type, 0, 0, 0)
    if meta.icc:
        yield b"iCCP", b"ICC profile\0\0" + zlib.compress(meta.icc)
    yield from meta.colour_chunks
    if palette is not None:
        yield b"PLTE", palette[:, :3].tobytes()
        if palette.shape[1] == 4:
            yield b"tRNS", palette[:, 3].tobytes()
    if meta.resolution:
        dpi = meta.resolution.dpi
        per_unit = [value / 0.0254 for value in dpi] if dpi else [1e4 * meta.resolution.x / meta.resolution.y, 1e4]
        if all(1 <= value < 2**31 for value in per_unit):
            yield b"pHYs", struct.pack(">IIB", *map(round, per_unit), bool(dpi))
    yield from (text_chunk(keyword, text) for keyword, text in meta.texts.items() if is_keyword(keyword))
    if count > 1:
        yield b"acTL", struct.pack(">II", count, meta.loop or 0)


def _encode(frames: Array, meta: Description, threads: int) -> Iterator[Chunk]:
    durations = meta.durations if len(meta.durations) == len(frames) else (100,) * len(frames)
    sequence = (struct.pack(">I", number) for number in range(2**31))
    yield from _describe(frames, meta)
    for index, (frame, duration) in enumerate(zip(frames, durations, strict=True)):
        if len(frames) > 1:
            control = struct.pack(">4I2H2B", *frame.shape[1::-1], 0, 0, min(round(duration), 65535), 1000, 0, 0)
            yield b"fcTL", next(sequence) + control
        for piece in deflated(frame, threads):
            yield (b"fdAT", next(sequence) + piece) if index else (b"IDAT", piece)


def _write(meta: Description, threads: int, path: Path, frames: Array) -> None:
    with path.open("wb") as file:
        file.writelines(stored(_encode(frames, meta, threads)))


CODEC = Codec(open_source, sink_for)
