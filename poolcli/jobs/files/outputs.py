"""Naming the files that a call writes. Each path is resolved here, once, and is used as it is from then on."""

import os
import re
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from ...base.errors import UsageError, suggestion
from ...formats import catalog
from ...formats.catalog import FORMATS, Format
from .inputs import Input, resolved
from .names import require_allowed

DEFAULT_FOLDER = "pooled"
_PIPE = Path("-")


class Role(Enum):
    RESULT = auto()
    CROP = auto()  # A result that a template names.
    INDICES = auto()
    SIDECAR = auto()
    REPORT = auto()
    PREVIEW = auto()


class IfExists(Enum):
    REFUSE = auto()
    REPLACE = auto()
    KEEP = auto()


class Output(NamedTuple):
    path: Path  # Absolute, with no link or `..` in it.
    label: Path  # As the user would write it.
    kind: Format | None  # A report has none.
    role: Role
    if_exists: IfExists

    @classmethod
    def at(cls, label: Path, kind: Format | None, role: Role, if_exists: IfExists) -> "Output":
        require_allowed(label)
        return cls(resolved(label), label, kind and kind.named_like(label), role, if_exists)

    @property
    def exists(self) -> bool:
        return os.path.lexists(self.path)

    @property
    def is_piped(self) -> bool:
        return self.label == _PIPE

    @property
    def is_crop(self) -> bool:
        return self.role is Role.CROP

    def sidecar(self, ending: str) -> "Output":
        """A file beside this one that describes it, and so is replaced only together with it."""
        if_exists = IfExists.REPLACE if self.if_exists is IfExists.REPLACE and self.exists else IfExists.REFUSE
        path, label = (name.with_name(name.name + ending) for name in (self.path, self.label))
        return Output(path, label, None, Role.SIDECAR, if_exists)

    @property
    def sidecars(self) -> list["Output"]:
        """The sidecars that exist beside this output."""
        endings = self.kind.sidecars if self.kind else ()
        return [self.sidecar(ending) for ending in endings if os.path.lexists(f"{self.path}{ending}")]


@dataclass(frozen=True)
class Destination:
    """What -o or --indices names: one file, or a folder that mirrors the inputs."""

    flag: str
    label: Path
    is_folder: bool
    kind: Format | None  # None in a folder leaves the format to each input.
    role: Role
    if_exists: IfExists

    @classmethod
    def parse(
        cls, flag: str, text: str, role: Role, if_exists: IfExists, format_name: str | None = None
    ) -> "Destination":
        label = Path(text)
        asked = catalog.named(format_name) if format_name else None
        require_allowed(Path(*(part for part in label.parts if "{" not in part)))  # A template may hold a colon.
        path = resolved(label)
        kind = catalog.by_suffix(label)
        is_store = kind is not None and kind.is_store
        if not is_store and (path.is_dir() or text.endswith(("/", os.sep)) or not label.suffix):
            if path.exists() and not path.is_dir():
                raise UsageError(f"{flag} {text} would be a folder, but it is a file", "give a suffix, or another name")
            return cls(flag, label, True, asked, role, if_exists)
        if kind is None:
            hint = suggestion(label.suffix[1:], tuple(FORMATS))
            raise UsageError(f"{flag} {text} has no suffix that poolcli can write", hint, "for a folder, end it with /")
        if asked and asked.name != kind.name:
            other = label.with_name(catalog.split_name(label)[0] + asked.suffix)
            raise UsageError(
                f"--format {format_name} does not agree with {flag} {text}",
                f"write {flag} {other}, or leave --format out",
            )
        return cls(flag, label, False, asked or kind, role, if_exists)

    def require_no_field(self) -> None:
        """Only roi fills in fields, and it has taken them out by now. In a name that exists, braces are plain."""
        for path in (self.label, *self.label.parents):
            field = re.search(r"\{[a-z]+\}", path.name)
            if field and not path.exists():
                raise UsageError(
                    f"{self.flag} {self.label} has the field {field[0]}, which only roi fills in",
                    "give a folder, in which each result takes the name of its input",
                )

    def kind_for(self, item: Input) -> Format:
        return self.kind or item.lossless

    def output_for(self, item: Input) -> Output:
        kind = self.kind_for(item)
        if not self.is_folder:
            return Output.at(self.label, kind, self.role, self.if_exists)
        relative = Path(item.relative)
        known = catalog.by_suffix(relative)
        if (
            not known
            or known.named_like(relative).suffix != kind.named_like(relative).suffix
            or relative.suffix.lower() == ".pbm"
        ):
            stem = catalog.split_name(relative)[0] if known and not kind.is_ome else catalog.bare_stem(relative)
            relative = relative.parent / f"{stem}{kind.suffix}"
        return Output.at(self.label / relative, kind, self.role, self.if_exists)

    def numbered_outputs(self, item: Input, count: int) -> list[Output]:
        """A file for each of an input's results. A lone one takes the name that the call gives."""
        single = self.output_for(item)
        if count == 1 and not self.is_folder:
            return [single]
        label = single.label
        digits = max(len(str(count - 1)), 3)
        stem, suffix = catalog.split_name(label)
        names = (label.with_name(f"{stem}_{index:0{digits}}{suffix}") for index in range(count))
        return [Output.at(name, single.kind, self.role, self.if_exists) for name in names]


class Pipe(Destination):
    """Standard output. The result is made as a scratch file, and sent on when it is whole."""

    def output_for(self, item: Input) -> Output:
        return super().output_for(item)._replace(label=_PIPE)

    def numbered_outputs(self, item: Input, count: int) -> list[Output]:
        if count > 1:
            raise UsageError(
                f"-o - takes one result, but {self.kind_for(item).name} needs a file for each box", "use --format npy"
            )
        return super().numbered_outputs(item, count)
