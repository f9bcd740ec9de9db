"""Directions are averaged round the circle by every command, as SciPy does it, or else refused."""

import csv
from pathlib import Path

import numpy as np
import pytest
import xarray
import zarr
from scipy.stats import circmean, circstd

import poolcli

from support import answer, refuse, succeed

pytestmark = pytest.mark.filterwarnings("ignore:numpy.ndarray size", "ignore::poolcli.PoolWarning")
SAID = {"standard_name": "wind_from_direction", "units": "degree"}


def winds(values, attributes=SAID, **encoding):
    data = xarray.DataArray(np.array(values), dims=("y", "x"), name="wind", attrs=attributes)
    data.to_netcdf("x.nc", encoding={"wind": encoding})
    return data


def northerlies():
    angles = np.random.default_rng(0).integers(-50, 50, (8, 8)) % 360.0
    angles[0, 0] = np.nan
    return angles


def by_scipy(statistic, angles):
    windows = angles.reshape(2, 4, 2, 4).swapaxes(1, 2).reshape(2, 2, 16)
    return statistic(windows, 360, axis=-1, nan_policy="omit")


@pytest.mark.parametrize(
    "encoding", [{}, {"dtype": "i2", "_FillValue": -1}, {"dtype": "i2", "scale_factor": 0.5, "_FillValue": -1}]
)
@pytest.mark.parametrize(("op", "statistic"), [("avg", circmean), ("std", circstd)])
def test_every_way_goes_round_the_circle(op, statistic, encoding):
    data = winds(northerlies(), **encoding)
    want = by_scipy(statistic, data.values)
    assert answer(f"{op} x.nc -k 4 -o y.nc")["circular"]
    np.save("zones.npy", np.kron([[1, 2], [3, 4]], np.ones((4, 4), int)))
    succeed(f"zonal x.nc --labels zones.npy --stats {op} -o y.csv")
    ways = [
        xarray.load_dataarray("y.nc"),
        poolcli.coarsen(data, op, 4),
        poolcli.coarsen(data.chunk(3), op, 4),
        poolcli.pool(data, op, 4),
        [float(row[op]) for row in csv.DictReader(Path("y.csv").read_text().splitlines())],
    ]
    if op == "avg":
        succeed("pyramid x.nc -k 2 --levels 3 -o y.zarr")
        ways.append(zarr.open_array("y.zarr/2")[...])
    for got in ways:
        np.testing.assert_allclose(np.reshape(got, (2, 2)), want, rtol=1e-6)


@pytest.mark.parametrize(
    ("angles", "unit", "want"),
    [
        ([350, 10, 340, 20], "degree", 0),
        ([-170, 170, -160, 180], "degree", circmean([-170, 170, -160, 180], 180, -180)),
        ([6.2, 0.1, 6.0, 6.1], "rad", circmean([6.2, 0.1, 6.0, 6.1])),
        ([0, 90, 180, 270], "degree", np.nan),
        ([300] * 4, "degree", 300),
    ],
)
def test_a_mean_counts_its_angle_as_the_cells_do(angles, unit, want):
    data = winds(np.reshape(angles, (2, 2)), {**SAID, "units": unit})
    np.testing.assert_allclose(poolcli.coarsen(data, "avg", 2), want, rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "unit", "want"), [("wind_dir", "degree", 0), ("wind_dir", "1", 180), ("tilt", "degree", 180)]
)
def test_a_usual_name_with_degrees_is_a_direction_too(name, unit, want):
    data = winds([[350.0, 10.0]], {"units": unit}).rename(name)
    assert poolcli.coarsen(data, "avg", (1, 2)).item() == want


def test_weights_lengthen_the_arrows():
    data = winds([[350.0, 20.0]])
    got = poolcli.coarsen(data, "avg", (1, 2), weights=np.array([[3, 1]]))
    np.testing.assert_allclose(got, circmean([350, 350, 350, 20], 360))


def test_what_cannot_go_round_is_refused():
    winds(northerlies())
    Path("boxes.csv").write_text("0,0,4,4\n")
    np.save("zones.npy", np.ones((8, 8), int))
    refuse("median x.nc -k 2 -o y.nc", "directions", "--op-for wind=avg")
    refuse("pyramid x.nc --op median -o y.zarr", "directions")
    refuse("zonal x.nc --labels zones.npy --stats p90 -o y.csv", "directions")
    refuse("roi x.nc --boxes boxes.csv --size 2 -o y.npy", "directions")
    succeed("median x.nc -k 8 --op-for wind=median -o y.nc")
    assert xarray.load_dataarray("y.nc").item() == np.nanmedian(northerlies())
