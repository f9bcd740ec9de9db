"""The names that Windows forbids, and those that it and macOS do not tell apart."""

import re
import sys
from pathlib import PurePath

from ...base.errors import UsageError

IGNORES_CASE = sys.platform in ("darwin", "win32")
IS_WINDOWS = sys.platform == "win32"
_FORBIDDEN = re.compile(
    r'[\x00-\x1f:*?"<>|]|^(con|prn|aux|nul|(com|lpt)[1-9¹²³]|conin\$|conout\$) *(\.|$)', re.IGNORECASE
)


def folded(path: PurePath) -> str:
    """The name by which the usual file systems of this platform tell files apart."""
    return str(path).casefold() if IGNORES_CASE else str(path)


def require_allowed(path: PurePath) -> None:
    """Refuse a part that this platform would take for a device or a hidden stream, before any call sees it."""
    parts = path.parts[bool(path.anchor) :] if IS_WINDOWS else ()
    if part := next(filter(_FORBIDDEN.search, parts), None):
        raise UsageError(f"Windows does not allow the name {part}", "choose another name")
