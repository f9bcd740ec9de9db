"""Turning the words of a command line into a list of inputs."""

import glob
import os
import re
import shutil
import stat
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path, PurePath
from typing import NamedTuple

from ...base.errors import PoolError, UsageError, counted, listed
from ...base.keys import split_key
from ...formats.catalog import TIFF, Foreign, Format, Holds, by_suffix, foreign_by_suffix, is_store, split_name
from ...formats.neighbours import Listings
from ...formats.opening import format_in_folder, survey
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
    word: int = 0  # The place of the word that gave it, among those of the call.

    @property
    def main(self) -> Member:
        return self.members[0]

    @property
    def path(self) -> Path:
        return self.main.path

    @property
    def label(self) -> str:
        return self.main.label

    @property
    def named_path(self) -> Path:
        """The file by the name that the call gives it, through which a list of boxes knows it."""
        return Path(split_key(self.label).file).absolute()

    def with_member(self, member: Member, files: Sequence[Path]) -> "Input":
        return self._replace(members=[*self.members, member], files=[*self.files, *files])


class _Found(NamedTuple):
    path: Path
    relative: PurePath
    label: str | None = None  # None if a folder or a pattern gave it.
    word: int = 0  # The place of the word that gave it.
    key: str | None = None  # That of FILE:KEY.


@dataclass
class Selection:
    """The inputs of a call."""

    recursive: bool = False
    include: Sequence[str] = ()
    output_folders: Sequence[Path] = ()
    inputs: list[Input] = field(default_factory=list)
    left_out: int = 0  # Files in folders that the suffixes or patterns did not select.
    foreign: dict[Foreign, None] = field(default_factory=dict)  # The formats among them that are known, and not read.
    parts: int = 0  # Files in folders that another input reads, such as the tiles of a VRT.
    unvisited: int = 0  # Subfolders, without `recursive`.
    is_batch: bool = False  # True for a folder or a pattern too, even if it gives only one file.

    def gather(self, words: Sequence[str], scratch: Path, options: ReadOptions) -> "Selection":
        """Add the inputs that these words name. Streams are copied into `scratch`, because formats need to seek."""
        if list(words).count("-") > 1:
            raise UsageError("standard input (-) can be read only once")
        self._avoided = set(map(resolved, self.output_folders))
        self._is_raw = options.raw is not None
        keyed = [split_key(word, self._names_any) for word in words]
        folders = {number for number, (name, _) in enumerate(keyed) if _is_folder(Path(name))}
        files: dict[tuple[Path, str | None], _Found] = {}
        for number, (name, key) in enumerate(keyed):
            for file in self._named_by(name, scratch / f"input-{number}", is_among_folders=len(folders) > 1):
                files[_absolute(file.path), key or options.key] = file._replace(word=number, key=key)
        arrays_taken = Counter(path for path, _ in files)

        images: dict[tuple[Path, str | None], str] = {}
        listings = Listings()
        parts: set[Path] = set()
        for (path, key), file in files.items():
            label = file.label or str(file.path)
            relative = file.relative
            beside = listings.neighbours(path)
            if file.key:
                label = f"{label}:{file.key}"
            if file.key and arrays_taken[path] > 1:
                relative = _named_after(file.key, relative)
            surveyed, lossless = survey(path, options._replace(key=key, neighbours=beside))
            members = [Member(path, label, key, neighbours=beside), *surveyed.members]
            image = surveyed.image or path, key
            self.inputs.append(Input(members, relative, surveyed.files, lossless, images.get(image), file.word))
            images.setdefault(image, label)
            if folders and not surveyed.image:
                parts |= {_absolute(other) for other in surveyed.files if other != path} - {path}
        kept = [item for item in self.inputs if not (item.word in folders and item.path in parts)]
        self.parts = len(self.inputs) - len(kept)
        self.inputs = kept
        self.is_batch |= len(kept) > 1
        return self

    def _names_any(self, word: str) -> bool:
        return os.path.lexists(word) or bool(self._expand(word))

    def _named_by(self, word: str, spool: Path, is_among_folders: bool) -> list[_Found]:
        path = Path(word)
        if word == "-" or _is_stream(path):
            return [_spooled(word, spool)]
        if _is_folder(path):
            self._require_no_output(path)
            self.is_batch = True
            return self._in_folder(path, PurePath(resolved(path).name if is_among_folders else ""))
        if os.path.lexists(path):
            return [_Found(path, PurePath(_own_name(path)), word)]
        if matches := self._expand(word):
            self.is_batch = True
            return matches
        # It fails later, and alone. Until then its result needs a name that Windows allows.
        return [_Found(path, PurePath(re.sub(r"[*?:]", "_", _own_name(path))), word)]

    @property
    def omissions(self) -> list[str]:
        """What was not taken, in words."""
        found = []
        if self.left_out:
            by = "by --include" if self.include else "by suffix (--include selects others)"
            found.append(f"{counted(self.left_out, 'file')} left out {by}")
        found += [f"{row.title} is not read; {row.way_out}" for row in self.foreign]
        if self.parts:
            found.append(f"{counted(self.parts, 'file')} left out as a part of another input")
        if self.unvisited:
            found.append(f"{counted(self.unvisited, 'subfolder')} not entered (-r descends)")
        return found

    def require_some(self, words: Sequence[str]) -> None:
        if not self.inputs:
            raise PoolError(f"no input was found in {listed(words, 'and')}", *self.omissions)

    def stacked(self, letters: str, words: Sequence[str], keeps_order: bool = False) -> "Selection":
        """All inputs as one, which is named after their folder."""
        from . import counters, dates

        given = [item for item in self.inputs if not item.part_of]
        if not given:
            return self
        labels = [item.label for item in given]
        is_one_by_one = labels == list(words)
        parts = [given[at] for at in counters.order(labels)]
        is_series = letters == "T" and _is_series(parts)
        if is_series and len({part.main.key for part in parts}) > 1:
            raise UsageError("--stack T joins the same variable of each file", "give all files one key")
        named_dates = dates.dates_in(labels) if letters == "T" and not (is_series or keeps_order) else []
        keeps_order = keeps_order or (is_one_by_one and not counters.is_alphabetical(labels))
        if named_dates:
            parts = [given[at] for at in dates.order(labels, named_dates)]
        elif keeps_order:  # The files of one folder or pattern are still counted.
            parts.sort(key=lambda part: part.word)

        first = parts[0]
        label = words[0] if len(words) == 1 else f"{first.label} ... {parts[-1].label}"
        kind = first.lossless if first.lossless.holds in (Holds.ARRAYS, Holds.VOLUMES) else TIFF
        name = Path(os.path.commonpath([part.path.parent for part in parts])).name or "stack"
        files = [path for part in parts for path in (part.path, *part.files)]
        members = [part.main._replace(name=part.relative.as_posix()) for part in parts]
        whole = counters.stack_of(letters, members, keeps_order or is_series or bool(named_dates))
        whole = whole._replace(label=label, name="", is_series=is_series)
        self.inputs = [Input([whole], PurePath(name + kind.suffix), files, kind)]
        self.is_batch = False
        return self

    def _require_no_output(self, folder: Path) -> None:
        if any(output.exists() and folder.samefile(output) for output in self._avoided):
            raise UsageError(
                f"{folder} is both an input and the output folder, and an input is never replaced",
                "leave it out of the inputs, or write elsewhere with -o",
            )

    def _selects(self, path: Path, relative: PurePath) -> bool:
        if self.include:
            names = (path.name.lower(), relative.as_posix().lower())
            return any(fnmatchcase(name, pattern.lower()) for name in names for pattern in self.include)
        if path.name.startswith("."):
            return False
        if path.is_dir():
            return True
        kind = format_in_folder(path)
        return kind is not None and kind.is_headerless == self._is_raw

    def _is_passed_over(self, path: Path, above: frozenset[Path]) -> bool:
        """Whether this is a hidden folder, an output folder, or a link back to a folder that the walk came through."""
        return path.is_dir() and (path.name.startswith(".") or resolved(path) in self._avoided | above)

    def _in_folder(self, folder: Path, relative: PurePath) -> list[_Found]:
        """The files of every format. Tables of text that lie among others are their labels, boxes or notes."""
        others: list[_Found] = []
        files = list(self._walk(folder, relative, frozenset(), others))
        self.left_out += len(others)
        if self.include:
            return files
        self.foreign |= dict.fromkeys(filter(None, (foreign_by_suffix(file.path) for file in others)))
        data = [file for file in files if not _is_table(file.path)] or files
        self.left_out += len(files) - len(data)
        return data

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
                if not _is_stream(path) and self._selects(path, relative / path.name):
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
    path = Path(split_key(word).file)
    if not (path.is_file() or is_store(path)):
        raise UsageError(
            f"--weights {word}: no such file",
            "give a file of weights, FILE:KEY for one array of a file, or the word area",
        )
    (found,) = Selection().gather([word], Path(), ReadOptions()).inputs
    return [item.with_member(found.main._replace(is_weights=True), [found.path, *found.files]) for item in inputs]


def _is_series(files: Sequence[Input]) -> bool:
    if not files[0].lossless.datasets:  # That spares other formats the imports.
        return False
    from ...formats.datasets.series import is_series

    return is_series([file.path for file in files])


def _named_after(key: str, relative: PurePath) -> PurePath:
    """A name for one of several arrays of a file, such as x_tokens.npz."""
    stem, suffix = split_name(relative)
    if stem.endswith(".ome"):
        stem = stem.removesuffix(".ome")
        suffix = f".ome{suffix}"
    safe_key = re.sub(r"[^\w-]", "_", key.strip("/"))
    return relative.with_name(f"{stem}_{safe_key}{suffix}")


def _own_name(path: Path) -> str:
    return resolved(path).name if path.name in ("", "..") else path.name


def _absolute(path: Path) -> Path:
    return resolved(path) if path.name in ("", "..") else resolved(path.parent) / path.name


def _is_folder(path: Path) -> bool:
    return os.path.isdir(path) and not is_store(path)


def _is_table(path: Path) -> bool:
    kind = by_suffix(path)
    return kind is not None and kind.holds is Holds.MATRIX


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
