"""Layers and filters of any shape, tokens under a mask, and the memory of large results."""

import gc

import numpy as np
import pytest
from hypothesis import given
from numpy.lib.stride_tricks import sliding_window_view

import poolcli
from poolcli.engine import backend, spare

from strategies import randoms
from support import assert_same, noise

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize("op", ["max", "min", "avg"])
@given(randoms)
def test_drawn_layers(engine, op, random):
    rank = random.choice([1, 2, 2, 3])
    kernels = [random.randint(1, 14 if rank < 3 else 4) for _ in range(rank)]
    strides = [random.randint(1, 4) for _ in range(rank)]
    pads = [random.randint(0, kernel // 2) for kernel in kernels]
    sizes = [kernel + random.randrange(12) for kernel in kernels]
    sizes[-1] += random.choice([0, 30, 600, 9000] if rank == 1 else [0, 0, 30, 60])
    if rank == 2 and random.random() < 0.4:  # Small maps that keep their size.
        pads = [random.randrange(7), random.randrange(7)]
        kernels, strides, sizes = [2 * pad + 1 for pad in pads], [1, 1], [random.randint(1, 36) for _ in pads]
    shape, dtype = (random.choice([1, 2]), random.choice([1, 3, 9, 20]), *sizes), random.choice(["f4", "f4", "f2"])
    x = np.random.default_rng(random.getrandbits(32)).integers(-40, 40, shape).astype(dtype)
    x.flat[random.randrange(x.size)] = random.choice([1, 1, np.nan, np.inf, -np.inf])

    def taps(values, fill):
        padded = np.pad(values.astype(float), [(0, 0), (0, 0), *((pad, pad) for pad in pads)], constant_values=fill)
        views = sliding_window_view(padded, kernels, range(2, 2 + rank))
        return views[:, :, *(slice(None, None, stride) for stride in strides)]

    each, pad_mode = tuple(range(-rank, 0)), random.choice(["ignore", "zero"]) if op == "avg" else "ignore"
    if op == "max":
        want = taps(x, -np.inf).max(each)
    elif op == "min":
        want = taps(x, np.inf).min(each)
    else:
        want = taps(x, 0).sum(each) / taps(np.ones_like(x), pad_mode == "zero").sum(each)
    axes, place = ["L", "HW", "DHW"][rank - 1], random.choice([1, -1])
    cells = np.moveaxis(x, 1, place).copy()
    if random.random() < 0.3:  # Its planes do not lie back to back.
        cells = np.repeat(cells, 2, 0)[::2]
    options = {"stride": tuple(strides), "padding": tuple(pads), "pad_mode": pad_mode, "jobs": random.choice([1, 2, 3])}
    got = poolcli.pool(cells, op, tuple(kernels), layout=f"NC{axes}" if place == 1 else f"N{axes}C", **options)
    assert_same(np.moveaxis(got, place, 1), want.astype("float32").astype(dtype))


@pytest.mark.parametrize("op", ["max", "min", "avg"])
@given(randoms)
def test_drawn_filters(engine, op, random):
    rank = random.choice([1, 2, 2, 3])
    kernels = [random.randint(1, 14 if rank < 3 else 5) for _ in range(rank)]
    pads = [random.randint(0, kernel // 2) for kernel in kernels]
    sizes = [kernel + random.randrange(6) for kernel in kernels]
    sizes[-1] += random.choice([10, 30, 600, 20_000] if rank == 1 else [10, 30, 70])
    dtype = "float64" if op == "avg" else random.choice(["uint8", "uint16", "float64"])
    x = noise((*sizes, random.choice([1, 1, 3])), dtype, random.getrandbits(32))
    if dtype == "float64":
        x.flat[random.randrange(x.size)] = random.choice([1, np.nan, np.inf])
    padded = np.pad(x.astype(float), [*((pad, pad) for pad in pads), (0, 0)])
    is_real = np.pad(np.ones(x.shape, bool), [*((pad, pad) for pad in pads), (0, 0)])
    taps, where = (sliding_window_view(array, kernels, range(rank)) for array in (padded, is_real))
    each = tuple(range(-rank, 0))
    if op == "avg":
        want = taps.mean(each, where=where)
    else:
        want = getattr(taps, op)(each, where=where, initial=-np.inf if op == "max" else np.inf)
    options = {"stride": 1, "padding": tuple(pads), "pad_mode": "ignore", "jobs": random.choice([1, 2, 3])}
    got = poolcli.pool(x, op, tuple(kernels), layout=["LC", "HWC", "DHWC"][rank - 1], **options)
    assert got.dtype == dtype
    np.testing.assert_allclose(got, want, rtol=0, atol=1e-12)


@given(randoms)
def test_float16_is_pooled_as_float32_and_rounded_once(engine, random):
    shape = random.choice([(1, 1, 3, 70_000), (2, 1, 900, 50), (2, 3, 150, 150), (3, 200, 9, 9), (1, 40, 30, 20)])
    x = np.random.default_rng(random.getrandbits(32)).integers(-40, 40, shape).astype("float16")
    options = random.choice(
        [
            {"kernel": random.randint(1, 3), "stride": random.choice([1, 2, 7]), "ceil": random.random() < 0.5},
            {"kernel": 3, "stride": random.choice([1, 3]), "dilation": 2, "padding": "same"},
            {"kernel": (1, 2), "stride": 1, "padding": "same"},
            {"size": (random.choice([1, 2, 7, 200]), random.choice([1, 5, 33]))},
        ]
    )
    op = random.choice(["max", "min", "avg"])
    layout = "NHWC" if shape[1] > 3 and random.random() < 0.5 else "NCHW"
    options |= {"layout": layout, "jobs": random.choice([1, 2, 3])}
    assert_same(poolcli.pool(x, op, **options), poolcli.pool(x.astype("float32"), op, **options).astype("float16"))


def test_every_float16_is_converted_as_by_numpy(engine):
    halves = np.arange(1 << 16, dtype="uint16").view("float16")
    kernels = backend.kernels()
    assert_same(kernels.widen(halves), halves.astype("float32"))
    finite = np.unique(halves[np.isfinite(halves)]).astype("float32")
    ties = (finite[1:] + finite[:-1]) / 2
    ends = np.float32([np.nan, np.inf, -np.inf, -0.0, 1e-40, 65519.99])
    floats = np.concatenate([finite, ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf), ends])
    for some in (floats, ends, ends[3:]):
        out = np.empty(len(some), "float16")
        assert kernels.narrow(some, out) == kernels.compiled
        assert out.tobytes() == some.astype("float16").tobytes() or not kernels.compiled
    for count in (1, 5, 20):
        assert not kernels.narrow(np.full(count, -65520, "float32"), np.empty(count, "float16"))


@pytest.mark.parametrize("op", ["max", "avg"])
@given(randoms)
def test_tokens_under_a_mask(engine, op, random):
    shape = random.choice([1, 3, 9]), random.choice([2, 9, 40, 300]), random.choice([3, 8, 13, 96])
    x = noise(shape, "float32", random.getrandbits(32))
    mask = noise(shape[:2], "uint8", random.getrandbits(32)) < random.choice([30, 128, 255])
    x[~mask] = random.choice([np.nan, np.inf, 1e30])
    x.flat[random.randrange(x.size)] = random.choice([1, 1, np.nan])
    kept = mask[..., None]
    want = x.max(1, where=kept, initial=-np.inf) if op == "max" else x.mean(1, float, where=kept)
    want[~mask.any(1)] = np.nan
    weights, jobs = mask.astype(random.choice(["bool", "int64", "float32"])), random.choice([1, 2, 5])
    got = poolcli.pool(x, op, size=1, layout="NLC", weights=weights, squeeze=True, jobs=jobs)
    np.testing.assert_allclose(got, want, atol=1e-6)


def test_a_repeated_call_heeds_its_new_weights(engine):
    x = noise((2, 5, 16), "float32")
    for weights in np.array([[1, 1, 0, 0, 0], [0, 1, 1, 1, 1], [0.5, 2, 0, 0, 1]]):
        got = poolcli.avg_pool(x, size=1, layout="NLC", weights=np.stack([weights] * 2))
        np.testing.assert_allclose(got, np.average(x, 1, weights, keepdims=True), atol=1e-6)
    with pytest.raises(poolcli.PoolError, match="negative"):
        poolcli.avg_pool(x, size=1, layout="NLC", weights=-np.ones((2, 5)))


@pytest.mark.parametrize("dtype", ["uint8", "int16", ">i2", "float32"])
@pytest.mark.parametrize("options", [{}, {"nodata": 7}])
def test_a_repeated_call_heeds_its_new_mask(engine, dtype, options):
    x = (noise((6, 80), "uint8") % 9 * 7).astype(dtype)
    for mask in (noise(x.shape, "uint8") < 150, np.ma.nomask, noise(x.shape, "uint8", seed=1) < 30):
        cells = np.ma.MaskedArray(x, mask)
        want = np.ma.masked_equal(cells, options.get("nodata", 1)).reshape(3, 2, 40, 2).mean((1, 3))
        got = poolcli.avg_pool(cells, 2, layout="HW", **options)
        assert_same(np.ma.getmaskarray(got), np.ma.getmaskarray(want))
        np.testing.assert_allclose(got.compressed(), want.compressed(), atol=1e-5 if dtype == "float32" else 0.5)


def test_memory_is_reused_only_when_no_view_of_a_result_is_left(monkeypatch):
    monkeypatch.setattr(spare, "SIZES", range(1 << 20))
    x = noise((37, 41), "float32")
    results = [poolcli.max_pool(x + step, 1, layout="HW") for step in range(3)]
    address, view = results[2].ctypes.data, results.pop()[5:]
    assert poolcli.max_pool(x, 1, layout="HW").ctypes.data != address
    assert_same(view, x[5:] + 2)
    del view
    gc.collect()
    again = poolcli.max_pool(x, 1, layout="HW")
    assert again.ctypes.data == address
    assert_same(again, x)
    assert_same(results[1], x + 1)
