"""`shape`: answers about a layer or a chain of layers, without any data."""
