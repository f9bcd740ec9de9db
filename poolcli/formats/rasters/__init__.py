"""Rasters that are read, but not written."""
