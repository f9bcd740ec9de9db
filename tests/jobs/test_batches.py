"""Many files at once: naming, refusals, reports, and real processes that are stopped."""

import csv
import io
import json
import os
import pkgutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from poolcli.jobs.files.outputs import IfExists, Output, Role
from poolcli.jobs.files.staging import staged

from support import (
    COMMAND,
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

RGB = noise((8, 10, 3))


def pictures(*names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(RGB).save(name)


def test_a_folder_is_mirrored_in_lossless_formats():
    pictures("in/a.png", "in/b.JPG", "in/deep/c.tif", "in/.hidden.png", "in/lossy.webp")
    Image.fromarray(RGB).convert("CMYK").save("in/print.jpg")
    Image.fromarray(RGB).save("in/exact.webp", lossless=True)
    Path("in/notes.txt").write_text("1 2")
    assert "2 files left out" in succeed("max in -r -k 2").out
    assert files("pooled") == ["a.png", "b.png", "deep", "deep/c.tif", "exact.webp", "lossy.png", "print.tif"]
    assert_same(np.asarray(Image.open("pooled/a.png")), blocks(RGB).max((1, 3)))
    assert "1 subfolder not entered" in succeed("max in -k 2 --include '*.jpg' --format npy -o some").out
    assert files("some") == ["b.npy", "print.npy"]


def test_patterns_and_several_folders():
    pictures("data/one/x.png", "data/two/x.png")
    succeed("max 'data/*/x.png' -k 2 -o a")
    succeed("max data/one data/two -k 2 -o b")
    assert files("a") == files("b") == ["one", "one/x.png", "two", "two/x.png"]


def test_a_bad_file_does_not_stop_the_rest():
    pictures("in/a.png", "in/c.png")
    Path("in/b.png").write_bytes(Path("in/a.png").read_bytes()[:100])
    done = run("max in missing.png -k 2 -o pooled/ --json")
    assert done.status == 1
    assert [record["status"] for record in done.records] == ["ok", "failed", "ok", "failed"]
    assert done.records[0].keys() >= done.records[1].keys()
    assert f"in{os.sep}b.png: the PNG file is truncated" in done.err
    assert files("pooled") == ["a.png", "c.png"]


def test_nothing_found():
    Path("in").mkdir()
    refuse("max in -k 2", "no input")
    refuse("max '*.png' -k 2", "no file matches")


def test_existing_results():
    pictures("in/a.png", "in/b.png", "out/a.png")
    refuse("max in -k 2 -o out", "--overwrite", "--skip-existing", status=2)
    assert [r["status"] for r in succeed("max in -k 2 -o out --skip-existing --json").records] == ["skipped", "ok"]
    succeed("max in/b.png -k 2 -o out/a.png --skip-existing")
    assert Image.open("out/a.png").size == (10, 8)
    succeed("max in -k 2 -o out --overwrite")
    assert Image.open("out/a.png").size == (5, 4)
    succeed("max in/a.png -k 4 -o out/a.png")
    assert Image.open("out/a.png").size == (2, 2)


def test_a_dry_run_writes_nothing():
    pictures("in/a.png")
    (record,) = succeed("max in -k 2 --dry-run --json").records
    assert (record["status"], record["output"], record["output_shape"]) == (
        "planned",
        f"pooled{os.sep}a.png",
        [4, 5, 3],
    )
    assert files() == ["in", "in/a.png"]


def test_a_failure_keeps_the_old_result():
    np.save("a.npy", np.full((2, 2), 300))
    Path("out.npy").write_text("old")
    refuse("max a.npy -k 2 --dtype uint8 -o out.npy -f", "does not fit")
    assert Path("out.npy").read_text() == "old"


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("in/a.png in/a.jpg", "would both be written"),
        ("in/a.png -o in/a.png", "never replaced"),
        ("in/a.png -o in --overwrite", "never replaced"),
        ("in/a.png -o soft.png", "never replaced"),
        ("in/a.png -o hard.png", "never replaced"),
        ("in/a.png -o linked/ --overwrite", "never replaced"),
        ("in/a.png --preview in/a.png", "never replaced"),
        ("in/a.png -o x.npy --indices x.npy", "would both be written"),
        ("in/a.png -o x.csv --report x.csv", "would both be written"),
        ("in -o x.png", "give -o a folder"),
    ],
)
def test_names_that_would_lose_a_file_are_refused(flags, words):
    pictures("in/a.png", "in/a.jpg")
    os.link("in/a.png", "hard.png")
    if "soft" in flags or "linked" in flags:
        symlink("in/a.png", "soft.png")
        symlink("in", "linked")
    refuse(f"max -k 2 {flags}", words, status=2)


def test_a_box_file_is_an_input_too():
    pictures("a.png")
    np.save("boxes.npy", [[0, 0, 4, 4]])
    refuse("roi a.png --boxes boxes.npy --size 2 -o boxes.npy", "never replaced", status=2)


@pytest.mark.parametrize("has_loop", [False, True])
def test_an_output_folder_inside_the_input_is_not_read(has_loop):
    pictures("in/a.png")
    if has_loop:
        symlink("..", "in/loop")
    for _ in range(2):
        succeed("max in -r -k 2 -o in/out --overwrite")
    assert files("in/out") == ["a.png"]


def test_indices_of_a_batch():
    pictures("in/a.png", "in/b.png")
    succeed("max in -k 2 --indices where")
    picked = np.take_along_axis(RGB.reshape(-1, 3), np.load("where/b.npy").reshape(-1, 3), 0)
    assert_same(picked.reshape(4, 5, 3), np.asarray(Image.open("pooled/b.png")))


@pytest.mark.skipif(IS_WINDOWS, reason="Windows allows no escape character in a name")
def test_names_and_labels_stay_text():
    name = "=[red]\x1b[2J.png"
    pictures(name)
    Path("boxes.csv").write_text("x1,y1,x2,y2,label\n0,0,4,4,@SUM(1)\n")
    done = succeed("roi --boxes boxes.csv --size 2 --report report.csv", name)
    assert "=[red]\\x1b[2J.png" in done.out
    with open("report.csv", newline="") as file:
        (row,) = csv.DictReader(file)
    assert (row["input"], row["label"], row["x2"]) == ("'=[red]\\x1b[2J.png", "'@SUM(1)", "4.0")


def test_reports_hold_the_records():
    pictures("a.png", "b.png")
    records = succeed("max a.png b.png -k 2 --json --report r.jsonl").records
    succeed("max a.png b.png -k 2 --overwrite -q --report r.json")
    assert json.loads(Path("r.json").read_text()) == records
    assert list(map(json.loads, Path("r.jsonl").read_text().splitlines())) == records


def test_pipes():
    pictures("a.png")
    first = subprocess.run(
        [*COMMAND, *"max - -k 2 -o -".split()],
        input=Path("a.png").read_bytes(),
        capture_output=True,
        check=True,
    )
    assert_same(np.load(io.BytesIO(first.stdout)), blocks(RGB).max((1, 3)))
    assert b"4x5x3" in first.stderr
    second = subprocess.run(
        [*COMMAND, *"max - -k 1x5 --layout HWC -o - --format csv".split()],
        input=first.stdout,
        capture_output=True,
        check=True,
    )
    assert_same(np.loadtxt(io.BytesIO(second.stdout), np.uint8, delimiter=","), RGB.reshape(4, 20, 3).max(1))
    assert files() == ["a.png"]


def test_results_that_cannot_fit_are_refused_from_the_plan():
    pictures("a.png")
    refuse("avg a.png --size 9000000 -o out.npy", "disk")
    refuse("avg a.png --size 9000000 -o out.png", "--max-memory")
    refuse("roi a.png --box 0,0,4,4 --size 50000 -o out.npy", "--max-memory")


SLOW = "median in -k 17 -s 1 -j 2 -o out"


@pytest.fixture
def slow_batch(in_scratch_folder):
    Path("in").mkdir()
    for number in range(12):
        np.save(f"in/{number:02}.npy", noise((400, 400), "float64", number))


def whole_results():
    """Loading fails on a file that is cut short, and an unwritten end would be zeros."""
    results = [np.load(path) for path in Path("out").rglob("*.npy")]
    assert all(result.shape == (384, 384) and result.all() for result in results)
    return len(results)


def test_a_killed_batch_can_be_finished():
    """Without signals, which Windows lacks. The run dies just before it would rename its second result."""
    pictures("in/a.png", "in/b.png", "in/c.png")
    script = """
import os, poolcli.cli.app, poolcli.jobs.files.staging as staging
def commit(self, commit=staging.Staging.commit):
    os._exit(9) if os.path.exists("pooled/a.png") else commit(self)
staging.Staging.commit = commit
poolcli.cli.app.main("max in -k 2 -j 1".split())
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 9
    assert len(list(Path("pooled").rglob("*.part"))) == 1
    succeed("max in -k 2 --skip-existing")
    assert files("pooled") == ["a.png", "b.png", "c.png"]


@pytest.mark.skipif(IS_WINDOWS, reason="Windows has no signal that freezes a process")
@pytest.mark.parametrize(("name", "status"), [("SIGINT", 130), ("SIGTERM", 130), ("SIGKILL", -9)])
def test_a_stopped_batch_can_be_finished(slow_batch, name, status):
    stop = signal.Signals[name]
    process = subprocess.Popen(
        [*COMMAND, *SLOW.split()],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    process.stdout.readline(), process.stdout.readline()
    # Freeze it at a moment when a result is half made.
    while process.poll() is None:
        process.send_signal(signal.SIGSTOP)
        os.waitpid(process.pid, os.WUNTRACED)
        if list(Path("out").rglob("*.part")):
            break
        process.send_signal(signal.SIGCONT)
        time.sleep(0.003)
    process.send_signal(stop)
    process.send_signal(signal.SIGCONT)
    assert b"Traceback" not in process.communicate()[1]
    assert process.returncode == status
    assert 0 < whole_results() < 12
    assert bool(list(Path("out").glob(".*"))) == (stop == signal.SIGKILL)
    succeed(f"{SLOW} --skip-existing")
    assert whole_results() == len(files("out")) == 12


@pytest.mark.parametrize("step", ["_lock", "_take", "shutil.rmtree"])
def test_ctrl_c_while_a_staging_folder_comes_or_goes_leaves_none(step, monkeypatch):
    def pressed_once(*arguments, **keywords):
        if list(Path("pooled").glob(".*")):
            monkeypatch.setattr(name, real)
            if step == "_take":  # The lock is held by then.
                real(*arguments)
            raise KeyboardInterrupt
        return real(*arguments, **keywords)

    pictures("a.png")
    real = pkgutil.resolve_name(name := f"poolcli.jobs.files.staging.{step}")
    monkeypatch.setattr(name, pressed_once)
    assert run("max a.png -k 2").status == 130
    assert not list(Path("pooled").glob(".*"))


def test_a_failed_write_leaves_nothing(slow_batch):
    """A limit on file size fails a write midway, as a full disk does."""
    resource, line = resource_limits(), "max in -k 1 --format tif -o out"
    done = subprocess.run(
        [*COMMAND, *line.split()],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000)),
    )
    assert (done.returncode, done.stderr.count("error: "), files("out")) == (1, 12, [])
    assert "unexpected" not in done.stderr
    succeed(f"{line} --skip-existing")
    assert len(files("out")) == 12


def test_the_work_of_a_live_run_is_not_swept():
    pictures("a.png")
    with staged() as staging:
        staging.path_for(Output.at(Path("pooled/other.txt"), None, Role.REPORT, IfExists.REFUSE)).write_text("whole")
        succeed("max a.png -k 2")
    assert files("pooled") == ["a.png", "other.txt"]


def test_a_pattern_does_not_follow_a_loop_of_links():
    pictures("in/deep/a.png")
    symlink("..", "in/deep/loop")
    succeed("max 'in/**/*.png' -k 2")
    assert files("pooled") == ["deep", "deep/a.png"]


def test_one_mistake_in_the_flags_is_printed_once():
    for size in (3, 4, 5):
        np.save(f"{size}.npy", noise((size, size)))
    done = run("max 3.npy 4.npy 5.npy -k 9 --json")
    assert (done.status, done.err.count("larger than the input")) == (1, 1)
    assert "2 other inputs failed as 3.npy did: 4.npy, 5.npy" in done.err
    assert all(f"H = {size}" in record["error"] for size, record in zip((3, 4, 5), done.records, strict=True))


def test_each_line_of_a_batch_stands_under_its_own_heading():
    for name, shape in (("a", (4, 4, 3)), ("b", (4, 4)), ("c", (4, 4, 3))):
        Image.fromarray(noise(shape, "uint8")).save(f"{name}.png")
    lines = succeed("avg a.png b.png c.png -k 2 -j 1").out.splitlines()
    assert ["layout HWC" in line for line in lines[0:6:2]] == [True, False, True]


def test_a_format_against_the_suffix_names_the_file_that_would_agree():
    pictures("a.png")
    assert "write -o b.png" in run("avg a.png -k 2 -o b.gif --format png").err


def test_the_record_has_every_setting_that_changes_values():
    pictures("a.png")
    (record,) = succeed("avg a.png -k 2 --divisor 3 --round up --nodata 7 --dtype uint16 --json").records
    assert (record["divisor"], record["round"], record["nodata"]) == (3, "up", 7)
    (record,) = succeed("lp a.png -k 2 --norm 3 --dtype float32 -o b.npy --json").records
    assert record["norm"] == 3


@pytest.mark.parametrize("op", ["max", "avg", "median", "mode"])
@pytest.mark.parametrize("suffix", ["npy", "npz", "zarr"])
def test_an_empty_batch_gives_an_empty_result(op, suffix):
    np.save("a.npy", np.zeros((0, 3, 8, 8), np.float32))
    succeed(f"{op} a.npy -k 2 -o b.{suffix} --preview p.png")
    assert pooled(f"max b.{suffix} -k 1 --layout NCHW").shape == (0, 3, 4, 4)


def test_frames_of_one_name_in_many_folders_get_their_own_boxes():
    names = [f"seq{number}/img1/000001.png" for number in range(30)]
    pictures(*(f"in/{name}" for name in names))
    rows = "".join(f"{name},0,0,4,{number + 1}\n" for number, name in enumerate(names))
    Path("b.csv").write_text(f"filename,x1,y1,x2,y2\n{rows}")
    records = succeed("roi in -r --boxes b.csv --size 2 --dry-run --json").records
    assert {Path(r["input"]): r["regions"][0]["box"][3] for r in records} == {
        Path("in", n): i + 1 for i, n in enumerate(names)
    }
