"""Translating every pooling node of a model, and saying where the obvious port would go wrong."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ...base.errors import PoolError, errors_about, some_of
from ...base.notation import Padding, Shape, show_shape
from ...planning.comparison import differences, signature
from ...planning.layout import SPACES
from ...planning.operations import AVG, LP, MAX
from ...planning.plan import Plan
from ...planning.planner import make_plan
from ...planning.settings import Settings
from .layers import Translation, sample_plans, translate
from .onnx_graph import Node, nodes_of

_SLIDING = {"MaxPool": MAX, "AveragePool": AVG, "LpPool": LP}
_GLOBAL = {"GlobalMaxPool": MAX, "GlobalAveragePool": AVG, "GlobalLpPool": LP}
_REDUCING = {"ReduceMax": MAX, "ReduceMean": AVG}  # Exporters write global pooling as these.
_KNOWN_ATTRIBUTES = {
    *"kernel_shape strides dilations pads auto_pad ceil_mode count_include_pad storage_order p".split(),
    *"axes keepdims noop_with_empty_axes".split(),
}
_WITH_WORDS = ("tensorflow", "keras", "tflite")  # Their users pad by a word, and have no ceil mode.
_AUTOMATIC = {b"SAME_UPPER": "same", b"SAME_LOWER": "same-lower"}


@dataclass(frozen=True)
class NodeTranslation(Translation):
    node: str
    input_shape: Shape | None
    argv: Sequence[str] | None
    risk: str | None  # What differs if the node is ported with the target's usual single call.


def _is_global(node: Node) -> bool:
    rank = len(node.input_shape or ())
    if node.operator not in _REDUCING or rank < 4:
        return node.operator in _GLOBAL
    return sorted(axis % rank for axis in node.attributes.get("axes") or ()) == list(range(2, rank))


def _settings(node: Node) -> Settings:
    attributes = node.attributes
    op = (_SLIDING | _GLOBAL | _REDUCING)[node.operator]
    rank = len(attributes.get("kernel_shape", ())) or len(node.input_shape or "NCHW") - 2
    if not 1 <= rank <= len(SPACES):
        raise PoolError(f"no framework pools {rank} axes at once")
    common = {"like": "onnx", "layout": f"NC{SPACES[rank - 1]}", "norm": attributes.get("p")}
    if _is_global(node):
        return Settings.parse(op, global_=True, **common)
    pads = attributes.get("pads", ())
    explicit = list(zip(pads, pads[rank:], strict=False)) if any(pads) else None
    padding = _AUTOMATIC.get(attributes.get("auto_pad", b""), explicit)
    return Settings.parse(
        op,
        kernel=attributes.get("kernel_shape"),
        stride=attributes.get("strides", 1),
        dilation=attributes["dilations"] if max(attributes.get("dilations", [1])) > 1 else None,
        padding=padding,
        ceil=attributes.get("ceil_mode"),
        pad_mode="zero" if attributes.get("count_include_pad") and padding else None,
        **common,
    )


def _usual_call(plan: Plan, target: str) -> Settings:
    """What people write: the same kernel and stride, the nearest padding, and the defaults for the rest."""
    given = plan.settings
    padding: Padding | None = None
    if given.padding and target in _WITH_WORDS:
        padding = "same"
    elif given.padding:
        is_word = isinstance(given.padding, str)
        widths = [(window.span - 1) // 2 if is_word else window.before for window in plan.pooled_windows]
        padding = tuple((width, width) for width in widths)
    return replace(given, like=target, padding=padding, pad_mode=None, ceil=given.ceil and target not in _WITH_WORDS)


def _risk(plans: Sequence[Plan], target: str) -> str | None:
    """How the target's usual call would differ from the node, at the first of these sizes where it does."""
    if target == "onnx":
        return None
    for plan in plans:
        try:
            usual = make_plan(_usual_call(plan, target), plan.shape)
        except PoolError as error:
            if plan is not plans[0]:
                continue  # The largest size came first and was accepted, so this one is merely too small.
            return str(error.args[0])
        if signature(usual) != signature(plan):
            phrases = differences(usual, plan)
            if usual.counts != plan.counts:
                phrases.append(f"the result is {show_shape(usual.counts[2:])}, not {show_shape(plan.counts[2:])}")
            return f"on {show_shape(plan.shape[2:])} cells, " + "; ".join(phrases)
    return None


def _translated(node: Node, target: str) -> NodeTranslation:
    answer = NodeTranslation(
        False, None, [f"{node.operator} is not translated"], node.name, node.input_shape, None, None
    )
    if not (node.is_standard and (node.operator in _SLIDING or _is_global(node))):
        return answer
    unknown = node.attributes.keys() - _KNOWN_ATTRIBUTES
    if unknown:
        return replace(answer, notes=[f"the attribute {min(unknown)} is not known"])
    if node.attributes.get("auto_pad", b"NOTSET") not in (b"NOTSET", b"VALID", *_AUTOMATIC):
        return replace(answer, notes=["the value of auto_pad is not known"])
    try:
        settings = _settings(node)
        answer = replace(answer, argv=settings.words())
        shape = node.input_shape if node.input_shape and None not in node.input_shape[2:] else None
        plans = [make_plan(settings, shape)] if shape else sample_plans(settings, len(settings.layout or "") - 2)[::-1]
        answer = replace(answer, risk=_risk(plans, target))
        translation = translate(settings, target, shape)
    except PoolError as error:
        return replace(answer, notes=["; ".join(error.args)])
    except (TypeError, AttributeError):
        return replace(answer, notes=["the node's attributes are damaged"])
    notes = list(translation.notes)
    if node.is_quantized:
        notes.append("the model quantizes around this node, and the code is only for the floats in between")
    if node.outputs > 1:
        notes.append("the node also gives indices, which the code does not")
    if not node.attributes.get("keepdims", 1):
        notes.append("the node drops the pooled axes, which the code keeps with size 1")
    return replace(answer, exact=translation.exact and not node.is_quantized, code=translation.code, notes=notes)


def _is_pooling(node: Node) -> bool:
    return bool(re.search("Pool$|RoiAlign", node.operator)) or _is_global(node)


def _may_pool(node: Node) -> bool:
    """Whether a node that is not listed could be pooling in another guise."""
    if not node.operator.startswith("Reduce"):
        return not node.is_standard and "pool" in node.operator.lower()
    if node.operator not in _REDUCING:
        return False
    axes = node.attributes.get("axes", ())
    if axes is None or len(axes) > 1:
        return True
    may_be_spatial = not node.input_shape or len(node.input_shape) > 2
    return may_be_spatial and axes != [-1]


def translate_model(
    path: Path, target: str, input_shape: Shape | None = None
) -> tuple[list[NodeTranslation], list[str]]:
    """An answer for each pooling node, and warnings."""
    with errors_about(path):
        nodes = nodes_of(path, input_shape)
    others = [f"{node.name} ({node.operator})" for node in nodes if not _is_pooling(node) and _may_pool(node)]
    warnings = [f"these nodes may pool too, and are not translated: {some_of(others, 8)}"] if others else []
    return [_translated(node, target) for node in nodes if _is_pooling(node)], warnings
