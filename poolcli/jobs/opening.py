"""Opening an input as the call describes it: stacked from several files, or with another spacing."""

import os
import re
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from itertools import pairwise

from ..base.errors import PoolError
from ..formats.header import Header
from ..formats.meaning import spacing
from ..formats.opening import open_source
from ..formats.protocol import ReadOptions, Source
from ..planning import layout as layouts
from ..planning.frameworks.dialects import PLAIN
from .files.inputs import Input


def open_input(item: Input, options: ReadOptions) -> Source:
    source = _stacked(item, options) if item.stack else open_source(item.path, options)
    if options.spacing:
        header, given = source.header, dict(options.spacing)
        if "Z" in given and len(header.shape) == 3 and not (header.axes or options.layout):
            header = replace(header, axes="ZYX")
        if options.layout and options.layout not in layouts.SIDES and not header.meta.axis_names:
            header = replace(header, axes=_layout(header, options.layout))
        source.header = spacing.applied(header, given, _layout(header, options.layout))
    return source


@dataclass(frozen=True)
class Origin:
    """How a cluster's worker opens an input for itself. It does so once in each run."""

    item: Input = field(compare=False)
    options: ReadOptions
    run: bytes = field(default_factory=partial(os.urandom, 16))

    def source(self) -> Source:
        return _opened(self)


@lru_cache(maxsize=2)
def _opened(origin: Origin) -> Source:
    return open_input(origin.item, origin.options)


def open_part(item: Input, options: ReadOptions) -> Source:
    """Open one file of a stack, and name it in any error."""
    try:
        return open_input(item, options)
    except PoolError as error:
        raise error.about(item.label) from None


def _layout(header: Header, given: str | None) -> str:
    return layouts.resolve(header.shape, given, PLAIN, 2, lambda _: "it could be", header.axes, header.samples)[0]


def _stacked(item: Input, options: ReadOptions) -> Source:
    from ..formats.stacks import Stacked, stacked_header

    alone, names = options._replace(spacing=()), [part.label for part in item.parts]
    parts = [open_part(part, alone) for part in item.parts]
    given = options.layout and options.layout.removeprefix(item.stack)
    axes = parts[0].header.axes or _layout(parts[0].header, given)
    header = stacked_header(item.stack, [replace(part.header, axes=part.header.axes or axes) for part in parts], names)
    header = replace(header, notes=header.notes + (_gap_notes(item) if item.stack in "ZT" else ()))
    return Stacked(header, parts, lambda index: open_input(item.parts[index], alone), names)


def _gap_notes(item: Input) -> tuple[str, ...]:
    """Warn of a gap in the numbers of the names, since every slice after a missing one would lie in the wrong place."""
    numbers = [[int(digits) for digits in re.findall(r"\d{1,18}", part.path.stem)] for part in item.parts]
    counting = [column for column in zip(*numbers, strict=False) if len(set(column)) > 1]
    if len(counting) != 1:
        return ()
    steps = [after - before for before, after in pairwise(counting[0])]
    (usual, _), *others = Counter(sorted(steps)).most_common()
    if not others:
        return ()
    at = next(index for index, step in enumerate(steps) if step != usual)
    return (
        f"the numbers in the names jump from {item.parts[at].label} to {item.parts[at + 1].label}; is a file missing?",
    )
