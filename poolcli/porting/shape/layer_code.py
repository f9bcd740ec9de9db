"""Layers as torch prints them, or as torch or Keras code has them. The text is parsed, and never run."""

import ast
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ...base.errors import UsageError, suggestion
from ...base.notation import choice, integer, sizes

CONV = "conv"  # It stands where a pooling layer has the name of its operation.

# The name of a layer's class, whose stem is such as MaxPool. Keras ends it in D, and torch in d.
_NAME = re.compile(r"(?P<stem>[A-Za-z]+?)(?:ing)?(?P<rank>[123])(?P<framework>[dD])")
_CALL = re.compile(r"(?:^|[\s.(=])[A-Z]\w*\(|\.\w+\(")
_PRINTED_NAME = re.compile(r"^\s*\(\w+\):", re.MULTILINE)
_HARMLESS_FUNCTION = re.compile(
    r"add|append|to|cuda|cpu|eval|train|float|half|double|bfloat16|contiguous"
    r"|(leaky_)?relu6?_?|[gs]?elu|silu|mish|hardswish|sigmoid|tanh|dropout"
)
# What may stand around a layer. A loop, a slice or a sum could change the shape, or the number of layers.
_PLAIN_CODE = (ast.Module, ast.Expr, ast.Assign, ast.AnnAssign, ast.Return, ast.Call, ast.keyword, ast.Attribute)
_PLAIN_VALUES = (ast.Name, ast.Constant, ast.Tuple, ast.expr_context)
_DEEPEST = 100
# These work on each cell by itself, so they change neither the shape nor the receptive field.
_CELL_BY_CELL = re.compile(
    r"(Leaky|P)?ReLU6?|[GS]?ELU|SiLU|Mish|Hardswish|Sigmoid|Tanh|Activation|Identity"
    r"|(Spatial)?Dropout([123][dD])?|BatchNorm([123]d|alization)"
)

# The arguments of each layer, in the order in which they can be given without their names.
_KERAS_POOL = "pool_size strides padding data_format name"
_KERAS_GLOBAL = "data_format keepdims"
_TORCH = {
    "MaxPool": "kernel_size stride padding dilation return_indices ceil_mode",
    "AvgPool": "kernel_size stride padding ceil_mode count_include_pad divisor_override",
    "LPPool": "norm_type kernel_size stride ceil_mode",
    "AdaptiveMaxPool": "output_size return_indices",
    "AdaptiveAvgPool": "output_size",
    "Conv": "in_channels out_channels kernel_size stride padding dilation groups bias padding_mode device dtype",
}
_KERAS = {
    **dict.fromkeys(("MaxPool", "AvgPool", "AveragePool"), _KERAS_POOL),
    **dict.fromkeys(("GlobalMaxPool", "GlobalAvgPool", "GlobalAveragePool"), _KERAS_GLOBAL),
    **dict.fromkeys(("Conv", "Convolution"), "filters kernel_size strides padding data_format dilation_rate groups"),
    "SeparableConv": "filters kernel_size strides padding data_format dilation_rate depth_multiplier",
    "DepthwiseConv": "kernel_size strides padding depth_multiplier data_format dilation_rate",
}
_KERAS_WITHOUT_EFFECT = re.compile(
    r"name|dtype|trainable|activation|use_bias|(batch_)?input_shape|\w+_(initializer|regularizer|constraint)"
)


class CodedLayer(NamedTuple):
    op_name: str  # CONV, or the name of an operation.
    framework: str
    rank: int
    channels_first: bool
    given: dict[str, object]  # As `Settings.parse` takes them.
    in_channels: int | None = None
    channels: int | None = None
    multiplier: int = 1  # Of the channels.
    drops_axes: bool = False


class _Arguments:
    def __init__(self, layer: str, call: ast.Call, names: Sequence[str], is_keras: bool) -> None:
        if len(call.args) > len(names):
            raise UsageError(f"{layer} is given more than {len(names)} arguments without names", "name the rest")
        self._layer = layer
        self._nodes = dict(zip(names, call.args, strict=False))
        starred = [node for node in call.args if isinstance(node, ast.Starred)]
        if starred:
            raise UsageError(f"the arguments in {ast.unparse(starred[0])} are not known", "write them out")
        for keyword in call.keywords:
            name = keyword.arg or ast.unparse(keyword)
            if name in self._nodes:
                raise UsageError(f"{layer} is given {name} twice")
            if name not in names and not (is_keras and _KERAS_WITHOUT_EFFECT.fullmatch(name)):
                raise UsageError(f"the argument {name} of {layer} is not known", suggestion(name, names))
            self._nodes[name] = keyword.value

    def get(self, name: str, default: object = None) -> Any:
        if name not in self._nodes:
            return default
        if name == "padding" and getattr(self._nodes[name], "id", None) in ("same", "valid"):  # So torch prints them.
            return ast.unparse(self._nodes[name])
        try:
            value = ast.literal_eval(self._nodes[name])
        except (ValueError, TypeError):
            text = ast.unparse(self._nodes[name])
            raise UsageError(f"the value of {name}, {text}, is not known", "write it as a number") from None
        return default if value is None else value

    def needed(self, name: str) -> Any:
        value = self.get(name)
        if value is None:
            raise UsageError(f"{self._layer} needs {name}")
        return value


def is_code(text: str) -> bool:
    return bool(_CALL.search(text))


def _parsed(text: str) -> ast.Module:
    try:
        tree = ast.parse(_PRINTED_NAME.sub("", text).strip())
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise UsageError(
            "this is not a whole call", "paste one layer or a Sequential, with its closing bracket"
        ) from None
    level: list[ast.AST] = [tree]
    for _ in range(_DEEPEST):
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    if level:
        raise UsageError(f"this code nests more than {_DEEPEST} levels deep", "paste only the layer")
    return tree


def _around_layers(node: ast.AST) -> Iterator[ast.AST]:
    """All of some code but the arguments of its layers."""
    yield node
    is_layer = isinstance(node, ast.Call) and _called(node)[:1].isupper() and _called(node) != "Sequential"
    for child in [node.func] if isinstance(node, ast.Call) and is_layer else ast.iter_child_nodes(node):
        yield from _around_layers(child)


def _called(call: ast.Call) -> str:
    return str(getattr(call.func, "attr", None) or getattr(call.func, "id", ""))


def _require_plain(tree: ast.AST) -> None:
    for node in _around_layers(tree):
        if not isinstance(node, _PLAIN_CODE + _PLAIN_VALUES):
            raise UsageError(
                f"the effect of {ast.unparse(node)[:60]} is not known", "write each layer out, in a --layer of its own"
            )


def _calls(tree: ast.AST) -> list[tuple[str, ast.Call]]:
    """Each call with the name of what it calls, the outermost first."""
    calls = [node for node in _around_layers(tree) if isinstance(node, ast.Call)]
    return [(_called(call), call) for call in calls if _called(call)]


def _layer_call(text: str) -> tuple[str, ast.Call]:
    """The one layer in a line such as `x = layers.MaxPooling2D(2)(x)` or `(pool): MaxPool2d(2)`."""
    tree = _parsed(text)
    calls = _calls(tree)
    classes = [(name, node) for name, node in calls if name[0].isupper() and not _CELL_BY_CELL.fullmatch(name)]
    functions = [
        name for name, _ in calls if not classes or not (name[0].isupper() or _HARMLESS_FUNCTION.fullmatch(name))
    ]
    if functions:
        raise UsageError(f"{functions[0]} is a function, and not a layer", "write it as in 'MaxPool2d(2)' or 'max k=2'")
    _require_plain(tree)
    layers = [(name, node) for name, node in classes if not _NAME.fullmatch(name)][:1] or classes
    if len(layers) != 1:
        raise UsageError("this is not one layer", "give each layer its own --layer, as in --layer 'MaxPool2d(2)'")
    return layers[0]


def _printed_layers(text: str) -> list[str]:
    """The lines of a printed Sequential that each hold a layer."""
    lines = [_PRINTED_NAME.sub("", line).strip() for line in text.splitlines()]
    for line in lines:
        if line.endswith("(") and line != "Sequential(":
            raise UsageError(
                f"a {line[:-1]} need not run its layers in the order in which they are printed",
                "paste the layers that it runs, in their order",
            )
    return [line for line in lines if line not in ("", "Sequential(", ")")]


def layers_in(text: str) -> list[str]:
    """The layers that matter in a Sequential, as it is printed or written. Any other text is one layer."""
    if _PRINTED_NAME.search(text) and len(text.strip().splitlines()) > 1:
        return [layer for line in _printed_layers(text) for layer in layers_in(line)]
    tree = _parsed(text)
    calls = [(name, node) for name, node in _calls(tree) if name != "add"]  # As in Keras's model.add(layer).
    classes = [(name, node) for name, node in calls if name[0].isupper()]
    if classes and classes[0][0] == "Sequential" and classes[0][1].args and len(tree.body) == 1:
        members = classes[0][1].args
        if isinstance(members[0], ast.Call) and _called(members[0]) == "OrderedDict":
            members = _ordered(members[0])
        elif isinstance(members[0], ast.List):
            members = members[0].elts
        return [layer for member in members for layer in layers_in(ast.unparse(member))]
    if calls and all(_CELL_BY_CELL.fullmatch(name) for name, _ in calls):
        _require_plain(tree)
        return []
    return [text]


def _ordered(call: ast.Call) -> list[ast.expr]:
    """The layers of an OrderedDict, or the call itself if it is not written out."""
    pairs = call.args[0].elts if call.args and isinstance(call.args[0], ast.List) else call.args
    if all(isinstance(pair, ast.Tuple) and len(pair.elts) == 2 for pair in pairs):
        layers = [pair.elts[1] for pair in pairs if isinstance(pair, ast.Tuple)]
        return layers + [keyword.value for keyword in call.keywords]
    return [call]


def parse(text: str) -> CodedLayer:
    name, call = _layer_call(text)
    parts = _NAME.fullmatch(name)
    is_keras = bool(parts and parts["framework"] == "D")
    known = _KERAS if is_keras else _TORCH
    if not parts or parts["stem"] not in known:
        raise UsageError(
            f"{name} is not a pooling or convolution layer that poolcli knows",
            "leave it out if it keeps the shape; if not, end the chain before it and start a new one after it",
        )
    stem = parts["stem"]
    rank = int(parts["rank"])
    arguments = _Arguments(name, call, known[stem].split(), is_keras)
    return _from_keras(stem, rank, arguments) if is_keras else _from_torch(stem, rank, arguments)


def _operation(stem: str) -> str:
    names = {"Conv": CONV, "Max": "max", "LP": "lp", "Av": "avg"}
    return next(name for word, name in names.items() if word in stem)


def _per_axis(name: str, value: Any, rank: int) -> tuple[int, ...]:
    values = sizes(name, value)
    if len(values) not in (1, rank):
        raise UsageError(f"{name} has {len(values)} values, but the layer has {rank} axes")
    return values * (rank // len(values))


def _require_unit_stride(stride: Any, why: str) -> None:
    if max(sizes("the stride", stride)) > 1:
        raise UsageError(f"{why} needs a stride of 1")


def _from_torch(stem: str, rank: int, arguments: _Arguments) -> CodedLayer:
    layer = CodedLayer(_operation(stem), "torch", rank, channels_first=True, given={})
    if stem.startswith("Adaptive"):
        size = arguments.needed("output_size")
        if isinstance(size, tuple | list) and None in size and len(size) == rank:  # None keeps an axis as it is.
            axes = "".join(axis for axis, n in zip("DHW"[-rank:], size, strict=True) if n is not None)
            return layer._replace(given={"size": [n for n in size if n is not None], "axes": axes})
        return layer._replace(given={"size": _per_axis("output_size", size, rank)})
    given: dict[str, object] = {
        "kernel": _per_axis("kernel_size", arguments.needed("kernel_size"), rank),
        "stride": arguments.get("stride"),
        "padding": arguments.get("padding"),
        "dilation": arguments.get("dilation"),
        "ceil": arguments.get("ceil_mode"),
    }
    if stem != "Conv":
        given["pad_mode"] = None if arguments.get("count_include_pad", True) else "ignore"
        return layer._replace(given=given)
    if given["padding"] == "same":
        _require_unit_stride(given["stride"] or 1, "in torch, padding='same'")
    in_channels = integer("in_channels", arguments.needed("in_channels"), least=1)
    out_channels = integer("out_channels", arguments.needed("out_channels"), least=1)
    return layer._replace(given=given, in_channels=in_channels, channels=out_channels)


def _from_keras(stem: str, rank: int, arguments: _Arguments) -> CodedLayer:
    order = choice("data_format", arguments.get("data_format", "channels_last"), ("channels-last", "channels-first"))
    layer = CodedLayer(_operation(stem), "keras", rank, channels_first=order == "channels-first", given={})
    if stem.startswith("Global"):
        return layer._replace(given={"size": (1,) * rank}, drops_axes=not arguments.get("keepdims"))
    is_convolution = "Conv" in stem
    paddings = ("valid", "same", "causal") if is_convolution and rank == 1 else ("valid", "same")
    padding = choice("padding", arguments.get("padding", "valid"), paddings)
    stride = arguments.get("strides")
    if not is_convolution:
        kernel = _per_axis("pool_size", arguments.get("pool_size", 2), rank)
        return layer._replace(given={"kernel": kernel, "stride": stride, "padding": padding})
    kernel = _per_axis("kernel_size", arguments.needed("kernel_size"), rank)
    dilation = _per_axis("dilation_rate", arguments.get("dilation_rate", 1), rank)
    if max(dilation) > 1:
        _require_unit_stride(stride or 1, "in Keras, a dilation_rate above 1")
    pads = [(dilation[0] * (kernel[0] - 1), 0)] if padding == "causal" else padding
    layer = layer._replace(given={"kernel": kernel, "stride": stride, "padding": pads, "dilation": dilation})
    if stem == "DepthwiseConv":
        return layer._replace(multiplier=integer("depth_multiplier", arguments.get("depth_multiplier", 1), least=1))
    return layer._replace(channels=integer("filters", arguments.needed("filters"), least=1))
