"""Zarr v2 and v3: plain arrays, xarray's variables and OME-Zarr images."""
