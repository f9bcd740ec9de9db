"""The input and the output of a check, which a cause may need to read in another shape."""

import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ..base.errors import PoolError
from ..base.notation import show_shape
from ..formats.arrays.raw import WrongSize
from ..formats.contiguous import RawSource
from ..formats.header import Header, require_memory
from ..formats.opening import detect, open_source
from ..formats.protocol import ReadOptions, Source
from ..formats.reading import Decoded, Reshaped
from ..planning.tiles import whole


def reinterpreted(source: Source, shape: tuple[int, ...], budget: int) -> Source:
    """The same values in the same order, under another shape."""
    header = Header(shape, source.header.dtype, meta=source.header.meta)
    if isinstance(source, RawSource) and (reshaped := source.reshaped(header)):
        return reshaped
    require_memory("trying another layout", header.nbytes, budget)
    return Decoded(header, "array", lambda: source.read(whole(source.header.shape)).reshape(shape))


class WrongShape(PoolError):
    """The output cannot be a result of the expected shape."""


class Found(NamedTuple):
    """The output. If it has no header, it takes the shape and dtype that are expected of it."""

    source: Source | None
    open_as: Callable[[tuple[int, ...], str], Source] | None = None

    @classmethod
    def at(cls, path: Path, options: ReadOptions) -> "Found":
        if not detect(path, options._replace(raw=((), "") if path.suffix else None)).is_headerless:
            return cls(open_source(path, options))
        opened: dict[tuple[int, str], Source] = {}

        def open_as(shape: tuple[int, ...], dtype: str) -> Source:
            if (key := (math.prod(shape), dtype)) not in opened:  # Text is parsed only once.
                opened[key] = open_source(path, options._replace(raw=(shape, dtype)))
            source = opened[key]
            return source if source.header.shape == shape else open_source(path, options._replace(raw=(shape, dtype)))

        return cls(None, open_as)

    def as_result(self, shape: tuple[int, ...], dtype: str, budget: int, as_buffer: bool = False) -> Source:
        """The output in this shape. It may lack axes of size 1, and with `as_buffer` only its size must agree."""
        if self.source is None:
            assert self.open_as
            try:
                return self.open_as(shape, dtype)
            except WrongSize as error:
                raise WrongShape(f"the output has the wrong size: {error}") from None
        own = self.source.header.shape
        if own == shape:
            return self.source
        if len(own) < len(shape) and [n for n in own if n != 1] == [n for n in shape if n != 1]:
            return Reshaped(self.source, replace(self.source.header, shape=shape))
        if as_buffer and math.prod(own) == math.prod(shape):
            return reinterpreted(self.source, shape, budget)
        raise WrongShape(f"the output has the wrong shape: it is {show_shape(own)}, not {show_shape(shape)}")
