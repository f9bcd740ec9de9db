"""Turning stored numbers into the cells that are pooled. `values.py` says when."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..base.dtypes import is_float, itemsize
from ..formats.description import ValueScale
from ..formats.header import Array, Header
from ..formats.meaning import cf
from ..formats.protocol import Source
from ..planning.layout import channel_axis
from ..planning.plan import Packed
from ..planning.tiles import Region

_MOST_LABEL_NOISE = 0.45


class Converted(Source):
    """A source whose values pass through a function. That gets their region too."""

    def __init__(self, stored: Source, header: Header, convert: Callable[[Array, Region], Array]) -> None:
        super().__init__(header, stored.chunks, stored.least_bytes)
        self.stored = stored
        self.convert = convert

    def read(self, region: Region) -> Array:
        return self.convert(self.stored.read(region), region)


def holds_any(numbers: Array, markers: Sequence[float]) -> Array:
    with np.errstate(over="ignore"):
        matches = [np.isnan(numbers) if math.isnan(marker) else numbers == marker for marker in markers]
    return np.asarray(np.logical_or.reduce(matches)) if len(matches) != 1 else matches[0]


class _Marking(NamedTuple):
    dtype: str
    marker: float
    others: Sequence[float]
    takes_mask: bool

    def apply(self, stored: Array, region: Region) -> Array:
        numbers = np.asarray(stored)
        only_nan = all(map(math.isnan, self.others)) and not self.takes_mask
        if only_nan and not np.isnan(numbers.min(initial=0)):  # That takes no array of flags.
            return stored
        is_missing = holds_any(numbers, self.others)
        if self.takes_mask:
            is_missing = is_missing | np.ma.getmaskarray(stored)
        elif not is_missing.any():
            return stored
        values = numbers.astype(self.dtype)
        with np.errstate(over="ignore"):
            values[is_missing] = self.marker
        has_mask = np.ma.isMaskedArray(stored) and not self.takes_mask
        return np.ma.MaskedArray(values, np.ma.getmask(stored)) if has_mask else values


def with_markers(source: Source, markers: Sequence[float]) -> Source:
    """The same source, in which the first of some markers stands for them all.

    No format of results has a mask for each band, so such a mask becomes a marker too.
    """
    header = source.header
    meta = header.meta
    markers = list({str(float(marker)): marker for marker in markers}.values())  # As text, NaN equals NaN.
    if meta.is_mask_per_band and (is_float(header.dtype) or itemsize(header.dtype) < 8):
        dtype = header.dtype
        marker = math.nan
        if not is_float(dtype):
            dtype = f"int{16 * itemsize(dtype)}"
            marker = np.iinfo(dtype).min
        meta = replace(meta, nodata=marker, mask=None, is_mask_per_band=False)
        return Converted(source, replace(header, dtype=dtype, meta=meta), _Marking(dtype, marker, markers, True).apply)
    if len(markers) == 1 and meta.nodata is None and math.isnan(markers[0]):
        meta = replace(meta, nodata=math.nan, is_nodata_given=True)
    elif len(markers) > 1:
        meta = replace(meta, nodata=markers[0])
    else:
        return source
    return Converted(source, replace(header, meta=meta), _Marking(header.dtype, markers[0], markers[1:], False).apply)


class _Unpacking(NamedTuple):
    factors: Array
    offsets: Array
    axis: int | None  # That of the channels, if their scales differ.
    markers: Sequence[float]
    takes_mask: bool
    are_labels: bool

    def apply(self, stored: Array, region: Region) -> Array:
        numbers = np.asarray(stored)
        factors = self.factors
        offsets = self.offsets
        if self.axis is not None:
            along = (region[self.axis], *[None] * (numbers.ndim - self.axis - 1))
            factors, offsets = factors[along], offsets[along]
        with np.errstate(over="ignore", invalid="ignore"):
            values: Array = numbers * factors + offsets
            if self.are_labels:  # Packing moved each by up to half a step.
                whole = np.rint(values) + 0.0
                noise = np.minimum(0.51 * np.abs(factors) + 1e-6 * np.abs(whole), _MOST_LABEL_NOISE)
                values = np.where(np.abs(values - whole) <= noise, whole, values)
        if self.markers:
            values[holds_any(numbers, self.markers)] = math.nan
        if self.takes_mask:
            values[np.ma.getmaskarray(stored)] = math.nan
        elif np.ma.isMaskedArray(stored):
            return np.ma.MaskedArray(values, np.ma.getmask(stored))
        return values


def unpacked(
    source: Source, layout: str | None = None, markers: Sequence[float] | None = None, are_labels: bool = False
) -> Source:
    """The physical values of a source, with NaN for those that hold a marker. By default that is the file's own."""
    header = source.header
    meta = header.meta
    if not meta.is_packed:
        return source
    if markers is None:
        markers = [] if meta.nodata is None else [meta.nodata]
    factors, offsets, units = zip(*meta.scales, strict=True)
    axis = None
    if len(factors) > 1:
        axis = channel_axis(layout or header.axes or "")
        if axis is None or header.shape[axis] != len(factors):
            axis = header.samples
    scales = [ValueScale(unit=unit) for unit in (units if len(set(units)) > 1 else units[:1])]
    takes_mask = meta.is_mask_per_band
    meta = replace(
        meta,
        scales=scales if any(units) else (),
        nodata=math.nan if markers or takes_mask else None,
        mask="mask" if meta.mask and not takes_mask else None,
        is_mask_per_band=False,
        packed=Packed(header.dtype, markers[0] if markers else None),
        attributes=cf.without_range(meta.attributes),
        palette=None,
        white=None,
    )
    unpacking = _Unpacking(np.array(factors, float), np.array(offsets, float), axis, markers, takes_mask, are_labels)
    return Converted(source, replace(header, dtype="float64", meta=meta), unpacking.apply)
