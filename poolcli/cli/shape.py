"""The `shape` command. For bare dimensions it never imports NumPy."""

import os
import re
from pathlib import Path
from typing import Any

from ..geometry import notation
from ..geometry.errors import PoolError, UsageError, listed
from ..geometry.notation import show_padding, show_shape, show_sizes
from ..geometry.plan import Traits
from ..geometry.planner import Shape, make_plan, shape_facts
from ..geometry.settings import OPS, Settings, flag, named, parse_fields
from . import terminal
from .common import Flags, given, read_options
from .summary import array_words, layout_words, report_rows


def _input(flags: Flags, op: str) -> tuple[Shape, str | None, Traits]:
    text = " ".join(flags["dims"])
    if not os.path.exists(text) or re.fullmatch(r"[\dx]+", text):
        try:
            return notation.dimensions(text), None, Traits()
        except UsageError as error:
            if re.search(r"/|\.[a-z]\w*$", text, re.IGNORECASE):
                raise PoolError(f"{text}: no such file") from None
            raise UsageError(error.args[0], "give dimensions such as 1x3x224x224, or a file") from None
    from ..formats.sources import open_source

    try:
        header = open_source(Path(text), read_options(flags, op)).header
    except PoolError as error:
        raise error.about(text) from None
    return header.shape, header.dtype, header.traits


def shape(name: str, flags: Flags) -> int:
    op, like = named("--op", flags["op"] or "max", OPS), flags["like_or_all"]
    everyone = str(like).lower() == "all"
    fields = given(flags) | ({"like": like} if like and not everyone else {})
    asked = {"--layer": flags["layer"], "--to": flags["to"], "--like all": everyone, "--draw": flags["draw"]}
    if len(questions := [question for question, value in asked.items() if value]) > 1:
        raise UsageError(f"{listed(questions, 'and')} cannot be combined", "ask one question at a time")
    sizes, dtype, traits = _input(flags, op)
    if flags["layer"]:
        from ..geometry.chain import trace

        if extra := [flag(field) for field in fields.keys() - {"like", "layout"}] + ["--global"] * flags["whole"]:
            raise UsageError(f"{extra[0]} does not go with --layer", "put it in a layer, as in --layer 'max k=3 s=2'")
        answer, show = trace(flags["layer"], sizes, like, flags["layout"], traits), _show_chain
    elif flags["to"]:
        from ..geometry.questions import settings_for

        if flags["size"] or flags["whole"]:
            raise UsageError("--to cannot be combined with --size or --global")
        answer, show = (
            settings_for(op, notation.sizes("--to", flags["to"]), parse_fields(fields), sizes, traits),
            _show_settings,
        )
    elif everyone:
        from ..geometry.questions import across_frameworks

        answer, show = (
            across_frameworks(Settings.parse(op, whole=flags["whole"], **fields), sizes, dtype, traits),
            _show_frameworks,
        )
    else:
        plan = make_plan(Settings.parse(op, whole=flags["whole"], **fields), sizes, dtype, traits)
        answer, show = (
            (plan.facts() if dtype else shape_facts(plan, sizes)) | {"warnings": list(plan.notes)},
            _show_plan,
        )
    if flags["json"]:
        terminal.print_json(answer)
        return 0
    show(answer)
    if flags["draw"]:
        from .drawing import draw

        draw(plan)
    return 0


def _show_plan(answer: dict[str, Any]) -> None:
    terminal.line(show_shape(answer["input_shape"]), (" -> ", "dim"), (show_shape(answer["output_shape"]), "bold"))
    rows = report_rows(answer)
    terminal.fields([*(rows if answer["dtype"] else rows[2:]), *(("note", note) for note in answer["warnings"])])


def _show_input(answer: dict[str, Any]) -> None:
    terminal.paragraph(f"{show_shape(answer['input_shape'])}, layout {layout_words(answer)}")


def _show_chain(answer: dict[str, Any]) -> None:
    _show_input(answer)
    terminal.table(
        ("#", "layer", "output", "padding", "dropped", "stride", "field"),
        [
            (
                *(str(number), row["layer"], show_shape(row["output_shape"]), show_padding(row["padding"])),
                *(
                    show_sizes([f"{n:g}" if isinstance(n, float) else n for n in row[key]])
                    for key in ("dropped", "cumulative_stride", "receptive_field")
                ),
            )
            for number, row in enumerate(answer["layers"], 1)
        ],
    )
    terminal.fields(
        [
            ("output", array_words(answer["output_shape"], None, answer["layout"])),
            ("receptive field", show_shape(answer["receptive_field"])),
            ("total stride", show_shape(f"{n:g}" if isinstance(n, float) else n for n in answer["cumulative_stride"])),
            ("smallest input", show_shape(answer["min_input"])),
        ]
    )


def _show_settings(answer: dict[str, Any]) -> None:
    _show_input(answer)
    rows = [
        (" ".join(row["argv"]), show_sizes(row["dropped"]), "yes" if row["equals_adaptive"] else "no")
        for row in answer["settings"]
    ]
    terminal.table((f"settings for {show_shape(answer['output_shape'])}", "dropped", "equals adaptive"), rows)


def _show_frameworks(answer: dict[str, Any]) -> None:
    _show_input(answer)
    rows = [
        (", ".join(group["frameworks"]), show_shape(group["output_shape"]), "; ".join(group["differences"]) or "-")
        for group in answer["groups"]
    ]
    rows += [
        (name, "refused", row["error"].removeprefix(f"{name} "))
        for name, row in answer["frameworks"].items()
        if row["error"]
    ]
    terminal.table(("same values", "output", "against the first row"), rows)
    for note in answer["notes"]:
        terminal.paragraph(note)
