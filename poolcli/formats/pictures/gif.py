"""The frames of a GIF. Pillow judges transparency by the first frame alone, and overlooks truncation."""

import io
import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..header import Array
from ..libraries import open_picture
from ..reading import LZW_RATIO, damaged, require_plausible
from .animation import Disposal, Patch, composited

_DISPOSALS = {2: Disposal.CLEAR, 3: Disposal.RESTORE}
_KNOWN_APPLICATIONS = (b"NETSCAPE", b"ANIMEXTS", b"XMP", b"xmp", b"ImageMagick")
_CONTROL = b"!\xf9"


class Frame(NamedTuple):
    control: bytes  # Its graphic control block, if it has one.
    image: bytes

    @property
    def flags(self) -> int:
        return self.control[3] if self.control else 0

    @property
    def has_transparency(self) -> bool:
        return bool(self.flags & 1)


def _palette_bytes(flags: int) -> int:
    return 6 << (flags & 7) if flags & 0x80 else 0


def frames_of(data: bytes) -> list[Frame]:
    frames = []
    control = b""
    try:
        at = 13 + _palette_bytes(data[10])
        while data[at] != ord(";"):
            start = at
            if data[at] in b",!":
                at += 2 if data[at] == ord("!") else 11 + _palette_bytes(data[at + 9])
                while data[at]:
                    at += data[at] + 1
            at += 1
            if data[start : start + 2] == _CONTROL:
                control = data[start:at]
            elif data[start] == ord(","):
                frames.append(Frame(control, data[start:at]))
                control = b""
    except IndexError:
        raise damaged("GIF", "it ends early") from None
    return frames


def require_plausible_sizes(data: bytes) -> None:
    """Pillow enlarges the screen for a frame that reaches beyond it."""
    width, height = struct.unpack("<HH", data[6:10])
    for frame in frames_of(data):
        left, top, frame_width, frame_height = struct.unpack("<4H", frame.image[1:9])
        width = max(width, left + frame_width)
        height = max(height, top + frame_height)
    require_plausible("GIF", width * height, len(data), LZW_RATIO)


def unknown_extensions(data: bytes) -> list[str]:
    """The applications that have left data in a file, apart from those for loops, XMP and gamma."""
    names = re.findall(rb"!\xff\x0b([ -~]{11})", data)
    return [name.decode() for name in names if not name.startswith(_KNOWN_APPLICATIONS)]


def _patch(data: bytes, frame: Frame) -> Patch:
    """Decode one frame as a GIF of its own."""
    left, top = struct.unpack("<HH", frame.image[1:5])
    screen = b"GIF89a" + frame.image[5:9] + data[10 : 13 + _palette_bytes(data[10])]
    with open_picture(io.BytesIO(screen + frame.control + b",\0\0\0\0" + frame.image[5:] + b";")) as image:
        pixels = np.asarray(image.convert("RGBA"))
    return Patch(pixels, left, top, _DISPOSALS.get(frame.flags >> 2 & 7, Disposal.KEEP), blends=True)


def shown(data: bytes) -> Iterator[Array]:
    """Each frame as RGBA. One array is reused for all of them, so a frame must be copied to be kept."""
    width, height = struct.unpack("<HH", data[6:10])
    return composited((_patch(data, frame) for frame in frames_of(data)), np.zeros((height, width, 4), np.uint8))
