"""Attributes are carried, and those that describe the grid move with it."""

from pathlib import Path

import h5py
import netCDF4
import numpy as np
import pytest
import xarray
from rasterio import Affine

import poolcli

from support import succeed

LAT, LON = 49.75 - 0.5 * np.arange(4), 10.125 + 0.25 * np.arange(8)
PLACE = Affine(0.25, 0, 10, 0, -0.5, 50)


def weather(of_variable=(), of_dataset=(), lat=LAT):
    axes = {"lat": ("lat", lat, {"units": "degrees_north"}), "lon": ("lon", LON, {"units": "degrees_east"})}
    values = ("time", "lat", "lon"), np.ones((4, 4, 8)), dict(of_variable)
    return xarray.Dataset({"a": values, "b": values}, axes, dict(of_dataset))


def pooled_file(data, flags):
    data.to_netcdf("x.nc")
    warnings = succeed(f"max x.nc {flags} -o y.nc").err
    return xarray.load_dataset("y.nc"), warnings


@pytest.mark.parametrize("key", ["", "--key a"])
def test_a_name_that_only_sounds_like_the_grid_is_carried(key):
    stated = {"measurement_height": "10 m", "original_name": "T2M", "wavelength_min": 400.0, "nx": 77}
    result, warnings = pooled_file(weather(stated, stated), f"-k 2 {key}")
    assert (result.attrs, warnings) == (stated, "")
    assert result.a.attrs.items() >= stated.items()


@pytest.mark.parametrize("way", ["", "--key a", "memory"])
def test_the_attributes_of_a_dataset_describe_its_new_grid(way):
    def described(lat, lon, days):
        return {
            "geospatial_lat_resolution": f"{lat[0] - lat[1]:g} degree",
            "geospatial_lon_resolution": lon[1] - lon[0],
            "geospatial_lat_min": lat.min(),
            "geospatial_lon_max": lon.max() + (lon[1] - lon[0]) / 2,
            "time_coverage_resolution": f"P{days}D",
            "WEST-EAST_GRID_DIMENSION": lon.size + 1,
        }

    data = weather(of_dataset=described(LAT, LON, 1))
    if way == "memory":
        result = poolcli.coarsen(data, "max", {"time": 4, "lat": 2, "lon": 3}, ceil=False)
    else:
        result, _ = pooled_file(data, f"-k time=4,lat=2,lon=3 --no-ceil {way}")
    assert result.attrs == described(result.lat.values, result.lon.values, 4)


def test_a_transform_moves_as_rasterio_composes_it():
    data = weather({"transform": PLACE[:6], "res": (0.25, 0.5), "grid_mapping": "crs"})
    data["crs"] = (), 0, {"GeoTransform": " ".join(map(str, PLACE.to_gdal()))}
    result, warnings = pooled_file(data, "-k 3x4 -s 1x2")
    want = PLACE * Affine.translation(1, 1) * Affine.scale(2, 1)
    assert want * (0.5, 0.5) == (result.lon[0], result.lat[0])
    assert Affine(*result.a.attrs["transform"]) == want
    assert Affine.from_gdal(*map(float, result.crs.attrs["GeoTransform"].split())) == want
    assert (result.a.attrs["res"].tolist(), warnings) == ([0.5, 0.5], "")


def test_a_north_up_transform_of_rising_latitudes_loses_its_top_row():
    result, _ = pooled_file(weather({"transform": PLACE[:6]}, lat=LAT[::-1]), "-k 3x1 --no-ceil")
    assert Affine(*result.a.attrs["transform"]) * (0.5, 0.5) == (result.lon[0], result.lat[-1])


@pytest.mark.parametrize(("value", "kernel"), [("1 km", "2x4"), ("1/4 degree", "2"), ("T63", "2")])
def test_an_attribute_that_cannot_move_is_named(value, kernel):
    result, warnings = pooled_file(weather(of_dataset={"spatial_resolution": value}), f"-k {kernel}")
    assert not result.attrs
    assert warnings.count("spatial_resolution") == 1


def test_a_summary_stays_only_while_the_values_do():
    data = weather({"actual_range": [1.0, 1.0]})
    assert "actual_range" in pooled_file(data, "-k 1")[0].a.attrs
    assert "actual_range" not in pooled_file(data, "-k 2")[0].a.attrs


def test_the_gates_of_a_radar_follow_their_coordinate():
    gates = {"meters_between_gates": 100.0, "meters_to_center_of_first_gate": 50.0}
    data = xarray.Dataset({"v": ("range", np.ones(8))}, {"range": ("range", 50.0 + 100 * np.arange(8), gates)})
    pooled_file(data, "-k range=4")
    with netCDF4.Dataset("y.nc") as file:
        gates = file["range"]
        assert (gates.meters_to_center_of_first_gate, gates.meters_between_gates) == (gates[0], gates[1] - gates[0])


def test_a_voxel_size_and_its_offset_move():
    with h5py.File("x.h5", "w") as file:
        raw = file.create_dataset("raw", data=np.ones((4, 6, 6), "u1"))
        raw.attrs.update(voxel_size=[40, 4, 4], offset=[0, 100, 200])
    assert not succeed("max x.h5 -k 1x4x2 -s 1x2x2 -o y.h5").err
    with h5py.File("y.h5") as file:
        stated = {key: value.tolist() for key, value in file["raw"].attrs.items()}
    assert stated == {"voxel_size": [40, 8, 8], "offset": [0, 104, 200]}


def test_a_crop_moves_them_and_a_batch_of_crops_has_none():
    with h5py.File("x.h5", "w") as file:
        file.create_dataset("raw", data=np.ones((8, 8), "u1")).attrs.update(voxel_size=[4, 4], offset=[100, 200])
    succeed("roi x.h5 --box 2,4,6,8 --size 2 --aligned -o crop{index}.h5")
    with h5py.File(next(Path().glob("crop*.h5"))) as file:
        assert [file["raw"].attrs[key].tolist() for key in ("voxel_size", "offset")] == [[8, 8], [116, 208]]
    assert "voxel_size" in succeed("roi x.h5 --box 2,4,6,8 --box 0,0,2,2 --size 2 -o y.h5").err
    with h5py.File("y.h5") as file:
        assert not file["raw"].attrs
