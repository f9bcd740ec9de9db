"""TIFF and BigTIFF, with their ImageJ, OME and GeoTIFF flavours."""
