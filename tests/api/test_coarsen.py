"""`poolcli.coarsen` beside xarray's own, and on arrays that do not fit in memory."""

import subprocess
import sys
import warnings

import dask.array
import ml_dtypes
import numpy as np
import pytest
import xarray

import poolcli

from support import assert_same, noise


@pytest.fixture
def rain():
    values = noise((6, 8, 4), "float64")
    values[0, :3] = np.nan
    coordinates = {
        "time": xarray.date_range("2020-01-01", periods=6),
        "lead": ("time", np.arange(6) * np.timedelta64(3, "h")),
        "y": np.linspace(50, 43, 8),
        "x": np.arange(4),
    }
    return xarray.DataArray(values, coordinates, ("time", "y", "x"), "rain", {"units": "mm"})


@pytest.mark.parametrize("chunks", [None, 3])
@pytest.mark.parametrize(("op", "method"), [("avg", "mean"), ("max", "max"), ("median", "median"), ("std", "std")])
@pytest.mark.parametrize("windows", [{"y": 2, "x": 2}, {"time": 2}, {"x": 4, "time": 3}])
def test_it_agrees_with_xarray(rain, windows, op, method, chunks):
    got = poolcli.coarsen(rain.chunk(chunks) if chunks else rain, op, windows)
    assert isinstance(got.data, dask.array.Array if chunks else np.ndarray)
    with warnings.catch_warnings(action="ignore"):  # NumPy warns of windows that hold only NaN.
        xarray.testing.assert_allclose(got, getattr(rain.coarsen(windows), method)())
    assert got.attrs.pop("cell_methods")
    assert (got.name, got.attrs) == ("rain", {"units": "mm"})


def test_axes_are_named_in_every_setting(rain):
    want = rain.rolling(time=3, min_periods=1, center=True).mean()
    got = poolcli.coarsen(rain, "avg", {"time": 3}, stride={"time": 1}, padding={"time": 1}, pad_mode="ignore")
    xarray.testing.assert_allclose(got, want)
    assert_same(poolcli.coarsen(rain, "max", global_=True, axes="time").values, rain.max("time", keepdims=True).values)
    assert poolcli.coarsen(rain, "max", size={"x": 1, "y": 2}).shape == (6, 2, 1)
    assert poolcli.coarsen(rain, "max", 2, out_layout="XYT").dims == ("x", "y", "time")
    assert poolcli.coarsen(rain.rename(y="member", x="station"), "max", {"station": 2}).shape == (6, 8, 2)
    with pytest.raises(poolcli.PoolError, match=r"(?s)no axis lat.*time, y and x"):
        poolcli.coarsen(rain, "max", {"lat": 2})


def test_coordinates_that_cannot_follow_are_named(rain):
    rain = rain.assign_coords(name=("x", list("abcd")), area=(("y", "x"), np.ones((8, 4))))
    kept = poolcli.coarsen(rain, "avg", {"time": 2})
    assert (kept.coords["name"].values.tolist(), kept.area.shape) == (list("abcd"), (8, 4))
    with pytest.warns(poolcli.PoolWarning, match="the coordinate name"):
        assert "name" not in poolcli.coarsen(rain, "avg", 2).coords


@pytest.mark.parametrize("chunks", [None, 1])
def test_a_fill_value_that_was_not_decoded_still_holds(chunks):
    data = xarray.DataArray(np.int16([[1, -9, -9, -9], [3, -9, -9, -9]]), dims=("y", "x"), attrs={"_FillValue": -9})
    got = poolcli.coarsen(data.chunk(chunks) if chunks else data, "avg", 2)
    marker = -(2**31) if chunks else -9  # A lazy mean cannot know that no result will be -9.
    assert (got.values.tolist(), got.attrs) == ([[2, marker]], {"_FillValue": marker, "cell_methods": "y: x: mean"})


def test_a_dask_array_is_not_computed_and_has_even_chunks():
    def refuse(block):
        raise AssertionError("it was computed")

    x = dask.array.zeros((100, 90), chunks=(32, 25)).map_blocks(refuse, meta=np.zeros((0, 0)))
    y = poolcli.coarsen(x, "max", 3, stride=2)
    assert (y.shape, y.chunks) == ((49, 44), ((16, 16, 16, 1), (13, 13, 13, 5)))


def test_dask_arrays_of_unusual_kinds():
    x = np.arange(16).reshape(4, 4)
    halves = poolcli.coarsen(dask.array.from_array(x.astype(ml_dtypes.bfloat16), 3), "avg", 4).compute()
    assert (halves.dtype.name, float(halves[0, 0])) == ("bfloat16", 7.5)
    pixels = np.uint8([[[200, 0, 0, 30], [0, 100, 0, 10]]])
    weighted = poolcli.coarsen(dask.array.from_array(pixels, 1), "avg", (1, 2), layout="HWC", alpha="weight")
    assert weighted.compute().tolist() == [[[150, 25, 0, 20]]]
    lazy = dask.array.from_array(x, 2)
    for doubtful, words in ((dask.array.ma.masked_equal(lazy, 3), "mask"), (lazy[lazy > 2], "compute_chunk_sizes")):
        with pytest.raises(poolcli.PoolError, match=words):
            poolcli.coarsen(doubtful, "max", 2)


PEAK = """
import re, sys, dask.array, poolcli
x = dask.array.ones((64, 4096, 4096), "float32", chunks={chunks}).map_blocks(lambda block: block + 1)
assert poolcli.coarsen(x, {call}, layout="TYX").max().compute(num_workers=2) == 2
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(
    ("chunks", "call"),
    [
        ((1, 4096, 4096), "'avg', 4"),
        ((16, 1024, 1024), "'max', (3, 3, 3), stride=2"),
        ((4, 1024, 1024), "'avg', size=1, axes='T'"),
    ],
)
def test_four_gigabytes_are_pooled_in_little_memory(chunks, call):
    done = subprocess.run(
        [sys.executable, "-c", PEAK.format(chunks=chunks, call=call)], capture_output=True, check=True
    )
    assert int(done.stdout) < 500_000
