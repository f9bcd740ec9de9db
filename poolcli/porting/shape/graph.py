"""The nodes of an ONNX model in order, with the shapes of their values.

onnx infers one node at a time here. Exporters compute pads, sizes and slices from other shapes, and onnx's pass over
a whole model loses those at the first division. In between two nodes, such small tensors can be worked out.
"""

import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from ...base.errors import PoolError, errors_about
from ...base.notation import Shape, Sizes, show_shape
from ...planning.windows import Windows
from ..onnx_model import (
    LARGEST_NEEDED,
    STANDARD_DOMAINS,
    Attributes,
    as_text,
    attributes_of,
    library,
    numbers_of,
    shape_of,
)

CONVOLUTIONS = {"Conv": 1, "ConvInteger": 1, "QLinearConv": 3}  # With the place of the weights among the inputs.
POOLS = ("MaxPool", "AveragePool", "LpPool")
GLOBAL_POOLS = tuple(f"Global{name}" for name in POOLS)
_PADDING_WORDS = {b"SAME_UPPER": "same", b"SAME_LOWER": "same-lower", b"VALID": "valid"}
_SHAPE_ARITHMETIC = {
    *"Abs Add And Cast CastLike Ceil Clip Concat Constant ConstantOfShape Div Equal Expand Flatten Floor".split(),
    *"Gather Greater GreaterOrEqual Less LessOrEqual Max Min Mod Mul Neg Not Or Pow Range Reciprocal".split(),
    *"ReduceProd Reshape Round Slice Split Sqrt Squeeze Sub Transpose Unsqueeze Where".split(),
}


@dataclass(frozen=True)
class Value:
    name: str
    shape: Shape | None = None
    constant: Any = None  # A small tensor that does not depend on the values of any input.

    @property
    def sizes(self) -> Sizes | None:
        """The shape, if all of it is known."""
        if self.shape is None or None in self.shape:
            return None
        return tuple(size for size in self.shape if size)


@dataclass(frozen=True)
class Node:
    name: str
    operator: str  # With its domain, unless that is ONNX's own.
    opset: int
    attributes: Attributes
    inputs: Sequence[Value]  # The values that its branches or its loop may read come last.
    outputs: Sequence[Value]

    def setting(self, name: str, place: int, default: Any = None) -> Any:
        """Numbers that older opsets give as an attribute, and newer ones as an input. None if they are not known."""
        if name in self.attributes:
            return self.attributes[name]
        if place >= len(self.inputs) or not self.inputs[place].name:
            return default
        return numbers_of(self.inputs[place].constant)

    @property
    def windows(self) -> list[Windows]:
        """The windows of a convolution or pool, on each axis after the channels. Other nodes have none."""
        sizes = self.inputs[0].sizes if self.inputs else None
        if sizes is None:
            return []
        if self.operator in GLOBAL_POOLS:
            return [Windows.fitted(length, 1) for length in sizes[2:]]
        kernel = self.attributes.get("kernel_shape") if self.operator in (*POOLS, *CONVOLUTIONS) else None
        if self.operator in CONVOLUTIONS and not kernel:
            kernel = (self.inputs[CONVOLUTIONS[self.operator]].sizes or ())[2:]
        if not kernel:
            return []
        rank = len(kernel)
        strides = self.attributes.get("strides", [1] * rank)
        dilations = self.attributes.get("dilations", [1] * rank)
        pads = self.attributes.get("pads", [0] * 2 * rank)
        word = _PADDING_WORDS.get(self.attributes.get("auto_pad", b""))
        ceil = bool(self.attributes.get("ceil_mode"))
        return [
            Windows.sliding(length, kernel[at], strides[at], dilations[at], word or (pads[at], pads[rank + at]), ceil)
            for at, length in enumerate(sizes[2:])
        ]


def _require_fit(node: Node) -> None:
    """Refuse what a runtime would, where onnx's inference lets it pass."""
    sizes = node.inputs[0].sizes if node.inputs else None
    if sizes is None:
        return
    for window in node.windows:
        if window.count < 1:
            raise PoolError(f"its window spans {window.span} cells, but its input is only {show_shape(sizes)}")
    result = node.outputs[0].sizes
    if node.operator == "Reshape" and result and math.prod(result) != math.prod(sizes):
        raise PoolError(f"it cannot reshape {show_shape(sizes)} to {show_shape(result)}")
    if node.operator in CONVOLUTIONS:
        weights = node.inputs[CONVOLUTIONS[node.operator]].sizes
        channels = weights[1] * node.attributes.get("group", 1) if weights else sizes[1]
        if channels != sizes[1]:
            raise PoolError(f"it takes {channels} channels, but its input is {show_shape(sizes)}")
    if node.operator == "Gemm":
        weights = node.inputs[1].sizes
        features = sizes[0 if node.attributes.get("transA") else 1]
        needed = weights[1 if node.attributes.get("transB") else 0] if weights else features
        if needed != features:
            raise PoolError(f"it takes {needed} features, but its input is {show_shape(sizes)}")


def _outer_names(node: Any) -> Iterator[str]:
    """The values that a node's branches or its loop read."""
    for attribute in node.attribute:
        yield from (output.name for output in attribute.g.output)
        for inner in attribute.g.node:
            yield from inner.input
            yield from _outer_names(inner)


class Inference:
    """The types and small constants of a prepared model, as far as its nodes have been followed."""

    def __init__(self, model: Any, originals: Mapping[str, Attributes]) -> None:
        graph = model.graph
        self._model = model
        self._originals = originals
        self._opsets = {opset.domain: opset.version for opset in model.opset_import}
        self._opsets.setdefault("", self._opsets.get("ai.onnx", 1))
        # What the model says of its values serves where onnx does not know the operator.
        self._types = {value.name: value.type for value in (*graph.output, *graph.value_info, *graph.input)}
        self._constants = {tensor.name: tensor for tensor in graph.initializer}
        for tensor in graph.initializer:
            self._types[tensor.name] = library().helper.make_tensor_type_proto(tensor.data_type, tensor.dims)

    def value(self, name: str) -> Value:
        shape = shape_of(self._types[name]) if name in self._types else None
        return Value(as_text(name), shape, self._constants.get(name))

    def nodes(self) -> Iterator[Node]:
        for proto in self._model.graph.node:
            if not proto.output:
                continue
            name = as_text(proto.name or proto.output[0])
            is_standard = proto.domain in STANDARD_DOMAINS
            operator = as_text(proto.op_type) if is_standard else f"{as_text(proto.domain)}.{as_text(proto.op_type)}"
            reads = [*proto.input, *(outer for outer in _outer_names(proto) if outer in self._types)]
            inputs = [self.value(read) for read in reads]
            attributes = self._originals.get(proto.output[0]) or attributes_of(proto)
            with errors_about(f"node {name}"):
                if is_standard:
                    self._infer(proto, [read for read in reads if read])
                    self._fold(proto, attributes)
                outputs = [self.value(output) for output in proto.output]
                node = Node(name, operator, self._opsets[""], attributes, inputs, outputs)
                _require_fit(node)
            yield node

    def _infer(self, proto: Any, reads: Sequence[str]) -> None:
        onnx = library()
        if not all(name in self._types for name in reads):
            return
        try:
            schema = onnx.defs.get_schema(proto.op_type, self._opsets[""])
            types = {name: self._types[name] for name in reads}
            constants = {name: self._constants[name] for name in reads if name in self._constants}
            inferred = onnx.shape_inference.infer_node_outputs(
                schema, proto, types, constants, opset_imports=list(self._model.opset_import)
            )
        except (onnx.defs.SchemaError, onnx.checker.ValidationError):
            return  # A runtime may know an operator, attribute or dtype that this version of onnx does not.
        except onnx.shape_inference.InferenceError as error:
            shapes = [shape_of(types[name]) for name in reads]
            # A branch may fail at these shapes and never be taken.
            if None in shapes or any(attribute.HasField("g") for attribute in proto.attribute):
                return
            cause = str(error).rpartition("Error] ")[2].strip()
            raise PoolError(
                f"it cannot take {', '.join(show_shape(shape) for shape in shapes if shape)}", cause
            ) from None
        for name, value_type in inferred.items():
            if self.value(name).sizes is None or Value(name, shape_of(value_type)).sizes is not None:
                self._types[name] = value_type

    def _fold(self, proto: Any, attributes: Attributes) -> None:
        """Work out a node's results, if they are small and follow from shapes and constants."""
        onnx = library()
        results = [self._types.get(name) for name in proto.output]
        if not all(result and _is_small(result) for result in results):
            return
        if proto.op_type == "Constant" and "value" in attributes:
            if attributes["value"].data_location != onnx.TensorProto.EXTERNAL:
                self._constants[proto.output[0]] = attributes["value"]
        elif proto.op_type == "Shape":
            sizes = self.value(proto.input[0]).sizes
            if sizes is not None:
                part = sizes[attributes.get("start") : attributes.get("end")]
                self._constants[proto.output[0]] = onnx.helper.make_tensor(
                    "", onnx.TensorProto.INT64, [len(part)], part
                )
        elif proto.op_type == "Identity" and proto.input[0] in self._constants:
            self._constants[proto.output[0]] = self._constants[proto.input[0]]
        elif proto.op_type in _SHAPE_ARITHMETIC and all(name in self._constants for name in proto.input if name):
            self._evaluate(proto)

    def _evaluate(self, proto: Any) -> None:
        import numpy as np
        from onnx import helper, numpy_helper
        from onnx.reference import ReferenceEvaluator

        feeds = {name: numpy_helper.to_array(self._constants[name]) for name in proto.input if name}
        inputs = [helper.make_value_info(name, self._types[name]) for name in feeds]
        outputs = [helper.make_value_info(name, self._types[name]) for name in proto.output]
        graph = helper.make_graph([proto], "node", inputs, outputs)  # A bare node would be run in the newest opset.
        # What the evaluator cannot do stays unknown, and so do the shapes that depend on it.
        with suppress(RuntimeError, TypeError, ValueError, IndexError), warnings.catch_warnings(action="ignore"):
            results = ReferenceEvaluator(graph, opsets=self._opsets).run(None, feeds)
            for name, result in zip(proto.output, results, strict=True):
                self._constants[name] = numpy_helper.from_array(np.asarray(result))


def _is_small(value_type: Any) -> bool:
    dimensions = value_type.tensor_type.shape.dim
    is_known = value_type.tensor_type.HasField("shape") and all(size.HasField("dim_value") for size in dimensions)
    return is_known and math.prod(size.dim_value for size in dimensions) <= LARGEST_NEEDED
