"""PBM, PGM and PPM. Samples are kept as stored, where Pillow would stretch or narrow them."""

import re
from functools import partial
from pathlib import Path

import numpy as np

from ...base.errors import PoolError
from ..catalog import Format
from ..contiguous import RawArray, RawSource
from ..description import Description, Part
from ..header import Array, Header
from ..protocol import Codec, ReadOptions, Sink, Source, WriteOptions
from ..reading import Decoded, damaged, require_plausible
from ..unread import as_comment, is_signature
from .common import comment_of, picture_header, picture_sink

_NUMBER = rb"(?:\s|#[^\r\n]*+)++(\d{1,10})"
_HEADER = re.compile(rb"P([14])%s%s\s|P([2356])%s%s%s\s" % ((_NUMBER,) * 5))
_LONGEST_HEADER = 1 << 16
# The variants, by the digit after the P.
_TEXT_BITMAP, _PACKED_BITMAP = 1, 4
_COLOURED = (3, 6)
_RAW_SAMPLES = (5, 6)


def open_source(path: Path, options: ReadOptions) -> Source:
    with path.open("rb") as file:
        match = _HEADER.match(file.read(_LONGEST_HEADER))
    if not match:
        raise damaged("PGM/PPM", "its header is incomplete")
    variant, width, height, *more = (int(group) for group in match.groups() if group)
    maxval = more[0] if more else 255  # A bitmap states none.
    if not 0 < maxval < 65536:
        raise damaged("PGM/PPM", f"its maxval is {maxval}")
    dtype = np.dtype("u1" if maxval < 256 else ">u2")
    lines = [line for line in re.findall(rb"# ?([^\r\n]*)", match[0]) if not is_signature(line)]
    meta = Description(white=None if maxval in (255, 65535) else maxval, texts=as_comment(b"\n".join(lines)))
    header = picture_header(1, height, width, 3 if variant in _COLOURED else 1, dtype.name, meta)
    start = match.end()
    sample_bytes = height * -(-width // 8) if variant == _PACKED_BITMAP else header.nbytes
    # One blank ends the header, but Windows ends a line with two. The second is a sample if the file has none to spare.
    if match.string[start - 1 : start + 1] == b"\r\n" and path.stat().st_size > start + sample_bytes:
        start += 1
    if variant not in _RAW_SAMPLES:
        require_plausible("PGM/PPM", sample_bytes, path.stat().st_size, best_ratio=dtype.itemsize)
        return Decoded(header, "PGM/PPM", lambda: _decode(path.read_bytes()[start:], variant, header))
    array = RawArray(path, start, header.shape, dtype)
    source = RawSource(header, "PGM/PPM", array)
    with path.open("rb") as file:
        file.seek(array.end)
        rest = file.read(64)
    if _HEADER.match(rest.lstrip()):
        raise PoolError("the file holds several PGM/PPM pictures", "split it, or convert it to a multi-page TIFF")
    return source


def _decode(data: bytes, variant: int, header: Header) -> Array:
    """The text forms and the packed bitmap. In a bitmap, 1 is black."""
    height, width = header.shape[:2]
    is_bitmap = variant in (_TEXT_BITMAP, _PACKED_BITMAP)
    if variant == _PACKED_BITMAP:
        rows = np.frombuffer(data, np.uint8, height * -(-width // 8)).reshape(height, -1)
        values = np.unpackbits(rows, axis=1, count=width)
    else:
        words = re.findall(rb"\S" if is_bitmap else rb"\S+", re.sub(rb"#[^\r\n]*", b"", data))
        values = np.array(list(map(int, words))).reshape(header.shape)
    if values.min() < 0 or values.max() > (1 if is_bitmap else header.meta.white or np.iinfo(header.dtype).max):
        raise damaged("PGM/PPM", "a sample is out of range")
    return ((1 - values) * 255 if is_bitmap else values).astype(header.dtype)


def _comment_lines(meta: Description) -> bytes:
    lines = b"".join(b"# " + line + b"\n" for line in comment_of(meta).splitlines())
    return lines if len(lines) < _LONGEST_HEADER // 2 else b""


def sink_for(file_format: Format, header: Header, options: WriteOptions) -> Sink:
    keeps = {Part.WHITE, Part.TEXTS} if _comment_lines(header.meta) else {Part.WHITE}
    return picture_sink(file_format, header, partial(_write, header), keeps)


def _write(header: Header, path: Path, frames: Array) -> None:
    (picture,) = frames
    height, width, channels = picture.shape
    maxval = header.meta.white or 0
    if picture.max() > maxval or (maxval > 255) != (picture.itemsize > 1) or not maxval:
        maxval = np.iinfo(picture.dtype).max
    with path.open("wb") as file:
        file.write(b"P5\n" if channels == 1 else b"P6\n")
        file.write(_comment_lines(header.meta))
        file.write(f"{width} {height}\n{maxval}\n".encode())
        file.write(np.ascontiguousarray(picture, picture.dtype.newbyteorder(">")).data)


CODEC = Codec(open_source, sink_for)
