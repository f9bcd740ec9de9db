"""The examples in the docs and the help, and the table of operations."""

import ast
import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import rasterio
import tifffile
import xarray
from PIL import Image

import poolcli
from poolcli.cli.program import COMMANDS
from poolcli.planning.operations import OPERATIONS

from support import COMMAND, ROOT, noise, pooled, program, run, succeed

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_lead_somewhere(page):
    """Each line that is shown under a command must be in its output, up to any `...`."""
    shutil.copytree(ROOT / "samples", "samples")
    text = page.read_text()
    for kind, block in re.findall(r"```(console|python)\n(.*?)```", text, re.DOTALL):
        if kind == "python":
            exec(block, {})
        for name, command, shown in re.findall(r"^\$ (poolcli|cc) (.*)\n((?:(?!\$ ).*\n)*)", block, re.MULTILINE):
            if name == "cc" or " | " in command:
                subprocess.run(f"{name} {command}".replace("poolcli", COMMAND[0]), shell=True, check=True)
                continue
            done = run(command.partition("  # ")[0])
            assert done.status == shown.startswith("failed"), (command, done.err)
            assert all(line.removesuffix("...") in done.out for line in shown.splitlines()), done.out
    for target, section in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", text):
        path = page.parent / target if target else page
        assert path.exists(), target
        assert not section or f"# {section.replace('-', ' ')}\n" in path.read_text().lower(), section


def test_the_table_of_differences():
    rows = re.findall(r"^\| `(.*?)` \| `(.*?)` \| (.*) \|$", (ROOT / "docs/frameworks.md").read_text(), re.MULTILINE)
    assert len(rows) > 5
    for values, call, results in rows:
        np.save("a.npy", np.array([values.split()], np.float32))
        for names, want in re.findall(r"([\w, ]+): `(.*?)`", results):
            for name in names.split(","):
                got = pooled(f"{call} a.npy --like {name}").ravel()
                np.testing.assert_allclose(got, np.array(want.split(), np.float32), atol=1e-3, strict=True)


@pytest.fixture
def files_of_the_help():
    """Every file that an example in the help names."""
    samples, features = ROOT / "samples", noise((1, 4, 16, 16), "float32")
    for name in ("stacks", "masks"):
        shutil.copytree(samples / name, name)
    for name in ("stack.tif", "stack.ome.tif", "counts.tif", "nuclei.tif", "movie.tif"):
        axes = "TYX" if name == "movie.tif" else "ZYX"
        tifffile.imwrite(name, noise((6, 16, 16), "uint16"), ome=True, metadata={"axes": axes})
    for name in ("photo.png", "mask.png", "images/a.png", "slices/1.png", "slices/2.png"):
        Path(name).parent.mkdir(exist_ok=True)
        Image.fromarray(noise((200, 200))).save(name)
    Path("labels").mkdir(), Path("rasters").mkdir()
    Path("labels/a.txt").write_text("0 0.5 0.5 0.2 0.2\n")
    Path("boxes.csv").write_text("0,2,2,9,9\n")
    coco = {"images": [{"id": 1, "file_name": "a.png"}], "categories": [{"id": 1, "name": "cat"}]}
    annotation = {"id": 1, "image_id": 1, "category_id": 1, "bbox": [9, 9, 50, 50]}
    Path("coco.json").write_text(json.dumps(coco | {"annotations": [annotation]}))
    for name in ("terrain.tif", "rasters/a.tif"):
        shutil.copy(samples / "terrain.tif", name)
    for name in ("cover.tif", "districts.tif"):
        with rasterio.open("terrain.tif") as terrain, rasterio.open(name, "w", **terrain.profile) as raster:
            raster.write(terrain.read() % 6)
    program(f"cc {samples / 'max_pool.c'} -o kernel")
    shutil.copy(samples / "net.onnx", "resnet.onnx")
    xarray.Dataset(dict.fromkeys(("rain", "snow"), (("y", "x"), features[0, 0]))).to_zarr("climate.zarr", zarr_format=2)
    np.save("x.npy", features)
    np.save("y.npy", poolcli.avg_pool(features, 3, stride=2, padding=1, like="torch"))
    np.save("rois.npy", poolcli.roi_align(features, [[0, 2, 2, 9, 9]], 7, like="torch"))
    (quantized := noise((1, 14, 14, 16), "int8")).tofile("in.bin")
    poolcli.max_pool(quantized, 2, like="tflite").tofile("out.bin")


@pytest.mark.usefixtures("files_of_the_help")
@pytest.mark.parametrize(
    "line", [f"{name} {example}" for name, command in COMMANDS.items() for example in command.examples]
)
def test_the_examples_in_the_help_succeed(line):
    succeed(line)


def test_only_the_table_of_operations_knows_their_names():
    """Code that compared a name would give a new operation a silent default."""
    for path in Path(ROOT, "poolcli").rglob("*.py"):
        for comparison in (node for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Compare)):
            words = {node.value for node in ast.walk(comparison) if isinstance(node, ast.Constant)}
            assert not words & set(OPERATIONS), f"{path}:{comparison.lineno}"


@pytest.mark.parametrize("name", OPERATIONS)
def test_every_operation_runs(name):
    np.save("a.npy", np.ones((4, 4), np.float32))
    assert pooled(f"{name} a.npy -k 2", *["--percent=9"] * ("percent" in OPERATIONS[name].own_flags)).shape == (2, 2)
