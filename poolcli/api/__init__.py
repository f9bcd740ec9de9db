"""The Python functions. The commands call these too."""
