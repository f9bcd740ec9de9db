"""Pooling boxes."""
