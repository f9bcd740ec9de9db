"""The answers of `shape`."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from ...api.layers import MemberShape
from ...base.errors import PoolError
from ...base.notation import Shape, show_padding, show_shape, show_sizes
from ...base.serial import to_json
from ...planning.facts import WindowFacts, array_words
from ...planning.layout import AmbiguousLayout
from ...planning.summary import array_rows, layout_words, setting_rows
from . import terminal

if TYPE_CHECKING:
    from ...porting.shape.chain import ChainAnswer
    from ...porting.shape.model import ModelAnswer, NodeAnswer, OutputAnswer
    from ...porting.shape.questions import FrameworksAnswer, SettingsAnswer

_LAYER_HEADING = ("#", "layer", "output", "padding", "dropped", "total stride", "field")


def _short(numbers: Sequence[float | None]) -> list[str | int | None]:
    return [f"{number:g}" if isinstance(number, float) else number for number in numbers]


def _show_input(answer: "ChainAnswer | FrameworksAnswer | SettingsAnswer", like: str | None = None) -> None:
    layout = layout_words(answer.layout, answer.layout_source, like)
    terminal.paragraph(f"{show_shape(answer.input_shape)}, layout {layout}")


def show_plan(facts: WindowFacts, notes: Sequence[str], as_json: bool) -> None:
    if as_json:
        terminal.print_json(to_json(facts) | {"warnings": list(notes)})
        return
    terminal.line(show_shape(facts.input_shape), (" -> ", "dim"), (show_shape(facts.output_shape), "bold"))
    arrays = array_rows(facts) if facts.dtype else []
    terminal.fields([*arrays, *setting_rows(facts), *(("note", note) for note in notes)])


def show_members(members: Sequence[MemberShape], as_json: bool) -> None:
    if as_json:
        rows = [{"key": key, **to_json(facts), "warnings": list(notes)} for key, facts, notes in members]
        terminal.print_json({"members": rows})
        return
    for number, (key, facts, notes) in enumerate(members):
        if number:
            terminal.line()
        if key:
            terminal.line((key, "bold"))
        show_plan(facts, notes, as_json=False)


def show_readings(doubt: AmbiguousLayout, show: Callable[[str], None]) -> None:
    """Answer for each layout that a shape may have. The call fails only if it does in all of them."""
    terminal.paragraph(f"{doubt.lines[0]}, so here is each reading")
    failures = []
    for layout in doubt.readings:
        terminal.line()
        terminal.line((f"--layout {layout}", "bold"))
        try:
            show(layout)
        except PoolError as error:
            failures.append(error)
            terminal.paragraph(error.lines[0])
    if len(failures) == len(doubt.readings):
        raise failures[0]


def show_chain(answer: "ChainAnswer", as_json: bool) -> None:
    if as_json:
        terminal.print_json(to_json(answer))
        return
    _show_input(answer, answer.like)
    rows = [
        (
            str(number),
            layer.layer,
            show_shape(layer.facts.output_shape),
            show_padding(layer.facts.padding),
            show_sizes(layer.facts.dropped),
            show_sizes(_short(layer.cumulative_stride)),
            show_sizes(layer.receptive_field),
        )
        for number, layer in enumerate(answer.layers, 1)
    ]
    terminal.table(_LAYER_HEADING, rows)
    terminal.fields(
        [
            ("output", array_words(answer.output_shape, None, answer.layout)),
            ("receptive field", show_shape(answer.receptive_field)),
            ("total stride", show_shape(_short(answer.cumulative_stride))),
            ("smallest input", show_shape(answer.min_input)),
        ]
    )


def _shape_words(shape: Shape | None) -> str:
    return "?" if shape is None else show_shape(shape) or "scalar"


def _field_words(value: "NodeAnswer | OutputAnswer", show: Callable[[Sequence[object]], str]) -> tuple[str, str]:
    """The total stride and the receptive field."""
    if not value.cumulative_stride or not value.receptive_field:
        return "-", "-"
    field = show(value.receptive_field)
    return show(_short(value.cumulative_stride)), f"{field} global" if value.is_global else field


def show_model(answer: "ModelAnswer", as_json: bool) -> None:
    if as_json:
        terminal.print_json(to_json(answer))
        return
    for name, shape in answer.inputs.items():
        layout = f", layout {answer.layout}" if name == answer.input and answer.layout else ""
        terminal.paragraph(f"{name}: {_shape_words(shape)}{layout}")
    rows = [
        (
            str(number),
            node.layer if node.op in node.layer else f"{node.layer} ({node.op})",
            _shape_words(node.output_shape),
            show_padding(node.padding) if node.padding else "-",
            show_sizes(node.dropped) if node.dropped else "-",
            *_field_words(node, show_sizes),
        )
        for number, node in enumerate(answer.layers, 1)
        if not node.changes_nothing
    ]
    terminal.table(_LAYER_HEADING, rows)
    summary = []
    for output in answer.outputs:
        stride, field = _field_words(output, show_shape)
        summary.append(("output", f"{output.name}: {_shape_words(output.output_shape)}"))
        summary += [("receptive field", field), ("total stride", stride)]
    terminal.fields([*summary, *(("note", note) for note in answer.notes)])


def show_settings(answer: "SettingsAnswer", as_json: bool) -> None:
    if as_json:
        terminal.print_json(to_json(answer))
        return
    _show_input(answer, answer.like)
    rows = [
        (" ".join(proposal.argv), show_sizes(proposal.dropped), "yes" if proposal.equals_adaptive else "no")
        for proposal in answer.settings
    ]
    terminal.table((f"settings for {show_shape(answer.output_shape)}", "dropped", "equals adaptive"), rows)


def show_frameworks(answer: "FrameworksAnswer", as_json: bool) -> None:
    if as_json:
        terminal.print_json(to_json(answer))
        return
    _show_input(answer)
    rows = [
        (", ".join(group.frameworks), show_shape(group.output_shape), "; ".join(group.differences) or "-")
        for group in answer.groups
    ]
    for name, outcome in answer.frameworks.items():
        if outcome.error:
            rows.append((name, "refused", outcome.error.removeprefix(f"{name} ")))
    terminal.table(("same values", "output", "against the first row"), rows)
    for note in answer.notes:
        terminal.paragraph(note)
