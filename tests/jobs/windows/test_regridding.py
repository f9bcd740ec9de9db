"""Results on the grid of another file, judged by gdalwarp and by cutting cells into parts."""

import numpy as np
import pytest
import rasterio
import xarray

from support import answer, noise, pooled, program, refuse, succeed


def save_map(path, values, corner, cell, system="EPSG:32633"):
    place = rasterio.Affine(cell, 0, corner[0], 0, -cell, corner[1])
    with rasterio.open(path, "w", "GTiff", *values.shape[::-1], 1, system, place, values.dtype) as raster:
        raster.write(values, 1)


@pytest.mark.parametrize(("op", "method"), [("avg", "average"), ("sum", "sum"), ("max", "max"), ("min", "min")])
@pytest.mark.parametrize(("corner", "cell"), [((17, 281), 35), ((20, 280), 30), ((np.pi, 299.1), 7.77)])
def test_gdalwarp_agrees(op, method, corner, cell):
    save_map("x.tif", noise((30, 30), "float32"), (0, 300), 10)
    save_map("grid.tif", np.zeros((6, 7), "uint8"), corner, cell)
    assert answer(f"{op} x.tif --grid grid.tif -o y.tif")["warnings"] == []
    extent = f"{corner[0]} {corner[1] - 6 * cell} {corner[0] + 7 * cell} {corner[1]}"
    program(f"gdalwarp -q -r {method} -te {extent} -ts 7 6 x.tif want.tif")
    with rasterio.open("y.tif") as got, rasterio.open("want.tif") as want:
        np.testing.assert_allclose(got.transform, want.transform, atol=1e-9)
        np.testing.assert_allclose(got.read(), want.read(), atol=1e-4)


def test_labels_vote_by_area():
    labels = noise((9, 9)) % 3
    save_map("x.tif", labels, (0, 90), 10)
    parts = np.kron(labels, np.ones((4, 4), "uint8")).reshape(4, 9, 4, 9)
    want = np.stack([(parts == label).sum((1, 3)) for label in range(3)]).argmax(0)
    np.testing.assert_array_equal(pooled("mode x.tif --resolution 22.5m"), want)
    np.testing.assert_array_equal(pooled("max x.tif --resolution 22.5m"), parts.max((1, 3)))
    refuse("median x.tif --resolution 22.5m -o y.tif", "cannot split")


def save_climate_grid(lat, lon):
    axes = {"lat": ("lat", lat, {"units": "degrees_north"}), "lon": ("lon", lon, {"units": "degrees_east"})}
    xarray.Dataset({"tas": (("lat", "lon"), np.zeros((len(lat), len(lon))))}, axes).to_netcdf("grid.nc")


def test_a_population_keeps_its_total_on_a_larger_grid_that_runs_north():
    people = noise((20, 30)).astype("float32")
    save_map("people.tif", people, (-12, 52), 0.25, "EPSG:4326")
    lat, lon = np.arange(43.1, 56, 1.3), np.arange(344.2, 359, 1.875)
    save_climate_grid(lat, lon)
    succeed("sum people.tif --grid grid.nc -o y.nc")
    (result,) = (variable for variable in xarray.load_dataset("y.nc").values() if variable.ndim == 2)
    assert float(result.sum()) == pytest.approx(people.sum(dtype=float), rel=1e-6)
    np.testing.assert_allclose(result[result.dims[0]], lat[::-1])
    np.testing.assert_allclose(result[result.dims[1]], lon)
    assert np.isnan(result[0]).all()


@pytest.mark.parametrize("columns", [slice(None), slice(60, 100)], ids=["globe", "region"])
@pytest.mark.parametrize("suffix", ["tif", "nc"])
def test_longitudes_may_count_from_elsewhere(columns, suffix):
    people = noise((8, 144)).astype("float64")
    west = -180 + 2.5 * (columns.start or 0)
    save_map("x.tif", people[:, columns], (west, 10), 2.5, "EPSG:4326")
    succeed("max x.tif -k 1 -o x.nc")
    save_climate_grid(np.array([5.0, -5]), np.arange(0, 360, 7.5))
    globe = np.full(people.shape, np.nan)
    globe[:, columns] = people[:, columns]
    # The first window reaches from -3.75 to 3.75, and so holds half of a cell at each end.
    halves = np.roll(globe.repeat(2, axis=1), 3 - 144, axis=1).reshape(2, 4, 48, 6)
    want = np.where(np.isnan(halves).all((1, 3)), np.nan, np.nansum(halves, (1, 3)) / 2)
    succeed(f"sum x.{suffix} --grid grid.nc -o y.tif")
    with rasterio.open("y.tif") as got:
        np.testing.assert_allclose(got.bounds, (-3.75, -10, 356.25, 10))
        np.testing.assert_allclose(got.read(1, masked=True).filled(np.nan), want)
    np.testing.assert_allclose(
        pooled(f"avg x.{suffix} --grid grid.nc --weights none")[:, 0], halves[:, :, 0].mean((1, 2))
    )
    np.testing.assert_array_equal(pooled(f"max x.{suffix} --grid grid.nc"), np.fmax.reduce(halves, (1, 3)))


def test_a_dataset_takes_uneven_rows():
    lat = np.array([1.0, 3, 7, 13])
    save_climate_grid(lat, np.array([2.0, 6]))
    axes = {
        "lat": ("lat", np.arange(0.5, 16), {"units": "degrees_north"}),
        "lon": ("lon", np.arange(0.5, 8), {"units": "degrees_east"}),
    }
    xarray.Dataset({"v": (("lat", "lon"), np.ones((16, 8)))}, axes).to_netcdf("x.nc")
    succeed("sum x.nc --grid grid.nc -o y.nc")
    result = xarray.load_dataset("y.nc")
    assert (result.lat.values.tolist(), result.v.values[:, 0].tolist()) == (lat.tolist(), [8, 12, 20, 24])


def test_what_would_need_a_reprojection_is_refused():
    save_map("x.tif", noise((4, 4)), (0, 40), 10)
    save_map("grid.tif", noise((2, 2)), (0, 40), 20, "EPSG:32632")
    refuse("avg x.tif --grid grid.tif -o y.tif", "EPSG:32632", "gdalwarp")
    refuse("avg grid.tif --grid x.tif -f -o x.tif", "x.tif", status=(1, 2))
    np.save("x.npy", noise((4, 4)))
    refuse("avg x.npy --grid grid.tif -o y.npy", "where its cells lie")


def test_shares_of_split_cells():
    save_map("x.tif", np.array([[1, 2, 2]] * 3, "uint8"), (0, 30), 10)
    save_map("grid.tif", np.zeros((2, 2), "uint8"), (0, 30), 15)
    np.testing.assert_allclose(pooled("shares x.tif --grid grid.tif")[0], [[2 / 3, 1 / 3], [0, 1]], rtol=1e-6)
