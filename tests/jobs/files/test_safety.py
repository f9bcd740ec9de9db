"""No call loses a file, and no result is made of two inputs."""

import errno
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile
import zarr
from hypothesis import given
from PIL import Image

from poolcli.formats.catalog import FORMATS
from poolcli.jobs.windows import tiling

from strategies import randoms
from support import (
    CAN_LINK,
    IS_WINDOWS,
    assert_same,
    blocks,
    files,
    noise,
    pooled,
    refuse,
    resource_limits,
    run,
    succeed,
    symlink,
)

X = noise((8, 8))
FOLDERS = ["a", "b", "a/c", "b/c"]
NAMES = ["x.npy", "y.npy", "x.png", "x_000.png", "r.csv", "s.zarr"]


def store(path, data=X, **options):
    return zarr.create_array(zarr.storage.LocalStore(path), data=data, **options)


def grow_tree(random):
    """Every file has its own values, so that no replacement can go unseen."""
    for folder in FOLDERS:
        Path(folder).mkdir()
    for number, name in enumerate(f"{folder}/{name}" for folder in FOLDERS for name in NAMES):
        x = noise((8, 8), seed=number)
        if random.random() < 0.6:
            continue
        if name.endswith(".npy"):
            np.save(name, x)
        elif name.endswith(".png"):
            Image.fromarray(x).save(name)
        elif name.endswith(".csv"):
            np.savetxt(name, x, "%d", ",")
        elif random.random() < 0.4:
            store(name, x)
            if random.random() < 0.5:
                Path(name, "c", "notes.txt").write_text("mine")
    plain = [path for path in Path().glob("[ab]/*") if path.is_file()]
    for name in ("link", "a/link", "b/c/link"):
        if random.random() < 0.5 and CAN_LINK:
            os.symlink(Path(random.choice([*FOLDERS, "."])).absolute(), name)
    for name in (f"{folder}/z.npy" for folder in FOLDERS):
        if plain and random.random() < 0.2:
            random.choice([os.symlink if CAN_LINK else os.link, os.link])(random.choice(plain).absolute(), name)


def some_folder(random):
    detour = random.choice(["", "", "", "new/../", "a/../", "b/c/../../"])
    return detour + random.choice([*FOLDERS, "link", "a/link", "out", "a/out"])


def some_place(random, names):
    return f"{some_folder(random)}/{random.choice(names)}"


def contents():
    return {
        Path(folder, name).absolute(): Path(folder, name).read_bytes()
        for folder, _, names in os.walk(".")
        for name in names
        if not os.path.islink(f"{folder}/{name}")
    }


def is_within(path, places):
    return any(path.is_relative_to(os.path.realpath(place)) for place in places)


@given(randoms)
def test_no_file_changes_without_leave(random):
    for path in Path().iterdir():
        path.unlink() if path.is_symlink() or path.is_file() else shutil.rmtree(path)
    grow_tree(random)
    existing = [path.as_posix() for folder in FOLDERS for path in Path(folder).glob("*.*")]
    inputs = random.sample([*FOLDERS, "link", *existing], random.choice([1, 1, 2]))
    results = {"-o": some_place(random, ["", "", *NAMES, "z.npy"])}
    command = random.choice(["max -k 2", "max -k 2", "roi --box 0,0,4,4 --box 1,1,5,5 --size 2"])
    for flag, names in {"--indices": ["", "x.npy", "z.npy"], "--report": ["r.csv"], "--preview": ["x.png"]}.items():
        if random.random() < 0.25 and not (flag == "--indices" and "roi" in command):
            results[flag] = some_place(random, names)
    leave = random.choice(["", "--overwrite", "--overwrite", "--skip-existing"])
    line = f"{command} {' '.join(inputs)} {random.choice(['', '-r'])} {leave} --json"
    line += "".join(f" {flag} {place}" for flag, place in results.items())
    before = contents()

    done = run(line)

    after = contents()
    assert "unexpected" not in done.err
    assert not [path for path in after if ".poolcli-" in str(path)]
    changed = [path for path, data in before.items() if after.get(path) != data]
    if done.status == 2:
        assert after == before, line
    assert leave or not changed, line
    read = [record["input"] for record in done.records] + [name for name in inputs if "." in name]
    named = [
        place for flag, place in results.items() if leave != "--skip-existing" or flag in ("--report", "--preview")
    ]
    granted = [place for place in named if not place.endswith("/")]
    if leave == "--overwrite":  # It also covers the files that a folder or a numbered name stands for.
        granted += [os.path.dirname(place) for place in named]
        written = [box["file"] for record in done.records for box in record.get("regions", ())]
        written += [
            record.get(key) or "-"
            for record in done.records
            for key in ("output", "indices")
            if "regions" not in record
        ]
        assert all(is_within(path, [*written, *filter(lambda place: "." in place[-6:], named)]) for path in changed), (
            line
        )
    for path in changed:
        assert is_within(path, granted), line
        assert not is_within(path, read), line
        assert path.name != "notes.txt", line


@pytest.mark.parametrize("flags", ["-o new/../a", "-o a", "-o link/", "-o b --indices new/../a/"])
def test_an_input_folder_is_never_the_output_folder(flags):
    for folder in "ab":
        Path(folder).mkdir()
    np.save("a/x.npy", X)
    if "link" in flags:
        symlink("a", "link")
    refuse(f"max a -k 2 --overwrite {flags}", "both an input and the output", status=2)


@pytest.mark.parametrize("stranger", ["notes.txt", "c/0/notes.txt", "deep/er/notes.txt", "other/zarr.json"])
def test_a_store_that_holds_anything_else_is_not_replaced(stranger):
    np.save("x.npy", X)
    succeed("max x.npy -k 2 -o y.zarr")
    succeed("max x.npy -k 4 -o y.zarr")
    Path("y.zarr", stranger).parent.mkdir(parents=True, exist_ok=True)
    Path("y.zarr", stranger).write_text("{}")
    refuse("max x.npy -k 2 -o y.zarr --overwrite", str(Path(stranger)), status=2)


def test_names_that_the_call_does_not_spell_out_need_leave():
    np.save("x.npy", X)
    Path("where").mkdir()
    for name in ("where/x.npy", "crop_001.png"):
        Path(name).write_text("mine")
    refuse("max x.npy -k 2 -o y.npy --indices where/", "--overwrite", status=2)
    refuse("roi x.npy --box 0,0,4,4 --box 1,1,5,5 --size 2 -o crop.png", "--overwrite", status=2)


def test_all_files_of_an_ome_image_are_inputs():
    planes = "".join(
        f'<TiffData FirstZ="{z}" IFD="0" PlaneCount="1"><UUID FileName="z{z}.ome.tif">urn:uuid:{z}</UUID></TiffData>'
        for z in range(2)
    )
    for z in range(2):
        xml = (
            f'<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="urn:uuid:{z}">'
            '<Image ID="Image:0"><Pixels ID="Pixels:0" DimensionOrder="XYZCT" Type="uint8" SizeX="8" SizeY="8" '
            f'SizeZ="2" SizeC="1" SizeT="1"><Channel ID="Channel:0:0" SamplesPerPixel="1"/>'
            f"{planes}</Pixels></Image></OME>"
        )
        tifffile.imwrite(f"z{z}.ome.tif", X + z, description=xml, metadata=None, ome=False)
    assert_same(pooled("max z0.ome.tif -k 1"), np.stack([X, X + 1]))
    refuse("max z0.ome.tif -k 2 -o z1.ome.tif", "never replaced", status=2)


@pytest.mark.skipif(IS_WINDOWS, reason="Windows allows no colon in a name")
def test_a_path_with_colons_is_a_path():
    store("v2.zarr", X + 1)
    store("k.zarr::v2.zarr")
    succeed("max k.zarr::v2.zarr -k 2 -o out.zarr::v2.zarr")
    assert_same(zarr.open_array(zarr.storage.LocalStore("out.zarr::v2.zarr"))[...], blocks(X).max((1, 3)))
    assert_same(zarr.open_array("v2.zarr")[...], X + 1)


def replace_file():
    np.save("new.npy", noise((400, 400), seed=1))
    os.replace("new.npy", "x.npy")


@pytest.mark.parametrize(
    ("name", "change"),
    [("x.npy", replace_file), ("x.npy", lambda: os.remove("x.npy")), ("x.zarr", lambda: os.remove("x.zarr/c/3/3"))],
)
def test_an_input_that_changes_midway_gives_no_result(monkeypatch, name, change):
    np.save("x.npy", noise((400, 400)))
    store("x.zarr", noise((400, 400)), chunks=(100, 100))
    changes = [change]

    def change_after_one_tile(work, *arguments, run_tile=tiling.TileWork.run, **keywords):
        findings = run_tile(work, *arguments, **keywords)
        while changes:
            changes.pop()()
        return findings

    monkeypatch.setattr(tiling.TileWork, "run", change_after_one_tile)
    done = run(f"max {name} -k 2 -j 1 --max-memory 50KB -o y.npy")
    assert (done.status, Path("y.npy").exists()) == (1, False)
    assert "changed, replaced or removed" in done.err


def test_a_file_that_appears_midway_is_not_replaced(monkeypatch):
    np.save("x.npy", X)

    def with_a_rival(work, *arguments, run=tiling.TileWork.run):
        Path("pooled/x.npy").write_text("mine")
        return run(work, *arguments)

    monkeypatch.setattr(tiling.TileWork, "run", with_a_rival)
    assert "made by something else" in run("max x.npy -k 2").err
    assert Path("pooled/x.npy").read_text() == "mine"


@pytest.mark.parametrize("name", [name for name, row in FORMATS.items() if not row.is_store])
def test_a_disk_that_fills_at_the_last_byte_leaves_no_file(name):
    resource = resource_limits()
    np.save("x.npy", noise((60, 60, 3) if name == "ppm" else (60, 60)))
    succeed(f"max x.npy -k 1 -o whole.{name}")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (os.path.getsize(f"whole.{name}") - 1, limits[1]))
    try:
        done = run(f"max x.npy -k 1 -o cut.{name}")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (done.status, files()) == (1, [f"whole.{name}", "x.npy"])


def test_a_file_system_without_modes_reserved_room_or_a_known_size(monkeypatch):
    def refusing(code):
        def call(*_, **__):
            raise OSError(code, os.strerror(code))

        return call

    np.save("x.npy", X)
    usage = shutil.disk_usage(".")._replace(free=0)
    monkeypatch.setattr(os, "chmod", refusing(errno.EPERM))
    monkeypatch.setattr(os, "posix_fallocate", refusing(errno.EBADF), raising=False)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    for _ in range(2):
        assert_same(pooled("max x.npy -k 2"), blocks(X).max((1, 3)))
    assert files() == ["result.npy", "x.npy"]
