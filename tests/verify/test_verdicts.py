"""A verdict errs neither way, and says when it cannot tell."""

import itertools
import re
from fractions import Fraction
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings

import poolcli

from strategies import randoms
from support import noise, pooled, refuse, run, succeed


def test_zeros_and_scaled_outputs_fail_or_are_beyond_judging():
    x = noise((1, 16, 224, 224), "float16")
    y = poolcli.avg_pool(x, size=1, like="torch")
    assert poolcli.check(x, y, "avg", size=1, like="torch") and not poolcli.check(x, 0 * y, "avg", size=1, like="torch")
    np.save("x.npy", noise((1, 1, 1024, 1024), "float32")), np.save("y.npy", np.zeros((1, 1, 1, 1), "float32"))
    call = "check x.npy y.npy --op avg --global --like torch"
    done = run(f"{call} --json")
    assert (done.status, done.records[0]["ok"], done.records[0]["conclusive"]) == (3, False, False)
    assert run(call).out.startswith("inconclusive")
    np.save("y.npy", np.load("x.npy").mean(dtype="float64", keepdims=True).astype("float32"))
    succeed(call)  # It lies so close that the room which rounding leaves plays no part.


def test_the_accumulator_sets_the_tolerance():
    x = (noise((1, 28, 28, 8), "float32") + 3).astype("float16")
    y = sum(x[:, i::7, j::7] for i, j in np.ndindex(7, 7)) / np.float16(49)
    assert not poolcli.check(x, y, "avg", 7, layout="NHWC")
    assert poolcli.check(x, y, "avg", 7, layout="NHWC", accumulator="float16") and poolcli.check(
        x, y, "avg", 7, like="keras"
    )
    verdict = poolcli.check(x.astype("f4"), y.astype("f4"), "avg", 7, layout="NHWC")
    assert "--accumulator float16" in verdict.causes[0]


CHANGES = (
    *("--ceil", "-p 1", "-p same", "--pad-mode ignore", "--divisor 5", "--round floor", "--activation relu6"),
    *("-s 1", "--like onnx", "--like tflite", "--accumulator int8", "--like modular --ceil"),
)


@settings(max_examples=settings().max_examples // 3)
@given(randoms)
def test_the_flags_of_a_cause_give_the_output(random):
    np.save("x.npy", noise((1, 5, 7, 5), random.choice(["int8", "float32"])))
    op, base = (
        random.choice(["avg", "max"]),
        ["-k 3", *random.sample(["--like torch", "-s 2", "--layout NHWC", "--like keras"], 2)],
    )
    if (
        run(f"{op} x.npy {' '.join(base)} -o y.npy").status
        or run(f"{op} x.npy {' '.join(base + random.sample(CHANGES, 2))} -o y.npy").status
    ):
        return
    for cause in run(f"check x.npy y.npy --op {op} {' '.join(base)} --json").records[0]["causes"]:
        if found := re.search(r": (the call|--.*?)(?: without (.*))? gives this output", cause):
            kept = [flag for flag in base if flag.replace("-s ", "--stride ").split()[0] not in (found[2] or "")]
            flags = " ".join([*kept, found[1].replace("the call", "")])
            assert not run(f"check x.npy y.npy --op {op} {flags}").status or "buffer" in cause, cause


@pytest.mark.parametrize(
    ("spoil", "clue"),
    [
        (lambda y: np.where(np.arange(5)[:, None, None] > 2, 0, y), "last channels"),
        (lambda y: np.where(np.arange(5)[:, None, None] > 2, 0, y), "zero"),
        (lambda y: y + (np.arange(6) == 5), "border"),
        (lambda y: np.roll(y, 1, -1), "window before"),
    ],
)
def test_clues_where_no_cause_is_found(spoil, clue):
    x = noise((1, 5, 8, 12), "float32")
    verdict = poolcli.check(x, spoil(poolcli.avg_pool(x, 2, like="torch")).astype("f4"), "avg", 2, like="torch")
    _, channel, row, column = verdict.first.index
    assert not verdict.causes and clue in " ".join(verdict.clues)
    assert verdict.window == x[0, channel, 2 * row :, 2 * column :][:2, :2].ravel().tolist()


def test_an_input_that_hides_a_bug_is_pointed_out():
    for x, is_blind in ((np.abs(noise((4, 6), "float32")), True), (-np.ones((4, 6)), False)):
        assert ("starts at 0" in repr(poolcli.check(x, poolcli.max_pool(x, 2), "max", 2))) == is_blind


def test_dumps_are_read_in_the_expected_shape():
    x = noise((1, 2, 4, 6), "float32")
    y = poolcli.max_pool(x, 2, like="torch")
    np.savetxt("x.txt", x.ravel(), "%.9g"), np.savetxt("y.txt", y.reshape(-1, 4), "%.9g"), np.save("y.npy", y.ravel())
    for name in ("y.txt", "y.npy"):
        succeed(f"check x.txt {name} --raw 1x2x4x6:float32 --op max -k 2 --like torch")
    refuse("max x.txt --raw 1x2x4x6:int8 -k 2 --like torch -o z.npy", "--raw says int8")


@pytest.mark.parametrize(("text", "status"), [("1234 0x34", 2), ("0x1234 0x34", 0), ("1234 0034", 0), ("0x12 0x34", 2)])
def test_an_unknown_digit_is_no_prefix(text, status):
    np.save("x.npy", np.uint16([[0x1234, 1, 0x34, 2]])), Path("y.hex").write_text(text)
    assert run("check x.npy y.hex --op max -k 1x2").status == status


def test_indices_are_right_tied_or_wrong():
    x, y = np.float32([[[[5, 5, 1, 2], [0, 0, 5, 3]]]]), np.float32([[[[5, 5]]]])
    for indices, like, is_ok, counts in (
        ([0, 6], "torch", True, (0, 0)),
        ([1, 6], None, True, (0, 1)),
        ([1, 6], "torch", False, (0, 1)),
        ([6, 7], None, False, (2, 0)),
    ):
        verdict = poolcli.check(x, y, "max", 2, layout="NCHW", like=like, indices=indices)
        assert (verdict.ok, verdict.indices.differing, verdict.indices.ties) == (is_ok, *counts)
    np.save("x.npy", x), np.save("y.npy", y), np.int32([0, 7]).tofile("i.bin")
    assert "1 wrong" in run("check x.npy y.npy --indices i.bin --op max -k 2 --like torch").out


@pytest.mark.parametrize("op", ["avg", "max", "min"])
def test_a_result_is_moved_to_its_own_grid_and_rounded_once(op):
    np.save("x.npy", x := noise((2, 40), "int8"))
    got = pooled(f"{op} x.npy -k 2 --quant-scale 0.3 --zero-point 7 --out-scale 0.2 --out-zero-point=-9 --clamp :100")
    ratio, function = (
        Fraction(float(np.float32(0.3))) / Fraction(float(np.float32(0.2))),
        {"avg": lambda c: sum(c) / 4, "max": max, "min": min}[op],
    )
    windows = (list(map(Fraction, x[:, at : at + 2].ravel().tolist())) for at in range(0, 40, 2))
    assert got[0].tolist() == [min(max(round((function(cells) - 7) * ratio) - 9, -128), 100) for cells in windows]
    refuse(f"{op} x.npy -k 2 --quant-scale 1 --out-scale 2 --like torch -o y.npy", "torch has no", status=2)


def test_tflite_skips_nan():
    got = poolcli.max_pool(
        np.float32([np.nan, 1, 1, np.nan, np.nan, np.nan]).reshape(1, 1, 6, 1), (1, 2), like="tflite"
    )
    assert got.ravel().tolist() == [1, 1, np.finfo("f4").min]


def real_means(x, side):
    """Each framework's output for an NCHW input, with the settings that ask for it."""
    import onnxruntime
    import record_tflite
    import torch
    from onnx import helper

    tensor = torch.from_numpy(x.astype("f4")).to(getattr(torch, x.dtype.name))
    for form in (torch.contiguous_format, torch.channels_last):
        own = tensor.contiguous(memory_format=form)
        for y in (
            torch.nn.functional.avg_pool2d(own, side),
            torch.nn.functional.adaptive_avg_pool2d(own, x.shape[-1] // side),
        ):
            yield x, y.float().numpy().astype(x.dtype), "torch"
    if x.dtype != ml_dtypes.bfloat16:
        nodes = [helper.make_node("AveragePool", ["x"], ["y"], kernel_shape=[side] * 2, strides=[side] * 2)]
        for node in nodes + [helper.make_node("GlobalAveragePool", ["x"], ["y"])] * (side == x.shape[-1]):
            ends = (
                [helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), None)] for name in "xy"
            )
            model = helper.make_model(
                helper.make_graph([node], "g", *ends), opset_imports=[helper.make_opsetid("", 19)], ir_version=9
            )
            yield x, onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": x})[0], "onnx"
    for kernels in ("BUILTIN_REF", "BUILTIN_WITHOUT_DEFAULT_DELEGATES", "AUTO") if x.dtype == np.float32 else ():
        last = np.ascontiguousarray(np.moveaxis(x, 1, -1))
        made = record_tflite.interpreter(
            "avg", last, [side] * 2, [side] * 2, "valid", kernels=getattr(record_tflite.OpResolverType, kernels)
        )
        made.invoke()
        yield last, made.get_tensor(1), "tflite"


@pytest.mark.frameworks
@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("side", [2, 3, 7, 16, 56, 224, 512])
def test_real_outputs_pass_and_do_not_once_scaled(dtype, side, monkeypatch):
    monkeypatch.setattr("poolcli.verify.check.verdict.causes", lambda *_: [])  # A search in vain takes seconds.
    for windows, kind in itertools.product((1, 2), ("positive", "zero-mean", 0.1, 200.7)):
        cells = noise((1, 8, side * windows, side * windows), "float32")
        cells = np.abs(cells) + 1 if kind == "positive" else cells if kind == "zero-mean" else np.full_like(cells, kind)
        for x, y, like in real_means(cells.astype(dtype), side):
            assert poolcli.check(x, y, "avg", side, stride=side, like=like), (kind, like)
            scaled = poolcli.check(x, (y.astype("f4") * 1.03).astype(dtype), "avg", side, stride=side, like=like)
            assert not (scaled.ok and scaled.conclusive), (kind, like)


@pytest.mark.frameworks
@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16", "int8", "uint8"])
@pytest.mark.parametrize("op", ["max", "avg"])
def test_torch_passes_every_vector(op, dtype):
    import torch

    grid = {"quant_scale": 0.05, "zero_point": 77} if "int" in dtype else {}
    for options in ({"kernel": 3, "stride": 2, "padding": 1, "ceil": True}, {"size": 1}, {"size": (2, 3)}):
        if grid and op == "max" and "size" in options:
            continue
        for case in poolcli.vectors(op, like="torch", dtype=dtype, **options, **grid):
            x = (
                torch.from_numpy(case.input)
                if grid
                else torch.from_numpy(case.input.astype("f4")).to(getattr(torch, dtype))
            )
            x = torch._make_per_tensor_quantized_tensor(x, *grid.values()) if grid else x
            if "size" in options:
                y = getattr(torch.nn.functional, f"adaptive_{op}_pool2d")(x, options["size"])
            else:
                y = getattr(torch.nn.functional, f"{op}_pool2d")(x, 3, 2, 1, ceil_mode=True)
            assert poolcli.check(case.input, y.int_repr() if grid else y, op, like="torch", **options, **grid), (
                options,
                case.name,
            )
