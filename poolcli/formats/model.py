"""What every format shares: a header, a source of regions, and the errors of a bad file."""

import math
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from ..geometry.errors import PoolError
from ..geometry.notation import show_bytes
from ..geometry.plan import Traits
from ..geometry.tiles import Region
from .metadata import Metadata

Array = NDArray[Any]


class ReadOptions(NamedTuple):
    key: str | None = None
    indices: bool = False  # Give a palette's indices, and not its colours.
    budget: int = 2**62


@dataclass(frozen=True)
class Header:
    shape: tuple[int, ...]
    dtype: str
    axes: str | None = None
    samples: int | None = None  # The axis of a picture's channels.
    meta: Metadata = field(default_factory=Metadata)
    notes: tuple[str, ...] = ()

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize

    @property
    def traits(self) -> Traits:
        meta = self.meta
        colour = self.samples is not None and meta.colour is not None
        return Traits(self.axes, self.samples, colour, meta.alpha == "straight" and not meta.geo, meta.nodata)


class Readable(Protocol):
    def read(self, region: Region) -> Array: ...


class Source(ABC):
    """An opened input. Several threads may read from it at once."""

    header: Header
    # The least that is worth reading on each axis. None if the file can only be decoded whole.
    chunks: tuple[int, ...] | None = None
    # How much is decoded for even the smallest read.
    least_bytes: int = 0

    @abstractmethod
    def read(self, region: Region) -> Array: ...


class Decoded(Source):
    """A file that is decoded whole, when it is first read."""

    def __init__(self, header: Header, kind: str, decode: Callable[[], Array]) -> None:
        self.header, self.least_bytes = header, header.nbytes
        self._kind, self._decode = kind, decode
        self._array: Array | None = None
        self._lock = threading.Lock()

    def read(self, region: Region) -> Array:
        with self._lock:
            if self._array is None:
                with decoding(self._kind):
                    array = self._decode()
                if (array.shape, array.dtype.name) != (self.header.shape, self.header.dtype):
                    raise damaged(self._kind, f"it decodes to {array.dtype} {array.shape}, against its header")
                self._array = array
        return self._array[region]


def damaged(kind: str, detail: object) -> PoolError:
    return PoolError(f"the {kind} file is truncated or damaged: {detail}", "copy, download or export it again")


@contextmanager
def decoding(kind: str) -> Iterator[None]:
    """Decoders raise all manner of exceptions for a broken file. Each becomes one message."""
    try:
        yield
    except (PoolError, MemoryError):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.filename:
            raise
        raise damaged(kind, str(error) or type(error).__name__) from None


def require_numbers(dtype: np.dtype[Any]) -> None:
    if dtype.kind in "biuf":
        return
    if dtype.kind == "O":
        raise PoolError("the array holds Python objects, and pickles are never loaded", "save it as one numeric array")
    if dtype.names:
        raise PoolError(f"the array is structured, with the fields {', '.join(dtype.names)}", "save one field alone")
    if dtype.kind == "c":
        raise PoolError("the array holds complex numbers, which have no order", "save its magnitude or real part")
    raise PoolError(f"the array holds {dtype}, not numbers", "bool, integer and float arrays can be pooled")


def require_memory(what: str, needed: int, budget: int, way_out: str = "") -> None:
    if needed > budget:
        raise PoolError(
            f"{what} needs {show_bytes(needed)}, over the memory budget of {show_bytes(budget)}",
            f"raise --max-memory{way_out and ', or '}{way_out}",
        )


def choose_member(kind: str, members: list[str], key: str | None) -> str:
    """The array of a container that --key names. A lone one needs no name."""
    if key in members or (key is None and len(members) == 1):
        return key or members[0]
    if not members:
        raise PoolError(f"the {kind} holds no array")
    names = ", ".join(members[:20]) + ", ..." * (len(members) > 20)
    cause = f"holds {len(members)} arrays" if key is None else f"has no array named {key!r}"
    raise PoolError(f"the {kind} {cause}", f"choose one with --key: {names}")
