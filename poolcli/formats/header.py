"""The header of an array, and the checks that can be made from it."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ..base.dtypes import BFLOAT16
from ..base.errors import PoolError
from ..base.notation import show_bytes
from ..planning.plan import Traits
from .description import Array as Array
from .description import Description
from .maps import horizontal_axes
from .meaning.directions import full_turn_of


@dataclass(frozen=True)
class Header:
    shape: tuple[int, ...]
    dtype: str
    axes: str | None = None
    samples: int | None = None  # The axis of a picture's channels.
    meta: Description = field(default_factory=Description)
    notes: tuple[str, ...] = ()

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize

    @property
    def channels(self) -> int:
        return 1 if self.samples is None else self.shape[self.samples]

    @property
    def traits(self) -> Traits:
        meta = self.meta
        return Traits(
            axes=self.axes,
            samples=self.samples,
            colour=self.samples is not None and meta.colour is not None,
            alpha=meta.alpha == "straight",
            nodata=meta.nodata,
            mask=meta.mask,
            is_bfloat16=meta.is_bfloat16,
            names=meta.axis_names,
            is_reversed=bool(meta.scales) and all(scale.factor < 0 for scale in meta.scales),
            packed=meta.packed,
            is_torch=meta.is_torch,
            is_measurement=bool(self.axes or meta.axis_names or meta.spacing) and not meta.is_bare,
            horizontal=horizontal_axes(meta, self.axes, self.shape),
            is_untyped=meta.is_untyped,
            is_labels=meta.labels is not None,
            turn=full_turn_of(meta),
        )

    @property
    def stored_dtype(self) -> str:
        return BFLOAT16 if self.meta.is_bfloat16 else self.dtype


def require_numbers(dtype: np.dtype[Any]) -> None:
    if dtype.kind in "biuf":
        return
    if dtype.kind == "O":
        raise PoolError("the array holds Python objects, and pickles are never loaded", "save it as one numeric array")
    if dtype.names:
        raise PoolError(f"the array is structured, with the fields {', '.join(dtype.names)}", "save one field alone")
    if dtype.kind == "c":
        raise PoolError("the array holds complex numbers, which have no order", "save its magnitude or real part")
    raise PoolError(f"the array holds {dtype}, not numbers", "bool, integer and float arrays can be pooled")


def require_memory(what: str, needed: int, budget: int, way_out: str = "") -> None:
    if needed > budget:
        raise PoolError(
            f"{what} needs {show_bytes(needed)}, over the memory budget of {show_bytes(budget)}",
            f"raise --max-memory, or {way_out}" if way_out else "raise --max-memory",
        )
