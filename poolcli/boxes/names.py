"""Finding the name by which a box file or a folder of labels lists an input."""

import re
from collections import defaultdict
from collections.abc import Container, Iterable
from pathlib import PurePath
from unicodedata import normalize

from ..base.errors import PoolError, listed
from ..formats.catalog import read_by_suffix, split_name

SUFFIXES = (".txt", ".xml", ".json", ".csv", ".tsv", ".npy")  # Of label files.

_MOST_RIVALS = 8
# A dataset keeps its pictures and their label files in parallel trees, under folders with these names.
_ROLE_FOLDERS = ("images", "labels", "jpegimages", "annotations")

_Parts = tuple[str, ...]


def _parts(name: str, ignored: Container[str]) -> _Parts:
    """The stem of a path and then its folders, the innermost first. The path may have been written on Windows."""
    path = PurePath(name.replace("\\", "/"))
    known = read_by_suffix(path) or path.suffix.lower() in (*SUFFIXES, ".heic")
    return (
        split_name(path)[0] if known else path.name,
        *(part for part in reversed(path.parent.parts) if part.lower() not in ignored),
    )


def _loose(stem: str) -> str:
    return normalize("NFC", stem).casefold()


class _Tree:
    """Names by their stem, then by each folder outwards, so that a search takes a step for each folder."""

    def __init__(self) -> None:
        self._within: dict[_Parts, list[str]] = defaultdict(list)
        self._ending: dict[_Parts, list[str]] = defaultdict(list)

    def add(self, parts: _Parts, name: str, is_taken: bool) -> None:
        """With `is_taken`, the name matches an input in all its folders, so no other input may match it in part."""
        self._ending[parts].append(name)
        if not is_taken:
            for depth in range(1, len(parts)):
                self._within[parts[:depth]].append(name)

    def closest(self, parts: _Parts, in_subfolder: bool) -> list[str]:
        """The names that have the stem and the most folders in common with an input."""
        for depth in range(len(parts), 0, -1):
            if parts[:depth] in self._ending:
                return self._ending[parts[:depth]]
            # An input in one subfolder of a batch never takes the boxes of another.
            if parts[:depth] in self._within and (depth > 1 or not in_subfolder):
                return self._within[parts[:depth]]
        return []


class Names:
    """Matches an input to the listed name with its stem. Of several, the one with the most folders in common wins."""

    def __init__(
        self,
        names: Iterable[str],
        inputs: Iterable[PurePath],
        are_label_files: bool = False,
        are_numbered: bool = False,
    ) -> None:
        self._exact = _Tree()
        self._loose = _Tree()  # Its stems ignore case, and how an accent is encoded.
        self._ignored = _ROLE_FOLDERS if are_label_files else ()
        self._numbered: dict[str, str] = {}  # A bare number is an image's id, and matches a stem that ends in it.
        input_parts = (_parts(str(path), self._ignored) for path in inputs)
        endings = {parts[:depth] for parts in input_parts for depth in range(2, len(parts) + 1)}
        for name in dict.fromkeys(names):
            stem, *folders = parts = _parts(name, self._ignored)
            if are_numbered and name.isdigit():
                self._numbered[name.lstrip("0")] = name
            self._exact.add(parts, name, parts in endings)
            self._loose.add((_loose(stem), *folders), name, parts in endings)

    def find(self, path: PurePath, relative: PurePath) -> str | None:
        """`path` is absolute, and `relative` is the input's place in the batch."""
        stem, *folders = _parts(str(path), self._ignored)
        in_subfolder = len(relative.parts) > 1
        best = self._exact.closest((stem, *folders), in_subfolder)
        best = best or self._loose.closest((_loose(stem), *folders), in_subfolder)
        if 1 < len(best) <= _MOST_RIVALS:
            best = [name for name in best if name.endswith(path.name)] or best
        if len(best) > 1:
            raise PoolError(f"the boxes could be those of {listed(best[:_MOST_RIVALS])}", "keep only one of them")
        if best:
            return best[0]
        number = re.search(r"\d+$", stem)
        return self._numbered.get(number[0].lstrip("0")) if number else None
