"""Names for crops, such as `crops/{label}/{stem}_{index}.png`."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from string import Formatter

from ...base.errors import PoolError, UsageError, suggestion
from ...boxes.model import Entry
from ...formats import catalog
from ..files.inputs import Input
from ..files.outputs import Destination, Output, Role

_FIELDS = ("label", "stem", "index", "id", "folder")
_HARMFUL = re.compile(r"""[\x00-\x1f\x7f-\x9f/\\:*?"<>|%\u202a-\u202e\u2066-\u2069\ud800-\udfff]|^[. ]|[. ]$""")
_WINDOWS_DEVICE = re.compile(
    r"^.(?=(?:(?<=c)on|(?<=p)rn|(?<=a)ux|(?<=n)ul|(?<=c)om\d|(?<=l)pt\d)(\.|$))", re.IGNORECASE
)
_LONGEST_PART = 100  # Bytes.


def harmless(text: str) -> str:
    """Text from a file as one part of a path. It is escaped as in a URL, so that two classes never share a folder."""

    def escaped(match: re.Match[str]) -> str:
        return "".join(f"%{byte:02X}" for byte in match[0].encode(errors="surrogatepass"))

    name = _WINDOWS_DEVICE.sub(escaped, _HARMFUL.sub(escaped, text)).encode()
    if len(name) <= _LONGEST_PART:
        return name.decode()
    import hashlib

    return f"{name[: _LONGEST_PART - 13].decode(errors='ignore')}-{hashlib.sha256(name).hexdigest()[:12]}"


@dataclass(frozen=True)
class Template:
    """The part of -o that differs from crop to crop. It lies in the folder of `destination`."""

    destination: Destination
    pattern: str

    @classmethod
    def of(cls, place: Destination) -> "Template | None":
        """None if the name has no field. In a folder that exists already, braces are plain characters."""
        fixed = Path()
        for part in place.label.parts:
            if "{" in part and not (fixed / part).is_dir():
                break
            fixed /= part
        pattern = place.label.relative_to(fixed).as_posix()
        if not re.search(r"\{\w+[:}]", pattern):
            return None
        try:
            for _, name, width, conversion in Formatter().parse(pattern):
                if name is not None and name not in _FIELDS:
                    raise UsageError(f"{place.flag} has no field {{{name}}}", suggestion(name, _FIELDS))
                if conversion or (width and not (name == "index" and re.fullmatch(r"0\d?d?|d", width))):
                    raise ValueError("only the index takes a format, as in {index:05}")
        except UsageError:
            raise
        except ValueError as error:
            raise UsageError(f"{place.flag} {place.label} cannot be read: {error}") from None
        if place.is_folder:
            pattern += "/{stem}_{index}"
        return cls(Destination(place.flag, fixed, True, place.kind, place.role, place.if_exists), pattern)

    def outputs(self, item: Input, entries: Sequence[Entry]) -> list[Output]:
        place = self.destination
        relative = Path(item.relative)
        kind = place.kind_for(item)
        stem = catalog.bare_stem(relative)
        if not stem.strip("."):  # Alone in a part of the name, it would lead to another folder.
            stem = harmless(stem)
        pattern = self.pattern.replace("{index}", f"{{index:0{max(len(str(len(entries) - 1)), 3)}}}")
        pattern += "" if catalog.by_suffix(Path(pattern)) else kind.suffix
        if not relative.parent.parts:  # Inside a name, the usual "." could hide the file.
            pattern = "/".join(part.replace("{folder}", "_") for part in pattern.split("/") if part != "{folder}")
        outputs = []
        for index, entry in enumerate(entries):
            values = {"label": entry.label_name or entry.label, "id": entry.id}
            texts = {field: harmless(str(value)) for field, value in values.items() if value not in (None, "")}
            try:
                name = pattern.format(stem=stem, index=index, folder=relative.parent, **texts)
            except KeyError as lacking:
                field = lacking.args[0]
                raise PoolError(
                    f"{entry.name} has no {field}", f"give each box one, or leave {{{field}}} out of {place.flag}"
                ) from None
            outputs.append(Output.at(place.label / name, kind, Role.CROP, place.if_exists))
        return outputs
