"""A job turns inputs into tasks. One check sees all their files; then they run in tiles, and each gives a record."""
