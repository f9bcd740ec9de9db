"""The answers of `explain` and `translate`."""

import re
import textwrap
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING

from ...base.errors import counted, listed
from ...base.notation import show_shape
from ...base.serial import to_json
from ...planning.facts import Row
from . import terminal

if TYPE_CHECKING:
    from ...porting.translate.layers import Translation
    from ...porting.translate.models import NodeTranslation
    from ...verify.explain.answer import Departure, Explanation


def _match_rows(answer: "Explanation") -> list[Row]:
    best, *others = answer.matches
    rows = [
        ("frameworks", f"{listed(best.frameworks, 'and')} can compute it" if best.frameworks else "none in one call"),
        ("padding", best.facts.padding_words()),
        ("error", f"at most {best.max_error:.2g}" if best.max_error else "none, the values are equal"),
    ]
    if answer.differences:
        rows.append(("not as expected", "; ".join(answer.differences)))
    elif answer.differences is not None:
        rows.append(("as expected", "your settings give this output too"))
    if others:
        rivals = counted(len(others), "other setting")
        rows.append(("ambiguous", f"this input cannot tell it from {rivals}; a larger, random one can"))
    return rows + [("or", " ".join(other.argv)) for other in others]


def _nearest_rows(nearest: "Departure") -> list[Row]:
    where = ", all at the border" if nearest.only_border else ""
    size = "an infinite or NaN difference" if nearest.max_error is None else f"{nearest.max_error:.3g}"
    return [
        ("nearest", " ".join(nearest.argv)),
        ("differs", f"in {nearest.differing:,} of {nearest.values:,} values{where}"),
        ("largest", f"{size}, at {tuple(nearest.at)}"),
    ]


def show_explanation(answer: "Explanation", as_json: bool) -> None:
    if as_json:
        terminal.print_json(to_json(answer))
        return
    if answer.matches:
        terminal.paragraph(" ".join(answer.matches[0].argv), lead=("match: ", "bold green"), style="bold")
        rows = _match_rows(answer)
    else:
        terminal.line(("no match", "bold red"), f" within rtol {answer.rtol:.2g} and atol {answer.atol:.2g}")
        rows = _nearest_rows(answer.nearest) if answer.nearest else []
    if answer.searched:
        rows.append(("searched", "; ".join(answer.searched)))
    terminal.fields([*rows, *(("note", note) for note in answer.notes)])


def show_translation(answer: "Translation", as_json: bool) -> None:
    if as_json:
        terminal.print_json(to_json(answer))
    elif answer.code:
        print(answer.code)
        for note in answer.notes:
            terminal.paragraph(note, "# ", ("# ", "dim"), style="dim")
    else:
        terminal.line(("no equivalent: ", "bold red"), answer.notes[0])


def show_nodes(answers: "Sequence[NodeTranslation]", as_json: bool) -> None:
    if not answers:
        terminal.warning("the model has no pooling nodes")
    if as_json:
        for answer in answers:
            terminal.print_json(to_json(answer))
        return
    equal_nodes: dict[Hashable, list[NodeTranslation]] = {}
    for answer in answers:
        equal_nodes.setdefault((tuple(answer.argv or ()), answer.code), []).append(answer)
    for nodes in equal_nodes.values():
        _show_equal_nodes(nodes)


def _remarks(node: "NodeTranslation", is_size_needed: bool) -> list[Row]:
    risk = node.risk if is_size_needed else _at_any_size(node.risk)
    rows = [("plain port", _risk_words(risk))] if node.argv else []
    return rows + [("note", note) for note in node.notes]


def _at_any_size(risk: str | None) -> str | None:
    return re.sub(r"^on \S+ cells, ", "", risk) if risk else None


def _show_equal_nodes(nodes: "Sequence[NodeTranslation]") -> None:
    """Nodes with the same settings and code. A remark that holds only for some of them names those."""
    first = nodes[0]
    terminal.paragraph(", ".join(node.node for node in nodes), "", style="bold")
    shapes = [show_shape(node.input_shape) if node.input_shape else "unknown" for node in nodes]
    rows = [("input", ", ".join(dict.fromkeys(shapes)))]
    if first.argv:
        rows.append(("settings", " ".join(first.argv)))
    is_size_needed = len(nodes) == 1 or len({_at_any_size(node.risk) for node in nodes}) > 1
    concerned: dict[Row, list[str]] = {}
    for node in nodes:
        for remark in _remarks(node, is_size_needed):
            concerned.setdefault(remark, []).append(node.node)
    for (label, text), names in sorted(concerned.items(), key=lambda item: item[0][0] == "note"):
        rows.append((label, text if len(names) == len(nodes) else f"{', '.join(names)}: {text}"))
    terminal.fields(rows)
    print(textwrap.indent(f"\n{first.code or 'no equivalent'}", "    "))


def _risk_words(risk: str | None) -> str:
    return f"would differ, unlike the code below: {risk}" if risk else "would give the same values"
