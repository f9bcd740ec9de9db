"""An array in memory as a source."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from ...base.dtypes import BFLOAT16, carrier
from ...planning.layout import letters_for
from ...planning.tiles import Region
from ..description import Description
from ..header import Array, Header, require_numbers
from ..protocol import Source


def header_for(shape: tuple[int, ...], dtype: np.dtype[Any], dimensions: Sequence[Hashable] | None = None) -> Header:
    is_bfloat16 = dtype.name == BFLOAT16  # That is a dtype of ml_dtypes.
    if not is_bfloat16:
        require_numbers(dtype)
    names = tuple(map(str, dimensions)) if dimensions else None
    meta = Description(axis_names=names, is_bfloat16=is_bfloat16)
    return Header(shape, carrier(dtype.name), letters_for(names) if names else None, meta=meta)


class ArraySource(Source):
    """The array may be anything that NumPy can convert once it is sliced, so a lazy one is read only in part."""

    def __init__(self, header: Header, array: Any, chunks: tuple[int, ...] | None = None) -> None:
        super().__init__(header, chunks)
        self._array = array

    def read(self, region: Region) -> Array:
        cells = self._array[region]
        values = np.asarray(cells, self.header.dtype)
        return np.ma.MaskedArray(values, np.ma.getmaskarray(cells)) if self.header.meta.mask else values
