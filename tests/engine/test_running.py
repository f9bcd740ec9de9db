"""Windows that run along one axis, which have kernels of their own."""

import numpy as np
import pytest
from hypothesis import given, settings
from numpy.lib.stride_tricks import sliding_window_view

import poolcli

from strategies import randoms
from support import assert_same, noise, succeed

pytestmark = pytest.mark.filterwarnings("ignore")
BY_NUMPY = {"sum": np.sum, "avg": np.mean, "std": np.std, "median": np.median}
WITHOUT_NAN = {"sum": np.nansum, "avg": np.nanmean, "std": np.nanstd, "median": np.nanmedian}
few = settings(max_examples=settings().max_examples // 6)


def draw_series(random, kernel, dtype):
    """The windows run along the middle axis, and the series lie in any order in memory."""
    shape = random.choice([1, 1, 3, 9]), kernel + random.choice([1, 7, 50, 1100]), random.choice([1, 1, 2, 8, 13])
    generator = np.random.default_rng(random.getrandbits(32))
    if np.dtype(dtype).kind == "f":
        spread = random.choice([1, 1e-9])  # Doubles may differ only in their last bytes.
        return (generator.standard_normal(shape) * spread + random.choice([0, 1000])).astype(dtype)
    low, high = random.choice([(0, 5), (np.iinfo(dtype).min, np.iinfo(dtype).max)])
    return generator.integers(low, high, shape, dtype, endpoint=True)


def taps_of(cells, kernel, pad, fill):
    padded = np.pad(cells.astype(float), [(0, 0), (pad, pad), (0, 0)], constant_values=fill)
    return sliding_window_view(padded, kernel, 1)


@pytest.mark.parametrize("dtype", ["uint8", "int16", "int32", "float32", "float64"])
@pytest.mark.parametrize("op", BY_NUMPY)
@few
@given(randoms)
def test_running_windows_agree_with_numpy(engine, op, dtype, random):
    kernel = random.choice([2, 5, 17, 20, 31, 64, 200])
    x = draw_series(random, kernel, dtype)
    pad, fill = random.choice([0, kernel // 2]), random.choice([np.nan, np.nan, 0])
    nodata, skips_nan = random.choice([None, 3]), random.random() < 0.5
    for odd in random.sample([np.nan, np.inf, 3] if x.dtype.kind == "f" else [3, 3, 3], random.randrange(4)):
        start = random.randrange(x.shape[1])
        x[random.randrange(len(x)), start : start + random.choice([1, 1, kernel + 2]), -1] = odd
    gone = (x == nodata) | (np.isnan(x) & skips_nan)
    want = WITHOUT_NAN[op](taps_of(np.where(gone, np.nan, x.astype(float)), kernel, pad, fill), -1)
    want[taps_of(np.isnan(x) & ~gone, kernel, pad, 0).any(-1)] = np.nan
    want[taps_of(gone, kernel, pad, 1).all(-1)] = np.nan if nodata is None else nodata
    result = "float32" if dtype == "float32" else "float64"
    options = {"stride": 1, "padding": pad, "pad_mode": "zero" if fill == 0 else "ignore", "nodata": nodata}
    options |= {"nan": "ignore" if skips_nan else None, "jobs": random.choice([1, 2, 3]), "dtype": result}
    got = poolcli.pool(x, op, kernel, layout="NLC", **options)
    scale = np.abs(x[np.isfinite(x)].astype(float)).max(initial=0) * (kernel if op == "sum" else 1)
    np.testing.assert_allclose(
        got, want, rtol=1e-6 if result == "float32" else 1e-11, atol=4 * np.finfo(result).eps * scale
    )


@pytest.mark.parametrize("dtype", ["uint8", "int8", "uint16", "int16", "uint32", "int32"])
@pytest.mark.parametrize("percent", [0, 10, 50, 100])
def test_running_percentiles_of_integers(engine, percent, dtype):
    x = np.random.default_rng(0).integers(np.iinfo(dtype).min, np.iinfo(dtype).max, (1300, 2, 3), dtype, endpoint=True)
    want = np.sort(sliding_window_view(x, 101, 0), -1)[..., percent]
    assert_same(poolcli.pool(x, "percentile", 101, percent=percent, stride=1, layout="THW", axes="T"), want)


@pytest.mark.parametrize("odd", [1e30, np.inf, np.nan])
@pytest.mark.parametrize("shape", [(3000, 1), (3000, 24)])
@pytest.mark.parametrize("op", BY_NUMPY)
def test_an_odd_cell_spoils_no_window_after_it(engine, op, shape, odd):
    x = noise(shape, "float64") + 1e6
    want = BY_NUMPY[op](sliding_window_view(x, 40, 0), -1)
    x[100] = odd
    np.testing.assert_allclose(poolcli.pool(x, op, 40, stride=1, layout="LC")[101:], want[101:], rtol=1e-9)


def test_a_running_mean_that_looks_missing_is_reported(engine):
    np.save("x.npy", np.tile([4.0, 6.0], 50))
    assert "nodata" in succeed("avg x.npy --layout L -k 20 -s 1 --nodata 5 -o y.npy").err


def test_a_running_sum_that_overflows_is_refused(engine):
    with pytest.raises(poolcli.PoolError, match="float32"):
        poolcli.pool(np.full(100, 3e38, "float32"), "sum", 20, stride=1, layout="L")
