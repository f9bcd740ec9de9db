"""TIFF's codec."""

from ..protocol import Codec
from .reading import contents, open_source
from .series import survey
from .writing import sink_for

CODEC = Codec(open_source, sink_for, survey, contents)
