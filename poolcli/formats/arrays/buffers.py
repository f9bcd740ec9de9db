"""Values as raw buffers and safetensors store them: little-endian, and bfloat16 as its 16 bits."""

import numpy as np

from ..header import Array, Header


def stored_dtype(header: Header) -> np.dtype[np.generic]:
    return np.dtype("u2" if header.meta.is_bfloat16 else header.dtype).newbyteorder("<")


def from_stored(values: Array, header: Header) -> Array:
    if header.meta.is_bfloat16:  # It is the upper half of a float32.
        return (values.astype(np.uint32) << 16).view(np.float32)
    return np.asarray(values, header.dtype)


def to_stored(values: Array, header: Header) -> Array:
    if header.meta.is_bfloat16:
        import ml_dtypes

        with np.errstate(invalid="ignore"):  # Merely dropping the lower half would turn some NaNs into infinity.
            values = np.asarray(values, ml_dtypes.bfloat16).view(np.uint16)
    return np.ascontiguousarray(values, stored_dtype(header))
