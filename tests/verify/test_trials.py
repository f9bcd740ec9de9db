"""`vectors` and `trial`, on a zoo of kernels in C."""

import functools
import json
import math
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import poolcli
from poolcli.verify.check import verdict
from poolcli.verify.trial import trials, vectors

from support import ROOT, answer, assert_same, program, refuse, run, succeed

WINDOWS = {"3 2 1": "-k 3 -s 2 -p 1", "2 2 0": "-k 2 -s 2", "0 1 0": "--global"}
OF_ANY = (
    "shifted height_for_width skips_last_row skips_last_cell wraps_rows pads_with_zero misses_row_0 byte_column "
    "one_item channel_tail item_stride byte_channel short_offset last_odd_row column_tail delayed crashes "
    "writes_nothing short_output"
)
BUGS = {
    ("max", "int8", "3 2 1"): f"{OF_ANY} starts_at_zero starts_at_minus_127 unsigned_cells by_magnitude",
    ("max", "float32", "2 2 0"): "starts_at_zero starts_at_flt_min starts_at_minus_1e9 integer_cells skips_last_cell",
    ("max", "float32", "0 1 0"): "skips_last_cell skips_last_row height_for_width one_item",
    ("avg", "int8", "2 2 0"): "truncates floors halves_up halves_away sums_in_8_bits clamps_at_minus_127",
    ("avg", "int8", "0 1 0"): "sums_in_16_bits saturates_at_16_bits short_reciprocal divides_by_square halves_up",
    ("avg", "float32", "3 2 1"): "divides_by_kernel divisor_one_more repeats_edge pads_with_zero wraps_rows",
    ("avg", "float32", "0 1 0"): "divisor_one_more skips_last_cell",
}


@pytest.fixture(scope="module")
def zoo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("zoo")
    for dtype, kind in {"int8": "int8_t", "float32": "float"}.items():
        program(f"cc -O1 -DT={kind} {Path(__file__).with_name('zoo.c')} -o {folder / dtype} -lm")
    return folder


@pytest.fixture(scope="module", autouse=True)
def cases_made_once_for_each_layer():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(vectors, "_of_hard_shapes", functools.cache(vectors._of_hard_shapes))
        yield


def tried(zoo, op, dtype, window, bug, flags=""):
    command = f"{zoo / dtype} {bug} {op} {window} {{input}} {{output}} {{N}} {{C}} {{H}} {{W}} {{OH}} {{OW}}"
    return run(f"trial --op {op} {WINDOWS[window]} --like onnx --dtype {dtype} {flags} -- {command}")


@pytest.mark.parametrize(
    ("layer", "bug"), [(layer, bug) for layer, bugs in BUGS.items() for bug in bugs.split()], ids=str
)
def test_every_bug_is_caught_on_a_small_input(zoo, monkeypatch, layer, bug):
    monkeypatch.setattr(verdict, "causes", lambda *_: [])  # Their search takes most of the time, and has its own tests.
    done = tried(zoo, *layer, bug, "--json")
    assert done.status == 1, done
    assert math.prod(done.records[0]["failed"]["input_shape"]) < (300_000 if bug == "short_offset" else 20_000)


@pytest.mark.parametrize("layer", BUGS, ids=str)
def test_no_right_kernel_is(zoo, layer):
    (record,) = tried(zoo, *layer, "none_but_float_sums", "--json").records
    assert record["ok"] and record["failed"] is None and record["cases"] > 50


def test_the_case_that_fails_is_kept_and_explained(zoo):
    done = tried(zoo, "avg", "int8", "2 2 0", "floors", "-o kept")
    assert "--round floor" in done.out and "--round away" not in done.out
    case = json.loads(Path("kept/cases.jsonl").read_text())
    raw = f"--raw {'x'.join(map(str, case['input_shape']))}:int8 --op avg -k 2 -s 2 --like onnx"
    assert run(f"check kept/{case['input']} kept/{case['name']}_output.bin {raw}").status == 1


def test_a_program_that_hangs_or_is_missing():
    done = run(
        f"trial --op max -k 2 --timeout 0.3 -- {sys.executable} -c 'import time; time.sleep(99)' {{input}} {{output}}"
    )
    assert done.status == 1 and "--timeout" in done.out
    refuse("trial --op max -k 2 -- ./absent {input} {output}", "cannot be run", status=2)
    refuse("trial --op max -k 2 -- true {input} {output} {D}", "no field {D}", status=2)


def test_the_sample_kernel():
    for flags, status in (("", 0), ("-DSTART=0", 1)):
        program(f"cc -Wall -Werror {flags} {ROOT / 'samples/max_pool.c'} -o kernel")
        call = "trial --op max -k 3 -s 2 -p 1 --like torch --dtype int8 -- ./kernel {input} {output} {N} {C} {H} {W}"
        assert run(call).status == status


@pytest.mark.parametrize("dtype", ["int8", "int64", "uint64", "float32", "float64", "float16"])
def test_every_format_has_the_same_values(dtype):
    call = f"vectors --op max -k 2 --like keras --dtype {dtype} --shape 1x3x5x2 --seed 4"
    for suffix in ("bin", "hex", "npy", "h"):
        succeed(f"{call} --format {suffix} -o {suffix}")
    refuse(f"{call} -o bin", "exists already", status=2)
    cases = [json.loads(line) for line in Path("npy/cases.jsonl").read_text().splitlines()]
    names = [f"{case['name']}_{part}" for case in cases for part in ("input", "expected")]
    dumps = "".join(f"fwrite({name}, sizeof {name}, 1, stdout);" for name in names)
    Path("dump.c").write_text(
        "".join(f'#include "h/{name}.h"\n' for name in names) + f"#include <stdio.h>\nint main() {{{dumps}}}"
    )
    program("cc -Wall -Werror dump.c -o dump")
    stored = b"".join(np.load(f"npy/{name}.npy").tobytes() for name in names)
    assert stored == b"".join(Path(f"bin/{name}.bin").read_bytes() for name in names) == program("./dump")
    for case in cases:
        x = np.load(f"npy/{case['input']}")
        assert_same(np.load(f"npy/{case['expected']}"), x[:, :2, :4].reshape(1, 1, 2, 2, 2, 2).max((2, 4)))
        answer(f"check npy/{case['input']} hex/{case['name']}_expected.hex --op max -k 2 --like keras")


@pytest.mark.parametrize("op", ["avg", "sum", "lp", "std", "median", "min"])
@pytest.mark.parametrize("dtype", ["uint8", "int32", "float16", "bfloat16", "float64"])
def test_no_case_overflows(op, dtype):
    for case in poolcli.vectors(op, (2, 3), dtype=dtype, shape=(1, 2, 4, 6)):
        assert case.input.dtype.name == dtype and np.isfinite(case.expected.astype(float)).all(), case.name


@pytest.mark.parametrize("dtype", [np.dtype("float16"), np.dtype(ml_dtypes.bfloat16)], ids=str)
@pytest.mark.parametrize(("rows", "status"), [(56, 0), (55, 1), (0, 1)])
def test_exact_sums_tell_a_right_kernel_from_a_wrong_one_in_16_bits(monkeypatch, dtype, rows, status):
    def kernel(words, *_):
        _, input_path, output_path = words
        cells = np.fromfile(input_path, dtype).reshape(-1, 8)
        total = np.zeros(8, dtype)
        with np.errstate(all="ignore"):
            for cell in cells[: rows * 56]:
                total += cell
        (total.astype("float32") / 56**2).astype(dtype).tofile(output_path)

    monkeypatch.setattr(trials, "_run", kernel)  # Starting Python for each case would take most of the time.
    done = run(f"trial --op avg --global --like tensorflow --dtype {dtype} --shape 1x56x56x8 -- k {{input}} {{output}}")
    assert done.status == status, done.out
