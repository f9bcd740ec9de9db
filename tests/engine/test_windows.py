"""Every set of kernels against the plain-loop reference."""

import itertools
import statistics
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given, settings

import poolcli
from poolcli.engine import pooling

import reference
from strategies import DTYPES, OPS, Case, assert_close, awkward_array, awkward_storage, random_case, randoms
from support import assert_same, blocks, noise


def check_against_reference(case, random):
    with_indices = case.op in ("max", "min") and random.random() < 0.5
    x = awkward_storage(random, case.x)

    def call():
        return poolcli.pool(x, case.op, return_indices=with_indices, jobs=random.choice([1, 3]), **case.options)

    try:
        want, indices = case.expected()
    except reference.Refused:
        with pytest.raises(poolcli.PoolError):
            call()
        return
    got = call()
    assert_close(got[0] if with_indices else got, want, case)
    if with_indices:
        assert_same(got[1], indices)


@pytest.mark.parametrize("op", OPS)
@given(randoms)
def test_matches_reference(engine, op, random):
    check_against_reference(random_case(random, [op]), random)


@given(randoms)
def test_matches_reference_in_tiny_blocks(engine, monkeypatch, random):
    monkeypatch.setattr(pooling, "BLOCK_BYTES", random.choice([8, 64, 256]))
    monkeypatch.setattr(pooling, "_LARGEST_BLOCK", 256)
    monkeypatch.setattr(pooling, "SHORTEST_ROW", random.choice([1, 4]))
    check_against_reference(random_case(random), random)


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32"])
@pytest.mark.parametrize("shape", [(6, 20011), (6, 7001, 3), (6, 301, 70), (4, 6, 3000)])
def test_rows_longer_than_a_line(engine, shape, dtype):
    x, layout = noise(shape, dtype), "HWC"[: len(shape)]
    assert_same(poolcli.max_pool(x, 2, layout=layout), blocks(x).max((1, 3)))
    means = blocks(x.astype(np.float64), 3).mean((1, 3))
    want = means if dtype == "float32" else np.rint(means)
    np.testing.assert_allclose(poolcli.avg_pool(x, 3, layout=layout), want, atol=1e-6)
    np.testing.assert_allclose(
        poolcli.pool(x, "median", 2, layout=layout, dtype="float64"), np.median(blocks(x.astype(float)), (1, 3))
    )


@pytest.mark.parametrize("kernel", [9, 31, 64, 101])
def test_wide_windows(engine, kernel):
    x = noise((130, 140), "uint16")
    windows = np.lib.stride_tricks.sliding_window_view(x, (kernel, kernel))
    assert_same(poolcli.max_pool(x, kernel, stride=1), windows.max((2, 3)))
    assert_same(poolcli.pool(x, "sum", kernel, stride=1), windows.sum((2, 3), np.uint64))
    assert_same(poolcli.pool(x, "median", kernel, stride=9, dtype="float64"), np.median(windows[::9, ::9], (2, 3)))


@pytest.mark.parametrize("op", ["max", "avg", "min", "mode"])
@pytest.mark.parametrize(("kernel", "stride", "pad"), [(3, 1, 1), (5, 1, 2), (3, 2, 1), (2, 2, 0)])
@settings(max_examples=settings.default.max_examples // 20)
@given(randoms)
def test_the_windows_that_have_kernels_of_their_own(engine, op, kernel, stride, pad, random):
    channels = random.choice([1, 1, 2, 3, 5, 8, 35])
    shape = (random.randint(2, 6), random.choice([7, 8, 9, 20, 70]) if channels < 8 else 5, channels)
    x = awkward_array(
        random, shape, random.choice(["float32"] * 12 + [*DTYPES]) if stride == 1 else random.choice(DTYPES)
    )
    zero = op == "avg" and random.random() < 0.5
    options = {
        "kernel": kernel,
        "stride": stride,
        "padding": pad,
        "pad_mode": "zero" if zero else "ignore",
        "layout": "HWC",
    }
    windows = {axis: reference.sliding(shape[axis], kernel, stride, 1, (pad, pad), False) for axis in (0, 1)}
    check_against_reference(Case(x, op, options, lambda: windows, {"zero": zero}), random)


@pytest.mark.parametrize("dtype", ["uint8", "int8", "uint16", "int32", "uint32", "uint64"])
def test_every_order_of_four_labels(engine, dtype):
    limits = np.iinfo(dtype)
    windows = np.array(list(itertools.product([limits.min, 1, 2, limits.max], repeat=4)), dtype)
    x = windows.reshape(-1, 2, 2).transpose(1, 0, 2).reshape(2, -1)
    assert poolcli.pool(x, "mode", 2)[0].tolist() == [min(statistics.multimode(w)) for w in windows.tolist()]


def test_an_infinity_spoils_only_its_own_wide_windows(engine):
    x = np.ones((90, 90), np.float32)
    x[0, 0] = np.inf
    want = np.ones((60, 60), np.float32)
    want[0, 0] = np.inf
    assert_same(poolcli.avg_pool(x, 31, stride=1), want)


def test_long_float32_sums_keep_their_digits(engine):
    x = np.full((3000, 2000), 0.1, np.float32)
    assert poolcli.avg_pool(x, size=1).item() == pytest.approx(0.1, rel=2e-7)


def test_sums_that_overflow_on_the_way(engine):
    for dtype in ("float16", "float32"):
        x = np.full((4, 40), np.finfo(dtype).min)
        assert_same(poolcli.avg_pool(x, 2), x[:2, :20])
        assert_same(poolcli.pool(x, "median", 2), x[:2, :20])
        with pytest.raises(poolcli.PoolError, match="does not fit"):
            poolcli.pool(x, "sum", 2)


def test_64_bit_integers_are_exact(engine):
    x = np.array([2**64 - 1, 2**64 - 4, 2**63 + 1, 2**63 + 2], np.uint64)
    assert poolcli.avg_pool(x, 2).tolist() == [2**64 - 2, 2**63 + 2]
    assert poolcli.pool(x, "median", 2, round="floor").tolist() == [2**64 - 3, 2**63 + 1]
    with pytest.raises(poolcli.PoolError, match="does not fit uint64"):
        poolcli.pool(x, "sum", 2)
    signed = np.array([-(2**63), 2**62 + 1], np.int64)
    assert poolcli.pool(signed, "sum", 2).tolist() == [1 - 2**62]
    assert poolcli.pool(signed[1:], "lp", 1, norm=1).tolist() == [2**62 + 1]


def test_integer_norms(engine):
    assert poolcli.pool(np.array([4, 0], np.uint8), "lp", 2, norm=3, round="floor").tolist() == [4]
    assert poolcli.pool(np.array([3, -4], np.int8), "lp", 2).tolist() == [5]
    assert poolcli.pool(np.array([60000, 1], np.uint16), "lp", 2, norm=100).tolist() == [60000]
    with pytest.raises(poolcli.PoolError, match="128, does not fit int8"):
        poolcli.pool(np.array([-128], np.int8), "lp", 1, norm="inf")


@pytest.mark.parametrize("norm", [2, 7.5, 100, 800])
def test_norms_whose_powers_no_float_holds(engine, norm):
    x = np.array([3e-200, -4e-200, 1e-300, 0, 0, 0, 5, 4.9, 1e250, 1e-250, -2e300, 2e300, np.inf, 1, 2, np.nan])
    pairs = [[Decimal(abs(value)) for value in pair] for pair in x[:-4].reshape(-1, 2)]
    want = [float(sum(value ** Decimal(norm) for value in pair) ** (1 / Decimal(norm))) for pair in pairs]
    np.testing.assert_allclose(poolcli.pool(x, "lp", 2, norm=norm), [*want, np.inf, np.nan], rtol=1e-13)


def test_true_stored_as_255(engine):
    assert poolcli.pool(np.array([255, 255, 0, 1], np.uint8).view(bool), "sum", 2).tolist() == [2, 1]


def test_padding_far_wider_than_the_input(engine):
    x = np.array([[1.0, 5.0], [3.0, 2.0]])
    assert_same(poolcli.max_pool(x, 10**9 + 1, stride=1, padding="same"), np.full((2, 2), 5.0))
    assert_same(poolcli.avg_pool(x, 10**9 + 1, stride=1, padding="same"), np.full((2, 2), 2.75))
    assert_same(poolcli.pool(x, "median", 10**9 + 1, stride=1, padding="same"), np.full((2, 2), 2.5))


def test_quantized_results_stay_on_the_grid_or_are_dequantized(engine):
    x, grid = np.array([10, 13], np.uint8), {"quant_scale": 0.5, "zero_point": 12}
    assert poolcli.max_pool(x, 2, dtype="float32", **grid).tolist() == [0.5]
    assert poolcli.avg_pool(x, 2, dtype="float32", **grid).tolist() == [-0.25]
    assert poolcli.pool(x, "sum", 2, **grid).tolist() == [11]
    assert poolcli.max_pool(x[:1], 2, padding=[(0, 1)], pad_mode="zero", **grid).tolist() == [12]


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "uint32", "float32"])
def test_alpha_weights_the_colours(engine, dtype):
    x = np.array([[[200, 0, 0, 30], [0, 100, 0, 10], [9, 9, 9, 0], [7, 7, 7, 0]]], dtype)
    want = np.array([[[150, 25, 0, 20], [0, 0, 0, 0]]], dtype)
    assert_same(poolcli.avg_pool(x, (1, 2), layout="HWC", alpha="weight"), want)


def test_pooling_in_a_thread_that_outlives_the_main_one():
    script = (
        "import threading, numpy, poolcli\n"
        "def late():\n"
        "    threading.main_thread().join()\n"
        "    print(poolcli.max_pool(numpy.ones((8, 3, 512, 512), 'f4'), 2, jobs=2).sum())\n"
        "poolcli.max_pool\n"
        "threading.Thread(target=late).start()\n"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.stderr, float(done.stdout)) == ("", 8 * 3 * 256 * 256)
