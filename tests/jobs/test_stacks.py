"""Many files as one array, spacing that the call gives, and the choices of how a result is stored."""

import csv
from pathlib import Path

import numpy as np
import pytest
import rasterio
import tifffile
import zarr
from hypothesis import given
from PIL import Image

from strategies import randoms
from support import (
    answer,
    assert_same,
    blocks,
    noise,
    pooled,
    refuse,
    save_raster,
    succeed,
    valid_ome_tiff,
    valid_ome_zarr,
)

VOLUME = noise((12, 10, 14), "uint16")


def save_slices(suffix="png"):
    Path("slices").mkdir()
    save = {"png": lambda path, plane: Image.fromarray(plane).save(path), "tif": tifffile.imwrite, "npy": np.save}
    for number, plane in enumerate(VOLUME, 1):
        save[suffix](f"slices/slice_{number}.{suffix}", plane)


@pytest.mark.parametrize("suffix", ["png", "tif", "npy"])
@pytest.mark.parametrize("flags", ["", "--max-memory 20kB"])
def test_slices_are_one_volume_in_natural_order(suffix, flags):
    save_slices(suffix)
    assert_same(pooled(f"max slices --stack Z -k 2x2x2 {flags}"), VOLUME.reshape(6, 2, 5, 2, 7, 2).max((1, 3, 5)))
    assert_same(pooled(f"min --stack t --global --axes T {flags}", *Path("slices").iterdir())[0], VOLUME.min(0))


@pytest.mark.parametrize("flags", ["", "--cluster local -j 2"])
def test_slices_become_a_calibrated_pyramid(flags):
    save_slices()
    succeed(f"pyramid slices --stack Z --spacing Z=0.6um,Y=500nm,X=0.5µm --op max --levels 2 -o y.zarr {flags}")
    first, second = valid_ome_zarr("y.zarr").images
    assert_same(np.asarray(first.data), VOLUME)
    assert_same(np.asarray(second.data), VOLUME.reshape(6, 2, 5, 2, 7, 2).max((1, 3, 5)))
    assert (second.scale, second.axes_units["y"]) == ({"z": 1.2, "y": 1000, "x": 1}, "nanometer")


def test_a_stack_in_a_folder_is_named_after_its_own():
    save_slices()
    record = answer("max slices --stack Z -k 2 --preview y.png")
    assert (record["output"], record["inputs"][9]) == ("pooled/slices.tif", "slices/slice_10.png")
    assert answer("roi slices --stack Z --box 0,0,4,4 --size 2 -o y.npy")["output_shape"] == [1, 12, 2, 2]


def test_a_file_that_does_not_fit_is_named_and_a_gap_is_noticed():
    save_slices()
    Path("slices/slice_5.png").unlink()
    refuse("max slices --stack Z -k 2 -o y.npy", "slice_4.png to", "slice_6.png", "--keep-order")
    for plane, words in ((VOLUME[0, 1:], "9x14 uint16"), (noise((10, 14)), "10x14 uint8")):
        Image.fromarray(plane).save("slices/slice_5.png")
        refuse("max slices --stack Z -k 2 -o z.npy", "slices/slice_5.png does not fit", words)
    Path("slices/slice_5.png").write_bytes(b"")
    refuse("max slices --stack Z -k 2 -o z.npy", "slices/slice_5.png: the file is empty")
    refuse("max slices --stack Z -k 2 -o slices/slice_7.png", "is an input", status=2)


def test_rasters_become_named_bands_if_they_share_a_grid():
    for name, plane in zip(("red", "swir"), VOLUME, strict=False):
        save_raster(f"{name}.tif", plane, nodata=0)
    succeed("pyramid red.tif swir.tif --stack C -o y.tif")
    with rasterio.open("y.tif") as raster:
        assert (raster.descriptions, raster.nodata, raster.crs) == (("red", "swir"), 0, "EPSG:32633")
        assert_same(raster.read(), VOLUME[:2])
    save_raster("swir.tif", VOLUME[1], nodata=9)
    refuse("avg red.tif swir.tif --stack C -k 2 -o z.tif", "swir.tif does not fit", "nodata")


@pytest.mark.parametrize("flags", ["", "--cluster local -j 2"])
def test_photos_of_any_size_give_a_row_each(flags):
    photos = {"=a,b.png": noise((5, 7, 3)), "b2.png": noise((9, 4, 3)), "b10.png": noise((6, 6, 3))}
    Path("photos").mkdir()
    for name, photo in photos.items():
        Image.fromarray(photo).save(f"photos/{name}")
    want = [photo.mean((0, 1)) for photo in photos.values()]
    assert not succeed(f"avg photos --global --stack N --dtype float64 -o y.csv --preview y.png {flags}").err
    rows = list(csv.reader(Path("y.csv").read_text().splitlines()))
    assert [row[0] for row in rows] == ["'=a,b.png", "b2.png", "b10.png"]
    np.testing.assert_allclose(np.array([row[1:] for row in rows], float), want)
    succeed(f"max photos --size 1 --stack N --out-layout NCHW -o y.zarr --indices i.npy {flags}")
    assert_same(zarr.open_array("y.zarr", mode="r")[..., 0, 0], np.array([p.max((0, 1)) for p in photos.values()]))
    assert np.load("i.npy")[..., 0, 0].tolist() == [p.reshape(-1, 3).argmax(0).tolist() for p in photos.values()]
    refuse("avg photos -k 2 --stack N -o z.npy", "photos/b2.png does not fit the stack: its result is 4x2x3")


def test_the_layout_may_be_that_of_one_file_or_of_the_stack():
    maps = noise((2, 6, 8, 10))
    for number, one in enumerate(maps):
        np.save(f"m{number}.npy", one)
    want = maps.reshape(2, 6, 4, 2, 5, 2).max((3, 5))
    for flags in (
        "T --layout CHW",
        "T --layout TCHW",
        "T --layout channels_first",
        "N --layout CHW",
        "N --layout NCHW",
    ):
        assert_same(pooled(f"max m0.npy m1.npy -k 2 --stack {flags}"), want)
    refuse("max m0.npy m1.npy -k 2 --stack T", "ambiguous")


@pytest.mark.parametrize("layout", ["", "--layout DHW"])
def test_spacing_for_a_file_that_has_none(layout):
    np.save("x.npy", VOLUME)
    succeed(f"avg x.npy -k 3x2x2 --spacing Z=2um,Y=0.5um,X=0.25um {layout} -o y.tif")
    pixels, _ = valid_ome_tiff("y.tif")
    assert (pixels.physical_size_z, pixels.physical_size_y, pixels.physical_size_x) == (6, 1, 0.5)


def test_spacing_replaces_only_what_it_names():
    tifffile.imwrite("x.tif", VOLUME, imagej=True, resolution=(4, 4), metadata={"axes": "ZYX", "unit": "um"})
    succeed("avg x.tif -k 2 --spacing z=3um -o y.tif")
    assert answer("info y.tif")["spacing"] == {"Z": [3, "um"], "Y": [0.5, "um"], "X": [0.5, "um"]}
    refuse("avg x.tif -k 2 --spacing T=1s", "--spacing names T")
    for text in ("Z=0", "Z=2parsec", "Z=1,Z=2", "2um", "T=1um"):
        refuse(f"avg x.tif -k 2 --spacing {text}", "--spacing", status=2)


@given(randoms)
def test_zarr_reads_what_is_stored_in_any_way(random):
    shape = [random.randint(1, 9) for _ in range(3)]
    x = noise(shape, random.choice(["bool", "uint8", "int16", "uint64", "float16", "float32"]))
    x[: random.randint(0, 9)] = 0
    np.save("x.npy", x)
    chunks, version = [random.randint(1, size) for size in shape], random.choice([2, 3])
    name, codec = random.choice([("none", None), ("deflate", "gzip"), ("zstd", "zstd"), ("lz4", "lz4")])
    succeed(
        f"max x.npy --layout DHW -k 1 --compress {name} --zarr-format {version} -o y.zarr --chunks",
        "x".join(map(str, chunks)),
    )
    stored = zarr.open_array("y.zarr", mode="r")
    assert_same(stored[...], x)
    assert (list(stored.chunks), stored.metadata.zarr_format) == (chunks, version)
    assert codec in str(stored.compressors).lower() if codec else not stored.compressors


@pytest.mark.parametrize("name", ["none", "deflate", "lzw", "zstd"])
@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32"])
def test_gdal_reads_each_compression(name, dtype):
    x = noise((3, 70, 90), dtype)
    save_raster("x.tif", x)
    succeed(f"max x.tif -k 2 --compress {name} --chunks 16x32 -o y.tif")
    with rasterio.open("y.tif") as raster:
        assert (raster.profile.get("compress", "none"), raster.block_shapes[0]) == (name, (16, 32))
        assert_same(raster.read().transpose(1, 2, 0), blocks(x.transpose(1, 2, 0)).max((1, 3)))


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--compress lz4 -o y.tif", "TIFF has no --compress lz4"),
        ("--compress zstd -o y.png", "PNG has no --compress zstd"),
        ("--chunks 16 -o y.npy", "NPY has no chunks"),
        ("--chunks 2x2x2 -o y.zarr", "--chunks has 3 values"),
        ("--zarr-format 2 -o y.tif", "--zarr-format is for Zarr"),
    ],
)
def test_storage_that_a_format_lacks_is_refused(flags, words):
    np.save("x.npy", VOLUME[0])
    refuse(f"max x.npy -k 2 {flags}", f"x.npy: {words}")


@pytest.mark.parametrize(
    "names",
    [
        "t_-20 t_-10 t_0 t_10",
        "z-2 z-1 z0 z+1",
        "s-8 s-9 s-10",
        "z0.25 z0.5 z0.75 z1",
        "a_-1.5 a_-1 a_-0.5",
        "2020-12-31 2021-01-01 2021-01-02",
    ],
)
def test_numbers_may_have_signs_and_decimals(names):
    Path("in").mkdir()
    for place, name in enumerate(names.split()):
        np.save(f"in/{name}.npy", np.full((2, 2), place))
    succeed("max in --stack T --global -o y.npy")
    assert np.load("y.npy").ravel().tolist() == list(range(len(names.split())))


def test_two_counters_on_one_axis_are_refused():
    for z, c in np.ndindex(2, 2):
        np.save(f"z{z}_c{c}.npy", np.ones((2, 2)))
    refuse("avg . --stack Z -k 2x2x2 -o y.tif", "2 counters", "ZC")
    succeed("avg . --stack Z --keep-order -k 2x2x2 -o y.tif")


@pytest.mark.parametrize("letters", ["ZC", "CZ", "TZC"])
def test_several_letters_go_by_the_numbers_in_the_names(letters):
    values = noise((2, 4, 3, 4, 4)[-len(letters) - 2 :], "uint16")
    Path("in").mkdir()
    for place in np.ndindex(values.shape[:-2]):
        tifffile.imwrite(
            f"in/run7_{'_'.join(f'{a}{n + 8}' for a, n in zip(letters, place, strict=True))}.tif", values[place]
        )
    record = answer(f"max in --stack {letters} -k 1 -o y.tif")
    assert not record["warnings"] and len(record["inputs"]) == values.size // 16
    with tifffile.TiffFile("y.tif") as tiff:
        assert tiff.series[0].axes == f"{letters}YX" and (tiff.asarray() == values).all()
    Path(record["inputs"][4]).unlink()
    refuse(f"max in --stack {letters} -k 1 -o z.tif", "gap", f"{letters[-2]} 9, {letters[-1]} 9")


@pytest.mark.parametrize(
    ("words", "want"),
    [
        ("b4.npy b3.npy b2.npy --stack C", [4, 3, 2]),
        ("b2.npy b4.npy b10.npy --stack Z", [2, 4, 10]),  # No shell gives this order, so the gaps are meant.
        ("b10.npy b2.npy b3.npy --stack C", [2, 3, 10]),
        ("b10.npy b2.npy b3.npy --stack C --keep-order", [10, 2, 3]),
        ("'b*.npy' --stack Z --keep-order", [2, 3, 4, 10]),
        ("b4.npy 'b[12]*.npy' --stack T --keep-order", [4, 2, 10]),
    ],
)
def test_files_named_one_by_one_keep_their_order_unless_it_is_the_shells(words, want):
    for number in (2, 3, 4, 10):
        np.save(f"b{number}.npy", np.full((2, 2), number))
    assert pooled(f"max {words} --global").ravel().tolist() == want


def test_slices_of_labels_follow_the_order_of_their_images():
    Path("masks").mkdir()
    for z in (1, 2, 3):
        np.save(f"z{z}.npy", np.full((2, 2), 10 * z))
        np.save(f"masks/z{z}.npy", np.full((2, 2), z))
    table = answer("zonal z2.npy z3.npy z1.npy --stack Z --labels masks --stats max")["table"]
    assert table == {"label": [1, 2, 3], "max": [10, 20, 30]}
