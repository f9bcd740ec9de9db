"""A call with no special flag gives the right result for its kind of input, or is refused."""

import itertools
from pathlib import Path

import cv2
import netCDF4
import numpy as np
import pytest
import rasterio
import xarray
from PIL import Image

import poolcli

from support import answer, noise, pooled, program, refuse, save_raster, succeed

STAGES = [(16, 2), (24, 4), (32, 32), (64, 4), (96, 16), (116, 8), (256, 16), (464, 32), (512, 32), (2048, 32)]
PICTURES = [(224, 224), (256, 128), (128, 256), (96, 320), (480, 640), (1024, 2048)]


def test_no_feature_map_is_misread():
    for (channels, step), (height, width) in itertools.product(STAGES, PICTURES):
        plane = height // step, width // step
        for shape, want in (((2, channels, *plane), (2, channels, 1, 1)), ((2, *plane, channels), (2, 1, 1, channels))):
            try:
                got = poolcli.output_shape(shape, size=1)
            except poolcli.PoolError as error:
                assert "ambiguous" in str(error)
            else:
                assert got == want, shape


@pytest.mark.parametrize(
    ("shape", "layout"),
    [
        ("1x3x32x128", "NCHW"),
        ("8x480x640x3", "NHWC"),
        ("1080x1920x4", "HWC"),
        ("1x64x56x56", "NCHW"),
        ("1x7x7x2048", "NHWC"),
        ("2x300x32x32x3", "NDHWC"),
    ],
)
def test_pictures_and_square_maps_need_no_layout(shape, layout):
    assert answer(f"shape {shape} -k 2")["layout"] == layout


def test_three_axes_of_floats_may_be_tokens():
    np.save("tokens.npy", noise((3, 128, 384), "float32"))
    np.save("bytes.npy", noise((3, 128, 384)))
    refuse("avg tokens.npy --global -o y.npy", "as NLC: the result is 3x1x384")
    assert pooled("avg bytes.npy --global").shape == (3, 1, 1)


def test_padding_counts_only_in_a_tensor():
    flat = np.full((3, 3), 90, np.uint8)
    np.save("x.npy", flat)
    Image.fromarray(flat).save("x.png")
    for given, defaults, corner in (
        ("x.npy", "tensor", 40),
        ("x.png", "measurement", 90),
        ("x.png --like torch", "torch", 40),
    ):
        assert pooled(f"avg {given} -k 3 -s 1 -p 1")[0, 0] == corner
        assert answer(f"shape {given} -k 3")["defaults"] == defaults
    assert pooled("avg x.npy x.npy --stack N -k 3 -s 1 -p 1")[0, 0, 0] == 40
    assert poolcli.avg_pool(xarray.DataArray(flat), 3, stride=1, padding=1)[0, 0] == 90


def test_a_size_splits_the_cells_of_a_picture_as_opencv_does():
    photo = noise((50, 70, 3))
    Image.fromarray(photo).save("x.png")
    want = cv2.resize(photo.astype("float32"), (16, 12), interpolation=cv2.INTER_AREA)
    np.testing.assert_allclose(pooled("avg x.png --size 12x16 --dtype float32"), want, atol=1e-3)
    assert pooled("sum x.png --size 12x16").sum() == pytest.approx(photo.sum())
    assert pooled("sum x.png --size 25x35").dtype == np.uint64
    succeed("avg x.png --size 12x16 --no-split-cells -o y.png")
    assert "--no-split-cells" in succeed("explain x.png y.png").out


@pytest.mark.parametrize(
    ("flags", "total"), [("", 100), ("--no-ceil", 64), ("-p valid", 64), ("-s 5", 64), ("--weights none", 100)]
)
def test_a_map_keeps_its_edges(flags, total):
    save_raster("x.tif", np.ones((10, 10), "float32"))
    assert pooled(f"sum x.tif -k 4 {flags}").sum() == total


def dataset(lat):
    places = {
        "lat": ("lat", lat, {"units": "degrees_north"}),
        "lon": ("lon", np.arange(10.0), {"units": "degrees_east"}),
    }
    return xarray.Dataset({"v": (("time", "lat", "lon"), np.ones((5, len(lat), 10)))}, places)


def test_the_sums_of_a_dataset_are_those_of_cdo_on_an_even_grid():
    dataset(np.arange(10.0)).to_netcdf("x.nc")
    succeed("sum x.nc -k time=2,lat=4,lon=4 -o y.nc")
    dataset(np.arange(10.0)).isel(time=0).to_netcdf("plane.nc")
    program("cdo gridboxsum,4,4 plane.nc want.nc")
    got = xarray.load_dataset("y.nc")
    np.testing.assert_array_equal(got.v, [2 * xarray.load_dataset("want.nc").v] * 2)
    assert got.lat.values.tolist() == got.lon.values.tolist() == [1.5, 5.5, 9.5]


@pytest.mark.parametrize("name", ["y.nc", "y.tif"])
def test_a_window_past_a_pole_is_kept_only_on_request(name):
    dataset(np.linspace(90, -90, 13)).isel(time=0).to_netcdf("x.nc")
    assert answer(f"max x.nc -k 4 -o {name}")["output_shape"] == [3, 3]
    assert answer(f"max x.nc -k 4 --ceil -o {name}")["output_shape"] == [4, 3]


def test_variables_that_are_no_maps_share_the_windows_of_those_that_are():
    places = {name: (("y", "x"), np.indices((5, 5))[axis] * 1.0) for axis, name in enumerate(("lat", "lon"))}
    data = xarray.Dataset({"v": (("y", "x"), np.ones((5, 5))), "by_row": ("y", np.ones(5))}, places)
    data.to_netcdf("x.nc")
    succeed("sum x.nc -k 2 -o y.nc")
    for got in (xarray.load_dataset("y.nc"), poolcli.coarsen(data, "sum", 2)):
        assert (got.v.sum(), got.by_row.values.tolist()) == (25, [2, 2, 1])


def test_a_projection_keeps_every_parameter():
    said = {
        "grid_mapping_name": "geostationary",
        "perspective_point_height": 3.5e7,
        "latitude_of_projection_origin": 1.0,
    }
    xarray.Dataset({"v": (("y", "x"), np.ones((4, 4)), {"grid_mapping": "crs"}), "crs": ((), 0, said)}).to_netcdf(
        "x.nc"
    )
    succeed("avg x.nc -k 2 -o y.nc")
    with netCDF4.Dataset("y.nc") as file:
        assert vars(file["crs"]) == said


@pytest.mark.parametrize(
    ("line", "way_out"),
    [
        ("avg x.nc -k 2 -o y.nc", "use mode"),
        ("median x.nc --key a -k 2 -o y.nc", "--op-for a=median"),
        ("pyramid x.nc --key a --op avg -o y.zarr", "--op mode"),
        ("roi x.nc --key a --box 0,0,2,2 --size 1 --reduce avg -o y.npy", "--reduce mode"),
        ("zonal x.nc --key a --labels l.npy", "--stats mode"),
    ],
)
def test_declared_labels_are_never_mixed_unasked(line, way_out):
    classes = (("y", "x"), np.int8([[1, 1], [3, 3]]), {"flag_values": np.int8([1, 2, 3]), "flag_meanings": "a b c"})
    data = xarray.Dataset({"a": classes, "b": classes})
    data.to_netcdf("x.nc")
    np.save("l.npy", np.ones((2, 2), int))
    refuse(line, "the values are labels", way_out)
    succeed(f"{line} --palette index")
    with pytest.raises(poolcli.PoolError, match="labels"):
        poolcli.coarsen(data.a, "avg", 2)
    assert poolcli.coarsen(data.a, "avg", 2, op_for={"a": "avg"}).item() == 2


def test_a_raster_of_one_bit_is_a_mask_whose_sum_counts():
    save_raster("x.tif", np.uint8([[1, 0], [1, 1]]), nbits=1)
    succeed("sum x.tif -k 2 -o y.tif")
    with rasterio.open("y.tif") as raster:
        assert raster.read().tolist() == [[[3]]]


@pytest.mark.parametrize(
    ("flags", "want"), [("avg", "2.5"), ("median", "2.5"), ("sum", "10"), ("avg --dtype int8", "2")]
)
def test_numbers_in_text_have_no_dtype(flags, want):
    Path("x.csv").write_text("1,2\n3,4\n")
    succeed(f"{flags} x.csv -k 2 -o y.csv")
    assert Path("y.csv").read_text().strip() == want


def test_unlike_columns_are_pooled_together_only_on_request():
    Path("x.csv").write_text("height,weight\n1,20\n3,40\n")
    refuse("avg x.csv -k 2 -o y.csv", "height, weight", "--axes H", "--axes HW")
    assert pooled("avg x.csv -k 2 --axes H").tolist() == [[2, 30]]
    assert pooled("avg x.csv -k 2 --axes HW").tolist() == [[16]]


def test_the_numbered_header_of_pandas_is_no_data():
    Path("x.csv").write_text("0,1,2\n5.0,6.5,7.0\n")
    assert pooled("max x.csv -k 1").tolist() == [[5, 6.5, 7]]


def test_alpha_is_not_pooled_with_the_colours_unasked():
    Image.fromarray(noise((2, 2, 4))).save("x.png")
    refuse("max x.png --global --axes C -o y.png", "alpha", "--alpha channel")
