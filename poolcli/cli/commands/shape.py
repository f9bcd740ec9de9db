"""The `shape` command."""

from typing import Annotated, TypedDict

from ...api.file_keywords import Shape
from ...api.keywords import Kernel
from ...base.errors import UsageError, listed
from ...base.flags import QUESTIONS, Flag
from ...planning.frameworks.dialects import DIALECTS
from ...planning.layout import AmbiguousLayout
from ...planning.operations import OPERATIONS
from . import AsJson, Command

_Dims = Annotated[
    list[str],
    Flag("DIMS", "A shape such as 1x3x224x224 or '(None, 224, 224, 3)', or a file.", is_argument=True, repeats=True),
]
_Op = Annotated[str | None, Flag("OP", "The operation. Default: max.", values=tuple(OPERATIONS))]
_LIKE_OR_ALL = {
    "help": f"A framework's rules, or all side by side. It is one of {', '.join(DIALECTS)}, all.",
    "values": (*DIALECTS, "all"),
}


class _Question(TypedDict, total=False):
    layer: Annotated[
        list[str],
        Flag(
            "LAYER",
            "One layer of a chain; repeat it. Write 'conv k=7 s=2 p=3 c=64', or code as 'MaxPool2d(3, 2)'.",
            QUESTIONS,
            repeats=True,
        ),
    ]
    to: Annotated[str, Flag("SIZE", "List settings that give this size.", QUESTIONS)]
    draw: Annotated[bool, Flag(None, "Draw the windows, padding and dropped cells.", QUESTIONS)]


def shape(dims: _Dims, kernel: Kernel, op: _Op, question: _Question, keywords: Shape, json: AsJson) -> None:
    """Work out the shape of a result, without any data."""
    from ...api.layers import ShapeQuestions, member_shapes
    from ..show import shapes

    asked = [f"--{name}" for name, value in question.items() if value]
    if (keywords.get("like") or "").lower() == "all":
        asked.append("--like all")
        del keywords["like"]
    if len(asked) > 1:
        raise UsageError(f"{listed(asked, 'and')} cannot be combined", "ask one question at a time")
    as_json = bool(json)

    def answer(keywords: Shape) -> None:
        if not asked and (members := member_shapes(" ".join(dims), op, kernel, **keywords)):
            shapes.show_members(members, as_json)
            return
        questions = ShapeQuestions(" ".join(dims), op, kernel, **keywords)
        if "--layer" in asked:
            shapes.show_chain(questions.chain(question["layer"]), as_json)
        elif "--to" in asked:
            shapes.show_settings(questions.settings_for(question["to"]), as_json)
        elif "--like all" in asked:
            shapes.show_frameworks(questions.across_frameworks(), as_json)
        else:
            plan, facts = questions.plan()
            shapes.show_plan(facts, plan.notes, as_json)
            if asked and not as_json:
                from ..show import drawing

                drawing.draw(plan)

    try:
        answer(keywords)
    except AmbiguousLayout as doubt:
        if as_json:
            raise
        shapes.show_readings(doubt, lambda layout: answer({**keywords, "layout": layout}))


COMMAND = Command(
    "shape",
    shape,
    "Ask",
    ("kernel", "stride", "padding", "op", "like", "layer", "to", "draw"),
    (
        "1x3x224x224 -k 3 -s 2 -p 1",
        "1x64x56x56 --op avg -k 3 -s 2 -p 1 --like all",
        "1x3x224x224 --layer 'conv k=7 s=2 p=3 c=64' --layer 'max k=3 s=2 p=1'",
        "1x224x224x3 --layer 'Conv2D(32, 3, padding=\"same\")' --layer 'MaxPooling2D()'",
    ),
    reworded={"like": _LIKE_OR_ALL},
)
