"""The names that no result may have, and those that Windows and macOS do not tell apart."""

import re
import sys
from pathlib import PurePath

from ...base.errors import UsageError

IGNORES_CASE = sys.platform in ("darwin", "win32")
IS_WINDOWS = sys.platform == "win32"
_ADDRESS = re.compile(r"[a-z][\w+.:-]+:/|/vsi\w+/", re.IGNORECASE)  # A URL, or a virtual file system of GDAL.

_FORBIDDEN = re.compile(
    r'[\x00-\x1f:*?"<>|]|^(con|prn|aux|nul|(com|lpt)[1-9¹²³]|conin\$|conout\$) *(\.|$)', re.IGNORECASE
)


def folded(path: PurePath) -> str:
    """The name by which the usual file systems of this platform tell files apart."""
    return str(path).casefold() if IGNORES_CASE else str(path)


def require_allowed(path: PurePath) -> None:
    """Refuse a URL, and a part that this platform would take for a device or a hidden stream."""
    if address := _ADDRESS.match(path.as_posix()):
        raise UsageError(
            f"a name that starts with {address[0]} is a URL, and poolcli writes only local files",
            "write to a local path, and then copy the result there",
        )
    parts = path.parts[bool(path.anchor) :] if IS_WINDOWS else ()
    if part := next(filter(_FORBIDDEN.search, parts), None):
        raise UsageError(f"Windows does not allow the name {part}", "choose another name")
