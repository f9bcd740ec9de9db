"""Files of named variables, which are held as xarray's: NetCDF and HDF5. Zarr's datasets use the same code."""
