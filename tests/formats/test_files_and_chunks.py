"""How many files a Zarr result has, and that a call leaves none of its inputs open."""

import gc
import os
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile
import zarr

import poolcli.files

from support import assert_same, noise, succeed


def file_count(store):
    return sum(path.is_file() for path in Path(store).rglob("*"))


@pytest.mark.parametrize(
    ("call", "array"),
    [
        ("max a.zarr -k 1 -o b.zarr", "b.zarr"),
        ("max sharded.zarr -k 1 -o b.zarr", "b.zarr"),
        ("max a.zarr -k 1 -o b.ome.zarr", "b.ome.zarr/0"),
        ("pyramid a.zarr --levels 2 -o b.zarr", "b.zarr/0"),
    ],
)
def test_tiny_planes_share_a_file(call, array):
    values = noise((40, 2, 4, 6))
    layout = {"data": values, "chunks": (1, 2, 4, 6), "dimension_names": list("tcyx")}
    zarr.create_array(call.split()[1], shards=(1, 2, 4, 6) if "sharded" in call else None, **layout)
    succeed(call)
    assert file_count(array) <= 3
    assert_same(zarr.open_array(array)[...], values)


def test_larger_planes_and_chunks_that_were_asked_for_keep_their_files():
    tifffile.imwrite("a.tif", noise((40, 128, 128)), metadata={"axes": "TYX"})
    succeed("pyramid a.tif --levels 2 -o b.zarr")
    assert [zarr.open_array(f"b.zarr/{level}").chunks for level in "01"] == [(1, 128, 128), (40, 64, 64)]
    succeed("max a.tif -k 32 --chunks 1x4x4 -o c.zarr")
    assert zarr.open_array("c.zarr").chunks == (1, 4, 4)


def open_inputs():
    targets = (os.path.realpath(link) for link in Path("/proc/self/fd").iterdir())
    return [target for target in targets if target.startswith(os.getcwd())]


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's list of open files")
@pytest.mark.parametrize(
    "suffix", "png gif jpg webp avif bmp pgm tif ome.tif zarr ome.zarr npy npz safetensors csv".split()
)
def test_no_input_stays_open(suffix):
    np.save("values.npy", noise((8, 8)))
    succeed(f"max values.npy -k 1 -o a.{suffix}")
    gc.disable()  # Otherwise a collection might close what the call left open.
    try:
        poolcli.files.info(f"a.{suffix}")
        poolcli.files.pool(f"a.{suffix}", "max", 2, output="b.npy")
        with pytest.raises(poolcli.PoolError, match="larger than the input") as failure:
            poolcli.files.pool(f"a.{suffix}", "max", 99, output="c.npy")
        assert not open_inputs(), failure
    finally:
        gc.enable()
