"""`translate` and `shape` call nothing exact that they did not understand."""

from pathlib import Path

import onnx
import pytest

from support import answer, refuse, run


def nodes(body, opset=17, functions="", inputs="float[1, 2, 9, 9] x"):
    versions = f'<ir_version: 9, opset_import: ["": {opset}, "own": 1]>'
    text = f"{versions} net ({inputs}) => (float[n, c, h, w] y) {body} {functions}"
    onnx.save(onnx.parser.parse_model(text), "m.onnx")
    return run("translate m.onnx --to torch --json")


@pytest.mark.parametrize("opset", [17, 22])
def test_a_window_that_starts_in_the_padding_is_dropped(opset):
    first = "a = MaxPool <kernel_shape = [2, 2], strides = [2, 2], pads = [1, 1, 1, 1], ceil_mode = 1> (x)"
    one, two = nodes(f"{{ {first} y = GlobalMaxPool (a) }}", opset).records
    assert "--ceil" in one["argv"] and two["input_shape"] == [1, 2, 5, 5]


def test_a_function_has_default_attributes_and_its_own_opset():
    block = "Block <s: ints = [3, 3]> (i) => (o) { o = MaxPool <kernel_shape = [2, 2], strides: ints = @s> (i) }"
    (node,) = nodes("{ y = own.Block (x) }", functions=f'<domain: "own", opset_import: ["": 16]> {block}').records
    assert "stride=3" in node["code"]


def test_what_is_not_understood_is_named():
    assert (
        "y (ReduceMean)" in nodes("{ y = ReduceMean (x, axes) }", 18, inputs="float[1, 2, 9, 9] x, int64[2] axes").err
    )
    for body in ("y = own.MaxPool <kernel_shape = [2, 2]> (x)", "y = MaxPool <kernel_shape = [2, 2], twist = 1> (x)"):
        assert nodes(f"{{ {body} }}").records[0]["code"] is None
    quantized = "<float s = {0.5}> { a = GlobalAveragePool (x) q = QuantizeLinear (a, s) y = DequantizeLinear (q, s) }"
    assert not nodes(quantized).records[0]["exact"]
    Path("m.tflite").write_bytes(b"\x1c\0\0\0TFL3")
    refuse("translate m.tflite --to torch", "is a TFLite model", status=2)


@pytest.mark.parametrize(
    "code",
    [
        "nn.Sequential(*[nn.MaxPool2d(2) for _ in range(3)])",
        "nn.Sequential(OrderedDict([('up', nn.Upsample(scale_factor=2)), ('pool', nn.MaxPool2d(2))]))",
        "nn.MaxPool2d(2)(x)[..., ::2]",
        "torch.cat([nn.MaxPool2d(2)(x)] * 2)",
        "MaxPooling2D(2)(ZeroPadding2D(1)(x))",
        "MaxPool2d(2)" + ".to(a)" * 400,
    ],
)
def test_code_of_unknown_effect_is_refused(code):
    done = run("shape 1x3x8x8 --layer", code)
    assert done.status == 2 and "unexpected" not in done.err


def test_an_ordered_dict_and_a_printed_padding():
    code = (
        "nn.Sequential(OrderedDict([('a', Conv2d(3, 8, 3, padding=same)), ('b', nn.ReLU()), ('c', nn.MaxPool2d(2))]))"
    )
    assert answer("shape 1x3x8x8 --layer", code)["output_shape"] == [1, 8, 4, 4]
