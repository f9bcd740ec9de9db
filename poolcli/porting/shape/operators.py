"""What each ONNX operator does to the reach of an axis. Nothing is assumed of an operator that is not listed."""

import math
from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from typing import Any, NamedTuple

from ...base.notation import Sizes
from .graph import CONVOLUTIONS, GLOBAL_POOLS, POOLS, Node
from .reach import Reach, Span, Untraceable

_HALF = Fraction(1, 2)
_ROUNDINGS: dict[bytes, Callable[[Fraction], int]] = {
    b"round_prefer_floor": lambda place: math.ceil(place - _HALF),
    b"round_prefer_ceil": lambda place: math.floor(place + _HALF),
    b"floor": math.floor,
    b"ceil": math.ceil,
}
_REARRANGES = "it rearranges the cells of a spatial axis"


class _Passage(NamedTuple):
    """An axis on its way from one input of a node to one output."""

    node: Node
    place: int  # Of the input among those of the node.
    reach: Reach
    axis: int
    before: Sizes
    after: Sizes

    def setting(self, name: str, place: int, default: Any = None) -> Any:
        numbers = self.node.setting(name, place, default)
        if numbers is None:
            raise Untraceable(f"its {name} are not known before the model runs")
        return numbers

    def axes(self, place: int) -> list[int]:
        """The axes that the node works on, which by default are all."""
        rank = len(self.before)
        return [axis % rank for axis in self.setting("axes", place, range(rank))]

    def node_axis(self, default: int) -> int:
        """The one axis that the node works on."""
        return int(self.node.attributes.get("axis", default)) % len(self.before)

    def resampled(self, step: Fraction | int, taps: Callable[[int], Span]) -> Reach:
        return self.reach.resampled(self.after[self.axis], step, taps)

    def picked(self, start: int, step: int = 1) -> Reach:
        return self.resampled(step, lambda cell: (start + cell * step, start + cell * step))


def _cell_by_cell(way: _Passage) -> Reach:
    axis = way.axis + len(way.after) - len(way.before)
    reach = replace(way.reach, axis=axis)
    return reach if way.after[axis] == way.before[way.axis] else reach.repeated(way.after[axis])


def _across_channels(way: _Passage) -> Reach:
    """A node that works on maps keeps the batch, and mixes the channels."""
    if way.axis == 1 or way.before[0] != way.after[0]:
        raise Untraceable("it takes a spatial axis for channels")
    return way.reach


def _sliding(way: _Passage) -> Reach:
    if way.axis < 2:
        return _across_channels(way)
    if not way.node.windows:
        raise Untraceable("its kernel is not known")
    window = way.node.windows[way.axis - 2]
    return way.resampled(window.stride, lambda cell: (window.taps(cell)[0], window.taps(cell)[-1]))


def _global_pool(way: _Passage) -> Reach:
    return way.reach if way.axis < 2 else way.reach.pooled()


def _transposed_convolution(way: _Passage) -> Reach:
    if way.axis < 2:
        return _across_channels(way)
    attributes = way.node.attributes
    at = way.axis - 2
    ones = [1] * len(way.before)
    weights = way.node.inputs[1].sizes
    if weights is None:
        raise Untraceable("its kernel is not known")
    kernel = weights[way.axis]
    stride = attributes.get("strides", ones)[at]
    span = (kernel - 1) * attributes.get("dilations", ones)[at] + 1
    if stride > 1 and (kernel < stride or span > kernel):
        raise Untraceable("it leaves gaps between the cells that it spreads")
    auto_pad = attributes.get("auto_pad", b"")
    before = attributes["pads"][at] if "pads" in attributes else 0
    if auto_pad.startswith(b"SAME") or "output_shape" in attributes:
        extra = attributes["output_padding"][at] if "output_padding" in attributes else 0
        total = max(stride * (way.before[way.axis] - 1) + extra + span - way.after[way.axis], 0)
        before = total // 2 if auto_pad == b"SAME_UPPER" else total - total // 2
    return way.resampled(
        Fraction(1, stride), lambda cell: ((cell + before - span) // stride + 1, (cell + before) // stride)
    )


def _resize_grid(way: _Passage) -> tuple[Fraction, Fraction]:
    """Where the first new cell lies among the old ones, and the step to the next."""
    node = way.node
    length = way.before[way.axis]
    count = way.after[way.axis]
    is_old = node.opset < 11
    scales = way.setting("scales", 1 if is_old else 2, [])
    step = Fraction(length, count)
    if scales:
        axes = [axis % len(way.before) for axis in node.attributes.get("axes", range(len(way.before)))]
        step = 1 / Fraction(scales[axes.index(way.axis)] if way.axis in axes else 1).limit_denominator(1000)
    rule = b"asymmetric" if is_old else node.attributes.get("coordinate_transformation_mode", b"half_pixel")
    is_stretched = node.attributes.get("keep_aspect_ratio_policy", b"stretch") == b"stretch"
    if is_stretched and count > 1:
        if rule == b"asymmetric":
            return Fraction(0), step
        if rule == b"align_corners":
            return Fraction(0), Fraction(length - 1, count - 1)
        if rule in (b"half_pixel", b"pytorch_half_pixel"):
            return step / 2 - _HALF, step
        if rule == b"tf_half_pixel_for_nn":
            return step / 2, step
    raise Untraceable("its way of placing the new cells is not known")


def _resize(way: _Passage) -> Reach:
    attributes = way.node.attributes
    is_crop = attributes.get("coordinate_transformation_mode") == b"tf_crop_and_resize"
    if way.before[way.axis] == 1 or (way.before[way.axis] == way.after[way.axis] and not is_crop):
        return _cell_by_cell(way)
    start, step = _resize_grid(way)
    mode = attributes.get("mode", b"nearest")
    old_rounding = b"ceil" if step > 1 else b"floor"
    rounded = _ROUNDINGS[attributes.get("nearest_mode", old_rounding if way.node.opset < 11 else b"round_prefer_floor")]
    radius = Fraction(2 if mode == b"cubic" else 1)
    if attributes.get("antialias"):
        radius *= max(step, Fraction(1))

    def taps(cell: int) -> Span:
        place = start + cell * step
        if mode == b"nearest" or (place.denominator == 1 and not (attributes.get("antialias") and step > 1)):
            return rounded(place), rounded(place)
        return math.floor(place - radius) + 1, math.ceil(place + radius) - 1

    return way.resampled(step, taps)


def _blocks(way: _Passage) -> Reach:
    if way.axis < 2:
        return _across_channels(way)
    side = way.node.attributes["blocksize"]
    if way.node.operator == "DepthToSpace":
        return way.resampled(Fraction(1, side), lambda cell: (cell // side, cell // side))
    return way.resampled(side, lambda cell: (cell * side, cell * side + side - 1))


def _pad(way: _Passage) -> Reach:
    axes = way.axes(3)
    before = way.setting("pads", 1)[axes.index(way.axis)] if way.axis in axes else 0
    is_untouched = not before and way.before[way.axis] == way.after[way.axis]
    return way.reach if is_untouched else way.picked(-before)


def _slice(way: _Passage) -> Reach:
    starts = way.setting("starts", 1)
    axes = way.axes(3)[: len(starts)]
    if way.axis not in axes:
        return way.reach
    at = axes.index(way.axis)
    step = way.setting("steps", 4, [1] * len(starts))[at]
    if step < 1:
        raise Untraceable(_REARRANGES)
    return way.picked(range(way.before[way.axis])[starts[at] :].start, step)


def _along_another_axis(way: _Passage) -> Reach:
    """Values are joined, split or picked along one axis."""
    node_axis = way.node_axis(0)
    if way.axis == node_axis:
        raise Untraceable(_REARRANGES)
    return way.reach if way.axis < node_axis else _cell_by_cell(way)


def _transpose(way: _Passage) -> Reach:
    order = way.node.attributes.get("perm", range(len(way.before))[::-1])
    return replace(way.reach, axis=order.index(way.axis))


def _reshape(way: _Passage) -> Reach:
    """In memory the cells stay as far apart as they were, which tells the new axis that holds them."""
    length = way.reach.length
    if length == 1:
        return replace(way.reach, axis=None)
    distance = math.prod(way.before[way.axis + 1 :]) * (way.reach.flat_step or 1)
    for axis, size in enumerate(way.after):
        step, remainder = divmod(distance, math.prod(way.after[axis + 1 :]))
        if not remainder and size % (step * length) == 0:
            return replace(way.reach, axis=axis, flat_step=None if size == length else step)
    raise Untraceable("it splits a spatial axis")


def _reduce(way: _Passage) -> Reach:
    axes = [way.node_axis(0)] if way.node.operator.startswith("Arg") else way.axes(1)
    if way.node.attributes.get("noop_with_empty_axes") and not way.setting("axes", 1, []):
        return way.reach
    keeps_axes = len(way.after) == len(way.before)
    if way.axis in axes or not axes:
        return replace(way.reach.pooled(), axis=way.axis if keeps_axes else None)
    return way.reach if keeps_axes else replace(way.reach, axis=way.axis - sum(axis < way.axis for axis in axes))


def _normalize(way: _Passage) -> Reach:
    operator = way.node.operator
    if operator in ("InstanceNormalization", "GroupNormalization"):
        return _across_channels(way) if way.axis < 2 else way.reach.normalized()
    is_old_softmax = operator.endswith("max") and way.node.opset < 13
    first = way.node_axis(1 if is_old_softmax else -1)
    takes_later_axes = is_old_softmax or operator in ("LayerNormalization", "RMSNormalization")
    is_mixed = way.axis >= first if takes_later_axes else way.axis == first
    return way.reach.normalized() if is_mixed else way.reach


def _matrix_product(way: _Passage) -> Reach:
    node = way.node
    if way.place > 1:
        return _cell_by_cell(way)
    is_transposed = node.attributes.get("transB" if way.place else "transA")
    has_vector = any(len(factor.shape or ()) < 2 for factor in node.inputs[:2])
    if is_transposed or has_vector:
        raise Untraceable("it takes the input transposed, or as a vector")
    if way.axis == len(way.before) - 1 - way.place:
        return replace(way.reach.pooled(), axis=None)
    return _cell_by_cell(way)


def _per_channel(way: _Passage) -> Reach:
    if way.node.attributes.get("training_mode"):
        raise Untraceable("it is in training mode")
    return _across_channels(way)


_Rule = Callable[[_Passage], Reach]
_NAMES: dict[_Rule, str] = {
    _cell_by_cell: (
        "Abs Acos Acosh Add And Asin Asinh Atan Atanh BitShift BitwiseAnd BitwiseNot BitwiseOr BitwiseXor Cast "
        "CastLike Ceil Celu Clip Cos Cosh DequantizeLinear Div Dropout Elu Equal Erf Exp Expand Floor Gelu Greater "
        "GreaterOrEqual HardSigmoid HardSwish Identity IsInf IsNaN LeakyRelu Less LessOrEqual Log Max Mean Min Mish "
        "Mod Mul Neg Not Or PRelu Pow QuantizeLinear Reciprocal Relu Round Selu Shrink Sigmoid Sign Sin Sinh Softplus "
        "Softsign Sqrt Sub Sum Swish Tan Tanh ThresholdedRelu Where Xor"
    ),
    _sliding: " ".join([*POOLS, *CONVOLUTIONS]),
    _global_pool: " ".join(GLOBAL_POOLS),
    _transposed_convolution: "ConvTranspose",
    _resize: "Resize Upsample",
    _blocks: "DepthToSpace SpaceToDepth",
    _pad: "Pad",
    _slice: "Slice",
    _along_another_axis: "Concat Split Gather",
    _transpose: "Transpose",
    _reshape: "Reshape Flatten Squeeze Unsqueeze",
    _reduce: (
        "ArgMax ArgMin ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd "
        "ReduceSum ReduceSumSquare"
    ),
    _normalize: (
        "Softmax LogSoftmax Hardmax LpNormalization LayerNormalization RMSNormalization InstanceNormalization "
        "GroupNormalization"
    ),
    _matrix_product: "MatMul MatMulInteger Gemm",
    _per_channel: "BatchNormalization LRN",
}
_RULES = {name: rule for rule, names in _NAMES.items() for name in names.split()}


def is_spatial(node: Node, reach: Reach) -> bool:
    """Whether a node takes the axis for one of a map."""
    on_maps = _RULES.get(node.operator) in (_sliding, _global_pool, _transposed_convolution, _blocks)
    return on_maps and reach.axis is not None and reach.axis >= 2 and not reach.flat_step


def passed(node: Node, place: int, reach: Reach, output: int) -> Reach:
    """The reach of a node's output, by way of one of its inputs."""
    rule = _RULES.get(node.operator)
    if rule is None:
        raise Untraceable("poolcli does not know which cells it reads")
    if place and rule not in (_cell_by_cell, _matrix_product) and node.operator != "Concat":
        raise Untraceable("its weights or settings depend on the input")
    if reach.axis is None:
        return reach
    before = node.inputs[place].sizes
    after = node.outputs[output].sizes
    if before is None or after is None:
        raise Untraceable("its shapes are not known")
    return rule(_Passage(node, place, reach, reach.axis, before, after))
