"""Cells count by their size, and a cell of weight 0 is missing. CDO and plain loops give the values."""

import csv
import io

import numpy as np
import pyproj
import pytest
import rasterio
import xarray
from hypothesis import given

import poolcli

import reference
from strategies import randoms
from support import answer, noise, pooled, program, refuse, save_raster, succeed

NORTH, EAST = {"units": "degrees_north"}, {"units": "degrees_east"}


def save_globe(name="x.nc"):
    """Layers of unequal depth on a Gaussian grid, with some missing cells."""
    values = 280 + 10 * noise((4, 32, 64), "float64") + 40 * np.cos(np.linspace(-1.5, 1.5, 32))[:, None]
    values[noise(values.shape, seed=1) > 220] = np.nan
    edges = np.array([[0, 10], [10, 30], [30, 100], [100, 1000.0]])
    rows = np.degrees(np.arcsin(np.linspace(-1, 1, 33) ** 3 * 0.4 + np.linspace(-0.6, 0.6, 33)))
    axes = {
        "depth": ("depth", edges.mean(1), {"units": "m", "positive": "down", "axis": "Z", "bounds": "depth_bnds"}),
        "lat": ("lat", (rows[1:] + rows[:-1]) / 2, NORTH | {"bounds": "lat_bnds"}),
        "lon": ("lon", np.arange(64) * 5.625, EAST),
    }
    variables = {
        "v": (("depth", "lat", "lon"), values),
        "depth_bnds": (("depth", "nv"), edges),
        "lat_bnds": (("lat", "nv"), np.column_stack([rows[:-1], rows[1:]])),
    }
    xarray.Dataset(variables, axes).to_netcdf(name, encoding={"v": {"_FillValue": -999.0}})


def by_cdo(operator):
    program(f"cdo -s -O {operator} x.nc want.nc")
    return xarray.load_dataset("want.nc").v.values.squeeze()


@pytest.mark.parametrize(
    ("call", "operator"),
    [
        ("avg --global", "fldmean"),
        ("std --global", "fldstd"),
        ("avg -k 4", "gridboxmean,4,4"),
        ("avg -k depth=4", "vertmean"),
        ("sum --global", "fldsum"),
    ],
)
def test_cdo_agrees(call, operator):
    save_globe()
    assert answer(f"{call} x.nc -o y.nc")["warnings"] == []
    # CDO takes the sides of a cell for great circles, so its areas differ a little.
    np.testing.assert_allclose(xarray.load_dataset("y.nc").v.values.squeeze(), by_cdo(operator), rtol=2e-4)


def test_every_way_counts_by_size():
    save_globe()
    want = pooled("avg x.nc --global").ravel()
    variable = xarray.load_dataset("x.nc")
    np.testing.assert_allclose(poolcli.coarsen(variable.chunk(lat=5), "avg", size=1).v.values.ravel(), want)
    np.save("zones.npy", np.ones((32, 64), "uint8"))
    rows = list(csv.DictReader(io.StringIO(succeed("zonal x.nc --labels zones.npy --stats avg,std,sum").out)))
    for name in ("avg", "std", "sum"):
        np.testing.assert_allclose([float(row[name]) for row in rows], pooled(f"{name} x.nc --global").ravel())
    np.testing.assert_allclose(pooled("avg x.nc --global --weights none").ravel(), variable.v.mean(["lat", "lon"]))


def test_under_a_mask_cells_still_count_by_size():
    save_globe()
    land = noise((32, 64), "bool", seed=3)
    np.save("land.npy", land)
    got = pooled("avg x.nc --global --weights land.npy")
    masked = xarray.load_dataset("x.nc")
    masked.v.values[:, ~land] = np.nan
    masked.to_netcdf("masked.nc")
    np.testing.assert_allclose(got, pooled("avg masked.nc --global"))


def save_curved(has_corners):
    row, column = np.mgrid[:19, :25].astype(float)
    edges = {"lat": -80 + 8.5 * row + 0.3 * column, "lon": 9 * column + row}
    variables, places = {"v": (("j", "i"), noise((18, 24), "float64") + row[1:, 1:] ** 2)}, {}
    for (name, at), unit in zip(edges.items(), (NORTH, EAST), strict=True):
        corners = np.stack([at[:-1, :-1], at[:-1, 1:], at[1:, 1:], at[1:, :-1]], -1)
        places[name] = ("j", "i"), corners.mean(-1), unit | ({"bounds": f"{name}_bnds"} if has_corners else {})
        if has_corners:
            variables[f"{name}_bnds"] = ("j", "i", "nv"), corners
    xarray.Dataset(variables, places).to_netcdf("x.nc")


def test_a_curved_grid_has_the_areas_of_its_corners():
    save_curved(has_corners=True)
    np.testing.assert_allclose(pooled("avg x.nc --global").item(), by_cdo("fldmean"), rtol=1e-9)


def test_without_corners_only_its_local_means_are_given():
    save_curved(has_corners=False)
    assert "weights" not in answer("avg x.nc -k 2 -o y.nc")
    refuse("avg x.nc --global -o z.nc", "--weights none")
    zones = np.zeros((18, 24), "uint8")
    zones[0, :5] = 1
    np.save("zones.npy", zones)
    succeed("zonal x.nc --labels zones.npy")
    zones[:, 7] = 2
    np.save("zones.npy", zones)
    refuse("zonal x.nc --labels zones.npy", "--weights none")


def test_a_list_of_places_has_no_areas():
    places = {"lat": ("n", np.arange(-80.0, 80, 10), NORTH), "lon": ("n", np.arange(16.0), EAST)}
    xarray.Dataset({"v": ("n", np.arange(16.0) ** 2)}, places).to_netcdf("x.nc")
    assert pooled("avg x.nc -k n=16") == np.mean(np.arange(16.0) ** 2)
    refuse("sum x.nc -k n=16 --weights area -o y.npy", "areas")


@pytest.mark.parametrize(("system", "corner"), [("EPSG:3413", (-2e6, 1e6)), ("EPSG:3857", (0, 12e6))])
def test_the_areas_of_a_projection_are_true(system, corner):
    save_raster("x.tif", np.ones((300, 200), "float32"))
    with rasterio.open("x.tif", "r+") as raster:
        raster.crs, raster.transform = system, rasterio.Affine(1e4, 0, corner[0], 0, -1e4, corner[1])
        left, bottom, right, top = raster.bounds
    along = np.linspace(0, 1, 500)
    x = left + (right - left) * np.concatenate([along, along * 0 + 1, along[::-1], along * 0])
    y = bottom + (top - bottom) * np.concatenate([along * 0, along, along * 0 + 1, along[::-1]])
    outline = pyproj.Transformer.from_crs(system, "EPSG:4326", always_xy=True).transform(x, y)
    want = abs(pyproj.Geod(ellps="WGS84").polygon_area_perimeter(*outline)[0])
    np.testing.assert_allclose(pooled("sum x.tif --global --weights area"), want, rtol=1e-4)


def test_a_constant_stays_that_constant_under_any_rounding():
    axes = {"lat": ("lat", np.arange(10.0, 90, 7), NORTH), "lon": ("lon", np.arange(9.0), EAST)}
    constant = xarray.DataArray(np.full((12, 9), 100, "int16"), axes, ("lat", "lon"))
    assert set(poolcli.coarsen(constant, "avg", 3, round="floor").values.ravel()) == {100}
    assert set(poolcli.coarsen(constant * 0.1, "std", 3).values.ravel()) == {0}


@given(randoms)
def test_weights_of_any_shape_agree_with_a_plain_loop(engine, random):
    shape = [random.randint(1, 3), random.randint(3, 9), random.randint(3, 9)]
    x = noise(shape, random.choice(["float64", "float32", "int16"]), random.randrange(99))
    op = random.choice(["avg", "sum", "std", "count", "max", "median", "mode"])
    weights = noise([random.choice([1, size]) for size in shape], seed=random.randrange(99)) // 64
    weights = weights if op in ("avg", "sum", "std", "count") else weights > 0
    nodata = random.choice([None, x.flat[0].item()])
    kernel, stride, padding = random.randint(2, 3), random.randint(1, 3), random.randint(0, 1)
    given = xarray.DataArray(weights, dims=tuple("cyx"))
    got = poolcli.pool(
        xarray.DataArray(x, dims=tuple("cyx")),
        op,
        kernel,
        stride=stride,
        padding=padding,
        weights=given,
        nodata=nodata,
        dtype="float64",
    )
    weights = np.where(x == nodata, 0, weights)
    for channel, row, column in np.ndindex(got.shape):
        cuts = [slice(max(at * stride - padding, 0), at * stride - padding + kernel) for at in (row, column)]
        counted = weights[channel, *cuts] > 0
        cells, shares = x[channel, *cuts][counted].astype(float), weights[channel, *cuts][counted]
        if cells.size or op == "count":
            assert got[channel, row, column] == pytest.approx(weighted(op, cells, shares), rel=1e-9, abs=1e-9)
        else:
            assert np.isnan(got[channel, row, column]) or got[channel, row, column] == nodata


def weighted(op, cells, weights):
    if op == "std":
        return np.sqrt(np.average((cells - np.average(cells, weights=weights)) ** 2, weights=weights))
    if op == "avg":
        return np.average(cells, weights=weights)
    if op == "sum":
        return cells @ weights
    return len(cells) if op == "count" else reference.pool(cells, op, {0: reference.adaptive(len(cells), 1)})[0].item()


def test_ranks_take_only_masks():
    np.save("x.npy", noise((4, 4)))
    np.save("w.npy", np.full((4, 4), 0.5))
    refuse("max x.npy -k 2 --weights w.npy -o y.npy", "0 and 1")
    refuse("zonal x.npy --labels x.npy --stats avg,median --weights w.npy", "0 and 1")
    succeed("zonal x.npy --labels x.npy --weights w.npy")


def test_integers_that_a_float_cannot_hold_are_not_split():
    np.save("x.npy", np.full((3, 3), 2**60 + 1))
    refuse("avg x.npy --size 2 --split-cells -o y.npy", "53 bits")


def test_declared_areas_count_without_a_flag():
    cells = ("y", "x")
    data = xarray.Dataset({"v": (cells, [[1.0, 5]], {"cell_measures": "area: size"}), "size": (cells, [[3.0, 1]])})
    data.to_netcdf("x.nc")
    succeed("avg x.nc -k 1x2 -o y.nc")
    assert xarray.load_dataset("y.nc").v.item() == poolcli.coarsen(data, "avg", (1, 2)).v.item() == 2
    assert pooled("avg x.nc --key v -k 1x2") == 2


def test_the_areas_of_a_rotated_grid_need_no_mapping_of_their_own():
    axes = {
        name: (name, [0.0, 1], {"standard_name": standard_name, "units": "degrees"})
        for name, standard_name in (("rlat", "grid_latitude"), ("rlon", "grid_longitude"))
    }
    pole = {
        "grid_mapping_name": "rotated_latitude_longitude",
        "grid_north_pole_latitude": 38.0,
        "grid_north_pole_longitude": 190.0,
    }
    links = {"cell_measures": "area: size", "grid_mapping": "pole"}
    variables = {
        "v": (("rlat", "rlon"), [[1.0, 5], [2, 2]], links),
        "size": (("rlon", "rlat"), [[3.0, 1], [1, 1]]),
        "pole": ((), 0, pole),
    }
    xarray.Dataset(variables, axes).to_netcdf("x.nc")
    assert pooled("avg x.nc --key v --global") == 2
