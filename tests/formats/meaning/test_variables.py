"""Zarr stores that xarray writes, pooled and opened again by xarray."""

import numpy as np
import pytest
import xarray
import zarr

from support import answer, assert_same, noise, pooled, refuse, succeed

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata")


def climate():
    rain = np.round(noise((4, 6, 8), "float64") * 10, 1)
    rain[:, :2, :3] = np.nan
    coordinates = {
        "time": xarray.date_range("2020-01-01", periods=4, freq="2D"),
        "lat": ("lat", np.linspace(50, 45, 6), {"units": "degrees_north"}),
        "lon": np.arange(8) * 0.25,
    }
    return xarray.Dataset({"rain": (("time", "lat", "lon"), rain, {"units": "mm", "long_name": "Rain"})}, coordinates)


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize(
    "encoding",
    [{}, {"_FillValue": -999.0}, {"dtype": "int16", "_FillValue": -999, "scale_factor": 0.1, "add_offset": 5}],
    ids=["nan", "filled", "packed"],
)
@pytest.mark.parametrize(("op", "method"), [("avg", "mean"), ("max", "max")])
def test_a_variable_is_pooled_as_xarray_coarsens_it(version, encoding, op, method):
    climate().to_zarr("x.zarr", zarr_format=version, encoding={"rain": encoding})
    assert not succeed(f"{op} x.zarr -k 2x2x2 --dtype float64 -o y.zarr").err
    want = getattr(xarray.open_zarr("x.zarr").coarsen(time=2, lat=2, lon=2), method)()
    got = xarray.open_zarr("y.zarr")
    xarray.testing.assert_allclose(got, want)
    assert (got.rain.attrs, got.lat.attrs) == (want.rain.attrs, {"units": "degrees_north"})
    succeed(f"{op} x.zarr -k 2 -o y.zarr")
    assert xarray.open_zarr("y.zarr").rain.shape == (4, 3, 4)


def test_declared_axes_hold_wherever_they_lie():
    climate().transpose("lon", "time", "lat").to_zarr("x.zarr")
    succeed("max x.zarr -k 2 -o y.zarr")
    xarray.testing.assert_allclose(xarray.open_zarr("y.zarr"), xarray.open_zarr("x.zarr").coarsen(lat=2, lon=2).max())


def test_one_of_several_variables_is_picked_by_key():
    climate().assign(snow=climate().rain * 2).to_zarr("x.zarr")
    assert answer("info x.zarr")["members"] == ["rain", "snow"]
    refuse("max x.zarr -k 2 -o y.zarr", "--key: rain, snow")
    assert answer("info x.zarr --key snow")["coordinates"] == ["time", "lat", "lon"]


@pytest.mark.parametrize("attributes", [{}, {"_ARRAY_DIMENSIONS": ["y", "x"]}], ids=["plain", "0.1.0"])
def test_the_fill_value_of_another_array_is_a_value(attributes):
    zarr.create_array("x.zarr", data=np.uint8([[0, 0], [0, 8]]), fill_value=0, zarr_format=2, attributes=attributes)
    assert_same(pooled("avg x.zarr -k 2"), np.uint8([[2]]))


@pytest.mark.filterwarnings("ignore::xarray.SerializationWarning")
@pytest.mark.parametrize(
    ("values", "attributes"),
    [
        (np.int8([[100, -56], [100, -1]]), {"_Unsigned": "true", "_FillValue": -1}),
        (np.int16([[1, -9], [-8, 3]]), {"missing_value": [-9, -8]}),
        (np.int16([[1, -9], [-8, 3]]), {"_FillValue": -9, "missing_value": -8}),
        (np.float32([[1, np.nan], [3, 5]]), {"missing_value": 5.0}),
    ],
)
def test_values_are_decoded_as_xarray_decodes_them(values, attributes):
    xarray.Dataset({"v": (("y", "x"), values, attributes)}).to_zarr("x.zarr")
    succeed("avg x.zarr -k 2 --dtype float64 -o y.zarr")
    assert xarray.open_zarr("y.zarr").v.values.item() == pytest.approx(float(xarray.open_zarr("x.zarr").v.mean()))


def test_the_coordinate_of_a_series_is_no_variable():
    xarray.Dataset({"v": ("time", np.arange(4.0))}, {"time": np.arange(4)}).to_zarr("x.zarr")
    assert pooled("max x.zarr -k 2").tolist() == [1, 3]
