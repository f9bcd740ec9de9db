"""Copies of the files that lie beside a scan, which then lie beside its result."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from ..formats.catalog import Holds, split_name
from ..formats.containers import ContainerSink
from ..formats.header import Header
from ..formats.protocol import Canvas
from .files.inputs import Input, resolved
from .files.outputs import Output, Role


def copies_for(item: Input, result: Output) -> dict[Path, Output]:
    """By the file that is copied. A result under the input's own stem and in its folder gets none."""
    kind = item.lossless
    if kind.holds is not Holds.VOLUMES or item.main.stack or not result.kind or result.kind.title != kind.title:
        return {}
    from ..formats.volumes.beside import copied_with

    copies = {}
    for path in copied_with(item.path, kind):
        label = result.label.with_name(split_name(result.label)[0] + path.suffix)
        if resolved(label) != resolved(path):
            copies[path] = Output.at(label, None, Role.SIDECAR, result.if_exists)
    return copies


def without_copied(result: Header, copied: Collection[Path]) -> Header:
    """A result that names as lost only the files that get no copy."""
    beside = tuple(path for path in result.meta.beside if path not in copied or not result.meta.world)
    return replace(result, meta=replace(result.meta, beside=beside))


class CopySink(ContainerSink):
    """It takes no array. If the file no longer holds, nothing is written, and an older copy goes."""

    keeps = frozenset()
    blocks = ((),)

    def __init__(self, path: Path, result: Header) -> None:
        from ..formats.volumes.beside import Copy, copy_for
        from ..formats.writing import not_kept

        self._content, lost = copy_for(path, result) if result.meta.world else Copy(None, [])
        self.notes = not_kept(lost)
        self.disk_bytes = len(self._content or b"")

    def open(self, path: Path, shared: bool) -> list[list[Canvas]]:
        self._path = path
        return [[]]

    def finish(self) -> None:
        if self._content is not None:
            self._path.write_bytes(self._content)
