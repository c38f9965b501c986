"""A fit in one netCDF file, without pickle."""
