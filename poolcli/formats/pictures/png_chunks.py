"""The chunks of a PNG, and the Deflate stream in them."""

import re
import struct
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import chain

import numpy as np
from isal import isal_zlib

from ..header import Array

SIGNATURE = b"\x89PNG\r\n\x1a\n"
LONGEST_TEXT = 1 << 20  # Pillow refuses a file with a longer one that is compressed.
_STRIP_BYTES = 1 << 20
_ZLIB_HEADER = b"\x78\x01"

Chunk = tuple[bytes, bytes]  # Its type and its data.


def stored(chunks: Iterable[Chunk]) -> Iterator[bytes]:
    """The pieces of a file with these chunks."""
    yield SIGNATURE
    for chunk_type, data in chain(chunks, [(b"IEND", b"")]):
        checksum = isal_zlib.crc32(data, isal_zlib.crc32(chunk_type))
        yield from (struct.pack(">I", len(data)), chunk_type, data, struct.pack(">I", checksum))


def chunks_of(file: bytes) -> Iterator[Chunk]:
    at = len(SIGNATURE)
    while (chunk_type := file[at + 4 : at + 8]) not in (b"IEND", b""):
        end = at + 8 + int.from_bytes(file[at : at + 4])
        yield chunk_type, file[at + 8 : end]
        at = end + 4


def deflated(frame: Array, threads: int) -> Iterator[bytes]:
    """The pieces of a frame's stream. Its strips are compressed apart, so that threads can share them."""
    height = max(_STRIP_BYTES // frame[0].nbytes, 1)
    tops = range(0, len(frame), height)

    def compress(top: int) -> tuple[Array, bytes]:
        rows = _filtered(frame[top : top + height])
        # The fastest level comes within a few percent of the smallest file, many times sooner.
        stream = isal_zlib.compressobj(1, wbits=-15)
        ending = isal_zlib.Z_FINISH if top == tops[-1] else isal_zlib.Z_SYNC_FLUSH
        return rows, stream.compress(rows.data) + stream.flush(ending)

    checksum = isal_zlib.adler32(b"")
    with ExitStack() as stack:
        strips: Iterator[tuple[Array, bytes]] = map(compress, tops)
        if threads > 1 and len(tops) > 1:
            from concurrent.futures import ThreadPoolExecutor

            strips = stack.enter_context(ThreadPoolExecutor(threads)).map(compress, tops)
        for top, (rows, piece) in zip(tops, strips, strict=True):
            checksum = isal_zlib.adler32(rows.data, checksum)
            if top == 0:
                piece = _ZLIB_HEADER + piece
            yield piece + struct.pack(">I", checksum) if top == tops[-1] else piece


def _filtered(strip: Array) -> Array:
    """Apply PNG's Sub filter, which stores each byte minus the same byte of the pixel to its left."""
    rows = np.ascontiguousarray(strip, strip.dtype.newbyteorder(">")).view(np.uint8).reshape(len(strip), -1)
    pixel = strip.shape[-1] * strip.itemsize
    filtered = np.empty((len(rows), 1 + rows.shape[1]), np.uint8)
    filtered[:, 0] = 1  # The number of the filter.
    filtered[:, 1 : 1 + pixel] = rows[:, :pixel]
    np.subtract(rows[:, pixel:], rows[:, :-pixel], out=filtered[:, 1 + pixel :])
    return filtered


def text_of(chunk_type: bytes, data: bytes) -> tuple[str, str] | None:
    """The keyword and text of a chunk of text. None if it is damaged, or unpacks to more than is carried."""
    keyword, _, text = data.partition(b"\0")
    is_deflated = chunk_type == b"zTXt" or (chunk_type == b"iTXt" and text.startswith(b"\1"))
    if chunk_type == b"zTXt":
        text = text[1:]
    elif chunk_type == b"iTXt":  # A language and a translated keyword come first.
        text = text[2:].split(b"\0", 2)[-1]
    try:
        if is_deflated:
            stream = zlib.decompressobj()
            text = stream.decompress(text, LONGEST_TEXT)
            if not stream.eof:
                return None
        return keyword.decode("latin-1"), text.decode("utf-8" if chunk_type == b"iTXt" else "latin-1")
    except (zlib.error, UnicodeDecodeError):
        return None


def is_keyword(text: str) -> bool:
    return re.fullmatch("[ -~\xa1-\xff]{1,79}", text) is not None


def text_chunk(keyword: str, text: str) -> Chunk:
    start = keyword.encode("latin-1") + b"\0"
    if text.isascii():
        return b"tEXt", start + text.encode()
    return b"iTXt", start + b"\0" * 4 + text.encode(errors="replace")
