"""Zarr stores that xarray writes, pooled and opened again by xarray."""

from pathlib import Path

import netCDF4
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
    alike = "--weights none" if op == "avg" else ""  # So xarray counts the cells.
    assert not succeed(f"{op} x.zarr -k 2x2x2 --dtype float64 {alike} -o y.zarr").err
    want = getattr(xarray.open_zarr("x.zarr").coarsen(time=2, lat=2, lon=2), method)()
    got = xarray.open_zarr("y.zarr")
    xarray.testing.assert_allclose(got, want)
    done = {"cell_methods": f"time: lat: lon: {'maximum' if op == 'max' else method}"}
    assert (got.rain.attrs, got.lat.attrs) == (want.rain.attrs | done, {"units": "degrees_north"})
    succeed(f"{op} x.zarr -k 2 -o y.zarr")
    assert xarray.open_zarr("y.zarr").rain.shape == (4, 3, 4)


def test_declared_axes_hold_wherever_they_lie():
    climate().transpose("lon", "time", "lat").to_zarr("x.zarr")
    succeed("max x.zarr -k 2 -o y.zarr")
    xarray.testing.assert_allclose(xarray.open_zarr("y.zarr"), xarray.open_zarr("x.zarr").coarsen(lat=2, lon=2).max())


def test_one_of_several_variables_is_picked_by_key():
    climate().assign(snow=climate().rain * 2).to_zarr("x.zarr")
    assert answer("info x.zarr")["members"] == ["rain", "snow"]
    refuse("max x.zarr -k 2 -o y.npy", "--key: rain, snow")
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


def coarsened(data, line):
    data.to_zarr("x.zarr", mode="w")
    said = succeed(f"{line} x.zarr -o y.zarr").err
    return xarray.load_dataset("y.zarr", engine="zarr"), said


@pytest.mark.parametrize(
    ("values", "attributes", "mean"),
    [
        (np.uint8([10, 254, 30, 251]), {"valid_range": [0, 100]}, 20),
        (np.float32([10, -5, 30, 2]), {"valid_min": 3}, 20),
        (np.int16([10, 99, 30, -1]), {"valid_range": [0, 50], "scale_factor": 0.5, "_FillValue": -1}, 10),
        (np.int16([10, 99, 30, -9]), {"valid_range": [100.0, 120.0], "scale_factor": 0.5, "add_offset": 100}, 110),
        (np.int8([10, -2, 30, -3]), {"valid_range": [0, -6], "_Unsigned": "true"}, 20),
    ],
)
def test_cells_outside_the_valid_range_are_missing(values, attributes, mean):
    assert coarsened(xarray.Dataset({"v": ("x", values, attributes)}), "avg -k 4")[0].v.item() == mean


def test_dates_flags_and_truth_values():
    dates = xarray.Dataset({"v": ("x", np.array(["2020-01-01", "NaT", "2020-01-05", "NaT"], "M8[ns]"))})
    assert coarsened(dates, "avg -k 4")[0].v.values == np.datetime64("2020-01-03")
    assert coarsened(dates, "std -k 4")[0].v.attrs["units"] == "days"
    assert coarsened(xarray.Dataset({"v": ("x", np.ones(4, "int8"), {"dtype": "bool"})}), "sum -k 4")[0].v.item() == 4
    flags = {"flag_values": [1, 5], "flag_meanings": "sea town"}
    cover = xarray.Dataset({"v": (("y", "x"), np.uint8([[1, 5], [5, 5]]), flags)})
    assert coarsened(cover, "mode -k 2")[0].v.attrs.items() >= flags.items()
    assert "flag_values" not in coarsened(cover, "avg -k 2 --op-for v=avg")[0].v.attrs
    assert answer("pyramid x.zarr --levels 2 -o z.zarr")["op"] == "mode"


def test_coordinates_and_bounds_stay_within_their_windows():
    lat, lon = np.linspace(90, -90, 5), np.array([170.0, 178, -174, -166, -158])
    data = xarray.Dataset(
        {"v": (("lat", "lon"), np.ones((5, 5)), {"grid_mapping": "crs: lon lat"})}, attrs={"license": "CC0"}
    )
    data.coords["lat"], data.coords["lon"] = ("lat", lat, {"bounds": "edges"}), lon
    data["edges"], data["crs"] = (("lat", "nv"), np.c_[lat - 22.5, lat + 22.5].clip(-90, 90)), 0
    got, said = coarsened(data, "max -k 3 --ceil --key v")
    assert (got.lat.values.tolist(), got.lon.values.tolist(), said) == ([45, -90], [178, -162], "")
    assert got.edges.values.tolist() == [[-22.5, 90], [-90, -22.5]]
    assert "crs" in got and got.attrs["license"] == "CC0"
    assert coarsened(data, "max -k 4 --ceil --key v")[0].lon.values.tolist() == [-178, -158]


def test_a_curved_grid_keeps_its_centres_and_corners():
    def place(y, x):
        return 10 + 0.5 * y + 0.1 * x, (175 + 2 * x - 0.3 * y + 180) % 360 - 180

    def grid(size):
        y, x = np.indices((8 // size, 12 // size)) * size + (size - 1) / 2
        corners = [place(y + size * a / 2, x + size * b / 2) for a, b in ((1, -1), (-1, -1), (-1, 1), (1, 1))]
        data = xarray.Dataset({"v": (("y", "x"), np.ones(y.shape))})
        for index, name in enumerate(("lat", "lon")):
            data.coords[name] = ("y", "x"), place(y, x)[index], {"bounds": f"{name}_corners"}
            data[f"{name}_corners"] = ("y", "x", "corner"), np.stack([corner[index] for corner in corners], -1)
        return data

    xarray.testing.assert_allclose(coarsened(grid(1), "avg -k 2 --key v")[0], grid(2))


def test_a_store_that_xarray_refuses_is_still_read():
    group = zarr.open_group("x.zarr", mode="w")
    cells = np.float32([[1, -9], [3, 5]])
    group.create_array("v", data=cells, dimension_names=["y", "x"], attributes={"_FillValue": -9.0})
    assert pooled("avg x.zarr -k 2").item() == 3
    Path("x.zarr/broken").mkdir()
    Path("x.zarr/broken/zarr.json").write_text("{")
    assert "(broken)" in succeed("avg x.zarr -k 2 -o y.zarr").err
    assert xarray.open_zarr("y.zarr").v.values.item() == 3


def stored_as(values, dataset=(), **attributes):
    with netCDF4.Dataset("x.nc", "w") as file:
        file.setncatts(dict(dataset))
        file.createDimension("x", len(values))
        variable = file.createVariable("v", values.dtype, ["x"], fill_value=attributes.pop("_FillValue", None))
        variable[:] = values
        variable.setncatts(attributes)


@pytest.mark.filterwarnings("ignore:WARNING")
@pytest.mark.parametrize(
    ("values", "attributes", "mean"),
    [
        (np.uint8([100, 200, 220, 240]).view("i1"), {"valid_range": np.int16([0, 255])}, 190),
        (np.uint8([100, 200, 251, 255]).view("i1"), {"valid_max": np.int16(250), "_FillValue": -1}, 150),
        (np.int8([-100, 20, 20, 20]), {"valid_range": np.int16([-128, 255])}, -10),
        (np.float32([1, -9999, 3, 5]), {"FillValue": np.float32(-9999)}, 3),
        (np.int16([1, -9, 3, 5]), {"nodata": "-9"}, 3),
        (np.int16([0, -9, 4, 5]), {"nodata": 0, "_FillValue": -9}, 3),
        (np.float32([1, -1e34, 3, 5]), {"missing_value": "-1.e+34f"}, 3),
        (np.float32([1, 3, 3, 5]), {"missing_value": "none", "valid_min": "n/a"}, 3),
        (np.float64([1, 1e20, 3, 5]), {"missing_value": np.float32(1e20)}, 3),
        (np.float64([1, np.float32(-999.9), 3, 5]), {"_FillValue": -999.9}, 3),
        (np.float32([1, np.finfo("f4").min, 3, 5]), {"missing_value": -3.402823e38}, 3),
        (np.uint8([241, 1, 1, 1]), {"missing_value": np.int16(-9999)}, 61),
        (np.float32([1, -99900, -99901, 5]), {"dataset": {"MissingData": -99900.0, "RangeFolded": -99901.0}}, 3),
    ],
)
def test_markers_and_signs_in_every_spelling(values, attributes, mean):
    stored_as(values, **attributes)
    assert pooled("avg x.nc -k 4 --dtype float64").item() == mean
    assert not succeed("avg x.nc -k 4 --dtype float64 -o y.nc").err
    assert xarray.load_dataset("y.nc").v.item() == mean


def test_every_name_of_the_marker_follows_it():
    stored_as(np.int16([-1, 1, 0, 0]), missing_value=np.int16(0), FillValue=np.int16(0))
    for op, marker in (("max", 0), ("avg", -32768)):
        succeed(f"{op} x.nc -k 2 -o y.nc")
        with netCDF4.Dataset("y.nc") as file:
            assert file["v"][:].mask.tolist() == [False, True]
            assert (file["v"].missing_value, file["v"].FillValue) == (marker, marker)


def test_a_scale_that_is_not_understood():
    stored_as(np.int16([1, 3]), SCALING_FACTOR=100.0)
    assert not succeed("avg x.nc -k 2 -o y.nc").err
    assert xarray.load_dataset("y.nc").v.attrs["SCALING_FACTOR"] == 100
    assert "SCALING_FACTOR" in succeed("std x.nc -k 2 -o y.nc").err
    stored_as(np.int16([1, 3]), scale_factor=[0.5, 2])
    refuse("avg x.nc -k 2 -o y.npy", "scale_factor")
