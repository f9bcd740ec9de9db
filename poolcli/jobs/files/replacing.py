"""Getting a result ready to take the place of another file."""

import errno
import os
import stat
import sys
from contextlib import suppress
from pathlib import Path

from .watching import entries_under

_NO_FLUSHING = (errno.EINVAL, errno.ENOTSUP)


def _flush(path: Path) -> None:
    if sys.platform == "win32" and path.is_dir():  # Windows cannot open a folder.
        return
    handle = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        os.fsync(handle)
    except OSError as error:
        if error.errno not in _NO_FLUSHING:
            raise
    finally:
        os.close(handle)


def _take_access(path: Path, old: os.stat_result) -> None:
    mode = stat.S_IMODE(old.st_mode)
    if sys.platform != "win32":
        with suppress(OSError):  # Only root may give a file away.
            os.chown(path, old.st_uid, -1)
        with suppress(OSError):
            os.chown(path, -1, old.st_gid)
    if path.stat().st_gid != old.st_gid:  # The rights of the old group must not pass to another.
        rights_of_all = mode & stat.S_IRWXO
        mode &= ~stat.S_IRWXG | (rights_of_all << 3)
    with suppress(OSError):  # Not every file system has modes.
        path.chmod(mode)


def prepare_to_replace(new: Path, old: Path) -> None:
    """Put a file or store on the disk, so that a power cut cannot lose both, and give it the old one's access."""
    if not new.exists():
        return
    old_folder = old_file = old.stat()
    if old.is_dir():
        old_file = next((entry.stat() for entry in entries_under(old) if entry.is_file()), old_folder)
    for path in (*(Path(entry.path) for entry in entries_under(new)), new):
        _flush(path)
        _take_access(path, old_folder if path.is_dir() else old_file)
