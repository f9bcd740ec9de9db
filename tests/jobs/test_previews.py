"""Previews of microscope images, and what a pipe keeps."""

import subprocess

import numpy as np
import pytest
import tifffile
from PIL import Image

from poolcli.jobs.previews import panels
from poolcli.jobs.previews.marks import round_length

from support import COMMAND, answer, noise, succeed


def save_stack(hot=65535):
    x = noise((2, 64, 64), "uint16") % 100 + 500
    x[1] *= 40
    x[0, 30, 30] = hot
    sizes = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}
    tifffile.imwrite("a.ome.tif", x, metadata={"axes": "CYX", "Channel": {"Name": ["DAPI", "GFP"]}, **sizes})


@pytest.mark.parametrize("op", ["avg", "max", "sum"])
def test_a_hot_pixel_or_a_bright_channel_does_not_darken_a_preview(op):
    save_stack()
    succeed(f"{op} a.ome.tif -k 2 -o y.tif --preview p.png")
    sheet = np.asarray(Image.open("p.png").convert("L"))
    for left in (16, 212, 420, 616):  # Each channel, before and after.
        cells = sheet[80:200, left + 20 : left + 160]
        assert 60 < cells.mean() < 230
        assert cells.std() > 20


def test_channel_names_and_scale_bars(monkeypatch):
    save_stack()
    tags, spans = [], []
    monkeypatch.setattr(panels, "draw_tag", lambda draw, at, text, *_: tags.append(text))
    monkeypatch.setattr(panels, "draw_scale_bar", lambda draw, place, *span: spans.append(span))
    succeed("avg a.ome.tif -k 2 -o y.tif --preview p.png")
    assert [tag.split()[0] for tag in tags] == ["DAPI", "GFP"] * 2
    assert spans == [(32, "\u00b5m")] * 2
    assert [round_length(most) for most in (10.7, 4.9, 0.06, 1)] == pytest.approx([10, 2, 0.05, 1])


def test_the_format_that_a_pipe_names_keeps_the_axes_and_the_pixel_size():
    save_stack()
    first = [*COMMAND, *"avg a.ome.tif -k 2 -o - -q".split()]
    warning = subprocess.run(first, capture_output=True).stderr.decode()
    assert all(words in warning for words in ("axes", "spacing", "--format tif"))
    piped = subprocess.run([*first, "--format", "tif"], capture_output=True)
    assert not piped.stderr
    subprocess.run([*COMMAND, *"max - -k 2 -o y.tif".split()], input=piped.stdout, check=True)
    found = answer("info y.tif")
    assert (found["layout"], found["spacing"]["X"][0], found["channels"]) == ("CYX", 2, ["DAPI", "GFP"])


@pytest.mark.parametrize("suffix", ["bin", "hex", "csv"])
@pytest.mark.parametrize("call", ["avg -k 2", "sum -k 3x2", "roi --box 1,1,9,9 --size 4"])
def test_a_result_without_a_header_is_drawn_like_any_other(call, suffix):
    noise((16, 12), "uint8").tofile("x.bin")
    for kind in ("npy", suffix):
        succeed(f"{call} x.bin --raw 16x12:uint8 -o y.{kind} --preview {kind}.png")
    assert np.array_equal(Image.open("npy.png"), Image.open(f"{suffix}.png"))
