"""Zarr v2 and v3: plain arrays, xarray's variables and OME-Zarr images."""

from .reading import open_source, survey
from .writing import sink_for

__all__ = ["open_source", "sink_for", "survey"]
