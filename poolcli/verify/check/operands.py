"""The input and the output of a check, which a cause may need to read in another shape."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...base.dtypes import BFLOAT16, carrier, is_float
from ...base.errors import PoolError
from ...base.notation import show_shape
from ...engine.cells import narrowed
from ...formats.arrays.raw import WrongSize
from ...formats.catalog import HEX, Holds
from ...formats.contiguous import RawSource
from ...formats.description import Description
from ...formats.header import Header, require_memory
from ...formats.opening import detect, open_source
from ...formats.protocol import ReadOptions, Source
from ...formats.reading import Decoded, Reshaped, View
from ...formats.spilling import spilling
from ...planning.tiles import whole


def reinterpreted(source: Source, shape: tuple[int, ...], budget: int) -> Source:
    """The same values in the same order, under another shape."""
    header = Header(shape, source.header.dtype, meta=source.header.meta)
    reshaped = source.reshaped(header) if isinstance(source, RawSource) else None
    if reshaped:
        return reshaped
    require_memory("reading the values in another shape", header.nbytes, budget)
    return Decoded(header, "array", lambda: source.read(whole(source.header.shape)).reshape(shape))


def _rounded_to(text: Source, dtype: str) -> Source:
    """The numbers of a text file, whose digits stand for the nearest value of the dtype."""
    header = replace(text.header, dtype=carrier(dtype), meta=Description(is_bfloat16=dtype == BFLOAT16))
    return View(text, header, lambda values: narrowed(values.astype(np.float64), dtype).astype(carrier(dtype)))


def _squeezed(shape: tuple[int, ...]) -> list[int]:
    return [size for size in shape if size != 1]


class WrongShape(PoolError):
    """The output cannot be a result of the expected shape."""


class KernelOutput(NamedTuple):
    """The values or indices that a kernel wrote. Without a header, they take the expected shape and dtype."""

    source: Source | None
    open_as: Callable[[tuple[int, ...], str], Source] | None = None
    is_text: bool = False

    @classmethod
    def at(cls, path: Path, options: ReadOptions) -> "KernelOutput":
        file_format = detect(path, options._replace(raw=((), "") if path.suffix else None))
        if not file_format.is_headerless:
            source = spilling(open_source(path, options._replace(raw=None)))
            return cls(source, is_text=file_format.holds is Holds.MATRIX)

        @cache
        def flat(count: int, dtype: str) -> Source | WrongSize:  # Text is parsed only once for each size.
            try:
                return open_source(path, options._replace(raw=((count,), dtype)))
            except WrongSize as error:
                return error

        def open_as(shape: tuple[int, ...], dtype: str) -> Source:
            if file_format is not HEX:
                return open_source(path, options._replace(raw=(shape, dtype)))
            source = flat(math.prod(shape), dtype)
            if isinstance(source, WrongSize):
                raise source
            return reinterpreted(source, shape, options.budget)

        return cls(None, open_as)

    def as_result(self, shape: tuple[int, ...], dtype: str, budget: int, is_buffer: bool = False) -> Source:
        """The output in this shape. It may lack axes of size 1. Of a buffer or text, only the size counts."""
        if self.source is None:
            assert self.open_as
            try:
                return self.open_as(shape, dtype)
            except WrongSize as error:
                raise WrongShape(f"the output has the wrong size: {error}") from None
        source = _rounded_to(self.source, dtype) if self.is_text and is_float(dtype) else self.source
        stated = source.header.shape
        if stated == shape:
            return source
        if len(stated) < len(shape) and _squeezed(stated) == _squeezed(shape):
            return Reshaped(source, replace(source.header, shape=shape))
        is_flat = is_buffer or self.is_text or len(stated) == 1
        if is_flat and math.prod(stated) == math.prod(shape):
            return reinterpreted(source, shape, budget)
        raise WrongShape(f"the output has the wrong shape: it is {show_shape(stated)}, not {show_shape(shape)}")
