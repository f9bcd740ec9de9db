"""Opening a member of an input as the call describes it: stacked from several files, or with another spacing."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache, partial
from pathlib import PurePath
from typing import TYPE_CHECKING

from ..base.errors import errors_about
from ..formats.catalog import split_name
from ..formats.description import Description, Spacing
from ..formats.header import Array, Header
from ..formats.meaning import spacing
from ..formats.opening import open_source
from ..formats.protocol import Member, ReadOptions, Source
from ..formats.reading import View
from ..formats.spilling import spilling
from ..planning import layout as layouts
from ..planning.frameworks.dialects import TENSOR
from ..planning.tiles import Region
from .unpacking import unpacked

if TYPE_CHECKING:
    from ..formats.stacks import StackedFile


def open_member(member: Member, options: ReadOptions) -> Source:
    return spilling(_opened(member, options))


def _opened(member: Member, options: ReadOptions) -> Source:
    options = options._replace(key=member.key, neighbours=member.neighbours)
    if member.is_series:
        from ..formats.datasets import series

        source = series.open_source(member, options)
    else:
        source = _stacked(member, options) if member.stack else open_source(member.path, options)
    return with_spacing(source, dict(options.spacing), options.layout)


def with_spacing(source: Source, given: Mapping[str, Spacing], layout: str | None) -> Source:
    if not given:
        return source
    header = source.header
    if "Z" in given and len(header.shape) == 3 and not (header.axes or layout):
        header = replace(header, axes="ZYX")
    if layout and layout not in layouts.SIDES and not header.meta.axis_names:
        header = replace(header, axes=_layout(header, layout))
    return View(source, spacing.applied(header, given, _layout(header, layout)))


def _opened_unpacked(member: Member, options: ReadOptions) -> Source:
    return unpacked(_opened(member, options))


@dataclass(frozen=True)
class _Opening:
    opener: Callable[[], Source] = field(compare=False)
    run: bytes = field(default_factory=partial(os.urandom, 16))  # A later run may find other values in the file.


@lru_cache(maxsize=2)
def _opened_on_worker(opening: _Opening) -> Source:
    return spilling(opening.opener())


class MemberSource(Source):
    """An opened member that can be closed to free its memory, and sent to a cluster's workers, who open it again."""

    def __init__(self, member: Member, options: ReadOptions) -> None:
        stored = open_member(member, options)
        super().__init__(stored.header, stored.chunks, stored.least_bytes)
        self.member = member
        self._options = options
        self._stored: Source | None = stored
        if member.stack and not member.is_series:  # Its files were compared, so a worker opens only those it reads.
            self._opening = _Opening(partial(_known_stack, member, options, self.header, self.chunks, self.least_bytes))
        else:
            self._opening = _Opening(partial(_opened, member, options))

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_stored": None}

    def read(self, region: Region) -> Array:
        return (self._stored or _opened_on_worker(self._opening)).read(region)

    def close(self) -> None:
        self._stored = None

    @contextmanager
    def in_use(self) -> Iterator[None]:
        self._stored = self._stored or open_member(self.member, self._options)
        try:
            yield
        finally:
            self.close()


def _layout(header: Header, given: str | None) -> str:
    return layouts.resolve(header.shape, given, TENSOR, 2, header.traits.hints)[0]


def _description_of(opener: Callable[[], Source]) -> Description:
    return opener().header.meta


def _opened_like(first: Callable[[], Description], opener: Callable[[], Source]) -> Source:
    from ..formats.stack_worlds import turned_like

    source = opener()
    world = source.header.meta.world
    return turned_like(source, first()) if world and world.affine else source


def _files_of(stack: Member, options: ReadOptions, unpacks: bool) -> "list[StackedFile]":
    """Volumes are turned to lie as the first does, unless they are a batch."""
    from ..formats.stacks import StackedFile

    alone = options._replace(spacing=(), layout=_layout_of_files(stack, options))
    opener = _opened_unpacked if unpacks else _opened
    openers: list[Callable[[], Source]] = [partial(opener, part, alone) for part in stack.parts]
    if stack.stack != "N":
        first = cache(partial(_description_of, openers[0]))
        openers[1:] = [partial(_opened_like, first, each) for each in openers[1:]]
    return [StackedFile(part.label, each) for part, each in zip(stack.parts, openers, strict=True)]


def _layout_of_files(stack: Member, options: ReadOptions) -> str | None:
    return options.layout and options.layout.removeprefix(stack.stack)


def _stacked(member: Member, options: ReadOptions, unpacks: bool = False) -> Source:
    """Files that each have a value scale of their own are stacked as physical values."""
    from ..formats.stacks import Stacked, stacked_header, with_dates
    from .files.dates import dates_in

    files = _files_of(member, options, unpacks)
    headers = []
    grains = []
    least_bytes = 0
    for part, file in zip(member.parts, files, strict=True):
        with errors_about("" if part.stack else part.label):
            source = file.open()
        headers.append(source.header)
        grains.append(source.chunks or source.header.shape)
        least_bytes = max(least_bytes, source.least_bytes)
    scales = {tuple(header.meta.scales) for header in headers}
    if len(scales) > 1 and member.stack != "C" and all(header.meta.is_packed for header in headers):
        return _stacked(member, options, unpacks=True)
    axes = headers[0].axes or _layout(headers[0], _layout_of_files(member, options))
    header = stacked_header(
        member.stack,
        [replace(own, axes=own.axes or axes) for own in headers],
        [part.label for part in member.parts],
        [split_name(PurePath(part.name))[0] for part in member.parts],
    )
    if member.stack == "T":
        header = with_dates(header, dates_in([part.label for part in member.parts]))
    if member.stack == "N" and not headers[0].traits.is_measurement:
        header = replace(header, meta=replace(header.meta, is_bare=True))
    return Stacked(header, (1, *map(max, zip(*grains, strict=True))), least_bytes, files)


def _known_stack(
    member: Member, options: ReadOptions, header: Header, chunks: tuple[int, ...] | None, least_bytes: int
) -> Source:
    from ..formats.stacks import Stacked

    return Stacked(header, chunks, least_bytes, _files_of(member, options, unpacks=bool(header.meta.packed)))
