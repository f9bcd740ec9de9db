"""The work for one input, and the record that comes of it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, TypeVar

from ..formats.boxes.model import Boxes
from ..formats.catalog import Format
from ..formats.model import ReadOptions
from .inputs import Input

Record = dict[str, Any]
Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

# Every record has these keys, in this order. A failed one has None for what was not found out.
RECORD_KEYS = (
    *("input", "output", "status", "error", "warnings", "op", "like", "layout", "layout_source", "dtype"),
    *("input_shape", "output_layout", "output_dtype", "output_shape"),
    *("kernel", "stride", "dilation", "padding", "pad_mode", "ceil", "dropped"),
)


@dataclass(frozen=True)
class Task:
    input: Input
    output: Path
    kind: Format
    indices: Path | None = None
    indices_kind: Format | None = None
    boxes: Boxes | None = None
    crops: tuple[Path, ...] | None = None  # One file for each box, in place of `output`.
    verdict: tuple[str, str | None] | None = None  # A status, and why, that was settled before any work.

    @property
    def written(self) -> list[Path]:
        if self.crops is not None:
            return list(self.crops)
        return [self.output] if self.indices is None else [self.output, self.indices]


@dataclass(frozen=True)
class Resources:
    """How tasks run, apart from what they compute."""

    read: ReadOptions
    threads: int = 1
    quality: int | None = None
    dry_run: bool = False
    folder: str = ""  # Relative paths start here, also on another machine.

    def located(self, path: Path) -> Path:
        return Path(self.folder, path) if self.folder else path


class Spreader(Protocol):
    """Runs the tiles of one input somewhere else."""

    def map(self, function: Callable[[Item], Outcome], items: Sequence[Item]) -> Iterator[tuple[int, Outcome]]: ...


@contextmanager
def _unlimited(size: int) -> Iterator[None]:
    yield


@dataclass(frozen=True)
class Context:
    """What a running task shares with its batch."""

    # Reports the share of the task that was just done. It raises if the batch was interrupted.
    advance: Callable[[float], None] = lambda share: None
    reserve: Callable[[int], AbstractContextManager[None]] = _unlimited
    cluster: Spreader | None = None
