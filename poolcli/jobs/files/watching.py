"""Noticing that an input changed while it was read, which would mix two arrays in one result."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from ...base.errors import PoolError


def entries_under(folder: Path | str) -> Iterator[os.DirEntry[str]]:
    """Everything in a folder at any depth, without following links to folders."""
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            yield entry
            if entry.is_dir(follow_symlinks=False):
                yield from entries_under(entry.path)


def _stamp(path: Path | os.DirEntry[str]) -> int:
    """A number that changes when a file is written or replaced. It leaves out the inode, which some mounts vary."""
    try:
        status = path.stat()
    except OSError:
        return 0
    return hash((os.fspath(path), status.st_size, status.st_mtime_ns, status.st_ctime_ns))


def _fingerprint(paths: Sequence[Path]) -> int:
    # Zarr reads a chunk that is gone as fill values, so all of a store is looked at.
    return sum(_stamp(path) + sum(map(_stamp, entries_under(path))) for path in paths)


@contextmanager
def unchanged(paths: Sequence[Path]) -> Iterator[None]:
    """Fail if these files change during the block. The change is then reported in place of any other error."""
    before = _fingerprint(paths)

    def require_same() -> None:
        if _fingerprint(paths) != before:
            raise PoolError(
                "the input was changed, replaced or removed while it was read",
                "run again when nothing else writes to it",
            )

    try:
        yield
    except Exception:
        require_same()
        raise
    require_same()
