"""The peers' calls. Each gives a function of no arguments whose result has poolcli's layout."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import openvino
import torch
import torchvision
from onnx import helper

from .measure import THREADS

sys.path.append(str(Path(__file__).parents[1] / "tests/conformance/record"))  # It builds LiteRT's models.

Call = Callable[[], np.ndarray]
torch.set_num_threads(THREADS)


def _model(nodes: list, feeds: dict[str, np.ndarray]) -> bytes:
    inputs = [
        helper.make_tensor_value_info(k, helper.np_dtype_to_tensor_dtype(v.dtype), v.shape) for k, v in feeds.items()
    ]
    graph = helper.make_graph(nodes, "peer", inputs, [helper.make_empty_tensor_value_info("y")])
    # From opset 19 on, ONNX Runtime averages in one and three dimensions by a far slower kernel.
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9).SerializeToString()


def _session(nodes: list, feeds: dict[str, np.ndarray]) -> Call:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    session = onnxruntime.InferenceSession(_model(nodes, feeds), options)
    return lambda: session.run(None, feeds)[0]


def _openvino(nodes: list, x: np.ndarray) -> Call:
    core, settings = openvino.Core(), {"INFERENCE_NUM_THREADS": THREADS, "INFERENCE_PRECISION_HINT": "f32"}
    request = core.compile_model(core.read_model(_model(nodes, {"x": x})), "CPU", settings).create_infer_request()
    return lambda: request.infer([x], share_inputs=True, share_outputs=True)[0]


def litert(x: np.ndarray, op: str, k: int, s: int) -> Call:
    """With `same` padding. It runs XNNPACK where that has the kernel."""
    from record_tflite import OpResolverType, interpreter

    made = interpreter(op, x, (k, k), (s, s), "same", kernels=OpResolverType.AUTO, threads=THREADS)
    result = made.tensor(1)()  # A view of the memory that it keeps.
    made._safe_to_run = lambda: True
    return lambda: made.invoke() or result


def runtime_peers(x: np.ndarray, kind: str, channels_last: bool, **attributes: object) -> dict[str, Call]:
    nodes = [helper.make_node(kind, ["x"], ["y"], **attributes)]
    if channels_last:
        nodes = [
            helper.make_node("Transpose", ["x"], ["a"], perm=[0, 3, 1, 2]),
            helper.make_node(kind, ["a"], ["b"], **attributes),
            helper.make_node("Transpose", ["b"], ["y"], perm=[0, 2, 3, 1]),
        ]
    return {"ONNX Runtime": _session(nodes, {"x": x}), "OpenVINO": _openvino(nodes, x)}


def window_peers(
    x: np.ndarray, op: str, k: int, s: int, p: int, channels_last: bool, ceil: bool = False
) -> dict[str, Call]:
    rank = x.ndim - 2
    attributes = {"kernel_shape": [k] * rank, "strides": [s] * rank, "pads": [p] * 2 * rank, "ceil_mode": int(ceil)}
    kind, attributes = (
        ("MaxPool", attributes) if op == "max" else ("AveragePool", attributes | {"count_include_pad": 1})
    )
    function = partial(
        getattr(torch.nn.functional, f"{op}_pool{rank}d"), kernel_size=k, stride=s, padding=p, ceil_mode=ceil
    )
    ort, tensor = runtime_peers(x, kind, channels_last, **attributes)["ONNX Runtime"], torch.from_numpy(x)
    if not channels_last:
        return {"ONNX Runtime": ort, "PyTorch": lambda: function(tensor).numpy()}
    return {"ONNX Runtime": ort, "PyTorch": lambda: function(tensor.permute(0, 3, 1, 2)).permute(0, 2, 3, 1).numpy()}


def adaptive_peers(x: np.ndarray, op: str, size: int) -> dict[str, Call]:
    """ONNX has only the global layers."""
    function, tensor = getattr(torch.nn.functional, f"adaptive_{op}_pool{x.ndim - 2}d"), torch.from_numpy(x)
    peers = {"PyTorch": lambda: function(tensor, size).numpy()}
    if size == 1:
        kind = "GlobalMaxPool" if op == "max" else "GlobalAveragePool"
        peers["ONNX Runtime"] = _session([helper.make_node(kind, ["x"], ["y"])], {"x": x})
    return peers


def roi_peers(x: np.ndarray, boxes: np.ndarray, ratio: int, order: tuple[int, ...]) -> dict[str, Call]:
    """Both get NCHW, which they prefer. Their result is only viewed in `order`."""
    attributes = {"output_height": 7, "output_width": 7, "sampling_ratio": ratio}
    feeds = {"x": x, "boxes": boxes[:, 1:].copy(), "items": boxes[:, 0].astype(np.int64)}
    ort = _session([helper.make_node("RoiAlign", list(feeds), ["y"], **attributes)], feeds)
    tensors = torch.from_numpy(x), torch.from_numpy(boxes)
    return {
        "ONNX Runtime": lambda: ort().transpose(order),
        "torchvision": lambda: torchvision.ops.roi_align(*tensors, 7, 1.0, ratio, True).numpy().transpose(order),
    }
