"""The one place that names outputs, and that refuses names which would lose a file."""

import os
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..formats import catalog
from ..formats.catalog import FORMATS, Format
from ..formats.sources import lossless_format, module_of
from ..geometry.errors import UsageError, counted, suggestion
from .inputs import Input

DEFAULT_FOLDER = "pooled"


@dataclass(frozen=True)
class Destination:
    """What -o or --indices names: one file, or a folder that mirrors the inputs."""

    path: Path
    is_folder: bool
    kind: Format | None  # None in a folder leaves the format to each input.

    @classmethod
    def parse(cls, flag: str, text: str, format_name: str | None = None) -> "Destination":
        path, asked = Path(text), catalog.named(format_name) if format_name else None
        kind = catalog.by_suffix(path)
        is_store = kind == FORMATS["zarr"]
        if not is_store and (path.is_dir() or text.endswith(("/", os.sep)) or not path.suffix):
            if path.exists() and not path.is_dir():
                raise UsageError(f"{flag} {text} would be a folder, but it is a file", "give a suffix, or another name")
            return cls(path, True, asked)
        if kind is None:
            hint = suggestion(path.suffix[1:], tuple(FORMATS))
            raise UsageError(f"{flag} {text} has no suffix that poolcli can write", hint, "for a folder, end it with /")
        if asked not in (None, kind):
            raise UsageError(f"--format {format_name} does not agree with {flag} {text}", "leave --format out")
        return cls(path, False, kind)

    def place(self, item: Input) -> tuple[Path, Format]:
        kind = self.kind or lossless_format(item.path)
        if not self.is_folder:
            return self.path, kind
        relative = Path(item.relative)
        known = catalog.by_suffix(relative)
        if known == kind and relative.suffix.lower() != ".pbm":
            return self.path / relative, kind
        return self.path / relative.parent / f"{relative.stem if known else relative.name}.{kind.name}", kind


def numbered(path: Path, count: int) -> list[Path]:
    """A name for each box."""
    digits = max(len(str(count - 1)), 3)
    return [path.with_name(f"{path.stem}_{index:0{digits}}{path.suffix}") for index in range(count)]


def _identity(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


def require_safe(written: Iterable[tuple[Path, str]], read: Sequence[Path]) -> None:
    """Check each path that a call writes, given with what it is for, against the others and the inputs."""
    inputs = {identity: path for path in read if (identity := _identity(path))}
    stores = {os.path.realpath(path) for path in read if path.is_dir()}
    above_inputs: set[Path] | None = None
    owners: dict[str, str] = {}
    for path, owner in written:
        real = Path(os.path.realpath(path))
        if _identity(path) in inputs or (stores and stores & set(map(str, real.parents))):
            raise UsageError(f"{path} is an input, and an input is never replaced", "write elsewhere with -o")
        if (name := _folded(real)) in owners:
            raise UsageError(
                f"{owners[name]} and {owner} would both be written to {path}",
                "rename one, run them apart, or give their parent folder with -r",
            )
        owners[name] = owner
        if path.is_dir():
            above_inputs = above_inputs or {parent for item in read for parent in item.resolve().parents}
            replaceable = path.suffix.lower() == ".zarr" and (
                not any(path.iterdir()) or module_of(FORMATS["zarr"]).holds_only_one_array(path)
            )
            if real in above_inputs or not replaceable:
                raise UsageError(
                    f"{path} is a folder that holds other data, so it is not replaced", "choose another name"
                )
        elif path.exists() and not path.is_file():
            raise UsageError(f"{path} is not a regular file", "use -o - to write down a pipe")


def _folded(path: Path) -> str:
    """The name by which the usual file systems of this platform tell files apart."""
    return str(path).casefold() if sys.platform in ("darwin", "win32") else str(path)


def require_new(paths: Sequence[Path]) -> None:
    if existing := [path for path in paths if os.path.lexists(path)]:
        more = f" (and {counted(len(existing) - 1, 'other result')})" * (len(existing) > 1)
        raise UsageError(
            f"{existing[0]} exists already{more}", "add --overwrite to replace, or --skip-existing to keep"
        )
