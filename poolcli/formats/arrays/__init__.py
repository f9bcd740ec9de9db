"""Formats that hold bare arrays: NumPy's, safetensors and raw buffers."""
