"""Results are made in a hidden folder beside their place, and renamed only when they are whole."""

import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_PREFIX, _SUFFIX = ".poolcli-", ".partial"
_NAME = re.compile(rf"{re.escape(_PREFIX)}\w{{8}}{re.escape(_SUFFIX)}")


def _lock(folder: Path) -> int | None:
    """Take the lock that marks a folder as in use. The system frees it when its holder dies, however it dies.

    Raises BlockingIOError if it is held. Gives None where there are no such locks.
    """
    if sys.platform == "win32":
        return None
    import fcntl

    handle = os.open(folder / "lock", os.O_RDWR | os.O_CREAT, 0o666)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        os.close(handle)
        if isinstance(error, BlockingIOError):
            raise
        return None
    return handle


def sweep(folder: Path) -> None:
    """Remove what killed runs left in a folder. The work of a live run stays."""
    with suppress(OSError):
        for leftover in (folder / name for name in os.listdir(folder) if _NAME.fullmatch(name)):
            with suppress(OSError):
                if not leftover.is_symlink() and (handle := _lock(leftover)) is not None:
                    shutil.rmtree(leftover, ignore_errors=True)
                    os.close(handle)


class Staging:
    """The files of one job. None has its final name before `commit`."""

    def __init__(self) -> None:
        self._folders: dict[Path, tuple[Path, int | None]] = {}
        self._moves: list[tuple[Path, Path]] = []

    def _folder(self, parent: Path) -> Path:
        while parent not in self._folders:
            parent.mkdir(parents=True, exist_ok=True)
            folder = Path(tempfile.mkdtemp(_SUFFIX, _PREFIX, parent))
            # Another run's sweep can take the folder before it is locked.
            with suppress(BlockingIOError, FileNotFoundError):
                self._folders[parent] = folder, _lock(folder)
                folder.chmod(parent.stat().st_mode & 0o7777 | 0o700)  # A cluster's workers may be another user.
        return self._folders[parent][0]

    def path_for(self, final: Path) -> Path:
        """Where to write what will become `final`."""
        final = Path(os.path.realpath(final))
        staged = self._folder(final.parent) / f"{len(self._moves)}.part"
        self._moves.append((staged, final))
        return staged

    def commit(self) -> None:
        """Rename the files, the first one last: once that exists, they all do."""
        for staged, final in reversed(self._moves):
            if staged.is_dir() and final.is_dir():
                final.rename(staged.with_suffix(".old"))
            elif final.is_file():
                shutil.copymode(final, staged)
            os.replace(staged, final)

    def discard(self) -> None:
        for folder, handle in self._folders.values():
            shutil.rmtree(folder, ignore_errors=True)
            if handle is not None:
                os.close(handle)


@contextmanager
def staged() -> Iterator[Staging]:
    """Commit if the block succeeds, and leave nothing behind either way."""
    staging = Staging()
    try:
        yield staging
        staging.commit()
    finally:
        staging.discard()
