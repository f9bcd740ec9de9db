"""Leftovers, open files, names and pipes: all that differs on Windows. What can run everywhere does."""

import os
import stat
import subprocess
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import xarray
from PIL import Image

from poolcli.jobs.files import names, staging

from support import COMMAND, IS_WINDOWS, assert_same, files, noise, refuse, run, succeed

X = noise((8, 8))
on_windows = pytest.mark.skipif(not IS_WINDOWS, reason="only Windows holds an open or read-only file in place")


@pytest.fixture(autouse=True)
def own_temporary_folder(in_scratch_folder, monkeypatch):
    np.save("x.npy", X)
    Path("temp").mkdir()
    monkeypatch.setenv("TMPDIR", os.path.abspath("temp"))
    monkeypatch.setattr(tempfile, "tempdir", None)


def spooling(line):
    """A run that has begun to copy its standard input, and waits for the rest."""
    process = subprocess.Popen([*COMMAND, *line.split()], stdin=subprocess.PIPE)
    while not list(Path("temp").rglob("input-0")):
        assert process.poll() is None
        time.sleep(0.01)
    return process


@pytest.mark.parametrize("line", ["max - -k 2 -o y.npy", "info -", "check - x.npy --op max -k 1"])
def test_piped_input_is_private_and_goes_once_its_run_is_dead(line):
    process = spooling(line)
    (folder,) = Path("temp").iterdir()
    assert IS_WINDOWS or stat.S_IMODE(folder.stat().st_mode) == 0o700
    succeed("info x.npy")
    assert list(folder.rglob("input-0"))
    process.kill(), process.communicate()
    for _ in range(100):  # On Windows the command is a launcher, and Python ends a moment after it.
        succeed("info x.npy")
        if not files("temp"):
            break
        time.sleep(0.05)
    assert files("temp") == []


@pytest.mark.skipif(IS_WINDOWS, reason="each user of Windows has their own temporary folder")
def test_the_leftovers_of_another_user_or_host_stay(monkeypatch):
    process = spooling("info -")
    process.kill(), process.communicate()
    left, user, host = files("temp"), os.geteuid(), os.uname_result(("", "elsewhere", "", "", ""))
    for name, other in {"geteuid": lambda: user + 1, "uname": lambda: host}.items():
        with monkeypatch.context() as patch:
            patch.setattr(os, name, other)
            succeed("info x.npy")
        assert files("temp") == left


def test_a_folder_that_is_swept_before_it_is_locked_is_not_used(monkeypatch):
    swept = []

    def after_a_rival(handle, take=staging._take):
        if not swept:
            swept.append(True)
            succeed("info x.npy")
        take(handle)

    monkeypatch.setattr(staging, "_take", after_a_rival)
    with staging.scratch_folder() as folder:
        (folder / "mine").touch()
        succeed("info x.npy")
        assert (folder / "mine").exists()


@pytest.mark.parametrize(("denials", "status"), [(2, 0), (10_000, 1)])
def test_a_lock_that_windows_denies_during_a_sweep_is_tried_again(monkeypatch, denials, status):
    left = iter(range(denials))

    def being_removed(folder, lock=staging._lock):
        if next(left, None) is not None:
            raise PermissionError(13, "Access is denied", str(folder))
        return lock(folder)

    monkeypatch.setattr(staging, "_lock", being_removed)
    assert run("max x.npy -k 2 -o y.npy").status == status
    assert os.listdir("temp") == []


def contents():
    return {name: Path(name).read_bytes() for name in files() if Path(name).is_file()}


@pytest.mark.parametrize("held", ["y.png", "y.png.aux.xml", "where.npy"])
def test_a_file_that_cannot_be_replaced_leaves_all_as_it_was(monkeypatch, held):
    def as_on_windows(*paths, replace=os.replace):
        if held in (Path(path).name for path in paths):
            raise PermissionError(13, "Access is denied")
        replace(*paths)

    for name in ("y.png", "y.png.aux.xml", "y.png.ovr", "where.npy"):
        Path(name).write_text(f"the old {name}")
    before = contents()
    if not IS_WINDOWS:
        monkeypatch.setattr(os, "replace", as_on_windows)
    with open(held):
        refuse("max x.npy -k 2 -o y.png --indices where.npy -f", f"{held} cannot be replaced")
    assert contents() == before


@pytest.mark.parametrize("result", ["y.png", "y.zarr"])
@pytest.mark.parametrize("step", range(4))
def test_ctrl_c_between_renames_leaves_all_old_or_all_new(monkeypatch, result, step):
    line, steps = f"max x.npy -o {result} --indices where.npy -k", []

    def interrupted(rename, run=staging._Rename.run):
        run(rename)
        steps.append(rename)
        if len(steps) == step + 1:
            raise KeyboardInterrupt

    succeed(line, 2)
    new = contents()
    succeed(line, 4)
    old = contents()
    monkeypatch.setattr(staging._Rename, "run", interrupted)
    run(line, 2)
    assert contents() in (old, new)


@on_windows
def test_a_file_that_is_open_for_a_moment_is_waited_for(monkeypatch):
    def scanned(renames, rename_all=staging._rename_all):
        threading.Timer(0.2, renames[0].source.open().close).start()
        rename_all(renames)

    monkeypatch.setattr(staging, "_rename_all", scanned)
    succeed("max x.npy -k 1 -o y.npy")
    assert_same(np.load("y.npy"), X)


@on_windows
def test_a_store_with_an_open_chunk_stays_whole():
    succeed("max x.npy -k 2 -o y.zarr")
    before = contents()
    with open("y.zarr/c/0/0"):
        done = run("max x.npy -k 4 -o y.zarr")
    if not done.status:
        pytest.skip("unlike Windows, Wine renames a folder that holds an open file")
    assert contents() == before


def crops(*labels):
    Path("b.csv").write_text("x1,y1,x2,y2,label\n" + "".join(f"0,0,4,4,{label}\n" for label in labels), "utf-8")
    return "roi x.npy --boxes b.csv --size 2"


def test_names_that_differ_only_in_case(monkeypatch):
    monkeypatch.setattr(names, "IGNORES_CASE", True)
    refuse("max x.npy -k 2 -o y.npy --indices Y.NPY", "would both be written", status=2)
    refuse(f"{crops('Cat', 'cat')} -o 'crops/{{label}}/'", "differ only in case", status=2)
    succeed(f"{crops('Cat', 'cat')} -o 'crops/{{label}}_{{index}}.npy'")
    if Path("X.NPY").exists():
        refuse("max x.npy -k 2 -o X.NPY", "never replaced", status=2)


@pytest.mark.parametrize("upper", ["T", "X"])
def test_variables_that_differ_only_in_case_are_never_mixed(upper):
    variables = {"t": (("y", "x"), X), upper: (("y", "x"), ~X) if upper == "T" else ((), 7)}
    (dataset := xarray.Dataset(variables, {"x": np.arange(8.0)})).to_netcdf("a.nc")
    if Path("X.NPY").exists():
        refuse("max a.nc -k y=1,x=1 -o b.zarr", "cannot tell")
    else:
        succeed("max a.nc -k y=1,x=1 -o b.zarr")
        xarray.testing.assert_equal(xarray.open_zarr("b.zarr").compute(), dataset)


def test_a_label_that_names_a_device_gets_a_folder():
    succeed(f"{crops('CON', 'nul.x', 'Com1', 'aux.')} -o 'crops/{{label}}/'")
    assert sorted(os.listdir("crops")) == ["%43ON", "%43om1", "%6Eul.x", "aux%2E"]
    assert len(list(Path("crops").glob("*/*.npy"))) == 4


@pytest.mark.parametrize(
    "place", ["NUL.npy", "con/y.npy", "'com1 .npy'", "x.npy:y.npy", "a?/y.npy", "'{label}1/'", "y.npy --report aux.csv"]
)
def test_names_that_windows_forbids_are_refused_there(monkeypatch, place):
    monkeypatch.setattr(names, "IS_WINDOWS", True)
    refuse(f"{crops('LPT')} -o {place}", "Windows does not allow", status=2)
    succeed("max x.npy -k 2 -o", Path("console/null.con.npy").absolute())


@pytest.mark.parametrize("place", ["com1/y.npy", "'{label}1/'", "y.npy --report lpt1.csv"])
def test_the_name_of_a_device_is_never_resolved(monkeypatch, place):
    asked, realpath = [], os.path.realpath
    monkeypatch.setattr(names, "IS_WINDOWS", True)
    monkeypatch.setattr(os.path, "realpath", lambda path, **options: asked.append(path) or realpath(path, **options))
    refuse(f"{crops('LPT')} -o {place}", "Windows does not allow", status=2)
    assert not [path for path in map(Path, asked) if {"com1", "LPT1", "lpt1.csv"} & set(path.parts)]


def test_a_pattern_without_a_match_fails_alone_on_windows(monkeypatch):
    monkeypatch.setattr(names, "IS_WINDOWS", True)
    done = run("max '*.png' x.npy -k 2")
    assert (done.status, files("pooled")) == (1, ["x.npy"])
    assert "no file matches" in done.err


def test_a_drive_that_gives_every_file_the_same_number(monkeypatch):
    def without_number(path, stat=Path.stat, **options):
        mode, _, *rest = status = stat(path, **options)
        return os.stat_result((mode, 0, *rest), {name: getattr(status, name) for name in dir(status) if "_ns" in name})

    monkeypatch.setattr(Path, "stat", without_number)
    for _ in range(2):
        succeed("max x.npy -k 2 -o y.npy")
    refuse("max x.npy -k 2 -o temp/../x.npy", "never replaced", status=2)


def test_patterns_reach_the_command_as_they_were_typed():
    for name in ("in/a/1.npy", "in/a/2.png", "in/b/1.npy"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        succeed(f"max x.npy -k 1 -o {name}")
    subprocess.run([*COMMAND, "max", str(Path("in/*/?.npy").absolute()), *"-k 2 -o a".split()], check=True)
    subprocess.run([*COMMAND, *"max in -r --include *.npy -k 2 -o b".split()], check=True)
    assert files("a") == files("b") == ["a", "a/1.npy", "b", "b/1.npy"]


def test_pipes_carry_line_ends_and_ctrl_z_unchanged():
    np.save("x.npy", np.array([[10, 13, 10, 26], [0, 255, 26, 13]], np.uint8))
    given = Path("x.npy").read_bytes()
    assert subprocess.check_output([*COMMAND, *"max - -k 1 -o -".split()], input=given) == given


def test_a_table_is_the_same_in_a_pipe_as_in_a_file():
    Image.fromarray(X).save("猫.png")
    Image.fromarray(X % 3).save("zones.png")
    succeed("zonal 猫.png --labels zones.png -o table.csv")
    printed = subprocess.check_output([*COMMAND, *"zonal 猫.png --labels zones.png".split()])
    assert printed == Path("table.csv").read_bytes()
