"""`translate`. The tests marked `frameworks` run its code in the real ones."""

import random

import numpy as np
import pytest

import poolcli
from poolcli.planning.frameworks.dialects import DIALECTS

from layers import random_layer
from strategies import Case
from support import answer, noise, refuse, run

LAYERS_PER_PAIR = 60


@pytest.mark.parametrize(
    ("call", "line"),
    [
        ("max -k 2 --from keras --to torch", "y = F.max_pool2d(x, kernel_size=2, stride=2)"),
        ("max -k 2 -p same --from keras --to torch", "y = F.max_pool2d(x, kernel_size=2, stride=2, ceil_mode=True)"),
        (
            "avg -k 3 -s 2 -p 1 --from onnx --to torch",
            "y = F.avg_pool2d(x, kernel_size=3, stride=2, padding=1, count_include_pad=False)",
        ),
        ("avg -k 3 -s 2 -p 1 --from torch --to tensorflow", "y = tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]])"),
        (
            "max -k 3 -s 2 -p 1 --from torch --to tflite",
            'y = tf.nn.max_pool(y, ksize=[3, 3], strides=[2, 2], padding="VALID")',
        ),
        ("max -k 2 --from torch --to keras", 'y = keras.layers.MaxPooling2D(2, strides=2, padding="valid")(x)'),
        ("avg --global --from torch --to tensorflow", "y = tf.reduce_mean(x, axis=[1, 2], keepdims=True)"),
    ],
)
def test_plain_layers_need_no_shape(call, line):
    record = answer(f"translate {call}")
    assert record["exact"]
    assert line in record["code"].splitlines()


def test_a_shape_is_asked_for_when_it_matters():
    call = "translate max -k 3 -s 2 -p same --from tensorflow --to torch"
    refuse(call, "--shape", status=2)
    assert "ceil_mode=True" in answer(f"{call} --shape 1x56x56x8")["code"]
    assert "padding=1" in answer(f"{call} --shape 1x57x57x8")["code"]


def test_code_for_one_size_where_others_have_no_equivalent():
    call = "translate max -k 1 -s 2 --ceil --from modular --to tflite --shape"
    assert "the code is for inputs whose pooled axes are 5x5" in answer(f"{call} 1x5x5x3")["notes"]
    assert "no equivalent" in run(f"{call} 1x4x4x3").out


def test_limits_are_stated():
    assert any("NaN" in note for note in answer("translate max -k 2 --from torch --to tensorflow")["notes"])
    done = run("translate median -k 2 --to onnx --json")
    assert (done.status, done.records[0]["exact"], done.records[0]["code"]) == (1, False, None)
    refuse("translate max -k 2 -p same --from torch --to onnx", "torch has no", status=2)


def run_converted(code, x):
    import tensorflow as tf
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    def layer(x):
        exec(code, scope := {"x": x})
        return scope["y"]

    function = tf.function(layer, autograph=False).get_concrete_function(tf.TensorSpec(x.shape))
    content = tf.lite.TFLiteConverter.from_concrete_functions([function], tf.Module()).convert()
    made = Interpreter(model_content=content, experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    made.allocate_tensors()
    made.set_tensor(made.get_input_details()[0]["index"], x)
    made.invoke()
    return made.get_tensor(made.get_output_details()[0]["index"])


def run_code(target, code, x):
    """x and the result have their channels first."""
    if target == "torch":
        import torch

        exec(code, scope := {"x": torch.from_numpy(x)})
        return scope["y"].numpy()
    if target == "tensorflow":
        import tensorflow as tf

        exec(code, scope := {"x": tf.constant(np.moveaxis(x, 1, -1))})
        return np.moveaxis(scope["y"].numpy(), -1, 1)
    if target == "keras":
        import keras

        exec(code, scope := {"x": keras.Input([None] * (x.ndim - 2) + [x.shape[1]])})
        return np.moveaxis(np.asarray(keras.Model(scope["x"], scope["y"])(np.moveaxis(x, 1, -1))), -1, 1)
    if target == "tflite":
        return np.moveaxis(run_converted(code, np.ascontiguousarray(np.moveaxis(x, 1, -1))), -1, 1)
    import onnxruntime

    exec(code, scope := {})
    return onnxruntime.InferenceSession(scope["model"].SerializeToString()).run(["y"], {"x": x})[0]


@pytest.mark.frameworks
@pytest.mark.parametrize("target", ["torch", "tensorflow", "keras", "tflite", "onnx"])
@pytest.mark.parametrize("source", [None, *DIALECTS])
def test_the_code_agrees_in_the_real_framework(source, target):
    draws = random.Random(f"{source} {target}")
    for _ in range(LAYERS_PER_PAIR // (6 if target == "tflite" else 1)):
        op, options, x, _ = random_layer(draws, source, ops=("max", "avg", "min", "sum", "lp"))
        if source == "tflite":
            options["activation"] = draws.choice([None, "relu", "relu_n1_to_1"])
        flags = [op, *Case(x, op, options, None, {}).flags(), "--to", target, "--json"]
        done, inputs = run("translate", *flags), [x]
        if not done.records:
            assert "--shape" in done.err, flags
            done = run("translate", *flags, "--shape", "x".join(map(str, x.shape)))
        else:  # It claims to hold at any size.
            inputs += [noise([n + extra * (n > 3) for n in x.shape], x.dtype) for extra in (1, 2)]
        (record,) = done.records
        if target == "tflite" and any("does not keep" in note for note in record["notes"]):
            continue
        assert record["exact"], flags
        for array in inputs:
            want = poolcli.pool(array, op, out_layout="channels_first", **options)
            first = np.moveaxis(array, options["layout"].index("C"), 1)
            got = run_code(target, record["code"], np.ascontiguousarray(first, np.float32))
            if source == "tensorplay":  # Its lowest value is the lowest integer.
                got = np.maximum(got, -128)
            # A signed sum near zero loses its digits under a root.
            atol = 2e-2 if op == "lp" and source == "torch" and options["norm"] == 3 else 1e-5
            np.testing.assert_allclose(
                got, want, rtol=1e-4, atol=atol, err_msg=f"{flags} {array.shape}\n{record['code']}"
            )


def test_a_fused_activation_is_translated():
    code = poolcli.translate("avg", 2, like="tflite", activation="relu6", to="torch").code
    assert code.splitlines()[-2:] == ["y = F.avg_pool2d(x, kernel_size=2, stride=2)", "y = y.clamp(0, 6)"]
    assert not poolcli.translate("avg", 2, like="tflite", zero_point=3, to="torch").exact


@pytest.mark.parametrize(
    ("options", "word"),
    [
        ({"nodata": 0}, "nodata"),
        ({"nan": "ignore"}, "NaN"),
        ({"min_valid": 0.5}, "valid"),
        ({"alpha": "weight"}, "alpha"),
        ({"dtype": "uint8"}, "uint8"),
        ({"out_layout": "NHWC"}, "transpose"),
        ({"axes": "H", "layout": "NCHW"}, "axes"),
    ],
)
def test_what_no_layer_does_has_no_equivalent(options, word):
    found = poolcli.translate("avg", 2, to="torch", **options)
    assert not found.exact
    assert word in found.notes[0]


@pytest.mark.parametrize("window", ["-k 2x2", "--size 2x2"])
def test_a_window_must_fit_the_layout(window):
    refuse(f"translate max {window} --layout NCDHW --to torch", "does not fit the layout NCDHW", status=2)
