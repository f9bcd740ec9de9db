"""Finds inputs, names outputs, and runs them in tiles on threads or a cluster. It returns records."""
