"""`shape --layer` on pasted code. The frameworks themselves judge the table, in `make test-frameworks`."""

from pathlib import Path

import numpy as np
import pytest

from support import answer, run

TORCH = [
    ("MaxPool2d(kernel_size=3, stride=2, padding=1, dilation=1, ceil_mode=False)", (1, 8, 21, 30), [1, 8, 11, 15]),
    ("MaxPool2d(3, 2, 0, 2, False, True)", (8, 21, 30), [8, 9, 14]),
    ("AvgPool1d(kernel_size=(4,), stride=(4,), padding=(1,), count_include_pad=False)", (8, 30), [8, 8]),
    ("AvgPool3d(2, ceil_mode=True)", (1, 2, 5, 6, 7), [1, 2, 3, 3, 4]),
    ("LPPool2d(2, 3, stride=2)", (1, 8, 21, 30), [1, 8, 10, 14]),
    ("AdaptiveAvgPool2d(output_size=(None, 7))", (1, 8, 21, 30), [1, 8, 21, 7]),
    ("AdaptiveMaxPool2d(1)", (1, 8, 21, 30), [1, 8, 1, 1]),
    ("Conv2d(3, 64, kernel_size=(7, 5), stride=(2, 2), padding=(3, 1), bias=False)", (1, 3, 21, 30), [1, 64, 11, 14]),
    ("Conv1d(3, 6, 3, padding='same', dilation=2, groups=3)", (2, 3, 30), [2, 6, 30]),
]
KERAS = [
    ("MaxPooling2D()", (1, 21, 30, 8), [1, 10, 15, 8]),
    ("MaxPool2D((3, 2), strides=2, padding='same', name='pool')", (1, 21, 30, 8), [1, 11, 15, 8]),
    ("AveragePooling1D(3, data_format='channels_first')", (1, 8, 31), [1, 8, 10]),
    ("GlobalAveragePooling2D()", (1, 21, 30, 8), [1, 8]),
    ("GlobalMaxPool3D(keepdims=True)", (1, 4, 21, 30, 8), [1, 1, 1, 1, 8]),
    ("Conv2D(16, (3, 3), activation='relu', kernel_initializer='he_normal')", (1, 21, 30, 8), [1, 19, 28, 16]),
    ("Conv1D(4, 3, padding='causal', dilation_rate=4)", (1, 30, 8), [1, 30, 4]),
    ("SeparableConv2D(5, 3, 2, depth_multiplier=2)", (1, 21, 30, 8), [1, 10, 14, 5]),
    ("DepthwiseConv2D(3, depth_multiplier=2, padding='same')", (1, 21, 30, 8), [1, 21, 30, 16]),
]


def traced(shape, *layers):
    return answer(f"shape {'x'.join(map(str, shape))}", *(f"--layer={layer}" for layer in layers))


@pytest.mark.parametrize("code, shape, want", TORCH + KERAS)
def test_layers(code, shape, want):
    assert traced(shape, code)["output_shape"] == want


@pytest.mark.frameworks
@pytest.mark.parametrize("code, shape, want", TORCH)
def test_torch_agrees(code, shape, want):
    import torch

    assert list(eval(code, dict(vars(torch.nn)))(torch.zeros(shape)).shape) == want


@pytest.mark.frameworks
@pytest.mark.parametrize("code, shape, want", KERAS)
def test_keras_agrees(code, shape, want):
    import keras

    assert list(eval(code, dict(vars(keras.layers)))(keras.Input(batch_shape=shape)).shape) == want


@pytest.mark.parametrize(
    "line",
    [
        "  (maxpool): MaxPool2d(kernel_size=2, stride=2)",
        "self.pool = torch.nn.MaxPool2d(2)  # halve",
        "nn.MaxPool2d(\n    2,\n),",
        "x = tf.keras.layers.MaxPooling2D(2)(x)",
        "model.add(Conv2D(8, 2, 2, activation=tf.nn.relu, kernel_regularizer=L2(0.1)))",
    ],
)
def test_a_layer_in_its_line(line):
    assert np.prod(traced((1, 8, 8, 8), line)["output_shape"]) == 128


PRINTED = """Sequential(
  (0): Conv2d(3, 8, kernel_size=(3, 3), stride=(1, 1))
  (1): BatchNorm2d(8, eps=1e-05, momentum=0.1, affine=True, track_running_stats=True)
  (2): Sequential(
    (0): ReLU(inplace=True)
    (1): MaxPool2d(kernel_size=2, stride=2, padding=0, dilation=1, ceil_mode=False)
  )
)"""
WRITTEN = "nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.Sequential(nn.ReLU(inplace=True), nn.MaxPool2d(2)))"


@pytest.mark.parametrize("code", [PRINTED, WRITTEN, f"self.features = {WRITTEN}"])
def test_a_sequential_is_a_chain(code):
    chain = traced((1, 3, 32, 32), code)
    assert (chain["output_shape"], chain["receptive_field"]) == ([1, 8, 15, 15], [4, 4])


def test_a_sequential_of_keras():
    code = "keras.Sequential([layers.Conv2D(8, 3), layers.BatchNormalization(), layers.MaxPooling2D()], name='net')"
    assert traced((1, 32, 32, 3), code)["output_shape"] == [1, 15, 15, 8]


@pytest.mark.frameworks
def test_a_sequential_as_torch_prints_it():
    import torch

    model = eval(WRITTEN, {"nn": torch.nn})
    assert traced((1, 3, 32, 32), str(model))["output_shape"] == list(model(torch.zeros(1, 3, 32, 32)).shape)


def test_code_and_short_layers_make_one_chain():
    chain = traced((1, 3, 224, 224), "Conv2d(3, 64, 7, 2, 3)", "max k=3 s=2 p=1")
    assert (chain["output_shape"], chain["receptive_field"]) == ([1, 64, 56, 56], [11, 11])


@pytest.mark.parametrize(
    "code, words",
    [
        ("MaxPool2d(3, output_padding=1)", "output_padding"),
        ("MaxPooling2D(3, ceil_mode=True)", "ceil_mode"),
        ("MaxPool2d(3, **more)", "**more"),
        ("MaxPool2d(3, stride=step)", "stride"),
        ("MaxPool2d(open('ran', 'w'))", "kernel_size"),
        ("MaxPool2d(3.5)", "kernel_size"),
        ("MaxPool2d(3", "whole call"),
        ("MaxPool2d(2, padding=2)", "half the kernel"),
        ("ConvTranspose2d(8, 8, 2)", "ConvTranspose2d"),
        ("Flatten()", "Flatten"),
        ("F.max_pool2d(x, 2)", "max_pool2d is a function"),
        ("F.max_pool2d(nn.ReLU()(x), 2)", "max_pool2d is a function"),
        ("F.max_pool2d(nn.Conv2d(8, 8, 1)(x), 2)", "max_pool2d is a function"),
        ("ReLU()", "none of these"),
        ("model.add(ReLU())", "none of these"),
        ("Sequential(*blocks)", "layer 1"),
        ("Sequential(MaxPool2d(2), block)", "block"),
        ("Sequential(MaxPool2d(2), Upsample(scale_factor=2))", "Upsample"),
        ("BasicBlock(\n  (conv1): Conv2d(8, 8, 3)\n  (downsample): Conv2d(8, 8, 1)\n)", "BasicBlock"),
        ("Conv2d(3, 8, 2)", "takes 3 channels"),
        ("Conv2d(8, 8, 3, 2, 'same')", "stride of 1"),
        ("MaxPool1d(2)", "takes NCL"),
    ],
)
def test_what_is_not_known_is_refused_by_name(code, words):
    done = run("shape 1x8x8x8 --layer", code)
    assert done.status
    assert words in done.err
    assert not Path("ran").exists()
