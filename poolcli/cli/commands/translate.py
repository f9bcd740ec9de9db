"""The `translate` command."""

import warnings
from pathlib import Path
from typing import Annotated

import typer

from ...api.keywords import Kernel, Layer
from ...base.errors import PoolWarning
from ...base.flags import Flag
from ...planning.frameworks.dialects import ALIASES, DIALECTS
from . import AsJson, Command, require_none_with_model

_Op = Annotated[
    str, Flag("OP|MODEL.onnx", "max, avg, lp, min or sum; or a model, for all its pooling nodes.", is_argument=True)
]
_Target = Annotated[
    str | None,
    Flag(
        "NAME", "torch, tensorflow, keras, tflite or onnx.", values=("torch", "tensorflow", "keras", "tflite", "onnx")
    ),
]
_Shape = Annotated[str | None, Flag("DIMS", "The input's shape in the source framework, where the code depends on it.")]
_SOURCE = {"alias": "--from", "help": f"The layer's framework. It is one of {', '.join(DIALECTS)}."}


def translate(op: _Op, kernel: Kernel, to: _Target, shape: _Shape, keywords: Layer, json: AsJson) -> None:
    """Write a layer's or a model's pooling as another framework's code."""
    from ...api import layers
    from ..show.porting import show_nodes, show_translation

    if op.lower().endswith(layers.MODEL_SUFFIXES):
        like = (keywords.get("like") or "").lower()
        extra = [name for name in keywords if name != "like" or ALIASES.get(like, like) != "onnx"]
        require_none_with_model(["kernel"] if kernel else extra)
        with warnings.catch_warnings():
            warnings.simplefilter("always", PoolWarning)
            nodes = layers.translate(Path(op), to=to, shape=shape or None)
        show_nodes(nodes, bool(json))
        is_done = all(node.code for node in nodes)
    else:
        answer = layers.translate(op, kernel, to=to, shape=shape or None, **keywords)
        show_translation(answer, bool(json))
        is_done = bool(answer.code)
    if not is_done:
        raise typer.Exit(1)


COMMAND = Command(
    "translate",
    translate,
    "Ask",
    ("like", "to", "kernel", "stride", "padding", "ceil", "shape"),
    (
        "avg -k 3 -s 2 -p 1 --from torch --to tensorflow",
        "max -k 3 -s 2 -p same --from keras --to torch --shape 1x56x56x64",
        "resnet.onnx --to tensorflow",
    ),
    reworded={"like": _SOURCE},
    error_status=2,
)
