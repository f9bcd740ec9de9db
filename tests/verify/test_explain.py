import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from PIL import Image

import poolcli
from poolcli.planning.frameworks.dialects import DIALECTS

from layers import random_layer
from strategies import randoms
from support import answer, noise, pooled, refuse, run, succeed

X = noise((1, 4, 14, 14), "float32")


def explained(x, y, flags=""):
    np.save("x.npy", x)
    np.save("y.npy", y)
    done = run(f"explain x.npy y.npy --json {flags}")
    (record,) = done.records
    assert done.status == (not record["matches"])
    return record


@pytest.mark.parametrize("like", [None, *DIALECTS])
@settings(max_examples=settings.default.max_examples // 10)
@given(randoms)
def test_the_first_answer_gives_the_output_back(like, random):
    op, options, x, y = random_layer(random, like, ("float32", "float32", "float64", "uint8", "int16"))
    matches = explained(x, y)["matches"]
    assert matches, (op, options, x.shape, x.dtype)
    np.testing.assert_allclose(pooled("", *matches[0]["argv"], "x.npy"), y, rtol=1e-4, atol=1e-4, strict=True)
    assert like is None or any(like in match["frameworks"] for match in matches), (op, options, x.shape, x.dtype)


@pytest.mark.parametrize("shape", [(1, 4, 7, 7), (1, 4, 14, 14), (1, 4, 1, 1), (1, 4, 20, 30), (1, 14, 14, 4), (3, 5)])
def test_noise_gets_no_match(shape):
    assert not explained(X, noise(shape, "float32", seed=1))["matches"]


def test_it_says_what_differs_from_the_expected():
    y = poolcli.avg_pool(X, 3, stride=2, padding=1, like="onnx")
    record = explained(X, y, "--op avg -k 3 -s 2 -p 1 --like torch")
    assert record["matches"][0]["argv"] == "avg -k 3 -s 2 -p 1 --pad-mode ignore --layout NCHW".split()
    assert record["differences"][0] == "padding is not counted in the divisor"
    assert record["differences"][1].startswith("only the border differs (52 of 196 values")
    assert explained(X, y, "--op avg -k 3 -s 2 -p 1 --like onnx")["differences"] == []
    assert "only the border" in succeed("explain x.npy y.npy -k 3 -s 2 -p 1").out


def test_windows_that_are_also_adaptive_name_every_framework():
    y = poolcli.avg_pool(X, 2, stride=1, padding=1, like="torch")
    assert {"torch", "onnx"} <= set(explained(X, y)["matches"][0]["frameworks"])


def test_a_sum_names_the_framework_whose_lp_is_one():
    y = poolcli.pool(X, "lp", 2, stride=3, norm=1, like="torch")
    match = explained(X, y)["matches"][0]
    assert (match["op"], match["frameworks"]) == ("sum", ["torch"])


def test_an_input_that_cannot_tell_settings_apart():
    assert explained(np.ones_like(X), np.ones((1, 4, 7, 7), np.float32))["ambiguous"]
    assert not explained(X, poolcli.max_pool(X, 2, layout="NCHW"))["ambiguous"]


def test_the_nearest_and_where_it_differs():
    y = poolcli.max_pool(X, 3, stride=2, padding=1, layout="NCHW")
    y[0, 2, 3, 4] += 0.5
    nearest = explained(X, y)["nearest"]
    assert nearest["argv"][:7] == ["max", "-k", "3", "-s", "2", "-p", "1"]
    assert (nearest["differing"], nearest["at"], nearest["max_error"]) == (1, [0, 2, 3, 4], pytest.approx(0.5))
    assert explained(X, y, "--atol 0.6")["matches"]
    assert "(0, 2, 3, 4)" in run("explain x.npy y.npy").out


@pytest.mark.parametrize(
    ("x", "op", "options"),
    [
        (noise((30, 40)), "avg", {"kernel": 2, "round": "up"}),
        (noise((1, 2, 40, 40), "float32"), "max", {"kernel": 13, "stride": 1, "padding": 6}),
        (noise((1, 2, 224, 224), "float32"), "avg", {"kernel": 32}),
        (X, "max", {"kernel": 2, "out_layout": "NHWC"}),
        (np.where(X > 1.5, np.nan, X), "max", {"kernel": 2, "nan": "ignore"}),
        (np.maximum(X - 1.8, 0), "max", {"kernel": 3, "stride": 2, "padding": "same"}),
        (noise((20, 20)) % 3, "mode", {"kernel": 3}),
    ],
)
def test_less_usual_layers(x, op, options):
    y = poolcli.pool(x, op, **options)
    np.testing.assert_array_equal(pooled("", *explained(x, y)["matches"][0]["argv"], "x.npy"), y)


def test_pictures():
    Image.fromarray(noise((16, 20, 4))).save("a.png")
    succeed("avg a.png -k 2 -o b.png")
    assert answer("explain a.png b.png")["matches"][0]["argv"][:3] == ["avg", "-k", "2"]


def test_errors_are_not_no_answer():
    refuse("explain missing.npy other.npy", "missing.npy", status=2)


def test_an_output_in_the_other_layout_is_not_as_expected():
    y = poolcli.max_pool(X, 2, layout="NCHW", out_layout="NHWC")
    assert poolcli.explain(X, y, "max", 2, layout="NCHW").differences == ["the output is NHWC, not NCHW"]


def test_an_exact_rival_beats_an_expectation_that_fits_loosely():
    x = (X + 3).astype("float16")
    y = (x.astype("float32").sum((2, 3), keepdims=True) / 195).astype("float16")
    found = poolcli.explain(x, y, "avg", size=1, like="torch")
    assert (found.differences[0], found.ambiguous) == ("the divisor is 195, not the number of cells", False)


@pytest.mark.parametrize("options", [{"kernel": 3, "stride": 2, "padding": 1}, {"kernel": 1, "stride": 2}])
def test_two_spellings_of_one_function_are_one_match(options):
    assert not poolcli.explain(X, poolcli.avg_pool(X, layout="NCHW", **options)).ambiguous


@pytest.mark.parametrize("half", [np.float16, ml_dtypes.bfloat16])
def test_half_precision_that_was_saved_as_float32(half):
    y = X.astype(half).astype("float32").reshape(1, 4, 7, 2, 7, 2).mean((3, 5)).astype(half).astype("float32")
    found = poolcli.explain(X, y)
    assert (found.matches[0].argv[:3], f"is a {half.__name__}," in found.notes[-1]) == (["avg", "-k", "2"], True)
    assert explained(X, y, "--rtol 2e-2")["matches"]


def test_a_tflite_layer_with_its_activation():
    x, flags = noise((1, 12, 12, 3), "int8"), "--quant-scale 0.1 --zero-point=-20 --activation relu6"
    np.save("x.npy", x)
    record = explained(x, pooled(f"avg x.npy -k 2 --like tflite {flags}"), f"--op avg -k 2 --like litert {flags}")
    assert (record["differences"], "tflite" in record["matches"][0]["frameworks"]) == ([], True)


def test_frameworks_are_not_confused():
    assert "did you mean" not in refuse("shape 8x8 -k 2 --like tensorrt", "unknown framework", status=2).err
    refuse("shape 8x8 -k 2 --like tensorflw", "did you mean tensorflow", status=2)
    refuse("shape 1x8x8x3 -k 3 -p 1 --like keras", "keras has no padding by numbers", "tensorflow", status=2)


def test_an_error_as_large_as_the_tolerance_is_allowed():
    x = noise((16, 16)) // 2
    y = poolcli.avg_pool(x, 2)
    y[2, 2] += 1
    assert not explained(x, y)["matches"]
    best = explained(x, y, "--atol 1")["matches"][0]
    assert (best["op"], best["kernel"], best["max_error"]) == ("avg", [2, 2], 1)
