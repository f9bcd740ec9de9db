"""The `shape` command."""

from typing import Annotated, TypedDict

from ...api.file_keywords import Shape
from ...api.keywords import Kernel
from ...base.errors import UsageError, listed
from ...base.flags import QUESTIONS, Flag
from ...planning.frameworks.dialects import DIALECTS
from ...planning.layout import AmbiguousLayout
from ...planning.operations import OPERATIONS
from . import AsJson, Command, require_none_with_model

_Dims = Annotated[
    list[str],
    Flag(
        "DIMS",
        "A shape such as 1x3x224x224 or '(None, 224, 224, 3)', a file, or an ONNX model.",
        is_argument=True,
        repeats=True,
    ),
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
    shape: Annotated[
        list[str],
        Flag(
            "DIMS", "The shape of a model's input. For several inputs, repeat it as NAME=DIMS.", QUESTIONS, repeats=True
        ),
    ]


def _show_model(dims: list[str], input_shapes: list[str], key: str | None, as_json: bool) -> None:
    from ...api.layers import model_shapes
    from ..show import shapes

    model, *sizes = dims
    if sizes:
        input_shapes = [" ".join(sizes), *input_shapes]
    by_name = {}
    for text in input_shapes:
        name, _, input_shape = text.rpartition("=")
        if name in by_name:
            raise UsageError("two shapes are given for one input", "name each input, as in --shape NAME=1x3x224x224")
        by_name[name] = input_shape
    shapes.show_model(model_shapes(model, shape=by_name, key=key), as_json)


def shape(dims: _Dims, kernel: Kernel, op: _Op, question: _Question, keywords: Shape, json: AsJson) -> None:
    """Work out the shape of a result, or of each layer of a model."""
    from ...api.layers import MODEL_SUFFIXES, ShapeQuestions, member_shapes
    from ..show import shapes

    input_shapes = question.pop("shape", None) or []
    if dims[0].lower().endswith(MODEL_SUFFIXES):
        given = {"kernel": kernel, "op": op, **question, **keywords}
        require_none_with_model([name for name, value in given.items() if value and name != "key"])
        key = keywords.get("key")
        _show_model(dims, input_shapes, None if key is None else str(key), bool(json))
        return
    if input_shapes:
        raise UsageError("--shape is only for the input of an ONNX model", "give the dimensions without it")

    asked = [f"--{name}" for name, value in question.items() if value]
    if (keywords.get("like") or "").lower() == "all":
        asked.append("--like all")
        del keywords["like"]
    if len(asked) > 1:
        raise UsageError(f"{listed(asked, 'and')} cannot be combined", "ask one question at a time")
    as_json = bool(json)

    def answer(keywords: Shape) -> None:
        members = None if asked else member_shapes(" ".join(dims), op, kernel, **keywords)
        if members:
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
    ("kernel", "stride", "padding", "op", "like", "layer", "to", "draw", "shape"),
    (
        "1x3x224x224 -k 3 -s 2 -p 1",
        "1x64x56x56 --op avg -k 3 -s 2 -p 1 --like all",
        "1x3x224x224 --layer 'conv k=7 s=2 p=3 c=64' --layer 'max k=3 s=2 p=1'",
        "1x224x224x3 --layer 'Conv2D(32, 3, padding=\"same\")' --layer 'MaxPooling2D()'",
        "resnet.onnx --shape 1x3x224x224",
    ),
    reworded={"like": _LIKE_OR_ALL},
)
