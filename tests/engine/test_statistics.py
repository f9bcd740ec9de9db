"""std, count, percentile and --min-valid, against NumPy and through files."""

import json

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from PIL import Image

import poolcli

from strategies import randoms
from support import ROOT, assert_same, blocks, noise, pooled, program, refuse, succeed

TERRAIN = ROOT / "samples/terrain.tif"


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=60)
@given(randoms)
def test_statistics_agree_with_numpy(engine, random):
    kernel, percent, share = random.randint(1, 9), random.uniform(0, 100), random.choice([0, 0.3, 0.8])
    x = noise((kernel * random.randint(1, 5), kernel * random.randint(1, 40)), "float64", random.getrandbits(32))
    x[noise(x.shape, "uint8", random.getrandbits(32)) < random.choice([0, 60, 200])] = np.nan
    cells = blocks(x, kernel)
    counts = (cells == cells).sum((1, 3))
    assert_same(poolcli.pool(x, "count", kernel), counts)
    for op, options, want in [
        ("std", {}, np.nanstd(cells, (1, 3))),
        ("percentile", {"percent": percent}, np.nanpercentile(cells, percent, (1, 3))),
        ("avg", {}, np.nanmean(cells, (1, 3))),
    ]:
        got = poolcli.pool(x, op, kernel, nan="ignore", min_valid=share, **options)
        np.testing.assert_allclose(got, np.where(counts / kernel**2 < share, np.nan, want), rtol=1e-11, atol=1e-12)


@pytest.mark.parametrize("dtype, level", [("float64", 10**15), ("float32", 10**7), ("int64", 2**62), ("uint32", 2**31)])
@pytest.mark.parametrize("windows, kernel", [("-k 4", 4), ("-k 256 --max-memory 300kB", 256)])
def test_std_far_from_zero(dtype, level, windows, kernel):
    small = noise((256, 512), "uint8") % 8
    x = small.astype(dtype)
    x[:, 256:] += level  # No one shift suits both halves.
    np.save("x.npy", x)
    got = pooled(f"std x.npy {windows}")
    np.testing.assert_allclose(got, blocks(small, kernel).std((1, 3)), rtol=1e-6 if dtype == "float32" else 1e-12)


@pytest.mark.parametrize("op", ["std", "count", "percentile --percent 80", "avg --min-valid 0.9"])
def test_a_cluster_gives_the_same(op):
    np.save("x.npy", noise((300, 400), "uint8") % 9)
    call = f"{op} x.npy -k 5 --nodata 3"
    assert_same(pooled(f"{call} --cluster local -j 2"), pooled(call))


def band(path):
    return json.loads(program(f"gdalinfo -json {path}"))["bands"][0]


def test_a_count_has_no_nodata_and_a_deviation_no_offset():
    program(f"gdal_translate -q -a_scale -0.5 -a_offset 100 {TERRAIN} scaled.tif")
    succeed("count scaled.tif -k 4 -o count.tif")
    succeed("std scaled.tif -k 4 -o std.tif")
    valid = tifffile.imread(TERRAIN) != band(TERRAIN)["noDataValue"]
    assert_same(tifffile.imread("count.tif"), blocks(valid, 4).sum((1, 3), np.uint8))
    assert not band("count.tif").keys() & {"noDataValue", "scale"}
    physical = np.ma.masked_array(tifffile.imread(TERRAIN) * -0.5 + 100, ~valid)
    want = blocks(physical, 4).std((1, 3))
    assert not band("std.tif").keys() & {"scale", "offset"}
    np.testing.assert_allclose(tifffile.imread("std.tif")[~want.mask], want.compressed(), rtol=1e-5)


def test_min_valid_in_a_pyramid_counts_the_cells_of_level_0():
    x = noise((64, 64), "uint8") % 3
    valid = blocks(x != 0, 4).mean((1, 3))
    assert_same(poolcli.pyramid(x, "max", levels=3, nodata=0, min_valid=0.7)[2] == 0, valid < 0.7)


def test_min_valid_masks_what_a_mask_leaves_too_little_of():
    program(f"gdal_translate -q -mask mask -a_nodata none --config GDAL_TIFF_INTERNAL_MASK YES {TERRAIN} masked.tif")
    succeed("avg masked.tif -k 4 --min-valid 1 -o y.tif")
    program("gdal_translate -q -b mask y.tif mask.tif")
    valid = tifffile.imread(TERRAIN) != band(TERRAIN)["noDataValue"]
    assert_same(tifffile.imread("mask.tif") > 0, blocks(valid, 4).all((1, 3)))


def test_std_of_a_picture_stays_a_picture():
    Image.fromarray(x := noise((8, 8), "uint8")).save("a.png")
    succeed("std a.png -k 2 -o y.png")
    assert_same(np.asarray(Image.open("y.png")), np.rint(blocks(x).std((1, 3))).astype(np.uint8))


def test_shares_may_be_written_as_percentages():
    np.save("x.npy", noise((8, 8)) % 3)
    call = "percentile x.npy -k 4 --nodata 0 --percent {} --min-valid {}"
    assert_same(pooled(call.format("95%", "70%")), pooled(call.format(95, 0.7)))


def test_flags_that_cannot_apply():
    np.save("x.npy", np.ones((4, 4)))
    refuse("percentile x.npy -k 2", "needs --percent", status=2)
    refuse("percentile x.npy -k 2 --percent 101", "from 0 to 100", status=2)
    refuse("max x.npy -k 2 --percent 0", "is for percentile", status=2)
    refuse("avg x.npy -k 2 --min-valid 50", "from 0 to 1", status=2)
    refuse("count x.npy -k 2 --min-valid 0.5", "every window", status=2)
    refuse("avg x.npy -k 2 --min-valid 0.5", "changes nothing")


def test_the_std_of_an_alpha_is_no_alpha():
    Image.fromarray(noise((8, 8, 4))).save("a.png")
    assert "transparent" in succeed("std a.png -k 2 -o y.png").err
    succeed("std a.png -k 2 -o y.tif")
    assert "Alpha" not in program("gdalinfo y.tif").decode()


def test_nan_propagates_when_asked_even_if_the_file_calls_it_nodata():
    tifffile.imwrite("a.tif", np.float32([[1, np.nan], [3, 5]]), extratags=[(42113, "s", 0, "nan")])
    assert pooled("avg a.tif -k 2") == 3
    assert np.isnan(pooled("avg a.tif -k 2 --nan propagate"))
