"""No input stays open after a call, and a full disk is a plain error."""

import contextlib
import gc
import os
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
import xarray

from support import files, noise, resource_limits, run

VALUES = abs(noise((200, 200), "float64"))


def write(name, count=2):
    if name.endswith(".h5"):
        with h5py.File(name, "w") as file:
            for key in "ab"[:count]:
                file.create_dataset(key, data=VALUES, compression="gzip").attrs["CLASS"] = np.bytes_("IMAGE")
        return
    data = xarray.Dataset(dict.fromkeys("ab"[:count], (("y", "x"), VALUES)), {"x": np.arange(200)})
    if name == "classic.nc":
        data.to_netcdf(name, format="NETCDF3_CLASSIC")
    else:
        data.to_netcdf(name, encoding={key: {"zlib": True} for key in data})


def open_files():
    names = []
    for handle in Path("/proc/self/fd").iterdir():
        with contextlib.suppress(OSError):
            names.append(os.readlink(handle))
    return [name for name in names if name.startswith(str(Path.cwd()))]


@pytest.mark.skipif(sys.platform != "linux", reason="it asks /proc")
@pytest.mark.parametrize("name", ["x.h5", "x.nc", "classic.nc"])
def test_no_input_stays_open(name):
    write(name)
    write(f"one-{name}", count=1)
    calls = {
        f"info {name}": 0,
        f"avg {name} -k 2 -o y.h5": 0,
        f"avg {name} -k 2 -o y.nc --key a": 0,
        f"avg {name} -k 999 -o z.h5": 1,
        f"avg {name} -k 2 --key c -o z.npy": 1,
        f"avg {name} -k 2 --key a --weights one-{name} -o w.npy": 0,
        f"pyramid one-{name} --levels 2 -o y.zarr": 0,
        f"check one-{name} one-{name} --op max -k 1": 0,
    }
    gc.disable()  # The caller cannot wait for it.
    try:
        for line, status in calls.items():
            done = run(line)
            assert (line, done.status, open_files()) == (line, status, []), done.err
    finally:
        gc.enable()


@pytest.mark.parametrize("name", ["x.h5", "x.nc"])
def test_a_full_disk_under_a_compressed_result(name):
    resource = resource_limits()
    write(name)
    done = subprocess.run(
        [sys.executable, "-m", "poolcli", "avg", name, "-k", "2", "-o", f"y{name}"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000)),
        capture_output=True,
        text=True,
    )
    assert (done.returncode, files()) == (1, [name]), done.stderr
    assert done.stderr.startswith("error") and "Traceback" not in done.stderr
