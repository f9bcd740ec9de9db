"""Record ONNX Runtime, with the ONNX reference evaluator where the runtime has a gap.

Needs: onnx, onnxruntime, numpy.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper
from onnx.reference import ReferenceEvaluator

from common import FINITE, FLOATS, Array, Call, Result, Suite, given, main, row

OPSET = 19  # The runtime has no CPU kernel for RoiAlign, MaxRoiPool or GlobalLpPool at opset 22.
RUNTIME = f"onnxruntime {onnxruntime.__version__}"
AUTO_PAD = {"valid": "VALID", "same": "SAME_UPPER", "same-lower": "SAME_LOWER"}
COORDINATES = {True: "half_pixel", False: "output_half_pixel", None: None}


def name(call: Call) -> str:
    if call.op == "roi":
        return "MaxRoiPool" if call.method == "pool" else "RoiAlign"
    return "Global" * call.whole + {"max": "MaxPool", "avg": "AveragePool", "lp": "LpPool"}[call.op]


def model(call: Call) -> tuple[onnx.ModelProto, dict[str, Array]]:
    feeds = {"x": call.x}
    attributes: dict[str, Any] = given(spatial_scale=call.spatial_scale)
    if call.boxes is not None and call.method == "pool":
        feeds["boxes"] = call.boxes
        attributes["pooled_shape"] = call.size
    elif call.boxes is not None and call.size:
        feeds |= {"boxes": call.boxes[:, 1:].copy(), "items": call.boxes[:, 0].astype(np.int64)}
        attributes |= given(
            output_height=call.size[0],
            output_width=call.size[1],
            sampling_ratio=call.sampling_ratio,
            mode=call.reduce,
            coordinate_transformation_mode=COORDINATES[call.aligned],
        )
    else:
        attributes |= given(
            kernel_shape=call.kernel,
            strides=call.stride,
            dilations=call.dilation,
            pads=[n for side in zip(*call.padding, strict=False) for n in side]
            if isinstance(call.padding, tuple)
            else None,
            auto_pad=AUTO_PAD[call.padding] if isinstance(call.padding, str) else None,
            ceil_mode=1 if call.ceil else None,
            count_include_pad=call.pad_mode and int(call.pad_mode == "zero"),
            divisor=call.divisor,
            p=call.norm,
        )
    outputs = ["y", "indices"][: 1 + call.indices]
    graph = helper.make_graph(
        [helper.make_node(name(call), list(feeds), outputs, **attributes)],
        "pooling",
        [helper.make_tensor_value_info(k, helper.np_dtype_to_tensor_dtype(v.dtype), v.shape) for k, v in feeds.items()],
        [helper.make_empty_tensor_value_info(output) for output in outputs],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=9), feeds


def run(call: Call) -> Result:
    proto, feeds = model(call)
    session = onnxruntime.InferenceSession(proto.SerializeToString(), providers=["CPUExecutionProvider"])
    return Result(f"{RUNTIME} {name(call)}", *session.run(None, feeds))


def reference(call: Call) -> Result:
    proto, feeds = model(call)
    return Result(f"onnx {onnx.__version__} reference {name(call)}", *ReferenceEvaluator(proto).run(None, feeds))


def windowed(s: Suite, op: str, dtype: str, kind: str, pad: str | None, default_stride: float = 0.2) -> Call:
    """Draw a call, avoiding the runtime's bugs and the windows that hold only padding."""
    while True:
        extra = 0.0 if pad in AUTO_PAD else 0.35
        call = s.window(op, s.rank(), dtype, kind, padding=pad, dilate=extra, ceil=extra, default_stride=default_stride)
        assert call.kernel is not None
        if pad in ("same", "same-lower") and any(a > b for a, b in zip(call.stride or (), call.kernel, strict=False)):
            continue
        if not replace(call, ceil=False).has_empty_window():
            return call


def roi_align(s: Suite, reduce: str | None) -> Call:
    aligned = s.pick(None, None, True, False, False)
    while True:
        call = s.roi(kind=s.pick("normal", "positive", "negative"), reduce=reduce, aligned=aligned)
        if aligned is False or not call.has_negative_grid():
            return call


def like_onnx(seed: int) -> Suite:
    s = Suite("onnx", "onnx", seed)
    pads = (None, "valid", "same", "same-lower", "half", "uneven", "uneven", "uneven")
    calls = [
        Call("max", row([1, 2, 3, 4, 5]), (1, 2), (2, 2), padding=((0, 0), (1, 1)), ceil=True),
        Call("avg", row([1, 2, 3, 4, 5]), (1, 4), (3, 3), ceil=True, pad_mode="zero"),
        Call("lp", row([-1, -2, 1, -3, 3]), (1, 2), (2, 2), norm=3, ceil=True),
    ]
    for pad in pads * 5:
        call = windowed(s, "max", s.pick(*FLOATS, "uint8", "int8"), s.pick(*FINITE), pad)
        calls.append(replace(call, indices=s.chance(0.45)))
    for pad in pads * 4:
        call = windowed(s, "avg", s.pick("float32", "float32", "float16"), s.pick(*FINITE, "nan"), pad)
        calls.append(replace(call, pad_mode=s.pick(None, None, "zero", "zero", "ignore")))
    calls += [replace(windowed(s, "lp", "float32", "normal", pad), norm=s.pick(None, 1, 2, 3)) for pad in pads]
    calls += [s.adaptive(op, kind=s.pick(*FINITE), whole=True) for op in ("max", "avg", "lp") * 2]
    calls += [roi_align(s, reduce) for reduce in (None, "avg", "max", "max") * 7]
    calls += [s.roi(kind=s.pick(*FINITE), method="pool") for _ in range(8)]
    for call in calls:
        s.record(run, call)
    for pad in ("same", "same-lower") * 3:
        # The runtime leaves dilation out of its SAME padding, and has no float64 average.
        call = s.window("avg", s.rank(), s.pick("float32", "float64"), padding=pad, dilate=1, default_stride=1)
        s.record(reference, replace(call, pad_mode=s.pick(None, "zero")))

    x = s.data((6, 6))
    for call, message in [
        (Call("max", x, (2, 2), padding=((2, 0), (0, 0))), "smaller than kernel"),
        (Call("avg", x, (3, 3), padding=((3, 3),) * 2), "smaller than kernel"),
        (Call("max", x, (2, 2), dilation=(2, 2), padding=((2, 2),) * 2), "smaller than kernel"),
        (Call("max", x, (9, 9)), "negative"),
        (Call("avg", x, (2, 2), divisor=3), "Unrecognized attribute"),
        (Call("lp", x, (2, 2), norm=1.5), "Mismatched attribute type"),
        (replace(s.roi(), boxes=np.array([[2, 0, 0, 1, 1]], np.float32)), "out of range"),
    ]:
        s.refuse(run, call, f"{RUNTIME} {name(call)}", message)
    return s


def default(seed: int) -> Suite:
    """Windows that neither torch nor TensorFlow can express."""
    s = Suite("default-onnx", None, seed)
    for op, pad in [(op, pad) for op in ("max", "avg") for pad in ("uneven", "uneven", "uneven", "same-lower")]:
        call = windowed(s, op, "float32", s.pick(*FINITE), pad, default_stride=0)
        if op == "avg" and pad == "uneven":
            result = run(replace(call, pad_mode="zero"))
            s.add(call, replace(result, source=f"{result.source} with count_include_pad=1"))
        else:
            s.record(run, call)
    s.record(run, replace(windowed(s, "avg", "float32", "normal", "same", default_stride=0), pad_mode="zero"))
    return s


if __name__ == "__main__":
    onnxruntime.set_default_logger_severity(4)
    main(like_onnx, default)
