"""Every command takes the members of a dataset, an archive or an image with its label images."""

import csv
from pathlib import Path

import numpy as np
import pytest
import rasterio
import xarray
import zarr
from astropy.io import fits
from PIL import Image

from support import answer, assert_same, blocks, noise, refuse, succeed

RAIN = noise((3, 4, 6), "float32")
HEIGHT = noise((4, 6), "float32", seed=1)
ZONES = np.repeat([[1, 1, 1, 7, 7, 7]], 4, axis=0).astype("uint8")


def save_dataset(time="time"):
    coordinates = {
        "lat": ("lat", np.arange(3.5, 0, -1), {"units": "degrees_north"}),
        "lon": ("lon", np.arange(10.5, 16), {"units": "degrees_east"}),
        time: (time, [0, 1, 2], {"units": "days since 2000-01-01"}),
    }
    variables = {"rain": ((time, "lat", "lon"), RAIN), "height": (("lat", "lon"), HEIGHT)}
    xarray.Dataset(variables, coordinates).to_netcdf("x.nc")
    np.save("zones.npy", ZONES)


def table(line):
    succeed(f"zonal {line} -o t.csv")
    with open("t.csv", newline="") as file:
        return list(csv.DictReader(file))


def test_zonal_has_rows_for_each_variable():
    save_dataset()
    rows = table("x.nc --labels zones.npy --stats max --preview p.png")
    got = {(row["variable"], row["T"], row["label"]): np.float32(row["max"]) for row in rows}
    want = {("height", "", str(zone)): HEIGHT[zone == ZONES].max() for zone in (1, 7)}
    for day in range(3):
        want |= {("rain", str(day), str(zone)): RAIN[day][zone == ZONES].max() for zone in (1, 7)}
    assert got == want
    assert Image.open("p.png").width > 6


def test_zonal_merges_the_axes_that_are_named():
    save_dataset()
    rows = table("x.nc --key rain --labels zones.npy --axes TYX --stats count,max")
    assert [(row["count"], np.float32(row["max"])) for row in rows] == [
        ("36", RAIN[..., :3].max()),
        ("36", RAIN[..., 3:].max()),
    ]


def test_zonal_keeps_an_axis_apart_from_a_column_of_its_name():
    xarray.DataArray(RAIN, dims=("label", "y", "x"), name="v").to_netcdf("x.nc")
    np.save("zones.npy", ZONES)
    rows = table("x.nc --labels zones.npy --stats count")
    assert sorted((row["label"], row["label_index"]) for row in rows) == [(z, i) for z in "17" for i in "012"]


def test_zonal_counts_no_nan_and_weights_colours_by_alpha():
    np.save("zones.npy", np.ones((1, 3), "uint8"))
    np.save("x.npy", np.array([[1, np.nan, 2]]))
    assert table("x.npy --labels zones.npy --stats count")[0]["count"] == "2"
    Image.fromarray(np.array([[[200, 0], [10, 255], [40, 51]]], "uint8")).save("x.png")
    assert float(table("x.png --labels zones.npy --stats avg")[0]["avg"]) == (10 * 255 + 40 * 51) / (255 + 51)


def save_image_with_labels():
    Image.fromarray(ZONES * 10 + 1).save("x.png")
    np.save("cells.npy", ZONES)
    succeed("pyramid x.png --labels cells.npy --levels 1 -o x.ome.zarr")
    Path("cells.npy").unlink()


def test_zonal_takes_an_images_own_labels():
    save_image_with_labels()
    rows = table("x.ome.zarr --labels cells --stats min")
    assert [(row["label"], row["min"]) for row in rows] == [("1", "11"), ("7", "71")]


def test_label_images_go_by_mode_beside_their_image():
    save_image_with_labels()
    succeed("avg x.ome.zarr -k 4x6 --no-ceil -o y.ome.zarr")
    root = zarr.open_group("y.ome.zarr", mode="r")
    assert root["0"][...].ravel().tolist() == [41]
    assert root["labels/cells/0"][...].ravel().tolist() == [1]


def test_all_arrays_of_an_archive_are_pooled():
    np.savez("x.npz", height=HEIGHT, zones=ZONES)
    succeed("max x.npz -k 2 -o y.npz")
    with np.load("y.npz") as got:
        assert_same(got["height"], blocks(HEIGHT).max(axis=(1, 3)))
        assert_same(got["zones"], blocks(ZONES).max(axis=(1, 3)))


def test_all_images_of_a_fits_file_are_pooled():
    chips = [fits.ImageHDU(HEIGHT, name="CHIP1"), fits.ImageHDU(-HEIGHT, name="CHIP2")]
    fits.HDUList([fits.PrimaryHDU(), *chips]).writeto("x.fits")
    succeed("max x.fits -k 2 -o y.fits")
    for chip in chips:
        np.testing.assert_array_equal(fits.getdata("y.fits", chip.name), blocks(chip.data).max(axis=(1, 3)))


def test_shape_gives_each_member():
    save_dataset()
    members = answer("shape x.nc -k 2")["members"]
    assert {member["key"]: member["output_shape"] for member in members} == {"rain": [3, 2, 3], "height": [2, 3]}


def test_a_crop_of_a_variable_stays_in_its_place():
    save_dataset()
    succeed("roi x.nc --key height --box 2,1,5,3 -o crop.tif")
    with rasterio.open("crop.tif") as crop:
        assert tuple(crop.bounds) == (12, 1, 15, 3)
        assert_same(crop.read(1), HEIGHT[1:3, 2:5])


def test_check_reads_a_packed_output_as_physical_values():
    values = np.array([[1.0, 2.5], [4.0, 3.0]])
    np.save("x.npy", values)
    packing = {"v": {"dtype": "int16", "scale_factor": 0.5, "add_offset": 100.0, "_FillValue": -32768}}
    xarray.DataArray([[4.0]], dims=("y", "x"), name="v").to_netcdf("y.nc", encoding=packing)
    assert answer("check x.npy y.nc --op max -k 2")["ok"]


@pytest.mark.parametrize(
    ("line", "flag"),
    [
        ("max x.npy -k 2 --key a -o y.npy", "--key"),
        ("max x.npy -k 2 --quality 50 -o y.png", "--quality"),
        ("avg x.npy -k 2 --round up --dtype float32 -o y.npy", "--round"),
        ("avg x.npy -k 2 --min-valid 0.5 -o y.npy", "--min-valid"),
        ("zonal x.npy --labels x.npy --stats avg --percent 20", "--percent"),
    ],
)
def test_a_flag_that_would_change_nothing_is_refused(line, flag):
    np.save("x.npy", ZONES)
    refuse(line, flag, status=(1, 2))


@pytest.mark.parametrize("line", ["mode x.nc -k 2 -o y.nc", "pyramid x.nc --op mode --levels 2 -o y.zarr"])
@pytest.mark.parametrize(("attribute", "warns"), [("flag_values", True), ("flag_masks", False)])
def test_a_bit_field_has_no_labels_to_lose(line, attribute, warns):
    attributes = {attribute: np.array([1, 2], "uint8"), "flag_meanings": "cloud snow"}
    values = np.array([[1, 1], [1, 2]], "uint8")
    xarray.Dataset({"quality": (("y", "x"), values, attributes)}).to_netcdf("x.nc")
    said = succeed(line).err
    assert ("missing from the result" in said or "labels are lost" in said) == warns
