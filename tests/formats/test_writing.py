"""Results in each format, read back by another library, and their metadata."""

import json
from pathlib import Path

import imagecodecs
import numpy as np
import png
import pytest
import tifffile
from PIL import Image, ImageCms, ImageSequence

from support import answer, assert_same, blocks, noise, pooled, program, read, refuse, save_raster, succeed

PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def load(path):
    if path.endswith(".png"):
        width, height, rows, info = png.Reader(bytes=Path(path).read_bytes()).read()
        return np.array(list(rows), f"uint{info['bitdepth']}").reshape(height, width, -1).squeeze()
    if path.endswith(".tif"):
        return tifffile.imread(path)
    if path.endswith(".npz"):
        return np.load(path)["arr_0"]
    return np.asarray(Image.open(path))


@pytest.mark.parametrize(
    ("suffix", "dtype", "channels"),
    [
        *(("png", dtype, channels) for dtype in ("uint8", "uint16") for channels in (1, 2, 3, 4)),
        *(
            ("tif", dtype, channels)
            for dtype in ("uint8", "int16", "uint64", "float16", "float64")
            for channels in (1, 3, 5)
        ),
        *[("webp", "uint8", 3), ("webp", "uint8", 4), ("bmp", "uint8", 1), ("bmp", "uint8", 3), ("tif", "bool", 1)],
        *[("pgm", "uint8", 1), ("ppm", "uint8", 3), ("npz", "float32", 2)],
    ],
)
def test_lossless_formats_hold_the_exact_result(suffix, dtype, channels):
    x = noise((10, 14, channels), dtype).squeeze()
    np.save("a.npy", x)
    succeed(f"min a.npy -k 2 --layout {'HWC'[: x.ndim]} -o out.{suffix}")
    assert_same(load(f"out.{suffix}"), blocks(x).min((1, 3)))


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_a_png_of_several_strips_is_the_same_on_any_threads(dtype):
    np.save("a.npy", x := noise((1100, 700, 3), dtype) >> 3)
    for jobs in (1, 3):
        succeed(f"max a.npy -k 1 --layout HWC -j {jobs} -o {jobs}.png")
    assert Path("1.png").read_bytes() == Path("3.png").read_bytes()
    assert_same(load("3.png"), x)
    assert_same(imagecodecs.png_decode(Path("3.png").read_bytes()), x)


@pytest.mark.parametrize("suffix", ["jpg", "avif"])
def test_lossy_formats_warn(suffix):
    Image.new("RGB", (32, 32), (10, 120, 200)).save("a.png")
    assert "lossy" in succeed(f"avg a.png -k 2 -o out.{suffix}").err
    np.testing.assert_allclose(load(f"out.{suffix}"), np.broadcast_to([10, 120, 200], (16, 16, 3)), atol=3)


@pytest.mark.parametrize(("suffix", "dtype"), [("csv", "float32"), ("tsv", "int64"), ("txt", "float64")])
def test_text_gives_back_every_digit(suffix, dtype):
    np.save("a.npy", x := noise((4, 6), dtype))
    succeed(f"max a.npy -k 1 -o out.{suffix}")
    assert_same(np.loadtxt(f"out.{suffix}", dtype, delimiter="," if suffix == "csv" else None), x)


def test_channels_first_becomes_a_picture():
    np.save("a.npy", x := noise((1, 3, 8, 10)))
    succeed("max a.npy -k 1 -o out.png")
    assert_same(load("out.png"), x[0].transpose(1, 2, 0))


@pytest.mark.parametrize("suffix", ["png", "gif", "webp"])
def test_animations_keep_their_frames_and_timing(suffix):
    frames = noise((3, 6, 8, 3))
    first, *rest = map(Image.fromarray, frames)
    first.save("a.png", save_all=True, append_images=rest, duration=[30, 50, 70])
    succeed(f"max a.png -k 1 -o out.{suffix}")
    got = [
        (np.asarray(frame.convert("RGB")), frame.info["duration"])
        for frame in ImageSequence.Iterator(Image.open(f"out.{suffix}"))
    ]
    assert_same(np.stack([pixels for pixels, _ in got]), frames)
    assert [duration for _, duration in got] == [30, 50, 70]


def test_a_deep_stack_as_png():
    tifffile.imwrite("a.tif", x := noise((5, 6, 8), "uint16"))
    succeed("max a.tif -k 1 -o out.png")
    assert_same(imagecodecs.apng_decode(Path("out.png").read_bytes()), x)
    assert_same(read("out.png"), x)


@pytest.mark.parametrize(
    ("shape", "dtype", "suffix", "words"),
    [
        ((8, 8), "float32", "png", "--format tif"),
        ((8, 8), "int16", "png", "--dtype uint16"),
        ((8, 8), "uint16", "jpg", "--dtype uint8"),
        ((7, 7, 5), "uint8", "png", "5 channels"),
        ((8, 8, 4), "uint8", "jpg", "4 channels"),
        ((8, 8, 4), "uint8", "bmp", "4 channels"),
        ((2, 3, 8, 8), "uint8", "png", "stack"),
        ((40, 40, 3), "uint8", "gif", "256 colours"),
        ((8, 8, 3), "uint8", "csv", "one matrix"),
        ((8,), "uint8", "tif", "height"),
        ((1, 70000), "uint8", "jpg", "65,500"),
    ],
)
def test_what_a_format_cannot_hold_is_refused(shape, dtype, suffix, words):
    np.save("a.npy", noise(shape, dtype))
    refuse(f"max a.npy -k 1 -o new/out.{suffix}", words)


def test_equal_frames_are_not_merged():
    tifffile.imwrite("a.tif", np.zeros((5, 6, 8), np.uint8))
    refuse("max a.tif -k 1 -o out.gif", "merge")


def test_values_are_never_clipped():
    np.save("a.npy", np.array([[300, -1]]))
    refuse("max a.npy -k 1x2 --dtype uint8 -o out.png", "300", "uint8")


def test_the_plan_decides_the_type_of_a_sum():
    Image.fromarray(np.ones((34, 34), np.uint8)).save("a.png")
    assert answer("sum a.png -k 16 -o out.png")["output_dtype"] == "uint16"
    assert answer("sum a.png -k 17 -o out.tif")["output_dtype"] == "uint32"
    assert answer("sum a.png -k 2 -o out.npy")["output_dtype"] == "uint64"
    refuse("sum a.png -k 17 -o wide.png", "uint32", "tif")


def test_transparent_pixels_do_not_bleed():
    Image.fromarray(np.array([[[255, 0, 0, 255], [0, 255, 0, 0]]], np.uint8)).save("a.png")
    assert pooled("avg a.png -k 1x2").tolist() == [[[255, 0, 0, 128]]]
    assert pooled("avg a.png -k 1x2 --alpha channel").tolist() == [[[128, 128, 0, 128]]]
    assert pooled("avg a.png -k 1x2 --like torch").tolist() == [[[127, 127, 0, 127]]]


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
def test_mode_makes_no_new_colour(engine, dtype):
    x = np.array([[[1, 2, 9], [1, 5, 3], [4, 2, 3], [4, 2, 3], [1, 7, 7]]], dtype)
    tifffile.imwrite("a.tif", x, photometric="rgb")
    np.save("a.npy", x)
    assert pooled("mode a.tif -k 1x5").tolist() == [[[4, 2, 3]]]
    assert pooled("mode a.npy -k 1x5 --layout HWC").tolist() == [[[1, 2, 3]]]


def test_mode_warns_of_lost_labels():
    x = np.zeros((5, 4), np.uint16)
    x[0, 0], x[4, 0] = 7, 300
    np.save("a.npy", x)
    (warning,) = answer("mode a.npy -k 2 -o out.npy")["warnings"]
    assert "7, 300" in warning
    assert "--nodata 0" in warning
    assert not answer("mode a.npy -k 2 --ceil --nodata 0 -o out.npy")["warnings"]


@pytest.mark.parametrize("source", ["png", "jpg", "tif"])
@pytest.mark.parametrize("suffix", ["png", "jpg", "tif"])
def test_profile_and_resolution(source, suffix):
    Image.fromarray(noise((12, 12, 3))).save(f"a.{source}", icc_profile=PROFILE, dpi=(300, 600))
    succeed(f"avg a.{source} -k 4x2 -o out.{suffix}")
    info = Image.open(f"out.{suffix}").info
    assert info["icc_profile"] == PROFILE
    assert tuple(map(float, info["dpi"])) == pytest.approx((150, 150), abs=0.05)


@pytest.mark.parametrize("suffix", ["png", "tif", "gif", "bmp"])
def test_a_mask_keeps_its_palette(suffix):
    labels, palette = np.kron(noise((3, 4)) % 5, np.ones((2, 2), np.uint8)), noise((5, 3))
    image = Image.fromarray(labels)
    image.putpalette(palette.tobytes())
    image.save("a.png")
    succeed(f"mode a.png -k 2 -o out.{suffix}")
    result = Image.open(f"out.{suffix}")
    assert_same(np.asarray(result), labels[::2, ::2])
    assert_same(np.asarray(result.convert("RGB")), palette[labels[::2, ::2]])


def test_imagej_spacing():
    described = {"axes": "TZCYX", "unit": "um", "spacing": 0.5, "finterval": 3.0}
    tifffile.imwrite("a.tif", noise((2, 6, 2, 8, 8), "uint16"), imagej=True, resolution=(10, 5), metadata=described)
    succeed("avg a.tif -k 3x2x4 -o out.tif")
    with tifffile.TiffFile("out.tif") as tiff:
        assert (tiff.series[0].axes, tiff.series[0].shape) == ("TZCYX", (2, 2, 2, 4, 2))
        assert [tiff.imagej_metadata[key] for key in ("unit", "spacing", "finterval")] == ["um", 1.5, 3.0]
        assert tiff.pages[0].resolution == (2.5, 2.5)
    succeed("sum a.tif -k 2 -o wide.tif")  # ImageJ has no uint32.
    with tifffile.TiffFile("wide.tif") as tiff:
        pixels = tifffile.xml2dict(tiff.ome_metadata)["OME"]["Image"]["Pixels"]
        assert [pixels[f"PhysicalSize{key}"] for key in ("X", "Y", "Z", "XUnit")] == [0.2, 0.4, 0.5, "\u00b5m"]
        assert (tiff.series[0].axes, tiff.series[0].dtype) == ("TZCYX", np.uint32)


def test_ome_spacing_and_channels():
    described = {
        "axes": "CZYX",
        "PhysicalSizeX": 0.25,
        "PhysicalSizeXUnit": "nm",
        "PhysicalSizeY": 0.5,
        "PhysicalSizeZ": 2.0,
    }
    tifffile.imwrite("a.ome.tif", noise((2, 5, 8, 9)), metadata=described | {"Channel": {"Name": ["DAPI", "GFP"]}})
    succeed("max a.ome.tif --size 4x2")
    with tifffile.TiffFile("pooled/a.ome.tif") as tiff:
        pixels = tifffile.xml2dict(tiff.ome_metadata)["OME"]["Image"]["Pixels"]
        assert [pixels[f"PhysicalSize{key}"] for key in ("X", "XUnit", "Y", "Z")] == [1.125, "nm", 1.0, 2.0]
        assert [channel["Name"] for channel in pixels["Channel"]] == ["DAPI", "GFP"]
        assert tiff.series[0].axes == "CZYX"


def test_nodata_stays_true():
    tifffile.imwrite(
        "a.tif", np.array([[100, 100, 1, 255], [50, 5, 1, 1]], np.uint8), extratags=[(42113, "s", 0, "255")]
    )
    assert not succeed("sum a.tif -k 2 -o out.tif").err
    with tifffile.TiffFile("out.tif") as tiff:
        assert (tiff.asarray().tolist(), tiff.pages[0].nodata) == ([[255, 3]], 65535)
    assert not succeed("avg a.tif -k 2 --dtype int8 -o out.tif").err
    with tifffile.TiffFile("out.tif") as tiff:
        assert 42113 not in tiff.pages[0].tags


def test_swapping_height_and_width():
    Image.fromarray(noise((4, 6))).save("a.png", dpi=(100, 200))
    succeed("max a.png -k 1 --out-layout WH -o out.png")
    assert Image.open("out.png").info["dpi"] == pytest.approx((200, 100), abs=0.05)
    tifffile.imwrite("a.tif", noise((4, 6)), extratags=[(33550, "d", 3, (10, 10, 0))])
    assert "finds no georeference" in succeed("max a.tif -k 1 -o out.tif").err
    save_raster("a.tif", noise((4, 6)))
    refuse("max a.tif -k 1 --out-layout WH", "georeference")


def gdalinfo(path):
    return json.loads(program(f"gdalinfo -json {path}"))


@pytest.mark.parametrize("raster_type", [1, 2], ids=["area", "point"])
@pytest.mark.parametrize(
    "tags",
    [
        [(33550, "d", 3, (10, 20, 0)), (33922, "d", 6, (2, 3, 0, 5e5, 4e6, 0))],
        [(34264, "d", 16, (8, 6, 0, 5e5, 6, -8, 0, 4e6, 0, 0, 0, 0, 0, 0, 0, 1))],
    ],
    ids=["upright", "rotated"],
)
@pytest.mark.parametrize(
    "call",
    [
        "avg -k 2",
        "avg -k 5x3 -s 2x1",
        "avg -k 3 -s 2 -d 2",
        "max -k 1 -s 3",
        "avg --size 4x3",
        "roi --box 3,2,9,10 --size 2x3 --aligned",
    ],
)
def test_gdal_places_each_value_where_it_was_taken(call, tags, raster_type):
    """Each band holds a coordinate of its pixel's centre, and so must their average."""
    keys = [
        (34735, "H", 16, (1, 1, 0, 3, 1024, 0, 1, 1, 1025, 0, 1, raster_type, 3072, 0, 1, 32633)),
        (42113, "s", 0, "-1"),
    ]

    def centres(path, shape):
        left, a, b, top, c, d = gdalinfo(path)["geoTransform"]
        y, x = np.indices(shape[:2]) + 0.5
        return np.dstack([left + a * x + b * y, top + c * x + d * y])

    def save(values):
        tifffile.imwrite("a.tif", values, photometric="minisblack", planarconfig="contig", extratags=tags + keys)

    save(np.zeros((12, 15, 2)))
    save(centres("a.tif", (12, 15)))
    succeed(f"{call} a.tif -o out.tif", *["--no-ceil"] * ("-k" in call))
    result, info = tifffile.imread("out.tif"), gdalinfo("out.tif")
    np.testing.assert_allclose(result, centres("out.tif", result.shape), atol=1e-6, rtol=0)
    assert "32633" in info["coordinateSystem"]["wkt"]
    assert info["bands"][0]["noDataValue"] == -1


def test_gdal_sees_the_origin_move_with_padding():
    tags = [(33550, "d", 3, (10, 10, 0)), (33922, "d", 6, (0, 0, 0, 1000, 2000, 0))]
    tifffile.imwrite("a.tif", noise((9, 9)), extratags=tags)
    succeed("max a.tif -k 3 -s 2 -p 1 -o out.tif")
    # The first window is centred on the first pixel, at (1005, 1995).
    assert gdalinfo("out.tif")["geoTransform"] == [995, 20, 0, 2005, 0, -20]


@pytest.mark.parametrize(("window", "words"), [("-k 2", "--ceil"), ("--size 2", "twice"), ("-k 2 --ceil", None)])
def test_a_sum_that_does_not_keep_the_total_says_so(window, words):
    np.save("a.npy", np.ones((5, 5), "int32"))
    done = succeed(f"sum a.npy {window} -o b.npy -q")
    assert (np.load("b.npy").sum() == 25) == (words is None)
    assert words in done.err if words else not done.err
