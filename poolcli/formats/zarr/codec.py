"""Zarr's codec."""

from ..protocol import Codec
from .reading import contents, open_source, survey
from .writing import sink_for

CODEC = Codec(open_source, sink_for, survey, contents)
