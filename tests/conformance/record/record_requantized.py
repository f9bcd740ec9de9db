"""Record means with a grid of their own: ONNX Runtime's QLinear operators, and MEAN in LiteRT's reference kernels.

Needs: onnx, onnxruntime, ai-edge-litert, tflite, flatbuffers, numpy.  usage: record_requantized.py SEED FOLDER
"""

import json
import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np
import onnxruntime
import record_tflite
from onnx import helper, numpy_helper


def by_onnx_runtime(x, grids, **attributes):
    kind = "QLinearAveragePool" if attributes else "QLinearGlobalAveragePool"
    (sx, zx), (sy, zy) = grids
    values = {"sx": np.float32(sx), "zx": x.dtype.type(zx), "sy": np.float32(sy), "zy": x.dtype.type(zy)}
    node = helper.make_node(kind, ["x", *values], ["y"], domain="com.microsoft", **attributes)
    ends = ([helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), None)] for name in "xy")
    graph = helper.make_graph(
        [node], "g", *ends, [numpy_helper.from_array(np.array(value), name) for name, value in values.items()]
    )
    opsets = [helper.make_opsetid("", 19), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=9)
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": x})[0]


def recorded(rng, kind):
    """A case's flags, input and output."""
    limits = np.iinfo(rng.choice(["int8", "uint8"]))
    scale = rng.uniform(0.01, 0.2)
    scales = [scale, scale * rng.choice([1, 0.5, rng.uniform(0.1, 2)])]
    grids = [(float(np.float32(own)), int(rng.integers(limits.min, limits.max + 1))) for own in scales]
    names = ("--quant-scale", "--zero-point", "--out-scale", "--out-zero-point")
    flags = [f"{name}={value}" for name, value in zip(names, (*grids[0], *grids[1]), strict=True)]
    rank = int(rng.integers(1, 4)) if kind == "sliding" else 2
    space, channels = rng.integers(3, 8, rank).tolist(), 3 if kind == "sliding" else 16
    shape = (1, *space, channels) if kind == "mean" else (1, channels, *space)
    x = np.clip(grids[0][1] + rng.integers(-90, 91, shape), limits.min, limits.max).astype(limits.dtype)
    if kind == "mean":
        return [*flags, "--global", "--like", "tflite"], x, record_tflite.mean(x, grids)
    flags += ["--like", "onnx", "--layout", "NC" + ("L", "HW", "DHW")[rank - 1]]
    if kind == "global":
        return [*flags, "--global"], x, by_onnx_runtime(x, grids)
    kernel, stride, pad, ceil, counts = (int(rng.integers(*span)) for span in ((2, 4), (1, 3), (0, 2), (0, 2), (0, 2)))
    flags += [
        "-k",
        "x".join([str(kernel)] * rank),
        "-s",
        str(stride),
        "-p",
        str(pad),
        *["--ceil"] * ceil,
        *["--pad-mode", "zero"] * counts,
    ]
    windows = {"kernel_shape": [kernel] * rank, "strides": [stride] * rank, "pads": [pad] * 2 * rank}
    return flags, x, by_onnx_runtime(x, grids, **windows, ceil_mode=ceil, count_include_pad=counts)


def main(seed, folder):
    rng, cases, arrays = np.random.default_rng(seed), [], {}
    for number, kind in enumerate(["sliding", "global", "mean"] * 40):
        package, name = "ai-edge-litert" if kind == "mean" else "onnxruntime", f"requantized-{number:03}"
        flags, arrays[f"{name}.x"], arrays[f"{name}.y"] = recorded(rng, kind)
        ends = {"input": f"{name}.x", "expect": f"{name}.y", "rtol": 0, "atol": 0}
        cases.append({"id": name, "source": f"{package} {version(package)}", "argv": ["avg", *flags], **ends})
    np.savez_compressed(folder / "arrays.npz", **arrays)
    (folder / "cases.jsonl").write_text("".join(json.dumps(case) + "\n" for case in cases))


if __name__ == "__main__":
    main(int(sys.argv[1]), Path(sys.argv[2]))
