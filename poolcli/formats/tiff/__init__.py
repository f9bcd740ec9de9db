"""TIFF and BigTIFF, with their ImageJ, OME and GeoTIFF flavours."""

import logging

from .reading import open_source
from .writing import check, write

__all__ = ["check", "open_source", "write"]

# tifffile only logs some damage, and logs about sound files too. The reader checks for itself.
logging.getLogger("tifffile").setLevel(logging.CRITICAL)
