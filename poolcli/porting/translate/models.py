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
    if node.kind not in _REDUCING or rank < 4:
        return node.kind in _GLOBAL
    return sorted(axis % rank for axis in node.attributes.get("axes") or ()) == list(range(2, rank))


def _settings(node: Node) -> Settings:
    attrs, op = node.attributes, (_SLIDING | _GLOBAL | _REDUCING)[node.kind]
    rank = len(attrs.get("kernel_shape", ())) or len(node.input_shape or "NCHW") - 2
    if not 1 <= rank <= len(SPACES):
        raise PoolError(f"no framework pools {rank} axes at once")
    common = {"like": "onnx", "layout": f"NC{SPACES[rank - 1]}", "norm": attrs.get("p")}
    if _is_global(node):
        return Settings.parse(op, global_=True, **common)
    pads = attrs.get("pads", ())
    padding = _AUTOMATIC.get(attrs.get("auto_pad", b"")) or (
        list(zip(pads, pads[rank:], strict=False)) if any(pads) else None
    )
    return Settings.parse(
        op,
        kernel=attrs.get("kernel_shape"),
        stride=attrs.get("strides", 1),
        dilation=attrs["dilations"] if max(attrs.get("dilations", [1])) > 1 else None,
        padding=padding,
        ceil=attrs.get("ceil_mode"),
        pad_mode="zero" if attrs.get("count_include_pad") and padding else None,
        **common,
    )


def _usual_call(plan: Plan, target: str) -> Settings:
    """What people write: the same kernel and stride, the nearest padding, and the defaults for the rest."""
    given, windows = plan.settings, plan.pooled_windows
    padding: Padding | None = None
    if given.padding and target in _WITH_WORDS:
        padding = "same"
    elif given.padding:
        padding = tuple(((w.span - 1) // 2 if isinstance(given.padding, str) else w.before,) * 2 for w in windows)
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
            found = differences(usual, plan)
            if usual.counts != plan.counts:
                found.append(f"the result is {show_shape(usual.counts[2:])}, not {show_shape(plan.counts[2:])}")
            return f"on {show_shape(plan.shape[2:])} cells, " + "; ".join(found)
    return None


def _translated(node: Node, target: str) -> NodeTranslation:
    answer = NodeTranslation(False, None, [f"{node.kind} is not translated"], node.name, node.input_shape, None, None)
    if not (node.is_standard and (node.kind in _SLIDING or _is_global(node))):
        return answer
    if unknown := node.attributes.keys() - _KNOWN_ATTRIBUTES:
        return replace(answer, notes=[f"the attribute {min(unknown)} is not known"])
    if node.attributes.get("auto_pad", b"NOTSET") not in (b"NOTSET", b"VALID", *_AUTOMATIC):
        return replace(answer, notes=["the value of auto_pad is not known"])
    try:
        settings = _settings(node)
        answer = replace(answer, argv=settings.words())
        shape = node.input_shape if node.input_shape and None not in node.input_shape[2:] else None
        plans = [make_plan(settings, shape)] if shape else sample_plans(settings, len(settings.layout or "") - 2)[::-1]
        answer = replace(answer, risk=_risk(plans, target))
        own = translate(settings, target, shape)
    except PoolError as error:
        return replace(answer, notes=["; ".join(error.args)])
    except (TypeError, AttributeError):
        return replace(answer, notes=["the node's attributes are damaged"])
    notes = list(own.notes)
    if node.is_quantized:
        notes.append("the model quantizes around this node, and the code is only for the floats in between")
    if node.outputs > 1:
        notes.append("the node also gives indices, which the code does not")
    if not node.attributes.get("keepdims", 1):
        notes.append("the node drops the pooled axes, which the code keeps with size 1")
    return replace(answer, exact=own.exact and not node.is_quantized, code=own.code, notes=notes)


def _may_pool(node: Node) -> bool:
    """Whether a node that is not listed could be pooling in another guise."""
    if not node.kind.startswith("Reduce"):
        return not node.is_standard and "pool" in node.kind.lower()
    axes, shape = node.attributes.get("axes", ()), node.input_shape
    return node.kind in _REDUCING and (
        axes is None or len(axes) > 1 or (not shape and axes != [-1]) or (len(shape or ()) > 2 and axes != [-1])
    )


def translate_model(
    path: Path, target: str, input_shape: Shape | None = None
) -> tuple[list[NodeTranslation], list[str]]:
    """An answer for each pooling node, and warnings."""
    with errors_about(path):
        nodes = nodes_of(path, input_shape)
    is_listed = [bool(re.search("Pool$|RoiAlign", node.kind)) or _is_global(node) for node in nodes]
    others = [
        f"{node.name} ({node.kind})" for node, own in zip(nodes, is_listed, strict=True) if not own and _may_pool(node)
    ]
    warnings = [f"these nodes may pool too, and are not translated: {some_of(others, 8)}"] if others else []
    return [_translated(node, target) for node, own in zip(nodes, is_listed, strict=True) if own], warnings
