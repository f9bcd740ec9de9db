"""What readers share: sources that decode a file or wrap another source, and the errors of a bad file."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from ..base.errors import PoolError, some_of
from ..base.keys import KeyNeeded
from ..planning.tiles import Region, shape_of
from .description import Description
from .header import Array, Header
from .libraries import quietly
from .protocol import Source

# The most bytes that one stored byte can unpack to.
DEFLATE_RATIO = 1032
LZW_RATIO = 4096
_HARMLESS_BYTES = 16 << 20  # A smaller claim costs little, so the decoder may judge it.


class Decoded(Source):
    """A file that is decoded whole, when it is first read."""

    def __init__(self, header: Header, title: str, decode: Callable[[], Array]) -> None:
        super().__init__(header, least_bytes=header.nbytes)
        self._title = title
        self._decode = decode
        self._array: Array | None = None
        self._lock = threading.Lock()

    def read(self, region: Region) -> Array:
        with self._lock:
            if self._array is None:
                with decoding(self._title):
                    array = self._decode()
                if (array.shape, array.dtype.name) != (self.header.shape, self.header.dtype):
                    raise damaged(self._title, f"it decodes to {array.dtype} {array.shape}, but its header differs")
                self._array = array
        return self._array[region]


def _long_axes(header: Header) -> list[int]:
    return [axis for axis, size in enumerate(header.shape) if size != 1]


class Reshaped(Source):
    """A source under another header, whose shape differs only in axes of size 1."""

    def __init__(self, stored: Source, header: Header) -> None:
        self._stored = stored
        self._new_axis = dict(zip(_long_axes(stored.header), _long_axes(header), strict=True))
        chunks = None
        if stored.chunks:
            by_axis = {new: stored.chunks[old] for old, new in self._new_axis.items()}
            chunks = tuple(by_axis.get(axis, 1) for axis in range(len(header.shape)))
        super().__init__(header, chunks, stored.least_bytes)

    def read(self, region: Region) -> Array:
        if 0 in shape_of(region):
            return np.empty(shape_of(region), self.header.dtype)
        axes = range(len(self._stored.header.shape))
        wanted = tuple(region[self._new_axis[axis]] if axis in self._new_axis else slice(0, 1) for axis in axes)
        return self._stored.read(wanted).reshape(shape_of(region))


class Transposed(Source):
    """A source with its axes in another order. Its header does not name them."""

    def __init__(self, stored: Source, order: tuple[int, ...]) -> None:
        self._stored = stored
        self._order = order
        shape = tuple(stored.header.shape[axis] for axis in order)
        chunks = tuple(stored.chunks[axis] for axis in order) if stored.chunks else stored.chunks
        super().__init__(Header(shape, stored.header.dtype, meta=stored.header.meta), chunks, stored.least_bytes)

    def read(self, region: Region) -> Array:
        return self._stored.read(tuple(region[axis] for axis in np.argsort(self._order))).transpose(self._order)


class View(Source):
    """A source under another header. Its values may pass through a function that keeps their shape."""

    def __init__(self, stored: Source, header: Header, convert: Callable[[Array], Array] | None = None) -> None:
        super().__init__(header, stored.chunks, stored.least_bytes)
        self._stored = stored
        self._convert = convert

    def read(self, region: Region) -> Array:
        values = self._stored.read(region)
        return self._convert(values) if self._convert else values


def empty_for(header: Header, region: Region) -> Array:
    """Room for a region that is read in parts, with a mask if the source has one."""
    values = np.empty(shape_of(region), header.dtype)
    return np.ma.MaskedArray(values, np.zeros(values.shape, bool)) if header.meta.mask else values


def described(source: Source, meta: Description) -> Source:
    return View(source, replace(source.header, meta=meta))


class SeveralMembers(KeyNeeded):
    """A container holds several arrays, and none was named."""


def damaged(title: str, detail: object) -> PoolError:
    return PoolError(f"the {title} file is truncated or damaged: {detail}", "copy, download or export it again")


def require_plausible(title: str, claimed: int, stored: int, best_ratio: int) -> None:
    """Refuse a size that the stored bytes cannot unpack to, before any memory is set aside for it."""
    if claimed > max(stored * best_ratio, _HARMLESS_BYTES):
        raise damaged(title, f"its header states {claimed:,} bytes of values, which {stored:,} bytes cannot hold")


@contextmanager
def decoding(title: str) -> Iterator[None]:
    """Decoders raise all manner of exceptions for a broken file. Each becomes one message."""
    try:
        with quietly():
            yield
    except (PoolError, MemoryError):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.filename:
            raise
        raise damaged(title, str(error) or type(error).__name__) from None


def choose_member(container: str, members: list[str], key: str | None) -> str:
    """The array of a container that --key names. A lone one needs no name."""
    if key in members or (key is None and len(members) == 1):
        return key or members[0]
    if not members:
        raise PoolError(f"the {container} holds no array")
    # An error that this frame held would form a cycle with it, and so keep the caller's file open.
    raise _key_needed(container, members, key)


def _key_needed(container: str, members: list[str], key: str | None) -> KeyNeeded:
    names = some_of(members, 20)
    error: KeyNeeded
    if key is None:
        error = SeveralMembers(f"the {container} holds {len(members)} arrays", f"choose one with --key: {names}")
    else:
        error = KeyNeeded(f"the {container} has no array named {key!r}", f"give one of its keys instead: {names}")
    error.keys = members
    return error
