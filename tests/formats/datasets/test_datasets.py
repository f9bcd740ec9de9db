"""Whole datasets, written by xarray and netCDF4, and judged by those and by CDO."""

import subprocess
import sys
import tracemalloc
from pathlib import Path

import h5py
import netCDF4
import numpy as np
import pytest
import rasterio
import xarray

import poolcli

from support import answer, assert_same, noise, program, refuse, save_raster, succeed, valid_ome_zarr

pytestmark = pytest.mark.filterwarnings(
    "ignore:Consolidated metadata", "ignore:The data type", "ignore:numpy.ndarray size"
)


def weather():
    lat, lon, cells = np.arange(-35.0, 40, 10), np.arange(0.0, 120, 10), ("time", "lat", "lon")
    heat = 280 + noise((4, 8, 12), "float64")
    heat[0, 0, 0] = np.nan
    data = xarray.Dataset(
        {
            "t2m": (cells, heat, {"units": "K", "grid_mapping": "crs", "cell_measures": "area: size"}),
            "tp": (("lon", "time", "lat"), np.abs(noise((12, 4, 8), "float32")), {"units": "m"}),
            "cover": (cells[1:], noise((8, 12)) // 128, {"flag_values": np.uint8([0, 1, 2]), "flag_meanings": "a b c"}),
            "size": (cells[1:], np.ones((8, 12))),
            "zonal": ("lat", lat * 2),
            "co2": ("time", [1, 2, 3, 4], {"long_name": "untouched"}),
            "remark": ("time", list("abcd")),
            "lat_bnds": (("lat", "nv"), lat[:, None] + [-5, 5]),
            "crs": ((), 0, {"grid_mapping_name": "latitude_longitude"}),
        },
        {
            "time": xarray.date_range("2020-01-01", periods=4, freq="6h"),
            "lat": ("lat", lat, {"units": "degrees_north", "bounds": "lat_bnds"}),
            "lon": ("lon", lon, {"units": "degrees_east"}),
        },
        {"licence": "CC0", "version": 3},
    )
    data.t2m.encoding = {"dtype": "int16", "scale_factor": -0.001, "add_offset": 280.0, "_FillValue": -32767}
    return data


def save(data, name, **more):
    data.to_netcdf(name, **more) if name.endswith("nc") else data.to_zarr(name, **more)


def load(name):
    return xarray.load_dataset(name, engine="netcdf4" if name.endswith("nc") else "zarr")


@pytest.mark.parametrize(
    ("given", "made", "more"),
    [
        ("x.nc", "y.nc", {}),
        ("x.nc", "y.nc", {"format": "NETCDF3_64BIT"}),
        ("x.nc", "y.zarr", {}),
        ("x.zarr", "y.nc", {}),
        ("x.zarr", "y.zarr", {"zarr_format": 2}),
        ("x.zarr", "y.zarr", {"zarr_format": 3}),
    ],
)
def test_every_variable_is_pooled_or_copied(given, made, more):
    save(weather(), given, **more)
    for _ in range(2):  # The result can be replaced.
        record = answer(f"max {given} -k 4 --op-for tp=sum -o {made} --preview p.png")
    data, got = load(given), load(made)
    windows = data.coarsen(lat=4, lon=4)
    assert (
        not record["warnings"] and set(got.variables) == set(data.variables) and got.attrs.items() >= data.attrs.items()
    )
    xarray.testing.assert_allclose(got[["t2m", "zonal"]], windows.max()[["t2m", "zonal"]])
    xarray.testing.assert_allclose(got[["tp", "size"]], windows.sum()[["tp", "size"]])
    xarray.testing.assert_identical(
        got[["co2", "remark"]].drop_attrs(deep=False), data[["co2", "remark"]].drop_attrs(deep=False)
    )
    assert got.cover[0, 0] == np.bincount(data.cover.values[:4, :4].ravel()).argmax()
    assert got.lat_bnds.values.tolist() == [[-40, 0], [0, 40]] and got.lat.bounds == "lat_bnds"
    assert (got.t2m.encoding["dtype"], got.t2m.grid_mapping, got.t2m.cell_methods) == (
        "int16",
        "crs",
        "lat: lon: maximum",
    )
    by_key = {member["key"]: member for member in record["members"]}
    assert by_key["tp"] == {"key": "tp", "op": "sum", "input_shape": [12, 4, 8], "output_shape": [3, 4, 2]}
    assert [by_key[key]["op"] for key in ("cover", "size", "co2")] == ["mode", "sum", None]


@pytest.mark.parametrize("chunks", [None, 2])
@pytest.mark.parametrize("kernel", [{"lon": 3, "lat": 2}, {"time": 2}, {"T": 2, "X": 5}])
def test_coarsen_gives_what_the_command_does(kernel, chunks):
    data = weather().drop_vars("remark").drop_encoding()
    data["time_bnds"] = ("time", "nv"), data.time.values[:, None] + np.array([0, 6], "m8[h]")
    data.time.attrs["bounds"], data.time.encoding["units"] = "time_bnds", "hours since 2020-01-01"
    data.to_netcdf("x.nc")
    poolcli.files.pool("x.nc", "avg", kernel, ceil=True, op_for={"tp": "max"}, output="y.nc")
    with xarray.open_dataset("x.nc", chunks=chunks) as opened:
        got = poolcli.coarsen(opened, "avg", kernel, ceil=True, op_for={"tp": "max"})
        assert bool(got.t2m.chunks) == bool(chunks)
        xarray.testing.assert_allclose(got, load("y.nc"))


def test_text_along_a_pooled_axis_is_named():
    weather().to_netcdf("x.nc")
    assert "cannot be pooled (remark)" in succeed("max x.nc --global --axes time -o y.nc").err
    assert load("y.nc").co2.item() == 4
    with pytest.warns(poolcli.PoolWarning, match="remark"):
        assert "remark" not in poolcli.coarsen(weather(), "max", {"time": 2})


def test_cdo_reads_the_result_and_agrees():
    data = weather()[["tp"]].transpose("time", "lat", "lon").assign(other=lambda data: data.tp * 2)
    data.lat.attrs.pop("bounds")
    data.to_netcdf("x.nc", encoding={"tp": {"zlib": True, "complevel": 6}}, unlimited_dims=["time"])
    succeed("max x.nc -k 2 -o y.nc")
    program("cdo -s gridboxmax,2,2 x.nc want.nc")
    xarray.testing.assert_allclose(load("y.nc"), load("want.nc"))
    assert b"lonlat" in program("cdo -s griddes y.nc")
    with netCDF4.Dataset("y.nc") as file:
        assert (file["tp"].filters()["complevel"], file["other"].filters()["zlib"]) == (6, False)
        assert file.dimensions["time"].isunlimited()


def test_a_curved_grid_across_the_date_line_in_a_group():
    row, column = np.mgrid[:4, :4]
    lon = (178.5 + column + row / 10 + 180) % 360 - 180
    with netCDF4.Dataset("x.nc", "w") as file:
        file.title = "swath"
        file.createDimension("scan", 4), file.createDimension("pixel", 4)
        for name, values, unit in (
            ("a", row + 0.0, "degrees_north"),
            ("b", lon, "degrees_east"),
            ("sea/sst", row, "K"),
        ):
            own = file.createVariable(name, "f8", ("scan", "pixel"))
            own[:], own.units = values, unit
        file.createVariable("sea/unwritten", "f4", ("scan", "pixel"))[0] = 7
    assert not succeed("sum x.nc -k 1x4 -o y.nc").err
    with netCDF4.Dataset("y.nc") as file:
        assert file.title == "swath" and file["sea/sst"][:, 0].tolist() == [0, 4, 8, 12]
        np.testing.assert_allclose((file["b"][:, 0] - 180 + 1e-9) % 360, [0, 0.1, 0.2, 0.3], atol=1e-6)
        assert file["sea/unwritten"][:, 0].tolist() == [28, None, None, None]


@pytest.mark.parametrize("op", ["avg", "sum", "std", "min"])
@pytest.mark.parametrize(("dtype", "scale"), [("i2", 0.5), ("i2", None), ("u2", None), ("i4", None), ("i8", None)])
def test_integers_that_were_masked_without_a_fill_value_stay_missing(op, dtype, scale):
    cells = np.ma.masked_equal([[2, 4, 0, 0], [6, 0, 0, 0]], 0)
    with netCDF4.Dataset("x.nc", "w") as file:
        file.createDimension("y", 2), file.createDimension("x", 4)
        own = file.createVariable("v", dtype, ("y", "x"))
        own.setncatts({"scale_factor": scale} if scale else {})
        own[:] = cells
    succeed(f"{op} x.nc -k 2 -o y.nc")
    with netCDF4.Dataset("y.nc") as file:
        assert file["v"][0].tolist() == [pytest.approx(getattr(cells, "mean" if op == "avg" else op)()), None]


def test_info_lists_the_members_with_their_shapes():
    weather().to_netcdf("x.nc")
    found = answer("info x.nc")
    assert found["members"][:2] == ["t2m", "tp"] and found["member_shapes"]["tp"] == [12, 4, 8]
    assert "t2m 4x8x12" in succeed("info x.nc").out
    assert answer("info x.nc --key tp")["layout"] == "XTY"


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("-k depth=2 -o y.nc", "no axis depth"),
        ("-k 2 --op-for rain=sum -o y.nc", "--op-for names rain"),
        ("-k 2 -o y.tif", "--key"),
        ("-k lat=9 --no-ceil -o y.nc", "larger than the input"),
        ("-k 2 --layout HW -o y.nc", "for one array"),
    ],
)
def test_refusals(flags, words):
    weather().to_netcdf("x.nc")
    refuse(f"avg x.nc {flags}", words)


@pytest.mark.parametrize("kind", ["NETCDF4", "NETCDF3_CLASSIC"])
@pytest.mark.parametrize("end", [3, 100, -8])
def test_a_truncated_file_is_refused(kind, end):
    weather().drop_vars("remark").to_netcdf("x.nc", format=kind)
    Path("x.nc").write_bytes(Path("x.nc").read_bytes()[:end])
    refuse("avg x.nc -k 2 -o y.nc", "damaged")


@pytest.mark.parametrize(
    ("suffix", "module"),
    [("nc", "netCDF4"), ("h5", "h5py"), ("nii", "nibabel"), ("mrc", "mrcfile"), ("fits", "astropy.io.fits")],
)
def test_a_missing_package_is_named(suffix, module, monkeypatch):
    np.save("x.npy", noise((4, 4), "int16"))
    assert_same(
        np.load("x.npy"),
        (succeed(f"max x.npy -k 1 -o x.{suffix}"), succeed(f"max x.{suffix} -k 1 -o y.npy"), np.load("y.npy"))[-1],
    )
    monkeypatch.setitem(sys.modules, module, None)
    for line in (f"x.{suffix} -o z.npy", f"x.npy -o z.{suffix}"):
        refuse(f"max -k 2 {line}", f"pip install {module.split('.')[0]}")


def test_a_georeference_crosses_both_ways():
    save_raster("x.tif", noise((8, 8), "int16"), nodata=-1)
    assert not succeed("max x.tif -k 2 -o y.nc").err + succeed("max y.nc -k 2 -o z.tif").err
    with rasterio.open("y.nc") as by_gdal, rasterio.open("z.tif") as back:
        assert (by_gdal.crs, by_gdal.res, by_gdal.nodata) == ("EPSG:32633", (60, 60), -1)
        assert (back.crs, back.res, back.bounds) == ("EPSG:32633", (120, 120), by_gdal.bounds)


def test_even_coordinates_become_a_spacing():
    places = {name: (name, 10 + np.arange(4) / 2, {"units": "um"}) for name in "yx"}
    xarray.Dataset({"v": (("y", "x"), noise((4, 4)))}, places).to_netcdf("x.nc")
    assert not succeed("avg x.nc -k 2 -o y.ome.zarr").err
    (image,) = valid_ome_zarr("y.ome.zarr").images
    assert (image.scale, image.translation) == ({"y": 1, "x": 1}, {"y": 10.25, "x": 10.25})


def test_a_stack_of_variables_keeps_their_coordinates():
    data = weather().assign_coords(time=[0, 6, 12, 18])
    for step in range(4):
        data.isel(time=step).to_netcdf(f"t{step}.nc")
    assert not succeed("max t0.nc t1.nc t2.nc t3.nc --key t2m --stack T -k 2x4x4 -o y.nc").err
    assert (load("y.nc").time.values.tolist(), load("y.nc").lat.values.tolist()) == ([3, 15], [-20, 20])


def test_an_empty_variable_stays_and_a_matrix_of_one_dimension_is_named():
    with netCDF4.Dataset("x.nc", "w") as file:
        for name, size in (("time", None), ("y", 4), ("x", 4)):
            file.createDimension(name, size)
        file.createVariable("later", "f4", ("time", "y", "x")), file.createVariable("square", "i2", ("x", "x"))
        file.createVariable("now", "i2", ("y", "x"))[:] = 1
    assert "(square)" in succeed("sum x.nc -k 2 -o y.nc").err
    assert (load("y.nc").later.shape, load("y.nc").now.sum()) == ((0, 2, 2), 16)


@pytest.mark.parametrize("made", ["y.nc", "y.zarr"])
@pytest.mark.parametrize("name", ["__xarray_dataarray_variable__", "_rain", "rain rate (mm)"])
def test_a_lone_variable_keeps_its_name(name, made):
    xarray.Dataset({name: (("y", "x"), np.ones((2, 2)))}).to_netcdf("x.nc")
    succeed(f"avg x.nc -k 2 -o {made}")
    assert list(load(made)) == [name]


@pytest.mark.parametrize("dtype", ["f4", "i2"])
def test_the_default_fill_value_is_stated_only_where_a_cell_has_it(dtype):
    with netCDF4.Dataset("x.nc", "w") as file:
        file.createDimension("y", 2), file.createDimension("x", 4)
        file.createVariable("holed", dtype, ("y", "x"))[:, 2:] = 5
        file.createVariable("mended", dtype, ("y", "x"))[:, 1:] = 5
    succeed("max x.nc -k 2 -o y.nc")
    np.testing.assert_array_equal(load("y.nc").holed, [[np.nan, 5]])
    with netCDF4.Dataset("y.nc") as file:
        assert "_FillValue" not in file["mended"].ncattrs()


@pytest.mark.parametrize("made", ["y.nc", "y.zarr", "y.zarr --zarr-format 2"])
def test_enums_text_and_scalars_are_copied(made):
    with netCDF4.Dataset("x.nc", "w") as file:
        for name, size in (("y", 2), ("x", 2), ("site", 2), ("letter", 3)):
            file.createDimension(name, size)
        file.createVariable("v", "f4", ("y", "x"))[:] = 1
        file.createVariable("state", file.createEnumType("u1", "switch", {"off": 0, "on": 1}), "site", fill_value=0)
        file["state"][:] = np.uint8([1, 1])
        file.createVariable("code", "S1", ("site", "letter"))[:] = np.array([list("abc"), list("def")], "S1")
        file.createVariable("town", str, "site")[:] = np.array(["Århus", "Bonn"], object)
        file.createVariable("title", str)[...] = "one text"
        file.createVariable("depth", ">f4", "site", fill_value=-1, endian="big")[:] = [-1, 2]
    assert not succeed(f"max x.nc -k 2 -o {made}").err
    got = load(made.split()[0])
    assert (got.state.values.tolist(), got.state.flag_meanings) == ([1, 1], "off on")
    assert (got.town.values.tolist(), got.title.item()) == (["Århus", "Bonn"], "one text")
    assert got.code.values.tobytes() == b"abcdef"
    np.testing.assert_array_equal(got.depth, [np.nan, 2])


@pytest.mark.parametrize("given", ["x.nc", "x.zarr"])
def test_a_dataset_becomes_hdf5_with_dimension_scales(given):
    data = weather()
    if given == "x.zarr":
        data.remark.encoding["_FillValue"] = "?"
        data.to_zarr(given, zarr_format=2)
    else:
        data.to_netcdf(given)
    assert not succeed(f"max {given} -k 4 -o y.h5").err
    with h5py.File("y.h5") as file:
        assert_same(file["tp"][...], weather().tp.coarsen(lat=4, lon=4).max().values)
        assert file["tp"].dims[2][0][...].tolist() == [-20, 20]
        assert file["remark"].asstr()[...].tolist() == list("abcd")


@pytest.mark.parametrize("made", ["y.nc", "y.zarr", "y.h5"])
def test_a_large_variable_is_copied_in_pieces(made):
    with netCDF4.Dataset("x.nc", "w") as file:
        for name, size in (("y", 2), ("x", 2), ("step", 64), ("site", 1 << 20)):
            file.createDimension(name, size)
        file.createVariable("v", "f4", ("y", "x"))[:] = 1
        file.createVariable("series", "u1", ("step", "site"), chunksizes=(1, 1 << 20), zlib=True)[:] = 1
    succeed(f"max x.nc --key v -k 2 -o first{Path(made).suffix}")  # The imports are not counted.
    tracemalloc.start()
    try:
        succeed(f"max x.nc -k 2 -o {made}")
        assert tracemalloc.get_traced_memory()[1] < 24 << 20
    finally:
        tracemalloc.stop()


def test_other_arrays_do_without_xarray():
    np.save("x.npy", noise((8, 8)))
    script = """
import sys, poolcli
for given, made in (("x.npy", "y.png"), ("y.png", "y.ome.zarr"), ("y.ome.zarr", "z.ome.zarr"), ("x.npy", "y.zarr")):
    poolcli.files.pool(given, "max", 2, output=made)
poolcli.files.pool("y.zarr", "max", 2, output="z.zarr")
assert "xarray" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
