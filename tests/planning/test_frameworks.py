"""Outputs that were recorded from the real frameworks, and faults that people reported in other tools."""

import json
from pathlib import Path

import numpy as np
import pytest

from support import assert_same, refuse, run, succeed

FOLDER = Path(__file__).parents[1] / "conformance"


def cases(name):
    return [json.loads(line) for line in (FOLDER / name).read_text().splitlines()]


RECORDINGS = (".", "tflite", "requantized")
RECORDED = [case for folder in RECORDINGS for case in cases(f"{folder}/cases.jsonl")]


@pytest.fixture(scope="module")
def arrays():
    found = {}
    for folder in RECORDINGS:
        with np.load(FOLDER / folder / "arrays.npz") as stored:
            found |= stored
    return found


def check(case, arrays):
    line = " ".join([*case["argv"], "input.npy -o out.npy"])
    for name in ("input", "boxes"):
        if name in arrays:
            np.save(f"{name}.npy", arrays[name])
    line += "".join(f" --{name} {name}.npy" for name in ("boxes", "indices") if name in arrays)
    if case.get("refuse"):
        refuse(line, "error", status=(1, 2))
        return
    succeed(line)
    tolerance = {name: case.get(name, 0) for name in ("rtol", "atol")}
    if any(tolerance.values()):
        np.testing.assert_allclose(np.load("out.npy"), arrays["expect"], **tolerance, strict=True)
    else:
        assert_same(np.load("out.npy"), arrays["expect"])
    if "indices" in arrays:
        assert_same(np.load("indices.npy"), arrays["indices"])


@pytest.mark.parametrize("case", RECORDED, ids=lambda case: case["id"])
def test_recorded(engine, arrays, case):
    check(case, {name: arrays[case[name]] for name in ("input", "boxes", "expect", "indices") if name in case})


def test_check_passes_every_recorded_output(arrays):
    for case in (case for case in RECORDED if "expect" in case):
        for name in (name for name in ("input", "expect", "boxes") if name in case):
            np.save(f"{name}.npy", arrays[case[name]])
        flags = ["--boxes=boxes.npy"] if "boxes" in case else []
        if case["source"].endswith("adaptive_avg_pool3d"):  # Its sums are narrow, which only --like allows for.
            flags += ["--like=torch"]
        done = run("check input.npy expect.npy --op", *case["argv"], *flags)
        assert done.status == 0, (case["id"], done)


@pytest.mark.parametrize("case", cases("reported.jsonl"), ids=lambda case: case["id"])
def test_reported(engine, case):
    dtypes = {"input": case["dtype"], "expect": case.get("expect_dtype"), "boxes": "float32"}
    check(case, {name: np.array(case[name], dtype) for name, dtype in dtypes.items() if name in case})
