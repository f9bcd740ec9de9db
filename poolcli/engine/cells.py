"""Bringing any array into the form that the kernels take."""

import numpy as np

from .portable import Kernels
from .taps import Array, DType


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


def packed_colours(planes: Array, dtype: DType) -> Array:
    """Each pixel's unsigned channels as one integer, with the first channel in the highest bits."""
    codes = np.zeros(planes.shape[1:], dtype)
    for plane in planes:
        codes <<= 8 * planes.itemsize
        codes |= plane
    return codes
