"""What a file says about its values, where several formats say it alike: GDAL, CF, OME and units."""
