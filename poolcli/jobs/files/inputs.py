"""Turning the words of a command line into a list of inputs."""

import glob
import os
import re
import shutil
import stat
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path, PurePath
from typing import NamedTuple

from ...base.errors import PoolError, UsageError, counted, listed, some_of
from ...formats.catalog import TIFF, Foreign, Format, Holds, foreign_by_suffix, is_selected, is_store
from ...formats.neighbours import Listings
from ...formats.opening import is_extra, survey
from ...formats.protocol import Member, ReadOptions


def resolved(path: Path) -> Path:
    """Where a path leads. A `..` after a folder that does not exist yet counts as it would once that is made."""
    return Path(os.path.realpath(path))


class Input(NamedTuple):
    """What one task reads: a file, a store, or a stack of those."""

    members: Sequence[Member]  # The first is the array that the call means.
    relative: PurePath  # Its place in the tree that an output folder mirrors.
    files: Sequence[Path]  # All that reading it opens. A folder stands for everything in it.
    lossless: Format  # The format of its result in a folder.
    part_of: str | None = None  # For an image that lies in several files, the earlier input that gives all of it.

    @property
    def main(self) -> Member:
        return self.members[0]

    @property
    def path(self) -> Path:
        return self.main.path

    @property
    def label(self) -> str:
        return self.main.label

    def with_member(self, member: Member, files: Sequence[Path]) -> "Input":
        return self._replace(members=[*self.members, member], files=[*self.files, *files])


class _Found(NamedTuple):
    path: Path
    relative: PurePath
    label: str | None = None  # If it is not the path.


@dataclass
class Selection:
    """The inputs of a call."""

    recursive: bool = False
    include: Sequence[str] = ()
    output_folders: Sequence[Path] = ()
    inputs: list[Input] = field(default_factory=list)
    left_out: int = 0  # Files in folders that the suffixes or patterns did not select.
    foreign: dict[Foreign, None] = field(default_factory=dict)  # The formats among them that are known, and not read.
    unvisited: int = 0  # Subfolders, without `recursive`.
    is_batch: bool = False  # True for a folder or a pattern too, even if it gives only one file.

    def gather(self, words: Sequence[str], scratch: Path, options: ReadOptions) -> "Selection":
        """Add the inputs that these words name. Streams are copied into `scratch`, because formats need to seek."""
        if list(words).count("-") > 1:
            raise UsageError("standard input (-) can be read only once")
        self._avoided, self._is_raw = set(map(resolved, self.output_folders)), options.raw is not None
        several_folders = sum(_is_folder(Path(word)) for word in words) > 1
        found: list[_Found] = []
        for number, word in enumerate(words):
            path = Path(word)
            if word == "-" or _is_stream(path):
                found.append(_spooled(word, scratch / f"input-{number}"))
            elif _is_folder(path):
                self._require_no_output(path)
                self.is_batch = True
                found += self._in_folder(path, PurePath(resolved(path).name if several_folders else ""))
            elif os.path.lexists(path):
                found.append(_Found(path, PurePath(_own_name(path)), word))
            elif matches := self._expand(word):
                self.is_batch = True
                found += matches
            else:  # It fails later, and alone. Until then its result needs a name that Windows allows.
                found.append(_Found(path, PurePath(re.sub(r"[*?]", "_", _own_name(path))), word))
        once = {_absolute(item.path): item for item in found}
        images, listings = dict[Path, str](), Listings()
        for path, item in once.items():
            label, beside = item.label or str(item.path), listings.neighbours(path)
            surveyed, lossless = survey(path, options._replace(neighbours=beside))
            members = [Member(path, label, options.key, neighbours=beside), *surveyed.members]
            part_of = images.get(surveyed.image or path)
            self.inputs.append(Input(members, item.relative, surveyed.files, lossless, part_of))
            images.setdefault(surveyed.image or path, label)
        self.is_batch |= len(self.inputs) > 1
        return self

    @property
    def omissions(self) -> list[str]:
        """What was not taken, in words."""
        found = []
        if self.left_out:
            by = "by --include" if self.include else "by suffix (--include selects others)"
            found.append(f"{counted(self.left_out, 'file')} left out {by}")
        found += [f"{row.title} is not read; {row.way_out}" for row in self.foreign]
        if self.unvisited:
            found.append(f"{counted(self.unvisited, 'subfolder')} not entered (-r descends)")
        return found

    def require_some(self, words: Sequence[str]) -> None:
        if not self.inputs:
            raise PoolError(f"no input was found in {listed(words, 'and')}", *self.omissions)

    def stacked(self, letters: str, words: Sequence[str], keeps_order: bool = False) -> "Selection":
        """All inputs as one, which is named after their folder."""
        from .counters import counters, order, stack_of

        if not (given := [item for item in self.inputs if not item.part_of]):
            return self
        parts = given if keeps_order else [given[at] for at in order([item.label for item in given])]
        first = parts[0]
        label = words[0] if len(words) == 1 else f"{first.label} ... {parts[-1].label}"
        kind = first.lossless if first.lossless.holds in (Holds.ARRAYS, Holds.VOLUMES) else TIFF
        name = Path(os.path.commonpath([part.path.parent for part in parts])).name or "stack"
        files = [path for part in parts for path in (part.path, *part.files)]
        members = [part.main._replace(name=part.relative.as_posix()) for part in parts]
        whole = stack_of(letters, members, keeps_order)._replace(label=label, name="")
        labels = [part.label for part in parts]
        if labels != list(words) and set(labels) == set(words) and not counters(labels):
            sorted_as = f"the files were sorted by name, as {some_of(labels, 4)}; --keep-order takes them as given"
            whole = whole._replace(notes=(*whole.notes, sorted_as))
        self.inputs, self.is_batch = [Input([whole], PurePath(name + kind.suffix), files, kind)], False
        return self

    def _require_no_output(self, folder: Path) -> None:
        if any(output.exists() and folder.samefile(output) for output in self._avoided):
            raise UsageError(
                f"{folder} is both an input and the output folder, and an input is never replaced",
                "leave it out of the inputs, or write elsewhere with -o",
            )

    def _selects(self, path: Path, relative: PurePath) -> bool:
        if not self.include:
            return not path.name.startswith(".") and (is_selected(path, self._is_raw) or path.is_dir())
        names = (path.name.lower(), relative.as_posix().lower())
        return any(fnmatchcase(name, pattern.lower()) for name in names for pattern in self.include)

    def _is_passed_over(self, path: Path, above: frozenset[Path]) -> bool:
        """Whether this is a hidden folder, an output folder, or a link back to a folder that the walk came through."""
        return path.is_dir() and (path.name.startswith(".") or resolved(path) in self._avoided | above)

    def _in_folder(self, folder: Path, relative: PurePath) -> list[_Found]:
        """The files of the usual formats. If there are none, those of the extra ones, such as VRT."""
        others: list[_Found] = []
        found = list(self._walk(folder, relative, frozenset(), others))
        self.left_out += len(others)
        if not (found or self.include or self._is_raw):
            visible = (item for item in others if not (item.path.name.startswith(".") or _is_stream(item.path)))
            found = [item for item in visible if is_extra(item.path)]
            self.left_out -= len(found)
        if not self.include:
            self.foreign |= dict.fromkeys(filter(None, (foreign_by_suffix(item.path) for item in others)))
        return found

    def _walk(self, folder: Path, relative: PurePath, above: frozenset[Path], others: list[_Found]) -> Iterator[_Found]:
        """The files that are selected. The rest go into `others`."""
        above |= {resolved(folder)}
        try:
            paths = sorted(folder.iterdir())
        except OSError:  # The folder becomes an input, which then fails and tells the user why.
            yield _Found(folder, relative)
            return
        for path in paths:
            if self._is_passed_over(path, above):
                continue
            if not _is_folder(path):
                if self._selects(path, relative / path.name) and not _is_stream(path):
                    yield _Found(path, relative / path.name)
                else:
                    others.append(_Found(path, relative / path.name))
            elif self.recursive:
                yield from self._walk(path, relative / path.name, above, others)
            else:
                self.unvisited += 1

    def _expand(self, pattern: str) -> list[_Found]:
        """The files that match a pattern. Their results mirror the tree below its first wildcard."""
        parts = PurePath(pattern).parts
        first = next((i for i, part in enumerate(parts) if glob.has_magic(part)), None)
        if first is None:
            return []
        root = Path(*parts[:first])
        paths = sorted(set(self._match(root, parts[first:], frozenset())), key=str)
        # A `..` after a wildcard must not lead a result out of its folder.
        below = (PurePath(*(part for part in path.parts[first:] if part != "..")) for path in paths)
        return [_Found(path, relative) for path, relative in zip(paths, below, strict=True) if not _is_folder(path)]

    def _match(self, folder: Path, parts: Sequence[str], above: frozenset[Path]) -> Iterator[Path]:
        """Like `glob`, except that `**` does not follow a loop of links."""
        part, *rest = parts
        if part == "**":
            above |= {resolved(folder)}
            yield from self._match(folder, rest or ["*"], above)
        for path in (folder / name for name in glob.glob("*" if part == "**" else part, root_dir=folder)):
            if part == "**":
                if path.is_dir() and not self._is_passed_over(path, above):
                    yield from self._match(path, parts, above)
            elif not rest:
                yield path
            elif path.is_dir() and resolved(path) not in self._avoided:
                yield from self._match(path, rest, above)


def with_weights(inputs: Sequence[Input], word: str | None) -> list[Input]:
    """The inputs, each with the file that --weights names."""
    if not word or word == "area":
        return list(inputs)
    if not (Path(word).is_file() or is_store(Path(word))):
        raise UsageError(f"--weights {word}: no such file", "give a file of weights, or the word area")
    (found,) = Selection().gather([word], Path(), ReadOptions()).inputs
    return [item.with_member(found.main._replace(is_weights=True), [found.path, *found.files]) for item in inputs]


def _own_name(path: Path) -> str:
    return resolved(path).name if path.name in ("", "..") else path.name


def _absolute(path: Path) -> Path:
    return resolved(path) if path.name in ("", "..") else resolved(path.parent) / path.name


def _is_folder(path: Path) -> bool:
    return os.path.isdir(path) and not is_store(path)


def _is_stream(path: Path) -> bool:
    try:
        return stat.S_ISFIFO(path.stat().st_mode)
    except OSError:
        return False


def _spooled(word: str, path: Path) -> _Found:
    if word == "-" and sys.stdin.isatty():
        raise UsageError("the input is -, but nothing is piped in")
    with path.open("wb") as copy:
        if word == "-":
            shutil.copyfileobj(sys.stdin.buffer, copy)
        else:
            with open(word, "rb") as stream:
                shutil.copyfileobj(stream, copy)
    return _Found(path, PurePath("stdin" if word == "-" else PurePath(word).name), word)
