"""`check`: faults are planted in the plain reference's output, and must be located and named."""

import random
import re
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from PIL import Image

import poolcli

import reference
from layers import random_layer
from strategies import randoms
from support import noise, refuse, run

LAYER = "--op avg -k 3 -s 2 -p 1 --like torch"
QUANTIZED = "--op avg -k 3 -s 2 -p same --like tflite --layout NCHW --quant-scale 0.1 --zero-point 5"


def checked(x, y, flags):
    np.save("x.npy", x)
    np.save("y.npy", y)
    done = run(f"check x.npy y.npy --json {flags}")
    (record,) = done.records
    assert done.status == (not record["ok"])
    return record


def plain(x, op="avg", kernel=3, padding=(1, 1), ceil=False, **rules):
    windows = {axis: reference.sliding(x.shape[axis], kernel, 2, 1, padding, ceil) for axis in (2, 3)}
    return reference.pool(x, op, windows, **{"zero": op == "avg"} | rules)[0]


def in_half(x, half):
    return plain(x.astype(half).astype("float32")).astype(half).astype("float32")


def overflowed(x):
    sums = plain(x, "sum", padding="same").astype("int8")
    means = sums / plain(np.ones_like(x), "sum", padding="same")
    return np.trunc(means + np.copysign(0.5, means)).astype("int8")


def quantized(x, rule="away"):
    return plain(x, padding="same", zero=False, rule=rule)


def as_nhwc(x):
    return x.reshape(x.transpose(0, 2, 3, 1).shape).transpose(0, 3, 1, 2)


FAULTS = {
    "padding": (LAYER, lambda x: plain(x, padding="same"), "--padding"),
    "uncounted padding": (LAYER, lambda x: plain(x, zero=False), "--pad-mode ignore"),
    "padding of zeros": (LAYER.replace("avg", "max"), lambda x: plain(x, "max", zero=True), "--pad-mode zero"),
    "divisor": (LAYER, lambda x: plain(x, divisor=8), "--divisor 8"),
    "any divisor": (LAYER, lambda x: plain(x, divisor=23), "--divisor 23"),
    "ceil": (LAYER, lambda x: plain(x, ceil=True), "--ceil"),
    "activation": (LAYER, lambda x: plain(x).clip(0, 6), "--activation relu6"),
    "two faults": (LAYER, lambda x: plain(x, zero=False).clip(0), "--activation relu --pad-mode ignore "),
    "transposed": (LAYER, lambda x: plain(x).transpose(0, 2, 3, 1), "--out-layout NHWC"),
    "output buffer": (LAYER, lambda x: plain(x).transpose(0, 2, 3, 1).reshape(plain(x).shape), "buffer is NHWC"),
    "input buffer": (LAYER, lambda x: plain(as_nhwc(x)), "read as NHWC"),
    "both buffers": (LAYER, lambda x: plain(as_nhwc(x)).transpose(0, 2, 3, 1).reshape(plain(x).shape), "read as NHWC"),
    "float16": (LAYER, lambda x: in_half(x, np.float16), "--dtype float16"),
    "bfloat16": (LAYER, lambda x: in_half(x, ml_dtypes.bfloat16), "--dtype bfloat16"),
    "rounded input": (LAYER, lambda x: plain(x.astype("float16").astype("float32")), "input was rounded to float16"),
    "rounding": (QUANTIZED, lambda x: quantized(x, "floor"), "--round floor"),
    "quantized activation": (QUANTIZED, lambda x: quantized(x).clip(-5, 15), "--activation relu_n1_to_1"),
    "accumulator": (QUANTIZED, overflowed, "--accumulator int8"),
}


@pytest.mark.parametrize("fault", FAULTS)
@settings(max_examples=4)
@given(randoms)
def test_a_planted_fault_is_located_and_named(fault, random):
    flags, kernel, words = FAULTS[fault]
    shape, seed = (2, random.randint(2, 3), 2 * random.randint(4, 6), 2 * random.randint(4, 6)), random.randrange(999)
    x = noise(shape, "int8", seed) if flags == QUANTIZED else 20 * noise(shape, "float32", seed)
    x[0, 0, :2, :2] = -9
    right = quantized(x) if flags == QUANTIZED else plain(x, flags.split()[1])
    assert checked(x, right, flags)["ok"]
    wrong = kernel(x)
    record = checked(x, wrong, flags)
    assert not record["ok"]
    assert words in record["causes"][0], record["causes"]
    if wrong.shape == right.shape and "float16" not in words:
        places = np.argwhere(~np.isclose(wrong, right, rtol=1e-5, atol=1e-5))
        assert (record["differing"], record["first"]["index"]) == (len(places), places[0].tolist())
        assert list(record["extent"].values()) == np.column_stack([places.min(0), places.max(0) + 1]).tolist()
    named = re.search(r": (--.*?)( without --like)? gives this output|\((--dtype \w+)", record["causes"][0])
    if "buffer" not in fault:
        flags = flags.replace("--like torch", "--layout NCHW") if named[2] else flags
        assert checked(x, wrong, f"{flags} {named[1] or named[3]}")["ok"]


@pytest.mark.parametrize("memory", ["1GB", "40kB"])
def test_damage_without_a_cause_is_located(memory):
    x = noise((3, 8, 42, 42), "float32")
    y = plain(x, "max")
    y[1, 4:8, 5:7, 19] += 1
    y[1, 6, 6, 19] = np.nan
    record = checked(x, y, f"--op max -k 3 -s 2 -p 1 --max-memory {memory} --preview errors.png")
    assert record["extent"] == {"N": [1, 2], "C": [4, 8], "H": [5, 7], "W": [19, 20]}
    assert (record["differing"], record["values"], record["causes"], record["max_error"]) == (8, y.size, [], None)
    assert (record["first"]["index"], record["worst"]["index"]) == ([1, 4, 5, 19], [1, 6, 6, 19])
    with Image.open("errors.png") as picture:
        assert (np.asarray(picture) == (190, 0, 30)).all(axis=-1).any()
    assert "none of the usual causes" in run("check x.npy y.npy --op max -k 3 -s 2 -p 1").out


@pytest.mark.parametrize("dtype", ["float32", "float64", "float16", ml_dtypes.bfloat16])
@pytest.mark.parametrize("side", [2, 3, 7, 10, 56])
@pytest.mark.parametrize("offset", [0, 3])
def test_another_order_of_sums_passes_and_another_divisor_fails(dtype, side, offset):
    x = (noise((2, 16, side, side), "float32") + offset).astype(dtype)
    cells, count = x.reshape(2, 16, -1).astype(np.result_type(dtype, "float32")), side * side

    def verdict(totals, divisor):
        return poolcli.check(x, (totals * totals.dtype.type(1 / divisor)).astype(dtype), "avg", size=1, layout="NCHW")

    for order in (cells, cells[..., ::-1]):
        assert verdict(order.cumsum(-1)[..., -1], count)
    if count * ml_dtypes.finfo(dtype).eps < 1 and (offset or side < 56):  # Cells that cancel leave more room.
        for divisor in (count - 1, count + 1):
            assert f"--divisor {divisor}" in verdict(cells.sum(-1), divisor).causes[0]


def test_integers_must_be_equal_unless_a_tolerance_is_given():
    x = noise((4, 4), "int64")
    y = x.copy()
    y[1, 2] += 1
    assert (checked(x, y, "--op max -k 1")["max_error"], checked(x, y, "--op max -k 1 --atol 1")["ok"]) == (1, True)


@pytest.mark.parametrize(
    ("ratio", "aligned", "words"),
    [(2, False, None), (2, True, "half a pixel: --aligned"), (1, False, "--sampling-ratio 1")],
)
def test_roi_align(ratio, aligned, words):
    x, boxes = noise((2, 3, 12, 14), "float32"), np.array([[0, 1.3, 2, 19, 17], [1, 4, 4.5, 26, 20]])
    np.save("boxes.npy", boxes)
    y = reference.roi_align(x, boxes, (3, 3), 0.5, ratio, aligned, "avg").astype("float32")
    record = checked(x, y, "--op roi --boxes boxes.npy --size 3 --spatial-scale 0.5 --sampling-ratio 2 --like torch")
    assert words in record["causes"][0] if words else record["ok"]
    assert poolcli.check(x, y, "roi", boxes=boxes, size=3, spatial_scale=0.5, sampling_ratio=ratio, aligned=aligned)


@pytest.mark.parametrize("op", ["max", "avg", "min", "sum", "median", "mode", "lp"])
def test_every_operation(op):
    x = noise((1, 2, 9, 9), "float32")
    assert poolcli.check(x, plain(x, op), op, 3, stride=2, padding=1)
    assert not poolcli.check(x, plain(x, op) * 1.001, op, 3, stride=2, padding=1).ok


@pytest.mark.parametrize("body", ["assert poolcli.check(*call)", "verdict = poolcli.check(*call); assert verdict"])
def test_a_failed_check_shows_its_whole_report(body, capsys):
    call = 'call = np.float32([[1, 2], [3, 4]]), np.float32([[2.5]]), "max", 2'
    Path("test_kernel.py").write_text(f"import numpy as np, poolcli\n{call}\ndef test():\n    {body}\n")
    shown = subprocess.run([sys.executable, "-m", "pytest"], capture_output=True, text=True).stdout
    verdict = poolcli.check(np.float32([[1, 2], [3, 4]]), np.float32([[2.5]]), "max", 2)
    assert not verdict
    assert capsys.readouterr() == ("", "")
    assert "\n".join(f"E       {line}" for line in repr(verdict).splitlines()) in shown
    with pytest.raises(AssertionError, match="the operation is avg, not max"):
        verdict.require()


def test_errors_are_no_verdict():
    np.save("x.npy", noise((4, 4)))
    Image.fromarray(noise((2, 2))).save("y.png")
    for flags, words in (
        ("x.npy gone.npy --op max -k 2", "gone.npy"),
        ("x.npy y.png -k 2", "--op"),
        ("x.npy y.png --op max", "no window"),
        ("x.npy y.png --op max -k 9", "larger than the input"),
        ("x.npy y.png --op roi -k 2 --size 2", "--kernel does not go"),
        ("x.npy y.png --op max -k 2 --preview y.png", "is an input"),
    ):
        refuse(f"check {flags}", words, status=2)


def by_torch(draws):
    import torch
    import torch.nn.functional as functional

    op, options, x, _ = random_layer(draws, "torch", ("float32", "float32", "float64"), ("max", "avg"))
    x = x * 10 ** draws.uniform(-3, 3) + draws.choice([0, 0, 5])
    rank, tensor = x.ndim - 2, torch.from_numpy(x)
    if rank == 2:
        tensor = tensor.to(draws.choice([tensor.dtype, torch.float16, torch.bfloat16]))
        tensor = tensor.contiguous(memory_format=draws.choice([torch.contiguous_format, torch.channels_last]))
    if "size" in options:
        options.pop("divisor", None)
        y = getattr(functional, f"adaptive_{op}_pool{rank}d")(tensor, options["size"])
    else:
        padding = [np.max(pad).item() for pad in options["padding"] or [0] * rank]
        own = (
            {"dilation": options["dilation"] or 1}
            if op == "max"
            else {"count_include_pad": options["pad_mode"] != "ignore"}
        )
        if divisor := options.pop("divisor", None) and rank > 1 and 5:
            own["divisor_override"] = options["divisor"] = divisor
        pool = getattr(functional, f"{op}_pool{rank}d")
        y = pool(tensor, options["kernel"], options["stride"], padding, ceil_mode=options["ceil"], **own)
    arrays = (
        t.float().numpy().astype(ml_dtypes.bfloat16) if t.dtype == torch.bfloat16 else t.numpy() for t in (tensor, y)
    )
    return *arrays, op, options


def by_torchvision(draws):
    import torch
    from torchvision.ops import roi_align

    x = noise((2, 3, draws.randint(8, 200), draws.randint(8, 200)), "float32", draws.getrandbits(32)).clip(
        draws.choice([0, -9])
    )
    corners = np.sort(np.random.default_rng(draws.getrandbits(32)).uniform(-8, 800, (9, 2, 2)), axis=1).reshape(9, 4)
    boxes = np.column_stack([np.arange(9) % 2, corners]).astype("float32")
    options = {"spatial_scale": 0.25, "sampling_ratio": draws.randint(0, 3), "aligned": draws.random() < 0.5}
    y = roi_align(torch.from_numpy(x), torch.from_numpy(boxes), 7, **options).numpy()
    return x, y, "roi", options | {"boxes": boxes, "size": 7, "like": "torch"}


def by_onnx_runtime(draws):
    import onnxruntime
    from onnx import TensorProto, helper

    rank, op = draws.randint(1, 3), draws.choice(["max", "avg", "avg", "lp"])
    x = noise((2, 3, *(draws.randint(7, 200 // rank**2) for _ in range(rank))), "float32", draws.getrandbits(32))
    x += draws.choice([0, 5])
    kind, said, options = {"max": "MaxPool", "avg": "AveragePool", "lp": "LpPool"}[op], {}, {"size": 1}
    if draws.random() < 0.8:
        kernel, stride = ([draws.randint(low, high) for _ in range(rank)] for low, high in ((2, 7), (1, 3)))
        pads = [(draws.randint(0, k // 2), draws.randint(0, k // 2)) for k in kernel]
        said = {"kernel_shape": kernel, "strides": stride, "pads": np.ravel(pads, "F").tolist()}
        options = {"kernel": kernel, "stride": stride, "padding": pads}
        if op == "avg" and draws.random() < 0.5:
            said["count_include_pad"], options["pad_mode"] = 1, "zero"
    node = helper.make_node(kind if said else f"Global{kind}", ["x"], ["y"], **said)
    ends = ([helper.make_tensor_value_info(name, TensorProto.FLOAT, None)] for name in "xy")
    model = helper.make_model(
        helper.make_graph([node], "g", *ends), opset_imports=[helper.make_opsetid("", 19)], ir_version=9
    )
    (y,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": x})
    return x, y, op, options | {"like": "onnx", "layout": "NC" + ("L", "HW", "DHW")[rank - 1]}


def by_litert(draws):
    from record_tflite import OpResolverType, interpreter

    op, dtype = draws.choice(["avg", "max"]), draws.choice(["float32", "float32", "int8", "uint8", "int16"])
    x = noise((2, draws.randint(7, 30), draws.randint(7, 30), draws.randint(1, 20)), dtype, draws.getrandbits(32))
    kernel, stride = ([draws.randint(low, high) for _ in range(2)] for low, high in ((2, 7), (1, 3)))
    padding, activation = draws.choice(["same", "valid"]), draws.choice(["none", "relu", "relu6", "relu_n1_to_1"])
    scale, zero = float(np.float32(draws.uniform(0.02, 0.2))), draws.randint(0, 99) * (x.itemsize == 1)
    kernels = draws.choice(
        [OpResolverType.AUTO, OpResolverType.BUILTIN_REF, OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES]
    )
    made = interpreter(op, x, kernel, stride, padding, activation, scale, zero, kernels=kernels)
    made.invoke()
    options = {"kernel": kernel, "stride": stride, "padding": padding, "activation": activation, "like": "tflite"}
    return (
        x,
        made.get_tensor(1),
        op,
        options | ({} if dtype == "float32" else {"quant_scale": scale, "zero_point": zero}),
    )


@pytest.mark.frameworks
@pytest.mark.parametrize("layer", [by_torch, by_torchvision, by_onnx_runtime, by_litert])
def test_the_real_frameworks_raise_no_false_alarm(layer):
    draws = random.Random(0)
    for _ in range(400):
        x, y, op, options = layer(draws)
        assert poolcli.check(x, y, op, **options), (op, options, x.shape, x.dtype)
