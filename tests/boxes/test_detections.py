"""Boxes as detectors give them, and the advice for boxes that are misread."""

import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import poolcli

import reference
from support import assert_same, files, noise, pooled, refuse, succeed

BY_IMAGE = [np.array([[1.0, 1, 9, 9], [2, 3, 8, 12]]), np.empty((0, 4)), np.array([[0.0, 4, 7, 15]])]
ROWS = [[0, 1, 1, 9, 9], [0, 2, 3, 8, 12], [2, 0, 4, 7, 15]]
MAPS = noise((3, 2, 16, 16), "float32")


@pytest.mark.parametrize("form", [np.asarray, np.ndarray.tolist, lambda boxes: {"boxes": boxes}])
def test_a_list_with_the_boxes_of_each_image(form):
    boxes = list(map(form, BY_IMAGE))
    want = reference.roi_align(MAPS, ROWS, (3, 3), 1, 0, False, "avg").astype("float32")
    np.testing.assert_allclose(poolcli.roi_align(MAPS, boxes, 3, like="torch"), want, atol=1e-5)
    assert_same(poolcli.roi_pool(MAPS, boxes, 2, like="torch"), reference.roi_pool(MAPS, ROWS, (2, 2), 1))
    assert poolcli.check(MAPS, want, "roi", boxes=boxes, size=3, like="torch")


def test_lists_that_do_not_fit():
    with pytest.raises(poolcli.PoolError, match=r"boxes of 2 images, but .* holds 3"):
        poolcli.roi_align(MAPS, BY_IMAGE[:2], 3, like="torch")
    scored = [np.column_stack([boxes, np.full(len(boxes), 0.9)]) for boxes in BY_IMAGE]
    with pytest.raises(poolcli.PoolError, match="columns="):
        poolcli.roi_align(MAPS, scored, 3, like="torch")
    got = poolcli.roi_pool(MAPS, scored, 2, like="torch", columns="x1,y1,x2,y2,score")
    assert_same(got, reference.roi_pool(MAPS, ROWS, (2, 2), 1))


def test_labels_and_scores_go_with_the_boxes():
    for name in "ba":
        Image.fromarray(noise((20, 20, 3), seed=ord(name))).save(f"{name}.png")
    found = [
        {"boxes": BY_IMAGE[0], "labels": np.array([3, 7]), "scores": np.array([0.2, 0.9])},
        {"boxes": BY_IMAGE[2], "labels": np.array([3]), "scores": np.array([0.8])},
    ]
    poolcli.files.roi(["b.png", "a.png"], found, min_score=0.5, output="crops/{label}/")
    assert files("crops") == ["3", "3/a_000.png", "7", "7/b_000.png"]
    assert_same(np.asarray(Image.open("crops/3/a_000.png")), np.asarray(Image.open("a.png"))[4:15, :7])
    np.savez("found.npz", **found[0])
    succeed("roi b.png --boxes found.npz --min-score 0.5 -o saved/{label}/")
    assert files("saved") == ["7", "7/b_000.png"]


@pytest.mark.parametrize(
    ("row", "flags"),
    [
        ("3 0.5 0.5 0.4 0.6", ""),
        ("0 0.5 0.5 0.4 0.6", "--fractions"),
        ("3 0.5 0.5 0.4 0.6 0.9", ""),
        ("3 0.3 0.2 0.7 0.2 0.7 0.8 0.3 0.8", ""),
        ("3 0.5 0.5 0.4 0.6 0.5 0.5 2", ""),
        ("3 10 10 8 12", "--box-format yolo"),
    ],
)
def test_the_advice_for_yolo_works(row, flags):
    Image.fromarray(picture := noise((20, 20, 3))).save("a.png")
    Path("a.txt").write_text(row)
    line = "roi a.png --boxes a.txt -o crops/{label}/"
    advice = re.search("give (.*)", refuse(f"{line} {flags}").err)[1]
    succeed(f"{line} {advice}")
    assert_same(np.asarray(Image.open(f"crops/{row[0]}/a_000.png")), picture[4:16, 6:14])


@pytest.mark.parametrize(
    ("text", "flags", "advice"),
    [
        ("0 0.3 0.2 0.7 0.8", "", "--fractions"),
        ("0.3 0.2 0.7 0.8", "", "--fractions"),
        ("label,w,h,cx,cy\n3,8,12,10,10", "--box-format yolo", "--box-format cxcywh\n"),
        ("cat 10 10 8 12", "--box-format yolo", "--box-format cxcywh\n"),
    ],
)
def test_advice_about_fractions_gives_the_box(text, flags, advice):
    Image.fromarray(picture := noise((20, 20, 3))).save("a.png")
    Path("a.txt").write_text(text)
    refuse(f"roi a.png --boxes a.txt {flags}", advice)
    assert_same(pooled(f"roi a.png --boxes a.txt {advice}").squeeze(), picture[4:16, 6:14])


@pytest.mark.parametrize(
    ("row", "flags"), [("0 0.5 0.5 0.25 0.4", ""), ("0 0.5 0.5 0.25 0.4", "--fractions"), ("0.5 0.5 0.25 0.4", "")]
)
def test_fractions_that_cannot_be_corners_are_not_advised_as_such(row, flags):
    Image.fromarray(picture := noise((20, 20, 3))).save("a.png")
    Path("a.txt").write_text(row)
    advice = "--box-format xywh --fractions"
    assert "xyxy" not in refuse(f"roi a.png --boxes a.txt {flags}", advice).err
    assert_same(pooled(f"roi a.png --boxes a.txt {advice}").squeeze(), picture[10:18, 10:15])


@pytest.mark.parametrize(
    ("text", "wrong_advice"),
    [
        ("0.3 0.2 0.7 0.8 0.9", "give --box-format yolo\n"),
        ("0.3 0.2 0.7 0.8 0.9 1", "give --box-format yolo\n"),
        ("x1 (%),y1 (%),x2 (%),y2 (%)\n200,200,300,300", "--fractions"),
    ],
)
def test_no_advice_is_given_that_the_numbers_rule_out(text, wrong_advice):
    Image.fromarray(noise((20, 20))).save("a.png")
    Path("a.csv").write_text(text)
    assert wrong_advice not in refuse("roi a.png --boxes a.csv").err


def test_an_empty_list_of_scores_is_none():
    Image.fromarray(noise((20, 20))).save("a.png")
    Path("a.json").write_text('{"boxes": [[1, 1, 9, 9]], "scores": []}')
    refuse("roi a.png --boxes a.json --min-score 0.5", "needs scores")


def test_no_format_is_advised_that_a_header_rules_out():
    Image.fromarray(noise((20, 20))).save("a.png")
    Path("named.csv").write_text("x1,y1,x2,y2\n9,9,3,3\n")
    Path("plain.csv").write_text("9,9,3,3\n")
    assert "xywh" not in refuse("roi a.png --boxes named.csv", "inverted").err
    refuse("roi a.png --boxes plain.csv", "--box-format xywh")
    succeed("roi a.png --boxes plain.csv --box-format xywh")


@pytest.mark.frameworks
def test_torchvision_takes_the_same_lists():
    import torch
    from torchvision import ops, tv_tensors

    maps = torch.from_numpy(MAPS)
    boxes = [torch.tensor(own, dtype=torch.float32, requires_grad=True) for own in BY_IMAGE]
    want = ops.roi_align(maps, boxes, 3).detach()
    np.testing.assert_allclose(poolcli.roi_align(maps, boxes, 3, like="torch"), want, atol=1e-5)
    sized = [
        tv_tensors.BoundingBoxes(ops.box_convert(own.detach(), "xyxy", "xywh"), format="XYWH", canvas_size=(16, 16))
        for own in boxes
    ]
    np.testing.assert_allclose(poolcli.roi_align(maps, sized, 3, like="torch"), want, atol=1e-5)
