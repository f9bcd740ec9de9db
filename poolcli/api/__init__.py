"""The Python functions."""
