"""Pooling stored numbers stands for pooling their physical values only if a scale holds for the result.

Where none does, the values are unpacked to floats first.
"""

import math
import sys
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from ..formats.catalog import MRC, TIFF, Format, Holds
from ..formats.description import ValueScale
from ..formats.header import Array, Header
from ..formats.meaning import cf
from ..formats.protocol import Source
from ..planning.layout import channel_axis
from ..planning.operations import Scale, Zeros
from ..planning.plan import Packed, Plan
from ..planning.settings import SharedSettings
from ..planning.tiles import Region
from .describing import cells_per_result

_BLANK = -sys.float_info.max  # Marks missing cells among physical values, where NaN may have to propagate.
_Settings = TypeVar("_Settings", bound=SharedSettings)


def needs_unpacking(header: Header, plan: Plan, kind: Format | None = None) -> bool:
    scales, op, settings = header.meta.scales, plan.op, plan.settings
    if all(scale.is_identity for scale in scales) or op.scale.counts_cells:
        return False
    # A framework or a kernel computes with the stored numbers, and a picture holds neither floats nor a scale.
    if settings.like or settings.quantized or settings.accumulator or (kind and kind.holds is Holds.PIXELS):
        return False
    if kind and kind.name == MRC.name:
        return True
    if kind and kind.name == TIFF.name and (header.meta.flavour or header.meta.world) and not header.meta.georeference:
        is_kept = header.meta.flavour == "imagej" and not kind.is_ome and plan.out_dtype in ("uint8", "uint16", "int16")
        if not is_kept:  # Only ImageJ has a scale, and only for those.
            return True
    pads_with_zero = plan.pad_mode == "zero" and any(w.is_padded for w in plan.windows) and op.zeros is not Zeros.VANISH
    is_total = op.scale is not Scale.KEPT or settings.divisor
    cells = cells_per_result(plan)
    return bool(
        settings.activation
        or (channel_axis(plan.layout) in plan.pooled and len({scale[:2] for scale in scales}) > 1)
        or (op.goes_by_order and not plan.is_mirrored and any(scale.factor < 0 for scale in scales))
        or (pads_with_zero and any(scale.offset for scale in scales))
        or (is_total and any(op.scale.carried(scale.factor, scale.offset, cells) is None for scale in scales))
    )


class Unpacking(NamedTuple):
    factors: Array
    offsets: Array
    axis: int | None  # That of the channels, if their scales differ.
    nodata: float | None
    blank: float

    def __call__(self, stored: Array, region: Region = ()) -> Array:
        numbers, factors, offsets = np.asarray(stored), self.factors, self.offsets
        if self.axis is not None:
            along = (region[self.axis], *[None] * (numbers.ndim - self.axis - 1))
            factors, offsets = factors[along], offsets[along]
        with np.errstate(over="ignore", invalid="ignore"):
            values: Array = numbers * factors + offsets
            if self.nodata is not None:
                values[np.isnan(numbers) if math.isnan(self.nodata) else numbers == self.nodata] = self.blank
        return values if type(stored) is np.ndarray else np.ma.MaskedArray(values, np.ma.getmask(stored))


def _unpacking(header: Header, layout: str, nodata: float | None, blank: float = _BLANK) -> tuple[Header, Unpacking]:
    """The header of the physical values, and what makes them of the stored ones."""
    meta = header.meta
    factors, offsets, units = zip(*meta.scales, strict=True)
    scales = [ValueScale(unit=unit) for unit in (units if len(set(units)) > 1 else units[:1])]
    meta = replace(
        meta,
        scales=scales if any(units) else (),
        nodata=None if nodata is None else blank,
        mask=meta.mask and "mask",
        packed=Packed(header.dtype, nodata),
        attributes=cf.without_range(meta.attributes),
        palette=None,
        white=None,
    )
    axis = channel_axis(layout) if len(factors) > 1 else None
    if len(factors) > 1 and (axis is None or header.shape[axis] != len(factors)):
        axis = header.samples
    convert = Unpacking(np.array(factors, np.float64), np.array(offsets, np.float64), axis, nodata, blank)
    return replace(header, dtype="float64", meta=meta), convert


def for_physical(settings: _Settings) -> _Settings:
    """A nodata value of the call is a stored number, and unpacking has dealt with it."""
    return settings if settings.nodata == "none" else replace(settings, nodata=None)


class Unpacked(Source):
    def __init__(self, stored: Source, layout: str, nodata: float | None, blank: float = _BLANK) -> None:
        header, self.convert = _unpacking(stored.header, layout, nodata, blank)
        super().__init__(header, stored.chunks, stored.least_bytes)
        self._stored = stored

    def read(self, region: Region) -> Array:
        return self.convert(self._stored.read(region), region)
