"""--max-memory holds: random jobs, each measured by the resident memory that it adds to this process."""

import ctypes
import os
import random
import re
from pathlib import Path

import numpy as np
import pytest
import tifffile
import zarr
from PIL import Image

import poolcli

from support import noise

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


def saved(chance, x):
    """The input's name and keywords."""
    kind = chance.choice(["npy", "tiles", "strips", "zarr", "slices"])
    if kind == "npy":
        np.save("x.npy", x)
        return "x.npy", {"layout": "ZYX"}
    if kind == "zarr":
        zarr.create_array("x.zarr", data=x, chunks=(1, 512, 1024), compressors=None, dimension_names="zyx")
        return "x.zarr", {}
    if kind == "slices" and x.dtype.kind == "u" and x[0].nbytes < 3 * MB:
        Path("x").mkdir()
        for index, plane in enumerate(x):
            Image.fromarray(plane).save(f"x/{index}.png", compress_level=0)
        return "x", {"stack": "Z"}
    layout = {"tile": (256, 256)} if kind == "tiles" else {"rowsperstrip": 4}
    tifffile.imwrite("x.tif", x, compression="zstd", photometric="minisblack", metadata={"axes": "ZYX"}, **layout)
    return "x.tif", {}


def random_job(chance):
    shape = chance.choice([(1, 3500, 3500), (1, 130, 90_000), (10, 1100, 1100), (150, 280, 280)])
    x = noise(shape, "uint8").astype(chance.choice(["uint8", "uint16", "float32"]))
    name, keywords = saved(chance, x)
    keywords |= chance.choice([{}, {}, {"nodata": 3}, {"dtype": "float64"}]) | {"jobs": chance.choice([1, 2, 4])}
    keywords |= {"output": chance.choice(["y.npy", "y.tif", "y.zarr"]), "overwrite": True}
    if keywords["output"] != "y.npy" and chance.random() < 0.5:
        keywords |= {"op": chance.choice(["avg", "max", "mode"]), "chunks": chance.choice([None, 256, 2048])}
        return poolcli.files.pyramid, name, keywords
    windows = [{"kernel": 2}, {"kernel": 1}, {"kernel": 3, "stride": 1}, {"size": 1}, {"size": 1, "axes": "Z"}]
    windows += [{"size": 1, "axes": "Z"}, {"kernel": 13, "stride": (1, 3)}]
    keywords |= chance.choice(windows) | {"op": chance.choice(OPS)}
    return poolcli.files.pool, name, keywords | ({"percent": 90} if keywords["op"] == "percentile" else {})


@pytest.mark.parametrize("seed", range(int(os.environ.get("POOLCLI_EXAMPLES", 24))))
def test_a_job_keeps_to_its_budget_or_is_refused(seed):
    chance = random.Random(seed)
    (function, name, keywords), budget = random_job(chance), chance.choice([16, 32, 64]) * MB

    def call():
        try:
            function(name, max_memory=budget, **keywords)
        except poolcli.PoolError as error:
            assert "over the memory budget" in str(error)

    # The first call may also load libraries.
    assert any(added_bytes(call) < budget + SLACK for _ in range(2)), (name, keywords)
