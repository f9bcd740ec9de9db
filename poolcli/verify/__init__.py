"""Judging the output of another program: `check`, `explain`, `vectors` and `trial`."""
