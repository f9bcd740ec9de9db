"""TIFF and BigTIFF, with their ImageJ, OME and GeoTIFF flavours."""

import logging

from .reading import open_source
from .series import survey
from .writing import sink_for

__all__ = ["open_source", "sink_for", "survey"]

# tifffile only logs some damage, and logs about sound files too. The reader checks for itself.
logging.getLogger("tifffile").setLevel(logging.CRITICAL)
