"""The shapes of the chunks that a result is stored in."""

import math
from collections.abc import Sequence

from ..base.dtypes import itemsize
from ..base.errors import PoolError
from ..base.notation import show_shape
from ..planning.layout import spacing_roles
from .header import Header, require_memory

_ENCODING_COPIES = 5  # As it is gathered, predicted and padded, in the encoder's buffer, and as bytes.
_CHUNK_CELLS = 1 << 20
_CHUNK_SIDE = 1024
_TINY_CELLS = 128 * 128  # A file of fewer cells costs more to open than to read.
_SHARED_CELLS = 512 * 512
_FEW_FILES = 32


def encoding_bytes(block: Sequence[int], dtype: str) -> int:
    """The memory for encoding one chunk or tile of a result."""
    return _ENCODING_COPIES * math.prod(block) * itemsize(dtype)


def require_block(block: Sequence[int], dtype: str, budget: int) -> None:
    """A chunk or tile is encoded whole. Those of the usual size are never refused."""
    if math.prod(block) > _CHUNK_CELLS:
        require_memory("one chunk of the result", encoding_bytes(block, dtype), budget, "give smaller --chunks")


def default_chunks(shape: tuple[int, ...]) -> tuple[int, ...]:
    chunks: list[int] = []
    for size in reversed(shape):
        room = _CHUNK_CELLS // math.prod(chunks)
        chunks.insert(0, max(min(size, room, _CHUNK_SIDE if len(shape) > 1 else room), 1))
    return tuple(chunks)


def with_tiny_planes_shared(header: Header, blocks: tuple[int, ...]) -> tuple[int, ...]:
    """Larger blocks for the files of a store, if these would give a file to each of many tiny planes."""
    shape = header.shape
    names = spacing_roles(header.axes or "")
    plane = [axis for axis, role in enumerate(names) if role in "HW"] or range(len(shape))[-2:]
    sizes = [max(min(pair), 1) for pair in zip(blocks, shape, strict=True)]
    if math.prod(sizes) >= _TINY_CELLS or any(sizes[axis] < shape[axis] for axis in plane):
        return blocks
    # Viewers load channels one by one, so those are joined last.
    for axis in sorted(range(len(shape)), key=lambda axis: (names[axis : axis + 1] == "C", -axis)):
        files = math.prod(-(-length // size) for length, size in zip(shape, sizes, strict=True))
        if files > _FEW_FILES:
            sizes[axis] = min(sizes[axis] * (_SHARED_CELLS // math.prod(sizes)), shape[axis])
    return tuple(sizes)


def asked_shape(flag: str, header: Header, sizes: tuple[int, ...]) -> tuple[int, ...]:
    """A flag gives a size for each axis, one size for all spatial axes, or sizes for the last spatial axes."""
    names = spacing_roles(header.axes or "")
    if len(sizes) == len(names):
        return sizes
    space = [axis for axis, role in enumerate(names) if role in "ZHW"] or [len(names) - 1]
    if len(sizes) > len(space):
        raise PoolError(
            f"{flag} has {len(sizes)} values, but the result is {show_shape(header.shape)} ({header.axes})",
            "give one value, or one for each axis",
        )
    given = dict.fromkeys(space, sizes[0]) if len(sizes) == 1 else dict(zip(space[-len(sizes) :], sizes, strict=True))
    # Axes after the spatial ones, such as channels, are not split.
    return tuple(given.get(axis, size if axis > max(space) else 1) for axis, size in enumerate(header.shape))
