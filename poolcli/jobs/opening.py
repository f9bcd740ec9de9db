"""Opening a member of an input as the call describes it: stacked from several files, or with another spacing."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import field, replace
from functools import lru_cache, partial
from pathlib import PurePath

from ..base.errors import errors_about
from ..base.values import frozen
from ..formats.catalog import split_name
from ..formats.header import Array, Header
from ..formats.meaning import spacing
from ..formats.opening import open_source
from ..formats.protocol import Member, ReadOptions, Source
from ..formats.reading import Reopened, View
from ..formats.spilling import spilling
from ..planning import layout as layouts
from ..planning.frameworks.dialects import PLAIN
from ..planning.tiles import Region


def open_member(member: Member, options: ReadOptions) -> Source:
    return spilling(_opened(member, options))


def _opened(member: Member, options: ReadOptions) -> Source:
    options = options._replace(key=member.key, neighbours=member.neighbours)
    source = _stacked(member, options) if member.stack else open_source(member.path, options)
    if options.wants_grid and source.header.meta.coordinates:
        from ..formats.meaning.grids import as_grid

        source = View(source, as_grid(source.header))
    if options.spacing:
        header, given = source.header, dict(options.spacing)
        if "Z" in given and len(header.shape) == 3 and not (header.axes or options.layout):
            header = replace(header, axes="ZYX")
        if options.layout and options.layout not in layouts.SIDES and not header.meta.axis_names:
            header = replace(header, axes=_layout(header, options.layout))
        return View(source, spacing.applied(header, given, _layout(header, options.layout)))
    return source


@frozen()
class _Opening:
    member: Member = field(compare=False)
    options: ReadOptions = field(compare=False)
    run: bytes = field(default_factory=partial(os.urandom, 16))  # A later run may find other values in the file.


@lru_cache(maxsize=2)
def _opened_on_worker(opening: _Opening) -> Source:
    return open_member(opening.member, opening.options)


class MemberSource(Source):
    """An opened member that can be closed to free its memory, and sent to a cluster's workers, who open it again."""

    def __init__(self, member: Member, options: ReadOptions) -> None:
        stored = open_member(member, options)
        super().__init__(stored.header, stored.chunks, stored.least_bytes)
        self.member, self._opening = member, _Opening(member, options)
        self._stored: Source | None = stored

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_stored": None}

    def read(self, region: Region) -> Array:
        return (self._stored or _opened_on_worker(self._opening)).read(region)

    def close(self) -> None:
        self._stored = None

    @contextmanager
    def in_use(self) -> Iterator[None]:
        self._stored = self._stored or open_member(self.member, self._opening.options)
        try:
            yield
        finally:
            self.close()


def _layout(header: Header, given: str | None) -> str:
    return layouts.resolve(header.shape, given, PLAIN, 2, lambda _: "it could be", header.axes, header.samples)[0]


def _stacked(member: Member, options: ReadOptions) -> Source:
    from ..formats.stacks import Stacked, stacked_header

    given = options.layout and options.layout.removeprefix(member.stack)
    alone, names = options._replace(spacing=(), layout=given), [part.label for part in member.parts]
    parts = []
    for part in member.parts:
        with errors_about("" if part.stack else part.label):
            source = _opened(part, alone)
        parts.append(source if source.chunks else Reopened(source, partial(_opened, part, alone)))
    axes = parts[0].header.axes or _layout(parts[0].header, given)
    headers = [replace(part.header, axes=part.header.axes or axes) for part in parts]
    header = stacked_header(member.stack, headers, names, [split_name(PurePath(part.name))[0] for part in member.parts])
    header = replace(header, notes=header.notes + member.notes)
    return Stacked(header, parts, names)
