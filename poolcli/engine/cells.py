"""Bringing any array into the form that the kernels take."""

from typing import NamedTuple

import numpy as np

from ..base.dtypes import BFLOAT16, carrier
from ..base.errors import PoolError
from .arithmetic import round_to_bfloat16
from .portable import Kernels
from .taps import Array, DType, Missing

# No dtype is wider than 64 bits, so those take a value that is next to never seen.
_RARE_INTEGER, _RARE_FLOAT = 0x7A3C_91E5_D6B8_4F27, -7.362518940217365e-293


def working_dtype(dtype: str) -> DType:
    return np.dtype({"bool": "uint8", "float16": "float32"}.get(dtype, dtype))


def as_numbers(slab: Array, kernels: Kernels) -> Array:
    """Aligned, in native byte order and in the working dtype. Most arrays are that already."""
    if not (slab.dtype.isnative and slab.flags.aligned):
        slab = slab.astype(slab.dtype.newbyteorder("="))
    if slab.dtype == np.bool_:
        ones: Array = slab.view(np.uint8) != 0  # Some libraries store True as 255.
        return ones.view(np.uint8)
    return kernels.widen(slab) if slab.dtype == np.float16 else slab


class Marking(NamedTuple):
    """Kernels know missing cells by their value. So masked ones get a value that no cell has, in a wider dtype."""

    dtype: DType
    value: float

    @classmethod
    def of(cls, stored: str) -> "Marking":
        dtype = working_dtype(stored)
        wider = np.dtype(f"{dtype.kind}{2 * dtype.itemsize}") if dtype.itemsize < 8 else dtype
        if wider.kind == "f":
            return cls(wider, _RARE_FLOAT)
        return cls(wider, _RARE_INTEGER if wider == dtype else int(np.iinfo(wider).max))

    def apply(self, slab: Array, kernels: Kernels, also: Missing) -> Array:
        values = as_numbers(np.asarray(slab), kernels)
        marked = values.astype(self.dtype)
        if values.dtype == self.dtype and (values == self.value).any():
            raise PoolError(f"a masked input must not hold the value {self.value}", "give --nodata none")
        missing = np.ma.getmaskarray(slab)
        np.copyto(marked, self.value, where=missing | also.mask(values) if also else missing)
        return marked


def packed_colours(planes: Array, dtype: DType) -> Array:
    """Each pixel's unsigned channels as one integer, with the first channel in the highest bits."""
    codes = np.zeros(planes.shape[1:], dtype)
    for plane in planes:
        codes <<= 8 * planes.itemsize
        codes |= plane
    return codes


def narrowed(values: Array, dtype: str) -> Array:
    """Floats rounded to a narrower type, and held in their own."""
    with np.errstate(over="ignore"):
        rounded = values.astype(carrier(dtype))
    if dtype == BFLOAT16:
        round_to_bfloat16(np.asarray(rounded))
    return rounded.astype(values.dtype, copy=False)
