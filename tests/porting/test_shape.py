"""Layouts, dialects and the `shape` command."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given

import poolcli
from poolcli.planning.frameworks.dialects import DIALECTS

from strategies import random_case, randoms
from support import answer, assert_same, noise, pooled, refuse, succeed


@pytest.mark.parametrize(
    "dims", ["1x3x224x224", "1,3,224,224", "1 3 224 224", "'torch.Size([1, 3, 224, 224])'", "'[1, 3, 224, 224]'"]
)
def test_pasted_dimensions(dims):
    record = answer(f"shape {dims} -k '(3, 3)' -s 2 -p 1")
    assert (record["output_shape"], record["padding"], record["layout"]) == ([1, 3, 112, 112], [[1, 1], [1, 1]], "NCHW")


def test_an_unknown_batch_passes_through():
    assert answer("shape '(None, 224, 224, 3)' -k 2")["output_shape"] == [None, 112, 112, 3]
    assert poolcli.output_shape((None, 3, 9, 9), 2, out_layout="channels_last") == (None, 4, 4, 3)
    refuse("shape 1x3x?x9 -k 2 --layout NCHW", "known sizes")


def test_dimensions_need_no_numpy():
    code = "import sys; from poolcli.cli.app import main; main('shape 8x8 -k 2 --draw'.split())"
    code += "; assert not {'numpy', 'pydantic'} & set(sys.modules)"
    assert b"4x4" in subprocess.run([sys.executable, "-c", code], check=True, capture_output=True).stdout


@given(randoms)
def test_padding_and_dropped_cells_are_those_of_the_reference(random):
    case = random_case(random, ["max"])
    flags = {
        name: value
        for name, value in case.options.items()
        if name not in ("nodata", "nan", "dtype", "round", "min_valid")
    }
    try:
        shape = poolcli.output_shape(case.x.shape, **flags)
    except poolcli.PoolError:
        return
    record = answer("shape", "x".join(map(str, case.x.shape)), *case._replace(options=flags).flags())
    for (axis, windows), dropped in zip(case.windows().items(), record["dropped"], strict=True):
        read = [tap for window in windows for tap in window if isinstance(tap, int)]
        assert (shape[axis], dropped) == (len(windows), case.x.shape[axis] - 1 - max(read, default=-1))


@pytest.mark.parametrize(
    ("call", "layout", "source", "result"),
    [
        ("10 -k 2", "L", "rank", [5]),
        ("8x6x4 -k 2x2x2", "DHW", "rank", [4, 3, 2]),
        ("480x640x3 -k 2", "HWC", "shape", [240, 320, 3]),
        ("8x64x56x56 -k 2", "NCHW", "shape", [8, 64, 28, 28]),
        ("8x56x56x64 -k 2", "NHWC", "shape", [8, 28, 28, 64]),
        ("1x8x8x8 -k 2 --like KERAS", "NHWC", "--like", [1, 4, 4, 8]),
        ("2x8x8x8 -k 2x2x2 --like torch", "CDHW", "--like", [2, 4, 4, 4]),
        ("8x8x8 -k 2 --layout channels_first", "CHW", "--layout", [8, 4, 4]),
        ("2x4x2x8x8 -k 2 --layout tzcyx", "TZCYX", "--layout", [2, 4, 2, 4, 4]),
        ("2x4x2x8x8 -k 4x2x2 --layout TZCYX", "TZCYX", "--layout", [2, 1, 2, 4, 4]),
        ("1x2x8x8x8 -k 2x4 -s 1 --layout NCDHW", "NCDHW", "--layout", [1, 2, 8, 7, 5]),
    ],
)
def test_layouts(call, layout, source, result):
    record = answer(f"shape {call}")
    assert (record["layout"], record["layout_source"], record["output_shape"]) == (layout, source, result)


def test_an_ambiguous_layout_shows_each_reading():
    shown = succeed("shape 1x8x8x8 -k 2").out
    assert "--layout NCHW\n1x8x8x8 -> 1x8x4x4" in shown and "--layout NHWC\n1x8x8x8 -> 1x4x4x8" in shown
    assert succeed("shape 1x8x8x8 --layer 'max k=2'").out.count("receptive field") == 2
    refuse("shape 1x8x8x8 -k 2 --json", "as NCHW: the result is 1x8x4x4", "as NHWC: the result is 1x4x4x8")
    refuse("shape 2x8x8 -k 2 --like torch --json", "NCL", "CHW")
    refuse("shape 1x8x8x8 -k 9", "larger than the input")


@pytest.mark.parametrize(
    ("flags", "words", "status"),
    [
        ("-k 2 -p same --like torch", ["torch has no --padding same", "tensorflow"], 2),
        ("-k 2 --ceil --like tensorflow", ["--ceil", "try --like torch"], 2),
        ("-k 2 --op median --like onnx", ["no median", "leave out --like"], 2),
        ("-k 2 -p 2 --like torch", ["half the kernel", "modular"], 1),
        ("-k 3 -d 5", ["H = 9", "spans 11", "--padding same"], 1),
        ("-k 2 --like tourch", ["did you mean torch"], 2),
        ("-k 2 --layout NCHWW", ["did you mean NCHW"], 2),
        ("-k 2 --layout HW", ["names 2 axes"], 1),
        ("-k 2x1 --axes WH", ["--axes HW"], 1),
        ("-k 2 -s 1x1x1", ["3 values"], 1),
        ("-k 2 --size 3", ["cannot be combined"], 2),
        ("-k 2.5", ["whole numbers"], 2),
        ("-k 2 -p -1", ["at least 0"], 2),
        ("", ["-k 2"], 2),
    ],
)
def test_refusals_name_the_cause_and_a_way_out(flags, words, status):
    refuse(f"shape 1x3x9x9 {flags}", *words, status=status)


def test_a_stride_that_defaults_to_one_is_pointed_out():
    assert "stride defaulted to 1" in succeed("shape 1x8x8x3 -k 2 --like tensorflow").out
    assert "defaulted" not in succeed("shape 1x8x8x3 -k 2 --like keras").out


def layers(*texts):
    return [word for text in texts for word in ("--layer", text)]


def test_alexnet():
    """Receptive field 195 and stride 32: Araujo, Norris and Sim, Computing Receptive Fields of CNNs (2019)."""
    pool = "max k=3 s=2"
    chain = layers(
        "conv k=11 s=4 p=2 c=64",
        pool,
        "conv k=5 p=2 c=192",
        pool,
        "conv k=3 p=1 c=384",
        *["conv k=3 p=1 c=256"] * 2,
        pool,
    )
    record = answer("shape Nx3x224x224", *chain)
    assert [row["output_shape"][2] for row in record["layers"]] == [55, 27, 27, 13, 13, 13, 13, 6]
    assert record["output_shape"] == [None, 256, 6, 6]
    assert (record["receptive_field"], record["cumulative_stride"], record["min_input"]) == (
        [195] * 2,
        [32] * 2,
        [63] * 2,
    )
    succeed("shape 1x3x63x63", *chain)
    refuse(f"shape 1x3x62x62 {' '.join(map(repr, chain))}", "layer 8 (max k=3 s=2)")


def test_vgg16():
    """Receptive field 212, from the same source."""
    stages = zip((2, 2, 3, 3, 3), (64, 128, 256, 512, 512), strict=True)
    chain = layers(*(text for count, width in stages for text in (*[f"conv k=3 p=same c={width}"] * count, "max k=2")))
    record = answer("shape 1x224x224x3 --like keras", *chain)
    assert (record["output_shape"], record["receptive_field"], record["min_input"]) == (
        [1, 7, 7, 512],
        [212] * 2,
        [32] * 2,
    )


@pytest.mark.parametrize(
    "flags",
    ["avg -k 3 -s 2 -p 1", "max -k 2", "max -k 2 -s 2 -p 1 --ceil", "avg -k 2 -s 2 --ceil", "lp -k 2 -s 2 --ceil"],
)
def test_frameworks_are_grouped_as_their_values_agree(flags):
    np.save("a.npy", noise((1, 8, 7, 7), "float64"))
    record = answer(f"shape a.npy --like all --op {flags}")
    assert record["frameworks"].keys() == DIALECTS.keys()
    results = [
        {pooled(f"{flags} a.npy --layout NCHW --like {name}").tobytes() for name in group["frameworks"]}
        for group in record["groups"]
    ]
    assert len(results) > 1
    assert len(set.union(*results)) == sum(map(len, results)) == len(results)
    assert all(group["differences"] for group in record["groups"][1:])


@pytest.mark.parametrize(("size", "wanted"), [(224, 7), (13, 6), (10, 7), (7, 4), (5, 8)])
def test_settings_for_a_size(size, wanted):
    np.save("a.npy", x := noise((size, size), "float32"))
    settings = answer(f"shape {size}x{size} --to {wanted}")["settings"]
    for row in settings:
        got = pooled("", *row["argv"], "a.npy")
        assert got.shape == (wanted, wanted)
        assert row["equals_adaptive"] == np.array_equal(got, poolcli.max_pool(x, size=wanted))
    if size == 224:
        assert (settings[0]["kernel"], settings[0]["stride"]) == ([32, 32], [32, 32])


@pytest.mark.parametrize("dims", ["1x56x28x28", "1x64x64x64"])
def test_settings_for_a_size_take_the_layout_from_the_framework(dims):
    found = answer(f"shape {dims} --to 4 --like keras")
    assert (found["layout"], found["layout_source"]) == ("NHWC", "--like")
    for row in found["settings"]:
        assert answer(f"shape {dims} --op", *row["argv"])["output_shape"] == found["output_shape"]


def test_drawing():
    lines = [line.split() for line in succeed("shape 4x7 -k 2x3 -s 2x3 -p 0x1:0 --draw").out.splitlines()]
    assert ["0", *"fFFoooxx"] in lines
    assert ["3", *".ooLLLxx"] in lines
    large = succeed("shape 4000x6000 -k 3 --draw").out.splitlines()
    assert len(large) < 32
    assert max(len(line) for line in large if "..." in line and "window" not in line) <= 80


def test_python_functions():
    x = np.arange(1, 17, dtype=np.float32).reshape(1, 1, 4, 4)
    firsts = [
        poolcli.avg_pool(x, 3, stride=2, padding=p, layout="NCHW", like=like).flat[0]
        for like, p in (("torch", 1), ("onnx", 1), ("tensorflow", "same"))
    ]
    assert firsts == pytest.approx([14 / 9, 3.5, 6])
    assert_same(poolcli.avg_pool([[1, 2]], (1, 2), dtype=np.float32), np.array([[1.5]], np.float32))
    assert issubclass(poolcli.PoolError, ValueError)
    for bad in ([[1], [1, 2]], ["a"], [np.ma.masked_array([1, 2], [0, 1])], 3):
        with pytest.raises(poolcli.PoolError):
            poolcli.max_pool(bad, 1)
    with pytest.raises(TypeError, match="strides"):
        poolcli.max_pool(x, 2, strides=2)
