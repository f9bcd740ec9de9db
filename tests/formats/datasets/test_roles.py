"""Each variable of a dataset moves by its role: as bounds, a formula's term, a measure, a count or a staggered wind."""

import itertools

import netCDF4
import numpy as np
import pytest
import xarray

import poolcli

from support import answer, noise, program, refuse, succeed

pytestmark = pytest.mark.filterwarnings("ignore:Consolidated metadata", "ignore:numpy.ndarray size")
NORTH, EAST = {"units": "degrees_north"}, {"units": "degrees_east"}
YX = ("y", "x")


def pooled(data, op, kernel, **keywords):
    """The command's result, which `coarsen` must give too, whether the dataset is lazy or not."""
    data.to_netcdf("x.nc")
    record = poolcli.files.pool("x.nc", op, kernel, output="y.nc", overwrite=True, **keywords)
    assert not record[0].warnings
    result = xarray.load_dataset("y.nc")
    for chunks in (None, 3):
        with xarray.open_dataset("x.nc", chunks=chunks) as opened:
            got = poolcli.coarsen(opened, op, kernel, **keywords)
            xarray.testing.assert_allclose(got.reset_coords(), result.reset_coords())
    return result


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (1, 2, 3, 0), (3, 2, 1, 0), (0, 1, 3, 2)])
def test_corners_are_those_of_the_window_in_any_order(order):
    row, column = np.mgrid[:25, :9].astype("f8")
    bend = np.maximum(row - 20, 0)  # Only the north of the grid shows which corner is which.

    def corners(nodes):
        return np.stack([nodes[:-1, :-1], nodes[:-1, 1:], nodes[1:, 1:], nodes[1:, :-1]], -1)[..., order]

    nodes = {"lat": 2 * row + bend * column / 10, "lon": (172 + 2 * column + bend / 2 + 180) % 360 - 180}
    data = xarray.Dataset({"v": (YX, np.ones((24, 8)))})
    for name, unit in (("lat", NORTH), ("lon", EAST)):
        data.coords[name] = YX, corners(nodes[name])[..., 0], {**unit, "bounds": f"{name}_corners"}
        data[f"{name}_corners"] = (*YX, "nv"), corners(nodes[name])
    result = pooled(data, "avg", 4)
    for name, grid in nodes.items():
        np.testing.assert_array_equal(result[f"{name}_corners"], corners(grid[::4, ::4]))


@pytest.mark.parametrize(("count", "way", "sides"), list(itertools.product((2, 8), (1, -1), (1, -1))))
def test_wide_longitudes_keep_their_outer_edges(count, way, sides):
    edges = np.linspace(0, 360, count + 1)[::way]
    bounds = np.column_stack([edges[:-1], edges[1:]])[:, ::sides]
    lon = "lon", bounds.mean(1), {**EAST, "bounds": "edges"}
    data = xarray.Dataset({"v": ("lon", np.ones(count)), "edges": (("lon", "nv"), bounds)}, {"lon": lon})
    result = pooled(data, "max", {"lon": 2})
    np.testing.assert_array_equal(result.edges, np.column_stack([edges[:-1:2], edges[2::2]])[:, ::sides])
    np.testing.assert_array_equal(result.lon, edges[1::2])


def test_corners_of_split_cells_lie_within_those_cells():
    def corners(rows, columns):
        nodes = np.add.outer(2 * rows, columns / 4)
        return np.stack([nodes[:-1, :-1], nodes[:-1, 1:], nodes[1:, 1:], nodes[1:, :-1]], -1)

    old = corners(np.arange(6), np.arange(8))
    lat = YX, old.mean(-1), {**NORTH, "bounds": "corners"}
    data = xarray.Dataset({"v": (YX, np.ones((5, 7))), "corners": ((*YX, "nv"), old)}, {"lat": lat})
    want = corners(np.linspace(0, 5, 3), np.linspace(0, 7, 4))
    np.testing.assert_allclose(pooled(data, "avg", None, size=(2, 3)).corners, want)


def test_a_file_of_places_alone_crosses_the_date_line():
    data = xarray.Dataset({"a": (YX, [[179.0, -177.0]], EAST), "b": (YX, [[1.0, 2.0]], NORTH)})
    assert pooled(data, "avg", (1, 2)).a.item() == pytest.approx(-179)


def test_a_cell_at_the_rim_of_a_disc_lies_where_its_known_cells_do():
    lon = np.array([[np.nan, 179, np.nan, np.nan], [np.nan, -177, np.nan, np.nan]])
    data = xarray.Dataset({"v": (YX, np.ones((2, 4)))}, {"lon": (YX, lon, EAST), "lat": (YX, lon / 10, NORTH)})
    data.lat.encoding["_FillValue"] = -99
    data.lon.values = np.nan_to_num(lon, nan=1e30)
    result = pooled(data, "max", 2)
    np.testing.assert_allclose([result.lon[0], result.lat[0]], [[-179, np.nan], [0.1, np.nan]])


def hybrid():
    """Levels whose coefficient `ap` rises and falls, as in every such model."""
    data = xarray.Dataset(
        {"ps": (("lat", "lon"), 1e5 + noise((2, 4), "float64"), {"units": "Pa"})},
        {"lat": ("lat", [0.0, 1], NORTH), "lon": ("lon", np.arange(4.0), EAST)},
    )
    for name, edges in (("lev", [1, 0.8, 0.5, 0.2, 0]), ("b", [1, 0.7, 0.3, 0.1, 0]), ("ap", [0, 1e4, 2e4, 1e4, 0])):
        data[f"{name}_edges"] = ("lev", "nv"), np.column_stack([edges[:-1], edges[1:]])
        data[name] = data[f"{name}_edges"].mean("nv")
    data.lev.attrs = {
        "standard_name": "atmosphere_hybrid_sigma_pressure_coordinate",
        "positive": "down",
        "bounds": "lev_edges",
        "formula_terms": "ap: ap b: b ps: ps",
    }
    data.lev_edges.attrs["formula_terms"] = "ap: ap_edges b: b_edges ps: ps"
    return data.assign(v=(("lev", "lat", "lon"), noise((4, 2, 4), "float32")), other=(("lat", "lon"), np.ones((2, 4))))


def test_layers_still_touch_each_other_under_any_operation():
    data = hybrid()
    result = pooled(data, "sum", {"lev": 2})
    assert result.b_edges.values.tolist() == [[1, 0.3], [0.3, 0]]
    assert result.ap_edges.values.tolist() == [[0, 2e4], [2e4, 0]]
    np.testing.assert_allclose([result.ap, result.b], data[["ap", "b"]].coarsen(lev=2).mean().to_array())


def observed():
    data = hybrid().assign(
        area=(("lat", "lon"), np.arange(8.0).reshape(2, 4)),
        seen=(("lat", "lon"), noise((2, 4)), {"standard_name": "air_temperature number_of_observations"}),
        state=(("lat", "lon"), [[1, 1, 5, 5], [1, 5, 5, 1]], {"standard_name": "status_flag"}),
    )
    data.v.attrs = {"cell_measures": "area: area", "ancillary_variables": "seen state"}
    return data


def test_counts_and_areas_add_up_and_flags_are_voted_on():
    data = observed()
    result = pooled(data, "avg", 2)
    xarray.testing.assert_allclose(result[["area", "seen"]], data[["area", "seen"]].coarsen(lat=2, lon=2).sum())
    assert result.state.values.tolist() == [[1, 5]]


@pytest.mark.parametrize("made", ["y.nc", "y.zarr"])
def test_one_variable_brings_those_that_it_names(made):
    data = observed()
    data.to_netcdf("x.nc")
    record = answer(f"max x.nc --key v -k 2 -o {made} --preview p.png")
    result = xarray.load_dataset(made, engine="zarr" if made == "y.zarr" else None)
    windows = data.coarsen(lat=2, lon=2)
    assert not record["warnings"] and set(result.variables) == set(data.variables) - {"other"}
    operations = {member["key"]: member["op"] for member in record["members"]}
    assert operations == {"v": "max", "ps": "avg", "area": "sum", "seen": "sum", "state": "mode"}
    np.testing.assert_allclose(result.v, windows.max().v)
    np.testing.assert_allclose(result.ps, windows.mean().ps)


def test_cdo_still_finds_the_levels_of_one_variable():
    hybrid().to_netcdf("x.nc")
    succeed("avg x.nc --key v -k 2 -o y.nc")
    assert b"vct " in program("cdo -s zaxisdes y.nc")


def test_links_in_the_encoding_are_followed_and_kept():
    data = observed().assign(crs=((), 0, {"grid_mapping_name": "latitude_longitude"}))
    data.v.attrs["grid_mapping"] = "crs"
    want = pooled(data, "max", 2)
    with xarray.open_dataset("x.nc", decode_coords="all") as opened:
        for given in (opened, opened.v):
            result = poolcli.coarsen(given, "max", 2)
            np.testing.assert_array_equal(result.area, want.area)
        assert result.encoding["grid_mapping"] == "crs"


def test_volumes_do_not_add_up_over_time():
    cells = ("time", *YX), noise((4, 2, 2), "float64")
    data = xarray.Dataset({"v": (*cells, {"cell_measures": "volume: size"}), "size": cells})
    np.testing.assert_allclose(pooled(data, "max", {"time": 2})["size"], data["size"].coarsen(time=2).mean())
    refuse("max x.nc -k time=2,x=2 -o z.nc", "--op-for size=sum")


def test_thicknesses_add_up_only_in_depth():
    cells = ("depth", *YX), noise((4, 2, 2), "float64")
    data = xarray.Dataset({"v": cells, "dz": (*cells, {"standard_name": "cell_thickness"})})
    np.testing.assert_allclose(pooled(data, "max", {"depth": 2}).dz, data.dz.coarsen(depth=2).sum())
    np.testing.assert_allclose(pooled(data, "max", 2).dz, data.dz.coarsen(y=2, x=2).mean())


def wrf(width):
    down, across = "south_north", "west_east"
    column = np.arange(width + 1.0) * np.ones((4, 1))
    return xarray.Dataset(
        {
            "T2": ((down, across), noise((4, width), "float64")),
            "U": ((down, f"{across}_stag"), noise((4, width + 1), "float64")),
            "V": ((f"{down}_stag", across), noise((5, width), "float64")),
        },
        {"XLONG": ((down, across), column[:, 1:] - 0.5, EAST), "XLONG_U": ((down, f"{across}_stag"), column, EAST)},
    )


@pytest.mark.parametrize(("width", "faces"), [(6, [0, 2, 4, 6]), (5, [0, 2, 4, 5])])
def test_staggered_winds_lie_on_the_faces_of_the_new_cells(width, faces):
    data = wrf(width)
    data.T2.encoding["coordinates"] = "XLONG XLONG_U"  # One of them does not fit, as older xarray wrote it.
    result = pooled(data, "avg", 2)
    assert (result.T2.shape, result.V.shape, result.XLONG_U[0].values.tolist()) == ((2, 3), (3, 3), faces)
    np.testing.assert_allclose(result.U, data.U.coarsen(south_north=2).mean()[:, faces])


def test_staggered_axes_under_other_windows():
    assert pooled(wrf(6), "avg", 3, stride=1, padding="same").sizes == wrf(6).sizes
    assert pooled(wrf(6), "avg", None, size=1).U.item() == pytest.approx(wrf(6).U.mean())
    refuse("avg x.nc -k 3 -s 2 -o z.nc", "lies on the edges", "--key")


def test_a_c_grid_keeps_its_inner_faces_also_where_no_variable_lies():
    data = xarray.Dataset({"h": (("eta_rho", "xi_rho"), np.ones((4, 6)))})
    for point, rows, columns in (("rho", 4, 6), ("u", 4, 5), ("psi", 3, 5)):
        row, column = np.mgrid[:rows, :columns] + np.array([4 - rows, 6 - columns])[:, None, None] / 2
        data.coords[f"lat_{point}"] = (f"eta_{point}", f"xi_{point}"), row
        data.coords[f"lon_{point}"] = (f"eta_{point}", f"xi_{point}"), column
    result = pooled(data, "max", 2)
    assert (result.lon_u.values.tolist(), result.lat_u[:, 0].values.tolist()) == ([[1.5, 3.5]] * 2, [0.5, 2.5])
    assert (result.lon_psi.values.tolist(), result.lat_psi.values.tolist()) == ([[1.5, 3.5]], [[1.5, 1.5]])


@pytest.mark.parametrize(
    ("of_cells", "of_faces", "of_grid", "faces", "want"),
    [
        ({"edges": "faces"}, {}, {}, [0, 1, 2, 3, 4], [0, 2, 4]),
        ({"axis": "Z"}, {"axis": "Z", "c_grid_axis_shift": -0.5}, {}, [0, 1, 2, 3], [0, 2]),
        ({}, {}, {"vertical_dimensions": "cells: faces (padding: low)"}, [1, 2, 3, 4], [2, 4]),
    ],
)
def test_declared_faces_follow_their_cells(of_cells, of_faces, of_grid, faces, want):
    data = xarray.Dataset(
        {"v": ("cells", np.ones(4)), "w": ("faces", np.negative(faces)), "grid": ((), 0, of_grid)},
        {"cells": ("cells", np.arange(4) + 0.5, of_cells), "faces": ("faces", faces, of_faces)},
    )
    result = pooled(data, "sum", {"cells": 2})
    assert result.faces.values.tolist() == (-result.w).values.tolist() == want


def test_cells_that_are_given_by_their_numbers_are_not_pooled():
    listed = {"land": ("land", [0, 1, 2, 5, 7, 8], {"compress": "lat lon"}), "lat": [0, 1, 2], "lon": [0, 1, 2]}
    xarray.Dataset({"v": (("time", "land"), np.ones((2, 6))), "w": ("land", np.ones(6))}, listed).to_netcdf("x.nc")
    refuse("avg x.nc -k land=2 -o y.nc", "by their numbers")
    refuse("avg x.nc -k 2 -o y.nc", "-k time=2")


def test_a_lone_series_has_only_one_axis_to_pool():
    assert pooled(xarray.Dataset({"v": ("time", [1.0, 3, 5, 7])}), "avg", 2).v.values.tolist() == [2, 6]


def test_buoys_that_drift_make_no_map():
    cells = ("time", "buoy"), np.ones((6, 4))
    xarray.Dataset({"v": cells, "w": cells}, {"lat": (*cells, NORTH), "lon": (*cells, EAST)}).to_netcdf("x.nc")
    for key in ("", "--key v"):
        refuse(f"avg x.nc {key} -k 2 -o y.nc", "are horizontal", "-k time=2")


def test_a_radar_is_told_to_pool_its_gates():
    data = xarray.Dataset({"dbz": (("time", "range"), np.ones((8, 6))), "sweep_start_ray_index": ("sweep", [0, 4])})
    data.to_netcdf("x.nc")
    refuse("avg x.nc -k 2 -o y.nc", "-k range=2")


def test_a_result_that_classic_netcdf_cannot_hold_becomes_netcdf_4():
    xarray.Dataset({"v": (YX, noise((2, 2), "int16"))}).to_netcdf("x.nc", format="NETCDF3_CLASSIC")
    for flags, version in (("avg", "NETCDF3_CLASSIC"), ("sum", "NETCDF4"), ("avg --compress deflate", "NETCDF4")):
        succeed(f"{flags} x.nc -k 2 -f -o y.nc")
        with netCDF4.Dataset("y.nc") as file:
            assert file.data_model == version


def test_a_lost_coordinate_is_no_longer_named():
    data = xarray.Dataset({"v": (YX, np.ones((2, 2)))}, {"town": ("x", ["a", "b"]), "height": 2.0})
    data.to_netcdf("x.nc")
    assert "the coordinate town" in succeed("avg x.nc -k 2 -o y.nc").err
    with netCDF4.Dataset("y.nc") as file:
        assert file["v"].coordinates == "height"


@pytest.mark.parametrize(
    "attributes",
    [{"_Unsigned": "true", "scale_factor": 0.5, "valid_range": np.int16([10, -100])}, {"nodata": -1}],
)
def test_coarsen_takes_what_xarray_has_decoded_as_the_command_takes_the_file(attributes):
    stored = np.int16([[20, 40, -1, -1], [-200, -1, -1, -1]])
    result = pooled(xarray.Dataset({"v": (YX, stored, {**attributes, "_FillValue": -1})}), "max", 2)
    np.testing.assert_array_equal(result.v[0], [xarray.load_dataset("x.nc").v.max(), np.nan])
