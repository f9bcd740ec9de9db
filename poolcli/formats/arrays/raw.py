"""Buffers as devices dump them: little-endian bytes in .bin or .raw, and Verilog's .hex. `--raw` describes them."""

import math
import re
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from ...base import dtypes
from ...base.errors import PoolError
from ...base.notation import show_shape
from ...planning.tiles import Region, whole
from ..catalog import HEX, Format, by_suffix
from ..contiguous import RawArray, RawSource
from ..description import Description, Part
from ..header import Array, Header, require_memory
from ..protocol import Canvas, Codec, Readable, ReadOptions, Sink, Source, WriteOptions
from ..reading import Decoded, View
from ..text import table
from ..writing import BufferedSink
from .buffers import from_stored, stored_dtype, to_stored

_COMMENT = re.compile(r"//[^\r\n]*|/\*.*?\*/", re.DOTALL)
_MEMORY_PER_BYTE = 30


class WrongSize(PoolError):
    """The file holds more or fewer values than its given shape has."""


def open_source(path: Path, options: ReadOptions) -> Source:
    if not options.raw:
        raise PoolError(
            "the file has no header that gives its shape and dtype",
            "give them as in --raw 1x14x14x16:int8; boxes, labels and weights must be saved as .npy instead",
        )
    shape, dtype = options.raw
    header = _header(shape, dtype)
    stored = stored_dtype(header)
    size = path.stat().st_size
    declared = f"{show_shape(shape)} {dtype}"
    source: Source
    if by_suffix(path) is HEX:
        require_memory("parsing this text", size * _MEMORY_PER_BYTE, options.budget, "dump it as .bin")
        values = _parse_hex(table.decode(path.read_bytes()), stored.itemsize)
        if len(values) != math.prod(shape):
            raise WrongSize(f"the file has {len(values):,} values, but {declared} has {math.prod(shape):,}")
        source = Decoded(replace(header, dtype=stored.name), "hex", lambda: values.view(stored).reshape(shape))
    else:
        needed = math.prod(shape) * stored.itemsize
        if size != needed:
            raise WrongSize(f"the file has {size:,} bytes, but {declared} takes {needed:,}")
        source = RawSource(header, "raw", RawArray(path, 0, shape, stored))
    return View(source, header, partial(from_stored, header=header)) if header.meta.is_bfloat16 else source


def from_decimals(text: Source, shape: tuple[int, ...], dtype: str) -> Source:
    """The numbers of a text file in the order in which they stand, as --raw describes them."""
    values = text.read(whole(text.header.shape)).ravel()
    header = _header(shape, dtype)
    if len(values) != math.prod(shape):
        raise WrongSize(f"the file has {len(values):,} values, but --raw {show_shape(shape)} has {math.prod(shape):,}")
    with np.errstate(all="ignore"):
        typed = values.astype(header.dtype)
    if not dtypes.is_float(dtype) and (typed != values).any():
        raise PoolError(f"the file has the value {values[typed != values][0]}, but --raw says {dtype}")
    typed = from_stored(to_stored(typed, header), header) if header.meta.is_bfloat16 else typed
    return Decoded(header, "text", lambda: typed.reshape(shape))


def _header(shape: tuple[int, ...], dtype: str) -> Header:
    return Header(shape, dtypes.carrier(dtype), meta=Description(is_bfloat16=dtype == dtypes.BFLOAT16))


def _parse_hex(text: str, size: int) -> Array:
    """The words that $readmemh would read, as unsigned integers of `size` bytes."""
    text = _COMMENT.sub(lambda comment: " " + "\n" * comment[0].count("\n"), text).replace("_", "")
    words = text.split()
    numbers: list[int] = []
    # C puts 0x before every word. Verilog puts it before none, but prints x for an unknown digit of a full word.
    have_prefixes = all(word[:2].lower() == "0x" for word in words if word[0] != "@")
    is_from_c = have_prefixes and any(len(word) != 2 * size for word in words)
    pattern = re.compile(rf"@(0[xX])?[0-9a-fA-F]+|{'(0[xX])' * is_from_c}[0-9a-fA-F]+")
    for word in words:
        digits = word.removeprefix("@")
        if not pattern.fullmatch(word) and not (len(word) > 2 * size and re.fullmatch("0[xX][0-9a-fA-F]+", word)):
            cause = "has unknown bits" if re.fullmatch(r"[0-9a-fA-FxXzZ?]+", digits) else "is not hexadecimal"
            raise _at_word(text, word, cause)
        number = int(digits, 16)
        if digits != word:
            if number != len(numbers):
                raise _at_word(text, word, f"is an address, but {len(numbers):,} values come before it")
        elif number >> 8 * size:
            raise _at_word(text, word, f"has more than {8 * size} bits, and each word must be one value")
        else:
            numbers.append(number)
    return np.array(numbers, f"<u{size}")


def _at_word(text: str, word: str, cause: str) -> PoolError:
    line = next(number for number, words in enumerate(map(str.split, text.splitlines()), 1) if word in words)
    return PoolError(f"{word[:40]!r} on line {line} {cause}")


@dataclass(frozen=True)
class _Bytes:
    array: RawArray
    header: Header

    def write(self, region: Region, values: Array) -> None:
        self.array.write(region, to_stored(values, self.header))


class _InPlace(Sink):
    keeps = frozenset([Part.BFLOAT16])

    def __init__(self, header: Header) -> None:
        self._header = header
        self._stored = Header(header.shape, stored_dtype(header).name)
        self.disk_bytes = self._stored.nbytes

    def open(self, path: Path, shared: bool = False) -> Canvas:
        return _Bytes(RawArray.create(path, self._stored), self._header)

    def finish(self) -> None:
        """Nothing is left to do, since each region was written in its place."""


def sink_for(file_format: Format, header: Header, options: WriteOptions) -> Sink:
    if file_format.name == HEX.name:
        return BufferedSink(header, partial(_write_hex, header), _InPlace.keeps)
    return _InPlace(header)


def _write_hex(header: Header, path: Path, values: Readable) -> None:
    flat = to_stored(values.read(whole(header.shape)), header).reshape(-1)
    with path.open("w", newline="") as file:
        for start in range(0, len(flat), 1 << 20):
            words = flat[start : start + (1 << 20)].astype(flat.dtype.newbyteorder(">"))
            file.write(words.tobytes().hex("\n", flat.itemsize) + "\n")


CODEC = Codec(open_source, sink_for)
