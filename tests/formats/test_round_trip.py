"""Each lossless format takes what it can hold, and that reads back equal."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from PIL import Image

from poolcli.formats.catalog import FORMATS, Holds
from poolcli.formats.opening import open_source
from poolcli.formats.protocol import ReadOptions
from poolcli.planning.tiles import whole

from strategies import randoms
from support import assert_same, noise, pooled, run

# Volumes have their own order of axes, and their own tests.
LOSSLESS = [name for name, row in FORMATS.items() if not (row.lossy or row.is_headerless or row.holds is Holds.VOLUMES)]
DTYPES = ["uint8", "uint8", "uint16", "int16", "float32", "float64", "int64", "float16", "bool"]


def some_input(random, is_picture):
    """A file that carries some flavour and compression, and the flags that name its axes."""
    kind = random.choice(["npy", "tif", "imagej", "ome", "png"])
    axes = random.choice(
        ["YX", "YXS"] if kind == "png" or is_picture else ["YX", "YXS", "ZYX", "CYX", "ZYXS", "ZCYX", "TZCYX"]
    )
    shape = [random.choice([3, 4] if name == "S" else [2, 3, 4, 17]) for name in axes]
    dtype = random.choice({"npy": DTYPES, "tif": DTYPES[:-1]}.get(kind, DTYPES[:5]))
    x = noise(shape, "uint8" if kind == "png" or (kind == "imagej" and "S" in axes) else dtype)
    if kind == "npy":
        np.save("in.npy", x)
        return f"in.npy --layout {axes}", axes
    if kind == "png":
        Image.fromarray(x).save("in.png")
        return "in.png", axes.replace("S", "C")
    tifffile.imwrite(
        "in.tif",
        x,
        photometric="rgb" if "S" in axes else "minisblack",
        imagej=kind == "imagej",
        ome=kind == "ome",
        compression=random.choice([None, "zlib"]),
        metadata={"axes": axes},
    )
    return "in.tif", axes.replace("S", "C") if axes == "YXS" else axes


def must_hold(suffix, result, axes):
    """By the formats' own limits. Pictures are asked only for what is plainly one."""
    channels = result.shape[-1] if axes[-1] in "CS" else 1
    is_picture = axes in ("YX", "YXC", "YXS")
    if suffix in ("csv", "tsv", "txt"):
        return sum(size > 1 for size in result.shape) <= 2
    pictures = {
        "png": ("uint8 uint16", (1, 3, 4)),
        "webp": ("uint8", (3, 4)),
        "gif": ("uint8", (1,)),
        "bmp": ("uint8", (1, 3)),
        "pgm": ("uint8 uint16", (1,)),
        "ppm": ("uint8 uint16", (3,)),
        "pnm": ("uint8 uint16", (1, 3)),
    }
    if suffix in pictures:
        dtypes, counts = pictures[suffix]
        return is_picture and result.dtype.name in dtypes.split() and channels in counts
    return True


@pytest.mark.parametrize("suffix", LOSSLESS)
@given(randoms)
@settings(max_examples=settings().max_examples // 5)
def test_what_is_written_reads_back_equal(suffix, random):
    source, axes = some_input(random, FORMATS[suffix].pixels and random.random() < 0.7)
    chosen = [name for name in axes if name in "YX" or random.random() < 0.3][-3:]
    sizes = "x".join(random.choice("1123") for _ in chosen)
    call = f"max {source} --axes {''.join(chosen)} --size {sizes} --alpha channel"
    want = pooled(call)
    result = Path(f"out.{suffix}")
    shutil.rmtree(result, ignore_errors=True)
    done = run(f"{call} --json -o {result} -f")
    assert "unexpected" not in done.err
    if must_hold(suffix, want, axes):
        assert done.status == 0, done.err
    elif done.status or done.records[0]["warnings"]:
        return
    source = open_source(result, ReadOptions())
    got = source.read(whole(source.header.shape)).astype(source.header.dtype)
    if FORMATS[result.suffix[1:]].pixels and "C" in axes:  # Pictures have their channels last.
        want = np.moveaxis(want, axes.index("C"), -1)
    if want.dtype == bool and got.dtype != bool:  # Pictures make True white.
        got = got != 0
    if result.suffix in (".csv", ".tsv", ".txt") or (suffix, want.dtype) == ("nc", "float16"):  # They lack the dtype.
        got = got.astype(want.dtype)
    assert_same(got.squeeze(), want.squeeze())
    if result.suffix == ".tif":
        page = tifffile.TiffFile(result).pages.first
        assert (page.imagelength, page.imagewidth) == tuple(want.shape[axes.index(name)] for name in "YX")


@pytest.mark.parametrize("compression", [None, "zlib"])
def test_a_tiff_whose_last_axis_is_1_keeps_its_nodata(compression):
    """tifffile's own layout for this shape, which is also how 0.1.0 saved it."""
    x = np.arange(12, dtype=np.int16).reshape(2, 6, 1)
    nodata = (42113, "s", 0, "0", False)
    tifffile.imwrite("a.tif", x, metadata={"axes": "ZYX"}, compression=compression, extratags=[nodata])
    assert_same(pooled("min a.tif -k 2x1"), np.array([[[1], [2], [4]], [[6], [8], [10]]], np.int16))
