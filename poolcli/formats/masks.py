"""Sources that give masked arrays, because one nodata value cannot say which of their cells are missing."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ..base.errors import PoolError
from ..base.notation import show_shape
from ..planning.tiles import Region
from .header import Array
from .protocol import Source

# Takes a region of whole pixels and its values, and says which are missing, for each sample or for each pixel.
_Missing = Callable[[Region, Array], Array]


class _Masked(Source):
    def __init__(self, stored: Source, origin: str, missing: _Missing, is_per_band: bool = False) -> None:
        """`origin` is what the description's `mask` will say."""
        header = stored.header
        # A second mask adds to the first, and the result then needs one of its own.
        meta = replace(header.meta, mask="mask" if header.meta.mask else origin)
        meta = replace(meta, is_mask_per_band=meta.is_mask_per_band or (is_per_band and header.channels > 1))
        super().__init__(replace(header, meta=meta), stored.chunks, stored.least_bytes)
        self._stored = stored
        self._missing = missing

    def read(self, region: Region) -> Array:
        has_samples = self.header.samples is not None
        pixels = (*region[:-1], slice(0, self.header.shape[-1])) if has_samples else region
        stored = self._stored.read(pixels)
        values = np.asarray(stored)
        missing = np.broadcast_to(self._missing(pixels, values) | np.ma.getmask(stored), values.shape)
        masked: Array = np.ma.MaskedArray(values, missing)
        return masked[..., region[-1]] if has_samples else masked


def by_alpha(source: Source) -> Source:
    return _Masked(source, "alpha", lambda _, values: ~(values[..., -1:] > 0))


def by_colour(source: Source, colour: Sequence[float]) -> Source:
    """A pixel is missing only if it equals the colour in every band."""
    if source.header.samples is None:
        return by_band(source, colour)
    return _Masked(source, "mask", lambda _, values: np.asarray(_equal(values, colour).all(axis=-1, keepdims=True)))


def by_band(source: Source, nodata: Sequence[float | None]) -> Source:
    """Each band has a nodata value of its own, or none."""
    return _Masked(source, "mask", lambda _, values: _equal(values, nodata), is_per_band=True)


def _equal(values: Array, wanted: Sequence[float | None]) -> Array:
    bands = values[..., None] if len(wanted) == 1 else values
    is_equal = np.zeros(bands.shape, bool)
    for band, value in enumerate(wanted):
        if value is not None:
            is_equal[..., band] = np.isnan(bands[..., band]) if math.isnan(value) else bands[..., band] == value
    return is_equal.reshape(values.shape)


def by_other(source: Source, other: Source, missing_at: float = 0) -> Source:
    """Another array on the same grid has `missing_at` where cells are missing, for whole pixels or for each band."""
    shape = source.header.shape
    mask_shape = other.header.shape
    is_per_pixel = source.header.samples is not None and mask_shape == shape[:-1]
    if mask_shape != shape and not is_per_pixel:
        raise PoolError(
            f"the mask is {show_shape(mask_shape)}, but the raster is {show_shape(shape)}",
            "make the mask again, or remove it",
        )

    def missing(region: Region, _: Array) -> Array:
        is_missing: Array = other.read(region[: len(mask_shape)]) == missing_at
        return is_missing[..., None] if is_per_pixel else is_missing

    return _Masked(source, "mask", missing, is_per_band=not is_per_pixel)
