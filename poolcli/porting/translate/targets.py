"""Writing the steps of a layer as code for another framework."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from enum import Enum, auto
from typing import Any, ClassVar

from ...base.errors import UsageError, listed
from ...base.notation import Pads, choice
from ...planning.frameworks.dialects import ALIASES, DIALECTS
from ...planning.operations import AVG, LP, MAX, SUM, Operation, Zeros
from ...planning.settings import Settings

_LOWEST = "-3.4028234663852886e38"
_AUTO_PADS = {"same": '"SAME_UPPER"', "same-lower": '"SAME_LOWER"'}


class Fill(Enum):
    """What a step of padding puts around an array."""

    ZERO = auto()
    ONE = auto()
    LOWEST = auto()  # A value that never wins a max.


def _values(values: Sequence[int]) -> str:
    return str(values[0]) if len(set(values)) == 1 else str(tuple(values))


def _divides_with(settings: Settings, pad_mode: str) -> bool:
    """Whether the call has a divisor, and asks for this rule for its padding."""
    return settings.op.zeros is Zeros.DILUTE and settings.pad_mode == pad_mode


def _skips_cells(settings: Settings) -> bool:
    return any(step > side for step, side in zip(settings.stride or (), settings.kernel or (), strict=True))


def _is_dilated(settings: Settings) -> bool:
    return max(settings.dilation or (1,)) > 1


def _norm(settings: Settings) -> float | None:
    return (settings.norm or 2) if "norm" in settings.op.own_flags else None


class Target(ABC):
    """Each step takes the name of a value, adds its code, and gives the name of its result."""

    imports: ClassVar[str]
    channels_first: ClassVar[bool] = True
    # Whether max keeps -inf, where others give the lowest finite value.
    keeps_infinity: ClassVar[bool] = False
    has_infinity: ClassVar[bool] = True  # Whether a constant can be infinite.

    def __init__(self, rank: int) -> None:
        self.rank = rank
        self.axes = [axis + 1 + self.channels_first for axis in range(rank)]
        self.lines: list[str] = []

    def trusts(self, settings: Settings) -> bool:
        """Whether the framework gets a call right that it has."""
        return True

    @abstractmethod
    def call(self, x: str, settings: Settings, to: str) -> str:
        """The framework's own pooling. Without padding or ceil mode, any max and avg must work."""

    @abstractmethod
    def pad(self, x: str, pads: Pads, fill: Fill, to: str) -> str: ...

    @abstractmethod
    def apply(self, step: str, x: str, other: Any = None, to: str = "y") -> str:
        """An elementwise step.

        `neg`, `abs` and `ones` take no `other`. `mul` and `pow` take a number, `div` the name of a value, and `clamp`
        a pair of bounds. `floor` turns -inf into the lowest finite value, and `restore` turns that back.
        """

    @abstractmethod
    def reduce(self, op: Operation, x: str, axis: int | None = None, bins: Sequence[tuple[int, int]] = ()) -> str:
        """The max, mean or sum over all pooled axes, or over each bin of one."""

    def code(self) -> str:
        return "\n".join([self.imports, "", *self.lines, ""])


class _Python(Target):
    steps: ClassVar[dict[str, str]] = {"neg": "-{0}", "mul": "{0} * {1}", "div": "{0} / {1}", "pow": "{0} ** {1}"}

    def assign(self, to: str, expression: str) -> str:
        self.lines.append(f"{to} = {expression}")
        return to

    def apply(self, step: str, x: str, other: Any = None, to: str = "y") -> str:
        if step == "clamp":
            low, high = (bound if math.isfinite(bound) else f'float("{bound}")' for bound in other)
            return self.assign(to, self.steps["clamp" if other[1] < math.inf else "raise"].format(x, low, high))
        return self.assign(to, self.steps[step].format(x, other))


class Torch(_Python):
    imports = "import torch\nimport torch.nn.functional as F"
    keeps_infinity = True
    steps: ClassVar[dict[str, str]] = _Python.steps | {
        "abs": "{0}.abs()",
        "clamp": "{0}.clamp({1}, {2})",
        "raise": "{0}.clamp(min={1})",
        "ones": "torch.ones_like({0}[:1, :1])",
        "floor": "{0}.clamp(min=torch.finfo({0}.dtype).min)",
    }

    def trusts(self, settings: Settings) -> bool:
        if settings.size:
            return not (settings.divisor or _norm(settings))
        return not (settings.divisor and self.rank == 1)

    def call(self, x: str, settings: Settings, to: str) -> str:
        name = f"{settings.op}_pool{self.rank}d"
        if settings.size:
            return self.assign(to, f"F.adaptive_{name}({x}, {_values(settings.size)})")
        kernel = settings.kernel or ()
        stride = settings.stride or ()
        dilation = settings.dilation or (1,)
        if _is_dilated(settings) and not DIALECTS["torch"].has(settings.op, "dilation"):  # An average.
            for axis, side, step, gap in zip(self.axes, kernel, stride, dilation, strict=True):
                x = self.assign(to, f"{x}.unfold({axis}, {gap * (side - 1) + 1}, {step})[..., ::{gap}].mean(-1)")
            return x
        paddings = [before for before, _ in settings.padding] if isinstance(settings.padding, tuple) else None
        options = {
            "norm_type": _norm(settings),
            "kernel_size": _values(kernel),
            "stride": _values(stride),
            "padding": _values(paddings) if paddings else None,
            "dilation": _values(dilation) if _is_dilated(settings) else None,
            "ceil_mode": settings.ceil,
            "count_include_pad": "False" if _divides_with(settings, "ignore") else None,
            "divisor_override": settings.divisor,
        }
        arguments = ", ".join(f"{key}={value}" for key, value in options.items() if value)
        return self.assign(to, f"F.{name}({x}, {arguments})")

    def pad(self, x: str, pads: Pads, fill: Fill, to: str) -> str:
        sides = tuple(side for pair in reversed(pads) for side in pair)
        arguments = {Fill.ZERO: "", Fill.ONE: ", value=1.0", Fill.LOWEST: ', value=float("-inf")'}
        return self.assign(to, f"F.pad({x}, {sides}{arguments[fill]})")

    def reduce(self, op: Operation, x: str, axis: int | None = None, bins: Sequence[tuple[int, int]] = ()) -> str:
        method = {MAX: "amax", AVG: "mean", SUM: "sum"}[op]
        if axis is None:
            return self.assign("y", f"{x}.{method}({tuple(self.axes)}, keepdim=True)")
        return self.assign(
            "y", f"torch.stack([{x}[{':, ' * axis}a:b].{method}({axis}) for a, b in {list(bins)}], {axis})"
        )


class TensorFlow(_Python):
    imports = "import tensorflow as tf"
    channels_first = False
    steps: ClassVar[dict[str, str]] = _Python.steps | {
        "abs": "tf.abs({0})",
        "clamp": "tf.clip_by_value({0}, {1}, {2})",
        "raise": "tf.maximum({0}, {1})",
        "ones": "tf.ones_like({0}[:1, ..., :1])",
        "floor": "tf.maximum({0}, {0}.dtype.min)",
        "restore": 'tf.where({0} == {0}.dtype.min, tf.constant(float("-inf"), {0}.dtype), {0})',
    }

    def trusts(self, settings: Settings) -> bool:
        return not settings.size and not (self.rank == 3 and settings.padding == "same" and _skips_cells(settings))

    def call(self, x: str, settings: Settings, to: str) -> str:
        kernel = list(settings.kernel or ())
        stride = list(settings.stride or ())
        dilation = list(settings.dilation or ())
        if _is_dilated(settings):  # It dilates only at stride 1.
            picks = "".join(f", ::{s}" for s in stride)
            pooled = f'tf.nn.pool({x}, {kernel}, "{settings.op.name.upper()}", padding="VALID", dilations={dilation})'
            return self.assign(to, f"{pooled}[:{picks}]" if max(stride) > 1 else pooled)
        padding = settings.padding or "valid"
        spelled = f'"{padding.upper()}"' if isinstance(padding, str) else [[0, 0], *map(list, padding), [0, 0]]
        return self.assign(to, f"tf.nn.{settings.op}_pool({x}, ksize={kernel}, strides={stride}, padding={spelled})")

    def pad(self, x: str, pads: Pads, fill: Fill, to: str) -> str:
        arguments = {
            Fill.ZERO: "",
            Fill.ONE: ", constant_values=1",
            Fill.LOWEST: f", constant_values=tf.as_dtype({x}.dtype).min",
        }
        return self.assign(to, f"tf.pad({x}, {[[0, 0], *map(list, pads), [0, 0]]}{arguments[fill]})")

    def reduce(self, op: Operation, x: str, axis: int | None = None, bins: Sequence[tuple[int, int]] = ()) -> str:
        function = {MAX: "tf.reduce_max", AVG: "tf.reduce_mean", SUM: "tf.reduce_sum"}[op]
        if axis is None:
            return self.assign("y", f"{function}({x}, axis={self.axes}, keepdims=True)")
        return self.assign(
            "y", f"tf.stack([{function}({x}[{':, ' * axis}a:b], {axis}) for a, b in {list(bins)}], {axis})"
        )


def _pads_by_word(settings: Settings) -> bool:
    return not isinstance(settings.padding, tuple) and not _is_dilated(settings)


class TFLite(TensorFlow):
    """TensorFlow code that converts to TFLite's own operators."""

    has_infinity = False  # The converter makes it the nearest finite value.

    def trusts(self, settings: Settings) -> bool:
        return super().trusts(settings) and _pads_by_word(settings)

    def call(self, x: str, settings: Settings, to: str) -> str:
        if not _is_dilated(settings) and self.rank < 3:
            return super().call(x, settings, to)
        return _by_slices(self, x, settings, to, "tf.reduce_{}(tf.stack([{}]), 0)")


def _by_slices(target: _Python, x: str, settings: Settings, to: str, template: str) -> str:
    """Windows that the framework lacks, as shifted slices of a channels-last array, one axis at a time."""
    axes = zip(target.axes, settings.kernel or (), settings.stride or (), settings.dilation or (), strict=True)
    for axis, side, step, gap in axes:
        shifted = f"{x}[{':, ' * axis}tap : tap - {gap * (side - 1)} or None : {step}]"
        taps = f"{shifted} for tap in range(0, {gap * side}, {gap})"
        x = target.assign(to, template.format({MAX: "max", AVG: "mean"}[settings.op], taps))
    return x


class Keras(_Python):
    """Layers and `keras.ops`, which take a symbolic input too."""

    imports = "import keras"
    channels_first = False
    steps: ClassVar[dict[str, str]] = _Python.steps | {
        "abs": "keras.ops.abs({0})",
        "clamp": "keras.ops.clip({0}, {1}, {2})",
        "raise": "keras.ops.maximum({0}, {1})",
        "ones": "keras.ops.ones_like({0}[..., :1])",
        "floor": f"keras.ops.maximum({{0}}, {_LOWEST})",
        "restore": f'keras.ops.where({{0}} <= {_LOWEST}, float("-inf"), {{0}})',
    }

    def trusts(self, settings: Settings) -> bool:
        is_shifted = self.rank == 3 and settings.padding == "same" and _skips_cells(settings)
        return not (settings.size or is_shifted) and _pads_by_word(settings)

    def call(self, x: str, settings: Settings, to: str) -> str:
        if _is_dilated(settings):
            return _by_slices(self, x, settings, to, "keras.ops.{}(keras.ops.stack([{}]), 0)")
        layer = {MAX: "Max", AVG: "Average"}[settings.op] + f"Pooling{self.rank}D"
        padding = settings.padding or "valid"
        options = f'{_values(settings.kernel or ())}, strides={_values(settings.stride or ())}, padding="{padding}"'
        return self.assign(to, f"keras.layers.{layer}({options})({x})")

    def pad(self, x: str, pads: Pads, fill: Fill, to: str) -> str:
        arguments = {Fill.ZERO: "", Fill.ONE: ", constant_values=1", Fill.LOWEST: ', constant_values=float("-inf")'}
        return self.assign(to, f"keras.ops.pad({x}, {[[0, 0], *map(list, pads), [0, 0]]}{arguments[fill]})")

    def reduce(self, op: Operation, x: str, axis: int | None = None, bins: Sequence[tuple[int, int]] = ()) -> str:
        function = {MAX: "keras.ops.max", AVG: "keras.ops.mean", SUM: "keras.ops.sum"}[op]
        if axis is None:
            return self.assign("y", f"{function}({x}, axis={tuple(self.axes)}, keepdims=True)")
        return self.assign(
            "y", f"keras.ops.stack([{function}({x}[{':, ' * axis}a:b], {axis}) for a, b in {list(bins)}], {axis})"
        )


class Onnx(Target):
    """The code builds a `model` from the float32 input `x` to the output `y`."""

    imports = "from onnx import TensorProto, helper"

    def __init__(self, rank: int) -> None:
        super().__init__(rank)
        self._last = "x"

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        self._last = f"{operator.lower()}{len(self.lines)}"
        options = "".join(f", {key}={value}" for key, value in attributes.items() if value is not None)
        self.lines.append(
            f'    helper.make_node("{operator}", {list(inputs)}, ["{self._last}"]{options}),'.replace("'", '"')
        )
        return self._last

    def number(self, value: object) -> str:
        return self.node("Constant", value_float=value if isinstance(value, str) else float(str(value)))

    def integers(self, values: Sequence[int]) -> str:
        return self.node("Constant", value_ints=list(values))

    def trusts(self, settings: Settings) -> bool:
        """ONNX Runtime's automatic padding is wrong with dilation, or with a stride beyond the kernel."""
        return not (isinstance(settings.padding, str) and (_is_dilated(settings) or _skips_cells(settings)))

    def call(self, x: str, settings: Settings, to: str) -> str:
        operator = {MAX: "MaxPool", AVG: "AveragePool", LP: "LpPool"}[settings.op]
        norm = _norm(settings)
        power = int(norm) if norm else None
        if settings.size:
            return self.node(f"Global{operator}", x, p=power)
        padding = settings.padding
        return self.node(
            operator,
            x,
            kernel_shape=list(settings.kernel or ()),
            strides=list(settings.stride or ()),
            dilations=list(settings.dilation or ()) if _is_dilated(settings) else None,
            pads=[pair[side] for side in (0, 1) for pair in padding] if isinstance(padding, tuple) else None,
            auto_pad=_AUTO_PADS[padding] if isinstance(padding, str) else None,
            ceil_mode=1 if settings.ceil else None,
            count_include_pad=1 if _divides_with(settings, "zero") else None,
            p=power,
        )

    def pad(self, x: str, pads: Pads, fill: Fill, to: str) -> str:
        sides = self.integers([n for side in (0, 1) for n in (0, 0, *(pair[side] for pair in pads))])
        # ONNX Runtime folds a Pad of zeros into the pooling after it, which changes a max.
        values = {Fill.ZERO: "-0.0", Fill.ONE: "1", Fill.LOWEST: _LOWEST}
        return self.node("Pad", x, sides, self.number(values[fill]))

    def apply(self, step: str, x: str, other: Any = None, to: str = "y") -> str:
        if step == "ones":
            return self.node("Expand", self.number(1), self.node("Shape", x))
        if step == "clamp":
            return self.node(
                "Clip",
                x,
                *(self.number(bound if bound > -math.inf else _LOWEST) for bound in other if bound < math.inf),
            )
        if step == "floor":
            return self.node("Max", x, self.number(_LOWEST))
        if step == "restore":
            return self.node("Where", self.node("Equal", x, self.number(_LOWEST)), self.number('float("-inf")'), x)
        operands = [] if other is None else [other if step == "div" else self.number(other)]
        return self.node(step.title(), x, *operands)

    def reduce(self, op: Operation, x: str, axis: int | None = None, bins: Sequence[tuple[int, int]] = ()) -> str:
        operator = {MAX: "ReduceMax", AVG: "ReduceMean", SUM: "ReduceSum"}[op]
        axes = self.integers(self.axes if axis is None else [axis])
        if axis is None:
            return self.node(operator, x, axes)
        parts = [
            self.node(operator, self.node("Slice", x, self.integers([a]), self.integers([b]), axes), axes)
            for a, b in bins
        ]
        return self.node("Concat", *parts, axis=axis)

    def code(self) -> str:
        nodes = [line.replace(f'"{self._last}"', '"y"') for line in self.lines]
        return "\n".join(
            [
                *(self.imports, "", "nodes = [", *nodes, "]"),
                f"shape = {[None] * (self.rank + 2)}",
                'x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name in "xy")',
                'graph = helper.make_graph(nodes, "pooling", [x], [y])',
                'model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9)',
                "",
            ]
        )


TARGETS: dict[str, type[Target]] = {
    "torch": Torch,
    "tensorflow": TensorFlow,
    "keras": Keras,
    "tflite": TFLite,
    "onnx": Onnx,
}


def target_named(name: object) -> str:
    if not name:
        raise UsageError("translate needs --to", f"choose {listed(TARGETS)}")
    return choice("--to", name, tuple(TARGETS), ALIASES)
