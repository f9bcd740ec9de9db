"""Record Modular MAX on the CPU. Needs: max, numpy. Compiling takes a few minutes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import version
from typing import Any

import numpy as np
from max.driver import CPU
from max.dtype import DType
from max.engine import InferenceSession
from max.graph import DeviceRef, Graph, TensorType, ops

from common import FINITE, FLOATS, INTEGERS, Array, Call, Result, Suite, given, main, row

SOURCE = f"max {version('max')} graph.ops"


def name(call: Call) -> str:
    return "roi_align" if call.op == "roi" else f"{call.op}_pool2d"


def operands(call: Call) -> list[Array]:
    x = np.ascontiguousarray(np.moveaxis(call.x, 1, -1))
    return [x] if call.boxes is None else [x, call.boxes]


def node(call: Call, values: Sequence[Any]) -> Any:
    if call.op == "roi":
        assert call.size is not None
        options = given(
            spatial_scale=call.spatial_scale,
            sampling_ratio=call.sampling_ratio,
            aligned=call.aligned,
            mode=call.reduce and call.reduce.upper(),
        )
        return ops.roi_align(*values, *call.size, **options)
    options = given(
        stride=call.stride,
        dilation=call.dilation,
        padding=tuple(a for a, _ in call.padding) if isinstance(call.padding, tuple) else call.padding,
        ceil_mode=call.ceil or None,
        count_boundary=call.pad_mode and call.pad_mode == "zero",
        divisor_override=call.divisor,
        return_indices=call.indices or None,
    )
    return getattr(ops, name(call))(*values, call.kernel, **options)


def build(calls: Sequence[Call]) -> Graph:
    arrays = [array for call in calls for array in operands(call)]
    types = [TensorType(DType.from_numpy(a.dtype), a.shape, DeviceRef.CPU()) for a in arrays]
    with Graph("pooling", input_types=types) as graph:
        inputs = iter(graph.inputs)
        graph.output(*[node(call, [next(inputs) for _ in operands(call)]) for call in calls])
    return graph


def run_all(calls: Sequence[Call]) -> list[Array]:
    """Run every call in one graph, because each graph costs a compilation."""
    model = InferenceSession(devices=[CPU()]).load(build(calls))
    outputs = model.execute(*[array for call in calls for array in operands(call)])
    return [np.moveaxis(output.to_numpy(), -1, 1).copy() for output in outputs]


def draw(s: Suite) -> list[Call]:
    calls = [
        Call("max", row([1, 2, 3, 4, 5]), (1, 2), (2, 2), padding=((0, 0), (1, 1)), ceil=True),
        Call("avg", row([1, 2, 3]), (1, 2), (2, 2), ceil=True),
        Call("avg", row([1, 2, -1, -2], "int32"), (1, 2), (2, 2)),
    ]
    for _ in range(26):
        dtype = s.pick(*FLOATS, *INTEGERS)
        padding = s.pick(None, "half", "half", "wide")
        calls.append(s.window("max", 2, dtype, s.pick(*FINITE, "nan", "inf"), padding=padding, dilate=0.3, ceil=0.4))
    for _ in range(20):
        padding = s.pick(None, "half", "half", "wide")
        call = s.window("avg", 2, s.pick(*FLOATS), s.pick(*FINITE, "nan"), padding=padding, dilate=0.3, ceil=0.4)
        calls.append(replace(call, pad_mode=s.pick(None, None, "zero")))
    for _ in range(5):
        # The divisor without padding is only right for windows such as these.
        k = s.pick(2, 3)
        call = Call("avg", s.data(s.ints(2, 4, 9)), (k, k), padding=((1, 1), (1, 1)))
        calls.append(replace(call, pad_mode="ignore"))
    for reduce in (None, "avg", "max", "max") * 8:
        dtype = s.pick("float32", "float32", "float32", "float64")
        calls.append(s.roi(dtype, s.pick("normal", "positive", "negative"), reduce=reduce, aligned=s.pick(None, True)))
    return calls


def modular(seed: int) -> Suite:
    s = Suite("modular", "modular", seed)
    calls = draw(s)
    for call, y in zip(calls, run_all(calls), strict=False):
        # float16 sums stay in float16, and box arithmetic is float32 for any input.
        tolerance = 5e-5 if call.op == "roi" else 2e-2 if y.dtype == np.float16 else None
        s.add(call, Result(f"{SOURCE}.{name(call)}", y, tolerance=tolerance))
    x = s.data((5, 5))
    for call, message in [
        (Call("max", x, (6, 6)), "must be positive"),
        (Call("avg", x, (2, 3), dilation=(3, 3)), "must be positive"),
        (Call("max", s.data((5,)), (2,)), "rank"),
        (Call("avg", s.data((3, 3, 3)), (2, 2, 2)), "rank"),
        (Call("max", x, (2, 2), indices=True), "unexpected keyword"),
        (Call("avg", x, (2, 2), divisor=3), "unexpected keyword"),
    ]:
        s.refuse(lambda call: build([call]), call, f"{SOURCE}.{name(call)}", message)
    return s


if __name__ == "__main__":
    main(modular)
