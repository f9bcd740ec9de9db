"""Rasters that GDAL writes, pooled and read again by GDAL (through rasterio, or its own programs)."""

import warnings
from pathlib import Path

import numpy as np
import pytest
import rasterio
from hypothesis import given
from rasterio.enums import ColorInterp

import reference
from strategies import randoms
from support import answer, assert_same, blocks, files, noise, pooled, program, read, refuse, save_raster, succeed

OPERATIONS = ("max", "min", "avg", "sum", "median", "mode", "lp")


def masked(path):
    with rasterio.open(path) as raster:
        return raster.read(masked=True)


def by_reference(values, valid, op, kernel):
    """The result for one band, in which windows without a valid cell are masked."""
    windows = {axis: reference.sliding(n, kernel, kernel, 1, (0, 0), True) for axis, n in enumerate(values.shape)}
    cells = np.where(valid, values, np.nan)
    result, _ = reference.pool(cells, op, windows, skip_nan=True)
    return np.ma.masked_invalid(result)


@given(randoms)
def test_masked_cells_count_for_no_operation_however_it_is_tiled(random):
    shape, seed = (random.randint(2, 20), random.randint(2, 20)), random.randrange(99)
    values = (noise(shape, seed=seed) // 64 * 85).astype(random.choice(["uint8", "int16", "float32"]))
    valid = noise(shape, seed=seed + 1) > random.choice([40, 200])
    op, kernel = random.choice(OPERATIONS), random.randint(1, min(3, *shape))
    for leftover in Path().glob("x.tif*"):
        leftover.unlink()
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=random.random() < 0.5):
        save_raster("x.tif", values, valid, tiled=True, blockxsize=16, blockysize=16)
    succeed(f"{op} x.tif -k {kernel} --ceil --dtype float64 --max-memory {random.choice(['60kB', '1GB'])} -o y.tif")
    got, want = masked("y.tif")[0], by_reference(values, valid, op, kernel)
    assert_same(np.ma.getmaskarray(got), np.ma.getmaskarray(want))
    np.testing.assert_allclose(got.filled(0), want.filled(0), rtol=1e-6)


@pytest.mark.parametrize("flags", ["", "--max-memory 300kB", "--cluster local -j 2"])
def test_a_large_masked_raster(flags):
    values, valid = noise((300, 260), "uint16"), np.indices((300, 260)).sum(axis=0) > 99
    save_raster("x.tif", values, valid, tiled=True, blockxsize=32, blockysize=32)
    succeed(f"max x.tif -k 2 -o y.tif {flags}")
    got, want = masked("y.tif")[0], blocks(np.ma.MaskedArray(values, ~valid)).max((1, 3))
    assert_same(got.mask, want.mask)
    assert_same(got.filled(0), want.filled(0))


def test_the_stored_values_stay_within_reach():
    save_raster("x.tif", np.uint8([[10, 20], [30, 100]]), np.array([[1, 1], [1, 0]], bool))
    assert answer("avg x.tif -k 2 -o y.tif")["mask"] == "mask"
    assert (pooled("avg x.tif -k 2").item(), pooled("avg x.tif -k 2 --nodata none").item()) == (20, 40)
    assert "the mask of missing cells" in succeed("avg x.tif -k 2 -o y.png").err


def test_roi_leaves_out_masked_cells():
    valid = np.indices((8, 8))[1] < 3
    save_raster("x.tif", np.where(valid, 7, 200).astype("uint8"), valid)
    for method in ("align --aligned", "pool"):
        succeed(f"roi x.tif --box 0,0,8,8 --size 2 --method {method} -o y.tif")
        assert masked("y.tif").tolist() == [[[7, None], [7, None]]]


def test_alpha_marks_missing_cells_and_weights_a_mean():
    gray, alpha = np.uint8([[10, 40, 9, 9], [250, 250, 9, 9]]), np.uint8([[200, 100, 0, 0], [0, 0, 0, 0]])
    save_raster("x.tif", np.stack([gray, alpha]), alpha="yes")
    for op, want in (("avg", 20), ("max", 40), ("min", 10)):
        succeed(f"{op} x.tif -k 2 -o y.tif")
        with rasterio.open("y.tif") as raster:
            assert raster.colorinterp[-1] == ColorInterp.alpha
            assert raster.read(1, masked=True).tolist() == [[want, None]]
    assert pooled("max x.tif -k 2 --alpha channel")[0, :, 0].tolist() == [250, 9]


@pytest.mark.parametrize(
    ("dtype", "text", "cell"),
    [
        ("int16", "-9999", -9999),
        ("float32", "-3.402823e+38", np.finfo("float32").min),
        ("float32", "1.#QNAN", np.nan),
        ("float32", "-1.#INF", -np.inf),
    ],
)
def test_nodata_in_a_sidecar_however_it_is_spelled(dtype, text, cell):
    save_raster("x.tif", np.array([[1, 2, cell, cell], [3, cell, cell, cell]], dtype))
    band = f'<PAMRasterBand band="1"><NoDataValue>{text}</NoDataValue></PAMRasterBand>'
    Path("x.tif.aux.xml").write_text(f"<PAMDataset>{band}</PAMDataset>")
    succeed("avg x.tif -k 2 -o y.tif")
    assert masked("y.tif").tolist() == [[[2, None]]]


def test_a_pixel_of_the_nodata_colour_is_missing_but_not_one_band_of_it():
    values = np.uint8([[[0, 0], [0, 0]], [[0, 40], [0, 0]], [[0, 60], [0, 0]]])
    save_raster("x.tif", values)
    with rasterio.open("x.tif", "r+") as raster:
        raster.update_tags(NODATA_VALUES="0 0 0")
    assert pooled("avg x.tif -k 2").ravel().tolist() == [0, 40, 60]


def test_the_tiles_that_a_sparse_file_leaves_out_are_missing():
    values = np.full((32, 32), -1, "int16")
    values[:16, :16] = 5
    save_raster("x.tif", values, nodata=-1, tiled=True, blockxsize=16, blockysize=16, sparse_ok=True)
    assert pooled("avg x.tif -k 16").tolist() == [[5, -1], [-1, -1]]


@pytest.mark.parametrize("bits", [1, 2, 4])
def test_few_bits_are_codes(bits):
    values = noise((6, 9)) >> (8 - bits)
    save_raster("x.tif", values, nbits=bits)
    assert_same(read("x.tif"), values)


@pytest.mark.parametrize(
    ("call", "total"), [("avg --dtype float32", np.mean), ("max", np.max), ("median", np.median), ("sum", np.sum)]
)
def test_values_stand_for_the_same_quantity(call, total):
    values = np.uint16([[100, 200], [300, 1000]])
    save_raster("x.tif", values)
    with rasterio.open("x.tif", "r+") as raster:
        raster.scales, raster.offsets, raster.units, raster.descriptions = [0.5], [-20], ["K"], ["heat & <cold>"]
    succeed(f"{call} x.tif -k 2 -o y.tif")
    with rasterio.open("y.tif") as raster:
        assert raster.read().item() * raster.scales[0] + raster.offsets[0] == total(values * 0.5 - 20)
        assert (raster.units, raster.descriptions) == (("K",), ("heat & <cold>",))


def test_what_a_result_cannot_keep_is_named_in_one_warning():
    save_raster("x.tif", noise((2, 4, 4), "uint16"), nodata=0)
    with rasterio.open("x.tif", "r+") as raster:
        raster.scales = [0.5, 2]
    (warning,) = answer("max x.tif -k 2 -o y.npy")["warnings"]
    assert "georeference" in warning
    assert "scale" not in warning  # It has the physical values.
    assert "GDAL shows only the first" in succeed("avg x.tif -k 2 --out-layout CHW -o y.tif").err


def test_classes_keep_their_colours_and_names():
    save_raster("x.tif", np.uint8([[1, 1], [2, 1]]))
    with rasterio.open("x.tif", "r+") as raster:
        raster.write_colormap(1, {1: (0, 99, 0, 255), 2: (0, 0, 200, 255)})
    names = "<CategoryNames><Category/><Category>forest</Category><Category>water</Category></CategoryNames>"
    Path("x.tif.aux.xml").write_text(f'<PAMDataset><PAMRasterBand band="1">{names}</PAMRasterBand></PAMDataset>')
    assert "does not keep" not in succeed("mode x.tif -k 2 -o y.tif").err
    shown = program("gdalinfo y.tif").decode()
    assert "1: forest" in shown and "1: 0,99,0,255" in shown
    assert pooled("roi x.tif --box 0,0,2,2 --size 1").tolist() == [[[1]]]


def test_a_georeference_in_a_sidecar_is_carried():
    save_raster("x.tif", noise((4, 6)), profile="baseline")
    assert files() == ["x.tif", "x.tif.aux.xml"]
    succeed("avg x.tif -k 2 -o y.tif")
    with rasterio.open("x.tif") as before, rasterio.open("y.tif") as after:
        assert (after.crs, after.bounds) == (before.crs, before.bounds)


def test_a_replaced_result_loses_the_old_statistics_and_overviews():
    save_raster("x.tif", noise((64, 64)))
    succeed("avg x.tif -k 2 -o y.tif")
    program("gdalinfo -stats y.tif")
    program("gdaladdo -ro y.tif 2")
    assert len(files()) == 4
    succeed("max x.tif -k 2 -o y.tif")
    assert files() == ["x.tif", "y.tif"]


def test_an_ascii_grid_has_its_nodata_and_place():
    save_raster("x.tif", np.int16([[1, 3, -9, -9], [-9, 5, -9, -9]]), nodata=-9)
    program("gdal_translate -q -of AAIGrid x.tif x.asc")
    succeed("avg x.asc -k 2 -o y.tif")
    assert masked("y.tif").tolist() == [[[3, None]]]
    with rasterio.open("x.asc") as before, rasterio.open("y.tif") as after:
        assert (after.crs, after.bounds) == (before.crs, before.bounds)


def test_info_tells_how_a_raster_is_read():
    save_raster("x.tif", noise((3, 40, 60), "int16"), nodata=-1)
    with rasterio.open("x.tif", "r+") as raster, warnings.catch_warnings(action="ignore"):
        raster.descriptions = ["red", "near infrared", "cloud"]
        raster.build_overviews([2])
    want = {
        "format": "tif",
        "shape": [40, 60, 3],
        "dtype": "int16",
        "layout": "HWC",
        "spacing": {"Y": [30, "m"], "X": [30, "m"]},
        "nodata": -1,
        "channels": ["red", "near infrared", "cloud"],
        "crs": "EPSG:32633",
        "levels": [[40, 60, 3], [20, 30, 3]],
        "members": None,
    }
    assert answer("info x.tif").items() >= want.items()
    assert "near infrared" in succeed("info x.tif").out


def test_a_colour_table_that_was_added_after_the_pixels():
    with rasterio.open("x.tif", "w", "GTiff", 2, 2, 1, "EPSG:4326", rasterio.Affine.scale(2, -2), "uint8") as raster:
        raster.write(np.uint8([[[1, 1], [2, 1]]]))
        raster.write_colormap(1, {1: (0, 99, 0, 255), 2: (0, 0, 200, 255)})
    refuse("avg x.tif -k 2 -o y.tif", "use mode")
    succeed("mode x.tif -k 2 -o y.tif")
    with rasterio.open("y.tif") as raster:
        assert raster.colormap(1)[raster.read().item()] == (0, 99, 0, 255)


def test_missing_cells_of_rasters_that_are_saved_as_pictures():
    save_raster("x.tif", np.uint16([[65535, 20], [50, 60]]), nodata=65535)
    program("gdal_translate -q -of PNG x.tif x.png")
    assert pooled("max x.png -k 2")[0, 0, 0] == 60
    valid = np.indices((16, 20))[1] > 2
    save_raster("x.tif", np.full((16, 20), 90, "uint8"), valid)
    program("gdal_translate -q -of JPEG x.tif x.jpg")
    succeed("max x.jpg -k 2 -o y.tif")
    assert masked("y.tif").tolist() == [[[None, *[90] * 9]] * 8]


def test_a_sum_of_a_raster_with_alpha_is_masked():
    save_raster("x.tif", np.uint16([[[1, 2, 9, 9]] * 2, [[65535, 65535, 0, 0]] * 2]), alpha="yes")
    succeed("sum x.tif -k 2 -o y.tif")
    assert masked("y.tif")[0].tolist() == [[6, None]]


def test_a_scale_among_the_tags_of_a_band_stays_true():
    save_raster("x.tif", np.ones((2, 2), "uint8"))
    with rasterio.open("x.tif", "r+") as raster:
        raster.update_tags(1, scale_factor=0.5, add_offset=5)
    Path("y.tfw").write_text("1\n0\n0\n-1\n0\n0\n")
    assert "y.tfw is left from another file" in succeed("sum x.tif -k 2 -o y.tif").err
    with rasterio.open("y.tif") as raster:
        assert (raster.read().item(), raster.scales, raster.offsets, raster.tags(1)) == (22, (1,), (0,), {})


def test_zero_padding_beside_missing_cells_of_a_bare_array_is_pointed_out():
    np.save("a.npy", np.full((4, 4), 100, np.int16))
    assert "--pad-mode ignore" in succeed("avg a.npy --nodata=-9999 -k 3 -p 1 -o y.tif").err
    assert not succeed("avg a.npy --nodata=-9999 -k 3 -p 1 --pad-mode zero -o y.tif").err
