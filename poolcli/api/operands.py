"""The arrays that the Python functions take and give: NumPy's, xarray's, torch's and whatever is like them."""

import math
import os
import sys
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..base.dtypes import BFLOAT16
from ..base.errors import PoolError
from ..base.notation import show_shape
from ..engine.taps import Array
from ..formats.arrays.memory import ArraySource, header_for
from ..formats.header import Header
from ..formats.protocol import Source
from ..formats.reading import View
from ..planning.plan import Plan, Traits
from ..planning.planner import NO_TRAITS
from ..planning.regions import RoiPlan


def _is(value: object, module: str, name: str) -> bool:
    """isinstance, without importing a library that the caller has not."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def is_data_array(value: object) -> bool:
    return _is(value, "xarray", "DataArray")


def is_dataset(value: object) -> bool:
    return _is(value, "xarray", "Dataset")


def is_dask_array(value: object) -> bool:
    return _is(value, "dask.array", "Array")


def _hides_cells(value: Any) -> bool:
    """Whether a mask marks cells that `np.asarray` would turn into plain values."""
    if isinstance(value, list | tuple):
        return bool(value) and not np.isscalar(value[0]) and any(map(_hides_cells, value))
    if is_dask_array(value):
        return _is(value._meta, "numpy.ma", "MaskedArray")
    if _is(value, "torch.masked", "MaskedTensor"):
        return True
    mask = getattr(value, "mask", None) if isinstance(value, np.ndarray) else None  # astropy's arrays have one too.
    return mask is not None and bool(np.any(mask))


def require_plain(array: object) -> None:
    """Refuse what is no array, and what would lose its meaning as a bare one."""
    is_paths = isinstance(array, list | tuple) and array and isinstance(array[0], str | os.PathLike)
    if is_paths or isinstance(array, str | os.PathLike):
        raise PoolError(
            "this function takes an array, and not a path",
            'poolcli.files takes paths: poolcli.files.pool(path, "avg", 2)',
        )
    if _hides_cells(array):
        raise PoolError("the mask of a masked array would be ignored", "pass array.filled(value) and nodata=value")


def _from_tensor(tensor: Any) -> Array:
    if tensor.is_quantized:
        raise PoolError(
            "a quantized tensor would lose its scale and zero point",
            "pass tensor.int_repr(), quant_scale and zero_point",
        )
    torch = sys.modules["torch"]
    tensor = tensor.detach().to_dense()
    if tensor.dtype == torch.bfloat16:
        import ml_dtypes

        return np.asarray(tensor.view(torch.int16).numpy(force=True).view(ml_dtypes.bfloat16))
    is_float8 = tensor.is_floating_point() and tensor.element_size() == 1
    return np.asarray((tensor.float() if is_float8 else tensor).numpy(force=True))


def _stored(array: object) -> Array:
    require_plain(array)
    try:
        return _from_tensor(array) if _is(array, "torch", "Tensor") else np.asarray(array)
    except PoolError:
        raise
    except (TypeError, ValueError, RuntimeError) as error:
        is_list = isinstance(array, list | tuple) and len({getattr(item, "shape", None) for item in array}) > 1
        if is_list:
            raise PoolError("the arrays of this list differ in shape", "pass them one at a time") from None
        raise PoolError(f"the input is not an array of numbers: {error}") from None


def _header(array: Any, values: Array) -> Header:
    header = header_for(values.shape, values.dtype, _dimensions(array))
    return replace(header, meta=replace(header.meta, is_torch=_is(array, "torch", "Tensor")))


def operand(array: object) -> tuple[Array, Traits]:
    """The values of an array, and what it says about them."""
    if type(array) is np.ndarray and array.dtype.kind in "biuf":
        return array, NO_TRAITS
    values = _stored(array)
    header = _header(array, values)
    return values.astype(header.dtype, copy=False), header.traits


def numbers(array: object) -> Array:
    return operand(array)[0]


def is_masked(value: object) -> bool:
    return _is(value, "numpy.ma", "MaskedArray")


def has_meaning(array: object) -> bool:
    """Whether an array says which of its cells are missing, or how its values are packed."""
    return type(array) is not np.ndarray and (is_data_array(array) or is_masked(array))


def source_of(array: Any) -> Source:
    """An array with all that it says about itself. A lazy one is read only in part."""
    if is_data_array(array):
        from ..formats.arrays import data_array

        require_plain(array.data if array.chunks else None)
        return variable_source(array, *data_array.describe(array))
    if is_masked(array):
        header = header_for(array.shape, array.dtype)
        return ArraySource(replace(header, meta=replace(header.meta, mask="mask")), array)
    if is_dask_array(array):
        require_plain(array)
        if any(math.isnan(size) for size in array.shape):
            raise PoolError(
                "the sizes of this Dask array's chunks are not known", "call its compute_chunk_sizes() first"
            )
        return ArraySource(header_for(array.shape, array.dtype), array, array.chunksize)
    values = _stored(array)
    return ArraySource(_header(array, values), values)


def variable_source(array: Any, header: Header, decode: Callable[[Array], Array]) -> Source:
    return View(ArraySource(header, array.variable, array.chunks and array.data.chunksize), header, decode)


def weights_in(keywords: Mapping[str, Any]) -> Source | None:
    """The array that a call gives as its weights, if it gives one and not a word."""
    weights = keywords.get("weights")
    if weights is None or (isinstance(weights, str) and weights in ("none", "area")):
        return None
    return source_of(weights)


def _dimensions(array: Any) -> Sequence[Hashable] | None:
    return array.dims if is_data_array(array) or _is(array, "xarray", "Variable") else None


def aligned_with(output: Any, array: object) -> Any:
    """An output with its dimensions in the order of the input's, if both name the same ones."""
    names = _dimensions(output)
    wanted = _dimensions(array)
    return output.transpose(*wanted) if names and wanted and set(names) == set(wanted) else output


def require_fit(out: Array, plan: Plan | RoiPlan, shape: tuple[int, ...], array: Array) -> None:
    """Refuse an `out` that cannot take the result as it is."""
    dtype = BFLOAT16 if plan.to_bfloat16 else plan.out_dtype
    if plan.mask:
        raise PoolError("out cannot take the mask of the result", "leave it out")
    if is_masked(out) or not (isinstance(out, np.ndarray) and out.flags.writeable):
        raise PoolError("out must be a plain NumPy array that can be written")
    if out.shape != shape or out.dtype != dtype:
        raise PoolError(f"out is {show_shape(out.shape)} {out.dtype}, but the result is {show_shape(shape)} {dtype}")
    if np.may_share_memory(out, array) and np.shares_memory(out, array):
        raise PoolError("out overlaps the input, which would be changed while it is read", "pass another array")


def delivered(values: Array, plan: Plan | RoiPlan, out: Array | None = None) -> Array:
    """The result in `out` if that is given, or else as a new array. NumPy has bfloat16 only through ml_dtypes."""
    if out is not None:
        if values is not out:
            out[...] = values
        return out
    if not plan.to_bfloat16:
        return values
    import ml_dtypes

    return values.astype(ml_dtypes.bfloat16)
