"""Pictures of an input and its result."""
