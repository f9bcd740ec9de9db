"""Crops for a training set: margins, and names with fields."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import poolcli

from support import answer, assert_same, files, noise, refuse, succeed

BY_CLASS = "-o 'crops/{label}/{stem}_{index}.png'"


@pytest.fixture(autouse=True)
def picture():
    Image.fromarray(x := noise((40, 60, 3))).save("a.png")
    return x


def label(*labels):
    Path("b.json").write_text(json.dumps([{"box": [10, 8, 30, 18], "label": text} for text in labels]))
    return "roi a.png --boxes b.json --size 4"


@pytest.mark.parametrize("margin, box", [("10%", [8, 7, 32, 19]), ("3", [7, 5, 33, 21])])
def test_a_margin_grows_the_box(picture, margin, box):
    left, top, right, bottom = box
    size = f"{bottom - top}x{right - left}"
    record = answer(f"roi a.png --box 10,8,30,18 --margin {margin} --size {size} --aligned -o y.png")
    assert record["regions"][0]["box"] == box
    assert_same(np.asarray(Image.open("y.png")), picture[top:bottom, left:right])
    crops = poolcli.roi_align(picture, [[10, 8, 30, 18]], size, margin=margin, aligned=True, layout="HWC")
    np.testing.assert_allclose(crops[0], picture[top:bottom, left:right])


@pytest.mark.parametrize("margin", ["-1", "nan", "wide", "%"])
def test_a_margin_is_a_size(margin):
    refuse(f"roi a.png --box 1,1,5,5 --size 2 --margin {margin}", "--margin", status=2)


def test_a_folder_for_each_class():
    record = answer(f"{label('cat', 'dog', 'cat')} {BY_CLASS}")
    names = [str(Path("crops", name)) for name in ("cat/a_000.png", "dog/a_001.png", "cat/a_002.png")]
    assert [region["file"] for region in record["regions"]] == names
    assert sorted(map(str, Path("crops").rglob("*.png"))) == sorted(names)
    refuse(f"{label('cat')} {BY_CLASS}", "exists already", status=2)
    succeed(f"{label('cat', 'bird')} {BY_CLASS} --skip-existing")
    assert Path("crops/bird/a_001.png").exists()


def test_other_names():
    succeed(f"{label('cat')} -o 'one/{{label}}/'")
    succeed(f"{label('cat')} -o 'two/{{folder}}/{{label}}-{{index:05}}.npy'")
    refuse(f"{label('cat')} -o '{{lable}}/'", "did you mean label?", status=2)
    Path("{plain}").mkdir()
    succeed(f"{label('cat')} -o '{{plain}}/{{label}}.png'")
    assert (files("one"), files("two")) == (["cat", "cat/a_000.png"], ["cat-00000.npy"])
    assert np.load("two/cat-00000.npy").shape == (4, 4, 3)
    assert Path("{plain}/cat.png").exists()
    succeed(f"{label('cat')} -o 'three/{{folder}}{{folder}}/{{folder}}{{label}}.png'")
    assert files("three") == ["__", "__/_cat.png"]


def test_a_label_stays_one_harmless_part_of_a_path():
    labels = [
        "../up",
        "/abs",
        "..",
        ".",
        "a/b",
        "a_b",
        "a%2Fb",
        "c:\\d",
        "x\x1b[2J",
        "NUL",
        "{stem}",
        "猫" * 200,
        "猫" * 201,
    ]
    succeed(f"{label(*labels)} {BY_CLASS}")
    folders = list(Path("crops").iterdir())
    assert [len(list(folder.glob("*.png"))) for folder in folders] == [1] * len(labels)
    assert all(folder.name.isprintable() and folder.name[0] != "." and folder.name != "NUL" for folder in folders)
    assert {path.name for path in Path().iterdir()} == {"a.png", "b.json", "crops"}


def test_names_that_cannot_be_made():
    refuse(f"{label('cat', 'cat')} -o 'crops/{{label}}/{{stem}}.png'", "both be written", "{index}", status=2)
    refuse(f"{label('cat')} -o 'crops/{{lable}}/{{stem}}.png'", "no field {lable}", status=2)
    refuse(f"{label('cat')} -o 'crops/{{stem}}{{label:.>2}}.png'", "only the index", status=2)
    refuse(f"{label('cat')} -o '{{stem}}.png' --overwrite", "is an input", status=2)
    refuse(f"roi a.png --box 1,1,5,5 --size 2 {BY_CLASS}", "has no label")


def test_other_commands_refuse_a_field_unless_such_a_folder_exists():
    np.save("x.npy", np.ones((2, 2)))
    for name in ("out/{name}", "{stem}.npy", "{stem}/y.npy"):
        refuse(f"avg x.npy -k 2 -o '{name}'", "only roi", status=2)
    Path("{stem}").mkdir()
    succeed("avg x.npy -k 2 -o '{stem}/y.npy'")
    assert np.load("{stem}/y.npy").tolist() == [[1]]
