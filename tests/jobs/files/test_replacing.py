"""A file that exists is replaced only on request, and no name leads a result out of its place."""

import os
import stat
import zipfile
from pathlib import Path

import numpy as np
import pytest
import zarr
from PIL import Image
from scipy.io import netcdf_file

from poolcli.jobs.files import staging

from support import IS_WINDOWS, noise, refuse, succeed

needs_modes = pytest.mark.skipif(IS_WINDOWS, reason="Windows has no modes or groups")


@pytest.fixture(autouse=True)
def an_input(in_scratch_folder):
    np.save("x.npy", noise((4, 4)))


def mode_of(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("avg x.npy -k 2 -o y.npy", "y.npy"),
        ("max x.npy -k 2 -o y.npy --indices i.npy", "i.npy"),
        ("avg x.npy -k 2 -o y.npy --report r.json", "r.json"),
        ("avg x.npy -k 2 -o y.npy --preview p.png", "p.png"),
        ("roi x.npy --box 0,0,2,2 -o y.png", "y.png"),
        ("pyramid x.npy -o y.tif", "y.tif"),
        ("zonal x.npy --labels x.npy -o t.csv", "t.csv"),
        ("check x.npy x.npy --op max -k 1 --preview p.png", "p.png"),
        ("vectors --op max -k 2 --shape 4x4 -o .", "cases.jsonl"),
    ],
)
def test_every_file_needs_overwrite_and_write_permission(line, name):
    path = Path(name)
    path.write_text("mine")
    refuse(line, "--overwrite", status=2)
    path.chmod(0o444)
    refuse(f"{line} -f", "read-only", status=2)
    assert path.read_text() == "mine"
    path.chmod(0o644)
    succeed(f"{line} -f")
    assert path.read_bytes() != b"mine"


def test_a_resumed_call_keeps_its_results_and_writes_the_report_and_preview_again():
    succeed("avg x.npy -k 2 -o y.npy")
    result = Path("y.npy").read_bytes()
    for name in ("r.json", "p.png"):
        Path(name).write_text("old")
    succeed("max x.npy -k 2 -o y.npy --report r.json --preview p.png --skip-existing")
    assert Path("y.npy").read_bytes() == result
    assert "skipped" in Path("r.json").read_text()
    Image.open("p.png").verify()


def test_a_sidecar_of_another_file_is_not_adopted():
    Path("y.tif.aux.xml").write_text("<PAMDataset/>")
    refuse("avg x.npy -k 2 -o y.tif -f", "y.tif.aux.xml is left from another file", status=2)


@needs_modes
@pytest.mark.parametrize("name", ["y.npy", "y.zarr"])
def test_a_replaced_result_keeps_its_mode_and_group_and_is_flushed_first(monkeypatch, name):
    succeed(f"avg x.npy -k 2 -o {name}")
    group = max([*os.getgroups(), os.getgid(), 54321 if os.geteuid() == 0 else 0])
    for path in (Path(name), *Path(name).rglob("*")):
        os.chown(path, -1, group)
        path.chmod(0o750 if path.is_dir() else 0o640)
    old, flushed = Path(name).stat().st_ino, set()

    def note(handle):
        assert Path(name).stat().st_ino == old
        flushed.add(os.fstat(handle).st_ino)

    monkeypatch.setattr(os, "fsync", note)
    succeed(f"max x.npy -k 2 -o {name} -f")
    for path in (Path(name), *Path(name).rglob("*")):
        assert (mode_of(path), path.stat().st_gid) == (0o750 if path.is_dir() else 0o640, group)
        assert path.stat().st_ino in flushed


@needs_modes
def test_staging_folders_are_private(monkeypatch):
    Path("out").mkdir()
    Path("out").chmod(0o1777)
    modes, commit = [], staging.Staging.commit

    def look_first(self):
        modes.extend(map(mode_of, Path("out").glob(".*")))
        commit(self)

    monkeypatch.setattr(staging.Staging, "commit", look_first)
    succeed("avg x.npy -k 2 -o out/")
    assert modes == [0o700]


@pytest.mark.parametrize(
    "flags", ["-o s3://bucket/y.zarr", "-o https://localhost/", "-o /vsis3/b/y.tif", "--report gs://b/r.json"]
)
def test_a_url_is_no_output(flags):
    refuse(f"avg x.npy -k 2 {flags}", "URL", status=2)


@pytest.mark.parametrize("name", ["../../precious.zarr", "/precious.zarr", "zarr.json", "a\\..\\b"])
def test_the_name_of_a_variable_or_coordinate_stays_inside_the_result(name):
    zarr.create_array("precious.zarr", data=np.arange(4))
    with netcdf_file("x.nc", "w") as file:
        file.createDimension("y", 2)
        file.createDimension(name, 2)
        file.createVariable(name, "f", [name])[:] = [1, 2]
        file.createVariable("v", "f", ["y", name])[:] = 7
        file.createVariable("w", "f", ["y", name])[:] = 7
    refuse("avg x.nc -k y=2 -o y.zarr", "cannot hold the name")
    assert zarr.open_array("precious.zarr")[:].tolist() == [0, 1, 2, 3]


def test_an_archive_gets_no_member_that_leads_out_of_it():
    np.savez("x.npz", **{"../../a": noise((4, 4))})
    succeed("avg x.npz -k 2 -o y.npz")
    assert zipfile.ZipFile("y.npz").namelist() == ["a.npy"]
