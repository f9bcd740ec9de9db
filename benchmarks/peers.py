"""The peers' calls. Each gives a function of no arguments whose result has poolcli's layout."""

from collections.abc import Callable

import numpy as np
import onnxruntime
import torch
import torchvision
from onnx import helper

from .measure import THREADS

Call = Callable[[], np.ndarray]
torch.set_num_threads(THREADS)


def _session(nodes: list, feeds: dict[str, np.ndarray]) -> Call:
    inputs = [
        helper.make_tensor_value_info(k, helper.np_dtype_to_tensor_dtype(v.dtype), v.shape) for k, v in feeds.items()
    ]
    graph = helper.make_graph(nodes, "peer", inputs, [helper.make_empty_tensor_value_info("y")])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=9)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return lambda: session.run(None, feeds)[0]


def window_peers(x: np.ndarray, op: str, k: int, s: int, p: int, channels_last: bool) -> dict[str, Call]:
    rank = x.ndim - 2
    attributes = {"kernel_shape": [k] * rank, "strides": [s] * rank, "pads": [p] * 2 * rank}
    kind, attributes = (
        ("MaxPool", attributes) if op == "max" else ("AveragePool", attributes | {"count_include_pad": 1})
    )
    function, tensor = getattr(torch.nn.functional, f"{op}_pool{rank}d"), torch.from_numpy(x)
    if not channels_last:
        ort = _session([helper.make_node(kind, ["x"], ["y"], **attributes)], {"x": x})
        return {"ONNX Runtime": ort, "PyTorch": lambda: function(tensor, k, s, p).numpy()}
    nodes = [
        helper.make_node("Transpose", ["x"], ["a"], perm=[0, 3, 1, 2]),
        helper.make_node(kind, ["a"], ["b"], **attributes),
        helper.make_node("Transpose", ["b"], ["y"], perm=[0, 2, 3, 1]),
    ]
    return {
        "ONNX Runtime": _session(nodes, {"x": x}),
        "PyTorch": lambda: function(tensor.permute(0, 3, 1, 2), k, s, p).permute(0, 2, 3, 1).numpy(),
    }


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
