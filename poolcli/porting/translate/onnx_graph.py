"""The pooling nodes of an ONNX model, with the shapes of their inputs."""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from ...base.errors import PoolError
from ...base.notation import Shape, show_shape

_LARGEST_NEEDED = 1024  # A larger tensor is weights, and no shape depends on its values.


class Node(NamedTuple):
    name: str
    kind: str
    attributes: Mapping[str, Any]  # With the `axes` of a reduction, however the model gives them.
    input_shape: Shape | None
    outputs: int


def _library() -> Any:
    try:
        import onnx
        import onnx.inliner
    except ImportError:
        raise PoolError(
            "reading a model needs the package onnx, which is not installed", "run: pip install onnx"
        ) from None
    return onnx


def _set_weights_aside(model: Any, folder: Path) -> None:
    """Weights become inputs of their shape. Only small tensors are read from the files beside the model."""
    onnx, graph = _library(), model.graph
    inputs = {value.name for value in graph.input}
    for index in reversed(range(len(graph.initializer))):
        tensor = graph.initializer[index]
        if math.prod(tensor.dims) <= _LARGEST_NEEDED and tensor.data_location == onnx.TensorProto.EXTERNAL:
            with suppress(OSError, ValueError, onnx.checker.ValidationError):
                onnx.external_data_helper.load_external_data_for_tensor(tensor, str(folder))
                tensor.data_location = onnx.TensorProto.DEFAULT
        if math.prod(tensor.dims) > _LARGEST_NEEDED or tensor.data_location == onnx.TensorProto.EXTERNAL:
            if tensor.name not in inputs:
                graph.input.append(onnx.helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims))
            del graph.initializer[index]


def _set_input_shape(graph: Any, shape: Shape) -> None:
    dimensions = graph.input[0].type.tensor_type.shape.dim
    if len(dimensions) != len(shape):
        raise PoolError(f"--shape is {show_shape(shape)}, but the model's first input has {len(dimensions)} axes")
    for dimension, size in zip(dimensions, shape, strict=True):
        if size is not None:
            dimension.dim_value = size
    del graph.value_info[:]
    for output in graph.output:
        output.type.tensor_type.ClearField("shape")


def _walk(graph: Any, shapes: dict[str, Shape], constants: dict[str, Any]) -> Iterator[Node]:
    onnx = _library()
    for value in (*graph.input, *graph.value_info, *graph.output):
        if value.type.tensor_type.HasField("shape"):
            shapes[value.name] = [d.dim_value if d.dim_value > 0 else None for d in value.type.tensor_type.shape.dim]
    constants |= {tensor.name: tensor for tensor in graph.initializer}
    for node in graph.node:
        attrs = {attribute.name: onnx.helper.get_attribute_value(attribute) for attribute in node.attribute}
        if node.op_type == "Constant":
            constants[node.output[0]] = attrs.get("value", attrs.get("value_ints"))
        if node.op_type.startswith("Reduce") and (axes := constants.get("".join(node.input[1:]))) is not None:
            attrs["axes"] = axes if isinstance(axes, list) else onnx.numpy_helper.to_array(axes).ravel().tolist()
        for inner in (value for value in attrs.values() if isinstance(value, onnx.GraphProto)):
            yield from _walk(inner, dict(shapes), dict(constants))
        if node.input and node.output:
            outputs = sum(map(bool, node.output))
            yield Node(node.name or node.output[0], node.op_type, attrs, shapes.get(node.input[0]), outputs)


def nodes_of(path: Path, input_shape: Shape | None) -> list[Node]:
    """All nodes in the graph's order, those of branches, loops and the model's own functions included."""
    onnx = _library()
    from google.protobuf.message import DecodeError

    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except DecodeError:
        model = None
    if model is None or not model.graph.input:
        raise PoolError("the file is no ONNX model, or it is truncated or damaged")
    _set_weights_aside(model, path.parent)
    if input_shape:
        _set_input_shape(model.graph, input_shape)
    try:
        model = onnx.inliner.inline_local_functions(model) if model.functions else model
        model = onnx.shape_inference.infer_shapes(model, data_prop=True)
    except (RuntimeError, onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
        raise PoolError(f"the model's shapes cannot be inferred: {error}") from None
    return list(_walk(model.graph, {}, {}))
