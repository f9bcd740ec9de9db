"""Crops that do not distort, crops at their own size, and the boxes that are left out."""

import json
from pathlib import Path

import numpy as np
import pytest
import rasterio
from PIL import Image

import poolcli

from support import answer, assert_same, noise, pooled, refuse, save_raster, succeed

PHOTO = noise((30, 70, 3))


@pytest.fixture(autouse=True)
def photo(in_scratch_folder):
    Image.fromarray(PHOTO).save("a.png")


def test_square_grows_the_box_and_pad_fills_with_zeros():
    call = "roi a.png --box 10,10,26,18 --size 16 --aligned"
    assert_same(pooled(f"{call} --fit square")[0], PHOTO[6:22, 10:26])
    want = np.pad(PHOTO[10:18, 10:26], [(4, 4), (0, 0), (0, 0)])
    assert_same(pooled(f"{call} --fit pad")[0], want)
    got = poolcli.roi_align(PHOTO.transpose(2, 1, 0), [[10, 10, 18, 26]], 16, aligned=True, fit="pad", layout="CHW")
    assert_same(got[0], want.transpose(2, 1, 0))


@pytest.mark.parametrize("suffix", ["png", "npy"])
def test_a_crop_at_its_own_size_has_the_pixels_that_its_box_covers(suffix):
    record = answer(
        f"roi a.png --box 3.5,2,9.1,7 --box 60,20,99,99 --box 80,0,90,5 -o crops/ --format {suffix} --preview p.png"
    )
    load = np.load if suffix == "npy" else Image.open
    for region, want in zip(record["regions"], (PHOTO[2:7, 3:10], PHOTO[20:, 60:]), strict=True):
        assert_same(np.asarray(load(region["file"])), want)
    assert record["box_counts"] == {"empty": 1}


def test_such_a_crop_keeps_its_place():
    save_raster("x.tif", PHOTO[..., 0])
    succeed("roi x.tif --box 2,4,10,6 -o y.tif")
    with rasterio.open("y.tif") as raster:
        assert tuple(raster.bounds) == (500_060, 3_999_820, 500_300, 3_999_880)


def test_a_yolo_box_is_as_wide_as_it_was_drawn():
    Path("a.txt").write_text(f"0 {21 / 70:.6f} {13 / 30:.6f} {16 / 70 + 5e-7:.6f} {16 / 30 + 5e-7:.6f} 0.9")
    assert_same(
        pooled("roi a.png --boxes a.txt --box-format yolo --size 16 --aligned --min-score 0.8")[0], PHOTO[5:21, 13:29]
    )
    assert_same(pooled("roi a.png --boxes a.txt --box-format yolo --min-size 16"), PHOTO[5:21, 13:29])


def test_boxes_are_left_out_and_counted():
    rows = [([0, 0, 9, 9], 0.2, 0), ([0, 0, 9, 3], 0.9, 0), ([65, 0, 9, 9], 0.5, 0), ([5, 5, 9, 9], 0.7, 1)]
    listed = [{"image_id": 1, "bbox": box, "score": score, "iscrowd": crowd} for box, score, crowd in rows]
    Path("b.json").write_text(json.dumps({"images": [{"id": 1, "file_name": "a.png"}], "annotations": listed}))
    call = "roi a.png --boxes b.json --size 4 --aligned --min-score 0.5 --min-size 4 --margin 1 -o y.npy"
    record = answer(call)
    assert [region["row"] for region in record["regions"]] == [3, 4]
    assert record["box_counts"] == {"low_score": 1, "small": 1, "border": 1, "crowd": 1}
    assert "crowd" in succeed(call).out
    Path("b.csv").write_text("x1,y1,x2,y2,confidence\n0,0,5,5,0.4\n0,0,6,6,0.6\n")
    assert len(pooled("roi a.png --boxes b.csv --size 4 --min-score 0.5")) == 1
    refuse("roi a.png --box 0,0,5,5 --size 4 --min-score 0.5 -o z.npy", "needs scores")
