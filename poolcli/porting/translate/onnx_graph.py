"""The pooling nodes of an ONNX model, with the shapes of their inputs."""

import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from ...base.errors import PoolError
from ...base.notation import Shape, show_shape
from ...formats.libraries import optional

_LARGEST_NEEDED = 1024  # A larger tensor is weights, and no shape depends on its values.


class Node(NamedTuple):
    name: str
    operator: str
    attributes: Mapping[str, Any]  # With the `axes` of a reduction, however the model gives them.
    input_shape: Shape | None
    outputs: int
    is_standard: bool = True  # It is one of ONNX's own operators.
    is_quantized: bool = False  # Its input was dequantized, or its result is quantized.


def _library() -> Any:
    optional("onnx.inliner", "reading a model")
    return optional("onnx", "reading a model")


def _set_weights_aside(model: Any, folder: Path) -> None:
    """Weights become inputs of their shape. Only small tensors are read from the files beside the model."""
    onnx = _library()
    graph = model.graph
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
    weights = {tensor.name for tensor in graph.initializer}  # Old models list them among the inputs.
    first_input = next((value for value in graph.input if value.name not in weights), graph.input[0])
    dimensions = first_input.type.tensor_type.shape.dim
    if len(dimensions) != len(shape):
        raise PoolError(f"--shape is {show_shape(shape)}, but the model's first input has {len(dimensions)} axes")
    for dimension, size in zip(dimensions, shape, strict=True):
        if size is not None:
            dimension.dim_value = size
    _forget_shapes(graph)


def _forget_shapes(graph: Any) -> None:
    del graph.value_info[:]
    for output in graph.output:
        output.type.tensor_type.ClearField("shape")


def _all_nodes(owner: Any) -> Iterator[Any]:
    for node in owner.node:
        yield node
        for attribute in node.attribute:
            for graph in (*attribute.graphs, *([attribute.g] if attribute.HasField("g") else [])):
                yield from _all_nodes(graph)


def _prepare_functions(model: Any) -> None:
    """onnx's inliner passes over default attributes, and over functions that import another opset than the model."""
    functions = {(function.domain, function.name): function for function in model.functions}
    versions = {opset.domain: opset.version for opset in model.opset_import}
    for owner in (model.graph, *model.functions):
        for node in _all_nodes(owner):
            called = functions.get((node.domain, node.op_type))
            if called:
                given = {attribute.name for attribute in node.attribute}
                node.attribute.extend(default for default in called.attribute_proto if default.name not in given)
    for function in model.functions:
        for opset in function.opset_import:
            opset.version = versions.get(opset.domain, opset.version)


def _attributes(node: Any) -> dict[str, Any]:
    return {attribute.name: _library().helper.get_attribute_value(attribute) for attribute in node.attribute}


def _as_padding(attributes: dict[str, Any]) -> dict[str, Any]:
    """The attributes that give as many windows without ceil mode."""
    if attributes.get("auto_pad", b"").startswith(b"SAME"):
        return attributes | {"ceil_mode": 0}
    rank = len(attributes["kernel_shape"])
    pads = attributes.get("pads", [0] * 2 * rank)
    ones = [1] * rank
    axes = zip(
        pads[rank:],
        attributes.get("strides", ones),
        attributes.get("dilations", ones),
        attributes["kernel_shape"],
        strict=True,
    )
    after = [min(pad + stride - 1, dilation * (kernel - 1)) for pad, stride, dilation, kernel in axes]
    return attributes | {"ceil_mode": 0, "auto_pad": "NOTSET", "pads": [*pads[:rank], *after]}


def _without_ceil_mode(model: Any) -> dict[str, dict[str, Any]]:
    """Replace ceil mode by padding that gives the same size, and return the old attributes by each node's result.

    Runtimes drop a last window that starts in the padding, but before opset 22 onnx's inference keeps it.
    """
    originals = {}
    for node in _all_nodes(model.graph):
        attributes = _attributes(node) if node.op_type.endswith("Pool") else {}
        if attributes.get("ceil_mode") and attributes.get("kernel_shape"):
            originals[node.output[0]] = attributes
            del node.attribute[:]
            node.attribute.extend(_library().helper.make_attribute(*pair) for pair in _as_padding(attributes).items())
    if originals:
        _forget_shapes(model.graph)
    return originals


def _as_list(constant: Any) -> Any:
    """The numbers of a constant, which is a tensor or a list, or None if it is not known."""
    if constant is None or isinstance(constant, list):
        return constant
    return _library().numpy_helper.to_array(constant).ravel().tolist()


def _walk(
    graph: Any, shapes: dict[str, Shape], constants: dict[str, Any], originals: Mapping[str, dict[str, Any]]
) -> Iterator[Node]:
    onnx = _library()
    for value in (*graph.input, *graph.value_info, *graph.output):
        if value.type.tensor_type.HasField("shape"):
            shapes[value.name] = [d.dim_value if d.dim_value > 0 else None for d in value.type.tensor_type.shape.dim]
    constants |= {tensor.name: tensor for tensor in graph.initializer}
    on_a_grid = {node.output[0] for node in graph.node if node.op_type == "DequantizeLinear"}
    on_a_grid |= {node.input[0] for node in graph.node if node.op_type == "QuantizeLinear"}
    for node in (node for node in graph.node if node.output):
        attributes = originals.get(node.output[0]) or _attributes(node)
        if node.op_type == "Constant":
            constants[node.output[0]] = attributes.get("value", attributes.get("value_ints"))
        elif node.op_type in ("Reshape", "Identity", "Cast", "Squeeze", "Unsqueeze"):  # They keep a list of axes.
            constants[node.output[0]] = constants.get(node.input[0])
        axes_input = "".join(node.input[1:])
        if node.op_type.startswith("Reduce") and axes_input:
            attributes["axes"] = _as_list(constants.get(axes_input))
        for inner in (value for value in attributes.values() if isinstance(value, onnx.GraphProto)):
            yield from _walk(inner, dict(shapes), dict(constants), originals)
        if node.input:
            yield Node(
                name=node.name or node.output[0],
                operator=node.op_type,
                attributes=attributes,
                input_shape=shapes.get(node.input[0]),
                outputs=sum(map(bool, node.output)),
                is_standard=node.domain in ("", "ai.onnx"),
                is_quantized=bool({node.input[0], node.output[0]} & on_a_grid),
            )


def nodes_of(path: Path, input_shape: Shape | None) -> list[Node]:
    """All nodes in the graph's order, those of branches, loops and the model's own functions included."""
    with path.open("rb") as file:
        if file.read(8)[4:] == b"TFL3":
            raise PoolError(
                "the file is a TFLite model, and translate reads only ONNX",
                "convert it with tf2onnx, or give one layer with --from tflite",
            )
    onnx = _library()
    from google.protobuf.message import DecodeError

    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except DecodeError:
        model = None
    if model is None or not model.graph.input:
        raise PoolError("the file is no ONNX model, or it is truncated or damaged")
    try:
        if input_shape:
            _set_input_shape(model.graph, input_shape)
        _set_weights_aside(model, path.parent)
        _prepare_functions(model)
        model = onnx.inliner.inline_local_functions(model) if model.functions else model
        originals = _without_ceil_mode(model)
        return list(_walk(onnx.shape_inference.infer_shapes(model, data_prop=True).graph, {}, {}, originals))
    except (RuntimeError, onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
        raise PoolError(f"the model's shapes cannot be inferred: {error}") from None
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise error if isinstance(error, PoolError) else PoolError(f"the model is damaged: {error}") from None
