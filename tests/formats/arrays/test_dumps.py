"""What devices and models write: headerless buffers, Verilog's hex, safetensors and bfloat16."""

from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import poolcli

from support import answer, assert_same, files, noise, pooled, program, read, refuse, run, succeed

BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
DTYPES = ["int8", "uint8", "int16", "int32", "uint64", "float16", "float32", "float64", BFLOAT16]
SHAPE = (1, 4, 6, 3)


def tensor(dtype):
    return noise(SHAPE, "float32").astype(dtype) if dtype == BFLOAT16 else noise(SHAPE, dtype)


def halved(x):
    return x.reshape(1, 2, 2, 3, 2, 3).max((2, 4))


def simulate(body):
    Path("bench.v").write_text(f"module bench; integer i; {body} endmodule")
    program("iverilog -o bench bench.v")
    return program("vvp -n bench").decode()


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_a_buffer_in_and_out(dtype):
    x = tensor(dtype)
    x.tofile("x.raw")
    succeed(f"max x.raw --raw 1x4x6x3:{x.dtype} --like tflite -k 2 -o y.bin")
    assert Path("y.bin").read_bytes() == halved(x).tobytes()
    assert answer(f"check x.raw y.bin --raw 1x4x6x3:{x.dtype} --op max -k 2 --like tflite")["ok"]


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_verilog_reads_our_hex_and_we_read_its(dtype):
    x = tensor(dtype)
    x.tofile("x.bin")
    flags, signed = f"--raw 1x4x6x3:{x.dtype} --layout NHWC", x.dtype.kind == "i"
    succeed(f"max x.bin {flags} -k 1 -o x.hex")
    shown = simulate(
        f"reg {'signed' * signed} [{8 * x.itemsize - 1}:0] cells [0:{x.size - 1}]; "
        f'initial begin $readmemh("x.hex", cells); $writememh("dump.hex", cells); '
        f'for (i = 0; i < {x.size}; i = i + 1) $display("%0d", cells[i]); end'
    )
    assert list(map(int, shown.split())) == x.view(f"{'i' if signed else 'u'}{x.itemsize}").ravel().tolist()
    succeed(f"max dump.hex {flags} -k 2 -o y.bin")
    assert Path("y.bin").read_bytes() == halved(x).tobytes()


def test_hex_as_people_write_it():
    Path("a.hex").write_bytes(b"\xef\xbb\xbf// input\r\n@0\r\nFF 0x7f /* two\nlines */ 8_0\r\n@3 5\r\n")
    assert_same(read("a.hex", "--raw 2x2:int8"), np.int8([[-1, 127], [-128, 5]]))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("01\n02\n03\n", "has 3 values, but 2x2 int8 has 4"),
        ("01\nxx\n03\n04", "'xx' on line 2 has unknown bits"),
        ("01020304", "more than 8 bits"),
        ("01 02 @8 03 04", "is an address"),
        ("-1 2 3 4", "not hexadecimal"),
    ],
)
def test_doubtful_hex_is_refused(text, words):
    Path("a.hex").write_text(text)
    refuse("max a.hex --raw 2x2:int8 -k 1", words)


def test_a_buffer_needs_a_description_that_fits():
    Path("dumps").mkdir()
    Path("dumps/x.bin").write_bytes(b"\x89PNG" + bytes(92))
    assert answer("max dumps --raw 8x6:int16 -k 2 -o out")["output_shape"] == [4, 3]
    assert files("out") == ["x.bin"]
    refuse("max dumps/x.bin --raw 8x8:int16 -k 2", "96 bytes", "128")
    refuse("max out/x.bin -k 2", "--raw")
    refuse("max dumps/x.bin --raw 8x6 -k 2", "--raw", status=2)


def test_an_output_buffer_of_another_size_fails_with_its_cause():
    x = noise((1, 5, 5, 2), "int8")
    x.tofile("x.bin")
    np.pad(x, [(0, 0), (0, 1), (0, 1), (0, 0)], "edge").reshape(1, 3, 2, 3, 2, 2).max((2, 4)).tofile("y.bin")
    done = run("check x.bin y.bin --raw 1x5x5x2:int8 --op max -k 2 --like tflite")
    assert (done.status, "18 bytes" in done.out, "--padding same" in done.out) == (1, True, True)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_safetensors_in_and_out(dtype):
    x = tensor(dtype)
    save_file({"layer.in": x, "layer.out": halved(x)}, "dump.safetensors")
    succeed("max dump.safetensors --key layer.in --layout NHWC -k 2 -o y.safetensors")
    assert_same(load_file("y.safetensors")["layer.in"], halved(x))
    assert answer("info y.safetensors")["dtype"] == x.dtype.name
    for output in ("y.safetensors", "dump.safetensors --output-key layer.out"):
        assert answer(f"check dump.safetensors {output} --key layer.in --op max -k 2 --layout NHWC")["ok"]
    refuse("max dump.safetensors -k 2 -o y.npy", "--key: layer.in, layer.out")
    succeed("max dump.safetensors -k 1x3 --layout NHWC -o all.safetensors")
    assert {key: values.shape[2] for key, values in load_file("all.safetensors").items()} == {
        "layer.in": 2,
        "layer.out": 1,
    }


def test_a_cut_safetensors_file_is_refused():
    save_file({"x": tensor("float32")}, "x.safetensors")
    Path("x.safetensors").write_bytes(Path("x.safetensors").read_bytes()[:-8])
    refuse("max x.safetensors -k 2", "truncated")


def test_any_nan_stays_nan_in_a_bfloat16_buffer():
    np.save("x.npy", np.uint32([[0x7F800001, 0x3F800000]]).view("float32"))
    succeed("max x.npy -k 1 --dtype bfloat16 -o y.bin")
    np.testing.assert_equal(np.fromfile("y.bin", BFLOAT16).astype("float32"), [np.nan, 1])


def test_bfloat16_is_summed_in_float32_and_rounded_once():
    x = (noise((40, 40), "float32") + 9).astype(BFLOAT16)
    means = x.astype("float64").reshape(5, 8, 5, 8).mean((1, 3))
    assert_same(poolcli.avg_pool(x, 8), means.astype(BFLOAT16))
    save_file({"x": x}, "x.safetensors")
    assert_same(pooled("avg x.safetensors -k 8"), means.astype(BFLOAT16).astype("float32"))
    assert_same(pooled("avg x.safetensors -k 8 --dtype float32"), means.astype("float32"))
    assert "bfloat16" in succeed("avg x.safetensors -k 8 -o y.npy").err
    floats = np.float32([[1 + 2**-8, 1 + 3 * 2**-8, np.nan, -np.inf, 3.4e38]])
    assert poolcli.max_pool(floats, 1, dtype="bfloat16").tobytes() == floats.astype(BFLOAT16).tobytes()


@pytest.mark.parametrize("names", [["__metadata__"], ["a", "__metadata__"]])
def test_safetensors_refuses_the_name_that_it_keeps_for_itself(names):
    np.savez("x.npz", **dict.fromkeys(names, np.ones((4, 4))))
    refuse("max x.npz -k 2 -o y.safetensors", "cannot hold an array named __metadata__", ".npz")
    succeed("max x.npz -k 2 -o y.npz")
