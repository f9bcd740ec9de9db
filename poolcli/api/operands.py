"""What the Python functions take. Their keywords mirror the flags."""

from collections.abc import Mapping
from typing import Any, NamedTuple, TypedDict

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..base import notation
from ..base.dtypes import BFLOAT16
from ..base.errors import PoolError
from ..base.notation import show_shape
from ..engine.taps import Array
from ..engine.threads import usable_cores
from ..formats.header import require_numbers
from ..planning.plan import Plan, Traits
from ..planning.planner import NO_TRAITS
from ..planning.regions import RoiPlan
from ..planning.settings import CellKeywords, WindowKeywords


class _Shared(TypedDict, total=False):
    like: str | None
    layout: str | None
    out_layout: str | None
    dtype: DTypeLike | None
    round: str | None
    nodata: float | None
    alpha: str | None
    jobs: int | None


class Options(_Shared, WindowKeywords, total=False):
    """The settings of windows."""


class PoolOptions(Options, total=False):
    """The keywords of `pool`."""

    out: Array | None


class PyramidOptions(CellKeywords, total=False):
    """The keywords of `pyramid`."""

    layout: str | None
    dtype: DTypeLike | None
    round: str | None
    nodata: float | None
    alpha: str | None
    jobs: int | None


class BoxKeywords(TypedDict, total=False):
    spatial_scale: float
    box_format: str | None
    margin: float | str | None


class Sampling(TypedDict, total=False):
    sampling_ratio: int
    aligned: bool | None
    reduce: str | None


class RoiOptions(_Shared, BoxKeywords, total=False):
    """The keywords of `roi_pool`."""

    out: Array | None


class AlignOptions(RoiOptions, Sampling, total=False):
    """The keywords of `roi_align`."""


class Keywords(NamedTuple):
    settings: Mapping[str, object]
    jobs: int


def keywords(options: Any, allowed: type) -> Keywords:
    """Refuse keywords that the TypedDict `allowed` lacks, and take `jobs` apart from the settings."""
    if unknown := options.keys() - allowed.__annotations__.keys():
        raise TypeError(f"unexpected keyword {min(unknown)!r}; the keywords are {', '.join(allowed.__annotations__)}")
    given = dict(options)
    jobs = given.pop("jobs", None)
    if not isinstance(given.get("dtype"), str | None):
        try:
            given["dtype"] = np.dtype(given["dtype"]).name
        except TypeError as error:
            raise PoolError(str(error)) from None
    return Keywords(given, usable_cores() if jobs is None else notation.integer("jobs", jobs, least=1))


def numbers(array: ArrayLike) -> Array:
    if type(array).__name__ == "MaskedArray":
        raise PoolError("the mask of a masked array would be ignored", "pass array.filled(value) and nodata=value")
    try:
        values = np.asarray(array)
    except (TypeError, ValueError) as error:
        raise PoolError(f"the input is not an array of numbers: {error}") from None
    if values.dtype.kind == "V" and values.dtype.name == BFLOAT16:
        return values.astype(np.float32)
    require_numbers(values.dtype)
    return values


def require_fit(out: Array, plan: Plan | RoiPlan, shape: tuple[int, ...], array: ArrayLike) -> None:
    """Refuse an `out` that cannot take the result as it is."""
    dtype = BFLOAT16 if plan.to_bfloat16 else plan.out_dtype
    if type(out).__name__ == "MaskedArray" or not (isinstance(out, np.ndarray) and out.flags.writeable):
        raise PoolError("out must be a plain NumPy array that can be written")
    if out.shape != shape or out.dtype != dtype:
        raise PoolError(f"out is {show_shape(out.shape)} {out.dtype}, but the result is {show_shape(shape)} {dtype}")
    if np.may_share_memory(out, array) and np.shares_memory(out, array):
        raise PoolError("out overlaps the input, which would be changed while it is read", "pass another array")


def traits_of(array: ArrayLike) -> Traits:
    dtype = getattr(array, "dtype", None)
    is_bfloat16 = isinstance(dtype, np.dtype) and dtype.kind == "V" and dtype.name == BFLOAT16
    return Traits(is_bfloat16=True) if is_bfloat16 else NO_TRAITS


def delivered(values: Array, plan: Plan | RoiPlan, out: Array | None) -> Array:
    """The result in `out` if that is given, or else as a new array. NumPy has bfloat16 only through ml_dtypes."""
    if out is not None:
        if values is not out:
            out[...] = values
        return out
    if not plan.to_bfloat16:
        return values
    import ml_dtypes

    return values.astype(ml_dtypes.bfloat16)
