"""--max-memory holds: random jobs, each measured by the resident memory that it adds to this process."""

import ctypes
import math
import os
import random
import re
from pathlib import Path

import h5py
import netCDF4
import numpy as np
import pytest
import tifffile
import zarr
from PIL import Image

import poolcli

from support import noise, save_raster

pytestmark = [
    pytest.mark.skipif(not os.access("/proc/self/clear_refs", os.W_OK), reason="needs Linux"),
    pytest.mark.filterwarnings("ignore"),
]
MB = 10**6
SLACK = 8 * MB  # For what does not grow with the job: stacks of threads, the state of codecs, Python's objects.
OPS = ("max", "avg", "sum", "median", "mode", "lp", "std", "count", "percentile")


def status(field):
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def added_bytes(call):
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = status("VmRSS")
    call()
    return status("VmHWM") - before


def awkward_chunks(chance, shape):
    """Planes, columns through all planes, tiny ones, or ones that divide nothing."""
    chunks = chance.choice([(1, 512, 1024), (1, 1500, 1500), (9999, 40, 40), (1, 4, 700), (3, 333, 77)])
    return tuple(map(min, chunks, shape))


def save_netcdf(path, variables, chunks):
    with netCDF4.Dataset(path, "w") as file:
        for key, values in variables.items():
            names = "zyx"[-values.ndim :]
            for name, size in zip(names, values.shape, strict=True):
                if name not in file.dimensions:
                    file.createDimension(name, size)
            file.createVariable(key, values.dtype, tuple(names), chunksizes=chunks[-values.ndim :])[:] = values


def saved_array(chance, x):
    """The input's name and keywords."""
    kind = chance.choice(["npy", "tiles", "strips", "zarr", "slices", "nc", "h5", "geotiff", "png"])
    chunks = awkward_chunks(chance, x.shape)
    if kind == "npy":
        np.save("x.npy", x)
        return "x.npy", {"layout": "ZYX"}
    if kind == "zarr" and math.prod(chunks) > 9999:  # Tiny ones take long to write.
        zarr.create_array("x.zarr", data=x, chunks=chunks, compressors=None, dimension_names="zyx")
        return "x.zarr", {}
    if kind == "nc":
        save_netcdf("x.nc", {"v": x}, chunks)
        return "x.nc", {}
    if kind == "h5":
        with h5py.File("x.h5", "w") as file:
            file.create_dataset("v", data=x, chunks=chunks)
        return "x.h5", {"layout": "ZYX"}
    if kind == "geotiff" and len(x) == 1:
        save_raster("x.tif", x, tiled=chance.random() < 0.5)
        return "x.tif", {}
    if kind == "png" and len(x) == 1 and x.dtype.kind == "u":
        Image.fromarray(x[0]).save("x.png", compress_level=0)
        return "x.png", {}
    if kind == "slices" and x.dtype.kind == "u" and x[0].nbytes < 3 * MB:
        Path("x").mkdir()
        for index, plane in enumerate(x):
            Image.fromarray(plane).save(f"x/{index}.png", compress_level=0)
        return "x", {"stack": "Z"}
    layout = {"tile": (256, 256)} if kind == "tiles" else {"rowsperstrip": 4}
    tifffile.imwrite("x.tif", x, compression="zstd", photometric="minisblack", metadata={"axes": "ZYX"}, **layout)
    return "x.tif", {}


def saved_container(chance, x):
    """A file with up to ten arrays, among which the planes are shared out."""
    arrays = {f"v{number}": part for number, part in enumerate(np.split(x, min(len(x), 10)))}
    name = chance.choice(["x.nc", "x.h5", "x.zarr", "x.npz"])
    chunks = awkward_chunks(chance, arrays["v0"].shape)
    if name == "x.nc":
        save_netcdf(name, arrays, chunks)
    elif name == "x.npz":
        np.savez(name, **arrays)
    elif name == "x.h5":
        with h5py.File(name, "w") as file:
            for key, values in arrays.items():
                file.create_dataset(key, data=values, chunks=chunks)
    else:
        group = zarr.open_group(name, mode="w")
        for key, values in arrays.items():
            group.create_array(key, data=values, chunks=(1, 512, 1024), compressors=None, dimension_names="zyx")
    return name, {"layout": "ZYX"} if name in ("x.h5", "x.npz") else {}


def saved_companion(chance, stem, plane):
    """Labels or weights: as they are, in one chunk, or in a picture that is decoded whole."""
    name = stem + chance.choice([".npy", ".h5", ".png" if plane.dtype == "uint8" else ".npy"])
    if name.endswith(".npy"):
        np.save(name, plane)
    elif name.endswith(".png"):
        Image.fromarray(plane).save(name, compress_level=0)
    else:
        with h5py.File(name, "w") as file:
            file.create_dataset("v", data=plane, chunks=plane.shape, compression="lzf")
    return name


def random_weights(chance, shape):
    return saved_companion(chance, "w", noise(shape[1:], "uint8", seed=1) % chance.choice([2, 9]))


def windows(chance, shape):
    choices = [{"kernel": 2}, {"kernel": 1}, {"kernel": 3, "stride": 1}, {"size": 1}, {"kernel": 13, "stride": (1, 3)}]
    choices += [{"size": 1, "axes": "Z"}] * 2 * (shape[0] > 1)
    if chance.random() < 0.15:
        return {"op": chance.choice(["avg", "sum"]), "size": (101, 203), "split_cells": True}
    if chance.random() < 0.3:
        weights = random_weights(chance, shape)
        return chance.choice(choices) | {"op": chance.choice(["avg", "sum", "std"]), "weights": weights}
    op = chance.choice(OPS)
    return chance.choice(choices) | {"op": op} | ({"percent": 90} if op == "percentile" else {})


def levels(chance, shape):
    keywords = {"op": chance.choice(["avg", "max", "mode"]), "chunks": chance.choice([None, 256, 1280, 2048])}
    return keywords | {"output": chance.choice(["y.tif", "y.zarr"])}


def zones(chance, shape):
    side = chance.choice([1, 8, 100])
    rows, columns = np.ogrid[: shape[1], : shape[2]]
    labels = (rows // side * shape[2] + columns // side).astype(chance.choice(["uint8", "uint32"]))
    keywords = {"labels": saved_companion(chance, "l", labels), "output": "y.csv"}
    if chance.random() < 0.3:
        return keywords | {"stats": "avg,std,sum", "weights": random_weights(chance, shape)}
    return keywords | {"stats": chance.choice(["count,avg,std,min,max", "median,mode", "shares"])}


def boxes(chance, shape):
    side = chance.choice([20, 120, 1000])
    corners = np.random.default_rng(0).random((chance.choice([3, 100]), 2)) * (shape[2] - 1, shape[1] - 1)
    keywords = {"boxes": np.hstack([corners, corners + side]), "aligned": True}
    return keywords | chance.choice([{"size": 7}, {"size": 40}])


def random_job(chance):
    function, draw = chance.choice(
        [(poolcli.files.pool, windows)] * 3
        + [(poolcli.files.pyramid, levels), (poolcli.files.zonal, zones)] * 2
        + [(poolcli.files.roi, boxes)]
    )
    shape = chance.choice([(1, 3501, 3499), (1, 130, 90_000), (10, 1100, 1100), (150, 280, 280)])
    x = noise(shape, "uint8").astype(chance.choice(["uint8", "uint16", "float32"]))
    if draw in (windows, zones) and chance.random() < 0.35:
        name, keywords = saved_container(chance, x)
        keywords["output"] = name.replace("x", "y")
    else:
        name, keywords = saved_array(chance, x)
        keywords["output"] = chance.choice(["y.npy", "y.tif", "y.zarr", "y.h5"])
        if draw is windows and keywords["output"] != "y.npy":
            keywords["chunks"] = chance.choice([None, None, 1280, 2048])
    keywords |= chance.choice([{}, {}, {"nodata": 3}, {} if draw is zones else {"dtype": "float64"}])
    return function, name, keywords | draw(chance, shape) | {"jobs": chance.choice([1, 2, 4]), "overwrite": True}


@pytest.mark.parametrize("seed", range(int(os.environ.get("POOLCLI_EXAMPLES", 24))))
def test_a_job_keeps_to_its_budget_or_is_refused(seed):
    chance = random.Random(seed)
    (function, name, keywords), budget = random_job(chance), chance.choice([24, 32, 40, 48, 64]) * MB

    def call():
        try:
            function(name, max_memory=budget, **keywords)
        except poolcli.PoolError as error:
            assert re.search("over the memory budget|does not fit uint", str(error))

    peak = added_bytes(call)
    if peak >= budget + SLACK:  # The first call may also load libraries.
        peak = added_bytes(call)
    assert peak < budget + SLACK, (name, keywords)


def test_what_is_held_whole_adds_up():
    for name in ("x.png", "w.png"):
        Image.fromarray(noise((1000, 1000), "uint8")).save(name)
    keywords = {"op": "avg", "kernel": 2, "weights": "w.png", "output": "y.tif", "dtype": "float32"}
    with pytest.raises(poolcli.PoolError, match="together needs 3 MB"):
        poolcli.files.pool("x.png", max_memory=2_500_000, **keywords)
    with pytest.raises(poolcli.PoolError, match=r"one chunk of the result needs 83\.9 MB"):
        poolcli.files.pool("x.png", max_memory=80 * MB, chunks=2048, **keywords)
    poolcli.files.pool("x.png", max_memory=3 * MB, **keywords)
    assert tifffile.imread("y.tif").shape == (500, 500)
