"""The command and the three functions are one pooling."""

import shutil
import warnings

import dask.array
import numpy as np
import pytest
import xarray
from hypothesis import given, settings

import poolcli
from poolcli.jobs.windows import lazy

from strategies import assert_close, random_case, randoms
from support import noise, run, succeed

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata", "ignore::poolcli.PoolWarning")


def chunked(random, x):
    def sizes(length):
        edges = sorted({0, length, *(random.randint(0, length) for _ in range(random.randint(0, 3)))})
        return tuple(np.diff(edges).tolist())

    return dask.array.from_array(x, tuple(map(sizes, x.shape)))


@given(randoms)
def test_every_way_in_gives_the_reference(monkeypatch, random):
    monkeypatch.setattr(lazy, "TILE_BYTES", random.choice([8, 64, 2**20]))
    case = random_case(random)
    np.save("x.npy", case.x)
    keywords = dict(case.options)
    kernel = keywords.pop("kernel", None)
    labelled = xarray.DataArray(case.x)

    def through_files():
        poolcli.files.pool("x.npy", case.op, kernel, output="files.npy", overwrite=True, **keywords)
        return np.load("files.npy")

    def as_a_measurement():
        rules = {"pad_mode": done.records[0]["pad_mode"] if done.out else None, "split_cells": False}
        rules["nodata"] = "none"  # As in a .npy, NaN is then a value.
        if keywords.get("nodata") is not None and case.op != "count":
            rules["nan"] = "propagate"
        result = poolcli.coarsen(labelled, case.op, kernel, **rules | keywords)
        if "nodata" not in keywords:
            return result.values
        # A .npy keeps the marker that was given. In a DataArray, one that valid results reach gives way to another.
        plain = np.load("command.npy")
        is_marked = result.isnull() | (result == result.attrs.get("_FillValue", np.nan))
        return np.where(is_marked & (plain == keywords["nodata"]), plain, result).astype(plain.dtype)

    ways = [
        through_files,
        lambda: poolcli.pool(case.x, case.op, kernel, **keywords),
        as_a_measurement,
        lambda: poolcli.coarsen(chunked(random, case.x), case.op, kernel, **keywords).compute(scheduler="sync"),
    ]
    done = run(f"{case.op} x.npy -o command.npy -f --json", *case.flags())
    for way in ways:
        if done.status:
            with pytest.raises(poolcli.PoolError):
                way()
        else:
            assert_close(way(), np.load("command.npy"), case)
    if not done.status:
        assert_close(np.load("command.npy"), case.expected()[0], case)


def random_variable(random):
    names = random.sample(["time", "lat", "lon"], 3)
    shape = [random.randint(4, 9) for _ in names]
    sizes = dict(zip(names, shape, strict=True))
    coordinates = {
        "time": xarray.date_range(
            "2020-01-01", periods=sizes["time"], freq="D", calendar=random.choice(["standard", "noleap"])
        ),
        "lat": ("lat", 50 - np.arange(sizes["lat"]) * 0.5, {"units": "degrees_north"}),
        "lon": np.arange(sizes["lon"]),
        "height": 2.0,
    }
    values = noise(shape, random.choice(["float32", "float64", "int16", "uint8"]), random.getrandbits(32))
    if values.dtype.kind == "f":
        values[values > 1] = np.nan
    return xarray.DataArray(values, coordinates, names, "rain", {"units": "mm", "long_name": "Rain"})


@given(randoms)
@settings(max_examples=settings().max_examples // 8)
def test_a_data_array_is_pooled_as_its_file_is(random):
    data, op = random_variable(random), random.choice(["avg", "max", "sum", "median", "std", "count"])
    named = {name: random.randint(2, 4) for name in random.sample(data.dims, random.randint(1, 3))}
    kernel, ceil = random.choice([named, named, 2]), random.choice([None, True, False])
    typed = ",".join(f"{name}={size}" for name, size in named.items()) if kernel is named else kernel
    for store in ("x.zarr", "command.zarr", "files.zarr"):
        shutil.rmtree(store, ignore_errors=True)
    with warnings.catch_warnings(action="ignore"):
        data.to_zarr("x.zarr", zarr_format=random.choice([2, 3]))
    flag = {None: "", True: "--ceil", False: "--no-ceil"}[ceil]
    succeed(f"{op} x.zarr -k {typed} {flag} -o command.zarr")
    poolcli.files.pool("x.zarr", op, kernel, ceil=ceil, output="files.zarr")
    want = xarray.load_dataarray("command.zarr", engine="zarr")
    xarray.testing.assert_identical(xarray.load_dataarray("files.zarr", engine="zarr"), want)
    for given_data in (data, data.chunk(3), xarray.open_dataarray("x.zarr", engine="zarr", chunks=None)):
        got = poolcli.coarsen(given_data, op, kernel, ceil=ceil)
        xarray.testing.assert_allclose(got, want, atol=1e-6)
        assert (got.name, got.attrs, got.dtype, got.lat.attrs) == (want.name, want.attrs, want.dtype, want.lat.attrs)
    nan = "ignore" if data.dtype.kind == "f" else None
    np.testing.assert_allclose(poolcli.pool(data, op, kernel, ceil=ceil, nan=nan), want, atol=1e-6, strict=True)
