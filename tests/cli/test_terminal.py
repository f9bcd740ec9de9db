"""Help, completion, previews, and what a real terminal shows."""

import os
import re
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from poolcli.cli.program import COMMANDS

from support import COMMAND, IS_WINDOWS, noise, refuse, succeed


def on_terminal(line, *more, command=COMMAND):
    if IS_WINDOWS:
        pytest.skip("Python has no pseudo-terminals on Windows")
    reader, writer = os.openpty()
    environment = {"COLUMNS": "80", "TERM": "xterm", "LANG": "C.UTF-8", "PATH": os.environ["PATH"]}
    process = subprocess.Popen([*command, *line.split(), *more], stdout=writer, stderr=writer, env=environment)
    os.close(writer)
    shown = b""
    with suppress(OSError):  # Reading fails once the command has ended.
        while piece := os.read(reader, 1 << 16):
            shown += piece
    os.close(reader)
    assert process.wait() == 0, shown
    return shown.decode()


def plain(text):
    return re.sub(r"\x1b\[[\d;?]*[a-zA-Z]", "", text)


def test_other_spellings_of_commands_and_flags():
    assert "4x3" in succeed("SHAPE --kernel=2 -s2 -- 8x6").out


def test_near_misses_get_a_suggestion():
    assert "kernel" in plain(refuse("max a.png --kernl 2", status=2).err)
    assert "median" in plain(refuse("medain a.png -k 2", status=2).err)
    refuse("max a.png -k 2 -o out.pgn", "did you mean png", status=2)


def test_version_names_the_engine(engine):
    assert engine in succeed("--version").out


@pytest.mark.parametrize("name", ["", *COMMANDS])
def test_help_fits_80_columns(name):
    shown = plain(on_terminal(f"{name} --help"))
    assert "Examples" in shown
    assert max(map(len, shown.splitlines())) <= 80
    assert not re.search(r"<(list|str|bool)|\{[A-Z]{3}", shown)  # The fields of trial, such as {OH}, are meant.


@pytest.mark.parametrize("name", ["", *COMMANDS])
def test_the_short_help_is_one_screen(name):
    lines = plain(on_terminal(f"{name} -h")).splitlines()
    assert len(lines) < 24
    assert max(map(len, lines)) <= 80
    assert "Examples:" in lines
    assert "--help" in lines[-1]


@pytest.mark.parametrize(
    ("line", "unneeded"),
    [
        ("max a.npy -k 2", "pydantic json poolcli.planning.regions poolcli.formats.meaning.ome"),
        ("avg a.png -k 2", "concurrent.futures"),
        ("roi a.png --boxes b.csv --size 2 -o c.npy", "bs4 poolcli.formats.markup"),
    ],
)
def test_a_small_job_imports_only_what_it_needs(line, unneeded):
    np.save("a.npy", noise((4, 4)))
    Image.new("RGB", (4, 4)).save("a.png")
    Path("b.csv").write_text("x1,y1,x2,y2\n0,0,2,2\n")
    code = f"import sys, poolcli.cli.app as app; print(app.main('{line} -q'.split()), *sys.modules)"
    status, *modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.split()
    assert status == "0"
    assert not set(modules) & set(unneeded.split())


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("max a --like te", ["tensorflow", "tensorplay"]),
        ("shape --layout NH", ["NHWC", "NHW"]),
        ("me", ["median"]),
        ("mean a --pad-mode z", ["zero"]),
    ],
)
def test_completion(typed, offered):
    words = {
        "COMP_WORDS": f"poolcli {typed}",
        "COMP_CWORD": str(len(typed.split())),
        "_POOLCLI_COMPLETE": "complete_bash",
    }
    assert subprocess.run(COMMAND, env=os.environ | words, capture_output=True, text=True).stdout.split() == offered


def test_values_print_as_a_table():
    np.save("a.npy", np.arange(16).reshape(4, 4))
    rows = [line.split() for line in plain(on_terminal("max a.npy -k 2 -o - -q")).splitlines()]
    assert rows[1:] == [["0", "5", "7"], ["1", "13", "15"]]
    np.save("a.npy", noise((300, 300), "float32"))
    lines = plain(on_terminal("max a.npy -k 2 -o - -q")).splitlines()
    assert len(lines) < 30
    assert max(map(len, lines)) <= 80


@pytest.mark.skipif(IS_WINDOWS, reason="Windows allows no escape character in a name")
def test_markup_and_escapes_in_names_take_no_effect():
    np.save(name := "[red]:smile:\x1b[2J.npy", noise((4, 4)))
    shown = on_terminal("max -k 2", name)
    assert "[red]:smile:\\x1b[2J.npy" in shown
    assert "\x1b[2J" not in shown


def test_one_long_file_shows_progress():
    """The job is held after each tile until the bar has been drawn, so it is long on any machine."""
    script = """
import time, poolcli.cli.app
from poolcli.cli.show.reporting import Reporter
def on_progress(self, share, report=Reporter.on_progress):
    deadline = time.monotonic() + 30
    while not self._progress:
        assert time.monotonic() < deadline
        time.sleep(0.01)
    report(self, share)
    self._progress.refresh()
Reporter.on_progress = on_progress
raise SystemExit(poolcli.cli.app.main())
"""
    np.save("a.npy", noise((1500, 1500), "float64"))
    shown = on_terminal("max a.npy -k 2 -j 1 --max-memory 8MB", command=[sys.executable, "-c", script])
    assert any(0 < int(percent) < 100 for percent in re.findall(r"(\d+)%", plain(shown)))


def area(path, colour):
    return int((np.asarray(Image.open(path)) == colour).all(axis=-1).sum())


def test_a_preview_shows_crisp_pixels_at_one_size():
    x = np.zeros((4, 4, 3), np.uint8)
    x[...], x[0, 0] = (9, 90, 9), (200, 100, 50)
    Image.fromarray(x).save("a.png")
    succeed("max a.png -k 2 --preview p.png")
    assert area("p.png", (200, 100, 50)) == 512**2 // 16 + 512**2 // 4
    assert area("p.png", (9, 90, 9)) == 512**2 * 15 // 16 + 512**2 * 3 // 4


@pytest.mark.parametrize(
    "call",
    [
        "avg --layout NCHW -k 2 --out-layout NHWC -o out.npy",
        "mode --layout NCHW -k 2 -o out.tif",
        "max --layout NCHW --global -o out.csv",
        "sum --layout TZYX -k 2x2x2 -o out.npz",
        "max --layout NCHW --global --axes C -o out.npy",
        "roi --layout NCHW --box 0,1,1,6,6 --box 0,7,7,2,2 --size 3 -o out.npy",
        "roi --layout NCHW --box 1,1,1,6,6 --size 3 -o out.tif",
    ],
)
def test_previews_of_arrays(call):
    np.save("a.npy", noise((2, 20, 8, 9), "int16") % 9)
    succeed(f"{call} a.npy --preview p.png")
    assert Image.open("p.png").width > 640
    assert len(Image.open("p.png").convert("HSV").getchannel("H").getcolors()) > 3
