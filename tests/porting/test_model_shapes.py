"""`shape` for whole ONNX models."""

import random
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator
from test_models import save_model

import poolcli

from support import refuse, succeed

_TENSORS = {
    **{f"w{side}": np.ones((1, 1, side), "f4") for side in range(1, 6)},
    **{f"i{number}": np.int64([number]) for number in (0, 1, 2, 3, 999)},
    "w33": np.ones((1, 1, 3, 3), "f4"),
    "twice": np.float32([1, 1, 2]),
    "pads": np.int64([0, 0, 2, 0, 0, 1]),
    "tokens": np.int64([1, 1, 15]),
    "map": np.int64([1, 1, 3, 5]),
    "turned": np.int64([1, 1, 5, 3]),
    "dense": np.ones((8, 3), "f4"),
}


def save(body, inputs="float[N, 1, L] x", outputs="y", opset=19):
    results = ", ".join(f"float[] {name}" for name in outputs.split())
    text = f'<ir_version: 9, opset_import: ["" : {opset}, "my" : 1]> net ({inputs}) => ({results}) {{ {body} }}'
    model = onnx.parser.parse_model(text)
    used = {name for node in model.graph.node for name in node.input}
    model.graph.initializer.extend(numpy_helper.from_array(_TENSORS[name], name) for name in used & _TENSORS.keys())
    onnx.save(model, "net.onnx")
    return model


def assert_matches_impulses(runtime, length, middle):
    """Each sample of the batch lights one cell, and so shows which cells of the result depend on it."""
    (responses,) = runtime.run(None, {"x": np.eye(length, dtype="f4")[:, None]})
    answer = poolcli.model_shapes("net.onnx", shape=(length, 1, length))
    assert answer.output_shape == list(responses.shape)
    cells = np.abs(responses).sum(1).T > 1e-9
    first = max(len(cells) - middle, 0) // 2
    widths = [np.ptp(np.flatnonzero(cell)) + 1 for cell in cells[first : first + middle]]
    assert answer.receptive_field == [max(widths)]
    return answer


_DOWN = "d = Conv <strides = [2], pads = [1, 1]> (x, w3) "


@pytest.mark.parametrize(
    ("body", "stride"),
    [
        ("c = Conv <pads = [1, 1]> (x, w3) s = Add (x, c) y = MaxPool <kernel_shape = [2], strides = [2]> (s)", 2),
        ("a = Conv <pads = [2, 0]> (x, w3) b = Conv <pads = [0, 3]> (x, w4) y = Concat <axis = 1> (a, b)", 1),
        (_DOWN + "y = Conv <dilations = [3]> (d, w2)", 2),
        (_DOWN + "u = ConvTranspose <strides = [2]> (d, w2) s = Add (u, x) y = Conv (s, w2)", 1),
        (_DOWN + "y = ConvTranspose <strides = [3], pads = [1, 1]> (d, w5)", 2 / 3),
        (_DOWN + 'u = Resize (d, "", twice) y = Conv (u, w3)', 1),
        (_DOWN + 'u = Resize <mode = "linear"> (d, "", twice) y = Conv (u, w2)', 1),
        (_DOWN + 'y = Resize <mode = "cubic"> (d, "", twice)', 1),
        ("p = Pad (x, pads) s = Slice (p, i3, i999, i2, i2) " + _DOWN + "y = Add (s, d)", 2),
        (_DOWN + "t = Transpose <perm = [0, 2, 1]> (d) u = Squeeze (t, i2) v = Unsqueeze (u, i1) y = Conv (v, w3)", 2),
        ("n = Shape <start = 2> (x) h = Div (n, i2) s = Slice (x, i0, h, i2) y = Conv (s, w3)", 1),
    ],
)
def test_fields_are_what_impulses_show(body, stride):
    answer = assert_matches_impulses(ReferenceEvaluator(save(body)), 24, 4)
    assert answer.cumulative_stride == [stride]


def test_a_plain_model_is_its_chain_without_the_weights():
    save_model()
    layers = ["conv k=7 s=2 p=3 c=16", "max k=3 s=2 p=1", "avg k=3 s=1 p=1", "max k=3 s=2 ceil", "avg global"]
    (chain,) = succeed("shape 1x3x32x32 --like torch --json " + " ".join(f"--layer '{own}'" for own in layers)).records
    (model,) = succeed("shape net.onnx --json").records
    for node, layer in zip(model["layers"][:5], chain["layers"], strict=True):
        keys = ["input_shape", "output_shape", "cumulative_stride", "receptive_field"]
        if node["op"] != "ReduceMean":
            keys += ["kernel", "stride", "padding", "dropped"]
        assert {key: node[key] for key in keys} == {key: layer[key] for key in keys}
    assert (model["layout"], model["is_global"]) == ("NCHW", True)
    assert "taken as 1" in model["notes"][0]


def test_ceil_mode_drops_a_window_that_starts_in_the_padding():
    save("y = MaxPool <kernel_shape = [2], strides = [2], pads = [1, 1], ceil_mode = 1> (x)")
    assert poolcli.model_shapes("net.onnx", shape="1x1x5").output_shape == [1, 1, 3]


def test_channels_last():
    body = "t = Transpose <perm = [0, 3, 1, 2]> (x) c = Conv <strides = [1, 2]> (t, w33) r = Relu (c)"
    save(body + " y = Transpose <perm = [0, 2, 3, 1]> (r)", "float[1, 9, 11, 1] x")
    answer = poolcli.model_shapes(Path("net.onnx"))
    assert (answer.layout, answer.output_shape, answer.cumulative_stride) == ("NHWC", [1, 7, 5, 1], [1, 2])
    assert "Relu" not in succeed("shape net.onnx").out


@pytest.mark.parametrize(("target", "field"), [("map", [5, 5]), ("turned", [None, None])])
def test_a_flattened_map_is_followed_back_only_to_its_own_shape(target, field):
    body = f"c = Conv (x, w33) f = Reshape (c, tokens) r = Relu (f) m = Reshape (r, {target}) y = Conv (m, w33)"
    save(body, "float[1, 1, 5, 7] x")
    assert poolcli.model_shapes("net.onnx").receptive_field == field


def test_a_branch_that_is_resized_to_fit_takes_the_stride_of_the_other():
    body = 'e = Conv <strides = [2], pads = [1, 1]> (d, w3) n = Shape (d) u = Resize (e, "", "", n) y = Add (u, d)'
    save(_DOWN + body)
    assert poolcli.model_shapes("net.onnx", shape="1x1x17").cumulative_stride == [2]


@pytest.mark.parametrize(
    ("tail", "stride"),
    [
        ("g = GlobalAveragePool (c) e = Sigmoid (g) y = Mul (c, e)", 1),
        ("f = Flatten (c) y = Gemm (f, dense)", 8),
        ("y = Softmax (c)", 1),
    ],
)
def test_nodes_that_combine_all_cells(tail, stride):
    save("c = Conv (x, w3) " + tail)
    answer = poolcli.model_shapes("net.onnx", shape="1x1x10")
    assert (answer.receptive_field, answer.cumulative_stride, answer.is_global) == ([10], [stride], True)
    assert not answer.layers[0].is_global


@pytest.mark.parametrize(
    ("node", "shape"),
    [("my.Relu (c)", None), ("CumSum (c, i2)", [1, 1, 8]), ("Concat <axis = 2> (c, c)", [1, 1, 16])],
)
def test_no_field_is_made_up(node, shape):
    save(f"c = Conv (x, w3) odd = {node} y = Relu (odd) z = Conv (c, w2)", outputs="y z")
    (answer,) = succeed("shape net.onnx --shape 1x1x10 --json").records
    outputs = [(output["output_shape"], output["receptive_field"]) for output in answer["outputs"]]
    assert outputs == [(shape, [None]), ([1, 1, 7], [4])]
    assert "not known from the node odd" in succeed("shape net.onnx 1x1x10").out


def test_several_inputs():
    save("a = Conv (x, w3) b = Conv (z, w5) y = Add (a, b)", "float[N, 1, L] x, float[N, 1, M] z")
    refuse("shape net.onnx --shape 1x1x8", "z=1x1x224")
    line = "shape net.onnx --shape x=2x1x8 --shape z=Nx1x10 --json"
    assert [layer["receptive_field"] for layer in succeed(line).records[0]["layers"]] == [[3], [], [3]]
    answer = poolcli.model_shapes("net.onnx", shape={"x": (2, 1, 8), "z": (None, 1, 10)}, key="z")
    assert (answer.input_shape, answer.receptive_field) == ([2, 1, 10], [5])
    refuse(line + " --key q", "no input q")
    refuse("shape net.onnx --shape x=1x1x8 --shape z=1x1x8", "node y: it cannot take 1x1x6, 1x1x4")


def test_shapes_that_do_not_fit_are_refused():
    save("c = Conv (x, w3) f = Flatten (c) y = Gemm (f, dense)")
    refuse("shape net.onnx", "--shape 1x1x224")
    refuse("shape net.onnx --shape 1x1x2", "spans 3 cells")
    refuse("shape net.onnx --shape 1x2x10", "node c")
    refuse("shape net.onnx --shape 1x1x11", "node y")
    refuse("shape net.onnx --shape 1x11", "has 3 axes")
    refuse("shape net.onnx -k 2", "--kernel", status=2)
    refuse("shape 1x3x8x8 -k 2 --shape 8x8", "ONNX model", status=2)


def test_names_are_only_text():
    model = save("y = Conv (x, w3)", "float[1, 1, 8] x")
    model.graph.node[0].name = "[red]\x1b[2J\nBAD"
    Path("net.onnx").write_bytes(model.SerializeToString().replace(b"BAD", b"\xff\xfe\xfd"))
    assert r"[red]\x1b[2J\n\xff\xfe\xfd" in succeed("shape net.onnx").out
    assert succeed("shape net.onnx --json").records[0]["receptive_field"] == [3]


def _drawn_layer(draw, source, result):
    kernel = draw.randint(2, 5)
    stride = draw.randint(1, 2)
    window = f"strides = [{stride}], pads = [{draw.randrange(kernel)}, {draw.randrange(kernel)}]"
    rule = draw.choice(["half_pixel", "asymmetric", "pytorch_half_pixel"])
    rounding = draw.choice(["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"])
    resize = f'coordinate_transformation_mode = "{rule}", nearest_mode = "{rounding}"'
    return f"{result} = " + draw.choice(
        [
            f"Conv <{window}, dilations = [{draw.randint(1, 2)}]> ({source}, w{kernel})",
            f'Conv <strides = [{stride}], auto_pad = "SAME_LOWER"> ({source}, w{kernel})',
            f"MaxPool <{window}, kernel_shape = [{kernel}], ceil_mode = {draw.randint(0, 1)}> ({source})",
            f"ConvTranspose <{window}> ({source}, w{kernel})",
            f'ConvTranspose <strides = [{stride}], auto_pad = "SAME_UPPER"> ({source}, w{kernel})',
            f'Resize <{resize}, mode = "{draw.choice(["nearest", "linear"])}"> ({source}, "", twice)',
        ]
    )


@pytest.mark.frameworks
@pytest.mark.parametrize("seed", range(300))
def test_drawn_models_on_onnx_runtime(seed):
    import onnxruntime

    draw = random.Random(seed)
    save(" ".join(_drawn_layer(draw, source, result) for source, result in ("xa", "ab", "bc", "cy")))
    length = draw.randint(250, 260)
    middle = 16 if poolcli.model_shapes("net.onnx", shape=(1, 1, length)).cumulative_stride[0] < 4 else 4
    assert_matches_impulses(onnxruntime.InferenceSession("net.onnx"), length, middle)
