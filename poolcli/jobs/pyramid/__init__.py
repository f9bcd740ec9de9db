"""Building pyramids."""
