"""Files of named variables that share dimensions: NetCDF and HDF5. Zarr's datasets use the same model."""
