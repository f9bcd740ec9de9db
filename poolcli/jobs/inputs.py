"""Turning the words of a command line into a list of inputs."""

import glob
import os
import shutil
import stat
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path, PurePath
from typing import NamedTuple

from ..formats.catalog import is_selected, is_zarr
from ..geometry.errors import UsageError


class Input(NamedTuple):
    path: Path
    label: str  # As the user would write it.
    relative: PurePath  # Its place in the tree that an output folder mirrors.


@dataclass
class Selection:
    """The inputs of a call."""

    recursive: bool = False
    include: Sequence[str] = ()
    avoid: Sequence[Path] = ()  # Output folders.
    inputs: list[Input] = field(default_factory=list)
    left_out: int = 0  # Files in folders that the suffixes or patterns did not select.
    unvisited: int = 0  # Subfolders, without `recursive`.
    is_batch: bool = False  # Even if it turned out to be one file.

    def gather(self, words: Sequence[str], scratch: Path) -> "Selection":
        """Streams are copied into `scratch`, because formats need to seek."""
        if list(words).count("-") > 1:
            raise UsageError("standard input (-) can be read only once")
        self._avoided = {os.path.realpath(path) for path in self.avoid}
        folders = [
            word for word in words if self._is_folder(Path(word)) and os.path.realpath(word) not in self._avoided
        ]
        found: list[Input] = []
        for number, word in enumerate(words):
            path = Path(word)
            if word == "-" or _is_stream(path):
                found.append(_spooled(word, scratch / f"input-{number}"))
            elif self._is_folder(path):
                self.is_batch = True
                # `poolcli max *` also names the results of the run before.
                if word in folders or len(words) == 1:
                    found += self._walk(path, PurePath(path.resolve().name if len(folders) > 1 else ""), set())
            elif os.path.lexists(path) or not (matches := self._expand(word)):
                found.append(Input(path, word, PurePath(path.name or path.resolve().name)))
            else:
                self.is_batch = True
                found += matches
        self.inputs = list({(os.path.abspath(item.path)): item for item in found}.values())
        self.is_batch |= len(self.inputs) > 1
        return self

    @staticmethod
    def _is_folder(path: Path) -> bool:
        return os.path.isdir(path) and not is_zarr(path)

    def _selects(self, path: Path, relative: PurePath) -> bool:
        if not self.include:
            return not path.name.startswith(".") and (is_selected(path) or path.is_dir())
        names = (path.name.lower(), relative.as_posix().lower())
        return any(fnmatchcase(name, pattern.lower()) for name in names for pattern in self.include)

    def _walk(self, folder: Path, relative: PurePath, above: set[str]) -> Iterator[Input]:
        above = above | {os.path.realpath(folder)}
        try:
            paths = sorted(folder.iterdir())
        except OSError:  # It fails as an input, with the reason.
            yield Input(folder, str(folder), relative)
            return
        for path in paths:
            if path.is_dir() and (path.name.startswith(".") or os.path.realpath(path) in self._avoided | above):
                continue
            if not self._is_folder(path):
                if self._selects(path, relative / path.name) and not _is_stream(path):
                    yield Input(path, str(path), relative / path.name)
                else:
                    self.left_out += 1
            elif self.recursive:
                yield from self._walk(path, relative / path.name, above)
            else:
                self.unvisited += 1

    def _expand(self, pattern: str) -> list[Input]:
        """Results mirror the tree below the pattern's first wildcard."""
        parts = PurePath(pattern).parts
        root = PurePath(*parts[: next((i for i, part in enumerate(parts) if glob.has_magic(part)), 0)])
        paths = map(Path, sorted(glob.glob(pattern, recursive=True)))
        return [
            Input(path, str(path), path.relative_to(root))
            for path in paths
            if not self._is_folder(path) and not self._avoided & set(map(str, path.resolve().parents))
        ]


def _is_stream(path: Path) -> bool:
    try:
        return stat.S_ISFIFO(path.stat().st_mode)
    except OSError:
        return False


def _spooled(word: str, path: Path) -> Input:
    if word == "-" and sys.stdin.isatty():
        raise UsageError("the input is -, but nothing is piped in")
    with path.open("wb") as copy:
        if word == "-":
            shutil.copyfileobj(sys.stdin.buffer, copy)
        else:
            with open(word, "rb") as stream:
                shutil.copyfileobj(stream, copy)
    return Input(path, word, PurePath("stdin" if word == "-" else PurePath(word).name))
