"""Rasters of bare values with a header beside them, such as ENVI's, whether opened by themselves or through a VRT."""

from pathlib import Path
from typing import Any

import numpy as np

from ..reading import damaged

DRIVERS = ("ENVI", "EHdr")


def require_whole(dataset: Any) -> None:
    """GDAL would fill up a file of bare values that ends early with zeros."""
    if dataset.driver not in DRIVERS:
        return
    cell_bytes = np.dtype(dataset.dtypes[0].replace("complex_int16", "int32")).itemsize
    needed = dataset.count * dataset.height * dataset.width * cell_bytes
    needed += int(dataset.tags(ns="ENVI").get("header_offset", 0))
    size = Path(dataset.name).stat().st_size
    if size < needed:
        raise damaged(dataset.driver, f"it has {size:,} of {needed:,} bytes")
