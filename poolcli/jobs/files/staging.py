"""Results are made in a hidden folder beside their place, and renamed only when they are whole."""

import filecmp
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ...base.errors import PoolError
from .outputs import IfExists, Output
from .safety import require_replaceable

_PREFIX, _SUFFIX = ".poolcli-", ".partial"
_LOCK = "lock"
_NAME = re.compile(rf"{re.escape(_PREFIX)}\w{{8}}{re.escape(_SUFFIX)}")


def _lock(folder: Path) -> int | None:
    """Take the lock that marks a folder as in use. The system frees it when its holder dies, however it dies.

    Raises BlockingIOError if it is held. Gives None where there are no such locks.
    """
    if sys.platform == "win32":
        return None
    import fcntl

    handle = os.open(folder / _LOCK, os.O_RDWR | os.O_CREAT, 0o666)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        os.close(handle)
        if isinstance(error, BlockingIOError):
            raise
        return None
    return handle


def _remove(folder: Path, lock: int | None) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    if lock is not None:
        os.close(lock)
        # A network file system keeps an open file under another name, and so its folder too.
        shutil.rmtree(folder, ignore_errors=True)


def sweep(folder: Path) -> None:
    """Remove what killed runs left in a folder. The work of a live run stays."""
    with suppress(OSError):
        for leftover in (folder / name for name in os.listdir(folder) if _NAME.fullmatch(name)):
            with suppress(OSError):
                if not leftover.is_symlink() and (handle := _lock(leftover)) is not None:
                    _remove(leftover, handle)


class Staging:
    """The files of one task. None has its final name before `commit`."""

    def __init__(self) -> None:
        self._folders: dict[Path, tuple[Path, int | None]] = {}
        self._moves: list[tuple[Path, Output]] = []

    def _folder(self, parent: Path) -> Path:
        while parent not in self._folders:
            parent.mkdir(parents=True, exist_ok=True)
            folder = Path(tempfile.mkdtemp(_SUFFIX, _PREFIX, parent))
            # Another run's sweep can take the folder before it is locked.
            with suppress(BlockingIOError, FileNotFoundError):
                self._folders[parent] = folder, _lock(folder)
            with suppress(OSError):  # Not every file system has modes.
                folder.chmod(parent.stat().st_mode & 0o7777 | 0o700)  # A cluster's workers may be another user.
        return self._folders[parent][0]

    def path_for(self, output: Output) -> Path:
        """Where to write what will become this output."""
        staged = self._folder(output.path.parent) / f"{len(self._moves)}.part"
        self._moves.append((staged, output))
        return staged

    def commit(self) -> None:
        """Give the files their names. The first is renamed last, so that if it exists, they all do."""
        moves = [(staged, output) for staged, output in self._moves if _may_write(staged, output)]
        beside = [pair for staged, output in moves for pair in _sidecars(staged, output)]
        for staged, sidecar in beside:
            if staged.exists():
                os.replace(staged, sidecar.path)
            else:
                sidecar.path.unlink(missing_ok=True)
        for staged, output in reversed(moves):
            if staged.is_dir() and output.path.is_dir():
                _swap(staged, output.path)
                continue
            with suppress(OSError):
                shutil.copymode(output.path, staged)
            os.replace(staged, output.path)

    def discard(self) -> None:
        for folder, handle in self._folders.values():
            _remove(folder, handle)


def _sidecars(staged: Path, output: Output) -> Iterator[tuple[Path, Output]]:
    """The sidecars that were written with a result, and those of the result that it replaces."""
    for ending in output.kind.sidecars if output.kind else ():
        new = staged.with_name(staged.name + ending)
        if new.exists() or os.path.lexists(f"{output.path}{ending}"):
            sidecar = output.sidecar(ending)
            if (new.exists() or sidecar.if_exists is IfExists.REPLACE) and _may_write(new, sidecar):
                yield new, sidecar


def _are_equal(one: Path, other: Path) -> bool:
    if not (one.is_dir() and other.is_dir()):
        return filecmp.cmp(one, other, shallow=False)
    names = set(os.listdir(one))
    return names == set(os.listdir(other)) and all(_are_equal(one / name, other / name) for name in names)


def _may_write(staged: Path, output: Output) -> bool:
    """Look again at whatever is in the way, since much time may have passed since the safety check."""
    if not output.exists:
        return True
    if output.if_exists is IfExists.KEEP:
        return False
    if output.if_exists is IfExists.REFUSE:
        if _are_equal(staged, output.path):  # A cluster repeats a task if its worker died just after the commit.
            return False
        raise PoolError(f"{output.label} was made by something else during this run", "remove it, or write elsewhere")
    require_replaceable(output)
    return True


def _swap(staged: Path, final: Path) -> None:
    """Replace a folder. No system call does that in one step, so the old one is put back if the second step fails."""
    old = staged.with_suffix(".old")
    try:
        final.rename(old)
        staged.rename(final)
    except BaseException:
        if not final.exists():
            old.rename(final)
        raise


@contextmanager
def staged() -> Iterator[Staging]:
    """Commit if the block succeeds, and leave nothing behind either way."""
    staging = Staging()
    try:
        yield staging
        staging.commit()
    finally:
        staging.discard()
