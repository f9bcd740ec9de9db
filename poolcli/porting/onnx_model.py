"""Reading an ONNX model without its weights, in a form whose shapes onnx infers as runtimes do."""

import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ..base.errors import PoolError
from ..base.notation import Shape, show_shape
from ..formats.libraries import optional

LARGEST_NEEDED = 1024  # A larger tensor is weights, and no shape depends on its values.
STANDARD_DOMAINS = ("", "ai.onnx")
Attributes = dict[str, Any]


def library() -> Any:
    optional("onnx.inliner", "reading a model")
    return optional("onnx", "reading a model")


def _set_weights_aside(model: Any, folder: Path) -> None:
    """Weights become inputs of their shape. Only small tensors are read from the files beside the model."""
    onnx = library()
    graph = model.graph
    inputs = {value.name for value in graph.input}
    for index in reversed(range(len(graph.initializer))):
        tensor = graph.initializer[index]
        if math.prod(tensor.dims) <= LARGEST_NEEDED and tensor.data_location == onnx.TensorProto.EXTERNAL:
            with suppress(OSError, ValueError, onnx.checker.ValidationError):
                onnx.external_data_helper.load_external_data_for_tensor(tensor, str(folder))
                tensor.data_location = onnx.TensorProto.DEFAULT
        if math.prod(tensor.dims) > LARGEST_NEEDED or tensor.data_location == onnx.TensorProto.EXTERNAL:
            if tensor.name not in inputs:
                graph.input.append(onnx.helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims))
            del graph.initializer[index]


def inputs_of(graph: Any) -> list[Any]:
    weights = {tensor.name for tensor in graph.initializer}  # Old models list them among the inputs.
    return [value for value in graph.input if value.name not in weights] or [graph.input[0]]


def shape_of(value_type: Any) -> Shape | None:
    """The sizes of a tensor, or None if not even the number of its axes is known."""
    if not value_type.tensor_type.HasField("shape"):
        return None
    return [size.dim_value if size.dim_value > 0 else None for size in value_type.tensor_type.shape.dim]


def set_shape(graph: Any, value: Any, shape: Shape) -> None:
    """Give an input other sizes. Those that are None stay as they are."""
    declared = value.type.tensor_type
    if not declared.HasField("shape"):
        for _ in shape:
            declared.shape.dim.add()
    if len(declared.shape.dim) != len(shape):
        raise PoolError(
            f"--shape is {show_shape(shape)}, but the input {value.name} has {len(declared.shape.dim)} axes"
        )
    for dimension, size in zip(declared.shape.dim, shape, strict=True):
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


def attributes_of(node: Any) -> Attributes:
    return {attribute.name: library().helper.get_attribute_value(attribute) for attribute in node.attribute}


def as_text(name: str | bytes) -> str:
    """Protobuf gives a name as bytes if it is no UTF-8."""
    return name.decode(errors="backslashreplace") if isinstance(name, bytes) else name


def numbers_of(constant: Any) -> Any:
    """The flat list of a constant, which is a tensor or a list, or None if it is not known."""
    if constant is None or isinstance(constant, list):
        return constant
    return library().numpy_helper.to_array(constant).ravel().tolist()


def _as_padding(attributes: Attributes) -> Attributes:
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


def _without_ceil_mode(model: Any) -> dict[str, Attributes]:
    """Replace ceil mode by padding that gives the same size, and return the old attributes by each node's result.

    Runtimes drop a last window that starts in the padding, but before opset 22 onnx's inference keeps it.
    """
    originals = {}
    for node in _all_nodes(model.graph):
        attributes = attributes_of(node) if node.op_type.endswith("Pool") else {}
        if attributes.get("ceil_mode") and attributes.get("kernel_shape"):
            originals[node.output[0]] = attributes
            del node.attribute[:]
            node.attribute.extend(library().helper.make_attribute(*pair) for pair in _as_padding(attributes).items())
    if originals:
        _forget_shapes(model.graph)
    return originals


def load(path: Path) -> Any:
    with path.open("rb") as file:
        if file.read(8)[4:] == b"TFL3":
            raise PoolError(
                "the file is a TFLite model, and poolcli reads only ONNX",
                "convert it with tf2onnx, or give one layer with --like tflite",
            )
    onnx = library()
    from google.protobuf.message import DecodeError

    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except DecodeError:
        model = None
    if model is None or not model.graph.input:
        raise PoolError("the file is no ONNX model, or it is truncated or damaged")
    return model


def prepared(model: Any, folder: Path) -> tuple[Any, dict[str, Attributes]]:
    """The model without weights, functions and ceil mode, and the attributes of the nodes that had ceil mode."""
    _set_weights_aside(model, folder)
    _prepare_functions(model)
    if model.functions:
        model = library().inliner.inline_local_functions(model)
    return model, _without_ceil_mode(model)


@contextmanager
def damage_as_errors() -> Iterator[None]:
    """A model can hold anything, so whatever goes wrong in reading it is said of the model."""
    onnx = library()
    try:
        yield
    except (RuntimeError, onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
        raise PoolError(f"the model's shapes cannot be inferred: {error}") from None
    except (ValueError, TypeError, LookupError, ArithmeticError, AttributeError) as error:
        raise error if isinstance(error, PoolError) else PoolError(f"the model is damaged: {error}") from None
