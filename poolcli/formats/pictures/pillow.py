"""JPEG, WebP, AVIF, GIF and BMP, which Pillow reads and writes."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from ...base.errors import PoolError
from ..catalog import Format
from ..description import Description, Part, Resolution
from ..header import Array, Header, require_memory
from ..libraries import open_picture
from ..protocol import Codec, ReadOptions, Sink, Source, Survey, WriteOptions
from ..reading import Decoded
from ..unread import as_comment, with_unread
from ..writing import CheckedFile
from . import gif
from .common import comment_of, palette_for, picture_header, picture_sink

_MAKE, _ORIENTATION, _X_RESOLUTION = 271, 274, 282  # EXIF tags.
_KNOWN_SEGMENTS = tuple(b"JFIF JFXX Exif http://ns.adobe ICC_PROFILE MPF Adobe Photoshop Ducky".split())
_KNOWN_CHUNKS = (b"VP8 ", b"VP8L", b"VP8X", b"ALPH", b"ANIM", b"ANMF", b"ICCP", b"EXIF", b"XMP ")
_WEBP_ALPHA_FLAGS = {b"VP8X": 0, b"VP8L": 4}  # The byte of each chunk that has the flag.
_AVIF_IS_DEEP = 0x40
_AVIF_HAS_TWELVE_BITS = 0x20
_KEEPS = {
    "jpg": {Part.PROFILE, Part.PIXEL_SIZE, Part.TEXTS},
    "webp": {Part.PROFILE},
    "avif": {Part.PROFILE},
    "gif": {Part.PALETTE, Part.TEXTS},
    "bmp": {Part.PALETTE, Part.PIXEL_SIZE},
}
_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}


def _frame_count(image: Image.Image) -> int:
    # The other pictures of a phone's MPO are previews and depth maps.
    return 1 if image.format == "MPO" else getattr(image, "n_frames", 1)


def _orientation(image: Image.Image) -> object:
    try:
        return image.getexif().get(_ORIENTATION)
    except Exception:  # Viewers show such a picture as it is stored.
        return None


def png_orientation(path: Path, exif: bytes | None) -> object:
    with open_picture(path) as image:
        if exif:
            image.info["exif"] = exif  # Otherwise Pillow decodes all pixels, to look for EXIF data after them.
        return _orientation(image)


def _palette(image: Image.Image) -> Array:
    assert image.palette is not None
    raw_mode, data = image.palette.getdata()
    colours = np.frombuffer(bytes(data), np.uint8).reshape(-1, len(raw_mode))[:, list(map(raw_mode.index, "RGB"))]
    clear = image.info.get("transparency")
    if clear is None:
        return colours
    return np.column_stack([colours, 255 * (np.arange(len(colours)) != clear)]).astype(np.uint8)


def _avif_bits(path: Path) -> int:
    with path.open("rb") as file:
        config = re.search(rb"av1C\x81.(.)", file.read(1 << 20), re.DOTALL)
    flags = config[1][0] if config else 0
    if not flags & _AVIF_IS_DEEP:
        return 8
    return 12 if flags & _AVIF_HAS_TWELVE_BITS else 10


def _gif_channels(path: Path, image: Image.Image, budget: int) -> int:
    """How many channels an animation needs. Colour and transparency may first appear in any frame."""
    require_memory("one frame", image.width * image.height * 4, budget)
    is_gray = image.mode == "L"
    is_clear = image.has_transparency_data
    data = path.read_bytes()
    may_be_clear = not is_clear and any(frame.has_transparency for frame in gif.frames_of(data))
    for frame in gif.shown(data) if is_gray or may_be_clear else ():
        is_gray = is_gray and bool((frame[..., :2] == frame[..., 2:3]).all())
        is_clear = is_clear or (may_be_clear and not frame[..., 3].all())
    return (1 if is_gray else 3) + is_clear


def _is_from_camera(image: Image.Image) -> bool:
    """Each maker adds segments and comments of its own to plain photos, which are dropped with the EXIF fields."""
    return hasattr(image, "applist") and _MAKE in image.getexif()


def _unread(path: Path, image: Image.Image) -> Iterator[str]:
    segments = [(name, data) for name, data in getattr(image, "applist", ()) if name != "COM"]
    is_from_camera = _is_from_camera(image)
    for name, data in segments:
        if data.startswith(b"FLIR") or not (is_from_camera or data.startswith(_KNOWN_SEGMENTS)):
            yield f"the segment {name}"
    if image.format == "WEBP":
        yield from (
            f"the chunk {chunk_type.decode('latin-1')}"
            for chunk_type, _ in _webp_chunks(path.read_bytes())
            if chunk_type not in _KNOWN_CHUNKS
        )
    if image.format == "GIF":
        yield from (f"the extension {name}" for name in gif.unknown_extensions(path.read_bytes()))


def _plays(image: Image.Image) -> int | None:
    """How often an animation plays, where 0 is for ever. A GIF counts the repeats after the first play."""
    count: int | None = image.info.get("loop")
    if image.format != "GIF" or count == 0:
        return count
    return 1 + (count or 0)


def open_source(path: Path, options: ReadOptions) -> Source:
    try:
        return _open(path, options)
    except OSError as error:
        if not str(error).startswith("Unsupported BMP"):
            raise
        raise PoolError(str(error).replace("Unsupported", "unsupported"), "convert the file to PNG first") from None


def _open(path: Path, options: ReadOptions) -> Source:
    with open_picture(path) as image:
        title = image.format or ""
        if title == "GIF":
            gif.require_plausible_sizes(path.read_bytes())
        frames = _frame_count(image)
        # The frames of a GIF can each have a palette of their own.
        indexed = options.indices and image.mode == "P" and frames == 1
        base = 1 if image.mode in ("1", "L", "LA") else 4 if image.mode == "CMYK" else 3
        channels = 1 if indexed else base + image.has_transparency_data
        bits = _avif_bits(path) if title == "AVIF" else 8
        if title == "GIF" and frames > 1:
            channels = _gif_channels(path, image, options.budget)
        # Pillow makes up a resolution for a JPEG whose EXIF data states none.
        states_dpi = title == "BMP" or image.info.get("jfif_unit") or _X_RESOLUTION in image.getexif()
        dpi = image.info.get("dpi") if states_dpi else None
        meta = Description(
            colour="cmyk" if image.mode == "CMYK" else None,
            icc=image.info.get("icc_profile") or None,
            palette=_palette(image) if indexed else None,
            is_expanded=image.mode == "P" and not indexed,
            white=2**bits - 1 if bits > 8 else None,
            resolution=Resolution.of(dpi[0], dpi[1], "inch") if dpi else None,
            texts={} if _is_from_camera(image) else as_comment(image.info.get("comment", "")),
            durations=_durations(path, image, frames),
            loop=_plays(image),
        )
        image.seek(0)
        meta = with_unread(replace(meta, orientation=_orientation(image)), _unread(path, image))
        header = picture_header(frames, image.height, image.width, channels, "uint16" if bits > 8 else "uint8", meta)
    if options.indices and frames > 1 and title == "GIF":
        header = replace(header, notes=("the frames of a GIF are composited, so their colours are pooled",))

    def decode() -> Array:
        if title == "GIF":
            data = path.read_bytes()
            if len(gif.frames_of(data)) > 1 and channels in (2, 4):
                return np.stack([frame[..., [0, 3] if channels == 2 else [0, 1, 2, 3]] for frame in gif.shown(data)])
        if bits > 8:
            return _decode_deep(path, header)
        quick = _decode_jpeg(path) if title in ("JPEG", "MPO") and base < 4 else None
        mode = "P" if indexed else "CMYK" if base == 4 else _MODES[channels]
        return decode_frames(path, header, mode) if quick is None else quick

    return Decoded(header, title, decode)


def _durations(path: Path, image: Image.Image, frames: int) -> tuple[float, ...]:
    if frames == 1:
        return ()
    if image.format == "WEBP":  # Pillow would decode each frame to tell.
        data = path.read_bytes()
        return tuple(
            int.from_bytes(data[at + 12 : at + 15], "little")
            for chunk_type, at in _webp_chunks(data)
            if chunk_type == b"ANMF"
        )
    durations = []
    for frame in range(frames):
        image.seek(frame)
        if image.format == "AVIF":
            image.load()
        durations.append(image.info.get("duration", 100))
    return tuple(durations)


def _decode_jpeg(path: Path) -> Array | None:
    """Decode with imagecodecs, which is twice as fast as Pillow.

    It would fill in a truncated file without an error, so such a file gives None and is left for Pillow to report.
    """
    import imagecodecs

    data = path.read_bytes()
    at = 2
    while data[at] == 0xFF and data[at + 1] != 0xDA:  # Skip to the first scan, since a thumbnail has an end mark too.
        at += 1 if data[at + 1] == 0xFF else 2 + int.from_bytes(data[at + 2 : at + 4])
    if data[at] != 0xFF or data.rfind(b"\xff\xd9", at) < 0:
        return None
    return np.asarray(imagecodecs.jpeg8_decode(data))


def _decode_deep(path: Path, header: Header) -> Array:
    import imagecodecs

    values = np.asarray(imagecodecs.avif_decode(path.read_bytes()))
    if values.shape == header.shape:
        return values
    # Pillow, which gave the header, takes gray for RGB.
    return values.reshape(*header.shape[:-1], -1)[..., [0, 0, 0, -1][: header.shape[-1]]]


def decode_frames(path: Path, header: Header, mode: str) -> Array:
    """Every frame, composited, in one of Pillow's modes."""
    with open_picture(path) as image:

        def frame(index: int) -> Array:
            image.seek(index + bool(image.info.get("default_image")))
            return np.asarray(image if image.mode == mode else image.convert(mode))

        if "T" not in (header.axes or ""):
            return frame(0)
        frames = np.empty(header.shape, np.uint8)
        for index in range(len(frames)):
            frames[index] = frame(index)
        return frames


def survey(path: Path, options: ReadOptions) -> Survey:
    with open_picture(path) as image:
        if image.format == "WEBP" and _frame_count(image) == 1 and b"VP8L" in dict(_webp_chunks(path.read_bytes())):
            return Survey([path], "webp")
        return Survey([path], "tif" if image.mode == "CMYK" else None)


def _webp_chunks(data: bytes) -> Iterator[tuple[bytes, int]]:
    """The kind of each chunk, and where its content starts."""
    at = 12
    while at < len(data):
        yield data[at : at + 4], at + 8
        at += 8 + (int.from_bytes(data[at + 4 : at + 8], "little") + 1) // 2 * 2


def sink_for(file_format: Format, header: Header, options: WriteOptions) -> Sink:
    notes = []
    if file_format.lossy or (options.quality and file_format.name == "webp"):
        notes.append(f".{file_format.name} is lossy, so the file's values are not the exact result; .png keeps them")
    if file_format.name == "webp" and (header.samples is None or header.shape[header.samples] < 3):
        notes.append("WebP stores gray values and palette indices as RGB")
    if file_format.name == "gif" and header.samples is not None and header.shape[header.samples] in (2, 4):
        notes.append("GIF stores alpha as one transparent colour, and only if a pixel has it")
    keeps = _KEEPS[file_format.name] if comment_of(header.meta) else _KEEPS[file_format.name] - {Part.TEXTS}
    return picture_sink(
        file_format, header, partial(_write, file_format, header.meta, options.quality), keeps, tuple(notes)
    )


def _exact_palette(frames: Array) -> tuple[Array, Array]:
    """Indices and a palette that give these very pixels, since GIF would otherwise quantize them."""
    if frames.shape[-1] == 1:  # With all 256 grays as the palette, readers give the values back as gray.
        return frames, np.arange(256, dtype=np.uint8).repeat(3).reshape(256, 3)
    pixels = frames.reshape(-1, frames.shape[-1])
    codes = pixels @ (1 << 8 * np.arange(pixels.shape[1]))
    _, first, indices = np.unique(codes, return_index=True, return_inverse=True)
    if len(first) > 256:
        raise PoolError(f"GIF holds 256 colours, but the result has {len(first):,}", "use .png (--format png)")
    columns = [0, 0, 0, 1] if pixels.shape[1] == 2 else slice(None)
    return indices.astype(np.uint8).reshape(*frames.shape[:-1], 1), pixels[first][:, columns]


def _gif_transparency(frames: Array, palette: Array) -> tuple[Array, int | None]:
    """The frames with one index for all clear pixels, and that index."""
    clear = np.flatnonzero(palette[:, 3:] < 255)
    if not clear.size:
        return frames, None
    if palette[clear, 3].any():
        raise PoolError("GIF cannot hold partly transparent pixels", "use .png (--format png)")
    return np.where(np.isin(frames, clear), np.uint8(clear[0]), frames), int(clear[0])


def _declare_webp_alpha(path: Path) -> None:
    """libwebp marks alpha as unused if it is opaque everywhere, and readers would then give three channels."""
    data = bytearray(path.read_bytes())
    for chunk_type, at in _webp_chunks(bytes(data)):
        if chunk_type in _WEBP_ALPHA_FLAGS:
            data[at + _WEBP_ALPHA_FLAGS[chunk_type]] |= 0x10
    path.write_bytes(data)


def _write(file_format: Format, meta: Description, quality: int | None, path: Path, frames: Array) -> None:
    name = file_format.name
    palette = palette_for(frames, meta) if name in ("gif", "bmp") else None
    by_format: dict[str, dict[str, object]] = {
        "jpg": {"quality": quality or 95, "subsampling": 0},
        "webp": {"lossless": quality is None, "quality": quality or 50, "exact": True},
        "avif": {"quality": quality or 95, "subsampling": "4:4:4"},
        "gif": {"optimize": False},
        "bmp": {},
    }
    options = by_format[name]
    if name == "gif":
        if palette is None:
            frames, palette = _exact_palette(frames)
        frames, clear = _gif_transparency(frames, palette)
        if clear is not None:
            options |= {"transparency": clear, "disposal": 2}
    mode = "CMYK" if meta.colour == "cmyk" else _MODES[frames.shape[-1]]
    images = [Image.frombytes(mode, frame.shape[1::-1], frame.tobytes()) for frame in frames]
    if palette is not None:
        for image in images:
            image.putpalette(palette[:, :3].tobytes())
    if Part.TEXTS in _KEEPS[name] and comment_of(meta):
        options["comment"] = comment_of(meta)
    if meta.icc:
        options["icc_profile"] = meta.icc
    if meta.resolution and meta.resolution.dpi:
        options["dpi"] = meta.resolution.dpi
    if len(images) > 1:
        durations = [round(time) for time in meta.durations] if len(meta.durations) == len(images) else 100
        options |= {"save_all": True, "append_images": images[1:], "duration": durations}
        if name != "gif" or meta.loop != 1:  # A GIF that plays once says nothing of loops.
            options["loop"] = min(meta.loop - (name == "gif"), 65535) if meta.loop else 0
    with CheckedFile(path) as file:
        images[0].save(file, file_format.title, **options)
    if name == "webp" and mode == "RGBA" and not quality:
        _declare_webp_alpha(path)
    with open_picture(path) as written:
        if _frame_count(written) != len(images):
            raise PoolError(f"{file_format.title} would merge frames of the result that are equal", "use .png or .tif")


CODEC = Codec(open_source, sink_for, survey)
