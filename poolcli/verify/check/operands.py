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
    if isinstance(source, RawSource) and (reshaped := source.reshaped(header)):
        return reshaped
    require_memory("reading the values in another shape", header.nbytes, budget)
    return Decoded(header, "array", lambda: source.read(whole(source.header.shape)).reshape(shape))


class WrongShape(PoolError):
    """The output cannot be a result of the expected shape."""


class Found(NamedTuple):
    """The output. If it has no header, it takes the shape and dtype that are expected of it."""

    source: Source | None
    open_as: Callable[[tuple[int, ...], str], Source] | None = None
    is_text: bool = False

    @classmethod
    def at(cls, path: Path, options: ReadOptions) -> "Found":
        kind = detect(path, options._replace(raw=((), "") if path.suffix else None))
        if not kind.is_headerless:
            return cls(spilling(open_source(path, options._replace(raw=None))), is_text=kind.holds is Holds.MATRIX)

        @cache
        def flat(count: int, dtype: str) -> Source | WrongSize:  # Text is parsed only once for each size.
            try:
                return open_source(path, options._replace(raw=((count,), dtype)))
            except WrongSize as error:
                return error

        def open_as(shape: tuple[int, ...], dtype: str) -> Source:
            if kind is not HEX:
                return open_source(path, options._replace(raw=(shape, dtype)))
            if isinstance(source := flat(math.prod(shape), dtype), WrongSize):
                raise source
            return reinterpreted(source, shape, options.budget)

        return cls(None, open_as)

    def as_result(self, shape: tuple[int, ...], dtype: str, budget: int, as_buffer: bool = False) -> Source:
        """The output in this shape. It may lack axes of size 1. Of a buffer or text, only the size counts."""
        if self.source is None:
            assert self.open_as
            try:
                return self.open_as(shape, dtype)
            except WrongSize as error:
                raise WrongShape(f"the output has the wrong size: {error}") from None
        source, own = self.source, self.source.header.shape
        if self.is_text and is_float(dtype):  # Digits stand for the nearest value of the dtype.
            header = replace(source.header, dtype=carrier(dtype), meta=Description(is_bfloat16=dtype == BFLOAT16))
            source = View(
                source, header, lambda values: narrowed(values.astype(np.float64), dtype).astype(carrier(dtype))
            )
        if own == shape:
            return source
        if len(own) < len(shape) and [n for n in own if n != 1] == [n for n in shape if n != 1]:
            return Reshaped(source, replace(source.header, shape=shape))
        if (as_buffer or self.is_text or len(own) == 1) and math.prod(own) == math.prod(shape):
            return reinterpreted(source, shape, budget)
        raise WrongShape(f"the output has the wrong shape: it is {show_shape(own)}, not {show_shape(shape)}")
