"""Compositing the frames of an APNG or a GIF, as a browser shows them."""

from collections.abc import Iterable, Iterator
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from ..header import Array


class Disposal(Enum):
    """What becomes of a frame's area before the next frame."""

    KEEP = auto()
    CLEAR = auto()
    RESTORE = auto()


class Patch(NamedTuple):
    pixels: Array  # Height, width and channels.
    left: int
    top: int
    disposal: Disposal
    blends: bool  # Its last channel is alpha, and it is laid over what is there.


def _over(front: Array, back: Array) -> Array:
    opaque = np.iinfo(front.dtype).max
    if np.isin(front[..., -1], (0, opaque)).all():
        return np.where(front[..., -1:] > 0, front, back)
    cover = front[..., -1:] / opaque
    through = back[..., -1:] / opaque * (1 - cover)
    alpha = cover + through
    colours = (front[..., :-1] * cover + back[..., :-1] * through) / np.where(alpha > 0, alpha, 1)
    blended: Array = np.rint(np.concatenate([colours, alpha * opaque], axis=-1)).astype(front.dtype)
    return blended


def composited(patches: Iterable[Patch], canvas: Array) -> Iterator[Array]:
    """The canvas after each patch. It is one array throughout, so a frame must be copied to be kept."""
    for patch in patches:
        height, width = patch.pixels.shape[:2]
        area = canvas[patch.top : patch.top + height, patch.left : patch.left + width]
        before = area.copy()
        pixels = patch.pixels[: area.shape[0], : area.shape[1]]
        area[...] = _over(pixels, before) if patch.blends else pixels
        yield canvas
        if patch.disposal is not Disposal.KEEP:
            area[...] = before if patch.disposal is Disposal.RESTORE else 0
