"""Maps that change their format. GDAL and CDO say where each lies, before and after."""

import io
import json
import subprocess
from pathlib import Path

import netCDF4
import numpy as np
import pytest
import rasterio
import rasterio.warp
import xarray
from PIL import Image

from support import COMMAND, answer, assert_same, blocks, noise, pooled, program, refuse, save_raster, succeed

CONE = {
    "grid_mapping_name": "lambert_conformal_conic",
    "standard_parallel": [33.0, 45.0],
    "longitude_of_central_meridian": -97.0,
    "latitude_of_projection_origin": 40.0,
    "earth_radius": 6371229.0,
}
MERCATOR = {
    "grid_mapping_name": "transverse_mercator",
    "scale_factor_at_central_meridian": 0.9996,
    "longitude_of_central_meridian": 15.0,
    "latitude_of_projection_origin": 0.0,
    "false_easting": 500_000.0,
    "false_northing": 0.0,
}
SATELLITE = {
    "grid_mapping_name": "geostationary",
    "perspective_point_height": 35786023.0,
    "semi_major_axis": 6378137.0,
    "semi_minor_axis": 6356752.31414,
    "longitude_of_projection_origin": -75.0,
    "latitude_of_projection_origin": 0.0,
    "sweep_angle_axis": "x",
}


def save_projected(mapping, unit, first, step):
    axes = {
        name: (name, first + step * np.arange(4.0), {"units": unit, "standard_name": f"projection_{name}_coordinate"})
        for name in "yx"
    }
    values = noise((4, 4), "float32")
    xarray.Dataset({"v": (("y", "x"), values, {"grid_mapping": "crs"}), "crs": ((), 0, mapping)}, axes).to_netcdf(
        "x.nc"
    )


def corner_on_earth(path):
    with rasterio.open(path) as raster:
        return np.ravel(rasterio.warp.transform(raster.crs, "EPSG:4326", [raster.bounds.left], [raster.bounds.top]))


@pytest.mark.parametrize(
    ("mapping", "unit", "first", "step"),
    [(CONE, "m", 1500, 3000), (CONE, "km", -900, 12), (MERCATOR, "m", 600_000, 2000), (SATELLITE, "rad", 0.02, 0.001)],
)
def test_a_grid_mapping_becomes_the_georeference(mapping, unit, first, step):
    save_projected(mapping, unit, first, step)
    assert answer("max x.nc -k 2 -o y.tif")["warnings"] == []
    np.testing.assert_allclose(corner_on_earth("y.tif"), corner_on_earth("x.nc"), atol=1e-6)
    with rasterio.open("y.tif") as got, rasterio.open("x.nc") as given:
        assert_same(got.read(1), blocks(given.read(1)).max(axis=(1, 3)))


def test_a_false_easting_has_the_unit_of_its_axis():
    save_projected(MERCATOR, "m", 600_000, 2000)
    want = corner_on_earth("x.nc")
    save_projected(MERCATOR | {"false_easting": 500.0}, "kilometers", 600, 2)
    succeed("max x.nc -k 2 -o y.tif")
    np.testing.assert_allclose(corner_on_earth("y.tif"), want)


def test_cdo_reads_the_projection_of_a_geotiff():
    save_raster("x.tif", noise((4, 4), "float32"))
    succeed("avg x.tif -k 2 -o y.nc")
    assert b"grid_mapping_name = transverse_mercator" in program("cdo -s griddes y.nc")
    np.testing.assert_allclose(corner_on_earth("y.nc"), corner_on_earth("x.tif"))


def save_series(order=("time", "lev", "lat", "lon"), levels=(850, 500)):
    values = noise((3, len(levels), 4, 6), "float32")
    axes = {
        "time": ("time", [0, 30, 60], {"units": "days since 2000-01-01", "calendar": "360_day"}),
        "lev": ("lev", list(levels), {"units": "hPa"}),
        "lat": ("lat", np.arange(4.0), {"units": "degrees_north"}),
        "lon": ("lon", np.arange(6.0), {"units": "degrees_east"}),
    }
    dataset = xarray.Dataset({"v": (("time", "lev", "lat", "lon"), values)}, axes, {"title": "Trial"})
    dataset.transpose(*order).to_netcdf("x.nc")
    return values.reshape(-1, 4, 6)[:, ::-1]


@pytest.mark.parametrize("order", [("time", "lev", "lat", "lon"), ("lon", "time", "lev", "lat")])
@pytest.mark.parametrize("flags", ["", "--chunks 16"])
def test_a_series_becomes_named_bands_with_north_up(order, flags):
    north_up = save_series(order)
    assert answer(f"max x.nc -k lat=2,lon=2 {flags} -o y.tif")["warnings"] == []
    with rasterio.open("y.tif") as got:
        assert_same(got.read(), north_up.reshape(6, 2, 2, 3, 2).max(axis=(2, 4)))
        assert got.transform.to_gdal() == (-0.5, 2, 0, 3.5, 0, -2)
        assert got.descriptions[3] == "time=2000-02-01, lev=500 hPa"
        assert got.tags()["NC_GLOBAL#title"] == "Trial"


def test_so_does_its_pyramid():
    north_up = save_series(levels=(850,))
    assert answer("pyramid x.nc --op max --levels 2 -o y.tif")["warnings"] == []
    with rasterio.open("y.tif", overview_level=0) as got:
        assert_same(got.read(), north_up.reshape(3, 2, 2, 3, 2).max(axis=(2, 4)))
        assert got.transform.to_gdal() == (-0.5, 2, 0, 3.5, 0, -2)
    with rasterio.open("y.tif") as got:
        assert (got.descriptions[2], got.tags()["lev"]) == ("time=2000-03-01", "850 hPa")


def test_a_stack_of_dates_keeps_the_scale_and_name_of_each_band():
    values = noise((2, 2, 4, 4), "int16")
    for day, bands in enumerate(values):
        save_raster(f"day{day}.tif", bands)
        with rasterio.open(f"day{day}.tif", "r+") as raster:
            raster.scales, raster.descriptions = (1, 0.5), ("red", "nir")
    succeed("max day0.tif day1.tif --stack T -k 1 -o y.tif")
    with rasterio.open("y.tif") as got:
        assert_same(got.read(), values.reshape(4, 4, 4))
        assert (got.scales, got.descriptions) == ((1, 0.5) * 2, ("red", "nir") * 2)


def save_grib(path, columns, first=1):
    """Each cell holds its own longitude."""
    grid = f"gridtype=lonlat\nxsize={columns}\nysize=4\nxfirst={first}\nxinc={360 / columns}\nyfirst=6\nyinc=-4\n"
    Path("grid.txt").write_text(grid)
    program(f"cdo -s -f grb2 -settaxis,2020-01-01,00:00:00 -expr,t=clon(const) -const,0,grid.txt {path}")
    return Path(path).read_bytes()


def test_a_global_grib_keeps_its_longitudes():
    save_grib("x.grib2", 90)
    assert answer("max x.grib2 -k 2x1 -o y.tif")["warnings"] == []
    with rasterio.open("y.tif") as got:
        np.testing.assert_allclose([got.xy(0, column)[0] for column in range(90)], got.read(1)[0], atol=0.02)


@pytest.mark.parametrize("second", [(180, 1), (90, 3)])
def test_grib_messages_on_two_grids_are_refused(second):
    Path("x.grib2").write_bytes(save_grib("a.grib2", 90) + save_grib("b.grib2", *second))
    refuse("avg x.grib2 -k 2 -o y.tif", "2 grids", "cdo splitgrid")


def test_grib_editions_on_one_grid_are_bands():
    second = save_grib("a.grib2", 90)
    program("cdo -s -f grb copy a.grib2 a.grib")
    Path("x.grib").write_bytes(Path("a.grib").read_bytes() + second)
    assert pooled("max x.grib -k 1").shape == (4, 90, 2)


def test_a_png_that_gdal_would_read_as_zeros_is_refused():
    message, section = save_grib("a.grib2", 90), 16
    while message[section + 4] != 7:
        section += int.from_bytes(message[section : section + 4], "big")
    picture = io.BytesIO()
    Image.new("L", (1_000_001, 1)).save(picture, "png")
    start = picture.getvalue()[:24]
    Path("x.grib2").write_bytes(message[: section + 5] + start + message[section + 5 + len(start) :])
    refuse("avg x.grib2 -k 2 -o y.tif", "too wide")


def test_a_grib_that_is_cut_short_or_spectral_says_which():
    Path("x.grib2").write_bytes((save_grib("a.grib2", 90) * 2)[:-9])
    refuse("avg x.grib2 -k 2 -o y.tif", "truncated")
    program("cdo -s -f grb -gp2sp -topo,t21grid spectral.grib")
    assert "damaged" not in refuse("avg spectral.grib -k 2 -o y.tif", "spectral").err


def test_the_remarks_of_gdals_decoder_stay_out_of_a_pipe():
    program("cdo -s -f grb -topo,r8x4 plain.grib")
    plain = Path("plain.grib").read_bytes()
    length, product = (int.from_bytes(plain[at : at + 3], "big") for at in (4, 8))
    # The decoder remarks on the local section of a centre that it does not know.
    longer = [(size + 24).to_bytes(3, "big") for size in (length, product)]
    section = longer[1] + plain[11:12] + b"\x4a" + plain[13 : 8 + product] + bytes(24)
    Path("x.grib").write_bytes(b"GRIB" + longer[0] + b"\x01" + section + plain[8 + product :])
    assert b"Un-handled" in program("gdalinfo x.grib")
    done = subprocess.run([*COMMAND, *"avg x.grib -k 2 --json -o y.tif".split()], capture_output=True, check=True)
    assert json.loads(done.stdout)["output_shape"] == [2, 4]


def test_a_mosaic_of_datasets_is_not_called_damaged():
    save_series()
    program("gdal_translate -q -of VRT x.nc x.vrt")
    assert "damaged" not in refuse("avg x.vrt -k 2 -o y.tif", "NetCDF", "gdal_translate").err


def save_with_table(columns, rows, table_type="thematic"):
    save_raster("x.tif", np.tile(np.array([[11, 11], [11, 90]], "uint8"), (2, 2)))
    fields = "".join(
        f'<FieldDefn index="{index}"><Name>{name}</Name><Type>{kind}</Type><Usage>{usage}</Usage></FieldDefn>'
        for index, (name, kind, usage) in enumerate(columns)
    )
    cells = "".join(f'<Row index="{i}">{"".join(f"<F>{cell}</F>" for cell in row)}</Row>' for i, row in enumerate(rows))
    table = f'<GDALRasterAttributeTable tableType="{table_type}">{fields}{cells}</GDALRasterAttributeTable>'
    Path("x.tif.aux.xml").write_text(f'<PAMDataset><PAMRasterBand band="1">{table}</PAMRasterBand></PAMDataset>')


def test_a_thematic_table_declares_classes_and_is_kept_without_its_counts():
    columns = [("Value", 0, 5), ("Count", 0, 1), ("Class", 2, 2), ("Roughness", 1, 0)]
    save_with_table(columns, [(11, 12, "water &amp; ice", 0.5), (90, 4, "wetland", 2.5)])
    refuse("avg x.tif -k 2 -o y.tif", "mode")
    assert answer("mode x.tif -k 1 -o y.tif")["warnings"] == []
    table = json.loads(program("gdalinfo -json y.tif"))["rat"]
    assert [row["f"] for row in table["row"]] == [[11, "water & ice", 0.5], [90, "wetland", 2.5]]
    succeed("mode x.tif -k 1 -o y.nc")
    with netCDF4.Dataset("y.nc") as dataset:
        assert [list(v.flag_values) for v in dataset.variables.values() if v.ndim == 2] == [[11, 90]]


def test_a_histogram_declares_none():
    save_with_table([("Value", 0, 5), ("Count", 0, 1)], [(11, 12), (90, 4)])
    assert answer("avg x.tif -k 2 -o y.tif")["warnings"] == []


def test_a_table_of_ranges_declares_none():
    save_with_table([("From", 1, 3), ("To", 1, 4), ("Class", 2, 2)], [(0, 50, "low"), (50, 100, "high")])
    assert pooled("avg x.tif -k 4") == 31


def test_a_thematic_erdas_layer_stays_thematic_only_under_mode():
    save_raster("a.tif", np.ones((4, 4), "uint8"))
    program("gdal_translate -q -of HFA a.tif x.img")
    with rasterio.open("x.img", "r+") as raster:
        raster.update_tags(1, LAYER_TYPE="thematic")
    refuse("avg x.img -k 2 -o y.tif", "mode")
    for line, layer_type in (("mode", "thematic"), ("avg --palette index", "athematic")):
        assert answer(f"{line} x.img -k 2 -o y.tif")["warnings"] == []
        with rasterio.open("y.tif") as got:
            assert got.tags(1)["LAYER_TYPE"] == layer_type


@pytest.mark.parametrize(
    ("nodata", "cell"),
    [(-9999.9, float(np.float32(-9999.9))), (float(np.float32(1e20)), 1e20), (-3.40282e38, -3.4028234663852886e38)],
)
def test_a_nodata_value_at_the_precision_of_float32(nodata, cell):
    save_raster("x.tif", np.array([[1, 2], [cell, 6]]), nodata=nodata)
    assert pooled("avg x.tif -k 2") == 3


def save_with_cells(size, crs, shape=(40, 40)):
    save_raster("x.tif", noise(shape, "int16"))
    with rasterio.open("x.tif", "r+") as raster:
        raster.crs, raster.transform = crs, rasterio.Affine(size, 0, 10, 0, -size, 50)


@pytest.mark.parametrize(
    ("size", "crs", "asked", "want"),
    [(0.99162, "EPSG:32633", "2.5m", 2.5), (10, "EPSG:2227", "30m", 98.425), (10, "EPSG:2227", "40ft", 40)],
)
def test_a_stated_resolution_is_exact(size, crs, asked, want):
    save_with_cells(size, crs)
    succeed(f"avg x.tif --resolution {asked} -o y.tif")
    with rasterio.open("y.tif") as got:
        np.testing.assert_allclose(got.res, want, rtol=1e-15)


def test_a_multiple_but_for_rounding_gives_whole_blocks():
    save_with_cells(0.0083333, "EPSG:4326", (6, 12))
    succeed("max x.tif --resolution 0.025deg -o y.tif")
    with rasterio.open("y.tif") as got:
        assert got.res == (0.025, 0.025)
        assert_same(got.read(1), blocks(noise((6, 12), "int16"), 3).max(axis=(1, 3)))


GAUSSIAN = np.degrees(np.arcsin(np.polynomial.legendre.leggauss(32)[0]))


@pytest.mark.parametrize(
    ("lat", "lon", "attributes", "west"),
    [
        (GAUSSIAN, np.arange(4.0), {}, -0.5),
        (np.arange(32.0), np.array([358.5, 359.5, 0.5, 1.5]), {}, -2),
        (np.arange(32.0), np.arange(4.0), {"crs": "+init=epsg:4326"}, -0.5),
    ],
    ids=["Gaussian", "across the meridian", "with a system of its own"],
)
def test_plain_latitudes_and_longitudes_place_a_geotiff(lat, lon, attributes, west):
    values = np.repeat(lat[:, None], 4, axis=1)
    xarray.Dataset({"v": (("lat", "lon"), values, attributes)}, {"lat": lat, "lon": lon}).to_netcdf("x.nc")
    assert answer("max x.nc -k 1 -o y.tif")["warnings"] == []
    with rasterio.open("y.tif") as got:
        np.testing.assert_allclose([got.xy(row, 0)[1] for row in range(32)], got.read(1)[:, 0], atol=0.1)
        assert (got.bounds.left, got.transform.e < 0, bool(got.crs)) == (west, True, bool(attributes))


def test_complex_integers_are_not_called_damage():
    program("gdal_create -outsize 4 4 -ot CInt16 -a_srs EPSG:4326 -a_ullr 0 4 4 0 x.tif")
    refuse("avg x.tif -k 2 -o y.tif", "complex numbers")


@pytest.mark.parametrize(
    ("flags", "rows"), [("20deg", 9), ("20deg --ceil", 10), ("12.5deg --no-ceil", 14), ("12.5deg", 15)]
)
def test_a_stated_resolution_stays_on_the_earth(flags, rows):
    axes = {"lat": np.linspace(90, -90, 37), "lon": np.arange(0.0, 100, 5)}
    xarray.DataArray(np.ones((37, 20)), axes, name="v").to_netcdf("x.nc")
    succeed(f"avg x.nc --resolution {flags} -o y.nc")
    result = xarray.load_dataarray("y.nc")
    assert len(result.lat) == rows and result.lat.min() >= -90
    np.testing.assert_allclose(result, 1)


def _save_bands_of_three_scales():
    stored = noise((3, 8, 8), "int16") // 4
    save_raster("x.tif", stored)
    with rasterio.open("x.tif", "r+") as raster:
        raster.scales = (1, 2, 3)
        raster.units = ("m", "K", "s")
    return stored * np.array([1.0, 2, 3])[:, None, None]


@pytest.mark.parametrize("flags", ["HWT --axes HW -k 1", "HWT --axes T -k 3", "HWZ --out-layout ZHW --axes Z -k 3"])
def test_bands_keep_their_own_scales_when_the_layout_calls_them_otherwise(flags):
    physical = _save_bands_of_three_scales()
    succeed(f"max x.tif --layout {flags} -o y.tif")
    with rasterio.open("y.tif") as raster:
        result = raster.read() * np.array(raster.scales)[:, None, None]
        assert raster.units == (("m", "K", "s") if raster.count == 3 else (None,))
    np.testing.assert_array_equal(result, physical if "-k 1" in flags else physical.max(axis=0, keepdims=True))
