"""The check that a classic NetCDF file is whole. The library reads zeros past the end of a truncated one."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from ..reading import damaged


def _padded(size: int) -> int:
    return -(-size // 4) * 4


def _list_bytes(names: Iterable[str]) -> int:
    return 8 + sum(8 + _padded(len(name)) for name in names)


def _attribute_bytes(owner: Any) -> int:
    attributes = vars(owner)
    sizes = (len(value) if isinstance(value, str) else np.asarray(value).nbytes for value in attributes.values())
    return _list_bytes(attributes) + sum(4 + _padded(size) for size in sizes)


def _variable_bytes(variable: Any) -> int:
    return int(12 + 4 * variable.ndim + _attribute_bytes(variable) + variable.size * variable.dtype.itemsize)


def require_whole(root: Any, size: int) -> None:
    """Refuse a file of this size if it cannot hold its header and its values. `root` is netCDF4's Dataset."""
    if not root.data_model.startswith("NETCDF3"):
        return
    least = 8 + _list_bytes(root.dimensions) + _attribute_bytes(root) + _list_bytes(root.variables)
    least += sum(map(_variable_bytes, root.variables.values()))
    if size < least:
        raise damaged("NetCDF", f"it has {size:,} of at least {least:,} bytes")
