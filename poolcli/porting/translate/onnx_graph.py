"""The pooling nodes of an ONNX model, with the shapes of their inputs."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ...base.notation import Shape
from .. import onnx_model
from ..onnx_model import STANDARD_DOMAINS, as_text, attributes_of, library, numbers_of, shape_of


class Node(NamedTuple):
    name: str
    operator: str
    attributes: Mapping[str, Any]  # With the `axes` of a reduction, however the model gives them.
    input_shape: Shape | None
    outputs: int
    is_standard: bool = True  # It is one of ONNX's own operators.
    is_quantized: bool = False  # Its input was dequantized, or its result is quantized.


def _walk(
    graph: Any, shapes: dict[str, Shape], constants: dict[str, Any], originals: Mapping[str, dict[str, Any]]
) -> Iterator[Node]:
    onnx = library()
    for value in (*graph.input, *graph.value_info, *graph.output):
        shape = shape_of(value.type)
        if shape is not None:
            shapes[value.name] = shape
    constants |= {tensor.name: tensor for tensor in graph.initializer}
    on_a_grid = {node.output[0] for node in graph.node if node.op_type == "DequantizeLinear"}
    on_a_grid |= {node.input[0] for node in graph.node if node.op_type == "QuantizeLinear"}
    for node in (node for node in graph.node if node.output):
        attributes = originals.get(node.output[0]) or attributes_of(node)
        if node.op_type == "Constant":
            constants[node.output[0]] = attributes.get("value", attributes.get("value_ints"))
        elif node.op_type in ("Reshape", "Identity", "Cast", "Squeeze", "Unsqueeze"):  # They keep a list of axes.
            constants[node.output[0]] = constants.get(node.input[0])
        if node.op_type.startswith("Reduce") and any(node.input[1:]):
            attributes["axes"] = numbers_of(constants.get(node.input[1]))
        for inner in (value for value in attributes.values() if isinstance(value, onnx.GraphProto)):
            yield from _walk(inner, dict(shapes), dict(constants), originals)
        if node.input:
            yield Node(
                name=as_text(node.name or node.output[0]),
                operator=node.op_type,
                attributes=attributes,
                input_shape=shapes.get(node.input[0]),
                outputs=sum(map(bool, node.output)),
                is_standard=node.domain in STANDARD_DOMAINS,
                is_quantized=bool({node.input[0], node.output[0]} & on_a_grid),
            )


def nodes_of(path: Path, input_shape: Shape | None) -> list[Node]:
    """All nodes in the graph's order, those of branches, loops and the model's own functions included."""
    model = onnx_model.load(path)
    with onnx_model.damage_as_errors():
        if input_shape:
            onnx_model.set_shape(model.graph, onnx_model.inputs_of(model.graph)[0], input_shape)
        model, originals = onnx_model.prepared(model, path.parent)
        graph = library().shape_inference.infer_shapes(model, data_prop=True).graph
        return list(_walk(graph, {}, {}, originals))
