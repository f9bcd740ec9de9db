"""Box files, however they were saved."""

import contextlib
import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from poolcli import PoolError
from poolcli.boxes.library import read_boxes
from poolcli.boxes.model import BoxOptions
from poolcli.formats.opening import open_source
from poolcli.formats.protocol import ReadOptions
from poolcli.planning.tiles import whole

from strategies import randoms, save_somehow
from support import answer, assert_same, files, noise, refuse, run, succeed

BOXES = [[1.5, 2.25, 20.5, 12.0], [4.0, 3.5, 9.75, 18.5]]


VOC = """<annotation><filename>street.png</filename><size><width>{}</width><height>24</height></size>
<object><name>car</name><bndbox><xmin>1.5</xmin><ymin>2.25</ymin><xmax>20.5</xmax><ymax>12</ymax></bndbox>
<part><bndbox><xmin>0</xmin><ymin>0</ymin><xmax>1</xmax><ymax>1</ymax></bndbox></part></object>
<object><name>sign</name><bndbox><ymax>18.5</ymax><xmin>4</xmin><ymin>3.5</ymin><xmax>9.75</xmax></bndbox></object>
</annotation>"""


COCO = {
    "images": [
        {"id": 1, "file_name": "old_street.png"},
        {"id": 2, "file_name": "val/street.jpg", "width": 32, "height": 24},
    ],
    "categories": [{"id": 5, "name": "car"}],
    "annotations": [
        {"id": 70, "image_id": 1, "category_id": 5, "bbox": [0, 0, 1, 1]},
        {"id": 71, "image_id": 2, "category_id": 5, "bbox": [1.5, 2.25, 19, 9.75]},
        {"id": 72, "image_id": 2, "category_id": 5, "bbox": [4, 3.5, 5.75, 15]},
    ],
}


FRACTIONS = np.array(BOXES) / [32, 24, 32, 24]


LABEL_STUDIO = {
    "data": {"image": "/data/upload/1/0a1b2c3d-street.png"},
    "annotations": [
        {
            "result": [
                {
                    "original_width": 32,
                    "original_height": 24,
                    "value": {"x": a, "y": b, "width": c - a, "height": d - b, "rotation": 0},
                }
                for a, b, c, d in (FRACTIONS * 100).tolist()
            ]
        }
    ],
}


def centred(box):
    return " ".join(map(str, [*(box[:2] + box[2:]) / 2, *(box[2:] - box[:2])]))


@pytest.fixture(autouse=True)
def street(in_scratch_folder):
    Image.fromarray(noise((24, 32, 3))).save("street.png")


def regions(flags):
    return answer(f"roi street.png --size 2 -o out.npy {flags}")["regions"]


@given(randoms)
def test_boxes_are_the_same_however_they_are_saved(random):
    heading = random.choice([None, ["x1", "y1", "x2", "y2"], ["xmin", "ymin", "xmax", "ymax"]])
    order = random.sample(range(4), 4) if heading else range(4)
    save_somehow(random, heading and [heading[i] for i in order], [[box[i] for i in order] for box in BOXES])
    assert [region["box"] for region in regions("--boxes table.csv")] == BOXES


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        ("0,1.5,2.25,20.5,12\n0,4,3.5,9.75,18.5", ""),
        ("x,y,w,h,score\n1.5,2.25,19,9.75,.9\n4,3.5,5.75,15,.8", ""),
        ("cx,cy,width,height\n11,7.125,19,9.75\n6.875,11,5.75,15", ""),
        ("x0,y0,x1,y1\n1.5,2.25,20.5,12\n4,3.5,9.75,18.5", ""),
        ("1.5 2.25 19 9.75\n4 3.5 5.75 15", "--box-format XYWH"),
        ("# x1 y1 x2 y2\n1.5e0 2.25 20.5 12\n4 3.5 9.75 18.5", ""),
        (",0,1,2,3\n0,1.5,2.25,20.5,12\n1,4,3.5,9.75,18.5", ""),
        ("a/street.jpg,1.5,2.25,20.5,12,car\npark.jpg,0,0,5,5,car\na/street.jpg,4,3.5,9.75,18.5,sign", ""),
        ("file,width,height,xmin,ymin,xmax,ymax\nstreet,32,24,1.5,2.25,20.5,12\nstreet,32,24,4,3.5,9.75,18.5", ""),
        (
            f"3 {11 / 32} {7.125 / 24} {19 / 32} {9.75 / 24}\n0 {6.875 / 32} {11 / 24} {5.75 / 32} {15 / 24}",
            "--box-format yolo",
        ),
        (json.dumps(BOXES), ""),
        ("x1,y1,x2,y2,x3,y3\n" + "\n".join(f"{a},{d},{c},{d},{c},{b}" for a, b, c, d in BOXES), ""),
        (json.dumps({"boxes": BOXES, "labels": [1, 2]}), ""),
        (json.dumps([dict(zip(("x1", "y1", "x2", "y2"), box, strict=True)) for box in BOXES]), ""),
        (json.dumps(COCO), ""),
        (VOC.format(32), ""),
        (json.dumps(COCO | {"annotations": [{"id": 1, "image_id": 2, "caption": "a car"}, *COCO["annotations"]]}), ""),
        (json.dumps([LABEL_STUDIO]), ""),
        ("\n".join(" ".join(map(str, box)) for box in FRACTIONS), "--fractions"),
        ("x1 (%),y1 (%),x2 (%),y2 (%)\n" + "\n".join(",".join(map(str, box * 100)) for box in FRACTIONS), ""),
        ("car .9 11 7.125 19 9.75\nsign .4 6.875 11 5.75 15", "--columns label,score,cx,cy,w,h"),
        ("x1,y1,x2,y2,angle\n1.5,2.25,20.5,12,0\n4,3.5,9.75,18.5,0", ""),
        ("\n".join(f"0 {a} {b} {c} {b} {c} {d}" for a, b, c, d in FRACTIONS), "--box-format yolo-polygon"),
        ("\n".join(f"0 {centred(box)} 0.93" for box in FRACTIONS), "--box-format yolo"),
        ("\n".join(f"0 {centred(box)} .5 .5 2 .25 .25 1" for box in FRACTIONS), "--box-format yolo"),
    ],
)
def test_box_files(text, flags):
    Path("boxes.txt").write_text(text)
    np.testing.assert_allclose([region["box"] for region in regions(f"--boxes boxes.txt {flags}")], BOXES)


def test_the_report_ties_results_to_their_source():
    Path("coco.json").write_text(json.dumps(COCO))
    assert [(region["id"], region["label"]) for region in regions("--boxes coco.json")] == [(71, "car"), (72, "car")]
    Path("a.csv").write_text('Title\nx1,y1,x2,y2,class\n\n1,1,5,5,"sign, round"\n')
    assert [(region["row"], region["label"]) for region in regions("--boxes a.csv")] == [(4, "sign, round")]


def test_doubtful_boxes_are_refused_unless_the_call_says_how_to_take_them():
    Path("a.xml").write_text(VOC.format(640))
    refuse("roi street.png --boxes a.xml --size 2 -o out.npy", "640 by 24", "another aspect", "--spatial-scale")
    refuse("roi street.png --box 9,9,2,2 --size 2 -o out.npy", "inverted", "--box-format xywh")
    assert "640 by 24" in succeed("roi street.png --boxes a.xml --spatial-scale 1 --size 2 -o out.npy").err
    assert "inverted" in succeed("roi street.png --box 9,9,2,2 --box-format xyxy --size 2 -o out.npy").err


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("0 0.5 0.5 0.2 0.2\n3 0.5 0.5 0.2 0.2", "--box-format yolo"),
        ("0 0.5 0.5 0.2 0.2 0.9", "--box-format yolo"),
        ("x1,y1,x2,y2\n1,1,5,5\n1,nan,5,5", "row 3"),
        ("x1,y1,x2,y2\n1,1,5,5\n1,,5,5", "line 3"),
        ("x1,y1,x2,y2\n1,1,5,5,7", "line 2"),
        ("0,1,1,5,5\n4,1,1,5,5", "row 2 has the batch index 4"),
        ("1,1,5,5\n0,1,1,5,5", "line 1"),
        ("a,b,c,d,e\n0,1,1,5,5", "does not say which columns"),
        ("1,2,3", "4 numbers"),
        ("x1,y1,x2,y2\n.1,.1,.5,.5", "--fractions"),
        ("cx,cy,w,h,Angle_degrees\n9,9,4,4,30", "Angle_degrees"),
        ("cx,cy,w,h,yaw\n9,9,4,4,30", "yaw"),
        ("x1_um,y1_um,x2_um,y2_um\n1,1,5,5", "no pixel size"),
        (json.dumps(COCO).replace('"id": 72', '"id": 72, "unit": "um"'), "unit 'um'"),
        ("1,2,20,12,0.9", "confidence"),
        ("cx,cy,w,h,angle\n9,9,4,4,30", "angle"),
        ("x1 (mm),y1 (mm),x2 (mm),y2 (mm)\n1,1,5,5", "no pixel size"),
        (json.dumps([LABEL_STUDIO]).replace('"rotation": 0', '"rotation": 45'), "rotated"),
        ("file,x1,y1,x2,y2\nstreet01.png,1,1,5,5\nstreet1.png,1,1,5,5", "no boxes are listed"),
        ("file,x1,y1,x2,y2\na.png,1,1,5,5\nb.png,1,1,5,5", "no boxes are listed"),
        ("[[1, 2, 3, null]]", "not a number"),
        ("[[1, 2, 3, 4]", "cut short"),
        ("[" * 100_000, "nested"),
        ("<annotation>" + "<a>" * 100, "nested"),
        ('<!DOCTYPE a [<!ENTITY e "x">]><annotation>&e;</annotation>', "entities are never expanded"),
    ],
    ids=lambda text: text[:24],
)
def test_bad_boxes_are_refused(text, words):
    Path("boxes.txt").write_text(text)
    refuse("roi street.png --boxes boxes.txt --size 2 -o out.npy", words)


def test_a_folder_of_labels_is_paired_by_name():
    for split, name, labels in (("train", "a", "1 .25 .5 .5 1\n2 .75 .5 .5 1"), ("val", "a", ""), ("val", "b", None)):
        for folder in ("images", "labels"):
            Path(folder, split).mkdir(parents=True, exist_ok=True)
        Image.fromarray(noise((24, 32, 3))).save(f"images/{split}/{name}.png")
        if labels is not None:
            Path(f"labels/{split}/{name}.txt").write_text(labels)
    done = run("roi images -r --boxes labels --box-format yolo --size 24x16 --aligned -o crops --json")
    assert (done.status, [record["status"] for record in done.records]) == (0, ["ok", "ok", "skipped"])
    assert files("crops") == ["train", "train/a_000.png", "train/a_001.png"]
    assert [region["label"] for region in done.records[0]["regions"]] == ["1", "2"]
    assert_same(np.asarray(Image.open("crops/train/a_001.png")), noise((24, 32, 3))[:, 16:])

    Path("labels/classes.txt").write_text("ant\nbee\ncat\n")
    again = run("roi images -r --boxes labels --box-format yolo --size 24x16 -o crops --skip-existing --json").records[
        0
    ]
    assert (again["status"], [region["label_name"] for region in again["regions"]]) == ("skipped", ["bee", "cat"])
    refuse("roi images -r --boxes labels/train --box-format yolo --size 4", "would both get", status=2)


def test_a_row_that_could_be_a_polygon_or_a_pose_is_refused():
    Path("a.txt").write_text("0 .5 .5 .2 .2 .4 .4 .6 .6")
    refuse("roi street.png --boxes a.txt --box-format yolo --size 2 -o out.npy", "yolo-polygon", "--columns")


def test_each_split_has_its_images_beside_its_labels():
    for split, label in (("train", 1), ("val", 2)):
        for folder in ("images", "labels"):
            Path("set", split, folder).mkdir(parents=True)
        Image.fromarray(noise((24, 32, 3))).save(f"set/{split}/images/a.png")
        Path(f"set/{split}/labels/a.txt").write_text(f"{label} .5 .5 .5 .5")
    records = succeed("roi set -r --boxes set --box-format yolo --size 4 -o crops --json").records
    assert [record["regions"][0]["label"] for record in records] == ["1", "2"]


def test_results_go_by_image_id_but_names_by_every_digit():
    Path("in").mkdir()
    for name in ("000000000139.png", "01.png"):
        Image.fromarray(noise((24, 32, 3))).save(f"in/{name}")
    Path("a.json").write_text(json.dumps([{"image_id": 139, "category_id": 1, "bbox": [1, 2, 3, 4], "score": 0.9}]))
    first, second = succeed("roi in --boxes a.json --size 2 -o a --json").records
    assert (first["regions"][0]["box"], second["status"]) == ([1, 2, 4, 6], "skipped")
    Path("b.csv").write_text("file,x1,y1,x2,y2\n1.png,1,1,5,5\n1,1,1,5,5\n000000000139.png,1,1,5,5")
    assert succeed("roi in --boxes b.csv --size 2 -o b --json").records[1]["status"] == "skipped"


def test_boxes_of_single_frames_are_not_cut_through_a_stack():
    np.save("clip.npy", noise((3, 24, 32)))
    Path("a.csv").write_text("frame,x1,y1,x2,y2\n0,1,1,5,5\n2,1,1,5,5")
    refuse("roi clip.npy --layout THW --boxes a.csv --size 2 -o out.npy", "frame")


SEEDS = (
    b"name;x1;y1;x2;y2\na.png;1,5;2;3;4\n",
    b"1 2.5 3 4\n5 6 7e1 8\n",
    json.dumps(COCO).encode(),
    b'[{"bbox": [1, 2, 3, 4], "category_id": 1}]',
    VOC.format(1).encode(),
    b"P5 2 2 255\nabcd",
    b"P2 2 1 9\n1 2",
)


@given(st.sampled_from(SEEDS), randoms)
def test_damaged_text_gives_a_result_or_a_clear_error(seed, random):
    data = bytearray(seed)
    for _ in range(random.randint(1, 4)):
        at = random.randrange(len(data))
        data[at : at + random.randint(0, 3)] = random.choice(
            [b"", b"9" * 400, *(bytes([c]) for c in b'\n\0\xff,;."[]{}<>#-e 0')]
        )
    Path("a.txt").write_bytes(data)
    with contextlib.suppress(PoolError):
        assert read_boxes(Path("a.txt"), BoxOptions(), 2**30).numbers.shape[1] == 4
    with contextlib.suppress(PoolError):
        source = open_source(Path("a.txt"), ReadOptions())
        assert source.read(whole(source.header.shape)).shape == source.header.shape


def regions_in(document, image="im.png"):
    Image.new("L", (32, 32)).save(image)
    Path("b.json").write_text(json.dumps(document))
    found = answer("roi --boxes b.json --size 2 --aligned -o crops.npy", image)["regions"]
    return [(region["label"], *region["box"]) for region in found]


def test_label_studio_gives_each_drawn_region_once():
    def result(x, **more):
        return {"id": "a", "original_width": 32, "value": {"x": x, "y": 25, "width": 25, "height": 50, **more}}

    drawn = {"result": [result(50), result(50, labels=["cat"]), result(50, text=["hi"])]}
    drawn["prediction"] = {"result": [result(0, labels=["dog"])]}
    names = ("my%20cat.png", "other.png")
    tasks = [{"data": {"image": f"/data/local-files/?d=pets/{name}"}, "annotations": [drawn]} for name in names]
    assert regions_in(tasks, "my cat.png") == [("cat", 16, 8, 24, 24)]
    box = {"original_width": 32, **result(50)["value"]}
    assert regions_in([{"ocr": "im.png", "bbox": [box], "label": [box | {"labels": ["cat"]}]}]) == [
        ("cat", 16, 8, 24, 24)
    ]
    image = {"id": 1, "file_name": "im.png", "original_width": 640}
    coco = {"images": [image], "annotations": [{"image_id": 1, "category_id": 3, "bbox": [16, 8, 8, 16]}]}
    assert regions_in(coco) == [("3", 16, 8, 24, 24)]


@pytest.mark.parametrize("names", ["[cat, no]", "\n  0: cat\n  1: no", "\n- 'cat'\n- no"])
def test_class_names_in_the_yaml_of_a_dataset(names):
    Path("labels/train").mkdir(parents=True)
    Image.new("L", (32, 32)).save("a.png")
    Path("labels/train/a.txt").write_text("0 0.5 0.5 0.25 0.5\n1 0.25 0.25 0.25 0.25\n")
    Path("data.yaml").write_text(f"train: images/train\nnames: {names}\n")
    succeed("roi a.png --boxes labels/train --box-format yolo --size 4 --aligned -o crops/{label}/")
    assert sorted(path.name for path in Path("crops").iterdir()) == ["cat", "no"]
