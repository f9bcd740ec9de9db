"""`translate` for whole ONNX models."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from test_translate import run_code

import poolcli

from support import noise, refuse, run, succeed


def save_model(shape=("batch", 3, 32, 32)):
    window = {"kernel_shape": [3, 3], "strides": [2, 2]}
    nodes = [
        helper.make_node("Conv", ["x", "w"], ["a"], strides=[2, 2], pads=[3] * 4),
        helper.make_node("MaxPool", ["a"], ["b"], "stem", pads=[1] * 4, **window),
        helper.make_node("AveragePool", ["b"], ["c"], "mixed", kernel_shape=[3, 3], pads=[1] * 4),
        helper.make_node("MaxPool", ["c"], ["d"], ceil_mode=1, **window),
        helper.make_node("ReduceMean", ["d", "plane"], ["e"], "head"),
        helper.make_node("ReduceMean", ["e", "channels"], ["y"]),
    ]
    tensors = {"w": noise((16, 3, 7, 7), "float32"), "plane": np.int64([-1, -2]), "channels": np.int64([1])}
    ends = ([helper.make_tensor_value_info(name, TensorProto.FLOAT, own)] for name, own in (("x", shape), ("y", None)))
    graph = helper.make_graph(nodes, "net", *ends, [numpy_helper.from_array(v, name) for name, v in tensors.items()])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)])
    onnx.save(model, "net.onnx", save_as_external_data=True, location="weights")
    Path("weights").unlink()


@pytest.mark.parametrize("name", [b"stem", b"plane"])
def test_names_that_are_no_utf_8(name):
    save_model()
    Path("net.onnx").write_bytes(Path("net.onnx").read_bytes().replace(name, b"\xff" + name[1:]))
    assert "head" in run("translate net.onnx --to torch").out
    assert len(run("translate net.onnx --to torch --json").records) == 4


def test_each_pooling_node_is_translated_without_the_weights():
    save_model()
    stem, mixed, ceiled, head = succeed("translate net.onnx --to tensorflow --json").records
    assert [(node["node"], node["input_shape"]) for node in (stem, mixed, ceiled, head)] == [
        ("stem", [None, 16, 16, 16]),
        ("mixed", [None, 16, 8, 8]),
        ("d", [None, 16, 8, 8]),
        ("head", [None, 16, 4, 4]),
    ]
    assert stem["argv"] == "max -k 3x3 -s 2 -p 1 --like onnx --layout NCHW".split()
    assert "the padding is 0:1, not 1" in stem["risk"]
    assert "the result is 3x3, not 4x4" in ceiled["risk"]
    assert (mixed["risk"], head["risk"]) == (None, None)
    risks = [node.risk for node in poolcli.translate(Path("net.onnx"), to="torch")]
    assert risks == [None, "on 8x8 cells, padding is counted in the divisor", None, None]
    assert "count_include_pad=False" in succeed("translate net.onnx --to torch").out


def test_a_model_of_any_size():
    save_model(("batch", 3, "height", "width"))
    stem = run("translate net.onnx --to tensorflow --json").records[0]
    assert (stem["input_shape"], stem["exact"], bool(stem["risk"])) == ([None, 16, None, None], True, True)
    stem = succeed("translate net.onnx --to tensorflow --shape 1x3x30x30 --json").records[0]
    assert (stem["input_shape"], stem["risk"]) == ([1, 16, 15, 15], None)


def test_what_is_no_model_is_refused():
    Path("net.onnx").write_text("version https://git-lfs")
    refuse("translate net.onnx --to torch", "no ONNX model", status=2)
    refuse("translate gone.onnx --to torch", "no such file", status=2)
    refuse("translate net.onnx --to torch -k 2", "--kernel", status=2)


@pytest.mark.frameworks
@pytest.mark.parametrize("dynamo", [False, True])
@pytest.mark.parametrize("name", ["resnet18", "googlenet", "densenet121", "squeezenet1_1", "inception_v3"])
def test_exported_torchvision_networks(name, dynamo):
    """Each node's code must give what the network's own layer gave."""
    import torch
    import torchvision
    from torch.overrides import TorchFunctionMode

    extra = {"init_weights": False} if name in ("googlenet", "inception_v3") else {}
    network, x, seen = torchvision.models.get_model(name, **extra).eval(), torch.randn(2, 3, 230, 230), []

    class Recording(TorchFunctionMode):
        def __torch_function__(self, function, types, arguments=(), keywords=None):
            result = function(*arguments, **(keywords or {}))
            if "_pool2d" in function.__name__:
                seen.append((arguments[0].numpy().copy(), result.numpy().copy()))
            return result

    with torch.no_grad(), Recording():
        network(x)
    batch = {"dynamic_shapes": [{0: "batch"}]} if dynamo else {"dynamic_axes": {"x": {0: "batch"}}}
    torch.onnx.export(network, (x,), "net.onnx", input_names=["x"], dynamo=dynamo, **batch)
    for target in ("torch", "onnx"):
        for node, (before, after) in zip(poolcli.translate(Path("net.onnx"), to=target), seen, strict=True):
            assert (node.input_shape, node.risk) == ([None, *before.shape[1:]], None)
            np.testing.assert_allclose(
                run_code(target, node.code, before), after, rtol=1e-4, atol=1e-5 * abs(after).max()
            )


def test_equal_layers_are_shown_once():
    text = """<ir_version: 9, opset_import: ["" : 19]> net (float[1, 2, 8, 8] x) => (float[1, 2, 4, 4] last) {
        first = AveragePool <kernel_shape = [3, 3], pads = [1, 1, 1, 1]> (x)
        halved = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (first)
        second = AveragePool <kernel_shape = [3, 3], pads = [1, 1, 1, 1]> (halved)
        plain = MaxPool <kernel_shape = [3, 3], pads = [1, 1, 1, 1]> (second)
        last, places = MaxPool <kernel_shape = [3, 3], pads = [1, 1, 1, 1]> (plain)
    }"""
    onnx.save(onnx.parser.parse_model(text), "net.onnx")
    out = succeed("translate net.onnx --to torch").out
    assert [line for line in out.splitlines() if line[:1].isalpha()] == ["first, second", "halved", "plain, last"]
    assert out.count("count_include_pad=False") == out.count("padding is counted in the divisor") == 1
    assert "1x2x8x8, 1x2x4x4" in out
    assert "last: the node also gives indices" in out
    assert len(succeed("translate net.onnx --to torch --json").records) == 5
