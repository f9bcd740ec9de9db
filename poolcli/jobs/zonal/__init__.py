"""`zonal`: a table of statistics for each label of a label image."""
