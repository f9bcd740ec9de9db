"""`--stack N`: the files are pooled apart, and only their results must have one shape."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ...formats.header import Array, Header
from ...formats.protocol import Canvas
from ...formats.stacks import stacked_header
from ...planning.facts import WindowFacts
from ...planning.settings import Settings
from ...planning.tiles import Region
from .members import PlannedMember


def for_one_file(settings: Settings, rank: int) -> Settings:
    """Layouts may name the axes of the stack, or those of one file."""
    layout, out_layout = (
        given[1:] if given and given[0] == "N" and len(given) > rank else given
        for given in (settings.layout, settings.out_layout)
    )
    return replace(settings, layout=layout, out_layout=out_layout)


def stacked_results(members: Sequence[PlannedMember]) -> tuple[Header, WindowFacts]:
    results, labels = [member.result for member in members], [member.source.member.label for member in members]
    header, first = stacked_header("N", results, labels, are_results=True), members[0].plan
    header = replace(header, meta=replace(header.meta, items=[member.source.member.name for member in members]))
    by_axis = zip(*(member.plan.shape for member in members), strict=True)
    common = [sizes[0] if len(set(sizes)) == 1 else None for sizes in by_axis]
    facts = replace(
        first.facts(),
        layout="N" + first.layout,
        input_shape=(len(members), *common),
        output_layout=header.axes or "",
        output_shape=header.shape,
    )
    if None in common and first.settings.size:
        facts = replace(facts, kernel=None, stride=None)
    return header, facts


@dataclass(frozen=True)
class _Place:
    """One index on the first axis of a canvas."""

    canvas: Canvas
    index: int

    def write(self, region: Region, values: Array) -> None:
        self.canvas.write((slice(self.index, self.index + 1), *region), values[None])


def stack_places(canvases: Sequence[Canvas], count: int) -> list[list[Canvas]]:
    """For each file, its place in the values and in any indices."""
    return [[_Place(canvas, index) for canvas in canvases] for index in range(count)]
