"""Crops lie where their boxes were drawn, and those of masks hold only their labels."""

import json
from collections import Counter
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from PIL import Image

import poolcli

from strategies import randoms
from support import answer, assert_same, noise, pooled, refuse, succeed

PHOTO = noise((32, 48, 3))


@pytest.fixture(autouse=True)
def a_photo(in_scratch_folder):
    Image.fromarray(PHOTO).save("x.png")


def covering_most(labels, box, size, nodata):
    """Each bin's label by exact areas, or 0 or nodata where no valid pixel lies in it."""

    def overlaps(start, stop, bins, length):
        edges = [start + (stop - start) * Fraction(i, bins) for i in range(bins + 1)]
        return [[min(edges[i + 1], at + 1) - max(edges[i], at) for at in range(length)] for i in range(bins)]

    rows = overlaps(box[1], box[3], size[0], labels.shape[0])
    columns = overlaps(box[0], box[2], size[1], labels.shape[1])
    result = np.full(size, nodata or 0, labels.dtype)
    for i, j in np.ndindex(*size):
        areas = Counter()
        for (y, x), label in np.ndenumerate(labels):
            if rows[i][y] > 0 and columns[j][x] > 0 and label != nodata:
                areas[label] += rows[i][y] * columns[j][x]
        if areas:
            result[i, j] = min(label for label in areas if areas[label] == max(areas.values()))
    return result


@given(randoms)
def test_mode_gives_the_label_that_covers_most_of_a_bin(random):
    labels = (noise((7, 9), seed=random.randrange(99)) % 4).astype(random.choice(["uint8", "int64", "float32"]))
    left, top = (Fraction(random.randint(-8, 24), 4) for _ in range(2))
    box = [left, top, left + Fraction(random.randint(1, 40), 4), top + Fraction(random.randint(1, 40), 4)]
    size, nodata = (random.randint(1, 5), random.randint(1, 5)), random.choice([None, 2])
    got = poolcli.roi_align(labels, [list(map(float, box))], size, reduce="mode", aligned=True, nodata=nodata)
    assert_same(got[0], covering_most(labels, box, size, nodata))


def test_mode_makes_no_new_colour():
    crop = pooled("roi x.png --box 0,0,48,32 --size 5 --reduce mode")
    assert set(map(tuple, crop.reshape(-1, 3))) <= set(map(tuple, PHOTO.reshape(-1, 3)))


def test_the_crop_of_a_palette_mask_keeps_its_numbers_where_the_format_can_show_them():
    labels = np.kron([[0, 15], [3, 0]], np.ones((8, 8))).astype("uint8")
    mask = Image.fromarray(labels)
    mask.putpalette(noise(768).tobytes())
    mask.save("mask.png")
    succeed("roi mask.png --box 4,4,12,12 -o y.png")
    assert_same(np.asarray(Image.open("y.png")), labels[4:12, 4:12])
    assert Image.open("y.png").getpalette() == mask.getpalette()
    succeed("roi mask.png --box 4,4,12,12 -o y.ppm")
    assert_same(np.asarray(Image.open("y.ppm")), np.asarray(mask.convert("RGB"))[4:12, 4:12])
    assert pooled("roi mask.png --box 1,1,14,14 --size 2 --palette index").tolist() == [[[0, 15], [3, 0]]]


def test_a_box_of_whole_pixels_at_its_own_size_is_the_plain_crop():
    assert_same(pooled("roi x.png --box 8,4,16,12 --size 8")[0], PHOTO[4:12, 8:16])


@pytest.mark.parametrize("size", [(96, 64), (24, 16), (145, 96)])
def test_boxes_of_another_size_of_the_picture_are_scaled(size):
    box = [size[0] / 6, size[1] / 4, size[0] / 3, size[1] / 2]
    image = {"id": 1, "file_name": "x.png", "width": size[0], "height": size[1]}
    Path("b.json").write_text(json.dumps({"images": [image], "annotations": [{"image_id": 1, "bbox": box}]}))
    succeed("roi x.png --boxes b.json -o y.png")
    assert_same(np.asarray(Image.open("y.png")), PHOTO[8:24, 8:24])


@pytest.mark.parametrize("row", [[0, 5, 20, 30, 0.9], [0, 0, 20, 30, 1], [0.9, 1, 5, 20, 30]])
def test_a_score_is_never_taken_for_a_batch_index(row):
    np.save("b.npy", [row])
    refuse("roi x.png --boxes b.npy --size 2 -o y.npy", "confidence", "--columns")
    with pytest.raises(poolcli.PoolError, match="confidence"):
        poolcli.roi_align(PHOTO, [row], 2)


def test_a_confidence_before_a_yolo_box_is_not_taken_for_its_centre():
    Path("b.txt").write_text("0 0.98 0.5 0.5 0.4 0.4\n")
    refuse("roi x.png --boxes b.txt --box-format yolo -o y.png", "--columns label,score,cx,cy,w,h --fractions")
    succeed("roi x.png --boxes b.txt --columns label,score,cx,cy,w,h --fractions -o y.png")


@pytest.mark.parametrize(
    ("label", "encoding"),
    [("\u03b1-SMA", "utf-8"), ("\u22655mm", "utf-8"), ("\u03b2", "utf-16"), ("Gr\u00f6\u00dfe", "cp1252")],
)
def test_a_label_keeps_its_letters(label, encoding):
    Path("b.csv").write_text(f"label,x1,y1,x2,y2\n{label},1,2,20,30\n", encoding)
    assert answer("roi x.png --boxes b.csv -o y.png")["regions"][0]["label"] == label


def test_xml_is_read_in_the_encoding_that_it_declares():
    corners = "<xmin>1</xmin><ymin>1</ymin><xmax>9</xmax><ymax>9</ymax>"
    body = f"<annotation><object><name>\u043a\u043e\u0442</name><bndbox>{corners}</bndbox></object></annotation>"
    Path("b.xml").write_text(f'<?xml version="1.0" encoding="windows-1251"?>{body}', "cp1251")
    assert answer("roi x.png --boxes b.xml -o y.png")["regions"][0]["label"] == "\u043a\u043e\u0442"
