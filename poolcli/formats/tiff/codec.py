"""TIFF and BigTIFF, with their ImageJ, OME and GeoTIFF flavours."""

import logging

from .reading import open_source
from .series import survey
from .writing import sink_for

__all__ = ["open_source", "sink_for", "survey"]

# tifffile logs warnings for sound files as well as damaged ones, so it is silenced and the reader checks for damage.
logging.getLogger("tifffile").setLevel(logging.CRITICAL)
