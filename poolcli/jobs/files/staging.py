"""Results are made in a hidden folder beside their place, and renamed only when they are whole."""

import filecmp
import os
import re
import shutil
import stat
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from ...base.errors import PoolError
from .outputs import IfExists, Output
from .replacing import prepare_to_replace
from .safety import require_no_lost_array, require_replaceable

_LOCK = "lock"
_MOST_TRIES = 100
_PATIENCE = (0.01, 0.1, 0.4, 1.0) if sys.platform == "win32" else ()  # Seconds between tries.


class _Naming(NamedTuple):
    prefix: str
    suffix: str


_STAGING = _Naming(".poolcli-", ".partial")

if sys.platform == "win32":
    import msvcrt

    def _take(handle: int) -> None:
        try:
            msvcrt.locking(handle, msvcrt.LK_NBLCK, 1)
        except PermissionError:
            raise BlockingIOError from None

else:
    import fcntl

    def _take(handle: int) -> None:
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)


def _lock(folder: Path) -> int | None:
    """Take the lock that marks a folder as in use. The system frees it when its holder dies, however it dies.

    Raises BlockingIOError if it is held, and FileNotFoundError if it was swept. Gives None where there are no locks.
    """
    handle = os.open(folder / _LOCK, os.O_RDWR | os.O_CREAT, 0o666)
    try:
        _take(handle)
        (folder / _LOCK).stat()
    except (OSError, KeyboardInterrupt) as error:
        os.close(handle)
        if isinstance(error, BlockingIOError | FileNotFoundError | KeyboardInterrupt):
            raise
        return None
    return handle


def _new_folder(parent: Path, naming: _Naming) -> tuple[Path, int | None]:
    """A folder that only this user can enter, and its lock."""
    tries = 0
    while True:
        folder = Path(tempfile.mkdtemp(naming.suffix, naming.prefix, parent))
        tries += 1
        try:
            return folder, _lock(folder)
        except (BlockingIOError, FileNotFoundError, PermissionError):
            # Another run's sweep can take it before it is locked, and Windows denies access to what is being removed.
            with suppress(OSError):
                folder.rmdir()
            if tries == _MOST_TRIES:
                raise


def _remove(folder: Path, lock: int | None) -> None:
    try:
        shutil.rmtree(folder, ignore_errors=True)
    finally:  # After Ctrl-C, a sweep can then take the rest.
        if lock is not None:
            os.close(lock)
    if lock is not None:
        # Windows keeps an open file, and a network file system keeps it under another name. Only that is left to do:
        # without the lock, anything else here may be a new run's.
        with suppress(OSError):
            if sys.platform == "win32":
                (folder / _LOCK).unlink()
            folder.rmdir()


def sweep(folder: Path, naming: _Naming = _STAGING, owner: int | None = None) -> None:
    """Remove what killed runs left in a folder, or only those of one user. The work of a live run stays."""
    pattern = re.compile(r"\w{8}".join(map(re.escape, naming)))
    with suppress(OSError):
        for leftover in (folder / name for name in os.listdir(folder) if pattern.fullmatch(name)):
            with suppress(OSError):
                status = leftover.lstat()
                is_ours = stat.S_ISDIR(status.st_mode) and owner in (None, status.st_uid)
                if is_ours and (handle := _lock(leftover)) is not None:
                    _remove(leftover, handle)


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A private temporary folder. If this run is killed, the same user's next run removes it."""
    if sys.platform == "win32":
        host, owner = "", None  # Each user has their own temporary folder.
    else:  # The nodes of a cluster can share one, and yet not see each other's locks.
        host = f"{os.uname().nodename}-"
        owner = os.geteuid()
    parent = Path(tempfile.gettempdir())
    naming = _Naming(f"poolcli-{host}", ".scratch")
    sweep(parent, naming, owner)
    folder, lock = _new_folder(parent, naming)
    try:
        yield folder
    finally:
        _remove(folder, lock)


class Staging:
    """The files of one task. None has its final name before `commit`."""

    def __init__(self) -> None:
        self._folders: dict[Path, tuple[Path, int | None]] = {}
        self._moves: list[tuple[Path, Output]] = []

    def _folder(self, parent: Path) -> Path:
        if parent not in self._folders:
            parent.mkdir(parents=True, exist_ok=True)
            self._folders[parent] = _new_folder(parent, _STAGING)
        return self._folders[parent][0]

    def path_for(self, output: Output) -> Path:
        """Where to write what will become this output."""
        staged = self._folder(output.path.parent) / f"{len(self._moves)}.part"
        self._moves.append((staged, output))
        return staged

    def commit(self) -> None:
        """Give all the files their names, or none. The first is renamed last, so that if it exists, they all do."""
        moves = [(staged, output) for staged, output in self._moves if _may_write(staged, output)]
        beside = []
        for staged, output in moves:
            sidecars = list(_sidecars(staged, output))
            beside += sidecars
            if output.exists:
                for new, old in ((staged, output), *sidecars):
                    prepare_to_replace(new, old.path if old.exists else output.path)
        renames = []
        for staged, output in (*beside, *reversed(moves)):
            # What is replaced is set aside, so that it can be put back. The last file is replaced in one step.
            if output.exists and (staged != moves[0][0] or staged.is_dir()):
                renames.append(_Rename(output.path, staged.with_name(f"{staged.name}.old"), output))
            if staged.exists():
                renames.append(_Rename(staged, output.path, output))
        _rename_all(renames)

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
    require_no_lost_array(output, staged)
    return True


class _Rename(NamedTuple):
    source: Path
    target: Path
    output: Output

    def run(self) -> None:
        """Windows renames nothing that is open, and its virus scanners open each new file for a moment."""
        for pause in _PATIENCE:
            with suppress(PermissionError):
                return os.replace(self.source, self.target)
            time.sleep(pause)
        try:
            os.replace(self.source, self.target)
        except PermissionError as error:
            way_out = "close any program that has it open, or write elsewhere" if _PATIENCE else ""
            raise PoolError(f"{self.output.label} cannot be replaced: {error.strerror}", way_out) from None


def _rename_all(renames: Sequence[_Rename]) -> None:
    begun: list[_Rename] = []
    try:
        for rename in renames:
            begun.append(rename)
            rename.run()
    except BaseException:
        if begun and os.path.lexists(renames[-1].source):  # Ctrl-C can also come just after the last step.
            for source, target, output in reversed(begun):
                if not os.path.lexists(source):
                    _Rename(target, source, output).run()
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
