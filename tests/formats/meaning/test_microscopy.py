"""ImageJ and OME files from their usual writers, and our results under OME's own readers and validators."""

import shutil
from pathlib import Path

import ngff_zarr
import numpy as np
import ome_types
import pytest
import tifffile
import zarr
from PIL import Image

from support import (
    answer,
    assert_same,
    blocks,
    files,
    noise,
    pooled,
    read,
    refuse,
    run,
    save_raster,
    succeed,
    valid_ome_tiff,
    valid_ome_zarr,
)

STACK = noise((3, 2, 8, 10), "uint16")  # ZCYX
NAMES = ["DAPI", "GFP & <mCherry>"]
FIRE = np.stack([np.arange(256), np.arange(256) ** 2 // 256, 255 - np.arange(256)]).astype("uint8")


def save_imagej():
    said = {"axes": "ZCYX", "unit": "\\u00B5m", "spacing": 2.0, "Labels": NAMES * 3}
    tifffile.imwrite("x.tif", STACK, imagej=True, resolution=(2, 2), metadata=said)
    return "x.tif"


def save_ome_tiff():
    sizes = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5, "PhysicalSizeZ": 2.0}
    tifffile.imwrite("x.ome.tif", STACK, metadata={"axes": "ZCYX", "Channel": {"Name": NAMES}, **sizes})
    return "x.ome.tif"


def save_ome_zarr(version="0.5", path="x.zarr"):
    image = ngff_zarr.to_ngff_image(
        STACK.swapaxes(0, 1),
        dims="czyx",
        scale={"z": 2.0, "y": 0.5, "x": 0.5},
        axes_units=dict.fromkeys("zyx", "micrometer"),
    )
    levels = ngff_zarr.to_multiscales(image, scale_factors=[])
    window = ngff_zarr.OmeroWindow(min=0, max=65535, start=0, end=999)
    levels.metadata.omero = ngff_zarr.Omero([ngff_zarr.OmeroChannel("00FF00", window, name) for name in NAMES])
    ngff_zarr.to_ngff_zarr(path, levels, version=version)
    return path


def save_old_ome_zarr():
    return save_ome_zarr("0.4")


def save_converted():
    """bioformats2raw puts each image one group down."""
    zarr.create_group("x.zarr", zarr_format=2, attributes={"bioformats2raw.layout": 3})
    save_ome_zarr("0.4", "x.zarr/0")
    return "x.zarr"


CALIBRATED = [save_imagej, save_ome_tiff, save_ome_zarr, save_old_ome_zarr, save_converted]
HALVED = STACK.reshape(3, 2, 4, 2, 5, 2).max((3, 5))


@pytest.mark.parametrize("save", CALIBRATED)
def test_calibration_and_names_reach_ome_zarr(save):
    succeed("max -k 2 -o y.ome.zarr", save())
    levels = valid_ome_zarr("y.ome.zarr")
    (image,) = levels.images
    assert_same(np.asarray(image.data), HALVED.swapaxes(0, 1))
    assert [image.scale[axis] for axis in "zyx"] == [2, 1, 1]
    assert [image.translation[axis] for axis in "zyx"] == [0, 0.25, 0.25]
    assert {image.axes_units[axis] for axis in "zyx"} == {"micrometer"}
    assert [channel.label for channel in levels.metadata.omero.channels] == NAMES


@pytest.mark.parametrize("save", CALIBRATED)
def test_calibration_and_names_reach_ome_tiff(save):
    succeed("max -k 2 -o y.ome.tif", save())
    pixels, series = valid_ome_tiff("y.ome.tif")
    assert_same(tifffile.imread("y.ome.tif").transpose([series.axes.index(axis) for axis in "ZCYX"]), HALVED)
    assert (pixels.physical_size_z, pixels.physical_size_x, pixels.physical_size_x_unit.value) == (2, 1, "\u00b5m")
    assert [channel.name for channel in pixels.channels] == NAMES


@pytest.mark.parametrize("save", CALIBRATED)
def test_info_tells_the_same_of_each(save):
    said = answer("info", save())
    assert said["spacing"] == {"Z": [2, "um"], "Y": [0.5, "um"], "X": [0.5, "um"]}
    assert (said["channels"], said["dtype"], said["crs"]) == (NAMES, "uint16", None)


@pytest.mark.parametrize(
    ("shape", "dtype", "flags"),
    [
        ((8, 10), "bool", ""),
        ((8, 10), "int64", ""),
        ((8, 10, 3), "uint8", ""),
        ((8, 10, 5), "float16", "--layout HWC"),
        ((2, 8, 10, 3), "float32", "--layout NHWC"),
        ((2, 3, 8, 10), "int16", "--layout NCHW --out-layout WHCN"),
        ((2, 3, 4, 8, 10), "uint16", "--layout NCDHW"),
        ((10,), "uint8", ""),
    ],
)
def test_an_ome_name_gives_valid_ome_from_any_array(shape, dtype, flags):
    np.save("x.npy", (noise(shape) // 2).astype(dtype))
    want = np.sort(pooled(f"max x.npy -k 2 {flags}"), axis=None)
    succeed(f"max x.npy -k 2 {flags} -o y.ome.zarr --preview y.png")
    np.testing.assert_array_equal(np.sort(np.asarray(valid_ome_zarr("y.ome.zarr").images[0].data), axis=None), want)
    succeed(f"max x.npy -k 2 {flags} -o y.ome.tif --preview y.png -f")
    valid_ome_tiff("y.ome.tif")
    np.testing.assert_array_equal(np.sort(tifffile.imread("y.ome.tif"), axis=None), want)


def test_an_ome_name_gives_valid_ome_from_a_photo_or_a_raster():
    photo = noise((8, 10, 3))
    Image.fromarray(photo).save("photo.png")
    save_raster("raster.tif", photo.transpose(2, 0, 1), nodata=0)
    for name in ("photo.png", "raster.tif"):
        succeed(f"max {name} -k 2 -o y.ome.tif")
        assert valid_ome_tiff("y.ome.tif")[0].size_c == 3
        assert_same(tifffile.imread("y.ome.tif"), blocks(photo).max((1, 3)))
        succeed(f"max {name} -k 2 -o y.ome.zarr")
        assert_same(
            np.asarray(valid_ome_zarr("y.ome.zarr").images[0].data), blocks(photo).max((1, 3)).transpose(2, 0, 1)
        )


def test_a_plain_store_keeps_its_order_and_says_that_ome_refuses_it():
    assert ".ome.zarr" in succeed("max -k 2 -o y.zarr", save_imagej()).err
    assert_same(zarr.open_array("y.zarr/0", mode="r")[:], HALVED)


def test_label_images_are_named_and_their_mean_is_refused():
    save_ome_zarr("0.4")
    zarr.create_group("x.zarr/labels", zarr_format=2, attributes={"labels": ["nuclei"]})
    save_ome_zarr("0.4", "x.zarr/labels/nuclei")
    assert "label images (nuclei)" in succeed("avg x.zarr -k 2 -o y.tif").err
    refuse("avg x.zarr/labels/nuclei -k 2 -o z.zarr", "use mode")
    succeed("mode x.zarr --key labels/nuclei -k 2 -o z.zarr")
    assert "image-label" in zarr.open_group("z.zarr", mode="r").attrs


@pytest.mark.parametrize("has_companion", [False, True])
def test_an_image_in_several_files_is_pooled_once(has_companion):
    ids = [f"urn:uuid:00000000-0000-0000-0000-00000000000{z}" for z in range(4)]
    planes = [
        ome_types.model.TiffData(first_z=z, plane_count=1, uuid={"value": ids[z], "file_name": f"z{z}.ome.tif"})
        for z in range(3)
    ]
    sizes = {"size_x": 10, "size_y": 8, "size_z": 3, "size_c": 1, "size_t": 1}
    pixels = ome_types.model.Pixels(dimension_order="XYZCT", type="uint16", tiff_data_blocks=planes, **sizes)
    whole = {"images": [ome_types.model.Image(pixels=pixels)]}
    Path("in").mkdir()
    if has_companion:
        Path("in/a.companion.ome").write_text(ome_types.OME(uuid=ids[3], **whole).to_xml())
    for z in range(3):
        said = {"binary_only": {"metadata_file": "a.companion.ome", "uuid": ids[3]}} if has_companion else whole
        text = ome_types.OME(uuid=ids[z], **said).to_xml()
        tifffile.imwrite(f"in/z{z}.ome.tif", STACK[z, 0], description=text, metadata=None, ome=False)
    assert [record["status"] for record in succeed("max in -k 2 -o out --json").records] == ["ok", "skipped", "skipped"]
    assert files("out") == ["z0.ome.tif"]
    assert_same(tifffile.imread("out/z0.ome.tif"), HALVED[:, 0])
    Path("in/z1.ome.tif").unlink()
    refuse("max in/z0.ome.tif -k 2", "z1.ome.tif is missing")


def test_a_plane_that_is_declared_turned_stays_so():
    tifffile.imwrite("x.tif", STACK[:, 0], photometric="minisblack", metadata={"axes": "ZXY"})
    succeed("max x.tif -k 2 -o y.tif")
    with tifffile.TiffFile("y.tif") as tiff:
        assert (tiff.series[0].axes, tiff.series[0].shape) == ("ZXY", (3, 4, 5))


def test_a_lookup_table_only_displays():
    values = noise((8, 10))
    tifffile.imwrite("x.tif", values, imagej=True, colormap=FIRE.astype("uint16") * 257)
    assert answer("max x.tif -k 2 -o y.tif")["palette"] == "display"
    with tifffile.TiffFile("y.tif") as tiff:
        assert_same(tiff.asarray(), blocks(values).max((1, 3)))
        assert_same((tiff.pages[0].colormap >> 8).astype("uint8"), FIRE)
    assert_same(read("x.tif", "--palette expand"), FIRE.T[values])


def test_an_inverting_table_only_displays():
    values = noise((8, 10))
    tifffile.imwrite("x.tif", values, photometric="miniswhite", description="ImageJ=1.54f\n", metadata=None)
    succeed("max x.tif -k 2 -o y.tif")
    with tifffile.TiffFile("y.tif") as tiff:
        assert_same(tiff.asarray(), blocks(values).max((1, 3)))
        assert tiff.pages[0].photometric.name == "MINISWHITE"


def test_a_calibration_of_values_stays_true_or_is_named():
    said = {"cf": 0, "c0": -1000.0, "c1": 0.5, "vunit": "HU"}
    tifffile.imwrite("x.tif", np.uint16([[10, 20], [30, 60]]), imagej=True, metadata=said)
    succeed("avg x.tif -k 2 -o y.tif")
    with tifffile.TiffFile("y.tif") as tiff:
        assert (tiff.asarray().item(), said.items() <= tiff.imagej_metadata.items()) == (30, True)
    succeed("avg x.tif -k 2 --dtype float32 -o y.tif")
    assert tifffile.imread("y.tif").item() == -985


def test_a_makers_calibration_that_is_not_understood_is_named():
    tifffile.imwrite("x.tif", noise((8, 10)), extratags=[(34682, "s", 0, "[Scan]\r\nPixelWidth=1e-9\r\n", True)])
    assert "calibration in FEI's tags" in succeed("avg x.tif -k 2 -o y.tif").err


@pytest.mark.parametrize("axes", ["YXC", "CYX", "YXZ", "YCX", "TYXC"])
def test_declared_axes_hold_wherever_they_lie(axes):
    values = noise([{"Y": 8, "X": 10}.get(axis, 5) for axis in axes], "uint16")
    tifffile.imwrite("x.tif", values, photometric="minisblack", metadata={"axes": axes})
    plane = [axes.index("Y"), axes.index("X")]
    want = np.moveaxis(blocks(np.moveaxis(values, plane, [0, 1])).max((1, 3)), [0, 1], plane)
    assert_same(pooled("max x.tif -k 2"), want)


def test_a_stack_with_one_directory():
    tifffile.imwrite("x.tif", STACK, imagej=True, truncate=True, metadata={"axes": "ZCYX"})
    assert_same(read("x.tif"), STACK)
    shutil.copy("x.tif", "cut.tif")
    with open("cut.tif", "r+b") as file:
        file.truncate(Path("x.tif").stat().st_size - 200)
    refuse("max cut.tif -k 1", "truncated")


@pytest.mark.parametrize("axis", range(3))
def test_a_projection_along_any_axis_is_one_picture(axis):
    tifffile.imwrite("x.tif", STACK[:, 0], imagej=True, metadata={"axes": "ZYX"})
    succeed(f"max x.tif --global --axes {'ZYX'[axis]} -o y.png")
    with Image.open("y.png") as picture:
        assert_same(np.asarray(picture), STACK[:, 0].max(axis))


def test_info_reports_a_bad_file_and_goes_on():
    Path("bad.tif").write_bytes(b"II*\0")
    done = run("info bad.tif --json", save_imagej())
    assert (done.status, [record["shape"] for record in done.records]) == (1, [None, [3, 2, 8, 10]])
    refuse("shape x.tif", "poolcli info", status=2)
