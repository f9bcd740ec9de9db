"""PBM, PGM and PPM. Samples are kept as stored, where Pillow would stretch or narrow them."""

import re
from functools import partial
from pathlib import Path

import numpy as np

from ..geometry.errors import PoolError
from .catalog import Format
from .description import Description, Part
from .model import Array, Header
from .pictures import picture_header, picture_sink
from .protocol import ReadOptions, Sink, Source, WriteOptions, one_file
from .raw import RawArray, RawSource
from .reading import Decoded, damaged

_NUMBER = rb"(?:\s|#[^\r\n]*+)++(\d{1,10})"
_HEADER = re.compile(rb"P([14])%s%s\s|P([2356])%s%s%s\s" % ((_NUMBER,) * 5))
_LONGEST_HEADER = 1 << 16

survey = one_file


def open_source(path: Path, options: ReadOptions) -> Source:
    with path.open("rb") as file:
        match = _HEADER.match(file.read(_LONGEST_HEADER))
    if not match:
        raise damaged("PGM/PPM", "its header is incomplete")
    kind, width, height, maxval = [*(int(group) for group in match.groups() if group), 255][:4]
    if not 0 < maxval < 65536:
        raise damaged("PGM/PPM", f"its maxval is {maxval}")
    dtype = np.dtype("u1" if maxval < 256 else ">u2")
    header = picture_header(
        1,
        height,
        width,
        3 if kind in (3, 6) else 1,
        dtype.name,
        Description(white=None if maxval in (255, 65535) else maxval),
    )
    if kind < 5:
        return Decoded(header, "PGM/PPM", lambda: _decode(path.read_bytes()[match.end() :], kind, header))
    array = RawArray(path, match.end(), header.shape, dtype)
    source = RawSource(header, "PGM/PPM", array)
    with path.open("rb") as file:
        file.seek(array.end)
        rest = file.read(64)
    if _HEADER.match(rest.lstrip()):
        raise PoolError("the file holds several PGM/PPM pictures", "split it, or convert it to a multi-page TIFF")
    if len(rest) == 1 and match[0].endswith(b"\r"):  # The header has Windows line ends.
        return RawSource(header, "PGM/PPM", RawArray(path, match.end() + 1, header.shape, dtype))
    return source


def _decode(data: bytes, kind: int, header: Header) -> Array:
    """The text forms and the packed bitmap. In a bitmap, 1 is black."""
    height, width = header.shape[:2]
    if kind == 4:
        rows = np.frombuffer(data, np.uint8, height * -(-width // 8)).reshape(height, -1)
        values = np.unpackbits(rows, axis=1, count=width)
    else:
        words = re.findall(rb"\S" if kind == 1 else rb"\S+", re.sub(rb"#[^\r\n]*", b"", data))
        values = np.array(list(map(int, words))).reshape(header.shape)
    if values.min() < 0 or values.max() > (1 if kind in (1, 4) else header.meta.white or np.iinfo(header.dtype).max):
        raise damaged("PGM/PPM", "a sample is out of range")
    return ((1 - values) * 255 if kind in (1, 4) else values).astype(header.dtype)


def sink_for(kind: Format, header: Header, options: WriteOptions) -> Sink:
    return picture_sink(kind, header, partial(_write, header), {Part.WHITE})


def _write(header: Header, path: Path, frames: Array) -> None:
    (picture,) = frames
    height, width, channels = picture.shape
    maxval = header.meta.white or 0
    if picture.max() > maxval or (maxval > 255) != (picture.itemsize > 1) or not maxval:
        maxval = np.iinfo(picture.dtype).max
    with path.open("wb") as file:
        file.write(f"P{5 if channels == 1 else 6}\n{width} {height}\n{maxval}\n".encode())
        file.write(np.ascontiguousarray(picture, picture.dtype.newbyteorder(">")).data)
